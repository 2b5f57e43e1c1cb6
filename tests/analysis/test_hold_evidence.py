"""What does and does not count as a hold or as its end: runs, histories, wrong clocks and CEs that are down."""

import pytest

from logpipe.analysis.jobs.finding import find_jobs
from logpipe.analysis.jobs.story import stories
from logpipe.analysis.queues.sources import find_queues
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import (
    AUTH,
    CE,
    HOST,
    MEMORY,
    ad,
    gridmanager_hold,
    held,
    hold_table,
    job_table,
    ms,
    record,
    released,
    removed,
    routed,
    submitted,
)
from tests.support.event_ads import as_json, event_ad

LOG = submitted("7.0", "08:00:00") + held("7.0", "09:00:00")
RESOURCE = f"condor {CE} {CE}:9619"


def seconds(clock):
    return ms(clock) // 1000


def with_more(text, **attributes):
    return "".join(f"{name} = {value}\n" for name, value in attributes.items()) + text


def in_history(clock, status=3, job="7.0", **attributes):
    return with_more(ad(job, None, clock, status=status), **attributes).removesuffix("\n") + "*** Offset = 0\n"


def spans(pool, window=ALWAYS):
    return [(hold.time_ms, hold.end and hold.end.time_ms) for hold in pool.holds(window)]


def story(pool, fold=True):
    (found,) = stories(pool.store, pool.derived(), find_jobs(pool.store, "7.0", None), fold)
    return found


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("copied", {"StarterExitStatus": 0}),
        ("startd_history.20260310T100000", {}),  # these two give the events that earlier releases stored
        ("copied", {"JobStartDate": seconds("09:00:01")}),
    ],
)
def test_a_run_ends_no_hold_and_no_job(pool, name, marks):
    run = in_history("09:00:01", 4, CompletionDate=seconds("09:00:05"), ExitCode=3, **marks)
    pool.read({"EventLog": LOG, name: run})
    assert spans(pool) == [(ms("09:00:00"), None)]
    assert (story(pool)["status"], story(pool)["timeline"][-1]["text"]) == ("held", "a run ended: exit code 3")


def test_the_schedds_history_ends_both(pool):
    times = {"JobStartDate": seconds("09:30:00"), "CompletionDate": seconds("10:00:00")}
    pool.read({"EventLog": LOG, "history": in_history("10:00:00", 4, **times)})
    assert (spans(pool), story(pool)["status"]) == ([(ms("09:00:00"), ms("10:00:00"))], "completed")


@pytest.mark.parametrize(
    "lagging",
    [
        ad("7.0", "09:00:03", "08:00:00", status=1) + ad("7.0", "09:00:08", "08:00:00", status=1),
        job_table("09:00:03", {"7.0": "I"}),
    ],
    ids=["ads", "table"],
)
def test_a_listing_that_the_gridmanager_has_yet_to_update_ends_no_hold(pool, lagging):
    pool.read({"EventLog": LOG, "lagging": lagging, "later": ad("7.0", "09:00:13", "09:00:00")})
    assert spans(pool) == [(ms("09:00:00"), None)]


def test_an_ad_that_shows_a_quick_release_ends_the_hold(pool):
    pool.read({"EventLog": LOG, "q.txt": ad("7.0", "09:00:08", "09:00:05", status=1)})
    assert spans(pool) == [(ms("09:00:00"), ms("09:00:05"))]


def test_a_history_recalls_a_hold(each_pool):
    each_pool.read({"history": in_history("10:00:00", LastHoldReason=f'"{MEMORY}"', LastHoldReasonCode=34)})
    (hold,) = each_pool.holds()
    assert (hold.job_id, hold.ce, hold.code, hold.cause.category) == ("7.0", CE, 34, "memory")
    assert (hold.time_ms, hold.end) == (ms("10:00:00"), (ms("10:00:00"), "removed"))
    assert each_pool.holds(Window(until_ms=ms("09:00:00"))) == []
    assert story(each_pool)["timeline"][-1]["text"] == f"removed: last held for: {MEMORY}"


@pytest.mark.parametrize("seen", [LOG, job_table("09:00:00", {"7.0": "H"})], ids=["log", "table with no reasons"])
def test_a_recalled_hold_is_not_doubled(pool, seen):
    pool.read({"seen": seen, "history": in_history("12:00:00", LastHoldReason=f'"{AUTH}"')})
    assert spans(pool) == [(ms("09:00:00"), ms("12:00:00"))]
    assert pool.holds()[0].cause.category == "authentication"
    assert spans(pool, Window(ms("11:00:00"))) == []


def test_the_removal_of_held_jobs_does_not_date_an_incident(pool):
    ads = (in_history("12:00:00", job=f"{number}.0", LastHoldReason=f'"{AUTH}"') for number in range(1, 20))
    pool.read({"history": "".join(ads)})
    assert len(pool.holds()) == 19
    assert pool.derived().incidents(ALWAYS).in_window == []


@pytest.mark.parametrize("later", [released("7.0", "09:30:00"), held("7.0", "09:30:00") + removed("7.0", "09:40:00")])
def test_a_line_from_the_future_ends_no_hold(pool, later):
    pool.read({"EventLog": LOG + later.replace("2026-", "2226-")})
    assert [span for span in spans(pool) if span[1] is None] == [(ms("09:00:00"), None)]
    assert story(pool)["status"] == "held"


