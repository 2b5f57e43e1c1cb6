"""Each open incident is announced once, and its end once."""

from contextlib import closing

from logpipe.pipeline.destination import open_store
from logpipe.stores.base import Write, month_of
from logpipe.stores.lookups import where
from tests.analysis.condor import AUTH, gridmanager_failure
from tests.analysis.outage_days import CES, B, clock, downtime, resource

CE = CES[0]
IS_DOWN, RECOVERED = f"CE {CE} is down", f"CE {CE} was down, and has recovered"


def down(hours, ce=CE):
    return resource(hours, ce, "now down")


def up(hours, ce=CE):
    return resource(hours, ce, "now up")


def failures(start, end):
    return [gridmanager_failure(f"{minute}.0", clock(minute / 60)) for minute in range(start * 60, end * 60, 4)]


def test_a_start_and_an_end_are_one_message_each(site):
    site.log(up(0), down(1))
    (message,) = site.round(1.1)
    assert message.startswith(f"logpipe: {IS_DOWN}\n") and "began at 2026-03-10 01:00 UTC" in message
    site.log(resource(1.5, CE, "still down"))
    assert site.round(1.6) == []
    site.log(up(2))
    assert [site.titles(2.1), site.titles(2.2)] == [[RECOVERED], []]
    assert [each["type"] for each in site.inbox.posts] == ["failure", "success"]


def test_late_data_that_moves_and_merges_incidents_is_no_news(site):
    site.log(down(2), up(3))
    site.log(down(5))
    assert site.titles(5.1) == [IS_DOWN]
    site.log(down(0.5), up(4.9), host=B)
    assert site.titles(5.2) == []
    site.log(up(6))
    (message,) = site.round(6.1)
    assert "00:30 to 06:00" in message and site.round(6.2) == []


def test_late_data_that_splits_an_incident_is_no_news(site):
    site.log(down(1), resource(4, CE, "still down"))
    assert site.titles(4.1) == [IS_DOWN]
    site.log(up(2), down(3.9), name="GridmanagerLog.pilot.old")
    assert site.titles(4.2) == []
    site.log(up(5))
    assert site.titles(5.1) == [RECOVERED]


def test_a_ce_that_fails_after_it_was_said_to_have_recovered_is_announced_again(site):
    for hours, line, title in ((1, down, IS_DOWN), (2, up, RECOVERED), (2.2, down, f"{IS_DOWN} again")):
        site.log(line(hours))
        assert site.titles(hours + 0.05) == [title]


def test_an_outage_too_short_to_count_still_gets_its_end(site):
    site.log(up(0), down(1))
    assert site.titles(1.01) == [IS_DOWN]
    site.log(up(1.05))
    assert site.titles(1.06) == [f"CE {CE} has recovered"]


def test_a_new_scope_replaces_what_was_announced(site):
    site.log(*(up(0, ce) for ce in CES[:3]), down(1))
    assert site.titles(1.01) == [IS_DOWN]
    site.log(down(1.02, CES[1]), down(1.03, CES[2]))
    (message,) = site.round(1.1)
    assert "is failing on 3 CEs" in message and f"takes the place of what was announced for {CE}" in message
    site.log(*(up(2, ce) for ce in CES[:3]))
    assert site.titles(2.1) == ["Submit host submit1.example.org was failing on 3 CEs, and has recovered"]


def test_failures_that_merely_stop_are_no_recovery(site):
    site.log(*failures(1, 2))
    (message,) = site.round(2)
    assert f"CE {CE} is failing jobs" in message and AUTH in message
    site.log(up(4, CES[1]))
    (message,) = site.round(4)
    assert "and may still be" in message and "recovered" not in message
    assert site.inbox.posts[-1]["type"] == "warning" and site.round(5) == []


def test_an_incident_whose_events_are_deleted_has_not_recovered(site):
    site.log(up(0, CES[1]), down(1))
    assert site.titles(1.1) == [IS_DOWN]
    with closing(open_store(site.config)) as store:
        (event, _) = store.search(where(("htcondor.gridmanager",)))
        store.write([Write("delete", event["event.dataset"], month_of(event["@timestamp"]), event["event.id"], b"")])
    site.log(up(1.15), host=B)
    assert [site.titles(1.2), site.titles(1.3)] == [[f"CE {CE} is in an unknown state"], []]


def test_a_backfill_announces_nothing(site):
    site.log(up(0))
    assert site.round(48) == []
    site.log(down(1), up(2), down(3, CES[1]))
    assert site.round(48.1) == []
    site.log(up(4, CES[1]))
    assert site.round(48.2) == []


def test_an_old_outage_is_news_while_the_logs_go_on(site):
    site.log(down(1), up(20, CES[1]))
    assert site.titles(30) == [IS_DOWN]


def test_what_came_and_went_between_two_rounds_is_news_and_earlier_ones_are_not(site):
    site.log(down(1), up(2))
    assert site.round(2.1) == site.round(4) == []
    site.log(down(2, CES[1]), up(3, CES[1]), down(4.1), up(4.5))
    assert [site.titles(4.6), site.titles(4.7)] == [[RECOVERED], []]


def test_a_declared_downtime_is_quiet_until_it_is_overdue(site):
    site.log(downtime(CE, 1, 2), name="downtimes.xml")
    site.log(down(1))
    assert site.round(1.1) == []
    site.log(resource(2.5, CE, "still down"))
    assert [site.titles(2.6), site.titles(2.7)] == [[f"{IS_DOWN}, past the end of its downtime"], []]
    site.log(up(3))
    assert site.titles(3.1) == [RECOVERED]


def test_a_downtime_that_ends_in_time_is_announced_only_on_request(site):
    site.log(downtime(CE, 1, 2), name="downtimes.xml")
    site.log(down(1))
    assert site.round(1.1) == []
    site.settings["announce"] = ["incidents", "downtimes"]
    assert [site.titles(1.2), site.titles(1.3)] == [[f"{IS_DOWN}, in a declared downtime"], []]
    site.log(up(2))
    assert site.titles(2.1) == [RECOVERED]


def test_many_at_once_are_one_message(site):
    for number, ce in enumerate(CES):
        site.log(down(1, ce), host=f"submit{number}.example.org")
    (message,) = site.round(1.1)
    assert message.splitlines() == ["logpipe: 6 alerts", *(f"CE {ce} is down" for ce in CES)]
