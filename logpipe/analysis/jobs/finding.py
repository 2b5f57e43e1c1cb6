"""Finds a job's events, and tells apart the jobs that share an id."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from logpipe.analysis.jobs.daemons import DaemonHosts, is_in_ce_queue
from logpipe.analysis.jobs.facts import JobRecords
from logpipe.analysis.jobs.schedds import SubmitHosts, is_called
from logpipe.analysis.sites import CeSites
from logpipe.errors import UsageError
from logpipe.parsers.base import Fields
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.plain.log import DATASET as TEXT
from logpipe.schema import EVENT_DATASETS
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import AnyOf, Condition, Equals, Exists, Wildcard
from logpipe.stores.window import ALWAYS, Window, is_listed_in_future

_CONDOR_ID = "apel.condor_id"
_GRID_ID = "apel.grid_job_id"
_TASK_COUNT = "slurm.array.task_count"
_FROM_HOST_COLUMN = 10
_NUMBER = re.compile(r"[0-9]{1,20}")
_TASK = re.compile(r"([0-9]{1,20})_([0-9]{1,10})")
_TASK_SPAN = re.compile(r"([0-9]+)(?:-([0-9]+)(?::([0-9]+))?)?")
_PRINTED = re.compile(r"\(?([0-9]{1,10})\.([0-9]{1,10})(?:\.[0-9]{1,10})?\)?")
"""Also as a job event log has it: `(012.000.000)`."""
_GLOBAL = re.compile(r"([^#]+)#([0-9]+\.[0-9]+)#[0-9]+")
OF_JOBS = tuple(dataset for dataset in EVENT_DATASETS if dataset != TEXT)
"""A pattern can find an id in any line, but not which system gave it."""


class JobKey(NamedTuple):
    """What a job is called. Jobs that were submitted at different times can share it."""

    system: str
    host: str
    """Within which the id is unique: a submit host or, for Slurm, a cluster if the records name one."""
    id: str
    is_ce_queue: bool = False
    """It is in the queue of HTCondor-CE, and not in that of the batch system on the same host."""


class Job(NamedTuple):
    """One job, with all its events."""

    key: JobKey
    events: list[Fields]
    span: Window = ALWAYS
    """The time in which the id was this job's."""


def find_jobs(store: Store, text: str, host: str | None = None) -> list[Job]:
    """`text` is one job's id, or that of an HTCondor cluster or a job array. Ordered by system, host and id."""
    job_id, stated_host = _read(text)
    events = [event for event in store.search(where(OF_JOBS, _matching(job_id))) if "job.id" in event]
    events += _rows_of_waiting_task(store, job_id)
    jobs = as_jobs(store, events)
    if wanted := host or stated_host:
        jobs = [job for job in jobs if _same_host(job.key.host, wanted)]
    _add_records_of_ces(store, jobs)
    return sorted(jobs, key=lambda job: (job.key[:2], list(map(int, _NUMBER.findall(job.key.id))), job.key.id))


def as_jobs(store: Store, events: list[Fields]) -> list[Job]:
    hosts, sites = SubmitHosts(store), CeSites(store)
    groups = by_job_key(events, hosts, DaemonHosts(store, hosts))
    return [job for key, own in groups.items() for job in _by_use(key, own, sites)]


def records_of(events: list[Fields], sites: CeSites) -> JobRecords:
    """A listing from the future counts only if there is nothing else."""
    records = JobRecords(sites)
    for event in [event for event in events if not is_listed_in_future(event)] or events:
        records.note(event | {"user.name": None} if _names_a_client(event) else event)
    return records


def _names_a_client(event: Fields) -> bool:
    """An audit names whoever acted on a job. That is its owner only where someone other than a daemon submits it."""
    is_by_owner = event.get("event.action") == "job_submitted" and event.get("user.name") != "condor"
    return event["event.dataset"] == DAEMONS and not is_by_owner


def _by_use(key: JobKey, events: list[Fields], sites: CeSites) -> Iterator[Job]:
    records = records_of(events, sites)
    for use, span in enumerate(pairwise((None, *records.reuses_ms, None))):
        if own := [event for event in events if records.use_of(event) == use]:
            yield Job(key, own, Window(*span))


def _read(text: str) -> tuple[str, str | None]:
    text = text.strip().strip("<>")
    if not text:
        raise UsageError("give a job id, such as 1234.0")
    if match := _GLOBAL.fullmatch(text):
        return match[2], match[1]
    if match := _PRINTED.fullmatch(text):
        return f"{int(match[1])}.{int(match[2])}", None
    return text, None


def _matching(job_id: str) -> Condition:
    fields = ("job.id", _CONDOR_ID, "lsf.base_id", "slurm.array.job_id", "slurm.job_id_raw")
    conditions: list[Condition] = [Equals(field, job_id) for field in fields]
    if _NUMBER.fullmatch(job_id):
        conditions += [
            Wildcard(_CONDOR_ID, f"{job_id}.*"),
            *(Wildcard("job.id", f"{job_id}{mark}*") for mark in "._+["),
        ]
    return AnyOf(tuple(conditions))


