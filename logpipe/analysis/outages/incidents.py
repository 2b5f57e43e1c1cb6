"""Finds the incidents in a store. A window chooses among them, and never changes one."""

from collections.abc import Iterable
from dataclasses import dataclass

from logpipe.analysis.holds.hosts import SubmitHosts
from logpipe.analysis.holds.model import Hold
from logpipe.analysis.outages.assembly import assemble
from logpipe.analysis.outages.declared import add_downtimes
from logpipe.analysis.outages.downs import read_downs
from logpipe.analysis.outages.failures import read_failures
from logpipe.analysis.outages.identity import give_ids, read_stored
from logpipe.analysis.outages.model import Incident, Thresholds, overlap, span_of
from logpipe.analysis.outages.traffic import Traffic
from logpipe.causes.catalogue import Causes
from logpipe.config.tables import OutagesConfig
from logpipe.stores.base import Store
from logpipe.stores.window import ALWAYS, Window


@dataclass(frozen=True)
class Survey:
    span: Window
    """The window, grown until it cuts no incident, be it found now or stored before."""
    incidents: list[Incident]
    """Those within the span, oldest first."""
    holds: list[Hold]
    """All distinct holds within the span."""
    traffic: Traffic
    limits: Thresholds

    def during(self, window: Window) -> list[Incident]:
        return [each for each in self.incidents if overlap(_extent(each), window)]


def find_incidents(store: Store, causes: Causes, settings: OutagesConfig, window: Window = ALWAYS) -> list[Incident]:
    """The incidents that touch the window, whole and oldest first."""
    return survey(store, causes, settings, window).during(window)


def survey(store: Store, causes: Causes, settings: OutagesConfig, window: Window = ALWAYS) -> Survey:
    limits, hosts, stored = Thresholds.of(settings), SubmitHosts(store), read_stored(store)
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
    give_ids(incidents, stored, limits.margin_ms)
    incidents = [each for each in incidents if overlap(_extent(each), span)]
    add_downtimes(store, incidents, limits.margin_ms)
    return Survey(span, incidents, [each for each in holds if span.covers(each.time_ms)], traffic, limits)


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
