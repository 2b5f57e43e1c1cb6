"""Half a record never replaces the whole one, and never outlives it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from logpipe.parsers.base import SNAPSHOT
from logpipe.pipeline.datadir import DataDir
from logpipe.schema import EVENT_DATASETS
from tests.support.effort import sampled
from tests.support.logs import GRIDMANAGER, USERLOG, append, compress, write
from tests.support.tailing import Pipeline, bodies
from tests.tail.test_tearing import MTIME, SAMPLES

DATASETS = (*EVENT_DATASETS, SNAPSHOT)
NAMES = [name for name in SAMPLES if name not in ("undated-table.txt", "chosen.txt")]
"""A copy of a listing with no stamp is another snapshot."""


def cuts_of(logs):
    """Cuts in the second half of every sample, each with the sample and a log of its own name."""
    return [
        (logs / f"{name}.cut{cut}", SAMPLES[name], cut)
        for name in NAMES
        for cut in sampled(range(len(SAMPLES[name]) - 1, len(SAMPLES[name]) // 2, -7), one_in=11)
    ]


def in_one_go(tmp_path, folder):
    fresh = Pipeline(tmp_path / "fresh", folder)
    fresh.ingest()
    return bodies(fresh.events(DATASETS))


def test_a_partial_copy_changes_nothing(pipeline, logs):
    cuts = cuts_of(logs)
    for path, sample, _ in cuts:
        write(path, sample, MTIME)
    pipeline.ingest()
    before = bodies(pipeline.events(DATASETS))
    for shorter_by in (3, 0):
        for path, sample, cut in cuts:
            write(logs / "saved" / path.name, sample[: cut - shorter_by], MTIME)
        pipeline.ingest()
        assert bodies(pipeline.events(DATASETS)) == before


def test_a_partial_copy_that_is_read_before_its_original_leaves_no_half(pipeline, logs, tmp_path):
    cuts = cuts_of(logs)
    for path, sample, cut in cuts:
        write(logs / "saved" / path.name, sample[: cut - 3], MTIME)
    pipeline.ingest()
    for path, sample, _ in cuts:
        write(logs / "live" / path.name, sample, MTIME)
    pipeline.ingest()
    for path, sample, cut in cuts:
        write(logs / "saved" / path.name, sample[:cut], MTIME)
    pipeline.ingest()
    assert bodies(pipeline.events(DATASETS)) == in_one_go(tmp_path, logs / "live")


@pytest.mark.parametrize("kind", [GRIDMANAGER, USERLOG], ids=lambda kind: kind.name)
@pytest.mark.parametrize("original", ["deleted", "compressed", "overwritten by the copy"])
@pytest.mark.parametrize("cut", [-80, -45, -20, -2])
def test_a_partial_copy_of_a_log_that_is_gone_changes_nothing(pipeline, logs, kind, original, cut):
    data = kind(0, 1, 2)
    log = write(logs / "live" / kind.name, data)
    pipeline.ingest()
    before = bodies(pipeline.events())
    compress(log) if original == "compressed" else log.unlink()
    copy = write(log if original == "overwritten by the copy" else logs / "saved" / kind.name, data[: cut - 5])
    pipeline.ingest()
    append(copy, data[cut - 5 : cut])
    pipeline.ingest()
    assert bodies(pipeline.events()) == before


@pytest.mark.parametrize("kind", [GRIDMANAGER, USERLOG], ids=lambda kind: kind.name)
def test_a_partial_copy_changes_nothing_also_when_the_state_and_the_original_are_gone(pipeline, logs, kind):
    data = kind(0, 1)
    write(logs / "live" / kind.name, data)
    pipeline.ingest()
    before = pipeline.events()
    pipeline.forget()
    shutil.rmtree(logs / "live")
    for cut in (-80, -50, -30, -20):
        write(logs / "saved" / kind.name, data[:cut])
        pipeline.ingest()
        assert pipeline.events() == before


def damage_every_checkpoint(pipeline):
    with closing(sqlite3.connect(DataDir(pipeline.config).state_path, isolation_level=None)) as state:
        state.execute("UPDATE files SET checkpoint = substr(checkpoint, 2)")


@pytest.mark.parametrize("lose", [Pipeline.forget, damage_every_checkpoint], ids=["state", "checkpoint"])
def test_a_half_does_not_outlive_the_loss_of_its_checkpoint(pipeline, logs, tmp_path, lose):
    cuts = cuts_of(logs)
    for path, sample, cut in cuts:
        write(path, sample[:cut], MTIME)
    pipeline.ingest()
    lose(pipeline)
    for path, sample, cut in cuts:
        append(path, sample[cut:], MTIME)
    pipeline.ingest()
    assert bodies(pipeline.events(DATASETS)) == in_one_go(tmp_path, logs)


@pytest.mark.parametrize("kind", [GRIDMANAGER, USERLOG], ids=lambda kind: kind.name)
@pytest.mark.parametrize("cut", [42, 60])
def test_a_half_of_the_very_first_record_does_not_outlive_the_state(pipeline, logs, kind, cut):
    log = write(logs / kind.name, kind(0)[:cut], MTIME)
    assert pipeline.ingest().counts["stored"] == 1
    pipeline.forget()
    append(log, kind(0, 1)[cut:], MTIME)
    pipeline.ingest()
    assert bodies(pipeline.events()) == pipeline.parsed(log)


def test_a_half_does_not_come_back_with_a_backup_of_the_store(pipeline, logs, tmp_path):
    cuts = cuts_of(logs)
    store = DataDir(pipeline.config).store_path
    for path, sample, cut in cuts:
        write(path, sample[:cut], MTIME)
    pipeline.ingest()
    shutil.copy(store, tmp_path / "backup")
    for path, sample, cut in cuts:
        append(path, sample[cut:], MTIME)
    pipeline.ingest()
    shutil.copy(tmp_path / "backup", store)
    pipeline.ingest()
    assert bodies(pipeline.events(DATASETS)) == in_one_go(tmp_path, logs)


def test_an_earlier_generation_is_not_taken_for_a_half_when_the_state_is_lost(pipeline, logs):
    header = b"JobID|User|State|End\n"
    rows = [f"{7_000_000 + number}|zoe|COMPLETED|2026-03-10T00:00:0{number}\n".encode() for number in range(5)]
    write(logs / "sacct.txt", header + b"".join(rows[:3]), MTIME)
    pipeline.ingest()
    pipeline.forget()
    write(logs / "sacct.txt", header + rows[0] + b"".join(rows[3:]), MTIME)
    pipeline.ingest()
    assert pipeline.numbers() == list(range(5))
