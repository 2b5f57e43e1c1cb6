"""The time stamp and level that open a log4j record, in any of the layouts that Hadoop sites use."""

import re

from ..base import ANY_TEXT, Context, Fields, Format, Record, Sample, State, present, unparsed
from ..text import decode, lines, without_blank_lines
from ..times import Clock, LogTimes, with_offset
from . import dump, messages

_PROBLEM_LEVELS = frozenset(("WARN", "ERROR", "FATAL"))

# The time stamp and level that open a log4j record, in any of the layouts that Hadoop sites use.
# A container's diagnostics hold lines like `[2026-03-10 09:00:00.123]Container exited`, which start no record.
# Whatever matches a cut line also matches the whole line, so a record's end does not depend on where a read ends.
_HEADER = re.compile(
    r"(?:\[(?=[\d/T:.,+Z -]{17,40}+(?:[A-Z]|\][ \[])))?"
    r"(?P<second>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\d\d/\d\d/\d\d \d\d:\d\d:\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9}))?(?: ?(?P<offset>Z|[+-]\d\d(?::?\d\d)?))?"
    r"(?:[\]\s|-]*+(?:\[[^\]]*+\]\s*+)??\[?(?P<level>TRACE|DEBUG|INFO|WARN|ERROR|FATAL)\b\s*+\]?)?\s*+",
    re.ASCII,
)
_SEPARATOR = re.compile(r"\D")

_DUMP = re.compile(r"\{N(?:ame: root|[ame: ro]{0,8}$)")  # the line may be torn within these words
_EMBEDS_DUMP = ("max_share_exceeded", "am_limit_exceeded")
_MAYBE_HEADER = re.compile(rb"\n[\0\xef\xbb\xbf]*+(?=\[?\d{2,4}+[-/\0\x1b\xef]|\x1b)")
_LONGEST_STAMP = 100
_LONGEST_KEY = 4096
_OWN_WORDS = re.compile(
    r"\{Name: root|yarn\.server\.resourcemanager|scheduler\.fair\.| fair\.F[aS]| resourcemanager\.[A-Z]"
)
_TITLE_LINES = 10


class HeaderTimes:
    """Reads the time of each header in one log.

    Ignored lines must pass through it too, since they show when the clocks went back.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._times = LogTimes(context, state)
        self._last: tuple[str | None, ...] = ()
        self._last_ms = 0

    def time(self, header: re.Match[str]) -> int:
        second, offset, fraction = header.group("second", "offset", "fraction")
        if (second, offset) != self._last:
            self._last_ms = self._convert(second, offset)
            self._last = second, offset
        return self._last_ms + int(fraction[:3].ljust(3, "0")) if fraction else self._last_ms

    def _convert(self, text: str, offset: str | None) -> int:
        year, month, day, hour, minute, second = map(int, _SEPARATOR.split(text))
        if "/" in text:
            year += 2000
        clock: Clock = (month, day, hour, minute, second)
        return with_offset(offset, year, clock) if offset else self._times.next(year, clock)


class YarnLogParser:
    """Parses a ResourceManager's log or its state dump file.

    Only a warning or an error keeps its continuation lines, so only those wait for the next record.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._stamps = HeaderTimes(context, state)
        self._threshold = context.fair_share_threshold

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records = []
        start = 0
        end_of_file = len(data) if final else 0
        while (line_end := data.find(b"\n", start) + 1 or end_of_file) > start:
            line = decode(data[start:line_end]).rstrip()
            header = _HEADER.match(line)
            end, trace = line_end, []
            if header and header["level"] in _PROBLEM_LEVELS:
                end = _next_record(data, line_end) or end_of_file
                if not end:
                    break
                trace = _trace(data[line_end:end])
            if header and (record := self._record(header, trace, offset + start, end - start)):
                records.append(record)
            elif not header and dump.OPENING in line:
                problem = "this state dump's line does not start with a time stamp; was it wrapped or prefixed?"
                records.append(unparsed(offset + start, end - start, line, problem))
            start = end if header else _next_line_with_colon(data, end)
        return records, start

    def _record(self, header: re.Match[str], trace: list[str], offset: int, size: int) -> Record | None:
        line = header.string
        time_ms, problem = None, None
        try:
            time_ms = self._stamps.time(header)
        except ValueError as error:
            problem = f"cannot read the time stamp: {error}"
        try:
            events = self._events(line[header.end() :], header["level"], trace)
        except ValueError as error:
            problem = str(error)
        else:
            if not events:
                return None
            if problem is None:
                return Record(offset, size, line[:_LONGEST_KEY], time_ms, events)
        return unparsed(offset, size, "\n".join((line, *trace)), problem, time_ms)

    def _events(self, text: str, level: str | None, trace: list[str]) -> list[Fields]:
        blocks = ""
        if found := _DUMP.search(text):
            text, blocks = text[: found.start()].rstrip(":, "), text[found.start() :]
        if level in _PROBLEM_LEVELS:
            message: messages.SchedulerMessage | None = messages.find_whole(text) or messages.problem(text, trace)
        else:
            message = messages.find(text)
        if message is None and not blocks:
            return []
        shared = present({"log.level": level})
        events, source = [], "periodic"
        if message:
            event = {**message.event, **shared, "message": "\n".join((message.event["message"], *trace))}
            if event["event.action"] in _EMBEDS_DUMP:
                source = event["event.action"]
                event |= present({"yarn.queue.name": dump.first_name(blocks)})
            events.append(event)
        if blocks:
            request = message.request if message else None
            events += dump.DumpReader({**shared, "yarn.dump.source": source}, self._threshold, request).events(blocks)
        return events


def _trace(raw: bytes) -> list[str]:
    """Its first line, and the others as one text."""
    text = without_blank_lines("\n".join(text for *_, text in lines(raw, True, lambda _: True)))
    return text.split("\n", 1) if text else []


def _next_line_with_colon(data: bytes, line_start: int) -> int:
    """Skip to the next line with a colon, which every stamp and dump has, or else to the unended last line."""
    colon = data.find(b":", line_start)
    return max(data.rfind(b"\n", line_start, len(data) if colon < 0 else colon) + 1, line_start)


def _next_record(data: bytes, line_start: int) -> int | None:
    for candidate in _MAYBE_HEADER.finditer(data, line_start - 1):
        if _HEADER.match(decode(data[candidate.end() : candidate.end() + _LONGEST_STAMP])):
            return candidate.start() + 1
    return None


def _recognise(sample: Sample) -> bool:
    """Only a record's first line counts: other daemons' stack traces name the ResourceManager's classes too."""
    titles, started = 0, False
    for line in decode(sample.head + b"\n" + sample.tail).split("\n"):
        header = _HEADER.match(line)
        if header and header["level"]:
            started = True
            if _OWN_WORDS.search(line) or messages.find_whole(line):
                return True
        elif not started and line[:1].strip():
            titles += 1
            if titles > _TITLE_LINES:
                return False
    return False


FORMAT = Format(
    "yarn.log", (dump.DATASET, messages.DATASET), _recognise, YarnLogParser, open_ended=True, noise=ANY_TEXT
)
