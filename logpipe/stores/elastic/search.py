"""Searching and counting. An answer is whole or it is an error."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any

from logpipe.errors import StoreBlockedError, StoreUnavailableError
from logpipe.parsers.base import Fields
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.dsl import to_dsl
from logpipe.stores.elastic.names import dataset_patterns, index_name, path_of
from logpipe.stores.elastic.replies import Reply, dig, reason_of
from logpipe.stores.query import Query

FIRST_PAGE = 50
MAX_PAGE = 5000
PAGE_BYTES = 4_000_000

_PAGE_GROWTH = 8
"""A caller that wants more than one page may still want only a few."""

_OPTIONS = (
    "ignore_unavailable=true&allow_partial_search_results=false"
    "&filter_path=error,timed_out,_shards,hits.total,hits.hits._source,hits.hits.sort,"
    "hits.hits.fields,hits.hits.matched_queries,aggregations"
)
# The index comes last because an id is unique within one index only, and paging skips documents that tie.
_ORDER = [
    {"@timestamp": {"order": "desc", "unmapped_type": "date"}},
    {"log.offset": {"order": "desc", "unmapped_type": "long"}},
    {"event.id": {"order": "desc", "unmapped_type": "keyword"}},
    {"_index": {"order": "desc"}},
]


def search(connection: Connection, prefix: str, query: Query, limit: int | None) -> Generator[Fields, None, None]:
    for hits in pages(partial(ask, connection, prefix, query), FIRST_PAGE, limit):
        yield from (hit["_source"] for hit in hits)


def pages(
    request: Callable[[dict[str, Any]], Reply], size: int, limit: int | None = None
) -> Iterator[list[dict[str, Any]]]:
    """The hits, newest first. `request` is given the options of each page, of which the first has that size."""
    options: dict[str, Any] = {"sort": _ORDER, "track_total_hits": False}
    found = 0
    while limit is None or found < limit:
        size = size if limit is None else min(size, limit - found)
        reply = request(options | {"size": size})
        hits = hits_of(reply)
        yield hits
        if len(hits) < size:
            return
        found += size
        options["search_after"] = hits[-1]["sort"]
        # Documents range from bytes to megabytes, so the next page is sized by this one.
        size = max(1, min(MAX_PAGE, size * _PAGE_GROWTH, size * PAGE_BYTES // reply.size))


def hits_of(reply: Reply) -> list[dict[str, Any]]:
    return dig(reply.body, "hits", "hits") or []


def count(connection: Connection, prefix: str, query: Query) -> int:
    reply = ask(connection, prefix, query, {"size": 0, "track_total_hits": True})
    return int(dig(reply.body, "hits", "total", "value") or 0)


def probe_reading(connection: Connection, prefix: str, dataset: str, allow: tuple[int, ...] = ()) -> Reply:
    """Elasticsearch leaves out what the caller may not read without a word, unless an index is named outright."""
    path = path_of([index_name(prefix, dataset)])
    return _request(connection, f"{path}/_search", {"size": 0}, allow=(400, 404, *allow))


def _request(connection: Connection, path: str, body: dict[str, Any], allow: tuple[int, ...] = ()) -> Reply:
    reply = connection.request("search", "POST", path, body, allow)
    if reply.ok and dig(reply.body, "_shards", "total") is None:
        raise StoreBlockedError(f"cannot search: the reply of {reply.url} holds no search result; check the URL")
    return reply


def ask(
    connection: Connection, prefix: str, query: Query, options: dict[str, Any], named: Sequence[dict[str, Any]] = ()
) -> Reply:
    """`named` are queries that choose nothing: each hit says which of them it matches."""
    path = f"{path_of(dataset_patterns(prefix, query.datasets))}/_search?{_OPTIONS}"
    reply = _request(
        connection, path, {"query": {"bool": {"filter": to_dsl(query.condition), "should": named}}, **options}
    )
    total, successful = (dig(reply.body, "_shards", key) for key in ("total", "successful"))
    if dig(reply.body, "timed_out"):
        raise StoreUnavailableError(f"the search timed out on {reply.url} with part of the result; narrow it")
    if successful != total:
        failures = dig(reply.body, "_shards", "failures") or [None]
        raise StoreUnavailableError(
            f"only {successful} of {total} shards on {reply.url} answered the search "
            f"({reason_of(dig(failures[0], 'reason'))}); check the cluster's health"
        )
    if total == 0:
        probe_reading(connection, prefix, query.datasets[0])
    return reply
