"""Dates and times as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from logpipe.errors import UsageError
from logpipe.parsers.times import END_MS, UNIT_SECONDS
from logpipe.stores.window import Window

FORMS = "2026-03-10, 2026-03-10T09:30, 2026-03-10T09:30:00Z, now, now-24h or 7d"

_RELATIVE = re.compile(r"(?i:now)|(?:(?i:now)(?P<sign>[+-])|-)?(?P<count>\d{1,12})(?P<unit>[smhdwHDW])", re.ASCII)
_ABSOLUTE = re.compile(
    r"""(?P<day>\d{4}-\d\d-\d\d)
    (?: [Tt ] (?P<time> \d\d:\d\d (?P<second> :\d\d (?P<fraction>[.,]\d{1,9})? )? )
        \ ? (?P<offset> [Zz] | [+-]\d\d(?::?\d\d)? )? )?""",
    re.ASCII | re.VERBOSE,
)


class Period(NamedTuple):
    """The day, minute, second or millisecond that a text names."""

    start_ms: int
    end_ms: int
    """Just after it."""
    is_day: bool = False


def window_of(since: str | None, until: str | None, now_ms: int) -> Window:
    """What `--since` and `--until` give. Times that state no offset are UTC, as are all times in the output."""
    since_ms = parse_moment(since, zone=UTC, now_ms=now_ms) if since else None
    until_ms = parse_moment(until, zone=UTC, now_ms=now_ms, end=True) if until else None
    if since_ms is not None and until_ms is not None and since_ms > until_ms:
        raise UsageError(f"--since {since} is later than --until {until}")
    return Window(since_ms, until_ms)


def parse_moment(text: str, *, zone: tzinfo, now_ms: int, end: bool = False) -> int:
    """The value of `--since` or, with `end`, of `--until`, where a bare date means the end of that day."""
    named = period(text, zone, now_ms)
    if named is None:
        raise UsageError(f"{text[:60]!r} is not a date or time: write it like {FORMS}")
    return min(max(named.end_ms if end and named.is_day else named.start_ms, 0), END_MS - 1)


def period(text: str, zone: tzinfo, now_ms: int) -> Period | None:
    text = text.strip()
    if match := _RELATIVE.fullmatch(text):
        distance = int(match["count"]) * int(UNIT_SECONDS[match["unit"].lower()] * 1000) if match["count"] else 0
        start = now_ms + distance if match["sign"] == "+" else now_ms - distance
        return Period(start, start + 1)
    if match := _ABSOLUTE.fullmatch(text):
        try:
            return _time(match, zone) if match["time"] else _day(date.fromisoformat(match["day"]), zone)
        except (ValueError, OverflowError):
            return None
    return None


def _day(day: date, zone: tzinfo) -> Period:
    """Not always 24 hours, since clocks change."""
    start = _milliseconds(datetime.combine(day, time(), zone))
    end = END_MS if day == date.max else _milliseconds(datetime.combine(day + timedelta(days=1), time(), zone))
    return Period(start, end, is_day=True)


def _time(match: re.Match[str], zone: tzinfo) -> Period:
    moment = datetime.fromisoformat(f"{match['day']}T{match['time']}{(match['offset'] or '').upper()}")
    start = _milliseconds(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    return Period(start, start + (1 if match["fraction"] else 1000 if match["second"] else 60_000))


def _milliseconds(moment: datetime) -> int:
    return int(moment.replace(microsecond=0).timestamp()) * 1000 + moment.microsecond // 1000
