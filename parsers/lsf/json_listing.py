"""The output of `bjobs -o ... -json`, read job by job."""

import re

import orjson

from ..base import Context, Record, State, unparsed
from ..listing import PARTIAL, date_line, lose_row
from ..text import MAX_NESTING, decode, scan_json
from .answers import BjobsAnswers
from .columns import job_record

OWN_LINE = r'(?:\{|[ \t]*+)"COMMAND" ?: ?"bjobs"'

_RECORDS = re.compile(rb'"RECORDS"\s*+:\s*+\[|\n')
_BETWEEN_JOBS = re.compile(rb"[\s,]*+")


class BjobsJsonParser:
    """Parses the JSON of `bjobs`. `state["in_records"]` is true within its list of jobs."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._answers = BjobsAnswers(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        while used < len(data):
            step = (self._in_records if self._state.get("in_records") else self._outside)(data, used, offset, final)
            if step is None:
                break
            records += step[0]
            used = step[1]
        if final and self._state.pop("in_records", False):  # the output was cut short
            lose_row(self._state)
        return records + self._answers.close() if final else records, used

    def _outside(self, data: bytes, start: int, offset: int, final: bool) -> tuple[list[Record], int] | None:
        found = _RECORDS.search(data, start)
        if not (found or final):
            return None
        end = found.end() if found else len(data)
        if found and found[0] != b"\n":
            markers = self._answers.close() if self._state.get("listing", {}).get("rows") else []
            self._state["in_records"] = True
            self._answers.answered(offset + start)
            return markers, end
        line = decode(data[start:end]).strip()
        if (time_ms := date_line(line, self._context.zone)) is not None:
            return self._answers.announce(offset + start, time_ms), end
        self._answers.note(line, offset + start)
        return [], end

    def _in_records(self, data: bytes, start: int, offset: int, final: bool) -> tuple[list[Record], int] | None:
        gap = _BETWEEN_JOBS.match(data, start)
        if gap and gap[0]:
            return [], gap.end()
        if not data.startswith(b"{", start):
            if not data.startswith(b"]", start):
                lose_row(self._state)
            del self._state["in_records"]
            return [], start
        end, nesting = scan_json(data, start)
        if end is None and not final:
            return None
        raw = data[start:end]
        try:
            return self._job(offset + start, raw, nesting), start + len(raw)
        except ValueError as error:
            lose_row(self._state)
            problem = f"cannot read this job of bjobs -json: {error}"
            return [unparsed(offset + start, len(raw), decode(raw), problem)], start + len(raw)

    def _job(self, offset: int, raw: bytes, nesting: int) -> list[Record]:
        if nesting > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        cells = {
            name.upper(): decode(str(value).encode()).strip()
            for name, value in orjson.loads(decode(raw)).items()
            if value is not None
        }
        if "ERROR" in cells:  # a job that was asked for by its id is not known
            raise ValueError(cells["ERROR"])
        key = f"{cells.get('JOBID', '')} {cells.get('JOBINDEX', '')}"
        return [
            job_record(offset, len(raw), key, cells, self._context, self._answers, "" if "STAT" in cells else PARTIAL)
        ]
