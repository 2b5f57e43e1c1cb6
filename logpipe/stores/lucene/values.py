"""Turns one value or range, as typed, into a condition that suits its field's type."""

import math
import re
from dataclasses import dataclass
from datetime import tzinfo
from itertools import product

from logpipe.parsers.times import END_MS, iso
from logpipe.stores import words
from logpipe.stores.lucene import moments
from logpipe.stores.lucene.tokens import ESCAPE, Token, error_at, quoted
from logpipe.stores.query import (
    AllOf,
    AnyOf,
    Condition,
    Equals,
    Exists,
    Phrase,
    Range,
    Value,
    Wildcard,
    field_type,
)

# A server compiles a pattern to an automaton, and refuses one that grows too large. Each ? after a * doubles it.
MAX_PATTERN_LENGTH = 200
MAX_MARKS_AFTER_STAR = 6
MAX_LENGTH_WITH_MARKS = 40
_MAX_UNSURE_MARKS = 4

_UNSURE_MARK = re.compile(r"((?<=[*?])[.:',;]|[.:',;](?=[*?]))")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_EXPECTED = {"long": "a whole number", "double": "a number", "boolean": "true or false"}


@dataclass(frozen=True)
class Bound:
    """One end of a range, as it was typed."""

    token: Token
    included: bool


@dataclass(frozen=True)
class ValueReader:
    """Makes conditions of typed values. It knows the zone and the present time, which dates need."""

    zone: tzinfo
    now_ms: int

    def term(self, field: str | None, token: Token) -> Condition:
        if is_star(token):
            return Exists(field) if field else AllOf()
        kind = field_type(field) if field else "text"
        if field is None or kind == "text":
            return _word_pattern(field, token) if _is_pattern(token) else _phrase(field, token)
        if kind == "date":
            period = self._period(field, token)
            return time_range(field, period.start_ms, period.end_ms)
        if kind == "keyword" and _is_pattern(token):
            return Wildcard(field, token.text)
        return Equals(field, _typed(field, token))

    def range(self, field: str, low: Bound | None, high: Bound | None, column: int) -> Condition:
        kind = field_type(field)
        if kind in ("text", "boolean"):
            raise error_at(column, f"{field} is a {kind} field, which has no ranges; quote a value that has < or >")
        low, high = (bound if bound and not is_star(bound.token) else None for bound in (low, high))
        if kind == "date":
            start = self._edge(field, low, after=not low.included) if low else None
            return time_range(field, start, self._edge(field, high, after=high.included) if high else None)
        return Range(
            field,
            _typed(field, low.token) if low else None,
            _typed(field, high.token) if high else None,
            include_low=low is None or low.included,
            include_high=high is None or high.included,
        )

    def _edge(self, field: str, bound: Bound, after: bool) -> int:
        """As a bound, a day is in or out as a whole, and a time is one instant."""
        period = self._period(field, bound.token)
        if not after:
            return period.start_ms
        return period.end_ms if period.is_day else period.start_ms + 1

    def _period(self, field: str, token: Token) -> moments.Period:
        period = moments.period(token.plain, self.zone, self.now_ms)
        if period is None:
            raise error_at(token.column, f"{field} takes a date like {moments.FORMS}, not {quoted(token.plain)}")
        return period


def is_star(token: Token) -> bool:
    return token.kind == "word" and not token.text.strip("*")


def time_range(field: str, start_ms: int | None, end_ms: int | None) -> Condition:
    """From `start_ms` to just before `end_ms`. Either may lie outside the times that can be stored."""
    if start_ms is not None and start_ms >= END_MS:
        return AnyOf()
    low = None if start_ms is None else iso(max(start_ms, 0))
    high = None if end_ms is None or end_ms >= END_MS else iso(max(end_ms, 0))
    return Range(field, low, high, include_high=False)


def _typed(field: str, token: Token) -> Value:
    text = token.plain
    match kind := field_type(field):
        case "keyword":
            return text
        case "long" if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
            return int(text)
        case "double" if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text) or 0.0  # to a server, -0.0 is less than 0.0
        case "boolean" if text.lower() in ("true", "false"):
            return text.lower() == "true"
    raise error_at(token.column, f"{field} takes {_EXPECTED[str(kind)]}, not {quoted(text)}")


def _is_pattern(token: Token) -> bool:
    """Raises for one that is beyond the limits."""
    shape = ESCAPE.sub("x", token.text)
    if token.kind != "word" or not re.search("[*?]", shape):
        return False
    if len(shape) > MAX_PATTERN_LENGTH:
        raise error_at(token.column, f"a pattern may have {MAX_PATTERN_LENGTH} characters")
    tail = shape.partition("*")[2]
    if tail.count("?") > (MAX_MARKS_AFTER_STAR if len(tail) <= MAX_LENGTH_WITH_MARKS else 0):
        raise error_at(
            token.column,
            f"with ? after *, a pattern may go on for {MAX_LENGTH_WITH_MARKS} characters, "
            f"of which {MAX_MARKS_AFTER_STAR} may be ?; use * in their place",
        )
    return True


def _phrase(field: str | None, token: Token) -> Condition:
    if not words.split(token.plain):
        raise _no_words(token)
    return Phrase(field, token.plain)


def _no_words(token: Token) -> Exception:
    return error_at(token.column, f"{quoted(token.plain)} holds no word, and punctuation is not searched in text")


def _word_pattern(field: str | None, token: Token) -> Condition:
    """A pattern such as `ce01.north*` spans several words, and each of them has to be there.

    Whether the dot of `ce*.north` ends a word depends on what the star stands for, so both are tried.
    """
    pattern = ESCAPE.sub(lambda escape: " " if escape[1] in "*?" else escape[1], token.text)
    pieces = _UNSURE_MARK.split(pattern)
    if len(pieces) // 2 > _MAX_UNSURE_MARKS:
        raise error_at(token.column, "this pattern is too vague for text: use it on a keyword field, or shorten it")
    choices = [(piece, " ") if position % 2 else (piece,) for position, piece in enumerate(pieces)]
    readings = dict.fromkeys(_pattern_words(field, "".join(reading)) for reading in product(*choices))
    options = [parts[0] if len(parts) == 1 else AllOf(parts) for parts in readings if parts]
    if not options:
        raise _no_words(token)
    return options[0] if len(options) == 1 else AnyOf(tuple(options))


def _pattern_words(field: str | None, pattern: str) -> tuple[Condition, ...]:
    as_letters = re.sub("[*?]", "x", _UNSURE_MARK.sub("x", pattern))
    found = [pattern[start:end] for start, end in words.spans(as_letters)]
    return tuple(
        Wildcard(field, word) if re.search("[*?]", word) else Phrase(field, word) for word in found if word.strip("*")
    )
