"""The store on Elasticsearch or OpenSearch."""

from collections.abc import Generator, Sequence

from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import INDEX_OF, Address, Outcome, ServerSettings, Verdict, Write, month_of
from logpipe.stores.elastic import admin, bulk, columns, expiry, fetching, indices, search
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import checked_prefix, index_name
from logpipe.stores.query import OneOf, Query


class ElasticStore:
    """Serves `Store`. Making one checks the settings and connects to nothing."""

    overlaps_writes = True

    def __init__(self, settings: ServerSettings, prefix: str) -> None:
        self._prefix = checked_prefix(prefix)
        self._connection = Connection(settings)
        self._has_templates = False
        self._format_checked = False
        self._created: set[str] = set()
        self._unrefreshed: set[str] = set()

    @property
    def name(self) -> str:
        return self._connection.name

    def prepare(self) -> list[str]:
        warnings = admin.index_warnings(self._connection, self._prefix)
        self._format_checked = True
        try:
            admin.install_templates(self._connection, self._prefix)
        except admin.TemplatesForbiddenError:
            warnings.append(
                f"may not check or install the index templates on {self.name} (403), so going on without; "
                "if nobody has run `logpipe setup`, give the output of `logpipe setup --print` to an administrator"
            )
        else:
            self._has_templates = True
        return warnings

    def write(self, writes: Sequence[Write]) -> list[Outcome]:
        if not self._has_templates:
            self._create({(write.dataset, write.month) for write in writes if write.action != "delete"})
        outcomes = bulk.send(self._connection, self._prefix, writes)
        for index, outcome in set(zip(map(INDEX_OF, writes), outcomes, strict=True)):
            name = index_name(self._prefix, *index)
            # A duplicate may be from a request whose reply was lost, and so not searchable yet.
            if outcome.verdict in (Verdict.STORED, Verdict.DUPLICATE):
                self._unrefreshed.add(name)
            elif outcome.verdict is not Verdict.REJECTED:
                self._created.discard(name)
        return outcomes

    def fetch(self, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
        return fetching.fetch(self._connection, self._prefix, addresses)

    def expired(self) -> dict[str, str]:
        return expiry.first_kept(self._connection, self._prefix)

    def refresh(self) -> None:
        indices.refresh(self._connection, self._unrefreshed)
        self._unrefreshed.clear()

    def search(self, query: Query, limit: int | None = None) -> Generator[Fields, None, None]:
        if query.datasets:
            self._check_format()
            yield from search.search(self._connection, self._prefix, query, limit)

    def select(self, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
        if query.datasets:
            self._check_format()
            yield from columns.select(self._connection, self._prefix, query, fields)

    def earliest(self, query: Query, among: OneOf, keywords: Sequence[str]) -> Generator[Fields, None, None]:
        if query.datasets and among.values:
            self._check_format()
            yield from columns.earliest(self._connection, self._prefix, query, among, keywords)

    def scan(self, query: Query) -> Generator[Fields, None, None]:
        return self.search(query)

    def count(self, query: Query) -> int:
        if not query.datasets:
            return 0
        self._check_format()
        return search.count(self._connection, self._prefix, query)

    def close(self) -> None:
        self._connection.close()

    def setup(self) -> list[str]:
        """Bring the templates and existing indices up to date, and say what was done. Needs the set-up role."""
        return admin.setup(self._connection, self._prefix)

    def expire(self, dataset: str, before_ms: int) -> int:
        """Delete the dataset's months that ended at or before that time, and count them. Needs the set-up role."""
        self._check_format()
        self._created.clear()
        return expiry.expire(self._connection, self._prefix, dataset, month_of(iso(max(before_ms, 0))))

    def closed_indices(self) -> list[str]:
        """Searches pass over these."""
        return indices.closed(self._connection, self._prefix)

    def describe(self) -> str:
        """Check the connection and the credentials, and say in one line what is there. Changes nothing."""
        return admin.describe(self._connection, self._prefix)

    def _create(self, wanted: set[tuple[str, str]]) -> None:
        for name in sorted({index_name(self._prefix, *index) for index in wanted} - self._created):
            indices.create(self._connection, self._prefix, name)
            self._created.add(name)

    def _check_format(self) -> None:
        if not self._format_checked:
            indices.versions(self._connection, self._prefix, allow=(403,))
            self._format_checked = True
