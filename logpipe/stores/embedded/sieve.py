"""Tests on a document's bytes. They spare most documents that the index cannot rule out the cost of being decoded.

They rely on bodies being flat JSON with no spaces between its parts. What passes may still be no match.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import orjson

from logpipe.schema import field_named
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Not, OneOf, Range, Value, has_whole_value

_MAX_TESTS = 8
"""Each reads the whole body, so more would cost as much as decoding it."""


class Sieve(NamedTuple):
    sql: str
    values: list[bytes]


def sieve(condition: Condition) -> Sieve:
    """A condition on `body` that every match passes."""
    parts = condition.conditions if isinstance(condition, AllOf) else (condition,)
    tests = [test for part in parts for test in _tests(part)][:_MAX_TESTS]
    sql = " AND ".join("instr(body, ?)" if is_there else "NOT instr(body, ?)" for is_there, _ in tests)
    return Sieve(sql or "1", [text for _, text in tests])


def _tests(condition: Condition) -> Iterator[tuple[bool, bytes]]:
    """Bytes that are in every match, or else in none. `instr` is slow with bytes that start with a quote."""
    match condition:
        case Not(Equals(field, value)):
            yield from _absent(field, (value,))
        case Not(OneOf(field, values)):
            yield from _absent(field, values)
        case AllOf() | AnyOf() | Not():
            pass
        case Range(field, str(low), str(high)) if _is_single(field, "date"):
            yield True, _pair(field, _common_start(low, high))[1:-1]
        case _ if condition.field and field_named(condition.field):
            yield True, orjson.dumps(condition.field)[1:]


def _absent(field: str, values: tuple[Value, ...]) -> Iterator[tuple[bool, bytes]]:
    if _is_single(field, "keyword"):
        yield from ((False, _pair(field, each)) for each in values if isinstance(each, str) and has_whole_value(each))


def _is_single(name: str, kind: str) -> bool:
    field = field_named(name)
    return field is not None and field.type == kind and not field.many


def _common_start(one: str, other: str) -> str:
    return "".join(left for left, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _pair(field: str, value: str) -> bytes:
    return orjson.dumps({field: value})[1:-1]
