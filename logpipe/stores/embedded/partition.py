"""The documents of one dataset and month: a table, and a full-text index that holds no copy of the text.

A row's key starts with the document's minute. So both give their rows newest first, to the minute, with no sorting,
and a time range is a range of keys. The rest of the key is a serial number: neighbours then differ by little,
which keeps the index small, and the key of a deleted row is not used again.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter

import orjson

from logpipe.parsers.times import HOUR_MS, MINUTE_MS
from logpipe.stores.embedded import hours, terms
from logpipe.stores.lookups import batched
from logpipe.stores.months import OTHER

SERIAL_BITS = 31
LAST_SERIAL = (1 << SERIAL_BITS) - 1
_PAGE_ROWS = 500

Row = tuple[int, int | None, str, bytearray, str]
"""Time, offset, id, body and terms. `sqlite3` binds a bytearray faster than bytes, for which it seeks an adapter."""


class Partition:
    """The two tables of one dataset and month. An object is valid for one transaction.

    The names of its tables come from its number, and never from a caller's text.
    """

    def __init__(self, connection: sqlite3.Connection, number: int, dataset: str, month: str) -> None:
        self.dataset = dataset
        self.month = month
        self.is_monthly = month not in ("", OTHER)
        self._connection = connection
        self._number = number
        self._table = f"documents_{number}"
        self._index = f"terms_{number}"
        self.tables = self._table, self._index

    @classmethod
    def all(cls, connection: sqlite3.Connection) -> list["Partition"]:
        rows = connection.execute("SELECT number, dataset, month FROM partitions ORDER BY month DESC, dataset")
        return [cls(connection, *row) for row in rows]

    @classmethod
    def find(cls, connection: sqlite3.Connection, dataset: str, month: str) -> "Partition | None":
        sql = "SELECT number FROM partitions WHERE dataset = ? AND month = ?"
        row = connection.execute(sql, (dataset, month)).fetchone()
        return cls(connection, row[0], dataset, month) if row else None

    @classmethod
    def create(cls, connection: sqlite3.Connection, dataset: str, month: str) -> "Partition":
        added = connection.execute("INSERT INTO partitions (dataset, month) VALUES (?, ?)", (dataset, month))
        assert added.lastrowid is not None
        self = cls(connection, added.lastrowid, dataset, month)
        connection.execute(
            f"""CREATE TABLE {self._table} (
                key INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, log_offset INTEGER,
                id TEXT NOT NULL UNIQUE, body BLOB NOT NULL
            )"""
        )
        connection.execute(
            f"""CREATE VIRTUAL TABLE {self._index}
            USING fts5(terms, content='', columnsize=0, tokenize="{terms.TOKENIZER}")"""
        )
        # Each batch adds a segment. Merging them 16 at a time, not 4, rewrites each term half as often.
        connection.executemany(
            f"INSERT INTO {self._index} ({self._index}, rank) VALUES (?, ?)", [("automerge", 16), ("crisismerge", 32)]
        )
        return self

    def drop(self) -> None:
        self._connection.execute(f"DROP TABLE {self._table}")
        self._connection.execute(f"DROP TABLE {self._index}")
        self._connection.execute("DELETE FROM hours WHERE partition = ?", (self._number,))
        self._connection.execute("DELETE FROM partitions WHERE number = ?", (self._number,))

    def merge_index(self) -> None:
        """The index keeps the terms of removed documents until its segments are merged."""
        self._connection.execute(f"INSERT INTO {self._index} ({self._index}) VALUES ('optimize')")

    def keys_of(self, ids: Sequence[str]) -> dict[str, int]:
        """The keys of those that are stored."""
        sql = f"SELECT json_group_object(id, key) FROM {self._table} WHERE id IN (SELECT value FROM json_each(?))"
        keys: dict[str, int] = orjson.loads(self._connection.execute(sql, (as_json(ids),)).fetchone()[0])
        return keys

    def has_ids_from(self, start: str) -> bool:
        """Whether any id starts with that text."""
        row = self._connection.execute(f"SELECT min(id) FROM {self._table} WHERE id >= ?", (start,)).fetchone()
        return bool(row[0] and row[0].startswith(start))

    def oldest(self, before_ms: int) -> dict[str, int]:
        """The ids and keys of a page of the documents from before that minute."""
        sql = f"SELECT id, key FROM {self._table} WHERE key < ? ORDER BY key LIMIT {_PAGE_ROWS}"
        return dict(self._connection.execute(sql, (first_key(before_ms),)))

    def body(self, key: int) -> bytes:
        body: bytes = self._connection.execute(f"SELECT body FROM {self._table} WHERE key = ?", (key,)).fetchone()[0]
        return body

    def add(self, rows: list[Row]) -> None:
        """In few statements: each one has to win back Python's global lock from a thread that is busy parsing."""
        sql = "SELECT serial FROM partitions WHERE number = ?"
        (first,) = self._connection.execute(sql, (self._number,)).fetchone()
        self._connection.execute("UPDATE partitions SET serial = ? WHERE number = ?", (first + len(rows), self._number))
        documents, entries = [], {}
        # Sorted, since FTS5 writes out a segment whenever a key is lower than the one before.
        for serial, (time_ms, offset, id, body, indexed) in enumerate(sorted(rows, key=itemgetter(0)), first):
            key = first_key(time_ms) | serial & LAST_SERIAL
            documents.append((key, time_ms, offset, id, body))
            entries[key] = indexed
        size = min(_PAGE_ROWS, self._connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // 5)
        for page in batched(documents, size):
            # OR FAIL spares the statement a journal of its own. Any failure undoes the whole transaction.
            sql = f"INSERT OR FAIL INTO {self._table} VALUES {','.join(['(?,?,?,?,?)'] * len(page))}"
            self._connection.execute(sql, list(chain.from_iterable(page)))
        sql = f"INSERT INTO {self._index} (rowid, terms) SELECT CAST(key AS INTEGER), value FROM json_each(?)"
        self._connection.execute(sql, (as_json(entries),))
        hours.mark(self._connection, self._number, _hours_of(entries), ())

    def remove(self, keys: list[int]) -> None:
        """The index keeps no text, so it has to be told which terms go."""
        keys = sorted(keys)
        self._connection.executemany(
            f"INSERT INTO {self._index} ({self._index}, rowid, terms) VALUES ('delete', ?, ?)",
            ((key, terms.of_document(orjson.loads(self.body(key)))) for key in keys),
        )
        self._connection.executemany(f"DELETE FROM {self._table} WHERE key = ?", zip(keys))
        changed = _hours_of(keys)
        hours.mark(self._connection, self._number, changed, [hour for hour in changed if self._next_hour(hour) != hour])

    def mark_every_hour(self) -> None:
        found: list[int] = []
        while (hour := self._next_hour(found[-1] + HOUR_MS if found else 0)) is not None:
            found.append(hour)
        hours.mark(self._connection, self._number, found, ())

    def _next_hour(self, start_ms: int) -> int | None:
        """The first hour from that one on that has documents."""
        sql = f"SELECT key FROM {self._table} WHERE key >= ? ORDER BY key LIMIT 1"
        return min(_hours_of(self._connection.execute(sql, (first_key(start_ms),)).fetchone() or ()), default=None)


def _hours_of(keys: Iterable[int]) -> set[int]:
    return {minute * MINUTE_MS // HOUR_MS * HOUR_MS for minute in {key >> SERIAL_BITS for key in keys}}


def as_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode()


def first_key(time_ms: int) -> int:
    return time_ms // MINUTE_MS << SERIAL_BITS
