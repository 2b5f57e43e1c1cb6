"""A folder with one HTCondor user log for each job, as a pilot factory leaves them. One job in ten is held."""

import os
import random
import time
from pathlib import Path

from generators.gridmanager import CES, START

EVENTS_A_LOG = 4

_SECONDS_APART = 5
_ENDED = "Job terminated.\n\t(1) Normal termination (return value 0)\n" + "".join(
    f"\t\tUsr 0 00:41:07, Sys 0 00:00:12  -  {scope} Usage\n"
    for scope in ("Run Remote", "Run Local", "Total Remote", "Total Local")
)
_HELD = "Job was held.\n\tError connecting to schedd {ce}: CEDAR:6001:Failed to connect\n\tCode 0 Subcode 0\n"


def write(path: Path, count: int, seed: int = 1) -> None:
    """Make the folder `path` with `count` logs, each last written when its job ended."""
    chance = random.Random(seed)
    path.mkdir()
    for number in range(count):
        job, began, ce = 1_000_000 + number, START + number * _SECONDS_APART, chance.choice(CES)
        resource = f"condor {ce} {ce}:9619"
        ended = began + chance.randrange(600, 7200)
        events = (
            (0, began, "Job submitted from host: <192.0.2.1:9618?alias=submit.example.org>\n"),
            (27, began + 15, f"Job submitted to grid resource\n    GridResource: {resource}\n"),
            (1, began + 300, f"Job executing on host: {resource}\n"),
            (12, ended, _HELD.format(ce=ce)) if chance.random() < 0.1 else (5, ended, _ENDED),
        )
        log = path / f"grid.{job}.0.log"
        log.write_text("".join(f"{code:03} ({job}.000.000) {_stamp(at)} {text}...\n" for code, at, text in events))
        os.utime(log, (ended, ended))


def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))
