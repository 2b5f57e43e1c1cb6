"""Grid Engine's accounting file: 43 or more columns between colons."""

import re

from ..base import Context, State
from ..text import finite
from .rules import BIGINT_LIMIT
from .usage import (
    INTEGER,
    NUMBER,
    BatchType,
    Usage,
    add_durations,
    add_memory,
    add_times,
    columns_at,
    columns_of,
    integer,
    names,
    number,
)
from .verdict import DroppedLineError, EventRow, add_if_usual, read

_START = r"(?:[^:]*+:){5}[0-9]++:[^:]*+:[^:]*+:(?:[0-9]{1,15}:){3}"
_ANY = "[^:]*+"
_CAPTURED = {  # counted from 1, as in accounting(5)
    **dict.fromkeys((1, 2, 3, 4, 5), f"({_ANY})"),
    6: "([0-9]++)",
    **dict.fromkeys((9, 10, 11), "([0-9]{1,15}+)"),
    # If one of these is no number, the line still matches and its group is None.
    **dict.fromkeys((13, 35), f"(?:({INTEGER})(?![^:])|{_ANY})"),
    **dict.fromkeys((36, 42), f"({_ANY})"),
    **dict.fromkeys((14, 37, 38, 43), f"(?:({NUMBER})(?![^:])|{_ANY})"),
}
_LINE = re.compile(":".join(_CAPTURED.get(column, _ANY) for column in range(1, 44)) + ".*")
_FIRST_EPOCH_IN_MS = 10**11
_MOST_GB_SECONDS = BIGINT_LIMIT // 2**20


def _read(match: re.Match[str], context: Context, state: State) -> Usage:
    queue, host, group, user, name, job_id, submit, start, ended, status, *usage = match.groups()
    elapsed, slots, task, used, memory, parallel_task, peak = usage
    if not (elapsed and used and slots):
        raise ValueError("a number is unreadable")
    wall, cpu, cores, end = number(elapsed), number(used), int(slots), _time(ended)
    virtual = number(peak) if peak else None
    fields = names(job_id, name, user, group, queue)
    if host:
        fields["job.exec_hosts"] = [host]
    add_times(fields, _time(submit), _time(start), end)
    fields["job.cores"] = cores
    if virtual is not None:
        add_memory(fields, None, int(virtual))
    if status:
        fields["apel.exit_status"] = int(status)
    add_durations(fields, wall, cpu)
    if int(ended) >= _FIRST_EPOCH_IN_MS:
        fields["apel.stamps_in_ms"] = True
    elif memory and virtual is not None and virtual >= 0 and 0 <= float(memory) < _MOST_GB_SECONDS and int(start):
        add_if_usual(fields, int(ended) - int(start), round(wall), round(cpu))
    if (task, parallel_task) != ("0", "NONE"):
        fields["apel.task"] = task if task and parallel_task == "NONE" else f"{task}/{parallel_task}"
    return end or None, fields


def _as_apel(line: str, context: Context) -> EventRow:
    """With `ge_ms_timestamps` set as the line needs it."""
    columns = columns_of(line, ":", 43)
    start, end = read("start", finite, columns[9]), read("end", finite, columns[10])
    unit = 1000 if end >= _FIRST_EPOCH_IN_MS else 1
    wall, cpu = round(read("wall time", finite, columns[13])), round(read("CPU time", finite, columns[36]))
    resident = read("mem column", lambda text: int(float(text) * 2**20), columns[37])
    virtual = int(read("maxvmem column", finite, columns[42]))
    if min(wall, cpu) < 0 or round(end / unit) <= 0:
        raise DroppedLineError("a duration is negative" if min(wall, cpu) < 0 else "it has no end")
    times = round(start / unit), round(end / unit)
    return EventRow(columns[5], columns[3], wall, cpu, *times, resident, virtual, integer(columns[34]), 0, columns[2])


def _time(text: str) -> int:
    """Univa 8.2 and later write milliseconds."""
    epoch = int(text)
    return epoch if epoch >= _FIRST_EPOCH_IN_MS else epoch * 1000


SGE = BatchType("SGE", _LINE, _read, re.compile(_START), columns_at(":", 5, 3), _as_apel)
