"""Finds the incidents in a store. A window chooses among them, and never changes one."""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.memo import Memo
from logpipe.analysis.outages.assembly import assemble
from logpipe.analysis.outages.bursts import LONGEST_RUN_MS
from logpipe.analysis.outages.downs import read_downs
from logpipe.analysis.outages.evidence import IncidentEvidence, evidence_of
from logpipe.analysis.outages.failures import read_failures
from logpipe.analysis.outages.model import Incident, Signal, Thresholds, chains, grouped, span_of
from logpipe.analysis.outages.progress import Attempts
from logpipe.analysis.outages.stalls import HABIT, Stalls
from logpipe.analysis.outages.traffic import Traffic
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import digest
from logpipe.parsers.times import DAY_MS, END_MS, HOUR_MS
from logpipe.schema import INCIDENT
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS, Window, milliseconds


class FoundIncidents(NamedTuple):
    """The incidents that touch a window, whole and oldest first."""

    in_window: list[Incident]
    limits: Thresholds
    evidence: Callable[[Incident], IncidentEvidence]


class IncidentFinder:
    """Works out the incidents of any window from the events around it."""

    def __init__(
        self, memo: Memo, lookup: JobLookup, causes: Causes, limits: Thresholds, recorded: tuple[int, int]
    ) -> None:
        self.attempts = Attempts(memo, lookup)
        self.stalls = Stalls(self.attempts, limits, recorded)
        self.limits = limits
        self.recorded = recorded
        self._causes = causes

    def find(
        self, window: Window, read_holds: Callable[[Window], list[Hold]], read_stalls: Callable[[Window], list[Signal]]
    ) -> FoundIncidents:
        """Without their downtimes. It reads ever more, until the edges of what it has read can have changed none."""
        limits, attempts = self.limits, self.attempts
        context_ms = limits.baseline_ms + limits.burst_gap_ms
        slack_ms = context_ms // 2
        span, sure = window, window.widened(slack_ms)
        while True:
            read = sure.widened(context_ms)
            failures = read_failures(attempts, self._causes, limits, read, read_holds)
            if sure.has(needed := _with_runs(span, failures, limits)):
                traffic = Traffic(attempts, self.recorded, failures, limits)
                intervals = *read_downs(attempts, traffic, limits), *map(copy, read_stalls(sure))
                signals = [*(each for each in intervals if span_of([each]).overlaps(read)), *failures]
                incidents = assemble(signals, traffic, limits)
                span = span.joined(*(each.span for each in incidents if each.span.overlaps(window)))
                if sure.has(needed := _with_runs(span, failures, limits)):
                    break
            sure = sure.joined(needed.widened(slack_ms))
            slack_ms *= 2  # a fault of many weeks is then read a few times only
        _give_ids(incidents, self._stored, limits.margin_ms)
        in_window = [each for each in incidents if each.span.overlaps(window)]
        return FoundIncidents(in_window, limits, cache(partial(evidence_of, attempts=attempts, traffic=traffic)))

    @cached_property
    def _stored(self) -> list["_Stored"]:
        return _read_stored(self.attempts.memo.store)


def influence_ms(limits: Thresholds) -> int:
    """How long before or after an event an incident can lie, and still be changed by it."""
    return max(HABIT * limits.baseline_ms, limits.retire_after_ms, LONGEST_RUN_MS - DAY_MS + limits.baseline_ms)


def _with_runs(span: Window, failures: list[Signal], limits: Thresholds) -> Window:
    """The span, and the runs of failures that reach into it: a burst is judged by the hours around its run."""
    if span == ALWAYS:
        return span
    near, reach = span.widened(limits.burst_gap_ms), span.widened(LONGEST_RUN_MS)
    since_ms, until_ms = near.since_ms or 0, near.until_ms or END_MS
    times = [
        ms
        for each in failures
        if since_ms <= each.last_ms and each.start_ms < until_ms
        for ms in (each.start_ms, each.last_ms)
    ]
    within_reach = [each for each in failures if reach.covers(each.start_ms)]
    for place in ("ce", "host"):
        groups = grouped(within_reach, attrgetter("kind", place)).values()
        for own in (own for own in groups if len(own) >= limits.min_jobs):
            runs = (run for run in chains(own, limits.burst_gap_ms) if len(run) >= limits.min_jobs)
            times += (ms for run in runs if span_of(run).overlaps(near) for ms in (run[0].start_ms, run[-1].start_ms))
    return near.joined(Window.around(times)) if times else near


_DIGITS = 12


class _Stored(NamedTuple):
    """An incident as `correlate` last wrote it."""

    id: str
    scope: str
    subject: str
    seen: Window
    """From its start to the last sign of it."""


def _read_stored(store: Store) -> list[_Stored]:
    """Oldest first."""
    return [
        _Stored(
            row["event.id"],
            row["incident.scope"],
            row["incident.subject"],
            Window(milliseconds(row["@timestamp"]), milliseconds(row["incident.last_seen"]) + 1),
        )
        for row in store.select(where((INCIDENT,)), ("incident.scope", "incident.subject", "incident.last_seen"))
    ][::-1]


def _give_ids(incidents: list[Incident], stored: list[_Stored], margin_ms: int) -> None:
    """Keep the id of the oldest stored incident of the same subject and time, since late data can move its edges."""
    unclaimed = grouped(stored, lambda each: (each.scope, each.subject))
    taken = {each.id for each in stored}
    for incident in incidents:
        earlier = unclaimed.get((incident.scope, incident.subject), [])
        if same := next((each for each in earlier if each.seen.overlaps(incident.span.widened(margin_ms))), None):
            earlier.remove(same)
            incident.id = same.id
            continue
        # By the hour, so that the id seldom moves even before it is stored.
        name = f"{incident.scope} {incident.subject} {incident.start_ms // HOUR_MS}"
        while (id_ := digest(name, _DIGITS)) in taken:
            name += "+"
        incident.id = id_
        taken.add(id_)
