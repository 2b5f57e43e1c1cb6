"""The span of time that an analysis covers, and which stamps can be true."""

import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from logpipe.parsers.base import Fields
from logpipe.parsers.times import END_MS, iso
from logpipe.stores.query import Range

CLOCK_SKEW_MS = 600_000
"""Another host's clock may be this far ahead of ours."""

_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_RESET_CLOCKS_MS = 1_009_843_200_000
"""2002. A clock that has lost its time starts again in 1970, 1980, 2000 or 2001."""


@lru_cache(maxsize=256)
def milliseconds(timestamp: str) -> int:
    """The reverse of `iso`. Raises TypeError for a time that states no offset."""
    return (datetime.fromisoformat(timestamp) - _EPOCH) // _MILLISECOND


def event_ms(event: Fields) -> int:
    return milliseconds(event["@timestamp"])


def future_ms(skew_ms: int = CLOCK_SKEW_MS) -> int:
    """Where the future starts. A stamp from then on is wrong, and never counts as the newest of anything."""
    return time.time_ns() // 10**6 + skew_ms


def is_listed_in_future(event: Fields) -> bool:
    return "snapshot.time" in event and event["snapshot.time"] >= iso(future_ms())


class Window(NamedTuple):
    """From `since_ms` to just before `until_ms`. None leaves that end open."""

    since_ms: int | None = None
    until_ms: int | None = None

    def covers(self, time_ms: int) -> bool:
        return (self.since_ms is None or time_ms >= self.since_ms) and (
            self.until_ms is None or time_ms < self.until_ms
        )

    def so_far(self) -> "Window":
        """Without the future."""
        return self._replace(until_ms=min(future_ms(), END_MS - 1 if self.until_ms is None else self.until_ms))

    def judged_at(self, now_ms: int) -> int:
        """The moment for which an answer speaks: the window's end, or now if that is still to come."""
        return now_ms if self.until_ms is None else min(self.until_ms, now_ms)

    def known_at(self, now_ms: int) -> "Window":
        """All time up to that moment. If it is now, that includes the stamps of clocks that are a little ahead."""
        at_ms = self.judged_at(now_ms)
        return Window(until_ms=at_ms if at_ms < now_ms else now_ms + CLOCK_SKEW_MS)

    def widened(self, margin_ms: int) -> "Window":
        return Window(
            None if self.since_ms is None else max(self.since_ms - margin_ms, 0),
            None if self.until_ms is None else min(self.until_ms + margin_ms, END_MS - 1),
        )

    def joined(self, *others: "Window") -> "Window":
        """The shortest window that has this one and the others."""
        starts, ends = zip(self, *others, strict=True)
        return Window(None if None in starts else min(starts), None if None in ends else max(ends))

    def overlaps(self, other: "Window") -> bool:
        return (self.since_ms is None or other.until_ms is None or self.since_ms < other.until_ms) and (
            other.since_ms is None or self.until_ms is None or other.since_ms < self.until_ms
        )

    def has(self, other: "Window") -> bool:
        return self.joined(other) == self

    @classmethod
    def around(cls, times_ms: Collection[int]) -> "Window":
        return cls(min(times_ms), max(times_ms) + 1)

    @classmethod
    def merged(cls, windows: Iterable["Window"]) -> list["Window"]:
        """Oldest first, with one in place of those that overlap or meet."""
        found: list[Window] = []
        for window in sorted(windows, key=lambda each: each.since_ms or 0):
            meets = found and (found[-1].until_ms is None or (window.since_ms or 0) <= found[-1].until_ms)
            found.append(found.pop().joined(window) if meets else window)
        return found

    def on(self, field: str = "@timestamp") -> Range:
        low, high = (None if end is None else iso(end) for end in self)
        return Range(field, low, high, include_high=False)


ALWAYS = Window()


def credible() -> Window:
    """The times that a working clock can have given. Only these may stretch an axis or a search."""
    return Window(_RESET_CLOCKS_MS).so_far()
