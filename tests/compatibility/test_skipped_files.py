"""What a release skipped is read after the upgrade, and what it read or misread is stored once."""

import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from logpipe.sources.discovery import identity, signature
from tests.compatibility.make_fixture import HOST

FLAGS = ("--host", HOST, "--timezone", "UTC")


@pytest.fixture
def released(tmp_path):
    """The logs. The state is told their new places and inodes, so that to it they are unchanged."""
    with tarfile.open(Path(__file__).with_name("skipped-1.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(next((tmp_path / "data").glob("*-state.db")))) as state, state:
        for id_, old in state.execute("SELECT id, path FROM files").fetchall():
            path = tmp_path / "logs" / Path(os.fsdecode(old)).name
            values = os.fsencode(path), identity(path.stat()), signature(path.stat()), id_
            state.execute("UPDATE files SET path = ?, identity = ?, signature = ? WHERE id = ?", values)
    return tmp_path / "logs"


def records(events):
    return sorted((Path(each["log.file.path"]).name, each["log.offset"], each["message"]) for each in events)


@pytest.mark.parametrize("has_state", [True, False])
def test_the_store_ends_up_with_each_event_of_each_file_once(logpipe, released, has_state):
    if not has_state:
        for path in logpipe.data_dir.glob("*-state.db*"):
            path.unlink()
    logpipe("ingest", *FLAGS, released)
    expected = logpipe.parse(*FLAGS, *released.iterdir())
    assert {"indented.log", "quoted.txt", "journal.log"} < {name for name, *_ in records(expected)}
    stored = logpipe.search()
    if not has_state:  # nothing then says which text came of which file
        stored, expected = ([each for each in found if "error.message" not in each] for found in (stored, expected))
    assert records(stored) == records(expected)
    assert logpipe.json("ingest", *FLAGS, released)["events"]["read"] == 0
