"""Whether something that is not in the store is really missing."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from math import inf
from typing import NamedTuple

from logpipe.analysis.accounting.findings import Status
from logpipe.analysis.accounting.periods import DAY, HOUR, seconds
from logpipe.analysis.accounting.rows import BLAH, Fault, File
from logpipe.analysis.accounting.sites import Site
from logpipe.config.tables import MISSED_HEARTBEATS
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window

DAILY_DELAY = 2 * DAY
"""A daily script writes a job's line on the next day, and a daily client sends it within another."""
_HOURLY_DELAY = 3 * HOUR
_HOURLY_NAME = re.compile(r"(?:blah|batch)-[0-9]{8}-[0-9]{4}-")
_SHORTEST_GAP = 300
"""A restart hides nothing."""


def delay_of(file: File) -> int:
    """How long after a job's end the writer of this file may write the job's other line."""
    return _HOURLY_DELAY if _HOURLY_NAME.match(file.name) else DAILY_DELAY


class _Silences(NamedTuple):
    """Of the agent that reads some files."""

    gaps: list[tuple[float, float]]
    since: float
    """When it fell silent, if it still is."""

    def hide(self, time: int, due: int) -> bool:
        """An agent that is back has caught up, so a past gap casts doubt only on the lines within it."""
        before = bisect_right(self.gaps, (time, inf))
        return due > self.since or (before > 0 and time < self.gaps[before - 1][1])


class Absence:
    """Decides whether a missing line is lost, not yet due, or hidden by an agent that was silent."""

    def __init__(self, store: Store, files: Sequence[File], window: Window, now: int) -> None:
        self.unreadable: dict[tuple[Site, bool], Fault] = {}
        self.not_ingested: set[tuple[Site, bool]] = set()
        """Both name a site, and whether such a file holds blah lines."""
        self._store = store
        self._files = files
        self._window = window
        self._now = now
        self._readers = cache(self._silences_of_readers)

    def is_pending(self, time: int, delay: int) -> bool:
        return time + delay > self._now

    def explain(self, line: File, datasets: tuple[str, ...], time: int, delay: int) -> tuple[Status, Fault | None]:
        """Of a line at `time`, whose partner in one of `datasets` is written up to `delay` later.

        The fault is that of a file which nobody can read, and in which the partner probably is.
        """
        side = line.site, BLAH in datasets
        if self.is_pending(time, delay):
            return "pending", None
        if side in self.unreadable:
            return "confirmed", self.unreadable[side]
        readers = self._readers(line.site, datasets, line.host)
        is_hidden = side in self.not_ingested or any(silences.hide(time, time + delay) for silences in readers)
        return "unverified" if is_hidden else "confirmed", None

    def _silences_of_readers(self, site: Site, datasets: tuple[str, ...], host: str) -> list[_Silences]:
        """If the line's own host has such files, its partner is in one of them."""
        files = [file for file in self._files if file.site is site and file.dataset in datasets]
        hosts = {file.host for file in files}
        readers = [host] if host in hosts or not hosts else sorted(hosts)
        return [self._silences(site, each, [file for file in files if file.host == each]) for each in readers]

    def _silences(self, site: Site, host: str, files: list[File]) -> _Silences:
        reads = cache(lambda name: _may_read(name, files))
        gaps = []
        since = later = inf
        recent = Window(self._window.since_ms).so_far().on()
        for beat in self._store.search(where((HEARTBEAT,), Equals("host.name", host), recent)):
            stated = beat.get("observer.site", "").lower()
            if (stated and stated not in site.names) or not reads(beat.get("heartbeat.input", "")):
                continue
            time = seconds(beat["@timestamp"])
            allowed = max(MISSED_HEARTBEATS * beat.get("heartbeat.interval_seconds", 0), _SHORTEST_GAP)
            if later == inf and self._now - time > allowed:
                since = max([time, *(file.newest for file in files)])  # `ingest` may have read on
            elif allowed < later - time < inf:
                gaps.append((time, later))
            later = time
        return _Silences(sorted(gaps), since)


def _may_read(input_name: str, files: list[File]) -> bool:
    """An input with no name of its own is named by its paths."""
    roots = [re.split(r"[*?[]", path)[0] for path in input_name.split(", ")]
    if not files or not all(root.startswith("/") for root in roots) or len(roots) > 2:
        return True
    return any(file.path.startswith(tuple(roots)) for file in files)
