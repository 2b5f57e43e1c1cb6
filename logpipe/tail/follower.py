"""Follows one open file through growth, truncation and rewriting.

It reads in short turns, so that no file waits long.
"""

import io
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial

from logpipe.errors import InputError, LogpipeError
from logpipe.parsers.pastes import NO_PASTE, count_fences
from logpipe.parsers.registry import FORMATS, RECOGNITION, choose, recognised
from logpipe.parsers.stream import bytes_to_add
from logpipe.sources.content import CHUNK_BYTES, SAMPLE_BYTES, FileContent
from logpipe.sources.discovery import Found, describe, identity, signature
from logpipe.sources.names import as_text
from logpipe.tail.bad_records import fault_in_words
from logpipe.tail.checkpoints import FileRow
from logpipe.tail.context import ReaderContext
from logpipe.tail.copies import Original
from logpipe.tail.cursor import FileCursor
from logpipe.tail.identification import KnownFile, NewFile, UnknownFormatError, continues, identify, mtime_ms, sample_of
from logpipe.tail.inputs import Input
from logpipe.tail.pacing import FileActivity, Timeouts

log = logging.getLogger(__name__)

EMPTY = "empty"
_PLAIN_TRIES = 3
"""After this many failures in a row, the record at fault is stored as text. After twice as many, the file fails."""


class Readiness(Enum):
    """Says when a follower or a poller needs its next turn."""

    BUSY = auto()
    """There is more to read now."""
    WAITING = auto()
    """Something is due in a moment, even if the file does not change."""
    IDLE = auto()


