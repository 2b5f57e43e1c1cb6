"""What only the embedded store does: its file, its format, and other processes."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from logpipe.errors import DataDirError, StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.stores.base import Verdict
from logpipe.stores.embedded import blocks, database, terms, writing
from logpipe.stores.embedded.planning import EVERYTHING, plan
from logpipe.stores.embedded.store import EmbeddedStore
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, hits, query, write_of

WRITER = """
import itertools, sys
from pathlib import Path
from logpipe.stores.embedded.store import EmbeddedStore
from tests.stores.documents import document, fill

store = EmbeddedStore(Path(sys.argv[1]))
for batch in itertools.count():
    fill(store, [document(f"{batch}-{number}", {"message": "word"}) for number in range(100)])
    print(batch, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name" / "store.db"


@pytest.fixture
def embedded(path):
    with closing(EmbeddedStore(path)) as store:
        yield store


def many(count):
    return [document(f"{number:05}", {"message": f"word {number} " * 20}) for number in range(count)]


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def test_a_store_that_is_not_there_says_so_and_is_not_created(embedded, path):
    for ask in (lambda: embedded.count(query()), lambda: next(embedded.search(query()))):
        with pytest.raises(StoreError, match=r"logpipe ingest.*--data-dir"):
            ask()
    assert embedded.expire(DATASET, NINE_MS) == 0
    assert "not created yet" in embedded.describe()
    assert not path.parent.exists()


def test_an_empty_file_is_a_store_that_is_not_there_yet(embedded, path):
    path.parent.mkdir()
    path.touch()
    with pytest.raises(StoreError, match="logpipe ingest"):
        embedded.count(query())
    fill(embedded, [document("a")])
    assert hits(embedded) == ["a"]


def test_setup_can_be_repeated_and_describes_the_store(embedded, path):
    assert embedded.setup() == embedded.setup() == [embedded.describe()]
    assert embedded.describe().startswith(f"embedded store {path}: 0.0 MB, format 2")


def test_its_files_are_private(embedded, path):
    fill(embedded, [document("a")])
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 3", "format 3.*upgrade logpipe"), ("PRAGMA application_id = 7", "not a logpipe store")],
)
def test_a_newer_or_foreign_file_is_refused_and_left_alone(embedded, path, change, message):
    embedded.prepare()
    embedded.close()
    sql(path, change)
    before = path.read_bytes()
    for use in (embedded.prepare, embedded.describe, lambda: hits(embedded), lambda: fill(embedded, many(1))):
        with pytest.raises(DataDirError, match=message):
            use()
    assert path.read_bytes() == before


def test_the_terms_of_format_1_stay_as_they_are():
    fields = {"message": "Job 1.0 held", "job.id": "1.0", "event.action": "hold", "hold.signature": "s"}
    indexed = terms.of_columns(blocks.columns_of([document("a", fields | {"log.file.fingerprint": "f"})]))[0]
    assert (
        " ".join(indexed.split())
        == "hold | htcondor.userlog | 1.0 | job 1.0 held | =a686f6c64 =j312e30 =f66 =h73 =hold |"
    )


