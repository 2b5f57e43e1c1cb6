"""Records how far each file has been read: the checkpoint of one file, and the state's table of all files.

A checkpoint is stored as JSON under the names of its fields, so renaming one needs a new version of the state's format.
"""

import os
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from logpipe.delivery.spool import Revision
from logpipe.delivery.state import State
from logpipe.parsers.base import Format
from logpipe.parsers.base import State as ParserState
from logpipe.parsers.pastes import NO_PASTE, Paste
from logpipe.parsers.registry import FORMATS, pasted
from logpipe.sources.discovery import Found, identity, identity_at, signature
from logpipe.sources.spans import SpanHashes
from logpipe.tail.inputs import Input, same_zone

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
_WITH_START = f"SELECT {_COLUMNS} FROM files WHERE start_key BETWEEN ? AND ? {{}} LIMIT {MAX_LOOKALIKES}"
_RESERVED_IDS = 2**20
"""A file takes one more id each time that it is rewritten while it is read."""
_EARLIER_FILES = f"""
SELECT {_COLUMNS} FROM files
WHERE path BETWEEN ? AND ? AND identity IS NOT ? AND checkpoint IS NOT NULL ORDER BY id LIMIT 100
"""
_SEAL = b'{"crc":%d,'
_WITHDRAWN_KEPT = 100


class Provisional(NamedTuple):
    """An event that was stored before the end of its record was seen. If the record grows, it is replaced."""

    dataset: str
    month: str
    digest: str
    end: int
    """Where the file ended when the event was stored."""
    is_due: bool = False
    """The store may lack it, so it is sent even if it has not changed. It has not been counted yet."""

    def withdrawal(self, id_: str, owner: str) -> Revision:
        """The write that deletes this event from the store again."""
        return Revision("delete", self.dataset, self.month, id_, b"", owner, self.digest, is_whole=False)


