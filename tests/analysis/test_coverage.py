"""No command says that all is well without a fresh source that could have shown the opposite."""

import json
from itertools import pairwise
from random import Random

import pytest

from logpipe.analysis.coverage.gaps import ACCOUNTING, HOLDS, OUTAGES, QUEUES, Evidence, find_coverage
from logpipe.analysis.coverage.rhythm import is_too_quiet
from logpipe.analysis.queues.sources import find_queues
from logpipe.parsers.times import DAY_MS, iso
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import (
    AUTH,
    CE,
    HOST,
    ad,
    hold_table,
    job_table,
    ms,
    routed,
    submitted,
)
from tests.stores.documents import document, fill
from tests.support.command import eventually
from tests.web.pages import content_of, states

MINUTE = 60_000
HOUR = 60 * MINUTE
OTHER = "submit2.example.org"
LINE = "03/10/26 09:00:00 [77] Checking proxies\n"
LOG = submitted("1.0", "09:00:00") + routed("1.0", "09:00:05")
SUMMARY = f"""
-- Schedd: {HOST} : <192.0.2.1:9618?... @ 03/10/26 09:00:00
OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS
alice ID: 2        3/10 08:42      _      _      _      3      3 2.0-2

Total for query: 3 jobs; 0 completed, 0 removed, 0 idle, 0 running, 3 held, 0 suspended
"""
TOTALS_ONLY = "".join(line for line in SUMMARY.splitlines(True) if not line.startswith(("OWNER", "alice")))


def missing(pool, subject, at, site=None, since=None):
    at_ms = ms(at) if isinstance(at, str) else at
    return find_coverage(Evidence(pool.store, pool.config, None, at_ms), subject, Window(since), site).missing


def store(pool, dataset, times, host=HOST, **fields):
    about = {"event.dataset": dataset, "host.name": host, "log.file.path": "/logs/file", **fields}
    pool.store.prepare()
    fill(pool.store, [document(f"{host}{dataset}{at}", about, at) for at in times])


def dumps(pool, times, **more):
    store(
        pool,
        "yarn.queue",
        times,
        **{"yarn.dump.source": "periodic", "yarn.queue.name": "root", "message": "Name: root, Weight: 1.0"},
        **more,
    )


def dated(clock, text=""):
    return f"2026-03-10T{clock}+00:00\n{text}"


@pytest.mark.parametrize(
    ("files", "known"),
    [
        ({"GridmanagerLog": LINE}, [OUTAGES]),
        ({"EventLog": LOG}, [HOLDS, OUTAGES]),
        ({"q.txt": job_table("09:00:00", {"1.0": "I"})}, [HOLDS, QUEUES]),
        ({"q.txt": ad("1.0", "09:00:00", "08:00:00", status=1)}, [HOLDS, OUTAGES, QUEUES]),
        ({"q.txt": TOTALS_ONLY}, []),
        ({"history": ad("1.0", None, "09:00:00", status=4) + "*** Offset = 0 ClusterId = 1\n"}, []),
    ],
)
def test_each_source_can_show_only_some_things(each_pool, files, known):
    each_pool.read(files)
    subjects = (HOLDS, OUTAGES, QUEUES, ACCOUNTING)
    assert [each for each in subjects if not missing(each_pool, each, "09:02:00")] == known


def test_a_host_with_no_source_of_holds_is_named_among_others(pool):
    pool.read({"EventLog": LOG})
    pool.read({"b/GridmanagerLog": LINE}, OTHER)
    assert missing(pool, OUTAGES, "09:02:00") == []
    (gap,) = missing(pool, HOLDS, "09:02:00")
    assert gap.startswith(f"the GridmanagerLog of {OTHER} cannot show holds; collect the EventLog")
    pool.read({"c/q.txt": hold_table("09:01:00", host=OTHER)}, "monitor.example.org")
    assert missing(pool, HOLDS, "09:02:00") == []


