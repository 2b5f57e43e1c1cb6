"""Times as APEL has them: whole seconds since 1970, and UTC months."""

import re
import time
from datetime import UTC, datetime
from functools import lru_cache

from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from logpipe.stores.window import Window

HOUR = 3600
DAY = 86_400

_MONTH = re.compile(r"(19[7-9][0-9]|2[0-9]{3})[-./]?(0?[1-9]|1[0-2])")

Month = tuple[int, int]
"""Year and month."""


def seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())


def readable(moment: int) -> str:
    return iso(moment * 1000)[:19].replace("T", " ")


def month_at(moment: int) -> Month:
    return _month_of_day(moment // DAY)


@lru_cache(maxsize=4096)
def _month_of_day(day: int) -> Month:
    return time.gmtime(day * DAY)[:2]


def label(month: Month) -> str:
    return f"{month[0]:04}-{month[1]:02}"


def start_of(month: Month) -> int:
    return int(datetime(*month, 1, tzinfo=UTC).timestamp())


def end_of(month: Month) -> int:
    """The first second of the next."""
    return start_of(month_at(start_of(month) + 31 * DAY)) if month < (9999, 12) else start_of(month) + 31 * DAY - 1


def window_of(month: Month) -> Window:
    return Window(start_of(month) * 1000, end_of(month) * 1000)


def whole_months(window: Window) -> Window:
    since, until = window
    return Window(
        None if since is None else start_of(month_at(since // 1000)) * 1000,
        None if until is None else end_of(month_at(max(until - 1, 0) // 1000)) * 1000,
    )


def is_zone_offset(difference: int) -> bool:
    return difference != 0 and difference % 1800 == 0 and abs(difference) <= 14 * HOUR


def named_month(month: str, now: int) -> Window:
    """What `--month` gives."""
    this = month_at(now)
    if named := {"this": this, "last": month_at(start_of(this) - 1)}.get(month.lower()):
        return window_of(named)
    if match := _MONTH.fullmatch(month.strip()):
        return window_of((int(match[1]), int(match[2])))
    raise UsageError(f"--month: {month!r} is not a month such as 2026-03, this or last")
