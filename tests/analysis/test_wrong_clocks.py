"""Stamps from the future, and from a clock that has lost its time."""

import time

import pytest

from logpipe.analysis.coverage.heartbeats import silent_sources
from logpipe.analysis.queues.future import future_snapshots
from logpipe.analysis.queues.sources import find_queues
from logpipe.answers import Answers
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import CE, held, hold_table, job_table, ms
from tests.analysis.test_silence import DAY, MINUTE, beat
from tests.analysis.yarn_logs import STARVED

YEARS = 3650 * DAY


def now_ms():
    return time.time_ns() // 10**6


def stamp(ahead_ms, layout="%Y-%m-%d %H:%M:%S"):
    return time.strftime(layout, time.gmtime((now_ms() + ahead_ms) / 1000))


def in_2066(text):
    return text.replace("03/10/26", "03/10/66")


def squeue(ahead_ms):
    return f"{stamp(ahead_ms)}\nJOBID|PARTITION|USER|STATE|REASON\n1|cpu|alice|PENDING|Priority\n"


LISTINGS = {
    "htcondor": lambda ahead_ms: job_table("10:00:00", {"1.0": "I"}).replace(
        "03/10/26 10:00:00", stamp(ahead_ms, "%m/%d/%y %H:%M:%S")
    ),
    "slurm": squeue,
    "lsf": lambda ahead_ms: f"{stamp(ahead_ms)}\nJob <1>, User <a>, Status <PEND>, Queue <q>, Command <x>\n",
    "yarn": lambda ahead_ms: f"{stamp(ahead_ms)} DEBUG FairScheduler.statedump: {STARVED}\n",
}


def seen(pool, window=ALWAYS):
    """By system: the age of its snapshot in hours, and whether one from the future hides its queue."""
    ages = {
        each.system: round((now_ms() - each.time_ms) / (60 * MINUTE))
        for each in find_queues(pool.store, pool.config, window)
    }
    return ages, {each.system: each.hides_queue for each in future_snapshots(pool.store, window)}


def read(pool, *aheads):
    pool.read({f"{system}.log": "".join(map(make, aheads)) for system, make in LISTINGS.items()})


def test_a_snapshot_from_the_future_is_named_and_never_the_latest(each_pool):
    read(each_pool, YEARS, -DAY, 2 * DAY)
    expected = dict.fromkeys(LISTINGS, 24), dict.fromkeys(LISTINGS, False)
    assert seen(each_pool) == seen(each_pool, Window(until_ms=now_ms() + 2 * YEARS)) == expected
    assert seen(each_pool, Window(until_ms=now_ms())) == (expected[0], {})


@pytest.mark.parametrize(
    ("aheads", "age", "hides"),
    [((-DAY, 3 * MINUTE), 0, None), ((YEARS,), None, True), ((-DAY, 60 * MINUTE, 120 * MINUTE), 24, True)],
    ids=["skew", "alone", "wrong zone"],
)
def test_when_the_state_of_a_queue_is_not_known(pool, aheads, age, hides):
    read(pool, *aheads)
    assert seen(pool) == tuple({} if each is None else dict.fromkeys(LISTINGS, each) for each in (age, hides))


def test_a_cluster_with_only_a_future_listing_is_not_called_fine(logpipe, logs, tmp_path):
    for folder, ahead_ms in (("north", 0), ("south", YEARS)):
        (logs / folder).mkdir()
        (logs / folder / "squeue.txt").write_text(squeue(ahead_ms))
    logpipe("ingest", logs)
    assert "south/squeue.txt" in logpipe("queues", "--check", status=3).stdout
    assert [each["hides_queue"] for each in logpipe.json("queues")["future_snapshots"]] == [True]
    report = logpipe("report", "-o", tmp_path / "report.html", "--summary")
    assert "Not checked:" in report.stdout and "south/squeue.txt" in report.stderr
    assert "Left out" in (tmp_path / "report.html").read_text()
    assert logpipe.count("event.dataset:slurm.queue") == 2


def test_a_future_listing_neither_ends_a_hold_nor_adds_one(each_pool):
    today = job_table("10:00:00", {"1.0": "H", "2.0": "H"})
    each_pool.read({"q.log": today + in_2066(job_table("10:00:00", {"2.0": "R", "3.0": "H"}))})
    assert [(hold.job_id, hold.end) for hold in each_pool.holds()] == [("1.0", None), ("2.0", None)]


def test_holds_that_only_a_future_listing_can_show_are_shown(pool):
    pool.read({"q.log": in_2066(hold_table("10:00:00", ("1.0", "09:00:00", "out of memory")))})
    assert [hold.job_id for hold in pool.holds()] == ["1.0"]


def test_a_job_takes_no_status_from_a_future_listing(logpipe, logs):
    (logs / "q.log").write_text(in_2066(job_table("10:00:00", {"1.0": "R"})) + job_table("10:00:00", {"1.0": "H"}))
    logpipe("ingest", logs)
    (story,) = logpipe.json("job", "1.0")["jobs"]
    assert story["status"] == "held" and "dated in the future" in story["timeline"][-1]["text"]


def test_wrong_stamps_stretch_no_axis(pool, logpipe, logs, tmp_path):
    wrong = (held(f"{year}.0", "10:00:00").replace("2026-", f"{year}-") for year in (1970, 9999))
    pool.read({"EventLog": held("1.0", "09:00:00") + "".join(wrong) + held("2.0", "11:00:00")})
    document = Answers(pool.store, pool.config).holds().found
    assert document["histogram"] == {"start": "2026-03-10T09:00:00.000Z", "bucket_seconds": 301}
    assert sum(document["causes"][0]["histogram"]) == 4
    logpipe("report", "--data-dir", pool.config.data_dir, "-o", tmp_path / "report.html")
    assert ">10:00<" in (tmp_path / "report.html").read_text()


def test_a_heartbeat_from_the_future_is_no_sign_of_life(each_pool):
    noon = ms("12:00:00")
    beat(each_pool, noon - DAY, noon + YEARS, name="dead")
    beat(each_pool, noon, noon + YEARS, name="alive")
    beat(each_pool, noon - 30 * DAY, noon + YEARS, name="retired")
    beat(each_pool, noon + DAY, name="early")
    found = [(each.input, each.kind) for each in silent_sources(each_pool.store, noon)]
    assert found == [("dead", "stopped"), ("early", "ahead")]


def test_a_line_from_the_future_ends_no_outage(pool):
    line = f"03/10/26 {{}} [77] resource {CE} is now {{}}\n".format
    pool.read({"GridmanagerLog.alice": in_2066(line("09:00:00", "up")) + line("10:00:00", "down")})
    assert [each.end_ms for each in pool.derived().incidents().in_window] == [None]
