"""Follows a job into other queues: from its submit host to a CE, through the job router, to the batch system."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from logpipe.analysis.holds.model import GRIDMANAGER, USERLOG
from logpipe.analysis.jobs.daemons import IN_CE_QUEUE, DaemonHosts, is_on_host
from logpipe.analysis.jobs.finding import OF_JOBS, Job, JobKey, as_jobs
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.parsers.base import Fields
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.htcondor.daemons import SCHEDD
from logpipe.parsers.times import DAY_MS, HOUR_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest_of_each, one_of, where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window, milliseconds

_MOST_STEPS = 4
_HANDED_OVER = Equals("event.action", "grid_submit")
_SLACK_MS = 120_000
"""Clocks differ, and tables give times to the minute."""
_LONGEST_LIFE_MS = 30 * DAY_MS
_HTCONDOR_CE_PORT = 9619
_ORDINARY_FOLDERS = ("/var/log/condor/", "/var/lib/condor/")
_AT_CE = re.compile(r"condor \S+ \S+ ([0-9]+\.[0-9]+)")
_IN_BATCH_SYSTEM = re.compile(r"batch (slurm|lsf) (?:\S+ )*\1/[0-9]*/([0-9]+)\S*")


class _Link(NamedTuple):
    """A record's word that its job goes on under another id."""

    kind: Literal["ce", "router", "slurm", "lsf"]
    id: str
    event: Fields
    """The first that says so."""


def onward_jobs(store: Store, jobs: Sequence[Job]) -> list[list[Job]]:
    """For each job, those that were made of it. Where a record could mean two jobs, it leads to neither."""
    queues = _Queues(store)
    found: list[list[Job]] = [[] for _ in jobs]
    last = list(zip(jobs, jobs, found, strict=True))
    for _ in range(_MOST_STEPS):
        links = [(link, job, first, later) for job, first, later in last for link in _links(job)]
        by_id = _jobs_by_id(store, {link.id for link, *_ in links})
        last = []
        for link, job, first, later in links:
            fitting = [
                part
                for other in by_id[link.id]
                if queues.fits(link, job, other) and (part := _part_made_then(other, job, link))
            ]
            if len(fitting) == 1 and all(fitting[0].key != each.key for each in (first, *later)):
                later.append(fitting[0])
                last.append((fitting[0], first, later))
    return found


def origins(store: Store, jobs: Sequence[Job]) -> list[Job | None]:
    """For each job, the first one that led to it. Only a job that an HTCondor daemon names is traced back."""
    traced = [job for job in jobs if any(event["event.dataset"] == DAEMONS for event in job.events)]
    first: dict[tuple[JobKey, Window], Job] = {}
    wanted = {(job.key, job.span) for job in traced}
    for _ in range(_MOST_STEPS):
        sources = [job for own in _jobs_by_id(store, _ids_of_sources(store, traced)).values() for job in own]
        chains = sorted(zip(sources, onward_jobs(store, sources), strict=True), key=lambda chain: len(chain[1]))
        found = {(later.key, later.span): job for job, chain in chains for later in chain}
        found = {key: job for key, job in found.items() if key in wanted}
        first |= found
        traced = list(found.values())
    return [first.get((job.key, job.span)) for job in jobs]


