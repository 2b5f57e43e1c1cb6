"""Makes a search agree with the analyses about which events are a site's or a CE's."""

import heapq
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from datetime import UTC
from functools import cached_property
from typing import NamedTuple

from logpipe.analysis.holds.model import LOGS
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.sites import SiteFilter
from logpipe.config.values import did_you_mean
from logpipe.errors import UsageError
from logpipe.parsers.base import Fields
from logpipe.parsers.times import DAY_MS, iso
from logpipe.schema import FIELDS, field_named
from logpipe.stores.base import Store
from logpipe.stores.embedded.matching import matcher
from logpipe.stores.lookups import batched, one_of, where
from logpipe.stores.lucene.parser import parse_query
from logpipe.stores.query import AllOf, AnyOf, Condition, Every, Exists, Not, Query, Value, field_type
from logpipe.stores.window import Window, event_ms

NEWEST = 50
"""How many hits a search gives unless it has a limit."""
_CE = "ce.host"
_IDS_PER_CONDITION = 50_000
"""A server takes up to 65,536."""


class Groups(NamedTuple):
    """How many hits have each value of one field."""

    largest: list[tuple[Value, int]]
    """Values with their counts, largest first. Ties are in the order of the values."""
    total: int
    """How many values there are, also those beyond the limit."""
    without_value: int

    def as_data(self) -> Fields:
        """What `search --by --json` prints."""
        largest = [{"name": name, "count": count} for name, count in self.largest]
        return {"groups": largest, "total_groups": self.total, "without_value": self.without_value}


class Search:
    """A query in which a hold or an error has its job's CE, even if the log named that only before it rotated."""

    def __init__(self, store: Store, query: Query, site: str | None) -> None:
        self._store, self._asked, self._site = store, query, site
        self._possible = _replaced(query.condition, _could_match)
        self._strays: list[Fields] = []
        self._ces: dict[str, str] = {}

    @cached_property
    def query(self) -> Query:
        if self._possible != self._asked.condition:
            self._strays, self._ces = _strays(self._store, Query(self._asked.datasets, self._possible))
        return self._at_site(_replaced(self._asked.condition, self._with_strays))

    def hits(self, limit: int | None) -> Generator[Fields, None, None]:
        search = self._of_newest(limit) if limit and self._possible != self._asked.condition else self
        with closing(self._store.search(search.query, limit)) as hits:
            for hit in hits:
                yield hit | {_CE: ce} if (ce := search._ces.get(hit.get("event.id", ""))) else hit

    def groups(self, field: str, limit: int | None) -> Groups:
        """Count the hits by a field: a text by its whole value, a list by each item, and a date by its UTC day."""
        kind = field_type(field)
        grouping = Every(DAY_MS, field) if kind == "date" else f"{field}.keyword" if kind == "text" else field
        counts = Counter({group.key[0]: group.documents for group in self._store.aggregate(self.query, (grouping,))})
        if field == _CE and counts[None]:
            _, ces = _strays(self._store, self.query)
            counts.update(ces.values())
            counts[None] -= len(ces)
        without_value = max(counts.pop(None, 0), 0)
        largest = heapq.nsmallest(limit or len(counts), counts.items(), key=lambda group: (-group[1], group[0]))
        named = [(iso(key)[:10] if kind == "date" else key, count) for key, count in largest]
        return Groups(named, len(counts), without_value)

    def _of_newest(self, limit: int) -> "Search":
        """If enough events match whatever the CEs of other jobs are, no older job has to be looked up."""
        sure = list(self._store.search(self._at_site(_replaced(self._asked.condition, _must_match)), limit))
        if len(sure) < limit:
            return self
        return Search(self._store, self._asked.narrowed(Window(event_ms(sure[-1])).on()), self._site)

    def _at_site(self, condition: Condition) -> Query:
        query = Query(self._asked.datasets, condition)
        if self._site is None:
            return query
        return query.narrowed(SiteFilter(self._store, self._site).on("site.name", "observer.site"))

    def _with_strays(self, test: Condition, is_negated: bool) -> Condition:
        fits = matcher(test)
        events = (event for event in self._strays if fits({_CE: self._ces.get(event["event.id"])}))
        return AnyOf((test, *map(_exactly, batched(events, _IDS_PER_CONDITION))))


def query_of(text: str, window: Window, now_ms: int) -> Query:
    """Times that state no offset are UTC."""
    return parse_query(text, since_ms=window.since_ms, until_ms=window.until_ms, zone=UTC, now_ms=now_ms)


def checked_fields(flag: str, text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UsageError(f"{flag}: name a field; `logpipe fields` lists them")
    for name in names:
        if not field_named(name):
            hint = did_you_mean(name, FIELDS) or "; `logpipe fields` lists them"
            raise UsageError(f"{flag}: unknown field {name}{hint}")
    return names


def checked_grouping(text: str) -> str:
    name, *others = checked_fields("--by", text.removesuffix(".keyword"))
    if others or name.endswith("*"):
        raise UsageError("--by takes one field")
    if field_type(name) == "date_range":
        raise UsageError(f"--by: {name} serves only Kibana's time range; group by a date field")
    if name == "message":
        raise UsageError("--by: only the words of message are indexed; try event.action or hold.cluster.template")
    return name


def with_only(names: Sequence[str] | None, hit: Fields) -> Fields:
    return {name: hit[name] for name in names if name in hit} if names else hit


def _strays(store: Store, query: Query) -> tuple[list[Fields], dict[str, str]]:
    """The matching holds and errors that name no CE, and by `event.id` the CEs that are known for their jobs."""
    unplaced = where(LOGS, Exists("hold.signature"), Exists("job.id"), Not(Exists(_CE)), query.condition)
    events = list(store.select(unplaced, ("job.id", *HOST_FIELDS)))
    return events, {id_: facts.ce for id_, facts in JobLookup(store).facts_of(events).items() if facts.ce}


def _could_match(test: Condition, is_negated: bool) -> Condition:
    return AnyOf() if is_negated else AllOf()


def _must_match(test: Condition, is_negated: bool) -> Condition:
    return AnyOf((test, Not(Exists(_CE)))) if is_negated else test


def _exactly(events: list[Fields]) -> Condition:
    """The embedded store has an index of job ids, and none of event ids."""
    return AllOf(tuple(one_of(field, {event[field] for event in events}) for field in ("job.id", "event.id")))


def _replaced(condition: Condition, by: Callable[[Condition, bool], Condition], is_negated: bool = False) -> Condition:
    """With another condition in place of each test of the CE."""
    match condition:
        case AllOf(parts) | AnyOf(parts):
            return type(condition)(tuple(_replaced(part, by, is_negated) for part in parts))
        case Not(inner):
            return Not(_replaced(inner, by, not is_negated))
        case _:
            return by(condition, is_negated) if condition.field == _CE else condition
