"""Keeps the runs of each day in a page, and derives again only the jobs whose events have changed.

A second page for each day lists, hour by hour, the job ids that had events, each with a checksum of those events. It
tells which jobs a changed hour touches, even if their events are gone.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import orjson

from logpipe.analysis.rates.reading import DATASETS, FIELDS, JobEvents, RunReader, days_named, events_in, id_of, news_of
from logpipe.analysis.rates.table import Labels, RunTable, job_number
from logpipe.analysis.rows.bookmarks import Bookmark, MissingPageError, day_of, windows_of
from logpipe.analysis.rows.catching_up import checked_names
from logpipe.analysis.rows.names import NotingLookup
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.parsers.times import DAY_MS, HOUR_MS, iso
from logpipe.schema import RATE, SUSPECT
from logpipe.stores.base import ORDER_FIELDS, Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.window import ALWAYS, Window, future_ms, milliseconds

_RUNS, _SEEN = "runs", "seen"
_CHECKED = (*ORDER_FIELDS, *FIELDS)
_MARGIN_MS = 4 * HOUR_MS
_FEW_HOURS = 96
_MOST_WAITING = 20_000


class _Seen(NamedTuple):
    """What the events of one hour were about. The lists are as a page holds them."""

    ids: Sequence[str] = ()
    checksums: Sequence[int] = ()
    days_ms: Sequence[int] = ()
    """The days that they name, and so those on which they may have put a run."""


def runs_within(store: Store, window: Window) -> RunTable:
    """In order. It writes nothing, and is right whether or not `correlate` has run."""
    try:
        return StoredRuns(store, since_ms=window.since_ms).within(window)
    except MissingPageError:
        return StoredRuns(store, since_ms=window.since_ms, rebuild=True).within(window)


class StoredRuns:
    """The runs as the store's events now give them. Any method may raise `MissingPageError`.

    With `since_ms`, earlier runs may be missing, and it must not be saved.
    """

    def __init__(self, store: Store, *, since_ms: int | None = None, rebuild: bool = False) -> None:
        self._store = store
        self._labels = Labels()
        watched = (*DATASETS, SNAPSHOT, DOWNTIMES)  # the last two name schedds and sites
        self.bookmark = bookmark = Bookmark(store, "rates", watched, outputs=(RATE, SUSPECT), rebuild=rebuild)
        lookup = checked_names(store, bookmark) if _is_worth_updating(bookmark, since_ms) else None
        if lookup is None:
            bookmark.forget()
            lookup = NotingLookup(store)
        self._reader = RunReader(store, lookup, self._labels)
        self._redone: set[int] = set()
        self.touched_ms: set[int] = set()
        """The days that may have other runs than their pages."""
        self._days: dict[int, RunTable] = {}
        if bookmark.changed is not None:
            for day_ms, hours_ms in groupby(sorted(bookmark.changed.starts_ms(DATASETS)), day_of):
                self._redo(self._changed_ids(day_ms, list(hours_ms)))
        elif since_ms and newest(store, where(DATASETS, Window(until_ms=since_ms).on())):
            # No run is dated later than its job's last event.
            self._redo(set(map(id_of, events_in(store, Window(since_ms)))))
        else:
            self._read_all()
        bookmark.notes["names"] = lookup.as_data()
        self._fresh = self._reader.table.in_order()
        self._reader.table = RunTable(self._labels)

    def days_ms(self, window: Window = ALWAYS) -> list[int]:
        """Those that overlap the window and may have runs."""
        wide = window._replace(since_ms=window.since_ms and window.since_ms - DAY_MS + 1)
        return sorted(filter(wide.covers, {*self.bookmark.page_times(_RUNS), *self.touched_ms}))

    def within(self, window: Window) -> RunTable:
        table = RunTable(self._labels)
        for day_ms in self.days_ms(window):
            table.extend((self._days.get(day_ms) or self._now(day_ms, self._saved(day_ms))).within(window))
        return table

    def revise(self, day_ms: int) -> list[int]:
        """Bring a day's page up to date, for the bookmark to save. Return the hours whose runs differ."""
        saved = self._saved(day_ms)
        table = self._now(day_ms, saved)
        before, after = ({hour_ms: part.columns for hour_ms, part in each.hours()} for each in (saved, table))
        differing = [hour_ms for hour_ms in before.keys() | after if before.get(hour_ms) != after.get(hour_ms)]
        if differing:
            self.bookmark.put_page(_RUNS, day_ms, table.packed() if table else None)
        self._days[day_ms] = table
        return differing

    def _saved(self, day_ms: int) -> RunTable:
        return RunTable.unpacked(self._labels, self.bookmark.pages(_RUNS, [day_ms]).get(day_ms, b""))

    def _now(self, day_ms: int, saved: RunTable) -> RunTable:
        if day_ms not in self.touched_ms:
            return saved
        fresh = self._fresh.within(Window(day_ms, day_ms + DAY_MS))
        if not saved:
            return fresh
        table = saved.where(job not in self._redone for job in saved.job)
        table.extend(fresh)
        return table.in_order()

    def _changed_ids(self, day_ms: int, hours_ms: list[int]) -> set[str]:
        page = dict(self.bookmark.pages(_SEEN, [day_ms]).get(day_ms, ()))
        events = chain.from_iterable(events_in(self._store, window) for window in windows_of(hours_ms))
        now = {hour_ms: _seen_in(own) for hour_ms, own in _by_hour(events)}
        ids: set[str] = set()
        for hour_ms in hours_ms:
            old, new = _Seen(*page.pop(hour_ms, ())), now.get(hour_ms, _Seen())
            before, after = (set(zip(each.ids, each.checksums, strict=True)) for each in (old, new))
            ids.update(job_id for job_id, _ in before ^ after)
            if not before <= after:
                self.touched_ms.update(old.days_ms)
        self.bookmark.put_page(_SEEN, day_ms, sorted((page | now).items()))
        return ids

    def _redo(self, job_ids: set[str]) -> None:
        numbers = {job_id: number for job_id in job_ids if (number := job_number(job_id)) not in self._redone}
        self._redone.update(numbers.values())
        self.touched_ms |= self._reader.read(numbers)

    def _read_all(self) -> None:
        """In one pass, newest first. A job is derived once the pass has left its submission or its events behind.

        The few jobs of which more turns up after that are read again by their ids.
        """
        waiting: dict[str, JobEvents] = defaultdict(JobEvents)
        derived: set[str] = set()
        again: set[str] = set()

        def derive(job_ids: list[str]) -> None:
            derived.update(job_ids)
            self._reader.add([event for job_id in job_ids for event in waiting.pop(job_id)])

        def taken(events: Iterable[Fields]) -> Iterator[Fields]:
            for event in events:
                if (job_id := id_of(event)) in derived:
                    again.add(job_id)
                else:
                    waiting[job_id].take(event)
                yield event

        for day_ms, hours in groupby(_by_hour(events_in(self._store, ALWAYS)), lambda hour: day_of(hour[0])):
            page = []
            for hour_ms, events in hours:
                page.append((hour_ms, seen := _seen_in(taken(events))))
                self.touched_ms.update(seen.days_ms)
                submitted, silent = (iso(hour_ms + margin_ms) for margin_ms in (_MARGIN_MS, DAY_MS))
                is_full = len(waiting) > _MOST_WAITING
                derive(
                    [key for key, job in waiting.items() if is_full or job.oldest > silent or job.submitted > submitted]
                )
            self.bookmark.put_page(_SEEN, day_ms, page[::-1])
        derive(list(waiting))
        wrong = set(map(job_number, again))
        self._reader.table = self._reader.table.where(job not in wrong for job in self._reader.table.job)
        self._redo(again)


