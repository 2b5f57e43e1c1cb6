"""The console's views. Each asks for what it shows, and gives the variables of its template."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from markupsafe import Markup

from logpipe.analysis.coverage import gaps
from logpipe.answers import Answers
from logpipe.errors import UsageError
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS
from logpipe.schema import EVENT_DATASETS
from logpipe.stores.base import order_of
from logpipe.stores.lookups import newest, one_of, where
from logpipe.stores.window import Window, credible, event_ms
from logpipe.web import limits
from logpipe.web.console import now
from logpipe.web.console.search import read_search, term_for
from logpipe.web.console.visit import Visit
from logpipe.web.content import Sections
from logpipe.web.incidents import read_incidents
from logpipe.web.limits import first
from logpipe.web.page import templates
from logpipe.web.question import PageQuestion, page_window, typed
from logpipe.web.timeline import draw_timeline

EVERYTHING = "all"
"""The `since` that leaves the period open. With none, a page takes the usual one."""

_DAY = "24h"
_DAYS_OF_APEL = "3d"
"""In place of the usual day. APEL's files are written daily, so a loss can take more than a day to show."""
_ROOM = 10
_OF_OLD_LOGS_MS = 31 * DAY_MS

Variables = dict[str, Any]


def _now(sections: Sections, visit: Visit) -> Variables:
    """Little enough to be passed to another process, which adds the side topics."""
    sections = sections.in_brief()
    grid = sections.grid()
    held = sections.holds(grid.incidents, active=True)
    chart = Markup(filled("timeline", visit, sections.question.now_ms, **vars(grid))) if grid.timeline else ""
    return {"judged": [now.open_incidents(grid), now.held_jobs(grid, held)], "chart": chart}


def _incidents(sections: Sections, visit: Visit) -> Variables:
    grid = sections.in_brief().grid()
    return vars(grid) | {"coverages": [grid.incidents.coverage]}


