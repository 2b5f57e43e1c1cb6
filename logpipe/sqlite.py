"""Opening the SQLite files of a data directory, also as a user who may only read them.

A reader of a file in WAL mode needs the -wal and -shm files, and cannot create them without write access. So writers
leave them behind, with the log empty. Where they are missing all the same, the file is read without locks.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

MANIFEST = "logpipe.json"
"""New files get the permissions of this one beside them, so that read access is granted once."""

_Kind = TypeVar("_Kind", bound=sqlite3.Connection)

_PROBE = "PRAGMA user_version"
_NO_LOG = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_PAUSES = (0.002, 0.01, 0.05, 0.2, 0.5, 1.0)


class FileVersion(NamedTuple):
    """Identifies one version of a file. It changes when the file is replaced or written to."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        try:
            status = path.stat()
        except FileNotFoundError:
            return cls(0, 0, 0)
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class _Writer(sqlite3.Connection):
    """A writing connection that leaves the -wal and -shm files behind for readers.

    The last connection to close deletes them, unless it is read-only. So a read-only one, `last`, is closed after it.
    """

    last: sqlite3.Connection
    found_log: bool

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self.rollback()
            if self.found_log or self.total_changes:
                empty_log(self)
                self.last.execute(_PROBE).fetchall()
        super().close()
        self.last.close()


class _Unlocked(sqlite3.Connection):
    """Reads a file that nobody had open. It cannot keep a writer out, so closing it fails if one came."""

    path: Path
    version: FileVersion

    def close(self) -> None:
        super().close()
        if FileVersion.of(self.path) != self.version:
            raise sqlite3.OperationalError("it changed while it was being read, so run the command again")


def create(path: Path) -> None:
    """Create the file unless it exists. It is private, unless the manifest's group or everybody may read that."""
    # Never open a file that exists: closing it would drop the locks that SQLite holds for this process.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
        with suppress(FileNotFoundError, PermissionError):
            granted = path.with_name(MANIFEST).stat()
            if path.stat().st_gid != granted.st_gid:
                os.chown(path, -1, granted.st_gid)
            path.chmod(0o600 | granted.st_mode & 0o044)


def connect(path: Path, timeout: float) -> sqlite3.Connection:
    """For writing if this user may, and else for reading."""
    if not os.access(path, os.W_OK):
        connection = snapshot(path, timeout)
        connection.rollback()
        return connection
    writer = _open(_Writer, path, "mode=rw", timeout)
    writer.found_log = Path(f"{path}-wal").exists()
    writer.last = _open(sqlite3.Connection, path, "mode=ro", 0)
    return writer


def snapshot(path: Path, timeout: float) -> sqlite3.Connection:
    """A read-only connection, in a transaction that has begun to read."""
    for pause in _PAUSES:
        try:
            return _begun(_open(sqlite3.Connection, path, "mode=ro", timeout))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in _NO_LOG or not os.access(path, os.R_OK):
                raise
            version = FileVersion.of(path)
            # A writer that is just opening the file has yet to set up the -shm file, which takes a moment.
            if error.sqlite_errorname != "SQLITE_READONLY_RECOVERY" and not FileVersion.of(Path(f"{path}-wal")).size:
                unlocked = _open(_Unlocked, path, "mode=ro&immutable=1", timeout)
                unlocked.path, unlocked.version = path, version
                return _begun(unlocked)
            time.sleep(pause)
    return _begun(_open(sqlite3.Connection, path, "mode=ro", timeout))


def empty_log(connection: sqlite3.Connection) -> bool:
    """False if a reader is in the way, or the disk is full. What was committed is safe in the log all the same."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.DatabaseError:
        return False


def _begun(connection: sqlite3.Connection) -> sqlite3.Connection:
    try:
        connection.execute("BEGIN")
        connection.execute(_PROBE).fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _open(kind: type[_Kind], path: Path, options: str, timeout: float) -> _Kind:
    uri = f"{path.absolute().as_uri()}?{options}"
    return kind(uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)
