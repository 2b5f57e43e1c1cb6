"""Removing old months, and the record of how far that has gone."""

import sqlite3

from logpipe.stores.embedded.partition import Partition, milliseconds
from logpipe.stores.months import OTHER


def expire(connection: sqlite3.Connection, dataset: str, first_kept: str) -> int:
    """Inside the caller's transaction. Return how many months were removed."""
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
        while keys := other.oldest(milliseconds(f"{first_kept.replace('.', '-')}-01T00:00:00Z")):
            other.remove(list(keys.values()))
            months.update(id.partition(":")[0] for id in keys)
    return len(months)


def first_kept(connection: sqlite3.Connection) -> dict[str, str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'expired'").fetchone():
        return {}
    return dict(connection.execute("SELECT dataset, max(first_kept) FROM expired GROUP BY dataset"))
