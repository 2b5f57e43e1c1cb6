"""A search as a page: its newest hits, a histogram, and counts by field."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logpipe.analysis.search import NEWEST, Search, checked_grouping
from logpipe.answers import Answers
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import recorded_span, where
from logpipe.stores.query import Every, Value
from logpipe.stores.window import event_ms
from logpipe.web.axis import Axis
from logpipe.web.limits import Excerpt
from logpipe.web.question import PageQuestion
from logpipe.web.timeline import axis_of

SAMPLE = 1000
"""So many of the newest hits are read. They fill the pages, and give the counts by field."""

_FIELDS = (
    *("event.dataset", "event.action", "site.name", "ce.host", "host.name"),
    *("hold.category", "job.status", "user.name", "log.level"),
)
_VALUES = 5


class FieldValue(NamedTuple):
    """One value of a field, with the queries that keep only its hits, and only the others."""

    text: str
    hits: int
    only: str
    without: str


class FieldCounts(NamedTuple):
    """The commonest values of one field."""

    field: str
    values: Excerpt[FieldValue]


class Histogram(NamedTuple):
    """The hits in each bucket of an axis that has any."""

    axis: Axis
    counts: Counter[int]


@dataclass(frozen=True)
class SearchSection:
    """What the search page shows."""

    total: int
    hits: Sequence[Fields]
    page: int
    sampled: int
    histogram: Histogram | None
    fields: list[FieldCounts]
    counted_in_full: FieldCounts | None

    @property
    def skipped(self) -> int:
        return (self.page - 1) * NEWEST


def read_search(answers: Answers, question: PageQuestion, text: str, page: int, by: str | None) -> SearchSection:
    search = answers.search(text, ce=question.ce, **question.flags)
    in_full = None
    if by:
        groups = search.groups(checked_grouping(by), NEWEST)
        in_full = _counts(text, by, groups.largest, groups.total)
    sample = list(search.hits(SAMPLE))
    histogram = _histogram(answers.store, question, search, sample) if sample else None
    page = min(max(page, 1), (len(sample) - 1) // NEWEST + 1) or 1
    counted = ((field, Counter(hit[field] for hit in sample if field in hit)) for field in _FIELDS)
    return SearchSection(
        total=histogram.counts.total() if histogram else 0,
        hits=sample[(page - 1) * NEWEST : page * NEWEST],
        page=page,
        sampled=len(sample),
        histogram=histogram,
        fields=[_counts(text, field, values.most_common(_VALUES), len(values)) for field, values in counted if values],
        counted_in_full=in_full,
    )


def _histogram(store: Store, question: PageQuestion, search: Search, sample: Sequence[Fields]) -> Histogram:
    """The store counts the hits, unless all of them have been read anyway."""
    axis = axis_of(question, [*recorded_span(store, where(search.query.datasets)), event_ms(sample[-1])])
    if len(sample) < SAMPLE:
        return Histogram(axis, Counter(axis.bucket_of(event_ms(hit)) for hit in sample))
    counts: Counter[int] = Counter()
    for (start_ms,), documents, _ in store.aggregate(search.query, (Every(axis.bucket_ms),)):
        counts[axis.bucket_of(start_ms)] += documents
    return Histogram(axis, counts)


def _counts(query: str, field: str, largest: Iterable[tuple[Value, int]], total: int) -> FieldCounts:
    start = f"({query})" if "OR" in query or "||" in query else query
    values = []
    for value, hits in largest:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        term = term_for(field, text)
        values.append(FieldValue(text, hits, f"{start} {term}".strip(), f"{start} NOT {term}".strip()))
    return FieldCounts(field, Excerpt(values, total))


def term_for(field: str, value: str) -> str:
    """The query for exactly that value, whatever it holds."""
    return '{}:"{}"'.format(field, value.replace("\\", "\\\\").replace('"', '\\"'))
