"""An audit as plain data, in the names that JSON and CSV use."""

from collections.abc import Iterator
from typing import Any

from logpipe.analysis.accounting.checking import Audit
from logpipe.analysis.accounting.findings import Case, Status
from logpipe.analysis.accounting.kinds import KINDS, SPEC_FINDINGS
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.totals import Total
from logpipe.parsers.times import iso

Data = dict[str, Any]

_SEVERITIES = ("critical", "warning", "info")


def within_64_bits(seconds: int) -> int:
    """An absurd factor, which has a finding of its own, must not keep the rest out of JSON and the store."""
    return max(-(2**63), min(seconds, 2**63 - 1))


def streamed_document(audit: Audit) -> Data:
    """What `--json` prints, with an iterator for each list that can be long."""
    confirmed, changes = raised(audit, "confirmed"), config_changes(audit)
    details = {
        name: {
            "severity": KINDS[name].severity,
            "effect": KINDS[name].effect,
            "fix": KINDS[name].fix,
            "config_changes": iter([{"site": site, "change": change} for site, change in changes.get(name, ())]),
            "count": audit.findings.counts["confirmed", name],
            "faults": faults(audit, name),
            "cases": cases(audit, "confirmed", name),
        }
        for name in confirmed
    }
    return {
        "findings": {name: audit.findings.jobs("confirmed", name) for name in sorted(confirmed)},
        "summaries": (summary(total) for total in audit.totals if total.jobs),
        "totals": map(balance, audit.totals),
        "details": details,
        "pending": {name: cases(audit, "pending", name) for name in raised(audit, "pending")},
        "unverified": {name: cases(audit, "unverified", name) for name in raised(audit, "unverified")},
        "left_out": iter(audit.left_out),
        "warnings": iter(audit.warnings),
    }


def summary(total: Total) -> Data:
    """What APEL's server will show. Normalised times are HS06-seconds."""
    return {
        "site": total.site or None,
        "year": total.month[0],
        "month": total.month[1],
        "vo": total.vo or None,
        "jobs": total.jobs,
        "wall_seconds": within_64_bits(total.wall),
        "cpu_seconds": within_64_bits(total.cpu),
        "normalised_wall": within_64_bits(total.normalised_wall) if total.has_specs else None,
        "normalised_cpu": within_64_bits(total.normalised_cpu) if total.has_specs else None,
    }


def balance(total: Total) -> Data:
    """The summary, and beside it all that is not in it."""

    def hours(seconds: int) -> float | None:
        return round(within_64_bits(seconds) / 3600, 3) if total.has_specs else None

    return summary(total) | {
        "hs23_hours": hours(total.work),
        "basis": total.basis,
        "hs06_wall_hours": hours(total.normalised_wall),
        "hs06_cpu_hours": hours(total.normalised_cpu),
        "cpu_efficiency": None if total.efficiency is None else round(total.efficiency, 4),
        "lost_jobs": total.lost_jobs,
        "lost_jobs_without_usage": total.lost_jobs_without_usage,
        "lost_wall_seconds": within_64_bits(total.lost_wall),
        "lost_cpu_seconds": within_64_bits(total.lost_cpu),
        "lost_hs23_hours": hours(total.lost_work),
        "lost_hs06_wall_hours": hours(total.lost_normalised_wall),
        "lost_hs06_cpu_hours": hours(total.lost_normalised_cpu),
        "withheld_jobs": total.withheld_jobs,
        "pending_jobs": total.pending_jobs,
        "unverified_jobs": total.unverified_jobs,
    }


def raised(audit: Audit, status: Status) -> list[str]:
    """The findings that have such cases, gravest first."""
    names = (name for name in KINDS if (status, name) in audit.findings.counts)
    return sorted(names, key=lambda name: _SEVERITIES.index(KINDS[name].severity))


def config_changes(audit: Audit) -> dict[str, list[tuple[str, str]]]:
    """For each finding that a spec or a command mends: the sites, and what to change in their client.cfg or to run."""
    changes = audit.spec_changes()
    places = {name: {(site, ce.lower()) for site, ce in audit.findings.ces(name)} for name in SPEC_FINDINGS}
    specs = {name: [(key[0], change) for key, change in changes.items() if key in places[name]] for name in places}
    return specs | audit.commands


def faults(audit: Audit, finding: str) -> Iterator[Data]:
    for fault, jobs in audit.findings.faults(finding):
        place = {"file": fault.path, "offset": fault.offset, "job_id": fault.job or None}
        yield {"site": fault.site or None, **place, "detail": fault.detail, "lost_jobs": jobs}


def cases(audit: Audit, status: Status, finding: str) -> Iterator[Data]:
    return (case_data(case, audit.findings.cause_of(case)) for case in audit.findings.cases(status, finding))


def case_data(case: Case, cause: Fault | None = None) -> Data:
    return {
        "job_id": case.job or None,
        "site": case.site or None,
        "time": iso(case.time * 1000),
        "vo": case.vo or None,
        "ce_id": case.ce or None,
        "host": case.host or None,
        "file": case.path,
        "offset": case.offset,
        "detail": case.detail or None,
        "cause": cause and f"{cause.place}: {cause.text}",
    }
