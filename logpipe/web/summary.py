"""Sums up the report in a few sentences. A topic with no data is called unknown, and never fine."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.outages.report import declared_in_words
from logpipe.analysis.queues.model import Queue, Source
from logpipe.phrases import counted, listed, minute
from logpipe.web import limits
from logpipe.web.accounting import AccountingSection, FindingCard
from logpipe.web.content import GridContent, PageContent
from logpipe.web.incidents import IncidentCard
from logpipe.web.limits import Excerpt, name, shown
from logpipe.web.queues import QueuesSection
from logpipe.web.rates import RatesSection

State = Literal["critical", "warning", "ok", "unknown"]

_NAMED_JOBS = 5
_SCOPES = {"ce": "CE", "submit_host": "submit host"}


class SummaryLine(NamedTuple):
    """One sentence of the summary."""

    lead: str
    """The start of the sentence, which is its link."""
    text: str = ""
    anchor: str = ""
    """The id of the part of the page that says more."""
    jobs: Excerpt[str] = Excerpt((), 0)
    is_minor: bool = False


@dataclass(frozen=True)
class Topic:
    """The summary of one section: its state, its main figure and a few sentences."""

    title: str
    anchor: str
    state: State
    figure: int | None
    """None if there is no data."""
    unit: str
    points: Sequence[SummaryLine]
    news: Sequence[str] = ()
    """What it has for the headline."""


class PageSummary(NamedTuple):
    """The top of the page, which `report --summary` also prints."""

    headline: str
    topics: list[Topic]


def summarise(content: PageContent) -> PageSummary:
    found = (
        outages_topic(content),
        holds_topic(content),
        failures_topic(content.rates),
        queues_topic(content.queues),
        accounting_topic(content.accounts),
    )
    outages, holds, failures, queues, accounting = topics = list(map(with_gaps, found, content.coverages))
    has_room = not (outages.news or content.accounts.lost)
    news = [part for each in (outages, holds, failures, *[queues] * has_room, accounting) for part in each.news]
    headline = "; ".join(news) if any(" and " in each for each in news) else listed(news)
    return PageSummary(headline or no_news(topics, "No problem was found"), topics)


def with_gaps(topic: Topic, coverage: Coverage) -> Topic:
    """Finding nothing is OK only if a fresh source could have shown something."""
    if coverage.is_complete or topic.state != "ok":
        return topic
    doubt = SummaryLine(
        "Not known:", f"{shown(coverage.missing[0])}.", "gaps" if coverage.sources else topic.anchor, is_minor=True
    )
    return replace(topic, state="unknown", points=[*topic.points, doubt])


def subjects_of(incidents: Iterable[IncidentCard]) -> list[str]:
    """Such as `2 CEs` and `1 submit host`."""
    subjects = Counter(scope for scope, _ in {(each.about["scope"], each.about["subject"]) for each in incidents})
    return [counted(subjects[scope], noun) for scope, noun in _SCOPES.items() if subjects[scope]]


def no_news(topics: Sequence[Topic], all_is_well: str) -> str:
    if all(each.figure is None for each in topics):
        return "There is no data to report on"
    if any(each.state == "unknown" for each in topics):
        return "Data is missing, and the rest shows no problem"
    return all_is_well


def _no_data(title: str, anchor: str, needed: str) -> Topic:
    return Topic(
        title, anchor, "unknown", None, "no data", [SummaryLine("Not checked.", f"That takes {needed}.", anchor)]
    )


def more_line(count: int, noun: str, anchor: str) -> list[SummaryLine]:
    return [SummaryLine(f"And {counted(count, 'more ' + noun)}.", "", anchor, is_minor=True)] if count > 0 else []


def outages_topic(content: GridContent) -> Topic:
    title, anchor, cards = "CE outages", "incidents", content.incidents.cards
    if not cards:
        if (reach_ms := content.incidents.coverage.reach_ms) is None:
            return _no_data(title, anchor, "HTCondor's GridmanagerLog or EventLog")
        point = SummaryLine("No CE or submit host failed", f"in logs that reach to {minute(reach_ms)}.", anchor)
        return Topic(title, anchor, "ok", 0, "incidents", [point])
    gravest = sorted(cards, key=lambda each: each.gravity)[: limits.IN_SUMMARY]
    points = [incident_line(each, content) for each in gravest]
    points += more_line(cards.total - len(gravest), "incident", anchor)
    state: State = "warning" if all(each.is_expected for each in content.incidents.all) else "critical"
    news = [f"{listed(subjects_of(content.incidents.all))} failed"]
    return Topic(title, anchor, state, cards.total, "incident" + "s" * (cards.total > 1), points, news)


def incident_line(incident: IncidentCard, content: GridContent) -> SummaryLine:
    about = incident.about
    declared = (
        "past its downtime"
        if about["overdue"]
        else "as declared"
        if about["declared"]
        else declared_in_words(about["declared"])
    )
    held = [each for each in incident.causes if each["holds"]]
    effect = f"It caused {counted(incident.holds, 'hold') if incident.holds else 'no hold'}"
    if not incident.holds and about["holds_unknown_for"]:
        effect = "Its holds are not known"
    elif held:
        leading = max(held, key=lambda each: each["holds"])
        part = (
            ""
            if incident.holds == 1
            else " all"
            if leading["holds"] == incident.holds
            else f" {leading['holds']:,} of them"
        )
        key = content.holds.keys.get(leading["id"])
        effect += f",{part} for {name(key.label if key else leading['category'])}"
    return SummaryLine(about["summary"], f"{incident.when}, {declared}. {effect}.", incident.anchor)


def holds_topic(content: GridContent) -> Topic:
    title, anchor, holds = "Holds", "causes", content.holds
    if not holds.holds and holds.coverage.reach_ms is None:
        return _no_data(title, anchor, "HTCondor's EventLog, or the output of condor_q -l")
    if not holds.holds:
        reach = f"in records that reach to {minute(holds.coverage.reach_ms or 0)}."
        return Topic(title, anchor, "ok", 0, "jobs held", [SummaryLine("No job was put on hold", reach, anchor)])
    causes = [f"{name(each.key.label)} ({each.about['jobs']:,})" for each in holds.causes.shown[: limits.PLACES]]
    led = ", led by" if holds.causes.total > len(causes) else ":"
    text = f"for {counted(holds.causes.total, 'cause')}{led} {listed(causes)}. "
    if content.incidents.cards:
        text += f"Incidents explain {holds.from_incidents:,} of {counted(holds.holds, 'hold')}. "
    question = content.question
    text += f"{f'{holds.still_held:,}' if holds.still_held else 'None'} {question.to_be(holds.still_held)} still held"
    text += f" at {minute(question.at_ms)}." if question.is_past else "."
    point = SummaryLine(counted(holds.jobs, "job was held", "jobs were held"), text, anchor)
    unit = "job held" if holds.jobs == 1 else "jobs held"
    topic = Topic(title, anchor, "ok", holds.jobs, unit, [point])
    return topic if holds.are_routine else replace(topic, state="warning", news=[point.lead])


def failures_topic(rates: RatesSection, only_now: bool = False) -> Topic:
    title, anchor, total = "Failures", "rates", rates.about
    if not rates.groups and rates.coverage.reach_ms is None:
        return _no_data(title, anchor, "HTCondor's EventLog or history, LSF's lsb.acct, or the output of sacct")
    suspects = rates.active_suspects if only_now else rates.suspects.total
    failing = [each for each in rates.groups if each["mostly_failing"]]
    points = [
        SummaryLine(f"Node {name(each['node'])} is a suspect.", each["evidence"], anchor)
        for each in rates.suspects.shown[: min(suspects, limits.IN_SUMMARY)]
    ]
    points += more_line(suspects - len(points), "suspect", anchor)
    points += (
        SummaryLine(
            f"Most jobs at {name(each['name'] or 'unknown sites')}",
            f"fail or are held: {each['failure_rate']:.0%}.",
            anchor,
        )
        for each in failing[: limits.IN_SUMMARY]
    )
    if ended := total["succeeded"] + total["failed"] + total["held"]:
        before = total["before"] and total["before"]["failure_rate"]
        text = "failed or were held" + ("." if before is None else f", against {before:.1%} in the period before.")
        points.append(SummaryLine(f"{total['failure_rate']:.1%} of {counted(ended, 'job')}", text, anchor))
    else:
        points.append(SummaryLine("No job has ended,", f"and {total['started']:,} started.", anchor))
    state: State = "critical" if failing or rates.active_suspects else "warning" if suspects else "ok"
    found = suspects + len(failing)
    news = [counted(suspects, "node is a suspect", "nodes are suspects")] if suspects else []
    if sites := sum(each["name"] is not None for each in failing):
        news.append(counted(sites, "site fails most jobs", "sites fail most jobs"))
    return Topic(title, anchor, state, found, "bad node or site" if found == 1 else "bad nodes or sites", points, news)


def queues_topic(queues: QueuesSection) -> Topic:
    title, anchor, troubled = "Queues", "queues", queues.troubled
    hiding = [each for each in queues.future.shown[: limits.IN_SUMMARY] if each.hides_queue]
    unknown = [SummaryLine("Not checked:", f"{name(each.path)} is dated in the future.", anchor) for each in hiding]
    if queues.oldest_ms is None:
        if unknown:
            return Topic(title, anchor, "unknown", None, "no data", unknown)
        return _no_data(title, anchor, "the output of condor_q, squeue or bjobs, or YARN's state dump")
    points = [_queue(queue, source) for queue, source in troubled]
    if not troubled:
        points.append(
            SummaryLine("No queue is blocked or starved", f"in snapshots from {minute(queues.oldest_ms)} on.", anchor)
        )
    points += more_line(troubled.rest, "queue", anchor) + unknown
    if queues.missing_rows:
        points.append(SummaryLine("Incomplete:", f"the store lacks {counted(queues.missing_rows, 'row')}.", anchor))
    state: State = troubled.shown[0][0].severity if troubled else "unknown" if queues.missing_rows or hiding else "ok"
    news = [counted(troubled.total, "queue needs a look", "queues need a look")] if troubled else []
    return Topic(title, anchor, state, troubled.total, f"of {queues.by_severity.total():,} in trouble", points, news)


def _queue(queue: Queue, source: Source) -> SummaryLine:
    verdict = queue.why.partition("; ")[0]
    return SummaryLine(name(queue.label), f"on {name(source.name)} at {minute(source.time_ms)}: {verdict}.", "queues")


def accounting_topic(accounts: AccountingSection) -> Topic:
    title, anchor = "Accounting", "accounting"
    if not accounts.has_data:
        return _no_data(title, anchor, "APEL's blah and batch files")
    state: State = "unknown" if accounts.lacks_specs or accounts.unverified or accounts.gaps else "ok"
    if accounts.lost or accounts.confirmed("critical"):
        state = "critical"
    elif accounts.confirmed("warning"):
        state = "warning"
    unit = "job lost" if accounts.lost == 1 else "jobs lost"
    points = list(_losses(accounts, anchor))
    news = [points[0].lead if accounts.lost else "APEL's records need a look"] * (state in ("critical", "warning"))
    return Topic(title, anchor, state, accounts.lost, unit, points, news)


def _losses(accounts: AccountingSection, anchor: str) -> Iterator[SummaryLine]:
    text = f"and publish {accounts.published:,}."
    if doubtful := accounts.pending + accounts.unverified:
        text += f" {counted(doubtful, 'more is', 'more are')} in doubt."
    if accounts.lacks_specs:
        text += " Without client.cfg, losses for lack of a benchmark value go unseen."
    yield SummaryLine(f"APEL will lose {counted(accounts.lost, 'job') if accounts.lost else 'no job'}", text, anchor)
    findings = accounts.confirmed("critical") + accounts.confirmed("warning")
    named = sorted(accounts.confirmed("critical") or findings, key=lambda each: -each.cases.total)[: limits.IN_SUMMARY]
    yield from map(_finding, named)
    yield from more_line(len(findings) - len(named), "finding", anchor)


def _finding(finding: FindingCard) -> SummaryLine:
    cases = finding.cases
    jobs = Excerpt([name(case.job or "(no id)") for case in cases.shown[:_NAMED_JOBS]], cases.total)
    effect = finding.kind.effect.partition(". ")[0].rstrip(".")
    lead = f"{counted(cases.total, finding.kind.unit)} ({finding.name})" if cases.total else finding.name
    return SummaryLine(f"{lead}.", f"{effect}.", f"confirmed-{finding.name}", jobs, is_minor=True)
