"""Removing old months, and the record of how far that has gone."""

import sqlite3

from logpipe.stores.embedded.partition import Partition


def expire(connection: sqlite3.Connection, dataset: str, first_kept: str) -> int:
    """Inside the caller's transaction. Return how many months were removed."""
    connection.execute(
        "CREATE TABLE IF NOT EXISTS expired (dataset TEXT, first_kept TEXT, UNIQUE (dataset, first_kept))"
    )
    connection.execute("INSERT OR IGNORE INTO expired VALUES (?, ?)", (dataset, first_kept))
    old = [one for one in Partition.all(connection) if one.dataset == dataset and "" < one.month < first_kept]
    for partition in old:
        partition.drop()
    return len(old)


def first_kept(connection: sqlite3.Connection) -> dict[str, str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'expired'").fetchone():
        return {}
    return dict(connection.execute("SELECT dataset, max(first_kept) FROM expired GROUP BY dataset"))
