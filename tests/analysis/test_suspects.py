"""Which nodes are suspects, on farms of many shapes. The runs go straight into a table, since files would take long."""

import subprocess

import pytest

from logpipe.analysis.rates.advice import drain_command, suspects_in
from logpipe.analysis.rates.naming import nodes_by_place
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.table import NODE_FATE, NODE_START, QUICK, Labels, RunOwner, RunPlace, RunRow, RunTable
from logpipe.stores.window import milliseconds
from tests.analysis.farms import HOUR, START, Farm, Job, Try

FATES = {"ok": Fate.SUCCEEDED, "failed": Fate.FAILED}


def suspects(jobs, knows_users=True, site_of=lambda node: None):
    labels = Labels()
    table = RunTable(labels)
    for number, job in enumerate(jobs):
        for each in (each for each in job.tries if each.fate != "evicted"):
            is_quick, site = each.fate != "ok" and each.end - each.start <= 60, site_of(each.nodes[0])
            marks = FATES.get(each.fate, Fate.HELD) | NODE_START | NODE_FATE | QUICK * is_quick
            about = (
                RunOwner(site, None, job.user if knows_users else None),
                RunPlace("lsf", site, None, each.nodes),
                each.fate,
            )
            table.append(RunRow(each.end, number, each.start, marks, 0, 0, job.cluster, *map(labels.number, about)))
    table = table.in_order()
    return {node.name: found for node, found in suspects_in(table, nodes_by_place(table.places())).items()}


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"nodes": 5, "jobs": 400},
        {"slots": 1, "jobs": 450, "batch": 5},
        {"batch": 1, "load": 1.2},
        {"batch": 1, "users": 1},
        {"failure_rate": 0.2},
        {"width": 4, "slots": 1, "jobs": 1000, "can_hold": False},
        {"nodes": 2000, "slots": 1, "jobs": 16_000, "users": 20},
    ],
    ids=str,
)
def test_exactly_the_black_hole_and_the_full_disk_are_suspects(shape):
    for seed in range(1 if shape.get("nodes") == 2000 else 3):
        farm = Farm(seed=seed, **shape)
        assert suspects(farm.all, knows_users=seed != 1).keys() == {farm.hole, farm.full}


@pytest.mark.parametrize("nodes", [30, 2000])
def test_a_healthy_month_has_none(nodes):
    assert not suspects(Farm(nodes=nodes, jobs=12_000, days=30, is_healthy=True, failure_rate=0.12).all)


def _quick_failures(node, clusters, users):
    second = START + 20 * HOUR
    return [
        Job(clusters(at), at, users(at), second, tries=[Try([node], second + 9 * at, second + 9 * at + 3, "failed")])
        for at in range(40)
    ]


def test_a_bad_batch_that_lands_on_one_node_does_not_accuse_it():
    farm = Farm(is_healthy=True)
    assert not suspects(farm.all + _quick_failures(farm.hole, lambda at: 9, lambda at: "user1"))
    assert not suspects(farm.all + _quick_failures(farm.hole, lambda at: 9000 + at, lambda at: "newcomer"))


def test_a_node_that_has_recovered_is_no_longer_active():
    farm = Farm(is_healthy=True)
    found = suspects(farm.all + _quick_failures(farm.hole, lambda at: 9000 + at, lambda at: f"user{at % 5}"))[farm.hole]
    assert (found["active"], found["within_a_minute"], found["users"]) == (False, 40, 5)
    assert milliseconds(found["since"]) == (START + 20 * HOUR) * 1000


def test_a_site_that_fails_as_a_whole_accuses_no_node():
    farm = Farm(is_healthy=True, can_hold=False)
    for each in (each for job in farm.all for each in job.tries if each.nodes[0] < "wn0005"):
        each.fate = "failed"
    assert not suspects(farm.all, site_of=lambda node: "EAST" if node < "wn0005" else "WEST")


@pytest.mark.parametrize("name", ["wn1.example.org", "wn1;touch${IFS}x", "$(id)'\"`id`", "{0}"])
def test_a_name_stays_one_word_of_the_drain_command(name, tmp_path):
    script = f'condor_drain() {{ printf "%s|" "$@"; }}; {drain_command("htcondor", name)}'
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout == f"{name}|"


@pytest.mark.parametrize("name", ["-cancel", "ALL", "wn[1-9]", "wn1,wn2", "wn1 wn2", "wn1\x1b[2J", "192.0.2.7"])
def test_a_name_that_could_mean_something_else_gets_no_command(name):
    assert [drain_command(system, name) for system in ("htcondor", "lsf", "slurm")] == [None] * 3
