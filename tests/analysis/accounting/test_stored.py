"""What `correlate` stores."""

import pytest

from logpipe.analysis.accounting.sites import configured_sites
from logpipe.analysis.accounting.stored import store_accounting
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, ACCOUNTING_SUMMARY, field_named
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.accounting.apel import DAY, END, JOB, NOW, OTHER, batch, blah, client_cfg, job_id, parser_log


def correlate(grid, window=ALWAYS, client=None):
    """What was written, left and deleted, of jobs, findings and summaries."""
    changes = store_accounting(grid.store, configured_sites(grid.table(client)), window, NOW)
    return [(each.written, each.unchanged, each.deleted) for each in changes]


def rows(grid, dataset, *names):
    found = list(grid.store.search(where((dataset,))))
    assert [name for row in found for name in row if not field_named(name)] == []
    return sorted(tuple(row.get(name) for name in names) for row in found)


def test_a_finding_that_late_data_repairs_goes_away(each_grid):
    each_grid.read({"blah-1": blah(), "batch-1": batch() + batch(OTHER)})
    assert correlate(each_grid) == [(1, 0, 0), (1, 0, 0), (2, 0, 0)]
    assert rows(each_grid, ACCOUNTING_FINDING, "accounting.finding", "job.id") == [("batch_without_blah", OTHER)]
    assert correlate(each_grid) == [(0, 1, 0), (0, 1, 0), (0, 2, 0)]
    each_grid.read({"blah-2": blah(OTHER)})
    assert correlate(each_grid) == [(1, 1, 0), (0, 0, 1), (1, 0, 1)]
    assert rows(each_grid, ACCOUNTING_FINDING) == []
    assert rows(each_grid, ACCOUNTING_JOB, "job.id", "accounting.hs06_wall_hours") == [(JOB, 10), (OTHER, 10)]
    summary = "site.name", "accounting.month", "vo.name", "accounting.jobs", "accounting.lost_jobs"
    assert rows(each_grid, ACCOUNTING_SUMMARY, *summary) == [("NORTH", "2026-03", "atlas", 2, 0)]


def test_a_short_window_revises_its_whole_month_and_no_other(grid):
    ends = [END - 20 * DAY, END - DAY, END]
    jobs = [job_id(number) for number in range(3)]
    grid.read({"blah-1": "".join(map(blah, jobs, ends)), "batch-1": "".join(map(batch, jobs, ends))})
    correlate(grid)
    assert correlate(grid, Window(END * 1000, END * 1000 + 1)) == [(0, 2, 0), (0, 0, 0), (0, 1, 0)]
    assert rows(grid, ACCOUNTING_SUMMARY, "accounting.jobs") == [(1,), (2,)]


@pytest.mark.parametrize("size", [1, 2, 100])
def test_slices_leave_no_stale_row_and_lose_none(grid, monkeypatch, size):
    monkeypatch.setattr("logpipe.analysis.accounting.stored.SLICE_ROWS", size)
    jobs, ends = [job_id(number) for number in range(7)], [END + number // 2 for number in range(7)]
    grid.read({"blah-1": "".join(map(blah, jobs, ends)), "batch-1": "".join(map(batch, jobs, ends))})
    assert correlate(grid)[:2] == [(7, 0, 0), (0, 0, 0)]
    assert correlate(grid, client=client_cfg("other.example.org:1/x,Si2k,1"))[:2] == [(0, 0, 7), (7, 0, 0)]
    assert all("manual_spec2 = " in fix for (fix,) in rows(grid, ACCOUNTING_FINDING, "accounting.fix"))
    assert correlate(grid)[:2] == [(7, 0, 0), (0, 0, 7)]


def test_an_absurd_factor_is_a_finding_and_stops_nothing(each_grid):
    each_grid.read({"blah-1": blah(), "batch-1": batch(factor="1e15")})
    correlate(each_grid)
    assert rows(each_grid, ACCOUNTING_FINDING, "accounting.finding") == [("value_refused",)]
    assert rows(each_grid, ACCOUNTING_SUMMARY, "accounting.jobs", "accounting.lost_jobs") == [(0, 1)]


def test_a_fault_with_which_no_job_goes_down_has_a_row_too(each_grid):
    each_grid.read({"blah-1-ce1": blah(), "batch-1-ce1": batch(), "log": parser_log(crash="disk full", name="1")})
    correlate(each_grid)
    ((finding, message),) = rows(each_grid, ACCOUNTING_FINDING, "accounting.finding", "message")
    assert finding == "parser_failed" and "disk full" in message
    assert rows(each_grid, ACCOUNTING_SUMMARY, "accounting.hs23_hours", "accounting.basis") == [(10, "predicted")]
