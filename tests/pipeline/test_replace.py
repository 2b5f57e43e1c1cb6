"""`ingest --replace`, after a file was read with wrong settings."""

import re

import pytest

from logpipe.parsers.base import unparsed
from logpipe.parsers.registry import FORMATS
from logpipe.tail.batch import WriteBatch
from tests.support.logs import (
    BATCH,
    BLAH,
    GRIDMANAGER,
    START,
    USERLOG,
    append,
    beside,
    compress,
    copytruncate,
    number_of,
    table,
    write,
)
from tests.support.tailing import bodies

MISTAKES = {
    "time zone": (("--timezone", "Asia/Tokyo"), ("--timezone", "UTC")),
    "year": (("--year", 2019), ("--year", 2026)),
    "host": (("--host", "wrong.example.org"), ("--host", "right.example.org")),
    "as": (("--format", "htcondor.gridmanager"), ("--format", "htcondor.userlog")),
}
WRONG = {"timezone": "Asia/Tokyo"}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_other_settings_are_refused_until_replace_removes_the_old_events(logpipe_on_each, logs, mistake):
    logpipe, (wrong, right) = logpipe_on_each, MISTAKES[mistake]
    log = write(logs / USERLOG.name, USERLOG(0, 1, 2).replace(b"2026-03-10", b"03/10"))
    logpipe("ingest", log, *wrong)
    before = logpipe.search()
    refusal = logpipe("ingest", log, *right, status=1).stderr
    assert re.search(rf"{log}: it was read (with )?{mistake} .*--replace", refusal)
    assert before == logpipe.search() != []
    logpipe("ingest", log, *right, "--replace")
    assert bodies(logpipe.search()) == bodies(logpipe.parse(log, *right))


def test_replace_spares_earlier_generations_and_namesakes(logpipe_on_each, logs):
    logpipe, log = logpipe_on_each, logs / "a" / GRIDMANAGER.name
    write(logs / "b" / GRIDMANAGER.name, GRIDMANAGER(0, 1))
    for generation in (GRIDMANAGER(2, 3), GRIDMANAGER(4, 5)):
        write(log, generation)
        logpipe("ingest", logs, "--timezone", "Etc/GMT+1")
    logpipe("ingest", log, "--timezone", "UTC", "--replace")
    hours = sorted((number_of(event), event["@timestamp"][11:13]) for event in logpipe.search())
    assert hours == [(0, "01"), (1, "01"), (2, "01"), (3, "01"), (4, "00"), (5, "00")]


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", [GRIDMANAGER, USERLOG, BLAH], ids=lambda kind: kind.name)
def test_replace_spares_generations_that_begin_with_the_same_record(pipeline, logs, kind, workers):
    for generation in ((0, 1, 2), (0, 3), (0, 4, 5, 6)):
        log = write(logs / kind.name, kind(*generation))
        pipeline.ingest()
    before = bodies(pipeline.events())
    pipeline.ingest(replace=True, workers=workers)
    assert bodies(pipeline.events()) == before
    pipeline.configure({"paths": [logs], "host": "other.example.org"})
    pipeline.ingest(replace=True, workers=workers)
    assert pipeline.numbers() == list(range(7))
    assert pipeline.parsed(log).items() <= bodies(pipeline.events()).items()


def test_replace_spares_earlier_snapshots_of_the_same_rows(pipeline, logs):
    for minute in (1, 2):
        write(logs / "queue.txt", table(0), START + 60 * minute)
        pipeline.ingest()
    pipeline.ingest(replace=True)
    assert (pipeline.markers(), pipeline.numbers()) == ([("00:01:00", 1), ("00:02:00", 1)], [0, 0])


def test_replace_removes_the_text_of_a_line_that_a_fixed_parser_understands(pipeline, logs, monkeypatch):
    write(logs / BATCH.name, BATCH(0, 1, 2))
    parser = FORMATS["apel.batch"].parser
    feed = parser.feed

    def faulty(*given):
        records, used = feed(*given)
        return [unparsed(each.offset, each.size, each.key, "faulty", each.time_ms) for each in records], used

    with monkeypatch.context() as patch:
        patch.setattr(parser, "feed", faulty)
        pipeline.ingest()
    assert pipeline.numbers() == [-1] * 3
    pipeline.ingest(replace=True)
    assert pipeline.numbers() == [0, 1, 2]


