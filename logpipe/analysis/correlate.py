"""Runs the analyses, and stores their results as rows that Kibana can filter."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property

from logpipe.analysis.accounting.sites import configured_sites
from logpipe.analysis.accounting.stored import store_accounting
from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.analysis.outages.incidents import FoundIncidents, find_incidents
from logpipe.analysis.outages.report import Data, describe
from logpipe.analysis.row_fields import hold_row, incident_parts, incident_row
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import Rules
from logpipe.config.tables import Config
from logpipe.delivery.reconcile import Changes, reconcile
from logpipe.schema import DOWNTIME, HOLD, INCIDENT, INCIDENT_PART
from logpipe.stores.base import Store
from logpipe.stores.window import Window


class Round:
    """One run. What several steps need is a cached property, worked out by the first that asks."""

    def __init__(self, store: Store, rules: Rules, window: Window, config: Config) -> None:
        self.store = store
        self.window = window
        self.config = config
        self.causes = Causes.load(store, rules)

    @cached_property
    def found(self) -> FoundIncidents:
        """The incidents and the distinct holds, in a span that cuts no incident off from its holds."""
        return find_incidents(self.store, self.causes, self.config.outages, self.window)

    @cached_property
    def described(self) -> dict[str, Data]:
        """The document of each incident, by its id."""
        return {each.id: describe(each, self.found, self.causes.rules) for each in self.found.incidents}


def _write_catalogue(run: Round) -> Changes:
    _ = run.found  # finding holds adds the signatures that no agent has sent
    return run.causes.save(run.store)


def _write_holds(run: Round) -> Changes:
    caused_by = {hold.id: run.described[each.id] for each in run.found.incidents for hold in each.holds}
    rows = (hold_row(hold, caused_by.get(hold.id)) for hold in run.found.holds)
    return reconcile(run.store, HOLD, rows, run.found.span, monthly=True)


def _write_incident_parts(run: Round) -> Changes:
    rows = (row for each in run.described.values() for row in incident_parts(each))
    return reconcile(run.store, INCIDENT_PART, rows, run.found.span, monthly=False)


def _write_incidents(run: Round) -> Changes:
    """After the holds: if the run is cut short, the old rows still tell the next one which holds to revise."""
    return reconcile(run.store, INCIDENT, map(incident_row, run.described.values()), run.found.span, monthly=False)


def _write_downtimes(run: Round) -> Changes:
    """Whatever the window, since a reply of today can withdraw a downtime of any time."""
    return reconcile(run.store, DOWNTIME, DowntimeReader(run.store).rows(), monthly=False)


STEPS: tuple[Callable[[Round], Changes], ...] = (
    _write_catalogue,
    _write_holds,
    _write_incident_parts,
    _write_incidents,
    _write_downtimes,
)
"""In order. Each keeps one dataset up to date."""


def correlate(store: Store, rules: Rules, window: Window, config: Config) -> Iterator[Changes]:
    run = Round(store, rules, window, config)
    sites = configured_sites(config.accounting)
    yield from (step(run) for step in STEPS)
    yield from store_accounting(store, sites, int(time.time()))
