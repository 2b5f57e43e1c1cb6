"""Joined jobs, findings and monthly summaries as rows of the store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from heapq import merge
from itertools import groupby
from operator import attrgetter, itemgetter

import orjson

from logpipe.analysis.accounting import periods, report
from logpipe.analysis.accounting.ces import JobOrigin
from logpipe.analysis.accounting.checking import Audit, AuditScope, audit
from logpipe.analysis.accounting.findings import Case
from logpipe.analysis.accounting.kinds import KINDS, SPEC_FINDINGS
from logpipe.analysis.accounting.revision import AuditRevision
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import TemporaryTable
from logpipe.analysis.accounting.totals import JobRecord, Total
from logpipe.analysis.row_fields import span
from logpipe.delivery.reconcile import Changes, reconcile, with_unchanged
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.schema import ACCOUNTING_FINDING, ACCOUNTING_JOB, ACCOUNTING_PART, ACCOUNTING_SUMMARY
from logpipe.stores.base import Store, month_of
from logpipe.stores.window import Window, milliseconds

VERSION = 1
SLICE_ROWS = 20_000
"""`reconcile` keeps the keys of its window in memory, so a busy month goes to it in slices."""

_DATASETS = (ACCOUNTING_JOB, ACCOUNTING_FINDING, ACCOUNTING_SUMMARY, ACCOUNTING_PART)
_NOT_SUMS = ("site", "year", "month", "vo")


def store_accounting(store: Store, sites: Sequence[Site], now: int, rebuild: bool = False) -> list[Changes]:
    """Audit the months that may have changed, and store their rows."""
    changes = {dataset: Changes(dataset) for dataset in _DATASETS}
    revision = AuditRevision(store, sites, now, _DATASETS, rebuild)
    if revision.is_due:
        for window in revision.earlier(_store_months(store, sites, AuditScope(now, revision.recent()), changes)):
            _store_months(store, sites, AuditScope(now, window), changes)
        revision.save()
    return [with_unchanged(store, each) for each in changes.values()]


def _store_months(store: Store, sites: Sequence[Site], scope: AuditScope, changes: dict[str, Changes]) -> list[object]:
    """Add to `changes`, and return `Audit.far_reaching`."""
    first_kept = store.expired().get(ACCOUNTING_JOB, "")
    with closing(TemporaryTable(("time", "body"))) as jobs:

        def keep(some: list[JobRecord]) -> None:
            for job, row in zip(some, map(_job_row, some), strict=True):
                if month_of(row["@timestamp"]) >= first_kept:
                    jobs.add((job.batch.end, orjson.dumps(row)))

        with audit(store, sites, scope, keep) as result:
            rows = {
                ACCOUNTING_JOB: (orjson.loads(body) for (body,) in jobs.ask("SELECT body FROM rows ORDER BY time")),
                ACCOUNTING_FINDING: _finding_rows(result, scope),
                ACCOUNTING_SUMMARY: _summary_rows(result.totals),
                ACCOUNTING_PART: _summary_rows(result.totals_by_ce),
            }
            for dataset, own in rows.items():
                for part, window in _slices(own, scope.window):
                    done = reconcile(store, dataset, part, window, monthly=dataset == ACCOUNTING_JOB)
                    changes[dataset].written += done.written
                    changes[dataset].deleted += done.deleted
            return result.far_reaching


def _finding_rows(result: Audit, scope: AuditScope) -> Iterator[Fields]:
    """A fault that costs no job yet is of the present, so only the audit that reaches the present gives it a row."""
    findings = result.findings
    standing = findings.without_jobs(scope.now) if scope.window.until_ms is None else ()
    for month, cases in groupby(
        merge(findings.by_time(), standing, key=attrgetter("time")), lambda case: periods.month_at(case.time)
    ):
        changes = result.spec_changes(periods.window_of(month))
        for case in cases:
            ce_host = result.ce_hosts.of(case.site, JobOrigin(case.ce, case.schedd))
            yield _finding_row(case, findings.cause_of(case), changes, ce_host)


def _summary_rows(totals: list[Total]) -> Iterator[Fields]:
    return map(_summary_row, sorted(totals, key=attrgetter("month")))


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
    when = span(iso(time * 1000), iso(time * 1000)) | {"accounting.month": periods.label(periods.month_at(time))}
    return present(head | when | fields)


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


def _finding_row(case: Case, cause: Fault | None, changes: dict[tuple[str, str], str], ce_host: str) -> Fields:
    kind = KINDS[case.finding]
    change = changes.get((case.site, case.ce.lower())) if case.finding in SPEC_FINDINGS else None
    detail = f"{cause.place}: {cause.text}" if cause else case.detail
    fields = {
        "message": f"{case.finding}: {case.job}" + (f" ({detail})" if detail else ""),
        "site.name": case.site,
        "job.id": case.job,
        "vo.name": case.vo,
        "ce.id": case.ce,
        "ce.host": ce_host,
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
    key = [total.site.lower(), total.vo.lower()]
    if total.ce is not None:
        key.append(total.ce)
        sums |= {"ce.host": total.ce, "accounting.basis": None}
    return _row("summary", periods.start_of(total.month), key, fields | sums)
