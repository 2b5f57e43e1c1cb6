"""Deleting old months, and the record of how far that has gone.

The record is an empty index with an alias for each dataset and first month kept. The set-up role may add an alias,
though it may write no document. Aliases are only ever added, so two runs at once cannot move the record back.
"""

import re
from collections.abc import Iterator

from logpipe.errors import StoreBlockedError
from logpipe.stores.base import MONTH, Verdict, Write, start_of_month
from logpipe.stores.elastic import bulk, indices
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import index_name, path_of
from logpipe.stores.elastic.replies import Reply, dig
from logpipe.stores.elastic.search import hits_of
from logpipe.stores.elastic.templates import component_template
from logpipe.stores.months import OTHER

_RECORD = "logpipe.expired"
_DATASET = r"[a-z0-9_]+\.[a-z0-9_.]+"
_PAGE = 2000


def expire(connection: Connection, prefix: str, dataset: str, first_kept: str) -> int:
    """Return how many months were deleted."""
    if not re.fullmatch(_DATASET, dataset):
        return 0
    monthly = re.compile(f"{re.escape(index_name(prefix, dataset))}-({MONTH.pattern})")
    names = indices.listing(connection, [index_name(prefix, dataset, "*")], "mappings._meta")
    ended = sorted(name for name in names if (match := monthly.fullmatch(name)) and match[1] < first_kept)
    _record(connection, prefix, dataset, first_kept, ended)
    for name in ended:
        connection.request(f"delete index {name}", "DELETE", path_of([name]), allow={404})
    months = {name.rpartition("-")[2] for name in ended}
    if index_name(prefix, dataset, OTHER) in names:
        months.update(_expire_other(connection, prefix, dataset, first_kept))
    return len(months)


def first_kept(connection: Connection, prefix: str) -> dict[str, str]:
    name = index_name(prefix, _RECORD)
    reply = connection.request("read what has expired", "GET", path_of([name]), allow={403, 404})
    alias = re.compile(f"{re.escape(name)}-({_DATASET})-({MONTH.pattern})")
    matches = map(alias.fullmatch, sorted(dig(reply.body, name, "aliases") or ()))
    return {match[1]: match[2] for match in matches if match}


def _expire_other(connection: Connection, prefix: str, dataset: str, first_kept: str) -> Iterator[str]:
    """Yield the month of each document that is deleted. Not every server has `_delete_by_query`."""
    name = index_name(prefix, dataset, OTHER)
    path = f"{path_of([name])}/_search?allow_partial_search_results=false"
    old = {"range": {"@timestamp": {"lt": start_of_month(first_kept)}}}
    while True:
        indices.refresh(connection, [name])
        reply = connection.request(f"expire from {name}", "POST", path, {"query": old, "size": _PAGE, "_source": False})
        deletes = [Write("delete", dataset, OTHER, hit["_id"], b"") for hit in hits_of(reply)]
        if not deletes:
            return
        for write, outcome in zip(deletes, bulk.send(connection, prefix, deletes), strict=True):
            if outcome.verdict is not Verdict.STORED:
                raise StoreBlockedError(f"cannot expire from {name}: {outcome.reason}")
            yield write.id.partition(":")[0]


def _record(connection: Connection, prefix: str, dataset: str, first_kept: str, ended: list[str]) -> None:
    name = index_name(prefix, _RECORD)

    def create() -> Reply:
        body = component_template(prefix).body["template"]
        return indices.put_with_replicas(connection, f"create index {name}", path_of([name]), body, {400})

    reply = create()
    for doomed in ended:
        # A cluster at its shard limit needs expiry most, and a closed index does not count toward the limit.
        if dig(reply.body, "error", "type") == "validation_exception":
            connection.request(f"close index {doomed}", "POST", f"{path_of([doomed])}/_close", allow={404})
            reply = create()
    if not reply.ok and dig(reply.body, "error", "type") != "resource_already_exists_exception":
        if ended:
            raise StoreBlockedError(f"cannot create index {name}, which records what has expired ({reply.reason})")
        return
    connection.request("record what expires", "PUT", f"{path_of([name])}/_alias/{name}-{dataset}-{first_kept}")
