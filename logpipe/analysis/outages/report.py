"""An incident in words and as plain data for `logpipe outages`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from logpipe.analysis.holds.actions import TRANSFERS, node_advice
from logpipe.analysis.holds.ranking import Tally
from logpipe.analysis.outages.downtimes import is_overdue
from logpipe.analysis.outages.evidence import IncidentEvidence
from logpipe.analysis.outages.failures import LOCAL_CATEGORIES, is_local, is_unnamed
from logpipe.analysis.outages.incidents import FoundIncidents
from logpipe.analysis.outages.model import (
    CONNECTION,
    DOWN,
    DYING,
    FLAPS,
    STALLS,
    UNACCEPTED,
    UNSTARTED,
    Downtime,
    Incident,
    Signal,
    bounds,
    grouped,
    jobs_in,
    times_down,
)
from logpipe.analysis.outages.places import places_of
from logpipe.causes.rules import Rules
from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from logpipe.phrases import counted, first_few, minute, period, spoken
from logpipe.stores.window import ALWAYS, Window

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
_STALL_STATES = {UNACCEPTED: "not accepting jobs", DYING: "killing jobs as they start", UNSTARTED: "not starting jobs"}
_STALL_ADVICE = {
    UNACCEPTED: "The CE takes no jobs, so its schedd may hang. Try `condor_q -name` on it, and tell the site.",
    UNSTARTED: "The CE takes jobs and runs none. Ask the site about its batch system, its routes and your share.",
    DYING: "Read the output of one of these jobs, and send it to the site: its nodes may lack what the jobs need. "
    "Pause submission.",
}
_STUCK_HOST_ADVICE = (
    "This host's jobs get no further at several CEs. Check its gridmanager and GAHP, and the jobs themselves."
)
_OTHER_HOST_ADVICE = (
    "Several CEs fail this host in the same way, so look at the host and at what it submits. Read its GridmanagerLog."
)
_CE_TRANSFER_ADVICE = (
    "Files of many different jobs fail at this CE, so their paths are not at fault. "
    "Ask the site about its spool, its worker nodes' disks and their network."
)
_DECLARED_ADVICE = "The site announced this. Pause submission until the downtime ends."
_RELEASE_ADVICE = " `holds --incident ID --ids` prints the commands for the jobs that can be released."


def declared_in_words(declared: bool | None) -> str:
    return {True: "declared", False: "not declared", None: "unknown whether declared"}[declared]


def whole_id(ids: Iterable[str], start: str, window: Window) -> str:
    """The one incident's id that starts so."""
    fitting = [each for each in ids if start and each.startswith(start.lower())]
    if len(fitting) > 1:
        raise UsageError(f"the ids of several incidents start with {start}: {first_few(fitting)}")
    if not fitting:
        when = "" if window == ALWAYS else " in that period"
        raise UsageError(f"no incident{when} has the id {start!r}; `logpipe outages` lists them")
    return fitting[0]


def describe(incident: Incident, found: FoundIncidents, rules: Rules) -> Data:
    margin_ms = found.limits.margin_ms
    causes = [_cause(signals) for signals in _by_cause(incident)]
    evidence = found.evidence(incident)
    is_recovered, unknown_holds = evidence.recovered_ms is not None, evidence.unknown_holds
    node = _node(incident)
    remedy = node_advice(node) if node else _remedy(incident, causes, rules, margin_ms)
    return {
        "id": incident.id,
        "scope": incident.scope,
        "subject": incident.subject,
        "start": iso(incident.start_ms),
        "end": None if incident.is_open else iso(incident.last_ms),
        "last_seen": iso(incident.last_ms),
        "duration_seconds": (incident.last_ms - incident.start_ms) // 1000,
        "recovered": is_recovered,
        "declared": incident.declared,
        "overdue": is_overdue(incident, margin_ms),
        "summary": _verdict(incident),
        "fault": _fault(incident, evidence),
        "declaration": _declaration(incident, margin_ms),
        "signals": _shown_by(incident),
        "evidence": [*_evidence(incident, evidence), *_unknowns(incident, is_recovered, unknown_holds)],
        "remedy": remedy,
        "advice": _advice_afterwards(incident, remedy) if is_recovered else remedy,
        "jobs": _jobs(incident),
        "submit_hosts": incident.hosts,
        "ces": incident.ces,
        "sites": incident.sites,
        "node": node,
        "places": places_of(incident),
        "downtimes": list(map(_downtime, incident.downtimes)),
        "causes": causes,
        "holds_unknown_for": unknown_holds,
        "holds": [
            {
                "id": hold.id,
                "submit_host": hold.submit_host,
                "job_id": hold.job_id,
                "time": iso(hold.time_ms),
                "ce": hold.ce,
            }
            for hold in incident.holds
        ],
    }


