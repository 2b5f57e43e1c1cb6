"""Sums up the report in a few sentences. A topic with no data is called unknown, and never fine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.outages.report import declared_in_words
from logpipe.analysis.queues.model import Queue, Source
from logpipe.phrases import counted, listed, minute
from logpipe.web import limits
from logpipe.web.accounting import AccountingSection, FindingCard
from logpipe.web.content import PageContent
from logpipe.web.incidents import IncidentCard
from logpipe.web.limits import Excerpt, name, shown
from logpipe.web.queues import QueuesSection

State = Literal["critical", "warning", "ok", "unknown"]

_NAMED_JOBS = 5
_SCOPES = {"ce": "CE", "submit_host": "submit host"}


class SummaryLine(NamedTuple):
    """One sentence of the summary."""

    lead: str
    """The start of the sentence, which stands out."""
    text: str = ""
    anchor: str = ""
    """The id of the part of the page that says more."""
    jobs: Excerpt[str] = Excerpt((), 0)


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


class PageSummary(NamedTuple):
    """The top of the page, which `report --summary` also prints."""

    headline: str
    topics: list[Topic]


def summarise(content: PageContent) -> PageSummary:
    found = _outages(content), _holds(content), _queues(content.queues), _accounting(content.accounts)
    topics = list(map(_with_gaps, found, content.coverages))
    return PageSummary(_headline(content, topics), topics)


def _with_gaps(topic: Topic, coverage: Coverage) -> Topic:
    """Finding nothing is OK only if a fresh source could have shown something."""
    if coverage.is_complete or topic.state != "ok":
        return topic
    doubt = SummaryLine("Not known:", f"{shown(coverage.missing[0])}.", "gaps" if coverage.reach_ms else topic.anchor)
    return replace(topic, state="unknown", points=[*topic.points, doubt])


def _headline(content: PageContent, topics: Sequence[Topic]) -> str:
    accounts = content.accounts
    subjects = Counter(
        scope for scope, _ in {(each.about["scope"], each.about["subject"]) for each in content.incidents.all}
    )
    failed = [counted(subjects[scope], noun) for scope, noun in _SCOPES.items() if subjects[scope]]
    troubled = content.queues.troubled.total
    news = {
        f"{listed(failed)} failed": failed,
        counted(content.holds.jobs, "job was held", "jobs were held"): not content.holds.are_routine,
        counted(troubled, "queue needs a look", "queues need a look"): troubled and not (failed or accounts.lost),
        f"APEL will lose {counted(accounts.lost, 'job')}": accounts.lost,
        "APEL's records need a look": not accounts.lost
        and (accounts.confirmed("critical") or accounts.confirmed("warning")),
    }
    if parts := [part for part, is_so in news.items() if is_so]:
        return listed(parts) if len(failed) < 2 else "; ".join(parts)
    if all(each.figure is None for each in topics):
        return "There is no data to report on"
    if any(each.state == "unknown" for each in topics):
        return "Data is missing, and the rest shows no problem"
    return "No problem was found"


def _no_data(title: str, anchor: str, needed: str) -> Topic:
    return Topic(
        title, anchor, "unknown", None, "no data", [SummaryLine("Not checked.", f"That takes {needed}.", anchor)]
    )


def _more(count: int, noun: str, anchor: str) -> list[SummaryLine]:
    return [SummaryLine("", f"And {counted(count, 'more ' + noun)}.", anchor)] if count > 0 else []


def _outages(content: PageContent) -> Topic:
    title, anchor, cards = "CE outages", "incidents", content.incidents.cards
    if not cards:
        if (reach_ms := content.incidents.coverage.reach_ms) is None:
            return _no_data(title, anchor, "HTCondor's GridmanagerLog or EventLog")
        point = SummaryLine("No CE or submit host failed", f"in logs that reach to {minute(reach_ms)}.", anchor)
        return Topic(title, anchor, "ok", 0, "incidents", [point])
    gravest = sorted(cards, key=lambda each: each.gravity)[: limits.IN_SUMMARY]
    points = [_incident(each, content) for each in gravest]
    points += _more(cards.total - len(gravest), "incident", anchor)
    state: State = "warning" if all(each.is_expected for each in content.incidents.all) else "critical"
    return Topic(title, anchor, state, cards.total, "incident" + "s" * (cards.total > 1), points)


def _incident(incident: IncidentCard, content: PageContent) -> SummaryLine:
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


def _holds(content: PageContent) -> Topic:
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
    is_past = content.question.is_past
    verb = ("are", "were")[is_past] if holds.still_held > 1 else ("is", "was")[is_past]
    text += f"{f'{holds.still_held:,}' if holds.still_held else 'None'} {verb} still held"
    text += f" at {minute(content.question.at_ms)}." if is_past else "."
    point = SummaryLine(counted(holds.jobs, "job was held", "jobs were held"), text, anchor)
    unit = "job held" if holds.jobs == 1 else "jobs held"
    return Topic(title, anchor, "ok" if holds.are_routine else "warning", holds.jobs, unit, [point])


def _queues(queues: QueuesSection) -> Topic:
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
    points += _more(troubled.rest, "queue", anchor) + unknown
    if queues.missing_rows:
        points.append(SummaryLine("Incomplete:", f"the store lacks {counted(queues.missing_rows, 'row')}.", anchor))
    state: State = troubled.shown[0][0].severity if troubled else "unknown" if queues.missing_rows or hiding else "ok"
    return Topic(title, anchor, state, troubled.total, f"of {queues.by_severity.total():,} in trouble", points)


def _queue(queue: Queue, source: Source) -> SummaryLine:
    verdict = queue.why.partition("; ")[0]
    return SummaryLine(name(queue.label), f"on {name(source.name)} at {minute(source.time_ms)}: {verdict}.", "queues")


def _accounting(accounts: AccountingSection) -> Topic:
    title, anchor = "Accounting", "accounting"
    if not accounts.has_data:
        return _no_data(title, anchor, "APEL's blah and batch files")
    state: State = "unknown" if accounts.lacks_specs or accounts.unverified or accounts.gaps else "ok"
    if accounts.lost or accounts.confirmed("critical"):
        state = "critical"
    elif accounts.confirmed("warning"):
        state = "warning"
    unit = "job lost" if accounts.lost == 1 else "jobs lost"
    return Topic(title, anchor, state, accounts.lost, unit, list(_losses(accounts, anchor)))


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
    yield from _more(len(findings) - len(named), "finding", anchor)


def _finding(finding: FindingCard) -> SummaryLine:
    cases = finding.cases
    jobs = Excerpt([name(case.job or "(no id)") for case in cases.shown[:_NAMED_JOBS]], cases.total)
    effect = finding.kind.effect.partition(". ")[0].rstrip(".")
    lead = f"{counted(cases.total, finding.kind.unit)} ({finding.name})" if cases.total else finding.name
    text = f"{lead}. {effect}."
    return SummaryLine("", text, f"confirmed-{finding.name}", jobs)
