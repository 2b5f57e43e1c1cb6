"""Finds out from the store how a file was read before, when the state that knew it has been lost.

Reading a file again is harmless only if its ids come out the same, and they depend on the name and the year that the
file had then. Also, half a record that was stored then has to be replaced by the whole one.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import orjson

from logpipe.errors import StoreError
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Record
from logpipe.parsers.stream import Stream
from logpipe.parsers.text import decode, lines
from logpipe.parsers.times import DAY_MS, iso
from logpipe.schema import EVENT_DATASETS
from logpipe.sources.content import FileContent
from logpipe.sources.names import as_text, earlier_names, live_path, stem
from logpipe.stores.base import Address, Store
from logpipe.stores.lookups import where
from logpipe.stores.query import LAST, AllOf, Condition, Equals, Every, Metric, Not, OneOf, Query, Range
from logpipe.stores.window import Window
from logpipe.tail.bad_records import tolerant
from logpipe.tail.checkpoints import Checkpoint, Provisional
from logpipe.tail.copies import is_copy_of, opened, share_line
from logpipe.tail.documents import Origin, digest_of, identified, month_for, time_in, time_of, timeless
from logpipe.tail.identification import mtime_ms

log = logging.getLogger(__name__)

_YEAR_MS = 36_525 * DAY_MS // 100
_YEARS_MOVED = sorted(range(-10, 4), key=abs)[1:]
_MOST_HITS = 1000
_TAIL_EVENTS = 20
_PARSED_BEFORE_THE_TAIL = 2**20
"""A parser learns what it needs, such as a header, from this much."""
_TAIL_BYTES = 2**16
_TRIED_BYTES, _TRIED_LINES_BYTES = 1024, 16 * 1024
"""To find where a record was cut, every byte is tried up to the first limit, and every line up to the second."""
_REST_SECONDS = 60
_BY_MTIME = Equals("event.time_source", "mtime")


class Recovery:
    """Looks new files up in the store, if that may have events of theirs that the state has no record of."""

    def __init__(self, open_store: Callable[[], Store], unknown_before: Mapping[str, int]) -> None:
        self.unknown_before = unknown_before
        """For each host, a time before which its files may have been read with another state."""
        self._open_store = open_store
        self._store: Store | None = None
        self._next_try = 0.0

    def recover(
        self, point: Checkpoint, origin: Origin, content: FileContent, status: os.stat_result, was_known: bool
    ) -> None:
        """Fill in a new checkpoint with what the store can tell. If the store is down, reading goes on without it."""
        until_ms = self.unknown_before.get(point.host, 0)
        was_there = was_known or status.st_ctime_ns // 10**6 < until_ms
        if was_there:
            point.read_before = content.size()
        if not (was_there or until_ms) or time.monotonic() < self._next_try:
            return
        try:
            self._store = self._store or self._open_store()
            _StoreLookup(self._store, point, origin, content, mtime_ms(status)).run(None if was_there else until_ms)
        except StoreError as error:
            self._next_try = time.monotonic() + _REST_SECONDS
            log.warning("cannot ask the store whether it has %s under another name: %s", as_text(origin.path), error)

    def stored_as_text(self, point: Checkpoint) -> dict[str, Provisional]:
        """The file's unparsed events, as provisional ones: they go unless the file gives them again."""
        if not (point.unparsed and (name := point.state.get("fingerprint"))):
            return {}
        try:
            self._store = self._store or self._open_store()
            events = self._store.search(Query((UNPARSED,), Equals("log.file.fingerprint", name)), _MOST_HITS)
            return {event["event.id"]: _as_provisional(event, event["log.offset"]) for event in events}
        except StoreError as error:
            log.warning("what was stored as text from %s stays beside its events: %s", point.name, error)
            return {}

    def close(self) -> None:
        if self._store:
            self._store.close()


def has_events_of(store: Store, host: str) -> bool:
    return bool(list(store.search(Query(EVENT_DATASETS, Equals("host.name", host)), 1)))


def _as_provisional(event: Fields, end: int) -> Provisional:
    dataset = event["event.dataset"]
    return Provisional(dataset, month_for(dataset, event["@timestamp"]), digest_of(event), end, is_due=True)


class _FirstEvent(NamedTuple):
    """The first event of a file, by which the file is looked up in the store."""

    record: Record
    dataset: str
    month: str


