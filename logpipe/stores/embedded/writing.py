"""Changes the store inside the caller's transaction: applies a batch of writes, or removes old months."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

import orjson

from logpipe.parsers.times import checked
from logpipe.stores.base import Outcome, Verdict, Write, start_of_month
from logpipe.stores.embedded import terms
from logpipe.stores.embedded.partition import Partition, Row
from logpipe.stores.months import OTHER, in_other, own_months
from logpipe.stores.window import milliseconds

_STORED = Outcome(Verdict.STORED)
_DUPLICATE = Outcome(Verdict.DUPLICATE)


def apply(connection: sqlite3.Connection, writes: Sequence[Write]) -> list[Outcome]:
    writes = _routed(connection, writes)
    outcomes = [_STORED] * len(writes)
    for (dataset, month), own in _positions(writes).items():
        for position, outcome in zip(
            own, _apply_to(connection, dataset, month, [writes[at] for at in own]), strict=True
        ):
            outcomes[position] = outcome
    return outcomes


def _positions(writes: Sequence[Write]) -> dict[tuple[str, str], list[int]]:
    positions = defaultdict(list)
    for position, write in enumerate(writes):
        positions[write.dataset, write.month].append(position)
    return positions


def _routed(connection: sqlite3.Connection, writes: Sequence[Write]) -> list[Write]:
    """Readdress those that belong in the shared partition, or are there already."""
    routed = list(writes)
    partitions = Partition.all(connection)
    for dataset in {write.dataset for write in writes}:
        existing = {each.month: each for each in partitions if each.dataset == dataset}
        mine = {at: write for at, write in enumerate(writes) if write.dataset == dataset}
        own = own_months(mine.values(), existing)
        other = existing.get(OTHER)
        split = {month for month in own if month and other and other.has_ids_from(f"{month}:")}
        moved = {at: in_other(write) for at, write in mine.items() if write.month not in own or write.month in split}
        stored = other.keys_of([write.id for write in moved.values()]) if other and split else {}
        for at, write in moved.items():
            if writes[at].month not in own or write.id in stored:
                routed[at] = write
    return routed


def _apply_to(connection: sqlite3.Connection, dataset: str, month: str, writes: list[Write]) -> list[Outcome]:
    partition = Partition.find(connection, dataset, month)
    keys = partition.keys_of([write.id for write in writes]) if partition else {}
    outcomes, old, new = [], [], []
    for write in writes:
        key = keys.get(write.id)
        if key is not None and write.action == "create":
            outcomes.append(_DUPLICATE)
            continue
        if key is not None and partition and partition.body(key) == write.body:
            outcomes.append(_STORED)
            continue
        try:
            if write.action != "delete":
                new.append(_row(write))
        except ValueError as error:
            outcomes.append(Outcome(Verdict.REJECTED, str(error)))
            continue
        if key is not None:
            old.append(key)
        outcomes.append(_STORED)
    if old and partition:
        partition.remove(old)
    if new:
        (partition or Partition.create(connection, dataset, month)).add(new)
    return outcomes


def _row(write: Write) -> Row:
    try:
        document = orjson.loads(write.body)
        time_ms = checked(milliseconds(document["@timestamp"]))
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"the document is not a JSON object with a valid @timestamp ({error})") from error
    offset = document.get("log.offset")
    if offset is not None and not (type(offset) is int and offset.bit_length() < 64):
        raise ValueError("the document's log.offset is not a whole number of 64 bits")
    return time_ms, offset, write.id, bytearray(write.body), terms.of_document(document)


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
        while keys := other.oldest(milliseconds(start_of_month(first_kept))):
            other.remove(list(keys.values()))
            months.update(id.partition(":")[0] for id in keys)
    return len(months)


def first_kept(connection: sqlite3.Connection) -> dict[str, str]:
    """For each dataset, the first month that `expire` has kept."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'expired'").fetchone():
        return {}
    return dict(connection.execute("SELECT dataset, max(first_kept) FROM expired GROUP BY dataset"))
