"""Has the server count documents by group, a page of groups at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.replies import dig
from logpipe.stores.elastic.search import ask
from logpipe.stores.query import Bucket, Every, Grouping, Metric, OneOf, Query, field_type

MAX_BUCKETS = 60_000
"""Servers refuse a reply with over 65,535."""
_MAX_PAGE = 10_000


def aggregate(
    connection: Connection, prefix: str, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric]
) -> Iterator[Bucket]:
    """A `OneOf` is counted within each group. As a source of groups, the server would first number all its values."""
    among = next((each for each in group_by if isinstance(each, OneOf)), None)
    sources = [{str(at): _source(each)} for at, each in enumerate(group_by) if not isinstance(each, OneOf)]
    inner: dict[str, Any] = {f"m{at}": {each.function: {"field": each.field}} for at, each in enumerate(metrics)}
    size = _MAX_PAGE
    if among:
        query, size = query.narrowed(among), max(MAX_BUCKETS // (len(among.values) + 1), 1)
        terms = {"field": among.field, "size": max(len(among.values), 1), "execution_hint": "map"}
        inner = {"members": {"terms": terms, "aggs": inner}}
    page: dict[str, Any] = {"size": min(size, MAX_BUCKETS), "sources": sources}
    while True:
        reply = ask(connection, prefix, query, {"size": 0, "aggs": {"groups": {"composite": page, "aggs": inner}}})
        groups = dig(reply.body, "aggregations", "groups") or {"buckets": []}
        for group in groups["buckets"]:
            key = tuple(group["key"][str(at)] for at in range(len(sources)))
            for counted in group["members"]["buckets"] if among else [group]:
                figures = tuple(_figure(each, counted[f"m{at}"]["value"]) for at, each in enumerate(metrics))
                yield Bucket((*key, counted["key"]) if among else key, counted["doc_count"], figures)
        if len(groups["buckets"]) < page["size"]:
            return
        page["after"] = groups["after_key"]


def _source(grouping: str | Every) -> dict[str, Any]:
    if isinstance(grouping, Every):
        interval = f"{grouping.interval_ms}ms"
        return {"date_histogram": {"field": grouping.field, "fixed_interval": interval, "missing_bucket": True}}
    return {"terms": {"field": grouping, "missing_bucket": True}}


def _figure(metric: Metric, value: float | None) -> float | None:
    return value if value is None or field_type(metric.field) == "double" else round(value)
