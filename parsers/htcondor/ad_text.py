"""ClassAds as text: `condor_q -l`, `condor_history -l`, either through `grep`, and the schedd's history file."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from ..base import Context, Format, Record, Sample, State
from ..text import decode, lines
from .ad_records import DATASET, AdRecords
from .ads import ATTRIBUTE, ATTRIBUTES, BARE_QUOTE, is_open_string, literal
from .logs import STAMP
from .terminal import content_lines, is_noise, unwrap

_BANNER = "***"
_LEFT_OUT = "..."
_LONGEST_UNDECIDED_BYTES = 2**20
"""A block that repeats a name is filtered output unless `***` ends it. No ad is this long, so the wait ends here."""
_MAX_NAMES = 50_000
"""Once an ad has this many, only the attributes that give fields count."""

_KEY_ATTRIBUTE = re.compile(
    rb'^(?:(?:ClusterId|JobStatus)\s++=\s++\d++\s*?$|(?:GridResource|HoldReason)\s++=\s++")',
    re.MULTILINE | re.IGNORECASE,
)
_JOB_ID_ATTRIBUTE = re.compile(rb"^ProcId = \d", re.MULTILINE | re.IGNORECASE)
_HISTORY_BANNER = re.compile(rb"^\*\*\* (?:Offset|ProcId|ClusterId|EPOCH)\b", re.MULTILINE)
_CONFIG_OR_CODE = re.compile(r"[A-Z]++_[A-Z]\w*+ *+@?=|[a-z_]++ *+=|\[\w*+\]?$|#!|import \w++$")
_LOG_LINE = re.compile(rf"{STAMP} ", re.ASCII)


class _Item(NamedTuple):
    """One attribute, which may span lines. Any other line is an item with an empty name."""

    start: int
    end: int
    name: str
    text: str


def _items(data: bytes, final: bool, says_nothing: Callable[[str], bool]) -> Iterator[_Item]:
    """Stops early at a string whose end has yet to be read."""
    taken = 0
    for start, end, line in lines(data, final, says_nothing):
        if end <= taken:
            continue
        match = None if "\n" in line else ATTRIBUTE.match(line)
        if not match:
            yield _Item(start, end, "", _LEFT_OUT if "\n" in line else line)
            continue
        text, taken = match[2], end
        if is_open_string(text):
            rest = _rest_of_string(data, end, final)
            if rest is None:
                return
            text, taken = unwrap([text, *rest[0]]), rest[1]
        yield _Item(start, taken, match[1].lower(), text)


def _is_plain_text(line: str) -> bool:
    return bool(line) and not (ATTRIBUTE.match(line) or line.startswith(_BANNER))


def _rest_of_string(data: bytes, start: int, final: bool) -> tuple[list[str], int] | None:
    """The lines that continue a wrapped string and where they end, or None if it is too early to say."""
    end, is_closed = start, False
    while not is_closed:
        quote = data.find(b'"', end)
        line_start = max(data.rfind(b"\n", end, quote) + 1, end)
        end = data.find(b"\n", quote) + 1 if quote >= 0 else 0
        if not (end or final):
            return None
        end = end or len(data)
        line = decode(data[line_start:end]).rstrip() if quote >= 0 else ""
        if quote < 0 or BARE_QUOTE.search(line.removesuffix('"')):
            break
        is_closed = line.endswith('"')

    def belongs(line: str) -> bool:
        """A string that the file's end or another string cut off must not swallow the attributes between."""
        return is_closed or (_is_plain_text(line) and not is_noise(line))

    rest = list(takewhile(lambda each: "\n" in each[2] or belongs(each[2]), lines(data[start:end], True, belongs)))
    return [text for *_, text in rest], start + (rest[-1][1] if rest else 0)


def _split_filtered(block: list[_Item]) -> list[list[_Item]]:
    """Split the output of `grep` into ads. An ad's names are sorted, so a name out of order starts the next ad."""
    ads: list[list[_Item]] = []
    for item in block:
        if not ads or item.name <= ads[-1][-1].name:
            ads.append([])
        ads[-1].append(item)
    return ads


def _names_one_job(block: list[_Item]) -> bool:
    """An ad can repeat attributes, as when the job's values follow its cluster's. The later value then holds."""
    clusters, procs, global_ids = (
        [item.text for item in block if item.name == name and item.text != "-1"]
        for name in ("clusterid", "procid", "globaljobid")
    )
    if any(len(set(values)) > 1 for values in (clusters, procs, global_ids)):
        return False
    return bool(global_ids or (procs and clusters) or len(procs) == 1)


