"""What the readers of each batch system's lines share.

Large sites write these lines by the million, so only known values are set and none need weeding out.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..base import Context, Fields, State
from ..times import iso, total_seconds
from .verdict import DroppedLineError, EventRow

INTEGER = r"-?[0-9]{1,18}+"
NUMBER = rf"{INTEGER}(?:\.[0-9]++)?"

Usage = tuple[int | None, Fields]
"""A job's end time and fields."""

_INTEGER = re.compile(INTEGER)
_NUMBER = re.compile(NUMBER)
_DURATION = re.compile(r"(?:(?:(\d{1,9}+)-)?(\d{1,9}+):)?(\d{1,9}+):(\d{1,9}+)(\.\d++)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class BatchType:
    """How to recognise and read the lines of one batch system."""

    name: str
    """As parser.cfg spells it."""
    well_formed: re.Pattern[str]
    """Matches a whole line."""
    read: Callable[[re.Match[str], Context, State], Usage | None]
    """None is a record that is no finished job. Raises ValueError if the line is malformed after all."""
    resembles: re.Pattern[str]
    """Matches the start of a line that may be malformed, but is no title."""
    identify: Callable[[str], tuple[str, str]]
    """The job id and the user of a malformed line, or empty strings."""
    as_apel: Callable[[str, Context], EventRow | None]
    """Reads any line as APEL does. None is a record that it ignores. Raises `DroppedLineError`."""
    columns: int = 0
    """Of a line whose columns lie between bars. APEL ignores any further ones."""


def columns_at(separator: str, id_index: int, user_index: int) -> Callable[[str], tuple[str, str]]:
    def identify(line: str) -> tuple[str, str]:
        columns = dict(enumerate(line.split(separator, max(id_index, user_index) + 1)))
        return columns.get(id_index, ""), columns.get(user_index, "")

    return identify


def integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def number(text: str) -> float:
    """Convert a match of `NUMBER`."""
    return float(text) if "." in text else int(text)


def duration(text: str) -> float | None:
    """The seconds in `[D-]H:M:S`, `M:S.fff` or a plain number."""
    match = _DURATION.fullmatch(text)
    if not match:
        return number(text) if _NUMBER.fullmatch(text) else None
    return total_seconds(*match.groups())


def names(job_id: str, name: str | None, user: str | None, group: str | None, queue: str | None) -> Fields:
    fields = {}
    if job_id:
        fields["job.id"] = job_id
    if name:
        fields["job.name"] = name
    if user:
        fields["user.name"] = user
    if group:
        fields["group.name"] = group
    if queue:
        fields["job.queue"] = queue
    return fields


def add_times(fields: Fields, submit_ms: int | None, start_ms: int | None, end_ms: int | None) -> None:
    """Batch systems write 0 for a time that never came."""
    if submit_ms:
        fields["job.submit_time"] = iso(submit_ms)
    if start_ms:
        fields["job.start_time"] = iso(start_ms)
    if end_ms:
        fields["job.end_time"] = iso(end_ms)


def add_memory(fields: Fields, resident_bytes: int | None, virtual_bytes: int | None) -> None:
    if resident_bytes is not None and resident_bytes >= 0:
        fields["job.memory_max_bytes"] = resident_bytes
    if virtual_bytes is not None and virtual_bytes >= 0:
        fields["apel.memory_virtual_bytes"] = virtual_bytes


def add_durations(fields: Fields, wall: float | None, cpu: float | None) -> None:
    if wall is not None:
        fields["job.wall_seconds"] = wall
    if cpu is not None:
        fields["job.cpu_seconds"] = cpu


def columns_of(line: str, separator: str, least: int) -> list[str]:
    """The columns that APEL looks at, and then all the rest as one."""
    columns = line.split(separator, least + 1)
    if len(columns) < least:
        raise DroppedLineError(f"it has {len(columns)} columns, and APEL needs {least}")
    return columns
