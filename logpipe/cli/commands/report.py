"""The `report` command."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import warn, warn_of_gaps
from logpipe.cli.render.terminal import say, say_lines, wrapped
from logpipe.drafts import Draft
from logpipe.errors import LogpipeError, UsageError

if TYPE_CHECKING:
    from logpipe.web.summary import PageSummary

log = logging.getLogger(__name__)


def report(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.html", readable=False, help="The page to write, or to replace.")
    ],
    settings: options.StoreFlags,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    ce: Annotated[
        str | None, Option(metavar="HOST", help="Only this CE, its queues and its site's accounting.")
    ] = None,
    client_cfg: options.ClientCfg = None,
    parser_cfg: options.ParserCfg = None,
    with_summary: Annotated[bool, Option("--summary", help="Print the page's summary before its path.")] = False,
) -> None:
    """Write one HTML page with outages, holds, queues and accounting, and print its path. Times are UTC."""
    from logpipe.analysis.queues.future import future_warnings
    from logpipe.answers import Answers
    from logpipe.web.content import Sections
    from logpipe.web.question import PageQuestion, page_window
    from logpipe.web.report import render
    from logpipe.web.summary import summarise

    if output == Path("-"):
        raise UsageError("--output takes a file, such as report.html; standard output gets its path")
    client_cfg, parser_cfg, config_file = (
        path and path.absolute() for path in (client_cfg, parser_cfg, settings.config_file)
    )
    now_ms = time.time_ns() // 10**6
    question = PageQuestion(now_ms, page_window(since, until, now_ms), site, ce, client_cfg, parser_cfg, config_file)
    config = settings.load()
    target = Path(os.path.realpath(output))
    with closing(_draft_of(target)) as draft:
        with options.open_store(config) as store:
            content = Sections(Answers(store, config), question).everything()
        warn_of_gaps(replace(content.holds.coverage, gaps=[]))
        warn(future_warnings(content.queues.future.shown))
        summary = summarise(content)
        page = render(content, summary)
        with _explained(target):
            draft.publish(page.encode())
    if all(topic.figure is None for topic in summary.topics):
        log.warning("the report has no data; check the store's flags, --since, --until and --site")
    if with_summary:
        say_lines(_lines(summary))
    say(str(target))


def _draft_of(target: Path) -> Draft:
    """Made before the analyses run, so that a wrong path costs no wait."""
    with _explained(target):
        if target.exists() and not target.is_file():
            raise LogpipeError(f"cannot write {target}: it is not a regular file; give one, such as report.html")
        return Draft(target)


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise LogpipeError(f"cannot write {target}: there is no folder {target.parent}") from error
    except OSError as error:
        raise LogpipeError(f"cannot write {target}: {error.strerror}") from error


def _lines(summary: "PageSummary") -> Iterator[str]:
    from logpipe.web.limits import shown

    yield from (*wrapped("", f"{summary.headline}. Times are UTC."), "")
    for topic in summary.topics:
        for position, point in enumerate(topic.points):
            yield from wrapped(f"{'' if position else topic.title:<12}", shown(f"{point.lead} {point.text}".strip()))
            more = [f"and {point.jobs.rest:,} more"] if point.jobs.rest else []
            yield from (" " * 14 + job for job in (*point.jobs, *more))
        yield ""
