"""What to do with each held job, and the commands that follow from it."""

import csv
import io

import pytest

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.coverage.heartbeats import SilentSource
from logpipe.analysis.coverage.sources import EVENT_LOG, StoredSource
from logpipe.analysis.holds.report import unheard_hosts
from logpipe.answers import Answers
from logpipe.errors import UsageError
from tests.analysis.condor import MEMORY, SPOOLING, ad, held, job_table, released, routed
from tests.analysis.outage_days import (
    BY_USER,
    CES,
    DOWN,
    NO_ROUTE,
    TOKEN,
    UNSENT,
    A,
    B,
    Day,
    Fault,
    clock,
    downtime,
    job_event,
    resource,
)
from tests.support.command import Logpipe

CE, OTHER, STILL_DOWN = CES[:3]
ON_A_NODE = "Error from slot1@wn7.example.org: "
READ_ONLY = (
    "Transfer input files failure at execution point slot1@wn7.example.org while receiving files from access point "
    "submit1. Details: writing to file /scratch/dir_7/in.dat: (errno 30) Read-only file system"
)
NO_OUTPUT = (
    "Transfer output files failure at execution point slot1@wn7.example.org while sending files to access point "
    "submit1. Details: reading from file /scratch/dir_7/result.root: (errno 2) No such file or directory"
)
FULL_AT_HOME = (
    "Transfer output files failure at access point submit1 while receiving files from execution point "
    "slot1@wn7.example.org. Details: writing to file /data/result.root: (errno 28) No space left on device"
)


def ask(pool):
    return Answers(pool.store, pool.config)


def jobs_of(hosts):
    return {(host, job) for host, jobs in hosts.items() for job in jobs}


def actions(pool, **flags):
    causes = ask(pool).holds(**flags).found["causes"]
    groups = (each for cause in causes for each in cause["actions"])
    return {job: each["action"] for each in groups for _, job in jobs_of(each["submit_hosts"])}


def burst(reason, ce=CE, start=1):
    """The holds of the jobs 1.0 to 8.0."""
    times = ((f"{job}.0", start + job / 30) for job in range(1, 9))
    return "".join(routed(job, clock(at), ce) + held(job, clock(at + 0.01), reason) for job, at in times)


@pytest.fixture(scope="module")
def day():
    """A CE's fault and a submit host's are over, and another CE is still down."""
    faults = Fault(CE, NO_ROUTE, 1, 2), Fault(A, TOKEN, 3, 4), Fault(STILL_DOWN, DOWN, 6, 99)
    return Day(*faults, jobs_per_hour=40)


