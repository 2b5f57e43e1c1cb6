"""Counts documents by group, as a search server would."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

from logpipe.parsers.base import Fields
from logpipe.schema import field_named
from logpipe.stores.query import Bucket, Every, Grouping, Metric, field_type, has_whole_value
from logpipe.stores.window import milliseconds

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max, "sum": operator.add}


def aggregate(documents: Iterable[Fields], group_by: Sequence[Grouping], metrics: Sequence[Metric]) -> Iterator[Bucket]:
    """Dates are compared as text, which has the same order, and only the results are converted."""
    names = [each if isinstance(each, str) else each.field for each in group_by]
    fields = [name if field_named(name) else name.removesuffix(".keyword") for name in names]
    lists = [name for name in fields if (known := field_named(name)) and known.many]
    keys = [_key_maker(each) for each in group_by]
    figures = [(at, metric.field, _COMBINE[metric.function]) for at, metric in enumerate(metrics, 1)]
    empty = [0, *(0 if metric.function == "sum" else None for metric in metrics)]
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for document in _for_each_item(documents, lists) if lists else documents:
        key = tuple(map(operator.call, keys, map(document.get, fields)))
        totals = groups.get(key) or groups.setdefault(key, empty.copy())
        totals[0] += 1
        for at, field, combine in figures:
            if (value := document.get(field)) is not None:
                totals[at] = value if totals[at] is None else combine(totals[at], value)
    return (Bucket(key, count, tuple(map(_figure, metrics, rest))) for key, (count, *rest) in groups.items())


def _for_each_item(documents: Iterable[Fields], lists: list[str]) -> Iterator[Fields]:
    """A copy of each document for each different item of its lists."""
    for document in documents:
        choices = ({item for item in document.get(name) or () if has_whole_value(item)} or [None] for name in lists)
        yield from (document | dict(zip(lists, items, strict=True)) for items in product(*choices))


def _key_maker(grouping: Grouping) -> Callable[[Any], Any]:
    is_double = isinstance(grouping, str) and field_type(grouping) == "double"

    @lru_cache(maxsize=4096)
    def key(value: Any) -> Any:
        if value is not None and isinstance(grouping, Every):
            return milliseconds(value) // grouping.interval_ms * grouping.interval_ms
        if value is not None and is_double:
            return float(value)
        return None if isinstance(value, str) and not has_whole_value(value) else value

    if isinstance(grouping, Every) and grouping.interval_ms % 60_000 == 0:  # a minute's dates then share one answer
        return lambda date: date and key(date[:16] + "Z")
    return key


def _figure(metric: Metric, value: Any) -> Any:
    return milliseconds(value) if value and field_type(metric.field) == "date" else value