class _StoreLookup:
    """Looks one file up in the store, and writes what it finds into the file's new checkpoint."""

    def __init__(self, store: Store, point: Checkpoint, origin: Origin, content: FileContent, modified_ms: int) -> None:
        self._store = store
        self._point = point
        self._origin = origin
        self._content = content
        self._context = origin.input.context(point.name, modified_ms)
        self._form = tolerant(point.form)

    def run(self, until_ms: int | None) -> None:
        """Look the file up. With `until_ms`, do so only if its first record is older than that."""
        first = self._first(self._context)
        if first and first.record.id_time_ms:
            self._recover_mtimes(first, until_ms)
        if first is None or first.record.time_source == "mtime" or (until_ms and time_of(first.record) >= until_ms):
            return
        candidates = [first] if until_ms else self._in_any_year(first)
        stored = self._under_its_own_name(candidates) or self._under_another_name(candidates)
        if stored is None:  # the first record may itself have been stored half written
            self._recover_tail(AllOf((self._at_this_path(), Equals("log.offset", first.record.offset))))
        else:
            self._point.read_before = self._content.size()
            of_the_file = Equals("log.file.fingerprint", stored["log.file.fingerprint"])
            is_redated = time_in(stored["event.id"]) != time_of(first.record)
            self._point.last_stored = self._recover_tail(of_the_file, is_redated)

    def _recover_mtimes(self, first: _FirstEvent, until_ms: int | None) -> None:
        """A log with no stamps gets the same ids and months again only with the mtimes that it was read with."""
        for event, name in self._stored_with_any_mtime(first, until_ms):
            of_the_file = Equals("log.file.fingerprint", event["log.file.fingerprint"])
            first_read_ms = time_in(event["event.id"])
            if self._has_all(self._newest(AllOf((of_the_file, _BY_MTIME))), name, first_read_ms):
                self._point.name, self._point.read_before = name, self._content.size()
                self._point.last_stored = self._recover_tail(of_the_file, is_redated=True)
                undated = where((first.dataset,), of_the_file, _BY_MTIME)
                days = self._store.aggregate(undated, (Every(DAY_MS),), (Metric("max", "log.offset"), LAST))
                ends = [(offset + 1, time_ms) for offset, time_ms in sorted(day.metrics for day in days)]
                self._point.earlier_mtimes = [(first.record.offset + 1, first_read_ms), *ends]
                return

    def _stored_with_any_mtime(self, first: _FirstEvent, until_ms: int | None) -> Iterator[tuple[Fields, str]]:
        """The stored events that could be this one, each with its file's name. Those of this path come first."""
        there = Equals("host.name", self._point.host), Equals("log.offset", first.record.offset)
        query = where((first.dataset,), *there, _BY_MTIME, Window(None, until_ms).on())
        for place in (self._at_this_path(), Not(self._at_this_path())):
            for event in list(self._store.search(query.narrowed(place), _MOST_HITS)):
                for name in {self._point.name, stem(event["log.file.path"]), *earlier_names(self._point.name)}:
                    if timeless(self._id_of(first, name)) == timeless(event["event.id"]):
                        yield event, name

    def _has_all(self, newest: list[Fields], name: str, first_read_ms: int) -> bool:
        """Whether the file has a stored log's last events too. Other generations of a log may begin just as it does."""
        origin, context = self._origin._replace(name=name), replace(self._context, mtime_ms=first_read_ms)
        tail_at, last = partial(_Tail, self._content, self._point, origin, context), newest[0]
        start = min(event["log.offset"] for event in newest)
        earlier = {event["event.id"] for event in newest[1:] if event["log.offset"] < start + _TRIED_LINES_BYTES}
        if not earlier <= tail_at(start).ids():
            return False
        end = tail_at(last["log.offset"])
        return last["event.id"] in end.ids() or end.has_outgrown(last)

    def _at_this_path(self) -> Condition:
        return OneOf("log.file.path", tuple({as_text(self._origin.path), as_text(live_path(self._origin.path))}))

    def _first(self, context: Context) -> _FirstEvent | None:
        stream, size = Stream(self._form, context, self._point.mark.start), 4096
        while True:
            data = self._content.read(stream.offset + len(stream.held), size)
            for record in stream.feed(data, final=not data):
                event = record.events[0] if record.events else {}
                if event.get("event.dataset") in EVENT_DATASETS and not self._origin.input.drops(event):
                    dataset = event["event.dataset"]
                    return _FirstEvent(record, dataset, month_for(dataset, iso(time_of(record))))
            if not data:
                return None
            size = min(2 * size, 2**22)

    def _in_any_year(self, first: _FirstEvent) -> list[_FirstEvent]:
        """The first event as it would be with an mtime of other years. That matters only if stamps have no year."""
        found = {time_of(first.record): first}
        for years in _YEARS_MOVED:
            moved_ms = max(self._context.mtime_ms + years * _YEAR_MS, 0)
            other = self._first(replace(self._context, mtime_ms=moved_ms)) or first
            found.setdefault(time_of(other.record), other)
            if len(found) == 1:
                break
        return list(found.values())

    def _id_of(self, first: _FirstEvent, name: str) -> str:
        return next(identified([first.record], self._origin._replace(name=name)))[1]

    def _under_its_own_name(self, candidates: list[_FirstEvent]) -> Fields | None:
        addresses = [Address(each.dataset, each.month, self._id_of(each, self._point.name)) for each in candidates]
        found = self._store.fetch(addresses)
        return next((event for at in addresses if (event := found.get(at)) and self._is_this_log(event)), None)

    def _under_another_name(self, candidates: list[_FirstEvent]) -> Fields | None:
        for first in candidates:
            stamp = iso(time_of(first.record))
            there = Equals("host.name", self._point.host), Equals("log.offset", first.record.offset)
            query = Query((first.dataset,), AllOf((Range("@timestamp", stamp, stamp), *there)))
            with closing(self._store.search(query, _MOST_HITS)) as events:
                for event in events:
                    path = event["log.file.path"]  # up to format 1, `.xz` and `.zst` stayed in a stem
                    names = stem(path), path.rpartition("/")[2], *earlier_names(self._point.name)
                    name = next((each for each in names if self._id_of(first, each) == event["event.id"]), None)
                    if name and self._is_this_log(event, name):
                        self._point.name = name
                        return event
        return None

    def _is_this_log(self, event: Fields, name: str | None = None) -> bool:
        """Whether a stored event is of this log. It is, unless its file is still there and this is no copy of it."""
        with opened(event["log.file.path"]) as original:
            if original is None or not share_line(original, self._content, event["log.offset"]):
                return True
            return is_copy_of(original, name or self._point.name, self._content, self._point.name)

    def _newest(self, condition: Condition) -> list[Fields]:
        datasets = (*(name for name in self._form.datasets if name in EVENT_DATASETS), UNPARSED, SNAPSHOT)
        query = Query(datasets, AllOf((Equals("host.name", self._point.host), condition)))
        return list(self._store.search(query, _TAIL_EVENTS))

    def _recover_tail(self, of_the_file: Condition, is_redated: bool = False) -> int | None:
        """Make the file's last stored events provisional if their record has grown since. Return their offset."""
        newest = self._newest(of_the_file)
        if not (events := [each for each in newest if each["event.dataset"] != SNAPSHOT] or newest):
            return None
        offset: int = max(event["log.offset"] for event in events)
        context = replace(self._context, mtime_ms=time_in(events[0]["event.id"])) if is_redated else self._context
        tail = _Tail(self._content, self._point, self._origin._replace(name=self._point.name), context, offset)
        if is_redated:
            self._point.earlier_mtimes = [(tail.end_of_record(), context.mtime_ms)]
        for event in newest:
            if event["log.offset"] >= offset and tail.has_outgrown(event):
                self._point.provisional[event["event.id"]] = _as_provisional(event, offset)
        return offset


