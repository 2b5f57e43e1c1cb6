"""Turns holds and the gridmanager's failure lines into signals: one for each job, cause and run of attempts."""

import heapq
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from logpipe.analysis.holds.model import GRIDMANAGER, Hold
from logpipe.analysis.holds.reasons import RETRIED_TRANSFER
from logpipe.analysis.jobs.facts import JobId, JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.memo import Memo
from logpipe.analysis.outages.model import (
    CONNECTION,
    PING_MS,
    Signal,
    Thresholds,
    chains,
    cluster_of,
    grouped,
    is_one_batch,
    span_of,
)
from logpipe.analysis.outages.progress import Attempts
from logpipe.analysis.sites import SITE_FIELDS
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import Cause
from logpipe.causes.rules import OTHER
from logpipe.parsers.base import Fields
from logpipe.parsers.times import DAY_MS, MINUTE_MS
from logpipe.stores.base import Store, order_of
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import Equals, Exists, Not
from logpipe.stores.window import Window, event_ms

ACCESS = "access"
GAHP = "gridmanager"

_FAMILY_BY_ACTION = {
    "submit_failed": "site",
    "operation_failed": "site",
    "poll_failed": CONNECTION,
    "credential_error": ACCESS,
    "gahp_error": GAHP,
    "daemon_error": GAHP,
}
"""For lines that give no error to go by."""
_FAMILY_BY_CATEGORY = {
    "network": CONNECTION,
    "authentication": ACCESS,
    "credential": ACCESS,
    "gridmanager": GAHP,
    "routing": "routing",
    "site": "site",
}
_OWN_CODES = (1, 3, 15, 16, 46, 47)
"""Holds by the user, by the job's own policy, at submission, for spooling, and for the job's own limits on time."""
_OWN_ERROR = re.compile(
    r"^The job attribute \w+ expression|(?i:disk usage|exceeded allocated disk)"
    r"|URL file = .*\b404\b|\b404\b.*URL file = "
    # A path that is missing, forbidden or of the wrong type, where the job said that it is to be read or written.
    r"|(?:reading from|C_GAHP_WORKER_THREAD at [^;]*? writ(?:e|ing) to) [^;]*?\(errno (?:2|13|20|21|36)\)"
)
_LOST_FROM_SPOOL = re.compile("Transfer input files failure[^;]*/spool/")
"""The input had reached the CE."""
_JOBS_CATEGORIES = ("transfer_input", "transfer_output", "container", "policy", OTHER)
"""One submit file can cause these, and so can a CE."""
_MIN_PINGS = 3
_START = attrgetter("start_ms")
_DAEMON_KINDS = ("gahp_error", "daemon_error")
_LOCAL_KINDS = ("credential_error", *_DAEMON_KINDS)
LOCAL_CATEGORIES = ("credential", "gridmanager")
_LINE_FIELDS = (*HOST_FIELDS, *SITE_FIELDS, "job.id", "event.action", "hold.signature", "htcondor.error")
_SLOT_MS = 5 * MINUTE_MS
"""Lines that name no job count once in this time, which is how often a gridmanager retries."""


def read_failures(
    attempts: Attempts, causes: Causes, limits: Thresholds, window: Window, read_holds: Callable[[Window], list[Hold]]
) -> list[Signal]:
    """The failures that may be an incident's."""
    memo, lookup = attempts.memo, attempts.lookup
    lines = _read_lines(memo, lookup, causes, window)
    holds = read_holds(window)  # no signature is learnt after this, so causes are final
    for signature, signal in lines:
        if signature:
            _explain(signal, causes.of(signature))
    signals = list(_not_the_jobs_own([*(signal for _, signal in lines), *_of_holds(holds)], limits))
    _find_ces(memo, lookup, window, [each for each in signals if each.lines and each.job_id and not each.ce])
    for signal in (each for each in signals if each.kind in _DAEMON_KINDS):
        signal.ce = signal.site = None  # it happened before the job's CE was involved
    signals = list(_once_per_job(signals, limits.burst_gap_ms))
    _name_by_pings(memo, lookup, signals, limits)
    _explain_polls(signals)
    return signals


def is_local(signal: Signal) -> bool:
    """Whether it is about the submit host's own credential or daemons, and no CE."""
    is_own = signal.kind in _LOCAL_KINDS or signal.category in LOCAL_CATEGORIES or signal.family == GAHP
    return not signal.ce and is_own


