"""A condition as Query DSL. Users' text is only ever a value in it, and never goes to the server's own query parser."""

from collections.abc import Sequence
from typing import Any, assert_never

from logpipe.stores import words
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
    gather_values,
    has_whole_value,
)

_WORDS = "words"
"""The index templates copy every field of `WORD_FIELDS` to this one."""


def to_dsl(condition: Condition) -> dict[str, Any]:
    match condition:
        case AllOf(conditions):
            return {"bool": {"filter": [to_dsl(part) for part in conditions]}} if conditions else {"match_all": {}}
        case AnyOf(conditions):
            return _any_of(conditions)
        case Not(inner):
            return {"bool": {"must_not": [to_dsl(inner)]}}
        case Equals(field, value):
            return _one_of(field, [value])
        case OneOf(field, values):
            return _one_of(field, values)
        case Exists(field):
            return {"exists": {"field": field}}
        case Range():
            return _range(condition)
        case Phrase(field, text):
            return {"match_phrase": {field or _WORDS: text}}
        case Wildcard(field, pattern, any_case):
            value = words.lower(pattern) if condition.is_on_words else pattern
            return {"wildcard": {field or _WORDS: {"value": value, "case_insensitive": any_case}}}
        case _:
            assert_never(condition)


def _any_of(conditions: tuple[Condition, ...]) -> dict[str, Any]:
    if not conditions:
        return {"match_none": {}}
    values, others = gather_values(conditions)
    options = [*(_one_of(field, wanted) for field, wanted in values.items()), *map(to_dsl, others)]
    return {"bool": {"should": options, "minimum_should_match": 1}}


def _one_of(field: str, values: Sequence[Value]) -> dict[str, Any]:
    """A value that is too long matches nothing, and Elasticsearch would refuse the whole query for it."""
    possible = [value for value in values if not isinstance(value, str) or has_whole_value(value)]
    return {"term": {field: possible[0]}} if len(possible) == 1 else {"terms": {field: possible}}


def _range(bounds: Range) -> dict[str, Any]:
    ends = {"gte" if bounds.include_low else "gt": bounds.low, "lte" if bounds.include_high else "lt": bounds.high}
    given = {name: value for name, value in ends.items() if value is not None}
    return {"range": {bounds.field: given}} if given else to_dsl(Exists(bounds.field))
