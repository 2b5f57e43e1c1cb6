"""Finds the jobs that were held, and reads their histories."""

from collections import defaultdict
from collections.abc import Iterator

from logpipe.analysis.holds.history import FACT_FIELDS, STATUS_FIELDS, History
from logpipe.analysis.holds.listings import Listings
from logpipe.analysis.holds.model import GRIDMANAGER, SOURCES
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import FIRST, AnyOf, Equals, Exists, Not, OneOf
from logpipe.stores.window import Window, is_listed_in_future

HELD = Equals("job.status", "held")

_HOLD_LINE = Equals("event.action", "hold")
_MAY_GIVE_STATUS = AnyOf((Not(Equals("event.dataset", GRIDMANAGER)), _HOLD_LINE))
_LINE_FIELDS = tuple(dict.fromkeys((*HOST_FIELDS, *FACT_FIELDS)))
_FIELDS = ("job.id", *_LINE_FIELDS, *STATUS_FIELDS)
_NO_ID = ""


class HeldJobs:
    """The jobs that may have been put on hold within a window.

    A listing from the future ends no hold, and shows one only where nothing else tells of the job or its schedd.
    """

    def __init__(self, store: Store, window: Window, listings: Listings) -> None:
        self._store = store
        self._listings = listings
        self._hosts = SubmitHosts(store)
        before_end = Window(until_ms=window.until_ms)
        began_in_time = AnyOf((before_end.on(), before_end.on("htcondor.status_time")))
        self._held = where(SOURCES, HELD, Window(window.since_ms).on(), began_in_time)
        self._hosts_by_id: dict[str, set[str]] = defaultdict(set)
        for event in store.select(self._held, ("job.id", *HOST_FIELDS)):
            self._hosts_by_id[event.get("job.id", _NO_ID)].add(self._hosts.of(event))
        logs_holds = newest(store, where((GRIDMANAGER,), _HOLD_LINE)) is not None
        self._with_status = tuple(each for each in SOURCES if each != GRIDMANAGER or logs_holds)

    def ids(self) -> list[str]:
        return sorted(self._hosts_by_id.keys() - {_NO_ID})

    def unnamed(self) -> Iterator[tuple[str, str, History]]:
        """The submit host, id and history of each event that shows a hold and names no job."""
        if _NO_ID in self._hosts_by_id:
            for event in self._store.select(self._held.narrowed(Not(Exists("job.id"))), _FIELDS):
                if is_listed_in_future(event) and self._listings.has_any_beside(event):
                    continue
                history = History()
                history.take(event)
                yield self._hosts.of(event), event["event.id"], history

    def histories(self, job_ids: list[str]) -> dict[tuple[str, str], History]:
        """By submit host and job id."""
        histories = {(host, job_id): History() for job_id in job_ids for host in self._hosts_by_id[job_id]}
        theirs = OneOf("job.id", tuple(job_ids))
        misdated: list[tuple[History, Fields]] = []
        for event in self._store.select(where(self._with_status, theirs, _MAY_GIVE_STATUS), _FIELDS):
            if known := histories.get((self._hosts.of(event), event["job.id"])):
                if not is_listed_in_future(event):
                    known.take(event)
                elif event.get("job.status") == "held" and not self._listings.has_any_beside(event):
                    misdated.append((known, event))
        for known, event in [pair for pair in misdated if not pair[0].sightings]:
            known.take(event)
        # Most of a job's events are its gridmanager's lines, which repeat a few facts over and over.
        for key, _, (first_ms,) in self._store.aggregate(where((GRIDMANAGER,)), (*_LINE_FIELDS, theirs), (FIRST,)):
            line = present(dict(zip((*_LINE_FIELDS, "job.id"), key, strict=True))) | {"@timestamp": iso(first_ms)}
            if known := histories.get((self._hosts.of(line), line["job.id"])):
                known.note(line)
        return histories
