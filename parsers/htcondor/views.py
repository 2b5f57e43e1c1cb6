"""The tables of `condor_q` and `condor_history`: what a header says of its table, and the fields in a row."""

import re
from collections.abc import Callable
from functools import lru_cache

from ..base import Fields, present
from ..headed import ANY_TEXT, MAX_COLUMNS, ONE_WORD, CellShape, RowCutter
from ..listing import PARTIAL, TOTALS
from ..text import MAX_PIECES
from ..times import Clock, iso, total_seconds
from .ads import pilot_fields, worker_fields
from .ce import endpoint, named_in

HEADER = (
    r"[ \t]*+(?i:ID[ \t]++OWNER(?:/NODENAME)?[ \t]++(?:SUBMITTED|HELD_SINCE|STATUS[ \t]++(?:GRID|INSTANCE))"
    r"|OWNER[ \t]++(?:BATCH_NAME|CODE/SUB)"
    r"|(?-i:ID[ \t]++(?:[A-Z_/]++[ \t]++){0,20}?(?:OWNER|SUBMITTED)[ \t]++[A-Z_]{2,}+(?![a-z])))"
)
JOB_ID = r"\d{1,10}\.\d{1,10}"
DATE = r"\d\d?/\d\d?\s++\d\d?:\d\d"

_DURATION = r"\d{1,9}\+\d\d:\d\d:\d\d|\[?\?++\]?"
_COUNTS = {"DONE": "done", "RUN": "running", "IDLE": "idle", "HOLD": "held", "COUNT": "held", "TOTAL": "total"}
_SHAPES = {
    "ID": CellShape(JOB_ID),
    "OWNER/NODENAME": CellShape(r"(?:\|\s++)*+\S++"),
    **dict.fromkeys(("SUBMITTED", "HELD_SINCE"), CellShape(rf"{DATE}|\?++")),
    "COMPLETED": CellShape(rf"{DATE}|\?++", optional=True),
    **dict.fromkeys(("RUN_TIME", "CPU_TIME"), CellShape(_DURATION, optional=True)),
    "ST": CellShape(r"[A-Za-z<>?]{1,2}"),
    "PRI": CellShape(r"-?\d{1,18}"),
    "SIZE": CellShape(r"\d{1,18}(?:\.\d*+)?|\?++"),
    "CODE/SUB": CellShape(r"(?:-?\d{1,18}|\?)(?:/(?:-?\d{1,18}|\?)?)?"),
    "STATUS": CellShape(r"[\w:?-]++", optional=True),
    "HOST": CellShape(r"\S++(?=\s)", optional=True),
    **dict.fromkeys(_COUNTS, CellShape(r"\d{1,9}|[_?-]")),
    "BATCH_NAME": ANY_TEXT,
    "JOB_IDS": CellShape(r"\d.*+", optional=True),
}
_STATUSES = {"I": "pending", "H": "held", "S": "suspended", "C": "completed", "X": "removed"}
_STATUSES |= dict.fromkeys(("R", "<", ">", "<Q", "Q>"), "running")
_STATUS_BY_COLUMN = {"HELD_SINCE": "held", "HOST(S)": "running", "LAST_HOST": "pending"}
"""Only `-hold`, `-run` and `-idle` print these columns."""
_TIMES = {"SUBMITTED": "job.submit_time", "HELD_SINCE": "htcondor.status_time", "COMPLETED": "job.end_time"}
_SECONDS = {"RUN_TIME": "job.wall_seconds", "CPU_TIME": "job.cpu_seconds"}
_INTEGERS = {"PRI": "htcondor.priority", "CPUS": "job.cores", "STARTS": "htcondor.starts"}
_GRID_COLUMNS_WIDTH = 27
_NUMBER = re.compile("[0-9]+")
_INTEGER = re.compile("-?[0-9]{1,18}")

Cells = dict[str, str]


