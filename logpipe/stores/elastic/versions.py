"""The versions of hours, from searches alone: index statistics need a privilege, and run ahead of the refresh.

A shard numbers its writes, so the count of an hour's documents and the sum of their `_seq_no` change with each write
that a search can see. A version is a weighted sum of these figures, and a month's stamp is the sum of its hours'
versions. So the totals of an index tell whether any hour has changed, and whether all changed hours have been found.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from logpipe.parsers.times import HOUR_MS
from logpipe.stores.base import MonthVersion, Versions
from logpipe.stores.elastic import indices
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import dataset_patterns, index_name
from logpipe.stores.elastic.replies import dig
from logpipe.stores.elastic.search import SAME_COPIES, probe_reading, search_indices

_MODULUS = 2**61 - 1
_EXACT_SUMS = 2**53
_RECENT_HOURS = (2, 48)
"""How many of the newest hours are counted first, and then next, in the hope that the others have not changed."""


class _CannotTellError(Exception):
    """The server keeps no sequence numbers, or does not show what tells an index from an earlier one of its name."""


class _View(NamedTuple):
    """The totals of an index as searches see it, or of one of its shards."""

    index_name: str
    preference: str
    weight: int
    documents: int
    sequence_sum: int
    last_sequence: int

    def version(self, documents: int, sequence_sum: int) -> int:
        return (documents * self.weight + sequence_sum) * self.weight


def versions(connection: Connection, prefix: str, datasets: Sequence[str], known: Versions) -> Versions | None:
    try:
        months = _views_by_month(connection, prefix, datasets)
        return {key: _month_version(connection, views, known.get(key)) for key, views in months.items()}
    except _CannotTellError:
        return None


def _views_by_month(connection: Connection, prefix: str, datasets: Sequence[str]) -> dict[tuple[str, str], list[_View]]:
    """Each shard of several is also looked at alone, since a delete in one and a create in another can cancel out."""
    patterns = dataset_patterns(prefix, datasets)
    parts = "aliases,*.settings.index.number_of_shards,*.settings.index.history.uuid"
    listed = indices.listing(connection, patterns, parts, allow=(403,))
    if not listed:
        probe_reading(connection, prefix, datasets[0])
    settings = {name: dig(index, "settings", "index") or {} for name, index in listed.items()}
    shards = {name: int(each.get("number_of_shards", 1)) for name, each in settings.items()}
    most = max(shards.values(), default=1)
    totals = {"terms": {"field": "_index", "size": 10_000}, "aggs": {"numbers": {"stats": {"field": "_seq_no"}}}}
    months = defaultdict(list)
    for preference in [SAME_COPIES, *(f"_shards:{number}" for number in range(most) if most > 1)]:
        for bucket in _buckets(connection, patterns, preference, totals):
            name, numbers = bucket["key"], bucket["numbers"]
            uuid = dig(settings, name, "uuid")
            if not uuid or numbers["count"] != bucket["doc_count"] or numbers["sum"] >= _EXACT_SUMS:
                raise _CannotTellError
            if preference == SAME_COPIES or shards[name] > 1:
                # An index that is restored in place keeps its uuid, and gets a new history.
                identity = f"{uuid} {dig(settings, name, 'history', 'uuid')} {preference}"
                weight = int.from_bytes(blake2b(identity.encode(), digest_size=8).digest(), "big")
                view = _View(name, preference, weight, numbers["count"], int(numbers["sum"]), int(numbers["max"]))
                months[_month_of(prefix, datasets, [name, *(dig(listed, name, "aliases") or ())])].append(view)
    return months


def _month_of(prefix: str, datasets: Sequence[str], names: Sequence[str]) -> tuple[str, str]:
    """By the index's name or an alias: a lifecycle policy that shrinks an index leaves one under the old name."""
    for name in names:
        for dataset in datasets:
            if f"{name}-".startswith(start := f"{index_name(prefix, dataset)}-"):
                return dataset, name[len(start) :]
    raise _CannotTellError


def _month_version(connection: Connection, views: list[_View], known: MonthVersion | None) -> MonthVersion:
    if known:
        stamp = _text(sum(view.version(view.documents, view.sequence_sum) for view in views))
        if stamp == known.stamp:
            return known
        for recent in _RECENT_HOURS:
            if len(known.hours) > recent:
                since = sorted(known.hours)[-recent]
                older = {hour: version for hour, version in known.hours.items() if hour < since}
                guess = _stamped(older | _hours(connection, views, since))
                if guess.stamp == stamp:
                    return guess
    return _stamped(_hours(connection, views))


def _hours(connection: Connection, views: list[_View], since_ms: int | None = None) -> dict[int, str]:
    """With `since_ms`, what has come after the totals were taken is left out, so that the hours can add up to them."""
    histogram = {
        "date_histogram": {"field": "@timestamp", "fixed_interval": f"{HOUR_MS}ms", "min_doc_count": 1},
        "aggs": {"numbers": {"sum": {"field": "_seq_no"}}},
    }
    hours: Counter[int] = Counter()
    for view in views:
        ranges = {"@timestamp": {"gte": since_ms, "format": "epoch_millis"}, "_seq_no": {"lte": view.last_sequence}}
        filters = [] if since_ms is None else [{"range": {field: bounds}} for field, bounds in ranges.items()]
        for bucket in _buckets(connection, [view.index_name], view.preference, histogram, filters):
            hours[bucket["key"]] += view.version(bucket["doc_count"], int(bucket["numbers"]["value"]))
    return {hour: _text(version) for hour, version in hours.items()}


def _stamped(hours: dict[int, str]) -> MonthVersion:
    return MonthVersion(_text(sum(int(version, 16) for version in hours.values())), hours)


def _text(version: int) -> str:
    return f"{version % _MODULUS:x}"


def _buckets(
    connection: Connection,
    names: list[str],
    preference: str,
    aggregation: dict[str, Any],
    filters: Sequence[dict[str, Any]] = (),
) -> list[dict[str, Any]]:
    """The server keeps the answer of each shard until that shard changes."""
    body = {"size": 0, "query": {"bool": {"filter": filters}}, "aggs": {"groups": aggregation}}
    reply = search_indices(connection, names, body, preference, allow=(400,))
    if not reply.ok:
        raise _CannotTellError
    return dig(reply.body, "aggregations", "groups", "buckets") or []
