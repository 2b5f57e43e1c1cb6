"""Reads the events of jobs from a store, and turns each job into rows for its runs."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain

from logpipe.analysis.holds.history import EVICTIONS
from logpipe.analysis.holds.model import ADS, GRIDMANAGER, TABLES, USERLOG
from logpipe.analysis.jobs.daemons import DaemonHosts
from logpipe.analysis.jobs.facts import FACT_FIELDS, JobLookup, JobRecords, clock_of
from logpipe.analysis.jobs.finding import JobKey, by_job_key, records_of
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.rates.runs import RUN_FIELDS, TIME_FIELDS, Fate, Run, runs_of
from logpipe.analysis.rates.table import (
    JOB_FATE,
    JOB_START,
    NO_WAIT,
    NODE_FATE,
    NODE_START,
    QUICK,
    Labels,
    RunOwner,
    RunPlace,
    RunRow,
    RunTable,
    job_number,
)
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, one_of, where
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, OneOf
from logpipe.stores.window import Window, milliseconds

_APEL = ("apel.batch", "apel.blah")
DATASETS = (USERLOG, ADS, TABLES, GRIDMANAGER, "lsf.acct", "lsf.job", "slurm.acct", "slurm.queue", *_APEL)

_CONDOR_ID = "apel.condor_id"
FIELDS = (
    *dict.fromkeys((*HOST_FIELDS, *FACT_FIELDS, *RUN_FIELDS)),
    *("job.id", _CONDOR_ID, "job.name", "slurm.cluster", "snapshot.time"),
)
_CHANGING = ("snapshot.time", "job.wall_seconds", "log.file.path", "job.exec_hosts")
_STEADY_FIELDS = tuple(field for field in FIELDS if field not in _CHANGING)


def _in(dataset: str, *conditions: Condition) -> Condition:
    return AllOf((Equals("event.dataset", dataset), *conditions))


_STEPS = ("submit", "grid_submit", "execute", "terminate", "hold", "abort", "job_ad_info")
_TELLING = AnyOf(
    (
        _in(USERLOG, one_of("event.action", _STEPS)),
        _in(USERLOG, Equals("event.action", "other"), OneOf("htcondor.event_code", EVICTIONS)),
        _in(GRIDMANAGER, one_of("event.action", ("job_found", "submit_failed", "hold"))),
        _in("slurm.acct", Equals("event.action", "job_record")),
        _in("apel.batch", Equals("event.action", "job_finished")),
        one_of("event.dataset", (ADS, TABLES, "lsf.acct", "lsf.job", "slurm.queue", "apel.blah")),
    )
)
_QUICK_SECONDS = 60
_MOST_SECONDS = 2**53
_DIGITS = re.compile("[0-9]+")
_IN_ARRAY = re.compile(r"[._\[+].*")


def id_of(event: Fields) -> str:
    """The batch system's own id of the job, or nothing."""
    return str(event.get(_CONDOR_ID) or event.get("job.id", ""))


def news_of(event: Fields) -> object:
    """Equal for the rows of one job that say the same in many listings, and for no other events."""
    if "snapshot.time" not in event:
        return event["event.dataset"], event["event.id"]
    return clock_of(event), *map(event.get, _STEADY_FIELDS), *sorted(set(event.get("job.exec_hosts", ())))


def days_named(event: Fields) -> list[int]:
    """The starts of the days on which it can put a run."""
    return [milliseconds(event[field][:10] + "T00:00Z") for field in ("@timestamp", *TIME_FIELDS) if field in event]


def events_in(store: Store, window: Window) -> Iterator[Fields]:
    """Those that can bear on a run, newest first."""
    return filter(id_of, store.select(where(DATASETS, _TELLING, window.widened(0).on()), FIELDS))


class JobEvents:
    """All events of one job id, taken newest first. Of those that say the same, it keeps the oldest."""

    def __init__(self) -> None:
        self._kept: dict[object, Fields] = {}
        self.oldest = ""
        """The time of its oldest event so far."""
        self.submitted = ""
        """The time of submission by the oldest that gives one."""

    def take(self, event: Fields) -> None:
        self._kept[news_of(event)] = event
        self.oldest = event["@timestamp"]
        self.submitted = event.get("job.submit_time", self.submitted)

    def __iter__(self) -> Iterator[Fields]:
        return iter(self._kept.values())