def is_unnamed(signal: Signal) -> bool:
    """Whether it happened at a CE that no record names. A hold with no CE can also be a local job's."""
    if signal.ce or is_local(signal):
        return False
    by_gridmanager = signal.category == "site" and not any(hold.code for hold in signal.holds)
    return bool(signal.lines or signal.is_interval or by_gridmanager or signal.category == "routing")


def is_vague(signal: Signal) -> bool:
    """Whether its message leaves open if the job or the CE was at fault."""
    return bool(RETRIED_TRANSFER.search(signal.message))


def may_be_one_mistake(signals: list[Signal]) -> bool:
    """Whether these failures of one kind can all come from one submit file."""
    return signals[0].category in _JOBS_CATEGORIES and is_one_batch(
        cluster_of(each.host, each.job_id) if each.job_id else each for each in signals
    )


def _read_lines(memo: Memo, lookup: JobLookup, causes: Causes, window: Window) -> list[tuple[str | None, Signal]]:
    def in_slots(part: Window) -> list[list[Any]]:
        found: dict[object, list[Any]] = {}
        for event in _failure_lines(memo.store, part):
            time_ms, action, signature = event_ms(event), event["event.action"], event.get("hold.signature")
            host, ce, job_id = lookup.hosts.of(event), event.get("ce.host"), event.get("job.id")
            key = (host, ce, job_id, signature or action, time_ms // _SLOT_MS)
            if key not in found:
                site, message = lookup.sites.of(event) if ce else None, event.get("htcondor.error") or event["message"]
                found[key] = [action, signature, host, ce, job_id, site, message, time_ms, time_ms, 0]
            found[key][-2:] = time_ms, found[key][-1] + 1  # events come newest first
        return list(found.values())

    lines = []
    for part in reversed(memo.parts(window, DAY_MS)):
        for action, signature, host, ce, job_id, site, message, last_ms, start_ms, count in memo.recall(in_slots, part):
            if signature:
                causes.learn(signature, message)
            signal = Signal(
                kind=action,
                family=_FAMILY_BY_ACTION[action],
                host=host,
                ce=ce,
                start_ms=start_ms,
                last_ms=last_ms,
                job_id=job_id,
                site=site,
                message=message,
                lines=count,
            )
            lines.append((signature, signal))
    return lines


def failed_ms(store: Store, job_ids: Iterable[str]) -> Iterator[int]:
    """When the gridmanagers logged failures of these jobs."""
    for ids in batched(job_ids, VALUES_PER_QUERY):
        lines = where((GRIDMANAGER,), one_of("event.action", _FAMILY_BY_ACTION), one_of("job.id", ids))
        yield from map(event_ms, store.select(lines, ()))


def _failure_lines(store: Store, window: Window) -> Iterable[Fields]:
    """Newest first. A server is slow to give a line's message, so only a line that has no error is asked for it."""
    failed = one_of("event.action", _FAMILY_BY_ACTION)
    has_error = Exists("htcondor.error")
    return heapq.merge(
        store.select(where((GRIDMANAGER,), failed, window.on(), has_error), _LINE_FIELDS),
        store.search(where((GRIDMANAGER,), failed, window.on(), Not(has_error))),
        key=order_of,
        reverse=True,
    )


def _of_holds(holds: Iterable[Hold]) -> Iterator[Signal]:
    for hold in holds:
        if hold.cause and hold.reason and not hold.is_recalled:
            signal = Signal(
                kind="",
                family="",
                host=hold.submit_host,
                ce=hold.ce,
                start_ms=hold.time_ms,
                last_ms=hold.time_ms,
                job_id=hold.job_id,
                site=hold.site,
                message=hold.reason or "",
                holds=[hold],
            )
            _explain(signal, hold.cause)
            yield signal


def _explain(signal: Signal, cause: Cause) -> None:
    signal.cause, signal.kind = cause, cause.id
    if cause.category in _FAMILY_BY_CATEGORY:
        signal.family = _FAMILY_BY_CATEGORY[cause.category]
    elif signal.family != GAHP:
        signal.family = cause.id


def _not_the_jobs_own(signals: list[Signal], limits: Thresholds) -> Iterator[Signal]:
    """Only a job's first error may say what is wrong, so the vague ones that follow it take its place."""
    told: dict[tuple[str, str | None], tuple[Signal, int]] = {}
    for signal in sorted(signals, key=lambda each: (each.start_ms, is_vague(each) or not each.cause)):
        job = signal.host, signal.job_id
        first, until_ms = told.get(job, (signal, 0))
        if signal.start_ms > until_ms or (signal.cause and not is_vague(signal)):
            first = signal
        if signal.job_id and first.cause:
            told[job] = first, signal.last_ms + PING_MS
        if _is_jobs_own(first, limits):
            continue
        if is_vague(signal):
            _explain_as(signal, first)
        yield signal


def _explain_polls(signals: list[Signal]) -> None:
    """A failed poll gives no error. The reason is that of the jobs that failed there at about the same time."""
    explained = grouped((each for each in signals if each.cause and each.ce), lambda each: (each.host, each.ce))
    for own in explained.values():
        own.sort(key=_START)
    for poll in (each for each in signals if each.kind == "poll_failed"):
        own = explained.get((poll.host, poll.ce), [])
        at = bisect_left(own, poll.start_ms, key=_START)
        nearest = min(own[max(at - 1, 0) : at + 1], key=lambda each: abs(each.start_ms - poll.start_ms), default=None)
        if nearest and abs(nearest.start_ms - poll.start_ms) <= PING_MS and nearest.family in (ACCESS, CONNECTION):
            _explain_as(poll, nearest)


def _explain_as(signal: Signal, other: Signal) -> None:
    signal.kind, signal.family, signal.cause = other.kind, other.family, other.cause
    signal.message = other.message


def _is_jobs_own(signal: Signal, limits: Thresholds) -> bool:
    if signal.cause is None:
        return False
    if signal.cause.is_routine or signal.category in limits.job_categories:
        return True
    has_own_error = _OWN_ERROR.search(signal.message) and not _LOST_FROM_SPOOL.match(signal.message)
    return bool(has_own_error) or any(hold.code in _OWN_CODES for hold in signal.holds)


def _name_by_pings(memo: Memo, lookup: JobLookup, signals: list[Signal], limits: Thresholds) -> None:
    """A gridmanager pings the CE after a job's failures, and so names it even if the error does not."""

    def pinged(host: str, span: Window) -> tuple[str, str | None] | None:
        answered = Equals("event.action", "resource_still_up"), Exists("ce.host"), span.on()
        events = memo.store.select(where((GRIDMANAGER,), *answered), (*HOST_FIELDS, *SITE_FIELDS))
        pings = Counter((each["ce.host"], lookup.sites.of(each)) for each in events if lookup.hosts.of(each) == host)
        least = max(_MIN_PINGS, 0.8 * pings.total())
        return next((place for place, count in pings.items() if count >= least), None)

    for (host, _), own in grouped(filter(is_unnamed, signals), lambda each: (each.host, each.family)).items():
        for run in (run for run in chains(own, limits.burst_gap_ms) if len(run) >= _MIN_PINGS):
            if place := memo.recall(pinged, host, span_of(run)):
                for signal in run:
                    signal.ce, signal.site = place


def _find_ces(memo: Memo, lookup: JobLookup, window: Window, signals: list[Signal]) -> None:
    """Take each job's CE and site from its other records."""

    def places(failed: list[tuple[JobId, int]]) -> list[tuple[str | None, ...]]:
        records = lookup.records(job for job, _ in failed)
        return [records[job].facts(time_ms)[:2] for job, time_ms in failed]

    for part in memo.parts(window, DAY_MS):
        if own := [each for each in signals if part.covers(each.start_ms)]:
            found = memo.recall(places, [((each.host, each.job_id or ""), each.start_ms) for each in own])
            for signal, place in zip(own, found, strict=True):
                signal.ce, signal.site = place


def _once_per_job(signals: list[Signal], gap_ms: int) -> Iterator[Signal]:
    """One failed submit logs about five lines and then a hold."""
    yield from (each for each in signals if not each.job_id)
    with_job = (each for each in signals if each.job_id)
    for attempts in grouped(with_job, lambda each: (each.host, each.job_id, each.kind)).values():
        for first, *later in chains(attempts, gap_ms):
            for each in later:
                first.last_ms = max(first.last_ms, each.last_ms)
                first.lines += each.lines
                first.holds += each.holds
                if each.holds:  # a hold knows its job from every source
                    first.ce, first.site = each.ce or first.ce, each.site or first.site
            yield first
