"""`clusters`. Its actions are arguments and not subcommands, so that flags work anywhere after the command's name."""

import math
from contextlib import closing
from enum import StrEnum
from typing import Annotated

from typer import Argument

from logpipe.cli import options
from logpipe.errors import UsageError


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    NAME = "name"
    MERGE = "merge"
    SPLIT = "split"
    DECISIONS = "decisions"
    UNDO = "undo"


_ARGUMENTS = {
    Action.LIST: ("", 0, 0),
    Action.SHOW: ("ID", 1, 1),
    Action.NAME: ("ID NAME", 2, math.inf),
    Action.MERGE: ("ID OTHER...", 2, math.inf),
    Action.SPLIT: ("ID SIGNATURE...", 2, math.inf),
    Action.DECISIONS: ("", 0, 0),
    Action.UNDO: ("[DECISION]", 0, 1),
}
"""How each is written, and the fewest and most arguments."""


def clusters(
    action: Annotated[Action, Argument(metavar="ACTION", show_default=False)] = Action.LIST,
    arguments: Annotated[list[str] | None, Argument(metavar="ARGUMENT")] = None,
    config_file: options.ConfigFile = None,
    data_dir: options.DataDirectory = None,
    es: options.Server = None,
    index_prefix: options.IndexPrefix = None,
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
    from logpipe.cli.render.clusters import Printer
    from logpipe.pipeline.datadir import DataDir

    options.one_format(as_json, as_csv)
    words = arguments or []
    usage, fewest, most = _ARGUMENTS[action]
    if not fewest <= len(words) <= most:
        raise UsageError(f"write it as: logpipe clusters {action} {usage}".rstrip())
    config = options.settings(config_file, data_dir, es, index_prefix)
    with closing(DataDir(config).open_store()) as store:
        causes = Causes.load(store, load_rules(config.holds.rules))
        editor, printer = Editor(store, causes), Printer(store, causes, as_json, as_csv)
        match action:
            case Action.LIST:
                printer.clusters()
            case Action.SHOW:
                printer.cluster(causes.find(store, words[0]))
            case Action.DECISIONS:
                printer.decisions()
            case Action.NAME:
                printer.decided(editor.name(words[0], " ".join(words[1:])))
            case Action.MERGE:
                printer.decided(editor.merge(words))
            case Action.SPLIT:
                printer.decided(editor.split(words[0], words[1:]))
            case Action.UNDO:
                printer.decided(editor.undo(words[0] if words else None))
