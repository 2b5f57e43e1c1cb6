"""Finds the times at which a CE may have stalled, from counts that the store makes. `stalls` then reads those jobs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, pairwise, starmap
from operator import attrgetter
from statistics import fmean, median_low
from typing import NamedTuple, cast

from logpipe.analysis.holds.model import ADS, USERLOG
from logpipe.analysis.outages.model import DYING, PING_MS, UNACCEPTED, UNSTARTED, Thresholds, chains, grouped
from logpipe.analysis.outages.progress import AT_ANY_CE, Attempts
from logpipe.parsers.times import DAY_MS, END_MS, HOUR_MS, MINUTE_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, newest, one_of, where
from logpipe.stores.query import FIRST, LAST, AnyOf, Equals, Every, Query
from logpipe.stores.window import Window, milliseconds

_ACCEPTED = where((USERLOG,), Equals("event.action", "grid_submit"), AT_ANY_CE)
_QUEUED = where((USERLOG,), one_of("event.action", ("submit", "release")))
_STARTED = where((USERLOG,), Equals("event.action", "execute"), AT_ANY_CE)
_ENDED = AnyOf((Equals("event.dataset", ADS), Equals("event.action", "terminate")))
_FAILED = where((USERLOG, ADS), _ENDED, Equals("job.status", "failed"), AT_ANY_CE)
_NAMED = where((USERLOG,), Equals("event.action", "job_ad_info"), AT_ANY_CE)
_SAMPLE = 100
_WEEK_MS = 7 * DAY_MS
_PART_MS = 6 * HOUR_MS
_NEIGHBOURS = 5


class Suspect(NamedTuple):
    """A time in which one kind of stall is possible."""

    kind: str
    place: Equals
    """A CE, or the agent of a submit host."""
    start_ms: int
    last_ms: int
    is_open: bool = False


class _Tally(NamedTuple):
    """The events of one place in one bucket of time."""

    start_ms: int
    last_ms: int
    events: int
    is_open: bool = False


class Suspects:
    """Looks for pauses in each CE's acceptances and starts, and for times at which most of its jobs failed."""

    def __init__(self, attempts: Attempts, limits: Thresholds) -> None:
        self._memo, self._store = attempts.memo, attempts.memo.store
        self._attempts = attempts
        self._limits = limits
        self._run_ms = cache(partial(self._memo.recall, self._mean_run_ms))
        self.agents: set[str] = set()
        """Those that have logged a job's acceptance in the times asked for so far."""

    def are_jobs_brief(self, time_ms: int) -> bool:
        """Whether that day's jobs ran for mere minutes. Slots are then freed all the time, even at a full CE."""
        run_ms = self.run_ms(time_ms)
        return run_ms is not None and run_ms < PING_MS

    def run_ms(self, time_ms: int) -> float | None:
        """How long that day's last jobs ran. None if no job is known to have ended well."""
        return cast(float | None, self._run_ms(time_ms // DAY_MS))

    def within(self, since_ms: int, until_ms: int) -> Iterator[Suspect]:
        window, limits = Window(since_ms, until_ms), self._limits
        interval_ms = max(limits.min_down_ms, limits.min_stall_ms)
        accepted, by_agent = self._tallies(_ACCEPTED, window, interval_ms, ("ce.host", "host.name"))
        (failed,) = self._tallies(_FAILED, window, HOUR_MS)
        (started,) = self._tallies(_STARTED, window, min(HOUR_MS, limits.max_wait_ms))
        self.agents.update(by_agent)
        days = {each.start_ms // DAY_MS * DAY_MS for tallies in accepted.values() for each in tallies}
        for day_ms in filter(self.are_jobs_brief, days):
            part = Window(max(day_ms, since_ms), min(day_ms + DAY_MS, until_ms))
            for ce, finer in self._tallies(_STARTED, part, limits.min_stall_ms)[0].items():
                started[ce] = sorted([*finer, *(each for each in started[ce] if not part.covers(each.start_ms))])
        parts = self._memo.parts(window, _PART_MS)
        named = (ce for part in parts for ce in self._memo.recall(self._ces_in, _NAMED.narrowed(part.on())))
        for ce in sorted({*accepted, *named}):
            place = Equals("ce.host", ce)
            yield from self._unaccepted(place, accepted[ce], since_ms, until_ms)
            yield from self._unstarted(place, accepted[ce], started[ce], since_ms, until_ms)
        for ce, tallies in failed.items():
            yield from self._dying(Equals("ce.host", ce), tallies, started[ce], until_ms)
        if len(by_agent) > 1:  # the CEs do not pause while one of several gridmanagers is stuck
            for agent, tallies in by_agent.items():
                yield from self._unaccepted(Equals("host.name", agent), tallies, since_ms, until_ms)
        for listed_ms, listing in self._attempts.last_listings():
            for ce in self._ces_in(listing):
                yield from (
                    Suspect(kind, Equals("ce.host", ce), listed_ms, until_ms) for kind in (UNACCEPTED, UNSTARTED)
                )

    def _ces_in(self, query: Query) -> list[str]:
        return [group.key[0] for group in self._store.aggregate(query, ("ce.host",))]

    def _tallies(
        self, query: Query, window: Window, interval_ms: int, fields: tuple[str, ...] = ("ce.host",)
    ) -> list[dict[str, list[_Tally]]]:
        """By each of the fields, oldest first. Every pause of at least that interval lies between two tallies."""
        found: list[dict[str, list[_Tally]]] = [defaultdict(list) for _ in fields]
        for part in self._memo.parts(window, _PART_MS):
            counted = self._memo.recall(self._count, query, part, interval_ms, fields)
            for by_value, its_part in zip(found, counted, strict=True):
                for value, (first, *later) in its_part.items():
                    _add(by_value[value], _Tally(*first), interval_ms)
                    by_value[value] += starmap(_Tally, later)
        return found

    def _count(
        self, query: Query, window: Window, interval_ms: int, fields: tuple[str, ...]
    ) -> list[dict[str, list[_Tally]]]:
        found: list[dict[str, list[_Tally]]] = [defaultdict(list) for _ in fields]
        for week in _in_weeks(self._store, query, window):
            groups = self._store.aggregate(query.narrowed(week.on()), (*fields, Every(interval_ms)), (FIRST, LAST))
            for key, events, (first_ms, last_ms) in sorted(groups, key=attrgetter("metrics")):
                for by_value, value in zip(found, key, strict=False):
                    _add(by_value[value], _Tally(first_ms, last_ms, events), interval_ms)
        return found

    def _unaccepted(self, place: Equals, tallies: list[_Tally], since_ms: int, until_ms: int) -> Iterator[Suspect]:
        """A pause that goes on; or an unusual one that ends with a rush, or in which many jobs were to be expected."""
        limits = self._limits
        *pauses, (last_ms, _) = _pauses(tallies, since_ms, until_ms)
        if until_ms - last_ms >= limits.min_stall_ms:
            yield Suspect(UNACCEPTED, place, last_ms, until_ms)
        lengths, events = [end_ms - start_ms for start_ms, end_ms in pauses], _counter(tallies)
        for at, (start_ms, end_ms) in enumerate(pauses):
            if lengths[at] < limits.min_stall_ms:
                continue
            rate = events(start_ms - HOUR_MS, end_ms + HOUR_MS) / (lengths[at] + 2 * HOUR_MS)
            rush = events(end_ms, end_ms + PING_MS) - rate * 3 * PING_MS
            if rush < limits.min_jobs - 1 and rate * lengths[at] < 2 * limits.min_jobs:
                continue
            # A pilot factory works in cycles, so that pauses and rushes can be the rule.
            others = [*lengths[max(at - _NEIGHBOURS, 1) : at], *lengths[at + 1 : at + 1 + _NEIGHBOURS]]
            if len(others) >= _NEIGHBOURS and lengths[at] < 1.5 * median_low(others):
                continue
            is_only_a_rush = rate * lengths[at] < 2 * limits.min_jobs
            if self._memo.recall(self._jobs_came, place, start_ms, end_ms, is_only_a_rush):
                yield Suspect(UNACCEPTED, place, start_ms, end_ms)

    def _jobs_came(self, place: Equals, start_ms: int, end_ms: int, is_only_a_rush: bool) -> bool:
        """Whether any came during a pause. If only the rush after it is odd, whether the jobs of the rush did."""
        came = _QUEUED.narrowed(Window(start_ms, end_ms - PING_MS).on())
        if is_only_a_rush:
            rushed = _ACCEPTED.narrowed(place).narrowed(Window(end_ms, end_ms + MINUTE_MS).on())
            ids = {each.get("job.id", "") for each in self._store.search(rushed, VALUES_PER_QUERY)}
            came = came.narrowed(one_of("job.id", ids))
        return self._store.count(came) > 0

    def _unstarted(
        self, place: Equals, accepted: list[_Tally], started: list[_Tally], since_ms: int, until_ms: int
    ) -> Iterator[Suspect]:
        """A pause in the starts, with a job that was accepted long enough before its end."""
        for start_ms, end_ms in _pauses(started, since_ms, until_ms):
            at = bisect_left(accepted, start_ms, key=lambda each: each.last_ms)
            if at < len(accepted):
                waits_ms = max(accepted[at].start_ms, start_ms)
                is_brief = self.are_jobs_brief(waits_ms)
                if end_ms - waits_ms >= (self._limits.min_stall_ms if is_brief else self._limits.max_wait_ms):
                    yield Suspect(UNSTARTED, place, start_ms, end_ms)

    def _dying(self, place: Equals, failed: list[_Tally], started: list[_Tally], until_ms: int) -> Iterator[Suspect]:
        """Hours in which the failures are a good part of the starts. With brief jobs, minutes can be enough."""
        starts = _counter(started)
        many = [
            each
            for each in failed
            if 2 * each.events >= starts(hour_ms := each.start_ms // HOUR_MS * HOUR_MS, hour_ms + HOUR_MS)
            or self.are_jobs_brief(each.start_ms)
        ]
        for run in chains(many, self._limits.max_wait_ms):
            if sum(each.events for each in run) >= self._limits.min_jobs:
                yield Suspect(DYING, place, run[0].start_ms, min(run[-1].last_ms, until_ms))

    def _mean_run_ms(self, day: int) -> float | None:
        done = self._attempts.last_completed((day + 1) * DAY_MS, _SAMPLE)
        runs = [each.left_ms - each.started_ms for each in done if each.left_ms and each.started_ms]
        return fmean(runs) if runs else None


def by_place(suspects: Iterator[Suspect]) -> Iterator[tuple[Equals, list[Suspect]]]:
    """Those of one kind that lie close together become one, so that no job is read twice."""
    for place, own in grouped(suspects, lambda each: each.place).items():
        runs = (run for same in grouped(own, lambda each: each.kind).values() for run in chains(same, HOUR_MS))
        yield place, [run[0]._replace(last_ms=max(each.last_ms for each in run)) for run in runs]


def _add(tallies: list[_Tally], tally: _Tally, interval_ms: int) -> None:
    """Join it to the last one, if that is of the same bucket."""
    if tallies and tallies[-1].start_ms // interval_ms == tally.start_ms // interval_ms:
        same = tallies.pop()
        tally = _Tally(same.start_ms, max(same.last_ms, tally.last_ms), same.events + tally.events)
    tallies.append(tally)


def _in_weeks(store: Store, query: Query, window: Window) -> list[Window]:
    """The weeks of the window that have a match, oldest first, so that the groups of one week fit in memory."""
    if (window.until_ms or END_MS) - (window.since_ms or 0) <= _WEEK_MS:
        return [window]
    parts = []
    while last := newest(store, query.narrowed(window.on())):
        week_ms = milliseconds(last["@timestamp"]) // _WEEK_MS * _WEEK_MS
        parts.append(Window(max(week_ms, window.since_ms or 0), window.until_ms))
        window = Window(window.since_ms, week_ms)
    return parts[::-1]


def _pauses(tallies: list[_Tally], since_ms: int, until_ms: int) -> list[tuple[int, int]]:
    """One before each tally, and one after the last."""
    edges = [_Tally(since_ms, since_ms, 0), *tallies, _Tally(until_ms, until_ms, 0)]
    return [(before.last_ms, after.start_ms) for before, after in pairwise(edges)]


def _counter(tallies: list[_Tally]) -> Callable[[int, int], int]:
    """Counts the events of the tallies that begin between two times."""
    starts, sums = [each.start_ms for each in tallies], [0, *accumulate(each.events for each in tallies)]
    return lambda since_ms, until_ms: sums[bisect_left(starts, until_ms)] - sums[bisect_left(starts, since_ms)]
