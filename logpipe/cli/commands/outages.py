"""`outages`."""

from logpipe.cli import options
from logpipe.cli.coverage import warn, warn_of_gaps
from logpipe.cli.render import nagios


def outages(
    settings: options.StoreFlags,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Find the times when a CE or a submit host failed, and the holds that each caused. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.cli.render import outages as outages_output

    config = settings.load()
    with options.open_store(config) as store:
        answer = Answers(store, config).outages(since=since, until=until, site=site, check=check)
    if check:
        outages_output.finish_check(answer)
    if answer.found["incidents"] or as_json or as_csv:
        warn_of_gaps(answer.coverage)
    warn(answer.warnings)
    outages_output.print_incidents(answer, as_json, as_csv)
