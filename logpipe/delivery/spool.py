"""The disk queue of writes that wait for the store. It holds them in order, in compressed batches."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import orjson
from isal import isal_zlib as zlib

from logpipe.delivery.bulk import in_batches
from logpipe.delivery.state import State
from logpipe.errors import DataDirError
from logpipe.stores.base import Action, Address, Outcome, Write

_BATCH_WRITES = 4000
_REQUEST_WRITES = 5000
_REQUEST_BYTES = 5 * 2**19


class Revision(NamedTuple):
    """A write about a record that was seen before its end was. It may change only what its own file has stored.

    `create` sends the record for the first time, `index` sends it again as it has grown, and `delete` takes it back.
    """

    action: Action
    dataset: str
    month: str
    id: str
    body: bytes
    owner: str
    """The file's fingerprint. Empty if the file may be a partial copy, which must leave its original's events."""
    replaces: str
    """The digest of the document that was sent before, if there was one."""
    is_whole: bool
    """The record's end was seen, so this write may replace any half of it."""

    @property
    def address(self) -> Address:
        return Address(self.dataset, self.month, self.id)


Change = Write | Revision
Result = tuple[Change, Outcome]
"""A write as it was made or, if the store has put it off, the change as it was."""
Writer = Callable[[Sequence[Change]], list[Result]]
"""Makes changes in a store, and returns a result for each, in their order."""


class DamagedBatchError(DataDirError):
    """A batch of the spool cannot be unpacked. SQLite checks its own structure only."""

    def __init__(self, position: int) -> None:
        super().__init__("a batch in the spool is damaged; the next ingest or run reads its files again")
        self.position = position


class BulkRequest(NamedTuple):
    """Consecutive batches of the spool, as many as are sent to the store at once."""

    first: int
    last: int
    writes: list[Change]
    ids: set[str]


class SpoolRow(NamedTuple):
    """One compressed batch of writes, as the spool stores it."""

    writes: int
    data: bytes


class Backlog(NamedTuple):
    """Says how much waits in the spool."""

    writes: int
    bytes: int

    @classmethod
    def of(cls, counters: Counter[str]) -> "Backlog":
        return cls(counters["spool_writes"], counters["spool_bytes"])


class Spool:
    """The table of waiting writes in the state. Call `add` and `settle` inside a transaction."""

    def __init__(self, state: State) -> None:
        self._state = state

    def backlog(self) -> Backlog:
        return Backlog.of(self._state.counters())

    def add(self, batches: Sequence[SpoolRow]) -> None:
        for batch in batches:
            self._insert(None, batch)

    def next_after(self, position: int) -> BulkRequest | None:
        writes: list[Change] = []
        first = size = 0
        while size < _REQUEST_BYTES and len(writes) < _REQUEST_WRITES:
            rows = self._state.execute("SELECT id, batch FROM spool WHERE id > ? ORDER BY id LIMIT 1", position)
            if not rows:
                break
            position, packed = rows[0]
            first = first or position
            try:
                heads, *bodies = zlib.decompress(packed).split(b"\n")
            except zlib.error as error:  # type: ignore[misc]
                raise DamagedBatchError(position) from error
            writes += [
                Write._make((*head, body)) if len(head) == 4 else Revision._make((*head[:4], body, *head[4:]))
                for head, body in zip(orjson.loads(heads), bodies, strict=True)
            ]
            size += sum(map(len, bodies))
        return BulkRequest(first, position, writes, {write.id for write in writes}) if first else None

    def settle(self, first: int, last: int, left: Sequence[Change] = ()) -> None:
        """Remove the batches of a request. The writes that are `left` of it keep their place in the order."""
        span = "FROM spool WHERE id BETWEEN ? AND ?"
        writes, size = self._state.execute(f"SELECT sum(writes), sum(length(batch)) {span}", first, last)[0]
        self._state.execute(f"DELETE {span}", first, last)
        self._state.count({"spool_writes": -writes, "spool_bytes": -size})
        if left:
            self._insert(last, _packed(left))

    def _insert(self, position: int | None, batch: SpoolRow) -> None:
        self._state.execute("INSERT INTO spool VALUES (?, ?, ?)", position, *batch)
        self._state.count({"spool_writes": batch.writes, "spool_bytes": len(batch.data)})


def pack(writes: Sequence[Change]) -> list[SpoolRow]:
    """Compress writes for the spool.

    This is the costly part, which needs no transaction and can be done in a worker.
    """
    return [_packed(batch) for batch in in_batches(writes, _BATCH_WRITES)]


def _packed(writes: Sequence[Change]) -> SpoolRow:
    heads = orjson.dumps([write[:4] + write[5:] for write in writes])
    return SpoolRow(len(writes), zlib.compress(b"\n".join([heads, *[write.body for write in writes]]), level=1))