def _is_worth_updating(bookmark: Bookmark, since_ms: int | None) -> bool:
    """Looking jobs up by their ids takes about twice as long as reading them in one pass."""
    if bookmark.changed is None:
        return False
    hours_ms = bookmark.hours.starts_ms(DATASETS)
    changed = len(bookmark.changed.starts_ms(DATASETS) & hours_ms)
    return changed <= max(_FEW_HOURS, sum(map(Window(since_ms).covers, hours_ms)) // 2)


def _by_hour(events: Iterable[Fields]) -> Iterator[tuple[int, Iterator[Fields]]]:
    return ((milliseconds(f"{hour}:00Z"), own) for hour, own in groupby(events, lambda each: each["@timestamp"][:13]))


def _seen_in(events: Iterable[Fields]) -> _Seen:
    """From events newest first. Only the oldest of those that say the same counts, so most listings change no job."""
    oldest: dict[object, tuple[str, int]] = {}
    days_ms, future = set(), iso(future_ms())
    for event in events:
        is_future = event.get("snapshot.time", "") >= future  # it is another event once its time has come
        oldest[news_of(event)] = id_of(event), zlib.crc32(orjson.dumps([*map(event.get, _CHECKED)]), is_future)
        days_ms.update(days_named(event))
    checksums: dict[str, int] = defaultdict(int)
    for job_id, checksum in oldest.values():
        checksums[job_id] += checksum
    return _Seen([*checksums], [*checksums.values()], sorted(days_ms))
