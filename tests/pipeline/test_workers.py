"""`ingest --workers`, with real processes, against what one process does with the same files."""

import gzip
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from logpipe.config.tables import Config
from logpipe.errors import WorkerError
from logpipe.pipeline.health.status import status_of
from logpipe.schema import CLUSTER, EVENT_DATASETS, REVISED_DATASETS
from tests.parsers.test_downtime import entry, gocdb
from tests.support.command import Logpipe, environment, eventually
from tests.support.logs import (
    BATCH,
    GRIDMANAGER,
    LOGS,
    START,
    USERLOG,
    append,
    beside,
    compress,
    copytruncate,
    table,
    write,
)
from tests.support.tailing import Pipeline, bodies

LONG = range(100, 6100)
"""Several batches, so that whatever ran beside this file would be done first."""


def children_of(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def mixed_folder(logs):
    for number, kind in enumerate(LOGS):
        write(logs / kind.name, kind(10 * number, 10 * number + 1), START + 3600)
    for generation in (1, 2, 3):
        write(logs / f"{GRIDMANAGER.name}.{generation}", GRIDMANAGER(80 + generation), START)
    write(logs / "a/long.log", GRIDMANAGER(*LONG) + GRIDMANAGER(LONG.stop)[:20], START)
    write(logs / "b/long.log.gz", gzip.compress(GRIDMANAGER(*LONG, LONG.stop)), START)
    write(logs / "c/long.log", GRIDMANAGER(LONG.start), START)
    write(logs / "queue.txt", table(90, 91), START)
    write(logs / "torn", BATCH(92) + b"half", START)
    write(logs / "cut.gz", gzip.compress(BATCH(93))[:-9])
    write(logs / "prose", b"hello\n")
    write(logs / "empty", b"")
    os.link(logs / USERLOG.name, logs / "linked")
    (logs / "shortcut").symlink_to(logs / BATCH.name)


def outcome(pipeline, **options):
    """All that an operator can see, less the name of the store."""
    summary, status = pipeline.ingest(**options), status_of(pipeline.config)
    summary.store = status["store"] = None
    for counts in (summary.counts, status["counters"]):  # a revision that shares a request with its event is merged
        counts["stored"] += counts.pop("duplicate", 0)
    catalogue = [document | {"@timestamp": None} for document in pipeline.events((CLUSTER,))]
    return summary, status, pipeline.events((*EVENT_DATASETS, *REVISED_DATASETS)), catalogue


@pytest.fixture
def alike(tmp_path, logs, forked_workers):
    """Ingests with one process and with three, each into its own store, and compares."""
    alone, together = Pipeline(tmp_path / "alone", logs), Pipeline(tmp_path / "together", logs)

    def compare(*inputs, **options):
        for pipeline in (alone, together):
            pipeline.configure(*inputs or [{"paths": [logs]}])
        expected = outcome(alone, **options)
        assert outcome(together, workers=3, **options) == expected
        return expected[0], expected[2]

    return compare


def test_workers_give_what_one_process_gives_also_after_rotation(alike, logs):
    mixed_folder(logs)
    summary, _ = alike()
    assert summary.counts["withdrawn"] == 1  # the longer copy went on from the torn one
    assert summary.top_causes()[0][1].jobs == 2
    compress(copytruncate(append(logs / BATCH.name, BATCH(94))))
    append(logs / BATCH.name, BATCH(95))
    assert alike()[0].counts["read"] == 2


def test_workers_replace_what_one_process_replaces(alike, logs):
    for number in range(6):
        log = write(logs / f"grid.{number}.log", USERLOG(number, 10 + number), START)
    shutil.copy2(log, beside(log, ".1"))
    alike({"paths": [logs], "timezone": "Asia/Tokyo"})
    assert alike()[0].failed.count == 7
    _, events = alike(replace=True)
    assert [event["@timestamp"][:13] for event in events] == ["2026-03-10T00"] * 12


def test_workers_keep_inputs_apart_and_follow_rotation_out_of_one(alike, logs):
    live, other = write(logs / "a" / BATCH.name, BATCH(0), START), write(logs / "b" / USERLOG.name, USERLOG(1), START)
    inputs = {"paths": [live], "host": "a.example.org"}, {"paths": [other.parent], "host": "b.example.org"}
    alike(*inputs)
    append(live.rename(beside(live, ".1")), BATCH(2), START + 1)
    write(beside(live, ".2"), BATCH(9), START - 9)
    write(live, BATCH(3), START + 2)
    assert [event["host.name"][0] for event in alike(*inputs)[1]] == ["a", "b", "a", "a"]


def test_the_last_file_has_the_last_word_on_a_downtime(alike, logs):
    others = [entry(str(number)) for number in range(100, 2100)]
    write(logs / "1.xml", gocdb(*others, entry(DESCRIPTION="first")).encode(), START)
    write(logs / "2.xml", gocdb(entry(DESCRIPTION="second")).encode(), START)
    text = str(alike()[1])
    assert "second" in text
    assert "first" not in text


def test_a_hold_joins_the_cluster_that_another_worker_has_begun(pipeline, logs, forked_workers):
    for number, word in enumerate(["qzxv", "wkjh", "pfgm", "brtl"]):
        reason = f"The pilot wrapper could not reach the storage element of {word} and gave up"
        write(logs / f"grid.{number}.log", USERLOG(number).replace("Zoë asked for it".encode(), reason.encode()))
    pipeline.ingest(workers=4)
    pairs = {(event["hold.signature"], event["hold.cluster.id"]) for event in pipeline.events()}
    assert len(pairs) == 4 > len({cluster for _, cluster in pairs})  # each worker by itself would begin a cluster
    assert {(each["hold.signature"], each["hold.cluster.id"]) for each in pipeline.events((CLUSTER,))} == pairs


def test_any_other_number_of_workers_and_run_read_nothing_again(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    files = [write(logs / kind.name, kind(number), START) for number, kind in enumerate(LOGS)]
    write(logs / "cut.gz", gzip.compress(BATCH(9))[:-9])
    assert logpipe.json("ingest", logs, "--workers", 2, "--dry-run", status=1)["files_to_read"] == len(LOGS)
    first = logpipe("ingest", logs, "--workers", 2, status=1)
    assert first.stderr.count("cut.gz: the archive is unfinished") == 1
    (logs / "cut.gz").unlink()
    append(files[0], GRIDMANAGER(20), START + 20)
    assert logpipe.json("ingest", logs, "--workers", 3)["events"]["read"] == 1
    with logpipe.running(logs):
        pass
    assert logpipe.json("ingest", logs)["events"]["read"] == 0
    assert logpipe.json("status")["counters"]["read"] == len(LOGS) + 1
    assert bodies(logpipe.search()) == bodies(logpipe.parse(*files))


def test_a_worker_imports_nothing_from_the_folder_that_it_is_started_in(pipeline, logs, monkeypatch):
    write(logs / "orjson.py", b"raise SystemExit(7)\n")
    write(logs / BATCH.name, BATCH(0))
    monkeypatch.chdir(logs)
    monkeypatch.setattr("sys.path", [place for place in sys.path if place])
    assert pipeline.ingest(workers=2).counts["stored"] == 1


@pytest.mark.parametrize("number", [0, 65, "many"])
def test_an_absurd_number_of_workers_is_wrong_usage(logpipe, logs, number):
    assert "--workers" in logpipe("ingest", logs, "--workers", number, status=2).stderr


@pytest.fixture
def backfill(logs):
    """Generations of one log, each of several batches. Returns the number of events."""
    for generation in (0, 1):
        numbers = range(generation * 7000, (generation + 1) * 7000)
        write(logs / f"{GRIDMANAGER.name}.{generation}", GRIDMANAGER(*numbers), START)
    return 14_000


@pytest.fixture
def small_spool(tmp_path):
    return "--config", write(tmp_path / "logpipe.toml", b'spool.max_size = "10kB"')


@contextmanager
def held_up(logpipe, logs, small_spool):
    """An ingest in mid-file, since its store takes nothing. Yields it and its workers."""
    command = logpipe.arguments("ingest", logs, "--workers", 2, *small_spool, "--give-up-after", "5m")
    as_in_a_terminal = {"process_group": 0, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment(), **as_in_a_terminal) as parent:
        try:
            eventually(lambda: len(children_of(parent.pid)) == 2)
            with closing(sqlite3.connect(logpipe.data_dir / "logpipe.store.db", timeout=60)) as store:
                store.execute("BEGIN IMMEDIATE")
                eventually(lambda: status_of(Config(data_dir=logpipe.data_dir))["spool"]["full"])
                yield parent, children_of(parent.pid)
        finally:
            parent.kill()


def assert_the_next_ingest_reads_the_rest(logpipe, logs, events):
    assert 0 < logpipe.json("ingest", logs)["events"]["read"] < events
    assert logpipe.json("status")["counters"]["read"] == logpipe.count() == events


@pytest.mark.parametrize(
    ("send", "kind", "status"),
    [(os.kill, signal.SIGKILL, -9), (os.kill, signal.SIGTERM, -15), (os.killpg, signal.SIGINT, 130)],
    ids=["SIGKILL", "SIGTERM", "Ctrl-C"],
)
def test_no_worker_outlives_the_parent(logpipe, logs, backfill, small_spool, send, kind, status):
    with held_up(logpipe, logs, small_spool) as (parent, workers):
        assert f"(process {parent.pid})" in logpipe("ingest", logs, "--workers", 2, status=1).stderr
        send(parent.pid, kind)
        assert "Traceback" not in parent.communicate(timeout=60)[1]
        assert parent.returncode == status
        eventually(lambda: not any(map(is_running, workers)))
    assert_the_next_ingest_reads_the_rest(logpipe, logs, backfill)


def test_a_worker_that_is_killed_ends_the_ingest_and_nothing_is_lost(pipeline, logs, backfill):
    others, workers = set(children_of(os.getpid())), []

    def kill_one(*_):
        if not workers:
            workers.extend(set(children_of(os.getpid())) - others)
            os.kill(workers[0], signal.SIGKILL)

    with pytest.raises(WorkerError, match=rf"signal 9 \(Killed\) while it had {re.escape(str(logs))}/Grid"):
        pipeline.ingest(workers=2, progress=kill_one)
    assert not any(map(is_running, workers))
    assert 0 < pipeline.ingest().counts["read"] < backfill
    assert pipeline.counters()["read"] == len(pipeline.events()) == backfill


def test_a_full_spool_holds_up_every_worker(tmp_path, proxy, index_prefix, logs, backfill, small_spool):
    logpipe = Logpipe(tmp_path / "data", "--es", proxy.url, "--index-prefix", index_prefix)
    proxy.answer(503, path="_bulk")
    summary = logpipe.json("ingest", logs, "--workers", 2, *small_spool, "--give-up-after", "1s", status=1)
    assert 0 < summary["spooled"] == summary["events"]["read"] < backfill / 2
    proxy.heal()
    assert_the_next_ingest_reads_the_rest(logpipe, logs, backfill)
