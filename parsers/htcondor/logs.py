"""How HTCondor writes its logs: the time stamps, and records of a header line with further lines below it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

from ..base import Context, Record, State, unparsed
from ..text import lines
from ..times import LogTimes
from .terminal import is_noise

STAMP = (
    r"(?P<minute>(?:\d\d?/\d\d?(?:/\d{4}|/\d\d|)|\d{4}[-/]\d\d[-/]\d\d)[T ] {0,2}\d\d?:\d\d):(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9})|)(?: ?(?P<offset>Z|[+-]\d\d:?\d\d)|)"
)
"""To be compiled with `re.ASCII`. An optional part is written `(?:x|)`, which matches faster than `(?:x)?`."""

_NUMBER = re.compile(r"[0-9]+")
_SECONDS_MS = {f"{second:02}": min(second, 59) * 1000 for second in range(61)}
"""A leap second stays within its minute."""

Block = tuple[int, int, re.Match[str] | None, list[str]]
"""Start, end, the match on its first line, and its lines. Text that belongs to no record has no match."""

AD_START = re.compile(r'(?:(?P<whole>\{".*\}|<c>.*</c>)|(?P<torn>.*[^ ])?(?P<opening>\{|(?<!">)<c>))$')
"""An ad on one line, or the first line of one. After a write that failed midway, it ends a torn line."""
_AD_ENDS = {"{": "}", "<c>": "</c>"}

_SEPARATE_LINES = 1000
"""The lines of a block after these stay together as one text."""


class StampReader:
    """Turns the stamps of one file into times, in the order of its lines. It converts each minute only once."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._local = LogTimes(context, state)
        self._minute = self._offset = ""
        self._minute_ms = 0

    def time(self, match: re.Match[str]) -> int:
        minute, second, fraction, offset = match.group("minute", "second", "fraction", "offset")
        try:
            if second not in _SECONDS_MS:
                raise ValueError("second must be in 0..60")
            if minute != self._minute or offset != self._offset:
                self._minute_ms = self._convert(minute, offset)
                self._minute, self._offset = minute, offset
        except ValueError as error:
            raise ValueError(f"'{minute}:{second}' is not a valid time: {error}") from error
        time_ms = self._minute_ms + _SECONDS_MS[second]
        return time_ms + int(fraction[:3].ljust(3, "0")) if fraction else time_ms

    def _convert(self, text: str, offset: str | None) -> int:
        year, month, day, hour = _hour_of(text[:-3])
        times = self._local
        if offset:
            zone = datetime.strptime(offset, "%z").tzinfo or self._context.zone
            times = LogTimes(replace(self._context, zone=zone), self._state)
        return times.next(year, (month, day, hour, int(text[-2:]), 0))


@lru_cache(maxsize=16)
def _hour_of(text: str) -> tuple[int | None, int, int, int]:
    """The year, if there is one, month, day and hour."""
    *date, hour = _NUMBER.findall(text)
    year = None
    if len(date[0]) == 4:
        year = int(date.pop(0))
    elif len(date) == 3:
        year = _full_year(date.pop())
    return year, int(date[0]), int(date[1]), int(hour)


def _full_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= 70 else 2000)


def blocks(data: bytes, final: bool, header: re.Pattern[str], terminator: str | None = None) -> Iterator[Block]:
    """Cut a log into blocks, and yield those that are known to be whole. They leave no gaps.

    Only a job event log has a terminator. Its records may also be ads in JSON or XML, since each writer has its own
    setting. The match on the first line of such a record is one of `AD_START`.
    """
    block_start = 0
    head = None
    body: list[str] = []
    last_line = terminator

    def is_filler(line: str) -> bool:
        line = line.lstrip(" ") if terminator else line
        return line != terminator and line not in _AD_ENDS.values() and not (header.match(line) or AD_START.match(line))

    for start, end, line in lines(data, final, is_filler):
        if last_line == terminator and terminator and line[:1] == " ":  # a paste may be indented unevenly
            bare = line.lstrip(" ")
            line = bare if bare == terminator or (not head and header.match(bare)) else line
        if match := header.match(line):
            if body:
                yield _block(block_start, start, head, body)
            block_start, head, body, last_line = start, match, [line], terminator
        elif line == last_line:
            yield _block(block_start, end, head, body if line == terminator else [*body, line])
            block_start, head, body, last_line = end, None, [], terminator
        elif terminator and not (head and head.re is header) and (match := AD_START.match(line)):
            ad = match["whole"] or match["opening"]
            if match["torn"]:
                start = data.rfind(ad[0].encode(), start, end)
                body.append(match["torn"])
            if body:
                yield _block(block_start, start, head, body)
            block_start, head, body, last_line = start, match, [ad], _AD_ENDS.get(ad, terminator)
            if match["whole"]:
                yield _block(start, end, head, body)
                block_start, head, body = end, None, []
        else:
            body.append(line)
    if final and body:
        yield _block(block_start, len(data), head, body)


def _block(start: int, end: int, head: re.Match[str] | None, body: list[str]) -> Block:
    """Split the body afresh, so that the result does not depend on where a read happened to end."""
    return start, end, head, body if end - start < _SEPARATE_LINES else "\n".join(body).split("\n", _SEPARATE_LINES)


def stray(offset: int, size: int, body: list[str], problem: str) -> list[Record]:
    """Keep text that belongs to no record, unless it is only noise."""
    text = "\n".join(body).strip("\n")
    is_only_noise = all("\n" in line or is_noise(line) for *_, line in lines(text.encode(), True, is_noise))
    return [] if is_only_noise else [unparsed(offset, size, text, problem)]
