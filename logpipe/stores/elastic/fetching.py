"""Documents by their ids, in real time."""

from collections.abc import Sequence

from logpipe.parsers.base import Fields
from logpipe.stores.base import Address
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import index_name
from logpipe.stores.elastic.replies import dig

REQUEST_DOCUMENTS = 500

_PATH = "/_mget?filter_path=error,docs._id,docs.found,docs._source,docs.error.type"
_NO_ANSWER = (200, 400, 403, 404, 405, 413)
"""With these, a reply that lists no documents says nothing about them, and writing may work all the same."""


def mget(connection: Connection, prefix: str, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
    found: dict[Address, Fields | None] = {}
    for start in range(0, len(addresses), REQUEST_DOCUMENTS):
        chunk = addresses[start : start + REQUEST_DOCUMENTS]
        wanted = [{"_index": index_name(prefix, dataset, month), "_id": id_} for dataset, month, id_ in chunk]
        answers = dig(connection.request("fetch documents", "POST", _PATH, {"docs": wanted}, _NO_ANSWER).body, "docs")
        if not isinstance(answers, list) or [dig(each, "_id") for each in answers] != [each.id for each in chunk]:
            continue
        for address, answer in zip(chunk, answers, strict=True):
            if isinstance(source := answer.get("_source"), dict):
                found[address] = source
            elif answer.get("found") is False or dig(answer, "error", "type") == "index_not_found_exception":
                found[address] = None
    return found
