"""Says for each file whether it is read and how far, without changing anything: `status`, `check`, `--dry-run`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from logpipe.config.tables import Config
from logpipe.delivery.receipts import has_lost_any
from logpipe.delivery.state import State
from logpipe.errors import InputError
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.destination import destination_of, open_store
from logpipe.pipeline.poller import note_name
from logpipe.sources.compact import Seen
from logpipe.sources.content import FileContent
from logpipe.sources.discovery import Found, Skipped, describe, identity
from logpipe.sources.names import as_text
from logpipe.tail.checkpoints import Checkpoint, Checkpoints, FileRow
from logpipe.tail.context import settings_of
from logpipe.tail.follower import EMPTY
from logpipe.tail.identification import NewFile, UnknownFormatError, identify
from logpipe.tail.inputs import Input, scan

FileState = Literal["read", "behind", "new", "skipped", "failed", "gone"]


@dataclass(frozen=True)
class FileStatus:
    """Says whether one file is read, how far, and with what result."""

    path: str
    state: FileState
    reason: str | None = None
    format: str | None = None
    offset: int = 0
    """How far it has been read, after decompression."""
    lag_bytes: int = 0
    events: int = 0
    unparsed: int = 0
    dropped: int = 0
    ignored_bytes: int = 0
    warning: str | None = None
    """That some or all of its text gives no event."""


class FileInspector:
    """Compares the files of inputs with their checkpoints, and changes neither."""

    def __init__(self, state: State, destination: str | None, replace: bool = False) -> None:
        self.state = state
        self._checkpoints = Checkpoints(state)
        self._destination = None if replace else destination
        self._replace = replace
        self._seen = Seen()

    def of(self, inputs: Sequence[Input]) -> Iterator[FileStatus]:
        for source in inputs:
            yield from self.of_one(source, inputs)

    def of_one(self, source: Input, inputs: Sequence[Input]) -> Iterator[FileStatus]:
        if source.is_polled:
            yield self._last_run(source)
        settings = settings_of(source, self._destination or "")
        for item in scan(source, inputs):
            if isinstance(item, Skipped):
                yield _not_read(item.path, item.reason, item.failed)
            elif self._seen.add(identity(item.stat)):
                row = self._checkpoints.unchanged(item, settings)
                yield _as_stored(row, item.path, named=item.named) if row else self._examine(item, source)

    def others(self) -> Iterator[FileStatus]:
        """The files that the state knows and `of` did not meet."""
        for row in self._checkpoints.current():
            if row.identity in self._seen:
                continue
            if row.is_there():
                yield _as_stored(row, row.path, Path(row.path).stat().st_size)
            elif point := Checkpoint.load(row.checkpoint):
                yield _with_progress(row.path, "gone", point, reason="deleted or moved away")

    def _last_run(self, source: Input) -> FileStatus:
        last = self.state.note(note_name(source))
        if last is None:
            return FileStatus(source.name, "new", "not run yet", source.config.format)
        if last["problem"]:
            return FileStatus(source.name, "failed", f"{last['problem']} (at {last['time']})")
        when, label = f"last run at {last['time']}", last.get("format")
        return FileStatus(source.name, "read", when, label, events=last["events"], warning=last.get("warning") or None)

    def _examine(self, found: Found, source: Input) -> FileStatus:
        try:
            with Path(found.path).open("rb", buffering=0) as file:
                content = FileContent(file, source.config.max_expansion)
                known = identify(found.path, os.fstat(file.fileno()), content, source, self._checkpoints)
                size = content.size()
        except OSError as error:
            return _not_read(found.path, describe(error), failed=True)
        except InputError as error:
            return _not_read(found.path, str(error), failed=found.named or not isinstance(error, UnknownFormatError))
        if known is None:
            return _not_read(found.path, EMPTY, failed=False)
        if isinstance(known, NewFile):
            return FileStatus(as_text(found.path), "new", format=known.form.label, lag_bytes=size - known.start)
        point = known.checkpoint
        if known.conflict and not self._replace:
            return _with_progress(found.path, "failed", point, reason=known.conflict)
        if point.destination != self._destination:
            return FileStatus(as_text(found.path), "new", format=FORMATS[point.format].label, lag_bytes=size)
        return _read_or_behind(found.path, point, size)


@contextmanager
def open_inspector(config: Config, replace: bool = False) -> Iterator[FileInspector]:
    directory = DataDir(config)
    with closing(directory.read_state()) as state, closing(open_store(config)) as store:
        destination = destination_of(directory, state, store)
        # A server is not asked, so that `status` works while it is down.
        is_local = destination and not directory.uses_server
        if destination and is_local and (not directory.store_path.exists() or has_lost_any(state, store, destination)):
            destination = None
        yield FileInspector(state, destination.token if destination else None, replace)


def _not_read(path: str, reason: str, failed: bool) -> FileStatus:
    return FileStatus(as_text(path), "failed" if failed else "skipped", reason)


def _as_stored(row: FileRow, path: str, size: int = 0, named: bool = False) -> FileStatus:
    if row.checkpoint is None:
        return _not_read(path, str(row.problem), failed=named and row.problem != EMPTY)
    point = Checkpoint.load(row.checkpoint)
    if point is None:
        return FileStatus(as_text(path), "read", "its checkpoint is damaged, so it is read again when it changes")
    return _read_or_behind(path, point, size)


def _read_or_behind(path: str, point: Checkpoint, size: int) -> FileStatus:
    lag = max(size - point.mark.end, 0)
    return _with_progress(path, "behind" if lag else "read", point, lag)


def _with_progress(
    path: str, state: FileState, point: Checkpoint, lag: int = 0, reason: str | None = None
) -> FileStatus:
    label = FORMATS[point.format].label
    counts = point.events, point.unparsed, point.dropped, point.ignored_bytes
    return FileStatus(as_text(path), state, reason, label, point.mark.end, lag, *counts, point.warning or None)
