"""Finds where failures of one cause come far faster than they usually do."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean, median_low
from typing import NamedTuple

from logpipe.analysis.outages.failures import is_unnamed, is_vague, may_be_one_mistake
from logpipe.analysis.outages.model import Signal, Thresholds, bounds, chains, grouped, jobs_in, span_of
from logpipe.analysis.outages.traffic import Traffic
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS

_MIN_HOURS_AROUND = 2
"""Fewer say nothing about the usual rate."""
_MIN_HOURS_WITHIN = 6
"""A run of failures that is this long, with nothing around it, is its own baseline."""
_SHORTEST_MS = 10 * MINUTE_MS
"""Jobs are submitted in batches, so a rate over less time means little."""
_NEARLY_ALL = 0.9
"""The share of jobs that must fail before an error that names no culprit is taken for the CE's."""
LONGEST_RUN_MS = 3 * DAY_MS
"""How far from a failure the edges of its run are decided, unless so many jobs fail that it is a burst."""
MIN_SURPRISE = 19
"""A log-likelihood ratio. Chance gives it under once in 10**8 tries; there are many CEs, causes and hours to try."""


class Burst(NamedTuple):
    """Failures that came close together, and how many an hour are usual there."""

    signals: list[Signal]
    usual_per_hour: float | None


def find_bursts(
    signals: list[Signal],
    history: list[Signal],
    ce: str | None,
    traffic: Traffic,
    limits: Thresholds,
) -> Iterator[Burst]:
    """`signals` share a cause, and that CE or else a submit host.

    `history` holds them and gives the usual rate.
    """
    if len(signals) < limits.min_jobs:
        return
    times = sorted(each.start_ms for each in history)
    for chain in _runs(signals, ce, traffic, limits):
        if jobs_in(chain) < limits.min_jobs or may_be_one_mistake(chain):
            continue
        least = _NEARLY_ALL if is_vague(chain[0]) else 0
        around = _hours_around(chain, times, traffic.recorded, limits)
        has_history = len(around) >= _MIN_HOURS_AROUND
        hours = around if has_history else _hourly(times, *bounds(chain))
        usual = _typical(hours) if has_history or len(hours) >= _MIN_HOURS_WITHIN else None
        parts = [] if usual is None else _dense_parts(chain, usual, limits, MIN_SURPRISE)
        # If no CE is named, compare them with one CE's jobs, unless they may be the background of all CEs.
        exceed = partial(traffic.exceed_share, ce=ce, of_one_ce=is_unnamed(chain[0]) and (bool(parts) or not usual))
        bursts = [Burst(part, usual) for part in parts if exceed(part, max(least, limits.min_share))]
        # What fails more often than not is broken, even if it has been so for as long as the logs go back.
        if not bursts:
            usual = usual if has_history else None
            parts = [] if usual is None else _dense_parts(chain, usual, limits, MIN_SURPRISE / 2)
            bursts = [Burst(part, usual) for part in list(parts) or [chain] if exceed(part, max(least, 0.5))]
            if bursts and has_history and not traffic.shows_successes(span_of(chain)):
                continue
        yield from bursts


def _runs(signals: list[Signal], ce: str | None, traffic: Traffic, limits: Thresholds) -> Iterator[list[Signal]]:
    """At a busy place the usual failures never pause for long, and the hours around a burst would be in its own run.

    So a run is also cut at the longest pause of each whole day on which most jobs went well.
    """
    for chain in chains(signals, limits.burst_gap_ms):
        first = 0
        days = grouped(enumerate(chain), lambda each: each[1].start_ms // DAY_MS)
        for day in list(days.values())[1:-1]:
            if not traffic.exceed_share([each for _, each in day], limits.min_share, ce, is_unnamed(chain[0])):
                _, after = max((each.start_ms - chain[at - 1].start_ms, at) for at, each in day)
                yield chain[first:after]
                first = after
        yield chain[first:]


def _hours_around(chain: list[Signal], times: list[int], recorded: tuple[int, int], limits: Thresholds) -> list[int]:
    """Without the pauses that end the run, which are quiet by definition and would make the usual rate too low."""
    (first_ms, last_ms), reach_ms = bounds(chain), limits.baseline_ms
    start_ms, last_ms = first_ms - limits.burst_gap_ms, last_ms + limits.burst_gap_ms
    hours_before = min(start_ms - min(recorded[0], times[0]), reach_ms) // HOUR_MS
    before = _hourly(times, start_ms - hours_before * HOUR_MS, start_ms)
    return before + _hourly(times, last_ms + 1, min(recorded[1], last_ms + reach_ms) + 1)


def _hourly(times: list[int], since_ms: int, until_ms: int) -> list[int]:
    """The failures in each whole hour."""
    starts = range(since_ms, until_ms - HOUR_MS + 1, HOUR_MS)
    return [bisect_left(times, start + HOUR_MS) - bisect_left(times, start) for start in starts]


def _typical(counts: list[int]) -> float:
    """The mean without the hours of other bursts. A median alone would be 0 for any rare cause."""
    middle = median_low(counts)
    return fmean(count for count in counts if count <= middle + 3 * math.sqrt(middle) + 3)


def _dense_parts(chain: list[Signal], usual: float, limits: Thresholds, surprise: float) -> Iterator[list[Signal]]:
    rest = [chain]
    while rest:
        signals = rest.pop()
        first, end = _densest(signals, limits.rate_factor * usual)
        if usual and (rate := _per_hour(signals[first:end])) > usual:
            # At this rate a failure is as likely the burst's as the background's, so the edges are the likeliest.
            first, end = _densest(signals, (rate - usual) / math.log(rate / usual))
        if _stands_out(signals[first:end], usual, limits, surprise):
            yield signals[first:end]
            rest += filter(None, (signals[:first], signals[end:]))


def _densest(signals: Sequence[Signal], per_hour: float) -> tuple[int, int]:
    """The slice that is furthest ahead of that rate."""
    best, best_lead = (0, 1), 1.0
    first, lead = 0, 1.0
    for position in range(1, len(signals)):
        lead -= (signals[position].start_ms - signals[position - 1].start_ms) * per_hour / HOUR_MS
        if lead < 0:
            first, lead = position, 0.0
        lead += 1
        if lead > best_lead:
            best, best_lead = (first, position + 1), lead
    return best


def _per_hour(signals: list[Signal]) -> float:
    return len(signals) * HOUR_MS / max(signals[-1].start_ms - signals[0].start_ms, _SHORTEST_MS)


def _stands_out(signals: list[Signal], usual: float, limits: Thresholds, surprise: float) -> bool:
    if jobs_in(signals) < limits.min_jobs:
        return False
    if not usual:
        return True
    ratio = _per_hour(signals) / usual
    return ratio >= limits.rate_factor and len(signals) * (math.log(ratio) - 1 + 1 / ratio) >= surprise
