"""Changes the store inside the caller's transaction: applies writes, packs loose documents, or removes old months."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from logpipe.stores.base import Outcome, Verdict, Write
from logpipe.stores.embedded import packing
from logpipe.stores.embedded.packing import ReadyBlock
from logpipe.stores.embedded.partition import Partition
from logpipe.stores.months import OTHER, in_other, own_months

_REMOVED_AT_ONCE = 2000
_STORED = Outcome(Verdict.STORED)
_DUPLICATE = Outcome(Verdict.DUPLICATE)


def apply(connection: sqlite3.Connection, writes: Sequence[Write], ready: Sequence[ReadyBlock] = ()) -> list[Outcome]:
    """`ready` may have blocks for some of the writes."""
    writes = _routed(connection, writes)
    by_partition: dict[tuple[str, str], dict[str, Write]] = defaultdict(dict)
    for write in writes:
        by_partition[write.dataset, write.month][write.id] = write
    refused = {place: _apply_to(connection, *place, own, ready) for place, own in by_partition.items()}
    if not any(refused.values()):
        return [_STORED] * len(writes)
    return [refused[write.dataset, write.month].get(write.id, _STORED) for write in writes]


def _routed(connection: sqlite3.Connection, writes: Sequence[Write]) -> list[Write]:
    """Readdress those that belong in the shared partition, or are there already."""
    routed = list(writes)
    partitions = Partition.all(connection)
    for dataset in {write.dataset for write in writes}:
        existing = {each.month: each for each in partitions if each.dataset == dataset}
        mine = {at: write for at, write in enumerate(writes) if write.dataset == dataset}
        own = own_months(mine.values(), existing)
        other = existing.get(OTHER)
        split = {month for month in own if month and other and other.between(f"{month}:", f"{month};", 1)}
        moved = {at: in_other(write) for at, write in mine.items() if write.month not in own or write.month in split}
        stored = other.keys_of([write.id for write in moved.values()]) if other and split else {}
        for at, write in moved.items():
            if writes[at].month not in own or write.id in stored:
                routed[at] = write
    return routed


def _apply_to(
    connection: sqlite3.Connection, dataset: str, month: str, writes: dict[str, Write], ready: Sequence[ReadyBlock]
) -> dict[str, Outcome]:
    """Return the outcomes of the writes that were not stored."""
    partition = Partition.find(connection, dataset, month)
    stored = partition.keys_of(list(writes)) if partition else {}
    refused = {id: _DUPLICATE for id in stored if writes[id].action == "create"}
    old = {id: key for id, key in stored.items() if id not in refused}
    if partition and old:
        bodies = partition.bodies(key for id, key in old.items() if writes[id].action == "index")
        old = {id: key for id, key in old.items() if bodies.get(key) != writes[id].body}
    new = {id: write for id, write in writes.items() if write.action != "delete" and (id in old or id not in stored)}
    blocks = list(packing.covering(new, ready))
    blocks += packing.covering(new, list(filter(None, map(packing.ready_block, packing.in_blocks(list(new.values()))))))
    for id, fault in packing.faults(list(new.values())).items():
        refused[id] = Outcome(Verdict.REJECTED, fault)
        old.pop(id, None)
        del new[id]
    if partition and old:
        partition.remove(old)
    if blocks or new:
        (partition or Partition.create(connection, dataset, month)).add(blocks, list(new.values()))
    return refused


def next_to_pack(connection: sqlite3.Connection) -> Partition | None:
    """The newest partition that has many loose documents."""
    return next(filter(Partition.needs_packing, Partition.all(connection)), None)


def pack(connection: sqlite3.Connection, most_blocks: int) -> bool:
    """Pack some loose documents, and return whether that was needed."""
    if partition := next_to_pack(connection):
        partition.pack(most_blocks)
    return partition is not None


def expire(connection: sqlite3.Connection, dataset: str, first_kept: str) -> int:
    """Remove a dataset's months before `first_kept`, record that, and return how many there were."""
    connection.execute(
        "CREATE TABLE IF NOT EXISTS expired (dataset TEXT, first_kept TEXT, UNIQUE (dataset, first_kept))"
    )
    connection.execute("INSERT OR IGNORE INTO expired VALUES (?, ?)", (dataset, first_kept))
    old = [
        one for one in Partition.all(connection) if one.dataset == dataset and one.is_monthly and one.month < first_kept
    ]
    for partition in old:
        partition.drop()
    months = {partition.month for partition in old}
    if other := Partition.find(connection, dataset, OTHER):
        while keys := other.between("", first_kept, _REMOVED_AT_ONCE):
            other.remove(keys)
            months.update(id.partition(":")[0] for id in keys)
    return len(months)


def first_kept(connection: sqlite3.Connection) -> dict[str, str]:
    """For each dataset, the first month that `expire` has kept."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'expired'").fetchone():
        return {}
    return dict(connection.execute("SELECT dataset, max(first_kept) FROM expired GROUP BY dataset"))
