"""All that is told of a job, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict

from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS
from logpipe.analysis.jobs.finding import Job, records_of
from logpipe.analysis.jobs.onward import onward_jobs, origins
from logpipe.analysis.jobs.timeline import Step, timeline
from logpipe.analysis.outages.model import Incident
from logpipe.analysis.rows.derived import Derived
from logpipe.analysis.sites import CeSites
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.window import Window, credible, milliseconds


def stories(store: Store, derived: Derived, jobs: Sequence[Job], fold: bool = True) -> list[Fields]:
    incidents = _incidents_around(derived, jobs)
    sites = CeSites(store)
    return [
        _story(job, onward, sites, fold)
        | {"origin": origin and _heading(origin, timeline(origin.events))}
        | {"incidents": [_incident(each) for each in incidents if _hit(each, job)]}
        for job, onward, origin in zip(jobs, onward_jobs(store, jobs), origins(store, jobs), strict=True)
    ]


def _incidents_around(derived: Derived, jobs: Sequence[Job]) -> list[Incident]:
    times = [
        milliseconds(event.get("htcondor.status_time") or event["@timestamp"])
        for job in jobs
        if job.key.system == "htcondor"
        for event in job.events
        if event.get("job.status") == "held" or event.get("log.level") == "error"
    ]
    times = list(filter(credible().covers, times)) or times
    if not times:
        return []
    window = Window(min(times), max(times)).widened(MAX_DISAGREEMENT_MS)
    return derived.incidents(window).in_window


def _hit(incident: Incident, job: Job) -> bool:
    """Whether it made the job fail or be held. Being in the queue at the time is not enough."""
    return any(
        ("htcondor", each.host, each.job_id) == job.key[:3] and job.span.covers(each.last_ms)
        for each in incident.signals
    )


def _incident(incident: Incident) -> Fields:
    return {
        "id": incident.id,
        "scope": incident.scope,
        "subject": incident.subject,
        "start": iso(incident.start_ms),
        "end": None if incident.end_ms is None else iso(incident.end_ms),
        "declared": incident.declared,
    }


def _story(job: Job, onward: list[Job], sites: CeSites, fold: bool) -> Fields:
    """Its status and facts are by its own records alone. A step's `part` is 0, or its job's place in `onward`."""
    told = {event["event.id"] for event in job.events}
    onward = [each._replace(events=[e for e in each.events if e["event.id"] not in told]) for each in onward]
    parts = [(each, timeline(each.events, fold)) for each in (job, *onward) if each.events]
    facts = records_of(job.events, sites).facts(max(milliseconds(event["@timestamp"]) for event in job.events))
    steps = [asdict(step) | {"part": number} for number, (_, own) in enumerate(parts) for step in own]
    return {
        **_heading(*parts[0]),
        **{name: getattr(facts, name) for name in ("user", "queue", "ce", "site")},
        "onward": [_heading(*part) for part in parts[1:]],
        "timeline": sorted(steps, key=lambda step: step["time"]),
    }


def _heading(job: Job, steps: list[Step]) -> Fields:
    return {
        "system": job.key.system,
        "host": job.key.host,
        "job_id": job.key.id,
        "ce_queue": job.key.is_ce_queue,
        "status": next((step.status for step in reversed(steps) if step.status), None),
    }
