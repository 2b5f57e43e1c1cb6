"""The store on Elasticsearch or OpenSearch."""

from collections.abc import Generator, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from logpipe.config.tables import ServerConfig
from logpipe.errors import StoreError
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import INDEX_OF, Address, Outcome, Verdict, Versions, Write, month_of
from logpipe.stores.elastic import admin, aggregation, bulk, expiry, indices, search, versions
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import checked_prefix, dataset_patterns, index_name
from logpipe.stores.elastic.routing import Router
from logpipe.stores.months import OTHER, fetch_from_both
from logpipe.stores.query import AllOf, Bucket, Grouping, Metric, Query


class ElasticStore:
    """The `Store` on a search server. Making one checks the settings and connects to nothing."""

    overlaps_writes = True

    def __init__(self, settings: ServerConfig, prefix: str) -> None:
        self._prefix = checked_prefix(prefix)
        self._connection = Connection(settings)
        self._router = Router(self._connection, self._prefix)
        self._guessed: list[str] | None = None
        self._unrefreshed: set[str] = set()

    @property
    def name(self) -> str:
        return self._connection.name

    def prepare(self) -> list[str]:
        warnings = admin.index_warnings(self._connection, self._prefix)
        try:
            admin.install_templates(self._connection, self._prefix)
        except admin.TemplatesForbiddenError:
            warnings.append(
                f"may not check or install the index templates on {self.name} (403), so going on without; "
                "if nobody has run `logpipe setup`, give the output of `logpipe setup --print` to an administrator"
            )
        return warnings

    def write(self, writes: Sequence[Write]) -> list[Outcome]:
        routed = self._router.route(writes)
        sent = [write for write in routed if write]
        outcomes = bulk.send(self._connection, self._prefix, sent)
        for index, outcome in set(zip(map(INDEX_OF, sent), outcomes, strict=True)):
            # A duplicate may be from a request whose reply was lost, and so not searchable yet.
            if outcome.verdict in (Verdict.STORED, Verdict.DUPLICATE):
                self._unrefreshed.add(index_name(self._prefix, *index))
            elif outcome.verdict is not Verdict.REJECTED:
                self._router.forget()
        if len(sent) == len(writes):
            return outcomes
        answers = iter(outcomes)
        return [next(answers) if each else self._held(write) for write, each in zip(writes, routed, strict=True)]

    def fetch(self, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
        return fetch_from_both(addresses, partial(search.mget, self._connection, self._prefix))

    def expired(self) -> dict[str, str]:
        return expiry.first_kept(self._connection, self._prefix)

    def refresh(self) -> None:
        indices.refresh(self._connection, self._unrefreshed)
        self._unrefreshed.clear()

    def search(self, query: Query, limit: int | None = None) -> Generator[Fields, None, None]:
        if self._is_searchable(query):
            yield from search.search(self._connection, self._prefix, query, limit)

    def select(self, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
        if self._is_searchable(query):
            yield from search.select(self._connection, self._prefix, query, fields)

    def aggregate(self, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric] = ()) -> Iterator[Bucket]:
        if self._is_searchable(query):
            yield from aggregation.aggregate(self._connection, self._prefix, query, group_by, metrics)

    def ids(self, dataset: str) -> set[str]:
        return {document["event.id"] for document in self.select(Query((dataset,), AllOf()), ())}

    def scan(self, query: Query) -> Generator[Fields, None, None]:
        return self.search(query)

    def count(self, query: Query) -> int:
        return search.count(self._connection, self._prefix, query) if self._is_searchable(query) else 0

    def versions(self, datasets: Sequence[str], known: Versions) -> Versions | None:
        if not self._is_searchable(Query(tuple(datasets), AllOf())):
            return {}
        return versions.versions(self._connection, self._prefix, datasets, known)

    def close(self) -> None:
        self._connection.close()

    def setup(self) -> list[str]:
        """Bring the templates and existing indices up to date, and say what was done. Needs the set-up role."""
        return admin.setup(self._connection, self._prefix)

    def expire(self, dataset: str, before_ms: int) -> int:
        """Delete the dataset's months that ended at or before that time, and count them. Needs the set-up role."""
        indices.versions(self._connection, self._prefix, allow=(403,))  # Refuses a newer format.
        self._router.forget()
        return expiry.expire(self._connection, self._prefix, dataset, month_of(iso(max(before_ms, 0))))

    def closed_indices(self) -> list[str]:
        """Searches pass over these."""
        return indices.closed(self._connection, self._prefix)

    def describe(self) -> str:
        """Check the connection and the credentials, and say in one line what is there. Changes nothing."""
        return admin.describe(self._connection, self._prefix)

    def _held(self, write: Write) -> Outcome:
        name = index_name(self._prefix, write.dataset, OTHER)
        return Outcome(Verdict.BLOCKED, f"index {name} may hold a first copy, and is closed or lacks a shard")

    def _is_searchable(self, query: Query) -> bool:
        """False if it names no dataset. Raises for a newer format, and for an index that would give wrong answers."""
        if not query.datasets:
            return False
        if self._guessed != []:  # a clean result is remembered
            self._guessed = indices.guessed(self._connection, self._prefix)
        patterns = dataset_patterns(self._prefix, query.datasets)
        if spoiled := [name for name in self._guessed if any(fnmatchcase(name, each) for each in patterns)]:
            raise StoreError(admin.guessed_in_words(spoiled))
        return True
