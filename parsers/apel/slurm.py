"""Slurm's batch lines: the 15 columns of `sacct -P -n` that APEL's `slurm_acc.sh` asks for."""

import re
from datetime import datetime
from itertools import product

from ..base import Context, State
from ..text import storable
from ..times import Clock, LogTimes, to_utc
from .rules import SLURM_STATES
from .usage import (
    BatchType,
    Usage,
    add_durations,
    add_memory,
    add_times,
    columns_at,
    columns_of,
    duration,
    integer,
    names,
)
from .verdict import DroppedLineError, EventRow, add_if_usual, clock_seconds, read

_STAMP = r"\d\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d"
_TIME = rf"(?:({_STAMP})|Unknown|None)"
_LINE = re.compile(
    r"(\d[^|]*+)\|" + r"([^|]*+)\|" * 3 + rf"{_TIME}\|{_TIME}\|" + r"([^|]*+)\|" * 8 + r"([A-Z][^|]*+)\|?", re.ASCII
)
_RESEMBLES = re.compile(rf"\d[^\s|]*+\|(?:[^|]*+\|){{1,5}}(?:{_STAMP}|Unknown|None)")
_MEMORY = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)([KMGTP]?)")
_KIB = {"": 1 / 1024, "K": 1, "M": 1024, "G": 1024**2, "T": 1024**3, "P": 1024**4}
_CLOCK, _SIZE = r"(?:\d{1,3}-)?\d\d:\d\d:\d\d", r"(?:\d{1,9}(?:\.\d+)?[KMG])?"
_USUAL = re.compile(rf"{_CLOCK} (?:\d+|{_CLOCK}|\d\d:\d\d\.\d{{3}}) \d+ \d{{1,6}} {_SIZE} {_SIZE}", re.ASCII)
"""The elapsed time, the CPU time, the cores, the nodes and the two sizes."""
_WHOLE_STAMP = re.compile(_STAMP, re.ASCII)
_STATUS = {
    "COMPLETED": "completed",
    "CANCELLED": "removed",
    "PENDING": "pending",
    "RUNNING": "running",
    "SUSPENDED": "suspended",
}


def _read(match: re.Match[str], context: Context, state: State) -> Usage:
    job_id, name, user, group, began, ended, elapsed, used, queue, cpus, hosts, _, rss, vm, outcome = match.groups()
    wall, cpu, cores, nodes = duration(elapsed), duration(used), integer(cpus), integer(hosts)
    if wall is None or cpu is None:
        raise ValueError("a duration is unreadable")
    start, end = _times(began, ended, wall, context, state)
    fields = names(job_id, name, user, group, queue)
    add_times(fields, None, start, end)
    if cores is not None:
        fields["job.cores"] = cores
    if nodes is not None:
        fields["job.nodes"] = nodes
    add_memory(fields, _bytes(rss), _bytes(vm))
    fields["job.status"] = _STATUS.get(outcome.partition(" ")[0].rstrip("+"), "failed")
    fields["apel.state"] = outcome
    fields["apel.cpu_is_allocation"] = ":" not in used
    add_durations(fields, wall, cpu)
    is_usual = outcome in SLURM_STATES and _USUAL.fullmatch(f"{elapsed} {used} {cpus} {hosts} {rss} {vm}")
    if is_usual and start and end and began <= ended and end - start == wall * 1000:
        add_if_usual(fields, wall, int(wall), round(cpu))
    if "." in job_id:
        fields["event.action"] = "job_step"
    return end, fields


def _as_apel(line: str, context: Context) -> EventRow:
    columns = columns_of(line.strip(), "|", 15)
    job, _, user, group, began, ended, elapsed, used, queue, cpus, nodes, _, rss, vm, outcome = columns[:15]
    if outcome not in SLURM_STATES:
        raise DroppedLineError(outcome[:40], "state_ignored")
    if "0" in (rss, vm):
        raise DroppedLineError("", "zero_memory")

    def moment(stamp: str) -> int:
        """APEL does not know which pass of a repeated hour is meant."""
        if not _WHOLE_STAMP.fullmatch(stamp):
            raise ValueError(stamp)
        return to_utc(context.zone, *_split(stamp)) // 1000

    start, end = read("start", moment, began), read("end", moment, ended)
    wall, cpu = (
        read("elapsed time", clock_seconds, elapsed),
        read("CPU time", clock_seconds if ":" in used else int, used),
    )
    if cpu < 0 or end < start:
        raise DroppedLineError(
            "the CPU time is negative" if cpu < 0 else "by the local clock, it ends before it starts"
        )
    sizes = read("resident size", _kib, rss), read("virtual size", _kib, vm)
    counts = read("number of cores", int, cpus), read("number of nodes", int, nodes)
    return EventRow(job, user, wall, cpu, start, end, *sizes, *counts, group, queue or "-")


def _kib(text: str) -> int:
    if text and text[-1] not in _KIB:
        raise ValueError(text)
    return int(float(text[:-1]) * _KIB[text[-1]]) if text else 0


def _bytes(text: str) -> int | None:
    """Whole KiB, as APEL keeps them. A bare 0 means that nothing was measured."""
    match = _MEMORY.fullmatch(text)
    return storable(int(float(match[1]) * _KIB[match[2]]) * 1024) if match and text != "0" else None


def _times(
    began: str | None, ended: str | None, wall: float, context: Context, state: State
) -> tuple[int | None, int | None]:
    """When clocks go back, the elapsed time says which pass of the hour is meant; failing that, the lines' order."""
    start = to_utc(context.zone, *_split(began)) if began else None
    end = LogTimes(context, state).next(*_split(ended)) if ended else None
    if not (began and ended and start and end) or end - start == wall * 1000:
        return start, end
    starts = [start, to_utc(context.zone, *_split(began), fold=1)]
    ends = [end, *(to_utc(context.zone, *_split(ended), fold=fold) for fold in (0, 1))]
    end, start = min(product(ends, starts), key=lambda pair: abs(pair[0] - pair[1] - wall * 1000))
    return start, end


def _split(stamp: str) -> tuple[int, Clock]:
    local = datetime.fromisoformat(stamp)
    return local.year, (local.month, local.day, local.hour, local.minute, local.second)


SLURM = BatchType("SLURM", _LINE, _read, _RESEMBLES, columns_at("|", 0, 2), _as_apel, columns=15)
