"""The downtimes as their registries have them now, and whether they announce an incident.

The store has each downtime as the newest reply that listed it gave it, and a marker for each reply. Nothing is stored
when a downtime vanishes: that follows from a later marker, so the order in which replies are read plays no part.
"""

import math
import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from logpipe.analysis.outages.model import Downtime, Incident, grouped
from logpipe.parsers.base import SNAPSHOT, Fields, present
from logpipe.parsers.downtime.reach import without_dates
from logpipe.parsers.downtime.replies import DATASET
from logpipe.parsers.times import HOUR_MS, MINUTE_MS, iso
from logpipe.sources.names import live_path
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import FIRST, LAST, Condition, Equals
from logpipe.stores.window import Window, milliseconds

_OUTAGES = ("outage", "severe", "intermittent outage")
_CLOCK_SLACK_MS = MINUTE_MS
"""A downtime that vanishes so shortly before its end has ended on time, by the registry's clock."""
_AHEAD_MS = 24 * HOUR_MS
"""A reply that is further ahead of this clock has a wrong time. Less can be a wrong zone, which keeps the order."""
_FRESH_MS = 24 * HOUR_MS
"""A reply that is older than this at an incident's start says nothing about it."""
_UNDATED_REACH_MS = 7 * 24 * HOUR_MS
_OF_A_ROW = ("@timestamp", "event.id", "message", "ce.host", "site.name")
_MARKERS = where((SNAPSHOT,), Equals("snapshot.dataset", DATASET))

_Question = tuple[str | None, ...]


class _Reply(NamedTuple):
    """A reply that lists all of its question's downtimes that end and start after these times."""

    time_ms: int
    ending_after_ms: int
    starting_after_ms: int
    rows: int
    unreadable_ids: tuple[str, ...]


class _Replies:
    """The replies to one question, oldest first."""

    def __init__(self, replies: list[_Reply]) -> None:
        self.all = sorted(replies)
        self._furthest_ms = list(accumulate((each.ending_after_ms for each in reversed(self.all)), min))[::-1]

    def since(self, time_ms: int, end_ms: int) -> Iterator[_Reply]:
        """The later ones that reach back to `end_ms`."""
        for place in range(bisect_right(self.all, (time_ms, math.inf)), len(self.all)):
            if self._furthest_ms[place] >= end_ms:
                return
            if self.all[place].ending_after_ms < end_ms:
                yield self.all[place]


