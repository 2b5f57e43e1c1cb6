"""HTCondor. Harvester counts held pilots as queued workers until they time out, so they can stop submission."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from logpipe.analysis.holds.model import LOGS, TABLES
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import SubmitHosts, is_called
from logpipe.analysis.queues.down_ces import DOWN_CE
from logpipe.analysis.queues.merging import STATUS
from logpipe.analysis.queues.model import Queue, Severity
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import load_rules
from logpipe.config.tables import HoldsConfig, QueuesConfig
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.phrases import spoken
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import Equals
from logpipe.stores.window import milliseconds

_HELD_SINCE = "htcondor.status_time"
_CATEGORY = "hold.category"
_CAUSE_FIELDS = ("hold.signature", "hold.reason", "hold.code")
_ROUTE = ("job.submit_host", "user.name", "ce.host")
_WORRYING_PART = 0.25
"""Of a queue's limit. Harvester keeps a healthy queue at its limit, and a few holds are usual."""

_Group = tuple[Literal["queue", "ce", "user"], str]


def add_facts(lookup: JobLookup, jobs: list[Fields], of_all: bool) -> None:
    """A table names no CE or no PanDA queue, but the job's other records may. Held jobs are always looked up.

    A job that still has no queue takes the one that all other jobs of its schedd and user at its CE have.
    """
    facts = lookup.facts_of(
        job for job in jobs if job["event.dataset"] == TABLES and (of_all or job.get(STATUS) == "held")
    )
    queues: dict[tuple[str | None, ...], set[str]] = defaultdict(set)
    for job in jobs:
        if known := facts.get(job["event.id"]):
            job |= present({"ce.host": known.ce, "job.queue": known.queue}) | {"site.name": known.site}
        elif "ce.host" in job:
            job["site.name"] = lookup.sites.of(job)
        if "job.queue" in job:
            queues[tuple(map(job.get, _ROUTE))].add(job["job.queue"])
    for job in jobs:
        if (
            job["event.dataset"] == TABLES
            and "ce.host" in job
            and len(alike := queues[tuple(map(job.get, _ROUTE))]) == 1
        ):
            job.setdefault("job.queue", min(alike))


def add_logged_holds(store: Store, hosts: SubmitHosts, queues: Iterable[tuple[str, list[Fields], int]]) -> None:
    """`condor_q -nobatch` says neither when nor why a job was held, but its log may.

    Each of `queues` is a schedd, its jobs, and the time of its snapshot.
    """
    undated: dict[tuple[str, str], list[tuple[Fields, str]]] = defaultdict(list)
    for schedd, jobs, time_ms in queues:
        for job in jobs:
            if job.get(STATUS) == "held" and "job.id" in job and _HELD_SINCE not in job:
                undated[schedd, job["job.id"]].append((job, iso(time_ms)))
    for job_ids in batched({job_id for _, job_id in undated}, VALUES_PER_QUERY):
        for event in store.search(where(LOGS, Equals("event.action", "hold"), one_of("job.id", job_ids))):
            time = event["@timestamp"]
            for job, listed in undated.get((hosts.of(event), event["job.id"]), ()):
                if _HELD_SINCE not in job and job.get("job.submit_time", "") <= time <= listed:
                    job |= {_HELD_SINCE: time} | present({field: event.get(field) for field in _CAUSE_FIELDS})


def add_categories(store: Store, settings: HoldsConfig, jobs: list[Fields]) -> None:
    """Give held jobs the category that `holds` does. Their events have the one that their agent knew."""
    if held := [job for job in jobs if job.get(STATUS) == "held" and "hold.signature" in job and "hold.reason" in job]:
        causes = Causes.load(store, load_rules(settings.rules))
        for job in held:
            causes.learn(job["hold.signature"], job["hold.reason"], job.get("hold.code"))
        for job in held:
            job[_CATEGORY] = causes.of(job["hold.signature"]).category


