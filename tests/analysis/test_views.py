"""What `holds`, `queues` and `job` make of the views that show less than the whole queue."""

import pytest

from logpipe.analysis.jobs.timeline import timeline
from logpipe.analysis.queues.sources import find_queues
from logpipe.answers import Answers
from logpipe.stores.lookups import where
from logpipe.stores.query import Equals
from logpipe.stores.window import ALWAYS
from tests.analysis.condor import AUTH, HOST, ad, held, job_table

TITLE = f"\n-- Schedd: {HOST} : <192.0.2.1:9618?... @ 03/10/26 "
GRID = " ID OWNER STATUS GRID->MANAGER HOST GRID_JOB_ID\n 1.0 alice {} arc->[?] ce1 x\n"
LESSER_VIEWS = [
    GRID.format("IDLE"),
    " ID OWNER SUBMITTED RUN_TIME HOST(S)\n",
    " ID OWNER SUBMITTED RUN_TIME HOST(S)\n 8.0 alice 3/10 08:00 0+00:00:01 wn1\n",
    "008.000:  Job is running.\n",
    "OWNER BATCH_NAME SUBMITTED DONE RUN IDLE TOTAL JOB_IDS\nalice ID: 8 3/10 08:00 _ 1 _ 1 8.0\n",
    " ID OWNER SUBMITTED RUN_TIME ST COMPLETED CMD\n8.0 alice 3/10 08:00 0+00:00:01 C 3/10 08:01 x\n",
    " ID Owner RequestMemory\n 8.0 alice 100\n",
]


@pytest.mark.parametrize("clock", ["09:00:00", "09:10:00"])
@pytest.mark.parametrize("view", LESSER_VIEWS)
def test_a_lesser_view_ends_no_hold_and_empties_no_queue(pool, view, clock):
    pool.read({"q.txt": job_table("09:00:00", {"1.0": "H", "2.0": "I"}) + f"{TITLE}{clock}\n{view}"})
    assert [hold.is_active() for hold in pool.holds()] == [True]
    (source,) = find_queues(pool.store, pool.config, ALWAYS)
    assert [sum(getattr(each, name) for each in source.queues) for name in ("held", "pending", "running")] == [1, 1, 0]


def test_a_whole_listing_ends_a_hold_that_a_lesser_view_showed_last(pool):
    pool.read({"grid.txt": f"{TITLE}09:05:00\n{GRID.format('HELD')}"})
    pool.read({"q.txt": job_table("09:00:00", {"1.0": "H"}) + job_table("09:10:00", {})})
    assert [hold.is_active() for hold in pool.holds()] == [False]


def reasons(clock, count):
    return f"2026-03-10T{clock}Z\n$ condor_q -af HoldReason | uniq -c\n {count} {AUTH}\n"


def test_a_list_of_reasons_replaces_the_one_before_it(each_pool):
    each_pool.read({"q.txt": reasons("09:00:00", 3) + reasons("09:10:00", 2)})
    assert sum(hold.is_active() for hold in each_pool.holds()) == 2
    assert find_queues(each_pool.store, each_pool.config, ALWAYS) == []


def test_a_reason_without_a_job_is_not_counted_beside_the_job_that_has_it(pool):
    pool.read({"EventLog": held("1.0", "08:00:00") + held("2.0", "08:00:00"), "q.txt": reasons("09:00:00", 3)})
    assert sorted(hold.job_id or "" for hold in pool.holds()) == ["", "1.0", "2.0"]


@pytest.mark.parametrize(("rows", "causes"), [(3, [3]), (2, [3]), (5, [3, 2])])
def test_held_rows_without_reasons_and_reasons_without_jobs_count_once(pool, rows, causes):
    table = job_table("09:01:00", {f"{job}.0": "H" for job in range(rows)})
    pool.read({"jobs.txt": table, "q.txt": reasons("09:00:00", 3)})
    found = Answers(pool.store, pool.config).holds(active=True).found
    assert (found["still_held"], [each["jobs"] for each in found["causes"]]) == (sum(causes), causes)
    assert len(found["submit_hosts"][HOST]) == rows


def test_kept_attributes_can_be_searched_and_lose_their_secrets(each_pool):
    secrets = (
        'DbPassword = "hunter2hunter2"\nClaimId = "<192.0.2.1:9618>#1700000000#7#0123456789abcdef0123456789abcdef"\n'
    )
    text = f'Project = "Dark Matter"\n{secrets}' + ad("1.0", "09:00:00", "08:00:00")
    each_pool.read({"q.txt": text}, attributes="Project,DbPassword,ClaimId")
    query = where(("htcondor.classad",), Equals("htcondor.attributes", "Project=Dark Matter"))
    (event,) = each_pool.store.search(query)
    assert len(event["htcondor.attributes"]) == 3
    assert "hunter2" not in str(event) and "0123456789abcdef" not in str(event)


def test_a_listed_lsf_job_ends_at_its_own_time(pool):
    pool.read({"bjobs.txt": "JOBID STAT EXIT_CODE MEM FINISH_TIME\n7 EXIT 3 2048 Mar 9 08:00 2014 L\n"})
    ended, listed = timeline(pool.rows("lsf.job"))
    assert (ended.time, listed.action) == ("2014-03-09T08:00:00.000Z", "listed")
    assert ended.text == "failed: exit code 3; memory 2,048 in a unit that LSF does not state"
