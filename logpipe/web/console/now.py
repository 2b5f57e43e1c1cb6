"""What needs attention now. The report's summary is of a whole period, in which an incident that is over counts too."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.errors import LogpipeError
from logpipe.phrases import counted, listed, minute
from logpipe.web import limits, summary
from logpipe.web.causes import HoldsSection
from logpipe.web.content import GridContent, Sections
from logpipe.web.limits import name
from logpipe.web.summary import PageSummary, State, SummaryLine, Topic

_ACTIONS = {
    "release": "can be released",
    "wait": "must wait",
    "fix_first": "would be held again",
    "remove": "should be removed",
    "unknown": "could be tried",
}

Judged = tuple[Topic, Coverage]


class SideTopic(NamedTuple):
    """A topic that is worked out beside the incidents and the holds, so that it cannot keep them from showing."""

    title: str
    view: str
    judge: Callable[[Sections], Judged]

    def unknown(self, error: LogpipeError) -> Judged:
        point = SummaryLine("Not known:", f"{error}.", self.view)
        return Topic(self.title, self.view, "unknown", None, "no answer", [point]), Coverage([], [], [], None)


def _failures(sections: Sections) -> Judged:
    rates = sections.rates()
    return summary.failures_topic(rates, only_now=True), rates.coverage


def _queues(sections: Sections) -> Judged:
    queues = sections.queues()
    return summary.queues_topic(queues), queues.coverage


def _accounting(sections: Sections) -> Judged:
    accounts = sections.accounts()
    return summary.accounting_topic(accounts), accounts.coverage


SIDE_TOPICS = (
    SideTopic("Failures", "jobs", _failures),
    SideTopic("Queues", "queues", _queues),
    SideTopic("Accounting", "accounting", _accounting),
)


def attention(judged: Sequence[Judged]) -> PageSummary:
    topics = [summary.with_gaps(*each) for each in judged]
    news = [part for each in topics for part in each.news]
    return PageSummary(listed(news) or summary.no_news(topics, "Nothing needs attention"), topics)


def open_incidents(content: GridContent) -> Judged:
    incidents, at_ms, anchor = content.incidents, content.question.at_ms, "incidents"
    if not incidents.all:
        return summary.outages_topic(content), incidents.coverage
    current = [each for each in incidents.all if each.is_open or each.last_ms > at_ms]
    ended = [each for each in incidents.all if not each.is_open and each.last_ms <= at_ms]
    ended.sort(key=lambda each: -each.last_ms)
    gravest = sorted(current, key=lambda each: each.gravity)[: limits.IN_SUMMARY]
    points = [summary.incident_line(each, content) for each in gravest]
    points += summary.more_line(len(current) - len(gravest), "open incident", anchor)
    state: State = "critical" if not all(each.is_expected for each in current) else "warning" if current else "ok"
    if not current:
        reach_ms = incidents.coverage.reach_ms or ended[0].last_ms
        text = f"in logs that reach to {minute(reach_ms)}. {len(ended):,} ended in this period."
        if doubtful := sum(not each.about["recovered"] for each in ended):
            state, text = "unknown", f"{text} After {doubtful:,} of them, no job has been seen to get through."
        points.append(SummaryLine("No incident is open", text, anchor))
    points += (summary.incident_line(each, content)._replace(is_minor=True) for each in ended[: 2 * (len(current) < 2)])
    news = [f"{listed(summary.subjects_of(current))} {content.question.to_be(len(current))} failing"] if current else []
    return Topic("CE outages", anchor, state, len(current), "open", points, news), incidents.coverage


def held_jobs(content: GridContent, held: HoldsSection) -> Judged:
    """`held` has the jobs that are still held, whenever their holds began."""
    anchor, period = "held", content.holds
    if not (held.holds or period.holds):
        return summary.holds_topic(content), held.coverage
    lead = f"{counted(held.jobs, 'job') if held.jobs else 'No job'} {content.question.to_be(held.jobs)} held"
    if held.holds:
        actions = [f"{jobs:,} {_ACTIONS[action]}" for action, jobs in Counter(held.actions).most_common()]
        causes = [f"{name(each.key.label)} ({each.about['jobs']:,})" for each in held.causes.shown[: limits.PLACES]]
        text = f"{'mostly ' * (held.causes.total > len(causes))}for {listed(causes)}. Of these, {listed(actions)}."
    else:
        text = f"in records that reach to {minute(held.coverage.reach_ms or period.all[-1].time_ms)}."
    points = [SummaryLine(lead, text, anchor)]
    if period.holds:
        earlier = counted(period.jobs, "job was put on hold", "jobs were put on hold")
        points.append(SummaryLine(earlier, "in this period.", "causes", is_minor=True))
    topic = Topic("Holds", anchor, "ok", held.jobs, "still held", points)
    return topic if held.are_routine else replace(topic, state="warning", news=[lead]), held.coverage
