"""The version of each hour that has documents.

A version is drawn at random in the transaction that changes the hour. A counter would give the same values again after
the file was restored, or deleted and filled anew.
"""

import os
import sqlite3
from collections.abc import Collection, Sequence

from logpipe.stores.base import MonthVersion, Versions

TABLE = """CREATE TABLE hours (
    partition INTEGER NOT NULL, start_ms INTEGER NOT NULL, version TEXT NOT NULL, PRIMARY KEY (partition, start_ms)
) WITHOUT ROWID"""


def mark(connection: sqlite3.Connection, partition: int, changed: Collection[int], emptied: Collection[int]) -> None:
    """Give these hours and their partition a new version, and forget the hours that have no documents left."""
    version = os.urandom(8).hex()
    connection.execute("UPDATE partitions SET stamp = ? WHERE number = ?", (version, partition))
    connection.execute(
        "INSERT OR REPLACE INTO hours SELECT ?, value, ? FROM json_each(?)", (partition, version, str(list(changed)))
    )
    connection.executemany(
        "DELETE FROM hours WHERE partition = ? AND start_ms = ?", [(partition, start_ms) for start_ms in emptied]
    )


def versions(connection: sqlite3.Connection, datasets: Sequence[str], known: Versions) -> Versions:
    found: Versions = {}
    for number, dataset, month, stamp in connection.execute("SELECT number, dataset, month, stamp FROM partitions"):
        if dataset not in datasets:
            continue
        if (earlier := known.get((dataset, month))) and earlier.stamp == stamp:
            found[dataset, month] = earlier
        elif hours := dict(connection.execute("SELECT start_ms, version FROM hours WHERE partition = ?", (number,))):
            found[dataset, month] = MonthVersion(stamp, hours)
    return found
