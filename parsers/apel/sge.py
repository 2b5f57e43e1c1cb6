"""Grid Engine's accounting file: 43 or more columns between colons."""

import re

from ..base import Context, State
from .usage import (
    INTEGER,
    NUMBER,
    BatchType,
    Usage,
    add_durations,
    add_memory,
    add_times,
    columns_at,
    names,
    negative_value,
    number,
)

_START = r"(?:[^:]*+:){5}[0-9]++:[^:]*+:[^:]*+:(?:[0-9]{1,15}:){3}"
_ANY = "[^:]*+"
_CAPTURED = {  # counted from 1, as in accounting(5)
    **dict.fromkeys((1, 2, 3, 4, 5), f"({_ANY})"),
    6: "([0-9]++)",
    **dict.fromkeys((9, 10, 11), "([0-9]{1,15}+)"),
    # If one of these is no number, the line still matches and its group is None.
    **dict.fromkeys((13, 35), f"(?:({INTEGER})(?![^:])|{_ANY})"),
    **dict.fromkeys((14, 37, 43), f"(?:({NUMBER})(?![^:])|{_ANY})"),
}
_LINE = re.compile(":".join(_CAPTURED.get(column, _ANY) for column in range(1, 44)) + ".*")
_FIRST_EPOCH_IN_MS = 10**11


def _read(match: re.Match[str], context: Context, state: State) -> Usage:
    queue, host, group, user, name, job_id, submit, start, ended, status, elapsed, slots, used, peak = match.groups()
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
    if problem := negative_value(wall, cpu, cores, virtual):
        fields["apel.problem"] = problem
    add_durations(fields, wall, cpu, loaded=end > 0 and virtual is not None)
    return end or None, fields


def _time(text: str) -> int:
    """Univa 8.2 and later write milliseconds."""
    epoch = int(text)
    return epoch if epoch >= _FIRST_EPOCH_IN_MS else epoch * 1000


SGE = BatchType("SGE", _LINE, _read, re.compile(_START), columns_at(":", 5, 3))
