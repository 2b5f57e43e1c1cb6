"""Gives each hold its cause, from the best that is known: its reason, the failure just before it, or its code."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from logpipe.analysis.holds.model import GRIDMANAGER, USERLOG, Hold
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import Cause
from logpipe.parsers.base import Fields
from logpipe.parsers.htcondor.userlog import SAME_FAILURE_MS, SHADOW_EXCEPTION, exception_text
from logpipe.parsers.times import MINUTE_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import Equals, Exists, Query
from logpipe.stores.window import event_ms

RETRIED_TRANSFER = re.compile(r"Failed to receive GoAhead message|File transfer failed for target job [\d.]+:\s*$")
"""What each further try says once a transfer has failed, whichever side was at fault."""

_RETRIES_MS = 30 * MINUTE_MS
_EXCEPTIONS = where((USERLOG,), Equals("htcondor.event_code", SHADOW_EXCEPTION))
_ERRORS = where((GRIDMANAGER,), Exists("htcondor.error"))


def recover_reasons(store: Store, hosts: SubmitHosts, holds: Sequence[Hold]) -> None:
    """Where a hold does not say what went wrong, give it the reason of the job's failure just before."""
    # The parser does this too, but version 0.1.0 did not, and a rotation can put the two records into different files.
    unspecified = (hold for hold in holds if not hold.reason)
    for hold, event in _with_events(store, hosts, unspecified, _EXCEPTIONS, SAME_FAILURE_MS):
        hold.reason = hold.reason or exception_text(event["message"].split("\n")[1:]) or None
    retried = (hold for hold in holds if _is_retry(hold.reason))
    for hold, event in _with_events(store, hosts, retried, _ERRORS, _RETRIES_MS):
        error = event["htcondor.error"]
        if _is_retry(hold.reason) and "File transfer failed" in error and not _is_retry(error):
            hold.reason, hold.signature = error, event.get("hold.signature")


def _is_retry(reason: str | None) -> bool:
    return bool(reason and RETRIED_TRANSFER.search(reason))


def _with_events(
    store: Store, hosts: SubmitHosts, holds: Iterable[Hold], query: Query, before_ms: int
) -> Iterator[tuple[Hold, Fields]]:
    """Each hold with each of its job's events that lie at most that long before it, newest first."""
    by_job: dict[tuple[str, str], list[Hold]] = defaultdict(list)
    for hold in holds:
        if hold.job_id:
            by_job[hold.submit_host, hold.job_id].append(hold)
    for ids in batched({job_id for _, job_id in by_job}, VALUES_PER_QUERY):
        for event in store.search(query.narrowed(one_of("job.id", ids))):
            for hold in by_job.get((hosts.of(event), event["job.id"]), ()):
                if -SAME_FAILURE_MS <= hold.time_ms - event_ms(event) <= before_ms:
                    yield hold, event


def give_causes(causes: Causes, holds: Sequence[Hold]) -> None:
    """Set the final cause of each hold that has a reason or a code. The catalogue learns what it lacks of them."""
    texts: dict[tuple[str, int | None], str] = {}
    for hold in holds:
        if text := hold.reason or (hold.code and f"Hold code {hold.code}, with no reason given"):
            hold.signature = hold.signature or causes.rules.pattern(text).signature  # no agent has seen it as a reason
            texts.setdefault((hold.signature, hold.code), text)
    for (signature, code), text in texts.items():
        causes.learn(signature, text, code)
    cause_of: dict[str | None, Cause] = {signature: causes.of(signature) for signature, _ in texts}
    for hold in holds:
        hold.cause = cause_of.get(hold.signature)
