"""Decides which inputs a command reads, and fills in their settings from flags, the config file and defaults."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from logpipe.apel_config.parser import ParserCfg
from logpipe.config.loading import with_flags
from logpipe.config.tables import Config, InputConfig
from logpipe.enrich.redaction import redact
from logpipe.errors import UsageError
from logpipe.parsers.base import Context, Fields
from logpipe.parsers.htcondor.messages import HANDED_OVER
from logpipe.parsers.plain.log import DATASET as TEXT
from logpipe.parsers.slurm.layout import check_columns
from logpipe.phrases import shortened
from logpipe.sources.discovery import Found, Selection, Skipped
from logpipe.sources.names import as_text

_SAFE_TO_DROP = frozenset(("evaluate",))


@dataclass(frozen=True, eq=False)
class Input:
    """One input of the config or the command line, with its host and its time zone decided."""

    config: InputConfig
    host: str
    timezone: str
    data_dir: Path | None = None

    @cached_property
    def name(self) -> str:
        config = self.config
        paths = ", ".join(as_text(str(path)) for path in config.paths[:3])
        return config.name or paths or redact(config.url or shlex.join(config.command))

    @cached_property
    def request(self) -> str:
        """What a polled input asks for. A command includes the host, since it may mean something else on another."""
        config = self.config
        return redact(config.url or f"{self.host}: {shlex.join(config.command)}") if self.is_polled else ""

    @property
    def is_polled(self) -> bool:
        """Whether it is a command or a URL, and so has no files."""
        return not self.config.paths

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.config.paths, self.config.exclude, self.config.ignore_older, self.data_dir)

    def drops(self, event: Fields) -> bool:
        """Whether `drop_actions` leaves it out. The line by which a GridmanagerLog shows a success always stays."""
        return event.get("event.action") in self.config.drop_actions and event.get("htcondor.gm_state") != HANDED_OVER

    @property
    def drop_warning(self) -> str:
        """That the input drops events which an analysis may need. Empty if it does not."""
        needed = sorted(set(self.config.drop_actions) - _SAFE_TO_DROP) if self.config.format != TEXT else []
        return (
            f"{self.name}: drop_actions leaves out {', '.join(needed)}, so holds, outages and the other analyses "
            f"can miss a fault and report that all is well; only {', '.join(_SAFE_TO_DROP)} is safe to drop"
            if needed
            else ""
        )

    def as_note(self) -> dict[str, Any]:
        """The settings as the state keeps them, so that `status` knows what the last agent was told to read."""
        paths = [as_text(str(path.absolute())) for path in self.config.paths]
        decided = {"paths": paths, "host": self.host, "timezone": self.timezone}
        if self.is_polled:  # its arguments may hold secrets
            return {"name": self.name, "command": [self.name], "host": self.host, "timezone": self.timezone}
        return self.config.model_dump(exclude_defaults=True) | decided

    def context(self, name: str, mtime_ms: int, started_ms: int | None = None) -> Context:
        config = self.config
        zone = ZoneInfo(self.timezone)
        settings = config.year, config.fair_share_threshold, config.columns
        return Context(name, zone, mtime_ms, *settings, started_ms, self.request, config.attributes, config.memory_unit)


def choose_inputs(
    config: Config, paths: Sequence[Path], flags: Mapping[str, object], apel: ParserCfg | None = None
) -> list[InputConfig]:
    """The inputs of a command: `paths` if there are any, else APEL's files, else those of the config file.

    A file that a configured input covers takes that input's settings, so that it always gives the same events.
    """
    if not (paths or apel or config.input):
        raise UsageError("nothing to read: give a path, or a --config file with an [[input]]")
    chosen = _narrowed(config.input, paths) if paths else _apel_inputs(config, apel) if apel else config.input
    if apel:
        config = config.model_copy(update={"site": apel.site})
    decided = [with_flags(_with_defaults(each, config), flags) for each in chosen]
    for each in decided:
        if each.columns and (problem := check_columns(each.format, each.columns)):
            raise UsageError(f"--columns: {problem}")
        if each.pattern is not None:
            _check_pattern(each.pattern, each.format)
    return decided


def scan(source: Input, inputs: Sequence[Input]) -> Iterator[Found | Skipped]:
    """The files of `source`. A file that several inputs cover belongs to the first."""
    earlier = inputs[: inputs.index(source)]
    for item in source.selection.scan():
        if not (earlier and any(other.selection.covers(item.path) for other in earlier)):
            yield item


def resolve(config: InputConfig, default_host: str, data_dir: Path | None = None) -> Input:
    return Input(config, config.host or default_host, config.timezone or local_zone(), data_dir)


def local_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return ZoneInfo(get_localzone_name() or "UTC").key
    except (LookupError, ValueError) as error:
        raise UsageError(f"cannot tell this host's time zone ({error}); give --timezone") from None


@cache
def same_zone(one: str, other: str) -> bool:
    """Whether two names, such as UTC and Etc/UTC, keep the same time."""
    zones = ZoneInfo(one), ZoneInfo(other)
    weeks = range(946_684_800, 2_145_916_800, 7 * 86_400)  # the years 2000 to 2037
    return one == other or all(len({datetime.fromtimestamp(at, z).utcoffset() for z in zones}) == 1 for at in weeks)


def _check_pattern(pattern: str, dataset: str | None) -> None:
    from logpipe.enrich.line_pattern import compiled

    if dataset != TEXT:
        raise UsageError('a pattern is for the format "text", so give that format too')
    try:
        compiled(pattern)
    except ValueError as error:
        raise UsageError(f"pattern '{shortened(pattern, 80)}': {error}") from None


def _narrowed(configured: Sequence[InputConfig], paths: Sequence[Path]) -> Iterator[InputConfig]:
    given = Selection(paths)
    left = {os.path.abspath(path): path for path in paths}  # noqa: PTH100
    for each in configured:
        selection = Selection(each.paths)
        within = {place: left.pop(place) for place in list(left) if selection.covers(place)}
        below = [root for root in each.paths if str(root) not in within and given.covers(str(root))]
        if within or below:
            yield each.model_copy(update={"paths": (*within.values(), *below)})
    if left:
        yield InputConfig(paths=tuple(left.values()))


def _apel_inputs(config: Config, apel: ParserCfg) -> Iterator[InputConfig]:
    if not (apel.blah or apel.batch):
        raise UsageError(f"{apel.path}: nothing to read, since neither [blah] nor [batch] has enabled = true and a dir")
    for folder in filter(None, (apel.blah, apel.batch)):
        for each in _narrowed(config.input, apel.globs(folder)):
            yield each.model_copy(update={"format": folder.dataset, "name": None})
    if logs := [path for path in apel.logs if os.access(path, os.R_OK) and path.is_file()]:
        yield from _narrowed(config.input, logs)


def _with_defaults(each: InputConfig, config: Config) -> InputConfig:
    defaults = {key: getattr(each, key) or getattr(config, key) for key in ("site", "host", "timezone")}
    return each.model_copy(update=defaults)
