"""The documents of one dataset and month, and a full-text index that holds no copy of their text.

A document's key starts with its minute. So the index gives its hits newest first, to the minute, with no sorting, and a
time range is a range of keys. The rest of the key is a serial number, which also names the document's block and slot.

A document is either in that block, or *loose*: a plain row of its own. Small writes are stored loose, and are packed
once there are enough of them. Packing changes neither a key nor the index. Format 1 had only loose documents.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

import orjson

from logpipe.errors import StoreBlockedError
from logpipe.parsers.times import HOUR_MS, MINUTE_MS
from logpipe.stores.base import Write
from logpipe.stores.embedded import blocks, hours, terms
from logpipe.stores.embedded.blocks import PAGE_BITS, PAGE_SLOTS, SLOT_BITS, SLOTS, Block, PackedBlock, PackedColumns
from logpipe.stores.embedded.packing import ReadyBlock
from logpipe.stores.lookups import batched
from logpipe.stores.months import OTHER

SERIAL_BITS = 31
LAST_SERIAL = (1 << SERIAL_BITS) - 1
MOST_LOOSE = 512

_ROWS_AT_ONCE = 500
_BYTES_FOR_A_SLOT = 4096
"""A larger loose document leaves some serial numbers unused, so that its block will fit into memory."""
_KEYS_LOOKED_AT = 50_000
_PAGES_OF_A_BLOCK = SLOTS // PAGE_SLOTS
_ALL = "SELECT number, dataset, month, 'blocks_' || number IN (SELECT name FROM sqlite_master) FROM partitions"


class Partition:
    """The tables of one dataset and month. An object is valid for one transaction.

    The names of its tables come from its number, and never from a caller's text.
    """

    def __init__(self, connection: sqlite3.Connection, number: int, dataset: str, month: str, has_blocks: bool) -> None:
        self.dataset = dataset
        self.month = month
        self.is_monthly = month not in ("", OTHER)
        self.connection = connection
        self.loose = f"documents_{number}"
        self.index = f"terms_{number}"
        self._number = number
        self._has_blocks = has_blocks
        self._blocks, self._pages, self._ids = f"blocks_{number}", f"pages_{number}", f"ids_{number}"

    @classmethod
    def all(cls, connection: sqlite3.Connection) -> list["Partition"]:
        return [cls(connection, *row) for row in connection.execute(f"{_ALL} ORDER BY month DESC, dataset")]

    @classmethod
    def find(cls, connection: sqlite3.Connection, dataset: str, month: str) -> "Partition | None":
        row = connection.execute(f"{_ALL} WHERE dataset = ? AND month = ?", (dataset, month)).fetchone()
        return cls(connection, *row) if row else None

    @classmethod
    def create(cls, connection: sqlite3.Connection, dataset: str, month: str) -> "Partition":
        added = connection.execute("INSERT INTO partitions (dataset, month) VALUES (?, ?)", (dataset, month))
        assert added.lastrowid is not None
        self = cls(connection, added.lastrowid, dataset, month, has_blocks=False)
        connection.execute(
            f"""CREATE TABLE {self.loose} (
                key INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, log_offset INTEGER,
                id TEXT NOT NULL UNIQUE, body BLOB NOT NULL
            )"""
        )
        connection.execute(
            f"""CREATE VIRTUAL TABLE {self.index}
            USING fts5(terms, content='', columnsize=0, tokenize="{terms.TOKENIZER}")"""
        )
        # Each batch adds a segment. Merging them 16 at a time, not 4, rewrites each term half as often.
        connection.executemany(
            f"INSERT INTO {self.index} ({self.index}, rank) VALUES (?, ?)", [("automerge", 16), ("crisismerge", 32)]
        )
        return self

    def drop(self) -> None:
        for table in (self.loose, self.index, self._blocks, self._pages, self._ids):
            self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute("DELETE FROM hours WHERE partition = ?", (self._number,))
        self.connection.execute("DELETE FROM partitions WHERE number = ?", (self._number,))

    def keys_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The keys of those that are stored."""
        found = " UNION ALL ".join(
            f"SELECT id, {table}.key AS key FROM (SELECT value FROM json_each(:ids)) CROSS JOIN {table} ON id = value"
            for table in self._tables_of_ids()
        )
        sql = f"SELECT json_group_object(id, key) FROM ({found})"
        keys: dict[str, int] = orjson.loads(self.connection.execute(sql, {"ids": as_json(ids)}).fetchone()[0])
        return keys

    def ids(self) -> list[str]:
        return [id for table in self._tables_of_ids() for (id,) in self.connection.execute(f"SELECT id FROM {table}")]

    def between(self, first_id: str, end_id: str, most: int) -> dict[str, int]:
        """Some of the ids from the first to just before the second, with their keys."""
        found = (f"SELECT id, key FROM {table} WHERE id >= :first AND id < :end" for table in self._tables_of_ids())
        sql = f"{' UNION ALL '.join(found)} LIMIT {most}"
        return dict(self.connection.execute(sql, {"first": first_id, "end": end_id}))

    def bodies(self, keys: Iterable[int]) -> dict[int, bytes]:
        keys = list(keys)
        sql = f"SELECT key, body FROM {self.loose} WHERE key IN (SELECT value FROM json_each(?))"
        loose: dict[int, bytes] = dict(self.connection.execute(sql, (as_json(keys),)))
        return loose | dict(self.packed_bodies(key for key in keys if key not in loose))

    def packed_bodies(self, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """Each of the keys, or serial numbers, with its body, in any order."""
        wanted = _grouped(keys, PAGE_BITS)
        sql = f"SELECT number, data FROM {self._pages} WHERE number IN (SELECT value FROM json_each(?))"
        for number, page in self.connection.execute(sql, (as_json(list(wanted)),)) if wanted else ():
            bodies = blocks.unpack_page(page)
            yield from [(key, bodies[key & PAGE_SLOTS - 1]) for key in wanted[number]]

    def block(self, number: int) -> Block | None:
        return next(self._blocks_where("number = ?", number), None)

    def blocks_between(self, low_ms: int, high_ms: int) -> Iterator[Block]:
        """The blocks that may have documents of that time, by their newest document, newest first."""
        return self._blocks_where("last_ms >= ? AND first_ms <= ? ORDER BY last_ms DESC", low_ms, high_ms)

    def add(self, ready: Sequence[ReadyBlock], loose: Sequence[Write]) -> None:
        """In few statements: each one has to win back Python's global lock from a thread that is busy parsing."""
        sql = "SELECT next_serial FROM partitions WHERE number = ?"
        (serial,) = self.connection.execute(sql, (self._number,)).fetchone()
        entries: dict[int, str] = {}
        if ready:
            serial = self._add_blocks(-(-serial // SLOTS), ready, entries)
        if loose:
            serial = self._add_loose(serial, loose, entries)
        if serial > LAST_SERIAL:
            raise StoreBlockedError(f"the embedded store has taken all the writes that it can for {self.dataset}")
        self.connection.execute("UPDATE partitions SET next_serial = ? WHERE number = ?", (serial, self._number))
        # Sorted, since FTS5 writes out a segment whenever a key is lower than the one before.
        sql = f"INSERT INTO {self.index} (rowid, terms) SELECT CAST(key AS INTEGER), value FROM json_each(?)"
        self.connection.execute(sql, (as_json({key: entries[key] for key in sorted(entries)}),))
        hours.mark(self.connection, self._number, _hours_of(entries), ())

    def remove(self, keys: Mapping[str, int]) -> None:
        """The index keeps no text, so it has to be told which terms go."""
        bodies = dict(sorted(self.bodies(keys.values()).items()))
        indexed = terms.of_columns(blocks.columns_of(list(map(orjson.loads, bodies.values()))))
        sql = f"INSERT INTO {self.index} ({self.index}, rowid, terms) VALUES ('delete', ?, ?)"
        self.connection.executemany(sql, zip(bodies, indexed, strict=True))
        packed = set(bodies) - {key for key, _, _ in self._take_loose(list(bodies))}
        if packed:
            self.connection.executemany(f"DELETE FROM {self._ids} WHERE id = ?", zip(keys))
        for number, own in by_block(packed).items():
            self._rewrite_block(number, dict.fromkeys(own, b""))
        changed = _hours_of(bodies)
        hours.mark(self.connection, self._number, changed, [hour for hour in changed if self._next_hour(hour) != hour])

    def needs_packing(self) -> bool:
        sql = f"SELECT 1 FROM {self.loose} ORDER BY id LIMIT 1 OFFSET {MOST_LOOSE - 1}"
        return bool(self.connection.execute(sql).fetchone())

    def pack(self, most_blocks: int) -> None:
        """Move old loose documents into their blocks, choosing the blocks that get the most."""
        sql = f"SELECT json_group_array(key) FROM (SELECT key FROM {self.loose} ORDER BY key LIMIT {_KEYS_LOOKED_AT})"
        waiting = by_block(orjson.loads(self.connection.execute(sql).fetchone()[0]))
        self._make_room_for_blocks()
        for number in sorted(sorted(waiting, key=lambda number: -len(waiting[number]))[:most_blocks]):
            rows = self._take_loose(waiting[number])
            self._add_ids({id: key for key, id, _ in rows})
            self._rewrite_block(number, {key: body for key, _, body in rows})

    def merge_index(self) -> None:
        """The index keeps the terms of removed documents until its segments are merged."""
        self.connection.execute(f"INSERT INTO {self.index} ({self.index}) VALUES ('optimize')")

    def mark_every_hour(self) -> None:
        found: list[int] = []
        while (hour := self._next_hour(found[-1] + HOUR_MS if found else 0)) is not None:
            found.append(hour)
        hours.mark(self.connection, self._number, found, ())

    def _next_hour(self, start_ms: int) -> int | None:
        """The first hour from that one on that has documents."""
        sql = f"SELECT rowid FROM {self.index} WHERE {self.index} MATCH ? AND rowid >= ? ORDER BY rowid LIMIT 1"
        keys = self.connection.execute(sql, (terms.ALL_DOCUMENTS, first_key(start_ms))).fetchone()
        return min(_hours_of(keys or ()), default=None)

    def _tables_of_ids(self) -> tuple[str, ...]:
        return (self.loose, self._ids) if self._has_blocks else (self.loose,)

    def _blocks_where(self, condition: str, *values: int) -> Iterator[Block]:
        if self._has_blocks:
            for number, *row in self.connection.execute(f"SELECT * FROM {self._blocks} WHERE {condition}", values):
                yield Block(number, PackedColumns(*row))

    def _make_room_for_blocks(self) -> None:
        if self._has_blocks:
            return
        for definition in (
            f"""TABLE {self._blocks} (
                number INTEGER PRIMARY KEY, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL,
                slots INTEGER NOT NULL, documents INTEGER NOT NULL, directory BLOB NOT NULL, data BLOB NOT NULL
            )""",
            f"INDEX {self._blocks}_by_time ON {self._blocks} (last_ms, first_ms)",
            f"TABLE {self._pages} (number INTEGER PRIMARY KEY, data BLOB NOT NULL)",
            f"TABLE {self._ids} (id TEXT PRIMARY KEY, key INTEGER NOT NULL) WITHOUT ROWID",
        ):
            self.connection.execute(f"CREATE {definition}")
        self._has_blocks = True

    def _add_blocks(self, first: int, ready: Sequence[ReadyBlock], entries: dict[int, str]) -> int:
        """Note the terms of each key in `entries`, and return the next free serial number."""
        self._make_room_for_blocks()
        ids: dict[str, int] = {}
        for number, block in enumerate(ready, first):
            numbered = enumerate(block.times, number << SLOT_BITS)
            keys = [time_ms // MINUTE_MS << SERIAL_BITS | serial for serial, time_ms in numbered]
            ids.update(zip(block.ids, keys, strict=True))
            entries.update(zip(keys, block.terms, strict=True))
        self._add_ids(ids)
        self._store_blocks({number: block.packed for number, block in enumerate(ready, first)})
        return first + len(ready) << SLOT_BITS

    def _add_loose(self, serial: int, loose: Sequence[Write], entries: dict[int, str]) -> int:
        """As `_add_blocks`."""
        documents = [orjson.loads(write.body) for write in loose]
        columns = blocks.columns_of(documents)
        times, rows = columns[blocks.TIME].values, []
        for write, document, time_ms, indexed in zip(loose, documents, times, terms.of_columns(columns), strict=True):
            key = first_key(time_ms) | serial
            rows.append((key, time_ms, document.get("log.offset"), write.id, write.body))
            entries[key] = indexed
            serial += 1 + len(write.body) // _BYTES_FOR_A_SLOT
        self._insert(self.loose, rows)
        return serial

    def _add_ids(self, keys: dict[str, int]) -> None:
        sql = f"INSERT OR FAIL INTO {self._ids} SELECT key, value FROM json_each(?)"
        self.connection.execute(sql, (as_json(keys),))

    def _take_loose(self, keys: list[int]) -> list[tuple[int, str, bytes]]:
        """Delete those that are loose, and return the key, id and body of each."""
        rows, values = f"FROM {self.loose} WHERE key IN (SELECT value FROM json_each(?))", (as_json(keys),)
        taken = self.connection.execute(f"SELECT key, id, body {rows}", values).fetchall()
        self.connection.execute(f"DELETE {rows}", values)
        return taken

    def _rewrite_block(self, number: int, changes: dict[int, bytes]) -> None:
        """Put these bodies into the slots of their keys. An empty body empties its slot."""
        pages = f"FROM {self._pages} WHERE number BETWEEN ? AND ?"
        span = number * _PAGES_OF_A_BLOCK, (number + 1) * _PAGES_OF_A_BLOCK - 1
        stored = self.connection.execute(f"SELECT data {pages} ORDER BY number", span)
        bodies = [body for (page,) in stored for body in blocks.unpack_page(page)]
        bodies += [b""] * (SLOTS - len(bodies))
        for key, body in changes.items():
            bodies[key & SLOTS - 1] = body
        while bodies and not bodies[-1]:
            bodies.pop()
        self.connection.execute(f"DELETE {pages}", span)
        self.connection.execute(f"DELETE FROM {self._blocks} WHERE number = ?", (number,))
        if bodies:
            columns = blocks.columns_of([orjson.loads(body) if body else {} for body in bodies])
            self._store_blocks({number: blocks.pack(bodies, columns)})

    def _store_blocks(self, packed: dict[int, PackedBlock]) -> None:
        self._insert(self._blocks, [(number, *block.columns) for number, block in packed.items()])
        pages = (zip(count(number * _PAGES_OF_A_BLOCK), block.pages) for number, block in packed.items())
        self._insert(self._pages, list(chain.from_iterable(pages)))

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        width = len(rows[0])
        size = min(_ROWS_AT_ONCE, self.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
        for some in batched(rows, size):
            # OR FAIL spares the statement a journal of its own. Any failure undoes the whole transaction.
            marks = ",".join([f"({','.join('?' * width)})"] * len(some))
            self.connection.execute(f"INSERT OR FAIL INTO {table} VALUES {marks}", list(chain.from_iterable(some)))


def by_block(keys: Iterable[int]) -> dict[int, list[int]]:
    return _grouped(keys, SLOT_BITS)


def _grouped(keys: Iterable[int], bits: int) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for key in keys:
        groups[(key & LAST_SERIAL) >> bits].append(key)
    return groups


def _hours_of(keys: Iterable[int]) -> set[int]:
    return {minute * MINUTE_MS // HOUR_MS * HOUR_MS for minute in {key >> SERIAL_BITS for key in keys}}


def as_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode()


def first_key(time_ms: int) -> int:
    return time_ms // MINUTE_MS << SERIAL_BITS
