"""The gravest incidents, in the words of `logpipe outages`."""

from collections.abc import Sequence
from dataclasses import dataclass

from logpipe.analysis.holds.ranking import jobs_by_host
from logpipe.analysis.outages.incidents import FoundIncidents
from logpipe.analysis.outages.model import Incident
from logpipe.analysis.outages.report import Data, describe
from logpipe.causes.rules import Rules
from logpipe.phrases import minute, period, spoken
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first, top


@dataclass(frozen=True)
class IncidentCard:
    """One incident as the page shows it."""

    number: int
    """As `logpipe outages` numbers it."""
    gravity: tuple[bool, bool, int]
    when: str
    about: Data
    holds: int
    causes: Excerpt[Data]
    jobs: Excerpt[tuple[str, Excerpt[str]]]
    """The ids of the held jobs, by submit host."""

    @property
    def is_expected(self) -> bool:
        return bool(self.about["declared"] and not self.about["overdue"])


@dataclass(frozen=True)
class IncidentsSection:
    """The page's section on outages: the gravest incidents, and counts of all of them."""

    cards: Excerpt[IncidentCard]
    open: int
    undeclared: int
    unknown: int
    """Those for which it is unknown whether they were declared."""
    wrong_zones: list[str]
    ces: int
    submit_hosts: int
    """That failed."""


def describe_incidents(incidents: Sequence[Incident], found: FoundIncidents, rules: Rules) -> IncidentsSection:
    """Only those that are shown are described, since that asks the store."""
    chosen = top(list(enumerate(incidents, 1)), limits.INCIDENTS, lambda pair: gravity(pair[1]))
    return IncidentsSection(
        cards=Excerpt([_card(number, incident, found, rules) for number, incident in chosen], chosen.total),
        open=sum(each.is_open for each in incidents),
        undeclared=sum(each.declared is False for each in incidents),
        unknown=sum(each.declared is None for each in incidents),
        wrong_zones=list(map(str, found.wrong_zones()))[: limits.NOTES],
        ces=len({each.subject for each in incidents if each.scope == "ce"}),
        submit_hosts=len({each.subject for each in incidents if each.scope == "submit_host"}),
    )


def gravity(incident: Incident) -> tuple[bool, bool, int]:
    """Sorts the open ones first, then the undeclared, then those with most holds."""
    return not incident.is_open, bool(incident.declared), -sum(len(each.holds) for each in incident.signals)


def when(incident: Incident) -> str:
    length = spoken(round((incident.last_ms - incident.start_ms) // 1000 / 60) * 60_000)
    if incident.is_open:
        return f"since {minute(incident.start_ms)} (last seen {minute(incident.last_ms)})"
    span = period(incident.start_ms, incident.last_ms)
    return f"from {span} ({length})" if " to " in span else f"at {span}"


def _card(number: int, incident: Incident, found: FoundIncidents, rules: Rules) -> IncidentCard:
    about = describe(incident, found, rules)
    jobs = [(host, first(ids, limits.JOBS)) for host, ids in jobs_by_host(incident.holds).items()]
    return IncidentCard(
        number=number,
        gravity=gravity(incident),
        when=when(incident),
        about=about,
        holds=len(about["holds"]),
        causes=first(about["causes"], limits.PLACES),
        jobs=top(jobs, limits.PLACES, lambda pair: -pair[1].total),
    )
