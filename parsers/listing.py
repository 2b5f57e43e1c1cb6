"""What all listings share: their place in a file, the time of the snapshot, and the marker that closes it."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo

from .base import SNAPSHOT, Context, Fields, Record, Sample, State, TimeSource
from .text import decode
from .times import MONTHS, Clock, iso, to_utc, with_offset

NEAR_THE_TOP = 10
"""Output starts within this many lines, noise aside. Further down, it is taken for a quotation in some other text."""

FAILED, TOTALS = ".failed", ".totals"
"""These end `snapshot.dataset` where the command failed, or gave totals and no rows. Neither is an empty queue."""
PARTIAL, HOLDS_ONLY = ".partial", ".holds"
"""And these where it shows only some jobs or no status, or can tell only which jobs are held."""

_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,]\d{1,9})?(?: (?P<half>[AP]M))?"
_ZONE = r"(?: ?(?P<zone>[A-Z]{1,5}|[+-]\d\d(?::?\d\d)?))?"
_DATE_LINES = tuple(
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)[T ]{_TIME}{_ZONE}",
        rf"[a-z]{{3}} (?P<month>[a-z]{{3}}) +(?P<day>\d\d?) {_TIME}{_ZONE} (?P<year>\d{{4}})",
        rf"[a-z]{{3}},? +(?P<day>\d\d?) (?P<month>[a-z]{{3}}) (?P<year>\d{{4}}) {_TIME}{_ZONE}",
        rf"[a-z]{{3}} +(?P<day>\d\d?) (?P<month>[a-z]{{3}}) {_TIME}{_ZONE} (?P<year>\d{{4}})",
    )
)
_EPOCH = re.compile(r"[12][0-9]{9}")
_SHORTEST_DATE_LINE, _LONGEST_DATE_LINE = 10, 60


def sampled_lines(sample: Sample) -> Iterator[str]:
    """The lines at both ends of a file, less the one that the tail may start within."""
    ends = [sample.head] if sample.tail == sample.head else [sample.head, sample.tail.partition(b"\n")[2]]
    for end in ends:
        yield from map(str.rstrip, decode(end).split("\n"))


def date_line(line: str, zone: tzinfo, after: int | None = None) -> int | None:
    """The time on a line that `date` wrote: its default forms, `-Is`, `-R`, `+%s` or `'+%F %T'`.

    `after`, the time on the date line before, says which pass of the repeated hour it is when clocks go back.
    """
    if not _SHORTEST_DATE_LINE <= len(line) <= _LONGEST_DATE_LINE:
        return None
    line = line.strip("#=-* \t")
    if _EPOCH.fullmatch(line):
        return int(line) * 1000
    for pattern in _DATE_LINES:
        if match := pattern.fullmatch(line):
            try:
                time_ms = _convert(match, zone, fold=0)
                return max(time_ms, _convert(match, zone, fold=1)) if after and time_ms < after else time_ms
            except ValueError:
                return None
    return None


def _convert(match: re.Match[str], zone: tzinfo, fold: int) -> int:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    month = MONTHS.get(match["month"].lower()) or int(match["month"])
    clock: Clock = (month, int(match["day"]), hour, int(match["minute"]), int(match["second"]))
    written = (match["zone"] or "").upper()
    if written.startswith(("+", "-")):
        return with_offset(written, int(match["year"]), clock)
    # Other abbreviations are ambiguous across the world, so the input's zone stands for them.
    return to_utc(UTC if written in ("Z", "UTC", "GMT") else zone, int(match["year"]), clock, fold)


def lose_row(state: State) -> None:
    """Note that part of a listing was skipped. Its marker then counts one row more than any store has.

    That mismatch is how the analyses see the gap. If no listing is open, the note goes to the next untitled one.
    """
    state.get("listing", state)["lost"] = 1


class Listing:
    """Tracks the snapshot that a parser is in. Methods that can end one return its marker, to be emitted."""

    def __init__(self, dataset: str, context: Context, state: State, *, fails_in_silence: bool = False) -> None:
        """With `fails_in_silence`, a date line with nothing below it is a failure, unless logpipe ran the command."""
        self._fails_in_silence = fails_in_silence and context.capture_time[1] != "command"
        self._dataset = dataset
        self._context = context
        self._state = state

    def announce(self, offset: int, time_ms: int) -> list[Record]:
        """A date line starts a snapshot, which stays empty unless rows follow."""
        markers = self.close()
        self._start(offset, time_ms, {})
        self._state["listing"]["announced"] = True
        return markers

    def open(self, offset: int, time_ms: int | None = None, about: Fields | None = None) -> list[Record]:
        """A title starts a snapshot. Without a stamp of its own it takes that of the last date line.

        `about` goes onto the marker, to say whose queue this is.
        """
        current = self._state.get("listing")
        if current and time_ms is None and current["source"] == "snapshot":
            time_ms = current["time"]
        if current and current.get("announced") and not current["rows"]:
            self.abandon()
        markers = self.close()
        self._start(offset, time_ms, about or {})
        return markers

    def time(self, offset: int) -> tuple[int, TimeSource]:
        """The time of the current snapshot, which starts at `offset` if there is none yet."""
        if "listing" not in self._state:
            lost = self._state.get("lost")
            self._start(offset, None, {})
            if lost:
                lose_row(self._state)
        current = self._state["listing"]
        return current["time"], current["source"]

    def row(self, offset: int, event: Fields, times: int = 1) -> tuple[int, TimeSource]:
        """Count `event` as that many rows and give it `snapshot.time`."""
        time_ms, source = self.time(offset)
        self._state["listing"]["rows"] += times
        event["snapshot.time"] = iso(time_ms)
        if ending := self._state["listing"].get("ending"):
            event["snapshot.view"] = ending.removeprefix(".")
        return time_ms, source

    def describe(self, about: Fields) -> None:
        """Add to the marker what the listing says of itself after its start."""
        self._state["listing"]["about"] |= about

    def restrict(self, ending: str) -> None:
        """The listing does not show the whole queue, unless `ending` is empty."""
        if ending:
            self._state.get("listing", {})["ending"] = ending

    def confirm(self) -> None:
        """The command has shown that it worked, even if it lists nothing."""
        self._state.get("listing", {})["confirmed"] = True

    def abandon(self) -> None:
        """What follows is not a listing, so there is no marker."""
        self._state.pop("listing", None)

    def close(self, ending: str = "") -> list[Record]:
        """`ending` is `FAILED` or `TOTALS` for output that does not show the queue."""
        current = self._state.pop("listing", None)
        if current is None:
            return []
        if self._fails_in_silence and current.get("announced") and not (current["rows"] or current.get("confirmed")):
            ending = FAILED
        marker = {
            "event.dataset": SNAPSHOT,
            "snapshot.dataset": self._dataset + (ending or current.get("ending", "")),
            "snapshot.time": iso(current["time"]),
            "snapshot.rows": current["rows"] + current.get("lost", 0),
            **current["about"],
        }
        return [Record(current["offset"], 0, SNAPSHOT, current["time"], [marker], current["source"])]

    def _start(self, offset: int, time_ms: int | None, about: Fields) -> None:
        self._state.pop("lost", None)
        taken_ms, source = self._context.capture_time if time_ms is None else (time_ms, "snapshot")
        self._state["listing"] = {"offset": offset, "time": taken_ms, "source": source, "rows": 0, "about": about}