class DowntimeReader:
    """Reads downtimes from a store, and ends each where a reply that would have listed it did not."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._horizon_ms = time.time_ns() // 10**6 + _AHEAD_MS
        self._listed: dict[tuple[str, int], set[str]] = {}

    def downtimes(self, *conditions: Condition) -> Iterator[Downtime]:
        """Those whose records match, latest first. Withdrawn ones are among them."""
        return map(self._downtime, self._store.search(where((DATASET,), *conditions)))

    def covers(self, incident: Incident) -> bool:
        """Whether any reply, even an empty one, could have listed a downtime for it."""
        return any(each.overlaps(incident.span) for each in self._covered)

    @cached_property
    def _covered(self) -> list[Window]:
        return [_time_covered(marker) for marker in self._markers]

    @cached_property
    def _markers(self) -> list[Fields]:
        return list(self._store.scan(_MARKERS))

    def replies_stamp(self) -> str:
        """Changes when a reply comes or goes, and costs far less than reading them."""
        sound = _MARKERS.narrowed(Window(until_ms=self._horizon_ms + 1).on())
        return repr(list(self._store.aggregate(sound, ("snapshot.dataset",), (FIRST, LAST))))

    def rows(self) -> Iterator[Fields]:
        """A row for each downtime that counts, with the end that it has now."""
        for record in self._store.search(where((DATASET,))):
            downtime = self._downtime(record)
            if not downtime.is_cancelled:
                kept = {k: v for k, v in record.items() if k in _OF_A_ROW or k.startswith("downtime.")}
                vanished = None if downtime.vanished_ms is None else iso(downtime.vanished_ms)
                # The time of the last reply would have every row written again after each poll.
                changed = {
                    "downtime.end": iso(downtime.end_ms),
                    "downtime.vanished": vanished,
                    "downtime.reported": None,
                    "downtime.description": downtime.description or None,
                }
                yield present(kept | changed)

    def _downtime(self, record: Fields) -> Downtime:
        start_ms, end_ms = milliseconds(record["downtime.start"]), milliseconds(record["downtime.end"])
        vanished_ms, until_ms = self._absence(record, start_ms, end_ms) or (None, end_ms)
        return Downtime(
            registry=record["downtime.registry"],
            id=record["downtime.id"],
            host=record["ce.host"],
            start_ms=start_ms,
            end_ms=max(until_ms, start_ms),
            announced_end_ms=end_ms,
            vanished_ms=vanished_ms,
            severity=record.get("downtime.severity"),
            is_outage=record.get("downtime.severity") in _OUTAGES,
            is_scheduled=record.get("downtime.scheduled", False),
            services=tuple(record.get("downtime.services", ())),
            description=record.get("message", ""),
            site=record.get("site.name"),
        )

    def _absence(self, record: Fields, start_ms: int, end_ms: int) -> tuple[int, int] | None:
        """The time of the first reply that should have listed it and did not, and the latest that it can have ended."""
        replies = self._replies.get(_questions(record)[0])
        if replies is None:
            return None
        reported_ms = self._sound_time(record.get("downtime.reported"))
        # GOCDB lets nobody delete a downtime that has begun. One that has ended vanishes only with its service.
        is_fixed = record["downtime.registry"] == "gocdb" and (reported_ms is None or reported_ms >= start_ms)
        for reply in replies.since(reported_ms or 0, end_ms - _CLOCK_SLACK_MS):
            if is_fixed and reply.time_ms >= end_ms - _CLOCK_SLACK_MS:
                break
            if start_ms < reply.starting_after_ms or record["downtime.id"] in reply.unreadable_ids:
                continue
            if reply is not replies.all[-1] or self._surely_lacks(reply, record):
                return reply.time_ms, reply.time_ms if is_fixed else reply.ending_after_ms
        return None

    def _surely_lacks(self, reply: _Reply, record: Fields) -> bool:
        """The newest marker can be found a moment before the downtimes that came with it."""
        registry = record["downtime.registry"]
        if (registry, reply.time_ms) not in self._listed:
            stored, since = (
                self._store.scan(where((DATASET,), Equals("downtime.registry", registry))),
                iso(reply.time_ms),
            )
            ids = {each["event.id"] for each in stored if each.get("downtime.reported", "") >= since}
            self._listed[registry, reply.time_ms] = ids
        listed = self._listed[registry, reply.time_ms]
        is_newer = record["event.id"] in listed and record.get("downtime.reported", "") < iso(reply.time_ms)
        return len(listed) >= reply.rows and not is_newer

    @cached_property
    def _replies(self) -> dict[_Question, _Replies]:
        """Chosen here and not by the query, since an index has no mapping for new fields until `setup` has run."""
        found: dict[_Question, list[_Reply]] = defaultdict(list)
        for marker in self._markers:
            time_ms = self._sound_time(marker["@timestamp"])
            if time_ms is None or "downtime.reply.ending_after" not in marker:
                continue
            reply = _Reply(
                time_ms,
                milliseconds(marker["downtime.reply.ending_after"]),
                milliseconds(start) if (start := marker.get("downtime.reply.starting_after")) else 0,
                marker["snapshot.rows"],
                tuple(marker.get("downtime.reply.unreadable_ids", ())),
            )
            for question in _questions(marker):
                found[question].append(reply)
        return {question: _Replies(replies) for question, replies in found.items()}

    def _sound_time(self, timestamp: str | None) -> int | None:
        return time_ms if timestamp and (time_ms := milliseconds(timestamp)) <= self._horizon_ms else None


def _time_covered(marker: Fields) -> Window:
    """From as far back as the reply reaches, until it is stale.

    A file that only its modification time dates may be a copy of any age, and need not list the oldest that it covers.
    """
    time_ms = milliseconds(marker["@timestamp"])
    since_ms = milliseconds(marker.get("downtime.reply.ending_after", marker["@timestamp"]))
    if marker.get("event.time_source") == "mtime":
        since_ms = since_ms - _UNDATED_REACH_MS if since_ms < time_ms else 0
    return Window(since_ms, time_ms + _FRESH_MS)


def _questions(document: Fields) -> list[_Question]:
    """What a reply answered: its URL or command if that is known, and then the place that it was read from."""
    registry, request = document["downtime.registry"], document.get("downtime.request")
    place = registry, document.get("host.name"), _series(document.get("log.file.path", ""))
    return [(registry, request), place] if request else [place]


@lru_cache(256)
def _series(path: str) -> str:
    """The same for a file's rotated and dated copies."""
    return without_dates(live_path(path)) if path.startswith("/") else path


