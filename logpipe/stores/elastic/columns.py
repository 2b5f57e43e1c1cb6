"""Reading a few fields from the server's columns, its doc values.

For a document's source the server has to unpack a block of many documents, which takes about ten times as long.
"""

from collections.abc import Generator, Sequence
from typing import Any

from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import ORDER_FIELDS
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.dsl import to_dsl
from logpipe.stores.elastic.replies import Reply
from logpipe.stores.elastic.search import ask, hits_of, pages
from logpipe.stores.query import AllOf, Exists, Not, Query, field_type

FIRST_PAGE = 200

_WHOLE = ".keyword"
_NO_OFFSET = -(2**63)
"""What a document that has none is sorted by."""


def select(connection: Connection, prefix: str, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
    """A text that is very long has no column, nor has `message`. A page with such a hit is read from the source."""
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

    for hits in pages(request, FIRST_PAGE):
        for hit in hits:
            yield hit.get("_source") or _document(hit, field_of)


def _document(hit: dict[str, Any], field_of: dict[str, str]) -> Fields:
    """The fields that hits are sorted by come with them anyway."""
    time_ms, offset, id_, _ = hit["sort"]
    document = {"@timestamp": iso(time_ms), "event.id": id_}
    if offset != _NO_OFFSET and offset is not None:
        document["log.offset"] = offset
    for column, values in hit.get("fields", {}).items():
        document[field_of[column]] = values[0]
    return document


def _lacks_column(text_field: str) -> dict[str, Any]:
    condition = AllOf((Exists(text_field), Not(Exists(text_field + _WHOLE))))
    return {"bool": {"filter": to_dsl(condition), "_name": text_field}}
