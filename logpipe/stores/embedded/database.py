"""The store's SQLite file: opening it, its format version, and what its failures mean.

No connection outlasts one use, and a writer empties the write-ahead log before it leaves. So the file can be deleted or
restored under an agent: the next use opens what is at the path, and finds no log of the old file to replay into it.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import orjson

from logpipe import sqlite
from logpipe.errors import DataDirError, LogpipeError, StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.sqlite import FileVersion
from logpipe.stores.embedded import hours
from logpipe.stores.embedded.blocks import DamagedBlockError
from logpipe.stores.embedded.partition import Partition

FORMAT_VERSION = 2
"""Format 1 had no blocks, and no versions of hours. It can be read as it is, and the first writer upgrades it."""
LOCK_TIMEOUT_SECONDS = 30.0

_Result = TypeVar("_Result")

_ATTEMPTS = 3
_QUIET_SECONDS = 0.25
_PAGES_FREED_AT_ONCE = 2000
_APPLICATION_ID = int.from_bytes(b"lgps")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_BLOCKED = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)

_NEW_FILE_SETTINGS = ("page_size = 8192", "auto_vacuum = INCREMENTAL")
_WRITER_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = OFF",  # or dropping a month would write all of it once more
    "cache_size = -16384",
    "wal_autocheckpoint = 0",
    "journal_size_limit = 67108864",
)


class NoStoreError(StoreError):
    """The file is missing or empty."""


def change(path: Path, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
    """Do `work` in one transaction, and again if the file is exchanged meanwhile. Create the store if it is missing."""
    with explained(path):
        for _ in range(_ATTEMPTS):
            with _writing(path) as connection:
                inode = FileVersion.of(path).inode
                connection.execute("BEGIN IMMEDIATE")
                before = FileVersion.of(path)
                try:
                    _upgrade(connection)
                    result = work(connection)
                except sqlite3.DatabaseError:
                    if FileVersion.of(path) == before:
                        raise
                if FileVersion.of(path) != before:
                    continue
                connection.execute("COMMIT")
            if FileVersion.of(path).inode == inode != 0:
                return result
    raise _being_replaced(path)


def shrink(path: Path) -> None:
    """Give free pages back to the disk, in steps, which keep the write-ahead log small and let other writers in."""
    with explained(path), _writing(path) as connection:
        (free,) = connection.execute("PRAGMA freelist_count").fetchone()
        for _ in range(0, free, _PAGES_FREED_AT_ONCE):
            connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE}); PRAGMA wal_checkpoint")


def rewrite(path: Path) -> None:
    """Write the file anew and empty its log, so that neither keeps a byte of what was overwritten or deleted."""
    with explained(path), _writing(path) as connection:
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise StoreUnavailableError(f"another process is reading the store {path}; let it end, and try again")


def settle(path: Path) -> None:
    """Empty the write-ahead log, if a search or a kill kept the last writer from doing so."""
    with explained(path):
        if FileVersion.of(Path(f"{path}-wal")).size and FileVersion.of(path).size and os.access(path, os.W_OK):
            with _writing(path):
                pass


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of the store, on a connection of its own, so that writes go on meanwhile."""
    missing = NoStoreError(f"there is no store at {path}: run `logpipe ingest` first, or check --data-dir")
    with explained(path):
        if not path.exists():
            raise missing
        with closing(sqlite.snapshot(path, LOCK_TIMEOUT_SECONDS)) as connection:
            if not _is_set_up(connection, path):
                raise missing
            yield connection


@contextmanager
def _writing(path: Path) -> Iterator[sqlite3.Connection]:
    _create(path)
    inode = FileVersion.of(path).inode
    with closing(sqlite.connect(path, LOCK_TIMEOUT_SECONDS)) as connection:
        is_set_up = _is_set_up(connection, path)
        for setting in _WRITER_SETTINGS if is_set_up else (*_NEW_FILE_SETTINGS, *_WRITER_SETTINGS):
            connection.execute(f"PRAGMA {setting}")
        if not is_set_up:
            _set_up(connection)
        try:
            yield connection
        finally:
            connection.rollback()
            if not sqlite.empty_log(connection) and FileVersion.of(path).inode != inode:
                _remove_log(path)


def _create(path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _remove_log(path)
        sqlite.create(path)
    elif not FileVersion.of(path).size:
        _is_changing(path)  # A copy begins with an empty file, so give it time to show.


def _remove_log(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _is_changing(path: Path) -> bool:
    before = FileVersion.of(path)
    time.sleep(_QUIET_SECONDS)
    return FileVersion.of(path) != before


def _being_replaced(path: Path) -> StoreUnavailableError:
    return StoreUnavailableError(f"the store {path} is being replaced by another program")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite and of the disk into errors that say what to do."""
    try:
        yield
    except OSError as error:
        raise StoreBlockedError(f"cannot use the store {path}: {error.strerror}") from error
    except orjson.JSONDecodeError as error:
        raise _damaged(path, "a document is not JSON") from error
    except DamagedBlockError as error:
        raise _damaged(path, "a block cannot be unpacked") from error
    except sqlite3.Error as error:
        raise _explanation(path, error) from error


def _explanation(path: Path, error: sqlite3.Error) -> LogpipeError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _DAMAGED:
        return _being_replaced(path) if _is_changing(path) else _damaged(path, str(error))
    if code in _BUSY:
        return StoreUnavailableError(f"the store {path} is locked by another process that writes to it")
    if code in _BLOCKED and not os.access(path, os.R_OK):
        return StoreBlockedError(f"cannot read the store {path}: this user has no read access to it")
    if code in _BLOCKED:
        return StoreBlockedError(f"cannot use the store {path} ({error}): check free disk space and permissions")
    return StoreError(f"the store {path} failed: {error}")


def _damaged(path: Path, cause: str) -> DataDirError:
    return DataDirError(f"the store {path} is damaged ({cause}): restore or delete it, and `ingest` or `run` fills it")


def _is_set_up(connection: sqlite3.Connection, path: Path) -> bool:
    """False for an empty file. Raises for one that this release must not touch."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise DataDirError(f"{path} is not a logpipe store: check --data-dir")
    if version > FORMAT_VERSION:
        raise DataDirError(
            f"the store {path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade logpipe"
        )
    return bool(tables)


def _set_up(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        connection.execute(
            """CREATE TABLE IF NOT EXISTS partitions (
                number INTEGER PRIMARY KEY, dataset TEXT NOT NULL, month TEXT NOT NULL,
                serial INTEGER NOT NULL DEFAULT 0, UNIQUE (dataset, month)
            )"""
        )
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        _upgrade(connection)


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(connection: sqlite3.Connection) -> None:
    """It takes a moment, since the documents stay as they are until they are packed."""
    if format_of(connection) == FORMAT_VERSION:
        return
    # An older agent that still has the file open would not see the ids in blocks. This makes its writes fail.
    connection.execute("ALTER TABLE partitions RENAME COLUMN serial TO next_serial")
    connection.execute("ALTER TABLE partitions ADD COLUMN stamp TEXT")
    connection.execute(hours.TABLE)
    for partition in Partition.all(connection):
        partition.mark_every_hour()
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
