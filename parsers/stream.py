"""Drives a parser over a file's bytes, and does what is the same for every format."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC

from .base import ANY_TEXT, SNAPSHOT, Context, Fields, Format, Record, State, unparsed
from .listing import FAILED, TOTALS, date_line, lose_row
from .pastes import NO_PASTE, count_fences
from .text import decode, is_prompt

MAX_RECORD_BYTES = 32 * 2**20
"""Fits a state dump of 60,000 queues."""

_KEPT_OF_OVERSIZED = 4096
_GRACE_BYTES = 1024
"""A line this short that lies across the limit is looked at whole, since it may start the next record."""
_OVERSIZED = "record is longer than the limit"
_JSON_OBJECT = re.compile(rb'[\s,]*+\{"')
_NEXT_OBJECT = b'},{"'
_MAX_UNTIMED_BYTES = 2**16
_LINE_WITH_DIGIT = re.compile(rb"^[^\n\d]*+\d[^\n]*+", re.MULTILINE)
_COMMENT_OR_COMMAND = re.compile(r"#|==> .* <==$|[a-z_]{2,30} --?[A-Za-z]")
_JUDGED_BYTES = 4096
_MOST_COUNTED = 1000


def bytes_to_add(held: int) -> int:
    """How much to read at least, when that much is held.

    Doubling keeps a long record from being parsed over and over. The steps end just past the limit, so that the
    refusal of a record does not bring the events of many more megabytes into memory at once.
    """
    return (1 << held.bit_length()) + _GRACE_BYTES + 1 - held


def oversized(records: list[Record], state: State) -> Iterator[Record]:
    """The refusals of records that are too long, less those of their further pieces. `state` is the stream's."""
    for record in records if "oversized" in state else ():
        problems = (event.get("error.message", "") for event in record.events)
        if record.size == _KEPT_OF_OVERSIZED and next(problems, "").startswith(_OVERSIZED):
            if record.offset >= state.get("refused_until", 0):
                yield record
            state["refused_until"] = record.offset + MAX_RECORD_BYTES + _GRACE_BYTES


def is_common_noise(line: str) -> bool:
    """Whether a line is a command, a comment or a date. A line with no digit, such as a heading, is noise too."""
    return bool((is_prompt(line) and line[0] != ">") or _COMMENT_OR_COMMAND.match(line) or date_line(line, UTC))


