"""`ingest`: reads every file once, and returns when all of it can be searched."""

import logging
import time
from bisect import insort
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from logpipe.config.tables import Config
from logpipe.parsers.base import Fields
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.poller import Poller
from logpipe.pipeline.replacement import Replacer
from logpipe.pipeline.session import Session, open_session
from logpipe.pipeline.workers.pool import Pool
from logpipe.sources.compact import Seen
from logpipe.sources.discovery import Found, Skipped, version
from logpipe.sources.names import as_text
from logpipe.tail.follower import EMPTY, Readiness
from logpipe.tail.inputs import Input, scan
from logpipe.tail.one_pass import FileProgress, FileResult, OnePassReader
from logpipe.tail.rotation import BackupFinder, rotated_away

log = logging.getLogger(__name__)

_PASSES = 3
"""If the store loses documents during a pass, another is made, up to this many in all."""

Progress = Callable[[str, float, int], None]
"""Is called with the file that is being read, the bytes on disk that are done, and the events so far."""

_MAX_NAMED = 1000


@dataclass
class FileList:
    """Counts files, and keeps the first ones by path with a reason for each, in whatever order they were added."""

    count: int = 0
    first: list[tuple[str, str]] = field(default_factory=list)

    def add(self, path: str, reason: str) -> None:
        self.count += 1
        insort(self.first, (path, reason))
        del self.first[_MAX_NAMED:]


@dataclass
class CauseCount:
    """Counts the jobs that one `ingest` found held for one cause."""

    template: str
    category: str
    jobs: int = 0


@dataclass
class IngestSummary:
    """What one `ingest` read, skipped and stored."""

    store: str
    files: Counter[str] = field(default_factory=Counter)
    """The number of files of each format, including those with nothing new."""
    events: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """How the state's counters moved."""
    skipped: FileList = field(default_factory=FileList)
    failed: FileList = field(default_factory=FileList)
    with_unparsed: FileList = field(default_factory=FileList)
    with_warning: FileList = field(default_factory=FileList)
    """The files of which some or all of the text gives no event."""
    causes: dict[str, CauseCount] = field(default_factory=dict)
    waiting: int = 0
    """Writes left in the spool."""
    stuck: str | None = None
    """Why delivery was given up."""
    _held: Seen = field(default_factory=Seen, compare=False, repr=False)

    @property
    def is_complete(self) -> bool:
        return not (self.failed.count or self.stuck or self.counts["rejected"])

    def observe(self, event: Fields) -> None:
        if "hold.reason" in event and "hold.cluster.id" in event:
            cluster, host = event["hold.cluster.id"], event.get("job.submit_host") or event["host.name"]
            cause = self.causes.setdefault(cluster, CauseCount(event["hold.cluster.template"], event["hold.category"]))
            if event.get("hold.code"):  # another source may have shown the same reason without it
                cause.category = event["hold.category"]
            cause.jobs += self._held.add((cluster, host, event.get("job.id") or event["event.id"]))

    def top_causes(self, limit: int = 5) -> list[tuple[str, CauseCount]]:
        return sorted(self.causes.items(), key=lambda item: (-item[1].jobs, item[0]))[:limit]


class _GaveUpError(Exception):
    """The store has taken nothing for `spool.give_up_after`, so the pass ends."""


def ingest(
    config: Config, inputs: Sequence[Input], replace: bool = False, progress: Progress | None = None, workers: int = 1
) -> IngestSummary:
    with open_session(config, inputs) as session:
        session.replacement = Replacer(session) if replace else None
        before = session.state.counters()
        for _ in range(_PASSES):
            summary = _Ingestion(session, progress).run(inputs, workers)
            if summary.stuck or not session.catch_up_with_the_store():
                break
        else:
            summary.stuck = f"{session.store.name} keeps losing what is stored in it"
        summary.counts = session.state.counters() - before
        summary.waiting = session.spool.backlog().writes
        return summary


