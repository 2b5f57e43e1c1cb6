"""Finds the jobs that were held, and reads their histories."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from logpipe.analysis.holds.history import STATUS_FIELDS, History
from logpipe.analysis.holds.listings import Listings
from logpipe.analysis.holds.model import ADS, GRIDMANAGER, SOURCES, End
from logpipe.analysis.holds.zones import in_one_zone, may_be_doubled
from logpipe.analysis.jobs.facts import FACT_FIELDS, WIDEST_ZONE_MS, JobId, JobLookup, JobRecords
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, one_of, where
from logpipe.stores.query import AllOf, AnyOf, Equals, Exists, Not, Query
from logpipe.stores.window import Window, future_ms, is_listed_in_future, milliseconds

HELD = Equals("job.status", "held")

_HELD_BEFORE_IT_LEFT = AllOf(
    (AnyOf((Exists("htcondor.last_hold_reason"), Exists("htcondor.last_hold_code"))), Not(Exists("snapshot.time")))
)
_HOLD_LINE = Equals("event.action", "hold")
_MAY_GIVE_STATUS = AnyOf((Not(Equals("event.dataset", GRIDMANAGER)), _HOLD_LINE))
_FIELDS = ("job.id", *FACT_FIELDS, *STATUS_FIELDS)
_NO_ID = ""


class HeldJob(NamedTuple):
    """A job that was held, with all that its events say."""

    host: str
    job_id: str | None
    key: str
    """Tells it from the jobs of other schedds and ids."""
    records: JobRecords
    history: History


def held_in(window: Window) -> tuple[Query, ...]:
    """The events that show a job which may have been put on hold within the window."""
    before_end = Window(until_ms=window.until_ms)
    began_in_time = AnyOf((before_end.on(), before_end.on("htcondor.status_time")))
    return (
        where(SOURCES, HELD, Window(window.since_ms).on(), began_in_time),
        where((ADS,), _HELD_BEFORE_IT_LEFT, window.on()),
    )


class HeldJobs:
    """The jobs that some of the events of `held_in` show.

    A listing from the future ends no hold, and shows one only where nothing else tells of the job or its schedd.
    """

    def __init__(self, store: Store, lookup: JobLookup, queries: Sequence[Query]) -> None:
        self._store = store
        self._lookup = lookup
        self._hosts = lookup.hosts
        self._held = queries
        self._hosts_by_id: dict[str, set[str]] = defaultdict(set)
        first = last = iso(future_ms())
        for event in chain.from_iterable(store.select(query, ("job.id", *HOST_FIELDS)) for query in queries):
            self._hosts_by_id[event.get("job.id", _NO_ID)].add(self._hosts.of(event))
            first, last = min(first, event["@timestamp"]), max(last, event["@timestamp"])
        since_ms = max(milliseconds(first) - WIDEST_ZONE_MS, 0) if milliseconds(last) <= future_ms() else None
        # Markers before rows: an agent may store a listing meanwhile, and its marker alone would end every hold.
        self.listings = Listings(store, lookup, since_ms)
        logs_holds = newest(store, where((GRIDMANAGER,), _HOLD_LINE)) is not None
        self._with_status = tuple(each for each in SOURCES if each != GRIDMANAGER or logs_holds)

    def ids(self) -> list[str]:
        return sorted(self._hosts_by_id.keys() - {_NO_ID})

    def unnamed(self) -> Iterator[HeldJob]:
        """One for each event that shows a hold and names no job."""
        if _NO_ID in self._hosts_by_id:
            queries = (query.narrowed(Not(Exists("job.id"))) for query in self._held)
            for event in chain.from_iterable(self._store.select(query, _FIELDS) for query in queries):
                if not (is_listed_in_future(event) and self.listings.has_any_beside(event)):
                    job = HeldJob(
                        self._hosts.of(event), None, event["event.id"], JobRecords(self._lookup.sites), History()
                    )
                    job.records.note(event)
                    job.history.take(event)
                    yield job

    def named(self, job_ids: list[str]) -> list[HeldJob]:
        """The jobs that have one of these ids. Events are read twice for an id that was used again, or a wrong zone."""
        records = {(host, id_): JobRecords(self._lookup.sites) for id_ in job_ids for host in self._hosts_by_id[id_]}
        histories = {job: [History()] for job in records}
        for job, event in self._events(records):
            records[job].note(event)
            histories[job][0].take(event)
        self._lookup.complete(records, (GRIDMANAGER,))
        reused = {job for job, own in records.items() if own.reuses_ms}
        for job in reused:
            histories[job] = [*(History(End(time_ms, "unlisted")) for time_ms in records[job].reuses_ms), History()]
        for job, event in self._events(reused):
            histories[job][records[job].use_of(event)].take(event)
        doubled: dict[JobId, list[Fields]] = {
            job: [] for job in histories.keys() - reused if may_be_doubled(histories[job][0])
        }
        for job, event in self._events(doubled):
            doubled[job].append(event)
        histories |= {job: [in_one_zone(events)] for job, events in doubled.items()}
        return [HeldJob(*job, " ".join(job), records[job], each) for job, own in histories.items() for each in own]

    def _events(self, jobs: Collection[JobId]) -> Iterator[tuple[JobId, Fields]]:
        """Those that may give a status, newest first."""
        if not jobs:
            return
        query = where(self._with_status, one_of("job.id", {job_id for _, job_id in jobs}), _MAY_GIVE_STATUS)
        misdated, shown = [], set()
        for event in self._store.select(query, _FIELDS):
            job, is_held = (self._hosts.of(event), event["job.id"]), event.get("job.status") == "held"
            if job not in jobs:
                continue
            if not is_listed_in_future(event):
                if is_held:
                    shown.add(job)
                yield job, event
            elif is_held and not self.listings.has_any_beside(event):
                misdated.append((job, event))
        yield from (pair for pair in misdated if pair[0] not in shown)
