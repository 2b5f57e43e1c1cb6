"""Saved tables of squeue, sshare and sacct: one event for each row. Every header starts a table of its own."""

import re
from functools import partial

from ..base import Context, Format, Record, Sample, State, present, unparsed
from ..listing import Listing, date_line
from ..text import lines
from .columns import SlurmTool
from .layout import TOOLS, TableLayout, check_columns, from_header, from_names
from .sacct import SACCT, TIME_COLUMNS
from .terminal import BANNER, FAILURE, NOISE, first_lines, is_noise

_STARTS_WITH_ID = re.compile(r" *+[0-9]++(?:[_+.]\S*+)?(?:[\s,;]|$)")
_NUMBER = re.compile(r"(?<!\S)[0-9]++(?:[._]\S++|:\d\d)?(?!\S)")
_NO_HEADER = "the table has no header: print it with one, or name its columns with --columns"


class SlurmTableParser:
    """Parses the tables of one Slurm command.

    The state holds the last `header` and its `ruler`, the time on the last date line, and the open `table`.
    A table knows its `cluster`, and whether it has `answered` with a row or is in `doubt`.
    """

    def __init__(self, tool: SlurmTool, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._layout = from_header(state.get("header", ""))
        self._problem = _NO_HEADER
        if self._layout:
            self._layout = self._layout.ruled_by(state.get("ruler", "")) or self._layout
        elif context.columns:
            self._problem = check_columns(tool.dataset, context.columns) or ""
            self._layout = None if self._problem else from_names(tool, context.columns)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        end = 0
        for start, end, line in lines(data, final):
            records += self._line(offset + start, end - start, line)
        return records + self._finish() if final else records, end

    def _line(self, offset: int, size: int, line: str) -> list[Record]:
        state = self._state
        if (time_ms := date_line(line, self._context.zone, state.get("dated"))) is not None:
            markers = self._close()
            state["dated"] = time_ms
            return markers + self._open_unheaded(offset)
        if banner := BANNER.match(line):
            state["banner"] = banner[1]
            if not state.get("table", {}).get("cluster") and self._is_unheaded():
                self._doubt()  # the date line above was for this cluster's table
            return self._open_unheaded(offset)
        if FAILURE.match(line):
            self._doubt()
        elif self._layout and state.get("header") and (ruled := self._layout.ruled_by(line)):
            self._layout, state["ruler"] = ruled, line
        elif layout := from_header(line):
            return self._header(offset, layout)
        elif not is_noise(line):
            return self._row(offset, size, line)
        return []

    def _header(self, offset: int, layout: TableLayout) -> list[Record]:
        if self._is_unheaded():  # columns were named, but this output has a header after all
            self._state.setdefault("banner", self._state.get("table", {}).get("cluster"))
            self._doubt()
        markers = self._close()
        self._layout = layout
        self._state |= {"header": layout.header, "ruler": ""}
        self._open(offset, layout)
        return markers

    def _row(self, offset: int, size: int, line: str) -> list[Record]:
        layout = self._layout
        if layout is None:
            return self._refuse(offset, size, line, self._problem)
        try:
            cells = layout.cells(line)
            table = self._state.get("table") or self._open(offset, layout)
            row = layout.tool.read(cells, self._context, table)
        except ValueError as error:
            return self._refuse(offset, size, line, f"cannot read this row of {layout.tool.dataset}: {error}")
        table["answered"] = True
        event = present({"event.dataset": layout.tool.dataset, "message": line.strip(), **row.fields})
        if table["cluster"]:
            event.setdefault("slurm.cluster", table["cluster"])
        if row.time_ms is not None:
            return [Record(offset, size, line, row.time_ms, [event])]
        listing = self._listing(layout)
        time_ms, source = listing.time(offset) if _is_history(layout) else listing.row(offset, event)
        return [Record(offset, size, line, time_ms, [event], source)]

    def _refuse(self, offset: int, size: int, line: str, problem: str) -> list[Record]:
        """Keep a line that looks like a row. Other text is skipped, unless nothing else would tell of a failure."""
        if self._looks_like_row(line):
            self._doubt()
            self._state["refused"] = True
            return [unparsed(offset, size, line, problem, self._state.get("dated"))]
        if "header" not in self._state:
            self._doubt()
            self._state["skipped"] = True
        return []

    def _looks_like_row(self, line: str) -> bool:
        delimiter = self._layout.delimiter if self._layout else ""
        if (delimiter or "|") in line or _STARTS_WITH_ID.match(line):
            return True
        return len(_NUMBER.findall(line, 0, 1024)) >= 3

    def _is_unheaded(self) -> bool:
        return self._layout is not None and not self._layout.header

    def _open_unheaded(self, offset: int) -> list[Record]:
        """With no header to show that the command ran, a date or a banner with nothing below is an empty queue."""
        if self._layout is None or self._layout.header:
            return []
        markers = self._close()
        self._open(offset, self._layout)
        return markers

    def _open(self, offset: int, layout: TableLayout) -> State:
        table = self._state["table"] = {"cluster": self._state.pop("banner", None)}
        self._state["begun"] = True
        self._listing(layout).open(offset, self._state.get("dated"), present({"slurm.cluster": table["cluster"]}))
        return table

    def _doubt(self) -> None:
        self._state["begun"] = True
        if "table" in self._state:
            self._state["table"]["doubt"] = True

    def _close(self) -> list[Record]:
        """A table that could not be had, or not be read, must not pass for an empty queue."""
        table = self._state.pop("table", None)
        if table is None or self._layout is None:
            return []
        markers = self._listing(self._layout).close()
        return [] if _is_history(self._layout) or (table.get("doubt") and not table.get("answered")) else markers

    def _finish(self) -> list[Record]:
        state = self._state
        if not state.get("begun"):
            self._open_unheaded(0)
        if state.get("skipped") and self._layout is None and not state.get("refused"):
            return [unparsed(0, 0, "no table was found in this file", self._problem)]
        return self._close()

    def _listing(self, layout: TableLayout) -> Listing:
        return Listing(layout.tool.dataset, self._context, self._state)


def _is_history(layout: TableLayout) -> bool:
    """Whether the rows tell what happened when, and not what there was when the command ran."""
    return layout.tool is SACCT and any(name in layout.names for name in TIME_COLUMNS)


def _recognise(tool: SlurmTool, sample: Sample) -> bool:
    first = next(filter(None, map(from_header, first_lines(sample))), None)
    return first is not None and first.tool is tool


FORMATS = tuple(
    Format(
        dataset,
        (dataset,),
        partial(_recognise, tool),
        partial(SlurmTableParser, tool),
        open_ended=True,
        listing=True,
        noise=NOISE,
    )
    for dataset, tool in TOOLS.items()
)
