"""Carries out a plan in one partition."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from heapq import nlargest
from itertools import repeat
from operator import itemgetter
from typing import Any

import orjson

from logpipe.parsers.base import Fields
from logpipe.parsers.times import END_MS, MINUTE_MS
from logpipe.schema import field_named
from logpipe.stores.base import ORDER_FIELDS, start_of_month
from logpipe.stores.embedded import blocks
from logpipe.stores.embedded.blocks import SLOT_BITS, SLOTS, Block, flags_of, mask_at, mask_of, slots_of
from logpipe.stores.embedded.filtering import column_filter, needs_bodies
from logpipe.stores.embedded.matching import matcher
from logpipe.stores.embedded.partition import LAST_SERIAL, SERIAL_BITS, Partition, as_json, by_block, first_key
from logpipe.stores.embedded.planning import EVERYTHING, Plan, byte_filter
from logpipe.stores.embedded.terms import ALL_DOCUMENTS
from logpipe.stores.lookups import batched
from logpipe.stores.months import OTHER
from logpipe.stores.query import AllOf
from logpipe.stores.window import milliseconds

_MOST_KEYS = 2**17
_LOOSE_AT_ONCE = 500
_FEWEST_FROM_COLUMNS = 12
"""For fewer documents of a block, it is faster to unpack their pages."""
_BYTES_OF_SOME_FIELDS = 300
_BLOCKS_KEPT = 16
_LONGEST_MONTH_MS = 31 * 24 * 60 * MINUTE_MS

Loader = Callable[[Sequence[int]], Iterator[tuple[int, Fields]]]
"""Gives the documents of those keys that are matches, in any order, each after about its size in bytes."""


class Hits(ABC):
    """Some of a partition's matches, which are kept together."""

    load: Loader

    @abstractmethod
    def keys(self, newest: int | None = None) -> list[int]:
        """At least the keys of so many of the newest matches, for `load`."""

    def documents(self) -> Iterator[Fields]:
        return map(itemgetter(1), self.load(self.keys()))

    def count(self) -> int:
        return sum(1 for _ in self.documents())

    def counts_every(self, interval_ms: int) -> Mapping[int, int]:
        """The matches in each bucket of time, by its start."""
        return Counter([time_ms - time_ms % interval_ms for time_ms in self.values(blocks.TIME)])

    def values(self, field: str) -> list[Any]:
        """What each match has for a field, or for `blocks.TIME`, as a column has it."""
        documents = self._documents
        column = blocks.column_of(documents, field) if documents else blocks.Column([], None)
        return list(column.spread(column.values))

    @cached_property
    def _documents(self) -> list[Fields]:
        return list(self.documents())


class _LooseHits(Hits):
    """Loose documents that may match. They are tested as they are loaded."""

    def __init__(self, load: Loader, keys: list[int]) -> None:
        self.load = load
        self._keys = keys

    def keys(self, newest: int | None = None) -> list[int]:
        return self._keys


