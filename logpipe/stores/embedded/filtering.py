"""Decides from a block's columns which of its documents meet a condition. Each distinct value is tested once."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from logpipe.stores.embedded.blocks import ONLY_IN_BODIES, Block, mask_at, mask_of, slots_of
from logpipe.stores.embedded.matching import FieldCondition, gathered, stored_name, value_test
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Not, OneOf, Range

ColumnFilter = Callable[[Block, int], int]
"""Takes a block and a mask, and returns the part of the mask that matches."""


def needs_bodies(condition: Condition) -> bool:
    match condition:
        case AllOf(parts) | AnyOf(parts):
            return any(map(needs_bodies, parts))
        case Not(inner):
            return needs_bodies(inner)
        case _:
            return condition.field in (None, ONLY_IN_BODIES)


def column_filter(condition: Condition) -> ColumnFilter:
    """For a condition that needs no bodies."""
    match condition:
        case AllOf(parts):
            return _all_of(list(map(column_filter, parts)))
        case AnyOf(parts):
            return _opposite(_all_of([_opposite(column_filter(part)) for part in gathered(parts)]))
        case Not(inner):
            return _opposite(column_filter(inner))
        case _:
            return _of_one_field(condition)


def _all_of(parts: list[ColumnFilter]) -> ColumnFilter:
    def narrowed(block: Block, mask: int) -> int:
        for part in parts:
            mask = mask and part(block, mask)
        return mask

    return narrowed


def _opposite(inner: ColumnFilter) -> ColumnFilter:
    return lambda block, mask: mask ^ inner(block, mask)


def _of_one_field(condition: FieldCondition) -> ColumnFilter:
    name = stored_name(str(condition.field))
    passes, has_none = lru_cache(4096)(value_test(condition)), _quick_look(condition)

    def narrowed(block: Block, mask: int) -> int:
        values, codes = block.column(name)
        if codes is not None:
            return mask & mask_of(codes.translate(bytes(map(passes, values)).ljust(256, b"\0")))
        if has_none(values):
            return 0
        return mask_at(slot for slot in slots_of(mask) if passes(values[slot]))

    return narrowed


def _quick_look(condition: FieldCondition) -> Callable[[list[Any]], bool]:
    """A test that can tell of a whole column that none of its values matches."""
    match condition:
        case Equals(field, value):
            return _quick_look(OneOf(field, (value,)))
        case OneOf(_, values):
            wanted = frozenset(values)
            return lambda column: wanted.isdisjoint(column) and tuple not in set(map(type, column))
        case Range(_, low, high):
            return lambda column: _is_outside([value for value in column if value is not None], low, high)
        case _:
            return lambda column: False


def _is_outside(values: list[Any], low: Any, high: Any) -> bool:
    with suppress(TypeError):  # lists, or values of the wrong type
        return bool((low is not None and max(values) < low) or (high is not None and min(values) > high))
    return False
