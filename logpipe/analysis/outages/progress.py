"""How far grid jobs got, and when. There are far too many to read them all, so ask for one place and time."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, starmap
from operator import attrgetter
from typing import Any

from logpipe.analysis.holds.history import is_of_a_run
from logpipe.analysis.holds.model import ADS, USERLOG
from logpipe.analysis.jobs.facts import JobId, JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.memo import Memo
from logpipe.analysis.series import SAME_RUN_MS
from logpipe.analysis.sites import SITE_FIELDS
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, newest_of_each, one_of, where
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Exists, Query
from logpipe.stores.window import ALWAYS, Window, event_ms, milliseconds

AT_ANY_CE = Exists("ce.host")
AD_LISTINGS = where((SNAPSHOT,), Equals("snapshot.dataset", ADS))
ENDS = ("completed", "failed")

_EVICTED = 4
_ACTIONS = ("submit", "grid_submit", "execute", "terminate", "hold", "release", "abort", "job_ad_info", "resource_down")
_STEPS = AnyOf((one_of("event.action", _ACTIONS), Equals("htcondor.event_code", _EVICTED)))
_JOB_FIELDS = (*HOST_FIELDS, "job.id")
_FIELDS = (*_JOB_FIELDS, *SITE_FIELDS, "event.action", "job.status", "htcondor.event_code")
_AD_TIMES = ("job.submit_time", "job.start_time", "job.end_time", "htcondor.status_time")
_AD_FIELDS = (*_FIELDS, *_AD_TIMES, "htcondor.grid_job_id")


def going_by(hosts: Collection[str]) -> Condition:
    """The events that these submit hosts read or that name them. Others may be theirs too."""
    return AnyOf((one_of("host.name", hosts), one_of("job.submit_host", hosts)))


@dataclass(eq=False, slots=True)
class Attempt:
    """One try at running a job. A release or an eviction begins the next. A time is None if nothing gives it."""

    host: str
    job_id: str
    agent: str
    """The `host.name` of its events."""
    first_ms: int
    ce: str | None = None
    site: str | None = None
    submitted_ms: int | None = None
    accepted_ms: int | None = None
    started_ms: int | None = None
    left_ms: int | None = None
    outcome: str | None = None
    """How it left: one of `ENDS`, or else it was held, removed or evicted."""
    is_listed: bool = False
    """It is from an ad, which does not say when the CE accepted the job."""

    @property
    def ran_ms(self) -> int | None:
        """When it was first known to have run. A short job can end between two polls, with no start logged."""
        return self.started_ms or (self.left_ms if self.outcome in ENDS else None)


_VALUES = attrgetter(*(each.name for each in fields(Attempt)))
_Ad = tuple[tuple[Any, ...], str | None, int]
"""The values of its attempt, its submit time, and its own time."""


class Attempts:
    """Reads attempts from the event logs, and from the ads of the submit hosts that have none."""

    def __init__(self, memo: Memo, lookup: JobLookup) -> None:
        self.memo = memo
        self.lookup = lookup.through(memo.store)
        self._store, self._hosts, self._sites = memo.store, lookup.hosts, lookup.sites
        self.last_logged_ms: dict[str, int] = {}
        """What `logged_ms` has answered so far."""

    def at(self, place: Condition, window: Window) -> list[Attempt]:
        """Whole attempts, of the jobs that have a matching event in the window."""
        return [*starmap(Attempt, self.memo.recall(self._logged_at, place, window)), *self._in_ads(place, window)]

    def unaccepted(self, agent: str, window: Window) -> list[Attempt]:
        """The jobs that were submitted in the window, and have had no other step since."""
        hosts: dict[str, str | None] = {}
        for part in self.memo.parts(window, HOUR_MS):
            hosts |= self.memo.recall(self._only_submitted, agent, part)
        return list(self._of_jobs({(host, job_id) for job_id, host in hosts.items() if host}))

    def last_completed(self, before_ms: int, count: int) -> list[Attempt]:
        """Some jobs that ended well at a CE."""
        done = AT_ANY_CE, Equals("job.status", "completed"), Window(max(before_ms - 2 * DAY_MS, 0), before_ms).on()
        ends = where((USERLOG,), Equals("event.action", "terminate"), *done)
        logged = self._of_jobs(self._jobs_in(self._store.search(ends, count)))
        found = list(logged) or map(self._of_ad, self._store.search(where((ADS,), *done), count))
        return [each for each in found if each.outcome == "completed"]

    def heard_ms(self, attempt: Attempt) -> int:
        """Until when its source would have shown the job's next step."""
        return (
            self.listed_ms.get(attempt.agent, attempt.first_ms) if attempt.is_listed else self.logged_ms(attempt.agent)
        )

    @cached_property
    def listed_ms(self) -> dict[str, int]:
        """The time of each agent's last listing of ads, unless an event log tells of the same schedd."""
        markers = newest_of_each(self._store, AD_LISTINGS.narrowed(ALWAYS.so_far().on()), "host.name")
        latest = ((each["host.name"], self._hosts.of(each), event_ms(each)) for each in markers)
        return {agent: time_ms for agent, schedd, time_ms in latest if not self._is_logged(schedd, time_ms)}

    def last_listings(self) -> Iterator[tuple[int, Query]]:
        """The time of each of those listings, and a query for its ads that name a CE."""
        for agent, time_ms in self.listed_ms.items():
            within = Window(max(time_ms - SAME_RUN_MS, 0)).so_far().on()
            yield time_ms, where((ADS,), Equals("host.name", agent), AT_ANY_CE, within)

    def logged_ms(self, name: str) -> int:
        """The time of the last job event that goes by a host's name, or 0."""
        if name not in self.last_logged_ms:
            event = newest(self._store, where((USERLOG,), going_by((name,)), ALWAYS.so_far().on()))
            self.last_logged_ms[name] = event_ms(event) if event else 0
        return self.last_logged_ms[name]

    def _is_logged(self, schedd: str, time_ms: int) -> bool:
        return self.logged_ms(schedd.rpartition("@")[2]) > time_ms - DAY_MS

    def _logged_at(self, place: Condition, window: Window) -> list[tuple[Any, ...]]:
        events = self._store.select(where((USERLOG,), place, _STEPS, window.so_far().on()), _JOB_FIELDS)
        return list(map(_VALUES, self._of_jobs(self._jobs_in(events))))

    def _only_submitted(self, agent: str, window: Window) -> dict[str, str | None]:
        """For each job with a step in the window: its host if the last step is the submit, and else None."""
        own = where((USERLOG,), Equals("host.name", agent), _STEPS, Exists("job.id"), window.on())
        last = {
            each["job.id"]: each for each in reversed(list(self._store.select(own, (*_JOB_FIELDS, "event.action"))))
        }
        return {id_: self._hosts.of(each) if each["event.action"] == "submit" else None for id_, each in last.items()}

    def _jobs_in(self, events: Iterable[Fields]) -> set[JobId]:
        return {(self._hosts.of(event), event["job.id"]) for event in events if "job.id" in event}

    def _of_jobs(self, jobs: set[JobId]) -> Iterator[Attempt]:
        """Look the jobs up by id, since most of their events name no CE once the log has rotated."""
        for ids in batched(sorted({job_id for _, job_id in jobs}), VALUES_PER_QUERY):
            query = where((USERLOG,), one_of("job.id", ids), _STEPS, ALWAYS.so_far().on())
            lives: dict[tuple[str, str], list[Attempt]] = {}
            for event in reversed(list(self._store.select(query, _FIELDS))):
                if (job := (self._hosts.of(event), event["job.id"])) in jobs:
                    self._follow(lives.setdefault(job, []), job[0], event)
            yield from chain.from_iterable(lives.values())

    def _follow(self, attempts: list[Attempt], host: str, event: Fields) -> None:
        """Each step counts once, though a job's own log repeats the EventLog."""
        time_ms, action = milliseconds(event["@timestamp"]), event["event.action"]
        if not attempts or (action == "submit" and time_ms > attempts[-1].first_ms + MINUTE_MS):
            attempts.append(Attempt(host, event["job.id"], event["host.name"], time_ms))
        last = attempts[-1]
        if "ce.host" in event and (last.ce is None or action in ("grid_submit", "execute")):
            last.ce, last.site = event["ce.host"], self._sites.of(event)
        if action == "submit":
            last.submitted_ms = time_ms
        elif action == "grid_submit" and not last.started_ms:
            last.accepted_ms = time_ms
        elif action == "execute":
            last.started_ms = last.started_ms or time_ms
        elif action in ("terminate", "hold", "abort") and not last.left_ms:
            last.left_ms, last.outcome = time_ms, event.get("job.status", "completed")
        elif last.left_ms if action == "release" else last.started_ms and event["htcondor.event_code"] == _EVICTED:
            last.left_ms = last.left_ms or time_ms
            again = replace(last, first_ms=time_ms, submitted_ms=time_ms, started_ms=None, left_ms=None, outcome=None)
            again.accepted_ms = last.accepted_ms and time_ms
            attempts.append(again)

    def _in_ads(self, place: Condition, window: Window) -> Iterator[Attempt]:
        """The jobs that ended in the window, and those of the last listing. Earlier listings would only repeat them."""
        known = AllOf((Exists("job.id"), Exists("job.status"), place))
        ads = [ad for listing in self.last_listings() for ad in self._ads(listing[1].narrowed(known))]
        ads += self.memo.recall(self._ended, known, window)
        seen = set()
        for values, submit_time, time_ms in ads:
            attempt = Attempt(*values)
            key = attempt.host, attempt.job_id, submit_time
            if key not in seen and not self._is_logged(attempt.host, time_ms):
                seen.add(key)
                yield attempt

    def _ended(self, known: Condition, window: Window) -> list[_Ad]:
        return self._ads(where((ADS,), known, one_of("job.status", ENDS), window.so_far().on()))

    def _ads(self, query: Query) -> list[_Ad]:
        ads = (ad for ad in self._store.select(query, _AD_FIELDS) if not is_of_a_run(ad))
        return [(_VALUES(self._of_ad(ad)), ad.get("job.submit_time"), event_ms(ad)) for ad in ads]

    def _of_ad(self, ad: Fields) -> Attempt:
        submitted_ms, started_ms, ended_ms, since_ms = (ad.get(each) and milliseconds(ad[each]) for each in _AD_TIMES)
        status, since_ms = ad.get("job.status"), since_ms or submitted_ms or milliseconds(ad["@timestamp"])
        if status == "pending":  # perhaps again, after a release
            submitted_ms, started_ms = since_ms, None
        elif status == "running":
            started_ms = started_ms or since_ms
        first_ms = submitted_ms or started_ms or since_ms
        has_left = status in (*ENDS, "held", "removed")
        return Attempt(
            host=self._hosts.of(ad),
            job_id=ad.get("job.id", ""),
            agent=ad["host.name"],
            first_ms=first_ms,
            ce=ad.get("ce.host"),
            site=self._sites.of(ad),
            submitted_ms=submitted_ms,
            accepted_ms=first_ms if started_ms or "htcondor.grid_job_id" in ad else None,
            started_ms=started_ms,
            left_ms=(ended_ms or since_ms) if has_left else None,
            outcome=status if has_left else None,
            is_listed=True,
        )
