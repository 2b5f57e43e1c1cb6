"""Finds the incidents in a store. A window chooses among them, and never changes one."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.outages.assembly import assemble
from logpipe.analysis.outages.daemon_errors import daemon_errors
from logpipe.analysis.outages.downs import read_downs
from logpipe.analysis.outages.downtimes import add_downtimes
from logpipe.analysis.outages.failures import read_failures
from logpipe.analysis.outages.model import Incident, Thresholds, grouped, overlap, span_of
from logpipe.analysis.outages.progress import Attempts
from logpipe.analysis.outages.stalls import Stalls
from logpipe.analysis.outages.traffic import Traffic
from logpipe.analysis.outages.zones import WrongZone, wrong_zones
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import digest
from logpipe.config.tables import OutagesConfig
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.parsers.times import HOUR_MS
from logpipe.schema import INCIDENT
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
from logpipe.stores.past import as_of
from logpipe.stores.window import ALWAYS, Window, milliseconds


@dataclass(frozen=True)
class FoundIncidents:
    """The incidents around a window, with the holds and the traffic that they were worked out from."""

    window: Window
    span: Window
    """The window, grown until it cuts no incident, be it found now or stored before."""
    incidents: list[Incident]
    """Those within the span, oldest first."""
    holds: list[Hold]
    """All distinct holds within the span."""
    traffic: Traffic
    limits: Thresholds
    wrong_zones: Callable[[], list[WrongZone]]
    """Looks for the submit hosts whose times are off, which makes incidents appear twice."""
    daemon_errors: Callable[[Incident], list[str]]
    """Looks for what a CE itself logged during its incident."""

    @property
    def in_window(self) -> list[Incident]:
        """Those that touch the window, whole and oldest first."""
        return [each for each in self.incidents if overlap(each.span, self.window)]


def find_incidents(store: Store, causes: Causes, settings: OutagesConfig, window: Window = ALWAYS) -> FoundIncidents:
    limits, hosts, stored = Thresholds.of(settings), SubmitHosts(store), _read_stored(store)
    context_ms = limits.baseline_ms + limits.burst_gap_ms
    read = window.widened(context_ms * 3 // 2)
    attempts = Attempts(store, hosts)
    stalls = Stalls(store, attempts, limits)
    stalled, searched, needed = None, read, read
    while True:
        failures, holds = read_failures(store, hosts, causes, limits, read)
        traffic = Traffic(store, hosts, attempts, failures)
        if stalled is None or _within(traffic.recorded, _hull((searched, needed))) != _within(
            traffic.recorded, searched
        ):
            # An open stall may have had no new job for as long as it takes to be given up.
            since_ms = _hull((read, window.widened(limits.retire_after_ms))).since_ms
            searched = Window(since_ms, read.until_ms)
            stalled = stalls.within(*_within(traffic.recorded, searched))
        intervals = *read_downs(store, hosts, attempts, traffic, limits), *map(copy, stalled)
        signals = [*(each for each in intervals if overlap(span_of([each]), read)), *failures]
        incidents = assemble(signals, traffic, limits)
        span = _grown(
            window, [*(each.span for each in incidents), *(each.seen.widened(limits.margin_ms) for each in stored)]
        )
        needed = span.widened(context_ms)
        if _hull((read, needed)) == read:
            break
        read = _hull((read, span.widened(context_ms * 3)))
        context_ms *= 2  # a fault of many weeks is then read a few times only
    _give_ids(incidents, stored, limits.margin_ms)
    incidents = [each for each in incidents if overlap(each.span, span)]
    add_downtimes(store, incidents, limits.margin_ms)
    holds = [each for each in holds if span.covers(each.time_ms)]
    zones = partial(wrong_zones, store, signals, limits, span)
    return FoundIncidents(window, span, incidents, holds, traffic, limits, zones, partial(daemon_errors, store))


def incidents_as_known_then(store: Store, causes: Causes, settings: OutagesConfig, window: Window) -> FoundIncidents:
    """The incidents as they stood at the window's end, from no later event. Downtimes are announced ahead."""
    return find_incidents(as_of(store, window.until_ms, (DOWNTIMES,)), causes, settings, Window(window.since_ms))


def _within(recorded: tuple[int, int], window: Window) -> tuple[int, int]:
    """The part of the window that the logs cover."""
    until_ms = min(recorded[1] + 1, window.until_ms or recorded[1] + 1)
    return min(max(recorded[0] - HOUR_MS, window.since_ms or 0), until_ms), until_ms


def _grown(window: Window, spans: list[Window]) -> Window:
    while (wider := _hull((window, *(each for each in spans if overlap(each, window))))) != window:
        window = wider
    return window


def _hull(windows: Iterable[Window]) -> Window:
    starts, ends = zip(*windows, strict=True)
    return Window(None if None in starts else min(starts), None if None in ends else max(ends))


_DIGITS = 12


class _Stored(NamedTuple):
    """An incident as `correlate` last wrote it."""

    id: str
    scope: str
    subject: str
    seen: Window
    """From its start to the last sign of it."""


def _read_stored(store: Store) -> list[_Stored]:
    """Oldest first."""
    return [
        _Stored(
            row["event.id"],
            row["incident.scope"],
            row["incident.subject"],
            Window(milliseconds(row["@timestamp"]), milliseconds(row["incident.last_seen"]) + 1),
        )
        for row in store.search(where((INCIDENT,)))
    ][::-1]


def _give_ids(incidents: list[Incident], stored: list[_Stored], margin_ms: int) -> None:
    """Keep the id of the oldest stored incident of the same subject and time, since late data can move its edges."""
    unclaimed = grouped(stored, lambda each: (each.scope, each.subject))
    taken = {each.id for each in stored}
    for incident in incidents:
        earlier = unclaimed.get((incident.scope, incident.subject), [])
        if same := next((each for each in earlier if overlap(each.seen, incident.span.widened(margin_ms))), None):
            earlier.remove(same)
            incident.id = same.id
            continue
        # By the hour, so that the id seldom moves even before it is stored.
        name = f"{incident.scope} {incident.subject} {incident.start_ms // HOUR_MS}"
        while (id_ := digest(name, _DIGITS)) in taken:
            name += "+"
        incident.id = id_
        taken.add(id_)
