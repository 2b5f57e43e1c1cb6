"""Gathers what the events of one job say. It grows with the job's holds, and not with its events."""

from dataclasses import dataclass
from operator import itemgetter

from logpipe.analysis.holds.listings import Listed, listed
from logpipe.analysis.holds.model import ADS, LOGS, TABLES, End
from logpipe.parsers.base import Fields, present
from logpipe.stores.window import milliseconds

FACTS = ("ce.host", "site.name", "job.queue", "user.name")
FACT_FIELDS = ("event.dataset", *FACTS, "htcondor.grid_type", "observer.site")
"""What `History.note` reads, beside the time."""
STATUS_FIELDS = (
    *("event.action", "job.status", "htcondor.status_time", "snapshot.time"),
    *("hold.reason", "hold.signature", "hold.code", "hold.subcode"),
    *("host.name", "job.submit_host", "log.file.path"),
)
"""What `History.take` reads as well."""

_OWNER_COLUMN = 14

_Noted = tuple[str | None, ...]
"""The values of `FACT_FIELDS` in one event."""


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
    listed: Listed | None = None
    """The newest listing that shows it."""
    listed_ms: int = 0

    def take(self, event: Fields) -> None:
        if len(event.get("hold.reason", "")) > len(self.reason or ""):  # a terminal may have cut the other
            self.reason, self.signature = event["hold.reason"], event.get("hold.signature")
        if self.code is None:
            self.code, self.subcode = event.get("hold.code"), event.get("hold.subcode")
        if "snapshot.time" in event and (taken_ms := milliseconds(event["snapshot.time"])) > self.listed_ms:
            self.listed, self.listed_ms = listed(event), taken_ms


class History:
    """Takes events newest first, as a store gives them. So the end of a hold is known before the hold comes by."""

    def __init__(self) -> None:
        self.sightings: dict[object, Sighting] = {}
        self._end: End | None = None
        """The first sign, later than the current event, that the job is not held."""
        self._end_before: End | None = None
        self._end_listed_ms: int | None = None
        """When `_end` was seen, if it is from a listing."""
        self._noted: dict[_Noted, str] = {}
        """When each first came."""

    def note(self, event: Fields) -> None:
        """Take only the facts. For these, events may come in any order."""
        noted, time = tuple(map(event.get, FACT_FIELDS)), event["@timestamp"]
        if time < self._noted.setdefault(noted, time):
            self._noted[noted] = time

    def take(self, event: Fields) -> None:
        self.note(event)
        status = event.get("job.status")
        if status == "held":
            self._held(event, milliseconds(event["@timestamp"]))
        # A job that is submitted on hold still has an ordinary submit record.
        elif status not in (None, "unknown") and event.get("event.action") != "submit":
            time_ms = milliseconds(event["@timestamp"])
            since_ms = min(time_ms, _status_time(event) or time_ms)
            self._end_before, self._end = self._end, End(since_ms, "removed" if status == "removed" else "released")
            self._end_listed_ms = time_ms if "snapshot.time" in event else None

    def facts(self, time_ms: int) -> list[str | None]:
        """A value for each of `FACTS`."""
        _, *columns = zip(*self._noted, strict=True)
        facts = []
        for field, column in zip(FACTS, columns, strict=False):
            values = set(filter(None, column))
            facts.append(self._best(field, time_ms) if len(values) > 1 else next(iter(values), None))
        return facts

    def _best(self, field: str, time_ms: int) -> str:
        """The most trusted value. Of several, as when an id was used again, the one in force at that time."""
        trusts: dict[str, int] = {}
        firsts: dict[str, int] = {}
        for noted, time in sorted(self._noted.items(), key=itemgetter(1)):
            event = present(dict(zip(FACT_FIELDS, noted, strict=True)))
            if value := event.get(field):
                trusts[value] = max(trusts.get(value, 0), _trust(event, field))
                firsts.setdefault(value, milliseconds(time))
        return max(trusts, key=lambda each: (trusts[each], firsts[each] <= time_ms, -abs(time_ms - firsts[each]), each))

    def _held(self, event: Fields, time_ms: int) -> None:
        dataset = event["event.dataset"]
        held_ms = time_ms if dataset in LOGS else _status_time(event)
        if held_ms is None:
            key: object = (dataset, self._end)
        else:
            key = (dataset, held_ms // 1000)
            if self._end_listed_ms is not None and self._end_listed_ms // 1000 == held_ms // 1000:
                # A listing from the second of the hold was taken just before it.
                self._end, self._end_listed_ms = self._end_before, None
        if key not in self.sightings:
            self.sightings[key] = Sighting(dataset, held_ms or time_ms, held_ms is not None, time_ms, self._end)
        sighting = self.sightings[key]
        sighting.time_ms = min(sighting.time_ms, held_ms or time_ms)
        sighting.take(event)


def _status_time(event: Fields) -> int | None:
    stamp = event.get("htcondor.status_time")
    return milliseconds(stamp) if stamp else None


def _trust(event: Fields, field: str) -> int:
    dataset = event["event.dataset"]
    match field:
        case "ce.host":  # a GridResource, against a name in an error
            return int("htcondor.grid_type" in event)
        case "site.name":  # the input's site stands in where a record has no better
            return int(event[field] != event.get("observer.site"))
        case "user.name":  # a table cuts long names, and a GridmanagerLog has only its file's name to go by
            is_cut = dataset == TABLES and len(event[field]) == _OWNER_COLUMN
            return 0 if is_cut else {ADS: 3, TABLES: 2}.get(dataset, 1)
        case _:
            return 0