class Follower:
    """Holds one file open, notices when it changes, and feeds its new bytes to a cursor.

    Making a follower only opens the file, so that the file is safe from rotation while it waits for its turn.
    """

    def __init__(self, found: Found, source: Input, context: ReaderContext, timeouts: Timeouts) -> None:
        self.path = found.path
        self.source = source
        self._named = found.named
        self.problem: InputError | OSError | None = None
        self.counts: Counter[str] = Counter()
        self.cursor: FileCursor | None = None
        self.readiness = Readiness.BUSY
        self._context = context
        self._timeouts = timeouts
        self._file = io.FileIO(found.path)
        self.activity = FileActivity(self._status_now())
        self.identity = identity(self.activity.status)
        self._content: FileContent
        self._examined = self._flushed = self._has_waited = False
        self._next_look = 0.0
        self._failures = 0
        self._is_tolerant = False
        self._nul: tuple[float, int] | None = None

    @property
    def is_done(self) -> bool:
        """Whether nothing is left to do until the file's signature changes."""
        return self.readiness is Readiness.IDLE and self._examined

    @property
    def reason(self) -> str | None:
        """Why the file is not read."""
        if self.problem:
            return describe(self.problem) if isinstance(self.problem, OSError) else str(self.problem)
        return None if self.cursor else EMPTY

    @property
    def warning(self) -> str:
        """That some or all of the text that was read gives no event."""
        return self.cursor.checkpoint.warning if self.cursor else ""

    @property
    def has_failed(self) -> bool:
        """Whether the file should have been read, and was not.

        In a folder, a file of no known format is only skipped.
        """
        if isinstance(self.problem, UnknownFormatError):
            return self._named
        return self.problem is not None

    def is_at_rest(self) -> bool:
        """Whether it can be closed now. A file that was deleted or moved away cannot be opened again."""
        return self.is_done and signature(self._status_now()) == signature(self.activity.status)

    def is_deleted(self) -> bool:
        return self._status_now().st_nlink == 0

    def notice(self, status: os.stat_result) -> None:
        """Take note of a change, also while the file waits in the backlog and gets no turn."""
        if self.activity.update(status):
            self._examined = self._flushed = False

    def lag_bytes(self) -> int:
        if self.cursor is None:
            return self.activity.status.st_size if self.readiness is Readiness.BUSY else 0
        size = self._content.size() if self._content.is_unpacked else self.activity.status.st_size
        return max(size - self.cursor.span.end, 0)

    def turn(self) -> Readiness:
        """Read one chunk at most, and add what comes of it to the batch."""
        with self._all_or_nothing():
            self.readiness = self._turn()
        return self.readiness

    def rename(self, path: str) -> None:
        self.path = path
        if self.cursor:
            with self._all_or_nothing():
                self.cursor.origin = self.cursor.origin._replace(path=path)
                self._save(self.cursor)

    def flush_whole_lines(self) -> None:
        """Emit a last record whose lines are whole, without waiting for the file to be quiet."""
        with self._all_or_nothing():
            if self.cursor:
                self._flush_whole_lines(self.cursor)

    def look_again(self) -> None:
        """Forget all but the open file. Its saved checkpoint says where to go on."""
        self.cursor, self._examined, self._next_look, self.readiness = None, False, 0.0, Readiness.BUSY

    def close(self) -> None:
        self._file.close()
        skipped = self.problem is None or isinstance(self.problem, UnknownFormatError)
        if self.cursor is None and skipped and self.is_done:
            settings, status = self._context.settings_of(self.source), self.activity.status
            row_id = self._context.checkpoints.new_id()
            row = FileRow(row_id, self.path, self.identity, signature(status), settings, problem=self.reason)
            self._context.batch.save(row, self.identity)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Whatever fails, what was read since the last saved checkpoint is read again."""
        try:
            yield
        except InputError as error:  # it may pass, so the file is looked at again
            self.look_again()
            self.problem, self.readiness = error, Readiness.IDLE
        except LogpipeError:
            self.look_again()
            raise
        except Exception as error:
            self.look_again()
            self._note_failure(error)

    def _note_failure(self, error: Exception) -> None:
        self._failures += 1
        if self._failures >= (_PLAIN_TRIES if isinstance(error, OSError) else 2 * _PLAIN_TRIES):
            self.problem = error if isinstance(error, OSError) else InputError(fault_in_words(error))
            self.readiness, self._failures = Readiness.IDLE, 0
            return
        if self._failures == _PLAIN_TRIES:
            log.warning("%s: %s, so a record is stored as unparsed", as_text(self.path), fault_in_words(error))
            self._is_tolerant = True
        self.readiness = Readiness.WAITING

    def _status_now(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def _turn(self) -> Readiness:
        self.notice(self._status_now())
        if self.is_done:
            return Readiness.IDLE
        if not self._examined:
            if self.cursor is None and time.monotonic() < self._next_look:
                return Readiness.WAITING
            self._examine()
        if self.cursor is None:
            return self._rest(self._timeouts.problem if self.problem else 0)
        return self._read(self.cursor)

    def _examine(self) -> None:
        """The file has changed: find out whether it is still the one that is being read."""
        trustworthy = self.activity.will_show_a_change()
        if self.cursor and self._content.is_unpacked:
            self._save(self.cursor)
            self.cursor = None  # what was unpacked may be stale; the checkpoint says where to go on
        elif self.cursor and not continues(self.cursor.saved(), self.activity.status, self._content):
            self._retire(self.cursor)
        if self.cursor is None:
            self._begin()
        else:
            self._reconsider_format(self.cursor)
        self._examined = trustworthy  # last, so that a failure of the state cannot make the file pass for empty

    def _begin(self) -> None:
        began, status, self.problem = time.monotonic(), self.activity.status, None
        try:
            self._content = FileContent(self._file, self.source.config.max_expansion)
            if found := self._identify():
                self.cursor = self._context.open_cursor(self.path, self.source, found, self._content, status)
                if self._is_tolerant:
                    self.cursor.tolerate_bad_records()
                self._flushed = False
                if isinstance(found, KnownFile):
                    self._reconsider_format(self.cursor)
        except InputError as error:
            self.problem, self.cursor = error, None
        # A busy file of no known format, or a growing archive, is not to take up the agent.
        self._next_look = time.monotonic() + 20 * (time.monotonic() - began)

    def _identify(self) -> KnownFile | NewFile | None:
        """Checkpoints are looked up on disk, so one that has moved since the last commit is committed first."""
        batch, checkpoints = self._context.batch, self._context.checkpoints
        if batch.has(self.identity):
            batch.commit()
        found = identify(self.path, self.activity.status, self._content, self.source, checkpoints, batch)
        if not isinstance(found, KnownFile):
            return found
        if found.row.identity and batch.has(found.row.identity):
            batch.commit()
            return self._identify()
        return found._replace(row=found.row._replace(path=self.path, identity=self.identity))

    def _reconsider_format(self, cursor: FileCursor) -> None:
        """Choose the format again, and start over if it is another.

        A guess from a file's first bytes can be wrong, an earlier release knew less, and a job's output can imitate a
        log until its report.
        """
        point, dataset, form = cursor.checkpoint, self.source.config.format, None
        is_upgraded, is_short = point.recognition != RECOGNITION, cursor.span.end < SAMPLE_BYTES
        is_open = is_upgraded or not cursor.has_records
        if not (is_open or is_short) and (cursor.form.binary or dataset):
            return
        sample = sample_of(self._content, cursor.span.start, cursor.origin.name)
        if is_open or (is_short and (point.paste != NO_PASTE or count_fences(sample.head))):
            form = (recognised if point.paste == NO_PASTE else choose)(sample, dataset)
        elif not (cursor.form.binary or dataset):
            form = next((each for each in FORMATS.values() if each.binary and each.recognise(sample)), None)
        point.recognition = RECOGNITION
        was_skipped = is_upgraded and point.events == point.unparsed and not point.dropped
        stale = self._context.recovery.stored_as_text(point) if was_skipped else {}
        if form and form != cursor.form:
            cursor.change_format(form, self._content, self._context.batch)
        elif was_skipped:
            cursor.read_again()
        else:
            return
        point.provisional |= stale
        self._save(cursor)

    def _read(self, cursor: FileCursor) -> Readiness:
        if cursor.form.listing and not self.activity.has_settled(self._timeouts.settle):
            self._has_waited = cursor.span.end == cursor.span.start
            return Readiness.WAITING
        if self._has_waited:  # its original may have been read meanwhile
            self._has_waited = False
            self.look_again()
            return Readiness.BUSY
        wanted = max(CHUNK_BYTES, bytes_to_add(len(cursor.held)))
        data = self._content.read(cursor.span.end, wanted)
        if data and not (self._content.is_unpacked or cursor.span.ends_match(self._content)):
            self._retire(cursor)  # rewritten since it was examined
            return Readiness.BUSY
        usable = data if cursor.form.binary else self._before_fresh_nul(data, cursor.span.end)
        if usable:
            cursor.take(usable, mtime_ms(self.activity.status), partial(self._find_original, cursor))
            self._flushed = False
        if len(usable) < len(data):
            readiness = Readiness.WAITING
        else:
            readiness = Readiness.BUSY if len(data) == wanted else self._finish(cursor)
        if cursor.counts:  # it has read something that is not saved yet
            self._save(cursor)
        if usable or readiness is Readiness.IDLE:
            self._failures = 0
        return readiness

    def _before_fresh_nul(self, data: bytes, offset: int) -> bytes:
        """Cut `data` before NUL bytes that have only just appeared. Over NFS, they can be data that is on its way."""
        position = data.find(b"\0")
        if position < 0 or self.activity.quiet_for() >= self._timeouts.nul:
            return data
        if self._nul is None or offset + position >= self._nul[1]:
            self._nul = time.monotonic(), max(self._content.size(), offset + len(data))
        since, size_then = self._nul
        if time.monotonic() - since < self._timeouts.nul:
            return data[:position]
        later = data.find(b"\0", size_then - offset)
        return data if later < 0 else data[:later]

    def _finish(self, cursor: FileCursor) -> Readiness:
        """At the end of the file, wait until it is quiet, and then emit its last record."""
        if not self._flushed:
            wait = self._timeouts.whole_line if self._ends_cleanly(cursor) else self._timeouts.torn
            if self.activity.quiet_for() < wait and not self._content.is_unpacked:
                return Readiness.WAITING
            cursor.flush(partial(self._find_original, cursor))
            self._flushed = True
        self._save(cursor, signature(self.activity.status) if self._examined else None)
        return self._rest(0)

    def _flush_whole_lines(self, cursor: FileCursor) -> None:
        if self.readiness is Readiness.WAITING and not self._flushed and self._ends_cleanly(cursor):
            cursor.flush(partial(self._find_original, cursor))
            self._save(cursor)

    def _find_original(self, cursor: FileCursor) -> Original | None:
        return self._context.find_original(cursor.row_id, cursor.origin, cursor.span.start_key(), self._content)

    def _rest(self, seconds: float) -> Readiness:
        """There is nothing to read. Keep waiting if the file needs another look, unless it is read only once."""
        needs_look = not self._examined and self._timeouts.close > 0
        return Readiness.WAITING if needs_look or self.activity.quiet_for() < seconds else Readiness.IDLE

    def _ends_cleanly(self, cursor: FileCursor) -> bool:
        held = cursor.held
        return not held or cursor.form.listing or (cursor.form.open_ended and held.endswith(b"\n"))

    def _retire(self, cursor: FileCursor) -> None:
        """Drop the cursor, since the file no longer holds its content. The checkpoint stays for a rotated copy.

        Half a record is not emitted, because a copy may have given the whole of it already.
        """
        self._flush_whole_lines(cursor)
        self._save(cursor, retired=True)
        self.cursor, self._examined, self._next_look = None, False, 0.0

    def _save(self, cursor: FileCursor, settled: str | None = None, retired: bool = False) -> None:
        """Add the cursor's writes to the batch, with the checkpoint behind them. A file's events get there only so."""
        row = FileRow(
            cursor.row_id,
            cursor.origin.path,
            None if retired else self.identity,
            settled,
            self._context.settings_of(self.source),
            cursor.span.head_key(),
            cursor.form.name,
            problem=cursor.checkpoint.warning or None,
            checkpoint=cursor.saved().dump(),
            start_key=cursor.span.start_key(),
            name=cursor.origin.name,
        )
        batch = self._context.batch
        batch.writes += cursor.writes
        batch.save(row, self.identity)
        batch.counts.update(cursor.counts)
        self.counts.update(cursor.counts)
        cursor.writes, cursor.counts = [], Counter()