class RunReader:
    """Adds the runs of jobs to a table, in no order. A job is what `logpipe job` takes it to be."""

    def __init__(self, store: Store, lookup: JobLookup, labels: Labels) -> None:
        self.table = RunTable(labels)
        self._store = store
        self._lookup = lookup
        self._daemons = DaemonHosts(store, lookup.hosts)

    @cached_property
    def _has_apel_lines(self) -> bool:
        return newest(self._store, where(_APEL)) is not None

    def read(self, job_ids: Collection[str]) -> set[int]:
        """Add the jobs that have these ids. Return the days that their events name."""
        days_ms: set[int] = set()
        for ids in batched(sorted(job_ids), VALUES_PER_QUERY):
            jobs = {job_id: JobEvents() for job_id in ids}
            by_id = self._store.select(where(DATASETS, one_of("job.id", ids), _TELLING), FIELDS)
            events: Iterable[Fields] = (event for event in by_id if _CONDOR_ID not in event)
            if self._has_apel_lines and (of_condor := [each for each in ids if "." in each]):
                events = chain(
                    events, self._store.select(where(_APEL, one_of(_CONDOR_ID, of_condor), _TELLING), FIELDS)
                )
            for event in events:
                jobs[id_of(event)].take(event)
                days_ms.update(days_named(event))
            self.add(list(chain(*jobs.values())))
        return days_ms

    def add(self, events: list[Fields]) -> None:
        """`events` has all that the store has of their ids."""
        groups = by_job_key(events, self._lookup.hosts, self._daemons)
        for key in sorted(groups):
            own = sorted(groups[key], key=_order)
            records = records_of(own, self._lookup.sites)
            uses: dict[int, list[Fields]] = defaultdict(list)
            for event in own if records.reuses_ms else ():
                uses[records.use_of(event)].append(event)
            for job in uses.values() or [own]:
                if runs := runs_of(job):
                    self._add_job(key, job, records, runs)

    def _add_job(self, key: JobKey, events: list[Fields], records: JobRecords, runs: list[Run]) -> None:
        number, labels = job_number(key.id), self.table.labels
        cores = next((event["job.cores"] for event in reversed(events) if event.get("job.cores", 0) > 0), 1)
        wait_ms = next((run.wait_ms for run in runs if run.wait_ms is not None), None)
        for run, marks in zip(runs, _marks(runs), strict=True):
            is_bad = run.fate in (Fate.FAILED, Fate.HELD)
            if marks == run.fate and not is_bad:  # it counts for nothing
                continue
            ce, site, _, user = records.facts(run.time_ms)
            seconds, time = run.seconds, run.time_ms // 1000
            row = RunRow(
                time=time,
                job=number,
                start=max(time - int(seconds or 0), 0),
                marks=marks | (QUICK if is_bad and seconds is not None and seconds <= _QUICK_SECONDS else 0),
                wait=NO_WAIT if wait_ms is None else max(wait_ms, 0) // 1000,
                lost=min(int((seconds or 0) * cores), _MOST_SECONDS) if is_bad else 0,
                batch=_batch(key, user, events),
                owner=labels.number(RunOwner(site, ce, user)),
                place=labels.number(RunPlace(key.system, site, run.address, run.nodes)),
                failure=labels.number((run.failure or run.fate.name.lower()) if is_bad else None),
            )
            self.table.append(row)


def _order(event: Fields) -> tuple[str, str, int, str]:
    return event["@timestamp"], event.get("log.file.path", ""), event.get("log.offset", 0), event["event.id"]


def _marks(runs: list[Run]) -> list[int]:
    """The last start counts, the last hold, and the last success or failure: in all, and on each node."""
    marks, counted = [], set()
    for run in reversed(runs):
        bits = int(run.fate)
        fate = "end" if run.fate in (Fate.SUCCEEDED, Fate.FAILED, Fate.ENDED) else run.fate is Fate.HELD and "hold"
        for step, of_job, of_node in (
            (run.has_started and "start", JOB_START, NODE_START),
            (fate, JOB_FATE, NODE_FATE),
        ):
            for bit, scope in ((of_job, None), (of_node, run.nodes)):
                if step and (step, scope) not in counted:
                    counted.add((step, scope))
                    bits |= bit
        marks.append(bits)
    return marks[::-1]


def _batch(key: JobKey, user: str | None, events: list[Fields]) -> int:
    """An HTCondor cluster or a job array, or else the jobs of a user whose names differ only in their numbers."""
    name = next((event["job.name"] for event in events if "job.name" in event), None)
    batch = f"{user} {_DIGITS.sub('', name)}" if name else f"{key.host} {_IN_ARRAY.sub('', key.id)}"
    return zlib.crc32(batch.encode())
