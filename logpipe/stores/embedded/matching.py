"""Decides whether a document meets a condition, by the rules of a search server."""

import operator
from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, assert_never

from logpipe.parsers.base import Fields
from logpipe.schema import field_named
from logpipe.stores import words
from logpipe.stores.embedded.terms import word_values
from logpipe.stores.query import (
    AllOf,
    AnyOf,
    Condition,
    Equals,
    Exists,
    Not,
    OneOf,
    Phrase,
    Range,
    Value,
    Wildcard,
    field_type,
    gather_values,
    has_whole_value,
    wildcard_regex,
)

Matcher = Callable[[Fields], bool]
_Test = Callable[[Any], object]

_PYTHON_TYPES = {"long": (int, float), "double": (int, float), "boolean": (bool,)}


def matcher(condition: Condition) -> Matcher:
    match condition:
        case AllOf(conditions):
            return _joined([matcher(part) for part in conditions], decisive=False)
        case AnyOf(conditions):
            values, others = gather_values(conditions)
            return _joined([*starmap(_one_of, values.items()), *map(matcher, others)], decisive=True)
        case Not(inner):
            opposite = matcher(inner)
            return lambda document: not opposite(document)
        case Equals(field, value):
            return _one_of(field, [value])
        case OneOf(field, wanted):
            return _one_of(field, wanted)
        case Exists(field):
            return _some_value(field, lambda value: True)
        case Range():
            return _some_value(condition.field, _range_test(condition))
        case Phrase(field, text):
            return _some_value(field, _phrase_test(text))
        case Wildcard():
            return _some_value(condition.field, _wildcard_test(condition))
        case _:
            assert_never(condition)


def _joined(parts: list[Matcher], decisive: bool) -> Matcher:
    def matches(document: Fields) -> bool:
        for part in parts:  # three times as fast as `any` or `all` with a generator
            if part(document) is decisive:
                return decisive
        return not decisive

    return parts[0] if len(parts) == 1 else matches


def _one_of(field: str, values: Iterable[Value]) -> Matcher:
    return _some_value(field, frozenset(values).__contains__)


def _some_value(field: str | None, test: _Test) -> Matcher:
    """Whether any value that a server would index for `field` passes `test`."""
    if field is None:
        return lambda document: any(map(test, word_values(document)))
    kind = field_type(field)
    if kind is None:
        return lambda document: False
    key = field if field_named(field) else field.removesuffix(".keyword")
    types = _PYTHON_TYPES.get(kind, (str,))

    def passes(value: Any) -> bool:
        return type(value) in types and (kind != "keyword" or has_whole_value(value)) and bool(test(value))

    def matches(document: Fields) -> bool:
        value = document.get(key)
        return any(map(passes, value)) if isinstance(value, list) else passes(value)

    return matches


def _range_test(bounds: Range) -> _Test:
    low: Any = bounds.low
    high: Any = bounds.high
    above = operator.ge if bounds.include_low else operator.gt
    below = operator.le if bounds.include_high else operator.lt
    return lambda value: (low is None or above(value, low)) and (high is None or below(value, high))


def _phrase_test(text: str) -> _Test:
    wanted = words.split(text)
    if not wanted:
        return lambda value: False
    longest = max(wanted, key=len)
    run = f" {' '.join(wanted)} "
    # Splitting is slow, and most values can be ruled out without it.
    return lambda value: longest in words.lower(value) and run in f" {' '.join(words.split(value))} "


def _wildcard_test(wildcard: Wildcard) -> _Test:
    if not wildcard.is_on_words:
        return wildcard.regex.match
    pattern = words.lower(wildcard.pattern)
    whole, anywhere = wildcard_regex(pattern).match, wildcard_regex(f"*{pattern}*").match
    return lambda value: anywhere(words.lower(value)) and any(map(whole, words.split(value)))
