"""Finds the incidents in a store. A window chooses among them, and never changes one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.outages.assembly import assemble
from logpipe.analysis.outages.downs import read_downs
from logpipe.analysis.outages.downtimes import add_downtimes
from logpipe.analysis.outages.failures import read_failures
from logpipe.analysis.outages.model import HOUR_MS, Incident, Thresholds, grouped, overlap, span_of
from logpipe.analysis.outages.traffic import Traffic
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import digest
from logpipe.config.tables import OutagesConfig
from logpipe.schema import INCIDENT
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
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

    @property
    def in_window(self) -> list[Incident]:
        """Those that touch the window, whole and oldest first."""
        return [each for each in self.incidents if overlap(_extent(each), self.window)]


def find_incidents(store: Store, causes: Causes, settings: OutagesConfig, window: Window = ALWAYS) -> FoundIncidents:
    limits, hosts, stored = Thresholds.of(settings), SubmitHosts(store), _read_stored(store)
    context_ms = limits.baseline_ms + limits.burst_gap_ms
    read = window.widened(context_ms * 3 // 2)
    while True:
        failures, holds = read_failures(store, hosts, causes, limits, read)
        traffic = Traffic(store, hosts, failures)
        downs = [each for each in read_downs(store, hosts, traffic, limits) if overlap(span_of([each]), read)]
        incidents = assemble([*downs, *failures], traffic, limits)
        span = _grown(window, [*map(_extent, incidents), *(each.seen.widened(limits.margin_ms) for each in stored)])
        if _hull((read, span.widened(context_ms))) == read:
            break
        read = _hull((read, span.widened(context_ms * 3)))
        context_ms *= 2  # a fault of many weeks is then read a few times only
    _give_ids(incidents, stored, limits.margin_ms)
    incidents = [each for each in incidents if overlap(_extent(each), span)]
    add_downtimes(store, incidents, limits.margin_ms)
    holds = [each for each in holds if span.covers(each.time_ms)]
    return FoundIncidents(window, span, incidents, holds, traffic, limits)


def _extent(incident: Incident) -> Window:
    """Its holds may lie a little outside it."""
    return _hull((incident.span, span_of(incident.signals)))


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
