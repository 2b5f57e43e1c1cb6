"""The flags that commands share, and the settings that they add up to."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Context, Option

from logpipe.errors import UsageError

if TYPE_CHECKING:
    from logpipe.config.tables import Config
    from logpipe.stores.base import Store
    from logpipe.tail.inputs import Input


def _setting(name: str, metavar: str, text: str) -> Any:
    variable = "LOGPIPE_" + name.upper().replace("-", "_")
    return Option(f"--{name}", metavar=metavar, envvar=variable, show_envvar=False, help=text)


ConfigFile = Annotated[Path | None, _setting("config", "FILE", "TOML settings; flags and LOGPIPE_* variables win.")]
DataDirectory = Annotated[
    Path | None, _setting("data-dir", "DIR", "State, spool and embedded store. Default: ~/.local/state/logpipe.")
]
Server = Annotated[str | None, _setting("es", "URL", "Elasticsearch or OpenSearch. Default: the embedded store.")]
IndexPrefix = Annotated[str | None, _setting("index-prefix", "NAME", "Starts every index name. Default: logpipe.")]

Dataset = Annotated[str | None, _setting("format", "DATASET", "Such as apel.batch, or text. Default: by content.")]
Columns = Annotated[str | None, _setting("columns", "A,B", "The header's names, for output that has none.")]
Timezone = Annotated[str | None, _setting("timezone", "ZONE", "Of times that state none. Default: this host's.")]
Year = Annotated[int | None, _setting("year", "N", "The first record's year, if stamps have none.")]
Host = Annotated[str | None, _setting("host", "NAME", "The host that the files come from. Default: this one.")]
ParserCfg = Annotated[Path | None, _setting("parser-cfg", "FILE", "APEL's parser.cfg: folders, batch type and site.")]
ClientCfg = Annotated[Path | None, _setting("client-cfg", "FILE", "APEL's client.cfg: its site, specs and VO filters.")]

Since = Annotated[str | None, Option(metavar="WHEN", help="From this date or time on, or the last 24h, 7d...")]
Until = Annotated[str | None, Option(metavar="WHEN", help="Before this time, or up to the end of this date.")]
AtSite = Annotated[
    str | None,
    Option("--site", metavar="NAME", help="Only jobs or inputs of this site. Case does not matter, and * and ? work."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]


class StoreFlags(NamedTuple):
    """The flags that choose the config and the store."""

    config_file: ConfigFile = None
    data_dir: DataDirectory = None
    es: Server = None
    index_prefix: IndexPrefix = None

    def load(self) -> "Config":
        from logpipe.config.loading import load_config, with_store_flags

        return with_store_flags(load_config(self.config_file), self.data_dir, self.es, self.index_prefix)


class ReadingFlags(NamedTuple):
    """The flags that say how to read files. Each is named as the key of an `[[input]]` table."""

    format: Dataset = None
    pattern: Annotated[str | None, _setting("pattern", "REGEX", "For text: its named groups fill fields.")] = None
    columns: Columns = None
    timezone: Timezone = None
    year: Year = None
    site: Annotated[str | None, _setting("site", "NAME", "The site that the files come from.")] = None
    host: Host = None


def with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a flag for each field of a parameter that is a `NamedTuple`, and give the command the tuple.

    It also refuses two kinds of output at once, for every command that has those flags.
    """
    declared = signature(command).parameters
    groups = {name: each.annotation for name, each in declared.items() if hasattr(each.annotation, "_fields")}

    @wraps(command)
    def run(**given: Any) -> None:
        if given.get("as_json") and given.get("as_csv"):
            raise UsageError("give --json or --csv, not both")
        if given.get("check") and (given.get("as_json") or given.get("as_csv")):
            raise UsageError("--check prints one line of its own, so leave out --json and --csv")
        filled = {name: group._make(map(given.pop, group._fields)) for name, group in groups.items()}
        command(**filled, **given)

    flags = (
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, each in declared.items()
        for flag in (signature(groups[name]).parameters.values() if name in groups else [each])
    )
    run.__signature__ = Signature(list(flags))  # type: ignore[attr-defined]
    return run


def is_typed(context: Context, name: str) -> bool:
    """Whether a flag is on the command line. A variable is set for every command, so it may well go unused."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def open_store(config: "Config") -> "closing[Store]":
    """The configured server or else the embedded store, for a `with` block."""
    from logpipe.pipeline import destination

    return closing(destination.open_store(config))


def inputs_of(
    config: "Config", paths: Sequence[Path] | None, parser_cfg: Path | None = None, /, **flags: object
) -> list["Input"]:
    from logpipe.apel_config.parser import read_parser_cfg
    from logpipe.pipeline.datadir import DataDir
    from logpipe.tail.inputs import choose_inputs, resolve

    apel = read_parser_cfg(parser_cfg) if parser_cfg else None
    for warning in (*apel.warnings, *(f"{apel.path}: {stop.text}" for stop in apel.stops)) if apel else ():
        logging.getLogger(__name__).warning("%s", warning)
    directory = DataDir(config)
    host = directory.default_host()
    inputs = [resolve(each, host, directory.path) for each in choose_inputs(config, paths or (), flags, apel)]
    for warning in filter(None, (each.drop_warning for each in inputs)):
        logging.getLogger(__name__).warning("%s", warning)
    return inputs
