import json

import pytest
from hypothesis import given

from logpipe.parsers.registry import FORMATS
from logpipe.parsers.slurm.json_listing import MAX_AWAITED_BYTES
from logpipe.parsers.stream import MAX_RECORD_BYTES
from logpipe.parsers.text import MAX_NESTING
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, markers, recognised

FORM = FORMATS["slurm.json"]
JOB = {"job_id": 7, "job_state": ["RUNNING"], "name": 'a "}" b'}
META = {"slurm": {"version": {"major": "24"}, "cluster": "east"}}


def number(value=0, **flags):
    return {"set": True, "infinite": False, "number": value, **flags}


def document(*jobs, indent=2):
    return json.dumps({"jobs": jobs, "last_update": 0, "meta": META, "errors": []}, indent=indent) + "\n"


def job(**changes):
    (event,) = events(FORM, document(JOB | changes))
    return event


def snapshots(text, **options):
    return [(marker["snapshot.time"][11:16], marker["snapshot.rows"]) for marker in markers(FORM, text, **options)]


@pytest.mark.parametrize(
    ("changes", "job_id"),
    [
        ({"array_job_id": number(0), "array_task_id": number(set=False)}, "7"),
        ({"array_job_id": number(5), "array_task_id": number(0)}, "5_0"),
        ({"array_job_id": 5, "array_task_id": None, "array_task_string": "2-9%3"}, "5_[2-9%3]"),
        ({"het_job_id": number(6), "het_job_offset": number(1)}, "6+1"),
    ],
)
def test_the_id_is_the_one_that_the_table_shows(changes, job_id):
    assert job(**changes)["job.id"] == job_id


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(2, 120), (number(2), 120), *((absent, None) for absent in (None, number(infinite=True), 2**32 - 1, True, "2"))],
)
def test_a_number_may_have_any_releases_shape(value, seconds):
    assert job(time_limit=value).get("job.wall_limit_seconds") == seconds


@pytest.mark.parametrize(
    ("state", "name"),
    [("PENDING", "PENDING"), (["CANCELLED", "COMPLETING"], "COMPLETING"), (["PENDING", "REQUEUED"], "PENDING")],
)
def test_the_state_is_the_one_that_the_table_shows(state, name):
    assert job(job_state=state)["slurm.state"] == name


def test_the_description_wins_over_the_reason():
    event = job(job_state="PENDING", state_reason="JobHeldUser", state_description="launch failed requeued held")
    assert event["hold.reason"] == "launch failed requeued held"
    assert event["message"] == '7 a "}" b PENDING (launch failed requeued held)'


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"return_code": number(3), "signal": {"id": number(set=False)}}, (3, None)),
        ({"return_code": number(set=False), "signal": {"id": number(9)}}, (None, 9)),
        (768, (None, None)),
        (number(768), (None, None)),
    ],
)
def test_only_a_structured_exit_code_is_read(outcome, expected):
    event = job(job_state=["FAILED"], exit_code=outcome)
    assert (event.get("job.exit_code"), event.get("job.signal")) == expected


@pytest.mark.parametrize("indent", [2, None])
@pytest.mark.parametrize("jobs", [[], [JOB]])
def test_the_marker_names_the_cluster_even_with_no_jobs(jobs, indent):
    text = document(*jobs, indent=indent)
    (marker,) = markers(recognised(text), text)
    assert (marker["slurm.cluster"], marker["snapshot.rows"]) == ("east", len(jobs))


@pytest.mark.parametrize(
    "other",
    [
        {"jobs": [{"job_id": 7, "state": {"current": ["RUNNING"]}}], "meta": META},
        {"jobs": [], "meta": META | {"command": ["sacct", "--json"]}},
        {"jobs": []},
    ],
)
def test_other_json_is_not_claimed(other):
    assert recognised(json.dumps(other)) is None


WHOLE = document(JOB, JOB | {"job_id": 8})
HALF = WHOLE[: WHOLE.index('"job_id": 8')]
APPENDED = f"2026-03-10T08:00:00Z\n{WHOLE}2026-03-10T09:00:00Z\n{HALF}\n2026-03-10T10:00:00Z\n{document()}"


def test_a_half_written_document_gives_no_rows_and_spares_the_next():
    assert [event.get("job.id") or event["error.message"] for event in events(FORM, APPENDED)] == [
        *("7", "8", "the JSON document is cut short")
    ]
    assert snapshots(APPENDED) == [("08:00", 2), ("10:00", 0)]
    assert_chunking_is_invisible(FORM, APPENDED)


def test_a_bad_job_leaves_the_others_alone():
    deep = JOB | {"x": json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)}
    text = document({"job_state": "RUNNING"}, deep, JOB | {"start_time": 10**15}, JOB)
    assert [event.get("error.message", "").partition(": ")[2] for event in events(FORM, text)] == [
        "it has no job_id",
        f"it is nested deeper than the limit of {MAX_NESTING} levels",
        "a time lies outside the years 1970 to 9999",
        "",
    ]
    assert snapshots(document({"job_state": "RUNNING"})) == []


def test_a_document_may_be_longer_than_a_record():
    jobs = [JOB | {"job_id": id_, "comment": "x" * 2**20} for id_ in range(MAX_RECORD_BYTES // 2**20 + 1)]
    assert snapshots(document(*jobs), cuts=[MAX_AWAITED_BYTES // 2, MAX_AWAITED_BYTES * 2]) == [("12:00", len(jobs))]


@pytest.mark.parametrize("cut", ['    {\n      "job_id": 9', '"job_id": 9', '"last_update"'])
def test_a_long_document_that_was_cut_is_no_snapshot_and_spares_the_next(cut):
    long = document(JOB | {"comment": "x" * MAX_AWAITED_BYTES}, JOB | {"job_id": 9})
    text = long[: long.index(cut)].rstrip(" \n") + "\n" + WHOLE
    assert snapshots(text) == [("12:00", 2)]
    assert sum("cut short" in event.get("error.message", "") for event in events(FORM, text)) == 1


@given(damaged(APPENDED))
def test_damage_never_raises_and_does_not_depend_on_restarts(case):
    assert_chunking_is_invisible(FORM, *case)
