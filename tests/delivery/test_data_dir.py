import json
import sqlite3
import stat
from contextlib import closing

import pytest

from tests.delivery.numbered import accounts, append, assert_stored_once, stored
from tests.support.servers import call

NUMBERS = list(range(20))
STATE, STORE, MANIFEST = "logpipe.store-state.db", "logpipe.store.db", "logpipe.json"


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


def delete(logpipe, name):
    for path in logpipe.data_dir.glob(f"{name}*"):
        path.unlink()


def test_a_second_agent_is_refused_and_the_first_goes_on(logpipe, log):
    with logpipe.running(append(log, NUMBERS[:10])) as agent:
        for command in ("ingest", "run"):
            error = logpipe(command, log, status=1).stderr
            assert f"in use by another logpipe agent (process {agent.pid})" in error
            assert error.count("\n") == 1
        append(log, NUMBERS[10:])
        assert_stored_once(logpipe, NUMBERS)


def test_a_killed_agent_leaves_no_lock(logpipe, log):
    with logpipe.running(append(log, NUMBERS)) as agent:
        assert logpipe.json("status")["agent_pid"] == agent.pid
        agent.kill()
        agent.wait()
    assert logpipe.json("status")["agent_pid"] is None
    logpipe("ingest", log)
    assert stored(logpipe) == NUMBERS


def test_every_file_is_private_whatever_the_umask(logpipe, log):
    with logpipe.running(append(log, NUMBERS), umask=0):
        assert_stored_once(logpipe, NUMBERS)
        logpipe("status", umask=0)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in logpipe.data_dir.iterdir()}
    assert {STATE, f"{STATE}-wal", STORE, f"{STORE}-wal", MANIFEST, "lock"} <= set(modes)
    assert set(modes.values()) == {0o600}
    assert stat.S_IMODE(logpipe.data_dir.stat().st_mode) == 0o700


def stored_bytes(folder):
    """Even a reader writes to SQLite's -shm files, and leaves empty logs."""
    paths = (path for path in folder.iterdir() if not path.name.endswith(("lock", "-shm")))
    return {path: content for path in paths if (content := path.read_bytes())}


@pytest.mark.parametrize(("name", "query"), [(MANIFEST, "search"), (STATE, "status"), (STORE, "search")])
def test_a_newer_format_is_refused_and_left_untouched(logpipe, log, name, query):
    logpipe("ingest", append(log, NUMBERS[:10]))
    path = logpipe.data_dir / name
    if name == MANIFEST:
        path.write_text(json.dumps({"format": 99}))
    else:
        execute(path, "PRAGMA user_version = 99")
    before = stored_bytes(logpipe.data_dir)
    append(log, NUMBERS[10:])
    for command in (("ingest", log), ("run", log), (query,), ("dead-letters", "--replay")):
        error = logpipe(*command, status=1).stderr
        assert "99" in error
        assert "upgrade logpipe" in error.lower()
    assert stored_bytes(logpipe.data_dir) == before


def test_an_index_of_a_newer_format_is_refused_and_left_untouched(direct, server_url, march, log):
    direct("ingest", append(log, NUMBERS[:10]))
    call(server_url, "PUT", f"{march}/_mapping", {"_meta": {"logpipe": {"format": 99, "version": 1}}})
    append(log, NUMBERS[10:])
    for command in ("ingest", "run"):
        assert "format 99, from a newer logpipe" in direct(command, log, status=1).stderr
    call(server_url, "POST", f"{march}/_refresh")
    assert call(server_url, "GET", f"{march}/_count")["count"] == 10


def test_one_data_directory_fills_the_embedded_store_then_a_server_then_another_url(logpipe, direct, proxied, log):
    logpipe("ingest", append(log, NUMBERS[:10]))
    direct("ingest", log)
    assert stored(direct) == NUMBERS[:10]
    append(log, NUMBERS[10:])
    result = proxied("ingest", "--json", log)
    assert "every file is read again" in result.stderr
    assert json.loads(result.stdout)["events"]["read"] == 20
    logpipe("ingest", log)
    assert accounts(logpipe) == {"stored": 20}
    assert stored(proxied) == stored(logpipe) == NUMBERS


def test_what_was_spooled_for_a_wrong_url_reaches_the_right_one(direct, proxied, proxy, logs, log):
    proxy.answer(404)
    proxied("ingest", "--give-up-after", "100ms", append(log, NUMBERS), status=1)
    log.unlink()
    direct("ingest", logs)
    assert stored(direct) == NUMBERS


@pytest.mark.parametrize("first", [None, ("setup",), ("dead-letters", "--replay")], ids=str)
def test_a_deleted_embedded_store_is_filled_again_whichever_command_creates_it(logpipe, log, first):
    logpipe("ingest", append(log, NUMBERS))
    delete(logpipe, STORE)
    if first:
        logpipe(*first)
    assert "every file is read again" in logpipe("ingest", log).stderr
    assert stored(logpipe) == NUMBERS
    assert logpipe.json("ingest", log)["events"]["read"] == 0


def test_deleting_the_checkpoints_changes_no_count(logpipe_on_each, log):
    logpipe_on_each("ingest", append(log, NUMBERS))
    delete(logpipe_on_each, "*-state.db")
    logpipe_on_each("ingest", log)
    assert accounts(logpipe_on_each) == {"duplicate": 20}
    assert stored(logpipe_on_each) == NUMBERS


def test_a_damaged_state_is_set_aside_and_nothing_repeats(logpipe, log):
    logpipe("ingest", append(log, NUMBERS[:10]))
    (logpipe.data_dir / STATE).write_bytes(b"no database" * 1000)
    assert "is damaged" in logpipe("status", status=1).stderr
    assert "is damaged and is now" in logpipe("ingest", append(log, NUMBERS[10:])).stderr
    assert stored(logpipe) == NUMBERS
    assert len(list(logpipe.data_dir.glob(f"{STATE}.damaged-*[0-9]"))) == 1


def test_a_damaged_batch_of_the_spool_is_read_again_from_the_files(logpipe, log):
    logpipe("ingest", append(log, NUMBERS[:10]))
    execute(logpipe.data_dir / STATE, "INSERT INTO spool VALUES (NULL, 1, x'0102')")
    execute(logpipe.data_dir / STATE, "UPDATE counters SET value = 2 WHERE name = 'spool_bytes'")
    result = logpipe("ingest", append(log, NUMBERS[10:]))
    assert "a batch in the spool is damaged, so every file is read again" in result.stderr
    assert stored(logpipe) == NUMBERS


def test_status_leaves_a_state_alone_that_an_agent_is_just_creating(logpipe):
    logpipe("setup")
    (logpipe.data_dir / STATE).touch()
    assert logpipe.json("status")["files"] == []
    assert (logpipe.data_dir / STATE).read_bytes() == b""
