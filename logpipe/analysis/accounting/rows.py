"""The little that the checks need of each record. A month has millions, so a row is a tuple of plain values."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeVar

from logpipe.analysis.accounting.sites import Site
from logpipe.apel_config.parser import ParserCfg
from logpipe.parsers.apel.common import condor_id
from logpipe.parsers.apel.rules import EARLIEST_END, LATEST_END

BLAH = "apel.blah"
BATCH = "apel.batch"
LSB_ACCT = "lsf.acct"

Order = tuple[bool, tuple[str, ...], str]
"""A file's place in APEL's run: blah files first, then by folder and name."""


class Fault(NamedTuple):
    """The one line, file or setting because of which APEL loses other jobs."""

    finding: str
    site: str
    detail: str
    path: str
    offset: int | None = None
    job: str = ""

    @property
    def place(self) -> str:
        return self.path if self.offset is None else f"{self.path}, byte {self.offset}"

    @property
    def text(self) -> str:
        return f"{self.job}: {self.detail}" if self.job else self.detail


@dataclass(slots=True, eq=False)
class File:
    """One generation of a file of one dataset. Rows refer to it by its number."""

    number: int
    site: Site
    dataset: str
    host: str
    path: str
    name: str
    fingerprint: str = ""
    parser: ParserCfg | None = None
    """The configuration by which APEL reads it."""
    order: Order = (False, (), "")
    reading_order: str = ""
    """The same among blah files, as text that is quick to compare. Files that APEL does not read come last."""
    unread: tuple[int, Fault] | None = None
    """The byte from which `parser.cfg` keeps APEL from reading it, and why."""
    system: str = ""
    newest: int = 0
    oldest: int = 0
    lines: int = 0
    parsed_lines: int = 0
    """Those that APEL's parser takes."""
    is_outdated: bool = False
    """Some of its lines were stored without APEL's verdict."""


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
    """A file's `reading_order` and an offset. APEL keeps the spelling that it loads first."""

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
    is_loaded: bool
    """It is in APEL's database."""
    problem: str
    detail: str
    cause: Fault | None
    """Set if it goes down with another line or a setting."""
    owner: int


class BatchLine(NamedTuple):
    """A batch line: what a job used, and what APEL stores of that."""

    job: str
    """As written. APEL joins an LSF array element on `join_id`, without its index."""
    time: int
    """The job's end if `has_end`, else the neighbouring line's time."""
    file: int
    offset: int
    is_loaded: bool
    problem: str
    detail: str
    cause: Fault | None
    join_id: str
    task: str
    """Tells apart the jobs of an array, which share `join_id`."""
    system: str
    user: str
    group: str
    has_end: bool
    start: int
    wall: float | None
    cpu: float | None
    cores: int
    factor: float
    cpu_is_allocation: bool
    reaches_far: bool
    """It can bear on lines that are further off than a join reaches."""
    end: int
    """This and the rest are as APEL stores them, or as it would if it took the line."""
    scaled_wall: int
    scaled_cpu: int
    processors: int
    nodes: int

    @property
    def is_step(self) -> bool:
        return self.system == "SLURM" and "." in self.job

    @property
    def used_nothing(self) -> bool:
        never_started = self.has_end and not self.start
        return not self.cpu and (self.wall == 0 or (self.wall is None and never_started))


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
    user: str
    group: str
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
Line = TypeVar("Line", BlahLine, BatchLine)

by_time = attrgetter("time")


def load_order(files: Sequence[File], row: Row) -> tuple[object, str, int]:
    file = files[row.file]
    return file.order, file.host, row.offset


def reparses(file: File) -> bool:
    """Then the last copy of a batch line wins."""
    return file.parser is not None and file.parser.reparse


def can_join(blah: BlahLine, end: int) -> bool:
    return EARLIEST_END <= end - blah.time < LATEST_END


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
    return condor_id(job := job.rstrip(" ")) or job.lower()


def bucket_key(job: str) -> str:
    """The same for every record of one job, and for all elements of an LSF array."""
    return short_id(job).partition("[")[0]


@lru_cache(maxsize=256)
def short_name(host: str) -> str:
    return host.rpartition("@")[2].partition(".")[0].lower()


def schedd_of(job: str) -> str:
    """The short host name in `name@host.domain#1.0#1773100000` or `1.0_host.domain`."""
    return short_name(job.partition("#")[0] if "#" in job else job.partition("_")[2])
