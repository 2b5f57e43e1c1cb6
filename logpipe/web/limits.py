"""How much of everything a page shows. With every list and text at its limit, it stays under 5 MB."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")

LABEL_LENGTH = 50
NAME_LENGTH = 80
REMARK_LENGTH = 160
TEXT_LENGTH = 400

IN_SUMMARY = 4
LANES = 24
MARKS_PER_LANE = 20
"""Of incidents, and again of downtimes."""
BUCKETS = 100
COLOURS = 5
INCIDENTS = 15
CAUSES = 15
"""Each has a letter, so no more than 26."""
PLACES = 3
JOBS = 10
SOURCES = 12
QUEUES_PER_SOURCE = 10
TOTALS = 30
NOTES = 10


@dataclass(frozen=True)
class Some(Generic[T]):
    """The part of a list that is shown."""

    shown: Sequence[T]
    total: int

    @property
    def rest(self) -> int:
        return self.total - len(self.shown)

    def __iter__(self) -> Iterator[T]:
        return iter(self.shown)

    def __bool__(self) -> bool:
        return self.total > 0


def first(items: Sequence[T], limit: int) -> Some[T]:
    return Some(items[:limit], len(items))


def foremost(items: Sequence[T], limit: int, key: Callable[[T], Any]) -> Some[T]:
    """Those that sort first by `key`, in the order that they had."""
    chosen = sorted(range(len(items)), key=lambda index: key(items[index]))[:limit]
    return Some([items[index] for index in sorted(chosen)], len(items))
