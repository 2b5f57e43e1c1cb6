"""Finds the time stamp at the start of a line, in the spellings that programs commonly write."""

import re
from functools import cache

from ..base import Context, State
from ..times import MONTHS, LogTimes, checked, with_offset, year_of

_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL)\b"
_LEAD = (
    r"(?:<\d{1,3}>(?:1 )?"  # syslog's priority
    rf"|\[? ?(?i:{_LEVEL}) {{0,4}}\]?[ :|-]{{1,6}}(?:\[[^\]]{{1,80}}\] (?=\d))?"
    r'|\{? ?"?(?:@?timestamp|time|ts|t|date|asctime)"?[=:] ?'  # the first key of JSON or logfmt
    r"|type=\w{1,40} msg=audit"
    r"|(?:\S{1,255} ){3,4}(?=\[\d\d/[A-Z])"  # the client and the user in an access log
    r')??[\[("]?'
)
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_MONTH = rf"(?P<month>(?i:{'|'.join(MONTHS)}))[a-z]{{0,6}}"
_YEAR = r"(?P<year>(?:19|2\d)\d\d)"
_FRACTION = r"(?:(?:[.,]|:(?=\d{3}\b))(?P<fraction>\d{1,9}))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?"
_DENSE_CLOCK = rf"(?P<hour>[0-2]\d)[.-]?(?P<minute>[0-5]\d)[.-]?(?P<second>[0-5]\d){_FRACTION}"
_DENSE_DAY = r"(?P<month>0\d|1[0-2])(?P<day>[0-3]\d)"
_DATE = rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
_ZONE = (
    r"(?: (?P<half>[AP]M)\b)?"
    r"(?: ?(?P<utc>Z|UTC|GMT)\b)?"
    r"(?P<offset> ?[+-](?:0\d|1[0-4]):?(?:00|30|45)\b|[+-](?:0\d|1[0-4])\b)?"
)
_YEAR_AT_END = r"(?:(?: [A-Z]{2,4}T| MSK)? (?P<year>199\d|20[0-3]\d)\b)?"
_SPELLINGS = (
    rf"{_DATE}(?:[Tt_:-]|,? {{1,2}}){_CLOCK}{_ZONE}",  # ISO 8601, log4j, Go, nginx
    rf"{_WEEKDAY}{_MONTH} {{1,2}}(?P<day>\d\d?),? {_YEAR},? {_CLOCK}{_ZONE}",  # java.util.logging
    rf"{_WEEKDAY}{_MONTH} {{1,2}}(?P<day>\d\d?) {_CLOCK}{_ZONE}{_YEAR_AT_END}",  # syslog, ctime
    rf"{_WEEKDAY}(?P<day>\d\d?) {_MONTH} {_CLOCK}{_ZONE}{_YEAR_AT_END}",  # `date` in Britain
    rf"{_WEEKDAY}(?P<day>\d\d?)[-/ ]{_MONTH}[-/ ]{_YEAR}[ :]{_CLOCK}{_ZONE}",  # access logs, Tomcat, mail
    rf"(?P<short_year>1[3-9]|[2-9]\d)/(?P<month>\d\d)/(?P<day>\d\d) {_CLOCK}(?= {_LEVEL})",  # Spark
    rf"(?P<either>\d\d?)[/-](?P<other>\d\d?)(?:[/-](?:{_YEAR}|(?P<short_year>\d\d)))?,? {_CLOCK}{_ZONE}",  # HTCondor
    rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR},? {_CLOCK}{_ZONE}",
    rf"(?:[IWEF]?{_YEAR}|(?P<short_year>\d\d)|[IWEF]){_DENSE_DAY}[T _-]{_CLOCK}{_ZONE}",  # XRootD, glog
    rf"{_YEAR}-?(?P<month>0\d|1[0-2])-?(?P<day>[0-3]\d)[T _-]?{_DENSE_CLOCK}{_ZONE}",  # ISO 8601's basic form
    r"(?P<epoch>1\d{9})(?:\.|(?=(?:\d{3}){0,3}\b))(?P<fraction>\d{0,9})(?![\w-]|\.\d)",
)


@cache
def _stamps() -> list[re.Pattern[str]]:
    """Compiling them on import would slow the start of every command."""
    return [re.compile(rf"{_LEAD}{spelling}(?!\d)", re.ASCII) for spelling in _SPELLINGS]


def find_stamp(line: str) -> re.Match[str] | None:
    """The stamp that `line` starts with. It has a stamp's shape, but may still name no real time."""
    for stamp in _stamps():
        if match := stamp.match(line):
            return match
    return None


class StampTimes:
    """Converts the stamps that `find_stamp` found in one log, in the order of its lines."""

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._zone = context.zone
        self._times = LogTimes(context, state)

    def next(self, stamp: re.Match[str]) -> int:
        """Raises ValueError if there is no such time."""
        parts = {name: text for name, text in stamp.groupdict().items() if text}
        milliseconds = int(parts.get("fraction", "")[:3].ljust(3, "0"))
        if "epoch" in parts:
            return int(parts["epoch"]) * 1000 + milliseconds
        hour = int(parts["hour"])
        if "half" in parts and hour <= 12:
            hour = hour % 12 + 12 * (parts["half"] == "PM")
        clock = (*self._month_and_day(parts), hour, int(parts["minute"]), min(int(parts.get("second", 0)), 59))
        year = int(parts.get("year", 0)) or (2000 + int(parts["short_year"]) if "short_year" in parts else None)
        offset = parts.get("offset", parts.get("utc", "")).strip()
        if not offset:
            return checked(self._times.next(year, clock) + milliseconds)
        year = year or year_of(self._zone, self._times.next(None, clock))
        return checked(with_offset(offset, year, clock) + milliseconds)

    def _month_and_day(self, parts: dict[str, str]) -> tuple[int, int]:
        """In `03/10` the month comes first, unless an earlier stamp of the log, such as `13/02`, rules that out."""
        if "month" in parts:
            return MONTHS.get(parts["month"].lower()) or int(parts["month"]), int(parts["day"])
        either, other = int(parts["either"]), int(parts["other"])
        if min(either, other) <= 12 < max(either, other):
            self._state["day_first"] = either > 12
        return (other, either) if self._state.get("day_first") else (either, other)
