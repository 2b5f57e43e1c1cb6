"""Runs every check, a bucket of job ids at a time."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from logpipe.analysis.accounting.absence import Absence
from logpipe.analysis.accounting.batch_system import CrossCheck
from logpipe.analysis.accounting.findings import Findings
from logpipe.analysis.accounting.join import Join, group_lines
from logpipe.analysis.accounting.kinds import SPEC_FINDINGS
from logpipe.analysis.accounting.loading import StoredRows
from logpipe.analysis.accounting.published import Published
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import Sent
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import BUCKETS, Buckets
from logpipe.analysis.accounting.totals import JobRecord, Total, Totals
from logpipe.stores.base import Store
from logpipe.stores.window import ALWAYS, Window


class AuditScope(NamedTuple):
    """Which jobs and findings an audit is about, and when it is made."""

    now: int
    window: Window = ALWAYS
    """Of the jobs' ends."""
    site: str | None = None
    vo: str | None = None
    findings: tuple[str, ...] = ()


@dataclass
class Audit:
    """The result of all checks: the monthly totals, the findings, and what could not be checked."""

    sites: list[Site]
    totals: list[Total]
    findings: Findings
    left_out: list[str]
    """What could not be checked, and why."""
    warnings: list[str]

    def spec_changes(self) -> dict[tuple[str, str], str]:
        """What to change for each site and CE id (in lower case) that lacks a spec."""
        places = [place for finding in SPEC_FINDINGS for place in self.findings.ces(finding)]
        return {
            (site.name, ce): change
            for site in self.sites
            for ce, change in site.spec_changes({ce for name, ce in places if name == site.name and ce}).items()
        }


@contextmanager
def audit(
    store: Store,
    sites: Sequence[Site],
    question: AuditScope,
    take_jobs: Callable[[list[JobRecord]], None] | None = None,
) -> Iterator[Audit]:
    """`take_jobs` is given the jobs of the window that APEL has a record of, some at a time."""
    with closing(Findings(question.window, question.vo, question.findings)) as findings:
        with ExitStack() as stack:
            if gc.isenabled():  # rows form no cycles, and looking for some takes a sixth of the time
                gc.disable()
                stack.callback(gc.enable)
            result = _run(store, EventReader(store, sites, question.site), question, findings, take_jobs, stack)
        findings.finish()
        yield result


def _run(
    store: Store,
    reader: EventReader,
    question: AuditScope,
    findings: Findings,
    take_jobs: Callable[[list[JobRecord]], None] | None,
    stack: ExitStack,
) -> Audit:
    window = question.window
    stored, totals = StoredRows(store, reader, window, stack), Totals(window)
    sent = stack.enter_context(closing(Buckets(Sent)))
    absence = Absence(store, reader.files, stored.window, question.now)
    published = Published(reader, findings, absence, sent)
    for site in filter(reader.is_wanted, reader.sites):
        published.read(site)
    stored.read()
    join, cross_check = Join(reader, findings, totals, absence), CrossCheck(reader, findings, totals, absence)
    for bucket in range(BUCKETS):
        blahs, batches = stored.blahs.rows(bucket), stored.batches.rows(bucket)
        groups = group_lines(reader.files, blahs, batches)
        stored.add_distant_lines(groups)
        jobs = [job for lines in groups for job in join.run(lines)]
        cross_check.run(stored.records.rows(bucket), chain(blahs, batches))
        published.compare_jobs(jobs, sent.rows(bucket), stored.first_lines)
        if take_jobs:
            take_jobs([job for job in jobs if window.covers(job.batch.time * 1000)])
    sums = totals.finish()
    published.compare_months(sums, totals.jobs_by_ce, window)
    wanted = [total for (*_, vo), total in sums.items() if question.vo is None or question.vo.lower() == vo]
    wanted.sort(key=lambda total: (total.site, total.month, not total.vo, total.vo))
    sites = sorted(stored.coverage, key=lambda site: site.name)
    left_out = [*(note for site in sites for note in _left_out(site, stored)), *published.left_out]
    if reader.other_sites:
        names = ", ".join(sorted(name or "(no site)" for name in reader.other_sites))
        left_out.append(f"the APEL lines of {names}; --site names the site whose lines are meant")
    return Audit(sites, wanted, findings, left_out, [note for site in sites for note in _warnings(site, stored)])


def _left_out(site: Site, stored: StoredRows) -> Iterator[str]:
    at = f"{site.name}: " if site.name else ""
    if site not in stored.first_lines:
        yield f"{at}everything, since the store has no blah or batch line for it"
        return
    if not site.has_specs:
        yield (
            f"{at}normalised times, VO filters, spec_numbering_gap, ce_id_mismatch and missing_spec, which need "
            "client.cfg (--client-cfg). Every CE is taken to have a spec."
        )
    coverage = stored.coverage[site]
    if not coverage.checked:
        yield (
            f"{at}missing_from_apel, wall_mismatch and cpu_mismatch, which need the batch system's own records of "
            "these jobs (HTCondor history, LSF reports or sacct output)"
        )
    for reason, count in sorted(coverage.passed_over.items()):
        yield f"{at}the batch system's records {reason}: {count:,}"


def _warnings(site: Site, stored: StoredRows) -> Iterator[str]:
    yield from (warning for client in site.clients for warning in client.warnings)
    yield from (warning for parser in site.parsers for warning in parser.warnings)
    if count := stored.allocations[site]:
        yield (
            f"{site.name}{': ' * bool(site.name)}cpu_is_allocation: the CPU time of Slurm lines ({count:,}) is elapsed "
            "time times cores, so their efficiency is always 100%; use TotalCPU in slurm_acc.sh"
        )