class _AdSplitter:
    """Splits one piece of a file into ads. Attributes gather in a block until a line shows where their ads end."""

    def __init__(self, ads: AdRecords, state: State, data: bytes, offset: int) -> None:
        self.records: list[Record] = []
        self.block: list[_Item] = []
        self._ads = ads
        self._state = state
        self._data = data
        self._offset = offset
        self._names: set[str] = set()

    def says_nothing(self, line: str) -> bool:
        if match := ATTRIBUTE.match(line):
            return self._is_surplus(match[1].lower()) and not is_open_string(match[2])
        return _is_plain_text(line) and not self._ads.is_boundary(line)

    def _is_surplus(self, name: str) -> bool:
        return len(self._names) >= _MAX_NAMES and name not in self._ads.names and not self._state.get("filtered")

    def attribute(self, item: _Item) -> None:
        if self._state.get("filtered"):
            if self.block and item.name <= self.block[-1].name:
                self._emit(self.block)
                self.block = []
            self.block.append(item)
            return
        if self._is_surplus(item.name):
            return
        self.block.append(item)
        self._names.add(item.name)
        if item.end - self.block[0].start > _LONGEST_UNDECIDED_BYTES and len(self._names) < len(self.block):
            self._state["filtered"] = True
            *whole, self.block = _split_filtered(self.block)
            for ad in whole:
                self._emit(ad)

    def other_line(self, item: _Item) -> None:
        if not item.text:
            self.end_block()
        elif self._ads.is_boundary(item.text):
            self.end_block()
            self.records += self._ads.boundary(self._offset + item.start, item.text)
        elif item.text.startswith(_BANNER):
            if self.block:
                self._emit([*self.block, item], history=True)
                self.block = []
            self.end_block()

    def end_block(self) -> None:
        if self.block:
            is_one_ad = len(self._names) == len(self.block) or _names_one_job(self.block)
            for ad in [self.block] if is_one_ad else _split_filtered(self.block):
                self._emit(ad)
        self.block = []
        self._names.clear()
        self._state["filtered"] = False

    def _emit(self, ad: list[_Item], history: bool = False) -> None:
        start, end = ad[0].start, ad[-1].end
        values = {item.name: literal(item.text) for item in ad if item.name in self._ads.names}
        self.records += self._ads.ad(self._offset + start, self._data[start:end], values, history=history)


class TextAdParser:
    """Parses ads that are written as `Name = value` lines."""

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._ads = AdRecords(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        splitter = _AdSplitter(self._ads, self._state, data, offset)
        end = 0
        for item in _items(data, final, splitter.says_nothing):
            end = item.end
            if item.name:
                splitter.attribute(item)
            else:
                splitter.other_line(item)
        if final:
            splitter.end_block()
            splitter.records += self._ads.close()
        return splitter.records, splitter.block[0].start if splitter.block else end


def _has_ads(sample: Sample) -> bool:
    """Daemons dump ads into their logs, and configuration, submit files and scripts assign to the same names."""
    text = decode(sample.head + b"\n" + sample.tail).encode()
    if not _KEY_ATTRIBUTE.search(text):
        return False
    content = list(content_lines(sample))
    attributes = sum(ATTRIBUTE.match(line) is not None for line in content)
    if attributes * 4 < len(content) or any(map(_LOG_LINE.match, content[:1])):
        return False
    return bool(_JOB_ID_ATTRIBUTE.search(text)) or not any(map(_is_config_or_code, content))


def _is_config_or_code(line: str) -> bool:
    is_of_an_ad = line.endswith('"') or line.partition(" ")[0].lower() in ATTRIBUTES
    return not is_of_an_ad and _CONFIG_OR_CODE.match(line) is not None


def _is_history_file(sample: Sample) -> bool:
    return sample.name == "history" or _HISTORY_BANNER.search(sample.head) is not None


def is_listing(sample: Sample) -> bool:
    return _has_ads(sample) and not _is_history_file(sample)


# The schedd appends to its history as to a log, and ends each ad, so there is no settling to wait for.
HISTORY_FORMAT = Format(
    "htcondor.history", (DATASET,), lambda sample: _is_history_file(sample) and _has_ads(sample), TextAdParser
)
