"""Reads files once to their end, as `ingest` does by itself or in each of its workers."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from logpipe.sources.discovery import Found, describe, identity
from logpipe.tail.context import ReaderContext
from logpipe.tail.follower import Follower, Step
from logpipe.tail.inputs import Input
from logpipe.tail.pacing import AT_ONCE, open_file_limit

_MAX_DEFERRED = 100


class Result(NamedTuple):
    """What came of one file."""

    path: str
    size: int
    label: str | None = None
    """Of its format. None if it was not read."""
    events: int = 0
    unparsed: int = 0
    reason: str = ""
    failed: bool = False


class Position(NamedTuple):
    """How far the reading of a file has come."""

    path: str
    bytes_on_disk: float
    events: int


class Listener(Protocol):
    def advanced(self, position: Position) -> None: ...

    def finished(self, result: Result) -> None: ...


class OnePassReader:
    def __init__(self, desk: ReaderContext, commit: Callable[[], None], listener: Listener) -> None:
        self._desk = desk
        self._commit = commit
        self._listener = listener
        self._deferred: deque[tuple[Found, Follower]] = deque()
        self._max_deferred = min(_MAX_DEFERRED, open_file_limit())

    def add(self, found: Found, source: Input) -> None:
        if self._deferred and any(each.identity == identity(found.stat) for _, each in self._deferred):
            return  # met before by another path, and changed since
        try:
            follower = Follower(found, source, self._desk, AT_ONCE)
        except OSError as error:
            failed = found.named or not isinstance(error, FileNotFoundError)
            self._listener.finished(Result(found.path, found.stat.st_size, reason=describe(error), failed=failed))
            return
        self._read(found, follower)
        self._finish_deferred(leave=self._max_deferred)

    def finish(self) -> None:
        self._finish_deferred(leave=0)
        self._desk.batch.commit()

    def _read(self, found: Found, follower: Follower) -> None:
        """Read to the end. A file that has to settle first is put off, so that the waits overlap."""
        step = Step.BUSY
        while step is Step.BUSY:
            step = follower.turn()
            if step is Step.BUSY:
                self._listener.advanced(_position(found, follower))
            elif step is Step.WAITING:
                self._deferred.append((found, follower))
            else:
                follower.close()
                self._listener.finished(_result(found, follower))
            if self._desk.batch.is_full:
                self._commit()

    def _finish_deferred(self, leave: int) -> None:
        while len(self._deferred) > leave:
            time.sleep(0.05)
            for _ in range(len(self._deferred)):
                self._read(*self._deferred.popleft())


def _position(found: Found, follower: Follower) -> Position:
    read = follower.reading.trail.end if follower.reading else 0
    share = read / (read + follower.lag_bytes() or 1)
    return Position(found.path, share * found.stat.st_size, follower.counts["read"])


def _result(found: Found, follower: Follower) -> Result:
    path, size, counts = found.path, found.stat.st_size, follower.counts
    if follower.reading:
        return Result(path, size, follower.reading.form.label, counts["read"], counts["unparsed"])
    return Result(path, size, reason=str(follower.reason), failed=follower.has_failed)
