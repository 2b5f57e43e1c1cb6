"""The `clusters` command, which manages the stored causes of holds, and `cluster`, which clusters a file's lines."""

import math
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from logpipe.cli import options
from logpipe.errors import InputError, UsageError


class ClustersAction(StrEnum):
    """What `clusters` is asked to do. It is an argument and not a subcommand, so that flags work anywhere."""

    LIST = "list"
    SHOW = "show"
    NAME = "name"
    MERGE = "merge"
    SPLIT = "split"
    DECISIONS = "decisions"
    UNDO = "undo"


_ARGUMENTS = {
    ClustersAction.LIST: ("", 0, 0),
    ClustersAction.SHOW: ("ID", 1, 1),
    ClustersAction.NAME: ("ID NAME", 2, math.inf),
    ClustersAction.MERGE: ("ID OTHER...", 2, math.inf),
    ClustersAction.SPLIT: ("ID SIGNATURE...", 2, math.inf),
    ClustersAction.DECISIONS: ("", 0, 0),
    ClustersAction.UNDO: ("[DECISION]", 0, 1),
}
"""How each is written, and the fewest and most arguments."""


def clusters(
    settings: options.StoreFlags,
    action: Annotated[ClustersAction, Argument(metavar="ACTION", show_default=False)] = ClustersAction.LIST,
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
        editor, printer = Editor(store, causes), ClustersPrinter(store, causes, as_json, as_csv)
        match action:
            case ClustersAction.LIST:
                printer.clusters()
            case ClustersAction.SHOW:
                printer.cluster(causes.find(store, words[0]))
            case ClustersAction.DECISIONS:
                printer.decisions()
            case ClustersAction.NAME:
                printer.decided(editor.name(words[0], " ".join(words[1:])))
            case ClustersAction.MERGE:
                printer.decided(editor.merge(words))
            case ClustersAction.SPLIT:
                printer.decided(editor.split(words[0], words[1:]))
            case ClustersAction.UNDO:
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
