"""The failures that cause no hold and no "down" line: jobs that are not accepted, never start, or die at once.

Each is judged against the same CE on the days around it, and against the other CEs at that time.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from statistics import median_low
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, USERLOG
from logpipe.analysis.outages.bursts import MIN_SURPRISE
from logpipe.analysis.outages.model import (
    CONNECTION,
    DYING,
    PING_MS,
    UNACCEPTED,
    UNSTARTED,
    Signal,
    Thresholds,
    chains,
    cluster_of,
    grouped,
    is_one_batch,
    span_of,
)
from logpipe.analysis.outages.progress import AT_ANY_CE, ENDS, Attempt, Attempts
from logpipe.analysis.outages.suspects import Suspect, Suspects, by_place
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Condition, Equals, Not
from logpipe.stores.window import Window

HABIT = 3
"""A pause is a CE's habit once it comes this often, in this many baselines before and after."""
_LEAST_DEATH_RATE = 0.05
"""Some pilots die at once everywhere, even if a short past shows none."""
_MOST_SURVIVORS = 0.2


class _Wait(NamedTuple):
    """The time in which one job waited to be accepted, or to start."""

    start_ms: int
    last_ms: int
    is_open: bool
    has_passed: bool
    job: Attempt


class _Pause(NamedTuple):
    """A time in which jobs came and waited, and none passed."""

    start_ms: int
    last_ms: int
    is_open: bool
    arrivals: list[_Wait]

    @property
    def length_ms(self) -> int:
        return self.last_ms - self.start_ms

    @property
    def span(self) -> Window:
        return Window(self.start_ms, self.last_ms + 1)


