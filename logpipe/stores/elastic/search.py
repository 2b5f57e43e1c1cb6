"""Reads from the server: whole documents, a few fields of them, counts, and documents by their ids.

A search gives its whole answer or raises an error, and never a part.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any

from logpipe.errors import StoreBlockedError, StoreUnavailableError
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.schema import FIELDS
from logpipe.stores.base import ORDER_FIELDS, Address
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.dsl import to_dsl
from logpipe.stores.elastic.names import dataset_patterns, index_name, index_patterns, path_of
from logpipe.stores.elastic.replies import Reply, dig, reason_of
from logpipe.stores.lookups import batched
from logpipe.stores.query import AllOf, Exists, Not, OneOf, Query, field_type

FIRST_PAGE = 50
MAX_PAGE = 5000
PAGE_BYTES = 4_000_000

SAME_COPIES = "logpipe"
"""Searches with one preference go to one copy of each shard, so none sees less than an earlier one has seen."""

_PAGE_GROWTH = 8
"""A caller that wants more than one page may still want only a few."""

_LONGEST_PATH = 3500
"""A server refuses a request line of over 4,096 bytes."""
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

_FIRST_PAGE_OF_COLUMNS = 200

_WHOLE = ".keyword"
_LISTS = frozenset(name for name, field in FIELDS.items() if field.many)
_NO_OFFSET = -(2**63)
"""What a document that has none is sorted by."""

REQUEST_DOCUMENTS = 500

_MGET_PATH = "/_mget?filter_path=error,docs._id,docs.found,docs._source,docs.error.type"
_NO_ANSWER = (200, 400, 403, 404, 405, 413)
"""With these, a reply that lists no documents says nothing about them, and writing may work all the same."""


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
    patterns = dataset_patterns(prefix, query.datasets)
    if len(path_of(patterns)) > _LONGEST_PATH:
        patterns, query = index_patterns(prefix), query.narrowed(OneOf("event.dataset", query.datasets))
    body = {"query": {"bool": {"filter": to_dsl(query.condition), "should": named}}, **options}
    reply = search_indices(connection, patterns, body)
    if dig(reply.body, "_shards", "total") == 0:
        probe_reading(connection, prefix, query.datasets[0])
    return reply


def search_indices(
    connection: Connection,
    names: Sequence[str],
    body: dict[str, Any],
    preference: str = SAME_COPIES,
    allow: tuple[int, ...] = (),
) -> Reply:
    reply = _request(connection, f"{path_of(names)}/_search?preference={preference}&{_OPTIONS}", body, allow)
    total, successful = (dig(reply.body, "_shards", key) for key in ("total", "successful"))
    if dig(reply.body, "timed_out"):
        raise StoreUnavailableError(f"the search timed out on {reply.url} with part of the result; narrow it")
    if successful != total:
        failures = dig(reply.body, "_shards", "failures") or [None]
        raise StoreUnavailableError(
            f"only {successful} of {total} shards on {reply.url} answered the search "
            f"({reason_of(dig(failures[0], 'reason'))}); check the cluster's health"
        )
    return reply


def select(connection: Connection, prefix: str, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
    """Read a few fields from the server's columns, its doc values, which is about ten times as fast as the source.

    A very long text has no column, nor has `message`. A page with such a hit is read from the source after all.
    """
    wanted = [field for field in dict.fromkeys(fields) if field not in ORDER_FIELDS]
    texts = [field for field in wanted if field_type(field) == "text"]
    field_of = {field + _WHOLE if field in texts else field: field for field in wanted}
    from_columns = {"stored_fields": "_none_", "docvalue_fields": list(field_of)}
    lacks_column = [_lacks_column(field) for field in texts]

    def request(options: dict[str, Any]) -> Reply:
        reply = ask(connection, prefix, query, options | from_columns, lacks_column)
        if any("matched_queries" in hit for hit in hits_of(reply)):
            return ask(connection, prefix, query, options | {"_source": [*ORDER_FIELDS, *wanted]})
        return reply

    for hits in pages(request, _FIRST_PAGE_OF_COLUMNS):
        for hit in hits:
            yield hit.get("_source") or _document(hit, field_of)


def _document(hit: dict[str, Any], field_of: dict[str, str]) -> Fields:
    """The fields that hits are sorted by come with them anyway."""
    time_ms, offset, id_, _ = hit["sort"]
    document = {"@timestamp": iso(time_ms), "event.id": id_}
    if offset != _NO_OFFSET and offset is not None:
        document["log.offset"] = offset
    for column, values in hit.get("fields", {}).items():
        document[field_of[column]] = values if column in _LISTS else values[0]
    return document


def _lacks_column(text_field: str) -> dict[str, Any]:
    condition = AllOf((Exists(text_field), Not(Exists(text_field + _WHOLE))))
    return {"bool": {"filter": to_dsl(condition), "_name": text_field}}


def mget(connection: Connection, prefix: str, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
    """Fetch documents by their ids, as they are now. One that the server cannot answer for is left out."""
    found: dict[Address, Fields | None] = {}
    for chunk in batched(addresses, REQUEST_DOCUMENTS):
        wanted = [{"_index": index_name(prefix, dataset, month), "_id": id_} for dataset, month, id_ in chunk]
        answers = dig(
            connection.request("fetch documents", "POST", _MGET_PATH, {"docs": wanted}, _NO_ANSWER).body, "docs"
        )
        if not isinstance(answers, list) or [dig(each, "_id") for each in answers] != [each.id for each in chunk]:
            continue
        for address, answer in zip(chunk, answers, strict=True):
            if isinstance(source := answer.get("_source"), dict):
                found[address] = source
            elif answer.get("found") is False or dig(answer, "error", "type") == "index_not_found_exception":
                found[address] = None
    return found
