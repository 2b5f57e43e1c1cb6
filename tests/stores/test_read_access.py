"""A user who may only read the data directory."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from logpipe import sqlite
from logpipe.delivery.state import State
from logpipe.errors import StoreError
from logpipe.stores.embedded.store import EmbeddedStore
from tests.docs.manual import ROOT
from tests.stores.documents import document, fill, query
from tests.support.command import Logpipe, environment, eventually

LOGS = ROOT / "examples/north/condor"
QUERIES = [("search", "--count"), ("holds", "--json"), ("status", "--json"), ("dead-letters",)]
OWNER = 65534

needs_two_users = pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root and setpriv")


def as_reader(logpipe, *arguments):
    """Root without its capabilities is an ordinary user, who can still reach this Python."""
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *logpipe.arguments(*arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=300)


def grant(folder, mode="g+rX"):
    subprocess.run(["chown", "-R", f"{OWNER}:0", folder], check=True)
    subprocess.run(["chmod", "-R", mode, folder], check=True)


@needs_two_users
def test_a_reader_is_answered_once_access_is_granted_whether_or_not_an_agent_runs(tmp_path):
    logpipe = Logpipe(tmp_path / "data")
    logpipe("ingest", LOGS)
    count = logpipe("search", "--count").stdout
    grant(logpipe.data_dir, "u+r")
    refused = as_reader(logpipe, "search")
    assert (refused.returncode, "not readable" in refused.stderr) == (2, True)
    grant(logpipe.data_dir)

    def check(pid):
        answers = [as_reader(logpipe, *each) for each in QUERIES]
        assert [answer.returncode for answer in answers] == [0] * len(QUERIES), answers
        assert (answers[0].stdout, json.loads(answers[2].stdout)["agent_pid"]) == (count, pid)

    check(None)
    with logpipe.running(LOGS) as agent:
        eventually(logpipe.count)
        check(agent.pid)
    for log in (*logpipe.data_dir.glob("*-wal"), *logpipe.data_dir.glob("*-shm")):
        log.unlink()
    check(None)


@pytest.mark.parametrize(("manifest", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o666, 0o644)])
def test_new_files_are_as_readable_as_the_manifest_and_keep_their_empty_logs(tmp_path, manifest, expected):
    (tmp_path / sqlite.MANIFEST).touch()
    (tmp_path / sqlite.MANIFEST).chmod(manifest)
    fill(EmbeddedStore(tmp_path / "store.db"), [document("a")])
    with closing(State.for_agent(tmp_path / "state.db")) as state:
        state.set_note("name", 1)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.db*")] == [expected] * 6
    assert [path.stat().st_size for path in tmp_path.glob("*-wal")] == [0, 0]


def test_a_search_without_locks_fails_if_a_writer_came(tmp_path):
    store = EmbeddedStore(tmp_path / "store.db")
    fill(store, [document("a"), document("b")])
    with closing(sqlite3.connect(tmp_path / "store.db")) as last:
        last.execute("PRAGMA user_version")
    # A link to nowhere keeps even root from creating the file.
    (tmp_path / "store.db-wal").symlink_to(tmp_path / "missing" / "log")
    assert len(list(store.search(query()))) == 2
    hits = store.search(query())
    next(hits)
    (tmp_path / "store.db-wal").unlink()
    fill(store, [document("c")])
    with pytest.raises(StoreError, match="changed while it was being read"):
        list(hits)
