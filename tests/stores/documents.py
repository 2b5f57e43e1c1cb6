"""Builds documents and asks a store for them."""

from datetime import UTC

import orjson

from logpipe.parsers.times import iso
from logpipe.stores.base import Verdict, Write
from logpipe.stores.lucene.parser import parse_query

DATASET = "htcondor.userlog"
NINE_MS = 1_773_133_200_000
"""2026-03-10T09:00:00Z"""


def document(id, fields=(), at=NINE_MS):
    return {"@timestamp": iso(at), "event.dataset": DATASET, "event.id": id, **dict(fields)}


def write_of(document, action="create", month=None):
    month = document["@timestamp"][:7].replace("-", ".") if month is None else month
    body = b"" if action == "delete" else orjson.dumps(document)
    return Write(action, document["event.dataset"], month, document["event.id"], body)


def apply(store, writes):
    verdicts = [outcome.verdict for outcome in store.write(writes)]
    store.refresh()
    return verdicts


def fill(store, documents):
    assert set(apply(store, [write_of(one) for one in documents])) == {Verdict.STORED}


def query(text="", **options):
    return parse_query(text, **{"zone": UTC, "now_ms": NINE_MS + 86_400_000, **options})


def hits(store, asked="", **options):
    """The ids that a query or its text finds, in order. The count has to agree."""
    asked = query(asked, **options) if isinstance(asked, str) else asked
    ids = [hit["event.id"] for hit in store.search(asked)]
    assert store.count(asked) == len(ids)
    return ids
