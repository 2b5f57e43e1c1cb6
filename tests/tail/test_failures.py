"""An offset moves only with its events, and one bad record or checkpoint stops no other."""

import sqlite3
from contextlib import closing

import pytest

from logpipe.enrich.enricher import Enricher
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.datadir import DataDir
from tests.support.command import eventually
from tests.support.logs import BATCH, GRIDMANAGER, USERLOG, append, job, write


def execute(pipeline, statement, *values):
    with closing(sqlite3.connect(DataDir(pipeline.config).state_path, isolation_level=None, timeout=30)) as state:
        return state.execute(statement, values).fetchall()


@pytest.mark.parametrize("table", ["catalogue", "files", "spool", "counters", "notes", "receipts"])
def test_records_that_come_while_the_state_fails_are_read_again(pipeline, logs, table):
    log = write(logs / "job.log", b"")
    write(logs / BATCH.name, BATCH(0))
    with pipeline.running() as agent:
        pipeline.wait_for([0])
        execute(pipeline, f"ALTER TABLE {table} RENAME TO away")
        append(log, USERLOG(1, 2))
        eventually(lambda: agent.paused or pipeline.session.sender.problem or len(pipeline.numbers()) == 3)
        execute(pipeline, f"ALTER TABLE away RENAME TO {table}")
        append(log, USERLOG(3))
        pipeline.wait_for(range(4))
    assert pipeline.counters()["read"] == 4


def fail_in_the_enricher(monkeypatch, kind, marker):
    label = Enricher.label

    def failing(self, event, site):
        if marker in event.get("job.id", ""):
            raise RuntimeError(event["message"])
        label(self, event, site)

    monkeypatch.setattr(Enricher, "label", failing)


def fail_in_the_parser(monkeypatch, kind, marker):
    name = {GRIDMANAGER: "htcondor.gridmanager", USERLOG: "htcondor.userlog", BATCH: "apel.batch"}[kind]
    parser = FORMATS[name].parser
    feed = parser.feed

    def failing(self, data, offset, final):
        records, used = feed(self, data, offset, final)
        if any(marker in event.get("job.id", "") for record in records for event in record.events):
            raise RuntimeError(data)
        return records, used

    monkeypatch.setattr(parser, "feed", failing)


@pytest.mark.parametrize("fail", [fail_in_the_enricher, fail_in_the_parser])
@pytest.mark.parametrize("kind", [GRIDMANAGER, USERLOG, BATCH], ids=lambda kind: kind.name)
@pytest.mark.parametrize("bad", [0, 2, 4])
def test_a_record_that_always_fails_is_stored_as_text(tail, logs, monkeypatch, caplog, fail, kind, bad):
    fail(monkeypatch, kind, str(job(bad)))
    log = write(logs / kind.name, kind(*range(5)))
    tail.expect([-1, *(number for number in range(5) if number != bad)])
    (unparsed,) = tail.events(("logpipe.unparsed",))
    assert unparsed["message"] == kind(bad).decode().rstrip()
    assert unparsed["error.message"] == "logpipe failed with RuntimeError"
    assert caplog.messages == [f"{log}: logpipe failed with RuntimeError, so a record is stored as unparsed"]


def test_a_file_that_cannot_be_read_at_all_stops_no_other_and_is_read_later(pipeline, logs, monkeypatch):
    write(logs / "a" / USERLOG.name, USERLOG(0))
    write(logs / "b" / BATCH.name, BATCH(1))
    label = Enricher.label
    with monkeypatch.context() as patch:
        patch.setattr(Enricher, "label", lambda *given: label(*given) if "/b/" in given[1]["log.file.path"] else 1 / 0)
        assert pipeline.ingest().failed.first == [
            (str(logs / "a" / USERLOG.name), "logpipe failed with ZeroDivisionError")
        ]
    assert pipeline.numbers() == [1]
    assert pipeline.ingest().is_complete
    assert pipeline.numbers() == [0, 1]


DAMAGE = {
    "no JSON": lambda stored: stored.replace(b'"name":', b'"name"\0'),
    "another offset": lambda stored: stored.replace(b'"offset":', b'"offset":1'),
    "another name": lambda stored: stored.replace(b'"EventLog"', b'"EventLoh"'),
    "another key": lambda stored: stored.replace(b'"crc"', b'"crd"'),
    "an empty object": lambda stored: b"{}",
    "a list": lambda stored: b"[]",
    "text": lambda stored: "text",
    "a number": lambda stored: 7,
}


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize(("damage", "workers"), [*((damage, 1) for damage in DAMAGE), ("no JSON", 2)])
def test_a_damaged_checkpoint_costs_one_line_and_a_second_reading(pipeline, logs, caplog, damage, workers):
    log, other = write(logs / USERLOG.name, USERLOG(0)), write(logs / BATCH.name, BATCH(1))
    pipeline.ingest()
    ((stored,),) = execute(pipeline, "SELECT checkpoint FROM files WHERE path = ?", bytes(log))
    execute(pipeline, "UPDATE files SET checkpoint = ? WHERE path = ?", DAMAGE[damage](stored), bytes(log))
    assert len(pipeline.files()) == 2
    append(log, USERLOG(2))
    append(other, BATCH(3))
    for _ in range(2):
        assert pipeline.ingest(workers=workers).is_complete
    assert pipeline.numbers() == [0, 1, 2, 3]
    assert caplog.messages == [f"{log}: its checkpoint is damaged, so it is read again"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE catalogue SET entry = x'00'",
        "UPDATE notes SET value = x'00'",
        "UPDATE files SET format = 'x'",
        "UPDATE files SET settings = CAST(x'ff' AS TEXT)",
    ],
)
def test_other_damage_within_the_state_loses_and_repeats_nothing(pipeline, logs, statement):
    write(logs / USERLOG.name, USERLOG(0))
    pipeline.ingest()
    execute(pipeline, statement)
    write(logs / "job.log", USERLOG(1))
    assert pipeline.ingest().is_complete
    assert pipeline.numbers() == [0, 1]
