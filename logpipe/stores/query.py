"""A query as a tree of checked conditions, which each store translates."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from logpipe.parsers.fields import FieldType
from logpipe.schema import field_named

MAX_KEYWORD_LENGTH = 8191
"""A longer value is stored, but as a keyword it counts as absent. The unit is Java's: an emoji counts twice."""

Value = str | int | float | bool
"""Of the field's declared type. A date is spelt as `parsers.times.iso` spells it."""


@dataclass(frozen=True)
class Equals:
    """The whole value of a field that is not text, or one item of a list, is `value`."""

    field: str
    value: Value


@dataclass(frozen=True)
class OneOf:
    """The same as `AnyOf` with an `Equals` for each value, and far cheaper to build and to plan for hundreds."""

    field: str
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Phrase:
    """A text field holds these words in a row. With no field, any text or keyword field does."""

    field: str | None
    text: str


@dataclass(frozen=True)
class Wildcard:
    """`*` and `?` match against a keyword's whole value, or against one word of a text field or of any field."""

    field: str | None
    pattern: str
    """A backslash makes the next character plain. Case counts for a keyword, and not for a word."""
    any_case: bool = False
    """For a keyword too, `A` to `Z` match `a` to `z`."""

    @property
    def regex(self) -> re.Pattern[str]:
        """What it matches in a keyword."""
        return wildcard_regex(self.pattern, re.IGNORECASE | re.ASCII if self.any_case else 0)

    @property
    def is_on_words(self) -> bool:
        return self.field is None or field_type(self.field) == "text"


@dataclass(frozen=True)
class Range:
    """A value of the field lies between two bounds. A bound of None leaves that end open."""

    field: str
    low: Value | None = None
    high: Value | None = None
    include_low: bool = True
    include_high: bool = True


@dataclass(frozen=True)
class Exists:
    """The field has a value."""

    field: str


@dataclass(frozen=True)
class Not:
    """The condition does not hold."""

    condition: "Condition"


@dataclass(frozen=True)
class AllOf:
    """Every condition holds. With no conditions, everything matches."""

    conditions: tuple["Condition", ...] = ()


@dataclass(frozen=True)
class AnyOf:
    """At least one condition holds. With no conditions, nothing matches."""

    conditions: tuple["Condition", ...] = ()


Condition = Equals | OneOf | Phrase | Wildcard | Range | Exists | Not | AllOf | AnyOf


@dataclass(frozen=True)
class Query:
    """Asks for the documents of these datasets that meet the condition."""

    datasets: tuple[str, ...]
    condition: Condition

    def narrowed(self, condition: Condition) -> "Query":
        return Query(self.datasets, AllOf((self.condition, condition)))


@dataclass(frozen=True)
class Every:
    """Groups documents into buckets of time, counted from 1970. A bucket's key is its start in milliseconds."""

    interval_ms: int
    field: str = "@timestamp"


Grouping = str | Every | OneOf
"""A field, buckets of time, or some thousands of the values of a keyword that may have millions."""


class Metric(NamedTuple):
    """A figure over the values that a number or a date has in one group."""

    function: Literal["min", "max", "sum"]
    field: str


FIRST, LAST = Metric("min", "@timestamp"), Metric("max", "@timestamp")


class Bucket(NamedTuple):
    """One group of documents, as `Store.aggregate` counts it."""

    key: tuple[Any, ...]
    """A value for each grouping, or None where the documents lack the field."""
    documents: int
    metrics: tuple[Any, ...]
    """A value for each metric. A date is in milliseconds. With no values a sum is 0, and the others are None."""


def field_type(name: str) -> FieldType | None:
    """The type that `name` is searched as. `.keyword` after a text field other than `message` is its whole value."""
    if field := field_named(name):
        return field.type
    text = field_named(name.removesuffix(".keyword"))
    return "keyword" if text and text.type == "text" and text.name != "message" else None


def has_whole_value(keyword: str) -> bool:
    """Whether it is short enough to be found by anything but its words."""
    return len(keyword) * 2 <= MAX_KEYWORD_LENGTH or len(keyword.encode("utf-16-le")) // 2 <= MAX_KEYWORD_LENGTH


@lru_cache(64)
def wildcard_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """What `Wildcard.pattern` matches. `fnmatch` builds it so that many stars cannot make it slow."""
    plain = re.sub(r"\\(.)|(\[)", lambda match: _plain(match[1] or match[2]), pattern, flags=re.DOTALL)
    return re.compile(fnmatch.translate(plain), flags)


def _plain(character: str) -> str:
    return f"[{character}]" if character in "*?[" else character


def gather_values(conditions: Iterable[Condition]) -> tuple[dict[str, list[Value]], list[Condition]]:
    """The values of all `Equals` by field, and the other conditions. A store tests a set of values in one step."""
    values: dict[str, list[Value]] = {}
    others: list[Condition] = []
    for condition in conditions:
        if isinstance(condition, Equals):
            values.setdefault(condition.field, []).append(condition.value)
        else:
            others.append(condition)
    return values, others
