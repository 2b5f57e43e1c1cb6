"""`cluster`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from logpipe.cli import options
from logpipe.errors import InputError


def cluster(
    file: Annotated[Path, Argument(metavar="FILE", readable=False, help="One message a line. - is standard input.")],
    config_file: options.ConfigFile = None,
    no_htcondor_rules: Annotated[
        bool, Option("--no-htcondor-rules", help="Use only the general rules and the config's own.")
    ] = False,
) -> None:
    """Print the final cluster id of each line, and a blank line for a blank one. Keeps no state."""
    from logpipe.causes.clustering import cluster_lines
    from logpipe.causes.rules import load_rules
    from logpipe.enrich.redaction import redact_event
    from logpipe.sources.discovery import describe

    config = options.settings(config_file)
    rules = load_rules(config.holds.rules, builtin=not no_htcondor_rules)
    is_message = bytearray()

    def messages(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            event = {"hold.reason": line.strip()}
            is_message.append(bool(event["hold.reason"]))
            if config.privacy.redact_secrets:
                redact_event(event)  # as an agent does, or the ids would differ from its own
            if is_message[-1]:
                yield event["hold.reason"]

    source = sys.stdin.fileno() if str(file) == "-" else file
    try:
        with open(source, encoding="utf-8-sig", errors="replace", newline="\n") as lines:  # noqa: PTH123
            ids = iter(cluster_lines(messages(lines), rules))
    except OSError as error:
        raise InputError(f"{file}: {describe(error)}") from error
    sys.stdout.writelines(f"{next(ids)}\n" if present else "\n" for present in is_message)
