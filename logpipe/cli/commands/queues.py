"""The `queues` command."""

import time

from logpipe.cli import options
from logpipe.cli.coverage import coverage_now, name_future_snapshots, warn_of_gaps
from logpipe.cli.render import nagios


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
    from logpipe.analysis.coverage.gaps import QUEUES
    from logpipe.analysis.queues.future import future_snapshots
    from logpipe.analysis.queues.sources import find_queues, with_gaps_of
    from logpipe.cli.render import queues as queues_output

    window = options.window_of(since, until)
    config = settings.load()
    with options.open_store(config) as store:
        sources = find_queues(store, config.queues, window, site)
        future = future_snapshots(store, window, site)
        coverage = with_gaps_of(coverage_now(store, config, QUEUES, window, site), sources, future)
    if not check:
        name_future_snapshots(future)
        if sources or as_json or as_csv:
            warn_of_gaps(coverage)
    now_ms = time.time_ns() // 10**6
    printer = queues_output.QueuesPrinter(sources, coverage, future, min(now_ms, window.until_ms or now_ms))
    if check:
        printer.finish_check()
    elif as_json:
        printer.print_json()
    elif as_csv:
        printer.print_csv()
    else:
        printer.print_text()
