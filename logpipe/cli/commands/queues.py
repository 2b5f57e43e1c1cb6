"""The `queues` command."""

import time

from logpipe.cli import options
from logpipe.cli.coverage import name_future_snapshots, name_silent_sources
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
    from logpipe.analysis.queues.future import future_snapshots
    from logpipe.analysis.queues.sources import find_queues
    from logpipe.cli.render import queues as queues_output

    window = options.window_of(since, until)
    config = settings.load()
    with options.open_store(config) as store:
        sources = find_queues(store, config.queues, window, site)
        future = future_snapshots(store, window, site)
        silent = name_silent_sources(store, config, window, check)
    if not check:
        name_future_snapshots(future)
    now_ms = time.time_ns() // 10**6
    printer = queues_output.QueuesPrinter(
        sources, silent, future, min(now_ms, window.until_ms or now_ms), bool(since or until or site)
    )
    if check:
        printer.finish_check()
    elif as_json:
        printer.print_json()
    elif as_csv:
        printer.print_csv()
    else:
        printer.print_text()
