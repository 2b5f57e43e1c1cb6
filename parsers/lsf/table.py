"""The tables of `bjobs`: plain, or with `-w`, `-W`, `-p` or `-o`."""

import re
from functools import lru_cache

from ..base import Context, Record, State, unparsed
from ..headed import MAX_COLUMNS, ONE_WORD, RowCutter, starts_in
from ..listing import PARTIAL, date_line, lose_row
from ..text import MAX_PIECES, is_prompt, lines
from .answers import BjobsAnswers
from .columns import SHAPES, job_record
from .job import JOB_ID

_SEPARATOR = r"[ \t,;|^:@#]"
_NAMES = rf"(?:[A-Z_%]++{_SEPARATOR}++){{0,{MAX_COLUMNS}}}?"
_HEADER = (
    rf"(?={_NAMES}JOBID\b)(?={_NAMES}(?:STAT|QUEUE|FROM_HOST|JOB_NAME|PEND_REASON|MAX_MEM)\b)"
    rf"(?!{_NAMES}(?:PARTITION|NAME|ST|STATE|PSUSP)\b)(?>[A-Z_%]++{_SEPARATOR}*+){{2,{MAX_COLUMNS}}}+\r?$"
)
"""Slurm's tables and that of `bhist` have some of the same names."""
_USUAL_ROW = rf"{JOB_ID} ++\S++ ++(?:PEND|RUN|DONE|EXIT|[PUS]SUSP) .{{0,4000}}?(?:[a-z] +\d\d? |/\d\d-)\d\d:\d\d"
OWN_LINE = f"{_HEADER}|{_USUAL_ROW}"
"""`grep` and `-noheader` leave rows without a header."""

_PLAIN = "JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME"
_WIDE = f"{_PLAIN} PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME"
_HEADER_LINE, _ROW_LINE = re.compile(_HEADER), re.compile(_USUAL_ROW, re.ASCII)
_WIDE_TIME = re.compile(r" (?:\d{4}/)?\d\d/\d\d-\d\d:\d\d")
_DELIMITER = re.compile(r"[\t,;|^:@#]")
_BLANK_HOST = " " * 13
_MORE_HOSTS = " " * 20
"""A parallel job's further hosts stand below its first. Its pending reasons are indented less."""
_LONGEST_HEADER = 4000


class _Columns:
    """Cuts the rows below one header of `bjobs`."""

    def __init__(self, header: str) -> None:
        delimiter = _DELIMITER.search(header)
        self._delimiter = delimiter[0] if delimiter else None
        self.names = [name.strip() for name in header.split(self._delimiter)]
        self._cutter = RowCutter([SHAPES.get(name, ONE_WORD) for name in self.names], starts_in(header))

    def cells(self, row: str, below: list[str]) -> dict[str, str]:
        cells = dict(zip(self.names, self._cutter.cells(row, self._delimiter), strict=True))
        host = cells.get("EXEC_HOST", "-")
        if host not in ("", "-") and "JOB_NAME" in cells and not self._delimiter:
            before = f"{cells.get('FROM_HOST', '')}{_BLANK_HOST}"
            if cells.get("STAT") in ("PEND", "PSUSP") or f"{before}{host}" in re.sub(" {13,}", _BLANK_HOST, row):
                cells |= {"EXEC_HOST": "", "JOB_NAME": f"{host} {cells['JOB_NAME']}".strip()}  # the name's first word
        hosts = [line.strip() for line in below if line.startswith(_MORE_HOSTS) and " " not in line.strip()]
        if hosts:
            cells["EXEC_HOST"] = ":".join([cells.get("EXEC_HOST", ""), *hosts])
        elif below:
            cells["PEND_REASON"] = ";".join(below)
        return cells


_columns_of = lru_cache(maxsize=64)(_Columns)


class BjobsTableParser:
    """Parses tables of `bjobs`. `state["header"]` is that of the current one."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._answers = BjobsAnswers(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        row: list[str] = []
        row_start = used = 0
        for start, end, line in lines(data, final):
            used = end
            if row and line.startswith(" ") and not _ROW_LINE.match(line.lstrip()) and len(row) < MAX_PIECES:
                row.append(line)
                continue
            if row:
                records.append(self._row(offset + row_start, start - row_start, row))
                row = []
            if (time_ms := date_line(line, self._context.zone)) is not None:
                records += self._answers.announce(offset + start, time_ms)
            elif _HEADER_LINE.match(line):
                records += self._start_table(offset + start, line[:_LONGEST_HEADER])
            elif is_prompt(line):
                self._state.pop("header", None)
            elif self._is_row(line.lstrip()):
                row_start, row = start, [line]
            else:
                self._answers.note(line, offset + start)
        if not final:
            return records, row_start if row else used
        if row:
            records.append(self._row(offset + row_start, used - row_start, row))
        return records + self._answers.close(), used

    def _start_table(self, offset: int, header: str) -> list[Record]:
        """Each table is a listing of its own, since one may show the queue and the next only a part of it."""
        markers = self._answers.close() if self._state.get("listing", {}).get("rows") else []
        self._state["header"] = header
        self._answers.answered(offset, _ending(_columns_of(header)))
        return markers

    def _header(self) -> str:
        return self._state.get("header") or " ".join(self._context.columns).upper()

    def _is_row(self, line: str) -> bool:
        header = self._header()
        if header.startswith("JOBID"):
            return line[:1].isdigit()
        return bool(line and not line.startswith("No ") if header else _ROW_LINE.match(line))

    def _row(self, offset: int, size: int, pieces: list[str]) -> Record:
        row, *below = pieces
        columns = _columns_of(self._header() or (_WIDE if _WIDE_TIME.search(row) else _PLAIN))
        try:
            cells = columns.cells(row.lstrip(), below)
            return job_record(offset, size, row, cells, self._context, self._answers, _ending(columns))
        except ValueError as error:
            taken_ms, _ = self._answers.answered(offset)
            lose_row(self._state)
            return unparsed(offset, size, "\n".join(pieces), f"cannot read this row of bjobs: {error}", taken_ms)


def _ending(columns: _Columns) -> str:
    return "" if "STAT" in columns.names else PARTIAL