@pytest.mark.parametrize("damage", [lambda data: b"x" * len(data), lambda data: data[: len(data) // 2]])
def test_a_damaged_file_is_named(embedded, path, damage):
    fill(embedded, many(500))
    embedded.close()
    path.write_bytes(damage(path.read_bytes()))
    for use in (lambda: hits(embedded), lambda: fill(embedded, many(1))):
        with pytest.raises(DataDirError, match=r"store\.db is damaged"):
            use()


def test_a_path_that_cannot_be_made_is_named(embedded, path):
    path.parent.touch()
    with pytest.raises(StoreBlockedError, match=r"cannot use the store .*store\.db"):
        embedded.prepare()


@pytest.mark.parametrize("count", [6000, 60_000], ids=["at the commit", "before the commit"])
def test_a_write_that_does_not_fit_leaves_nothing_and_works_later(embedded, count):
    fill(embedded, [document("kept", at=0)])
    documents = many(count)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(StoreBlockedError, match="disk space"):
            fill(embedded, documents)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert hits(embedded) == ["kept"]
    fill(embedded, documents[:100])
    assert embedded.count(query("word")) == 100


def test_a_lock_holds_up_writes_but_not_searches(embedded, path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.05)
    fill(embedded, [document("a")])
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError, match="locked by another process"):
            fill(embedded, [document("b")])
        assert hits(EmbeddedStore(path)) == ["a"]
    fill(embedded, [document("b")])
    assert hits(embedded) == ["b", "a"]


def test_another_process_is_seen_in_whole_batches_also_after_it_is_killed(embedded, path):
    command = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as writer:
        try:
            for _ in range(20):
                written = (int(writer.stdout.readline()) + 1) * 100
                count = embedded.count(query("word"))
                assert count >= written and count % 100 == 0
        finally:
            os.kill(writer.pid, signal.SIGKILL)
        written += len(writer.stdout.readlines()) * 100
    assert embedded.count(query("word")) == embedded.count(query()) in (written, written + 100)


def test_one_thread_after_another_can_use_it(embedded):
    embedded.prepare()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fill, embedded, [document("a")]).result()
    assert hits(embedded) == ["a"]


def test_a_search_that_is_left_early_holds_on_to_nothing(embedded, path):
    fill(embedded, [document(f"{number}", {"message": "word"}, NINE_MS + number * 60_000) for number in range(1500)])
    with closing(embedded.search(query("word"))) as search:
        next(search)
    assert len(list(embedded.search(query("word"), 1))) == 1
    assert sql(path, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


def test_replacing_and_deleting_leave_no_terms_behind(embedded, path):
    first = document("a", {"message": "Größe x_y " + "a" * 300, "job.exec_hosts": ["a", "b"], "job.id": "1"})
    fill(embedded, [first])
    apply(embedded, [write_of(document("a", {"message": "other"}), "index")])
    apply(embedded, [write_of(first, "delete")])
    sql(path, "CREATE VIRTUAL TABLE vocabulary USING fts5vocab(terms_1, row)")
    assert sql(path, "SELECT term FROM vocabulary") == []


def test_expiry_gives_the_space_back(embedded, path):
    fill(embedded, many(5000))
    assert embedded.expire(DATASET, NINE_MS * 2) == 1
    embedded.close()
    assert path.stat().st_size < 100_000


def test_values_of_the_wrong_type_match_nothing_and_break_nothing(embedded):
    odd = {"job.id": 7, "job.cores": "7", "message": {"a": 7}, "job.exec_hosts": [None, [7], "wn"], "user.name": None}
    assert apply(embedded, [write_of(document("a", odd))]) == [Verdict.STORED]
    assert hits(embedded, "7 OR *7 OR job.id:7* OR job.cores:>1 OR user.name:*") == []
    assert hits(embedded, "wn") == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        "held",
        '"was held" OR auth*',
        "-held",
        "job.id:1.0",
        "event.action:hold",
        "hold.signature:*",
        "log.file.fingerprint:f",
    ],
)
def test_common_queries_are_answered_by_the_index_alone(text):
    how = plan(query(text, since_ms=NINE_MS).condition, DATASET)
    assert how.matches and how.times and how.rest == EVERYTHING


def test_a_dataset_with_no_match_is_read_no_further_back_than_the_last_hit(embedded, path):
    lines = {"event.dataset": "htcondor.gridmanager"}
    fill(embedded, [document(f"{number}", lines, NINE_MS + number * 60_000) for number in range(250)])
    fill(embedded, [document("hit", {"job.exit_code": 1}, NINE_MS + 245 * 60_000)])
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("""UPDATE documents_1 SET body = CAST('"job.exit_code" damaged' AS BLOB) WHERE id = '0'""")
    assert [found["event.id"] for found in embedded.search(query("job.exit_code:1"), 1)] == ["hit"]
    with pytest.raises(DataDirError, match="damaged"):
        hits(embedded, "job.exit_code:1")


def test_a_large_batch_fits_the_999_variables_of_sqlite_before_3_32(tmp_path):
    def write(connection):
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        writing.apply(connection, [write_of(document(str(number))) for number in range(250)])

    database.change(tmp_path / "store.db", write)
    assert len(hits(EmbeddedStore(tmp_path / "store.db"))) == 250
