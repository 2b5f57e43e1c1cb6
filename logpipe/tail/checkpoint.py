"""How far a file has been read. Stored as JSON; a change of shape needs a new state format version."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from logpipe.delivery.spool import Revision
from logpipe.parsers.base import State
from logpipe.parsers.registry import FORMATS
from logpipe.parsers.times import DAY_MS
from logpipe.sources.trail import Mark
from logpipe.tail.inputs import Input, same_zone

_SEAL = b'{"crc":%d,'
_WITHDRAWN_KEPT = 100
_MTIME_STEP_MS = 30 * DAY_MS


class Provisional(NamedTuple):
    """An event that came out before the end of its record was seen. If the record grows, it is replaced."""

    dataset: str
    month: str
    digest: str
    end: int
    """Where the file ended at the time."""
    is_due: bool = False
    """It has to be sent also if it has not changed, and it has not been counted."""

    def withdrawal(self, id_: str, owner: str) -> Revision:
        return Revision("delete", self.dataset, self.month, id_, b"", owner, self.digest, is_whole=False)


@dataclass
class Checkpoint:
    """Where the reading of one generation of a file stands, and the settings that its ids depend on."""

    name: str
    format: str
    host: str
    timezone: str
    year: int | None
    destination: str
    mark: Mark
    """Covers all that was seen, which can go beyond `offset`."""
    offset: int
    """The end of the last whole record."""
    state: State = field(default_factory=dict)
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
    """The latest halves that were taken back. A store that is restored from a backup may have them again."""
    last_stored: int | None = None
    """The offset of the last record that the store had of this log, where it was read with a state that is lost."""
    read_before: int = 0
    """The bytes up to here are read for a second time, so what has expired of them is not stored again."""

    @classmethod
    def load(cls, stored: bytes | None) -> "Checkpoint | None":
        """None if there is none, or it is damaged. SQLite's own check does not look into a value."""
        if not isinstance(stored, bytes):
            return None
        try:
            values = orjson.loads(stored)
            crc = values.pop("crc", None)  # format 1 has none
            if crc is not None and crc != zlib.crc32(stored.removeprefix(_SEAL % crc)):
                return None
            values["mark"] = Mark(*values["mark"])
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
        """Go on from `offset` with another mtime. The old one is kept if the year of a stamp could turn on it."""
        earlier = self.earlier_mtimes
        if not earlier or abs(mtime_ms - earlier[-1][1]) > _MTIME_STEP_MS:
            self.keep_mtime(offset)
        self.mtime_ms = mtime_ms

    def keep_mtime(self, end: int) -> None:
        if end > (self.earlier_mtimes[-1][0] if self.earlier_mtimes else self.mark.start):
            self.earlier_mtimes.append((end, self.mtime_ms))

    def with_mtimes(self, offset: int, data: bytes, mtime_ms: int) -> list[tuple[bytes, int]]:
        """`data`, which lies at `offset`, in pieces, each with the mtime that it was first read with."""
        pieces = []
        for end, earlier_ms in self.earlier_mtimes:
            if data and offset < end:
                pieces.append((data[: end - offset], earlier_ms))
                offset, data = end, data[end - offset :]
        return [*pieces, (data, mtime_ms)] if data else pieces

    def conflict(self, source: Input) -> str | None:
        """Why `source` must not go on from here: it would give the same records other ids."""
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
