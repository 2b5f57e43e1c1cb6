"""Asks for each analysis once, and keeps as much of its answer as a page shows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from logpipe.analysis.accounting.rows import BLAH
from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.holds.model import SOURCES
from logpipe.analysis.sites import CeSites, at_ce
from logpipe.answers import Answers
from logpipe.stores.lookups import newest, where
from logpipe.web import limits
from logpipe.web.accounting import AccountingSection, read_audit
from logpipe.web.causes import HoldsSection, read_holds
from logpipe.web.incidents import IncidentsSection, read_incidents
from logpipe.web.question import PageQuestion
from logpipe.web.queues import QueuesSection, read_queues
from logpipe.web.rates import RatesSection, read_rates
from logpipe.web.timeline import Timeline, draw_timeline


@dataclass(frozen=True)
class GridContent:
    """The sections on incidents and holds, which need each other. Each field is a variable of the templates."""

    question: PageQuestion
    timeline: Timeline | None
    incidents: IncidentsSection
    holds: HoldsSection


@dataclass(frozen=True)
class PageContent(GridContent):
    """Every section, as the report needs them."""

    rates: RatesSection
    queues: QueuesSection
    accounts: AccountingSection

    @property
    def coverages(self) -> list[Coverage]:
        return [each.coverage for each in (self.incidents, self.holds, self.rates, self.queues, self.accounts)]


@dataclass(frozen=True)
class Sections:
    """Makes each section for one question."""

    answers: Answers
    question: PageQuestion

    def in_brief(self) -> "Sections":
        """For a page that shows no list of causes, and only needs the leading ones."""
        return replace(self, question=self.question._replace(room=1))

    def incidents(self, **flags: Any) -> IncidentsSection:
        return read_incidents(self.answers.outages(ce=self.question.ce, **self.question.flags | flags))

    def holds(self, incidents: IncidentsSection, **flags: Any) -> HoldsSection:
        chosen = self.answers.chosen_holds(ce=self.question.ce, **self.question.flags | flags)
        return read_holds(*chosen, incidents.all, self.question.room)

    def grid(self) -> GridContent:
        incidents = self.incidents()
        holds = self.holds(incidents)
        timeline = draw_timeline(self.answers.store, self.question, incidents, holds)
        return GridContent(self.question, timeline, incidents, holds)

    def rates(self, by: str = "site") -> RatesSection:
        question = self.question
        answer = self.answers.jobs(by=by, ce=question.ce, limit=limits.RATES * question.room, **question.flags)
        return read_rates(answer, question.room)

    def queues(self) -> QueuesSection:
        return read_queues(*self.answers.queue_sources(**self.question.flags, ce=self.question.ce), self.question.room)

    def accounts(self, **flags: Any) -> AccountingSection:
        """APEL accounts for sites, so a CE stands for its site."""
        question = self.question
        if question.ce and not question.site:
            flags["site"] = self._site_of(question.ce) or question.ce
        flags |= {"client_cfg": question.client_cfg, "parser_cfg": question.parser_cfg}
        with self.answers.audit(**question.flags | flags) as (audit, coverage):
            return read_audit(audit, coverage, question.room)

    def everything(self) -> PageContent:
        return PageContent(**vars(self.grid()), rates=self.rates(), queues=self.queues(), accounts=self.accounts())

    def _site_of(self, ce: str) -> str | None:
        store = self.answers.store
        event = newest(store, where((*SOURCES, BLAH), at_ce(ce)))
        return CeSites(store).of(event) if event else None


def gaps_of(coverages: Iterable[Coverage]) -> list[str]:
    """What the sources that are there leave open. A section that has no source at all says so itself."""
    return list(
        dict.fromkeys(gap for each in coverages for gap in each.missing[0 if each.sources else len(each.gaps) :])
    )
