"""The time axis that all lanes share: round buckets and round ticks, for a span of seconds or of centuries."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from logpipe.parsers.times import END_MS
from logpipe.web.limits import BUCKETS

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_STEPS = (
    *(_MINUTE * each for each in (1, 2, 5, 10, 15, 20, 30)),
    *(_HOUR * each for each in (1, 2, 3, 6, 12)),
    *(_DAY * each for each in (1, 2, 7, 14)),
)
_LONG_BUCKETS = tuple(_DAY * each for each in (30, 90, 365, 3650, 36_500))
_MONTH_STEPS = (1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 50, 100, 500, 1000)))
_SHORTEST_MS = 10 * _MINUTE
_TICKS = 9


class Tick(NamedTuple):
    """A label on the time axis, at `x` percent of its width."""

    x: float
    label: str


class Extent(NamedTuple):
    """Where a mark starts and how wide it is, both in percent of the axis."""

    x: float
    width: float


@dataclass(frozen=True)
class Axis:
    """Maps times to positions, and divides them into buckets of equal length."""

    first_ms: int
    last_ms: int
    start_ms: int
    """Of the first bucket."""
    bucket_ms: int
    buckets: int

    @classmethod
    def over(cls, first_ms: int, last_ms: int) -> "Axis":
        span_ms = max(last_ms - first_ms, _SHORTEST_MS)
        bucket_ms = next(step for step in (*_STEPS, *_LONG_BUCKETS) if span_ms <= step * (BUCKETS - 2))
        start_ms = first_ms - first_ms % bucket_ms
        return cls(first_ms, last_ms, start_ms, bucket_ms, (first_ms + span_ms - start_ms) // bucket_ms + 1)

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.buckets * self.bucket_ms

    def bucket_of(self, time_ms: int) -> int:
        """A time outside the axis counts as in the nearest bucket."""
        return min(max((time_ms - self.start_ms) // self.bucket_ms, 0), self.buckets - 1)

    def x(self, time_ms: int) -> float:
        """In percent. A time outside the axis is at its edge."""
        return round(min(max((time_ms - self.start_ms) / (self.end_ms - self.start_ms), 0), 1) * 100, 2)

    def extent(self, start_ms: int, end_ms: int, at_least: float = 0.5) -> Extent:
        """Wide enough to be seen, however short."""
        width = max(round(self.x(end_ms) - self.x(start_ms), 2), at_least)
        return Extent(min(self.x(start_ms), 100 - width), width)

    def ticks(self) -> list[Tick]:
        step_ms = next((step for step in _STEPS if self.end_ms - self.start_ms < step * _TICKS), None)
        if step_ms is None:
            return self._month_ticks()
        times = range(self.start_ms + -self.start_ms % step_ms, min(self.end_ms, END_MS), step_ms)
        return [Tick(self.x(time), _moment(time).strftime("%H:%M" if time % _DAY else "%-d %b")) for time in times]

    def _month_ticks(self) -> list[Tick]:
        first, last = _moment(self.first_ms - 1), _moment(self.last_ms)
        months = range(first.year * 12 + first.month, last.year * 12 + last.month)
        step = next(step for step in _MONTH_STEPS if len(months) <= step * _TICKS)
        starts = (datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in months if month % step == 0)
        layout = "%b %Y" if step < 12 else "%Y"
        return [Tick(self.x(int(start.timestamp()) * 1000), start.strftime(layout)) for start in starts]


def _moment(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms // 1000, UTC)
