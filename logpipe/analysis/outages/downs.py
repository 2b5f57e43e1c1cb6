"""When each submit host found each CE down, from its GridmanagerLog, its jobs' events 025 and 026, or their ads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import NamedTuple

from logpipe.analysis.holds.model import LOGS
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.outages.model import CONNECTION, DOWN, Signal, Thresholds, grouped
from logpipe.analysis.outages.progress import Attempts
from logpipe.analysis.outages.traffic import Traffic, first_start
from logpipe.analysis.sites import SITE_FIELDS
from logpipe.parsers.times import DAY_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import AllOf, Condition, Exists
from logpipe.stores.window import ALWAYS, Window, event_ms, future_ms, milliseconds

UP = "resource_up"
SIGHTINGS = where(LOGS, one_of("event.action", ("resource_down", "resource_still_down", UP)), Exists("ce.host"))

_FirstStart = Callable[[str, str, Window], int | None]
_DOWN_SINCE = "htcondor.ce_down_time"
_FIELDS = (*HOST_FIELDS, *SITE_FIELDS, "event.action")


class _Sighting(NamedTuple):
    """A submit host's report that a CE is down or up."""

    time_ms: int
    is_up: bool
    site: str | None


def read_downs(attempts: Attempts, traffic: Traffic, limits: Thresholds) -> list[Signal]:
    """All there are: an interval can be open for weeks with no further line, so no window may hide its start."""
    memo, store, hosts, sites = attempts.memo, attempts.memo.store, attempts.lookup.hosts, attempts.lookup.sites

    def logged(window: Window) -> list[tuple[str, str, _Sighting]]:
        return _logged(store, attempts.lookup, window.on())

    sightings: dict[tuple[str, str], list[_Sighting]] = defaultdict(list)
    for part in reversed(memo.parts(ALWAYS, DAY_MS)):
        for host, ce, values in memo.recall(logged, part):
            if (sighting := _Sighting(*values)) not in sightings[host, ce][-1:]:
                sightings[host, ce].append(sighting)
    for listed_ms, listing in attempts.last_listings():
        managed = listing.narrowed(Exists(_DOWN_SINCE)).narrowed(one_of("job.status", ("pending", "running")))
        for ad in store.select(managed, (*_FIELDS, _DOWN_SINCE)):
            times = milliseconds(ad[_DOWN_SINCE]), listed_ms
            sightings[hosts.of(ad), ad["ce.host"]] += (_Sighting(time_ms, False, sites.of(ad)) for time_ms in times)
    return _downs(sightings, traffic.first_start, limits.flap_gap_ms)


def logged_downs(store: Store, lookup: JobLookup, ces: Iterable[str], until_ms: int, gap_ms: int) -> list[Signal]:
    """The intervals of these CEs by the same rules, as the logs alone showed them at that time."""
    known = Window(until_ms=until_ms)
    sightings: dict[tuple[str, str], list[_Sighting]] = defaultdict(list)
    for host, ce, sighting in _logged(store, lookup, known.on(), one_of("ce.host", ces)):
        sightings[host, ce].append(sighting)

    def started(host: str, ce: str, span: Window) -> int | None:
        return first_start(store, lookup.hosts, host, ce, span._replace(until_ms=span.until_ms or until_ms))

    return _downs(sightings, started, gap_ms)


def _logged(store: Store, lookup: JobLookup, *conditions: Condition) -> list[tuple[str, str, _Sighting]]:
    """With the submit host and the CE, newest first."""
    hosts, sites = lookup.hosts, lookup.sites
    found = (
        (hosts.of(each), each["ce.host"], _Sighting(event_ms(each), each["event.action"] == UP, sites.of(each)))
        for each in store.select(SIGHTINGS.narrowed(AllOf(conditions)), _FIELDS)
    )
    return [same for same, _ in groupby(found)]  # every job logs the same change


def _downs(sightings: dict[tuple[str, str], list[_Sighting]], started: _FirstStart, gap_ms: int) -> list[Signal]:
    downs = [
        interval
        for (host, ce), seen in sightings.items()
        for interval in _intervals(
            host, ce, sorted(seen, key=attrgetter("time_ms"), reverse=True)[::-1], started, gap_ms
        )
    ]
    for intervals in grouped(downs, lambda each: each.ce).values():
        _close_abandoned(intervals)
    return downs


def _intervals(host: str, ce: str, seen: list[_Sighting], started: _FirstStart, gap_ms: int) -> Iterator[Signal]:
    """An "up" that follows no "down" is a gridmanager's first ping, and ends nothing."""
    current = None
    for (time_ms, is_up, site), following in zip_longest(seen, seen[1:]):
        if is_up:
            continue
        if following and time_ms < future_ms() <= following.time_ms:
            following = None
        if current is None:
            current = Signal(
                kind=DOWN, family=CONNECTION, host=host, ce=ce, site=site, start_ms=time_ms, last_ms=time_ms
            )
        end_ms = None
        if following is None or following.time_ms > time_ms + gap_ms:
            # The line that says "up" may be lost. Just after a "down", though, a job's start may be late news.
            end_ms = started(host, ce, Window(time_ms + gap_ms, following and following.time_ms))
        if end_ms is None and following and following.is_up:
            end_ms = following.time_ms
        if end_ms is not None or following is None:
            current.last_ms, current.is_open = end_ms or time_ms, end_ms is None
            yield current
            current = None


def _close_abandoned(intervals: list[Signal]) -> None:
    """A gridmanager with no jobs exits, and never logs the end. Another host that later saw the CE come back does."""
    recoveries = [each.last_ms for each in intervals if not each.is_open and each.last_ms < future_ms()]
    for interval in intervals:
        if interval.is_open and (later := [time_ms for time_ms in recoveries if time_ms > interval.last_ms]):
            interval.last_ms, interval.is_open = min(later), False
