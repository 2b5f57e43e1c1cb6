"""Reads files once to their end, as `ingest` does by itself or in each of its workers."""

import time
from collections import deque
from typing import NamedTuple, Protocol

from logpipe.sources.discovery import Found, describe, identity
from logpipe.tail.context import ReaderContext
from logpipe.tail.follower import Follower, Readiness
from logpipe.tail.inputs import Input
from logpipe.tail.pacing import AT_ONCE, open_file_limit

_MAX_DEFERRED = 100


class FileResult(NamedTuple):
    """Says how many events came of one file, or why it was not read."""

    path: str
    size: int
    label: str | None = None
    """The label of its format, or None if it was not read."""
    events: int = 0
    unparsed: int = 0
    reason: str = ""
    failed: bool = False
    warning: str = ""
    """That some or all of the text that was read gives no event."""


class FileProgress(NamedTuple):
    """Says how much of a file has been read so far."""

    path: str
    bytes_on_disk: float
    events: int


class ReadListener(Protocol):
    """The caller of a one-pass reader, which commits its batches and is told of its progress."""

    def commit(self) -> None:
        """The batch is full. Commit it, and return when reading may go on."""

    def advanced(self, position: FileProgress) -> None:
        """Another chunk of a file has been read."""

    def finished(self, result: FileResult) -> None:
        """A file has been read to its end, or cannot be read."""


class OnePassReader:
    """Reads each file that it is given to its end. Call `finish` after the last one."""

    def __init__(self, context: ReaderContext, listener: ReadListener) -> None:
        self._context = context
        self._listener = listener
        self._deferred: deque[tuple[Found, Follower]] = deque()
        self._max_deferred = min(_MAX_DEFERRED, open_file_limit())

    def add(self, found: Found, source: Input) -> None:
        if self._deferred and any(each.identity == identity(found.stat) for _, each in self._deferred):
            return  # met before by another path, and changed since
        try:
            follower = Follower(found, source, self._context, AT_ONCE)
        except OSError as error:
            failed = found.named or not isinstance(error, FileNotFoundError)
            self._listener.finished(FileResult(found.path, found.stat.st_size, reason=describe(error), failed=failed))
            return
        self._read(found, follower)
        self._finish_deferred(leave=self._max_deferred)

    def finish(self) -> None:
        self._finish_deferred(leave=0)
        self._context.batch.commit()

    def _read(self, found: Found, follower: Follower) -> None:
        """Read to the end. A file that has to settle first is put off, so that the waits overlap."""
        readiness = Readiness.BUSY
        while readiness is Readiness.BUSY:
            readiness = follower.turn()
            if readiness is Readiness.BUSY:
                self._listener.advanced(_position(found, follower))
            elif readiness is Readiness.WAITING:
                self._deferred.append((found, follower))
            else:
                follower.close()
                self._listener.finished(_result(found, follower))
            if self._context.batch.is_full:
                self._listener.commit()

    def _finish_deferred(self, leave: int) -> None:
        while len(self._deferred) > leave:
            time.sleep(0.05)
            for _ in range(len(self._deferred)):
                self._read(*self._deferred.popleft())


def _position(found: Found, follower: Follower) -> FileProgress:
    read = follower.cursor.span.end if follower.cursor else 0
    share = read / (read + follower.lag_bytes() or 1)
    return FileProgress(found.path, share * found.stat.st_size, follower.counts["read"])


def _result(found: Found, follower: Follower) -> FileResult:
    path, size, counts = found.path, found.stat.st_size, follower.counts
    if follower.cursor:
        label = follower.cursor.form.label
        return FileResult(path, size, label, counts["read"], counts["unparsed"], warning=follower.warning)
    return FileResult(path, size, reason=str(follower.reason), failed=follower.has_failed)
