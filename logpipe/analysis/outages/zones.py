"""Finds the submit hosts whose logs were read in the wrong time zone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, GRIDMANAGER, USERLOG
from logpipe.analysis.jobs.facts import WIDEST_ZONE_MS, zone_shift_ms
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.analysis.outages.model import PING_MS, Incident, Signal, Thresholds, chains, grouped, jobs_in
from logpipe.analysis.outages.progress import AD_LISTINGS
from logpipe.parsers.base import Fields
from logpipe.parsers.times import HOUR_MS, MINUTE_MS
from logpipe.phrases import spoken
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest_of_each, one_of, where
from logpipe.stores.query import Equals, Exists, Phrase, Query, Range
from logpipe.stores.window import Window, milliseconds

_STEP_MS = 30 * MINUTE_MS
_SLACK_MS = 20_000
"""It is tight, because an EventLog's first job can also just happen to come hours after its header."""
_SAMPLE = 200
_FILE = "log.file.fingerprint"
_SUBMITS = where((USERLOG,), Equals("event.action", "submit"))
_FOUND = where((GRIDMANAGER,), Equals("event.action", "job_found"))
_HEADERS = where((USERLOG,), Phrase("message", "Global JobLog"), Equals("htcondor.event_code", 8))


class WrongZone(NamedTuple):
    """A submit host whose times are off by the difference between two zones."""

    host: str
    shift_ms: int
    """How much too late they are."""
    reference: str
    """What they were compared with, in words."""
    alternative: str | None = None
    """The other host, if nothing says which of the two is wrong."""

    def __str__(self) -> str:
        amount = spoken(abs(self.shift_ms))
        later, ahead = ("later", "ahead of") if self.shift_ms > 0 else ("earlier", "behind")
        doubt = f", unless it is {self.alternative} that is wrong" if self.alternative else ""
        return (
            f"The time zone of {self.host} looks wrong{doubt}: its times are {amount} {later} than {self.reference}. "
            f"Its logs seem to be written in a zone that is {amount} {ahead} the one that they were read in. "
            f"Read them again with `logpipe ingest --replace --host {self.host} --timezone ZONE FILES`, "
            "and set `timezone` for its input."
        )

    def as_data(self) -> Fields:
        """An item of `wrong_time_zones` in the JSON."""
        return {
            "host": self.host,
            "shift_seconds": self.shift_ms // 1000,
            "alternative": self.alternative,
            "message": str(self),
        }


def wrong_zones(
    store: Store, hosts: SubmitHosts, signals: list[Signal], limits: Thresholds, window: Window
) -> list[WrongZone]:
    """Epoch times have no zone, so they go first. Then come the failures that two hosts saw at different times."""
    settled = {zone.host: zone for zone in _by_epoch(store, hosts, window)}
    wrong = {zone.host: zone for zone in (*_by_own_logs(store, hosts, window), *settled.values()) if zone.shift_ms}
    faults = grouped(_faults(signals, limits), lambda each: each.hosts[0])
    shifts = {
        pair: shift_ms
        for pair in combinations(sorted(faults.keys() - wrong.keys()), 2)
        if (shift_ms := _shift_between(faults[pair[0]], faults[pair[1]], limits.margin_ms))
    }
    disagreements = Counter(host for pair in shifts for host in pair)

    def doubt(host: str) -> tuple[bool, int, int]:
        return host not in settled, -round(_declared_ms(store, faults[host]) / _STEP_MS), disagreements[host]

    for (one, other), shift_ms in shifts.items():
        early, late = (one, other) if shift_ms > 0 else (other, one)
        right, host = sorted((early, late), key=doubt)
        if host not in settled:
            shift_ms = abs(shift_ms) if host == late else -abs(shift_ms)
            alternative = right if doubt(right) == doubt(host) else None
            wrong.setdefault(host, WrongZone(host, shift_ms, f"those of {right} for the same failures", alternative))
    return sorted(wrong.values())


def _by_epoch(store: Store, hosts: SubmitHosts, window: Window) -> Iterator[WrongZone]:
    """Also those that are right, with a shift of 0."""
    so_far = Window(until_ms=window.until_ms).on()
    for header in newest_of_each(store, _HEADERS.narrowed(so_far), "host.name"):
        # An EventLog's header has the epoch time at which its first event made the file.
        own = Equals("host.name", header["host.name"]), Equals(_FILE, header.get(_FILE, ""))
        time_ms = milliseconds(header["@timestamp"])
        near = Window(time_ms, time_ms).widened(WIDEST_ZONE_MS + _SLACK_MS).on()
        events = store.search(where((USERLOG,), *own, near, Range("log.offset", 1, 2000)))
        if first := min(events, key=lambda each: each["log.offset"], default=None):
            shift_ms = _zone_shift([milliseconds(first["@timestamp"]) - time_ms])
            if shift_ms is not None:
                yield WrongZone(hosts.of(first), shift_ms, "the epoch time in its EventLog's header")
    ads = where((ADS,), so_far, Exists("job.submit_time"))
    agents = (each["host.name"] for each in newest_of_each(store, AD_LISTINGS.narrowed(so_far), "host.name"))
    for query in (ads, *(ads.narrowed(Equals("host.name", agent)) for agent in agents)):
        for host, gaps in _gaps(store, hosts, query, _SUBMITS).items():
            if (shift_ms := _zone_shift(gaps)) is not None:
                yield WrongZone(host, shift_ms, "the epoch times in its jobs' ads")