def condor_queues(jobs: list[Fields], time_ms: int, settings: QueuesConfig, only_held: bool) -> Iterator[Queue]:
    """`only_held`: no listing could have shown other jobs."""
    groups: dict[_Group, list[Fields]] = defaultdict(list)
    for job in jobs:
        groups[_group(job)].append(job)
    for (kind, name), members in groups.items():
        counts = Counter(job.get(STATUS) for job in members)
        idle, held, running = counts["pending"], counts["held"], counts["running"] + counts["suspended"]
        limit = _limit(name, settings) if kind == "queue" else None
        severity, verdict = _judged(idle, held, running, limit, kind == "queue")
        down_ces = dict(sorted(job[DOWN_CE] for job in members if DOWN_CE in job))
        down_words = [_outage(ce, since, time_ms, name) for ce, since in down_ces.items()]
        if down_words and severity == "ok":
            severity, verdict = "warning", down_words.pop(0)
        amounts = f"{held:,} held, {idle:,} idle" + (f" (limit {limit:,})" if limit else "") + f", {running:,} running"
        hold_words, details = _holds([job for job in members if job.get(STATUS) == "held"], time_ms, settings, kind)
        summary = f"{held:,} held (the listing shows no other jobs)" if only_held else f"{verdict}: {amounts}"
        yield Queue(
            name=name,
            kind=kind,
            severity=severity,
            why="; ".join([summary, *down_words, *hold_words]) if idle or held or down_ces else "",
            pending=idle,
            held=held,
            running=running,
            details={"limit": limit, "down_ces": down_ces, **details},
            jobs=members,
        )


def in_queues_of(ce: str, jobs: list[Fields]) -> list[Fields]:
    """The jobs of each queue that has one for that CE. A queue's limit is for all of its CEs together."""
    groups = {_group(job) for job in jobs if is_called(job.get("ce.host", ""), ce)}
    return [job for job in jobs if _group(job) in groups]


def _group(job: Fields) -> _Group:
    if "job.queue" in job:
        return "queue", job["job.queue"]
    return ("ce", job["ce.host"]) if "ce.host" in job else ("user", job.get("user.name", "(unknown)"))


def _limit(queue: str, settings: QueuesConfig) -> int | None:
    """A whole name wins over patterns, which go in order."""
    limits = {name.lower(): limit for name, limit in settings.limits.items()}
    patterns = (limit for pattern, limit in limits.items() if fnmatchcase(queue.lower(), pattern))
    return limits.get(queue.lower()) or next(patterns, None)


def _judged(idle: int, held: int, running: int, limit: int | None, is_panda_queue: bool) -> tuple[Severity, str]:
    if limit is None:
        if held > idle + running:
            return "warning", "filled with held jobs" if is_panda_queue else "most jobs are held"
    elif idle + held >= limit and held > idle:
        return "critical", "filled with held jobs, so Harvester submits no more"
    elif held >= limit * _WORRYING_PART:
        return "warning", f"held jobs take {held / limit:.0%} of the limit"
    elif idle + held >= limit:
        return "ok", "at its limit until the site starts jobs"
    return "ok", "waits for jobs to be started" if idle > held else "some jobs are held"


def _outage(ce: str, since: str, time_ms: int, group_name: str) -> str:
    subject = "the CE" if ce == group_name else f"CE {ce}"
    return f"{subject} has been down for {spoken(max(time_ms - milliseconds(since), 0))}"


def _holds(held: list[Fields], time_ms: int, settings: QueuesConfig, kind: str) -> tuple[list[str], Fields]:
    oldest = min((job[_HELD_SINCE] for job in held if _HELD_SINCE in job), default=None)
    submitted = min((job["job.submit_time"] for job in held if "job.submit_time" in job), default=None)
    categories = Counter(sorted(job[_CATEGORY] for job in held if job.get(_CATEGORY)))
    words = [f"{amount:,} held for {category}" for category, amount in categories.most_common(1)]
    if oldest:
        age_ms, timeout_ms = time_ms - milliseconds(oldest), round(settings.held_timeout * 1000)
        overdue = (
            f", past Harvester's time-out of {spoken(timeout_ms)}" if kind == "queue" and age_ms > timeout_ms else ""
        )
        bound = "" if all(_HELD_SINCE in job for job in held) else "at least "
        words.append(f"oldest hold {bound}{spoken(age_ms)}{overdue}")
    elif submitted:
        words.append(f"oldest hold at most {spoken(time_ms - milliseconds(submitted))}")
    return words, {"oldest_hold": oldest, "hold_categories": dict(categories.most_common())}
