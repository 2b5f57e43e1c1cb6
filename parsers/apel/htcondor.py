"""HTCondor's batch lines: `id|owner|wall|user CPU|system CPU|start|end|resident KiB|virtual KiB|cores|factor|`."""

import re
from contextlib import suppress
from functools import lru_cache

from ..base import Context, Fields, State
from ..text import finite, storable
from ..times import iso
from .common import condor_id, queued_at
from .rules import NULLS
from .usage import BatchType, Usage, columns_at, columns_of
from .verdict import DroppedLineError, EventRow, add_if_usual, mark

# An undefined attribute takes its column with it. The two epochs show whether the others are still in place.
_INTEGER = r"([+-]?[0-9]{1,15}+)"  # as KiB, this still fits 64 bits in bytes
_EPOCH = r"\+?[1-9][0-9]{9,11}+"
_LINE = re.compile(
    rf"([^|]*+)\|([^|]*+)\|{_INTEGER}\|{_INTEGER}\|{_INTEGER}\|([+-]?0{{1,18}}|{_EPOCH})\|({_EPOCH})"
    rf"\|{_INTEGER}\|{_INTEGER}\|{_INTEGER}(?:\|([^|]*+)\|?)?"
)
_RESEMBLES = re.compile(r"(?=[^0-9]*+[0-9])[^\s|=:]*+\|")  # a row of column names has no digit
NEVER_RAN = re.compile(r"[^|]*+\|[^|]*+\|0\|0\|0\|")
_MOST_CORES = 512
"""No process has a virtual size of so few KiB and a larger resident one."""
_factor = lru_cache(maxsize=256)(finite)  # a site has one for each kind of worker node


def _read(match: re.Match[str], context: Context, state: State) -> Usage:
    columns = match.groups()
    job_id, user, factor = columns[0], columns[1], columns[10]
    wall, user_cpu, system_cpu, start, end, resident, virtual, cores = map(int, columns[2:10])
    cpu = user_cpu + system_cpu
    fields: Fields = {
        "job.end_time": iso(end * 1000),
        "job.wall_seconds": wall,
        "job.cpu_seconds": cpu,
        "job.cores": cores,
    }
    if job_id:
        fields["job.id"] = job_id
    if short_id := condor_id(job_id):
        fields["apel.condor_id"] = short_id
    if user:
        fields["user.name"] = user
    if start:
        fields["job.start_time"] = iso(start * 1000)
    if resident >= 0:
        fields["job.memory_max_bytes"] = resident * 1024
    if virtual >= 0:
        fields["apel.memory_virtual_bytes"] = virtual * 1024
    scale: float | None = None if factor else 1.0
    if factor:
        with suppress(ValueError):
            scale = fields["apel.scaling_factor"] = _factor(factor)
    scaled = storable(int(wall * (scale or 0))), storable(int(cpu * (scale or 0)))
    if not factor and 0 < virtual <= _MOST_CORES and virtual < resident:
        # One size is missing, so the cores have moved to the second size, and a whole factor to the cores.
        del fields["job.memory_max_bytes"], fields["apel.memory_virtual_bytes"]
        fields["job.cores"] = virtual
        mark(fields, "batch_malformed", f"a memory column is missing, so APEL reads {cores} for its {virtual} cores")
    elif scale and start <= end and resident >= 0 and virtual >= 0:
        add_if_usual(fields, end - min(start, queued_at(job_id) or end), *scaled)
    return end * 1000, fields


def _as_apel(line: str, context: Context) -> EventRow:
    """APEL multiplies doubles and truncates, so 100 x 1.15 is 114."""
    columns = columns_of(line.strip(), "|", 10)
    try:
        factor = _factor(columns[10]) if len(columns) > 10 and columns[10] else 1.0
    except ValueError:
        raise DroppedLineError("", "scaling_undefined") from None
    job, user, wall, user_cpu, system_cpu, start, end, resident, virtual, cores = columns[:10]
    try:
        times = int(int(wall) * factor), int((int(user_cpu) + int(system_cpu)) * factor)
        return EventRow(job, user, *times, _epoch(start), _epoch(end), int(resident), int(virtual), int(cores))
    except (ValueError, OverflowError):
        raise DroppedLineError("a column is not a whole number") from None


def _epoch(text: str) -> int | None:
    return None if text.lower() in NULLS else int(text)


HTCONDOR = BatchType("HTCondor", _LINE, _read, _RESEMBLES, columns_at("|", 0, 1), _as_apel, columns=11)
