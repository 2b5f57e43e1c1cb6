"""Chooses, groups and ranks distinct holds."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Generic, TypeVar

from logpipe.analysis.holds.jobs import HELD
from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.model import Cause
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, one_of, where
from logpipe.stores.query import AnyOf
from logpipe.stores.window import Window

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)

_LEAST_ON_NODE = 5
_NEARLY_ALL = 0.9

_TIME = attrgetter("time_ms")

DIMENSIONS: dict[str, Callable[[Hold], str | None]] = {
    "site": attrgetter("site"),
    "ce": attrgetter("ce"),
    "node": attrgetter("node"),
    "user": attrgetter("user"),
    "category": lambda hold: hold.cause.category if hold.cause else None,
    "submit-host": attrgetter("submit_host"),
}


def matches(hold: Hold, dimension: str, wanted: str | SiteFilter) -> bool:
    """`wanted` may have wildcards, or be a host's first label. Case counts only for users, as it does for Unix."""
    if isinstance(wanted, SiteFilter):
        return wanted.has(hold.site, hold.ce)
    if (value := DIMENSIONS[dimension](hold)) is None:
        return False
    if dimension in ("ce", "submit-host"):
        return is_called(value, wanted)
    return fnmatchcase(value, wanted if dimension == "user" else wanted.lower())


@dataclass(frozen=True)
class Tally(Generic[K]):
    """Holds that share `key`, oldest first."""

    key: K
    holds: Sequence[Hold]

    @cached_property
    def jobs(self) -> int:
        return len(set(self._job_of_each))

    @cached_property
    def _job_of_each(self) -> list[tuple[str, str, int]]:
        return [hold.job for hold in self.holds]

    @property
    def is_routine(self) -> bool:
        return all(hold.cause and hold.cause.is_routine for hold in self.holds)

    def still_held(self, before_ms: int | None) -> int:
        return sum(hold.is_active(before_ms) for hold in self.holds)

    def jobs_by(self, key: Callable[[Hold], V | None]) -> list[tuple[V, int]]:
        """Distinct jobs for each known value, most first."""
        counts = Counter(map(itemgetter(0), dict.fromkeys(zip(map(key, self.holds), self._job_of_each, strict=True))))
        return [(value, jobs) for value, jobs in counts.most_common() if value is not None]

    def one_node(self) -> str | None:
        """The node that nearly all of these jobs were held on, if they are too many for that to be chance."""
        most = self.jobs_by(DIMENSIONS["node"])[:1]
        return next((node for node, jobs in most if jobs >= max(_LEAST_ON_NODE, _NEARLY_ALL * self.jobs)), None)

    def histogram(self, start_ms: int, bucket_ms: int, buckets: int) -> list[int]:
        """A hold that lies outside counts for the nearest bucket."""
        starts = range(start_ms + bucket_ms, start_ms + buckets * bucket_ms, bucket_ms)
        firsts = [0, *(bisect_left(self.holds, time_ms, key=_TIME) for time_ms in starts), len(self.holds)]
        return [end - first for first, end in pairwise(firsts)]

    def example(self) -> Hold:
        """The latest hold that has a reason, and if possible a job id."""
        return max(self.holds, key=lambda hold: (hold.reason is not None, hold.job_id is not None, hold.time_ms))


def ranked(holds: Iterable[Hold], key: Callable[[Hold], K]) -> list[Tally[K]]:
    """Most jobs first, and what is only routine last."""
    groups: dict[K, list[Hold]] = defaultdict(list)
    for hold in holds:
        groups[key(hold)].append(hold)
    tallies = (Tally(value, members) for value, members in groups.items())
    return sorted(tallies, key=lambda tally: (tally.is_routine, -tally.jobs, -len(tally.holds)))


def jobs_by_host(holds: Iterable[Hold]) -> dict[str, list[str]]:
    """The ids of the jobs that have one, in the order of `condor_q`."""
    jobs: dict[str, set[str]] = defaultdict(set)
    for hold in holds:
        if hold.job_id:
            jobs[hold.submit_host].add(hold.job_id)
    return {host: sorted(jobs[host], key=_numerically) for host in sorted(jobs)}


def _numerically(job_id: str) -> list[tuple[int, str]]:
    return [(len(part), part) for part in job_id.split(".")]


def is_new(store: Store, cause: Cause, since_ms: int) -> bool:
    """Whether no job, at any site, was held for this cause before that time."""
    earlier = Window(until_ms=since_ms)
    before = AnyOf((earlier.on(), earlier.on("htcondor.status_time")))
    batches = batched(cause.signatures, VALUES_PER_QUERY)
    return not any(newest(store, where(SOURCES, HELD, one_of("hold.signature", each), before)) for each in batches)
