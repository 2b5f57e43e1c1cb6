"""What `outages` prints, and what `correlate` stores of it."""

import csv

import orjson
import pytest

from logpipe.delivery.bulk import write_all
from logpipe.parsers.times import iso
from logpipe.schema import FIELDS, HEARTBEAT, HOLD, INCIDENT
from logpipe.stores.base import Write
from tests.analysis.condor import MEMORY, held
from tests.analysis.outage_days import CES, DOWN, TOKEN, UNSENT, A, B, Day, Fault, at, clock, downtime, resource
from tests.support.command import Logpipe

CE, OTHER = CES[:2]
LOG = "GridmanagerLog.pilot"


def down(start, end=None, ce=CE):
    return resource(start, ce, "now down") + (resource(end, ce, "now up") if end else "")


def unsent(job, hours):
    return held(job, clock(hours), UNSENT.format(ce=CE))


def marks(pool):
    return {row["job.id"]: row.get("incident.id") for row in pool.rows(HOLD)}


@pytest.fixture
def command(pool):
    return Logpipe(pool.config.data_dir)


def test_from_files_to_incidents_and_rows_on_each_store(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    faults = Fault(A, TOKEN, 0.5, 1.5), Fault(CE, DOWN, 2, 3), Fault(OTHER, TOKEN, 3, 99)
    day = Day(*faults, hours=4)
    for host in day.hosts:
        (logs / host).mkdir()
        for name, text in day.files(host).items():
            (logs / name).write_text(text)
        logpipe("ingest", logs / host, "--host", host)
    (logs / "downtimes.xml").write_text(downtime(CE, 2, 3))
    logpipe("ingest", logs / "downtimes.xml")

    found = logpipe.json("outages")["incidents"]
    assert [(each["scope"], each["subject"], each["declared"], each["end"] is None) for each in found] == [
        ("submit_host", A, False, False),
        ("ce", CE, True, False),
        ("ce", OTHER, False, True),
    ]
    caused = [{(hold["submit_host"], hold["job_id"]) for hold in each["holds"]} for each in found]
    assert caused == [fault.holds for fault in faults]

    logpipe("correlate")
    rows = logpipe.search(f"incident.id:{found[0]['id']} AND event.dataset:({HOLD} OR {INCIDENT})")
    assert {(row["job.submit_host"], row.get("job.id")) for row in rows} == faults[0].holds | {(A, None)}
    assert {name for row in rows for name in row} <= set(FIELDS)


class TestCorrelate:
    def test_late_data_moves_an_incident_and_keeps_its_id(self, pool):
        pool.read({f"a/{LOG}": down(5), "a/EventLog": unsent("1.0", 5.5) + held("2.0", "05:30:00", MEMORY)}, host=A)
        pool.correlate()
        (before,) = pool.rows(INCIDENT)
        assert pool.correlate()[INCIDENT] == (0, 1, 0)
        pool.read({f"b/{LOG}": down(2, 6), "b/EventLog": unsent("3.0", 3)}, host=B)
        pool.correlate()
        (after,) = pool.rows(INCIDENT)
        assert (before["incident.open"], after["incident.open"]) == (True, False)
        assert (after["incident.start"], after["incident.end"]) == (iso(at(2)), iso(at(6)))
        assert marks(pool) == {"1.0": before["event.id"], "2.0": None, "3.0": after["incident.id"]}

    def test_incidents_that_grow_together_keep_the_older_id(self, pool):
        pool.read({f"a/{LOG}": down(1, 2) + down(8, 9), "a/EventLog": unsent("1.0", 1.5) + unsent("2.0", 8.5)}, host=A)
        pool.correlate()
        older = marks(pool)["1.0"]
        assert len(set(marks(pool).values())) == 2
        pool.read({f"b/{LOG}": down(1.5, 8.5)}, host=B)
        pool.correlate()
        assert [row["event.id"] for row in pool.rows(INCIDENT)] == [older]
        assert marks(pool) == {"1.0": older, "2.0": older}

    def test_an_incident_that_splits_gives_its_id_to_the_first_part(self, pool):
        pool.read({f"{LOG}.old": down(1), "EventLog": unsent("1.0", 1.5) + unsent("2.0", 4) + unsent("3.0", 8.5)})
        pool.correlate()
        whole = marks(pool)["2.0"]
        pool.read({LOG: resource(2, CE, "now up") + down(8, 9)})
        pool.correlate()
        second, first = (row["event.id"] for row in pool.rows(INCIDENT))
        assert (first, marks(pool)) == (whole, {"1.0": whole, "2.0": None, "3.0": second})
        assert second != first

    def test_an_incident_that_turns_out_to_be_none_leaves_no_trace(self, pool):
        pool.read({f"{LOG}.old": down(1), "EventLog": unsent("1.0", 1.05)})
        pool.correlate()
        assert marks(pool)["1.0"]
        pool.read({LOG: resource(1.1, CE, "now up")})
        assert pool.correlate()[INCIDENT] == (0, 0, 1)
        assert marks(pool) == {"1.0": None}


class TestOutput:
    def test_the_text_says_whose_fault_when_and_what_to_do(self, pool, command):
        Day(Fault(A, TOKEN, 0.5, 1.5), Fault(CE, DOWN, 2, 99), hours=3).read_into(pool)
        pool.read({"downtimes.xml": downtime(CE, 1, 4, "WARNING").replace("New disks", "word &#x9b;" * 200)})
        lines = command("outages").stdout.splitlines()
        assert max(map(len, lines)) <= 100
        assert all(line.isprintable() for line in lines)
        text = " ".join(" ".join(lines).split())
        for words in (
            "2 incidents, 1 open",
            f"1. Submit host {A} was failing on 4 CEs",
            f"The submit host's: 4 of the 4 CEs worked for {B}.",
            "Check its token or proxy",
            f"2. CE {CE} is down OPEN",
            "The CE's: it failed 2 submit hosts, while 3 other CEs worked.",
            "Declared No. It overlaps GOCDB 7, at risk",
            "Look for a downtime",
        ):
            assert words in text

    def test_csv_has_a_row_for_each_incident_of_the_site(self, pool, command):
        pool.config = pool.config.model_copy(update={"sites": {CE: "NORTH", OTHER: "SOUTH"}})
        pool.read({f"a/{LOG}": down(1, 2), "a/EventLog": unsent("1.0", 1.5)})
        pool.read({f"b/{LOG}": down(5, ce=OTHER)})
        (row,) = csv.DictReader(command("outages", "--csv", "--site", "north").stdout.splitlines())
        assert [row[name] for name in ("subject", "duration_seconds", "declared", "holds")] == [
            CE,
            "3600",
            "",
            "1",
        ]

    @pytest.mark.parametrize(
        ("files", "flags", "status", "words"),
        [
            ({LOG: down(1, 2)}, ("--until", "2026-03-10T02:10"), 0, "OK - no open incident"),
            ({LOG: down(1, 2)}, (), 3, "UNKNOWN - nothing from the GridmanagerLog"),
            ({LOG: down(1, 2)}, ("--until", "2026-03-10T01:30"), 2, "CRITICAL - 1 open incident"),
            ({LOG: down(1)}, ("--since", "1h"), 2, f"CE {CE} is down since 2026-03-10 01:00 UTC, unknown whether"),
            ({LOG: down(1), "d.xml": downtime(CE, 1, 2)}, ("--until", "2026-03-10T01:10"), 1, "WARNING"),
            ({LOG: down(1) + resource(3, CE, "still down"), "d.xml": downtime(CE, 1, 2)}, (), 2, "past its downtime"),
            ({"d.xml": downtime(CE, 1, 2)}, (), 3, "UNKNOWN - no source can show outages"),
        ],
    )
    def test_check_goes_by_the_open_incidents(self, pool, command, files, flags, status, words):
        pool.read(files)
        (line,) = command("outages", "--check", *flags, status=status).stdout.splitlines()
        assert words in line

    def test_a_silent_source_is_named_and_makes_the_check_unknown(self, pool, command):
        pool.read({LOG: resource(0, CE, "now up")})
        beat = {"@timestamp": iso(at(1)), "event.dataset": HEARTBEAT, "event.id": "1", "host.name": B}
        beat |= {"heartbeat.input": "condor", "heartbeat.interval_seconds": 60.0}
        write_all(pool.store, [Write("create", HEARTBEAT, "2026.03", "1", orjson.dumps(beat))])
        until = ("--until", "2026-03-10T02:00")
        assert f"condor on {B}" in command("outages", "--check", *until, status=3).stdout
        result = command("outages", "--json", *until)
        assert f"condor on {B}" in result.stderr
        assert [each["host"] for each in orjson.loads(result.stdout)["silent_sources"]] == [B]
        assert f"condor on {B}" in command("correlate", *until).stderr
