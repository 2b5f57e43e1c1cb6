"""Small questions to a store."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from logpipe.parsers.base import Fields
from logpipe.parsers.times import HOUR_MS
from logpipe.stores.base import Store
from logpipe.stores.query import FIRST, AllOf, AnyOf, Condition, Equals, Every, Exists, Not, OneOf, Query
from logpipe.stores.window import Window, credible, event_ms

T = TypeVar("T")
R = TypeVar("R")

VALUES_PER_QUERY = 500
"""Both stores look up this many alternatives in their index."""
_PAGE = 50
_READERS = 3


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def side_by_side(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. While the store finds the events for one item, Python works on those of another."""
    with ThreadPoolExecutor(_READERS) as threads:
        return list(threads.map(read, items))


def where(datasets: tuple[str, ...], *conditions: Condition) -> Query:
    return Query(datasets, AllOf(conditions))


def one_of(field: str, values: Iterable[str]) -> Condition:
    return OneOf(field, wanted) if (wanted := tuple(values)) else AnyOf()


def newest(store: Store, query: Query) -> Fields | None:
    found = list(store.search(query, 1))
    return found[0] if found else None


def recorded_span(store: Store, query: Query, likely_first_ms: int | None = None) -> tuple[int, int]:
    """From the first match to the last, of those whose time can be true. It reads only a few of them."""
    events = query.narrowed(credible().on())
    latest = newest(store, events) or newest(store, query)
    last_ms = event_ms(latest) if latest else 0
    empty_until_ms, first_ms = 0, last_ms
    guesses = [] if likely_first_ms is None else [likely_first_ms, likely_first_ms + 1]
    while first_ms - empty_until_ms > HOUR_MS:
        until_ms = guesses.pop() if guesses else (empty_until_ms + first_ms) // 2
        if earlier := newest(store, events.narrowed(Window(until_ms=until_ms).on())):
            first_ms = min(first_ms, event_ms(earlier))
        else:
            empty_until_ms = max(empty_until_ms, until_ms)
    if empty_until_ms < first_ms:
        groups = store.aggregate(events.narrowed(Window(empty_until_ms, first_ms).on()), (Every(HOUR_MS),), (FIRST,))
        first_ms = min((each.metrics[0] for each in groups), default=first_ms)
    return first_ms, last_ms


def distinct_values(store: Store, query: Query, field: str, at_most: int) -> list[str]:
    """Some of the values that a keyword has. Each costs one small search, however many documents bear it."""
    values: list[str] = []
    while len(values) < at_most:
        found = newest(store, where(query.datasets, query.condition, Exists(field), Not(one_of(field, values))))
        if found is None:
            break
        values.append(found[field])
    return values


def having(field: str, value: str | None) -> Condition:
    return Not(Exists(field)) if value is None else Equals(field, value)


def other_than(field: str, values: Collection[str | None]) -> Condition:
    """None stands for the lack of a value."""
    return AllOf((Not(one_of(field, filter(None, values))), Exists(field) if None in values else AllOf()))


def newest_of_each(store: Store, query: Query, field: str, *more_fields: str) -> Iterator[Fields]:
    """The newest document for each combination of these keywords' values, absence included. Few others are fetched."""
    seen: set[str | None] = set()
    while True:
        page = list(store.search(where(query.datasets, query.condition, other_than(field, seen)), _PAGE))
        known = len(seen)
        for document in page:
            if (value := document.get(field)) not in seen:
                seen.add(value)
                narrowed = where(query.datasets, query.condition, having(field, value))
                yield from newest_of_each(store, narrowed, *more_fields) if more_fields else [document]
        if len(page) < _PAGE or len(seen) == known:
            return