def _shown_by(incident: Incident) -> list[str]:
    signals = incident.signals
    found = {
        **{kind: any(each.kind == kind for each in signals) for kind in (DOWN, *STALLS)},
        "failures": any(each.lines for each in signals),
        "holds": any(each.holds for each in signals),
    }
    return [name for name, is_found in found.items() if is_found]


def _by_cause(incident: Incident) -> list[list[Signal]]:
    """Most jobs first."""
    groups = grouped((each for each in incident.signals if not each.is_interval), lambda each: each.kind)
    return sorted(groups.values(), key=lambda signals: (not signals[0].cause, -jobs_in(signals), signals[0].kind))


def _cause(signals: list[Signal]) -> Data:
    first = min(signals, key=lambda each: (each.start_ms, each.message))
    cause = first.cause
    return {
        "id": cause and cause.id,
        "name": cause and cause.name,
        "category": first.category or _CATEGORY_BY_KIND.get(first.kind, "site"),
        "template": cause and cause.template,
        "example": first.message,
        "jobs": jobs_in(each for each in signals if each.job_id or each.holds),
        "holds": sum(len(each.holds) for each in signals),
        "failure_lines": sum(each.lines for each in signals),
    }


def _jobs(incident: Incident) -> int:
    """Those that failed, were held or stalled. A job that stalled may have failed too, so the larger count is taken."""
    failed = jobs_in(each for each in incident.signals if each.job_id or each.holds)
    return max(failed, sum(each.jobs for each in incident.signals))


def _node(incident: Incident) -> str | None:
    """The worker node on which nearly all of its jobs were held, if those holds are most of what failed."""
    holds = Tally(None, incident.holds)
    is_of_jobs = not any(each.kind == DOWN for each in incident.signals) and 2 * holds.jobs > _jobs(incident)
    return holds.one_node() if incident.scope == "ce" and is_of_jobs else None


def _advice_afterwards(incident: Incident, remedy: str) -> str:
    release = _RELEASE_ADVICE * any(hold.is_active() for hold in incident.holds)
    if remedy == _DECLARED_ADVICE:
        return f"The site announced this, and it is over.{release}"
    return f"It is over.{release} If it comes back: {remedy}"


def _remedy(incident: Incident, causes: list[Data], rules: Rules, margin_ms: int) -> str:
    """What to do while it lasts."""
    if incident.declared and not is_overdue(incident, margin_ms):
        return _DECLARED_ADVICE
    if stall := _stall(incident):
        return _STALL_ADVICE[stall] if incident.scope == "ce" else _STUCK_HOST_ADVICE
    # Input that cannot be sent to a CE that is down is not the job's to fix.
    is_unreachable = not causes or 2 * sum(each.family == CONNECTION for each in incident.signals) > len(
        incident.signals
    )
    category = "network" if is_unreachable else causes[0]["category"]
    if incident.scope == "submit_host" and not all(map(is_unnamed, incident.signals)):
        if category not in (*LOCAL_CATEGORIES, "disk"):
            return _HOST_ADVICE.get(category, _OTHER_HOST_ADVICE)
    elif category in TRANSFERS:
        return _CE_TRANSFER_ADVICE
    return rules.advice(category, "" if is_unreachable else causes[0]["template"] or "")