def test_a_log_is_judged_by_its_own_pauses_at_that_time_of_day(each_pool):
    midnight = ms("00:00:00")
    days = [midnight + day * DAY_MS + minute * MINUTE for day in range(4) for minute in range(8 * 60, 18 * 60, 6)]
    store(each_pool, "htcondor.gridmanager", days)
    last = midnight + 3 * DAY_MS
    assert missing(each_pool, OUTAGES, days[-1] + 13 * 60 * MINUTE) == []
    assert missing(each_pool, OUTAGES, days[-1] + 40 * 60 * MINUTE) != []
    noon = last + DAY_MS + 12 * 60 * MINUTE
    store(each_pool, "htcondor.gridmanager", range(noon - 240 * MINUTE, noon + 1, 6 * MINUTE))
    assert missing(each_pool, OUTAGES, noon + 14 * MINUTE) == []
    (gap,) = missing(each_pool, OUTAGES, noon + 30 * MINUTE)
    assert gap.startswith(f"nothing from the GridmanagerLog of {HOST} since 2026-03-14 12:00 UTC;")


@pytest.mark.parametrize(
    ("interval", "count", "fresh", "stale"), [(13_000, 40, 4, 6), (10 * MINUTE, 6, 29, 31), (MINUTE, 1, 59, 61)]
)
def test_snapshots_are_judged_by_their_interval(each_pool, interval, count, fresh, stale):
    dumps(each_pool, [ms("09:00:00") - number * interval for number in range(count)])
    assert missing(each_pool, QUEUES, ms("09:00:00") + fresh * MINUTE) == []
    assert missing(each_pool, QUEUES, ms("09:00:00") + stale * MINUTE) != []


def test_a_source_that_stopped_counts_until_it_is_retired_and_since_does_not_hide_it(pool):
    start = ms("09:00:00")
    dumps(pool, [start], host="old.example.org")
    dumps(pool, [start + DAY_MS, start + 8 * DAY_MS], host="new.example.org")
    (gap,) = missing(pool, QUEUES, start + DAY_MS + 1, since=start + DAY_MS - MINUTE)
    assert "old.example.org" in gap
    assert missing(pool, QUEUES, start + 8 * DAY_MS + 1) == []
    assert len(missing(pool, QUEUES, start + 300 * DAY_MS)) == 1


def test_two_clusters_of_one_host_are_judged_apart(pool):
    header = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n"
    pool.read({"north/squeue.txt": dated("07:00:00", header), "south/squeue.txt": dated("09:00:00", header)})
    assert len(missing(pool, QUEUES, "09:01:00")) == 1


def test_a_listing_that_was_read_once_does_not_spoil_a_fresh_one_of_its_schedd(pool):
    pool.read({"old/mine.txt": job_table("03:00:00", {"1.0": "I"}), "q.txt": ad("1.0", "09:00:00", "08:00:00")})
    assert missing(pool, QUEUES, "09:01:00") == []


@pytest.mark.parametrize("stale", [f"schedd_a@{HOST}", HOST, "submit1.example.net"])
@pytest.mark.parametrize("names", [("a.txt", "b.txt"), ("q-1.txt", "q-2.txt")])
def test_a_fresh_schedd_does_not_speak_for_its_neighbour(each_pool, stale, names):
    fresh = job_table("02:00:00", {}, f"schedd_b@{HOST}") + job_table("09:00:00", {"1.0": "I"}, f"schedd_b@{HOST}")
    each_pool.read(dict(zip(names, (job_table("03:00:00", {"1.0": "I"}, stale), fresh), strict=True)))
    for subject in (QUEUES, HOLDS):
        (gap,) = missing(each_pool, subject, "09:01:00")
        assert f"table of {stale} since" in gap


def test_the_logs_of_two_schedds_that_one_host_reads_are_judged_apart(each_pool):
    each_pool.read({"one/EventLog": submitted("1.0", "03:00:00", OTHER), "two/EventLog": LOG}, machine="reader")
    (gap,) = missing(each_pool, HOLDS, "09:01:00")
    assert f"event log of {OTHER} since" in gap


def test_a_log_that_may_be_of_any_of_its_hosts_schedds_needs_no_listing_of_its_own(pool):
    listings = "".join(job_table("09:00:00", {"1.0": "I"}, f"{name}@{HOST}") for name in "ab")
    pool.read({"GridmanagerLog": LINE, "q.txt": listings})
    assert missing(pool, HOLDS, "09:01:00") == []


