"""The gravest incidents, in the words of `logpipe outages`."""

from collections.abc import Sequence
from dataclasses import dataclass

from logpipe.analysis.holds.report import jobs_by_host
from logpipe.analysis.outages.incidents import FoundIncidents
from logpipe.analysis.outages.model import Incident
from logpipe.analysis.outages.report import Data, describe, minute, period
from logpipe.analysis.queues.model import spoken
from logpipe.causes.rules import Rules
from logpipe.web import limits
from logpipe.web.limits import Some, first, foremost


@dataclass(frozen=True)
class ToldIncident:
    number: int
    """As `logpipe outages` numbers it."""
    gravity: tuple[bool, bool, int]
    when: str
    about: Data
    holds: int
    causes: Some[Data]
    jobs: Some[tuple[str, Some[str]]]
    """The ids of the held jobs, by submit host."""

    @property
    def is_expected(self) -> bool:
        return bool(self.about["declared"] and not self.about["overdue"])


@dataclass(frozen=True)
class Incidents:
    told: Some[ToldIncident]
    open: int
    undeclared: int
    ces: int
    submit_hosts: int
    """That failed."""


def tell_incidents(incidents: Sequence[Incident], found: FoundIncidents, rules: Rules) -> Incidents:
    """Only those that are shown are described, since that asks the store."""
    chosen = foremost(list(enumerate(incidents, 1)), limits.INCIDENTS, lambda pair: gravity(pair[1]))
    return Incidents(
        told=Some([_told(number, incident, found, rules) for number, incident in chosen], chosen.total),
        open=sum(each.is_open for each in incidents),
        undeclared=sum(not each.declared for each in incidents),
        ces=len({each.subject for each in incidents if each.scope == "ce"}),
        submit_hosts=len({each.subject for each in incidents if each.scope == "submit_host"}),
    )


def gravity(incident: Incident) -> tuple[bool, bool, int]:
    """Sorts the open ones first, then the undeclared, then those with most holds."""
    return not incident.is_open, incident.declared, -sum(len(each.holds) for each in incident.signals)


def when(incident: Incident) -> str:
    length = spoken(round((incident.last_ms - incident.start_ms) // 1000 / 60) * 60_000)
    if incident.is_open:
        return f"since {minute(incident.start_ms)} (last seen {minute(incident.last_ms)})"
    span = period(incident.start_ms, incident.last_ms)
    return f"from {span} ({length})" if " to " in span else f"at {span}"


def _told(number: int, incident: Incident, found: FoundIncidents, rules: Rules) -> ToldIncident:
    about = describe(incident, found, rules)
    jobs = [(host, first(ids, limits.JOBS)) for host, ids in jobs_by_host(incident.holds).items()]
    return ToldIncident(
        number=number,
        gravity=gravity(incident),
        when=when(incident),
        about=about,
        holds=len(about["holds"]),
        causes=first(about["causes"], limits.PLACES),
        jobs=foremost(jobs, limits.PLACES, lambda pair: -pair[1].total),
    )