def _downtime(downtime: Downtime) -> Data:
    return {
        "registry": downtime.registry,
        "id": downtime.id,
        "start": iso(downtime.start_ms),
        "end": iso(downtime.end_ms),
        "site": downtime.site,
        "severity": downtime.severity,
        "outage": downtime.is_outage,
        "scheduled": downtime.is_scheduled,
        "description": downtime.description,
    }


_NAMED = 4


def _verdict(incident: Incident) -> str:
    """Such as `CE ce01.example.org was down`."""
    verb = "is" if incident.is_open else "was"
    downs = [each for each in incident.signals if each.kind == DOWN]
    if incident.scope == "submit_host":
        if all(map(is_unnamed, incident.signals)):
            return f"An unnamed CE {verb} failing the jobs of {incident.subject}"
        where = f" on {counted(len(incident.ces), 'CE')}" if incident.ces else ""
        return f"Submit host {incident.subject} {verb} failing{where}"
    state = (
        "flapping"
        if times_down(downs) >= FLAPS
        else "down"
        if downs
        else _STALL_STATES.get(_stall(incident) or "", "failing jobs")
    )
    return f"CE {incident.subject} {verb} {state}"


def _stall(incident: Incident) -> str | None:
    """The kind of stall that describes it, unless a down interval or most jobs' errors say more."""
    jobs = {kind: sum(each.jobs for each in incident.signals if each.kind == kind) for kind in _STALL_STATES}
    kind = max(jobs, key=lambda each: jobs[each])
    failed = jobs_in(each for each in incident.signals if not each.is_interval)
    return kind if jobs[kind] > 2 * failed and not any(each.kind == DOWN for each in incident.signals) else None


def _fault(incident: Incident, evidence: IncidentEvidence) -> str:
    """Whose fault it looks like, and why."""
    hosts, ces, witnesses = incident.hosts, incident.ces, _names(evidence.witnesses)
    if incident.scope == "submit_host":
        if all(map(is_unnamed, incident.signals)):
            return "Probably a CE's, but no record names it. An EventLog with GridResource in event 028 would."
        if any(map(is_local, incident.signals)):
            return "The submit host's: its own credential or gridmanager failed, before any CE was involved."
        if evidence.witnesses:
            return f"The submit host's: {evidence.witnessed_ces} of the {len(ces)} CEs worked for {witnesses}."
        return "Probably the submit host's: nearly all its CEs failed at once. No other host's logs confirm it."
    elsewhere = evidence.other_ces
    meanwhile = f", while {counted(elsewhere, 'other CE')} worked" if elsewhere else ""
    if len(hosts) > 1:
        return f"The CE's: it failed {len(hosts)} submit hosts{meanwhile}."
    if evidence.witnesses:
        return f"Between the CE and {hosts[0]}, as the CE worked for {witnesses}."
    return f"Probably the CE's: it failed {hosts[0]}{meanwhile}. No other host's logs confirm it."


def _evidence(incident: Incident, evidence: IncidentEvidence) -> list[str]:
    downs = [each for each in incident.signals if each.kind == DOWN]
    failures = [each for each in incident.signals if not each.is_interval]
    return [
        *_of_downs(incident, downs),
        *_of_stalls(incident),
        *_of_failures(incident, failures, evidence.got_through),
        *evidence.daemon_errors,
    ]


