"""Decides which sightings of one job are the same hold."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from dataclasses import replace

from logpipe.analysis.holds.history import Sighting
from logpipe.analysis.holds.model import GRIDMANAGER, SOURCES, TABLES
from logpipe.parsers.times import MINUTE_MS

Group = list[Sighting]
"""The sightings of one hold, the one with the best time first."""

_SLACK_MS = 30_000
"""Daemons stamp one hold some seconds apart."""
_REPEAT_MS = 10_000
"""Two daemons may each log one hold."""
_UPDATE_DELAY_MS = 90_000
"""A gridmanager logs a hold when it next talks to its schedd."""

MAX_DISAGREEMENT_MS = _UPDATE_DELAY_MS + _SLACK_MS


def same_holds(sightings: Iterable[Sighting]) -> list[Group]:
    """One group for each hold, oldest first."""
    groups: list[Group] = []
    for sighting in sorted(sightings, key=lambda each: (not each.is_timed, SOURCES.index(each.dataset), each.time_ms)):
        if not sighting.is_timed:
            _place_untimed(sighting, groups)
        elif group := _nearest(sighting, groups):
            group.append(sighting)
        else:
            insort(groups, [sighting], key=_start)
    return groups


def _start(group: Group) -> int:
    return group[0].time_ms


def _nearest(sighting: Sighting, groups: list[Group]) -> Group | None:
    earliest = sighting.time_ms - (_UPDATE_DELAY_MS if sighting.dataset == GRIDMANAGER else 0)
    latest = sighting.time_ms + (MINUTE_MS - 1 if sighting.dataset == TABLES else 0)
    near = groups[
        bisect_left(groups, earliest - _SLACK_MS, key=_start) : bisect_right(groups, latest + _SLACK_MS, key=_start)
    ]

    def mismatch(group: Group) -> tuple[int, bool, int]:
        outside = max(earliest - _start(group), _start(group) - latest, 0)
        return outside, group[0].signature != sighting.signature, -_start(group)

    return min((group for group in near if _may_join(sighting, group)), key=mismatch, default=None)


def _may_join(sighting: Sighting, group: Group) -> bool:
    if own := next((each for each in group if each.dataset == sighting.dataset), None):
        is_alike = (own.end, own.signature) == (sighting.end, sighting.signature)
        return is_alike and sighting.time_ms - own.time_ms <= _REPEAT_MS
    # A job can be released before its gridmanager gets round to logging the hold.
    end = group[0].end
    return sighting.dataset == GRIDMANAGER or end is None or sighting.time_ms <= end.time_ms


def _place_untimed(sighting: Sighting, groups: list[Group]) -> None:
    """A run of `H` rows belongs to the holds in force at the time, and is a hold of its own where there is none."""
    first, last = (_in_force(groups, time_ms) for time_ms in (sighting.time_ms, sighting.last_seen_ms))
    if not last:
        insort(groups, [replace(sighting, time_ms=sighting.last_seen_ms) if first else sighting], key=_start)
        return
    last.append(sighting)
    if not first:
        insort(groups, [replace(sighting, last_seen_ms=sighting.time_ms, listed=None)], key=_start)


def _in_force(groups: list[Group], time_ms: int) -> Group | None:
    begun = bisect_right(groups, time_ms, key=_start)
    if begun and ((end := groups[begun - 1][0].end) is None or end.time_ms + _SLACK_MS >= time_ms):
        return groups[begun - 1]
    return groups[begun] if begun < len(groups) and _start(groups[begun]) <= time_ms + _SLACK_MS else None
