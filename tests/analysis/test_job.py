"""One job's timeline."""

import pytest

from logpipe.analysis.jobs.finding import find_jobs
from logpipe.analysis.jobs.story import stories
from tests.analysis.condor import (
    AUTH,
    CE,
    HOST,
    MEMORY,
    ad,
    executing,
    gridmanager_failure,
    gridmanager_hold,
    held,
    hold_table,
    job_table,
    ms,
    released,
    removed,
    routed,
    submitted,
    terminated,
)
from tests.analysis.test_queues_batch import bjobs, squeue

OTHER = "submit2.example.org"


def told(pool, job_id, host=None, fold=True):
    return stories(pool.store, pool.derived(), find_jobs(pool.store, job_id, host), fold)


def steps(story):
    return [(step["time"][11:19], step["action"], step["count"]) for step in story["timeline"]]


def names(pool, job_id, host=None):
    return [(job.key.host, job.key.id) for job in find_jobs(pool.store, job_id, host)]


def batch_line(job_id):
    return f"{job_id}|ann|600|500|10|{ms('11:00:00') // 1000}|{ms('11:10:00') // 1000}|1000|2000|1|1.0|\n"


def blah_line(grid_id, job_id):
    items = {"timestamp": "2026-03-10 11:10:00", "userDN": "/CN=Ann", "userFQAN": "/atlas", "ceID": f"{CE}:9619/x"}
    return (
        " ".join(f'"{name}={value}"' for name, value in (items | {"jobID": grid_id, "lrmsID": job_id}).items()) + "\n"
    )


def test_all_sources_are_in_time_order_with_repeats_folded(each_pool):
    log = submitted("7.0", "08:00:00") + held("7.0", "08:05:00") + released("7.0", "09:30:00") + held("7.0", "09:40:00")
    routine = "".join(f"03/10/26 08:0{n}:00 [77] (7.0) doEvaluateState called: gmState GM_INIT, x\n" for n in (1, 2))
    failures = "".join(gridmanager_failure("7.0", f"08:0{minute}:00") for minute in (3, 4))
    tables = "".join(job_table(f"{clock}:00", {"7.0": "H", "70.0": "I"}) for clock in ("08:30", "09:00", "10:00"))
    each_pool.read({"EventLog": log, "job.log": log, "GridmanagerLog.ann": routine + failures, "q.txt": tables})
    (story,) = told(each_pool, "7")
    assert (story["host"], story["status"], story["ce"]) == (HOST, "held", CE)
    assert steps(story) == [
        ("08:00:00", "submit", 1),
        ("08:01:00", "routine", 2),
        ("08:03:00", "submit_failed", 2),
        ("08:05:00", "hold", 1),
        ("08:30:00", "listed", 2),
        ("09:30:00", "release", 1),
        ("09:40:00", "hold", 1),
        ("10:00:00", "listed", 1),
    ]
    assert len(steps(told(each_pool, "7.0", fold=False)[0])) == 11


def test_a_listing_alone_says_when_the_job_was_held(pool):
    pool.read({"h.txt": "".join(hold_table(clock, ("7.0", "09:00", AUTH)) for clock in ("10:00:00", "11:00:00"))})
    assert steps(told(pool, "7.0")[0]) == [("09:00:00", "held", 1), ("10:00:00", "listed", 2)]


SUBMITTED = submitted("7.0", "08:00:00")
RUNNING = SUBMITTED + executing("7.0", "08:10:00", "wn1")
ENDED = RUNNING + terminated("7.0", "09:00:00")
RELEASED = RUNNING + held("7.0", "08:30:00") + released("7.0", "09:00:00")


@pytest.mark.parametrize(
    ("log", "listing", "status"),
    [
        (ENDED, ad("7.0", "09:00:00", "08:10:00", status=2), "completed"),
        (ENDED, job_table("09:00:20", {"7.0": "R"}), "completed"),
        (RUNNING + terminated("7.0", "08:10:00", 1), ad("7.0", "08:10:00", "08:10:00", status=2), "failed"),
        (RUNNING + held("7.0", "09:00:00"), ad("7.0", "09:00:02", "08:10:00", status=2), "held"),
        (RUNNING + removed("7.0", "09:00:00"), job_table("09:00:00", {"7.0": "R"}), "removed"),
        (RELEASED, ad("7.0", "09:00:00", "08:30:00"), "pending"),
        (gridmanager_hold("7.0", "09:00:00"), job_table("09:00:05", {"7.0": "I"}), "held"),
        (ad("7.0", None, "09:00:00", status=3), ad("7.0", "09:00:00", "08:10:00", status=2), "removed"),
    ],
)
def test_a_listing_that_lags_behind_a_record_does_not_undo_it(pool, log, listing, status):
    pool.read({"log": log, "listing": listing})
    (story,) = told(pool, "7.0")
    assert story["status"] == status
    assert sum(step["text"].endswith("(already out of date)") for step in story["timeline"]) == 1


