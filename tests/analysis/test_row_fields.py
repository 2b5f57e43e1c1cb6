"""What the rows of holds and incidents say. tests/dashboards has what the panels make of them."""

import time
from collections import Counter
from datetime import UTC

import pytest

from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.analysis.rows import present
from logpipe.errors import UsageError
from logpipe.parsers.times import HOUR_MS
from logpipe.schema import ADVICE, DOWNTIME, FIELDS, HOLD, INCIDENT, INCIDENT_PART, QUEUE
from logpipe.stores.lucene.parser import parse_query
from tests.analysis.condor import MEMORY, held, job_table, released
from tests.analysis.outage_days import CES, DOWN, TOKEN, A, Day, Fault, downtime
from tests.analysis.test_silence import beat


def test_every_hold_has_a_state_and_a_title(pool):
    log = held("1.0", "09:00:00", MEMORY) + held("2.0", "09:00:00", MEMORY) + released("2.0", "10:00:00")
    pool.read({"EventLog": log, "q.txt": job_table("11:00:00", {"1.0": "H", "3.0": "H"})})
    pool.correlate()
    rows = {row["job.id"]: row for row in pool.rows(HOLD)}
    assert {job: row["hold.state"] for job, row in rows.items()} == {"1.0": "held", "2.0": "released", "3.0": "held"}
    assert rows["1.0"]["hold.cluster.title"] == rows["1.0"]["hold.cluster.template"]
    assert rows["3.0"]["hold.cluster.title"] == "No source gives a reason"


def test_the_parts_of_an_incident_add_up_to_its_holds_at_each_place(pool):
    Day(Fault(A, TOKEN, 1, 2), Fault(CES[0], DOWN, 3, 9), hours=4, jobs_per_hour=40).read_into(pool)
    pool.read({"downtimes.xml": downtime(CES[0], 3, 9)})
    pool.correlate()
    parts, place = pool.rows(INCIDENT_PART), ("incident.id", "job.submit_host", "ce.host", "site.name")
    shares = Counter(
        {tuple(map(row.get, place)): row["incident.part.holds"] for row in parts if row["event.action"] == "place"}
    )
    assert +shares == Counter(tuple(map(row.get, place)) for row in pool.rows(HOLD) if "incident.id" in row)
    assert {site for *_, site in shares} == {"NORTH", None}
    assert {name for row in parts for name in row} <= set(FIELDS)
    spans = {row["incident.subject"]: row["event.span"].keys() for row in pool.rows(INCIDENT)}
    assert spans == {A: {"gte", "lte"}, CES[0]: {"gte"}}


def test_downtimes_and_queues_are_worked_out_only_after_a_change_of_their_own(pool, monkeypatch):
    pool.read({"downtimes.xml": downtime(CES[0], 3, 9), "q.txt": job_table("09:00:00", {"1.0": "I"})})
    pool.correlate()
    monkeypatch.delattr(DowntimeReader, "_downtime")
    with monkeypatch.context() as patch:
        patch.delattr(present, "find_queues")
        assert pool.correlate().items() >= {DOWNTIME: (0, 1, 0), QUEUE: (0, 1, 0)}.items()
    pool.read({"q.txt": job_table("09:00:00", {"1.0": "I"}) + job_table("09:05:00", {"1.0": "R"})})
    assert pool.correlate().items() >= {DOWNTIME: (0, 1, 0), QUEUE: (1, 0, 0)}.items()


def test_the_advice_for_an_ended_incidents_jobs_follows_a_later_one_at_their_ce(pool):
    day = Day(Fault(CES[0], TOKEN, 1, 2), Fault(CES[0], DOWN, 5, 9), hours=6, ces=CES[:2])

    def actions():
        pool.correlate()
        return {row["advice.action"] for row in pool.rows(ADVICE) if row["hold.category"] == "authentication"}

    day.read_into(pool, until=4)
    assert actions() == {"release"}
    day.read_into(pool)
    assert actions() == {"wait"}


def test_no_job_is_to_be_released_once_its_hosts_agent_is_silent(pool):
    Day(Fault(CES[0], TOKEN, 1, 2), hosts=(A,), hours=3, ces=CES[:2]).read_into(pool)
    beat(pool, time.time_ns() // 10**6 - HOUR_MS, host=A)
    pool.correlate()
    assert {row["advice.action"] for row in pool.rows(ADVICE) if "incident.id" in row} == {"wait"}


def test_a_search_for_a_span_is_refused():
    with pytest.raises(UsageError, match="serves only Kibana's time range"):
        parse_query("event.span:>2026-03-10", zone=UTC, now_ms=0)
