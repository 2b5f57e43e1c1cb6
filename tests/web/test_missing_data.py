"""What was not looked at must not read as fine."""

import pytest

from logpipe.config.tables import AccountingConfig
from logpipe.stores.window import Window
from logpipe.web.summary import summarise
from tests.analysis.accounting import apel
from tests.analysis.condor import CE, SPOOLING, held, hold_table, job_table, ms, routed, submitted
from tests.analysis.outage_days import downtime, resource
from tests.analysis.test_silence import beat
from tests.web.pages import EXAMPLES, NOW, content_of, page_of, states, words

SECTIONS = ("incidents", "causes", "queues", "accounting")


SOON = ms("12:01:00")


def content(pool, **question):
    return content_of(pool.store, pool.config, **question)


@pytest.fixture
def healthy(pool):
    """A little of everything, and nothing wrong."""
    ce, job = "ce01.north.example.org", apel.job_id(1, "ce01.north.example.org")
    files = {
        "EventLog": submitted("1.0", "09:00:00") + routed("1.0", "11:59:00"),
        "condor_q.txt": job_table("12:00:00", {"1.0": "R"}),
        "blah-1": apel.blah(job, ce=f"{ce}:9619/{ce}-condor"),
        "batch-1": apel.batch(job),
    }
    pool.read(files, site="NORTH")
    table = AccountingConfig(client_cfg=EXAMPLES.parent / "apel-config" / "client.cfg")
    pool.config = pool.config.model_copy(update={"accounting": (table,)})
    return pool


def test_an_empty_store_says_what_to_feed_each_section(pool, view):
    pool.read({"downtimes.xml": downtime(CE, 1, 2)})
    empty = content(pool)
    page = page_of(empty)
    assert view(page, 320).inner_text("h1") == "There is no data to report on"
    assert set(states(empty).values()) == {"unknown"}
    for section, needed in zip(SECTIONS, ("GridmanagerLog", "EventLog", "squeue", "blah"), strict=True):
        assert all(each in words(page, section) for each in ("was not checked", "logpipe ingest", needed))


@pytest.mark.parametrize("question", [{"window": Window(NOW - 3_600_000)}, {"site": "NOWHERE"}])
def test_a_period_or_site_with_no_data_is_not_called_fine(example, question):
    narrowed = example(**question)
    assert set(states(narrowed).values()) == {"unknown"}
    assert all("Or widen --since" in words(page_of(narrowed), section) for section in SECTIONS)


def test_all_is_well_only_when_all_was_checked(healthy, view):
    assert set(states(content(healthy, now_ms=SOON)).values()) == {"ok"}
    assert view(page_of(content(healthy, now_ms=SOON))).inner_text("h1") == "No problem was found"
    healthy.config = healthy.config.model_copy(update={"accounting": ()})
    assert states(content(healthy, now_ms=SOON))["Accounting"] == "unknown"
    assert summarise(content(healthy, now_ms=SOON)).headline == "Data is missing, and the rest shows no problem"


def test_a_silent_source_is_named_at_the_top_and_nothing_is_called_fine(healthy, view):
    beat(healthy, SOON - 3_600_000, host="submit9.example.org", name="condor")
    assert set(states(content(healthy, now_ms=SOON)).values()) == {"unknown"}
    tab = view(page_of(content(healthy, now_ms=SOON)))
    assert tab.inner_text("h1") == "Data is missing, and the rest shows no problem"
    assert "condor on submit9.example.org: no heartbeat since" in tab.inner_text("main > :first-child")


def test_a_gridmanager_log_alone_leaves_an_incidents_holds_unknown(pool):
    pool.read({"GridmanagerLog.pilot": resource(9, CE, "now down") + resource(10, CE, "now up")})
    assert states(content(pool))["Holds"] == "unknown"
    assert "(1 h), unknown whether declared. Its holds are not known." in words(page_of(content(pool)), "summary")


def test_an_empty_listing_shows_that_nothing_is_held(pool):
    pool.read({"condor_q-hold.txt": hold_table("12:00:00")})
    assert states(content(pool, now_ms=SOON))["Holds"] == "ok"


def test_routine_holds_are_counted_and_are_no_problem(healthy):
    healthy.read({"other/EventLog": held("2.0", "09:30:00", SPOOLING, 16)})
    assert summarise(content(healthy, now_ms=SOON)).headline == "No problem was found"
    assert "1 job was held for 1 cause: routine (1)." in words(page_of(content(healthy, now_ms=SOON)), "summary")


def test_holds_with_no_ce_or_reason_have_a_lane_and_a_rank(pool):
    pool.read({"condor_q.txt": job_table("10:00:00", {"1.0": "H"})})
    page = page_of(content(pool))
    assert "No CE known" in words(page, "timeline")
    assert "No source gives a reason" in words(page, "causes")


def test_an_open_incident_fills_a_period_that_has_no_logs(pool):
    pool.read({"GridmanagerLog.pilot": resource(9, CE, "now down") + resource(10, CE, "still down")})
    (lane,) = content(pool, window=Window(ms("20:00:00"))).timeline.lanes
    assert [mark.extent for mark in lane.incidents] == [(0, 100)]


def test_a_job_whose_other_line_may_still_come_is_not_called_lost(pool):
    pool.read({"blah-1": apel.blah() + apel.blah(apel.OTHER), "batch-1": apel.batch()})
    page = page_of(content(pool, now_ms=apel.END * 1000 + 60_000))
    assert "APEL will lose no job and publish 1. 1 more is in doubt." in words(page, "summary")
    assert "blah_without_batch Pending" in words(page, "accounting")
