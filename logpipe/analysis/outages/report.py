"""An incident as plain data for `logpipe outages`, and as a row of the store."""

from typing import Any

from logpipe.analysis.outages import evidence
from logpipe.analysis.outages.declared import is_overdue
from logpipe.analysis.outages.incidents import Survey
from logpipe.analysis.outages.model import CONNECTION, DOWN, Downtime, Incident, Signal, grouped, jobs_in
from logpipe.causes.rules import Rules
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso

ROW_VERSION = 1

Data = dict[str, Any]

_CATEGORY_BY_KIND = {
    "poll_failed": "network",
    "credential_error": "credential",
    "gahp_error": "gridmanager",
    "daemon_error": "gridmanager",
}
_HOST_ADVICE = {
    "authentication": "Many CEs refuse this host. Check its token or proxy, their renewal, its CA files and its clock.",
    "network": "This host cannot reach many CEs. Check its network, DNS and firewall.",
}
_DECLARED_ADVICE = "Pause submission until the downtime ends, then release or remove the held jobs."
_DECLARED_AND_OVER_ADVICE = "The site announced this, and it is over. Release or remove any jobs that are still held."


def describe(incident: Incident, survey: Survey, rules: Rules) -> Data:
    margin_ms = survey.limits.margin_ms
    causes = [_cause(signals) for signals in _by_cause(incident)]
    return {
        "id": incident.id,
        "scope": incident.scope,
        "subject": incident.subject,
        "start": iso(incident.start_ms),
        "end": None if incident.is_open else iso(incident.last_ms),
        "last_seen": iso(incident.last_ms),
        "duration_seconds": (incident.last_ms - incident.start_ms) // 1000,
        "declared": incident.declared,
        "overdue": is_overdue(incident, margin_ms),
        "summary": evidence.verdict(incident),
        "fault": evidence.fault(incident, survey),
        "declaration": evidence.declaration(incident, margin_ms),
        "signals": _shown_by(incident),
        "evidence": evidence.evidence(incident, survey),
        "advice": _advice(incident, causes, rules, margin_ms),
        "submit_hosts": incident.hosts,
        "ces": incident.ces,
        "sites": incident.sites,
        "downtimes": list(map(_downtime, incident.downtimes)),
        "causes": causes,
        "holds": [
            {"submit_host": hold.submit_host, "job_id": hold.job_id, "time": iso(hold.time_ms), "ce": hold.ce}
            for hold in incident.holds
        ],
    }


def incident_row(incident: Incident) -> Fields:
    cause = next((signals[0].cause for signals in _by_cause(incident) if signals[0].cause), None)
    is_ce = incident.scope == "ce"
    row = {
        "@timestamp": iso(incident.start_ms),
        "event.id": incident.id,
        "event.action": "incident",
        "message": evidence.verdict(incident) + (" (declared)" if incident.declared else ""),
        "ce.host": incident.subject if is_ce else None,
        "job.submit_host": None if is_ce else incident.subject,
        "site.name": incident.sites[0] if len(incident.sites) == 1 else None,
        "incident.id": incident.id,
        "incident.version": ROW_VERSION,
        "incident.scope": incident.scope,
        "incident.subject": incident.subject,
        "incident.start": iso(incident.start_ms),
        "incident.end": None if incident.is_open else iso(incident.last_ms),
        "incident.last_seen": iso(incident.last_ms),
        "incident.duration_seconds": (incident.last_ms - incident.start_ms) / 1000,
        "incident.open": incident.is_open,
        "incident.declared": incident.declared,
        "incident.signals": _shown_by(incident),
        "incident.holds": len(incident.holds),
        "incident.submit_hosts": incident.hosts,
        "incident.ces": incident.ces or None,
        "incident.sites": incident.sites or None,
    }
    return present(row) | (cause.fields() if cause else {})


def _shown_by(incident: Incident) -> list[str]:
    signals = incident.signals
    found = {
        "down": any(each.kind == DOWN for each in signals),
        "failures": any(each.lines for each in signals),
        "holds": any(each.holds for each in signals),
    }
    return [name for name, is_found in found.items() if is_found]


def _by_cause(incident: Incident) -> list[list[Signal]]:
    """Most jobs first."""
    groups = grouped((each for each in incident.signals if each.kind != DOWN), lambda each: each.kind)
    return sorted(groups.values(), key=lambda signals: (not signals[0].cause, -jobs_in(signals), signals[0].kind))


def _cause(signals: list[Signal]) -> Data:
    first = min(signals, key=lambda each: (each.start_ms, each.message))
    cause = first.cause
    return {
        "id": cause and cause.id,
        "name": cause and cause.name,
        "category": cause.category if cause else _CATEGORY_BY_KIND.get(first.kind, "site"),
        "template": cause and cause.template,
        "example": first.message,
        "jobs": jobs_in(each for each in signals if each.job_id or each.holds),
        "holds": sum(len(each.holds) for each in signals),
        "failure_lines": sum(each.lines for each in signals),
    }


def _advice(incident: Incident, causes: list[Data], rules: Rules, margin_ms: int) -> str:
    if incident.declared and not is_overdue(incident, margin_ms):
        return _DECLARED_ADVICE if incident.is_open else _DECLARED_AND_OVER_ADVICE
    # Input that cannot be sent to a CE that is down is not the job's to fix.
    is_unreachable = not causes or 2 * sum(each.family == CONNECTION for each in incident.signals) > len(
        incident.signals
    )
    category = "network" if is_unreachable else causes[0]["category"]
    return (_HOST_ADVICE.get(category) if incident.scope == "submit_host" else None) or rules.advice(category)


def _downtime(downtime: Downtime) -> Data:
    return {
        "registry": downtime.registry,
        "id": downtime.id,
        "start": iso(downtime.start_ms),
        "end": iso(downtime.end_ms),
        "outage": downtime.is_outage,
        "scheduled": downtime.is_scheduled,
        "description": downtime.description,
    }
