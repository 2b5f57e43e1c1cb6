"""`squeue --json` and `scontrol show job --json`. A job takes 6 kB, so the document is read job by job."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from ..base import Context, Format, Record, Sample, State, present, unparsed
from ..listing import FAILED, Listing, date_line
from ..text import JSON_SYNTAX, MAX_NESTING, decode, scan_json
from .json_job import job_event, text
from .squeue import DATASET
from .terminal import BANNER, first_lines

MAX_AWAITED_BYTES = 8 * 2**20
"""A document is read only once it is whole, or this long. Either way, only a whole one gets a snapshot marker."""

_GAP = re.compile(rb"(?>[\s,]|\xc2\xa0|\xef\xbb\xbf)*+")
_STRING = rb'"(?>[^"\\\n]++|\\.)*+"'
_KEY = re.compile(rb"(" + _STRING + rb")\s*+:\s*+(?=\S)")
_SCALAR = re.compile(rb"(?:" + _STRING + rb"|[\w.+-]++)(?=[\s,}])")
_NEXT_OUTPUT = re.compile(rb'\n(?=[^\s}\]"])')

_NO_JOBS = re.compile(rb'"jobs"\s*+:\s*+\[\s*+\]')
_SACCT = re.compile(rb'dbv0\.|"sacct"')
_SLURM = re.compile(rb'"(?:Slurm|slurm|last_backfill)"\s*+:\s*+[{\d]')

_CUT_SHORT = "the JSON document is cut short"

_Step = tuple[list[Record], int] | None
"""Some records and where they end, or None if that is beyond the data."""
_ReadValue = Callable[[int, bytes], list[Record]]


class SlurmJsonParser:
    """Parses Slurm's JSON documents, one job at a time.

    The state's `place` is `document` or `jobs` within a document, and absent between two.
    `answered` is true once the document has a list of jobs, and `doubt` once it reports an error or is damaged.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._listing = Listing(DATASET, context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        while (start := _skip_gap(data, used)) < len(data):
            place = self._state.get("place")
            read = self._outside if place is None else self._job if place == "jobs" else self._member
            step = read(data, start, offset, final)
            if step is None:
                return records, used
            records += step[0]
            used = step[1]
        if final and self._state.get("place"):
            records += self._give_up(offset + len(data), b"", _CUT_SHORT)
        return records, len(data) if final else used

    def _outside(self, data: bytes, start: int, offset: int, final: bool) -> _Step:
        if data.startswith(b"{", start):
            return self._document(data, start, offset, final)
        end = data.find(b"\n", start) + 1
        if not end and not final:
            return None
        line = decode(data[start : end or None]).strip()
        if (time_ms := date_line(line, self._context.zone)) is not None:
            self._state["dated"] = time_ms
        elif banner := BANNER.match(line):
            self._state["banner"] = banner[1]
        return [], end or len(data)

    def _document(self, data: bytes, start: int, offset: int, final: bool) -> _Step:
        # What one search for an end has covered is not searched again, or damaged text could take quadratic time.
        if offset + start >= self._state.get("searched", 0):
            limit = start + MAX_AWAITED_BYTES
            end, _ = scan_json(data, start, limit)
            is_long = end is None and len(data) >= limit
            if end is None and not is_long and not final:
                return None
            self._state["searched"] = offset + (end or min(limit, len(data)))
            if not is_long and not _is_whole(data, end):
                return self._damaged(data, start, offset, final, _CUT_SHORT)
        about = present({"slurm.cluster": self._state.pop("banner", None)})
        self._listing.open(offset + start, self._state.get("dated"), about)
        self._state |= {"place": "document", "answered": False, "doubt": False, **about}
        return [], start + 1

    def _member(self, data: bytes, start: int, offset: int, final: bool) -> _Step:
        if data.startswith(b"}", start):
            return self._close(offset + start), start + 1
        if key := _KEY.match(data, start):
            at = key.end()
            if key[1] == b'"jobs"' and data.startswith(b"[", at):
                self._state |= {"place": "jobs", "answered": True}
                return [], at + 1
            if data.startswith((b"{", b"["), at):
                return self._value(data, at, offset, final, partial(self._note, key[1]))
            if scalar := _SCALAR.match(data, at):
                return [], scalar.end()
        return self._damaged(data, start, offset, final, "the JSON document is damaged or cut short")

    def _value(self, data: bytes, start: int, offset: int, final: bool, read: _ReadValue) -> _Step:
        end, _ = scan_json(data, start)
        if end is None and not final:
            return None
        raw = data[start:end]
        records = read(offset + start, raw) if _is_whole(data, end) else self._give_up(offset + start, raw, _CUT_SHORT)
        return records, start + len(raw)

    def _note(self, key: bytes, offset: int, raw: bytes) -> list[Record]:
        """Take the cluster from `meta`, and keep what `errors` says."""
        if key == b'"errors"' and raw.strip(b"[] \t\r\n"):
            self._state["doubt"] = True
            return [unparsed(offset, len(raw), decode(raw), "squeue reports an error", self._listing.time(offset)[0])]
        if key == b'"meta"':
            try:
                meta = _load(raw)
            except ValueError:
                return []
            if isinstance(meta, dict) and (cluster := text(meta.get("slurm"), "cluster")):
                self._listing.describe({"slurm.cluster": cluster[:255]})
        return []

    def _job(self, data: bytes, start: int, offset: int, final: bool) -> _Step:
        if data.startswith(b"]", start):
            self._state["place"] = "document"
            return [], start + 1
        # A brace at the start of a line opens the next document, and not a job.
        if data.startswith(b"{", start) and not data.endswith(b"\n", 0, start):
            return self._value(data, start, offset, final, self._row)
        return self._damaged(data, start, offset, final, "the list of jobs is damaged or cut short")

    def _row(self, offset: int, raw: bytes) -> list[Record]:
        try:
            event = job_event(_load(raw))
        except ValueError as error:
            self._state["refused"] = True
            problem = f"cannot read this Slurm job: {error}"
            return [unparsed(offset, len(raw), decode(raw), problem, self._listing.time(offset)[0])]
        if "slurm.cluster" in self._state:
            event.setdefault("slurm.cluster", self._state["slurm.cluster"])
        time_ms, source = self._listing.row(offset, event)
        return [Record(offset, len(raw), f"{event.get('slurm.cluster')} {event['message']}", time_ms, [event], source)]

    def _close(self, offset: int) -> list[Record]:
        state = self._state
        if not state["answered"] and not state["doubt"]:
            return self._give_up(offset, b"", "the JSON document has no list of jobs")
        markers = self._listing.close()
        unread = state.get("refused") and not markers[0].events[0]["snapshot.rows"]
        return self._leave([] if state["doubt"] or unread else markers)

    def _damaged(self, data: bytes, start: int, offset: int, final: bool, problem: str) -> _Step:
        """Give up the rest of this document, which ends where a line next starts in the margin."""
        following = _NEXT_OUTPUT.search(data, max(start - 1, 0) if self._state.get("place") else start)
        if not following and not final:
            return None
        end = following.end() if following else len(data)
        return self._give_up(offset + start, data[start:end], problem), end

    def _give_up(self, offset: int, raw: bytes, problem: str) -> list[Record]:
        markers = self._listing.close(FAILED)
        # The next date line may have been lost with the end of this document, and the last one no longer holds.
        time_ms = self._state.pop("dated", None)
        return self._leave([unparsed(offset, len(raw), decode(raw).rstrip() or problem, problem, time_ms), *markers])

    def _leave(self, records: list[Record]) -> list[Record]:
        for key in ("place", "answered", "doubt", "refused", "slurm.cluster"):
            self._state.pop(key, None)
        return records


def _skip_gap(data: bytes, start: int) -> int:
    gap = _GAP.match(data, start)
    assert gap  # it matches the empty string
    return gap.end()


def _is_whole(data: bytes, end: int | None) -> bool:
    """A value that was cut off by the next document ends with a line, not with a bracket."""
    return end is not None and data.endswith((b"}", b"]"), 0, end)


def _load(raw: bytes) -> Any:
    if raw.count(b"[") + raw.count(b"{") > MAX_NESTING and scan_json(raw, 0)[1] > MAX_NESTING:
        raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
    return orjson.loads(decode(raw))


def _recognise(sample: Sample) -> bool:
    ends = sample.head + sample.tail
    has_jobs = b'"job_id"' in ends and b'"job_state"' in ends and b'"jobs"' in ends  # sacct's have no `job_state`
    has_none = _NO_JOBS.search(ends) and _SLURM.search(ends) and not _SACCT.search(ends)
    return bool(has_jobs or has_none) and any(line.lstrip().startswith("{") for line in first_lines(sample))


FORMAT = Format("slurm.json", (DATASET,), _recognise, SlurmJsonParser, listing=True, noise=JSON_SYNTAX)
