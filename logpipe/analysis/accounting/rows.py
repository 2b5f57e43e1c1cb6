"""The little that the checks need of each record. A month has millions, so a row is a tuple of plain values."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, TypeVar

from logpipe.analysis.accounting.sites import Site
from logpipe.parsers.apel.common import condor_id


@dataclass(slots=True, eq=False)
class File:
    """A file of one dataset. Rows refer to it by its number."""

    number: int
    site: Site
    dataset: str
    host: str
    path: str
    name: str
    is_read_by_apel: bool = True
    newest: int = 0
    oldest: int = 0


@dataclass(slots=True, eq=False)
class GridOwner:
    """Whose job a blah line says it is, and through which CE. Rows refer to it by its number."""

    number: int
    dn: str
    vo: str
    ce: str
    ce_host: str
    ce_key: str
    """The CE id in lower case."""
    first_line: tuple[str, int]
    """File name and offset. APEL keeps the spelling that it loads first."""

    @property
    def is_htcondor_ce(self) -> bool:
        """Then the line is stamped with the job's end, and not its submission or start."""
        return self.ce_key.endswith("-condor")


class BlahLine(NamedTuple):
    """A blah line: whose job it is, and through which CE it came."""

    job: str
    time: int
    file: int
    offset: int
    problem: str
    owner: int


class BatchLine(NamedTuple):
    """A batch line: what a job used."""

    job: str
    """As written. APEL joins an LSF array element on `join_id`, without its index."""
    time: int
    """The job's end if `has_end`, else the neighbouring line's time."""
    file: int
    offset: int
    problem: str
    join_id: str
    system: str
    has_end: bool
    start: int
    wall: float | None
    cpu: float | None
    factor: float
    scaled_wall: int
    scaled_cpu: int
    cores: int
    nodes: int
    group: str
    cpu_is_allocation: bool


class SystemRecord(NamedTuple):
    """A finished job, by the batch system's own word."""

    job: str
    time: int
    file: int
    offset: int
    has_end: bool
    """If not, as in sacct's default columns, `time` is the listing's."""
    schedd: str
    wall: float | None
    cpu: float | None
    cores: int
    vo: str


class Sent(NamedTuple):
    """A job record of an outgoing message. Its `file` is numbered in the order of sending."""

    job: str
    time: int
    file: int
    offset: int
    machine: str
    vo: str
    wall: int | None
    cpu: int | None
    processors: int | None
    level: float | None


Row = BlahLine | BatchLine | SystemRecord | Sent
R = TypeVar("R", bound=Row)

by_time = attrgetter("time")


def load_order(files: Sequence[File], row: Row) -> tuple[str, str, str, int]:
    file = files[row.file]
    return file.name, file.path, file.host, row.offset


def neighbours(rows: Sequence[R], time: int) -> Sequence[R]:
    """Of rows in order of time, the last before `time` and the first from it on."""
    if len(rows) <= 2:
        return rows
    after = bisect_left(rows, time, key=by_time)
    return rows[max(after - 1, 0) : after + 1]


def nearest(rows: Sequence[R], time: int) -> R | None:
    return min(neighbours(rows, time), key=lambda row: abs(row.time - time), default=None)


def short_id(job: str) -> str:
    """What the batch system itself calls the job of an APEL line."""
    return condor_id(job) or job.lower()


def bucket_key(job: str) -> str:
    """The same for every record of one job, and for all elements of an LSF array."""
    return short_id(job).partition("[")[0]


def short_name(host: str) -> str:
    return host.rpartition("@")[2].partition(".")[0].lower()


def schedd_of(job: str) -> str:
    """The short host name in `name@host.domain#1.0#1773100000` or `1.0_host.domain`."""
    return short_name(job.partition("#")[0] if "#" in job else job.partition("_")[2])