class _PackedHits(Hits):
    """The matches in one block."""

    def __init__(self, load: Loader, block: Block, mask: int, keys: list[int] | None) -> None:
        self.load = load
        self._block = block
        self._mask = mask
        self._keys = keys

    def keys(self, newest: int | None = None) -> list[int]:
        is_wanted_whole = not newest or self.count() <= newest
        if self._keys is not None and is_wanted_whole:
            return self._keys
        first, times = self._block.number << SLOT_BITS, self._block.times
        slots = self._newest_slots(newest) if newest and not is_wanted_whole else slots_of(self._mask)
        return [times[slot] // MINUTE_MS << SERIAL_BITS | first + slot for slot in slots]

    def count(self) -> int:
        return self._mask.bit_count()

    def counts_every(self, interval_ms: int) -> Mapping[int, int]:
        """A block that lies within one bucket is not unpacked."""
        start_ms = self._block.first_ms - self._block.first_ms % interval_ms
        is_in_one = self._block.last_ms < start_ms + interval_ms
        return {start_ms: self.count()} if is_in_one else super().counts_every(interval_ms)

    def values(self, field: str) -> list[Any]:
        return super().values(field) if field == blocks.ONLY_IN_BODIES else self._block.column(field).at(self._mask)

    def _newest_slots(self, newest: int) -> list[int]:
        """A listing has all its rows at one time, so the offsets count too. Ties are all kept."""
        times = self.values(blocks.TIME)
        oldest = sorted(times)[-newest]
        slots = [slot for slot, time_ms in zip(slots_of(self._mask), times, strict=True) if time_ms >= oldest]
        if len(slots) <= 2 * newest:
            return slots
        offsets = (-float("inf") if offset is None else offset for offset in self.values("log.offset"))
        orders = list(zip(times, offsets, strict=True))
        last = nlargest(newest, orders)[-1]
        return [slot for slot, order in zip(slots_of(self._mask), orders, strict=True) if order >= last]


Steps = Iterator[Hits | int]
"""Matches, roughly newest first. A number among them says that none of those to come is after that minute."""


class PartitionReader:
    """Finds the matches of a plan in one partition. An object is valid for one transaction."""

    def __init__(self, partition: Partition, plan: Plan, fields: Sequence[str] | None = None) -> None:
        """With `fields`, a document may lack the others."""
        self._partition = partition
        self._block = lru_cache(_BLOCKS_KEPT)(partition.block)
        has_columns = fields is not None and blocks.ONLY_IN_BODIES not in fields and all(map(field_named, fields))
        self._from_columns = {*ORDER_FIELDS, *(fields or ())} if has_columns else None
        self._connection = partition.connection
        self._plan = plan
        self._low, self._high = _time_bounds(plan)
        self.last_minute = self._high // MINUTE_MS
        """No match is after this one."""
        if partition.is_monthly:
            end_ms = milliseconds(start_of_month(partition.month)) + _LONGEST_MONTH_MS
            self.last_minute = min(self.last_minute, end_ms // MINUTE_MS)

    def streams(self, expected: int | None = None) -> list[Steps]:
        """Together they give every match once. The caller expects to need about so many."""
        size = min(4 * expected, _MOST_KEYS) if expected else _MOST_KEYS
        if matches := self._plan.matches:
            return [self._among(self._pages(*self._keys_of(matches), size if len(matches) == 1 else _MOST_KEYS))]
        if (ids := self._plan.ids) and self._partition.month != OTHER:  # there, an id is kept with its month
            keys = sorted(self._partition.keys_of(ids).values(), reverse=True)
            return [self._among(batched(keys, _MOST_KEYS))]
        return [self._all_loose(size), self._all_blocks()]

    def hits(self) -> Iterator[Hits]:
        return (step for steps in self.streams() for step in steps if isinstance(step, Hits))

    def count(self) -> int:
        if self._plan.rest != EVERYTHING or self._low % MINUTE_MS or (self._high + 1) % MINUTE_MS:
            return sum(hits.count() for hits in self.hits())
        # For whole minutes the keys decide.
        keys, values = self._keys_of(self._plan.matches or [ALL_DOCUMENTS])
        bounds = first_key(self._low), first_key(self._high) | LAST_SERIAL
        return int(self._connection.execute(f"SELECT count(*) FROM ({keys})", (*values, *bounds)).fetchone()[0])

    def _all_loose(self, size: int) -> Steps:
        for keys in self._pages(f"SELECT key FROM {self._partition.loose} WHERE key BETWEEN ? AND ?", (), size):
            yield from self._loose_hits(keys)
            yield keys[-1] >> SERIAL_BITS

    def _all_blocks(self) -> Steps:
        for block in self._partition.blocks_between(self._low, self._high):
            yield min(block.last_ms, self._high) // MINUTE_MS
            if mask := self._narrowed(block, block.filled):
                yield _PackedHits(self._load_packed, block, mask, None)

    def _among(self, pages: Iterable[list[int]]) -> Steps:
        for keys in pages:
            loose = []
            for number, own in by_block(keys).items():
                block, found = self._block(number), mask_at(own)
                packed = found & block.filled if block else 0
                if packed != found:
                    flags = flags_of(packed)
                    loose += [key for key in own if not flags[key & SLOTS - 1]]
                if block and (mask := self._narrowed(block, packed)):
                    yield _PackedHits(self._load_packed, block, mask, own if mask == found else None)
            yield from self._loose_hits(loose)
            yield keys[-1] >> SERIAL_BITS

    def _keys_of(self, matches: Sequence[str]) -> tuple[str, tuple[str]]:
        """SQL for the keys that `matches` find, and its values but for the lowest and the highest key."""
        index = self._partition.index
        if len(matches) == 1:
            return f"SELECT rowid AS key FROM {index} WHERE {index} MATCH ? AND rowid BETWEEN ? AND ?", (matches[0],)
        sql = f"""SELECT hit.rowid AS key FROM json_each(?) AS wanted CROSS JOIN {index} AS hit
            WHERE {index} MATCH wanted.value AND hit.rowid BETWEEN ? AND ?"""
        return sql, (as_json(matches),)

    def _pages(self, keys: str, values: tuple[str, ...], size: int) -> Iterator[list[int]]:
        """The keys that this SQL finds, newest first, in pages that grow. A page comes as one row, which is faster."""
        sql = f"SELECT json_group_array(key) FROM ({keys} ORDER BY 1 DESC LIMIT ?)"
        low, high = first_key(self._low), first_key(self._high) | LAST_SERIAL
        while page := orjson.loads(self._connection.execute(sql, (*values, low, high, size)).fetchone()[0]):
            page.sort(reverse=True)
            yield page
            if len(page) < size:
                return
            high, size = page[-1] - 1, min(8 * size, _MOST_KEYS)

    def _narrowed(self, block: Block, mask: int) -> int:
        low, high = self._low, self._high
        if mask and (block.first_ms < low or block.last_ms > high):
            mask &= mask_of([time_ms is not None and low <= time_ms <= high for time_ms in block.times])
        by_columns, by_bodies = self._filters
        mask = by_columns(block, mask)
        if mask and by_bodies:
            bodies = self._partition.packed_bodies(block.number << SLOT_BITS | slot for slot in slots_of(mask))
            return mask_at(serial for serial, body in bodies if by_bodies(orjson.loads(body)))
        return mask

    @cached_property
    def _filters(self) -> tuple[Callable[[Block, int], int], Callable[[Fields], bool] | None]:
        parts = self._plan.rest.conditions
        of_bodies = tuple(filter(needs_bodies, parts))
        of_columns = tuple(part for part in parts if not needs_bodies(part))
        return column_filter(AllOf(of_columns)), matcher(AllOf(of_bodies)) if of_bodies else None

    def _load_packed(self, keys: Sequence[int]) -> Iterator[tuple[int, Fields]]:
        whole = []
        for number, own in by_block(keys).items():
            block = self._block(number) if self._from_columns and len(own) >= _FEWEST_FROM_COLUMNS else None
            if self._from_columns and block and block.has("event.id"):
                yield from zip(repeat(_BYTES_OF_SOME_FIELDS), block.fields_at(own, self._from_columns))
            else:
                whole += own
        yield from ((len(body), orjson.loads(body)) for _, body in self._partition.packed_bodies(whole))

    def _loose_hits(self, keys: list[int]) -> Iterator[Hits]:
        return (_LooseHits(self._load_loose, some) for some in batched(keys, _LOOSE_AT_ONCE))

    def _load_loose(self, keys: Sequence[int]) -> Iterator[tuple[int, Fields]]:
        tests = byte_filter(self._plan.rest)
        sql = f"""SELECT body FROM json_each(?) AS page CROSS JOIN {self._partition.loose} AS found
            ON found.key = page.value WHERE time_ms BETWEEN ? AND ? AND {tests.sql}"""
        rows = self._connection.execute(sql, (as_json(keys), self._low, self._high, *tests.values))
        matches = matcher(self._plan.rest)
        return ((len(body), document) for (body,) in rows if matches(document := orjson.loads(body)))


def _time_bounds(plan: Plan) -> tuple[int, int]:
    """The first and the last millisecond that can match."""
    lows = [milliseconds(str(bound.low)) + (not bound.include_low) for bound in plan.times if bound.low is not None]
    highs = [milliseconds(str(bound.high)) - (not bound.include_high) for bound in plan.times if bound.high is not None]
    return max([0, *lows]), min([END_MS - 1, *highs])
