"""Faults planted in a running HTCondor, and what logpipe says of them while `run` follows the logs."""

import subprocess
from collections import Counter

import pytest

from tests.support.condor import condor_pool, soon

OK, CRITICAL = 0, 2
HELD = 5
MEMORY_LIMIT = """use POLICY : Hold_If_Memory_Exceeded
MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory
STARTER_UPDATE_INTERVAL = 5"""


def check(logpipe, command):
    return logpipe(command, "--check", status=None).returncode


def incidents(logpipe):
    return [(each["scope"], each["subject"], each["end"] is None) for each in logpipe.json("outages")["incidents"]]


def held_by_category(logpipe):
    held = Counter()
    for cause in logpipe.json("holds", "--active")["causes"]:
        held[cause["category"]] += cause["jobs"]
    return held


def completed(logpipe, ce):
    return logpipe.count(f"event.action:terminate AND job.status:completed AND ce.host:{ce.name}")


def held_in(host):
    return {job for job, ad in host.queue().items() if ad["JobStatus"] == HELD}


def test_a_stopped_ce_is_an_incident_and_a_missing_output_file_is_not(logpipe, follow):
    with condor_pool("submit1", "ce01", "ce02") as (submit, sound, stopped), follow(submit):
        stopped.stop()
        submit.submit(2, to=stopped)
        submit.submit(1, to=sound)
        (faulty,) = submit.submit(1, to=sound, transfer_output_files="missing.root")

        soon(lambda: completed(logpipe, sound) and held_by_category(logpipe) == {"transfer_output": 1})
        soon(lambda: check(logpipe, "outages") == CRITICAL)
        assert incidents(logpipe) == [("ce", stopped.name, True)]
        soon(
            lambda: (
                [ce for each in logpipe.json("queues")["queues"] for ce in each["details"]["down_ces"]]
                == [stopped.name]
            )
        )
        (job,) = logpipe.json("job", faulty)["jobs"]
        assert (job["status"], job["ce"], job["incidents"]) == ("held", sound.name, [])

        stopped.start()
        soon(lambda: completed(logpipe, stopped) == 2 and check(logpipe, "outages") == OK)
        assert logpipe.count("event.dataset:logpipe.unparsed") == 0


def test_the_printed_commands_release_an_ended_outages_jobs_and_no_others(logpipe, follow):
    with condor_pool("submit1", "ce01", "ce02", ce01=MEMORY_LIMIT) as (submit, sound, refusing), follow(submit):
        submit.get_token(refusing, identity="stranger@example.net")
        greedy = submit.submit(2, to=sound, seconds=600, request_memory=1)
        (broken,) = submit.submit(1, to=sound, transfer_output_files="missing.root")
        (paused,) = submit.submit(1, to=sound, hold=True)
        refused = submit.submit(6, to=refusing)

        soon(lambda: held_in(submit) == {*greedy, broken, paused, *refused})
        soon(lambda: held_by_category(logpipe) == {"authentication": 6, "memory": 2, "transfer_output": 1, "user": 1})
        assert incidents(logpipe) == [("ce", refusing.name, True)]
        assert logpipe("holds", "--ids").stdout == ""
        held_since = {job: submit.queue()[job]["EnteredCurrentStatus"] for job in (*greedy, paused)}

        submit.get_token(refusing)
        submit.submit(3, to=refusing)
        submit.run("sh", "-e", given=soon(lambda: logpipe("holds", "--ids").stdout))
        assert held_in(submit) == {*greedy, broken, paused}
        submit.run("sh", "-e", given=logpipe("holds", "--ids", "--action", "remove").stdout)
        soon(lambda: set(submit.queue()) == set(held_since))
        assert {job: ad["EnteredCurrentStatus"] for job, ad in submit.queue().items()} == held_since
        soon(lambda: completed(logpipe, refusing) == 9 and check(logpipe, "outages") == OK)
        found = logpipe.json("holds")
        assert (found["holds"], found["actions"]) == (10, {"fix_first": 2, "wait": 1})


