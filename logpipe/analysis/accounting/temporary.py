"""Temporary files, which keep memory small however many jobs there are. None has a name, so none is left behind."""

import pickle
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic

from logpipe.analysis.accounting.rows import R
from logpipe.errors import DataDirError

BUCKETS = 256
_BUFFERED_ROWS = 128
_INSERTED_AT_ONCE = 5000


class Buckets(Generic[R]):
    """Rows sorted by a hash, so that all with one key are in the same bucket of any `Buckets`."""

    def __init__(self, kind: type[R]) -> None:
        self._make = partial(tuple.__new__, kind)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        self._buffers: list[list[R]] = [[] for _ in range(BUCKETS)]
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(BUCKETS)]

    @staticmethod
    def bucket_of(key: str) -> int:
        return hash(key) % BUCKETS

    def add(self, key: str, row: R) -> None:
        bucket = self.bucket_of(key)
        buffer = self._buffers[bucket]
        buffer.append(row)
        if len(buffer) == _BUFFERED_ROWS:
            data = pickle.dumps(list(map(tuple, buffer)))
            with _explained():
                self._file.seek(self._size)
                self._file.write(data)
            self._pieces[bucket].append((self._size, len(data)))
            self._size += len(data)
            buffer.clear()

    def rows(self, bucket: int) -> list[R]:
        rows: list[Any] = []
        with _explained():
            for offset, size in self._pieces[bucket]:
                self._file.seek(offset)
                rows += map(self._make, pickle.loads(self._file.read(size)))
        return rows + self._buffers[bucket]

    def close(self) -> None:
        self._file.close()


class TemporaryTable:
    """Rows that are added, and then asked for in SQL under the name `rows`."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._connection = sqlite3.connect("")
        self._connection.executescript(f"PRAGMA journal_mode = OFF; CREATE TABLE rows ({', '.join(columns)})")
        self._insert = f"INSERT INTO rows VALUES ({', '.join('?' * len(columns))})"
        self._buffer: list[Sequence[object]] = []

    def add(self, row: Sequence[object]) -> None:
        self._buffer.append(row)
        if len(self._buffer) == _INSERTED_AT_ONCE:
            self._flush()

    def ask(self, sql: str, *values: object) -> Iterator[tuple[Any, ...]]:
        self._flush()
        with _explained():
            rows = self._connection.execute(sql, values)
            while page := rows.fetchmany(1000):
                yield from page

    def index(self, columns: str) -> None:
        self._flush()
        with _explained():
            self._connection.execute(f"CREATE INDEX ordered ON rows ({columns})")

    def close(self) -> None:
        self._connection.close()

    def _flush(self) -> None:
        if self._buffer:
            with _explained():
                self._connection.executemany(self._insert, self._buffer)
            self._buffer.clear()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise DataDirError(f"cannot use a temporary file ({error}); set TMPDIR to a folder with more room") from error
