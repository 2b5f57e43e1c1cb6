"""What the logs of other daemons add to a job's story and to an incident."""

import pytest

from logpipe.analysis.jobs.finding import find_jobs
from logpipe.analysis.jobs.story import stories
from tests.analysis.condor import CE, HOST, gridmanager_failure, record, submitted

DENIED = "PERMISSION DENIED to {0}@example.net from host 192.0.2.1 for command 1 (A), access level WRITE: reason: no"


def line(clock, message):
    return f"03/10/26 {clock} {message}\n"


def started(host):
    return line("07:00:00", f"DaemonCore: command socket at <192.0.2.2:9619?alias={host}&noUDP>")


def handed_over(job, clock, grid_id):
    return record(27, job, clock, "Job submitted to grid resource", f"GridJobId: {grid_id}")


PILOT = submitted("7.0", "08:00:00") + handed_over("7.0", "08:00:20", f"condor {CE} {CE}:9619 20.0")
ACCEPTED = line("08:00:19", "(cid:1) Submitting new job 20.0")
ROUTED = line("09:00:00", "JobRouter (src=20.0,dest=21.0,route=A): finalized job")
NEXT_IN_QUEUE = line("08:00:40", "(cid:2) Submitting new job 21.0")


def story_of(pool, job_id="7.0", host=HOST):
    (story,) = stories(pool.store, pool.derived(), find_jobs(pool.store, job_id, host))
    return story


def onward(pool):
    return [(each["system"], each["host"], each["job_id"], each["ce_queue"]) for each in story_of(pool)["onward"]]


def test_a_pilot_goes_from_the_queue_of_htcondor_ce_to_that_of_the_batch_system(each_pool):
    each_pool.read({"EventLog": PILOT})
    batch = submitted("20.0", "08:00:10", CE) + submitted("21.0", "08:00:30", CE)
    files = {"condor-ce/AuditLog": ACCEPTED + NEXT_IN_QUEUE, "condor-ce/JobRouterLog": ROUTED, "condor/EventLog": batch}
    each_pool.read(files, machine=CE)
    assert onward(each_pool) == [("htcondor", CE, "20.0", True), ("htcondor", CE, "21.0", False)]
    assert [(step["time"][11:19], step["part"]) for step in story_of(each_pool)["timeline"]] == [
        *(("08:00:00", 0), ("08:00:19", 1), ("08:00:20", 0), ("08:00:30", 2), ("09:00:00", 1))
    ]


def test_the_next_pilot_in_the_queue_of_a_ce_is_not_the_routed_job(pool):
    pool.read({"EventLog": PILOT})
    pool.read({"condor-ce/AuditLog": ACCEPTED + NEXT_IN_QUEUE, "condor-ce/JobRouterLog": ROUTED}, machine=CE)
    assert onward(pool) == [("htcondor", CE, "20.0", True)]


def test_a_job_on_the_ce_names_the_pilot_that_it_came_from(each_pool):
    each_pool.read({"EventLog": PILOT})
    files = {"ce/AuditLog": ACCEPTED + NEXT_IN_QUEUE, "ce/JobRouterLog": ROUTED}
    each_pool.read(files, machine=CE)
    each_pool.read({"other/AuditLog": ACCEPTED}, machine="ce02.example.org")
    for job_id in ("20.0", "21.0"):
        origin = story_of(each_pool, job_id, CE)["origin"]
        assert (origin["host"], origin["job_id"]) == (HOST, "7.0")
    assert story_of(each_pool, "20.0", "ce02")["origin"] is None


def test_a_pilot_is_followed_to_slurm(pool):
    pool.read({"EventLog": PILOT})
    in_slurm = handed_over("21.0", "08:00:45", f"batch slurm {CE}_9619_{CE}#21.0#1 slurm/20260310/555")
    sacct = "JobID|State|Submit|End\n555|COMPLETED|2026-03-10T08:00:44|2026-03-10T08:50:00\n"
    files = {"condor-ce/AuditLog": ACCEPTED, "condor-ce/JobRouterLog": ROUTED, "condor-ce/EventLog": in_slurm}
    pool.read(files | {"sacct.txt": sacct}, machine=CE)
    pool.read({"other/sacct.txt": sacct}, machine="elsewhere")
    assert onward(pool)[1:] == [("htcondor", CE, "21.0", True), ("slurm", CE, "555", False)]


@pytest.mark.parametrize(
    ("start", "expected"),
    [("Destination schedd (SCHEDD2) not configured", ["20.0", "21.0"]), ("Watching destination schedd x", ["20.0"])],
)
def test_a_plain_router_submits_to_its_own_schedd_unless_it_says_otherwise(pool, start, expected):
    router = started(CE) + line("07:00:00", start) + ROUTED
    pool.read({"a/EventLog": PILOT, "b/AuditLog": ACCEPTED + NEXT_IN_QUEUE, "b/JobRouterLog": router}, machine="laptop")
    assert onward(pool) == [("htcondor", CE, job_id, False) for job_id in expected]


@pytest.mark.parametrize(("machine", "clock"), [("ce02.example.org", "08:00:19"), (CE, "06:00:00"), (CE, "12:00:00")])
def test_the_same_id_on_another_host_or_at_another_time_is_another_job(pool, machine, clock):
    pool.read({"EventLog": PILOT})
    pool.read({"ce/AuditLog": line(clock, "Submitting new job 20.0")}, machine=machine)
    assert onward(pool) == []


@pytest.mark.parametrize(
    "own_log", [{"a/EventLog": PILOT}, {"a/GridmanagerLog.ann": gridmanager_failure("7.0", "08:00:00")}]
)
def test_on_one_machine_a_line_joins_only_the_jobs_of_its_own_folder(pool, own_log):
    lines = {f"{folder}/SchedLog": line("08:01:00", f"Job 7.0 put on hold: in {folder}") for folder in "ab"}
    pool.read(own_log | lines, machine="laptop")
    reasons = {
        len(job.events) > 1: [event["hold.reason"] for event in job.events if "hold.reason" in event]
        for job in find_jobs(pool.store, "7.0")
    }
    assert reasons == {True: ["in a"], False: ["in b"]}
    assert pool.holds() == []


def test_whoever_edits_a_job_is_not_its_owner(pool):
    by = "(cid:{}) AuthMethod=FS, AuthId=(null), CondorId={}@example.org"
    edit = line("08:05:00", by.format(2, "root")) + line("08:05:00", "(cid:2) Set Attribute for job 20.0, A = 1")
    pool.read({"AuditLog": line("08:00:19", by.format(1, "ann")) + ACCEPTED + edit})
    assert story_of(pool, "20.0")["user"] == "ann"


def test_an_incident_shows_the_errors_of_its_own_ce_and_time(each_pool):
    def evidence():
        found = each_pool.derived().incidents()
        return [found.evidence(each).daemon_errors for each in found.in_window]

    denials = "".join(line(f"08:0{minute}:00", DENIED.format("ann")) for minute in range(1, 4))
    own = line("05:00:00", DENIED.format("early")) + denials
    each_pool.read({"ce/SchedLog": own, "ce/AuditLog": denials}, machine=CE)
    each_pool.read({"other/SchedLog": line("08:01:00", DENIED.format("bob"))}, machine="ce02.example.org")
    assert evidence() == []
    each_pool.read({"GridmanagerLog.ann": "".join(gridmanager_failure(f"{n}.0", f"08:0{n}:00") for n in range(1, 9))})
    assert evidence() == [[f"The CE's condor_schedd logged 3 times from 2026-03-10 08:01: {DENIED.format('ann')}"]]
