"""Decides which of a running agent's files are open, and whose turn it is."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from logpipe.pipeline.session import Session
from logpipe.sources.discovery import Found, Skipped, describe, identity, version
from logpipe.sources.names import as_text, live_path
from logpipe.tail.follower import EMPTY, Follower, Readiness
from logpipe.tail.inputs import Input
from logpipe.tail.pacing import Timeouts, is_live, open_file_limit
from logpipe.tail.rotation import BackupFinder, rotated_away

log = logging.getLogger(__name__)

_LIVE_SHARE_SECONDS = 0.02
_BACKLOG_SHARE_SECONDS = 0.1
_FILES_TOLD = 20
_POLL_SECONDS_PER_FILE = 0.005
"""Idle open files are polled for the changes that no notification tells of: the more there are, the less often."""


class InputFiles:
    """What the agent remembers of one input's files while they are closed."""

    def __init__(self) -> None:
        self.settled: dict[int, bool] = {}
        """For the `version` of each file that has nothing new, whether its format is known."""
        self.failing: dict[str, str] = {}
        self.told: set[str] = set()
        """The paths of which the log has said that they are skipped, or that text in them gives no event."""
        self.counts: Counter[str] = Counter()


class Tracker:
    """Keeps a running agent's followers.

    It opens the files that have changed, shares out turns, and closes idle ones.
    """

    def __init__(self, session: Session, inputs: Iterable[Input], timeouts: Timeouts) -> None:
        self.files = {source: InputFiles() for source in inputs}
        self.open: dict[str, Follower] = {}
        self.waiting: dict[str, tuple[Found, Input]] = {}
        self._session = session
        self._timeouts = timeouts
        self._limit = open_file_limit()
        self._queue: list[str] = []
        self._next_poll = 0.0

    def take_scan(self, source: Input, items: Iterable[Found | Skipped]) -> None:
        """Take in a whole scan, and forget what it no longer shows."""
        files = self.files[source]
        versions: set[int] = set()
        noted: set[str] = set()
        for item in self._with_backups(source, items):
            if isinstance(item, Found):
                versions.add(key := version(item.stat))
                if key not in files.settled:
                    self._take_changed(source, item)
            else:
                self.take(source, item)
            if item.path in files.failing or item.path in files.told:
                noted.add(item.path)
        for key in files.settled.keys() - versions:
            del files.settled[key]
        files.failing = {path: reason for path, reason in files.failing.items() if path in noted}
        files.told &= noted

    def take(self, source: Input, item: Found | Skipped) -> None:
        if isinstance(item, Skipped):
            self.report(source, item.path, item.reason if item.failed else None)
        elif version(item.stat) not in self.files[source].settled:
            self._take_changed(source, item)

    def admit(self) -> None:
        """Open what waits, live files first. The backlog may use half the handles; idle files make room."""
        if not self._queue:
            statuses = {file: found.stat for file, (found, _) in self.waiting.items()}
            self._queue = sorted(statuses, key=lambda file: (is_live(statuses[file]), -statuses[file].st_mtime))
        while self._queue:
            found, source = self.waiting[self._queue[-1]]
            limit = self._limit if is_live(found.stat) else self._limit // 2
            if len(self.open) >= limit and not self._make_room(limit):
                return
            del self.waiting[self._queue.pop()]
            self._open(found, source)

    def turns(self) -> Iterator[None]:
        """Give each live file and then the backlog its share, pausing after each turn so that the caller can commit."""
        backlog = []
        busy_logs: set[str] = set()
        for follower in sorted(self._due(), key=lambda each: each.activity.status.st_mtime_ns):
            if follower.readiness is Readiness.BUSY and not is_live(follower.activity.status):
                backlog.append(follower)
            elif not busy_logs or live_path(follower.path) not in busy_logs:  # a log's older generations go first
                yield from self._turns_of(follower, until=time.monotonic() + _LIVE_SHARE_SECONDS)
                if follower.readiness is Readiness.BUSY:
                    busy_logs.add(live_path(follower.path))
        until = time.monotonic() + _BACKLOG_SHARE_SECONDS
        for follower in backlog:
            yield from self._turns_of(follower, until)
            if time.monotonic() >= until:
                return

    def look_again(self) -> None:
        """Have every file looked at again, since the store has lost some of their events."""
        for files in self.files.values():
            files.settled.clear()
        for follower in self.open.values():
            follower.look_again()

    def poll_soon(self) -> None:
        self._next_poll = 0.0

    def readiness(self) -> Readiness:
        states = {follower.readiness for follower in self.open.values()}
        if Readiness.BUSY in states or (self.waiting and Readiness.WAITING not in states):
            return Readiness.BUSY
        return Readiness.WAITING if Readiness.WAITING in states else Readiness.IDLE

    def close(self) -> None:
        for follower in list(self.open.values()):
            if follower.is_deleted() and (lost := follower.lag_bytes()):
                log.error("%s: was deleted, and %s bytes of it were never read", as_text(follower.path), f"{lost:,}")
            self._close(follower)

    def _with_backups(self, source: Input, items: Iterable[Found | Skipped]) -> Iterator[Found | Skipped]:
        finder = BackupFinder(source.selection)
        for item in items:
            finder.add(item.path)
            yield item
        yield from rotated_away(finder.backups(), source, self._session.checkpoints)

    def _take_changed(self, source: Input, found: Found) -> None:
        file, session = identity(found.stat), self._session
        linked = found.stat.st_nlink > 1  # ids take the name, so the first one stays, as in `ingest`
        if follower := self.open.get(file):
            follower.notice(found.stat)
            if follower.path != found.path and not linked:
                follower.rename(found.path)
        elif file in self.waiting:
            earlier = self.waiting[file][0]
            if not (linked and version(earlier.stat) == version(found.stat)):
                self._enqueue(source, found)
        elif row := session.checkpoints.unchanged(found, session.settings_of(source)):
            self.files[source].settled[version(found.stat)] = row.format is not None
            has_failed = found.named and row.format is None and row.problem != EMPTY
            self.report(source, found.path, row.problem if has_failed else None)
        else:
            self._enqueue(source, found)

    def _enqueue(self, source: Input, found: Found) -> None:
        self.waiting[identity(found.stat)] = found, source
        self._queue.clear()

    def _open(self, found: Found, source: Input) -> None:
        try:
            follower = Follower(found, source, self._session, self._timeouts)
        except OSError as error:
            self.report(source, found.path, None if isinstance(error, FileNotFoundError) else describe(error))
            return
        if follower.identity in self.open:  # renamed to this path since the scan
            follower.close()
            return
        follower.counts = self.files[source].counts
        self.open[follower.identity] = follower

    def _due(self) -> Iterable[Follower]:
        if time.monotonic() < self._next_poll:
            return (follower for follower in self.open.values() if not follower.is_done)
        self._next_poll = time.monotonic() + len(self.open) * _POLL_SECONDS_PER_FILE
        return self.open.values()

    def _turns_of(self, follower: Follower, until: float) -> Iterator[None]:
        """Give a file several turns in a row, since a commit for each would cost more than skipping a job's output."""
        while True:
            readiness = self._turn(follower)
            yield
            if readiness is not Readiness.BUSY or time.monotonic() >= until:
                return

    def _turn(self, follower: Follower) -> Readiness:
        was_idle = follower.readiness is Readiness.IDLE
        if follower.turn() is not Readiness.IDLE:
            return follower.readiness
        if not (was_idle and follower.is_done):
            self.report(follower.source, follower.path, follower.reason if follower.has_failed else None)
            self._tell_of_skipped_text(follower)
        if not follower.is_done or follower.activity.untouched_for() >= self._timeouts.close:
            self._close(follower)
        return Readiness.IDLE

    def _tell_of_skipped_text(self, follower: Follower) -> None:
        """Log it once for each file. Of files of no known format, of which a folder may be full, name the first."""
        told, path = self.files[follower.source].told, follower.path
        is_skipped = follower.problem and not follower.has_failed
        text = f"{follower.reason}, so it is skipped" if is_skipped else follower.warning
        if not text and follower.cursor:
            told.discard(path)
        elif text and path not in told and (len(told) < _FILES_TOLD or follower.cursor):
            told.add(path)
            more = "; `logpipe status` lists further files that are skipped" if len(told) == _FILES_TOLD else ""
            log.log(logging.INFO if is_skipped else logging.WARNING, "%s: %s%s", as_text(path), text, more)

    def _make_room(self, limit: int) -> bool:
        idle = [follower for follower in self.open.values() if follower.is_at_rest()]
        idle.sort(key=lambda each: (each.cursor is not None, each.activity.status.st_mtime_ns))
        for follower in idle[: len(self.open) - limit + max(1, limit // 10)]:
            self._close(follower)
        return len(self.open) < limit

    def _close(self, follower: Follower) -> None:
        follower.close()
        del self.open[follower.identity]
        if follower.is_done:
            self.files[follower.source].settled[version(follower.activity.status)] = follower.cursor is not None

    def report(self, source: Input, path: str, reason: str | None) -> None:
        """Note why a path cannot be read, or with None that it can. A reason is logged once."""
        failing = self.files[source].failing
        if reason is None:
            failing.pop(path, None)
        elif failing.get(path) != reason:
            failing[path] = reason
            log.warning("%s: %s", as_text(path), reason)
