"""A lane for each CE, with its incidents, its declared downtimes and its holds by cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from markupsafe import Markup

from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.analysis.outages.model import Downtime, Scope, grouped
from logpipe.analysis.sites import SITE_FIELDS, CeSites, SiteFilter
from logpipe.parsers.times import HOUR_MS
from logpipe.phrases import counted, minute, period
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, recorded_span, where
from logpipe.stores.window import Window, credible
from logpipe.web import limits
from logpipe.web.axis import Axis, Extent
from logpipe.web.causes import CauseKey, HoldsSection
from logpipe.web.incidents import IncidentCard, IncidentsSection
from logpipe.web.limits import Excerpt, top
from logpipe.web.question import PageQuestion, typed

OTHER = CauseKey("", 0, "other causes")

_TALLEST_BAR, _LOWEST_BAR, _THINNEST_PART = 42, 3, 1
"""In pixels."""
_FEWEST_FOR_A_FULL_BAR = 5
_RECENT_EVENTS = 1000
"""The CEs that these name get a lane even if nothing happened to them."""

_Place = tuple[Scope, str | None]


class IncidentMark(NamedTuple):
    """An incident as it is drawn in a lane."""

    extent: Extent
    incident: IncidentCard


class DowntimeMark(NamedTuple):
    """A declared downtime as it is drawn in a lane."""

    extent: Extent
    is_outage: bool
    when: str
    description: str


class Bar(NamedTuple):
    """The holds that began in one bucket of the axis, stacked by cause."""

    extent: Extent
    start_ms: int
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

    @cached_property
    def peak(self) -> int:
        """The holds in the highest bar."""
        return max((bar.holds for lane in self.lanes for bar in lane.bars), default=0)

    def bars_of(self, lane: Lane, floor: float, link: Markup | None) -> Markup:
        """SVG, which is made here because a template takes ten times as long for thousands of bars.

        `link` is an address, to which each bar adds its period.
        """
        pixels_per_hold, shapes = _TALLEST_BAR / max(self.peak, _FEWEST_FOR_A_FULL_BAR), []
        joint = "&amp;" if link and "?" in link else "?"
        for (x, width), start_ms, parts, holds in lane.bars:
            amounts = ", ".join(f"{key.letter or 'other'} {count:,}" for key, count in parts)
            shape = f'<g class="bar"><title>{minute(start_ms)}: {counted(holds, "hold")} ({amounts})</title>'
            y, spare = floor, max(max(pixels_per_hold * holds, _LOWEST_BAR) - _THINNEST_PART * len(parts), 0)
            for key, count in parts:
                y -= (height := _THINNEST_PART + spare * count / holds)
                shape += (
                    f'<rect class="c{key.colour}" x="{x:g}%" width="{width:g}%" y="{y:.1f}" height="{height:.1f}"/>'
                )
            span = f"{joint}since={typed(start_ms)}&amp;until={typed(start_ms + self.axis.bucket_ms)}" if link else ""
            shapes.append(f'<a tabindex="-1" href="{link}{span}">{shape}</g></a>' if link else f"{shape}</g>")
        return Markup("".join(shapes))


@dataclass
class _LaneEvents:
    """Collects the incidents and holds of one lane before it is drawn."""

    site: str | None = None
    incidents: list[IncidentCard] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)

    def rank(self) -> tuple[object, ...]:
        """Sort lanes as incidents are chosen, so that each incident with a card has a lane."""
        gravest = min(((each.gravity, each.number) for each in self.incidents), default=None)
        return gravest is None, gravest, -len(self.holds)


def draw_timeline(
    store: Store, question: PageQuestion, incidents: IncidentsSection, holds: HoldsSection, with_quiet_ces: bool = True
) -> Timeline | None:
    """The lanes with the gravest incidents come first. None if there is nothing to draw."""
    places = _places(incidents.all, holds.all)
    recorded = recorded_span(store, where(SOURCES))
    if with_quiet_ces and (incidents.coverage.reach_ms or holds.coverage.reach_ms):
        for ce, site in _recent_ces(store, question, recorded[1]):
            events = places["ce", ce]
            events.site = events.site or site
    if not places:
        return None
    times = [
        *(each.time_ms for each in holds.all),
        *(ms for each in incidents.all for ms in (each.start_ms, each.last_ms)),
        *recorded,
    ]
    axis = axis_of(question, times)
    order = sorted(places, key=lambda place: (places[place].rank(), place[1] or ""))
    drawn = order[: limits.LANES]
    overlap = Window(until_ms=axis.last_ms + 1).on("downtime.start"), Window(axis.first_ms).on("downtime.end")
    declared = DowntimeReader(store).downtimes(one_of("ce.host", (host for _, host in drawn if host)), *overlap)
    downtimes = grouped(declared, lambda each: each.host)
    lanes = [_lane(axis, place, places[place], downtimes.get(place[1] or "", ()), holds.keys) for place in drawn]
    return Timeline(axis, Excerpt(lanes, len(order)))


def axis_of(question: PageQuestion, times: Sequence[int]) -> Axis:
    """The part of the window that there are logs of. An open incident can reach into a window that has none."""
    since_ms, until_ms = question.window
    times = list(filter(credible().covers, times)) or times
    first_ms = min(times) if since_ms is None else max(min(times), since_ms)
    last_ms = max(times) if until_ms is None else min(max(times), until_ms - 1)
    return Axis.over(first_ms, last_ms if last_ms >= first_ms else max(question.at_ms, first_ms))


def _places(incidents: Sequence[IncidentCard], holds: Sequence[Hold]) -> dict[_Place, _LaneEvents]:
    places: dict[_Place, _LaneEvents] = defaultdict(_LaneEvents)
    for incident in incidents:
        about = incident.about
        events = places[about["scope"], about["subject"]]
        events.incidents.append(incident)
        if about["scope"] == "ce":
            events.site = events.site or next(iter(about["sites"]), None)
    for hold in holds:
        events = places["ce", hold.ce]
        events.holds.append(hold)
        if hold.ce:
            events.site = events.site or hold.site
    return places


def _recent_ces(store: Store, question: PageQuestion, last_ms: int) -> Iterator[tuple[str, str | None]]:
    """Those that were in use last. Finding every CE of the period would mean reading all of its events."""
    cut_ms = max(min(question.window.until_ms or last_ms, last_ms) - HOUR_MS, 0)
    parts = Window(cut_ms), Window(until_ms=cut_ms)  # a server sorts an hour far faster, and it is mostly enough
    queries = (where(SOURCES, question.window.on(), part.on()) for part in parts)
    with closing(event for query in queries for event in store.select(query, SITE_FIELDS)) as events:
        oldest = {event["ce.host"]: event for event in islice(events, _RECENT_EVENTS) if "ce.host" in event}
    sites, at_site = CeSites(store), SiteFilter(store, question.site)
    for ce, event in oldest.items():
        if (question.ce is None or is_called(ce, question.ce)) and at_site.has(site := sites.of(event), ce):
            yield ce, site


def _lane(
    axis: Axis, place: _Place, events: _LaneEvents, downtimes: Sequence[Downtime], keys: Mapping[str | None, CauseKey]
) -> Lane:
    scope, host = place
    chosen = top(events.incidents, limits.MARKS_PER_LANE, lambda each: each.gravity)
    marks = [
        IncidentMark(axis.extent(each.start_ms, axis.end_ms if each.is_open else each.last_ms), each) for each in chosen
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
        downtimes=top(list(_downtimes(axis, downtimes)), limits.MARKS_PER_LANE, lambda each: not each.is_outage),
        bars=[_bar(axis, bucket, parts) for bucket, parts in buckets.items()],
        holds=_by_rank(sum(buckets.values(), Counter())),
    )


def _bar(axis: Axis, bucket: int, parts: Counter[CauseKey]) -> Bar:
    start_ms = axis.start_ms + bucket * axis.bucket_ms
    return Bar(axis.extent(start_ms, start_ms + axis.bucket_ms), start_ms, _by_rank(parts), parts.total())


def _by_rank(holds: Counter[CauseKey]) -> list[tuple[CauseKey, int]]:
    return sorted(holds.items(), key=lambda pair: (pair[0] == OTHER, pair[0].colour))


def _downtimes(axis: Axis, downtimes: Sequence[Downtime]) -> Iterator[DowntimeMark]:
    for each in downtimes:
        if each.end_ms >= axis.first_ms and not each.is_cancelled:
            span = each.start_ms, each.end_ms
            yield DowntimeMark(axis.extent(*span), each.is_outage, period(*span), each.description)
