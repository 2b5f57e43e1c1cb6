"""The writes and checkpoints that have come of reading since the last commit. One transaction stores all or none."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from logpipe.delivery.spool import Change, SpoolRow, pack
from logpipe.stores.base import Write
from logpipe.stores.embedded.packing import ReadyBlock, ready_blocks
from logpipe.tail.checkpoints import MAX_LOOKALIKES, FileRow, worth_comparing

_FULL_WRITES = 2000
_FULL_FILES = 500


class PackedBatch(NamedTuple):
    """A batch that is compressed and ready to be stored. A worker sends it to its parent in this form."""

    writes: list[SpoolRow]
    rows: list[FileRow]
    counts: Counter[str]
    blocks: list[ReadyBlock]
    """Its new documents as the embedded store keeps them, if that store wants them made ahead."""


class WriteBatch:
    """Gathers writes, checkpoints and counts until they are committed together."""

    def __init__(self, keep: Callable[[PackedBatch], None], wants_blocks: Callable[[], bool]) -> None:
        self._keep = keep
        self._wants_blocks = wants_blocks
        self._clear()

    @property
    def is_full(self) -> bool:
        return len(self.writes) >= _FULL_WRITES or len(self._rows) >= _FULL_FILES

    def save(self, row: FileRow, identity: str) -> None:
        """Add a checkpoint. Nothing that can fail may come between adding a file's writes and this call."""
        earlier = self._rows.get(row.id)
        self._rows[row.id] = row
        self._identities.add(identity)
        self._heads.setdefault(row.head_key, {})[row.id] = None
        if row.start_key and not (earlier and earlier.start_key == row.start_key):
            insort(self._starts, (row.start_key, row.id))

    def has(self, identity: str) -> bool:
        """Whether a checkpoint of this file waits to be committed."""
        return identity in self._identities

    def with_head(self, head_keys: Sequence[str], names: Sequence[str]) -> Iterator[FileRow]:
        """Like `Checkpoints.with_head`, so that a copy finds an original whose checkpoint is not committed yet."""
        for key in head_keys:
            if key in self._heads:
                yield from self._lookalikes(list(self._heads[key]), names)

    def with_start(self, start_key: str, names: Sequence[str]) -> list[FileRow]:
        first, end = (bisect_left(self._starts, (key,)) for key in (start_key, f"{start_key}~"))
        return self._lookalikes([id_ for _, id_ in self._starts[first:end]], names)

    def commit(self) -> None:
        """After an error the batch is still whole, and can be committed later."""
        if self.writes or self._rows:
            spooled = pack(self.writes)
            blocks = list(self._blocks(spooled)) if self._wants_blocks() else []
            self._keep(PackedBatch(spooled, list(self._rows.values()), self.counts, blocks))
            self._clear()

    def _blocks(self, spooled: list[SpoolRow]) -> Iterator[ReadyBlock]:
        """Only the writes of one row of the spool are sure to reach the store together."""
        writes = (change if isinstance(change, Write) else Write(*change[:5]) for change in self.writes)
        for row in spooled:
            yield from ready_blocks(islice(writes, row.writes))

    def _lookalikes(self, ids: list[int], names: Sequence[str]) -> list[FileRow]:
        rows = [self._rows[id_] for id_ in reversed(ids)]
        return worth_comparing(rows, islice((row for row in rows if row.name in names), MAX_LOOKALIKES))

    def _clear(self) -> None:
        self.writes: list[Change] = []
        self.counts: Counter[str] = Counter()
        self._rows: dict[int, FileRow] = {}
        self._identities: set[str] = set()
        self._heads: dict[str | None, dict[int, None]] = {}
        self._starts: list[tuple[str, int]] = []
