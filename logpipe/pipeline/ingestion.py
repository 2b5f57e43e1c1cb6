"""`ingest`: reads every file once, and returns when all of it can be searched."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

from logpipe.config.tables import Config
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.poller import Poller
from logpipe.pipeline.replacement import Replacer
from logpipe.pipeline.session import Session, open_session, unchanged_row
from logpipe.pipeline.summary import Summary
from logpipe.pipeline.workers.pool import Pool
from logpipe.sources.compact import Seen
from logpipe.sources.discovery import Found, Passed, version
from logpipe.sources.names import as_text
from logpipe.tail.follower import EMPTY, Step
from logpipe.tail.inputs import Input, scan
from logpipe.tail.one_pass import OnePassReader, Position, Result
from logpipe.tail.rotation import Scanned, rotated_away

log = logging.getLogger(__name__)

_PASSES = 3
"""A store that loses documents during a pass costs one more."""

Progress = Callable[[str, float, int], None]
"""Told the file being read, the bytes on disk that are behind us, and the events so far."""


class _GaveUpError(Exception):
    pass


def ingest(
    config: Config, inputs: Sequence[Input], replace: bool = False, progress: Progress | None = None, workers: int = 1
) -> Summary:
    with open_session(config, inputs) as session:
        session.replace = Replacer(session) if replace else None
        before = session.state.counters()
        for _ in range(_PASSES):
            summary = _one_pass(session, inputs, progress, workers)
            if summary.stuck or not session.catch_up_with_the_store():
                break
        else:
            summary.stuck = f"{session.store.name} keeps losing what is stored in it"
        summary.counts = session.state.counters() - before
        summary.waiting = session.spool.backlog().writes
        return summary


def _one_pass(session: Session, inputs: Sequence[Input], progress: Progress | None, workers: int) -> Summary:
    ingestion = _Ingestion(session, progress)
    if workers == 1:
        return ingestion.run(inputs, OnePassReader(session, ingestion.commit, ingestion))
    with closing(Pool(session, ingestion.commit, ingestion, inputs, workers)) as pool:
        return ingestion.run(inputs, pool)


class _Ingestion:
    """One pass over all inputs."""

    def __init__(self, session: Session, progress: Progress | None) -> None:
        self._session = session
        self._progress = progress
        self._summary = Summary(session.store.name)
        self._seen = Seen()
        self._bytes_behind = 0
        session.observe = self._summary.observe

    def run(self, inputs: Sequence[Input], reader: OnePassReader | Pool) -> Summary:
        session, summary = self._session, self._summary
        try:
            for source in inputs:
                if source.is_polled:
                    reader.finish()
                    self._poll(source)
                else:
                    self._read_input(source, inputs, reader)
            reader.finish()
            self._drain(down_to_bytes=0)
            if not session.sender.verify(session.config.spool.give_up_after):
                raise _GaveUpError
            with session.sender.store_lock:
                session.store.refresh()
            session.expire_checkpoints()
        except _GaveUpError:
            reason = session.sender.problem or f"{session.store.name} does not answer"
            summary.stuck = f"gave up after {session.config.spool.give_up_after:g} s without progress: {reason}"
        return summary

    def commit(self) -> None:
        """Returns once the spool has room."""
        session = self._session
        session.batch.commit()
        session.sender.check()
        if session.spool_is_full():
            if session.sender.problem:
                log.warning("the spool is full (spool.max_size), so reading waits for the store")
            self._drain(down_to_bytes=session.config.spool.max_size // 2)

    def advanced(self, position: Position) -> None:
        if self._progress:
            events = self._summary.events.total() + position.events
            self._progress(as_text(position.path), self._bytes_behind + position.bytes_on_disk, events)

    def finished(self, result: Result) -> None:
        self._bytes_behind += result.size
        if result.label:
            self._summary.files[result.label] += 1
            self._summary.events[result.label] += result.events
            if result.unparsed:
                self._summary.with_unparsed.add(as_text(result.path), f"{result.unparsed:,} not understood")
        else:
            self._pass(result.path, result.reason, result.failed)
        self.advanced(Position(result.path, 0, 0))

    def _poll(self, source: Input) -> None:
        with closing(Poller(source, self._session, Counter())) as poller:
            while (step := poller.turn()) is not Step.IDLE:
                if step is Step.WAITING:
                    time.sleep(0.05)
                self.commit()
        if poller.last["problem"]:
            self._pass(source.name, poller.last["problem"], failed=True)
        elif label := poller.last.get("format"):
            self._summary.files[label] += 1
            self._summary.events[label] += poller.last["events"]

    def _read_input(self, source: Input, inputs: Sequence[Input], reader: OnePassReader | Pool) -> None:
        scanned = Scanned(source.selection)
        for item in scan(source, inputs):
            scanned.add(item.path)
            if isinstance(item, Passed):
                self._pass(item.path, item.reason, item.failed)
            elif self._needs_reading(item, source):
                reader.add(item, source)
        if not self._session.replace and (backups := scanned.backups()):
            reader.finish()  # the checkpoints say which of them are wanted
            for found in rotated_away(backups, source, self._session.checkpoints):
                if self._needs_reading(found, source):
                    reader.add(found, source)

    def _needs_reading(self, found: Found, source: Input) -> bool:
        """A file that is as it was last time goes into the summary without being opened."""
        session = self._session
        if not self._seen.add(version(found.stat)):
            return False  # met before, by a link or another of the paths
        if session.replace or not (row := unchanged_row(found, session.settings_of(source), session.checkpoints)):
            return True
        self._bytes_behind += found.stat.st_size
        if row.format:
            self._summary.files[FORMATS[row.format].label] += 1
        else:
            self._pass(found.path, str(row.problem), failed=found.named and row.problem != EMPTY)
        return False

    def _drain(self, down_to_bytes: int) -> None:
        if not self._session.sender.drain(self._session.config.spool.give_up_after, down_to_bytes):
            raise _GaveUpError

    def _pass(self, path: str, reason: str, failed: bool) -> None:
        (self._summary.failed if failed else self._summary.skipped).add(as_text(path), reason)
        if failed:
            log.error("%s: %s", as_text(path), reason)
