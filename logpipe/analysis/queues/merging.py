"""One set of jobs from listings that overlap. None says how it was filtered, so that is judged by what it shows."""

import re
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import groupby, product
from operator import attrgetter

from logpipe.analysis.jobs.facts import is_one_job
from logpipe.analysis.queues.rows import PATH
from logpipe.analysis.queues.snapshots import StoredListing
from logpipe.analysis.series import SAME_RUN_MS
from logpipe.parsers.base import Fields

STATUS = "job.status"

_ARRAY = "slurm.array.job_id"
_FILTERS = ("job.queue", "slurm.account", "ce.host")
_SCOPE = (STATUS, "user.name", *_FILTERS)
_ANY = object()
_NAMES_HOLDS = re.compile("(?<![a-z])(?:hold|held)", re.IGNORECASE)
_OF_ANY_STATUS = ("job.queue", "job.submit_time", "ce.host", "site.name", "slurm.account")


def merged_jobs(listings: Sequence[StoredListing]) -> list[Fields]:
    """`listings` are newest first. A job's newest row counts, filled in from its older ones."""
    jobs: dict[str, Fields] = {}
    arrays: set[str] = set()
    for listing, spoken_for in _with_newer_scopes(listings):
        for row in listing.rows:
            key = row.get("job.id") or row["event.id"]
            if key in jobs:
                if is_one_job(jobs[key], row):
                    jobs[key] = _filled_in(jobs[key], row)
            elif not (_is_range_of(row, arrays) or _is_within(row, spoken_for)):
                jobs[key] = dict(row)
        arrays.update(row[_ARRAY] for row in listing.rows if _ARRAY in row and row.get(STATUS) != "running")
    return list(jobs.values())


def _is_range_of(row: Fields, arrays: set[str]) -> bool:
    """The row for an array's waiting tasks changes its id as they start."""
    return row.get(_ARRAY) in arrays and "slurm.array.task_id" not in row


def _filled_in(row: Fields, older: Fields) -> Fields:
    lasting = {name: older[name] for name in _OF_ANY_STATUS if name in older}
    return (older if older.get(STATUS) == row.get(STATUS) else lasting) | row


def _with_newer_scopes(listings: Sequence[StoredListing]) -> Iterator[tuple[StoredListing, set[tuple[object, ...]]]]:
    """Each listing, with the jobs that newer ones speak for. Going back in time only adds to those."""
    spoken_for: set[tuple[object, ...]] = set()
    beside: list[tuple[int, int, StoredListing]] = []
    """The newer listings whose series had begun by then, the last to begin first."""
    newer: list[StoredListing] = []
    for time_ms, together in groupby(listings, attrgetter("time_ms")):
        for listing in newer:
            spoken_for.update(_scope(listing, is_beside=True))
            heappush(beside, (-listing.series_start_ms, id(listing), listing))
        while beside and beside[0][2].series_start_ms > time_ms + SAME_RUN_MS:
            spoken_for.update(_scope(heappop(beside)[2], is_beside=False))
        newer = list(together)
        yield from ((listing, spoken_for) for listing in newer)


def _scope(newer: StoredListing, is_beside: bool) -> Iterator[tuple[object, ...]]:
    """The values of `_SCOPE` in the jobs of an older listing that `newer` would show, if they were still as they were.

    `is_beside`: the series of `newer` had begun when the older was taken.
    """
    shown: set[object] = {row.get(STATUS) for row in newer.rows}
    is_mixed = "running" in shown and not shown.isdisjoint(("pending", "held"))
    if not shown and _NAMES_HOLDS.search(newer.marker[PATH].rpartition("/")[2]):
        shown = {"held"}
    is_whole = shown != {"held"} and (is_mixed or not is_beside)
    choices = [set() if newer.missing_rows else {_ANY} if is_whole else shown]
    for field in _SCOPE[1:]:
        found: set[object] = {row.get(field) for row in newer.rows}
        is_shared = len(found) == 1 and None not in found and (is_beside or field not in _FILTERS)
        choices.append(found | {None} if is_shared else {_ANY})
    return product(*choices)


def _is_within(row: Fields, scopes: set[tuple[object, ...]]) -> bool:
    return bool(scopes) and not scopes.isdisjoint(product(*((row.get(field), _ANY) for field in _SCOPE)))
