"""ClassAds as JSON: arrays, back to back or minified, or one object a line. They are read object by object."""

import re
from itertools import islice

import orjson

from ..base import Context, Record, Sample, State
from ..listing import NEAR_THE_TOP
from ..text import MAX_NESTING, decode, scan_json
from .ad_records import WORKED, AdRecords
from .ads import Value
from .terminal import content_lines

_BETWEEN_ADS = re.compile(rb"(?>[\s,\[\]]|\xef\xbb\xbf)*+")
_END_OF_TEXT = re.compile(rb'\n|,(?=\{")')
_FRAGMENT = re.compile(r'"\s*+:|[{}]')

_KEY_ATTRIBUTE = re.compile(
    rb'"(?:(?:ClusterId|JobStatus)"\s*+:\s*+\d|(?:GridResource|HoldReason)"\s*+:\s*+")', re.IGNORECASE
)
_FIRST_LINE = re.compile(r'[\s,\[\]]*+\{\s*+(?:"|$)')
_NO_JOBS = re.compile(rb"\s*+\[\r?\n\s*+\]\s*+")


def _value(value: object) -> Value | None:
    if isinstance(value, str):
        return None if value.startswith("/Expr(") and value.endswith(")/") else decode(value.encode())
    return value if isinstance(value, int | float) else None


class JsonAdParser:
    """Parses the output of `condor_q -json` or `condor_history -json`."""

    def __init__(self, context: Context, state: State) -> None:
        self._ads = AdRecords(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        while True:
            used = self._skip_punctuation(data, used, offset)
            if used == len(data):
                break
            is_object = data.startswith(b"{", used)
            end, nesting = scan_json(data, used) if is_object else (_end_of_text(data, used), 0)
            if end is None and not final:
                break
            raw = data[used:end]
            records += self._object(offset + used, raw, nesting) if is_object else self._text(offset + used, raw)
            used += len(raw)
        return records + self._ads.close() if final else records, used

    def _skip_punctuation(self, data: bytes, start: int, offset: int) -> int:
        gap = _BETWEEN_ADS.match(data, start)
        assert gap  # it matches the empty string
        if b"[" in gap[0]:
            self._ads.boundary(offset + start, WORKED)
        return gap.end()

    def _object(self, offset: int, raw: bytes, nesting: int) -> list[Record]:
        if nesting > MAX_NESTING:
            return self._ads.refuse(offset, raw, f"the ad is nested deeper than the limit of {MAX_NESTING} levels")
        try:
            ad = orjson.loads(decode(raw))
        except orjson.JSONDecodeError as error:
            return self._ads.refuse(offset, raw, f"the ad is not valid JSON: {error}")
        values = {name.lower(): _value(value) for name, value in ad.items() if name.lower() in self._ads.names}
        return self._ads.ad(offset, raw, values)

    def _text(self, offset: int, raw: bytes) -> list[Record]:
        line = decode(raw).strip()
        if self._ads.is_boundary(line):
            return self._ads.boundary(offset, line)
        if _FRAGMENT.search(line):
            return self._ads.refuse(offset, raw, "it is a piece of a JSON object whose start is missing")
        return []


def _end_of_text(data: bytes, start: int) -> int | None:
    match = _END_OF_TEXT.search(data, start)
    return match.end() if match else None


def recognise(sample: Sample) -> bool:
    if _NO_JOBS.fullmatch(sample.head):  # what condor_history prints when nothing matches
        return True
    if set(content_lines(sample)) == {WORKED} and sample.head.strip() != WORKED.encode():  # only empty queues so far
        return True
    if b'"EventTypeNumber"' in sample.head:  # a job event log in JSON has some of the same names
        return False
    if not (_KEY_ATTRIBUTE.search(sample.head) or _KEY_ATTRIBUTE.search(sample.tail)):
        return False
    content = (line for line in content_lines(sample) if line.strip("[] "))
    return any(map(_FIRST_LINE.match, islice(content, NEAR_THE_TOP)))
