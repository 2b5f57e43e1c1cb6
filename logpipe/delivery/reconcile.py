"""Makes the stored rows of a derived dataset equal to a new computation, and writes only those that differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import orjson

from logpipe.delivery.bulk import write_all
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store, Write, month_of
from logpipe.stores.query import AllOf, Condition, Query
from logpipe.stores.window import ALWAYS, Window


@dataclass
class Changes:
    """Counts what `reconcile` did to one dataset."""

    dataset: str
    written: int = 0
    unchanged: int = 0
    deleted: int = 0


def reconcile(
    store: Store,
    dataset: str,
    rows: Iterable[Fields],
    window: Window | Condition = ALWAYS,
    *,
    monthly: bool,
    keep_others: bool = False,
) -> Changes:
    """Make the stored rows of `dataset` within `window` equal to `rows`, and return once they can be found.

    Each row has its natural key as `event.id`, and an `@timestamp` within the window. `rows` is read once, as a stream.
    Stale rows go last, so a run that is cut short leaves too many rows and never too few. `keep_others` deletes
    nothing, for a dataset to which others add meanwhile.
    """
    changes, times = Changes(dataset), window.on() if isinstance(window, Window) else window

    def key(row: Fields) -> tuple[str, str]:
        return month_of(row["@timestamp"]) if monthly else "", row["event.id"]

    stored = {key(row): hash(_body(row)) for row in store.search(Query((dataset,), times))}

    def overwrites() -> Iterator[Write]:
        for row in rows:
            body = _body(row | {"event.dataset": dataset})
            if stored.pop(key(row), None) == hash(body):
                changes.unchanged += 1
            else:
                yield Write("index", dataset, *key(row), body)

    changes.written = write_all(store, overwrites())
    if not keep_others:
        changes.deleted = write_all(store, (Write("delete", dataset, *stale, b"") for stale in stored))
    return changes


def with_unchanged(store: Store, changes: Changes) -> Changes:
    """Count as unchanged all the rows that were not written, also those that were not looked at."""
    return replace(changes, unchanged=store.count(Query((changes.dataset,), AllOf())) - changes.written)


def _body(row: Fields) -> bytes:
    return orjson.dumps(row, option=orjson.OPT_SORT_KEYS)