class TableView:
    """Reads the rows below one header, whichever columns it has."""

    def __init__(self, header: str) -> None:
        self._names = names = header.upper().split()[:MAX_COLUMNS]
        shapes = [_SHAPES.get(name, ONE_WORD) for name in names[:-1]]
        self._cutter = RowCutter([*shapes, _SHAPES.get(names[-1], ANY_TEXT)])
        self.is_history = "COMPLETED" in names
        self.is_of_batches = "ID" not in names
        self.has_reasons = "HELD_SINCE" in names and not self.is_of_batches
        self._readers = [_batch] if self.is_of_batches else [read for name, read in _READERS.items() if name in names]
        self._times = [(name, field) for name, field in _TIMES.items() if name in names]
        self._figures = [name for name in dict.fromkeys(names) if name in (*_INTEGERS, *_SECONDS, "SIZE")]
        shows_queue = self.has_reasons or ("ST" in names and "RUNS" not in names)  # `-io` leaves out idle jobs
        self.ending = TOTALS if self.is_of_batches else "" if shows_queue else PARTIAL
        """That of its marker's `snapshot.dataset`."""

    def read(self, row: str, to_time: Callable[[Clock], int]) -> Fields:
        """Raises ValueError for a row that does not fit."""
        cells = dict(zip(self._names, self._cutter.cells(row), strict=True))
        fields = _owner(cells)
        for name, field in self._times:
            if clock := _clock(cells[name]):
                fields[field] = iso(to_time(clock))
        for read in self._readers:
            fields |= read(cells)
        for name in self._figures:
            _add_figure(fields, name, cells[name])
        return present(fields)


def _owner(cells: Cells) -> Fields:
    owner = cells.get("OWNER") or cells.get("OWNER/NODENAME", "")
    if "|-" in owner:
        return {"htcondor.dag_node": owner.partition("|-")[2]}
    return {"user.name": owner if owner.strip("?") else None}


def _batch(cells: Cells) -> Fields:
    counts = {name: int(cells[column]) for column, name in _COUNTS.items() if cells.get(column, "").isdigit()}
    about = {"job.name": cells.get("BATCH_NAME"), "htcondor.batch.job_ids": cells.get("JOB_IDS")}
    return about | {f"htcondor.batch.{name}": count for name, count in counts.items()}


def _job(cells: Cells) -> Fields:
    if "ST" in cells:
        return {"job.id": cells["ID"], "job.status": _STATUSES.get(cells["ST"].upper(), "unknown")}
    implied = (status for name, status in _STATUS_BY_COLUMN.items() if name in cells)
    return {"job.id": cells["ID"], "job.status": next(implied, None)}


def _command(cells: Cells) -> Fields:
    executable, *arguments = cells["CMD"].split(None, MAX_PIECES) or [""]
    # The terminal's width may have cut the last word.
    return {"job.command": cells["CMD"], **pilot_fields(executable, arguments[:-1])}


@lru_cache(maxsize=4096)
def _clock(cell: str) -> Clock | None:
    if not (numbers := _NUMBER.findall(cell)):
        return None
    month, day, hour, minute = map(int, numbers)
    return month, day, hour, minute, 0


def _add_figure(fields: Fields, name: str, cell: str) -> None:
    if name in _INTEGERS and _INTEGER.fullmatch(cell):
        fields[_INTEGERS[name]] = int(cell)
    elif name in _SECONDS and (parts := _NUMBER.findall(cell)):
        fields[_SECONDS[name]] = total_seconds(*parts)
    elif name == "SIZE" and cell.strip("?"):
        fields["htcondor.size_mb"] = float(cell)


def _codes(cells: Cells) -> Fields:
    codes = zip(("hold.code", "hold.subcode"), cells["CODE/SUB"].split("/"), strict=False)
    return {name: int(code) for name, code in codes if code.strip("?")}


def _grid(cells: Cells) -> Fields:
    """STATUS is the last known state at the CE. A hold there is copied, but a job that is idle there may be held."""
    kind, _, manager = cells["GRID->MANAGER"].partition("->")
    status, host = cells.get("STATUS", ""), cells.get("HOST", "")
    if len(f"{kind}->{manager} {host}") >= _GRID_COLUMNS_WIDTH:  # the host is cut short
        host = manager.partition(":")[0] if kind == "condor" and (host or ":" in manager) else ""
    fields = {"htcondor.grid_status": status.strip("?"), "ce.host": endpoint(host).get("ce.host")}
    return fields | ({"job.status": "held"} if status == "HELD" else {})


_READERS: dict[str, Callable[[Cells], Fields]] = {
    "ID": _job,
    "CMD": _command,
    "CODE/SUB": _codes,
    "HOLD_REASON": lambda cells: {"hold.reason": cells["HOLD_REASON"], **named_in(cells["HOLD_REASON"])},
    "HOST(S)": lambda cells: worker_fields(cells["HOST(S)"]),
    "GRID->MANAGER": _grid,
}
"""By the column that each needs."""