@pytest.mark.parametrize(
    ("log", "listing", "status"),
    [
        (RELEASED, ad("7.0", "09:00:10", "09:00:05"), "held"),
        (RELEASED, job_table("09:01:00", {"7.0": "H"}), "held"),
        (RUNNING, job_table("08:10:20", {"7.0": "H"}), "held"),
        (SUBMITTED, ad("7.0", "08:00:05", "07:59:59"), "held"),
        (RUNNING, ad("7.0", "08:10:05", "08:09:59", status=2), "running"),
    ],
)
def test_a_listing_that_may_know_more_than_the_log_gives_the_status(pool, log, listing, status):
    pool.read({"log": log, "listing": listing})
    assert [step["status"] for step in told(pool, "7.0")[0]["timeline"]][-1] == status


def test_an_id_of_several_submit_hosts_is_shown_for_each(pool):
    pool.read({"a/EventLog": held("7.0", "09:00:00") + held("7.10", "09:00:00") + held("7.2", "09:00:00")}, host=HOST)
    pool.read({"b/EventLog": held("7.0", "10:00:00")}, host=OTHER)
    assert names(pool, "7") == [(HOST, "7.0"), (HOST, "7.2"), (HOST, "7.10"), (OTHER, "7.0")]
    assert names(pool, "(007.000.000)") == [(HOST, "7.0"), (OTHER, "7.0")]
    assert names(pool, "7.0", "Submit2") == names(pool, f"{OTHER}#7.0#1773100000") == [(OTHER, "7.0")]
    assert names(pool, "*") == []


@pytest.mark.parametrize("batch_id", [f"{HOST}#7.0#1773100000", f"7.0_{HOST}"])
def test_apel_records_join_the_job_of_their_own_schedd(pool, batch_id):
    pool.read({"EventLog": submitted("7.0", "08:00:00")})
    lines = batch_line(batch_id) + batch_line(f"{OTHER}#7.0#1773100000")
    pool.read({"batch-1": lines, "blah-1": blah_line(f"3.0_{CE}", batch_id)}, machine=CE)
    datasets = {story["host"]: {step["dataset"] for step in story["timeline"]} for story in told(pool, "7.0")}
    assert datasets == {HOST: {"htcondor.userlog", "apel.batch", "apel.blah"}, OTHER: {"apel.batch"}}


def test_a_grid_job_is_followed_to_the_accounting_of_its_ce(pool):
    pool.read({"EventLog": routed("7.0", "08:00:00").replace("...", f"\tGridJobId: condor {CE} {CE}:9619 3.0\n...")})
    batch_id = f"{CE}#55.0#1773100000"
    pool.read({"batch-1": batch_line(batch_id), "blah-1": blah_line(f"3.0_{CE}", batch_id)}, machine=CE)
    (story,) = told(pool, "7.0")
    assert {step["dataset"] for step in story["timeline"]} == {"htcondor.userlog", "apel.batch", "apel.blah"}


def test_a_bare_array_id_finds_its_elements(pool):
    rows = (f"{job}|batch|chem|ann|PENDING|Priority" for job in ("8_1", "8_[2-9]", "80"))
    pool.read({"squeue.txt": squeue(*rows, cluster="east"), "bjobs.txt": bjobs("9[1]", "Busy") + bjobs("9[2]", "Busy")})
    assert names(pool, "8") == [("east", "8_1"), ("east", "8_[2-9]")]
    assert (names(pool, "8_5"), names(pool, "8_10")) == ([("east", "8_5")], [])
    assert names(pool, "9") == [("login1", "9[1]"), ("login1", "9[2]")]
    assert names(pool, "9[2]") == [("login1", "9[2]")]


def test_a_blah_line_joins_the_lsf_job_at_its_site(pool):
    pool.read({"bjobs.txt": bjobs(9, "Busy")}, site="SOUTH")
    pool.read({"blah-1": blah_line("x", "9")}, machine=CE, site="SOUTH")
    pool.read({"blah-2": blah_line("y", "9")}, machine=OTHER, site="NORTH")
    assert {job.key[:2]: len(job.events) for job in find_jobs(pool.store, "9")} == {
        ("lsf", "login1"): 2,
        ("apel", OTHER): 1,
    }


def test_the_command_shows_an_incident_only_for_a_job_that_it_held(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    log = "".join(held(f"{job}.0", f"09:{job:02}:00") for job in range(10, 40))
    (logs / "EventLog").write_text(log + routed("1.0", "09:40:00") + held("1.0", "09:40:00", MEMORY + "\x1b[2J"))
    logpipe("ingest", logs, "--host", HOST)
    text = logpipe("job", "20").stdout
    assert f"Incident: CE {CE} failed from 2026-03-10 09:10" in text
    assert max(map(len, text.splitlines())) <= 100
    (incident,) = logpipe.json("job", "20.0")["jobs"][0]["incidents"]
    assert (incident["scope"], incident["subject"], incident["declared"]) == ("ce", CE, None)
    text = logpipe("job", "1.0").stdout
    assert "memory limit" in text and "Incident" not in text and "\x1b" not in text
    assert (
        f"no record of job 20 on {OTHER}; it is known on {HOST}"
        in logpipe("job", "20", "--host", OTHER, status=1).stderr
    )
