"""Decides whether a document meets a condition, by the rules of a search server."""

import operator
from collections.abc import Callable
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
    Wildcard,
    field_type,
    gather_values,
    has_whole_value,
    wildcard_regex,
)

Matcher = Callable[[Fields], bool]
FieldCondition = Equals | OneOf | Exists | Range | Phrase | Wildcard
_Test = Callable[[Any], object]

_PYTHON_TYPES = {"long": (int, float), "double": (int, float), "boolean": (bool,)}


def matcher(condition: Condition) -> Matcher:
    match condition:
        case AllOf(conditions):
            return _joined([matcher(part) for part in conditions], decisive=False)
        case AnyOf(conditions):
            return _joined([matcher(part) for part in gathered(conditions)], decisive=True)
        case Not(inner):
            opposite = matcher(inner)
            return lambda document: not opposite(document)
        case _ if condition.field is None:
            test = _test(condition)
            return lambda document: any(map(test, word_values(document)))
        case _:
            name, passes = stored_name(condition.field), value_test(condition)
            return lambda document: passes(document.get(name))


def gathered(alternatives: tuple[Condition, ...]) -> list[Condition]:
    """With one condition for all the values that a field may equal."""
    values, others = gather_values(alternatives)
    return [*(OneOf(field, tuple(wanted)) for field, wanted in values.items()), *others]


def stored_name(field: str) -> str:
    return field if field_named(field) else field.removesuffix(".keyword")


def _joined(parts: list[Matcher], decisive: bool) -> Matcher:
    def matches(document: Fields) -> bool:
        for part in parts:  # three times as fast as `any` or `all` with a generator
            if part(document) is decisive:
                return decisive
        return not decisive

    return parts[0] if len(parts) == 1 else matches


def value_test(condition: FieldCondition) -> Callable[[Any], bool]:
    """Whether what a document has in the condition's field gives a value that a server would index, and that fits."""
    kind, test = field_type(str(condition.field)), _test(condition)
    types = _PYTHON_TYPES.get(kind, (str,)) if kind else ()

    def passes(value: Any) -> bool:
        if type(value) in types:
            return (kind != "keyword" or has_whole_value(value)) and bool(test(value))
        return type(value) in (list, tuple) and any(passes(item) for item in value if type(item) in types)

    return passes


def _test(condition: FieldCondition) -> _Test:
    match condition:
        case Equals(_, value):
            return {value}.__contains__
        case OneOf(_, values):
            return frozenset(values).__contains__
        case Exists():
            return lambda value: True
        case Range():
            return _range_test(condition)
        case Phrase(_, text):
            return _phrase_test(text)
        case Wildcard():
            return _wildcard_test(condition)
        case _:
            assert_never(condition)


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