class _Ingestion:
    """Makes one pass over all inputs, and fills in its summary."""

    def __init__(self, session: Session, progress: Progress | None) -> None:
        self._session = session
        self._progress = progress
        self._summary = IngestSummary(session.store.name)
        self._seen = Seen()
        self._bytes_behind = 0
        session.observe = self._summary.observe

    def run(self, inputs: Sequence[Input], workers: int) -> IngestSummary:
        if workers == 1:
            return self._run(inputs, OnePassReader(self._session, self))
        with closing(Pool(self._session, self, inputs, workers)) as pool:
            return self._run(inputs, pool)

    def commit(self) -> None:
        """Commit the batch, and return once the spool has room."""
        session = self._session
        session.batch.commit()
        session.sender.check()
        if session.spool_is_full():
            if session.sender.problem:
                log.warning("the spool is full (spool.max_size), so reading waits for the store")
            self._drain(down_to_bytes=session.config.spool.max_size // 2)
        elif session.waiting_blocks and session.waiting_blocks.is_half_full and not session.sender.problem:
            # Reading further ahead would not help: blocks that wait too long are dropped, and made again.
            session.sender.drain(timeout=1, down_to_bytes=session.spool.backlog().bytes // 2)

    def advanced(self, position: FileProgress) -> None:
        if self._progress:
            events = self._summary.events.total() + position.events
            self._progress(as_text(position.path), self._bytes_behind + position.bytes_on_disk, events)

    def finished(self, result: FileResult) -> None:
        self._bytes_behind += result.size
        if result.label:
            self._summary.files[result.label] += 1
            self._summary.events[result.label] += result.events
            if result.unparsed:
                self._summary.with_unparsed.add(as_text(result.path), f"{result.unparsed:,} not understood")
            self._note_warning(result.path, result.warning)
        else:
            self._note_unread(result.path, result.reason, result.failed)
        self.advanced(FileProgress(result.path, 0, 0))

    def _run(self, inputs: Sequence[Input], reader: OnePassReader | Pool) -> IngestSummary:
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

    def _poll(self, source: Input) -> None:
        with closing(Poller(source, self._session, Counter())) as poller:
            while (readiness := poller.turn()) is not Readiness.IDLE:
                if readiness is Readiness.WAITING:
                    time.sleep(0.05)
                self.commit()
        if poller.last["problem"]:
            self._note_unread(source.name, poller.last["problem"], failed=True)
        elif label := poller.last.get("format"):
            self._summary.files[label] += 1
            self._summary.events[label] += poller.last["events"]
            self._note_warning(source.name, poller.last.get("warning", ""))

    def _read_input(self, source: Input, inputs: Sequence[Input], reader: OnePassReader | Pool) -> None:
        finder = BackupFinder(source.selection)
        for item in scan(source, inputs):
            finder.add(item.path)
            if isinstance(item, Skipped):
                self._note_unread(item.path, item.reason, item.failed)
            elif self._needs_reading(item, source):
                reader.add(item, source)
        if not self._session.replacement and (backups := finder.backups()):
            reader.finish()  # the checkpoints say which of them are wanted
            for found in rotated_away(backups, source, self._session.checkpoints):
                if self._needs_reading(found, source):
                    reader.add(found, source)

    def _needs_reading(self, found: Found, source: Input) -> bool:
        """A file that is as it was last time goes into the summary without being opened."""
        session = self._session
        if not self._seen.add(version(found.stat)):
            return False  # met before, by a link or another of the paths
        if session.replacement or not (row := session.checkpoints.unchanged(found, session.settings_of(source))):
            return True
        self._bytes_behind += found.stat.st_size
        if row.format:
            self._summary.files[FORMATS[row.format].label] += 1
            self._note_warning(found.path, row.problem or "")
        else:
            self._note_unread(found.path, str(row.problem), failed=found.named and row.problem != EMPTY)
        return False

    def _drain(self, down_to_bytes: int) -> None:
        if not self._session.sender.drain(self._session.config.spool.give_up_after, down_to_bytes):
            raise _GaveUpError

    def _note_warning(self, path: str, warning: str) -> None:
        if warning:
            self._summary.with_warning.add(as_text(path), warning)

    def _note_unread(self, path: str, reason: str, failed: bool) -> None:
        (self._summary.failed if failed else self._summary.skipped).add(as_text(path), reason)
        if failed:
            log.error("%s: %s", as_text(path), reason)