def test_a_job_that_its_ce_holds_is_held_again_whatever_is_changed_at_home(logpipe, follow):
    with condor_pool("submit1", "ce01", ce01=MEMORY_LIMIT) as (submit, ce), follow(submit):
        (job,) = submit.submit(to=ce, seconds=600, request_memory=1)
        soon(lambda: held_in(submit) and held_by_category(logpipe) == {"memory": 1})
        submit.run("condor_qedit", job, "RequestMemory", 1000)
        submit.run("sh", "-e", given=logpipe("holds", "--ids", "--action", "fix_first").stdout)
        soon(lambda: logpipe.json("holds")["holds"] == 2)
        assert [ad["RequestMemory"] for ad in ce.queue("-allusers").values()] == [1]


def test_the_runs_of_a_worker_node_end_no_hold(logpipe, follow):
    with condor_pool("ce01") as (host,), follow(host):
        (faulty,) = host.submit(transfer_output_files="missing.root")
        (sound,) = host.submit()
        soon(lambda: logpipe.count("event.action:run") == 2 and logpipe.count("event.action:(terminate OR hold)") == 2)
        assert held_by_category(logpipe) == {"transfer_output": 1}
        assert [logpipe.json("job", job)["jobs"][0]["status"] for job in (faulty, sound)] == ["held", "completed"]


def test_a_history_shows_a_hold_that_a_log_does_not_double(logpipe):
    with condor_pool("submit1") as (host,):
        (job,) = host.submit(periodic_hold="true")
        soon(lambda: held_in(host))
        host.run("condor_rm", job)
        history = soon(lambda: host.run("condor_history", "-l"))
        assert logpipe.json("holds", "-", input=history)["holds"] == 1
        logpipe("ingest", "--host", host.name, host.logs, host.folder / "var/spool/condor/history")
        found = logpipe.json("holds")
        assert (found["holds"], found["still_held"]) == (1, 0)


def test_a_schedd_that_does_not_answer_has_no_empty_queue(logpipe, follow):
    with condor_pool("submit1") as (host,), follow(host) as agent:
        host.submit(3, periodic_hold="true")
        soon(lambda: logpipe.count("event.dataset:htcondor.classad AND job.status:held") >= 3)
        soon(lambda: [each["held"] for each in logpipe.json("queues")["queues"]] == [3])
        host.stop()
        soon(lambda: "status 1" in agent.log())
        assert [each["held"] for each in logpipe.json("queues")["queues"]] == [3]
        assert held_by_category(logpipe) == {"policy": 3}
        assert check(logpipe, "queues") != OK


@pytest.mark.parametrize("form", ["ISO_DATE", "JSON", "XML"])
def test_an_event_log_is_read_once_through_rotations_and_restarts(logpipe, follow, form):
    settings = f"EVENT_LOG_FORMAT_OPTIONS = {form}\nEVENT_LOG_MAX_SIZE = 4000\nEVENT_LOG_MAX_ROTATIONS = 99"
    jobs = []
    with condor_pool("submit1", submit1=settings) as (host,):
        for _ in range(3):
            with follow(host):
                for _ in range(3):
                    jobs.extend(host.submit(4, periodic_hold="true"))
                    soon(lambda: logpipe.count("event.action:hold") >= len(jobs))
            jobs.extend(host.submit(4, periodic_hold="true"))
        soon(lambda: len(held_in(host)) == len(jobs))
        host.stop()
        logs = sorted(host.logs.glob("EventLog*"))
        logpipe("ingest", "--host", host.name, *logs)
        stored = logpipe.search("event.dataset:htcondor.userlog")
        assert len(logs) > 5
        assert len(stored) == len(logpipe.parse(*logs))
    assert sorted(event["job.id"] for event in stored if event["event.action"] == "hold") == sorted(jobs)


def test_a_pool_leaves_no_process_behind():
    with condor_pool("submit1") as (host,):
        namespace = host.run("readlink", "/proc/self/ns/pid").strip().removeprefix("pid:[").removesuffix("]")

        def users():
            listing = subprocess.run(["ps", "-eo", "pidns=,uid="], capture_output=True, text=True, check=True).stdout
            return {uid for its, uid in map(str.split, listing.splitlines()) if its == namespace}

        assert users() and "0" not in users()
    assert not users()
