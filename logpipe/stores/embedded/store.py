"""`Store` on one SQLite file."""

import heapq
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import orjson

from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import Address, Outcome, Versions, Write, month_of, order_of
from logpipe.stores.embedded import aggregation, database, hours, writing
from logpipe.stores.embedded.partition import Partition
from logpipe.stores.embedded.planning import plan
from logpipe.stores.embedded.reading import PartitionReader, TimeMarker
from logpipe.stores.months import fetch_from_both
from logpipe.stores.query import Bucket, Grouping, Metric, OneOf, Query


class EmbeddedStore:
    """The `Store` on one SQLite file. Nothing is created before the first `prepare`, `setup` or `write`."""

    overlaps_writes = False

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def name(self) -> str:
        return str(self._path)

    def prepare(self) -> list[str]:
        database.change(self._path, lambda _: None)
        return []

    def setup(self) -> list[str]:
        """Create the store if it is not there. Return what to tell the operator."""
        self.prepare()
        return [self.describe()]

    def describe(self) -> str:
        if not self._path.exists():
            return f"embedded store {self._path}: not created yet"
        with database.reading(self._path) as connection:
            (size,) = connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
        return (
            f"embedded store {self._path}: {size / 1e6:,.1f} MB, "
            f"format {database.FORMAT_VERSION}, SQLite {sqlite3.sqlite_version}"
        )

    def write(self, writes: Sequence[Write]) -> list[Outcome]:
        return database.change(self._path, lambda connection: writing.apply(connection, writes))

    def fetch(self, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
        database.settle(self._path)
        with suppress(database.NoStoreError), database.reading(self._path) as connection:
            return fetch_from_both(addresses, partial(_documents, connection))
        return dict.fromkeys(addresses)

    def expired(self) -> dict[str, str]:
        with suppress(database.NoStoreError), database.reading(self._path) as connection:
            return writing.first_kept(connection)
        return {}

    def versions(self, datasets: Sequence[str], known: Versions) -> Versions | None:
        with database.reading(self._path) as connection:
            return hours.versions(connection, datasets, known) if hours.are_kept(connection) else None

    def refresh(self) -> None:
        """A write can be found as soon as it returns."""

    def search(self, query: Query, limit: int | None = None) -> Generator[Fields, None, None]:
        with self._readers(query) as readers:
            yield from islice(_newest_first(readers, lambda reader: reader.search(limit)), limit)

    def select(self, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
        """Decoding whole documents is faster than having SQLite pick fields from them."""
        with self._readers(query) as readers:
            yield from _newest_first(readers, PartitionReader.select)

    def aggregate(self, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric] = ()) -> Iterator[Bucket]:
        for grouping in group_by:
            if isinstance(grouping, OneOf):
                query = query.narrowed(grouping)
        with self._readers(query) as readers:
            return aggregation.aggregate(chain.from_iterable(each.gather() for each in readers), group_by, metrics)

    def scan(self, query: Query) -> Generator[Fields, None, None]:
        with self._readers(query) as readers:
            yield from chain.from_iterable(map(PartitionReader.scan, readers))

    def count(self, query: Query) -> int:
        with self._readers(query) as readers:
            return sum(map(PartitionReader.count, readers))

    def expire(self, dataset: str, before_ms: int) -> int:
        """Remove the dataset's months that ended at or before `before_ms`, and return how many there were."""
        if not self._path.exists():
            return 0
        first_kept = month_of(iso(max(before_ms, 0)))
        months = database.change(self._path, lambda connection: writing.expire(connection, dataset, first_kept))
        if months:
            database.shrink(self._path)
        return months

    def purge(self) -> None:
        """Erase what overwritten and deleted documents have left in the file."""
        database.change(self._path, _merge_indices)
        database.rewrite(self._path)

    def close(self) -> None:
        """Nothing stays open between calls."""

    @contextmanager
    def _readers(self, query: Query) -> Iterator[list[PartitionReader]]:
        """One for each partition that may hold matches, newest month first."""
        plans = {dataset: plan(query.condition, dataset) for dataset in query.datasets}
        with database.reading(self._path) as connection:
            partitions = Partition.all(connection)
            yield [PartitionReader(connection, each, how) for each in partitions if (how := plans.get(each.dataset))]


def _merge_indices(connection: sqlite3.Connection) -> None:
    for partition in Partition.all(connection):
        partition.merge_index()


def _documents(connection: sqlite3.Connection, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
    found: dict[Address, Fields | None] = dict.fromkeys(addresses)
    for (dataset, month), own in groupby(sorted(found), itemgetter(0, 1)):
        if partition := Partition.find(connection, dataset, month):
            for id, key in partition.keys_of([address.id for address in own]).items():
                found[Address(dataset, month, id)] = orjson.loads(partition.body(key))
    return found


def _newest_first(
    readers: list[PartitionReader], read: Callable[[PartitionReader], Iterator[Fields]]
) -> Iterable[Fields]:
    undated = [read(reader) for reader in readers if not reader.month]
    dated = [reader for reader in readers if reader.month]
    # An older month is not looked at until the newer ones are used up.
    months = (_merged(map(read, month)) for _, month in groupby(dated, lambda reader: reader.month))
    return (each for each in _merged([chain.from_iterable(months), *undated]) if not isinstance(each, TimeMarker))


def _merged(streams: Iterable[Iterator[Fields]]) -> Iterable[Fields]:
    return heapq.merge(*streams, key=order_of, reverse=True)
