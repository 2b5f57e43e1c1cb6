"""Makes whole incidents of bursts and down intervals: joins them, attributes the rest, and says which have ended."""

from collections import defaultdict
from collections.abc import Iterator

from logpipe.analysis.outages.blame import Blame
from logpipe.analysis.outages.model import DOWN, Incident, Signal, Thresholds, chains, grouped, jobs_in
from logpipe.analysis.outages.traffic import Traffic
from logpipe.stores.window import Window

_MISSED_FAILURES = 3
"""A burst is over once so many jobs have gone well that this many would have failed."""


def assemble(signals: list[Signal], traffic: Traffic, limits: Thresholds) -> list[Incident]:
    """Oldest first."""
    parts = list(Blame(signals, traffic, limits).incidents())
    parts = [part for part in parts if not any(_is_symptom(part, other, traffic, limits) for other in parts)]
    incidents = list(_joined(parts, limits.flap_gap_ms))
    _attribute(signals, incidents, limits.margin_ms)
    for incident in incidents:
        incident.is_open = incident.is_open or _goes_on(incident, traffic, limits)
    return sorted(incidents, key=lambda each: (each.start_ms, each.subject))


def _is_symptom(part: Incident, of: Incident, traffic: Traffic, limits: Thresholds) -> bool:
    """CEs of different makes word one host's fault differently. Such a CE fails that host alone, and only meanwhile."""
    if (part.scope, of.scope) != ("ce", "submit_host") or part.signals[0].family != of.signals[0].family:
        return False
    if any(each.host != of.subject or of.distance_ms(each) > limits.margin_ms for each in part.signals):
        return False
    if part.signals[0].kind == DOWN:
        return False
    if of.signals[0].kind == DOWN and part.subject in of.ces:
        return True
    return any(host != of.subject for host, _ in traffic.successes(part.span, part.subject))


def _joined(parts: list[Incident], gap_ms: int) -> Iterator[Incident]:
    for (scope, subject), own in grouped(parts, lambda each: (each.scope, each.subject)).items():
        for chain in chains(own, gap_ms):
            usual = max(chain, key=lambda each: len(each.signals)).usual_per_hour
            yield Incident.of(scope, subject, [signal for part in chain for signal in part.signals], usual)


def _attribute(signals: list[Signal], incidents: list[Incident], margin_ms: int) -> None:
    """Give each signal that is in no burst to the incident that fits its place, time and cause best."""
    taken = {signal for each in incidents for signal in each.signals}
    kinds = {each: {signal.kind for signal in each.signals} for each in incidents}
    places: dict[tuple[str, str | None, str], list[Incident]] = defaultdict(list)
    for each in incidents:
        for family in {signal.family for signal in each.signals}:
            places[each.scope, each.subject, family].append(each)
    for signal in signals:
        if signal in taken:
            continue
        fitting = [
            ((signal.kind not in kinds[incident], incident.distance_ms(signal)), incident)
            for place in (("ce", signal.ce), ("submit_host", signal.host))
            for incident in places.get((*place, signal.family), ())
            if incident.distance_ms(signal) <= margin_ms
        ]
        if fitting:
            min(fitting, key=lambda pair: pair[0])[1].signals.append(signal)


def _goes_on(incident: Incident, traffic: Traffic, limits: Thresholds) -> bool:
    """Whether a burst may go on: nothing logs its end, so it is open until jobs go well or the logs stay quiet."""
    if any(each.kind == DOWN and each.last_ms >= incident.last_ms - limits.margin_ms for each in incident.signals):
        return False
    if traffic.last_heard_ms(incident.hosts) > incident.last_ms + limits.burst_gap_ms:
        return False
    failed = jobs_in(incident.signals)
    share = failed / (failed + traffic.got_through(incident, incident.span))
    return traffic.got_through(incident, Window(incident.last_ms + 1)) * share < _MISSED_FAILURES
