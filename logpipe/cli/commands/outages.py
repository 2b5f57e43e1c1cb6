"""`outages`."""

from typing import Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import warn, warn_of_gaps
from logpipe.cli.render import nagios
from logpipe.errors import UsageError


def outages(
    settings: options.StoreFlags,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    ce: Annotated[str | None, Option(metavar="HOST", help="Only incidents that affect this CE.")] = None,
    incident: Annotated[
        str | None, Option(metavar="ID", help="Only this incident: its id, or the start of it.")
    ] = None,
    ticket: Annotated[bool, Option("--ticket", help="Print that incident as text to send to its site.")] = False,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Find the times when a CE or a submit host failed, and the holds that each caused. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.cli.render import outages as outages_output

    if ticket and (incident is None or check or as_csv):
        raise UsageError("--ticket needs --incident ID, and goes with neither --check nor --csv")
    config = settings.load()
    with options.open_store(config) as store:
        answers = Answers(store, config)
        if ticket and incident is not None:
            answer = answers.ticket(incident, since=since, until=until, site=site, ce=ce)
        else:
            answer = answers.outages(since=since, until=until, site=site, ce=ce, incident=incident, check=check)
    if check:
        outages_output.finish_check(answer)
    if answer.found["incidents"] or as_json or as_csv:
        warn_of_gaps(answer.coverage)
    warn(answer.warnings)
    outages_output.print_incidents(answer, as_json, as_csv)