class Stream:
    """One file's parser, with pastes, the size limit, the time of records that have no stamp, and skipped text.

    `offset` and `state` are a checkpoint: a stream made from them, and fed the file from `offset`, goes on as this
    one would. `held` is what has been fed beyond `offset`.
    """

    def __init__(self, form: Format, context: Context, offset: int = 0, state: State | None = None) -> None:
        self.offset = offset
        self.state: State = state or {"parser": {}}
        self.held = b""
        self.form = form
        self._context = context
        self._parser = form.parser(
            context if form.paste == NO_PASTE else replace(context, is_paste=True), self.state["parser"]
        )

    def feed(self, data: bytes, final: bool = False) -> list[Record]:
        """Return the records that `data` completes, each with a time. Nothing may follow a `final` call."""
        self.held += data
        if self.offset == 0:
            if not final and BOM_UTF8.startswith(self.held):
                return []
            self._advance(len(BOM_UTF8) if self.held.startswith(BOM_UTF8) else 0)
        records: list[Record] = []
        while self._skip_rest_of_oversized(final) and len(self.held) > MAX_RECORD_BYTES:
            found, used = self._parse(self.held[: self._limit()], False)
            records += found
            self._advance(used)
            if used:
                continue
            if not final and len(self.held) <= MAX_RECORD_BYTES + _GRACE_BYTES:
                return self._timed(records, final)
            lose_row(self.state["parser"])
            records += self._before_oversized_line() or [self._refuse_oversized()]
        if final or not self.state.get("oversized"):
            found, used = self._parse(self.held, final)
            records += found
            self._advance(used)
        return self._timed(records, final)

    def waiting_events(self) -> list[Fields]:
        """The events that are kept in the state until a neighbour gives them a time."""
        return [event for *_, events in self.state.get("untimed", []) for event in events]

    def warning(self) -> str:
        """What the user should know of the text so far: that some or all of it gives no event. Empty if nothing."""
        if skipped := self.state.get("skipped"):
            amount, first = skipped
            lines = "1 line was" if amount == 1 else f"{amount:,}{' or more' * (amount == _MOST_COUNTED)} lines were"
            return f"{lines} skipped as no part of {self.form.label}, first at byte {first}"
        return "" if self.state.get("has_events") else f"it was read as {self.form.label}, and gives no event"

    def _parse(self, data: bytes, final: bool) -> tuple[list[Record], int]:
        """Parse what lies at `offset`. A paste is undone by whole lines, so the offset stays at the start of one."""
        paste, state = self.form.paste, self.state
        if paste == NO_PASTE:
            return self._parse_clean(data, self.offset, final)
        clean = paste.undo(data if final else data[: data.rfind(b"\n") + 1], state.get("in_fence", False))
        done = max(state.get("parsed_until", 0) - self.offset, 0)
        if done > len(clean):
            return [], 0
        records, used = self._parse_clean(clean[done:], self.offset + done, final)
        state["parsed_until"] = self.offset + done + used
        used = done + used if final else clean.rfind(b"\n", 0, done + used) + 1
        if paste.has_prose and count_fences(data[:used]) % 2:
            state["in_fence"] = not state.get("in_fence")
        return records, used

    def _parse_clean(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records, used = self._parser.feed(data, offset, final)
        if "has_events" not in self.state and any(map(_tells_something, records)):
            self.state["has_events"] = True
        if used and self.form.noise != ANY_TEXT:
            if sum(record.size for record in records) < used:
                for start, end in _gaps(records, offset, used):
                    self._note_skipped(data, start, end, offset)
            self.state["in_line"] = data[used - 1] != ord("\n")
        return records, used

    def _note_skipped(self, data: bytes, start: int, end: int, offset: int) -> None:
        """Count the lines that start in a stretch that no record covers, unless they are known noise."""
        for match in _LINE_WITH_DIGIT.finditer(data, start or int(self.state.get("in_line", False)), end):
            if self.state.get("skipped", [0])[0] == _MOST_COUNTED:
                return
            line = decode(match[0][:_JUDGED_BYTES]).strip()
            if not ((self.form.noise and re.match(self.form.noise, line)) or is_common_noise(line)):
                self.state.setdefault("skipped", [0, offset + match.start()])[0] += 1

    def _advance(self, size: int) -> None:
        self.offset += size
        self.held = self.held[size:]

    def _limit(self) -> int:
        if self.held.find(b"\n", MAX_RECORD_BYTES - _GRACE_BYTES, MAX_RECORD_BYTES - 1) < 0:
            return MAX_RECORD_BYTES
        return self.held.find(b"\n", MAX_RECORD_BYTES - 1, MAX_RECORD_BYTES + _GRACE_BYTES) + 1 or MAX_RECORD_BYTES

    def _before_oversized_line(self) -> list[Record]:
        """A record with no terminator waits for the next line, and must not go down with it."""
        end = self.held.rfind(b"\n", 0, MAX_RECORD_BYTES) + 1
        if not 0 < end <= MAX_RECORD_BYTES // 2:
            return []
        found, used = self._parse(self.held[:end], True)
        self._advance(used if found else 0)
        return found

    def _refuse_oversized(self) -> Record:
        problem = f"{_OVERSIZED} of {MAX_RECORD_BYTES >> 20} MiB; only its start is kept"
        record = unparsed(self.offset, _KEPT_OF_OVERSIZED, decode(self.held[:_KEPT_OF_OVERSIZED]), problem)
        self.state["oversized"] = "object" if _JSON_OBJECT.match(self.held) else True
        self._advance(MAX_RECORD_BYTES)
        return record

    def _skip_rest_of_oversized(self, final: bool) -> bool:
        """Up to the next line or, since minified JSON is all one line, the next object. Return whether that is done."""
        if kind := self.state.get("oversized"):
            end = self.held.find(b"\n") + 1
            if kind == "object" and (between := self.held.find(_NEXT_OBJECT, 0, end or None)) >= 0:
                end = between + len(b"},")
            undecided = len(_NEXT_OBJECT) if kind == "object" and not final else 0
            self._advance(end or max(len(self.held) - undecided, 0))
            self.state["oversized"] = not end and kind
        return not self.state.get("oversized")

    def _timed(self, records: list[Record], final: bool) -> list[Record]:
        """Give a record with no stamp the time of the one before it or, at the top of a file, after it."""
        state = self.state
        last: int | None = state.get("last_time")
        timed: list[Record] = []
        for record in records:
            if record.time_ms is not None:
                if record.key != SNAPSHOT:
                    last = record.time_ms
                    if "untimed" in state:
                        timed += self._release(last)
            elif last is not None:
                record.time_ms, record.time_source = last, "neighbour"
            else:
                waiting = state.setdefault("untimed", [])
                waiting.append([record.offset, record.size, record.key, record.events])
                if record.offset + record.size - waiting[0][0] > _MAX_UNTIMED_BYTES:
                    timed += self._release(None)
                continue
            timed.append(record)
        state["last_time"] = last
        return timed + self._release(None) if final else timed

    def _release(self, neighbour_ms: int | None) -> list[Record]:
        time_ms = self._context.mtime_ms if neighbour_ms is None else neighbour_ms
        return [
            Record(offset, size, key, time_ms, events, "mtime" if neighbour_ms is None else "neighbour")
            for offset, size, key, events in self.state.pop("untimed", [])
        ]


def _tells_something(record: Record) -> bool:
    """An empty queue does, by its marker."""
    return any(not event.get("snapshot.dataset", "").endswith((FAILED, TOTALS)) for event in record.events)


def _gaps(records: list[Record], offset: int, size: int) -> Iterator[tuple[int, int]]:
    """The stretches that no record covers among the `size` bytes at `offset`, counted from there."""
    covered = 0
    for start, length in sorted([(record.offset - offset, record.size) for record in records if record.size]):
        if covered + 1 < start:
            yield covered, start
        covered = max(covered, start + length)
    yield covered, size
