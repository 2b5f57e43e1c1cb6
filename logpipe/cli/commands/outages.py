"""`outages`."""

import logging
from typing import TYPE_CHECKING

from logpipe.cli import options
from logpipe.cli.coverage import coverage_now, warn_of_gaps
from logpipe.cli.render import nagios

if TYPE_CHECKING:
    from logpipe.analysis.outages.model import Incident
    from logpipe.analysis.sites import SiteFilter

log = logging.getLogger(__name__)


def outages(
    settings: options.StoreFlags,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Find the times when a CE or a submit host failed, and the holds that each caused. Times are UTC."""
    from logpipe.analysis.coverage.gaps import OUTAGES
    from logpipe.analysis.outages.incidents import find_incidents, incidents_as_known_then
    from logpipe.analysis.outages.report import describe
    from logpipe.analysis.sites import SiteFilter
    from logpipe.causes.catalogue import Causes
    from logpipe.causes.rules import load_rules
    from logpipe.cli.render import outages as outages_output
    from logpipe.stores.lookups import side_by_side

    window = options.window_of(since, until)
    config = settings.load()
    rules = load_rules(config.holds.rules)
    with options.open_store(config) as store:
        found = (incidents_as_known_then if check else find_incidents)(
            store, Causes.load(store, rules), config.outages, window
        )
        incidents = side_by_side(
            lambda each: describe(each, found, rules), _at_site(found.in_window, SiteFilter(store, site))
        )
        zones = found.wrong_zones()
        coverage = coverage_now(store, config, OUTAGES, window, site)
    if check:
        outages_output.finish_check(incidents, zones, coverage)
    if incidents or as_json or as_csv:
        warn_of_gaps(coverage)
    for zone in zones:
        log.warning("%s", zone)
    outages_output.print_incidents(incidents, zones, coverage, as_json, as_csv)


def _at_site(incidents: list["Incident"], site: "SiteFilter") -> list["Incident"]:
    chosen = [each for each in incidents if each.is_at(site)]
    if incidents and not chosen:
        known = ", ".join(sorted({name for each in incidents for name in each.sites}))
        log.warning(
            "no incident is at the site %s; %s", site.name, f"there are some at {known}" if known else "see [sites]"
        )
    return chosen
