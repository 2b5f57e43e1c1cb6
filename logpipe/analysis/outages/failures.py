"""Turns holds and the gridmanager's failure lines into signals: one for each job, cause and run of attempts."""

import heapq
import re
from collections.abc import Iterable, Iterator

from logpipe.analysis.holds.distinct import distinct_holds
from logpipe.analysis.holds.model import GRIDMANAGER, Hold
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.outages.model import CONNECTION, MINUTE_MS, Signal, Thresholds, chains, grouped
from logpipe.analysis.sites import SITE_FIELDS, CeSites
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import Cause
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store, order_of
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import Exists, Not
from logpipe.stores.window import Window, milliseconds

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
_SPOOLING_TO_CE = re.compile("Error (?:sending files to|receiving files from) schedd |.*?Failed to connect to schedd")
_LOCAL_KINDS = ("credential_error", "gahp_error", "daemon_error")
_LOCAL_CATEGORIES = ("credential", "gridmanager")
_LINE_FIELDS = (*HOST_FIELDS, *SITE_FIELDS, "job.id", "event.action", "hold.signature", "htcondor.error")
_SLOT_MS = 5 * MINUTE_MS
"""Lines that name no job count once in this time, which is how often a gridmanager retries."""


def read_failures(
    store: Store, hosts: SubmitHosts, causes: Causes, limits: Thresholds, window: Window
) -> tuple[list[Signal], list[Hold]]:
    """The failures that may be an incident's, and all distinct holds."""
    lines = _read_lines(store, hosts, causes, window)
    holds = distinct_holds(store, causes, window)  # no signature is learnt after this, so causes are final
    for signature, signal in lines:
        if signature:
            _explain(signal, causes.of(signature))
    signals = [
        each
        for each in (*(signal for _, signal in lines), *_of_holds(holds))
        if not (each.cause and (each.cause.is_routine or each.cause.category in limits.job_categories))
    ]
    _find_ces(store, [each for each in signals if each.lines and each.job_id and not each.ce])
    return list(_once_per_job(signals, limits.burst_gap_ms)), holds


def is_local(signal: Signal) -> bool:
    """Whether it is about the submit host's own credential or daemons, and no CE."""
    category = signal.cause.category if signal.cause else None
    return not signal.ce and (signal.kind in _LOCAL_KINDS or category in _LOCAL_CATEGORIES or signal.family == GAHP)


def _read_lines(store: Store, hosts: SubmitHosts, causes: Causes, window: Window) -> list[tuple[str | None, Signal]]:
    found: dict[object, tuple[str | None, Signal]] = {}
    sites = CeSites(store)
    for event in _failure_lines(store, window):
        time_ms, action, signature = (
            milliseconds(event["@timestamp"]),
            event["event.action"],
            event.get("hold.signature"),
        )
        host, ce, job_id = hosts.of(event), event.get("ce.host"), event.get("job.id")
        key = (host, ce, job_id, signature or action, time_ms // _SLOT_MS)
        if key not in found:
            message = event.get("htcondor.error") or event["message"]
            if signature:
                causes.learn(signature, message)
            signal = Signal(
                kind=action,
                family=_FAMILY_BY_ACTION[action],
                host=host,
                ce=ce,
                start_ms=time_ms,
                last_ms=time_ms,
                job_id=job_id,
                site=sites.of(event) if ce else None,
                message=message,
            )
            found[key] = signature, signal
        _, signal = found[key]
        signal.start_ms = time_ms  # events come newest first
        signal.lines += 1
    return list(found.values())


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
        if hold.cause and not hold.is_recalled:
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
    elif _SPOOLING_TO_CE.match(signal.message):
        signal.family = CONNECTION
    elif signal.family != GAHP:
        signal.family = cause.id


def _find_ces(store: Store, signals: list[Signal]) -> None:
    """Take each job's CE and site from its other records."""
    records = JobLookup(store).records((each.host, each.job_id or "") for each in signals)
    for signal in signals:
        signal.ce, signal.site, _, _ = records[signal.host, signal.job_id or ""].facts(signal.start_ms)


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
