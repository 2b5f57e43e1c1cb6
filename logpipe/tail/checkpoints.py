"""What is known of each file. The checkpoint itself is the pipeline's."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from logpipe.delivery.state import State

KEPT_AFTER_DELETION_SECONDS = 7 * 86_400
"""A share can be away for days, and logrotate can compress a file days after it left its place."""
MAX_LOOKALIKES = 16

_COLUMNS = "id, path, identity, signature, settings, head_key, format, problem, checkpoint"
_TO_SAVE = ", ".join("?" * 12)
_WITH_IDENTITY = f"SELECT {_COLUMNS} FROM files WHERE identity = ?"
_CURRENT = f"""
SELECT {_COLUMNS}, missing_since IS NULL FROM files WHERE identity IS NOT NULL AND id > ? ORDER BY id LIMIT 100
"""
_KNOWN_HEADS = "SELECT column1 FROM (VALUES {}) WHERE EXISTS (SELECT 1 FROM files WHERE head_key = column1)"
_WITH_HEAD = f"SELECT {_COLUMNS} FROM files WHERE head_key = ? {{}} LIMIT {MAX_LOOKALIKES}"
_WITH_START = f"""
SELECT {_COLUMNS} FROM files WHERE start_key BETWEEN ? AND ? {{}} LIMIT {MAX_LOOKALIKES}
"""
_RESERVED_IDS = 2**20
"""A file takes one more id each time that it is rewritten while it is read."""
_EARLIER_FILES = f"""
SELECT {_COLUMNS} FROM files
WHERE path BETWEEN ? AND ? AND identity IS NOT ? AND checkpoint IS NOT NULL ORDER BY id LIMIT 100
"""


class FileRow(NamedTuple):
    id: int
    path: str
    identity: str | None
    """None once the file holds other content. The row stays, for a rotated copy to resume from."""
    signature: str | None
    """Set while there is nothing more to do for the file as it was then."""
    settings: str
    head_key: str | None = None
    format: str | None = None
    problem: str | None = None
    checkpoint: bytes | None = None
    start_key: str | None = None
    name: str | None = None
    """As in ids. It and `start_key` are saved and searched, but not read back."""


class Checkpoints:
    """The table of files in the state."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._last_id: int = state.execute("SELECT coalesce(max(id), 0) FROM files")[0][0]

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def reserve_ids(self) -> int:
        """Set ids aside for another process, which passes the result to its `number_after`."""
        self._last_id += _RESERVED_IDS
        return self._last_id - _RESERVED_IDS

    def number_after(self, last_id: int) -> None:
        self._last_id = last_id

    def of(self, identity: str) -> FileRow | None:
        rows = self._state.execute(_WITH_IDENTITY, identity)
        return _as_row(rows[0]) if rows else None

    def with_head(self, head_keys: Sequence[str], names: Sequence[str]) -> Iterator[FileRow]:
        """Files with one of these heads, in the order of the keys."""
        statement = _KNOWN_HEADS.format(", ".join(["(?)"] * len(head_keys)))
        for (key,) in self._state.execute(statement, *head_keys):
            yield from self._lookalikes(_WITH_HEAD, "", (key,), names)

    def with_start(self, start_key: str, names: Sequence[str]) -> Iterator[FileRow]:
        """Files whose start key begins with this one."""
        return self._lookalikes(_WITH_START, "start_key DESC,", (start_key, f"{start_key}~"), names)

    def earlier_at(self, path: str, identity: str) -> Iterator[FileRow]:
        """The first files that were read at `path` or a name that extends it, but for `identity`."""
        low = os.fsencode(path)
        return map(_as_row, self._state.execute(_EARLIER_FILES, low, low + b"\xff", identity))

    def current(self) -> Iterator[FileRow]:
        return (row for row, _ in self._current())

    def save(self, row: FileRow) -> None:
        """Call inside the transaction that spools the events up to this checkpoint."""
        run, now = self._state.execute, time.time()
        run("DELETE FROM files WHERE identity = ? AND checkpoint IS NULL", row.identity)
        run("UPDATE files SET identity = NULL, missing_since = ? WHERE identity = ?", now, row.identity)
        run(
            f"INSERT OR REPLACE INTO files ({_COLUMNS}, start_key, name, missing_since) VALUES ({_TO_SAVE})",
            row.id,
            os.fsencode(row.path),
            *row[2:],
            None if row.identity else now,
        )

    def expire(self, is_there: Callable[[FileRow], bool], now: float) -> None:
        """Forget the files that have been missing for long."""
        with self._state.transaction():
            for row, was_there in self._current():
                if is_there(row) != was_there:
                    since = now if was_there else None
                    self._state.execute("UPDATE files SET missing_since = ? WHERE id = ?", since, row.id)
            self._state.execute("DELETE FROM files WHERE missing_since < ?", now - KEPT_AFTER_DELETION_SECONDS)

    def _lookalikes(self, statement: str, order: str, values: Sequence[str], names: Sequence[str]) -> Iterator[FileRow]:
        """Where very many files begin alike, as the outputs of jobs do, only those with one of `names` are tried."""
        rows = sorted(self._state.execute(statement.format(""), *values), reverse=True)
        if len(rows) == MAX_LOOKALIKES and self._state.version > 1:
            named = statement.format(f"AND name = ? ORDER BY {order} id DESC")
            rows = [row for name in names for row in self._state.execute(named, *values, name)]
        return map(_as_row, rows)

    def _current(self) -> Iterator[tuple[FileRow, bool]]:
        """Each with whether it was there at the last look."""
        after = 0
        while rows := self._state.execute(_CURRENT, after):
            yield from ((_as_row(row[:-1]), bool(row[-1])) for row in rows)
            after = rows[-1][0]


def _as_row(values: Sequence[Any]) -> FileRow:
    return FileRow(values[0], os.fsdecode(values[1]), *values[2:])