def _by_own_logs(store: Store, hosts: SubmitHosts, window: Window) -> Iterator[WrongZone]:
    """An event log may state its zone while the GridmanagerLog beside it does not."""
    for host, gaps in _gaps(store, hosts, _SUBMITS.narrowed(window.on()), _FOUND).items():
        if len(gaps) > 2 and (shift_ms := _zone_shift(gaps)):
            yield WrongZone(host, shift_ms, "those of its event log, in its GridmanagerLog")


def _gaps(store: Store, hosts: SubmitHosts, references: Query, lines: Query) -> dict[str, list[int]]:
    """By host, how much later than their submit times the first lines of the newest jobs are."""
    sample = store.search(references.narrowed(Exists("job.id")), _SAMPLE)
    times = {(hosts.of(each), each["job.id"]): milliseconds(each["job.submit_time"]) for each in sample}
    gaps = {
        job: milliseconds(line["@timestamp"]) - times[job]
        for line in store.select(lines.narrowed(one_of("job.id", {id_ for _, id_ in times})), ("job.id", *HOST_FIELDS))
        if (job := (hosts.of(line), line["job.id"])) in times
    }
    return {host: [gaps[job] for job in jobs] for host, jobs in grouped(gaps, lambda job: job[0]).items()}


def _zone_shift(gaps: list[int]) -> int | None:
    """The difference between two zones that most of the gaps are, if there is one."""
    votes = Counter(
        shift_ms for gap in gaps if (shift_ms := zone_shift_ms(gap)) is not None and abs(gap - shift_ms) <= _SLACK_MS
    )
    return next((step for step, count in votes.items() if 2 * count > len(gaps)), None)


def _faults(signals: list[Signal], limits: Thresholds) -> Iterator[Incident]:
    """What each host saw of each CE by itself. A stall is left out, since all hosts' jobs together make one."""
    seen = (each for each in signals if each.ce and not each.jobs)
    for (_, ce, _), own in grouped(seen, lambda each: (each.host, each.ce or "", each.family)).items():
        for run in chains(own, limits.burst_gap_ms):
            intervals = [each for each in run if each.is_interval]
            fault = Incident.of("ce", ce, intervals or run)
            is_lasting = fault.is_open or fault.last_ms - fault.start_ms >= limits.min_down_ms
            if is_lasting and (intervals or jobs_in(run) >= limits.min_jobs):
                yield fault


def _shift_between(ones: list[Incident], others: list[Incident], margin_ms: int) -> int | None:
    """How much later the other host saw the same faults. One match is enough only if it is long and exact."""
    votes: Counter[int] = Counter()
    exact = set()
    for one, other in product(ones, others):
        if (one.subject, one.signals[0].family, one.is_open) != (other.subject, other.signals[0].family, other.is_open):
            continue
        shift_ms = round((other.start_ms - one.start_ms) / HOUR_MS) * HOUR_MS
        gaps = [other.start_ms - one.start_ms, *([] if one.is_open else [other.last_ms - one.last_ms])]
        error_ms = max(abs(gap - shift_ms) for gap in gaps)
        if error_ms <= margin_ms and abs(shift_ms) <= WIDEST_ZONE_MS:
            votes[shift_ms] += 1
            if error_ms <= PING_MS and not one.is_open and one.last_ms - one.start_ms >= _STEP_MS:
                exact.add(shift_ms)
    for shift_ms, count in votes.most_common(1):
        if count > votes[0] and 2 * count >= min(len(ones), len(others)) and (count > 1 or shift_ms in exact):
            return shift_ms
    return None


def _declared_ms(store: Store, faults: Iterable[Incident]) -> int:
    """How much of these faults' time lies within downtimes, which are stated in UTC."""
    by_ce = grouped(faults, lambda each: each.subject)
    return sum(
        max(min(fault.last_ms, downtime.end_ms) - max(fault.start_ms, downtime.start_ms), 0)
        for downtime in DowntimeReader(store).downtimes(one_of("ce.host", by_ce))
        if downtime.is_outage
        for fault in by_ce[downtime.host]
    )
