"""Finds the distinct holds in a store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from operator import attrgetter
from typing import NamedTuple

from logpipe.analysis.holds.jobs import HeldJob, HeldJobs
from logpipe.analysis.holds.listings import Listings
from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS, Group, same_holds
from logpipe.analysis.holds.model import End, Hold
from logpipe.analysis.holds.reasons import give_causes, recover_reasons
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.nodes import node_in
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import digest
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, side_by_side
from logpipe.stores.query import Query
from logpipe.stores.window import Window, future_ms

_KEY_DIGITS = 24
_ORDER = attrgetter("time_ms", "id")


class JobsHold(NamedTuple):
    """A hold as its own job's records give it, with no cause yet."""

    hold: Hold
    events: Window
    """From the job's first event to its last."""


def derive_holds(store: Store, lookup: JobLookup, queries: Sequence[Query]) -> list[JobsHold]:
    """All holds of the jobs that the queries show held. What is known of them may come from any time."""
    jobs = HeldJobs(store, lookup, queries)

    def holds_of(some: Iterable[HeldJob]) -> list[JobsHold]:
        return [JobsHold(hold, job.records.span) for job in some for hold in _holds_of(job, jobs.listings)]

    named = side_by_side(lambda ids: holds_of(jobs.named(ids)), batched(jobs.ids(), VALUES_PER_QUERY))
    found = [*chain.from_iterable(named), *holds_of(jobs.unnamed())]
    recover_reasons(store, lookup.hosts, [each.hold for each in found])
    return found


def settled(causes: Causes, holds: list[Hold], others: list[Hold]) -> list[Hold]:
    """The distinct ones, oldest first, each with its final cause. `others` began at other times, and may yet last."""
    holds = sorted(holds, key=_ORDER)
    if unnamed := [hold for hold in holds if not hold.job_id]:
        distinct = {hold.id for hold in _not_among([hold for hold in (*holds, *others) if hold.job_id], unnamed)}
        holds = [hold for hold in holds if hold.job_id or hold.id in distinct]
    give_causes(causes, holds)
    return holds


def _not_among(named: list[Hold], unnamed: list[Hold]) -> list[Hold]:
    """A row that names no job is taken for a known job that was held then, on that host and for that very reason."""
    alike: dict[tuple[str, str | None], list[Hold]] = defaultdict(list)
    for hold in named:
        alike[hold.submit_host, hold.reason].append(hold)
    unclaimed: dict[tuple[str, str | None, int], int] = {}
    others = []
    for hold in unnamed:
        key = hold.submit_host, hold.reason, hold.time_ms
        if key not in unclaimed:
            begun = (each for each in alike[key[:2]] if each.time_ms <= hold.time_ms + MAX_DISAGREEMENT_MS)
            unclaimed[key] = sum(each.end is None or each.end.time_ms >= hold.time_ms for each in begun)
        unclaimed[key] -= 1
        if unclaimed[key] < 0:
            others.append(hold)
    return others


def _holds_of(job: HeldJob, listings: Listings) -> Iterator[Hold]:
    groups = same_holds(job.history.sightings.values())
    recalled = job.history.recalled
    if recalled and not groups:
        groups = [[recalled]]
    elif recalled and not any(each.reason for each in groups[-1]):
        groups[-1].append(replace(recalled, last_seen_ms=groups[-1][0].last_seen_ms))
    for group, following in zip_longest(groups, groups[1:]):
        time_ms = group[0].time_ms
        ce, site, queue, user = job.records.facts(time_ms)
        told = next((each for each in group if each.reason), group[0])
        coded = next((each for each in group if each.code is not None), group[0])
        # A hold in the future ends this one only if it lasts, so that the job still counts as held, and once.
        is_misdated = following and _is_future(following[0].time_ms, time_ms) and groups[-1][0].end
        end = _end(group, None if is_misdated else following, listings)
        last_seen_ms = max(each.last_seen_ms for each in group)
        yield Hold(
            id=digest(f"{job.key} {time_ms}", _KEY_DIGITS),
            submit_host=job.host,
            job_id=job.job_id,
            reuse=job.records.use_at(time_ms),
            time_ms=time_ms,
            is_recalled=group[0] is recalled,
            last_seen_ms=min(last_seen_ms, end.time_ms) if end else last_seen_ms,
            end=end,
            ce=ce,
            site=site,
            queue=queue,
            user=user,
            node=node_in(told.reason) or next((each.node for each in group if each.node), None),
            code=coded.code,
            subcode=coded.subcode,
            reason=told.reason,
            signature=told.signature,
            sources=tuple(dict.fromkeys(each.dataset for each in group)),
        )


def _end(group: Group, following: Group | None, listings: Listings) -> End | None:
    """What an event says goes before what a listing leaves out. A job that is held again was released by then."""
    best = group[0]
    again = End(following[0].time_ms, "released") if following else None
    told = None if best.end and _is_future(best.end.time_ms, best.time_ms) else best.end
    if told and not (again and again.time_ms < told.time_ms):
        return told._replace(time_ms=max(told.time_ms, best.time_ms))
    seen_ms = max(max(each.last_seen_ms, each.listed_ms) for each in group)
    gone_ms = listings.first_after(seen_ms, (each.listed for each in group if each.listed))
    if gone_ms is not None and not (again and again.time_ms <= gone_ms):
        return End(gone_ms, "unlisted")
    return again


def _is_future(time_ms: int, held_ms: int) -> bool:
    """Such a time is wrong, and ends no hold, unless the hold is dated by the same wrong clock."""
    return held_ms < future_ms() <= time_ms