def _rows_of_waiting_task(store: Store, job_id: str) -> Iterator[Fields]:
    """Until a Slurm task starts, it is listed only as part of a row such as `12_[4-40:2%5]`."""
    if task := _TASK.fullmatch(job_id):
        for row in store.search(where(OF_JOBS, Equals("slurm.array.job_id", task[1]), Exists(_TASK_COUNT))):
            spans = _TASK_SPAN.findall(row["job.id"].partition("[")[2].partition("%")[0])
            if any(int(task[2]) in range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in spans):
                yield row | {"job.id": job_id}


def by_job_key(events: list[Fields], hosts: SubmitHosts, daemons: DaemonHosts) -> dict[JobKey, list[Fields]]:
    """A record that does not say whose job it is joins the one job that it can belong to, if there is just one."""
    groups: dict[JobKey, list[Fields]] = defaultdict(list)
    unplaced: dict[tuple[JobKey, str | None], list[Fields]] = defaultdict(list)
    for event in events:
        key, is_stated = _key(event, hosts, daemons)
        (groups[key] if is_stated else unplaced[key, event.get("site.name")]).append(event)
    groups = _with_full_names(groups)
    by_id: dict[str, list[JobKey]] = defaultdict(list)
    for key in groups:
        by_id[key.id].append(key)
    for (key, site), own in sorted(unplaced.items(), key=lambda item: item[0][0].system == "apel"):
        fitting = [other for other in by_id[key.id] if _fits(key, site, Job(other, groups[other]))]
        chosen = fitting[0] if len(fitting) == 1 else key
        if chosen not in groups:
            by_id[key.id].append(chosen)
        groups[chosen] += own
    return groups


def _key(event: Fields, hosts: SubmitHosts, daemons: DaemonHosts) -> tuple[JobKey, bool]:
    """And whether its host is the job's own, or only where the record was read."""
    system, job_id = event["event.dataset"].partition(".")[0], event["job.id"]
    if _CONDOR_ID in event:
        match = _GLOBAL.fullmatch(job_id)
        schedd = match[1] if match else job_id.partition("_")[2]
        return JobKey("htcondor", hosts.of(event | {"job.submit_host": schedd}), event[_CONDOR_ID]), True
    if system == "htcondor":
        host = (daemons if event["event.dataset"] == DAEMONS else hosts).of(event)
        return JobKey(system, host, job_id, is_in_ce_queue(event)), True
    if event.get("event.action", "") == "job_step":
        job_id = job_id.partition(".")[0]
    stated = event.get("slurm.cluster") or event.get("job.submit_host")
    return JobKey(system, (stated or event["host.name"]).lower(), job_id), bool(stated)


def _with_full_names(groups: dict[JobKey, list[Fields]]) -> dict[JobKey, list[Fields]]:
    """LSF prints one host with and without its domain, and plain `bjobs` cuts a long name."""
    hosts: dict[str, list[str]] = defaultdict(list)
    for key in groups:
        if key.system == "lsf":
            hosts[key.id].append(key.host)
    if not hosts:
        return groups
    joined: dict[JobKey, list[Fields]] = defaultdict(list)
    for key, events in groups.items():
        start = key.host if len(key.host) >= _FROM_HOST_COLUMN else f"{key.host}."
        full = [host for host in hosts[key.id] if key.system == "lsf" and host.startswith(start)]
        longest = max(full, key=len, default=key.host)
        joined[key._replace(host=longest) if all(map(longest.startswith, full)) else key] += events
    return joined


def _fits(key: JobKey, site: str | None, job: Job) -> bool:
    is_read_there = any(event["host.name"].lower() == key.host for event in job.events)
    if key.system != "apel":
        return job.key.system == key.system and is_read_there
    is_at_site = site is not None and any(event.get("site.name") == site for event in job.events)
    return job.key.system in ("lsf", "slurm", "apel") and (is_read_there or is_at_site or job.key.host == key.host)


def _same_host(name: str, wanted: str) -> bool:
    return is_called(name, wanted) or wanted.lower().partition(".")[0] == name


def _add_records_of_ces(store: Store, jobs: list[Job]) -> None:
    """A grid job has another id at its CE. APEL's blah line has that, and the id of the batch line."""
    by_id_at_ce = {name: job for job in jobs for name in _ids_at_ces(job)}
    by_batch_id: dict[tuple[str, str], Job] = {}
    for names in batched(by_id_at_ce, VALUES_PER_QUERY):
        for event in store.search(where(("apel.blah",), one_of(_GRID_ID, names))):
            job = by_id_at_ce[event[_GRID_ID]]
            job.events.append(event)
            if "job.id" in event:
                by_batch_id[event["host.name"], event["job.id"]] = job
    for batch_ids in batched({job_id for _, job_id in by_batch_id}, VALUES_PER_QUERY):
        for event in store.search(where(("apel.batch",), one_of("job.id", batch_ids))):
            if owner := by_batch_id.get((event["host.name"], event["job.id"])):
                owner.events.append(event)


def _ids_at_ces(job: Job) -> Iterator[str]:
    for event in job.events:
        if event.get("htcondor.grid_type") == "condor" and "htcondor.grid_job_id" in event and "ce.host" in event:
            yield f"{event['htcondor.grid_job_id'].rpartition(' ')[2]}_{event['ce.host']}"
