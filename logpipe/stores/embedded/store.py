"""`Store` on one SQLite file."""

import logging
import sqlite3
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import orjson

from logpipe.errors import LogpipeError
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import Address, Outcome, Versions, Write, month_of
from logpipe.stores.embedded import aggregation, database, hours, writing
from logpipe.stores.embedded.ordering import newest_first
from logpipe.stores.embedded.packing import WaitingBlocks
from logpipe.stores.embedded.partition import Partition
from logpipe.stores.embedded.planning import plan
from logpipe.stores.embedded.reading import PartitionReader
from logpipe.stores.months import fetch_from_both
from logpipe.stores.query import Bucket, Grouping, Metric, OneOf, Query

log = logging.getLogger(__name__)

_BLOCKS_AFTER_A_WRITE = 8
_BLOCKS_IN_A_STEP = 32
_PAUSE_SECONDS = 0.11
"""A writer that waits for the lock tries it ten times a second."""
_RETRY_PACKING_SECONDS = 600


class EmbeddedStore:
    """The `Store` on one SQLite file. Nothing is created before the first `prepare`, `setup` or `write`."""

    overlaps_writes = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._packs_from = 0.0
        self.waiting_blocks = WaitingBlocks()
        """Whoever knows of writes before they come may put their blocks here."""

    @property
    def name(self) -> str:
        return str(self._path)

    def prepare(self) -> list[str]:
        database.change(self._path, lambda _: None)
        return []

    def setup(self) -> list[str]:
        """Create the store if it is not there, and compress what an older release left. Return what to tell."""
        while self._pack(_BLOCKS_IN_A_STEP):
            time.sleep(_PAUSE_SECONDS)
        return [self.describe()]

    def describe(self) -> str:
        if not self._path.exists():
            return f"embedded store {self._path}: not created yet"
        with database.reading(self._path) as connection:
            (size,) = connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            version = database.format_of(connection)
        return f"embedded store {self._path}: {size / 1e6:,.1f} MB, format {version}, SQLite {sqlite3.sqlite_version}"

    def write(self, writes: Sequence[Write]) -> list[Outcome]:
        ready = self.waiting_blocks.take(writes)
        outcomes, needs_packing = database.change(
            self._path, lambda connection: (writing.apply(connection, writes, ready), writing.next_to_pack(connection))
        )
        if needs_packing and time.monotonic() >= self._packs_from:
            try:
                self._pack(_BLOCKS_AFTER_A_WRITE)
            except LogpipeError as error:
                log.warning("events are stored, but cannot be compressed for now: %s", error)
                self._packs_from = time.monotonic() + _RETRY_PACKING_SECONDS
        return outcomes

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
            return hours.versions(connection, datasets, known) if database.format_of(connection) > 1 else None

    def refresh(self) -> None:
        """A write can be found as soon as it returns."""

    def search(self, query: Query, limit: int | None = None) -> Generator[Fields, None, None]:
        return self._newest_first(query, None, limit)

    def select(self, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
        return self._newest_first(query, fields, None)

    def aggregate(self, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric] = ()) -> Iterator[Bucket]:
        for grouping in group_by:
            if isinstance(grouping, OneOf):
                query = query.narrowed(grouping)
        with self._readers(query) as readers:
            return aggregation.aggregate((hits for each in readers for hits in each.hits()), group_by, metrics)

    def scan(self, query: Query) -> Generator[Fields, None, None]:
        with self._readers(query) as readers:
            for hits in (hits for each in readers for hits in each.hits()):
                yield from hits.documents()

    def count(self, query: Query) -> int:
        with self._readers(query) as readers:
            return sum(map(PartitionReader.count, readers))

    def ids(self, dataset: str) -> set[str]:
        with database.reading(self._path) as connection:
            partition = Partition.find(connection, dataset, "")
            return set(partition.ids() if partition else ())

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

    def _pack(self, most_blocks: int) -> bool:
        if was_needed := database.change(self._path, partial(writing.pack, most_blocks=most_blocks)):
            database.shrink(self._path)
        return was_needed

    def _newest_first(
        self, query: Query, fields: Sequence[str] | None, limit: int | None
    ) -> Generator[Fields, None, None]:
        with self._readers(query, fields) as readers, closing(newest_first(readers, limit)) as documents:
            yield from islice(documents, limit)

    @contextmanager
    def _readers(self, query: Query, fields: Sequence[str] | None = None) -> Iterator[list[PartitionReader]]:
        """One for each partition that may hold matches, newest month first."""
        with database.reading(self._path) as connection:
            partitions = [each for each in Partition.all(connection) if each.dataset in query.datasets]
            plans = {dataset: plan(query.condition, dataset) for dataset in {each.dataset for each in partitions}}
            yield [PartitionReader(each, how, fields) for each in partitions if (how := plans[each.dataset])]


def _merge_indices(connection: sqlite3.Connection) -> None:
    for partition in Partition.all(connection):
        partition.merge_index()


def _documents(connection: sqlite3.Connection, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
    found: dict[Address, Fields | None] = dict.fromkeys(addresses)
    for (dataset, month), own in groupby(sorted(found), itemgetter(0, 1)):
        if partition := Partition.find(connection, dataset, month):
            keys = partition.keys_of([address.id for address in own])
            bodies = partition.bodies(keys.values())
            found |= {Address(dataset, month, id): orjson.loads(bodies[key]) for id, key in keys.items()}
    return found
