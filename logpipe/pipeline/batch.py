"""What has been read since the last commit. One transaction stores all of it, or none."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from logpipe.delivery.checkpoints import MAX_LOOKALIKES, FileRow
from logpipe.delivery.spool import Packed, pack
from logpipe.stores.base import Write

_FULL_WRITES = 2000
_FULL_FILES = 500


class Load(NamedTuple):
    """A batch as it goes into the state, perhaps by way of another process."""

    writes: list[Packed]
    rows: list[FileRow]
    counts: Counter[str]


class Batch:
    def __init__(self, keep: Callable[[Load], None]) -> None:
        self.writes: list[Write] = []
        self.counts: Counter[str] = Counter()
        self._keep = keep
        self._rows: dict[int, Callable[[], FileRow]] = {}
        self._identities: set[str] = set()
        self._heads: dict[str | None, dict[int, Callable[[], FileRow]]] = {}

    @property
    def is_full(self) -> bool:
        return len(self.writes) >= _FULL_WRITES or len(self._rows) >= _FULL_FILES

    def save(self, row_id: int, identity: str, row: Callable[[], FileRow], head_key: str | None = None) -> None:
        """`row` is called at the commit, so a checkpoint is serialised once however often it moved."""
        self._rows[row_id] = row
        self._identities.add(identity)
        self._heads.setdefault(head_key, {})[row_id] = row

    def has(self, identity: str) -> bool:
        return identity in self._identities

    def beginning_with(self, head_keys: Sequence[str]) -> Iterator[FileRow]:
        """As `Checkpoints.beginning_with`, so that a copy finds its original wherever the commits fall."""
        for key in head_keys:
            yield from (row() for row in islice(reversed(self._heads.get(key, {}).values()), MAX_LOOKALIKES))

    def commit(self) -> None:
        """After an error the batch is still whole, and can be committed later."""
        if not (self.writes or self._rows):
            return
        self._keep(Load(pack(self.writes), [row() for row in self._rows.values()], self.counts))
        self.writes, self.counts, self._rows, self._identities, self._heads = [], Counter(), {}, set(), {}
