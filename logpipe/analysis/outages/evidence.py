"""What the rest of the store says about an incident. It is kept with the incident, so describing needs no store."""

from typing import NamedTuple

from logpipe.analysis.outages.daemon_errors import daemon_errors
from logpipe.analysis.outages.model import Incident
from logpipe.analysis.outages.progress import Attempts
from logpipe.analysis.outages.traffic import Traffic
from logpipe.stores.window import Window


class IncidentEvidence(NamedTuple):
    """What worked during an incident and after it."""

    witnesses: list[str]
    """Other submit hosts, for which its CEs worked at its onset."""
    witnessed_ces: int
    other_ces: int
    """Those that worked for its own submit hosts at its onset."""
    got_through: int | None
    """Its hosts' jobs that went well at its CEs. None for down times and stalls, or if no source shows such jobs."""
    recovered_ms: int | None
    """When something showed that it is over."""
    unknown_holds: list[str]
    """Its submit hosts for which no source that shows holds was collected."""
    daemon_errors: list[str]


def evidence_of(incident: Incident, attempts: Attempts, traffic: Traffic) -> IncidentEvidence:
    def logged_by(ce: str, onset: Window) -> list[str]:
        return daemon_errors(attempts.memo.store, attempts.lookup.hosts, ce, onset)

    worked, hosts, ces = traffic.successes(incident.onset, None), set(incident.hosts), set(incident.ces)
    by_others = [(host, ce) for host, ce in worked if ce in ces and host not in hosts]
    is_countable = not any(each.is_interval for each in incident.signals) and traffic.shows_successes(incident.span)
    return IncidentEvidence(
        witnesses=sorted({host for host, _ in by_others}),
        witnessed_ces=len({ce for _, ce in by_others}),
        other_ces=len({ce for host, ce in worked if ce not in ces and host in hosts}),
        got_through=traffic.got_through(incident, incident.span) if is_countable else None,
        recovered_ms=traffic.recovered_ms(incident),
        unknown_holds=traffic.hosts_without_holds(incident),
        daemon_errors=attempts.memo.recall(logged_by, incident.subject, incident.onset)
        if incident.scope == "ce"
        else [],
    )
