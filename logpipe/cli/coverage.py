"""How the commands find their coverage, and tell the operator what it lacks."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from logpipe.cli.render.terminal import wrapped
from logpipe.phrases import minute

if TYPE_CHECKING:
    from logpipe.analysis.coverage.gaps import Coverage
    from logpipe.config.tables import Config
    from logpipe.stores.base import Store
    from logpipe.stores.window import Window

log = logging.getLogger(__name__)

_NAMED_GAPS = 10


def warn_of_gaps(coverage: "Coverage") -> None:
    """For an answer that does not say so itself."""
    for gap in _first(coverage.gaps):
        log.warning("this may be incomplete: %s", gap)
    for source in coverage.silent:
        log.warning("silent source, so this may be incomplete: %s", source)


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


def name_silent_sources(store: "Store", config: "Config", window: "Window") -> None:
    """For a command that makes no claim about what it did not find."""
    from logpipe.analysis.coverage.gaps import Coverage
    from logpipe.analysis.coverage.heartbeats import silent_sources

    silent = silent_sources(store, time.time_ns() // 10**6, window.until_ms, config.retire_silent_after)
    warn_of_gaps(Coverage([], [], silent, None))


def nothing_found(noun: str, coverage: "Coverage") -> Iterator[str]:
    """The text for an empty answer, which is plain "No holds." only if a fresh source could have shown some."""
    if coverage.is_complete:
        yield f"No {noun}."
        return
    read = "" if coverage.reach_ms is None else f" None show in the records up to {minute(coverage.reach_ms)} UTC, but"
    yield from wrapped("", f"Unknown: there may be {noun}.{read}{':' * bool(read)}")
    for gap in _first(coverage.missing):
        yield from wrapped("  - ", gap)


def _first(gaps: Sequence[str]) -> list[str]:
    rest = len(gaps) - _NAMED_GAPS
    return [*gaps[:_NAMED_GAPS], *([f"and {rest:,} more, which --json lists"] if rest > 0 else [])]
