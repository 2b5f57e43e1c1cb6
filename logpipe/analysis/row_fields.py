"""The searchable fields of the rows of holds and incidents.

An incident is given as the document that `describe` returns.
"""

from typing import Any

from logpipe.analysis.holds.model import Hold
from logpipe.causes.model import Cause
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso

INCIDENT_VERSION = 1

Data = dict[str, Any]


def hold_row(hold: Hold, incident: Data | None) -> Fields:
    """The row of a hold, given the incident that caused it, if one did."""
    job = f"Job {hold.job_id}" if hold.job_id else "A job"
    row = {
        "@timestamp": iso(hold.time_ms),
        "event.id": hold.id,
        "event.action": "hold",
        "message": f"{job} of {hold.submit_host} was held" + (f": {hold.reason}" if hold.reason else ""),
        "job.submit_host": hold.submit_host,
        "job.id": hold.job_id,
        "job.queue": hold.queue,
        "ce.host": hold.ce,
        "site.name": hold.site,
        "user.name": hold.user,
        "job.exec_hosts": hold.node and [hold.node],
        "hold.reason": hold.reason,
        "hold.code": hold.code,
        "hold.subcode": hold.subcode,
        "hold.signature": hold.signature,
        "hold.sources": list(hold.sources),
        "hold.active": hold.is_active(),
        "hold.last_seen": iso(hold.last_seen_ms),
        "incident.id": incident and incident["id"],
    }
    if hold.end:
        row |= {"hold.end_time": iso(hold.end.time_ms), "hold.outcome": hold.end.outcome}
    return present(row) | (hold.cause.fields() if hold.cause else {})


def incident_row(incident: Data) -> Fields:
    is_ce, sites = incident["scope"] == "ce", incident["sites"]
    row = {
        "@timestamp": incident["start"],
        "event.id": incident["id"],
        "event.action": "incident",
        "message": incident["summary"] + (" (declared)" if incident["declared"] else ""),
        "ce.host": incident["subject"] if is_ce else None,
        "job.submit_host": None if is_ce else incident["subject"],
        "site.name": sites[0] if len(sites) == 1 else None,
        "incident.id": incident["id"],
        "incident.version": INCIDENT_VERSION,
        "incident.scope": incident["scope"],
        "incident.subject": incident["subject"],
        "incident.start": incident["start"],
        "incident.end": incident["end"],
        "incident.last_seen": incident["last_seen"],
        "incident.duration_seconds": float(incident["duration_seconds"]),
        "incident.open": incident["end"] is None,
        "incident.declared": incident["declared"],
        "incident.signals": incident["signals"],
        "incident.holds": len(incident["holds"]) or (None if incident["holds_unknown_for"] else 0),
        "incident.submit_hosts": incident["submit_hosts"],
        "incident.ces": incident["ces"] or None,
        "incident.sites": sites or None,
    }
    return present(row) | _main_cause(incident)


def _main_cause(incident: Data) -> Fields:
    for each in incident["causes"]:
        if each["id"]:
            return Cause(each["id"], each["template"], each["category"], [], each["name"]).fields()
    return {}
