"""The messages between a worker and its parent.

The parent sends a `WorkerSetup` and tasks, and then only answers. A worker also sends its log records, which get no
answer, since the parent alone writes to the terminal.
"""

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
    """The first message to a worker, with all that it needs to read files as its parent would."""

    config: Config
    inputs: Sequence[Input]
    state_path: Path | None
    destination: Destination
    unknown_before: Mapping[str, int]
    replace: bool
    gc_threshold: int


class Task(NamedTuple):
    """Tells a worker to read one file."""

    ids_after: int
    """Its checkpoints are numbered from here, so they are in the order of the scan. It is unique to the task."""
    found: Found
    source: int
    """The place of its input in `WorkerSetup.inputs`."""


class Commit(NamedTuple):
    """Asks the parent to commit a batch. Once that is on disk, the answer is `Committed`."""

    batch: PackedBatch
    holds: list[Fields]
    position: FileProgress | None


class Committed(NamedTuple):
    """Tells a worker that its batch is on disk."""

    edition: int
    """The catalogue's."""
    wants_blocks: bool
    """Whether to split and compress the next batch for the embedded store."""


class AssignCause(NamedTuple):
    """Asks the parent for the cause of a reason with a new signature. The answer is an `Assignment`, or an error."""

    reason: str
    code: int


class IsReplacementDue(NamedTuple):
    """Asks the parent to call `Replacement.is_due`, and to answer with the result."""

    row_id: int


class Replace(NamedTuple):
    """Asks the parent to call `Replacement.remove`, and to answer with the result."""

    known: KnownFile
    size: int
    ids_given: Seen


class Done(NamedTuple):
    """Says that all of the worker's tasks are committed. The answer is more tasks, as soon as there are any."""

    results: list[FileResult]
    returned: list[Task]
    """The tasks that are left for the parent to read."""
