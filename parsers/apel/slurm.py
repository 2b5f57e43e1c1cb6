"""Slurm's batch lines: the 15 columns of `sacct -P -n` that APEL's `slurm_acc.sh` asks for."""

import re
from datetime import datetime
from itertools import product

from ..base import Context, State
from ..text import storable
from ..times import Clock, LogTimes, to_utc
from .usage import (
    BatchType,
    Usage,
    add_durations,
    add_memory,
    add_times,
    columns_at,
    duration,
    integer,
    names,
    negative_value,
)

_STAMP = r"\d\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d"
_TIME = rf"(?:({_STAMP})|Unknown|None)"
_LINE = re.compile(
    r"(\d[^|]*+)\|" + r"([^|]*+)\|" * 3 + rf"{_TIME}\|{_TIME}\|" + r"([^|]*+)\|" * 8 + r"([A-Z][^|]*+)\|?", re.ASCII
)
_RESEMBLES = re.compile(rf"\d[^\s|]*+\|(?:[^|]*+\|){{1,5}}(?:{_STAMP}|Unknown|None)")
_MEMORY = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)([KMGTP]?)")
_KIB = {"": 1 / 1024, "K": 1, "M": 1024, "G": 1024**2, "T": 1024**3, "P": 1024**4}
_LOADED_STATES = frozenset(("CANCELLED", "COMPLETED", "FAILED", "NODE_FAIL", "PREEMPTED", "TIMEOUT"))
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
    problem = negative_value(wall, cpu, cores) or _problem(outcome, rss, vm)
    loaded = (
        problem is None
        and start is not None
        and end is not None
        and start <= end
        and cores is not None
        and nodes is not None
        and rss[-1:] in _KIB
        and vm[-1:] in _KIB
    )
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
    if problem:
        fields["apel.problem"] = problem
    add_durations(fields, wall, cpu, loaded)
    if "." in job_id:
        fields["event.action"] = "job_step"
    return end, fields


def _problem(outcome: str, resident: str, virtual: str) -> str | None:
    if outcome not in _LOADED_STATES:
        return "state_ignored"
    return "zero_memory" if "0" in (resident, virtual) else None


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


SLURM = BatchType("SLURM", _LINE, _read, _RESEMBLES, columns_at("|", 0, 2))
