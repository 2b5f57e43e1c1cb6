"""Cuts any log into records: a line, with the lines that continue it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..base import Context, Format, Record, State
from ..text import lines
from .stamps import StampTimes, find_stamp

DATASET = "text.line"

MAX_LINES = 1000
MAX_JOINED_BYTES = 2**18
"""A record that has reached either limit takes no further line."""
MAX_HEADING = 50
"""So many records at the top of a log wait for its first stamp. If none comes, the log has no stamps."""

_TRACEBACK = "Traceback (most recent call last):"
_CONTINUATION = (" ", "\t", "Caused by: ")


@dataclass(slots=True)
class _Entry:
    """The lines of one record."""

    start: int
    end: int
    lines: list[str]
    stamp: re.Match[str] | None

    def is_continued_by(self, line: str, has_stamps: bool) -> bool:
        """`line` has no stamp. Python ends a traceback with a line that is not indented."""
        if len(self.lines) >= MAX_LINES or self.end - self.start >= MAX_JOINED_BYTES:
            return False
        ends_traceback = self.lines[0] == _TRACEBACK and self.lines[-1].startswith(" ")
        return has_stamps or ends_traceback or line.startswith(_CONTINUATION)


class PlainParser:
    """Gives an event for each line that has a stamp or, in a log with no stamps, that is not indented.

    In such a log a record's time is the mtime with which its first byte was read. Its id has the mtime with which the
    file was first read, since a checkpoint keeps that one for good.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._times = StampTimes(context, state)
        self._now_ms, self._time_source = context.capture_time

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        if not data:
            return [], 0
        state = self._state
        self._note_arrival(offset + len(data))
        entries = list(self._entries(data, final))
        if "has_stamps" not in state:
            for number, entry in enumerate(entries, 1):
                if entry.stamp or number > MAX_HEADING or entry.end - entries[0].start > MAX_JOINED_BYTES:
                    state["has_stamps"] = entry.stamp is not None
                    break
        if final or not entries:
            used = len(data) if final else data.rfind(b"\n") + 1
        elif "has_stamps" in state:
            used = entries.pop().start
        else:
            return [], 0
        records = [self._record(entry, offset) for entry in entries]
        state["arrivals"] = [each for each in state["arrivals"] if each[0] > offset + used]
        return records, used

    def _note_arrival(self, end: int) -> None:
        """For the bytes that are not used yet, keep where the file ended at each mtime."""
        self._state.setdefault("first_read", self._now_ms)
        arrivals = self._state.setdefault("arrivals", [])
        if arrivals and arrivals[-1][1] == self._now_ms:
            arrivals[-1][0] = max(arrivals[-1][0], end)
        elif not arrivals or arrivals[-1][0] < end:
            arrivals.append([end, self._now_ms])

    def _entries(self, data: bytes, final: bool) -> Iterator[_Entry]:
        has_stamps = self._state.get("after_stamp", False)
        entry, blanks = None, 0
        for start, end, line in lines(data, final):
            if not line:
                blanks += 1
                continue
            stamp = find_stamp(line)
            if entry and not stamp and entry.is_continued_by(line, has_stamps):
                entry.lines += [*[""] * min(blanks, MAX_LINES), line]
                entry.end = end
            else:
                if entry:
                    yield entry
                entry = _Entry(start, end, [line], stamp)
                has_stamps = has_stamps or stamp is not None
            blanks = 0
        if entry:
            yield entry

    def _record(self, entry: _Entry, offset: int) -> Record:
        state, event = self._state, {"event.dataset": DATASET, "message": "\n".join(entry.lines)}
        record = Record(offset + entry.start, entry.end - entry.start, entry.lines[0], None, [event])
        if entry.stamp:
            state["has_stamps"] = state["after_stamp"] = True
            with suppress(ValueError):
                record.time_ms = self._times.next(entry.stamp)
        elif not state.get("has_stamps"):
            record.time_ms = next(time_ms for end, time_ms in state["arrivals"] if end > record.offset)
            record.time_source, record.id_time_ms = self._time_source, state["first_read"]
        return record


FORMAT = Format(DATASET, (DATASET,), lambda sample: False, PlainParser, open_ended=True)