class Stalls:
    """Reads the jobs of each suspect time, and gives a signal for each submit host that a stall affected."""

    def __init__(self, attempts: Attempts, limits: Thresholds, recorded: tuple[int, int]) -> None:
        self._store = attempts.memo.store
        self._attempts = attempts
        self._limits = limits
        self._recorded = recorded
        self._suspects = Suspects(attempts, limits)
        self._has_any = cache(attempts.memo.has_any)
        self._searched: Window | None = None
        self._found: list[Signal] = []

    def touching(self, window: Window) -> list[Signal]:
        """The stalls that overlap the window, each whole."""
        limits, span = self._limits, window
        while True:
            # An open stall may have had no new job for as long as it takes to be given up.
            since_ms = min(span.since_ms or 0, self._recorded[1]) - limits.retire_after_ms
            needed = self._within_logs(Window(since_ms, span.widened(limits.baseline_ms).until_ms))
            if self._searched is None or not self._searched.has(needed):
                self._searched, self._found = needed, self._within(needed.since_ms or 0, needed.until_ms or 0)
            found = [each for each in self._found if self.lasting(each).overlaps(window)]
            whole = span.joined(*(span_of([each]) for each in found))  # a job of any later time can end an open one
            if whole == span or self._searched.has(self._within_logs(whole.widened(limits.burst_gap_ms))):
                return found
            span = whole

    def lasting(self, stall: Signal) -> Window:
        """One that has been given up ends with its last sign."""
        goes_on = stall.is_open and not self._limits.is_retired(stall, self._recorded[1])
        return Window(stall.start_ms, None if goes_on else stall.last_ms + 1)

    def _within_logs(self, window: Window) -> Window:
        first_ms, last_ms = self._recorded
        until_ms = min(last_ms + 1, window.until_ms or last_ms + 1)
        return Window(min(max(first_ms - HOUR_MS, window.since_ms or 0, 0), until_ms), until_ms)

    def _within(self, since_ms: int, until_ms: int) -> list[Signal]:
        found: list[Signal] = []
        for place, suspects in by_place(self._suspects.within(since_ms, until_ms)):
            on_day = cache(partial(self._on_day, place))
            found += (signal for each in suspects for signal in self._judge(each, on_day))
        found += (signal for agent in sorted(self._suspects.agents) for signal in self._unnamed(agent))
        # A stall can be found twice: by its CE and by its submit host, or from two suspect times.
        same = grouped(found, lambda each: (each.kind, each.host, each.ce)).values()
        return [max(run, key=lambda each: each.last_ms - each.start_ms) for own in same for run in chains(own, 0)]

    def _on_day(self, place: Condition, day: int) -> list[Attempt]:
        has_events = self._has_any(where((USERLOG, ADS)), _day(day))
        return self._attempts.at(place, _day(day)) if has_events else []

    def _judge(self, suspect: Suspect, on_day: Callable[[int], list[Attempt]]) -> Iterator[Signal]:
        """Read the days around it only if its own jobs give a reason."""
        kind, span, limits = suspect.kind, Window(suspect.start_ms, suspect.last_ms + 1), self._limits
        jobs = _at(suspect.place, self._attempts.at(suspect.place, span.widened(2 * PING_MS)))
        if not (self._runs_of_deaths(jobs) if kind == DYING else self._long_pauses(kind, jobs)):
            return
        reach_ms = limits.baseline_ms * (1 if kind == DYING else HABIT)
        days = range(max(suspect.start_ms - reach_ms, 0) // DAY_MS, (suspect.last_ms + reach_ms) // DAY_MS + 1)
        distinct = {(job.host, job.job_id, job.first_ms): job for job in chain(jobs, *map(on_day, days))}
        jobs = _at(suspect.place, list(distinct.values()))
        signals = self._deaths(jobs, span) if kind == DYING else self._waits_in_vain(kind, jobs, span)
        for same in grouped(signals, lambda each: each.start_ms).values():
            if suspect.place.field == "ce.host" or len({each.ce for each in same}) > 1:  # one CE is judged as a CE
                yield from same

    def _unnamed(self, agent: str) -> Iterator[Signal]:
        """Without event 028 a waiting job has no CE. If just one CE has fallen silent, the job is that one's."""
        own, heard_ms = Equals("host.name", agent), self._attempts.logged_ms(agent)
        recent = Window(max(heard_ms - self._limits.baseline_ms, 0), heard_ms + 1)
        for action, place in (("job_ad_info", AT_ANY_CE), ("execute", Not(AT_ANY_CE))):
            if newest(self._store, where((USERLOG,), own, recent.on(), Equals("event.action", action), place)):
                return  # its logs name each CE, or its jobs may be waiting for a local slot
        jobs = self._attempts.unaccepted(agent, recent)
        if len(jobs) < self._limits.min_jobs:
            return
        records = self._attempts.lookup.records((job.host, job.job_id) for job in jobs)
        for job in jobs:
            job.ce, job.site, _, _ = records[job.host, job.job_id].facts(job.first_ms)
        named = [job for job in self._attempts.at(own, recent) if job.ce and job.accepted_ms]
        silent: dict[tuple[str | None, str | None], list[Signal]] = {}
        for ce, its in grouped(named, lambda job: job.ce).items():
            last_ms = max(job.accepted_ms or 0 for job in its)
            after = [job for job in jobs if job.first_ms >= last_ms and job.ce in (None, ce)]
            if len(after) >= self._limits.min_jobs and min(job.first_ms for job in after) <= last_ms + HOUR_MS:
                stalled = list(self._waits_in_vain(UNACCEPTED, [*its, *after], Window(heard_ms)))
                silent |= {(ce, its[0].site): stalled} if stalled else {}
        for (ce, site), signals in silent.items():
            for signal in signals:
                if len(silent) == 1:
                    signal.ce, signal.site = ce, site
                yield signal

    def _waits(self, kind: str, jobs: list[Attempt]) -> Iterator[_Wait]:
        """A job that is soon held or removed is left out: that is a failure of another kind, or none."""
        for job in jobs:
            since_ms = job.submitted_ms if kind == UNACCEPTED else job.accepted_ms
            passed_ms = _passed_ms(kind, job)
            until_ms = passed_ms or job.left_ms
            if since_ms and (passed_ms or not until_ms or until_ms - since_ms >= self._limits.min_stall_ms):
                yield _Wait(since_ms, until_ms or self._attempts.heard_ms(job), not until_ms, bool(passed_ms), job)

    def _long_pauses(self, kind: str, jobs: list[Attempt]) -> list[_Pause]:
        passes = sorted(filter(None, (_passed_ms(kind, job) for job in jobs)))
        pauses = []
        for at, waits in grouped(self._waits(kind, jobs), lambda each: bisect_right(passes, each.start_ms)).items():
            end_ms = passes[at] if at < len(passes) else math.inf
            lasting = (each for each in waits if each.last_ms > each.start_ms or each.is_open)
            for run in chains(lasting, self._limits.flap_gap_ms):  # a factory replaces the pilots that waited too long
                is_open = at == len(passes) and any(each.is_open for each in run)
                last_ms = int(min(end_ms, max(each.last_ms for each in run)))
                pauses.append(_Pause(run[0].start_ms, last_ms, is_open, run))
        return [each for each in pauses if each.length_ms >= self._limits.min_stall_ms]

    def _waits_in_vain(self, kind: str, jobs: list[Attempt], span: Window) -> Iterator[Signal]:
        waits, pauses = list(self._waits(kind, jobs)), self._long_pauses(kind, jobs)
        in_pauses = {wait.job for pause in pauses for wait in pause.arrivals}
        for pause in (each for each in pauses if each.span.overlaps(span)):
            around = pause.span.widened(HABIT * self._limits.baseline_ms)
            # Older jobs of an event log are read only by chance, so they must not count.
            near = [each for each in waits if around.covers(each.start_ms) or each.job.is_listed]
            ordinary = [
                each.last_ms - each.start_ms
                for each in near
                if each.has_passed and each.job not in in_pauses and around.covers(each.start_ms)
            ]
            others = sorted(each.length_ms for each in pauses if each is not pause and each.span.overlaps(around))
            usual_ms = median_low(ordinary) if ordinary else None
            habit_ms = others[-HABIT] if len(others) >= HABIT else 0
            limit_ms = max(
                self._least_wait_ms(kind, pause), round(self._limits.rate_factor * habit_ms), 2 * (usual_ms or 0)
            )
            if stuck := self._stuck(kind, pause, near, limit_ms, has_past=usual_ms is not None):
                # Jobs that nobody removes would otherwise keep it open for ever.
                fresh_ms = pause.arrivals[-1].start_ms + max(limit_ms, self._limits.max_wait_ms)
                last_ms = min(pause.last_ms, fresh_ms) if pause.is_open else pause.last_ms
                yield from _signals(kind, stuck, pause._replace(last_ms=last_ms), usual_ms)

    def _least_wait_ms(self, kind: str, pause: _Pause) -> int:
        is_prompt = kind == UNACCEPTED or self._suspects.are_jobs_brief(pause.start_ms)
        return self._limits.min_stall_ms if is_prompt else self._limits.max_wait_ms

    def _stuck(self, kind: str, pause: _Pause, waits: list[_Wait], limit_ms: int, has_past: bool) -> list[Attempt]:
        """The jobs that waited, or none if the pause has an innocent explanation."""
        if pause.length_ms < limit_ms:
            return []
        shared = [(min(each.last_ms, pause.last_ms) - max(each.start_ms, pause.start_ms), each.job) for each in waits]
        long_waiting = [job for time_ms, job in shared if time_ms >= limit_ms // 3]
        if len(long_waiting) < self._limits.min_jobs or _is_one_batch(long_waiting):
            return []
        inner = Window(pause.start_ms + limit_ms // 3, pause.last_ms - limit_ms // 3)
        if kind == UNSTARTED and self._suspects.run_ms(pause.start_ms) is not None and _is_full(waits, pause, inner):
            return []
        first = long_waiting[0]
        heard = where((USERLOG,), Equals("host.name", first.agent))
        if not first.is_listed and not self._has_any(heard, inner):
            return []  # a piece of the log may be missing
        if pause.length_ms < self._limits.max_wait_ms and not (kind == UNACCEPTED and has_past):
            elsewhere = self._elsewhere(long_waiting, inner)
            if not any(inner.covers(_passed_ms(kind, job) or 0) for job in elsewhere):
                return []
        places = {(job.host, job.ce) for job in long_waiting}
        return [job for time_ms, job in shared if time_ms > 0 and (job.host, job.ce) in places]

    def _elsewhere(self, jobs: list[Attempt], span: Window) -> list[Attempt]:
        """The jobs at other CEs in the first hours of that time."""
        ces, since_ms = {job.ce for job in jobs}, span.since_ms or 0
        onset = Window(since_ms, min(span.until_ms or 0, since_ms + self._limits.max_wait_ms))
        return [job for job in self._attempts.at(AT_ANY_CE, onset) if job.ce not in ces]

    def _dies(self, job: Attempt) -> bool | None:
        """Whether it failed as soon as it started. None if it is too early to say, or it never ran."""
        if job.ran_ms is None or not (job.started_ms or job.accepted_ms):
            return None
        if (job.left_ms or self._attempts.heard_ms(job)) - job.ran_ms > PING_MS:
            return False
        return job.outcome == "failed" if job.outcome in ENDS else None

    def _runs_of_deaths(self, jobs: list[Attempt]) -> list[tuple[list[Attempt], bool]]:
        """Each run, from a death to a death, and whether it goes on. Two survivors in a row end it."""
        runs: list[tuple[list[Attempt], bool]] = []
        survivors: list[Attempt] = []
        for job in sorted((job for job in jobs if self._dies(job) is not None), key=lambda job: job.ran_ms or 0):
            if not self._dies(job):
                survivors.append(job)
                continue
            if not runs or len(survivors) > 1:
                runs.append(([], False))
                survivors = []
            runs[-1][0].extend((*survivors, job))
            survivors = []
        if runs:
            runs[-1] = runs[-1][0], len(survivors) < 2
        return [each for each in runs if sum(map(bool, map(self._dies, each[0]))) >= self._limits.min_jobs]

    def _deaths(self, jobs: list[Attempt], span: Window) -> Iterator[Signal]:
        runs, limits = self._runs_of_deaths(jobs), self._limits
        in_runs = {job for run, _ in runs for job in run}
        for run, is_open in runs:
            dead = [job for job in run if self._dies(job)]
            pause = _Pause(dead[0].ran_ms or 0, max(job.left_ms or 0 for job in dead), is_open, [])
            during, share = pause.span, len(dead) / len(run)
            least_ms = limits.min_stall_ms if self._suspects.are_jobs_brief(pause.start_ms) else limits.max_wait_ms // 4
            if (
                not during.overlaps(span)
                or share < 1 - _MOST_SURVIVORS
                or pause.length_ms < least_ms
                or _is_one_batch(dead)
            ):
                continue
            hosts = {job.host for job in dead}
            here = self._death_rate([job for job in jobs if job not in in_runs], during.widened(limits.baseline_ms))
            elsewhere = self._death_rate([job for job in self._elsewhere(dead, during) if job.host in hosts], during)
            is_unusual = _surprise(len(run), share, max(here or 0, elsewhere or 0, _LEAST_DEATH_RATE)) >= MIN_SURPRISE
            if is_unusual and (elsewhere is not None or pause.length_ms >= limits.max_wait_ms):
                yield from _signals(DYING, dead, pause, None)

    def _death_rate(self, jobs: list[Attempt], span: Window) -> float | None:
        fates = [dies for job in jobs if (dies := self._dies(job)) is not None and span.covers(job.ran_ms or 0)]
        return sum(fates) / len(fates) if fates else None


def _at(place: Equals, jobs: list[Attempt]) -> list[Attempt]:
    """Without the jobs that only share an id with one of that CE, and those that need no CE."""
    return [job for job in jobs if job.ce and (place.field != "ce.host" or job.ce == place.value)]


def _passed_ms(kind: str, job: Attempt) -> int | None:
    return (job.accepted_ms if kind == UNACCEPTED else None) or job.ran_ms


def _is_one_batch(jobs: list[Attempt]) -> bool:
    """Whether they are of one cluster, or were submitted within about a minute."""
    middle_ms = median_low(job.first_ms for job in jobs)
    minutes = (round((job.first_ms - middle_ms) / MINUTE_MS) for job in jobs)
    return is_one_batch(minutes) or is_one_batch(cluster_of(job.host, job.job_id) for job in jobs)


def _is_full(waits: list[_Wait], pause: _Pause, inner: Window) -> bool:
    """Whether no job has ended since the last one started, so that the CE may have no slot left."""
    ran = [each.job for each in waits if each.has_passed and each.last_ms <= pause.start_ms]
    if not ran:
        return False
    freed = Window(max(job.ran_ms or 0 for job in ran), inner.until_ms)
    return not any(job.left_ms and freed.covers(job.left_ms) for job in ran)


def _surprise(jobs: int, share: float, usual: float) -> float:
    """The log-likelihood ratio of that share of deaths against the usual one."""
    if share <= usual:
        return 0
    return jobs * sum(seen * math.log(seen / due) for seen, due in ((share, usual), (1 - share, 1 - usual)) if seen)


def _signals(kind: str, jobs: list[Attempt], pause: _Pause, usual_ms: int | None) -> Iterator[Signal]:
    for (host, ce), own in grouped(jobs, lambda job: (job.host, job.ce)).items():
        yield Signal(
            kind=kind,
            family=CONNECTION if kind == UNACCEPTED else kind,
            host=host,
            ce=ce,
            site=own[0].site,
            start_ms=pause.start_ms,
            last_ms=pause.last_ms,
            is_open=pause.is_open,
            jobs=len(own),
            usual_wait_ms=usual_ms,
        )


def _day(number: int) -> Window:
    return Window(number * DAY_MS, (number + 1) * DAY_MS)
