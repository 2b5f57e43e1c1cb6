"""Makes whole incidents of bursts and intervals: joins them, attributes the rest, and says which have ended."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from logpipe.analysis.outages.blame import Blame
from logpipe.analysis.outages.failures import is_local, is_unnamed
from logpipe.analysis.outages.model import (
    DOWN,
    FLAPS,
    STALLS,
    Incident,
    Signal,
    Thresholds,
    bounds,
    chains,
    grouped,
    times_down,
)
from logpipe.analysis.outages.traffic import Traffic

_MAX_LUCK = 0.02
"""A burst is over once so many jobs have gone well that they would do so this seldom if it went on."""


def assemble(signals: list[Signal], traffic: Traffic, limits: Thresholds) -> list[Incident]:
    """Oldest first."""
    for signal in signals:
        if signal.is_open and limits.is_retired(signal, traffic.recorded[1]):
            signal.is_open, signal.is_abandoned = False, True
    parts = list(Blame(signals, traffic, limits).incidents())
    parts = [part for part in parts if not any(_is_symptom(part, other, traffic, limits) for other in parts)]
    named = [part for part in parts if not is_unnamed(part.signals[0])]
    for part in (part for part in parts if part not in named):
        # Failures that name no CE are those of any incident that their host was in at the time.
        whole = next((each for each in named if part.subject in each.hosts and _holds_in(each, part, limits)), None)
        named.append(Incident.of(whole.scope, whole.subject, part.signals) if whole else part)
    incidents = list(_joined(named, limits.flap_gap_ms))
    _attribute(signals, incidents, limits.margin_ms)
    incidents = list(_joined(incidents, limits.flap_gap_ms))  # with edges that cover what they were given
    for incident in incidents:
        incident.is_open = incident.is_open or _goes_on(incident, traffic, limits)
    return sorted(incidents, key=lambda each: (each.start_ms, each.subject))


def _holds_in(whole: Incident, part: Incident, limits: Thresholds) -> bool:
    span = whole.span.widened(limits.margin_ms)
    return span.covers(part.start_ms) and span.covers(part.last_ms)


def _is_symptom(part: Incident, of: Incident, traffic: Traffic, limits: Thresholds) -> bool:
    """CEs of different makes word one host's fault differently. Such a CE fails that host alone, and only meanwhile."""
    if (part.scope, of.scope) != ("ce", "submit_host") or is_unnamed(of.signals[0]):
        return False
    if part.signals[0].kind in STALLS:
        return part.hosts == [of.subject] and _holds_in(of, part, limits)
    if part.signals[0].family != of.signals[0].family or of.signals[0].kind in STALLS:
        return False
    if any(each.host != of.subject or of.distance_ms(each) > limits.margin_ms for each in part.signals):
        return False
    if part.signals[0].kind == DOWN:
        return False
    if is_local(of.signals[0]) or (of.signals[0].kind == DOWN and part.subject in of.ces):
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
        if signal in taken or signal.kind in STALLS:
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
    """Nothing logs the end of a burst or of flapping, so it is open until jobs go well or the logs stay quiet."""
    if times_down(incident.signals) >= FLAPS:  # it has not settled until it has stayed up for longer than before
        downs = list(chains((each for each in incident.signals if each.kind == DOWN), 0))
        up_ms = max((after[0].start_ms - bounds(before)[1] for before, after in pairwise(downs)), default=0)
        if not traffic.is_heard_after(incident.hosts, incident.last_ms + up_ms - 1):
            return True
    if any(each.is_interval and each.last_ms >= incident.last_ms - limits.margin_ms for each in incident.signals):
        return False
    if traffic.is_heard_after(incident.hosts, incident.last_ms + limits.burst_gap_ms):
        return False
    failed, during, since = traffic.tries(incident)
    return since < 2 or ((during + 1) / (failed + during + 1)) ** since > _MAX_LUCK
