"""Finds the distinct holds in a store."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from logpipe.analysis.holds.history import History
from logpipe.analysis.holds.jobs import HeldJobs
from logpipe.analysis.holds.listings import Listings
from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS, Group, same_holds
from logpipe.analysis.holds.model import End, Hold
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import digest
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, side_by_side
from logpipe.stores.window import ALWAYS, Window

_KEY_DIGITS = 24


def distinct_holds(store: Store, causes: Causes, window: Window = ALWAYS) -> list[Hold]:
    """The holds that began within the window, oldest first, each with its final cluster.

    What is known of them, such as the CE or the release, may come from any time.
    """
    wide = window.widened(MAX_DISAGREEMENT_MS)
    # Markers before rows: an agent may store a listing meanwhile, and its marker alone would end every hold.
    listings = Listings(store, wide.since_ms)
    holds = [hold for hold in _all_holds(store, wide, listings) if window.covers(hold.time_ms)]
    for hold in holds:
        if hold.signature and hold.reason:
            causes.learn(hold.signature, hold.reason)
    for hold in holds:
        hold.cause = causes.of(hold.signature) if hold.signature else None
    return sorted(holds, key=lambda hold: (hold.time_ms, hold.id))


def _all_holds(store: Store, window: Window, listings: Listings) -> Iterator[Hold]:
    """Those of each job that may have been put on hold within the window."""
    jobs = HeldJobs(store, window, listings)
    for host, event_id, history in jobs.unnamed():
        yield from _holds_of(host, None, event_id, history, listings)

    def of_batch(job_ids: list[str]) -> list[Hold]:
        histories = jobs.histories(job_ids).items()
        return [
            hold for (host, id_), each in histories for hold in _holds_of(host, id_, f"{host} {id_}", each, listings)
        ]

    yield from chain.from_iterable(side_by_side(of_batch, batched(jobs.ids(), VALUES_PER_QUERY)))


def _holds_of(host: str, job_id: str | None, key: str, history: History, listings: Listings) -> Iterator[Hold]:
    groups = same_holds(history.sightings.values())
    for group, following in zip_longest(groups, groups[1:]):
        time_ms = group[0].time_ms
        ce, site, queue, user = history.facts(time_ms + MAX_DISAGREEMENT_MS)
        told = next((each for each in group if each.reason), group[0])
        coded = next((each for each in group if each.code is not None), group[0])
        end = _end(group, following, listings, names=(ce, site, queue, user))
        last_seen_ms = max(each.last_seen_ms for each in group)
        yield Hold(
            id=digest(f"{key} {time_ms}", _KEY_DIGITS),
            submit_host=host,
            job_id=job_id,
            time_ms=time_ms,
            last_seen_ms=min(last_seen_ms, end.time_ms) if end else last_seen_ms,
            end=end,
            ce=ce,
            site=site,
            queue=queue,
            user=user,
            code=coded.code,
            subcode=coded.subcode,
            reason=told.reason,
            signature=told.signature,
            sources=tuple(dict.fromkeys(each.dataset for each in group)),
        )


def _end(group: Group, following: Group | None, listings: Listings, names: tuple[str | None, ...]) -> End | None:
    """What an event says goes before what a listing leaves out. A job that is held again was released by then."""
    best = group[0]
    again = End(following[0].time_ms, "released") if following else None
    if best.end and not (again and again.time_ms < best.end.time_ms):
        return best.end._replace(time_ms=max(best.end.time_ms, best.time_ms))
    seen_ms = max(max(each.last_seen_ms, each.listed_ms) for each in group)
    gone_ms = listings.first_after(seen_ms, (each.listed for each in group if each.listed), names)
    if gone_ms is not None and not (again and again.time_ms <= gone_ms):
        return End(gone_ms, "unlisted")
    return again
