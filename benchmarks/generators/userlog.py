"""The job event log of a busy submit host, whose jobs run at CEs. One job in 12 is put on hold."""

import heapq
import random
import time
from collections.abc import Iterator
from itertools import count as numbers
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from generators.gridmanager import CES, START

SUBMIT, EXECUTE, TERMINATE, ABORT, HOLD, RELEASE, CE_UP, CE_DOWN, GRID_SUBMIT = 0, 1, 5, 9, 12, 13, 25, 26, 27

BAD_NODE = f"wn07.{CES[3]}"
"""Every job that ends there has failed."""

_SECONDS_BETWEEN_JOBS = 5
_REASONS = (
    "Error from slot1_{number}@wn{number}.example.org: Job has gone over memory limit of 2048 megabytes.",
    "Error connecting to schedd {ce}: AUTHENTICATE:1004:Failed to authenticate using SCITOKENS",
    "Failed to open '/data/pilot/{number}.out' as standard output: No space left on device (errno 28)",
)
_TERMINATED = """Job terminated.
\t(1) Normal termination (return value {code})
\t\tUsr 0 {used}, Sys 0 00:00:40  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t\tUsr 0 {used}, Sys 0 00:00:40  -  Total Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage
\t0  -  Run Bytes Sent By Job
\t0  -  Run Bytes Received By Job
\t0  -  Total Bytes Sent By Job
\t0  -  Total Bytes Received By Job"""


class Event(NamedTuple):
    second: int
    job: int
    code: int
    text: str

    def __str__(self) -> str:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.second))
        return f"{self.code:03} ({self.job:03}.000.000) {stamp} {self.text}\n...\n"


class Job:
    """Each method lets some time pass and adds to `events`."""

    def __init__(
        self, number: int, host: str, ce: str, second: int, chance: random.Random, node: str | None = None
    ) -> None:
        self.number, self.ce, self.second = number, ce, second
        self.events: list[Event] = []
        self._chance, self._node = chance, node
        self._resource = f"condor {ce} {ce}:9619"
        self._log(0, 0, SUBMIT, f"Job submitted from host: <192.0.2.1:9618?addrs=192.0.2.1-9618&alias={host}>")

    def start(self) -> None:
        details = f"    GridResource: {self._resource}\n    GridJobId: {self._resource} {self.number * 3}.0"
        self._log(5, 20, GRID_SUBMIT, f"Job submitted to grid resource\n{details}")
        where = f"<192.0.2.9:9618?alias={self._node}>" if self._node else self._resource
        self._log(30, 900, EXECUTE, f"Job executing on host: {where}")

    def finish(self) -> None:
        used = time.strftime("%H:%M:%S", time.gmtime(self._chance.randrange(600, 20_000)))
        code = int(self._chance.random() < 0.05 or self._node == BAD_NODE)
        self._log(600, 20_000, TERMINATE, _TERMINATED.format(code=code, used=used))

    def hold(self, reason: str, within_seconds: int = 3600) -> None:
        self._log(5, within_seconds, HOLD, f"Job was held.\n\t{reason}\n\tCode 0 Subcode 0")

    def release(self) -> None:
        self._log(600, 7200, RELEASE, "Job was released.\n\tvia condor_release (by user pilot)")

    def remove(self) -> None:
        self._log(3600, 6 * 3600, ABORT, "Job was aborted.\n\tvia condor_rm (by user pilot)")

    def see_ce(self, second: int, is_up: bool) -> None:
        code, text = (CE_UP, "Grid Resource Back Up") if is_up else (CE_DOWN, "Detected Down Grid Resource")
        self.second = max(self.second, second)
        self._log(0, 0, code, f"{text}\n    GridResource: {self._resource}")

    def _log(self, soonest: int, latest: int, code: int, text: str) -> None:
        self.second += self._chance.randint(soonest, latest)
        self.events.append(Event(self.second, self.number, code, text))


def write(path: Path, count: int, seed: int = 1) -> None:
    """Write `count` events."""
    with path.open("w") as file:
        file.writelines(map(str, islice(_events(random.Random(seed)), count)))


def _events(chance: random.Random) -> Iterator[Event]:
    """The lives of all jobs, in the order of time."""
    coming: list[Event] = []
    for serial in numbers():
        second = START + serial * _SECONDS_BETWEEN_JOBS
        job = Job(100_000 + serial, "submit1.example.org", chance.choice(CES), second, chance)
        job.start()
        if chance.random() < 1 / 12:
            job.hold(chance.choice(_REASONS).format(ce=job.ce, number=chance.randrange(1, 255)))
            job.remove()
        else:
            job.finish()
        for event in job.events:
            heapq.heappush(coming, event)
        while coming[0].second <= second:
            yield heapq.heappop(coming)
