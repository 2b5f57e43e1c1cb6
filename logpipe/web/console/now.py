"""What needs attention now. The report's summary is of a whole period, in which an incident that is over counts too."""

from collections import Counter

from logpipe.phrases import counted, listed, minute
from logpipe.web import limits, summary
from logpipe.web.causes import HoldsSection
from logpipe.web.content import PageContent
from logpipe.web.incidents import IncidentCard
from logpipe.web.limits import name
from logpipe.web.summary import PageSummary, State, SummaryLine, Topic

_ACTIONS = {
    "release": "can be released",
    "wait": "must wait",
    "fix_first": "would be held again",
    "remove": "should be removed",
    "unknown": "could be tried",
}


def attention(content: PageContent, held: HoldsSection) -> PageSummary:
    """`held` has the jobs that are still held, whenever their holds began."""
    at_ms = content.question.at_ms
    current = [each for each in content.incidents.all if each.is_open or each.last_ms > at_ms]
    topics = [
        summary.with_gaps(_outages(content, current), content.incidents.coverage),
        summary.with_gaps(_holds(content, held), held.coverage),
        summary.with_gaps(summary.failures_topic(content.rates, only_now=True), content.rates.coverage),
        *summary.summarise(content).topics[-2:],
    ]
    verbs = ("was", "were") if content.question.is_past else ("is", "are")
    news = []
    if subjects := summary.subjects_of(current):
        news.append(f"{listed(subjects)} {verbs[len(current) > 1]} failing")
    if not held.are_routine:
        news.append(f"{counted(held.jobs, 'job')} {verbs[held.jobs > 1]} held")
    news += summary.other_news(content, only_now=True)
    return PageSummary(listed(news) or summary.no_news(topics, "Nothing needs attention"), topics)


def _outages(content: PageContent, current: list[IncidentCard]) -> Topic:
    if not content.incidents.all:
        return summary.outages_topic(content)
    anchor = "incidents"
    gravest = sorted(current, key=lambda each: each.gravity)[: limits.IN_SUMMARY]
    points = [summary.incident_line(each, content) for each in gravest]
    points += summary.more_line(len(current) - len(gravest), "open incident", anchor)
    state: State = "critical" if not all(each.is_expected for each in current) else "warning" if current else "ok"
    numbers = {each.number for each in current}
    ended = sorted(
        (each for each in content.incidents.all if each.number not in numbers), key=lambda each: -each.last_ms
    )
    if not current:
        reach_ms = content.incidents.coverage.reach_ms or ended[0].last_ms
        text = f"in logs that reach to {minute(reach_ms)}. {len(ended):,} ended in this period."
        if doubtful := sum(not each.about["recovered"] for each in ended):
            state, text = "unknown", f"{text} After {doubtful:,} of them, no job has been seen to get through."
        points.append(SummaryLine("No incident is open", text, anchor))
    points += (summary.incident_line(each, content)._replace(is_minor=True) for each in ended[: 2 * (len(current) < 2)])
    return Topic("CE outages", anchor, state, len(current), "open", points)


def _holds(content: PageContent, held: HoldsSection) -> Topic:
    title, anchor, period = "Holds", "held", content.holds
    if not (held.holds or period.holds):
        return summary.holds_topic(content)
    points = []
    if held.holds:
        actions = Counter(held.actions).most_common()
        text = listed([f"{jobs:,} {_ACTIONS[action]}" for action, jobs in actions])
        causes = [f"{name(each.key.label)} ({each.about['jobs']:,})" for each in held.causes.shown[: limits.PLACES]]
        text = f"{'mostly ' * (held.causes.total > len(causes))}for {listed(causes)}. Of these, {text}."
        points.append(SummaryLine(counted(held.jobs, "job is held", "jobs are held"), text, anchor))
    else:
        reach_ms = held.coverage.reach_ms or period.all[-1].time_ms
        points.append(SummaryLine("No job is held", f"in records that reach to {minute(reach_ms)}.", anchor))
    if period.holds:
        points.append(
            SummaryLine(
                counted(period.jobs, "job was held", "jobs were held"), "in this period.", "causes", is_minor=True
            )
        )
    return Topic(title, anchor, "ok" if held.are_routine else "warning", held.jobs, "still held", points)
