"""The `logpipe` command. Commands import what they need when they run, so that start-up stays quick."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from logpipe.cli.commands import (
    accounting,
    clusters,
    correlate,
    holds,
    job,
    jobs,
    maintenance,
    outages,
    queues,
    reading,
    report,
    search,
    serve,
    setup,
    status,
)
from logpipe.cli.options import with_shared_flags
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import start_logging
from logpipe.errors import LogpipeError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Events hold no cycles and come in thousands. At Python's default, looking for cycles takes a tenth of the time."""

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    reading.parse,
    reading.ingest,
    reading.run,
    search.search,
    search.fields,
    holds.holds,
    clusters.clusters,
    clusters.cluster,
    outages.outages,
    jobs.jobs,
    queues.queues,
    accounting.accounting,
    job.job,
    report.report,
    serve.serve,
    correlate.correlate,
    status.status,
    status.check,
    setup.setup,
    maintenance.dead_letters,
    maintenance.expire,
    maintenance.scrub,
):
    app.command(context_settings={"allow_extra_args": command is correlate.correlate})(with_shared_flags(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("logpipe", version("logpipe"))
        raise typer.Exit


@app.callback()
def _logpipe(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Read HTCondor, APEL, LSF and YARN logs into a store, and search them."""


def _open_closed_streams() -> None:
    """Or the next file that is opened would take a closed stream's number, and get what is printed.

    All are opened for writing: output is dropped, and reading fails, so that no input is not taken for an empty one.
    """
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", errors="backslashreplace", closefd=False))


def main() -> None:
    _open_closed_streams()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python's last collections take a tenth of a second, to free what exit frees anyway
    start_logging()
    try:
        try:
            if nagios.FLAG in sys.argv[2:]:
                sys.exit(nagios.run_as_plugin(sys.argv[1], lambda: app(prog_name="logpipe", standalone_mode=False)))
            app(prog_name="logpipe")
        finally:
            sys.stdout.flush()
    except LogpipeError as error:
        logging.getLogger("logpipe").error("%s", error)
        sys.exit(error.exit_code)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            logging.getLogger("logpipe").error("%s", error)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's own last flush fails again
        sys.exit(1)
