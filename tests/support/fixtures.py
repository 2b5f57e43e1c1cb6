"""The command on each kind of store, and the pipeline in process."""

import subprocess
from types import SimpleNamespace

import pytest

from logpipe.pipeline.workers import pool
from logpipe.tail import batch, follower
from tests.support.command import Logpipe
from tests.support.forks import ForkedWorker
from tests.support.servers import SERVER_URLS, unique_prefix
from tests.support.tailing import Live, Pipeline, Restarted


@pytest.fixture
def logpipe(tmp_path):
    """The command, with the embedded store."""
    return Logpipe(tmp_path / "data")


@pytest.fixture(params=[None, *SERVER_URLS], ids=lambda url: url.rpartition("/")[2] if url else "embedded")
def logpipe_on_each(request, tmp_path):
    """The command with the embedded store, then with each server."""
    if request.param is None:
        yield Logpipe(tmp_path / "data")
        return
    with unique_prefix(request.param) as prefix:
        yield Logpipe(tmp_path / "data", "--es", request.param, "--index-prefix", prefix)


@pytest.fixture
def logs(tmp_path):
    """An empty folder for log files."""
    folder = tmp_path / "logs"
    folder.mkdir()
    return folder


@pytest.fixture
def pipeline(tmp_path, logs):
    return Pipeline(tmp_path / "data", logs)


@pytest.fixture(params=[Restarted, Live], ids=["ingest", "run"])
def tail(request, tmp_path, logs):
    """Runs a test across restarts, and again live."""
    pipeline = request.param(tmp_path / "data", logs)
    yield pipeline
    pipeline.finish()


@pytest.fixture
def forked_workers(monkeypatch):
    """Quick starts of workers, for the tests of what they read and not of how they start or end."""
    monkeypatch.setattr(pool, "subprocess", SimpleNamespace(Popen=ForkedWorker, PIPE=subprocess.PIPE))


@pytest.fixture
def small_batches(monkeypatch):
    """Reads and commits a tenth as much at a time, so that a few hundred records make several batches."""
    monkeypatch.setattr(follower, "CHUNK_BYTES", follower.CHUNK_BYTES // 10)
    monkeypatch.setattr(batch, "_FULL_WRITES", batch._FULL_WRITES // 10)
