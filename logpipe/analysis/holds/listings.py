"""When a snapshot's silence about a job means that its hold has ended.

A listing does not say how it was filtered. So it counts only for jobs that an earlier listing of the same series showed
as held. A series is one file, or the files of one folder whose names differ only in numbers.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, TABLES
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.sources.names import stem
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.window import Window, milliseconds

SAME_RUN_MS = 30_000
"""A script may append several differently filtered listings within this time."""

_NUMBER = re.compile("[0-9]+")
_NUMBERED_WORD = re.compile("(?<![a-z])[a-z]++[0-9]++")
_ANY_SCHEDD = "*"


class Listed(NamedTuple):
    """Where a row was listed."""

    host: str
    dataset: str
    schedd: str | None
    path: str


def listed(row: Fields) -> Listed:
    return Listed(row["host.name"], row["event.dataset"], row.get("job.submit_host"), row.get("log.file.path", ""))


class Listings:
    """The times of the listings of each series, less those from the future."""

    def __init__(self, store: Store, since_ms: int | None) -> None:
        self._times: dict[Listed, list[int]] = defaultdict(list)
        self._schedds: set[tuple[str, str | None]] = set()
        query = where((SNAPSHOT,), Window(since_ms).so_far().on(), one_of("snapshot.dataset", (ADS, TABLES)))
        for marker in store.search(query):
            # With no job in the queue, `condor_q -l` prints nothing, and so names no schedd.
            schedd = marker.get("job.submit_host") or (None if marker["snapshot.rows"] else _ANY_SCHEDD)
            self._schedds.add((marker["host.name"], schedd))
            folder, name = _folder_and_name(marker.get("log.file.path", ""))
            for series in {folder + name, folder + _NUMBER.sub("\0", name)}:
                key = Listed(marker["host.name"], marker["snapshot.dataset"], schedd, series)
                self._times[key].append(milliseconds(marker["snapshot.time"]))
        for times in self._times.values():
            times.sort()

    def has_any_beside(self, row: Fields) -> bool:
        """Whether there is a listing of the schedd that this row is from."""
        return any((row["host.name"], each) in self._schedds for each in (row.get("job.submit_host"), _ANY_SCHEDD))

    def first_after(self, time_ms: int, places: Iterable[Listed], names: Iterable[str | None]) -> int | None:
        """The time of the next listing in the series of any of `places`. `names` are the job's CE, site and user."""
        words = {word for name in names if name for word in _NUMBERED_WORD.findall(name.lower())}
        found = []
        for place in places:
            folder, name = _folder_and_name(place.path)
            # held-ce01.txt and held-ce02.txt are no series.
            is_filter = words.intersection(_NUMBERED_WORD.findall(name.lower()))
            series = folder + (name if is_filter else _NUMBER.sub("\0", name))
            for schedd in (place.schedd, _ANY_SCHEDD):
                times = self._times.get(place._replace(schedd=schedd, path=series), [])
                position = bisect_left(times, time_ms + SAME_RUN_MS)
                found += times[position : position + 1]
        return min(found, default=None)


def _folder_and_name(path: str) -> tuple[str, str]:
    return path.rpartition("/")[0] + "/", stem(path)