@pytest.mark.parametrize("zone", ["Europe/Zurich", "America/Chicago", "Asia/Kolkata"])
@pytest.mark.parametrize(
    "wrong",
    [
        LOG,
        held("7.0", "09:00:00"),
        gridmanager_hold("7.0", "09:00:40"),
        hold_table("09:20:00", ("7.0", "09:00", AUTH[:40])),
        job_table("09:20:00", {"7.0": "H"}),
    ],
    ids=["log", "rotated log", "gridmanager", "-hold", "-nobatch"],
)
def test_a_wrong_zone_does_not_double_a_hold(pool, zone, wrong):
    pool.read({"wrong": wrong}, timezone=zone, host=HOST)
    pool.read({"q.txt": with_more(ad("7.0", "09:10:00", "09:00:00"), QDate=seconds("08:00:00"))})
    assert spans(pool) == [(ms("09:00:00"), None)]


@pytest.mark.parametrize("start", [submitted("7.0", "08:00:00"), ""], ids=["whole", "rotated"])
def test_the_other_events_of_a_wrong_zone_move_with_the_hold(pool, start):
    log = start + held("7.0", "09:00:00") + released("7.0", "09:20:00") + held("7.0", "09:47:00")
    pool.read({"EventLog": log}, timezone="Europe/Zurich", host=HOST)
    pool.read({"q.txt": with_more(ad("7.0", "09:10:00", "09:00:00"), QDate=seconds("08:00:00"))})
    assert spans(pool) == [(ms("09:00:00"), ms("09:20:00")), (ms("09:47:00"), None)]


def test_a_log_in_utc_and_one_in_a_wrong_zone_give_one_hold(pool):
    pool.read({"EventLog": LOG, "job.log": LOG.replace(":00 ", ":00Z ")}, timezone="Europe/Zurich")
    assert len(pool.holds()) == 1


@pytest.mark.parametrize("start", [submitted("7.0", "08:00:00"), ""], ids=["whole", "rotated"])
def test_a_second_hold_an_hour_later_is_no_wrong_zone(pool, start):
    pool.read({"EventLog": start + held("7.0", "09:00:00") + released("7.0", "09:59:50")}, host=HOST)
    pool.read({"q.txt": with_more(ad("7.0", "10:10:00", "10:00:15"), QDate=seconds("08:00:00"))})
    assert spans(pool) == [(ms("09:00:00"), ms("09:59:50")), (ms("10:00:15"), None)]


def test_job_prints_no_attributes_and_each_record_once_in_whichever_form(pool):
    repeat = record(28, "7.0", "09:00:00", "Job ad information event triggered.", f'GridResource = "{RESOURCE}"')
    as_ad = event_ad(12, time="2026-03-10T09:00:00.250", Proc=0, HoldReason=AUTH)
    pool.read({"job.log": LOG + repeat, "EventLog": as_json(as_ad)}, host=HOST)
    assert [step["text"] for step in story(pool)["timeline"]] == ["submitted", f"held: {AUTH}"]
    assert story(pool)["ce"] == CE
    assert story(pool, fold=False)["timeline"][-1]["text"] == "Job ad information event triggered."


def test_job_leaves_out_the_usage_table_of_an_eviction(pool):
    usage = "Usr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage"
    pool.read({"job.log": record(4, "7.0", "09:00:00", "Job was evicted.", "(0) CPU times", usage)})
    assert [step["text"] for step in story(pool)["timeline"]] == ["Job was evicted."]


def only_queue(pool):
    ((queue,),) = (source.queues for source in find_queues(pool.store, pool.config, ALWAYS))
    return queue


def test_ads_say_that_a_queues_ce_is_down(pool):
    waiting = with_more(ad("1.0", "09:12:00", "08:00:00", status=1), GridResourceUnavailableTime=seconds("09:00:00"))
    pool.read({"q.txt": waiting + ad("2.0", "09:12:00", "09:11:00", status=1)})
    queue = only_queue(pool)
    assert (queue.severity, queue.why) == ("warning", "the CE has been down for 12 min: 0 held, 2 idle, 0 running")
    assert queue.details["down_ces"] == {CE: "2026-03-10T09:00:00.000Z"}


def test_the_old_time_in_a_held_jobs_ad_says_nothing(pool):
    stale = with_more(ad("1.0", "09:12:00", "08:00:00"), GridResourceUnavailableTime=seconds("07:00:00"))
    pool.read({"q.txt": stale + ad("2.0", "09:12:00", "09:11:00", status=1)})
    assert (only_queue(pool).severity, only_queue(pool).details["down_ces"]) == ("ok", {})


def resource(code, clock):
    return record(code, "1.0", clock, "Grid Resource", f"GridResource: {RESOURCE}")


@pytest.mark.parametrize(
    ("then", "host", "is_down"),
    [
        (resource(26, "09:05:00"), HOST, True),
        (resource(25, "09:50:00"), HOST, True),
        (resource(25, "09:10:00"), HOST, False),
        (routed("2.0", "08:50:00") + record(1, "2.0", "09:10:00", "Job executing on host: <192.0.2.7:1>"), HOST, True),
        (routed("2.0", "08:50:00") + record(1, "2.0", "09:40:00", "Job executing on host: <192.0.2.7:1>"), HOST, False),
        ("", "submit2.example.org", False),
    ],
    ids=["still down", "up after the listing", "up", "late news of a start", "runs a job", "for another schedd"],
)
def test_for_a_table_the_logs_say_that_a_ce_is_down(each_pool, then, host, is_down):
    log = resource(26, "08:10:00") + resource(25, "08:20:00") + resource(26, "09:00:00") + then
    each_pool.read({"EventLog": log}, host=host)
    each_pool.read({"q.txt": job_table("09:42:00", {"1.0": "I"})})
    assert only_queue(each_pool).details["down_ces"] == ({CE: "2026-03-10T09:00:00.000Z"} if is_down else {})


def test_holds_says_what_to_give_in_place_of_bare_values(logpipe):
    assert "add a header" in logpipe("holds", "-", input="alice 5 13\n", status=1).stderr
