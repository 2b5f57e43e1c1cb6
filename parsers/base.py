"""The contract between a format and the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from hashlib import blake2b
from typing import Any, Literal, Protocol

from .pastes import NO_PASTE, Paste

Fields = dict[str, Any]
"""One event: dotted field names to values of the declared type. An unknown value has no key."""

State = dict[str, Any]
"""All that a parser remembers between calls. It is stored with the offset, so it is bounded and plain JSON."""

TimeSource = Literal["record", "neighbour", "snapshot", "command", "mtime"]

UNPARSED = "logpipe.unparsed"
SNAPSHOT = "logpipe.snapshot"

ANY_TEXT = ""
"""The `noise` of a format that picks its records out of other text."""


@dataclass(frozen=True, slots=True)
class Context:
    """Tells a parser what it cannot learn from the bytes, such as the file's name and time zone."""

    name: str
    """The file's base name, less rotation and compression suffixes."""
    zone: tzinfo
    mtime_ms: int
    year: int | None = None
    fair_share_threshold: float = 0.5
    """YARN's fairSharePreemptionThreshold, which a state dump does not show."""
    columns: tuple[str, ...] = ()
    """The names in the header of a table that was printed without one."""
    started_ms: int | None = None
    """When the command was started, if the bytes are a command's output."""
    request: str = ""
    """The URL or the command that gave the bytes, without its secrets. Empty for a file."""
    attributes: tuple[str, ...] = ()
    """Further ClassAd attributes to keep."""
    memory_unit: str | None = None
    """The unit of the amounts of memory that LSF writes without one."""
    is_paste: bool = False
    """The white space at the ends of lines is not the writer's."""

    @property
    def capture_time(self) -> tuple[int, TimeSource]:
        """The time of a listing that has no stamp of its own."""
        return (self.mtime_ms, "mtime") if self.started_ms is None else (self.started_ms, "command")


@dataclass(slots=True)
class Record:
    """A stretch of a file and the events that it gives."""

    offset: int
    size: int
    """Its length in bytes. Bytes that no record covers are counted as ignored."""
    key: str
    """Goes into the event ids: the first line, and the job id too where many jobs share a first line."""
    time_ms: int | None
    """Becomes `@timestamp`. None takes the time of the neighbouring record."""
    events: list[Fields]
    time_source: TimeSource = "record"
    id_time_ms: int | None = None
    """Goes into the event ids in place of a `time_ms` that a second reading could not repeat."""


class Parser(Protocol):
    """Turns one file's bytes into records. Each format has one such class."""

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        """Return the whole records in `data`, which starts at `offset`, and how many bytes were used.

        The caller offers the unused rest again, with more behind it, perhaps to a new parser made from the stored
        state. So the state changes only for used bytes, and the records never depend on where `data` was cut.
        With `final` the file ends here and everything is used. No input raises: see `unparsed`.
        """


@dataclass(frozen=True, slots=True)
class Sample:
    """The two ends of a file, each up to 64 KiB. In a short file they overlap."""

    name: str
    head: bytes
    tail: bytes


@dataclass(frozen=True, slots=True)
class Format:
    """Tells the pipeline how to recognise one kind of file, and which parser reads it."""

    name: str
    """Stored in checkpoints, so it never changes."""
    datasets: tuple[str, ...]
    """The values of `event.dataset` that it gives, each of the form `system.kind`."""
    recognise: Callable[[Sample], bool]
    parser: Callable[[Context, State], Parser]
    open_ended: bool = False
    """A record has no terminator, so the last one comes out as soon as the file is briefly quiet."""
    listing: bool = False
    """Command output that may be overwritten. It is read only once it has settled."""
    binary: bool = False
    """NUL bytes are normal here, not data that a network file system has yet to deliver."""
    steady_head: Callable[[bytes], bytes] | None = None
    """Given a file's first bytes, blanks those that the writer rewrites in place. The length stays the same."""
    noise: str | None = None
    """A pattern for the start of the lines that rightly give no event, besides those of `stream.is_common_noise`."""
    paste: Paste = NO_PASTE
    """What was added to the text of one file. `registry.choose` fills it in, and the stream undoes it."""

    @property
    def label(self) -> str:
        """What operators see, and can give to `--format`."""
        return self.datasets[0]


def unparsed(offset: int, size: int, text: str, problem: str, time_ms: int | None = None) -> Record:
    """Keep a record that cannot be understood, with its text and the reason."""
    event = {"event.dataset": UNPARSED, "message": text, "error.message": problem, "log.level": "warning"}
    first_line = text.partition("\n")[0].encode()
    # Hashed, since a record that waits for a neighbour's time is kept in the state, and its text may hold a secret.
    return Record(offset, size, blake2b(first_line, digest_size=16).hexdigest(), time_ms, [event])


def present(fields: Fields) -> Fields:
    """Leave out unknown and empty values."""
    return {name: value for name, value in fields.items() if value or (value is not None and value == 0)}
