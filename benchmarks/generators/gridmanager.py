"""The GridmanagerLog of a busy submit host at the default debug level. One job in 25 fails to be submitted."""

import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

START = 1_772_323_200
"""2026-03-01, UTC."""
CES = [f"ce{number:02}.site{number // 2:02}.example.org" for number in range(40)]

_JOBS_IN_QUEUE = 2000
_LINES_A_SECOND = 10
_ERRORS = (
    "Error connecting to schedd {ce}: SECMAN:2007:Failed to received post-auth ClassAd|AUTHENTICATE:1004:Failed to "
    "authenticate using FS|AUTHENTICATE:1004:Failed to authenticate using SCITOKENS",
    "Error locating schedd {ce}",
    "Error connecting to schedd {ce}: CEDAR:6001:Failed to connect to <192.0.2.{number}:9619>",
    "Error sending files to schedd {ce}: DCSchedd::spoolJobFiles:7002:File transfer failed for target job "
    "{job}: Failed to receive GoAhead message from 192.0.2.{number}.",
)
_LIFE = (("GM_SUBMIT", 0), ("GM_SUBMITTED", 1), ("GM_SUBMITTED", 2), ("GM_SUBMITTED", 4), ("GM_DONE_SAVE", 4))


def write(path: Path, count: int, seed: int = 1) -> None:
    """Write `count` lines."""
    chance = random.Random(seed)
    second, stamp = START, line_start(START)
    with path.open("w") as file:
        for message in islice(messages(seed), count):
            if chance.random() < 1 / _LINES_A_SECOND:
                second += 1
                stamp = line_start(second)
            file.write(f"{stamp}{message}\n")


def line_start(second: float) -> str:
    return time.strftime("%m/%d/%y %H:%M:%S [9372] ", time.gmtime(second))


def messages(seed: int) -> Iterator[str]:
    """The lives of the jobs in a full queue, interleaved, with a ping now and then."""
    chance = random.Random(seed)
    queue = [_life(f"{100_000 + number}.0", chance) for number in range(_JOBS_IN_QUEUE)]
    jobs = len(queue)
    while True:
        place = chance.randrange(len(queue))
        if chance.random() < 0.03:
            yield f"resource {chance.choice(CES)} is still up"
        elif message := next(queue[place], None):
            yield message
        else:
            queue[place] = _life(f"{100_000 + jobs}.0", chance)
            jobs += 1


def _life(job: str, chance: random.Random) -> Iterator[str]:
    yield f"Found job {job} --- inserting"
    yield f"({job}) doEvaluateState called: gmState GM_INIT, remoteState 0"
    if chance.random() < 1 / 25:
        error = chance.choice(_ERRORS).format(ce=chance.choice(CES), number=chance.randrange(1, 255), job=job)
        yield f"({job}) condor_job_submit() failed: {error}"
        return
    for state, remote in _LIFE:
        yield f"({job}) doEvaluateState called: gmState {state}, remoteState {remote}"