@pytest.fixture(scope="module")
def filled(day, tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    logpipe = Logpipe(folder / "data")
    for host in day.hosts:
        (folder / host).mkdir()
        for name, text in day.files(host).items():
            (folder / name).write_text(text)
        logpipe("ingest", "--host", host, "--timezone", "UTC", folder / host)
    return logpipe


@pytest.fixture(scope="module")
def incidents(filled):
    return {each["subject"]: each for each in filled.json("outages")["incidents"]}


@pytest.fixture(scope="module")
def stranded(incidents):
    """The jobs that the submit host's fault held, and whose CE is down now."""
    return {(each["submit_host"], each["job_id"]) for each in incidents[A]["holds"] if each["ce"] == STILL_DOWN}


def test_only_the_jobs_of_ended_incidents_whose_ce_works_are_released(day, filled, stranded):
    result = filled("holds", "--ids")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert [line[:3] for line in lines] == [["condor_release", "-name", host] for host in (A, B)]
    assert stranded
    assert {(line[2], job) for line in lines for job in line[3:]} == (
        day.faults[0].holds | day.faults[1].holds
    ) - stranded
    assert f"left out {len(stranded | day.faults[2].holds)} jobs that must wait" in result.stderr
    assert "would only be held again" in result.stderr


def test_a_cause_has_one_action_and_its_jobs_may_have_others(filled, incidents, stranded):
    causes = {each["category"]: each for each in filled.json("holds")["causes"]}
    assert {name: each["action"] for name, each in causes.items()} == {
        "routing": "release",
        "authentication": "release",
        "network": "wait",
        "memory": "fix_first",
        "user": "wait",
    }
    token = causes["authentication"]
    most, rest = token["actions"]
    assert (most["action"], most["incident"]) == ("release", incidents[A]["id"])
    assert (rest["action"], rest["incident"]) == ("wait", incidents[STILL_DOWN]["id"])
    assert jobs_of(rest["submit_hosts"]) == stranded
    assert f"Submit host {A}" in token["advice"]


def test_until_gives_the_actions_of_that_time(filled):
    causes = filled.json("holds", "--until", "2026-03-10T03:40")["causes"]
    token = next(each for each in causes if each["category"] == "authentication")
    assert [each["action"] for each in token["actions"]] == ["wait"]
    assert "its token or proxy" in token["advice"] and "site" not in token["advice"]
    routing = next(each for each in causes if each["category"] == "routing")
    assert {each["action"]: list(each["submit_hosts"]) for each in routing["actions"]} == {
        "wait": [A],
        "release": [B],
    }


def test_incident_selects_its_holds_and_all_includes_those_that_must_wait(day, filled, incidents):
    found = filled.json("holds", "--incident", incidents[A]["id"][:6], "--ids", "--all")
    assert (jobs_of(found["submit_hosts"]), found["left_out"]) == (day.faults[1].holds, [])
    assert "no incident has the id 'xyz'" in filled("holds", "--incident", "xyz", status=2).stderr


@pytest.mark.parametrize("flags", [("--action", "fix_first"), ("--category", "user")])
def test_jobs_that_are_asked_for_still_go_to_no_ce_that_is_down(filled, flags):
    found = filled.json("holds", "--ids", *flags)
    down = filled.json("holds", "--active", "--ce", STILL_DOWN, *flags)["submit_hosts"]
    assert found["commands"] and jobs_of(found["submit_hosts"]).isdisjoint(jobs_of(down))
    assert [(each["reason"], each["jobs"]) for each in found["left_out"]] == [("wait", len(jobs_of(down)))]


def test_text_csv_and_a_jobs_story_show_the_action(filled, stranded):
    text = filled("holds", "--category", "authentication").stdout
    assert f"Action   wait: {len(stranded)} jobs" in text and "Action   release: " in text
    assert max(map(len, text.splitlines())) <= 100
    (row,) = csv.DictReader(io.StringIO(filled("holds", "--category", "memory", "--csv").stdout))
    assert row["action"] == "fix_first"
    host, job = min(stranded)
    assert f"Action: wait. CE {STILL_DOWN} is down." in filled("job", job, "--host", host).stdout


def test_outages_takes_a_ce(filled):
    assert [each["subject"] for each in filled.json("outages", "--ce", "CE01")["incidents"]] == [CE, A]
    until = ("--check", "--until", "2026-03-10T07:50")
    statuses = [filled("outages", "--ce", ce, *until, status=None).returncode for ce in (CE, STILL_DOWN, "ce99")]
    assert statuses == [0, 2, 3]


@pytest.mark.parametrize(
    ("reason", "ce", "action"),
    [
        (MEMORY, None, "fix_first"),
        (MEMORY, CE, "fix_first"),
        ("The job exceeded allowed job duration of 1:00:00", None, "fix_first"),
        ("HTCondor-CE held job due to expired user proxy.", CE, "fix_first"),
        (NO_OUTPUT, None, "fix_first"),
        (NO_OUTPUT, CE, "remove"),
        (f"{ON_A_NODE}Failed to execute '/scratch/dir_7/run': (errno=8: 'Exec format error')", CE, "remove"),
        ("The job attribute PeriodicHold expression 'NumJobStarts > 10' evaluated to TRUE", None, "remove"),
        (BY_USER, CE, "wait"),
        (SPOOLING, None, "wait"),
        ("Job disappeared from remote schedd", CE, None),
        ("Transfer input files failure using protocol https. Details: Operation timed out", None, None),
        ("The doorman said no", None, None),
    ],
)
def test_a_hold_of_no_incident_gets_the_action_of_its_cause(pool, reason, ce, action):
    pool.read({"EventLog": (routed("1.0", "08:00:00", ce) if ce else "") + held("1.0", "09:00:00", reason)})
    assert actions(pool) == {"1.0": action}
    found = ask(pool).releases().found
    assert found["commands"] == [f"condor_release -name {A} 1.0"] * (action is None)
    assert found["removals"] == [f"condor_rm -name {A} 1.0"] * (action == "remove")
    assert ask(pool).releases(action="remove").found["commands"] == found["removals"]


def test_a_hold_without_a_reason_may_be_its_owners_and_is_released_only_on_request(pool):
    pool.read({"q.txt": job_table("10:00:00", {"1.0": "H"})})
    assert [each["reason"] for each in ask(pool).releases().found["left_out"]] == ["no_reason"]
    assert ask(pool).releases(everything=True).found["submit_hosts"] == {A: ["1.0"]}


def test_a_job_held_before_its_ce_went_down_waits_too(pool):
    jobs = ("1.0", CE), ("2.0", OTHER)
    log = "".join(routed(job, "01:00:00", ce) + held(job, "01:10:00", "ARC_JOB_NEW timed out") for job, ce in jobs)
    pool.read({"EventLog": log, "GridmanagerLog.pilot": resource(5, CE, "now down")})
    assert actions(pool) == {"1.0": "wait", "2.0": None}


def test_failures_that_only_stopped_are_no_ground_for_a_release(pool):
    log = burst(NO_ROUTE) + job_event(1, 20, 5, OTHER)
    pool.read({"EventLog": log})
    (cause,) = ask(pool).holds().found["causes"]
    assert (cause["action"], "release one as a test" in cause["advice"]) == ("wait", True)
    pool.read({"EventLog": log + released("1.0", clock(5.5)) + job_event(1, 1, 6, CE)})
    assert actions(pool) == {f"{job}.0": "release" for job in range(2, 9)}


def test_the_jobs_of_another_host_do_not_show_that_a_submit_host_works_again(pool):
    day = Day(Fault(A, TOKEN, 1, 99), hours=4, jobs_per_hour=30)
    pool.read(day.files(A, until=2) | {f"{A}/later.log": held("999.0", clock(3.9), MEMORY)}, host=A)
    pool.read(day.files(B), host=B)
    (incident,) = ask(pool).outages().found["incidents"]
    assert (incident["subject"], bool(incident["end"]), incident["recovered"]) == (A, True, False)
    assert set(actions(pool, incident=incident["id"]).values()) == {"wait"}


def test_jobs_wait_for_the_end_of_a_downtime_unless_the_ce_is_back_early(each_pool):
    each_pool.read({"EventLog": burst(NO_ROUTE) + job_event(1, 20, 3, CE), "downtimes.xml": downtime(CE, 5, 9)})
    early, during, after = (f"2026-03-10T{hour:02}:00" for hour in (4, 6, 10))
    assert [actions(each_pool, until=each)["1.0"] for each in (early, during, after)] == ["release", "wait", "release"]
    each_pool.read({"GridmanagerLog.pilot": resource(5.1, CE, "now down") + resource(5.6, CE, "now up")})
    assert actions(each_pool, until=during)["1.0"] == "release"


def test_a_cause_waits_while_an_incident_goes_on_causing_it(pool):
    log = burst(UNSENT.format(ce=CE)) + routed("9.0", clock(5), OTHER) + held("9.0", clock(5), UNSENT.format(ce=OTHER))
    downs = resource(1, CE, "now down") + resource(2, CE, "now up") + resource(5, OTHER, "now down")
    pool.read({"EventLog": log, "GridmanagerLog.pilot": downs})
    found = ask(pool).holds().found
    assert (found["causes"][0]["action"], found["actions"]) == ("wait", {"wait": 1, "release": 8})


def test_nothing_is_released_for_a_host_whose_agent_has_fallen_silent(pool):
    pool.read({"EventLog": burst(NO_ROUTE) + job_event(1, 20, 5, CE)})
    assert set(actions(pool).values()) == {"release"}
    sources = [StoredSource(EVENT_LOG, host, None, None, None, 0, True, EVENT_LOG.query) for host in (A, B)]
    silent = [SilentSource(A, "logs", None, 0, "stopped", "no heartbeat")]
    assert list(map(unheard_hosts(Coverage(sources, [], silent, 0)), (A, B))) == [True, False]
    answers = ask(pool)
    answers.coverage = lambda *_: Coverage(sources, [], silent, 0)
    assert answers.releases().found["commands"] == []
    assert "no longer arrive" in answers.holds().found["causes"][0]["advice"]


@pytest.mark.parametrize(
    ("reason", "is_one_batch", "is_the_nodes"),
    [
        (READ_ONLY, True, True),
        (NO_OUTPUT, False, True),
        (NO_OUTPUT, True, False),
        (FULL_AT_HOME, False, False),
    ],
)
def test_a_cause_that_lies_on_one_node_says_so(pool, reason, is_one_batch, is_the_nodes):
    jobs = [f"1.{at}" if is_one_batch else f"{at}.0" for at in range(1, 9)]
    pool.read({"EventLog": "".join(held(job, "09:00:00", reason) for job in jobs) + held("9.0", "09:00:00", MEMORY)})
    cause = ask(pool).holds().found["causes"][0]
    assert (cause["action"], cause["node"]) == ("fix_first", "wn7.example.org" if is_the_nodes else None)
    assert ("node wn7.example.org" in cause["advice"]) == is_the_nodes


@pytest.mark.parametrize(
    ("reason", "says"), [(READ_ONLY, "node wn7.example.org"), (READ_ONLY.replace("slot1@wn7.example.org ", ""), "site")]
)
def test_the_advice_for_a_ces_fault_blames_no_path(pool, reason, says):
    pool.read({"EventLog": burst(reason)})
    (incident,), (cause,) = ask(pool).outages().found["incidents"], ask(pool).holds().found["causes"]
    for advice in (incident["advice"], cause["advice"]):
        assert says in advice and "Fix the path" not in advice


def test_files_get_the_same_actions_with_no_store(logpipe):
    ads = "".join(ad(f"{job}.0", "10:00:00", f"09:5{job}:00") for job in range(1, 9))
    ads += ad("9.0", "10:00:00", "09:00:00", NO_OUTPUT, ce=OTHER)
    result = logpipe("holds", "-", "--ids", input=ads)
    assert (result.stdout, "left out 8 jobs that must wait" in result.stderr) == ("", True)
    assert logpipe("holds", "-", "--ids", "--action", "remove", input=ads).stdout == f"condor_rm -name {A} 9.0\n"


def test_an_action_must_be_known(pool):
    with pytest.raises(UsageError, match="one of wait"):
        ask(pool).holds(action="later")
