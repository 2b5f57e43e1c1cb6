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
        shows_queue = self.has_reasons or ("ST" in names and "RUNS" not in names)  # `-io` leaves out idle jobs
        self.ending = TOTALS if self.is_of_batches else "" if shows_queue else PARTIAL
        """That of its marker's `snapshot.dataset`."""

    def read(self, row: str, to_time: Callable[[Clock], int]) -> Fields:
        """Raises ValueError for a row that does not fit."""
        cells = dict(zip(self._names, self._cutter.cells(row), strict=True))
        fields = _owner(cells)
        for name, field in _TIMES.items():
            if numbers := _NUMBER.findall(cells.get(name, "")):
                month, day, hour, minute = map(int, numbers)
                fields[field] = iso(to_time((month, day, hour, minute, 0)))
        if self.is_of_batches:
            return present(fields | _batch(cells))
        return present(fields | _job(cells) | _hold(cells) | _grid(cells) | worker_fields(cells.get("HOST(S)", "")))


@lru_cache(maxsize=64)
def view_of(header: str) -> TableView:
    return TableView(header)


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
    executable, *arguments = cells.get("CMD", "").split(None, MAX_PIECES) or [""]
    implied = next((status for name, status in _STATUS_BY_COLUMN.items() if name in cells), None)
    size = cells.get("SIZE", "").strip("?")
    return {
        "job.id": cells["ID"],
        "job.status": _STATUSES.get(cells["ST"].upper(), "unknown") if "ST" in cells else implied,
        "job.command": cells.get("CMD"),
        "htcondor.size_mb": float(size) if size else None,
        **{field: int(cells[name]) for name, field in _INTEGERS.items() if _INTEGER.fullmatch(cells.get(name, ""))},
        **{
            field: total_seconds(*parts)
            for name, field in _SECONDS.items()
            if (parts := _NUMBER.findall(cells.get(name, "")))
        },
        **pilot_fields(executable, arguments[:-1]),  # the terminal's width may have cut the last word
    }


def _hold(cells: Cells) -> Fields:
    reason = cells.get("HOLD_REASON", "")
    codes = zip(("hold.code", "hold.subcode"), cells.get("CODE/SUB", "").split("/"), strict=False)
    return {"hold.reason": reason, **{name: int(code) for name, code in codes if code.strip("?")}, **named_in(reason)}


def _grid(cells: Cells) -> Fields:
    """STATUS is the last known state at the CE. A hold there is copied, but a job that is idle there may be held."""
    kind, _, manager = cells.get("GRID->MANAGER", "").partition("->")
    status, host = cells.get("STATUS", ""), cells.get("HOST", "")
    if len(f"{kind}->{manager} {host}") >= _GRID_COLUMNS_WIDTH:  # the host is cut short
        host = manager.partition(":")[0] if kind == "condor" and (host or ":" in manager) else ""
    fields = {"htcondor.grid_status": status.strip("?"), "ce.host": endpoint(host).get("ce.host")} if kind else {}
    return fields | ({"job.status": "held"} if status == "HELD" else {})
