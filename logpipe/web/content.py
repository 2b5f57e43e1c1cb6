"""Runs each analysis once, and keeps as much of its answer as a page shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from logpipe.analysis.accounting import checking
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.coverage import SilentSource
from logpipe.analysis.holds.model import ADS, SOURCES, TABLES, USERLOG
from logpipe.analysis.outages.incidents import find_incidents
from logpipe.analysis.queues.sources import find_queues
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.parsers.base import SNAPSHOT
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, one_of, where
from logpipe.stores.window import milliseconds
from logpipe.web import limits
from logpipe.web.accounting import AccountingSection, read_audit
from logpipe.web.causes import HoldsSection, rank_causes
from logpipe.web.incidents import IncidentsSection, describe_incidents
from logpipe.web.limits import Excerpt, first
from logpipe.web.question import ReportQuestion
from logpipe.web.queues import QueuesSection, measure_queues
from logpipe.web.timeline import Timeline, draw_timeline


@dataclass(frozen=True)
class PageContent:
    """Everything that the templates can show. Each field is one of their variables."""

    question: ReportQuestion
    silent: Excerpt[SilentSource]
    last_event_ms: int | None
    """The time of the last HTCondor event that the question covers."""
    sees_holds: bool
    """Whether a hold would have shown. A GridmanagerLog alone seldom has them."""
    timeline: Timeline | None
    incidents: IncidentsSection
    holds: HoldsSection
    queues: QueuesSection
    accounts: AccountingSection


def gather(
    store: Store, config: Config, sites: Sequence[Site], question: ReportQuestion, silent: Sequence[SilentSource]
) -> PageContent:
    """`sites` are the APEL configurations."""
    now_ms, window, site, apel_site = question
    rules = load_rules(config.holds.rules)
    found = find_incidents(store, Causes.load(store, rules), config.outages, window)
    at_site = SiteFilter(store, site)
    incidents = [each for each in found.in_window if each.is_at(at_site)]
    holds = [each for each in found.holds if window.covers(each.time_ms) and at_site.has(each.site, each.ce)]
    ranking = rank_causes(holds, incidents, rules, window.until_ms)
    last_event_ms = _last_event_ms(store, question, SOURCES)
    timeline = None
    if incidents or holds or last_event_ms is not None:
        timeline = draw_timeline(store, question, found.traffic.recorded, incidents, holds, ranking.keys)
    with checking.audit(store, sites, checking.AuditScope(now_ms // 1000, window, apel_site or site)) as audit:
        accounts = read_audit(audit)
    return PageContent(
        question=question,
        silent=first(silent, limits.NOTES),
        last_event_ms=last_event_ms,
        sees_holds=bool(holds) or _last_event_ms(store, question, (USERLOG, ADS, TABLES)) is not None,
        timeline=timeline if timeline and timeline.lanes else None,
        incidents=describe_incidents(incidents, found, rules),
        holds=ranking,
        queues=measure_queues(store, question, find_queues(store, config.queues, window, site)),
        accounts=accounts,
    )


def _last_event_ms(store: Store, question: ReportQuestion, datasets: tuple[str, ...]) -> int | None:
    """The time of the newest event of these datasets. A listing with no rows counts too."""
    within = question.window.so_far().on(), question.at_site(store)
    queries = where(datasets, *within), where((SNAPSHOT,), one_of("snapshot.dataset", datasets), *within)
    return max(
        (milliseconds(event["@timestamp"]) for query in queries if (event := newest(store, query))), default=None
    )