def _of_stalls(incident: Incident) -> Iterator[str]:
    for kind, own in grouped(
        (each for each in incident.signals if each.kind in STALLS), lambda each: each.kind
    ).items():
        jobs, when = counted(sum(each.jobs for each in own), "job"), period(*bounds(own))
        usual_ms = own[0].usual_wait_ms
        usual = "" if usual_ms is None else f" Usually that takes {spoken(usual_ms)} there."
        if kind == DYING:
            yield f"{jobs} failed within minutes of starting, {when}."
        else:
            yield f"{jobs} waited and none {'was accepted' if kind == UNACCEPTED else 'started'}, {when}.{usual}"


def _unknowns(incident: Incident, is_recovered: bool, unknown_holds: list[str]) -> Iterator[str]:
    if unknown_holds:
        yield f"The holds of {_names(unknown_holds)} are unknown: no event log or listing of that time was collected."
    if not (incident.is_open or is_recovered):
        yield "It is not known to have recovered: the failures stopped, but no job has been seen to get through since."


def _declaration(incident: Incident, margin_ms: int) -> str:
    """Whether it was declared, and the downtimes that overlap it."""
    if incident.declared is None:
        return "Unknown: no list of downtimes covers that time."
    answer = "Yes, but it outlasted the downtime." if is_overdue(incident, margin_ms) else "Yes."
    shown = [each for each in incident.downtimes if each.is_outage or not incident.declared]
    notes = [_downtime_in_words(each, incident) for each in shown]
    if not incident.declared:
        notes += [
            f"{each.registry.upper()} {each.id} was withdrawn or ended early: the reply of {minute(time_ms)} lacks it."
            for each in incident.withdrawn
            if (time_ms := each.vanished_ms)
        ]
    return " ".join((answer if incident.declared else "No.", *notes[:_NAMED]))


def _of_downs(incident: Incident, downs: list[Signal]) -> Iterator[str]:
    by_host = sorted(grouped(downs, lambda each: each.host).items())
    for host, own in by_host[:_NAMED]:
        start_ms, last_ms = bounds(own)
        what = "it" if incident.scope == "ce" else counted(len({each.ce for each in own}), "CE")
        times = f" {count} times" if (count := times_down(own)) > 1 else ""
        if any(each.is_open for each in own):
            yield f"{host} found {what} down{times} from {minute(start_ms)}, and not up since."
        else:
            yield f"{host} found {what} down{times}, {period(start_ms, last_ms)}."
    if len(by_host) > _NAMED:
        yield f"So did {counted(len(by_host) - _NAMED, 'more submit host')}."


def _of_failures(incident: Incident, failures: list[Signal], got_through: int | None) -> Iterator[str]:
    if logged := [each for each in failures if each.lines]:
        jobs = jobs_in(each for each in logged if each.job_id)
        lines = counted(sum(each.lines for each in logged), "failure line")
        yield f"Gridmanagers logged {lines}" + (f", for {counted(jobs, 'job')}." if jobs else ".")
    if held := [each for each in failures if each.holds]:
        active = len({hold.job for hold in incident.holds if hold.is_active()})
        yield f"It put {counted(jobs_in(held), 'job')} on hold; {active or 'none'} still held."
    if len(failures) < len(incident.signals):
        return
    usual = incident.usual_per_hour
    if usual is None:
        yield "The logs are too short to give a usual rate."
    else:
        rate = f"{usual:,.1f} jobs an hour fail" if usual >= 0.05 else "no job fails"
        yield f"Usually {rate} in this way there."
    if got_through is not None:
        yield f"Meanwhile {counted(got_through, 'job') if got_through else 'no job'} got through."


def _downtime_in_words(downtime: Downtime, incident: Incident) -> str:
    kind = ("scheduled" if downtime.is_scheduled else "unscheduled") + " outage" if downtime.is_outage else "at risk"
    lead = "" if incident.declared else "It overlaps "
    about = f"{lead}{downtime.registry.upper()} {downtime.id}, {kind}, {period(downtime.start_ms, downtime.end_ms)}"
    return about + (f": {downtime.description.rstrip('.')}." if downtime.description else ".")


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