_COMPUTE_SERVICE = re.compile(r"(?:\b|_|condor|arc|cream)ce\b|gram5|computing|targetsystem", re.IGNORECASE)
"""Such as `CE`, `ARC-CE` and `org.opensciencegrid.htcondorce`."""


def add_downtimes(store: Store, incidents: list[Incident], margin_ms: int) -> None:
    by_subject, reader = grouped(incidents, lambda each: each.subject), DowntimeReader(store)
    for subjects in batched(by_subject, VALUES_PER_QUERY):
        for downtime in reader.downtimes(one_of("ce.host", subjects)):
            for incident in by_subject[downtime.host]:
                if _concerns(downtime, incident, margin_ms):
                    counts = _stood_throughout(downtime, incident, margin_ms)
                    (incident.downtimes if counts else incident.withdrawn).insert(0, downtime)
    for incident in incidents:
        is_known = incident.downtimes or incident.withdrawn or reader.covers(incident)
        incident.declared = _is_declared(incident, margin_ms) if is_known else None


def ces_declared_down(store: Store, time_ms: int) -> list[Downtime]:
    """The downtimes that take a CE down at that time."""
    during = Window(until_ms=time_ms + 1).on("downtime.start"), Window(time_ms).on("downtime.end")
    listed = DowntimeReader(store).downtimes(*during)
    return [each for each in listed if each.is_outage and _is_of_the_ce(each) and each.end_ms > time_ms]


def is_overdue(incident: Incident, margin_ms: int) -> bool:
    """Whether a declared incident has outlasted its downtimes."""
    ends = (each.end_ms + margin_ms for each in incident.downtimes if each.is_outage)
    return bool(incident.declared) and max(ends) < incident.last_ms


def _is_declared(incident: Incident, margin_ms: int) -> bool:
    """A scheduled downtime that an older fault merely runs into does not explain it."""
    covered_ms, reached_ms = 0, incident.start_ms
    for each in (each for each in incident.downtimes if each.is_outage):
        until_ms = min(each.end_ms, incident.last_ms)
        shared_ms = until_ms - max(each.start_ms, incident.start_ms)
        began_in_it = each.start_ms - margin_ms <= incident.start_ms
        is_in_force = each.end_ms >= incident.last_ms and (incident.is_open or shared_ms > 0)
        if began_in_it and (shared_ms >= margin_ms or is_in_force):
            return True
        if not each.is_scheduled and (shared_ms >= margin_ms or is_in_force):  # declared once the site noticed
            return True
        covered_ms += max(until_ms - max(each.start_ms, reached_ms), 0)
        reached_ms = max(reached_ms, until_ms)
    return covered_ms * 2 > incident.last_ms - incident.start_ms


def _concerns(downtime: Downtime, incident: Incident, margin_ms: int) -> bool:
    if incident.scope == "ce" and not _is_of_the_ce(downtime):
        return False
    return downtime.start_ms <= incident.last_ms + margin_ms and incident.start_ms < downtime.announced_end_ms


def _is_of_the_ce(downtime: Downtime) -> bool:
    """A CE's host can have other services, each with downtimes of its own."""
    return not downtime.services or any(map(_COMPUTE_SERVICE.search, downtime.services))


def _stood_throughout(downtime: Downtime, incident: Incident, margin_ms: int) -> bool:
    """A site that takes a downtime back says that the host works, so it no longer explains a fault that goes on."""
    if downtime.vanished_ms is None:
        return True
    is_over = not incident.is_open and incident.last_ms <= downtime.end_ms + margin_ms
    return is_over and incident.start_ms < downtime.end_ms and not downtime.is_cancelled
