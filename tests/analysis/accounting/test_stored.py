"""What `correlate` stores."""

import os
import random

import pytest

from logpipe.analysis.accounting import stored
from logpipe.analysis.accounting.sites import configured_sites
from logpipe.analysis.accounting.stored import store_accounting
from logpipe.delivery.bulk import write_all
from logpipe.parsers.times import iso
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, ACCOUNTING_PART, ACCOUNTING_SUMMARY, field_named
from logpipe.stores.base import Write
from logpipe.stores.lookups import where
from tests.analysis.accounting.apel import (
    CE_HOST,
    DAY,
    END,
    HOUR,
    JOB,
    NOW,
    OTHER,
    SPEC,
    at,
    batch,
    blah,
    client_cfg,
    history,
    job_id,
    parser_cfg,
    parser_log,
)

MONTHS = [at(f"2026-{month:02}-15 12:00:00") for month in range(1, 9)]


def correlate(grid, client=None):
    """What was written, left and deleted, of jobs, findings and summaries."""
    changes = store_accounting(grid.store, configured_sites(grid.table(client)), NOW)
    return [(each.written, each.unchanged, each.deleted) for each in changes[:3]]


class Rounds:
    """Rounds of `correlate` with one configuration, over a job in each month from January to August."""

    def __init__(self, grid, monkeypatch):
        self.grid, self.now, self._windows = grid, MONTHS[-1] + HOUR, []
        self._tables = grid.table(parser=parser_cfg())
        audit = stored.audit
        monkeypatch.setattr(stored, "audit", lambda *given: self._windows.append(given[2].window) or audit(*given))
        for number, end in enumerate(MONTHS):
            self.add(number, end)
        self.audited()

    def add(self, number, end, lines=(blah, batch), **more):
        files = {f"{line.__name__}-{number:03}": line(job_id(number), end) for line in lines} | more
        self.grid.read(files)
        for name in files:
            os.utime(self.grid.folder / name, (end, end))

    def run(self, rebuild=False):
        return store_accounting(self.grid.store, configured_sites(self._tables), self.now, rebuild)

    def audited(self):
        """The months that a round audits, from one to just before another. Its rows must be those of a rebuild."""
        self._windows.clear()
        self.run()
        months = [tuple(end and int(iso(end)[5:7]) for end in window) for window in self._windows]
        assert [(each.written, each.deleted) for each in self.run(rebuild=True)] == [(0, 0)] * 4
        return months


@pytest.fixture
def rounds(grid, monkeypatch):
    return Rounds(grid, monkeypatch)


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


def test_only_the_months_near_a_change_are_audited(rounds):
    assert rounds.audited() == []
    rounds.add(20, MONTHS[-1] + 60)
    assert rounds.audited() == [(7, None)]
    rounds.grid.read({"late": batch(job_id(21), MONTHS[2])})
    assert rounds.audited() == [(7, None), (2, 5)]
    assert rows(rounds.grid, ACCOUNTING_SUMMARY, "accounting.month", "accounting.lost_jobs")[3] == ("2026-03", 1)


def test_time_alone_turns_a_pending_job_into_a_lost_one(rounds):
    rounds.add(20, MONTHS[-1], [batch])
    rounds.audited()
    assert rows(rounds.grid, ACCOUNTING_FINDING, "accounting.status") == [("pending",)]
    rounds.now += 3 * DAY
    assert rounds.audited() == [(7, None)]
    assert rows(rounds.grid, ACCOUNTING_FINDING, "accounting.status") == [("confirmed",)]


def test_a_damaged_archive_that_no_agent_reads_reaches_every_month_until_it_is_removed(rounds):
    archive = rounds.grid.write("blah-999.gz", b"\x1f\x8b\x08 cut")
    assert rounds.audited() == [(7, None), (None, 7)]
    assert set(rows(rounds.grid, ACCOUNTING_SUMMARY, "accounting.jobs", "accounting.lost_jobs")) == {(0, 1)}
    archive.unlink()
    rounds.audited()
    assert set(rows(rounds.grid, ACCOUNTING_SUMMARY, "accounting.jobs", "accounting.lost_jobs")) == {(1, 0)}


def test_a_line_that_comes_too_long_after_its_partner_changes_the_partners_month(rounds):
    rounds.add(20, MONTHS[1], [blah])
    rounds.audited()
    rounds.add(20, MONTHS[-1], [batch])
    rounds.audited()
    assert rows(rounds.grid, ACCOUNTING_FINDING, "accounting.finding") == [("outside_join_window",)]


def test_a_row_that_was_deleted_comes_back(rounds):
    (row,) = (each for each in rounds.grid.store.search(where((ACCOUNTING_SUMMARY,))) if "2026-02" in each["message"])
    write_all(rounds.grid.store, [Write("delete", ACCOUNTING_SUMMARY, "", row["event.id"], b"")])
    assert rounds.audited() == [(7, None), (2, 3)]


def test_rounds_over_late_and_lone_lines_equal_one_audit_of_everything(rounds):
    chance = random.Random(19)
    for number in range(20, 28):
        end = chance.randrange(MONTHS[0], MONTHS[-1] + 20 * DAY)
        lines = chance.choice([(blah, batch), (blah,), (batch,)])
        rounds.add(number, end, lines, **{f"history.{number}": history(number, end, chance.choice([HOUR, 60]))})
        rounds.now = max(rounds.now, end) + chance.randrange(3 * DAY)
        rounds.run()
    said = rounds.grid.check(rounds._tables, rounds.now)
    sums = "jobs", "lost_jobs", "pending_jobs", "hs23_hours"
    assert rows(rounds.grid, ACCOUNTING_SUMMARY, *(f"accounting.{name}" for name in sums)) == sorted(
        tuple(each[name] for name in sums) for each in said.totals
    )
    found = (said.findings, said.pending, said.unverified)
    cases = [(name, job) for each in found for name, jobs in each.items() for job in jobs]
    assert rows(rounds.grid, ACCOUNTING_FINDING, "accounting.finding", "job.id") == sorted(cases) != []


def test_sums_and_findings_are_split_by_ce(grid):
    host = "ce2.example.org"
    ce, jobs = f"{host}:9619/{host}-condor", [job_id(1, host), job_id(2, host), job_id(3, "unknown.example.org")]
    grid.read({"blah-1": blah() + blah(jobs[0], ce=ce), "batch-1": batch() + "".join(map(batch, jobs))})
    correlate(grid, client_cfg(SPEC, f"{ce},HEPSPEC,20"))
    parts = grid.store.search(where((ACCOUNTING_PART,)))
    assert {(row.get("ce.host"), row["accounting.hs23_hours"], row["accounting.lost_jobs"]) for row in parts} == {
        (CE_HOST, 10, 0),
        (host, 20, 0),
        (host, 0, 1),
        (None, 0, 1),
    }
    assert rows(grid, ACCOUNTING_FINDING, "job.id", "ce.host") == [(jobs[1], host), (jobs[2], None)]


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
