"""What a real Slurm printed, in each form, for one set of jobs."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.parsers.registry import FORMATS
from tests.support.effort import sampled
from tests.support.parsing import (
    assert_chunking_is_invisible,
    damaged,
    events,
    markers,
    recognised,
    records,
)

FOLDER = Path(__file__).parent / "fixtures" / "slurm-22.05"
EXAMPLES = Path(__file__).parents[2] / "examples"
CAPTURES = {path.name: path.read_bytes() for path in sorted(FOLDER.glob("s*"))}
HEADED = [name for name in CAPTURES if "noheader" not in name and not ("down" in name and name.endswith(".txt"))]
QUEUE = {
    "5": ("running", None),
    "6": ("pending", "Resources"),
    "7_[1-19:2%3]": ("pending", "Priority"),
    "8": ("held", "JobHeldUser"),
    "9": ("pending", "Dependency"),
}


def read(name, reader=events):
    return reader(recognised(CAPTURES[name]), CAPTURES[name])


def values(found, *names):
    return [tuple(event.get(name) for name in names) for event in found]


@pytest.mark.parametrize("form", ["recipe", "default", "long", "all", "cluster", "verbose", "sq"])
def test_each_form_of_squeue_gives_the_same_queue(form):
    found = read(f"squeue-{form}.txt")
    assert {event["job.id"]: (event["job.status"], event.get("job.pending_reason")) for event in found} == QUEUE
    assert values([found[0], found[4]], "user.name", "job.exec_hosts") == [("belle", None), ("atlas1", ["wn01"])]
    assert found[0]["job.name"] == "my run"
    assert values(read(f"squeue-{form}.txt", markers), "snapshot.rows") == [(5,)]


def test_json_agrees_with_the_table_and_adds_the_jobs_that_just_ended():
    jobs = {event["job.id"]: event for event in read("squeue.json")}
    assert [jobs[id_]["job.status"] for id_ in "1234"] == ["completed", "failed", "failed", "removed"]
    for row in read("squeue-recipe.txt"):
        shared = {name for name in row if name.startswith(("job.", "slurm.", "user."))} - {"job.wall_seconds"}
        assert {name: jobs[row["job.id"]].get(name) for name in shared} == {name: row[name] for name in shared}


def test_full_cells_of_the_long_option_run_into_the_next():
    found = read("squeue-Format.txt")
    assert values([found[3], found[4]], "job.name", "hold.reason", "job.exec_hosts", "job.wall_seconds") == [
        ("on hold", "JobHeldUser", None, 0),
        ("reco|pass 2", None, ["wn01"], 88),
    ]


def test_each_iteration_is_a_snapshot():
    assert values(read("squeue-iterate.txt", markers), "snapshot.time", "snapshot.rows") == [
        (f"2026-12-25T12:35:{second}.000Z", 5) for second in (20, 21, 22)
    ]


@pytest.mark.parametrize("name", ["squeue-empty.txt", "squeue-empty.json"])
def test_an_idle_cluster_is_an_empty_queue(name):
    assert values(read(name, markers), "snapshot.dataset", "snapshot.rows") == [("slurm.queue", 0)]


@pytest.mark.parametrize("name", ["squeue-down.txt", "squeue-down-long.txt", "sshare-down.txt"])
def test_a_stopped_controller_is_no_snapshot(name):
    working = CAPTURES[name.split("-")[0] + "-recipe.txt"]
    data = CAPTURES[name] + working + CAPTURES[name]
    assert len(markers(recognised(data), data)) == 1
    assert len(events(recognised(data), data)) == working.count(b"\n") - 2


def test_json_from_a_stopped_controller_has_no_jobs_but_is_no_empty_queue():
    assert read("squeue-down.json", markers) == []
    assert values(read("squeue-down.json"), "error.message") == [("squeue reports an error",)]


@pytest.mark.parametrize("form", ["recipe", "long", "cluster"])
def test_each_form_of_sshare_gives_the_same_tree(form):
    accounts = [event for event in read(f"sshare-{form}.txt") if event["event.action"] == "account_share"]
    names = ("slurm.account", "slurm.share.parent_account", "slurm.share.level_fs", "slurm.share.over_served")
    assert values(accounts[2:], *names) == [
        ("physics", "root", 0.792079, True),
        ("atlas", "physics", 0.3, True),
        ("belle", "physics", None, False),
    ]


@pytest.mark.parametrize("form", ["recipe", "default", "ruled", "long", "delimiter"])
def test_each_form_of_sacct_gives_the_same_outcomes(form):
    found = read(f"sacct-{form}.txt")
    assert values(found[2:7], "job.id", "slurm.step", "job.status", "job.exit_code", "job.signal") == [
        ("2", None, "failed", 3, None),
        ("2", "batch", "failed", 3, None),
        ("3", None, "failed", None, 9),
        ("3", "batch", "removed", None, 9),
        ("5", None, "running", None, None),
    ]
    assert found[6]["job.name"] in ("reco|pass 2", "reco|pass+")
    assert found[-1]["slurm.array.task_count"] == 10


def without_origin(found):
    return [{name: value for name, value in event.items() if name != "message"} for event in found]


@pytest.mark.parametrize(
    "name",
    [
        *("squeue-default.txt", "squeue-sq.txt", "squeue-start.txt", "squeue-all.txt"),
        *("sshare-default.txt", "sshare-long.txt", "sacct-default.txt", "sacct-ruled.txt", "sacct-delimiter.txt"),
    ],
)
def test_named_columns_stand_in_for_the_header(name):
    header, *rows = CAPTURES[name].decode().splitlines()
    columns = [name or "BLANK" for name in header.replace("^|^", " ").split("|" if "all" in name else None)]
    data = "\n".join(row for row in rows if not row.startswith("---"))
    found = events(recognised(CAPTURES[name]), data, columns=tuple(map(str.lower, columns)))
    assert without_origin(found) == without_origin(read(name))


@pytest.mark.parametrize(
    ("name", "dataset", "columns", "field", "last"),
    [
        ("squeue-noheader.txt", "slurm.queue", "JOBID,STATE,REASON", "job.status", "running"),
        ("sshare-noheader.txt", "slurm.share", "Account,User,LevelFS", "slurm.share.depth", 3),
        ("sacct-noheader.txt", "slurm.acct", "JobID,State,Elapsed", "job.wall_seconds", 0),
    ],
)
def test_output_with_no_header_needs_its_columns(name, dataset, columns, field, last):
    data = CAPTURES[name]
    assert recognised(data) is None
    assert all("--columns" in event["error.message"] for event in events(FORMATS[dataset], data))
    found = events(FORMATS[dataset], data, columns=tuple(columns.split(",")))
    assert values(found, "event.dataset") == [(dataset,)] * data.count(b"\n")
    assert found[-1][field] == last


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"  \n\n"),
        lambda data: b"\n".join(line.rstrip() for line in data.split(b"\n")).rstrip(),
        lambda data: b"Saved on 25 December\n\x1b[32m[ops@login1 ~]$\x1b[0m run\n" + data + b"\n[ops@login1 ~]$ ",
    ],
)
@pytest.mark.parametrize("name", [name for name in HEADED if name != "squeue-down.json"])
def test_the_way_that_a_file_was_saved_changes_nothing(name, save):
    data = save(CAPTURES[name])
    assert events(recognised(data), data) == read(name)


@pytest.mark.parametrize("name", HEADED)
def test_a_restart_anywhere_changes_nothing(name):
    data = CAPTURES[name]
    assert_chunking_is_invisible(recognised(data), data, sampled(range(0, len(data), 1 + len(data) // 2500), one_in=7))


@given(st.data(), st.sampled_from([name for name in HEADED if len(CAPTURES[name]) < 4000]))
def test_damage_never_raises_and_does_not_depend_on_restarts(draw, name):
    data, cuts = draw.draw(damaged(CAPTURES[name]))
    form = recognised(CAPTURES[name])
    assert records(form, data, cuts=cuts) == records(form, data)


def test_in_the_example_one_account_is_over_its_share_and_waits():
    folder = EXAMPLES / "north" / "slurm"
    queue, shares, history = (
        events(recognised(data), data)
        for data in ((folder / name).read_bytes() for name in ("squeue.log", "sshare.log", "sacct.txt"))
    )
    over = {row["slurm.account"] for row in shares if row.get("slurm.share.over_served") and "user.name" not in row}
    assert over == {"genomics"}
    latest = [row for row in queue if row["snapshot.time"] == queue[-1]["snapshot.time"]]
    assert {row["slurm.reason_code"] for row in latest if row["slurm.account"] == "genomics"} == {"Priority"}
    assert {row["event.dataset"] for row in history} == {"slurm.acct"}
