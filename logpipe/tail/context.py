"""The checkpoints, the batch and the enricher that file followers need, in the agent or in a worker of `ingest`."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Protocol

from logpipe.delivery.receipts import Destination
from logpipe.enrich.enricher import Enricher
from logpipe.errors import InputError
from logpipe.parsers.base import Fields, Format
from logpipe.parsers.registry import FORMATS, RECOGNITION
from logpipe.sources.compact import Seen
from logpipe.sources.content import FileContent
from logpipe.sources.names import as_text, earlier_names, stem
from logpipe.sources.spans import ReadSpan, bytes_covered, start_key
from logpipe.tail.batch import WriteBatch
from logpipe.tail.checkpoints import Checkpoint, Checkpoints
from logpipe.tail.copies import Original, longer_original
from logpipe.tail.cursor import FileCursor, OutputOptions
from logpipe.tail.documents import Origin, fingerprint, fingerprint_of_copy
from logpipe.tail.identification import KnownFile, NewFile, mtime_ms, recognise, sample_of
from logpipe.tail.inputs import Input
from logpipe.tail.recovery import Recovery
from logpipe.tail.rereading import has_rows, ids_given, misread_events

log = logging.getLogger(__name__)


@lru_cache(1024)
def settings_of(source: Input, destination: str) -> str:
    """A hash of all that decides what comes of a file. While it and the file stay the same, the file is not opened."""
    config = source.config
    parsing = str((source.host, source.timezone, config.year, config.format, config.columns))
    return fingerprint(destination, parsing, RECOGNITION, *FORMATS)


class Replacement(Protocol):
    """Removes what files have stored, for `ingest --replace`."""

    def is_due(self, row_id: int) -> bool:
        """Whether the file of this row was read by an earlier run, and has not been replaced yet."""

    def remove(self, known: KnownFile, size: int, ids_given: Seen) -> bool:
        """Remove what a file of this size, which gives these ids, has stored. Return False if it is no longer due."""


@dataclass(eq=False)
class ReaderContext:
    """What all followers of one process share. It also decides where the cursor of a file starts.

    That is the file's own checkpoint, the checkpoint of the file that it is a copy of, or its first byte.
    """

    checkpoints: Checkpoints
    batch: WriteBatch
    enricher: Enricher
    destination: Destination
    recovery: Recovery
    observe: Callable[[Fields], None] = lambda event: None
    replacement: Replacement | None = None

    def settings_of(self, source: Input) -> str:
        return settings_of(source, self.destination.token)

    def open_cursor(
        self, path: str, source: Input, found: KnownFile | NewFile, content: FileContent, status: os.stat_result
    ) -> FileCursor:
        if isinstance(found, NewFile):
            return self._open_new(Origin(source, stem(path), path), found, content, status)
        point, span = found.checkpoint, found.span
        row_id = self.checkpoints.new_id() if found.is_copy else found.row.id
        origin = Origin(source, point.name, path)
        if self._replaces(found, source, content):
            form = recognise(sample_of(content, span.start, point.name), source.config.format) or point.form
            return self._from_the_start(row_id, origin, self._new_checkpoint(origin, form, span.start))
        if found.conflict:
            raise InputError(found.conflict)
        if found.is_copy:
            _inherit(point, point, span.end, path)
            if point.events and "fingerprint" not in point.state:  # its only record is provisional
                point.state.setdefault("copy_of", as_text(found.known_as))
        held = content.read(point.offset, span.end - point.offset)
        cursor = FileCursor(row_id, origin, point, span, held, self._output())
        if point.destination != self.destination.token:
            point.destination = self.destination.token
            cursor.read_again()
        return cursor

    def find_original(self, row_id: int, origin: Origin, key: str, content: FileContent) -> Original | None:
        """A known file that this one, whose start key is `key`, looks like a partial copy of."""
        if not key:
            return None
        names = earlier_names(origin.name)
        alike = chain(self.batch.with_start(key, names), self.checkpoints.with_start(key, names))
        rows = (row for row in alike if row.id != row_id)
        return longer_original(rows, bytes_covered(key), origin.input.host, origin.path, content)

    def _replaces(self, known: KnownFile, source: Input, content: FileContent) -> bool:
        """Under `--replace`, remove what the file has stored. Return whether it has to be read from its start."""
        if self.replacement is None:
            return False
        point, remove = known.checkpoint, self.replacement.remove
        is_due = self.replacement.is_due(known.row.id)  # asked first, since `ids_given` parses the whole file
        return (is_due and remove(known, content.size(), ids_given(content, point, source))) or point.replacing

    def _open_new(self, origin: Origin, new: NewFile, content: FileContent, status: os.stat_result) -> FileCursor:
        if new.was_known:
            log.warning("%s: its checkpoint is damaged, so it is read again", as_text(origin.path))
        row_id, size = self.checkpoints.new_id(), content.size()
        point = self._new_checkpoint(origin, new.form, new.start)
        longer = self.find_original(row_id, origin, start_key(new.head), content)
        if longer and new.form.listing and not has_rows(content, point, origin):
            longer = None  # an empty queue looks like the top of any other
        original = longer.checkpoint if longer and longer.is_proven else None
        if original and original.format == point.format and not original.undated:
            original.keep_mtime(original.mark.end)
            point.earlier_mtimes = original.earlier_mtimes
            _inherit(point, original, size, origin.path)
        if longer:
            point.name, point.read_before = longer.checkpoint.name, min(size, longer.checkpoint.mark.end)
        else:
            self.recovery.recover(point, origin, content, status, new.was_known)
        origin = origin._replace(name=point.name)
        if point.read_before or new.was_read:
            for deletion in misread_events(content, point, origin, mtime_ms(status)):
                self.batch.writes.append(deletion)
                if self.batch.is_full:
                    self.batch.commit()
        return self._from_the_start(row_id, origin, point)

    def _new_checkpoint(self, origin: Origin, form: Format, start: int) -> Checkpoint:
        source = origin.input
        return Checkpoint(
            origin.name,
            form.name,
            source.host,
            source.timezone,
            source.config.year,
            self.destination.token,
            ReadSpan(start, form.steady_head).hashes(),
            offset=start,
            columns=list(source.config.columns),
            paste=form.paste,
            recognition=RECOGNITION,
        )

    def _from_the_start(self, row_id: int, origin: Origin, point: Checkpoint) -> FileCursor:
        span = ReadSpan(point.offset, FORMATS[point.format].steady_head)
        return FileCursor(row_id, origin, point, span, b"", self._output())

    def _output(self) -> OutputOptions:
        """`--replace` is asked for by hand, so it also brings back what has expired."""
        replaces = self.replacement is not None
        return OutputOptions(self.enricher, self.observe, {} if replaces else self.destination.expired, replaces)


def _inherit(point: Checkpoint, original: Checkpoint, end: int, path: str) -> None:
    """Note that the events before `end` are stored with the original's fingerprint."""
    if name := original.state.get("fingerprint"):
        point.inherited = [*original.inherited, (name, end)]
        point.state = {"parser": {}} | point.state | {"fingerprint": fingerprint_of_copy(name, path)}
