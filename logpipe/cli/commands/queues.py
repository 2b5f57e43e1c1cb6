"""The `queues` command."""

from logpipe.cli import options
from logpipe.cli.coverage import warn, warn_of_gaps
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import print_json


def queues(
    settings: options.StoreFlags,
    since: options.Since = None,
    until: options.Until = None,
    site: options.AtSite = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    check: nagios.Check = False,
) -> None:
    """Say why work waits in each HTCondor, YARN, Slurm and LSF queue, by the latest snapshots. Times are UTC."""
    from logpipe.answers import Answers
    from logpipe.cli.render.queues import QueuesPrinter

    config = settings.load()
    with options.open_store(config) as store:
        sources, future, answer = Answers(store, config).queue_sources(since=since, until=until, site=site)
    if not check:
        warn(answer.warnings)
        if sources or as_json or as_csv:
            warn_of_gaps(answer.coverage)
    printer = QueuesPrinter(sources, answer.coverage, future, answer.found)
    if check:
        printer.finish_check()
    elif as_json:
        print_json(answer.document, indent=True)
    elif as_csv:
        printer.print_csv()
    else:
        printer.print_text()
