"""The `job` command."""

import logging
from dataclasses import replace
from typing import Annotated

from typer import Argument, Exit, Option

from logpipe.cli import options
from logpipe.cli.coverage import warn_of_gaps
from logpipe.cli.render.terminal import print_json

log = logging.getLogger(__name__)

_SHOWN_JOBS = 10


def job(
    job_id: Annotated[str, Argument(metavar="ID", help="Such as 1234.0, 1234[7] or 1234_7; 1234 is the whole set.")],
    settings: options.StoreFlags,
    host: Annotated[str | None, Option(metavar="NAME", help="Only the job of this submit host or cluster.")] = None,
    unfolded: Annotated[bool, Option("--all", help="Show every record, and fold none.")] = False,
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="Show this many jobs; 0 is all. Default: 10, or all in JSON.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show one job's timeline across all sources, with its incident. Exits 1 if there is none. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.cli.render.job import print_jobs

    config = settings.load()
    most = _SHOWN_JOBS if limit is None and not as_json else limit
    with options.open_store(config) as store:
        answer = Answers(store, config).job(job_id, host=host, limit=most, unfolded=unfolded)
    total = answer.found["total_jobs"]
    warn_of_gaps(answer.coverage if as_json or not total else replace(answer.coverage, gaps=[]))
    for warning in answer.warnings:
        log.error("%s", warning)
    if as_json:
        print_json(answer.document, indent=True)
    else:
        print_jobs(answer.found["jobs"], total)
    raise Exit(int(not total))
