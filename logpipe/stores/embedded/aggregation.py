"""Counts documents by group, as a search server would."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from logpipe.parsers.base import Fields
from logpipe.stores.query import Bucket, Every, Grouping, Metric, field_type, has_whole_value
from logpipe.stores.window import milliseconds

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max, "sum": operator.add}


def aggregate(documents: Iterable[Fields], group_by: Sequence[Grouping], metrics: Sequence[Metric]) -> Iterator[Bucket]:
    """Dates are compared as text, which has the same order, and only the results are converted."""
    fields = [each if isinstance(each, str) else each.field for each in group_by]
    keys = [_key_maker(each) for each in group_by]
    figures = [(at, metric.field, _COMBINE[metric.function]) for at, metric in enumerate(metrics, 1)]
    empty = [0, *(0 if metric.function == "sum" else None for metric in metrics)]
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for document in documents:
        key = tuple(map(operator.call, keys, map(document.get, fields)))
        totals = groups.get(key) or groups.setdefault(key, empty.copy())
        totals[0] += 1
        for at, field, combine in figures:
            if (value := document.get(field)) is not None:
                totals[at] = value if totals[at] is None else combine(totals[at], value)
    return (Bucket(key, count, tuple(map(_figure, metrics, rest))) for key, (count, *rest) in groups.items())


def _key_maker(grouping: Grouping) -> Callable[[Any], Any]:
    @lru_cache(maxsize=4096)
    def key(value: Any) -> Any:
        if value is not None and isinstance(grouping, Every):
            return milliseconds(value) // grouping.interval_ms * grouping.interval_ms
        return None if isinstance(value, str) and not has_whole_value(value) else value

    return key


def _figure(metric: Metric, value: Any) -> Any:
    return milliseconds(value) if value and field_type(metric.field) == "date" else value
