"""What the logs of all HTCondor daemons share: the header of a line, and a table of wordings for its message."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from ..base import Context, Fields, Record, Sample, State, unparsed
from ..listing import sampled_lines
from .logs import STAMP, StampReader, blocks, stray

JOB_ID = r"[0-9]{1,10}\.[0-9]{1,10}"

_TAG = r" {1,99}\((?:(?:fd|pid|tid|cid|bt):|D_)[^ )]{1,99}\)"
_PID = r" {1,99}\[\d{1,10}\]"
# D_SUB_SECOND puts its milliseconds after the whole of DEBUG_TIME_FORMAT, even after an offset or a space.
_HEADER = re.compile(
    rf"(?:{STAMP}|(?P<epoch>[12]\d{{9}}))(?: *+\.(?P<milli>\d{{3}})|)"
    rf"(?P<tags>{_PID}|(?:{_TAG}){{0,9}}(?:{_PID}|))(?: |$)",
    re.ASCII,
)
_PID_TAG = re.compile(r".*\[(\d+)\]|.*\(pid:(\d{1,10})\)", re.ASCII)
_VERBOSE_TAG = re.compile(r"D_\w+:2|D_FULLDEBUG")


class HeadedLineParser(ABC):
    """Gives one event for each line that has a header, with the lines below it. A subclass reads the message."""

    def __init__(self, context: Context, state: State) -> None:
        self._stamps = StampReader(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        end = 0
        last_header = None
        for start, end, header, body in blocks(data, final, _HEADER):
            if header is None:
                records += stray(offset + start, end - start, body, "no line with a known time stamp comes before it")
                continue
            if header[0] != last_header:
                try:
                    time_ms = self._time(header)
                except ValueError as error:
                    records.append(unparsed(offset + start, end - start, "\n".join(body).rstrip(), str(error)))
                    continue
                last_header, tags = header[0], header["tags"]
            key, event = self._read(body, header.end(), tags, time_ms)
            records.append(Record(offset + start, end - start, key, time_ms, [event]))
        return records, end

    @abstractmethod
    def _read(self, body: list[str], start: int, tags: str, time_ms: int) -> tuple[str, Fields]:
        """The record's key and its event. The message begins at `start` in the first line."""

    def _time(self, header: re.Match[str]) -> int:
        epoch, milli = header.group("epoch", "milli")
        time_ms = int(epoch) * 1000 if epoch else self._stamps.time(header)
        return time_ms + int(milli) - time_ms % 1000 if milli else time_ms


def pid_in(tags: str) -> int | None:
    match = _PID_TAG.match(tags)
    return int(match[1] or match[2]) if match else None


def level_of(action: str, tags: str) -> str:
    if action.endswith(("_failed", "_error")) or "D_ERROR" in tags or "D_FAILURE" in tags:
        return "error"
    if action.endswith("_down"):
        return "warning"
    return "debug" if _VERBOSE_TAG.search(tags) else "info"


def sampled_headers(sample: Sample) -> tuple[list[re.Match[str]], bool]:
    """The headers at both ends of a file, and whether they look like a quotation within some other text."""
    matches = [_HEADER.match(line) for line in sampled_lines(sample) if line]
    headers = list(filter(None, matches))
    return headers, bool(headers) and matches[0] is None and len(headers) * 5 < len(matches)


class Wording(NamedTuple):
    """One wording of a daemon's message, with the action and the fields that it gives."""

    action: str
    pattern: str
    fields: tuple[str, ...] = ()
    """The field that each of the pattern's groups fills."""
    needs_job: bool = False
    """The pattern applies only after a prefix that names a job."""


Meaning = tuple[str, tuple[tuple[int, str], ...]]
"""An action, and its fields with the numbers of their groups."""


def combine(prefix: str, wordings: Iterable[Wording]) -> tuple[re.Pattern[str], dict[int | None, Meaning]]:
    """Make one pattern of all the wordings, so that a message costs one match.

    Each wording ends with an empty group, so `lastindex` tells which one matched. A group at its start would keep
    `re` from passing over it by its first letter.
    """
    meanings: dict[int | None, Meaning] = {}
    group = re.compile(prefix).groups + 1
    patterns = []
    for wording in wordings:
        meanings[group + len(wording.fields)] = wording.action, tuple(enumerate(wording.fields, group))
        group += 1 + len(wording.fields)
        patterns.append(f"(?:{wording.pattern})()")
    return re.compile(f"{prefix}(?:{'|'.join(patterns)})"), meanings
