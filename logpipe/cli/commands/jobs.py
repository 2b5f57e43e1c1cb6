"""The `jobs` command."""

from typing import Annotated, Literal

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import warn_of_gaps
from logpipe.cli.render import nagios

_SHOWN_GROUPS = 20


def jobs(
    settings: options.StoreFlags,
    by: Annotated[Literal["site", "ce", "node", "user"], Option(help="What to rank.")] = "site",
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    ce: Annotated[str | None, Option(metavar="HOST", help="Only jobs for this CE.")] = None,
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="Rank this many; 0 is all. Default: 20, or all in JSON and CSV.")
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Rank sites, CEs, worker nodes or users by how many of their jobs fail, and find bad nodes. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.cli.render import jobs as jobs_output

    if limit is None and not (as_json or as_csv or check):
        limit = _SHOWN_GROUPS
    config = settings.load()
    with options.open_store(config) as store:
        answer = Answers(store, config).jobs(by=by, since=since, until=until, site=site, ce=ce, limit=limit)
    if check:
        jobs_output.finish_check(answer)
    if answer.found["groups"] or as_json or as_csv:
        warn_of_gaps(answer.coverage)
    jobs_output.print_rates(answer, as_json, as_csv)
