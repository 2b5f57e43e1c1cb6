"""Carries out a plan in one partition."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import orjson

from logpipe.parsers.base import Fields
from logpipe.parsers.times import MINUTE_MS, iso
from logpipe.stores.base import order_of
from logpipe.stores.embedded.matching import matcher
from logpipe.stores.embedded.partition import LAST_SERIAL, SERIAL_BITS, Partition, as_json, first_key
from logpipe.stores.embedded.planning import ALL_DOCUMENTS, EVERYTHING, Plan, byte_filter
from logpipe.stores.lookups import batched
from logpipe.stores.window import milliseconds

_LAST_MS = (1 << 63 - SERIAL_BITS) * MINUTE_MS - 1
_FIRST_PAGE_ROWS = 125
_PAGE_ROWS = 500
_SPAN_BITS = 10
"""The keys for a list of jobs come as one row for each 2**10 minutes, or 17 hours."""


class TimeMarker(dict[str, Any]):
    """Stands among a partition's matches, and says that those still to come are older.

    Merging needs the next item of every partition. Without markers, one that has no match would be read to its end.
    """


class PartitionReader:
    """Finds the matches of a plan in one partition. An object is valid for one transaction."""

    def __init__(self, connection: sqlite3.Connection, partition: Partition, plan: Plan) -> None:
        self.month = partition.month if partition.is_monthly else ""
        self._connection = connection
        self._table, self._index = partition.tables
        self._plan = plan
        self._low, self._high = _time_bounds(plan)
        self._matches = matcher(plan.rest)
        tests = byte_filter(plan.rest)
        self._wanted = f"time_ms BETWEEN ? AND ? AND {tests.sql}"
        self._wanted_values = (self._low, self._high, *tests.values)

    def search(self, limit: int | None) -> Iterator[Fields]:
        """Yield matches and markers, newest first. What follows the first `limit` matches is incomplete."""
        most = limit if limit is not None and self._plan.rest == EVERYTHING else -1
        # CROSS JOIN keeps the keys' order, which is nearly the right one, so most rows past the limit are not copied.
        sql = f"SELECT body {self._from_page()} ORDER BY time_ms DESC, log_offset DESC, found.id DESC LIMIT ?"
        for keys in self._pages(min(limit or _PAGE_ROWS, _PAGE_ROWS)):
            yield from self._decoded(self._connection.execute(sql, (as_json(keys), *self._wanted_values, most)))
            yield _marker_after(keys)

    def select(self) -> Iterator[Fields]:
        """As `search`, and faster for many small documents. It decodes whole pages, and so needs more memory."""
        for keys in self._pages(_FIRST_PAGE_ROWS):
            yield from sorted(self._documents(keys), key=order_of, reverse=True)
            yield _marker_after(keys)

    def gather(self) -> Iterator[Fields]:
        """The matches of `select`, in any order."""
        for keys in self._pages(_PAGE_ROWS):
            yield from self._documents(keys)

    def scan(self) -> Iterator[Fields]:
        return self._decoded(self._rows("body"))

    def count(self) -> int:
        if self._plan.rest != EVERYTHING:
            return sum(1 for _ in self.scan())
        if self._low % MINUTE_MS or (self._high + 1) % MINUTE_MS:
            return int(self._rows("count(*)").fetchone()[0])
        # For whole minutes the keys decide, and the index is far smaller than the table.
        candidates, values = self._candidates(self._plan.matches or [ALL_DOCUMENTS])
        return int(self._connection.execute(f"SELECT count(*) FROM ({candidates})", values).fetchone()[0])

    def _decoded(self, rows: sqlite3.Cursor) -> Iterator[Fields]:
        return self._matching(map(orjson.loads, map(itemgetter(0), rows)))

    def _matching(self, documents: Iterable[Fields]) -> Iterator[Fields]:
        return iter(documents) if self._plan.rest == EVERYTHING else filter(self._matches, documents)

    def _documents(self, keys: list[int]) -> Iterator[Fields]:
        """Many bodies come as one row. SQLite then works without Python's global lock, and other threads can run."""
        sql = f"SELECT CAST(group_concat(body) AS BLOB) {self._from_page()}"
        for page in map(as_json, batched(keys, _PAGE_ROWS)):
            (bodies,) = self._connection.execute(sql, (page, *self._wanted_values)).fetchone()
            yield from self._matching(orjson.loads(b"[%b]" % (bodies or b"")))

    def _from_page(self) -> str:
        found = f"{self._table} AS found ON found.key = page.value"
        return f"FROM json_each(?) AS page CROSS JOIN {found} WHERE {self._wanted}"

    def _rows(self, column: str) -> sqlite3.Cursor:
        candidates, values = self._candidates(self._plan.matches)
        keys = f"key IN ({candidates})" if self._plan.matches else "key BETWEEN ? AND ?"
        sql = f"SELECT {column} FROM {self._table} WHERE {keys} AND {self._wanted}"
        return self._connection.execute(sql, (*values, *self._wanted_values))

    def _candidates(self, matches: Sequence[str]) -> tuple[str, tuple[str | int, ...]]:
        """SQL and its values for the keys that `matches` find, from the plan's first minute to its last."""
        keys = (first_key(self._low), first_key(self._high) | LAST_SERIAL)
        index = self._index
        if not matches:
            return f"SELECT key FROM {self._table} WHERE key BETWEEN ? AND ?", keys
        if len(matches) == 1:
            sql = f"SELECT rowid AS key FROM {index} WHERE {index} MATCH ? AND rowid BETWEEN ? AND ?"
            return sql, (matches[0], *keys)
        sql = f"""SELECT hit.rowid AS key FROM json_each(?) AS wanted CROSS JOIN {index} AS hit
            WHERE {index} MATCH wanted.value AND hit.rowid BETWEEN ? AND ?"""
        return sql, (as_json(matches), *keys)

    def _pages(self, size: int) -> Iterator[list[int]]:
        """Candidates' keys, newest page first. A page holds whole minutes, so that it can be sorted by itself."""
        sql, values = self._candidates(self._plan.matches)
        if len(self._plan.matches) > 1:
            span = f"key >> {SERIAL_BITS + _SPAN_BITS}"
            sql = f"SELECT json_group_array(key) FROM ({sql}) GROUP BY {span} ORDER BY {span} DESC"
            spans = (sorted(orjson.loads(keys), reverse=True) for (keys,) in self._connection.execute(sql, values))
            return _in_whole_minutes(chain.from_iterable(spans), size)
        return _in_whole_minutes(map(itemgetter(0), self._connection.execute(f"{sql} ORDER BY 1 DESC", values)), size)


def _marker_after(page: list[int]) -> TimeMarker:
    return TimeMarker({"@timestamp": iso((page[-1] >> SERIAL_BITS) * MINUTE_MS)})


def _in_whole_minutes(keys: Iterable[int], size: int) -> Iterator[list[int]]:
    """The first page has about that size, and later ones grow."""
    page: list[int] = []
    for _, minute in groupby(keys, lambda key: key >> SERIAL_BITS):
        page.extend(minute)
        if len(page) >= size:
            yield page
            page, size = [], min(size * 4, _PAGE_ROWS)
    if page:
        yield page


def _time_bounds(plan: Plan) -> tuple[int, int]:
    """The first and the last millisecond that can match."""
    lows = [milliseconds(str(bound.low)) + (not bound.include_low) for bound in plan.times if bound.low is not None]
    highs = [milliseconds(str(bound.high)) - (not bound.include_high) for bound in plan.times if bound.high is not None]
    return max([0, *lows]), min([_LAST_MS, *highs])
