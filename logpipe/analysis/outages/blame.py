"""Says whose fault the signals look like: one CE's, or one submit host's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from logpipe.analysis.outages.bursts import Burst, find_bursts
from logpipe.analysis.outages.failures import LOCAL_CATEGORIES, is_local, is_unnamed
from logpipe.analysis.outages.model import (
    CONNECTION,
    DOWN,
    FLAPS,
    PING_MS,
    Incident,
    Signal,
    Thresholds,
    bounds,
    chains,
    grouped,
    jobs_in,
    span_of,
    times_down,
)
from logpipe.analysis.outages.traffic import Traffic
from logpipe.stores.window import Window

_MIN_WITNESSED_CES = 2
"""A host that fails on this many CEs, while they work for other hosts, is the common factor."""


class Blame:
    """Sorts signals into the faults of CEs and of submit hosts, one kind at a time, so that faults can overlap."""

    def __init__(self, signals: list[Signal], traffic: Traffic, limits: Thresholds) -> None:
        self._signals = signals
        self._traffic = traffic
        self._limits = limits
        self._by_ce = grouped(signals, lambda each: (each.ce, each.family))

    def incidents(self) -> Iterator[Incident]:
        """One for each burst or run of intervals. Those of one subject may still overlap."""
        for signals in grouped((each for each in self._signals if each.ce), lambda each: each.kind).values():
            of_hosts = self._of_hosts(signals)
            of_ces = list(self._of_ces(signals, of_hosts))
            if of_hosts and of_ces:
                # A CE with a fault of its own would stretch the host's incident, so look again without it.
                of_hosts = self._of_hosts([each for each in signals if not self._is_near(each, of_ces)])
                _cut_overhangs(signals, of_hosts)
                of_ces = list(self._of_ces(signals, of_hosts))
            yield from of_hosts
            yield from of_ces
        nowhere = (each for each in self._signals if is_local(each) or is_unnamed(each))
        for (host, _), signals in grouped(nowhere, lambda each: (each.host, each.kind)).items():
            for burst in self._bursts(None, signals, signals):
                yield Incident.of("submit_host", host, *burst)

    def _is_near(self, signal: Signal, incidents: list[Incident]) -> bool:
        gap_ms = self._limits.burst_gap_ms
        return any(each.subject == signal.ce and each.distance_ms(signal) <= gap_ms for each in incidents)

    def _of_hosts(self, signals: list[Signal]) -> list[Incident]:
        suspects = [
            Incident.of("submit_host", host, _while_on_several(burst.signals), burst.usual_per_hour)
            for host, own in grouped(signals, lambda each: each.host).items()
            for burst in self._bursts(None, list(_widespread(own, self._limits.margin_ms)), own)
        ]
        # A host that is itself at fault is no witness against a CE.
        excused = {signal for each in suspects if self._is_hosts_fault(each, set()) for signal in each.signals}
        return [each for each in suspects if each.signals[0] in excused or self._is_hosts_fault(each, excused)]

    def _of_ces(self, signals: list[Signal], of_hosts: list[Incident]) -> Iterator[Incident]:
        for ce, own in grouped(signals, lambda each: each.ce or "").items():
            rest = [each for each in own if not any(_is_explained(each, incident) for incident in of_hosts)]
            bursts = list(self._bursts(ce, rest, rest))
            if len(rest) < len(own):
                bursts = list(_rejoined(bursts, own, rest, self._limits.burst_gap_ms))
            yield from (Incident.of("ce", ce, *burst) for burst in bursts if not self._is_restart(ce, burst.signals))

    def _is_restart(self, ce: str, signals: list[Signal]) -> bool:
        """Whether these are only the requests that failed, and were tried again, while the CE was briefly down."""
        if signals[0].is_interval or signals[0].family != CONNECTION or any(each.holds for each in signals):
            return False
        near = span_of(signals).widened(PING_MS)
        downs = [each for each in self._by_ce[ce, CONNECTION] if each.kind == DOWN and span_of([each]).overlaps(near)]
        return bool(downs) and not self._lasts([*downs, *signals])

    def _bursts(self, ce: str | None, signals: list[Signal], history: list[Signal]) -> Iterable[Burst]:
        if signals and signals[0].is_interval:
            runs = chains(signals, self._limits.flap_gap_ms)
            return (Burst(run, None) for run in runs if self._lasts(run))
        return find_bursts(signals, history, ce, self._traffic, self._limits)

    def _lasts(self, intervals: list[Signal]) -> bool:
        """Requests fail for some minutes before a ping does, and that time counts."""
        start_ms, last_ms = bounds(intervals)
        before = Window(start_ms - PING_MS, start_ms)
        failures = self._by_ce.get((intervals[0].ce, CONNECTION), ()) if intervals[0].kind == DOWN else ()
        start_ms = min((each.start_ms for each in failures if before.covers(each.start_ms)), default=start_ms)
        is_unended = any(each.is_open or each.is_abandoned for each in intervals)
        return is_unended or times_down(intervals) >= FLAPS or last_ms - start_ms >= self._limits.min_down_ms

    def _is_hosts_fault(self, suspect: Incident, excused: set[Signal]) -> bool:
        by_ce = grouped(suspect.signals, lambda each: each.ce or "")
        if len(by_ce) < _MIN_WITNESSED_CES:
            return False
        successes = self._traffic.successes(suspect.onset if suspect.signals[0].is_interval else suspect.span, None)
        own = Counter({ce: jobs for (host, ce), jobs in successes.items() if host == suspect.subject})
        failing = [ce for ce, signals in by_ce.items() if self._fails(signals, own[ce])]
        for_others = Counter(self._works_for_others(suspect, ce, successes, excused) for ce in failing)
        if for_others[True] >= _MIN_WITNESSED_CES:
            return True
        # With no witness, the host is the likelier fault if nearly all that it uses fails at once.
        least = _MIN_WITNESSED_CES if suspect.signals[0].category in LOCAL_CATEGORIES else self._limits.min_ces
        return for_others[None] >= least and for_others[None] > 2 * len(own.keys() - failing)

    def _fails(self, signals: list[Signal], successes: int) -> bool:
        failed = jobs_in(signals)
        if signals[0].is_interval or not successes:
            return True
        return failed > 1 and failed / (failed + successes) >= self._limits.min_share

    def _works_for_others(
        self, suspect: Incident, ce: str, successes: Counter[tuple[str, str]], excused: set[Signal]
    ) -> bool | None:
        """None if no other host tried."""
        first = suspect.signals[0]
        failures = [
            each
            for each in self._by_ce[ce, first.family]
            if each.host != suspect.subject and each not in excused and span_of([each]).overlaps(suspect.span)
        ]
        if any(each.is_interval for each in failures):
            return False
        worked = sum(jobs for (host, name), jobs in successes.items() if name == ce and host != suspect.subject)
        if worked or failures:
            return worked > jobs_in(failures)
        return self._traffic.seems_to_work(ce, suspect.onset, suspect.subject) or None


def _widespread(signals: list[Signal], margin_ms: int) -> Iterator[Signal]:
    """Those of one host that began at about the same time as one at another CE."""
    ordered = sorted(signals, key=lambda each: each.start_ms)
    found = set()
    for sequence in (ordered, ordered[::-1]):
        previous = elsewhere = None
        for signal in sequence:
            if previous and previous.ce != signal.ce:
                elsewhere = previous
            if elsewhere and abs(signal.start_ms - elsewhere.start_ms) <= margin_ms:
                found.add(signal)
            previous = signal
    return (each for each in ordered if each in found)


def _while_on_several(signals: list[Signal]) -> list[Signal]:
    """A CE that stays down long after all the others are back has a fault of its own, and is cut short here."""
    ends = sorted(max(map(_end, own)) for own in grouped(signals, lambda each: each.ce).values())
    if not signals[0].is_interval or len(ends) < _MIN_WITNESSED_CES or ends[-1] <= ends[-2] + PING_MS:
        return signals
    begun = (each for each in signals if each.start_ms <= ends[-2])
    return [each if _end(each) <= ends[-2] else replace(each, last_ms=int(ends[-2]), is_open=False) for each in begun]


def _cut_overhangs(signals: list[Signal], of_hosts: list[Incident]) -> None:
    """Of a down interval that runs into or out of its host's incident, only the part outside is the CE's."""
    for incident in of_hosts:
        for signal in signals:
            if signal.is_interval and signal.host == incident.subject and not incident.distance_ms(signal):
                begins_within, ends_within = _edges_within(signal, incident)
                if begins_within and not ends_within:
                    signal.start_ms = min(max(signal.start_ms, incident.last_ms), signal.last_ms)
                elif ends_within and not begins_within:
                    signal.last_ms, signal.is_open = incident.start_ms, False


def _is_explained(signal: Signal, by: Incident) -> bool:
    return signal.host == by.subject and all(_edges_within(signal, by))


def _edges_within(signal: Signal, incident: Incident) -> tuple[bool, bool]:
    return signal.start_ms >= incident.start_ms - PING_MS, _end(signal) <= _end(incident) + PING_MS


def _end(item: Signal | Incident) -> float:
    return math.inf if item.is_open else item.last_ms


def _rejoined(bursts: list[Burst], signals: list[Signal], rest: list[Signal], gap_ms: int) -> Iterator[Burst]:
    """Join a CE's bursts where only a submit host's incident with the same cause lies between them."""
    unexplained = set(rest)
    links = [each for each in signals if each not in unexplained]
    by_first = {burst.signals[0]: burst for burst in bursts}
    for chain in chains((*links, *(each for burst in bursts for each in burst.signals)), gap_ms):
        if parts := [by_first[each] for each in chain if each in by_first]:
            yield Burst([each for part in parts for each in part.signals], parts[0].usual_per_hour)
