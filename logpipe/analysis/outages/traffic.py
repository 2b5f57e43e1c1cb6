"""What went well. There is far more of it than of failures, so it is read only for the spans that are in question."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cache, cached_property
from statistics import median_low

from logpipe.analysis.holds.model import ADS, GRIDMANAGER, SOURCES, USERLOG
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.outages.model import CONNECTION, DOWN, PING_MS, Incident, Signal, jobs_in, span_of
from logpipe.analysis.outages.progress import AT_ANY_CE, Attempts, going_by
from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.downtime import replies
from logpipe.parsers.htcondor.messages import HANDED_OVER
from logpipe.parsers.times import DAY_MS, HOUR_MS
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, newest_of_each, one_of, recorded_span, where
from logpipe.stores.query import AllOf, Condition, Equals, Exists, Not, Query
from logpipe.stores.window import ALWAYS, Window, event_ms, milliseconds

_RECENT_MS = 6 * HOUR_MS
_HANDED_OVER = Equals("htcondor.gm_state", HANDED_OVER)
_START = "job.start_time"
_SUCCESS_FIELDS = (*HOST_FIELDS, "job.id", "ce.host", _START)
_LISTINGS = where((SNAPSHOT,), one_of("snapshot.dataset", SOURCES))
_NOT_A_REGISTRY = Not(Equals("snapshot.dataset", replies.DATASET))


class Traffic:
    """Asks the store which jobs got through, and until when each submit host was heard."""

    def __init__(self, store: Store, hosts: SubmitHosts, attempts: Attempts, failures: Iterable[Signal]) -> None:
        self._store = store
        self._hosts = hosts
        self._attempts = attempts
        self._failed_ms: dict[tuple[str, str | None], int] = {}
        for each in failures:
            job = each.host, each.job_id
            self._failed_ms[job] = max(each.last_ms, self._failed_ms.get(job, 0))
        self.successes = cache(self._successes)
        """Jobs that a CE took or started within a span and that did not then fail, by submit host and CE."""

    def shows_successes(self, span: Window) -> bool:
        """Whether the sources tell of jobs that went well at all. A GridmanagerLog or `condor_q -hold` does not."""
        return any(newest(self._store, query) for query in _queries(span, Exists("ce.host")))

    def exceed_share(self, failures: list[Signal], share: float, ce: str | None, of_one_ce: bool) -> bool:
        """Whether the failures are over that share of their hosts' jobs at the CE, or at any. Reads only until not."""
        failed, hosts = jobs_in(failures), {each.host for each in failures}
        if of_one_ce:
            by_ce = [jobs for (host, _), jobs in self.successes(span_of(failures), None).items() if host in hosts]
            return failed > share * (failed + median_low(by_ce or [0]))
        with closing(self._each_success(span_of(failures), ce)) as successes:
            theirs = (host for host, _ in successes if host in hosts)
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
        times = [ms for job, ms in worked.items() if recent.covers(ms) and ms > self._failed_ms.get(job, 0)]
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
        others = set(map(self._hosts.of, newest_of_each(self._store, named, "host.name"))) - {but_for}
        others -= {host for host, _ in self.successes(span, None)}
        return bool(others and self._handed_over(others, {ce}, span))

    def has_recovered(self, incident: Incident) -> bool:
        """Whether anything shows that it is over, and not merely that nothing is tried any more."""
        ends = [each for each in incident.signals if each.kind == DOWN and each.last_ms >= incident.last_ms - PING_MS]
        if incident.is_open or any(not each.is_abandoned for each in ends):
            return not incident.is_open
        hosts, ces, after = set(incident.hosts), set(incident.ces), Window(incident.last_ms)
        went_well: list[Condition] = [one_of("ce.host", ces) if ces else AT_ANY_CE]
        if not any(each.lines or each.family == CONNECTION for each in incident.signals):  # it accepted jobs all along
            went_well.append(Not(Equals("event.action", "grid_submit")))
        if any(self._tells_of_any(query, hosts) for query in _queries(after, AllOf(tuple(went_well)))):
            return True
        soon = Window(incident.last_ms + 1, incident.last_ms + _RECENT_MS)
        return not ends and not self.shows_successes(soon) and bool(self._handed_over(hosts, ces, soon))

    def _tells_of_any(self, query: Query, hosts: set[str]) -> bool:
        """Other hosts' jobs prove nothing, as they may have got through all along."""
        if newest(self._store, query.narrowed(going_by(hosts))):
            return True
        others = newest_of_each(self._store, query, "host.name", "job.submit_host")
        return any(self._hosts.of(event) in hosts for event in others)

    def hosts_without_holds(self, incident: Incident) -> list[str]:
        """Its submit hosts for which no source that shows holds was collected at the time."""
        unknown = set(incident.hosts) - {hold.submit_host for hold in incident.holds}
        during = Window(incident.start_ms, incident.last_ms + 1)
        for query in (
            where((USERLOG,), during.widened(_RECENT_MS).on()),
            _LISTINGS.narrowed(Window(incident.start_ms, incident.last_ms + DAY_MS).on()),
            where((GRIDMANAGER,), Equals("event.action", "state_change"), during.widened(_RECENT_MS).on()),
        ):
            unknown = {host for host in unknown if not newest(self._store, query.narrowed(going_by((host,))))}
            if unknown:  # the slow way, for hosts that go by other names
                unknown -= set(map(self._hosts.of, newest_of_each(self._store, query, "host.name", "job.submit_host")))
        return sorted(unknown)

    def first_start(self, host: str, ce: str, span: Window) -> int | None:
        """When the CE first ran a job of that host within the span."""
        query = where((USERLOG,), Equals("event.action", "execute"), Equals("ce.host", ce))
        latest = newest(self._store, query.narrowed(span.on()))
        since_ms, step_ms = span.since_ms or 0, HOUR_MS
        # A store answers newest first, so look in steps that grow.
        while latest and since_ms <= event_ms(latest):
            step = Window(since_ms, min(since_ms + step_ms, event_ms(latest) + 1))
            events = self._store.select(query.narrowed(step.on()), HOST_FIELDS)
            if times := [event_ms(event) for event in events if self._hosts.of(event) == host]:
                return min(times)
            since_ms, step_ms = since_ms + step_ms, step_ms * 2
        return None

    def last_heard_ms(self, hosts: Iterable[str]) -> int:
        """The time of the last word from these submit hosts; if they go by other names, from any."""
        theirs = going_by(list(hosts))
        latest = newest(
            self._store, where((*SOURCES, SNAPSHOT, HEARTBEAT), theirs, ALWAYS.so_far().on(), _NOT_A_REGISTRY)
        )
        return event_ms(latest) if latest else self.recorded[1]

    @cached_property
    def recorded(self) -> tuple[int, int]:
        """From about the first HTCondor event to the last, of those whose time can be true."""
        return recorded_span(self._store, where(SOURCES))

    def _successes(self, span: Window, ce: str | None) -> Counter[tuple[str, str]]:
        return Counter(self._each_success(span, ce))

    def _each_success(self, span: Window, ce: str | None) -> Generator[tuple[str, str], None, None]:
        seen = set()
        for query in _queries(span, Equals("ce.host", ce) if ce else Exists("ce.host")):
            with closing(self._store.select(query, _SUCCESS_FIELDS)) as events:
                for event in events:
                    job = self._hosts.of(event), event.get("job.id") or event["event.id"]
                    time_ms = milliseconds(event.get(_START) or event["@timestamp"])
                    if job not in seen and time_ms > self._failed_ms.get(job, 0):
                        seen.add(job)
                        yield job[0], event["ce.host"]


def _queries(span: Window, ce: Condition) -> Iterator[Query]:
    yield where((USERLOG,), one_of("event.action", ("grid_submit", "execute")), ce, span.on())
    yield where((ADS,), Window(span.since_ms).on(), span.on(_START), ce, Not(Equals("job.status", "held")))
