"""The worker node of a hold, and causes that lie on one node."""

import pytest

from logpipe.analysis.jobs.nodes import node_in
from logpipe.answers import Answers
from tests.analysis.condor import DISK, MEMORY, ad, evicted, executing, held, released, submitted


@pytest.mark.parametrize(
    ("reason", "node"),
    [
        (MEMORY, "wn1.example.org"),
        ("Error from slot1_6@glidein_30_79@WN7.example.org: FILETRANSFER:1:non-zero exit", "wn7.example.org"),
        ("Transfer output files failure at access point ap while receiving from execution point s@wn2. Details", "wn2"),
        ("Error from starter on slot1@wn3: failed", "wn3"),
        ('Received "DENIED" from server for user pilot@example.org', None),
    ],
)
def test_a_reason_names_the_host_of_its_slot(reason, node):
    assert node_in(reason) == node


def test_a_hold_has_the_node_on_which_its_job_was_running(each_pool):
    log = "".join(
        submitted(f"{job}.0", "08:00:00") + executing(f"{job}.0", "08:10:00", f"wn{job}") for job in (2, 3, 4)
    )
    log += evicted("2.0", "08:59:59") + held("2.0", "09:00:00", DISK)
    log += evicted("3.0", "08:20:00") + held("3.0", "09:01:00", DISK)
    log += held("4.0", "09:02:00", DISK) + released("4.0", "09:10:00") + held("4.0", "09:20:00", DISK)
    log += held("5.0", "09:30:00", MEMORY)
    listed = 'LastRemoteHost = "slot1@wn6"\n' + ad("6.0", "10:00:00", "09:40:00", DISK)
    each_pool.read({"EventLog": log, "q.txt": listed})
    assert [hold.node for hold in each_pool.holds()] == ["wn2", None, "wn4", None, "wn1.example.org", "wn6"]


def test_a_cause_says_that_it_lies_on_one_node(pool):
    def holds(first, reason, nodes):
        jobs = ((f"{first + at}.0", node) for at, node in enumerate(nodes))
        return "".join(executing(job, "08:10:00", node) + held(job, "09:00:00", reason) for job, node in jobs)

    spread = holds(30, "Error running docker job: no such image", ["wn2"] * 3 + ["wn3"] * 2)
    pool.read({"EventLog": holds(10, DISK, ["wn7"] * 8) + holds(20, MEMORY, ["wn1"] * 6) + spread})
    answers = Answers(pool.store, pool.config)
    assert [(each["jobs"], each["node"]) for each in answers.holds().found["causes"]] == [
        (8, "wn7"),
        (6, None),
        (5, None),
    ]
    groups = answers.holds(by="node").found["groups"]
    assert [(each["name"], each["jobs"]) for each in groups] == [
        ("wn7", 8),
        ("wn1.example.org", 6),
        ("wn2", 3),
        ("wn3", 2),
    ]
