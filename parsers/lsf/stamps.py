"""LSF's local stamps, `Tue Mar 10 09:00:00` with or without a year."""

from datetime import date, datetime, tzinfo
from functools import lru_cache

from ..base import Context
from ..times import DAY_MS, MONTHS, Clock, LogTimes

STAMP = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) [A-Z][a-z]{2} {1,2}[0-9]{1,2} [0-9]{2}:[0-9]{2}:[0-9]{2}(?: [0-9]{4})?"

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_CALENDAR_CYCLE_YEARS = 28


class RecordTimes:
    """Converts the stamps of one record, in their order. `listed_ms` is the time on the date line above it."""

    def __init__(self, context: Context, listed_ms: int | None = None) -> None:
        self.latest_ms: int | None = None
        self._context = context
        self._listed_ms = listed_ms
        self._times = LogTimes(context, {})
        self._last = ("", 0)

    def read(self, stamp: str) -> int:
        """Convert a match of `STAMP`, or epoch seconds."""
        last, time_ms = self._last
        if stamp != last:  # lines often share a second, and converting is the costly part of a record
            try:
                time_ms = int(stamp) * 1000 if stamp.isdigit() else self._local(stamp)
            except (KeyError, OverflowError, ValueError):
                raise ValueError(f"{stamp!r} is not a possible time") from None
            self._last = stamp, time_ms
        self.latest_ms = max(time_ms, self.latest_ms or 0)
        return time_ms

    def _local(self, stamp: str) -> int:
        weekday, month, day, time, *year = stamp.split()
        clock = (MONTHS[month.lower()], int(day), int(time[:2]), int(time[3:5]), int(time[6:]))
        return self._times.next(int(year[0]) if year else self._missing_year(weekday, clock), clock)

    def _missing_year(self, weekday: str, clock: Clock) -> int:
        context = self._context
        if context.year is not None:
            return _year_near(context.year, weekday, *clock[:2]) or context.year
        # A date line, unlike the mtime, survives copying the file.
        if self._listed_ms is not None:
            year = _year_near(_local_time(context.zone, self._listed_ms)[0], weekday, *clock[:2])
            if year:
                return year
        return _latest_fitting_year(context.zone, context.mtime_ms + DAY_MS, weekday, clock)


def _fits(year: int, weekday: str, month: int, day: int) -> bool:
    try:
        return _WEEKDAYS[date(year, month, day).weekday()] == weekday
    except ValueError:
        return False


@lru_cache(maxsize=1024)
def _year_near(year: int, weekday: str, month: int, day: int) -> int | None:
    return next((near for near in (year, year + 1, year - 1) if _fits(near, weekday, month, day)), None)


@lru_cache(maxsize=1024)
def _fitting_years(newest: int, weekday: str, month: int, day: int) -> tuple[int, ...]:
    years = range(newest, newest - _CALENDAR_CYCLE_YEARS - 1, -1)
    return tuple(year for year in years if _fits(year, weekday, month, day))


@lru_cache(maxsize=16)
def _local_time(zone: tzinfo, time_ms: int) -> tuple[int, Clock]:
    moment = datetime.fromtimestamp(time_ms // 1000, zone)
    return moment.year, (moment.month, moment.day, moment.hour, moment.minute, moment.second)


def _latest_fitting_year(zone: tzinfo, limit_ms: int, weekday: str, clock: Clock) -> int:
    limit = _local_time(zone, limit_ms)
    for year in _fitting_years(limit[0], weekday, *clock[:2]):
        if (year, clock) <= limit:
            return year
    raise ValueError("no year has this day")
