"""Local stamps to UTC. A time is an integer of milliseconds since 1970; a bad one raises ValueError."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from .base import Context, State

MINUTE_MS = 60_000
HOUR_MS = 3_600_000
DAY_MS = 86_400_000
END_MS = 253_402_300_800_000
"""The end of the year 9999. All stored times lie from 0 to just before it."""
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
"""The units of durations such as `5m`, in the config, in queries and in a search server's settings."""
MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905

_OUT_OF_ORDER_MS = 60_000
_EPOCH, _MILLISECOND = datetime.fromisoformat("1970-01-01"), timedelta(milliseconds=1)
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)?")
# Looking these up costs less than formatting them, and every event has a date or several.
_SECONDS = tuple(f"{minute:02}:{second:02}." for minute in range(60) for second in range(60))
_MILLISECONDS = tuple(f"{milli:03}Z" for milli in range(1000))

Clock = tuple[int, int, int, int, int]
"""Month, day, hour, minute and second."""


def checked(time_ms: int) -> int:
    if not 0 <= time_ms < END_MS:
        raise ValueError("a time lies outside the years 1970 to 9999")
    return time_ms


@lru_cache(maxsize=4096)
def _iso_hour(hour: int) -> str:
    return time.strftime("%Y-%m-%dT%H:", time.gmtime(hour * 3600))


def iso(time_ms: int) -> str:
    """The one spelling of a date field. Its width is fixed, so text order is time order."""
    second = checked(time_ms) // 1000
    return f"{_iso_hour(second // 3600)}{_SECONDS[second % 3600]}{_MILLISECONDS[time_ms % 1000]}"


def iso_or_none(time_ms: int | None) -> str | None:
    return None if time_ms is None else iso(time_ms)


def total_seconds(
    days: str | None, hours: str | None, minutes: str, seconds: str, fraction: str | None = None
) -> float:
    """Add up the parts of a duration such as `2-03:04:05.5`, as a pattern's groups give them."""
    whole = ((int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes)) * 60 + int(seconds)
    return float(f"{whole}{fraction}") if fraction else whole


def to_utc(zone: tzinfo, year: int, clock: Clock, fold: int = 0) -> int:
    try:
        local = datetime(year, *clock)  # noqa: DTZ001 - an aware time's `timestamp` costs twice as much
    except OverflowError as error:
        raise ValueError("a time lies outside the years 1970 to 9999") from error
    offset = zone.utcoffset(local.replace(fold=1) if fold else local)
    return checked((local - _EPOCH - (offset or timedelta())) // _MILLISECOND)


def with_offset(offset: str, year: int, clock: Clock) -> int:
    """Convert a stamp that states its own offset: `Z`, `+02`, `+0200` or `+02:00`."""
    minutes = 0
    if match := _OFFSET.fullmatch(offset):
        minutes = (int(match[2]) * 60 + int(match[3] or 0)) * (1 if match[1] == "+" else -1)
    return checked(to_utc(UTC, year, clock) - minutes * 60_000)


def year_of(zone: tzinfo, time_ms: int) -> int:
    return datetime.fromtimestamp(min(time_ms, END_MS - DAY_MS) / 1000, zone).year


def latest_year(zone: tzinfo, clock: Clock, anchor_ms: int) -> int:
    """The latest year that puts `clock` at most a day after `anchor_ms`."""
    newest = year_of(zone, anchor_ms + DAY_MS)
    for year in range(newest, newest - 9, -1):  # 29 February can be eight years back
        try:
            if to_utc(zone, year, clock) <= anchor_ms + DAY_MS:
                return year
        except ValueError:
            continue
    raise ValueError("no such date")


class LogTimes:
    """Converts the stamps of one log, in the order of its lines.

    The order supplies what a stamp leaves open: the year, and which pass of the repeated hour it is when clocks go
    back. The same stamp twice in a row gives the same time, so a caller may cache the last one.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state

    def next(self, year: int | None, clock: Clock) -> int:
        zone = self._context.zone
        last = self._state.get("last_stamp")
        if year is None:
            year = self._missing_year(clock, last)
        time_ms = to_utc(zone, year, clock)
        if last is not None and time_ms < last - _OUT_OF_ORDER_MS:
            time_ms = max(time_ms, to_utc(zone, year, clock, fold=1))
        self._state["last_stamp"] = time_ms
        return time_ms

    def _missing_year(self, clock: Clock, last: int | None) -> int:
        context = self._context
        if context.year is None:
            return latest_year(context.zone, clock, context.mtime_ms)
        if last is None:
            return context.year
        before = datetime.fromtimestamp(last / 1000, context.zone)
        if clock[0] <= before.month - 6:
            return before.year + 1
        if clock[:2] == (12, 31) and (before.month, before.day) == (1, 1):  # a late line from the old year
            return before.year - 1
        return before.year
