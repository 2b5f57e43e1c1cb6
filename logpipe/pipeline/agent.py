"""`run`: scans, reads and commits in rounds until it is told to stop."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from logpipe.errors import DataDirError
from logpipe.pipeline.health.heartbeats import InputHealth, health_of, heartbeat
from logpipe.pipeline.poller import Poller
from logpipe.pipeline.session import Session
from logpipe.pipeline.tracker import Tracker
from logpipe.sources.names import live_path
from logpipe.sources.watcher import Watcher
from logpipe.tail.follower import Readiness
from logpipe.tail.inputs import Input, scan
from logpipe.tail.pacing import Timeouts

log = logging.getLogger(__name__)

_WAIT_SECONDS = {Readiness.BUSY: 0.0, Readiness.WAITING: 0.1, Readiness.IDLE: 0.5}
_GATHER_SECONDS = 0.05
"""The pause between rounds with little to read, so that a busy writer does not cost a commit for each line."""
_SCAN_SECONDS = (1.0, 60.0)
_SCAN_SHARE = 0.01
"""With no scan_interval, scans take this share of the time, at intervals within the bounds above."""
_FLUSH_SECONDS = 5.0
_REMIND_SECONDS = 300


class Agent:
    """The main loop of `run`. Each round scans for files, gives files and commands their turns, and commits."""

    def __init__(self, session: Session, inputs: Sequence[Input], timeouts: Timeouts | None = None) -> None:
        self.health: dict[Input, InputHealth] = {}
        self.paused: str | None = None
        """Why reading has stopped. Files are still found and opened, so that rotation cannot take them away."""
        self.last_round = time.monotonic()
        self._session = session
        self._inputs = inputs
        self._tracker = Tracker(session, inputs, timeouts or Timeouts())
        self._pollers = [Poller(each, session, self._tracker.files[each].counts) for each in inputs if each.is_polled]
        self._polling = False
        self._next_scan = dict.fromkeys(inputs, 0.0)
        self._next_heartbeat = self._next_health = self._next_reminder = 0.0

    def run(self, should_stop: Callable[[], bool]) -> None:
        with closing(Watcher()) as watcher, closing(self._tracker), ExitStack() as pollers:
            for poller in self._pollers:
                pollers.callback(poller.close)
            while not should_stop():
                readiness = self._round(watcher)
                if readiness is not Readiness.BUSY:
                    time.sleep(_GATHER_SECONDS)
                self._take_changes(watcher.wait(_WAIT_SECONDS[readiness]))
            self._flush(watcher)
        self._session.batch.commit()
        if not self._session.sender.drain(1.0 if self._session.sender.problem else _FLUSH_SECONDS, at_most=10):
            waiting = self._session.spool.backlog().writes
            log.warning("%s documents stay in the spool, and the next start delivers them", f"{waiting:,}")

    def _round(self, watcher: Watcher) -> Readiness:
        session = self._session
        session.sender.check()
        try:
            if session.catch_up_with_the_store():
                self._tracker.look_again()
                self._next_scan = dict.fromkeys(self._inputs, 0.0)
            self._scan_what_is_due(watcher)
            self._tracker.admit()
            session.batch.commit()
            self._pause(self._read())
        except DataDirError as error:
            self._pause(str(error))
        self.last_round = now = time.monotonic()
        if now >= self._next_health:
            self.health = {source: health_of(source, self._tracker) for source in self._inputs}
            self._next_health = now + 2 + 100 * (time.monotonic() - now)
        if self.paused:
            return Readiness.IDLE
        return Readiness.BUSY if self._polling else self._tracker.readiness()

    def _read(self) -> str | None:
        """Return why reading cannot go on, if it cannot."""
        session = self._session
        full = f"the spool is full ({session.config.spool.max_size.human_readable()}, spool.max_size)"
        if session.spool_is_full():
            return full
        for _ in self._tracker.turns():
            if session.batch.is_full:
                session.batch.commit()
                if session.spool_is_full():
                    return full
        self._poll()
        if self.health and time.monotonic() >= self._next_heartbeat:
            self._beat()
        session.batch.commit()
        return None

    def _poll(self) -> None:
        self._polling = False
        for poller in self._pollers:
            readiness = poller.turn()
            self._polling |= readiness is Readiness.BUSY
            if readiness is Readiness.IDLE:
                self._tracker.report(poller.source, poller.source.name, poller.last["problem"])

    def _pause(self, reason: str | None) -> None:
        if reason and time.monotonic() >= self._next_reminder:
            log.error("reading has stopped: %s", reason)
            self._next_reminder = time.monotonic() + _REMIND_SECONDS
        self.paused = reason

    def _beat(self) -> None:
        session = self._session
        interval, spooled = session.config.heartbeat_interval, session.spool.backlog().bytes
        session.batch.writes += [
            heartbeat(source, health_of(source, self._tracker), interval, spooled) for source in self._inputs
        ]
        self._next_heartbeat = time.monotonic() + interval
        session.expire_checkpoints()

    def _scan_what_is_due(self, watcher: Watcher) -> None:
        for source, due in self._next_scan.items():
            began = time.monotonic()
            if began >= due and not source.is_polled:
                watcher.watch(source.selection.folders())
                self._tracker.take_scan(source, scan(source, self._inputs))
                shortest, longest = _SCAN_SECONDS
                adaptive = min(max(shortest, (time.monotonic() - began) / _SCAN_SHARE), longest)
                self._next_scan[source] = time.monotonic() + (source.config.scan_interval or adaptive)

    def _take_changes(self, paths: set[str] | None) -> None:
        """Look at the paths that have changed. If they are not known, or the state fails, scan everything instead."""
        if paths is not None:
            with suppress(DataDirError):
                self._take_paths(paths)
                return
        self._next_scan = dict.fromkeys(self._inputs, 0.0)

    def _take_paths(self, paths: set[str]) -> None:
        for path in paths:
            if source := self._owner_of(path):
                for item in source.selection.look(path):
                    self._tracker.take(source, item)
            elif source := self._owner_of(live_path(path)):  # rotated to a name outside the input
                self._next_scan[source] = 0.0

    def _owner_of(self, path: str) -> Input | None:
        return next((source for source in self._inputs if source.selection.covers(path)), None)

    def _flush(self, watcher: Watcher) -> None:
        """Read what was written up to the signal, above all from files that cannot be opened again."""
        until = time.monotonic() + _FLUSH_SECONDS
        self._take_changes(watcher.wait(_GATHER_SECONDS))
        self._tracker.poll_soon()
        while self._round(watcher) is Readiness.BUSY and time.monotonic() < until:
            pass
        for follower in self._tracker.open.values():
            follower.flush_whole_lines()
