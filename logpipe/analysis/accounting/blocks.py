"""Where APEL gives up a file that has a faulty line, and whether that line is still in the file.

APEL loads a file in blocks of 1,000 parsed lines. A value that its database refuses rolls back the block, and APEL goes
on with the next file. A byte that is not UTF-8 ends the whole run, before the block is loaded.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from logpipe.analysis.accounting.folders import events_on_disk
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, Fault, File
from logpipe.parsers.apel.rules import BLOCK_LINES, REACH, REST_OF_FILE, REST_OF_RUN
from logpipe.parsers.base import UNPARSED
from logpipe.phrases import counted
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of
from logpipe.stores.query import AllOf, Equals, Exists

_LINEAGE = 8
"""A copy of a file keeps so many characters of its fingerprint."""


class FileStop(NamedTuple):
    """The line at which APEL gives up a file."""

    fault: Fault
    time: int
    cut: int
    """The first byte of the block that is lost."""
    read_up_to: float
    """APEL reads no line that starts after this byte."""


class _Outline:
    """Where the lines of a file start, and its faulty lines."""

    def __init__(self, rows: Iterable[BlahLine | BatchLine]) -> None:
        self.sound, self.parsed = array("q"), array("q")
        self.faulty: list[BlahLine | BatchLine] = []
        self.last: BlahLine | BatchLine | None = None
        for row in rows:
            if is_faulty(row):
                self.faulty.append(row)
            else:
                self.sound.append(row.offset)
            if row.is_loaded:
                self.parsed.append(row.offset)
            if self.last is None or row.offset > self.last.offset:
                self.last = row
        self.faulty.sort(key=lambda row: row.offset)

    @property
    def end(self) -> int:
        return self.last.offset if self.last else -1


def is_faulty(row: BlahLine | BatchLine) -> bool:
    """Whether the line does harm for as long as it is in its file, even beside a whole copy."""
    return bool(row.problem) and (row.is_loaded or row.problem in REACH)


class FileCheck:
    """Goes through all lines of the few files that have a faulty one, whatever their months."""

    def __init__(self, reader: EventReader, suspects: Iterable[File]) -> None:
        self.stops: dict[File, FileStop] = {}
        self.mended: dict[tuple[int, int, str], BlahLine | BatchLine] = {}
        """Faulty lines that the store keeps and the file has lost, by file, offset and problem."""
        self.rewritten: set[File] = set()
        self._reader = reader
        self._lineages: dict[tuple[object, ...], list[File]] = {}
        for file in reader.files:
            self._lineages.setdefault(_lineage(file), []).append(file)
        for file in sorted(suspects, key=lambda file: file.number):
            self._go_through(file)

    def _go_through(self, file: File) -> None:
        """A longer copy of a file is stored from where the shorter one ends, so its blocks start in that one."""
        stored = _Outline(self._stored(file))
        if not stored.faulty:
            return
        first = min([*stored.sound, stored.faulty[0].offset])
        current = self._without_mended(file, stored)
        copies = {each: _Outline(self._stored(each)) for each in self._lineages[_lineage(file)] if each is not file}
        before = (offset for copy in copies.values() for offset in copy.parsed if offset < first)
        if stop := _stop(file, current.faulty, sorted({*before, *current.parsed})):
            for each in (file, *(each for each, copy in copies.items() if copy.end > stored.end)):
                self.stops[each] = min(stop, self.stops.get(each, stop), key=lambda one: one.cut)

    def _stored(self, file: File) -> Iterator[BlahLine | BatchLine]:
        own = Equals("log.file.fingerprint", file.fingerprint)
        for dataset, condition in ((file.dataset, own), (UNPARSED, AllOf((own, Exists("apel.dataset"))))):
            events = self._reader.events(dataset, condition)
            yield from (self._reader.line(file, time, event) for other, time, event in events if other is file)

    def _without_mended(self, file: File, stored: _Outline) -> _Outline:
        """The store keeps both versions of a file that was edited. The file itself tells best which lines are left."""
        assert stored.last
        copies = self._sound_copies(file, [*stored.faulty, stored.last])
        offsets = [*stored.sound, *(row.offset for row in stored.faulty)]
        is_edited = len(set(offsets)) < len(offsets) or any(row.file != file.number for row in copies)
        disk = self._on_disk(file) if is_edited or stored.last in stored.faulty[-1:] else None
        if disk:
            left = {(row.offset, row.problem) for row in disk.faulty}
            gone = [row for row in stored.faulty if (row.offset, row.problem) not in left]
            gone = gone if is_edited else [row for row in gone if row.offset > disk.end]
        else:
            places, jobs = {*stored.sound, *(row.offset for row in copies)}, {row.job for row in copies}
            gone = [row for row in stored.faulty if is_edited and (row.offset in places or row.job in jobs)]
        self.mended |= {(row.file, row.offset, row.problem): row for row in gone}
        stored.faulty = [row for row in stored.faulty if (row.file, row.offset, row.problem) not in self.mended]
        if not is_edited:
            return stored
        self.rewritten.add(file)
        stored.parsed = (disk or stored).parsed
        return stored

    def _sound_copies(self, file: File, rows: list[BlahLine | BatchLine]) -> list[BlahLine | BatchLine]:
        """Those at the same path. A file whose first line has changed has a new fingerprint, and the same jobs."""
        found = []
        for some in batched(rows, VALUES_PER_QUERY):
            times = {(row.job, row.time) for row in some}
            places = {(row.job, row.offset) for row in some}
            for other, time, event in self._reader.events(file.dataset, one_of("job.id", {row.job for row in some})):
                if (other.site, other.host, other.path) == (file.site, file.host, file.path):
                    row = self._reader.line(other, time, event)
                    if not is_faulty(row) and ((row.job, row.time) in times or (row.job, row.offset) in places):
                        found.append(row)
        return found

    def _on_disk(self, file: File) -> _Outline | None:
        """None if the file is not on this host, or its path holds the next log by now."""
        jobs = {row.job for row in self._stored(file)}
        is_same_log = any(row.job in jobs for row in self._read_afresh(file))
        return _Outline(self._read_afresh(file)) if is_same_log else None

    def _read_afresh(self, file: File) -> Iterator[BlahLine | BatchLine]:
        return (self._reader.line(file, time, event) for time, event in events_on_disk(file.path, file.dataset))


def _lineage(file: File) -> tuple[object, ...]:
    return file.site, file.host, file.dataset, file.fingerprint[:_LINEAGE]


def _stop(file: File, faulty: list[BlahLine | BatchLine], parsed: list[int]) -> FileStop | None:
    """Both are in the order of the file."""

    def block_of(row: BlahLine | BatchLine) -> tuple[int, float]:
        """Its first byte, and the start of its last line."""
        first = bisect_left(parsed, row.offset) // BLOCK_LINES * BLOCK_LINES
        last = first + BLOCK_LINES - 1
        return parsed[first - 1] + 1 if first else 0, parsed[last] if last < len(parsed) else inf

    refused = [row for row in faulty if row.is_loaded and REACH.get(row.problem) == REST_OF_FILE]
    crashing = [row for row in faulty if REACH.get(row.problem) == REST_OF_RUN]
    if crashing and not (refused and block_of(refused[0])[1] < crashing[0].offset):
        return FileStop(_fault(file, crashing), crashing[0].time, block_of(crashing[0])[0], crashing[0].offset)
    return FileStop(_fault(file, refused), refused[0].time, *block_of(refused[0])) if refused else None


def _fault(file: File, rows: list[BlahLine | BatchLine]) -> Fault:
    row, more = rows[0], f"; the file has {counted(len(rows) - 1, 'more such line')}" * (len(rows) > 1)
    return Fault(row.problem, file.site.name, (row.detail or "APEL refuses it") + more, file.path, row.offset, row.job)
