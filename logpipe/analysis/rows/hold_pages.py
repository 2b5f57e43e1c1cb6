"""The holds of each day as one page. When an hour changes, only the jobs that it touches are derived again."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from logpipe.analysis.holds.distinct import JobsHold, derive_holds, settled
from logpipe.analysis.holds.jobs import held_in
from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS
from logpipe.analysis.holds.model import ADS, SOURCES, TABLES, End, Hold
from logpipe.analysis.holds.reasons import give_causes
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.rows.bookmarks import Bookmark, Hours, day_of, few, within
from logpipe.causes.catalogue import Causes
from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.times import DAY_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of
from logpipe.stores.query import Exists, Not, Query
from logpipe.stores.window import ALWAYS, Window, future_ms

_KIND = "holds"
_FIELDS = tuple(each.name for each in fields(Hold) if each.name != "cause")
_ID, _JOB, _TIME, _END = map(_FIELDS.index, ("id", "job_id", "time_ms", "end"))
_OF_ITS_START = [at for at, name in enumerate(_FIELDS) if name not in ("end", "last_seen_ms", "sources")]
"""The fields that can make or change an incident."""


class _Reach(NamedTuple):
    """The times in which a change can affect a hold, or any hold of a page."""

    since_ms: int
    until_ms: int
    """Just after the last event of the job."""
    listed_until_ms: int | None
    """The same for listings, which can end a hold by leaving it out. None while they may yet do so, 0 if none can."""

    def is_touched(self, changed: Hours) -> bool:
        by_listing = changed.touch(Window(self.since_ms, self.listed_until_ms), (SNAPSHOT,))
        return by_listing or changed.touch(Window(self.since_ms, self.until_ms), SOURCES)


class _Summary(NamedTuple):
    """What the bookmark says of a page, so that few pages have to be read."""

    reach: _Reach
    has_active: bool
    unnamed_ms: list[int]
    """The times of the holds that name no job."""


_Row = list[Any]
"""The values of `_FIELDS`, and then those of the hold's `_Reach`."""


