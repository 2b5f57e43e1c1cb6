"""The report: every section in one file, which needs no script and no server."""

from base64 import b64encode
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from markupsafe import Markup, escape

from logpipe.web import limits
from logpipe.web.content import PageContent
from logpipe.web.incidents import IncidentCard
from logpipe.web.page import static_text, templates
from logpipe.web.summary import PageSummary


class JobIds(NamedTuple):
    """An incident's held jobs as text, with a line for each submit host."""

    text: Markup
    rest: int
    """How many did not fit."""


def render(content: PageContent, summary: PageSummary) -> str:
    """The job ids get all the room that the rest of the page leaves."""
    style = static_text("style.css")
    listed = content.incidents.listed
    anchors = {each.anchor for each in listed}
    fill = partial(
        templates().get_template("report.html").render,
        vars(content),
        coverages=content.coverages,
        summary=summary,
        live=False,
        href=lambda anchor: f"#{anchor if anchor in anchors or not anchor.startswith('incident-') else 'incidents'}",
        style=Markup(style),
        style_hash=Markup(b64encode(sha256(style.encode()).digest()).decode()),
    )
    words = {each.number: _words(each) for each in listed}
    rest_of_page = len(fill(job_ids=_fitted(words, 0)).encode())
    return fill(job_ids=_fitted(words, limits.PAGE_BYTES - rest_of_page))


def _words(incident: IncidentCard) -> list[str]:
    """One for each job, escaped. A host's name goes with its first."""
    words: list[str] = []
    for host, (job, *others) in incident.jobs.items():
        words.append(f"{chr(10) if words else ''}{escape(limits.name(host))}: {_escaped(job)}")
        words += (f" {_escaped(each)}" for each in others)
    return words


def _escaped(job_id: str) -> str:
    return job_id if job_id.replace(".", "").isdecimal() else escape(limits.name(job_id))


def _fitted(words: Mapping[int, Sequence[str]], room: int) -> dict[int, JobIds]:
    """Short lists go first, so that they stay whole. Long ones share what is left."""
    fitted = {}
    for done, number in enumerate(sorted(words, key=lambda each: len(words[each]))):
        sizes = list(accumulate((len(each.encode()) for each in words[number]), initial=0))
        count = max(bisect_right(sizes, room // (len(words) - done)) - 1, 0)
        fitted[number] = JobIds(Markup("".join(words[number][:count])), len(words[number]) - count)
        room -= sizes[count]
    return fitted
