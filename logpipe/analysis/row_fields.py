"""The searchable fields of the rows of holds and incidents.

An incident is given as the document that `describe` returns.
"""

from collections.abc import Iterator
from typing import Any

from logpipe.analysis.holds.actions import NO_REASON_ADVICE
from logpipe.analysis.holds.model import Hold
from logpipe.causes.model import Cause
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.phrases import shortened

INCIDENT_VERSION = 1

_OF_AN_INCIDENT = (
    *("id", "scope", "subject", "start", "end", "last_seen"),
    *("declared", "declaration", "summary", "fault", "advice"),
)
_OF_A_DOWNTIME = ("registry", "id", "start", "end", "severity", "description")
_OF_ITS_INCIDENT = "An incident caused this hold. Follow the advice for that incident."
_LONGEST_ERROR = 1000
"""A server cannot group by a very long value."""

Data = dict[str, Any]


def span(start: str, end: str | None) -> Fields:
    """A time range in Kibana finds a row if it overlaps this. With no end, the row goes on."""
    return {"event.span": present({"gte": start, "lte": end})}


def hold_row(hold: Hold, incident: Data | None) -> Fields:
    """The row of a hold, given the incident that caused it, if one did."""
    job = f"Job {hold.job_id}" if hold.job_id else "A job"
    time, cause = iso(hold.time_ms), hold.cause
    row = {
        "@timestamp": time,
        **span(time, time),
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
        "hold.state": hold.end.outcome if hold.end else "held",
        "hold.remedy": _OF_ITS_INCIDENT if incident else cause.advice if cause else NO_REASON_ADVICE,
        "hold.last_seen": iso(hold.last_seen_ms),
        "incident.id": incident and incident["id"],
    }
    if hold.end:
        row |= {"hold.end_time": iso(hold.end.time_ms), "hold.outcome": hold.end.outcome}
    return present(row) | cause_fields(cause)


def cause_fields(cause: Cause | None) -> Fields:
    if cause is None:
        return {"hold.cluster.title": "No source gives a reason"}
    return cause.fields() | {"hold.cluster.title": cause.name or cause.template}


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
        "incident.version": INCIDENT_VERSION,
        "incident.signals": incident["signals"],
        "incident.submit_hosts": incident["submit_hosts"],
        "incident.ces": incident["ces"] or None,
        "incident.sites": sites or None,
    }
    return present(row | _about(incident))


def incident_parts(incident: Data) -> Iterator[Fields]:
    """Rows that each have one site and one CE, so that a filter for either finds the incident's share.

    There is one for each place, for each error at a place, and for each downtime.
    """
    for number, (action, message, fields) in enumerate(_parts(incident)):
        head = {"@timestamp": incident["start"], "event.id": f"{incident['id']}-{number}", "event.action": action}
        yield present(head | {"message": message, "incident.id": incident["id"]} | fields)


def _parts(incident: Data) -> Iterator[tuple[str, str, Fields]]:
    whole = _about(incident)
    for place in incident["places"]:
        where = {"job.submit_host": place["submit_host"], "ce.host": place["ce"], "site.name": place["site"]}
        yield "place", incident["summary"], where | whole | {"incident.part.holds": place["holds"]}
        for error in place["errors"]:
            logged = {
                "incident.part.error": shortened(error["example"], _LONGEST_ERROR),
                "incident.part.failure_lines": error["failure_lines"],
                "incident.part.start": error["start"],
            }
            yield "error", error["example"], where | logged | span(error["start"], error["end"])
    for downtime in incident["downtimes"]:
        declared = {f"downtime.{key}": downtime[key] or None for key in _OF_A_DOWNTIME}
        where = {"ce.host": incident["subject"], "site.name": downtime["site"]}
        yield "downtime", downtime["description"], where | declared


def _about(incident: Data) -> Fields:
    """What an incident's row and the rows of its places have in common."""
    return {
        **span(incident["start"], incident["end"]),
        **{f"incident.{key}": incident[key] for key in _OF_AN_INCIDENT},
        "incident.duration_seconds": float(incident["duration_seconds"]),
        "incident.open": incident["end"] is None,
        "incident.holds": len(incident["holds"]) or (None if incident["holds_unknown_for"] else 0),
        "incident.evidence": " ".join(incident["evidence"]),
        **_main_cause(incident),
    }


def _main_cause(incident: Data) -> Fields:
    for each in incident["causes"]:
        if each["id"]:
            return cause_fields(Cause(each["id"], each["template"], each["category"], [], each["name"]))
    return {}
