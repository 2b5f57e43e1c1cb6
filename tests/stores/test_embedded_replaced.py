"""The embedded store's file is deleted or restored while it is in use."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from logpipe.errors import StoreUnavailableError
from logpipe.stores.embedded import writing
from logpipe.stores.embedded.store import EmbeddedStore
from tests.stores.documents import document, fill, hits, query, write_of

EXCHANGES = {
    "deleted": (lambda backup, path: path.unlink(), []),
    "emptied": (lambda backup, path: path.write_bytes(b""), []),
    "moved over": (lambda backup, path: backup.rename(path), ["old"]),
    "copied over": (shutil.copy2, ["old"]),
}
exchanges = pytest.mark.parametrize(("exchange", "kept"), EXCHANGES.values(), ids=EXCHANGES)
LOST = [document(f"lost{number}", {"message": f"word{number} " * 50}) for number in range(300)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup.db"


@pytest.fixture
def embedded(path, backup):
    store = EmbeddedStore(path)
    fill(store, [document("old")])
    shutil.copy2(path, backup)
    fill(store, LOST)
    return store


def assert_holds(path, ids):
    assert hits(EmbeddedStore(path)) == ids
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@exchanges
def test_between_writes(embedded, path, backup, exchange, kept):
    exchange(backup, path)
    found = embedded.fetch([write_of(one).address for one in (document("old"), LOST[0])])
    assert list(found.values()) == [document("old") if kept else None, None]
    assert embedded.expired() == {}
    fill(embedded, [document("new")])
    assert_holds(path, [*kept, "new"])


@exchanges
def test_during_a_write(embedded, path, backup, exchange, kept, monkeypatch):
    def apply_and_exchange(*arguments):
        monkeypatch.undo()
        outcomes = writing.apply(*arguments)
        exchange(backup, path)
        return outcomes

    monkeypatch.setattr(writing, "apply", apply_and_exchange)
    fill(embedded, [document("new")])
    assert_holds(path, [*kept, "new"])


def test_a_log_that_a_search_held_up_is_emptied_by_the_next_fetch(embedded, path):
    log = path.with_name("store.db-wal")
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as reader:
        reader.executescript("BEGIN; SELECT * FROM partitions")
        fill(embedded, [document("new")])
        assert log.stat().st_size
        reader.rollback()
        embedded.fetch([])
        assert not log.stat().st_size


def test_a_copy_that_is_under_way_is_waited_for(embedded, path, monkeypatch):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    monkeypatch.setattr(time, "sleep", lambda _: path.write_bytes(whole))
    with pytest.raises(StoreUnavailableError, match="being replaced"):
        fill(embedded, [document("new")])
    fill(embedded, [document("new")])
    assert embedded.count(query()) == len(LOST) + 2
