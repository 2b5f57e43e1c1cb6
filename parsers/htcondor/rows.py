"""The views of `condor_q`, and the fields in their rows."""

import re
from collections.abc import Callable

from ..base import Fields, present
from ..text import MAX_PIECES
from ..times import Clock, iso
from .ce import named_in
from .jobs import pilot_fields

JOBS, HOLDS, CODED_HOLDS, NO_JOBS = "jobs", "holds", "coded_holds", "no_jobs"

_VIEWS = {
    "ID OWNER SUBMITTED RUN_TIME ST PRI SIZE CMD": JOBS,
    "ID OWNER HELD_SINCE HOLD_REASON": HOLDS,
    "ID OWNER HELD_SINCE CODE/SUB HOLD_REASON": CODED_HOLDS,
}
_COLUMNS = re.compile(
    r"\s*+(?:ID\s++OWNER(?:/NODENAME)?\s++(?:SUBMITTED|HELD_SINCE|STATUS\s++(?:GRID|INSTANCE)|UNIVERSE|RUNS)"
    r"|OWNER\s++(?:BATCH_NAME|CODE/SUB))",
    re.IGNORECASE,
)

_ID = r"\s*+(?P<id>\d{1,10}\.\d{1,10})\s++"
_START = (
    rf"{_ID}(?P<owner>\S++)\s++"
    r"(?:(?P<month>\d\d?)/(?P<day>\d\d?)\s++(?P<hour>\d\d?):(?P<minute>\d\d)|\?++)"
)
_REST = r"(?:\s++(?P<rest>.*)|$)"
_ROWS = {
    JOBS: rf"{_START}\s++(?:(?P<days>\d{{1,9}})\+(?P<run>\d\d:\d\d:\d\d)|\[?\?++\]?)\s++(?P<status>[A-Za-z<>?]{{1,2}})"
    rf"\s++(?P<priority>-?\d{{1,18}})\s++(?P<size>\d{{1,18}}(?:\.\d++)?){_REST}",
    HOLDS: _START + _REST,
    CODED_HOLDS: rf"{_START}\s++(?:(?P<code>-?\d{{1,18}})|\?)(?:/(?:(?P<subcode>-?\d{{1,18}})|\?)?)?{_REST}",
}
_ROW_PATTERNS = {view: re.compile(pattern, re.ASCII) for view, pattern in _ROWS.items()}

STARTS_WITH_ID = re.compile(_ID, re.ASCII)
STARTS_AS_ROW = re.compile(_START, re.ASCII)

_STATUSES = {"I": "pending", "H": "held", "S": "suspended", "C": "completed", "X": "removed"}
_STATUSES |= dict.fromkeys(("R", "<", ">", "<Q", "Q>"), "running")


def view_of(line: str) -> str | None:
    """The view that `line` heads, if it is a column line."""
    if not _COLUMNS.match(line):
        return None
    return _VIEWS.get(" ".join(line.upper().split()), NO_JOBS)


def read_row(view: str | None, line: str, to_time: Callable[[Clock], int]) -> Fields:
    """Raises ValueError for a row that does not fit. With no column line, only the `-nobatch` view is unmistakable."""
    match = _ROW_PATTERNS[view or JOBS].match(line)
    if not match:
        raise ValueError("the row does not fit the columns above it" if view else "no column line is above the row")
    time = None
    if match["month"]:
        time = iso(to_time((int(match["month"]), int(match["day"]), int(match["hour"]), int(match["minute"]), 0)))
    fields = {"job.id": match["id"], "user.name": match["owner"] if match["owner"].strip("?") else None}
    return present(fields | (_hold(match, time) if view in (HOLDS, CODED_HOLDS) else _job(match, time)))


def _job(match: re.Match[str], time: str | None) -> Fields:
    executable, *arguments = (match["rest"] or "").split(None, MAX_PIECES) or [""]
    fields = {
        "job.submit_time": time,
        "job.status": _STATUSES.get(match["status"].upper(), "unknown"),
        "job.command": match["rest"],
        "htcondor.priority": int(match["priority"]),
        "htcondor.size_mb": float(match["size"]),
    }
    if match["run"]:
        hours, minutes, seconds = map(int, match["run"].split(":"))
        fields["job.wall_seconds"] = ((int(match["days"]) * 24 + hours) * 60 + minutes) * 60 + seconds
    return fields | pilot_fields(executable, arguments[:-1])  # the terminal's width may have cut the last word


def _hold(match: re.Match[str], time: str | None) -> Fields:
    reason = match["rest"] or ""
    codes = {f"hold.{name}": int(value) for name in ("code", "subcode") if (value := match.groupdict().get(name))}
    return {"job.status": "held", "htcondor.status_time": time, "hold.reason": reason, **codes, **named_in(reason)}
