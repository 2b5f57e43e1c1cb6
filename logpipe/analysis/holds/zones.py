"""Brings a job's events into one time zone, where a file that was read in the wrong one would double its holds.

Ads have epoch times, so they are always right. Among other files, the one that knows holds best is taken to be right.
"""

from collections import Counter, defaultdict
from itertools import product
from operator import itemgetter

from logpipe.analysis.holds.history import History, Sighting
from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS, same_holds
from logpipe.analysis.holds.model import ADS, SOURCES, TABLES
from logpipe.analysis.jobs.facts import Clock, clock_of, zone_shift_ms
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.window import milliseconds

_SHIFTED_FIELDS = ("@timestamp", "htcondor.status_time", "job.submit_time")
_COMPARED_HOLDS = 50
_EXACT_MS = 2000
"""An ad and an event log agree this closely. A job that is released each hour and held again does not."""


def may_be_doubled(history: History) -> bool:
    """Whether several files show the job held, and together give it more holds than any one of them does."""
    counts = [len(keys) for keys in history.keys_by_clock.values()]
    return len(counts) > 1 and len(same_holds(history.sightings.values())) > max(counts)


def in_one_zone(events: list[Fields]) -> History:
    """The history of one job, from its events, newest first."""
    by_clock: dict[Clock, list[Fields]] = defaultdict(list)
    for event in events:
        by_clock[clock_of(event)].append(event)
    aligned: list[Fields] = []
    for clock in sorted(by_clock, key=lambda clock: (clock[0] != ADS, SOURCES.index(clock[0]), clock)):
        shift_ms = _shift_ms(by_clock[clock], aligned)
        aligned += [_shifted(event, shift_ms) for event in by_clock[clock]]
        aligned.sort(key=itemgetter("@timestamp"), reverse=True)
    return History.of(aligned)


def _shift_ms(events: list[Fields], right: list[Fields]) -> int:
    """What to add to the times of `events`. The submit time settles it, and failing that the times of the holds."""
    own_ms, right_ms = _submitted_ms(events), _submitted_ms(right)
    if own_ms and right_ms:
        return zone_shift_ms(right_ms - own_ms) or 0
    pairs = list(product(_timed_holds(events), _timed_holds(right)))
    if any(abs(own.time_ms - other.time_ms) <= MAX_DISAGREEMENT_MS for own, other in pairs):
        return 0
    shifts = Counter(filter(None, (_shift_between(own, other) for own, other in pairs)))
    return max(shifts, key=lambda shift_ms: (shifts[shift_ms], -abs(shift_ms)), default=0)


def _shift_between(own: Sighting, other: Sighting) -> int | None:
    """None unless they look like one hold."""
    gap_ms = other.time_ms - own.time_ms
    shift_ms = zone_shift_ms(gap_ms)
    is_whole = TABLES not in (own.dataset, other.dataset)  # a terminal may have cut a table's reason
    if shift_ms is None or (is_whole and own.signature != other.signature):
        return None
    earlier, later = (own, other) if gap_ms > 0 else (other, own)
    was_released_between = earlier.end is not None and earlier.end.time_ms <= later.time_ms
    is_exact = other.dataset == ADS and abs(gap_ms - shift_ms) <= _EXACT_MS
    return shift_ms if is_exact or not was_released_between else None


def _submitted_ms(events: list[Fields]) -> int | None:
    return next((milliseconds(event["job.submit_time"]) for event in events if "job.submit_time" in event), None)


def _timed_holds(events: list[Fields]) -> list[Sighting]:
    return [each for each in History.of(events).sightings.values() if each.is_timed][:_COMPARED_HOLDS]


def _shifted(event: Fields, shift_ms: int) -> Fields:
    return event | {field: iso(milliseconds(event[field]) + shift_ms) for field in _SHIFTED_FIELDS if field in event}
