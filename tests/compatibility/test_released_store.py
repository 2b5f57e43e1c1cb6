"""An embedded store of format 1: it is read as it is, and packed while it is in use."""

import os
import resource
import signal
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import orjson
import pytest

from logpipe.errors import StoreBlockedError
from logpipe.parsers.times import HOUR_MS
from logpipe.schema import EVENT_DATASETS
from logpipe.stores.base import Verdict, order_of
from logpipe.stores.embedded import partition
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.stores.window import event_ms
from tests.stores.documents import apply, document, fill, hits, query, write_of


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "MOST_LOOSE", 1)
    monkeypatch.setattr("logpipe.stores.embedded.store._PAUSE_SECONDS", 0)
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "data/logpipe.store.db"


@pytest.fixture
def events(path):
    return sorted(loose_events(path), key=order_of, reverse=True)


def loose_events(path):
    with closing(sqlite3.connect(path)) as connection:
        return [
            orjson.loads(body)
            for number, dataset in connection.execute("SELECT number, dataset FROM partitions").fetchall()
            if dataset in query().datasets
            for (body,) in connection.execute(f"SELECT body FROM documents_{number}")
        ]


def assert_whole(store, events):
    assert list(store.search(query())) == events
    submits = [event["event.id"] for event in events if event.get("event.action") == "submit"]
    assert hits(store, "event.action:submit") == submits != []
    address = write_of(next(event for event in events if "job.id" in event)).address
    assert store.fetch([address])[address] in events


def test_reading_changes_nothing(path, events):
    store, before = EmbeddedStore(path), path.read_bytes()
    assert_whole(store, events)
    assert store.versions(EVENT_DATASETS, {}) is None
    assert "format 1" in store.describe()
    assert path.read_bytes() == before


def test_the_first_writer_upgrades_it_and_setup_packs_all(path, events):
    store = EmbeddedStore(path)
    store.prepare()
    versions = store.versions(query().datasets, {})
    hours = {(dataset, hour) for (dataset, _), month in versions.items() for hour in month.hours}
    assert hours == {(event["event.dataset"], event_ms(event) // HOUR_MS * HOUR_MS) for event in events}

    assert "format 2" in store.setup()[0]

    assert loose_events(path) == []
    assert_whole(store, events)
    assert store.versions(query().datasets, {}) == versions
    again = [write_of(event) for event in events if "job.id" in event]
    assert set(apply(store, again)) == {Verdict.DUPLICATE}


def test_each_write_packs_a_part(path, events):
    store, left = EmbeddedStore(path), []
    for _ in range(8):
        apply(store, [write_of(document("absent"), "delete")])
        left.append(len(loose_events(path)))
    assert 0 < left[-1] < left[0]
    assert_whole(store, events)


def test_a_kill_while_packing_loses_nothing(path, events):
    if not (child := os.fork()):
        rewrite, left = partition.Partition._rewrite_block, [3, 2, 1]
        partition.Partition._rewrite_block = lambda *given: (
            rewrite(*given) if left.pop() < 3 else os.kill(os.getpid(), signal.SIGKILL)
        )
        try:
            EmbeddedStore(path).setup()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert 0 < len(loose_events(path)) <= len(events)
    assert_whole(EmbeddedStore(path), events)
    EmbeddedStore(path).setup()
    assert_whole(EmbeddedStore(path), events)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_full_disk_loses_nothing(path, events, is_upgraded):
    store = EmbeddedStore(path)
    if is_upgraded:
        store.prepare()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (33_000 if is_upgraded else 9000, limits[1]))
    try:
        with pytest.raises(StoreBlockedError, match="disk space"):
            store.setup()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_whole(store, events)
    store.setup()
    assert_whole(store, events)


def test_a_document_that_cannot_be_packed_holds_up_no_write(path, caplog):
    store = EmbeddedStore(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        for (number,) in connection.execute("SELECT number FROM partitions").fetchall():
            connection.execute(f"UPDATE documents_{number} SET body = CAST('damaged' AS BLOB)")
    for id in "ab":
        fill(store, [document(id, {"message": "fresh"})])
    assert hits(store, "fresh") == ["b", "a"]
    assert caplog.text.count("cannot be compressed") == 1
