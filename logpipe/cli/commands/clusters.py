"""The `clusters` command, which manages the stored causes of holds, and `cluster`, which clusters a file's lines."""

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from logpipe.cli import options
from logpipe.errors import InputError, UsageError

_Action = Literal["list", "show", "name", "merge", "split", "decisions", "undo"]
"""What `clusters` is asked to do. It is an argument and not a subcommand, so that flags work anywhere."""

_ARGUMENTS = {
    "list": ("", 0, 0),
    "show": ("ID", 1, 1),
    "name": ("ID NAME", 2, math.inf),
    "merge": ("ID OTHER...", 2, math.inf),
    "split": ("ID SIGNATURE...", 2, math.inf),
    "decisions": ("", 0, 0),
    "undo": ("[DECISION]", 0, 1),
}
"""How each is written, and the fewest and most arguments."""


def clusters(
    settings: options.StoreFlags,
    action: Annotated[_Action, Argument(metavar="ACTION", show_default=False)] = "list",
    arguments: Annotated[list[str] | None, Argument(metavar="ARGUMENT")] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
) -> None:
    """List, show, name, merge and split the causes of holds. A decision applies to past and future holds.

    \b
    list                   every cluster (the default)
    show ID                its signatures, with an example of each
    name ID NAME           give it a name
    merge ID OTHER...      move the others into it
    split ID SIGNATURE...  move these signatures to a new cluster
    decisions              what has been decided
    undo [DECISION]        take one back, by default the latest

    An ID is a cluster's id, the start of one, or its name.
    """
    from logpipe.causes.catalogue import Causes
    from logpipe.causes.editing import Editor
    from logpipe.causes.rules import load_rules
    from logpipe.cli.render.clusters import ClustersPrinter

    words = arguments or []
    usage, fewest, most = _ARGUMENTS[action]
    if not fewest <= len(words) <= most:
        raise UsageError(f"write it as: logpipe clusters {action} {usage}".rstrip())
    config = settings.load()
    with options.open_store(config) as store:
        causes = Causes.load(store, load_rules(config.holds.rules))
        causes.learn_codes(store)
        editor, printer = Editor(store, causes), ClustersPrinter(store, causes, as_json, as_csv)
        match action:
            case "list":
                printer.clusters()
            case "show":
                printer.cluster(causes.find(store, words[0]))
            case "decisions":
                printer.decisions()
            case "name":
                printer.decided(editor.name(words[0], " ".join(words[1:])))
            case "merge":
                printer.decided(editor.merge(words))
            case "split":
                printer.decided(editor.split(words[0], words[1:]))
            case "undo":
                printer.decided(editor.undo(words[0] if words else None))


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

    config = options.StoreFlags(config_file).load()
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
