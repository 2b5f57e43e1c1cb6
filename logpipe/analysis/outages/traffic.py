"""What went well. There is far more of it than of failures, so it is read only for the spans that are in question."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cache, cached_property

from logpipe.analysis.holds.model import ADS, SOURCES, USERLOG
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.outages.model import HOUR_MS, Incident, Signal, jobs_in, span_of
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.downtime import replies
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, one_of, where
from logpipe.stores.query import AnyOf, Condition, Equals, Exists, Not, Query
from logpipe.stores.window import ALWAYS, Window, credible, milliseconds

_START = "job.start_time"
_SUCCESS_FIELDS = (*HOST_FIELDS, "job.id", "ce.host", _START)
_LISTINGS = where((SNAPSHOT,), one_of("snapshot.dataset", SOURCES))
_NOT_A_REGISTRY = Not(Equals("snapshot.dataset", replies.DATASET))


class Traffic:
    """Asks the store which jobs got through, and until when each submit host was heard."""

    def __init__(self, store: Store, hosts: SubmitHosts, failures: Iterable[Signal]) -> None:
        self._store = store
        self._hosts = hosts
        self._failed_ms: dict[tuple[str, str | None], int] = {}
        for each in failures:
            job = each.host, each.job_id
            self._failed_ms[job] = max(each.last_ms, self._failed_ms.get(job, 0))
        self.successes = cache(self._successes)
        """Jobs that a CE took or started within a span and that did not then fail, by submit host and CE."""

    def has_events(self) -> bool:
        return any(newest(self._store, each.narrowed(ALWAYS.so_far().on())) for each in (where(SOURCES), _LISTINGS))

    def shows_successes(self, span: Window) -> bool:
        """Whether the sources tell of jobs that went well at all. A GridmanagerLog or `condor_q -hold` does not."""
        return any(newest(self._store, query) for query in _queries(span, Exists("ce.host")))

    def exceed_share(self, failures: list[Signal], share: float, ce: str | None) -> bool:
        """Whether the failures are over that share of their hosts' jobs at the CE, or at any. Reads only until not."""
        failed, hosts = jobs_in(failures), {each.host for each in failures}
        with closing(self._each_success(span_of(failures), ce)) as successes:
            theirs = (host for host, _ in successes if host in hosts)
            return all(failed > share * (failed + worked) for worked, _ in enumerate(theirs, 1))

    def got_through(self, incident: Incident, span: Window) -> int:
        """The successes between the submit hosts and the CEs that the incident affected."""
        hosts, ces = set(incident.hosts), set(incident.ces)
        found = self.successes(span, incident.subject if incident.scope == "ce" else None)
        return sum(jobs for (host, ce), jobs in found.items() if host in hosts and (ce in ces or not ces))

    def first_start(self, host: str, ce: str, span: Window) -> int | None:
        """When the CE first ran a job of that host within the span."""
        query = where((USERLOG,), Equals("event.action", "execute"), Equals("ce.host", ce))
        latest = newest(self._store, query.narrowed(span.on()))
        since_ms, step_ms = span.since_ms or 0, HOUR_MS
        # A store answers newest first, so look in steps that grow.
        while latest and since_ms <= _time(latest):
            step = Window(since_ms, min(since_ms + step_ms, _time(latest) + 1))
            events = self._store.select(query.narrowed(step.on()), HOST_FIELDS)
            if times := [_time(event) for event in events if self._hosts.of(event) == host]:
                return min(times)
            since_ms, step_ms = since_ms + step_ms, step_ms * 2
        return None

    def last_heard_ms(self, hosts: Iterable[str]) -> int:
        """The time of the last word from these submit hosts; if they go by other names, from any."""
        names = list(hosts)
        theirs = AnyOf((one_of("host.name", names), one_of("job.submit_host", names)))
        latest = newest(
            self._store, where((*SOURCES, SNAPSHOT, HEARTBEAT), theirs, ALWAYS.so_far().on(), _NOT_A_REGISTRY)
        )
        return _time(latest) if latest else self.recorded[1]

    @cached_property
    def recorded(self) -> tuple[int, int]:
        """From about the first HTCondor event to the last, of those whose time can be true."""
        events = where(SOURCES, credible().on())
        latest = newest(self._store, events) or newest(self._store, where(SOURCES))
        last_ms = _time(latest) if latest else 0
        empty_until_ms, first_ms = 0, last_ms
        while first_ms - empty_until_ms > HOUR_MS // 4:
            middle_ms = (empty_until_ms + first_ms) // 2
            if earlier := newest(self._store, events.narrowed(Window(until_ms=middle_ms).on())):
                first_ms = _time(earlier)
            else:
                empty_until_ms = middle_ms
        return first_ms, last_ms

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


def _time(event: Fields) -> int:
    return milliseconds(event["@timestamp"])
