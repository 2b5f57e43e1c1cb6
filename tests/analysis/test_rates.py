"""`logpipe jobs`: its counts, from each source and from several at once."""

import time

import pytest

from logpipe.answers import Answers
from logpipe.parsers.times import iso
from tests.analysis.condor import (
    HOST,
    MEMORY,
    executing,
    held,
    job_table,
    ms,
    record,
    released,
    routed,
    submitted,
    terminated,
)
from tests.analysis.farms import Farm

CONDOR = Farm(nodes=12, jobs=250)
BATCH = Farm(nodes=12, jobs=250, can_hold=False, width=2)
KEYS = {"node": lambda job, run: run.nodes, "user": lambda job, run: [job.user], "site": lambda job, run: ["NORTH"]}


def jobs(pool, **flags):
    return Answers(pool.store, pool.config).jobs(**flags).document


def counts(pool, by="node", **flags):
    groups = jobs(pool, by=by, **flags)["groups"]
    return {each["name"]: (each["started"], each["succeeded"], each["failed"], each["held"]) for each in groups}


@pytest.mark.parametrize(
    ("farm", "files"),
    [
        (CONDOR, {"EventLog": Farm.event_log, "history": Farm.history, "startd_history": Farm.startd_history}),
        (BATCH, {"sacct.txt": Farm.sacct}),
        (BATCH, {"lsb.acct": Farm.lsb_acct}),
    ],
    ids=("htcondor", "slurm", "lsf"),
)
def test_the_counts_are_those_of_the_files(each_pool, farm, files):
    each_pool.read({name: write(farm) for name, write in files.items()}, site="NORTH")
    for by, key in KEYS.items():
        assert counts(each_pool, by) == farm.counts(key)
    assert {each["name"] for each in jobs(each_pool, by="node")["groups"] if each["suspect"]} == {farm.hole, farm.full}


def test_each_source_of_htcondor_is_enough_by_itself(pool):
    pool.read({"history": CONDOR.history()})
    assert counts(pool, "user") == CONDOR.counts(KEYS["user"])
    assert {each["node"] for each in jobs(pool)["suspects"]} == {CONDOR.hole, CONDOR.full}


def _life(job, node="wn1", code=1, hour="08"):
    steps = submitted(job, f"{hour}:00:00"), executing(job, f"{hour}:10:00", node)
    return "".join(steps) + terminated(job, f"{hour}:40:00", code)


