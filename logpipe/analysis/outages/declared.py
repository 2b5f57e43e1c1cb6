"""Whether a site announced an incident."""

import re

from logpipe.analysis.outages.model import Downtime, Incident, grouped
from logpipe.analysis.outages.registries import Registries
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of

_COMPUTE_SERVICE = re.compile(r"(?:\b|_|condor|arc|cream)ce\b|gram5|computing|targetsystem", re.IGNORECASE)
"""Such as `CE`, `ARC-CE` and `org.opensciencegrid.htcondorce`."""


def add_downtimes(store: Store, incidents: list[Incident], margin_ms: int) -> None:
    by_subject, registries = grouped(incidents, lambda each: each.subject), Registries(store)
    for subjects in batched(by_subject, VALUES_PER_QUERY):
        for downtime in registries.downtimes(one_of("ce.host", subjects)):
            for incident in by_subject[downtime.host]:
                if _concerns(downtime, incident, margin_ms):
                    counts = _stood_throughout(downtime, incident, margin_ms)
                    (incident.downtimes if counts else incident.withdrawn).insert(0, downtime)
    for incident in incidents:
        incident.declared = _is_declared(incident, margin_ms)


def is_overdue(incident: Incident, margin_ms: int) -> bool:
    """Whether a declared incident has outlasted its downtimes."""
    ends = (each.end_ms + margin_ms for each in incident.downtimes if each.is_outage)
    return incident.declared and max(ends) < incident.last_ms


def _is_declared(incident: Incident, margin_ms: int) -> bool:
    """A scheduled downtime that an older fault merely runs into does not explain it."""
    covered_ms, reached_ms = 0, incident.start_ms
    for each in (each for each in incident.downtimes if each.is_outage):
        until_ms = min(each.end_ms, incident.last_ms)
        shared_ms = until_ms - max(each.start_ms, incident.start_ms)
        began_in_it = each.start_ms - margin_ms <= incident.start_ms
        is_in_force = each.end_ms >= incident.last_ms and (incident.is_open or shared_ms > 0)
        if began_in_it and (shared_ms >= margin_ms or is_in_force):
            return True
        if not each.is_scheduled and (shared_ms >= margin_ms or is_in_force):  # declared once the site noticed
            return True
        covered_ms += max(until_ms - max(each.start_ms, reached_ms), 0)
        reached_ms = max(reached_ms, until_ms)
    return covered_ms * 2 > incident.last_ms - incident.start_ms


def _concerns(downtime: Downtime, incident: Incident, margin_ms: int) -> bool:
    """A CE's host can have other services, each with downtimes of its own."""
    if incident.scope == "ce" and downtime.services and not any(map(_COMPUTE_SERVICE.search, downtime.services)):
        return False
    return downtime.start_ms <= incident.last_ms + margin_ms and incident.start_ms < downtime.announced_end_ms


def _stood_throughout(downtime: Downtime, incident: Incident, margin_ms: int) -> bool:
    """A site that takes a downtime back says that the host works, so it no longer explains a fault that goes on."""
    if downtime.vanished_ms is None:
        return True
    is_over = not incident.is_open and incident.last_ms <= downtime.end_ms + margin_ms
    return is_over and incident.start_ms < downtime.end_ms and not downtime.is_cancelled
