"""What a worker and its parent tell each other. The parent sends `WorkerSetup` and jobs, and then only answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from logpipe.config.tables import Config
from logpipe.delivery.receipts import Destination
from logpipe.parsers.base import Fields
from logpipe.sources.compact import Seen
from logpipe.sources.discovery import Found
from logpipe.tail.batch import PackedBatch
from logpipe.tail.identification import KnownFile
from logpipe.tail.inputs import Input
from logpipe.tail.one_pass import FileProgress, FileResult


class WorkerSetup(NamedTuple):
    config: Config
    inputs: Sequence[Input]
    state_path: Path | None
    destination: Destination
    unknown_before: Mapping[str, int]
    replace: bool
    gc_threshold: int


class Task(NamedTuple):
    ids_after: int
    """Its checkpoints are numbered from here, so they are in the order of the scan. No two jobs have the same."""
    found: Found
    source: int
    """The place of its input in `WorkerSetup.inputs`."""


class Commit(NamedTuple):
    """Answered, once the load is on disk, with the catalogue's edition."""

    batch: PackedBatch
    holds: list[Fields]
    position: FileProgress | None


class AssignCause(NamedTuple):
    """Answered with the `Assignment` of a reason whose signature the worker has not met, or with the error."""

    reason: str


class IsReplacementDue(NamedTuple):
    """Asks the parent to call `Replacement.is_due`, and to answer with the result."""

    row_id: int


class Replace(NamedTuple):
    """Answered as `Desk.replace` does."""

    known: KnownFile
    size: int
    ids_given: Seen


class Log(NamedTuple):
    """A line for the parent's log. It is not answered."""

    level: int
    message: str


class Done(NamedTuple):
    """All of the worker's jobs are committed. Answered with more, as soon as there are any."""

    results: list[FileResult]
    returned: list[Task]
    """Left for the parent to read."""
