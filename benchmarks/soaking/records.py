"""Numbered records in five logs, and the check that each was stored once."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# Ten records a second from here cross into April after 10,000, so even a short run writes to two months.
_START = 1_775_001_600 - 1000
_CE = "ce01.north.example.org"
_RARE = 505
_MONTH_SECONDS = 2_629_800
_JOB_NUMBER = re.compile(r"(?:^|#)(\d+)\.0(?:$|#)")


class Record(NamedTuple):
    text: str
    message: str
    """What its event must say."""


class Kind(NamedTuple):
    dataset: str
    file_name: str
    record: Callable[[int], Record]


class Tally(NamedTuple):
    found: int
    lost: list[int]
    repeated: list[int]
    stray: list[dict[str, Any]]
    """Events that are no whole record, such as the remains of a torn line."""


def _seconds(number: int) -> int:
    return _START + number // 10


def _gridmanager(number: int) -> Record:
    stamp = time.strftime("%m/%d/%y %H:%M:%S", time.gmtime(_seconds(number)))
    message = f"({number}.0) doEvaluateState called: gmState GM_SUBMITTED, remoteState 2"
    if number % _RARE == 0:
        message = f"({number}.0) cannot fetch https://se.example.org/input?X-Amz-Signature={{}} in time"
    return Record(f"{stamp} [4120] {message.format(f'{number:064x}')}\n", message.format("[REDACTED]"))


def _job_event(number: int) -> Record:
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(_seconds(number)))
    lines = ("Job submitted to grid resource", f"GridResource: condor {_CE} {_CE}:9619", f"GridJobId: condor {number}")
    return Record(f"027 ({number:03}.000.000) {stamp} " + "\n    ".join(lines) + "\n...\n", "\n".join(lines))


def _twin(number: int) -> Record:
    """Two logs of one name have the same first lines at the same offsets, and only the rest tells records apart."""
    job = number - (kind_of(number) is KINDS[-1])
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(_seconds(job)))
    lines = ("Job was held.", f"Paused as record {number:09}", "Code 1 Subcode 0")
    return Record(f"012 ({job:03}.000.000) {stamp} " + "\n\t".join(lines) + "\n...\n", "\n".join(lines))


def _misdated_batch(number: int) -> Record:
    """A few have a wrong stamp, in any month up to the year 2100."""
    return _batch(number, 10**9 + number * 7919 % 1200 * _MONTH_SECONDS if number % _RARE == 2 else None)


def _batch(number: int, end: int | None = None) -> Record:
    end = end or _seconds(number)
    line = f"{_CE}#{number}.0#{end - 700}|pilot01|600|540|12|{end - 600}|{end}|1240000|3050000|1|1.25|"
    return Record(f"{line}\n", line)


KINDS = (
    Kind("htcondor.gridmanager", "GridmanagerLog.pilot", _gridmanager),
    Kind("htcondor.userlog", "EventLog", _job_event),
    Kind("apel.batch", "batch-ce01", _misdated_batch),
    Kind("htcondor.userlog", "dag1/job.log", _twin),
    Kind("htcondor.userlog", "dag2/job.log", _twin),
)
WELL_DATED = tuple(kind._replace(record=_batch) if kind.record is _misdated_batch else kind for kind in KINDS)
"""For a run that kills nodes. A wrong stamp can make a new index, which has no replica for a moment."""
FIELDS = "event.dataset,job.id,message,log.file.path,log.offset"


def kind_of(number: int, kinds: tuple[Kind, ...] = KINDS) -> Kind:
    return kinds[number % len(kinds)]


def tally(events: Iterable[dict[str, Any]], written: int, kinds: tuple[Kind, ...] = KINDS) -> Tally:
    """Compare the events of a store with the records numbered 1 to `written`."""
    seen: Counter[int] = Counter()
    stray = []
    for event in events:
        match = _JOB_NUMBER.search(event.get("job.id", ""))
        number = int(match[1]) if match else 0
        kind = kind_of(number, kinds)
        if kind.record is _twin and event.get("message") != kind.record(number).message:
            number += 1
        is_whole = (event["event.dataset"], event.get("message")) == (kind.dataset, kind.record(number).message)
        if is_whole and 1 <= number <= written:
            seen[number] += 1
        else:
            stray.append(event)
    lost = [number for number in range(1, written + 1) if number not in seen]
    repeated = [number for number, times in seen.items() for _ in range(times - 1)]
    return Tally(seen.total() + len(stray), lost, repeated, stray)
