"""When a snapshot's silence about a job means that its hold has ended.

A listing does not say how it was filtered. So it counts only for jobs that an earlier listing of the same series showed
as held.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, TABLES
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.series import SAME_RUN_MS, series_of
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.htcondor.ads import schedd_of
from logpipe.parsers.listing import HOLDS_ONLY
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.window import Window, milliseconds

_ANY_SCHEDD = "*"
_SHOW_EVERY_HOLD = (ADS, TABLES, ADS + HOLDS_ONLY)


class Listed(NamedTuple):
    """Where a row was listed."""

    host: str
    dataset: str
    schedd: str | None
    path: str

    @classmethod
    def of(cls, event: Fields, dataset: str) -> "Listed":
        dataset += HOLDS_ONLY * (event.get("snapshot.view") == HOLDS_ONLY[1:])
        return cls(event["host.name"], dataset, schedd_of(event), event.get("log.file.path", ""))


class Listings:
    """The times of the listings of each series, less those from the future."""

    def __init__(self, store: Store, lookup: JobLookup, since_ms: int | None) -> None:
        query = where((SNAPSHOT,), Window(since_ms).so_far().on(), one_of("snapshot.dataset", _SHOW_EVERY_HOLD))
        markers = list(store.search(query))[::-1]
        self._hosts = lookup.hosts
        self._filters = lookup.filters_in(each for each in markers if each["snapshot.dataset"] in (ADS, TABLES))
        self._times: dict[tuple[object, ...], list[int]] = defaultdict(list)
        self._schedds: set[tuple[str, str | None]] = set()
        for marker in markers:
            place = Listed.of(marker, marker["snapshot.dataset"])
            # With no job in the queue, `condor_q -l` prints nothing, and so names no schedd.
            schedd = self._name(place) or (None if marker["snapshot.rows"] else _ANY_SCHEDD)
            self._schedds.add((place.host, schedd))
            self._times[self._key(place, schedd)].append(milliseconds(marker["snapshot.time"]))

    def has_any_beside(self, row: Fields) -> bool:
        """Whether there is a listing of the schedd that this row is from."""
        return any(
            (row["host.name"], each) in self._schedds
            for each in (self._name(Listed.of(row, row["event.dataset"])), _ANY_SCHEDD)
        )

    def first_after(self, time_ms: int, places: Iterable[Listed]) -> int | None:
        """The time of the next listing in the series of any of `places`. One without statuses follows only its like."""
        series = (
            self._times.get(self._key(place._replace(dataset=dataset), each), [])
            for place in places
            for dataset in {place.dataset, place.dataset.removesuffix(HOLDS_ONLY)}
            for each in (self._name(place), _ANY_SCHEDD)
        )
        later = (times[at] for times in series if (at := bisect_left(times, time_ms + SAME_RUN_MS)) < len(times))
        return min(later, default=None)

    def _name(self, place: Listed) -> str | None:
        return place.schedd and self._hosts.whole_name(place.schedd)

    def _key(self, place: Listed, schedd: str | None) -> tuple[object, ...]:
        return place.host, place.dataset, schedd, series_of(place.path, self._filters)