def _ids_of_sources(store: Store, jobs: Sequence[Job]) -> set[str]:
    """Those of the jobs, on any host, that went on under one of these jobs' ids."""
    ids = {job.key.id for job in jobs}
    starts = {min(milliseconds(event["@timestamp"]) for event in job.events) // HOUR_MS for job in jobs}
    hours = {hour + step for hour in starts for step in (-1, 0, 1)}
    queries = [
        *(where((DAEMONS,), one_of("htcondor.routed_job_id", some)) for some in batched(ids, VALUES_PER_QUERY)),
        *(where((USERLOG,), _HANDED_OVER, Window(hour * HOUR_MS, (hour + 1) * HOUR_MS).on()) for hour in hours),
    ]
    return {
        event["job.id"]
        for query in queries
        for event in store.select(query, ("job.id", "htcondor.routed_job_id", "htcondor.grid_job_id"))
        if "job.id" in event
        and (event.get("htcondor.routed_job_id") or event.get("htcondor.grid_job_id", "").rpartition(" ")[2]) in ids
    }


def _links(job: Job) -> Iterator[_Link]:
    links: dict[tuple[str, str, str | None], _Link] = {}
    for event in sorted(job.events, key=lambda event: event["@timestamp"]) if job.key.system == "htcondor" else ():
        grid_id = event.get("htcondor.grid_job_id", "")
        if routed := event.get("htcondor.routed_job_id"):
            link = _Link("router", routed, event)
        elif (match := _AT_CE.fullmatch(grid_id)) and "ce.host" in event:
            link = _Link("ce", match[1], event)
        elif match := _IN_BATCH_SYSTEM.fullmatch(grid_id):
            link = _Link("slurm" if match[1] == "slurm" else "lsf", match[2], event)
        else:
            continue
        links.setdefault((link.kind, link.id, event.get("ce.host")), link)
    return iter(links.values())


def _jobs_by_id(store: Store, ids: set[str]) -> dict[str, list[Job]]:
    by_id: dict[str, list[Job]] = defaultdict(list)
    events = [
        event
        for some in batched(sorted(ids), VALUES_PER_QUERY)
        for event in store.search(where(OF_JOBS, one_of("job.id", some)))
    ]
    for job in as_jobs(store, events):
        by_id[job.key.id].append(job)
    return by_id


def _part_made_then(other: Job, job: Job, link: _Link) -> Job | None:
    """Ids are used again. The job that is meant was submitted after its source, and before the link was written."""
    linked_ms = milliseconds(link.event["@timestamp"])
    is_on_submission = link.event["event.action"] == "grid_submit"
    since_ms = linked_ms - DAY_MS if is_on_submission else linked_ms - _LONGEST_LIFE_MS
    since_ms = max(since_ms, min(_submit_times(job), default=0) - _SLACK_MS)
    if any(not since_ms <= time_ms <= linked_ms + _SLACK_MS for time_ms in _submit_times(other)):
        return None
    life = Window(since_ms, linked_ms + _LONGEST_LIFE_MS)
    events = [event for event in other.events if life.covers(milliseconds(event["@timestamp"]))]
    return other._replace(events=events) if events else None


def _submit_times(job: Job) -> list[int]:
    """The earliest, if any is stated. Slurm gives a job a new one when it is requeued."""
    return sorted(milliseconds(event["job.submit_time"]) for event in job.events if "job.submit_time" in event)[:1]


class _Queues:
    """Knows into which queue a link leads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._routes_elsewhere = cache(self._has_second_schedd)

    def fits(self, link: _Link, job: Job, other: Job) -> bool:
        if link.kind in ("slurm", "lsf"):
            return other.key.system == link.kind and any(_is_at_one_site(link.event, each) for each in other.events)
        if other.key.system != "htcondor":
            return False
        if link.kind == "ce":
            return is_on_host(other.key.host, link.event["ce.host"]) and not self._is_behind_ce(other, link)
        if other.key.host.rpartition("@")[2] != job.key.host.rpartition("@")[2]:
            return False
        is_same_queue = other.key._replace(id=job.key.id) == job.key
        if job.key.is_ce_queue:  # it runs no job itself, but hands one to Slurm or LSF through a gridmanager
            return _has_gridmanager(other) if is_same_queue else not other.key.is_ce_queue
        return is_same_queue != self._routes_elsewhere(link.event["host.name"], link.event.get("job.submit_host"))

    def _is_behind_ce(self, job: Job, link: _Link) -> bool:
        """Whether it is in the batch system's queue, on a host that also runs HTCondor-CE."""
        if job.key.is_ce_queue:
            return False
        is_ordinary = any(event["log.file.path"].startswith(_ORDINARY_FOLDERS) for event in job.events)
        if is_ordinary and link.event.get("ce.port") == _HTCONDOR_CE_PORT:
            return True
        return any(is_on_host(schedd, link.event["ce.host"]) for schedd in self._ce_schedds)

    @cached_property
    def _ce_schedds(self) -> set[str]:
        query = where((DAEMONS,), Equals("process.name", SCHEDD), IN_CE_QUEUE)
        return {schedd for schedd, _ in DaemonHosts(self._store, SubmitHosts(self._store)).places(query)}

    def _has_second_schedd(self, read_on: str, host: str | None) -> bool:
        said = one_of("event.action", ("routes_elsewhere", "routes_locally"))
        query = where((DAEMONS,), Equals("host.name", read_on), said)
        starts = newest_of_each(self._store, query, "job.submit_host")
        own = [each for each in starts if host is None or each.get("job.submit_host", host) == host]
        return any(each["event.action"] == "routes_elsewhere" for each in own)


def _has_gridmanager(job: Job) -> bool:
    return any(event["event.dataset"] == GRIDMANAGER or "htcondor.grid_type" in event for event in job.events)


def _is_at_one_site(one: Fields, other: Fields) -> bool:
    return any(one.get(field) and one.get(field) == other.get(field) for field in ("host.name", "observer.site"))
