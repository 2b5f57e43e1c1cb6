"""APEL's lines against the batch system's own word."""

import pytest

from logpipe.analysis.accounting import periods
from tests.analysis.accounting.apel import (
    CE_HOST,
    DAY,
    END,
    HOUR,
    JOB,
    OTHER,
    at,
    batch,
    blah,
    history,
    lsb_acct,
    lsf_report,
    sacct,
    slurm,
)

GRID_JOB = 'GridResource = "condor ce2.example.org ce2.example.org:9619"\n'


def lost(result):
    return sum(total["lost_jobs"] for total in result.totals), sum(t["lost_hs06_wall_hours"] for t in result.totals)


def test_a_job_in_several_history_files_is_lost_once(each_grid):
    result = each_grid(blah(), batch(), {"history": history() + history(2), "old-history": history(2)})
    assert (len(result.cases["missing_from_apel"]), lost(result)) == (1, (1, 10))


def test_a_missing_job_that_has_a_blah_line_is_lost_once(grid):
    result = grid(blah() + blah(OTHER), batch(), {"history": history(2)})
    assert result.findings == {"blah_without_batch": [OTHER], "missing_from_apel": ["2.0"]}
    assert lost(result)[0] == 1


@pytest.mark.parametrize("job", [JOB, f"name@{JOB}", "1.0_ce1", f"1.0_{CE_HOST}"])
def test_history_is_matched_with_every_form_of_the_id(grid, job):
    assert grid(blah(job), batch(job), {"history": history(cpu=100)}).findings == {"cpu_mismatch": [job]}


def test_a_dropped_line_is_not_also_missing(grid):
    assert set(grid(blah(), batch(factor="undefined"), {"history": history(wall=9)}).findings) == {"scaling_undefined"}


def test_times_are_compared_before_scaling(grid):
    assert grid(blah(), batch(factor="2"), {"history": history()}).findings == {}


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("history", history(2, more=GRID_JOB), "missing_from_apel"),
        ("condor-ce/spool/history", history(2), "missing_from_apel"),
        ("history", history(2, host="submit.example.org"), "of HTCondor at submit, which no APEL line is from: 1"),
        ("history", history(2, end=END - 2 * DAY), "from before the first APEL line: 1"),
        ("sacct.txt", sacct(("5", END, "COMPLETED")), "missing_from_apel"),
    ],
    ids=["grid job", "the CE's queue", "another schedd", "older", "another batch system"],
)
def test_jobs_that_apel_is_not_meant_to_have_are_left_out(grid, name, text, reason):
    result = grid(blah(), batch(), {name: text})
    assert result.findings == {}
    assert reason in result.left_out


def test_a_script_that_stopped_months_ago_leaves_this_months_jobs_missing(grid):
    grid.read({"blah-1": blah(), "batch-1": batch(), "history": history(2, end=at("2026-07-10 00:00:00"))})
    assert grid.check(window=periods.window_of((2026, 7))).findings == {"missing_from_apel": ["2.0"]}


def test_steps_requeues_and_repeated_listings_of_sacct_count_once(grid):
    runs = [(job, end, state) for job in ("77", "78") for end, state in ((END - HOUR, "NODE_FAIL"), (END, "COMPLETED"))]
    listing = sacct(*runs, ("78.batch", END, "COMPLETED"), ("79", END, "REQUEUED"))
    result = grid(blah("77"), slurm(), {"monday.txt": listing, "tuesday.txt": listing})
    assert (result.findings, lost(result)) == ({"missing_from_apel": ["78"]}, (1, 10))


def test_sacct_shows_a_wrong_cpu_time(grid):
    result = grid(blah("77"), slurm(cpu="00:10:00"), {"sacct.txt": sacct(("77", END, "COMPLETED"))})
    assert result.cases["cpu_mismatch"][0]["detail"].startswith("600 s here, 1,800 s in sacct.txt")


def test_lsf_reports_check_lsb_acct(grid):
    reports = lsf_report() + lsf_report(78, cpu=900) + lsf_report(79)
    result = grid(blah("77") + blah("78"), files={"lsb.acct": lsb_acct() + lsb_acct(78), "jobs.out": reports})
    assert result.findings == {"missing_from_apel": ["79"], "cpu_mismatch": ["78"]}


def test_a_listing_with_no_end_times_is_matched_by_id_however_late_it_was_taken(grid):
    listing = "JobID|State|Elapsed|TotalCPU\n77|COMPLETED|02:00:00|30:00.000\n"
    end = at("2020-01-10 12:00:00")
    result = grid(blah("77", end), slurm(end=end), {"sacct.txt": listing})
    assert (result.findings, result.pending) == ({"wall_mismatch": ["77"]}, {})