@dataclass
class Checkpoint:
    """Says how far one generation of a file has been read, and with which of the settings that ids depend on."""

    name: str
    format: str
    host: str
    timezone: str
    year: int | None
    destination: str
    mark: SpanHashes
    """The hashes of all bytes that were read. They can reach beyond `offset`, into an unfinished record."""
    offset: int
    """The end of the last whole record."""
    state: ParserState = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    mtime_ms: int = 0
    undated: bool = False
    """The file is a listing whose only time is its mtime, so a new mtime makes it a new snapshot."""
    provisional: dict[str, Provisional] = field(default_factory=dict)
    inherited: list[tuple[str, int]] = field(default_factory=list)
    """The fingerprints of the files that this one is a copy of, each with the offset that it had reached."""
    replacing: bool = False
    events: int = 0
    unparsed: int = 0
    dropped: int = 0
    dropped_provisionally: int = 0
    ignored_bytes: int = 0
    earlier_mtimes: list[tuple[int, int]] = field(default_factory=list)
    """Offsets, each with the mtime that the bytes before it were read with. A stamp with no year depends on that."""
    withdrawn: dict[str, Provisional] = field(default_factory=dict)
    """The provisional events that were last deleted. A store that is restored from a backup may have them again."""
    last_stored: int | None = None
    """If this log was read before with a state that is lost, the offset of the last record that the store had."""
    read_before: int = 0
    """The bytes up to here are read for a second time, so what has expired of them is not stored again."""
    paste: Paste = NO_PASTE
    recognition: str = ""
    """The value of `RECOGNITION` when the format was chosen."""
    warning: str = ""
    """That some or all of the text gives no event, as of the last time that the file was read to its end."""

    @property
    def form(self) -> Format:
        return pasted(self.format, self.paste)

    @classmethod
    def load(cls, stored: bytes | None) -> "Checkpoint | None":
        """Return None if nothing is stored or it is damaged. SQLite's own check does not look into a value."""
        if not isinstance(stored, bytes):
            return None
        try:
            values = orjson.loads(stored)
            crc = values.pop("crc", None)  # format 1 has none
            if crc is not None and crc != zlib.crc32(stored.removeprefix(_SEAL % crc)):
                return None
            values["mark"] = SpanHashes(*values["mark"])
            values["paste"] = Paste(*values.get("paste", ()))
            for name in ("provisional", "withdrawn"):
                values[name] = {key: Provisional(*entry) for key, entry in values.get(name, {}).items()}
            point = cls(**values)
            return point if point.format in FORMATS and point.mark.start <= point.offset <= point.mark.end else None
        except (ValueError, TypeError, LookupError, AttributeError):
            return None

    def dump(self) -> bytes:
        rest = orjson.dumps(self, default=list)[1:]
        return _SEAL % zlib.crc32(rest) + rest

    def withdraw(self, id_: str) -> Provisional:
        self.withdrawn[id_] = entry = self.provisional.pop(id_)
        if len(self.withdrawn) > _WITHDRAWN_KEPT:
            del self.withdrawn[next(iter(self.withdrawn))]
        return entry

    def owner_of(self, offset: int) -> str:
        """The fingerprint that the events at `offset` were stored with."""
        return next((name for name, end in self.inherited if offset < end), str(self.state.get("fingerprint", "")))

    def change_mtime(self, offset: int, mtime_ms: int) -> None:
        """Go on from `offset` with another mtime. The old one is kept if an event's year or month could turn on it."""
        if not self.earlier_mtimes or time.gmtime(mtime_ms // 1000)[:2] != time.gmtime(self.mtime_ms // 1000)[:2]:
            self.keep_mtime(offset)
        self.mtime_ms = mtime_ms

    def keep_mtime(self, end: int) -> None:
        """Remember that the bytes before `end` were read with the present mtime."""
        if end > (self.earlier_mtimes[-1][0] if self.earlier_mtimes else self.mark.start):
            self.earlier_mtimes.append((end, self.mtime_ms))

    def with_mtimes(self, offset: int, data: bytes, mtime_ms: int) -> list[tuple[bytes, int]]:
        """Cut `data`, which lies at `offset`, into pieces, and pair each with the mtime that it was first read with."""
        pieces = []
        for end, earlier_ms in self.earlier_mtimes:
            if data and offset < end:
                pieces.append((data[: end - offset], earlier_ms))
                offset, data = end, data[end - offset :]
        return [*pieces, (data, mtime_ms)] if data else pieces

    def conflict(self, source: Input) -> str | None:
        """Say why `source` must not go on from here, if it would give the same records other ids."""
        datasets = FORMATS[self.format].datasets
        if self.replacing:
            return "its replacement was interrupted"
        if self.host != source.host:
            return f"it was read with host {self.host}, not {source.host}"
        if not same_zone(self.timezone, source.timezone):
            return f"it was read with time zone {self.timezone}, not {source.timezone}"
        if self.year != source.config.year:
            return f"it was read with year {self.year or 'unset'}, not {source.config.year or 'unset'}"
        if self.columns != list(source.config.columns):
            return f"it was read with columns {','.join(self.columns) or 'from its header'}"
        if source.config.format and source.config.format not in datasets:
            return f"it was read as {datasets[0]}, not {source.config.format}"
        return None

    def is_superseded(self, mtime_ms: int) -> bool:
        """Whether the same bytes with this mtime are another snapshot. Some copies keep whole seconds only."""
        return self.undated and mtime_ms not in (self.mtime_ms, self.mtime_ms // 1000 * 1000)


class FileRow(NamedTuple):
    """One row of the table of files. It holds a checkpoint, or the reason why the file was not read."""

    id: int
    path: str
    identity: str | None
    """None once the file holds other content. The row stays, for a rotated copy to resume from."""
    signature: str | None
    """The file's size and times once it is read to its end. While they stay the same, it is not opened."""
    settings: str
    head_key: str | None = None
    format: str | None = None
    problem: str | None = None
    """Why the file was not read or, if it has a format, the warning in its checkpoint."""
    checkpoint: bytes | None = None
    start_key: str | None = None
    name: str | None = None
    """The name that goes into ids. It and `start_key` are saved and searched, but not read back."""

    def is_there(self) -> bool:
        return self.identity is not None and identity_at(self.path) == self.identity


class Checkpoints:
    """The table of files in the state. It finds a file by its inode, or by how its content begins."""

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

    def unchanged(self, found: Found, settings: str) -> FileRow | None:
        """The file's row, if neither the file nor its settings have changed since it was read to its end."""
        row = self.of(identity(found.stat))
        is_same = row and row.signature == signature(found.stat) and row.settings == settings
        return row if row and is_same and (row.format is None or row.format in FORMATS) else None

    def with_head(self, head_keys: Sequence[str], names: Sequence[str]) -> Iterator[FileRow]:
        """Files with one of these heads, in the order of the keys."""
        statement = _KNOWN_HEADS.format(", ".join(["(?)"] * len(head_keys)))
        for (key,) in self._state.execute(statement, *head_keys):
            yield from self._lookalikes(_WITH_HEAD, "", (key,), names)

    def with_start(self, start_key: str, names: Sequence[str]) -> list[FileRow]:
        """Files whose start key begins with this one."""
        return self._lookalikes(_WITH_START, "start_key DESC,", (start_key, f"{start_key}~"), names)

    def earlier_at(self, path: str, identity: str) -> Iterator[FileRow]:
        """The first files that were read at `path` or under a name that extends it, other than `identity`."""
        low = os.fsencode(path)
        return map(_as_row, self._state.execute(_EARLIER_FILES, low, low + b"\xff", identity))

    def current(self) -> Iterator[FileRow]:
        """The rows of the files that have not been overwritten or truncated."""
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

    def expire(self, now: float) -> None:
        """Forget the files that have been missing for long."""
        with self._state.transaction():
            for row, was_there in self._current():
                if row.is_there() != was_there:
                    since = now if was_there else None
                    self._state.execute("UPDATE files SET missing_since = ? WHERE id = ?", since, row.id)
            self._state.execute("DELETE FROM files WHERE missing_since < ?", now - KEPT_AFTER_DELETION_SECONDS)

    def _lookalikes(self, statement: str, order: str, values: Sequence[str], names: Sequence[str]) -> list[FileRow]:
        run, named = self._state.execute, statement.format(f"AND name = ? ORDER BY {order} id DESC")
        alike = [_as_row(row) for row in sorted(run(statement.format(""), *values), reverse=True)]
        with_name = (_as_row(row) for name in names for row in run(named, *values, name))
        return worth_comparing(alike, with_name) if self._state.version > 1 else alike  # format 1 has no names

    def _current(self) -> Iterator[tuple[FileRow, bool]]:
        """Each current row, with whether its file was there at the last look."""
        return ((_as_row(row[:-1]), bool(row[-1])) for rows in self._state.pages(_CURRENT) for row in rows)


def worth_comparing(alike: list[FileRow], with_fitting_name: Iterable[FileRow]) -> list[FileRow]:
    """Where very many files begin alike, as the outputs of jobs do, only those with a fitting name are compared."""
    return alike if len(alike) < MAX_LOOKALIKES else list(with_fitting_name)


def _as_row(values: Sequence[Any]) -> FileRow:
    return FileRow(values[0], os.fsdecode(values[1]), *values[2:])