class _Tail:
    """Parses the file from its last stored record on, to see whether that record was stored half written."""

    def __init__(self, content: FileContent, point: Checkpoint, origin: Origin, context: Context, offset: int) -> None:
        self._origin = origin
        self._context = context
        self._offset = offset
        self._form = tolerant(point.form)
        stream = Stream(self._form, context, point.mark.start)
        stream.feed(content.read(stream.offset, max(min(offset - stream.offset, _PARSED_BEFORE_THE_TAIL), 0)))
        self._state = orjson.dumps(stream.state)
        self._held = bytes(stream.held) if stream.offset + len(stream.held) == offset else b""
        """What the parser has yet to take in of the text before the record, such as a date line."""
        self._data = content.read(offset, _TAIL_BYTES)
        self._line_ends = [end for _, end, _ in lines(self._data[:_TRIED_LINES_BYTES], final=False)]

    def end_of_record(self) -> int:
        """The offset up to which the file has to be read for the parser to give the record."""
        ends = (end for end in self._line_ends if self._records(self._context, end, final=False))
        return self._offset + next(ends, len(self._data))

    def ids(self) -> set[str]:
        return self._ids(self._context, len(self._data))

    def has_outgrown(self, event: Fields) -> bool:
        """Whether the file would give the event if it were cut short here, and does not give it as it is."""
        id_, rest = event["event.id"], self._data[event["log.offset"] - self._offset :]
        is_of_the_mtime = event["event.time_source"] == "mtime"
        context = replace(self._context, mtime_ms=time_in(id_)) if is_of_the_mtime else self._context
        given = self._ids(context, len(self._data))
        if id_ in given:
            return False
        text, start = decode(rest).strip(), event.get("message", "").strip()[: _TAIL_BYTES // 4]
        is_other_text = event["event.dataset"] == UNPARSED and timeless(id_) not in map(timeless, given)
        if is_other_text and len(start) < len(text) and text.startswith(start):
            return True
        cuts = (*range(1, min(len(self._data), _TRIED_BYTES)), *self._line_ends)
        return b"\n" in rest and any(id_ in self._ids(context, cut) for cut in cuts if cut < len(self._data))

    def _ids(self, context: Context, size: int) -> set[str]:
        return {id_ for _, id_, _ in identified(self._records(context, size, final=True), self._origin)}

    def _records(self, context: Context, size: int, *, final: bool) -> list[Record]:
        stream = Stream(self._form, context, self._offset - len(self._held), orjson.loads(self._state))
        return [each for each in stream.feed(self._held + self._data[:size], final) if each.offset >= self._offset]