class HoldPages:
    """Reads the holds that were saved, and keeps them up to date."""

    def __init__(self, store: Store, bookmark: Bookmark, lookup: JobLookup, causes: Causes) -> None:
        self._store, self._bookmark, self._lookup, self._causes = store, bookmark, lookup, causes
        self._summaries = {day: _Summary(_Reach(*reach), *rest) for day, reach, *rest in bookmark.notes.get(_KIND, ())}
        self._pages: dict[int, dict[str, _Row]] = {}
        self._holds: dict[str, Hold] = {}
        self._changed_days: list[int] = []
        self.touched_ms: set[int] = set()
        """The times of the holds that have come, gone or changed."""
        self.moved_ms: set[int] = set()
        """The same, less those of which only the end has changed."""

    def within(self, window: Window) -> list[Hold]:
        """Those that began in the window, oldest first."""
        days = [day for day in self._summaries if window.overlaps(Window(day, day + DAY_MS))]
        return self._settled(days, lambda row: window.covers(row[_TIME]))

    def still_held(self) -> list[Hold]:
        days = [day for day, summary in self._summaries.items() if summary.has_active]
        return self._settled(days, lambda row: row[_END] is None)

    def by_id(self, times_ms: dict[str, int]) -> dict[str, Hold]:
        pages = self._read(map(day_of, times_ms.values()))
        holds = {id_: self._hold(pages[day_of(time_ms)][id_]) for id_, time_ms in times_ms.items()}
        give_causes(self._causes, list(holds.values()))
        return holds

    def derive_all(self) -> None:
        self._replace([], derive_holds(self._store, self._lookup, held_in(ALWAYS)))

    def update(self, changed: Hours, seen_ids: Collection[str]) -> None:
        """`seen_ids` are the jobs that have an event in the changed hours. Those that had one show by their reach."""
        pages = self._read(day for day, summary in self._summaries.items() if summary.reach.is_touched(changed))
        due = [row for page in pages.values() for row in page.values() if _reach(row).is_touched(changed)]
        job_ids = {*seen_ids, *(row[_JOB] for row in due if row[_JOB])}
        if changed.starts_ms((SNAPSHOT,)):  # a listing from the future counts only while its schedd has no other
            future = (
                event for query in held_in(Window(future_ms())) for event in self._store.select(query, ("job.id",))
            )
            job_ids |= {event["job.id"] for event in future if "job.id" in event}
        unnamed = [row for row in due if not row[_JOB]]
        times = [*changed.windows(SOURCES), *(Window(*_reach(row)[:2]) for row in unnamed)]
        derived = derive_holds(self._store, self._lookup, list(_queries(job_ids, times)))
        # A job's new event can move its hold to another day.
        spans = Window.merged(each.events for each in derived)
        pages |= self._read(
            day for day, (reach, *_) in self._summaries.items() if any(map(Window(*reach[:2]).overlaps, spans))
        )
        outdated = [row for page in pages.values() for row in page.values() if row[_JOB] in job_ids]
        self._replace([*outdated, *unnamed], derived)

    def _replace(self, outdated: list[_Row], derived: list[JobsHold]) -> None:
        old, new = ({row[_ID]: row for row in rows} for rows in (outdated, map(_row, derived)))
        self._holds |= {each.hold.id: each.hold for each in derived}
        give_causes(self._causes, [each.hold for each in derived])
        changes = [(old.get(id_), new.get(id_)) for id_ in {**old, **new} if old.get(id_) != new.get(id_)]
        pages = self._read(day_of((after or before or [])[_TIME]) for before, after in changes)
        for before, after in changes:
            row = after or before or []
            if after:
                pages[day_of(row[_TIME])][row[_ID]] = row
            else:
                del pages[day_of(row[_TIME])][row[_ID]]
            if not (before and after) or before[: len(_FIELDS)] != after[: len(_FIELDS)]:
                self.touched_ms.add(row[_TIME])
            if not (before and after) or any(before[at] != after[at] for at in _OF_ITS_START):
                self.moved_ms.add(row[_TIME])
        for day, page in pages.items():
            self._summaries.pop(day, None)
            self._summaries |= {day: _summary(page.values())} if page else {}
        self._changed_days = sorted(pages)
        if self.touched_ms:  # a hold that names no job may now be taken for another, or no longer
            later = Window(min(self.touched_ms) - MAX_DISAGREEMENT_MS)
            self.moved_ms |= {ms for each in self._summaries.values() for ms in each.unnamed_ms if later.covers(ms)}
            self.touched_ms |= self.moved_ms

    def put(self) -> None:
        """Give the bookmark the pages that have changed."""
        for day in self._changed_days:
            self._bookmark.put_page(_KIND, day, sorted(self._pages[day].values(), key=lambda row: row[_ID]))
        self._bookmark.notes[_KIND] = [(day, *summary) for day, summary in sorted(self._summaries.items())]

    def _settled(self, days: list[int], is_wanted: Callable[[_Row], bool]) -> list[Hold]:
        holds = [self._hold(row) for page in self._read(days).values() for row in page.values() if is_wanted(row)]
        others: list[Hold] = []
        if times := [hold.time_ms for hold in holds if not hold.job_id]:
            span = Window.around(times).widened(MAX_DISAGREEMENT_MS)
            reaches = (
                (day, Window(day, None if each.has_active else each.reach.until_ms))
                for day, each in self._summaries.items()
            )
            pages = self._read(day for day, reach in reaches if reach.overlaps(span))
            others = [self._hold(row) for page in pages.values() for row in page.values() if not is_wanted(row)]
        return settled(self._causes, holds, others)

    def _read(self, days: Iterable[int]) -> dict[int, dict[str, _Row]]:
        wanted = set(days)
        found = self._bookmark.pages(_KIND, missing := wanted - self._pages.keys())
        self._pages |= {day: {row[_ID]: row for row in found.get(day, ())} for day in missing}
        return {day: self._pages[day] for day in sorted(wanted)}

    def _hold(self, row: _Row) -> Hold:
        if (hold := self._holds.get(row[_ID])) is None:
            hold = self._holds[row[_ID]] = Hold(*row[: len(_FIELDS)])
            hold.end, hold.sources = hold.end and End(*hold.end), tuple(hold.sources)
        return hold


def _queries(job_ids: Iterable[str], unnamed_times: list[Window]) -> Iterator[Query]:
    for query in held_in(ALWAYS):
        yield from (query.narrowed(one_of("job.id", ids)) for ids in batched(sorted(job_ids), VALUES_PER_QUERY))
        if unnamed_times:
            yield query.narrowed(within(few(Window.merged(unnamed_times)))).narrowed(Not(Exists("job.id")))


def _row(derived: JobsHold) -> _Row:
    """With lists for tuples, so that it equals the same row as it is read back."""
    hold, end = derived.hold, derived.hold.end
    since_ms, until_ms = derived.events.joined(Window.around((hold.time_ms, end.time_ms if end else hold.time_ms)))
    listed_until_ms = (until_ms if end else None) if {ADS, TABLES}.intersection(hold.sources) else 0
    values = (getattr(hold, name) for name in _FIELDS)
    return [*(list(each) if isinstance(each, tuple) else each for each in values), since_ms, until_ms, listed_until_ms]


def _reach(row: Sequence[Any]) -> _Reach:
    return _Reach(*row[len(_FIELDS) :])


def _summary(rows: Collection[_Row]) -> _Summary:
    starts, ends, listed = zip(*map(_reach, rows), strict=True)
    return _Summary(
        _Reach(min(starts), max(ends), None if None in listed else max(listed)),
        has_active=any(row[_END] is None for row in rows),
        unnamed_ms=sorted({row[_TIME] for row in rows if not row[_JOB]}),
    )
