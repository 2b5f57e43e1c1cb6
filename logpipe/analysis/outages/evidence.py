"""Says in words why something is taken for an incident."""

from collections import Counter
from collections.abc import Iterator, Sequence

from logpipe.analysis.outages.declared import is_overdue
from logpipe.analysis.outages.incidents import Survey
from logpipe.analysis.outages.model import DOWN, Downtime, Incident, Signal, bounds, grouped, jobs_in
from logpipe.parsers.times import iso
from logpipe.phrases import counted

_NAMED = 4


def verdict(incident: Incident) -> str:
    """Such as `CE ce01.example.org was down`."""
    verb = "is" if incident.is_open else "was"
    downs = [each for each in incident.signals if each.kind == DOWN]
    if incident.scope == "submit_host":
        where = f" on {counted(len(incident.ces), 'CE')}" if incident.ces else ""
        return f"Submit host {incident.subject} {verb} failing{where}"
    state = "flapping" if _times_down(downs) > 2 else "down" if downs else "failing jobs"
    return f"CE {incident.subject} {verb} {state}"


def fault(incident: Incident, survey: Survey) -> str:
    """Whose fault it looks like, and why."""
    worked = survey.traffic.successes(incident.onset, None)
    hosts, ces = incident.hosts, incident.ces
    by_others = [(host, ce) for host, ce in worked if ce in ces and host not in hosts]
    witnesses = _names(sorted({host for host, _ in by_others}))
    if incident.scope == "submit_host":
        if not ces:
            return "The submit host's: its own credential or gridmanager failed, before any CE was involved."
        if by_others:
            return (
                f"The submit host's: {len({ce for _, ce in by_others})} of the {len(ces)} CEs worked for {witnesses}."
            )
        return "Probably the submit host's: nearly all its CEs failed at once. No other host's logs confirm it."
    elsewhere = len({ce for host, ce in worked if ce not in ces and host in hosts})
    meanwhile = f", while {counted(elsewhere, 'other CE')} worked" if elsewhere else ""
    if len(hosts) > 1:
        return f"The CE's: it failed {len(hosts)} submit hosts{meanwhile}."
    if by_others:
        return f"Between the CE and {hosts[0]}, as the CE worked for {witnesses}."
    return f"Probably the CE's: it failed {hosts[0]}{meanwhile}. No other host's logs confirm it."


def evidence(incident: Incident, survey: Survey) -> list[str]:
    downs = [each for each in incident.signals if each.kind == DOWN]
    failures = [each for each in incident.signals if each.kind != DOWN]
    return [*_of_downs(incident, downs), *_of_failures(incident, failures, survey)]


def declaration(incident: Incident, margin_ms: int) -> str:
    """Whether it was declared, and the downtimes that overlap it."""
    answer = "Yes, but it outlasted the downtime." if is_overdue(incident, margin_ms) else "Yes."
    shown = [each for each in incident.downtimes if each.is_outage or not incident.declared]
    notes = [_downtime(each, incident) for each in shown]
    if not incident.declared:
        notes += [
            f"{each.registry.upper()} {each.id} was withdrawn or ended early: the reply of {minute(time_ms)} lacks it."
            for each in incident.withdrawn
            if (time_ms := each.vanished_ms)
        ]
    return " ".join((answer if incident.declared else "No.", *notes[:_NAMED]))


def period(start_ms: int, last_ms: int) -> str:
    first, last = minute(start_ms), minute(last_ms)
    return first if first == last else f"{first} to {last.removeprefix(first[:11])}"


def minute(time_ms: int) -> str:
    return iso(time_ms)[:16].replace("T", " ")


def _of_downs(incident: Incident, downs: list[Signal]) -> Iterator[str]:
    by_host = sorted(grouped(downs, lambda each: each.host).items())
    for host, own in by_host[:_NAMED]:
        start_ms, last_ms = bounds(own)
        what = "it" if incident.scope == "ce" else counted(len({each.ce for each in own}), "CE")
        times = f" {count} times" if (count := _times_down(own)) > 1 else ""
        if any(each.is_open for each in own):
            yield f"{host} found {what} down{times} from {minute(start_ms)}, and not up since."
        else:
            yield f"{host} found {what} down{times}, {period(start_ms, last_ms)}."
    if len(by_host) > _NAMED:
        yield f"So did {counted(len(by_host) - _NAMED, 'more submit host')}."


def _of_failures(incident: Incident, failures: list[Signal], survey: Survey) -> Iterator[str]:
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
    if survey.traffic.shows_successes(incident.span):
        jobs = survey.traffic.got_through(incident, incident.span)
        yield f"Meanwhile {counted(jobs, 'job') if jobs else 'no job'} got through."


def _times_down(downs: list[Signal]) -> int:
    return max(Counter((each.host, each.ce) for each in downs).values(), default=0)


def _downtime(downtime: Downtime, incident: Incident) -> str:
    kind = ("scheduled" if downtime.is_scheduled else "unscheduled") + " outage" if downtime.is_outage else "at risk"
    lead = "" if incident.declared else "It overlaps "
    about = f"{lead}{downtime.registry.upper()} {downtime.id}, {kind}, {period(downtime.start_ms, downtime.end_ms)}"
    return about + (f": {downtime.description.rstrip('.')}." if downtime.description else ".")


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
