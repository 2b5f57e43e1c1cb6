"""A lane for each CE, with its incidents, its declared downtimes and its holds by cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.analysis.outages.model import Incident, Scope
from logpipe.analysis.sites import CeSites
from logpipe.phrases import minute, period
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest_of_each, where
from logpipe.stores.query import Equals, Exists
from logpipe.stores.window import Window, credible
from logpipe.web import limits
from logpipe.web.axis import Axis, Extent
from logpipe.web.causes import CauseKey
from logpipe.web.incidents import gravity, when
from logpipe.web.limits import Excerpt, top
from logpipe.web.question import ReportQuestion

OTHER = CauseKey("", 0, "other causes")

_Place = tuple[Scope, str | None]


class IncidentMark(NamedTuple):
    """An incident as it is drawn in a lane."""

    extent: Extent
    number: int
    when: str
    is_declared: bool


class DowntimeMark(NamedTuple):
    """A declared downtime as it is drawn in a lane."""

    extent: Extent
    is_outage: bool
    when: str
    description: str


class Bar(NamedTuple):
    """The holds that began in one bucket of the axis, stacked by cause."""

    extent: Extent
    start: str
    parts: list[tuple[CauseKey, int]]
    holds: int


@dataclass(frozen=True)
class Lane:
    """One row of the timeline, for a CE or a submit host."""

    scope: Scope
    host: str | None
    """None for the holds whose CE is not known."""
    site: str | None
    incidents: Excerpt[IncidentMark]
    downtimes: Excerpt[DowntimeMark]
    bars: list[Bar]
    holds: list[tuple[CauseKey, int]]


@dataclass(frozen=True)
class Timeline:
    """The chart of what happened when, with all lanes on one axis."""

    axis: Axis
    lanes: Excerpt[Lane]
    """Its total counts only some of the CEs at which nothing happened."""

    @property
    def peak(self) -> int:
        """The holds in the highest bar."""
        return max((bar.holds for lane in self.lanes for bar in lane.bars), default=0)


@dataclass
class _LaneEvents:
    """Collects the incidents and holds of one lane before it is drawn."""

    site: str | None = None
    incidents: list[tuple[int, Incident]] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)

    def rank(self) -> tuple[object, ...]:
        """Sort lanes as incidents are chosen, so that each incident with a card has a lane."""
        gravest = min(((gravity(each), number) for number, each in self.incidents), default=None)
        return gravest is None, gravest, -len(self.holds)


def draw_timeline(
    store: Store,
    question: ReportQuestion,
    recorded: tuple[int, int],
    incidents: Sequence[Incident],
    holds: Sequence[Hold],
    keys: Mapping[str | None, CauseKey],
) -> Timeline:
    """`recorded` is the time that the logs cover. The lanes with the gravest incidents come first."""
    times = [*(each.time_ms for each in holds), *(ms for each in incidents for ms in (each.start_ms, each.last_ms))]
    times += recorded
    axis = _axis(question, list(filter(credible().covers, times)) or times)
    places = _places(incidents, holds)
    for ce, site in _logged_ces(store, question):
        events = places["ce", ce]
        events.site = events.site or site
    order = sorted(places, key=lambda place: (places[place].rank(), place[1] or ""))
    registries = DowntimeReader(store)
    lanes = [_lane(registries, axis, place, places[place], keys) for place in order[: limits.LANES]]
    return Timeline(axis, Excerpt(lanes, len(order)))


def _axis(question: ReportQuestion, times: Sequence[int]) -> Axis:
    """The part of the window that there are logs of. An open incident can reach into a window that has none."""
    since_ms, until_ms = question.window
    first_ms = min(times) if since_ms is None else max(min(times), since_ms)
    last_ms = max(times) if until_ms is None else min(max(times), until_ms - 1)
    return Axis.over(first_ms, last_ms if last_ms >= first_ms else max(question.at_ms, first_ms))


def _places(incidents: Sequence[Incident], holds: Sequence[Hold]) -> dict[_Place, _LaneEvents]:
    places: dict[_Place, _LaneEvents] = defaultdict(_LaneEvents)
    for number, incident in enumerate(incidents, 1):
        events = places[incident.scope, incident.subject]
        events.incidents.append((number, incident))
        if incident.scope == "ce":
            events.site = events.site or next(iter(incident.sites), None)
    for hold in holds:
        events = places["ce", hold.ce]
        events.holds.append(hold)
        if hold.ce:
            events.site = events.site or hold.site
    return places


def _logged_ces(store: Store, question: ReportQuestion) -> Iterator[tuple[str, str | None]]:
    """Enough to fill the lanes, and one more to tell that some are left out."""
    query = where(SOURCES, Exists("ce.host"), question.window.on(), question.at_site(store))
    events = islice(newest_of_each(store, query, "ce.host"), limits.LANES + 1)
    sites = CeSites(store)
    return ((event["ce.host"], sites.of(event)) for event in events)


def _lane(
    registries: DowntimeReader, axis: Axis, place: _Place, events: _LaneEvents, keys: Mapping[str | None, CauseKey]
) -> Lane:
    scope, host = place
    chosen = top(events.incidents, limits.MARKS_PER_LANE, lambda pair: gravity(pair[1]))
    marks = [
        IncidentMark(axis.extent(each.start_ms, each.end_ms or axis.end_ms), number, when(each), bool(each.declared))
        for number, each in chosen
    ]
    buckets: dict[int, Counter[CauseKey]] = defaultdict(Counter)
    for hold in events.holds:
        key = keys.get(hold.cause.id if hold.cause else None, OTHER)
        buckets[axis.bucket_of(hold.time_ms)][key if key.colour else OTHER] += 1
    return Lane(
        scope=scope,
        host=host,
        site=events.site,
        incidents=Excerpt(marks, chosen.total),
        downtimes=top(list(_downtimes(registries, axis, host)), limits.MARKS_PER_LANE, lambda each: not each.is_outage),
        bars=[_bar(axis, bucket, parts) for bucket, parts in buckets.items()],
        holds=_by_rank(sum(buckets.values(), Counter())),
    )


def _bar(axis: Axis, bucket: int, parts: Counter[CauseKey]) -> Bar:
    start_ms = axis.start_ms + bucket * axis.bucket_ms
    return Bar(axis.extent(start_ms, start_ms + axis.bucket_ms), minute(start_ms), _by_rank(parts), parts.total())


def _by_rank(holds: Counter[CauseKey]) -> list[tuple[CauseKey, int]]:
    return sorted(holds.items(), key=lambda pair: (pair[0] == OTHER, pair[0].colour))


def _downtimes(registries: DowntimeReader, axis: Axis, host: str | None) -> Iterator[DowntimeMark]:
    if host is None:
        return
    overlap = Window(until_ms=axis.last_ms + 1).on("downtime.start"), Window(axis.first_ms).on("downtime.end")
    for each in registries.downtimes(Equals("ce.host", host), *overlap):
        if each.end_ms >= axis.first_ms and not each.is_cancelled:
            span = each.start_ms, each.end_ms
            yield DowntimeMark(axis.extent(*span), each.is_outage, period(*span), each.description)
