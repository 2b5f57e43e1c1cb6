"""Splits a condition into what the indexes answer and what is left to test on each document that they find."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import orjson

from logpipe.schema import field_named
from logpipe.stores import words
from logpipe.stores.embedded import terms
from logpipe.stores.embedded.matching import matcher
from logpipe.stores.lookups import batched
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
    has_whole_value,
)

EVERYTHING = AllOf()
NOTHING = AnyOf()

_MAX_ALTERNATIVES = 500
"""The full-text index visits every alternative for each hit, so beyond this a scan is faster."""
_JOBS_AT_ONCE = 12

_PLAIN_START = re.compile(r"[^*?\\]*")

_MAX_BYTE_TESTS = 8
"""Each reads the whole body, so more would cost as much as decoding it."""


@dataclass(frozen=True)
class Plan:
    """Says how one dataset is searched: what to look up in the index, and the `rest` to test on each hit."""

    matches: tuple[str, ...]
    """FTS5 expressions, any of which makes a document a candidate. With none, every document is one."""
    times: tuple[Range, ...]
    """Bounds on `@timestamp`."""
    rest: AllOf

    @property
    def ids(self) -> list[str] | None:
        """The only values of `event.id` that can match, if it lists them."""
        for part in self.rest.conditions:
            if isinstance(part, Equals | OneOf) and part.field == "event.id":
                return list(map(str, part.values if isinstance(part, OneOf) else [part.value]))
        return None


class _Lookup(NamedTuple):
    """An expression for the full-text index that finds every match. Unless it is `exact`, it finds others too."""

    match: str | None
    exact: bool


_SCAN = _Lookup(None, exact=False)


def plan(condition: Condition, dataset: str) -> Plan | None:
    """How to search one dataset, or None if nothing in it can match."""
    condition = _within(condition, dataset)
    if condition == NOTHING:
        return None
    parts = list(condition.conditions if isinstance(condition, AllOf) else [condition])
    times = [part for part in parts if isinstance(part, Range) and part.field == "@timestamp"]
    parts = [part for part in parts if part not in times]
    for at, part in enumerate(parts):
        if of_jobs := _job_lookups(part):
            # Some jobs have few events, and testing those costs less than going through the hits of a common term.
            return Plan(of_jobs, tuple(times), AllOf((*parts[:at], *parts[at + 1 :])))
    lookups = list(map(_lookup, parts))
    match = " AND ".join(lookup.match for lookup in lookups if lookup.match)
    rest = (part for part, lookup in zip(parts, lookups, strict=True) if not lookup.exact)
    return Plan((match,) if match else (), tuple(times), AllOf(tuple(rest)))


def _job_lookups(condition: Condition) -> tuple[str, ...]:
    """Exact expressions for a few job ids each, if that is what the condition lists. No document is in two.

    Their hits have to be sorted before the first can be used, but a job has few.
    """
    if not isinstance(condition, OneOf) or condition.field != "job.id":
        return ()
    ids = {str(value) for value in condition.values}
    if any(len(id_) >= terms.TAGGED_LENGTH for id_ in ids):
        return ()
    tags = [_quoted(terms.tag(condition.field, id_)) for id_ in sorted(ids)]
    return tuple(map(" OR ".join, batched(tags, _JOBS_AT_ONCE)))


def _within(condition: Condition, dataset: str) -> Condition:
    """Settle the conditions on `event.dataset`, and flatten groups."""
    match condition:
        case AllOf(conditions):
            return _joined(AllOf, [_within(part, dataset) for part in conditions], decisive=NOTHING)
        case AnyOf(conditions):
            return _joined(AnyOf, [_within(part, dataset) for part in conditions], decisive=EVERYTHING)
        case Not(inner):
            inner = _within(inner, dataset)
            return NOTHING if inner == EVERYTHING else EVERYTHING if inner == NOTHING else Not(inner)
        case _ if condition.field == "event.dataset":
            return EVERYTHING if matcher(condition)({"event.dataset": dataset}) else NOTHING
        case _:
            return condition


def _joined(group: type[AllOf | AnyOf], parts: list[Condition], decisive: Condition) -> Condition:
    if decisive in parts:
        return decisive
    flat: list[Condition] = []
    for part in parts:
        flat.extend(part.conditions if isinstance(part, AllOf | AnyOf) and type(part) is group else [part])
    return flat[0] if len(flat) == 1 else group(tuple(flat))


def _lookup(condition: Condition) -> _Lookup:
    match condition:
        case AllOf(conditions):
            return _combined("AND", [_lookup(part) for part in conditions])
        case AnyOf(conditions) if len(conditions) <= _MAX_ALTERNATIVES:
            options = [_lookup(part) for part in conditions]
            return _combined("OR", options) if all(option.match for option in options) else _SCAN
        case OneOf(field, values):
            return _lookup(AnyOf(tuple(Equals(field, value) for value in values)))
        case Not(inner) if (opposite := _lookup(inner)).exact:
            return _Lookup(f"({terms.ALL_DOCUMENTS} NOT {opposite.match})", exact=True)
        case Equals(field, str(value)) if field in terms.TAGGED_FIELDS:
            return _Lookup(_quoted(terms.tag(field, value)), exact=len(value) < terms.TAGGED_LENGTH)
        case Exists(terms.HOLD_FIELD):
            return _Lookup(_quoted(terms.HOLD_TAG), exact=True)
        case Equals(field, str(text)) | Phrase(field, text) if _has_words(field) and (found := words.split(text)):
            return _Lookup(_quoted(" ".join(found)), exact=field is None)
        case Wildcard() if _has_words(condition.field):
            return _wildcard_lookup(condition)
        case _:
            return _SCAN


def _has_words(field: str | None) -> bool:
    return field is None or field.removesuffix(".keyword") in words.WORD_FIELDS


def _combined(operator: str, parts: list[_Lookup]) -> _Lookup:
    match = f" {operator} ".join(part.match for part in parts if part.match)
    return _Lookup(f"({match})", all(part.exact for part in parts)) if match else _SCAN


def _wildcard_lookup(wildcard: Wildcard) -> _Lookup:
    """Whatever matches has a word that starts as the first word before the first wildcard does."""
    start = _PLAIN_START.findall(wildcard.pattern)[0]
    found = words.split(start)
    if not found or not words.lower(start).startswith(found[0]):
        return _SCAN
    is_prefix = wildcard.field is None and words.lower(wildcard.pattern) == f"{found[0]}*"
    return _Lookup(f"{_quoted(found[0])}*", exact=is_prefix)


def _quoted(text: str) -> str:
    """Only words and tags come here, and they hold no quote, so nothing in them is FTS5 syntax."""
    return f'"{text}"'


class ByteFilter(NamedTuple):
    """An SQL condition on a loose document's bytes, with its values. It spares most misses from being decoded.

    It relies on bodies being flat JSON with no spaces between its parts. What passes may still be no match.
    """

    sql: str
    values: list[bytes]


def byte_filter(condition: AllOf) -> ByteFilter:
    """Make a filter that every match passes."""
    tests = [test for part in condition.conditions for test in _byte_tests(part)][:_MAX_BYTE_TESTS]
    sql = " AND ".join("instr(body, ?)" if is_there else "NOT instr(body, ?)" for is_there, _ in tests)
    return ByteFilter(sql or "1", [text for _, text in tests])


def _byte_tests(condition: Condition) -> Iterator[tuple[bool, bytes]]:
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
