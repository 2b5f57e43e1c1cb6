"""One round of `correlate`: derives what has changed, and stores it for the commands and for Kibana."""

import time

from logpipe.analysis.accounting.sites import configured_sites
from logpipe.analysis.accounting.stored import store_accounting
from logpipe.analysis.outages.model import Thresholds
from logpipe.analysis.rates.rows import store_rates
from logpipe.analysis.rows.bookmarks import MissingPageError
from logpipe.analysis.rows.catching_up import FromPages, checked_names, is_worth_updating, open_bookmark
from logpipe.analysis.rows.names import NotingLookup
from logpipe.analysis.rows.present import store_advice, store_downtimes, store_queues
from logpipe.analysis.rows.searchable import write_rows
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import Rules
from logpipe.config.tables import Config
from logpipe.delivery.reconcile import Changes
from logpipe.stores.base import Store
from logpipe.stores.window import ALWAYS


def correlate(store: Store, rules: Rules, config: Config, rebuild: bool = False) -> list[Changes]:
    """`rebuild` derives everything from the events again."""
    sites = configured_sites(config.accounting)
    try:
        changes = _holds_and_incidents(store, rules, config, rebuild)
    except MissingPageError:
        changes = _holds_and_incidents(store, rules, config, rebuild=True)
    return [
        *changes,
        *store_rates(store, rebuild),
        store_downtimes(store, rebuild),
        store_queues(store, config, rebuild),
        *store_accounting(store, sites, int(time.time()), rebuild),
    ]


def _holds_and_incidents(store: Store, rules: Rules, config: Config, rebuild: bool) -> list[Changes]:
    bookmark, causes = open_bookmark(store, rebuild), Causes.load(store, rules)
    lookup = checked_names(store, bookmark) if is_worth_updating(bookmark, ALWAYS) else None
    if lookup is None:
        bookmark.forget()
    pages = FromPages(store, causes, Thresholds.of(config.outages), bookmark, lookup or NotingLookup(store))
    pages.catch_up(ALWAYS)
    changes = [causes.save(store), *write_rows(store, rules, bookmark, pages)]
    changes.append(store_advice(store, rules, config, pages, time.time_ns() // 10**6))
    pages.save()
    return changes
