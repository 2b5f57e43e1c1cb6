"""Follows one open file, in bounded turns, through growth, truncation and rewriting."""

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
from logpipe.parsers.registry import FORMATS
from logpipe.parsers.stream import bytes_to_add
from logpipe.sources.content import CHUNK_BYTES, Content
from logpipe.sources.discovery import Found, describe, identity, signature
from logpipe.sources.names import as_text
from logpipe.tail.careful import fault_in_words
from logpipe.tail.checkpoints import FileRow
from logpipe.tail.context import ReaderContext
from logpipe.tail.copies import Longer
from logpipe.tail.cursor import FileCursor
from logpipe.tail.identification import Known, New, UnknownFormatError, continues, identify, mtime_ms, sample_of
from logpipe.tail.inputs import Input
from logpipe.tail.pacing import Activity, Patience

log = logging.getLogger(__name__)

EMPTY = "empty"
_PLAIN_TRIES = 3
"""After so many failures in a row, the record at fault is stored as text. After twice as many, the file is given up."""


class Step(Enum):
    BUSY = auto()
    """There is more to read now."""
    WAITING = auto()
    """Something is due in a moment, even if the file does not change."""
    IDLE = auto()


class Follower:
    """Making one only opens the file, so that it is safe from rotation while it waits for its turn."""

    def __init__(self, found: Found, source: Input, desk: ReaderContext, patience: Patience) -> None:
        self.path = found.path
        self.source = source
        self._named = found.named
        self.problem: InputError | OSError | None = None
        self.counts: Counter[str] = Counter()
        self.reading: FileCursor | None = None
        self.step = Step.BUSY
        self._desk = desk
        self._patience = patience
        self._file = io.FileIO(found.path)
        self.activity = Activity(self._status_now())
        self.identity = identity(self.activity.status)
        self._content: Content
        self._examined = self._flushed = self._has_waited = False
        self._next_look = 0.0
        self._failures = 0
        self._is_careful = False
        self._nul: tuple[float, int] | None = None

    @property
    def is_done(self) -> bool:
        """Whether nothing is left to do until the file's signature changes."""
        return self.step is Step.IDLE and self._examined

    @property
    def reason(self) -> str | None:
        """Why the file is not read."""
        if self.problem:
            return describe(self.problem) if isinstance(self.problem, OSError) else str(self.problem)
        return None if self.reading else EMPTY

    @property
    def has_failed(self) -> bool:
        """Whether it should have been read. In a folder, a file of no known format is only skipped."""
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
        if self.reading is None:
            return self.activity.status.st_size if self.step is Step.BUSY else 0
        size = self._content.size() if self._content.compressed else self.activity.status.st_size
        return max(size - self.reading.trail.end, 0)

    def turn(self) -> Step:
        with self._all_or_nothing():
            self.step = self._turn()
        return self.step

    def rename(self, path: str) -> None:
        self.path = path
        if self.reading:
            with self._all_or_nothing():
                self.reading.origin = self.reading.origin._replace(path=path)
                self._save(self.reading)

    def flush_whole_lines(self) -> None:
        """Let out a last record that only waits for a moment of quiet."""
        with self._all_or_nothing():
            if self.reading:
                self._flush_whole_lines(self.reading)

    def look_again(self) -> None:
        """Forget all but the open file. Its saved checkpoint says where to go on."""
        self.reading, self._examined, self._next_look, self.step = None, False, 0.0, Step.BUSY

    def close(self) -> None:
        self._file.close()
        skipped = self.problem is None or isinstance(self.problem, UnknownFormatError)
        if self.reading is None and skipped and self.is_done:
            settings, status = self._desk.settings_of(self.source), self.activity.status
            row_id = self._desk.checkpoints.new_id()
            row = FileRow(row_id, self.path, self.identity, signature(status), settings, problem=self.reason)
            self._desk.batch.save(row, self.identity)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Whatever fails, what was read since the last saved checkpoint is read again."""
        try:
            yield
        except InputError as error:  # it may pass, so the file is looked at again
            self.look_again()
            self.problem, self.step = error, Step.IDLE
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
            self.step, self._failures = Step.IDLE, 0
            return
        if self._failures == _PLAIN_TRIES:
            log.warning("%s: %s, so a record is stored as unparsed", as_text(self.path), fault_in_words(error))
            self._is_careful = True
        self.step = Step.WAITING

    def _status_now(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def _turn(self) -> Step:
        self.notice(self._status_now())
        if self.is_done:
            return Step.IDLE
        if not self._examined:
            if self.reading is None and time.monotonic() < self._next_look:
                return Step.WAITING
            self._examine()
        if self.reading is None:
            return self._rest(self._patience.problem if self.problem else 0)
        return self._read(self.reading)

    def _examine(self) -> None:
        """The file has changed: find out whether it is still the one that is being read."""
        trustworthy = self.activity.will_show_a_change()
        if self.reading and self._content.compressed:
            self._save(self.reading)
            self.reading = None  # what was unpacked may be stale; the checkpoint says where to go on
        elif self.reading and not continues(self.reading.saved(), self.activity.status, self._content):
            self._retire(self.reading)
        if self.reading is None:
            self._begin()
        else:
            self._reconsider_format(self.reading)
        self._examined = trustworthy  # last, so that a failure of the state cannot make the file pass for empty

    def _begin(self) -> None:
        began, status, self.problem = time.monotonic(), self.activity.status, None
        try:
            self._content = Content(self._file, self.source.config.max_expansion)
            if found := self._identify():
                self.reading = self._desk.begin_reading(self.path, self.source, found, self._content, status)
                if self._is_careful:
                    self.reading.take_care()
                self._flushed = False
                if isinstance(found, Known):
                    self._reconsider_format(self.reading)
        except InputError as error:
            self.problem, self.reading = error, None
        # A busy file of no known format, or a growing archive, is not to take up the agent.
        self._next_look = time.monotonic() + 20 * (time.monotonic() - began)

    def _identify(self) -> Known | New | None:
        """Checkpoints are looked up on disk, so one that has moved since the last commit is committed first."""
        desk = self._desk
        if desk.batch.has(self.identity):
            desk.batch.commit()
        found = identify(self.path, self.activity.status, self._content, self.source, desk.checkpoints, desk.batch)
        if not isinstance(found, Known):
            return found
        if found.row.identity and desk.batch.has(found.row.identity):
            desk.batch.commit()
            return self._identify()
        return found._replace(row=found.row._replace(path=self.path, identity=self.identity))

    def _reconsider_format(self, reading: FileCursor) -> None:
        """A guess from a file's first bytes can be wrong, and a job's output can imitate a log until its report."""
        dataset = self.source.config.format
        if reading.has_records and (reading.form.binary or dataset):
            return
        sample = sample_of(self._content, reading.trail.start, reading.origin.name)
        for form in FORMATS.values():
            eligible = form.binary if reading.has_records else dataset is None or dataset in form.datasets
            if eligible and form.recognise(sample):
                if form is not reading.form:
                    reading.change_format(form, self._content, self._desk.batch)
                    self._save(reading)
                return

    def _read(self, reading: FileCursor) -> Step:
        if reading.form.listing and not self.activity.has_settled(self._patience.settle):
            self._has_waited = reading.trail.end == reading.trail.start
            return Step.WAITING
        if self._has_waited:  # its original may have been read meanwhile
            self._has_waited = False
            self.look_again()
            return Step.BUSY
        wanted = max(CHUNK_BYTES, bytes_to_add(len(reading.held)))
        data = self._content.read(reading.trail.end, wanted)
        if data and not (self._content.compressed or reading.trail.ends_match(self._content)):
            self._retire(reading)  # rewritten since it was examined
            return Step.BUSY
        usable = data if reading.form.binary else self._before_fresh_nul(data, reading.trail.end)
        if usable:
            reading.take(usable, mtime_ms(self.activity.status), partial(self._longer, reading))
            self._flushed = False
        step = Step.WAITING if len(usable) < len(data) else Step.BUSY if len(data) == wanted else self._finish(reading)
        if reading.counts:  # it has read something that is not saved yet
            self._save(reading)
        if usable or step is Step.IDLE:
            self._failures = 0
        return step

    def _before_fresh_nul(self, data: bytes, offset: int) -> bytes:
        position = data.find(b"\0")
        if position < 0 or self.activity.quiet_for() >= self._patience.nul:
            return data
        if self._nul is None or offset + position >= self._nul[1]:
            self._nul = time.monotonic(), max(self._content.size(), offset + len(data))
        since, size_then = self._nul
        if time.monotonic() - since < self._patience.nul:
            return data[:position]
        later = data.find(b"\0", size_then - offset)
        return data if later < 0 else data[:later]

    def _finish(self, reading: FileCursor) -> Step:
        if not self._flushed:
            wait = self._patience.whole_line if self._ends_cleanly(reading) else self._patience.torn
            if self.activity.quiet_for() < wait and not self._content.compressed:
                return Step.WAITING
            reading.flush(partial(self._longer, reading))
            self._flushed = True
        self._save(reading, signature(self.activity.status) if self._examined else None)
        return self._rest(0)

    def _flush_whole_lines(self, reading: FileCursor) -> None:
        if self.step is Step.WAITING and not self._flushed and self._ends_cleanly(reading):
            reading.flush(partial(self._longer, reading))
            self._save(reading)

    def _longer(self, reading: FileCursor) -> Longer | None:
        return self._desk.longer_than(reading.row_id, reading.origin, reading.trail.start_key(), self._content)

    def _rest(self, seconds: float) -> Step:
        """With nothing to read: wait if the file needs another look, unless it is read only once."""
        needs_look = not self._examined and self._patience.close > 0
        return Step.WAITING if needs_look or self.activity.quiet_for() < seconds else Step.IDLE

    def _ends_cleanly(self, reading: FileCursor) -> bool:
        held = reading.held
        return not held or reading.form.listing or (reading.form.open_ended and held.endswith(b"\n"))

    def _retire(self, reading: FileCursor) -> None:
        """The content is gone, and its checkpoint waits for a rotated copy.

        Half a record does not come out: a copy may have given the whole of it already.
        """
        self._flush_whole_lines(reading)
        self._save(reading, retired=True)
        self.reading, self._examined, self._next_look = None, False, 0.0

    def _save(self, reading: FileCursor, settled: str | None = None, retired: bool = False) -> None:
        """The one place where writes go into the batch, and they go with the checkpoint that is behind them."""
        row = FileRow(
            reading.row_id,
            reading.origin.path,
            None if retired else self.identity,
            settled,
            self._desk.settings_of(self.source),
            reading.trail.head_key(),
            reading.form.name,
            checkpoint=reading.saved().dump(),
            start_key=reading.trail.start_key(),
            name=reading.origin.name,
        )
        batch = self._desk.batch
        batch.writes += reading.writes
        batch.save(row, self.identity)
        batch.counts.update(reading.counts)
        self.counts.update(reading.counts)
        reading.writes, reading.counts = [], Counter()
