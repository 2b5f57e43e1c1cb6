"""Gathers what the events of one job say about its holds. It grows with the job's holds, and not with its events."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from logpipe.analysis.holds.listings import Listed
from logpipe.analysis.holds.model import ADS, LOGS, USERLOG, End
from logpipe.analysis.jobs.facts import Clock, clock_of
from logpipe.analysis.jobs.nodes import nodes_of
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.parsers.base import Fields
from logpipe.parsers.listing import PARTIAL
from logpipe.stores.window import event_ms, milliseconds

STATUS_FIELDS = (
    *("event.action", "htcondor.event_code", "job.status", "htcondor.status_time", "snapshot.time", "snapshot.view"),
    *("hold.reason", "hold.signature", "hold.code", "hold.subcode"),
    *("htcondor.last_hold_reason", "htcondor.last_hold_code", "htcondor.last_hold_subcode"),
    *("job.start_time", "job.end_time", "job.exec_hosts"),
    *HOST_FIELDS,
)
"""What `History.take` reads."""

EVICTIONS = (4, 7, 24)
"""The codes of the events that put a running job back in the queue: evicted, shadow exception, and reconnect failed."""
SAME_STEP_MS = 30_000
"""A running job that is held is logged as evicted first."""
SCHEDD_LAG_MS = 30_000
"""For so long after a step is logged, the job may still be listed as it was."""

_KEPT_SIGNS = 32
"""More than there can be listings within that lag."""


@dataclass(slots=True)
class Sighting:
    """One hold as one dataset shows it, in any number of events."""

    dataset: str
    time_ms: int
    is_timed: bool
    """Otherwise `time_ms` is only when the job was first seen held."""
    last_seen_ms: int
    end: End | None
    reason: str | None = None
    signature: str | None = None
    code: int | None = None
    subcode: int | None = None
    node: str | None = None
    """Where the job ran until then."""
    listed: Listed | None = None
    """The newest listing that shows it."""
    listed_ms: int = 0

    def take(self, event: Fields) -> None:
        if len(event.get("hold.reason", "")) > len(self.reason or ""):  # a terminal may have cut the other
            self.reason, self.signature = event["hold.reason"], event.get("hold.signature")
        self.node = self.node or min(nodes_of(event), default=None)
        if self.code is None:
            self.code, self.subcode = event.get("hold.code"), event.get("hold.subcode")
        if event.get("snapshot.view") == PARTIAL[1:]:  # no other such listing will show that the job has gone
            self.listed = self.listed or Listed.of(event, event["event.dataset"])
        elif "snapshot.time" in event and (taken_ms := milliseconds(event["snapshot.time"])) > self.listed_ms:
            self.listed, self.listed_ms = Listed.of(event, event["event.dataset"]), taken_ms


class _Sign(NamedTuple):
    """An event that shows the job in another state than held."""

    end: End | None
    listed_ms: int | None = None
    """Its time, if it is from a listing."""
    since_ms: int | None = None

    def may_lag_behind(self, held_ms: int) -> bool:
        """A gridmanager logs a hold before it tells the schedd, which lists the job as it was until then."""
        is_soon_after = self.listed_ms is not None and self.listed_ms - held_ms <= SCHEDD_LAG_MS
        return is_soon_after and (self.since_ms is None or self.since_ms <= held_ms)


class History:
    """Takes events newest first, as a store gives them. So the end of a hold is known before the hold comes by."""

    def __init__(self, end: End | None = None) -> None:
        self.sightings: dict[object, Sighting] = {}
        self.keys_by_clock: dict[Clock, set[object]] = defaultdict(set)
        """Which of the sightings each series of files has."""
        self.recalled: Sighting | None = None
        """The job's last hold, as its ad in the history recalls it. It is dated when the job left the queue."""
        self._ends = [_Sign(end)]
        """The first few signs, later than the current event, that the job is not held. The earliest is last."""
        self._unplaced: Sighting | None = None
        """The event log's latest hold so far, until the step before it has shown whether the job was running."""

    @classmethod
    def of(cls, events: Iterable[Fields]) -> "History":
        history = cls()
        for event in events:
            history.take(event)
        return history

    def take(self, event: Fields) -> None:
        status = None if is_of_a_run(event) else event.get("job.status")
        if self._unplaced and event["event.dataset"] == USERLOG and status not in (None, "held"):
            self._unplaced.node = min(nodes_of(event), default=None)
            self._unplaced = None
        elif self._unplaced and is_eviction(event) and self._unplaced.time_ms - event_ms(event) > SAME_STEP_MS:
            self._unplaced = None
        if status == "held":
            self._held(event, milliseconds(event["@timestamp"]))
        # A job that is submitted on hold still has an ordinary submit record.
        elif status not in (None, "unknown") and event.get("event.action") != "submit":
            time_ms = milliseconds(event["@timestamp"])
            since_ms = _status_time(event)
            end = End(min(time_ms, since_ms or time_ms), "removed" if status == "removed" else "released")
            self._ends.append(_Sign(end, time_ms if "snapshot.time" in event else None, since_ms))
            del self._ends[:-_KEPT_SIGNS]
            if event["event.dataset"] == ADS and "snapshot.time" not in event:
                self.recalled = self.recalled or _recalled(event, end)

    def _held(self, event: Fields, time_ms: int) -> None:
        dataset = event["event.dataset"]
        held_ms = time_ms if dataset in LOGS else _status_time(event)
        while held_ms is not None and self._ends and self._ends[-1].may_lag_behind(held_ms):
            self._ends.pop()
        end = self._ends[-1].end if self._ends else None
        key = dataset, (end if held_ms is None else held_ms // 1000)
        if key not in self.sightings:
            self.sightings[key] = Sighting(dataset, held_ms or time_ms, held_ms is not None, time_ms, end)
        sighting = self.sightings[key]
        sighting.time_ms = min(sighting.time_ms, held_ms or time_ms)
        sighting.take(event)
        self.keys_by_clock[clock_of(event)].add(key)
        if dataset == USERLOG:
            self._unplaced = sighting


def is_eviction(event: Fields) -> bool:
    return event.get("htcondor.event_code") in EVICTIONS


def is_of_a_run(event: Fields) -> bool:
    """Whether it is from a worker node's history, which says how one run ended and nothing of what became of the job.

    Earlier releases stored these as finished jobs. Their status time, though, is still that of the job's start.
    """
    if event["event.dataset"] != ADS or event.get("job.status") not in ("completed", "failed"):
        return event.get("event.action") == "run"
    entered, start, end = (event.get(field, "") for field in ("htcondor.status_time", "job.start_time", "job.end_time"))
    is_named_so = event.get("log.file.path", "").rpartition("/")[2].startswith("startd_history")
    return is_named_so or bool("" < entered <= start < end)


def _recalled(ad: Fields, end: End) -> Sighting | None:
    reason, code, subcode = (ad.get(f"htcondor.last_hold_{name}") for name in ("reason", "code", "subcode"))
    if reason is None and code is None:
        return None
    time_ms = milliseconds(ad["@timestamp"])
    return Sighting(ADS, time_ms, False, time_ms, end, reason, code=code, subcode=subcode)


def _status_time(event: Fields) -> int | None:
    stamp = event.get("htcondor.status_time")
    return milliseconds(stamp) if stamp else None
