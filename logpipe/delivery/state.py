"""The SQLite file that holds an agent's spool, checkpoints, dead letters and counters."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from logpipe import sqlite
from logpipe.errors import DataDirError

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Covers the tables, the spool's batches, the checkpoints and the parsers' state inside them."""

_FORMAT_1 = """
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE spool (id INTEGER PRIMARY KEY AUTOINCREMENT, writes INTEGER NOT NULL, batch BLOB NOT NULL);
CREATE TABLE dead_letters (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL, reason TEXT NOT NULL,
    action TEXT NOT NULL, dataset TEXT NOT NULL, month TEXT NOT NULL, id TEXT NOT NULL, body BLOB NOT NULL,
    UNIQUE (dataset, month, id) ON CONFLICT REPLACE
);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL, identity TEXT UNIQUE, signature TEXT, settings TEXT NOT NULL,
    head_key TEXT, format TEXT, problem TEXT, missing_since REAL, checkpoint BLOB
);
CREATE INDEX files_by_head ON files (head_key);
CREATE INDEX files_by_path ON files (path);
CREATE TABLE catalogue (signature TEXT PRIMARY KEY, entry BLOB NOT NULL);
PRAGMA user_version = 1;
COMMIT;
"""
_TO_FORMAT_2 = """
BEGIN;
ALTER TABLE files ADD COLUMN start_key TEXT;
ALTER TABLE files ADD COLUMN name TEXT;
DROP INDEX files_by_head;
UPDATE files SET head_key = part_of(checkpoint, 'head'), name = part_of(checkpoint, 'name') WHERE head_key IS NOT NULL;
CREATE INDEX files_by_head ON files (head_key, name);
CREATE INDEX files_by_start ON files (start_key);
CREATE INDEX files_by_name ON files (name, start_key);
CREATE TABLE receipts (
    number INTEGER PRIMARY KEY AUTOINCREMENT, dataset TEXT NOT NULL, month TEXT NOT NULL, id TEXT NOT NULL,
    was_new INTEGER NOT NULL, digest TEXT
);
INSERT INTO notes SELECT 'stored_without_receipts', 'true' FROM counters
WHERE name IN ('stored', 'duplicate') AND value > 0 LIMIT 1;
PRAGMA user_version = 2;
COMMIT;
"""
"""Format 1 hashed a file's name into its head key, and kept no receipts. Only an agent migrates it."""
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class DamagedStateError(DataDirError):
    """SQLite finds the state's file corrupt. An agent then sets it aside, and starts a new one."""


class State:
    """A connection to the state's file, which the reader and the sender share. With no path, it lives in memory.

    Only the agent may `create` the tables. To any other process, a file that has none yet is an empty state.
    """

    def __init__(self, path: Path | None, create: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explained():
            self._db = _connect(path)
            self._db.text_factory = lambda text: text.decode(errors="replace")  # one damaged row stops no other
            try:
                self._set_up(create)
            except BaseException:
                self._db.close()
                raise

    @classmethod
    def for_agent(cls, path: Path) -> "State":
        """Create or check the state. A damaged one is set aside, since ids make reading again harmless."""
        try:
            sqlite.create(path)
            state = cls(path, create=True)
            state._check()
        except DamagedStateError:
            aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
            for suffix in ("", "-wal", "-shm"):
                if (part := Path(f"{path}{suffix}")).exists():
                    part.rename(f"{aside}{suffix}")
            log.warning(
                "%s is damaged and is now %s. Every file is read again, which repeats nothing; "
                "what waited in its spool is missing only if its file is gone",
                path,
                aside,
            )
            return cls.for_agent(path)
        except OSError as error:
            raise DataDirError(f"cannot create {path}: {error.strerror}") from error
        return state

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is executed inside is on disk afterwards, or none of it."""
        with self._lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def pages(self, statement: str) -> Iterator[list[Any]]:
        """Go through a table while it may change. `statement` selects the key first, and some rows after key `?`."""
        after = 0
        while rows := self.execute(statement, after):
            yield rows
            after = rows[-1][0]

    def note(self, name: str) -> Any:
        """None if there is no such note, or it is damaged."""
        for (value,) in self.execute("SELECT value FROM notes WHERE name = ?", name):
            with suppress(ValueError):
                return orjson.loads(value)
        return None

    def set_note(self, name: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, orjson.dumps(value))

    def counters(self) -> Counter[str]:
        return Counter(dict(self.execute("SELECT name, value FROM counters")))

    def count(self, amounts: Mapping[str, int]) -> None:
        for name, amount in amounts.items():
            self.execute(
                "INSERT INTO counters VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
                name,
                amount,
            )

    def close(self) -> None:
        with self._lock, self._explained():
            self._db.close()

    def _set_up(self, create: bool) -> None:
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer_format(self.path, version, FORMAT_VERSION)
        if version == 0 and not create:
            self._db.close()
            self._db = _connect(None)
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute(f"PRAGMA journal_size_limit = {16 * 2**20}")
        if version == 0:
            self._db.execute("PRAGMA auto_vacuum = FULL")  # a drained spool gives its space back
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(_FORMAT_1)
        self.version: int = version
        if version == 0 or (version == 1 and create):
            self._db.create_function("part_of", 2, _part_of)
            self._db.executescript(_TO_FORMAT_2)
            self.version = 2

    def _check(self) -> None:
        try:
            if self.execute("PRAGMA quick_check(1)") != [("ok",)]:
                raise DamagedStateError(f"{self.path} is damaged")
        except DataDirError:
            self.close()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> DataDirError:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith(_DAMAGE):
            return DamagedStateError(f"{self.path} is damaged; the next ingest or run sets it aside and reads again")
        if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return DataDirError(f"cannot write {self.path}: {error}. Free some disk space; nothing is lost")
        return DataDirError(f"cannot use {self.path}: {error}")


def refuse_newer_format(path: Path | None, version: int, newest_known: int) -> None:
    if version > newest_known:
        raise DataDirError(
            f"{path} has format version {version}, from a newer logpipe; this one reads up to {newest_known}. "
            "Upgrade logpipe, or use another --data-dir"
        )


def _part_of(checkpoint: bytes, part: str) -> str | None:
    try:
        values = orjson.loads(checkpoint)
        return str(values["mark"][2] if part == "head" else values[part])
    except (ValueError, LookupError, TypeError):
        return None


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        return sqlite.connect(path, timeout=30)
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
