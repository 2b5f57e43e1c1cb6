"""What APEL will publish against what it loses, and the first jobs of each finding."""

from dataclasses import dataclass
from itertools import islice
from typing import get_args

from logpipe.analysis.accounting import report
from logpipe.analysis.accounting.checking import Audit
from logpipe.analysis.accounting.findings import Case, Status
from logpipe.analysis.accounting.kinds import KINDS, FindingKind
from logpipe.analysis.accounting.totals import Total
from logpipe.web import limits
from logpipe.web.limits import Some, first, foremost


@dataclass(frozen=True)
class Finding:
    """One finding's card in the report."""

    name: str
    status: Status
    kind: FindingKind
    cases: Some[Case]
    changes: Some[tuple[str, str]]
    """Sites, and what to change in their client.cfg."""


@dataclass(frozen=True)
class Accounts:
    """All that the report's accounting section shows."""

    published: int
    lost: int
    withheld: int
    pending: int
    unverified: int
    lacks_specs: bool
    """Some site has no client.cfg."""
    totals: Some[Total]
    findings: list[Finding]
    """Gravest first."""
    left_out: Some[str]
    warnings: Some[str]

    @property
    def has_data(self) -> bool:
        return bool(self.totals or self.findings)

    def confirmed(self, severity: str) -> list[Finding]:
        return [each for each in self.findings if each.status == "confirmed" and each.kind.severity == severity]


def read_audit(audit: Audit) -> Accounts:
    totals, changes = audit.totals, report.config_changes(audit)
    findings = [
        Finding(
            name=name,
            status=status,
            kind=KINDS[name],
            cases=Some(
                list(islice(audit.findings.cases(status, name), limits.JOBS)), audit.findings.counts[status, name]
            ),
            changes=first(changes.get(name, []), limits.PLACES),
        )
        for status in get_args(Status)
        for name in report.raised(audit, status)
    ]
    return Accounts(
        published=sum(total.jobs for total in totals),
        lost=sum(total.lost_jobs for total in totals),
        withheld=sum(total.withheld_jobs for total in totals),
        pending=sum(total.pending_jobs for total in totals),
        unverified=sum(total.unverified_jobs for total in totals),
        lacks_specs=not all(total.has_specs for total in totals),
        totals=foremost(totals, limits.TOTALS, lambda total: (-total.lost_jobs, -total.jobs)),
        findings=findings,
        left_out=first(audit.left_out, limits.NOTES),
        warnings=first(audit.warnings, limits.NOTES),
    )