def _finished_ad(job, **more):
    cluster, proc = job.split(".")
    times = {"QDate": "08:00:00", "JobStartDate": "08:10:00", "CompletionDate": "08:40:00"}
    values = {"ClusterId": cluster, "ProcId": proc, "GlobalJobId": f'"{HOST}#{job}#1"', "JobStatus": 4, "ExitCode": 1}
    values |= {name: ms(clock) // 1000 for name, clock in times.items()} | more
    return "".join(f"{name} = {value}\n" for name, value in values.items()) + "*** Offset = 0\n"


def test_a_job_counts_once_with_all_that_its_sources_know(pool):
    queued, start, end = (ms(clock) // 1000 for clock in ("08:00:00", "08:10:00", "08:40:00"))
    line = f"{HOST}#7.0#{queued}|alice|1800|9|1|{start}|{end}|900|9000|4|1|\n"
    pool.read(
        {
            "EventLog": _life("7.0", "WN1"),
            "jobs/7.log": _life("7.0", "WN1"),
            "batch-1": line + line.replace("7.0", "8.0"),
        }
    )
    pool.read({"east/7.log": submitted("6.0", "07:00:00") + _life("7.0", "WN1")}, timezone="Europe/Zurich")
    pool.read({"history": _finished_ad("7.0"), "q.txt": job_table("08:20:00", {"7.0": "R"})})
    [group] = jobs(pool, by="user")["groups"]
    assert counts(pool) == {"wn1": (1, 0, 1, 0)}
    assert (group["name"], group["lost_core_hours"], group["median_wait_seconds"]) == ("alice", 2, 600)
    assert group["commonest_failure"] == {"name": "exit code 1", "jobs": 1}


def test_an_id_is_another_job_on_another_schedd_or_when_it_is_used_again(pool):
    pool.read({"EventLog": _life("7.0") + _life("7.0", code=0, hour="15")})
    pool.read({"b/EventLog": _life("7.0").replace(HOST, "submit2.example.org")}, machine="submit2.example.org")
    assert counts(pool) == {"wn1": (3, 1, 2, 0)}


def test_retries_holds_on_purpose_and_holds_before_the_start(pool):
    requeued = ("(0) Job terminated and was requeued", "(1) Normal termination (return value 3)")
    log = executing("1.0", "08:00:00", "wn1") + record(4, "1.0", "08:00:05", "Job was evicted.", *requeued)
    log += executing("1.0", "08:00:20", "wn2") + terminated("1.0", "08:30:00")
    log += executing("2.0", "08:40:00", "wn2") + held("2.0", "08:50:00", "via condor_hold (by user alice)", 1)
    log += held("3.0", "09:00:00", MEMORY, 34) + released("3.0", "09:10:00") + held("3.0", "09:20:00", MEMORY, 34)
    pool.read({"EventLog": log + executing("4.0", "09:30:00", "wn2.example.org")})
    assert counts(pool) == {"wn1.example.org": (1, 0, 1, 1), "wn2.example.org": (3, 1, 0, 0)}
    assert counts(pool, "site") == {None: (3, 1, 0, 1)}


def test_a_node_is_known_by_its_slot_or_by_the_history_where_the_log_gives_an_address(pool):
    def started(job, *body):
        return record(1, job, "08:10:00", f"Job executing on host: <192.0.2.{job[0]}:9618>", *body)

    log = started("1.0") + started("1.1") + started("2.0", "SlotName: slot1_3@glidein_7_9@wn2")
    pool.read({"EventLog": log, "history": _finished_ad("1.0", LastRemoteHost='"slot1@wn1"')}, host=HOST)
    assert counts(pool) == {"wn1": (2, 0, 1, 0), "wn2": (1, 0, 0, 0)}


def test_slurm_and_lsf_jobs_in_listings_and_accounts(pool):
    day = "2026-03-10T"
    sacct = [
        "JobID|User|State|ExitCode|Submit|Start|End|NodeList",
        f"1|ann|RUNNING|0:0|{day}08:00:00|{day}08:10:00|Unknown|N1",
        f"1|ann|NODE_FAIL|0:0|{day}08:00:00|{day}08:10:00|{day}08:20:00|N1",
        f"1|ann|COMPLETED|0:0|{day}08:20:00|{day}08:30:00|{day}09:00:00|N2",
        f"2|ann|CANCELLED by 5|0:0|{day}08:00:00|None|{day}08:30:00|None assigned",
        f"3|ann|PREEMPTED|0:0|{day}08:00:00|{day}08:10:00|{day}08:30:00|N2",
    ]
    squeue = (
        "JOBID|USER|STATE|NODELIST|REASON\n1|ann|RUNNING|N2|None\n4|ann|RUNNING|N2|None\n5|ann|PENDING||JobHeldUser\n"
    )
    listings = "".join(f"{day}08:{minute}:00+00:00\n{squeue}" for minute in (40, 45, 50))
    pool.read({"sacct.txt": "\n".join(sacct + sacct[1:]) + "\n", "squeue.txt": listings})
    assert counts(pool) == {"N1": (1, 0, 1, 0), "N2": (3, 1, 0, 0)}

    farm = Farm(nodes=2, jobs=1, batch=1, is_healthy=True, can_hold=False, failure_rate=0)
    bjobs = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"
    submit_time = time.strftime("%b %e %H:%M", time.gmtime(farm.all[0].submitted))
    bjobs += f"100     {farm.all[0].user}   DONE  short      login1.exam wn0000      x[1]       {submit_time}\n"
    pool.read({"lsb.acct": farm.lsb_acct().replace("login1", "login1.example.org"), "bjobs.txt": bjobs}, site="SOUTH")
    assert counts(pool, "site", site="south") == {"SOUTH": (1, 1, 0, 0)}


def test_the_ranking_and_the_window_before(pool):
    def at(ce, first, amount, failed, hour):
        ids = [f"{first}.{proc}" for proc in range(amount)]
        ends = (terminated(job, f"{hour}:30:00", int(at < failed)) for at, job in enumerate(ids))
        return "".join(routed(job, f"{hour}:00:00", ce) for job in ids) + "".join(ends)

    pool.read({"EventLog": at("big", 1, 10, 1, "08") + at("small", 2, 2, 2, "09") + at("big", 3, 200, 80, "09")})
    window = {"since": "2026-03-10T09:00", "until": "2026-03-10T10:00"}
    groups = jobs(pool, by="ce", **window)["groups"]
    assert [(each["name"], each["failure_rate"], each["before"]["failure_rate"]) for each in groups] == [
        ("big", 0.4, 0.1),
        ("small", 1, None),
    ]
    assert groups[0]["histogram"] == [0] * 12 + [80] + [0] * 11
    assert counts(pool, "ce", ce="small") == {"small": (2, 0, 2, 0)}


def test_what_the_sources_cannot_show_is_a_gap(pool):
    def missing(**flags):
        return " ".join(jobs(pool, until="2026-03-10T08:45", **flags)["coverage"]["missing"])

    pool.read({"q.txt": job_table("08:20:00", {"7.0": "R"})})
    assert "no source can show failed jobs" in missing()
    pool.read({"EventLog": submitted("8.0", "08:00:00") + routed("8.0", "08:01:00") + terminated("8.0", "08:40:00")})
    assert missing() == ""
    assert "no source names the worker node" in missing(by="node")
    assert "no job is known to go to the CE ce9" in missing(ce="ce9")


def test_sacct_may_be_an_hour_late(pool):
    farm = Farm(nodes=4, jobs=80, batch=1, days=0.1, is_healthy=True, can_hold=False)
    pool.read({"sacct.txt": farm.sacct()})
    last = max(job.tries[0].end for job in farm.all)
    complete = [jobs(pool, until=iso((last + minutes * 60) * 1000))["coverage"]["complete"] for minutes in (70, 180)]
    assert complete == [True, False]


def test_the_command_prints_the_evidence_and_checks(logpipe, logs):
    (logs / "sacct.txt").write_text(BATCH.sacct())
    logpipe("ingest", logs, "--timezone", "UTC")
    text = logpipe("jobs", "--by", "node").stdout
    assert f"Drain    scontrol update NodeName={BATCH.hole} State=DRAIN 'Reason=jobs fail here'\n" in text
    assert f"{BATCH.full} (suspect)" in text
    assert logpipe("jobs", "--by", "user", "--csv").stdout.startswith("user,started,succeeded,failed,held,")
    assert logpipe("jobs", "--check", status=2).stdout.startswith(f"JOBS CRITICAL - {BATCH.hole} is a suspect since")
    assert logpipe("jobs", "--check", "--since", "1h", status=3).stdout.startswith("JOBS UNKNOWN")
