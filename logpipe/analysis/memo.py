"""Keeps the results of look-ups from one round of `correlate` to the next, each with the events that it rests on.

The next round then repeats only the look-ups that a changed hour or a job's new event can have affected.
"""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast

from logpipe.analysis.rows.bookmarks import Hours, packed, unpacked
from logpipe.causes.model import digest
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest
from logpipe.stores.query import FIRST, LAST, AllOf, Bucket, Condition, Equals, Grouping, Metric, OneOf, Query, Range
from logpipe.stores.window import ALWAYS, Window, event_ms, future_ms, milliseconds

_MOST_BYTES = 4 * 2**20
_MOST_IDLE_ROUNDS = 3
_KEY_DIGITS = 20
_NEVER = Window(2**62, 0)
"""The hull of no times."""


@dataclass(slots=True)
class _Result:
    """What one look-up gave, and what would change that."""

    value: str = ""
    read: dict[str, Window] = field(default_factory=dict)
    """For each dataset, the time in which no event may come or go."""
    job_ids: list[str] = field(default_factory=list)
    """Jobs that were looked up by their ids, so that a new event of any time counts."""
    idle_rounds: int = 0

    def note(self, query: Query, window: Window) -> None:
        for dataset in query.datasets:
            self.read[dataset] = self.read.get(dataset, _NEVER).joined(window)

    @property
    def worth(self) -> tuple[int, int]:
        """Rounds mostly ask what the last one did, and about the newest days."""
        return -self.idle_rounds, max((each.until_ms or 2**62 for each in self.read.values()), default=0)


