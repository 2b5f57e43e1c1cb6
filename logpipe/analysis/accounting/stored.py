"""Joined jobs, findings and monthly summaries as rows of the store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from heapq import merge
from itertools import groupby
from operator import itemgetter

import orjson

from logpipe.analysis.accounting import periods, report
from logpipe.analysis.accounting.checking import AuditScope, audit
from logpipe.analysis.accounting.findings import Case
from logpipe.analysis.accounting.kinds import KINDS, SPEC_FINDINGS
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import TemporaryTable
from logpipe.analysis.accounting.totals import JobRecord, Total
from logpipe.delivery.reconcile import Changes, reconcile
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, ACCOUNTING_SUMMARY
from logpipe.stores.base import Store
from logpipe.stores.window import Window, milliseconds

VERSION = 1
SLICE_ROWS = 20_000
"""`reconcile` keeps the keys of its window in memory, so a busy month goes to it in slices."""

_NOT_SUMS = ("site", "year", "month", "vo")


def store_accounting(store: Store, sites: Sequence[Site], window: Window, now: int) -> list[Changes]:
    """For the whole months that the window touches, since a summary is of one."""
    window = periods.whole_months(window)
    with closing(TemporaryTable(("time", "body"))) as jobs:

        def keep(some: list[JobRecord]) -> None:
            for job in some:
                jobs.add((job.batch.end, orjson.dumps(_job_row(job))))

        with audit(store, sites, AuditScope(now, window), keep) as result:
            changes = result.spec_changes()
            joined = (orjson.loads(body) for (body,) in jobs.ask("SELECT body FROM rows ORDER BY time"))
            cases = merge(result.findings.by_time(), result.findings.without_jobs(now), key=lambda case: case.time)
            findings = (_finding_row(case, result.findings.cause_of(case), changes) for case in cases)
            return [
                _reconcile_in_slices(store, ACCOUNTING_JOB, joined, window, monthly=True),
                _reconcile_in_slices(store, ACCOUNTING_FINDING, findings, window, monthly=False),
                reconcile(store, ACCOUNTING_SUMMARY, map(_summary_row, result.totals), window, monthly=False),
            ]


def _reconcile_in_slices(
    store: Store, dataset: str, rows: Iterable[Fields], window: Window, *, monthly: bool
) -> Changes:
    total = Changes(dataset)
    for part, span in _slices(rows, window):
        changes = reconcile(store, dataset, part, span, monthly=monthly)
        total.written += changes.written
        total.unchanged += changes.unchanged
        total.deleted += changes.deleted
    return total


def _slices(rows: Iterable[Fields], window: Window) -> Iterator[tuple[list[Fields], Window]]:
    """`rows` are in order of time. The spans cover the window, and of rows with one id the last is kept."""
    since = window.since_ms
    part: dict[str, Fields] = {}
    for timestamp, same_time in groupby(rows, itemgetter("@timestamp")):
        if len(part) >= SLICE_ROWS:
            yield list(part.values()), Window(since, milliseconds(timestamp))
            since, part = milliseconds(timestamp), {}
        part.update((row["event.id"], row) for row in same_time)
    yield list(part.values()), Window(since, window.until_ms)


def _row(action: str, time: int, key: Sequence[object], fields: Fields) -> Fields:
    id_ = blake2b("\0".join(map(str, (time, *key))).encode(), digest_size=16).hexdigest()
    head = {"@timestamp": iso(time * 1000), "event.id": id_, "event.action": action, "accounting.version": VERSION}
    return present(head | {"accounting.month": periods.label(periods.month_at(time))} | fields)


def _job_row(job: JobRecord) -> Fields:
    site, row, _, owner, spec, vo, is_published = job
    hs06 = spec.benchmark and float(spec.benchmark.hs06)
    fields = {
        "message": f"Job {row.job} of {vo} is {'published' if is_published else 'withheld'}",
        "site.name": site.name,
        "job.id": row.job,
        "vo.name": vo,
        "user.dn": owner and owner.dn,
        "ce.id": owner and owner.ce,
        "ce.host": owner and owner.ce_host,
        "job.start_time": iso(row.start * 1000) if row.start else None,
        "job.end_time": iso(row.end * 1000),
        "job.cores": row.cores,
        "accounting.published": is_published,
        "accounting.wall_seconds": report.within_64_bits(row.scaled_wall),
        "accounting.cpu_seconds": report.within_64_bits(row.scaled_cpu),
        "accounting.hs23_hours": None
        if hs06 is None
        else round(row.scaled_wall * (row.processors or 1) * hs06 / 3600, 6),
        "accounting.hs06_wall_hours": None if hs06 is None else round(row.scaled_wall * hs06 / 3600, 6),
        "accounting.hs06_cpu_hours": None if hs06 is None else round(row.scaled_cpu * hs06 / 3600, 6),
    }
    return _row("job", row.end, (site.name.lower(), row.job.lower()), fields)


def _finding_row(case: Case, cause: Fault | None, changes: dict[tuple[str, str], str]) -> Fields:
    kind = KINDS[case.finding]
    change = changes.get((case.site, case.ce.lower())) if case.finding in SPEC_FINDINGS else None
    detail = f"{cause.place}: {cause.text}" if cause else case.detail
    fields = {
        "message": f"{case.finding}: {case.job}" + (f" ({detail})" if detail else ""),
        "site.name": case.site,
        "job.id": case.job,
        "vo.name": case.vo,
        "ce.id": case.ce,
        "host.name": case.host,
        "log.file.path": case.path,
        "log.offset": case.offset,
        "accounting.finding": case.finding,
        "accounting.status": case.status,
        "accounting.severity": kind.severity,
        "accounting.effect": kind.effect,
        "accounting.fix": f"{kind.fix} {change}" if change else kind.fix,
    }
    return _row(
        "finding",
        case.time,
        (case.finding, case.site, case.job, case.host, case.path, case.offset, *[detail] * (not case.job)),
        fields,
    )


def _summary_row(total: Total) -> Fields:
    sums = {f"accounting.{name}": value for name, value in report.balance(total).items() if name not in _NOT_SUMS}
    fields = {
        "message": f"{periods.label(total.month)} {total.vo}: {total.jobs:,} published, {total.lost_jobs:,} lost",
        "site.name": total.site,
        "vo.name": total.vo,
    }
    return _row("summary", periods.start_of(total.month), (total.site.lower(), total.vo.lower()), fields | sums)
