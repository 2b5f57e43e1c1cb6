"""Gives the runs of a span of time."""

from logpipe.analysis.rates.reading import RunReader, ids_in
from logpipe.analysis.rates.table import Labels, RunTable
from logpipe.stores.base import Store
from logpipe.stores.window import Window


def runs_within(store: Store, window: Window) -> RunTable:
    reader = RunReader(store, Labels())
    for events in reader.events_of(ids_in(store, Window(window.since_ms))):
        reader.add(events)
    return reader.table.in_order().within(window)
