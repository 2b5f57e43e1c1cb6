"""The incidents, in the words of `logpipe outages`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.answers import Answer, Data
from logpipe.phrases import minute, period, spoken
from logpipe.stores.window import milliseconds
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first, top

Kind = Literal["undeclared", "declared", "overdue"]


@dataclass(frozen=True)
class IncidentCard:
    """One incident as a page shows it."""

    number: int
    """As `logpipe outages` numbers it."""
    about: Data
    """Its document."""
    start_ms: int
    last_ms: int
    causes: Excerpt[Data]

    @property
    def is_open(self) -> bool:
        return self.about["end"] is None

    @property
    def kind(self) -> Kind:
        return "overdue" if self.about["overdue"] else "declared" if self.about["declared"] else "undeclared"

    @property
    def is_expected(self) -> bool:
        return self.kind == "declared"

    @property
    def holds(self) -> int:
        return len(self.about["holds"])

    @property
    def gravity(self) -> tuple[bool, bool, int]:
        """Sorts the open ones first, then the unexpected, then those with most holds."""
        return not self.is_open, self.is_expected, -self.holds

    @property
    def anchor(self) -> str:
        return f"incident-{self.about['id']}"

    @property
    def when(self) -> str:
        if self.is_open:
            return f"since {minute(self.start_ms)} (last seen {minute(self.last_ms)})"
        span = period(self.start_ms, self.last_ms)
        length = spoken(round((self.last_ms - self.start_ms) // 1000 / 60) * 60_000)
        return f"from {span} ({length})" if " to " in span else f"at {span}"

    @property
    def jobs(self) -> dict[str, list[str]]:
        """The ids of the held jobs by submit host, in the order in which they were held."""
        jobs: dict[str, dict[str, None]] = defaultdict(dict)
        for hold in self.about["holds"]:
            if hold["job_id"]:
                jobs[hold["submit_host"]][hold["job_id"]] = None
        return {host: list(jobs[host]) for host in sorted(jobs)}


@dataclass(frozen=True)
class IncidentsSection:
    """A page's section on outages."""

    all: list[IncidentCard]
    """Oldest first."""
    wrong_zones: list[str]
    coverage: Coverage

    @property
    def cards(self) -> Excerpt[IncidentCard]:
        """The gravest, which the report tells in full."""
        return top(self.all, limits.INCIDENTS, lambda each: each.gravity)

    @property
    def listed(self) -> Excerpt[IncidentCard]:
        """Those that have at least a row."""
        return top(self.all, limits.INCIDENT_ROWS, lambda each: each.gravity)


def read_incidents(outages: Answer) -> IncidentsSection:
    cards = [
        IncidentCard(
            number,
            each,
            milliseconds(each["start"]),
            milliseconds(each["last_seen"]),
            first(each["causes"], limits.PLACES),
        )
        for number, each in enumerate(outages.found["incidents"], 1)
    ]
    zones = [each["message"] for each in outages.found["wrong_time_zones"][: limits.NOTES]]
    return IncidentsSection(cards, zones, outages.coverage)
