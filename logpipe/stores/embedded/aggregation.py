"""Counts documents by group, as a search server would."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from logpipe.stores.embedded.blocks import TIME
from logpipe.stores.embedded.matching import stored_name
from logpipe.stores.embedded.reading import Hits
from logpipe.stores.query import Bucket, Every, Grouping, Metric, field_type, has_whole_value
from logpipe.stores.window import milliseconds

_Totals = list[Any]
"""A group's count, and then its value for each metric."""


def aggregate(found: Iterable[Hits], group_by: Sequence[Grouping], metrics: Sequence[Metric]) -> Iterator[Bucket]:
    """It goes through one column at a time, and looks closely at a key only once."""
    match group_by:
        case [Every(interval_ms, "@timestamp")] if not metrics:
            return _histogram(found, interval_ms)
    empty = [0, *(0 if metric.function == "sum" else None for metric in metrics)]
    groups: dict[tuple[Any, ...], _Totals] = defaultdict(empty.copy)
    for hits in found:
        each_total = list(map(groups.__getitem__, zip(*(_keys(hits, each) for each in group_by), strict=True)))
        for totals in each_total:
            totals[0] += 1
        for at, metric in enumerate(metrics, 1):
            _gather(metric.function, at, zip(each_total, _values(hits, metric.field), strict=True))
    for key in [key for key in groups if not all(map(_is_plain, key))]:
        totals = groups.pop(key)
        for plain_key in product(*map(_plain_values, key)):
            _merge(groups[plain_key], totals, metrics)
    doubles = [isinstance(each, str) and field_type(each) == "double" for each in group_by]
    return (
        Bucket(tuple(map(_as_double, key, doubles)) if any(doubles) else key, totals[0], tuple(totals[1:]))
        for key, totals in groups.items()
    )


def _histogram(found: Iterable[Hits], interval_ms: int) -> Iterator[Bucket]:
    counts: Counter[int] = Counter()
    for hits in found:
        counts.update(hits.counts_every(interval_ms))
    return (Bucket((start_ms,), documents, ()) for start_ms, documents in counts.items())


def _keys(hits: Hits, grouping: Grouping) -> list[Any]:
    if isinstance(grouping, Every):
        interval_ms = grouping.interval_ms
        return [time_ms and time_ms - time_ms % interval_ms for time_ms in _values(hits, grouping.field)]
    return hits.values(stored_name(grouping if isinstance(grouping, str) else grouping.field))


def _values(hits: Hits, field: str) -> list[Any]:
    """With dates in milliseconds."""
    if field == "@timestamp":
        return hits.values(TIME)
    values = hits.values(field)
    return [date and milliseconds(date) for date in values] if field_type(field) == "date" else values


def _gather(function: str, at: int, pairs: Iterable[tuple[_Totals, Any]]) -> None:
    """Spelt out, since a call of `min` or `max` for each document would take longer than all the rest."""
    if function == "sum":
        for totals, value in pairs:
            totals[at] += value or 0
        return
    is_better = operator.lt if function == "min" else operator.gt
    for totals, value in pairs:
        if value is not None and (totals[at] is None or is_better(value, totals[at])):
            totals[at] = value


def _is_plain(value: Any) -> bool:
    return has_whole_value(value) if type(value) is str else type(value) is not tuple


def _plain_values(value: Any) -> Iterable[Any]:
    """A list counts once under each different item, and a keyword that is too long as absent."""
    items = value if type(value) is tuple else (value,)
    return {item for item in items if item is not None and _is_plain(item)} or (None,)


def _merge(totals: _Totals, other: _Totals, metrics: Sequence[Metric]) -> None:
    totals[0] += other[0]
    for at, metric in enumerate(metrics, 1):
        _gather(metric.function, at, [(totals, other[at])])


def _as_double(value: Any, is_double: bool) -> Any:
    return float(value) if is_double and value is not None else value
