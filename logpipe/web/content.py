"""Runs each analysis once, and keeps as much of its answer as a page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from logpipe.analysis.accounting import checking
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.coverage.gaps import ACCOUNTING, HOLDS, OUTAGES, QUEUES, Coverage, find_coverage
from logpipe.analysis.holds.report import without_site
from logpipe.analysis.outages.incidents import find_incidents
from logpipe.analysis.queues.sources import find_queues, with_gaps_of
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.stores.base import Store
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
    coverage: Mapping[str, Coverage]
    """By the noun of each subject."""
    gaps: Excerpt[str]
    """What the sources that are there leave open."""
    timeline: Timeline | None
    incidents: IncidentsSection
    holds: HoldsSection
    queues: QueuesSection
    accounts: AccountingSection

    @property
    def sees_holds(self) -> bool:
        """Whether a hold would have shown."""
        return bool(self.holds.holds) or self.coverage["holds"].reach_ms is not None


def gather(store: Store, config: Config, sites: Sequence[Site], question: ReportQuestion) -> PageContent:
    """`sites` are the APEL configurations."""
    now_ms, window, site, apel_site, _ = question
    rules = load_rules(config.holds.rules)
    found = find_incidents(store, Causes.load(store, rules), config.outages, window)
    at_site = SiteFilter(store, site)
    incidents = [each for each in found.in_window if each.is_at(at_site)]
    holds = [each for each in found.holds if window.covers(each.time_ms) and at_site.has(each.site, each.ce)]
    ranking = rank_causes(holds, incidents, rules, window.until_ms)
    coverage = {
        each.noun: find_coverage(store, config, each, window, site, now_ms)
        for each in (OUTAGES, HOLDS, QUEUES, ACCOUNTING)
    }
    sources = find_queues(store, config.queues, window, site)
    queues = measure_queues(store, question, sources)
    coverage["queues"] = with_gaps_of(coverage["queues"], sources, queues.future.shown)
    if site is not None:
        coverage["holds"] = coverage["holds"].lacking(*without_site(found.holds))
    gaps = dict.fromkeys(
        gap for each in coverage.values() for gap in each.missing[0 if each.reach_ms else len(each.gaps) :]
    )
    timeline = None
    if incidents or holds or coverage["outages"].reach_ms or coverage["holds"].reach_ms:
        timeline = draw_timeline(store, question, found.traffic.recorded, incidents, holds, ranking.keys)
    with checking.audit(store, sites, checking.AuditScope(now_ms // 1000, window, apel_site or site)) as audit:
        accounts = read_audit(audit)
    return PageContent(
        question=question,
        coverage=coverage,
        gaps=first(list(gaps), limits.NOTES),
        timeline=timeline if timeline and timeline.lanes else None,
        incidents=describe_incidents(incidents, found, rules),
        holds=ranking,
        queues=queues,
        accounts=accounts,
    )
