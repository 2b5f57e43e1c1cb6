"""What went well. There is far more of it than of failures, so it is read only for the spans that are in question."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import islice
from statistics import median_low
from typing import cast

from logpipe.analysis.holds.model import ADS, GRIDMANAGER, SOURCES, USERLOG
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.outages.model import (
    CONNECTION,
    DOWN,
    PING_MS,
    Incident,
    Signal,
    Thresholds,
    grouped,
    jobs_in,
    span_of,
)
from logpipe.analysis.outages.progress import AT_ANY_CE, Attempts, going_by
from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.downtime import replies
from logpipe.parsers.htcondor.messages import HANDED_OVER
from logpipe.parsers.times import DAY_MS, HOUR_MS
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, newest_of_each, one_of, where
from logpipe.stores.query import AllOf, Condition, Equals, Exists, Not, Query
from logpipe.stores.window import ALWAYS, Window, event_ms, milliseconds

_RECENT_MS = 6 * HOUR_MS
_FIRST_READ = 100
_HANDED_OVER = Equals("htcondor.gm_state", HANDED_OVER)
_START = "job.start_time"
_SUCCESS_FIELDS = (*HOST_FIELDS, "job.id", "ce.host", _START)
_LISTINGS = where((SNAPSHOT,), one_of("snapshot.dataset", SOURCES))
_NOT_A_REGISTRY = Not(Equals("snapshot.dataset", replies.DATASET))


class Traffic:
    """Asks the store which jobs got through, and until when each submit host was heard."""

    def __init__(
        self, attempts: Attempts, recorded: tuple[int, int], failures: Iterable[Signal], limits: Thresholds
    ) -> None:
        self.recorded = recorded
        """From the first HTCondor event to the last, of those whose time can be true."""
        self._recall, self._store, self._hosts = attempts.memo.recall, attempts.memo.store, attempts.lookup.hosts
        self._attempts = attempts
        self._baseline_ms = limits.baseline_ms
        self._failures = grouped(failures, lambda each: (each.host, each.job_id))
        self.successes = cache(self._successes)
        """Jobs that a CE took or started within a span and that did not then fail, by submit host and CE."""

    def shows_successes(self, span: Window) -> bool:
        """Whether the sources tell of jobs that went well at all. A GridmanagerLog or `condor_q -hold` does not."""
        return any(self._recall(self._passages, query, 1) for query in _queries(span, AT_ANY_CE))

    def exceed_share(self, failures: list[Signal], share: float, ce: str | None, of_one_ce: bool) -> bool:
        """Whether the failures are over that share of their hosts' jobs at the CE, or at any. Reads only until not."""
        failed, hosts = jobs_in(failures), {each.host for each in failures}
        if of_one_ce:
            by_ce = [jobs for (host, _), jobs in self.successes(span_of(failures), None).items() if host in hosts]
            return failed > share * (failed + median_low(by_ce or [0]))
        theirs = (
            host for host, _ in self._each_success(span_of(failures), ce, _FIRST_READ + 10 * failed) if host in hosts
        )
        return all(failed > share * (failed + worked) for worked, _ in enumerate(theirs, 1))

    def got_through(self, incident: Incident, span: Window) -> int:
        """The successes between the submit hosts and the CEs that the incident affected."""
        hosts, ces = set(incident.hosts), set(incident.ces)
        found = self.successes(span, incident.subject if incident.scope == "ce" else None)
        return sum(jobs for (host, ce), jobs in found.items() if host in hosts and (ce in ces or not ces))

    def tries(self, incident: Incident) -> tuple[int, int, int]:
        """The jobs that failed in its last hours, those that went well among them, and those that went well since.

        A job may fail some time after the CE took it, so it has gone well only once it has outlived that time.
        """
        recent = Window(max(incident.start_ms, incident.last_ms - _RECENT_MS))
        failures = {(each.host, each.job_id): each for each in incident.signals if recent.covers(each.last_ms)}
        hosts, ces = set(incident.hosts), set(incident.ces)
        place = one_of("ce.host", ces) if ces else AT_ANY_CE
        jobs = [job for job in self._attempts.at(place, recent) if job.host in hosts and job.ce]
        taken = {job: time_ms for job in jobs if (time_ms := job.accepted_ms or job.started_ms)}
        delays = [
            failure.start_ms - time_ms
            for job, time_ms in taken.items()
            if (failure := failures.get((job.host, job.job_id))) and time_ms <= failure.start_ms
        ]
        delay_ms = median_low(delays) if 2 * len(delays) >= len(failures) else 0
        worked = {
            (job.host, job.job_id): time_ms
            for job, time_ms in taken.items()
            if job.outcome == "completed" or self._attempts.heard_ms(job) - time_ms >= 2 * delay_ms
        }
        if not jobs:
            worked = self._handed_over(hosts, ces, recent)
        times = [ms for job, ms in worked.items() if recent.covers(ms) and not self._fails_later(job, ms, recent)]
        since = sum(time_ms > incident.last_ms - delay_ms for time_ms in times)
        return jobs_in(failures.values()), len(times) - since, since

    def _handed_over(self, hosts: set[str], ces: set[str], span: Window) -> dict[tuple[str, str], int]:
        """When a GridmanagerLog saw each job accepted. It seldom names the CE, so this includes other CEs' jobs."""
        lines = self._store.select(where((GRIDMANAGER,), _HANDED_OVER, Exists("job.id"), span.on()), _SUCCESS_FIELDS)
        return {
            (host, line["job.id"]): event_ms(line)
            for line in lines
            if (host := self._hosts.of(line)) in hosts and (not ces or line.get("ce.host") in (None, *ces))
        }

    def seems_to_work(self, ce: str, span: Window, but_for: str) -> bool:
        """Whether another host, of which there is only a GridmanagerLog, uses the CE and went on submitting jobs."""
        named = where((GRIDMANAGER,), Equals("ce.host", ce), span.widened(DAY_MS).on())
        others = set(self._recall(self._hosts_in, named, "host.name")) - {but_for}
        others -= {host for host, _ in self.successes(span, None)}
        return bool(others and self._handed_over(others, {ce}, span))

    def recovered_ms(self, incident: Incident) -> int | None:
        """The time of something that shows that it is over, and not merely that nothing is tried any more."""
        ends = [each for each in incident.signals if each.kind == DOWN and each.last_ms >= incident.last_ms - PING_MS]
        if incident.is_open or any(not each.is_abandoned for each in ends):
            return None if incident.is_open else incident.last_ms
        hosts, ces = incident.hosts, incident.ces
        went_well: list[Condition] = [one_of("ce.host", ces) if ces else AT_ANY_CE]
        if not any(each.lines or each.family == CONNECTION for each in incident.signals):  # it accepted jobs all along
            went_well.append(Not(Equals("event.action", "grid_submit")))
        soon = Window(incident.last_ms + 1, incident.last_ms + _RECENT_MS)
        for after in (Window(incident.last_ms, soon.until_ms), Window(soon.until_ms)):
            for query in _queries(after, AllOf(tuple(went_well))):
                if time_ms := self._recall(self._told_ms, query, hosts):
                    return int(time_ms)
        is_handed_over = not ends and not self.shows_successes(soon) and self._handed_over(set(hosts), set(ces), soon)
        return incident.last_ms if is_handed_over else None

    def _told_ms(self, query: Query, hosts: list[str]) -> int | None:
        """Other hosts' jobs prove nothing, as they may have got through all along."""
        if own := newest(self._store, query.narrowed(going_by(hosts))):
            return event_ms(own)
        others = newest_of_each(self._store, query, "host.name", "job.submit_host")
        return next((event_ms(event) for event in others if self._hosts.of(event) in hosts), None)

    def _hosts_in(self, query: Query, *fields: str) -> list[str]:
        return list(map(self._hosts.of, newest_of_each(self._store, query, *fields)))

    def hosts_without_holds(self, incident: Incident) -> list[str]:
        """Its submit hosts for which no source that shows holds was collected at the time."""
        unknown = set(incident.hosts) - {hold.submit_host for hold in incident.holds}
        during = Window(incident.start_ms, incident.last_ms + 1)
        for query in (
            where((USERLOG,), during.widened(_RECENT_MS).on()),
            _LISTINGS.narrowed(Window(incident.start_ms, incident.last_ms + DAY_MS).on()),
            where((GRIDMANAGER,), Equals("event.action", "state_change"), during.widened(_RECENT_MS).on()),
        ):
            unknown = {host for host in unknown if not self._recall(self._told_ms, query, [host])}
        return sorted(unknown)

    def first_start(self, host: str, ce: str, span: Window) -> int | None:
        return cast(int | None, self._recall(self._first_start, host, ce, span))

    def _first_start(self, host: str, ce: str, span: Window) -> int | None:
        return first_start(self._store, self._hosts, host, ce, span)

    def is_heard_after(self, hosts: list[str], time_ms: int) -> bool:
        """Whether there is a later word from these submit hosts; if they go by other names, from any."""
        words = where((*SOURCES, SNAPSHOT), going_by(hosts), _NOT_A_REGISTRY)
        if self._attempts.memo.has_any(words, Window(time_ms + 1, time_ms + HOUR_MS)):
            return True
        latest = newest(self._store, where((*words.datasets, HEARTBEAT), words.condition, ALWAYS.so_far().on()))
        return (event_ms(latest) if latest else self.recorded[1]) > time_ms

    def _successes(self, span: Window, ce: str | None) -> Counter[tuple[str, str]]:
        return Counter(self._each_success(span, ce))

    def _each_success(self, span: Window, ce: str | None, first_read: int | None = None) -> Iterator[tuple[str, str]]:
        """With `first_read`, events are read in growing numbers, for a caller that may stop early."""
        seen = set()
        for query in _queries(span, Equals("ce.host", ce) if ce else AT_ANY_CE):
            done, limit = 0, first_read
            while True:
                passages = self._recall(self._passages, query, limit)
                for host, job_id, its_ce, time_ms in passages[done:]:
                    if (job := (host, job_id)) not in seen and not self._fails_later(job, time_ms, span):
                        seen.add(job)
                        yield host, its_ce
                if limit is None or len(passages) < limit:
                    break
                done, limit = limit, limit * 8

    def _passages(self, query: Query, limit: int | None) -> list[tuple[str, str, str, int]]:
        """The host, the job, the CE and the time of the newest matches."""
        with closing(self._store.select(query, _SUCCESS_FIELDS)) as events:
            return [
                (
                    self._hosts.of(event),
                    event.get("job.id") or event["event.id"],
                    event["ce.host"],
                    milliseconds(event.get(_START) or event["@timestamp"]),
                )
                for event in islice(events, limit)
            ]

    def _fails_later(self, job: tuple[str, str], time_ms: int, span: Window) -> bool:
        """A failure long after the span says nothing about it."""
        if job not in self._failures:
            return False
        near = Window(until_ms=span.widened(self._baseline_ms).until_ms)
        return any(each.last_ms >= time_ms and near.covers(each.start_ms) for each in self._failures[job])


def _queries(span: Window, ce: Condition) -> Iterator[Query]:
    yield where((USERLOG,), one_of("event.action", ("grid_submit", "execute")), ce, span.on())
    yield where((ADS,), Window(span.since_ms).on(), span.on(_START), ce, Not(Equals("job.status", "held")))


def first_start(store: Store, hosts: SubmitHosts, host: str, ce: str, span: Window) -> int | None:
    """When the CE first ran a job of that host within the span."""
    span = span.so_far()
    query = where((USERLOG,), Equals("event.action", "execute"), Equals("ce.host", ce))
    latest = newest(store, query.narrowed(span.on()))
    since_ms, step_ms = span.since_ms or 0, HOUR_MS
    # A store answers newest first, so look in steps that grow.
    while latest and since_ms <= event_ms(latest):
        step = Window(since_ms, min(since_ms + step_ms, event_ms(latest) + 1))
        events = store.select(query.narrowed(step.on()), HOST_FIELDS)
        if times := [event_ms(event) for event in events if hosts.of(event) == host]:
            return min(times)
        since_ms, step_ms = since_ms + step_ms, step_ms * 2
    return None
