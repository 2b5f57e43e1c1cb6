"""Shorthands for the tests of the search-server store."""

import base64

import orjson

from logpipe.config.tables import ServerConfig
from logpipe.stores.base import Verdict, Write
from logpipe.stores.elastic.store import ElasticStore
from logpipe.stores.query import AllOf, Query

DATASET = "logpipe.unparsed"
EVERYTHING = Query((DATASET,), AllOf())


def connect(urls, prefix="logpipe", **settings):
    return ElasticStore(ServerConfig(url=(urls,) if isinstance(urls, str) else urls, **settings), prefix)


def prepared(url, prefix, **settings):
    store = connect(url, prefix, **settings)
    assert store.prepare() == []
    return store


def event(event_id, fields=None, *, action="create", dataset=DATASET, month="2026.03"):
    time = f"{(month or '2026.03').replace('.', '-')}-10T09:00:00.000Z"
    document = {"@timestamp": time, "event.dataset": dataset, "event.id": event_id, **(fields or {})}
    return Write(action, dataset, month, event_id, b"" if action == "delete" else orjson.dumps(document))


def index_of(prefix, month="2026.03"):
    return f"{prefix}-{DATASET}-{month}"


def verdicts(outcomes):
    return [outcome.verdict for outcome in outcomes]


def store_all(store, writes):
    assert store.write(writes) == [(Verdict.STORED, "")] * len(writes)
    store.refresh()


def found(store, query=EVERYTHING, limit=None):
    store.refresh()
    return [hit["event.id"] for hit in store.search(query, limit)]


def basic(username, password):
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
