"""What a page is asked to cover."""

from collections.abc import Mapping
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

from logpipe.parsers.times import MINUTE_MS, iso
from logpipe.stores.lucene.moments import window_of
from logpipe.stores.window import ALWAYS, Window

_TAKE_A_CE = ("outages", "holds", "jobs")


class PageQuestion(NamedTuple):
    """The time, the site and the CE that a page covers."""

    now_ms: int
    window: Window = ALWAYS
    site: str | None = None
    ce: str | None = None
    client_cfg: Path | None = None
    parser_cfg: Path | None = None
    config_file: Path | None = None
    room: int = 1
    """How many times as long as in the report a list may be."""

    @property
    def at_ms(self) -> int:
        """The moment that the page describes."""
        return self.window.judged_at(self.now_ms)

    @property
    def is_past(self) -> bool:
        return self.at_ms < self.now_ms

    @property
    def is_narrowed(self) -> bool:
        return self.window != ALWAYS or self.site is not None or self.ce is not None

    @property
    def flags(self) -> dict[str, Any]:
        """The period and the site, as `Answers` takes them."""
        since, until = (None if end is None else typed(end) for end in self.window)
        return {"since": since, "until": until, "site": self.site}

    def to_be(self, count: int) -> str:
        """The verb for so many things at the moment that the page describes."""
        return (("is", "are"), ("was", "were"))[self.is_past][count > 1]

    def command(self, words: str) -> str:
        """The line that gives the answer that the page shows, given the same store."""
        name = words.partition(" ")[0]
        flags = {"config": self.config_file, **self.flags, "ce": self.ce if name in _TAKE_A_CE else None}
        if name == "accounting":
            flags |= {"client-cfg": self.client_cfg, "parser-cfg": self.parser_cfg}
        return " ".join(("logpipe", words, *_spelt(flags)))


def page_window(since: str | None, until: str | None, now_ms: int) -> Window:
    """A relative time such as `24h` counts from a whole minute, so that the page can state it exactly."""
    return window_of(since, until, now_ms - now_ms % MINUTE_MS)


def typed(time_ms: int) -> str:
    """A time as `--since` takes it, without the parts that are zero."""
    return iso(time_ms).removesuffix("Z").removesuffix(".000")[: 16 if time_ms % MINUTE_MS == 0 else None]


def _spelt(flags: Mapping[str, object]) -> list[str]:
    return [f"--{name} {quote(str(value))}" for name, value in flags.items() if value]
