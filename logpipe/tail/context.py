"""The checkpoints, the batch and the enricher that a file follower needs, in the agent or in a worker of `ingest`."""

import logging
import os
from collections.abc import Callable
from itertools import chain

from logpipe.delivery.receipts import Destination
from logpipe.enrich.enricher import Enricher
from logpipe.errors import InputError
from logpipe.parsers.base import Fields
from logpipe.parsers.registry import FORMATS
from logpipe.sources.compact import Seen
from logpipe.sources.content import FileContent
from logpipe.sources.names import as_text, earlier_names, stem
from logpipe.sources.spans import HEAD_BYTES, ReadSpan, bytes_covered, start_key
from logpipe.tail.batch import WriteBatch
from logpipe.tail.checkpoints import Checkpoint, Checkpoints
from logpipe.tail.copies import Original, longer_original
from logpipe.tail.cursor import FileCursor, OutputOptions
from logpipe.tail.documents import Origin, fingerprint, fingerprint_of_copy
from logpipe.tail.identification import KnownFile, NewFile, recognise, sample_of
from logpipe.tail.inputs import Input
from logpipe.tail.recovery import Recovery
from logpipe.tail.rereading import has_rows, ids_given

log = logging.getLogger(__name__)


def settings_of(source: Input, destination: str) -> str:
    """All that decides what comes of a file. While it and the file stay the same, the file is not even opened."""
    config = source.config
    cursor = str((source.host, source.timezone, config.year, config.format, config.columns))
    return fingerprint(destination, cursor, *FORMATS)


class ReaderContext:
    """Begins the reading of a file, from its own checkpoint, from its original's, or from its start."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        batch: WriteBatch,
        enricher: Enricher,
        destination: Destination,
        recovery: Recovery,
    ) -> None:
        self.checkpoints = checkpoints
        self.batch = batch
        self.enricher = enricher
        self.destination = destination
        self.recovery = recovery
        self.observe: Callable[[Fields], None] = lambda event: None
        self.replace: Callable[[KnownFile, int, Seen], bool] | None = None
        """Removes what a known file of this size, which gives these ids, has stored. It says whether it did."""
        self._settings: dict[tuple[Input, str], str] = {}

    def settings_of(self, source: Input) -> str:
        key = source, self.destination.token
        if key not in self._settings:
            self._settings[key] = settings_of(*key)
        return self._settings[key]

    def open_cursor(
        self, path: str, source: Input, found: KnownFile | NewFile, content: FileContent, status: os.stat_result
    ) -> FileCursor:
        if isinstance(found, NewFile):
            return self._begin_new(Origin(source, stem(path), path), found, content, status)
        row, point, span, is_copy, conflict, original_path = found
        row_id = self.checkpoints.new_id() if is_copy else row.id
        origin = Origin(source, point.name, path)
        if self.replace and (self.replace(found, content.size(), ids_given(content, point, source)) or point.replacing):
            form = recognise(sample_of(content, span.start, point.name), source.config.format) or FORMATS[point.format]
            return self._from_the_start(row_id, origin, self._new_checkpoint(origin, NewFile(form, span.start)))
        if conflict:
            raise InputError(conflict)
        if is_copy:
            _inherit(point, point, span.end, path)
            if point.events and "fingerprint" not in point.state:  # its only record is provisional
                point.state.setdefault("copy_of", as_text(original_path))
        held = content.read(point.offset, span.end - point.offset)
        cursor = FileCursor(row_id, origin, point, span, held, self._output())
        if point.destination != self.destination.token:
            point.destination = self.destination.token
            cursor.read_again()
        return cursor

    def find_original(self, row_id: int, origin: Origin, key: str, content: FileContent) -> Original | None:
        """A known file that this one, with that start key, looks like a partial copy of."""
        if not key:
            return None
        names = earlier_names(origin.name)
        alike = chain(self.batch.with_start(key, names), self.checkpoints.with_start(key, names))
        rows = (row for row in alike if row.id != row_id)
        return longer_original(rows, bytes_covered(key), origin.input.host, origin.path, content)

    def _begin_new(self, origin: Origin, new: NewFile, content: FileContent, status: os.stat_result) -> FileCursor:
        if new.was_known:
            log.warning("%s: its checkpoint is damaged, so it is read again", as_text(origin.path))
        row_id, point, size = self.checkpoints.new_id(), self._new_checkpoint(origin, new), content.size()
        key = start_key((new.form.steady_head or bytes)(content.read(new.start, HEAD_BYTES)))
        longer = self.find_original(row_id, origin, key, content)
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
        return self._from_the_start(row_id, origin._replace(name=point.name), point)

    def _new_checkpoint(self, origin: Origin, new: NewFile) -> Checkpoint:
        source = origin.input
        return Checkpoint(
            origin.name,
            new.form.name,
            source.host,
            source.timezone,
            source.config.year,
            self.destination.token,
            ReadSpan(new.start, new.form.steady_head).hashes(),
            offset=new.start,
            columns=list(source.config.columns),
        )

    def _from_the_start(self, row_id: int, origin: Origin, point: Checkpoint) -> FileCursor:
        span = ReadSpan(point.offset, FORMATS[point.format].steady_head)
        return FileCursor(row_id, origin, point, span, b"", self._output())

    def _output(self) -> OutputOptions:
        """`--replace` is asked for by hand, so it also brings back what has expired."""
        replaces = self.replace is not None
        return OutputOptions(self.enricher, self.observe, {} if replaces else self.destination.expired, replaces)


def _inherit(point: Checkpoint, original: Checkpoint, end: int, path: str) -> None:
    """Note that the events before `end` are stored with the original's fingerprint."""
    if name := original.state.get("fingerprint"):
        point.inherited = [*original.inherited, (name, end)]
        point.state = {"parser": {}} | point.state | {"fingerprint": fingerprint_of_copy(name, path)}
