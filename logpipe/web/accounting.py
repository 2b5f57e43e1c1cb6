"""What APEL will publish against what it loses, and the first jobs of each finding."""

from dataclasses import dataclass
from itertools import islice
from typing import get_args

from logpipe.analysis.accounting import report
from logpipe.analysis.accounting.checking import Audit
from logpipe.analysis.accounting.findings import Case, Status
from logpipe.analysis.accounting.kinds import KINDS, FindingKind
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.totals import Total
from logpipe.analysis.coverage.gaps import Coverage
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first, top


@dataclass(frozen=True)
class FindingCard:
    """One accounting finding as the page shows it, with its first jobs."""

    name: str
    status: Status
    kind: FindingKind
    faults: Excerpt[tuple[Fault, int]]
    """The lines and settings at fault, each with the number of jobs that go down with it."""
    cases: Excerpt[Case]
    changes: Excerpt[tuple[str, str]]
    """Sites, and what to change in their client.cfg or to run."""


@dataclass(frozen=True)
class AccountingSection:
    """The page's section on accounting."""

    published: int
    lost: int
    withheld: int
    pending: int
    unverified: int
    lacks_specs: bool
    """Some site has no client.cfg."""
    totals: Excerpt[Total]
    findings: list[FindingCard]
    """Gravest first."""
    left_out: Excerpt[str]
    warnings: Excerpt[str]
    gaps: Excerpt[str]
    """Why the section cannot say that all is well."""
    coverage: Coverage

    @property
    def has_data(self) -> bool:
        return bool(self.totals or self.findings)

    @property
    def cards(self) -> Excerpt[FindingCard]:
        return first(self.findings, limits.FINDINGS)

    def confirmed(self, severity: str) -> list[FindingCard]:
        return [each for each in self.findings if each.status == "confirmed" and each.kind.severity == severity]


def read_audit(audit: Audit, coverage: Coverage, room: int = 1) -> AccountingSection:
    totals, changes = audit.totals, report.config_changes(audit)
    findings = [
        FindingCard(
            name=name,
            status=status,
            kind=KINDS[name],
            faults=first(audit.findings.faults(name) if status == "confirmed" else [], limits.PLACES * room),
            cases=Excerpt(
                list(islice(audit.findings.cases(status, name), limits.JOBS * room)),
                audit.findings.counts[status, name],
            ),
            changes=first(changes.get(name, []), limits.PLACES),
        )
        for status in get_args(Status)
        for name in report.raised(audit, status)
    ]
    return AccountingSection(
        published=sum(total.jobs for total in totals),
        lost=sum(total.lost_jobs for total in totals),
        withheld=sum(total.withheld_jobs for total in totals),
        pending=sum(total.pending_jobs for total in totals),
        unverified=sum(total.unverified_jobs for total in totals),
        lacks_specs=not all(total.has_specs for total in totals),
        totals=top(totals, limits.TOTALS * room, lambda total: (-total.lost_jobs, -total.jobs)),
        findings=findings,
        left_out=first(audit.left_out, limits.NOTES),
        warnings=first(audit.warnings, limits.NOTES),
        gaps=first(audit.gaps, limits.NOTES),
        coverage=coverage,
    )