def _incident(sections: Sections, visit: Visit) -> Variables:
    answer = sections.answers.ticket(_required(visit, "id", "an incident's id"))
    incidents = read_incidents(answer)
    (incident,) = incidents.all
    holds = sections.holds(incidents, incident=incident.about["id"])
    margin_ms = max((incident.last_ms - incident.start_ms) // 5, HOUR_MS // 2) // MINUTE_MS * MINUTE_MS
    start_ms, end_ms = (each // MINUTE_MS * MINUTE_MS for each in (incident.start_ms, incident.last_ms))
    around = Window(start_ms, None if incident.is_open else end_ms).widened(margin_ms)
    question = sections.question._replace(window=around)
    about = incident.about
    return {
        "incident": incident,
        "holds": holds,
        "held": holds,
        "timeline": draw_timeline(sections.answers.store, question, incidents, holds, with_quiet_ces=False),
        "ticket": answer.found["ticket"],
        "around": question.flags,
        "its_lines": term_for("ce.host" if about["scope"] == "ce" else "job.submit_host", about["subject"]),
        "coverages": [incidents.coverage, holds.coverage],
    }


def _holds(sections: Sections, visit: Visit) -> Variables:
    chosen = {name: visit.params.get(name) for name in ("cluster", "incident")}
    if chosen["incident"]:
        chosen |= {"since": None, "until": None}
    is_active = "active" in visit.params
    incidents = sections.incidents(**{"since": None} if is_active or chosen["incident"] else {})
    held = sections.holds(incidents, active=True, **chosen)
    holds = held if is_active else sections.holds(incidents, **chosen)
    return {"holds": holds, "held": held, "coverages": [holds.coverage]}


def _jobs(sections: Sections, visit: Visit) -> Variables:
    rates = sections.rates(visit.params.get("by", "site"))
    return {"rates": rates, "coverages": [rates.coverage]}


def _job(sections: Sections, visit: Visit) -> Variables:
    job_id, host = _required(visit, "id", "a job's id, such as 1234.0"), visit.params.get("host")
    jobs, answer = sections.answers.found_jobs(job_id, host=host, limit=limits.JOBS)
    records = [first(sorted(each.events, key=order_of), limits.RECORDS) for each in jobs[: limits.JOBS]]
    return {
        "jobs": limits.Excerpt(list(zip(answer.found["jobs"], records, strict=True)), len(jobs)),
        "warnings": answer.warnings,
        "coverages": [] if jobs else [answer.coverage],
    }


def _queues(sections: Sections, visit: Visit) -> Variables:
    queues = sections.queues()
    return {"queues": queues, "coverages": [queues.coverage]}


def _accounting(sections: Sections, visit: Visit) -> Variables:
    finding = visit.params.get("finding")
    accounts = sections.accounts(finding=[finding] if finding else [])
    return {"accounts": accounts, "coverages": [accounts.coverage]}


def _search(sections: Sections, visit: Visit) -> Variables:
    text, page = visit.params.get("q", ""), visit.params.get("page", "")
    number = int(page) if page.isdecimal() and len(page) < 9 else 1
    return {"found": read_search(sections.answers, sections.question, text, number, visit.params.get("by"))}


def _sources(sections: Sections, visit: Visit) -> Variables:
    window, site = sections.question.window, sections.question.site
    subjects = (gaps.OUTAGES, gaps.HOLDS, gaps.FAILURES, gaps.QUEUES, gaps.ACCOUNTING)
    coverages = {each.noun: sections.answers.coverage(each, window, site) for each in subjects}
    if ce := sections.question.ce:
        of_ce = gaps.ce_gaps(sections.answers.store, ce, window, sections.question.now_ms)
        coverages |= {noun: each.lacking(*of_ce) for noun, each in coverages.items() if each.sources}
    found = {
        (each.host, each.kind.label, each.owner, each.series): each
        for its in coverages.values()
        for each in its.sources
    }
    sources = sorted(found.values(), key=lambda each: (not (each.is_stale or each.failure), each.host, each.kind.label))
    return {"subjects": coverages, "sources": first(sources, limits.RECORDS)}


def _required(visit: Visit, name: str, what: str) -> str:
    if name not in visit.params:
        raise UsageError(f"give {what}")
    return visit.params[name]


class ConsoleView(NamedTuple):
    """One kind of page."""

    title: str
    variables: Callable[[Sections, Visit], Variables]
    parameters: tuple[str, ...] = ()
    """Those that it takes besides the filters."""
    below: str | None = None
    """For the page of one thing, which no filter narrows: the view in the menu that it belongs to."""


VIEWS = {
    "": ConsoleView("Now", _now),
    "incidents": ConsoleView("Incidents", _incidents),
    "incident": ConsoleView("Incident", _incident, ("id",), below="incidents"),
    "holds": ConsoleView("Holds", _holds, ("active", "cluster", "incident")),
    "jobs": ConsoleView("Jobs", _jobs, ("by",)),
    "job": ConsoleView("Job", _job, ("id", "host"), below="jobs"),
    "queues": ConsoleView("Queues", _queues),
    "accounting": ConsoleView("Accounting", _accounting, ("finding",)),
    "search": ConsoleView("Search", _search, ("q", "by", "page")),
    "sources": ConsoleView("Sources", _sources),
}


def variables_of(answers: Answers, visit: Visit) -> Variables:
    question, since = _question(answers, visit)
    return {"question": question, "since": since} | VIEWS[visit.view].variables(Sections(answers, question), visit)


def page(answers: Answers, visit: Visit) -> str:
    """Any but the first."""
    return filled(f"console/{visit.view}", visit, answers.now_ms, **variables_of(answers, visit))


def side_topic(answers: Answers, visit: Visit, topic: now.SideTopic) -> now.Judged:
    """For the period that its own view would show."""
    return topic.judge(Sections(answers, _question(answers, replace(visit, view=topic.view))[0]))


def first_page(visit: Visit, variables: Variables, side_topics: Sequence[now.Judged]) -> str:
    judged = [*variables["judged"], *side_topics]
    whole = {"summary": now.attention(judged), "coverages": [coverage for _, coverage in judged]}
    return filled("console/now", visit, variables["question"].now_ms, **variables | whole)


def filled(template: str, visit: Visit, now_ms: int, /, **variables: object) -> str:
    frame = {"visit": visit, "views": VIEWS, "href": visit.href, "live": True, "now_ms": now_ms}
    defaults: Variables = {"since": visit.params.get("since"), "coverages": []}
    return templates().get_template(f"{template}.html").render(frame | defaults | variables)


def _question(answers: Answers, visit: Visit) -> tuple[PageQuestion, str | None]:
    """With the start of its period as a reader would type it."""
    question = PageQuestion(answers.now_ms, room=_ROOM)
    since, until = visit.params.get("since"), visit.params.get("until")
    if VIEWS[visit.view].below:
        return question, since
    since = since or (EVERYTHING if until else _usual_since(answers, visit.view))
    window = page_window(None if since == EVERYTHING else since, until, answers.now_ms)
    return question._replace(window=window, site=visit.params.get("site"), ce=visit.params.get("ce")), since


def _usual_since(answers: Answers, view: str) -> str:
    """The last day. If no log was written in it, the last month in which one was, so that saved logs show too."""
    dated = where(EVENT_DATASETS, one_of("event.time_source", ("record", "command")), credible().on())
    if (last := newest(answers.store, dated)) is None:
        return EVERYTHING
    if event_ms(last) > answers.now_ms - DAY_MS:
        return _DAYS_OF_APEL if view == "accounting" else _DAY
    start_ms = (event_ms(last) - _OF_OLD_LOGS_MS) // DAY_MS * DAY_MS
    has_older = newest(answers.store, where(EVENT_DATASETS, Window(until_ms=start_ms).on()))
    return typed(start_ms) if has_older else EVERYTHING