class Memo:
    """Calls a look-up, or gives its earlier result. One made without `recent` keeps nothing.

    `recent` is the time about which every round asks.
    """

    def __init__(self, store: Store, recent: Window | None = None) -> None:
        self._recent = recent
        self._results: dict[str, _Result] = {}
        self._bytes = 0
        self._lock, self._current = threading.Lock(), threading.local()
        self.store = store if recent is None else cast(Store, _WatchedStore(store, self._current))

    def recall(self, look_up: Callable[..., Any], *arguments: object) -> Any:
        """The result, in which tuples may have become lists.

        `look_up` may depend only on its arguments, on the settings, on the names of hosts and sites, and on what it
        reads from `self.store` itself. It may not call `recall`.
        """
        if self._recent is None:
            return look_up(*arguments)
        key = digest(f"{look_up.__qualname__}{arguments}", _KEY_DIGITS)
        if (result := self._results.get(key)) is None:
            result = self._current.result = _Result()
            try:
                result.value = packed(look_up(*arguments))
            finally:
                self._current.result = None
            with self._lock:
                self._results[key] = result
                self._bytes += len(result.value)
                if self._bytes > 2 * _MOST_BYTES:
                    self._trim()
        result.idle_rounds = 0
        return unpacked(result.value)

    def has_any(self, query: Query, window: Window) -> bool:
        """Whether anything matches in the window, the future aside."""
        return bool(self.recall(self._any_match, query, window))

    def parts(self, window: Window, size_ms: int) -> list[Window]:
        """The window, oldest part first, cut so that new events change only its last part."""
        since_ms, until_ms = self._recent or (0, 0)
        cuts = range((since_ms or 0) // size_ms * size_ms, until_ms or 0, size_ms)
        inner = (time_ms for time_ms in cuts if window.covers(time_ms) and time_ms != window.since_ms)
        return [Window(*ends) for ends in pairwise((window.since_ms, *inner, window.until_ms))]

    def restore(self, saved: Iterable[Sequence[Any]], changed: Hours, job_ids: Collection[str]) -> None:
        """Take the results that still hold. `job_ids` are those of the events in the changed hours."""
        for key, value, read, its_ids, idle_rounds in saved:
            windows = {dataset: Window(*ends) for dataset, ends in read.items()}
            is_touched = any(changed.touch(window, (dataset,)) for dataset, window in windows.items())
            if not (is_touched or any(map(job_ids.__contains__, its_ids)) or idle_rounds >= _MOST_IDLE_ROUNDS):
                self._results[key] = _Result(value, windows, its_ids, idle_rounds + 1)

    def as_data(self) -> list[Sequence[Any]]:
        self._trim()
        return [(key, each.value, each.read, each.job_ids, each.idle_rounds) for key, each in self._results.items()]

    def _any_match(self, query: Query, window: Window) -> bool:
        return newest(self.store, query.narrowed(window.so_far().on())) is not None

    def _trim(self) -> None:
        kept, self._bytes = {}, 0
        for key, result in sorted(self._results.items(), key=lambda item: item[1].worth, reverse=True):
            if self._bytes + len(result.value) <= _MOST_BYTES:
                kept[key] = result
                self._bytes += len(result.value)
        self._results = kept


class _WatchedStore:
    """Notes on the result of the current look-up which events a query depends on."""

    def __init__(self, store: Store, current: threading.local) -> None:
        self._store = store
        self._current = current

    def search(self, query: Query, limit: int | None = None) -> Iterator[Fields]:
        return self._watched(query, self._store.search(query, limit), limit)

    def select(self, query: Query, fields: Sequence[str]) -> Iterator[Fields]:
        return self._watched(query, self._store.select(query, fields), None)

    def scan(self, query: Query) -> Iterator[Fields]:
        return self.search(query)

    def count(self, query: Query) -> int:
        if result := self._result():
            result.note(query, _times_in(query.condition))
        return self._store.count(query)

    def aggregate(self, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric] = ()) -> Iterator[Bucket]:
        groups = list(self._store.aggregate(query, group_by, metrics))
        if result := self._result():
            ids = _job_ids_in(AllOf((query.condition, *(each for each in group_by if isinstance(each, OneOf)))))
            if ids and tuple(metrics) == (FIRST, LAST):
                result.job_ids += ids
                result.note(query, _NEVER.joined(*(Window.around(each.metrics) for each in groups)))
            else:
                result.note(query, _times_in(query.condition))
        return iter(groups)

    def _result(self) -> _Result | None:
        return getattr(self._current, "result", None)

    def _watched(self, query: Query, events: Generator[Fields, None, None], limit: int | None) -> Iterator[Fields]:
        """Events come newest first, so a reader that stops early does not depend on the older ones."""
        result, first, last, count, is_whole = self._result(), None, None, 0, False
        try:
            with closing(events):
                for last in events:
                    first, count = first or last, count + 1
                    yield last
            is_whole = count != limit
        finally:
            if result and (ids := _job_ids_in(query.condition)):
                result.job_ids += ids
                result.note(query, Window(event_ms(last), event_ms(first) + 1) if first and last else _NEVER)
            elif result:
                asked = _times_in(query.condition)
                result.note(query, asked if is_whole or not last else Window(event_ms(last), asked.until_ms))


def _required(condition: Condition) -> Iterator[Condition]:
    """Conditions that every match meets."""
    if isinstance(condition, AllOf):
        for part in condition.conditions:
            yield from _required(part)
    else:
        yield condition


def _times_in(condition: Condition) -> Window:
    """An end that has not come yet was most likely meant to leave out the future, and moves with the clock."""
    since_ms, until_ms = ALWAYS
    for each in _required(condition):
        if isinstance(each, Range) and each.field == "@timestamp":
            if each.low is not None:
                since_ms = max(since_ms or 0, milliseconds(str(each.low)))
            if each.high is not None and (high_ms := milliseconds(str(each.high)) + each.include_high) < future_ms(0):
                until_ms = min(until_ms or high_ms, high_ms)
    return Window(since_ms, until_ms)


def _job_ids_in(condition: Condition) -> list[str]:
    for each in _required(condition):
        if isinstance(each, OneOf | Equals) and each.field == "job.id":
            return [str(value) for value in (each.values if isinstance(each, OneOf) else (each.value,))]
    return []