def test_the_pauses_that_are_looked_up_are_those_of_the_whole_week(pool):
    random, minutes = Random(1), [0]
    while minutes[-1] < 5 * 1440:
        minutes.append(minutes[-1] + random.choice([1, 3, 7, 7, 12, 20, 45, 100, 400]))
    times = [ms("00:00:00") + each * MINUTE for each in minutes]
    store(pool, "htcondor.userlog", times)
    verdicts = set()
    for last in random.sample(range(len(times) // 2, len(times)), 40):
        at = times[last] + random.choice([16, 24, 40, 90, 200, 800, 900]) * MINUTE
        pauses = pairwise(times[: last + 1])
        usual = [end - start for start, end in pauses if (at - start + HOUR) % DAY_MS <= end - start + 2 * HOUR]
        verdict = is_too_quiet(pool.store, where(("htcondor.userlog",)), times[last], at)
        assert verdict == (at - times[last] > 2 * max(usual, default=0))
        verdicts.add(verdict)
    assert verdicts == {True, False}


def test_old_accounting_files_are_enough_unless_an_agent_follows_them(pool):
    store(pool, "apel.batch", [ms("09:00:00")])
    later = ms("09:00:00") + 293 * DAY_MS
    assert missing(pool, ACCOUNTING, later) == []
    assert missing(pool, ACCOUNTING, later, since=later - DAY_MS) != []
    store(pool, "logpipe.heartbeat", [later], **{"heartbeat.input": "apel", "heartbeat.interval_seconds": 60})
    assert missing(pool, ACCOUNTING, later) != []


def test_a_site_needs_recent_jobs_of_its_own(each_pool):
    pool = each_pool
    pool.config = pool.config.model_copy(update={"sites": {CE: "NORTH", "ce02*": "SOUTH"}})
    pool.read({"EventLog": routed("9.0", "01:00:00", "ce02.example.org") + LOG}, site="WEST")
    assert missing(pool, OUTAGES, "09:01:00", "north") == []
    assert missing(pool, OUTAGES, "09:01:00", "NORHT") == [
        "no job is known to go to the site NORHT; did you mean NORTH?"
    ]
    assert "[sites]" in missing(pool, OUTAGES, "09:01:00", "WEST")[0]
    assert missing(pool, OUTAGES, "09:01:00", "SOUTH") == [
        "no job of the site SOUTH was seen since 2026-03-10 01:00 UTC"
    ]


@pytest.mark.parametrize("form", ["json", "long", "table"])
@pytest.mark.parametrize("said", ["", "-- Failed to fetch ads from: <192.0.2.1:9618> : x\nCEDAR:6001:Failed\n"])
def test_a_command_that_failed_is_not_an_empty_queue(pool, form, said):
    def listing(clock):
        if form == "json":
            job = {"ClusterId": 1, "ProcId": 0, "JobStatus": 5, "ServerTime": ms(clock) // 1000}
            return f"[\n{json.dumps(job | {'GlobalJobId': f'{HOST}#1.0#1', 'EnteredCurrentStatus': 1773120000})}\n]\n"
        return ad("1.0", clock, "08:00:00") if form == "long" else hold_table(clock, ("1.0", "08:00", AUTH))

    def held_jobs():
        queues = [queue for source in find_queues(pool.store, pool.config, ALWAYS) for queue in source.queues]
        return sum(queue.held for queue in queues), sum(hold.is_active() for hold in pool.holds())

    text = dated("09:00:00", listing("09:00:00")) + dated("09:01:00", said)
    pool.read({"q.log": text})
    (gap,) = missing(pool, QUEUES, "09:01:01")
    assert gap.endswith(f"q.log on {HOST} failed at 2026-03-10 09:01 UTC")
    assert held_jobs() == (1, 1)
    pool.read({"q.log": text + dated("09:02:00", hold_table("09:02:00") if form == "table" else "[]\n")})
    assert missing(pool, QUEUES, "09:02:01") == []
    assert held_jobs() == (0, 0)


def test_a_queue_that_was_always_empty_is_seen(pool):
    pool.read({"q.json": dated("09:00:00", "[]\n") + dated("09:05:00", "[]\n")})
    assert missing(pool, QUEUES, "09:06:00") == []


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("GridmanagerLog", LINE, "there is only a GridmanagerLog"),
        ("q.txt", SUMMARY, f"3 jobs are held on {HOST} at 2026-03-10 09:00 UTC, and the reasons are unknown"),
        ("q.txt", TOTALS_ONLY, "3 jobs are held"),
        ("notes.txt", "Nothing of ours.\n", "collect the EventLog"),
    ],
)
def test_holds_says_unknown_and_what_to_collect(logpipe, logs, name, text, said):
    (logs / name).write_text(text)
    words = " ".join(logpipe("holds", logs).stdout.split())
    assert words.startswith("Unknown") and said in words and "collect" in words
    coverage = logpipe.json("holds", logs)["coverage"]
    assert not coverage["complete"] and said in " ".join(coverage["missing"])


@pytest.mark.parametrize("text", ["", "\n", "-- Failed to fetch ads from: <192.0.2.1:9618> : x\n", "no idea\n"])
def test_a_pipe_with_nothing_readable_is_an_error(logpipe, text):
    result = logpipe("holds", "-", input=text, status=1)
    assert result.stdout == "" and "error" in result.stderr


def test_checks_are_ok_only_while_the_store_is_fresh(logpipe, logs):
    (logs / "EventLog").write_text(LOG)
    (logs / "q.txt").write_text(job_table("09:00:00", {"1.0": "I"}))
    logpipe("ingest", logs, "--host", HOST)
    fresh = ("--until", "2026-03-10T09:05")
    assert logpipe("holds", *fresh).stdout == "No holds.\n"
    for flag, known in (("--ce", "ce01"), ("--submit-host", "submit1")):
        assert logpipe("holds", flag, known, *fresh).stdout == "No holds.\n"
        assert logpipe("holds", flag, "other", *fresh).stdout.startswith("Unknown")
    assert logpipe("outages", *fresh).stdout == "No incidents.\n"
    for command in ("outages", "queues"):
        assert " OK - " in logpipe(command, "--check", *fresh).stdout
        assert "since 2026-03-10 09:00 UTC" in logpipe(command, "--check", status=3).stdout
        logpipe(command, "--check", "--since", "1h", status=3)
        logpipe(command, "--check", "--site", "NORHT", *fresh, status=3)
    for command in (("holds",), ("outages",), ("queues",), ("accounting",), ("job", "1.0")):
        assert logpipe.json(*command)["coverage"].keys() == {"complete", "sources", "missing"}
    assert logpipe.json("queues", *fresh)["coverage"] == {
        "complete": True,
        "sources": [
            {
                "dataset": "htcondor.queue",
                "host": HOST,
                "site": None,
                "of": HOST,
                "newest": iso(ms("09:00:00")),
                "stale": False,
            }
        ],
        "missing": [],
    }


def test_a_live_agent_does_not_make_old_files_fresh(logpipe, logs):
    (logs / "GridmanagerLog").write_text(LINE)
    (logs / "q.txt").write_text(job_table("09:00:00", {"1.0": "I"}))
    with logpipe.running(logs):
        eventually(lambda: logpipe.count("event.dataset:logpipe.heartbeat") and logpipe.count("Checking"))
        for command in ("outages", "queues"):
            assert "silent_sources=0" in logpipe(command, "--check", "--since", "1h", status=3).stdout


def test_the_report_is_not_green_on_a_history_or_on_old_logs(pool):
    pool.read({"history": ad("1.0", None, "09:00:00", status=4) + "*** Offset = 0 ClusterId = 1\n"})
    found = states(content_of(pool.store, pool.config, ms("09:01:00")))
    assert [title for title, state in found.items() if state != "unknown"] == ["Failures"]  # it has the exit codes
    pool.read({"EventLog": LOG})
    assert states(content_of(pool.store, pool.config, ms("09:01:00")))["Holds"] == "ok"
    assert set(states(content_of(pool.store, pool.config, ms("23:00:00"))).values()) == {"unknown"}
