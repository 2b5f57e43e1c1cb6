"""HTCondor's batch lines: `id|owner|wall|user CPU|system CPU|start|end|resident KiB|virtual KiB|cores|factor|`."""

import re
from functools import lru_cache

from ..base import Context, Fields, State
from ..text import finite, storable
from ..times import iso
from .common import condor_id
from .usage import BatchType, Usage, columns_at

# An undefined attribute takes its column with it. The two epochs show whether the others are still in place.
_INTEGER = r"([+-]?[0-9]{1,15}+)"  # as KiB, this still fits 64 bits in bytes
_EPOCH = r"\+?[1-9][0-9]{9,11}+"
_LINE = re.compile(
    rf"([^|]*+)\|([^|]*+)\|{_INTEGER}\|{_INTEGER}\|{_INTEGER}\|([+-]?0{{1,18}}|{_EPOCH})\|({_EPOCH})"
    rf"\|{_INTEGER}\|{_INTEGER}\|{_INTEGER}(?:\|([^|]*+)\|?)?"
)
_RESEMBLES = re.compile(r"(?=[^0-9]*+[0-9])[^\s|=:]*+\|")  # a row of column names has no digit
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
    if min(wall, user_cpu, system_cpu, resident, virtual, cores) < 0:
        fields["apel.problem"] = "negative_value"
    _add_scaled(fields, wall, cpu, factor)
    return end * 1000, fields


def _add_scaled(fields: Fields, wall: int, cpu: int, factor: str | None) -> None:
    """APEL multiplies doubles and truncates, so 100 x 1.15 is 114."""
    scale = 1.0
    if factor:
        try:
            scale = fields["apel.scaling_factor"] = _factor(factor)
        except ValueError:
            fields["apel.problem"] = "scaling_undefined"
            return
    fields["apel.scaled_wall_seconds"] = storable(int(wall * scale))
    fields["apel.scaled_cpu_seconds"] = storable(int(cpu * scale))


HTCONDOR = BatchType("HTCondor", _LINE, _read, _RESEMBLES, columns_at("|", 0, 1))
