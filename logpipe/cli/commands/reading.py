"""The commands that read files: `parse`, `ingest` and `run`."""

import logging
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import json_lines
from logpipe.errors import InputError
from logpipe.phrases import counted

log = logging.getLogger(__name__)

Paths = Annotated[
    list[Path] | None,
    Argument(metavar="PATH", readable=False, help="Files, folders or globs. Default: the config's inputs."),
]


def parse(
    files: Annotated[list[Path], Argument(metavar="FILE", readable=False, help="- is standard input.")],
    config_file: options.ConfigFile = None,
    *,
    reading: options.ReadingFlags,
) -> None:
    """Print the events of files as JSON lines. Keeps no state."""
    from logpipe.pipeline.parsing import FileParser
    from logpipe.sources.names import as_text

    parser = FileParser(options.StoreFlags(config_file).load(), reading._asdict())
    failed = False
    for file in files:
        try:
            with json_lines() as print_line:
                for event in parser.events(file):
                    print_line(event)
        except InputError as error:
            log.error("%s: %s", as_text(str(file)), error)
            failed = True
    raise Exit(int(failed))


def ingest(
    settings: options.StoreFlags,
    reading: options.ReadingFlags,
    paths: Paths = None,
    parser_cfg: options.ParserCfg = None,
    replace: Annotated[bool, Option("--replace", help="Replace what was stored from these files.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be read, and change nothing.")] = False,
    workers: Annotated[
        int,
        Option(metavar="N", min=1, max=64, help="Read the files in so many processes. Default: 1.", show_default=False),
    ] = 1,
    give_up_after: Annotated[
        str | None, Option(metavar="DURATION", help="How long to try a store that takes nothing. Default: 30s.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Read files into the store, and exit when all is searchable. What was read before is not repeated."""
    from logpipe.cli.render import ingest as ingest_output
    from logpipe.config.loading import with_flags
    from logpipe.pipeline import ingestion
    from logpipe.pipeline.health.files import open_inspector

    config = settings.load()
    config = config.model_copy(update={"spool": with_flags(config.spool, {"give_up_after": give_up_after})})
    inputs = options.inputs_of(config, paths, parser_cfg, **reading._asdict())
    if dry_run:
        with open_inspector(config, replace) as inspector:
            files = list(inspector.of(inputs))
        ingest_output.print_plan(files, as_json)
        raise Exit(int(any(file.state == "failed" for file in files)))
    with ingest_output.progress_bar(inputs) as progress:
        summary = ingestion.ingest(config, inputs, replace, progress, workers)
    ingest_output.print_summary(summary, as_json)
    raise Exit(int(not summary.is_complete))


def run(
    settings: options.StoreFlags,
    reading: options.ReadingFlags,
    paths: Paths = None,
    parser_cfg: options.ParserCfg = None,
    metrics_port: Annotated[
        int | None, Option(metavar="PORT", min=1, max=65535, help="Serve /metrics and /health, on loopback.")
    ] = None,
) -> None:
    """Read files into the store, and follow them until SIGTERM."""
    signals: list[int] = []
    for kind in (signal.SIGTERM, signal.SIGINT):
        signal.signal(kind, lambda number, _: signals.append(number))

    from logpipe.cli.rounds import rounds_beside
    from logpipe.pipeline.agent import Agent
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.session import open_session

    config = settings.load()
    inputs = options.inputs_of(config, paths, parser_cfg, **reading._asdict())
    with open_session(config, inputs) as session, ExitStack() as stack:
        agent = Agent(session, inputs)
        if port := metrics_port or config.metrics.port:
            from logpipe.pipeline.health.metrics import AgentMetrics, serve

            stack.enter_context(serve(AgentMetrics(agent, session), config.metrics.address, port))
        if config.correlate_in_run and not DataDir(config).uses_server:
            stack.enter_context(rounds_beside(config))
        elif config.alerts.notify:
            log.info("this agent sends no alerts; run `logpipe correlate --every 5m` beside it for those")
        log.info("following %s into %s", "; ".join(source.name for source in inputs), session.store.name)
        before = session.state.counters()
        agent.run(should_stop=lambda: bool(signals))
        log.info("stopped after reading %s", counted((session.state.counters() - before)["read"], "event"))
