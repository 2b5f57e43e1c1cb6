"""Cuts lists and texts down to what a page shows. With every one at its limit, the report stays under 5 MB."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from logpipe.enrich.redaction import redact
from logpipe.phrases import shortened

T = TypeVar("T")

LABEL_LENGTH = 50
NAME_LENGTH = 80
REMARK_LENGTH = 160
TEXT_LENGTH = 400
RECORD_LENGTH = 10_000

PAGE_BYTES = 4_999_000

IN_SUMMARY = 4
LANES = 24
MARKS_PER_LANE = 20
"""Of incidents, and again of downtimes."""
BUCKETS = 100
COLOURS = 5
INCIDENTS = 15
INCIDENT_ROWS = 100
CAUSES = 15
PLACES = 3
JOBS = 10
SOURCES = 12
QUEUES_PER_SOURCE = 10
TOTALS = 30
FINDINGS = 30
NOTES = 10
SUSPECTS = 5
RATES = 10
RECORDS = 300
"""Of a job's records, and of the rows of the console's long tables."""

_LAYOUT = re.compile(r"[ \t\r\n]+")


@dataclass(frozen=True)
class Excerpt(Generic[T]):
    """The part of a list that is shown, and the length of the whole list."""

    shown: Sequence[T]
    total: int

    @property
    def rest(self) -> int:
        return self.total - len(self.shown)

    def __iter__(self) -> Iterator[T]:
        return iter(self.shown)

    def __bool__(self) -> bool:
        return self.total > 0


def first(items: Sequence[T], limit: int) -> Excerpt[T]:
    return Excerpt(items[:limit], len(items))


def top(items: Sequence[T], limit: int, key: Callable[[T], Any]) -> Excerpt[T]:
    """Choose the items that sort first by `key`, and keep them in the order that they had."""
    chosen = sorted(range(len(items)), key=lambda index: key(items[index]))[:limit]
    return Excerpt([items[index] for index in sorted(chosen)], len(items))


@lru_cache(maxsize=256)  # a page repeats a few names and words thousands of times
def shown(text: str, length: int = TEXT_LENGTH) -> str:
    """Make a text fit to show: on one line, with no secret, and no longer than `length`.

    Characters that steer the direction of text, or that have no glyph, are spelt out as in Python.
    """
    return shortened(_spelt_out(shortened(_LAYOUT.sub(" ", redact(text)), length)), length)


def whole(text: str) -> str:
    """As `shown`, for a text that has to keep its length and its lines."""
    return "\n".join(_spelt_out(line.expandtabs(4)) for line in redact(text).split("\n"))


def _spelt_out(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def name(text: str) -> str:
    return shown(text, NAME_LENGTH)