def test_deleting_the_state_and_reading_again_changes_no_count(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    write(logs / GRIDMANAGER.name, GRIDMANAGER(0, 1))
    write(logs / "queue.txt", table(2, 3))
    logpipe("ingest", logs)
    (state,) = logpipe.data_dir.glob("*-state.db")
    state.unlink()
    events = logpipe.json("ingest", logs)["events"]
    assert (events["stored"], events["duplicate"], logpipe.count()) == (0, 4, 4)


def ingest_with(pipeline, logs, replace=False, **settings):
    pipeline.configure({"paths": [logs], **settings})
    return pipeline.ingest(replace=replace)


@pytest.mark.parametrize("wrong", [WRONG, {"host": "wrong.example.org"}], ids=["zone", "host"])
@pytest.mark.parametrize("seen", [False, True], ids=["copy is new", "copy was read"])
@pytest.mark.parametrize("kept", [False, True], ids=["alone", "beside its original"])
def test_replace_works_through_a_compressed_copy(pipeline, logs, wrong, seen, kept):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(*range(20)))
    ingest_with(pipeline, logs, **wrong)
    copy = copytruncate(append(log, GRIDMANAGER(20)))
    data = copy.read_bytes()
    if seen:
        ingest_with(pipeline, logs, **wrong)
    archive = compress(copy)
    if kept:
        write(copy, data)
    assert not ingest_with(pipeline, logs).is_complete
    assert ingest_with(pipeline, logs, replace=True).is_complete
    assert bodies(pipeline.events()) == pipeline.parsed(archive)
    assert ingest_with(pipeline, logs).is_complete


def test_replace_with_the_same_settings_leaves_the_same_events(pipeline, logs):
    write(logs / GRIDMANAGER.name, GRIDMANAGER(0, 1))
    write(logs / "a" / BATCH.name, BATCH(2, 3))
    write(logs / "b" / BATCH.name, BATCH(2, 3, 4))
    pipeline.ingest()
    before = bodies(pipeline.events())
    pipeline.ingest(replace=True)
    assert bodies(pipeline.events()) == before


def test_replace_of_a_file_that_gave_no_event_removes_nothing(pipeline, logs):
    write(logs / "a" / BATCH.name, BATCH(0))
    write(logs / "b" / USERLOG.name, USERLOG(1))
    ingest_with(pipeline, logs / "a")
    ingest_with(pipeline, logs / "b", format="lsf.job")
    ingest_with(pipeline, logs / "b", replace=True)
    assert pipeline.numbers() == [0, 1]


def test_replace_removes_the_markers_of_listings(pipeline, logs):
    write(logs / "queue.txt", table(0, taken=60) + table(taken=120))
    ingest_with(pipeline, logs, **WRONG)
    ingest_with(pipeline, logs, replace=True)
    assert pipeline.markers() == [("00:01:00", 1), ("00:02:00", 0)]


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "compressed since"])
@pytest.mark.parametrize("commits", [1, 2], ids=["while deleting", "while reading"])
@pytest.mark.usefixtures("small_batches")
def test_an_interrupted_replace_is_never_taken_for_done(pipeline, logs, monkeypatch, compressed, commits):
    log = write(logs / BLAH.name, BLAH(*range(390)))
    ingest_with(pipeline, logs, host="wrong.example.org")
    log = compress(log.rename(beside(log, ".1"))) if compressed else log
    commit, done = WriteBatch.commit, []

    def commit_and_die(batch):
        done.extend([True] if batch.writes else [])
        commit(batch)
        if len(done) == commits:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(WriteBatch, "commit", commit_and_die)
        ingest_with(pipeline, logs, replace=True)
    assert not ingest_with(pipeline, logs, host="wrong.example.org").is_complete
    if commits == 1:
        assert "replacement was interrupted" in ingest_with(pipeline, logs).failed.first[0][1]
    assert ingest_with(pipeline, logs, replace=commits == 1).is_complete
    assert bodies(pipeline.events()) == pipeline.parsed(log)
