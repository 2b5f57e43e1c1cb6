"""The `job` command."""

import logging
from typing import Annotated

from typer import Argument, Exit, Option

from logpipe.cli import options
from logpipe.cli.coverage import coverage_now, name_silent_sources, warn_of_gaps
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
    from logpipe.analysis.coverage.gaps import JOBS
    from logpipe.analysis.jobs.finding import find_jobs
    from logpipe.analysis.jobs.story import stories
    from logpipe.cli.render import job as job_output
    from logpipe.stores.window import ALWAYS

    config = settings.load()
    with options.open_store(config) as store:
        jobs = find_jobs(store, job_id, host)
        shown = jobs[: _SHOWN_JOBS if limit is None and not as_json else limit or None]
        told = stories(store, config, shown, fold=not unfolded)
        coverage = coverage_now(store, config, JOBS, ALWAYS, None) if as_json or not jobs else None
        if coverage:
            warn_of_gaps(coverage)
        else:
            name_silent_sources(store, config, ALWAYS)
        if not jobs:
            others = sorted({other.key.host for other in find_jobs(store, job_id)}) if host else []
            hint = f"; it is known on {', '.join(others)}" if others else ""
            log.error("no record of job %s%s%s", job_id, f" on {host}" if host else "", hint)
    if coverage and as_json:
        print_json({"jobs": told, "total_jobs": len(jobs), **coverage.as_data()}, indent=True)
    else:
        job_output.print_jobs(told, len(jobs))
    raise Exit(int(not jobs))
