"""Lines whose partner is not in the store, and may not be lost."""

import orjson
import pytest

from logpipe.delivery.bulk import write_all
from logpipe.parsers.times import iso
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Write, month_of
from tests.analysis.accounting.apel import CE_HOST, DAY, END, HOUR, JOB, OTHER, batch, blah, history

LONE = {"blah_without_batch": [JOB]}
ARC = f"{CE_HOST}:2811/nordugrid-slurm-grid"
LATER = END + 5 * DAY


def beat(grid, *spans, host=CE_HOST, name="apel"):
    """Heartbeats every ten minutes within each span."""
    writes = []
    for moment in (moment for first, last in spans for moment in range(first, last + 1, 600)):
        id_, time = f"{host} {name} {moment}", iso(moment * 1000)
        body = {"@timestamp": time, "event.dataset": HEARTBEAT, "event.id": id_, "host.name": host}
        body |= {"heartbeat.input": name, "heartbeat.interval_seconds": 600}
        writes.append(Write("create", HEARTBEAT, month_of(time), id_, orjson.dumps(body)))
    write_all(grid.store, writes)


@pytest.mark.parametrize(
    ("name", "line", "delay"),
    [
        ("blah-20260310-1204-ce1", blah(), 3 * HOUR),
        ("batch-20260310-1204-ce1", batch(), 3 * HOUR),
        ("blah-20260310-ce1", blah(), 2 * DAY),
        ("accounting.20260310T120400", batch(), 2 * DAY),
        ("blahp.log-20260310", blah(ce=ARC), 28 * DAY),
    ],
)
def test_a_lone_line_is_pending_for_as_long_as_its_writer_may_take(grid, name, line, delay):
    early = grid(files={name: line}, now=END + delay - 1)
    assert (early.findings, list(early.pending.values())) == ({}, [[JOB]])
    assert [(total["lost_jobs"], total["pending_jobs"]) for total in early.totals] == [(0, 1)]
    late = grid.check(now=END + delay)
    assert (late.findings, late.pending) == (early.pending, {})


def test_a_job_that_has_just_left_the_batch_system_is_pending(grid):
    assert grid(blah(), batch(), {"history": history(2)}, now=END + HOUR).pending == {"missing_from_apel": ["2.0"]}


def test_a_line_in_a_gap_of_the_heartbeats_is_unverified_and_not_lost(each_grid):
    each_grid.read({"blah-1": blah() + blah(OTHER, END + DAY)})
    beat(each_grid, (END - DAY, END - HOUR), (END + HOUR, LATER))
    result = each_grid.check(now=LATER)
    assert (result.unverified, result.findings) == (LONE, {"blah_without_batch": [OTHER]})
    assert [(total["lost_jobs"], total["unverified_jobs"]) for total in result.totals] == [(1, 1)]


@pytest.mark.parametrize(
    ("spans", "agent", "is_unverified"),
    [
        ([(END - DAY, END + HOUR)], {}, True),
        ([(END - DAY, END + 3 * DAY)], {}, False),
        ([(END - DAY, END + HOUR), (END + 3 * HOUR, LATER)], {}, False),
        ([(END - DAY, END - 600), (END + 600, LATER)], {}, False),
        ([(END + DAY, LATER)], {}, False),
        ([(END - DAY, END - HOUR)], {"host": "other.example.org"}, False),
        ([(END - DAY, END - HOUR)], {"name": "/var/log/condor"}, False),
    ],
    ids=["silent", "silent later", "caught up", "one missed", "started later", "other host", "other input"],
)
def test_only_a_gap_that_could_hide_the_partner_counts(grid, spans, agent, is_unverified):
    grid.read({"blah-1": blah() + blah(OTHER), "batch-1": batch(OTHER)})
    beat(grid, *spans, **agent)
    result = grid.check(now=LATER)
    assert (result.unverified, result.findings) == ((LONE, {}) if is_unverified else ({}, LONE))


def test_the_gap_is_that_of_the_host_which_has_the_partners_files(grid):
    grid.read({"blah-1": blah() + blah(OTHER)})
    grid.read({"batch-1": batch(OTHER)}, host="lrms.example.org")
    beat(grid, (END - DAY, END - HOUR))
    assert grid.check(now=LATER).findings == LONE
    beat(grid, (END - DAY, END - HOUR), host="lrms.example.org")
    assert grid.check(now=LATER).unverified == LONE
