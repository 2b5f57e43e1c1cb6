"""The views of `condor_q`, and the fields in their rows."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice

from ..base import Context, Fields, Format, Record, Sample, State, TimeSource, present, unparsed
from ..listing import FAILED, NEAR_THE_TOP, TOTALS, Listing, date_line
from ..text import MAX_PIECES, lines
from ..times import Clock, iso, latest_year, to_utc, total_seconds
from .ads import pilot_fields, schedd_fields, summary
from .ce import named_in
from .logs import STAMP, StampReader
from .terminal import FAILURE, TITLE, content_lines, is_noise, unwrap

_JOBS, _HOLDS, _CODED_HOLDS, _NO_JOBS = "jobs", "holds", "coded_holds", "no_jobs"

_VIEWS = {
    "ID OWNER SUBMITTED RUN_TIME ST PRI SIZE CMD": _JOBS,
    "ID OWNER HELD_SINCE HOLD_REASON": _HOLDS,
    "ID OWNER HELD_SINCE CODE/SUB HOLD_REASON": _CODED_HOLDS,
}
_CHOSEN_COLUMNS = r"(?=.*\b(?:ClusterId|JobStatus|HoldReason(?:Code)?|GridResource)\b)(?:[A-Z]\w*+ *+){1,99}$"
"""The heading of `-af:h`, which is the names of attributes."""
_COLUMNS = re.compile(
    r"\s*+(?:ID\s++OWNER(?:/NODENAME)?\s++(?:SUBMITTED|HELD_SINCE|STATUS\s++(?:GRID|INSTANCE)|UNIVERSE|RUNS)"
    rf"|(?-i:{_CHOSEN_COLUMNS})"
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
    _JOBS: rf"{_START}\s++(?:(?P<days>\d{{1,9}})\+(?P<run>\d\d:\d\d:\d\d)|\[?\?++\]?)\s++(?P<status>[A-Za-z<>?]{{1,2}})"
    rf"\s++(?P<priority>-?\d{{1,18}})\s++(?:(?P<size>\d{{1,18}}(?:\.\d*+)?)|\?++){_REST}",
    _HOLDS: _START + _REST,
    _CODED_HOLDS: rf"{_START}\s++(?:(?P<code>-?\d{{1,18}})|\?)(?:/(?:(?P<subcode>-?\d{{1,18}})|\?)?)?{_REST}",
}
_ROW_PATTERNS = {view: re.compile(pattern, re.ASCII) for view, pattern in _ROWS.items()}

_STARTS_WITH_ID = re.compile(_ID, re.ASCII)
_STARTS_AS_ROW = re.compile(_START, re.ASCII)

_STATUSES = {"I": "pending", "H": "held", "S": "suspended", "C": "completed", "X": "removed"}
_STATUSES |= dict.fromkeys(("R", "<", ">", "<Q", "Q>"), "running")

DATASET = "htcondor.queue"

_STAMP = re.compile(STAMP, re.ASCII)
_TOTALS = re.compile(r" *+(?:Total for [^:]{1,200}: )?(?P<jobs>\d++) jobs;|All queues are empty")
_HELD = re.compile(r" (\d{1,9}) held")
_ANALYSIS = re.compile(r"The Requirements expression for |\d++\.\d++: ++[A-Z]|(?:\S++: )?Analyzing matches for ")


def _advice_on_view(heading: str) -> str:
    """What to run instead, given the heading of output that has no rows to read."""
    if "COMPLETED" in heading.upper().split():
        return "the table of condor_history says too little about a job: run condor_history -l or -json"
    if re.match(rf"\s*+{_CHOSEN_COLUMNS}", heading):
        return "the columns of -af cannot be told apart: run the command with -l or -json, and -attributes for fewer"
    return "this view of condor_q has no job rows to read: add -nobatch, and leave out -grid, -run and -analyze"


def _view_of(line: str) -> str | None:
    """The view that `line` heads, if it is a column line."""
    if not _COLUMNS.match(line):
        return None
    return _VIEWS.get(" ".join(line.upper().split()), _NO_JOBS)


def _read_row(view: str | None, line: str, to_time: Callable[[Clock], int]) -> Fields:
    """Raises ValueError for a row that does not fit. With no column line, only the `-nobatch` view is unmistakable."""
    match = _ROW_PATTERNS[view or _JOBS].match(line)
    if not match:
        raise ValueError("the row does not fit the columns above it" if view else "no column line is above the row")
    time = None
    if match["month"]:
        time = iso(to_time((int(match["month"]), int(match["day"]), int(match["hour"]), int(match["minute"]), 0)))
    fields = {"job.id": match["id"], "user.name": match["owner"] if match["owner"].strip("?") else None}
    return present(fields | (_hold(match, time) if view in (_HOLDS, _CODED_HOLDS) else _job(match, time)))


def _job(match: re.Match[str], time: str | None) -> Fields:
    executable, *arguments = (match["rest"] or "").split(None, MAX_PIECES) or [""]
    fields = {
        "job.submit_time": time,
        "job.status": _STATUSES.get(match["status"].upper(), "unknown"),
        "job.command": match["rest"],
        "htcondor.priority": int(match["priority"]),
        "htcondor.size_mb": float(match["size"]) if match["size"] else None,
    }
    if match["run"]:
        fields["job.wall_seconds"] = total_seconds(match["days"], *match["run"].split(":"))
    return fields | pilot_fields(executable, arguments[:-1])  # the terminal's width may have cut the last word


def _hold(match: re.Match[str], time: str | None) -> Fields:
    reason = match["rest"] or ""
    codes = {f"hold.{name}": int(value) for name in ("code", "subcode") if (value := match.groupdict().get(name))}
    return {"job.status": "held", "htcondor.status_time": time, "hold.reason": reason, **codes, **named_in(reason)}


class CondorTableParser:
    """Parses `condor_q` tables. Each table is a snapshot of its schedd's queue."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._stamps = StampReader(context, state)
        self._listing = Listing(DATASET, context, state, fails_in_silence=True)
        self._table: State = state.setdefault("table", {})
        """The current table's `host` and `view`, and whether it `answered` with rows or totals, or is in `doubt`."""

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        row: list[str] = []
        row_start = end = 0

        def continues_row(line: str) -> bool:
            return bool(row) and ("\n" in line or self._continues_reason(line))

        for start, end, line in lines(data, final, continues_row):
            if continues_row(line):
                row.append(line)
                continue
            if row:
                records.append(self._row(offset + row_start, start - row_start, row))
                row = []
            if self._table.get("view") != _NO_JOBS and _STARTS_WITH_ID.match(line):
                row_start, row = start, [line]
            else:
                records += self._other_line(offset + start, end - start, line)
        if not final:
            return records, row_start if row else end
        if row:
            records.append(self._row(offset + row_start, end - row_start, row))
        view = self._table.get("view")
        records += self._end_table()
        if view in (_HOLDS, _CODED_HOLDS):  # more rows follow if it was an oversized line that ended the table
            self._table["view"] = view
        return records + self._listing.close(), end

    def _continues_reason(self, line: str) -> bool:
        if self._table.get("view") not in (_HOLDS, _CODED_HOLDS) or _STARTS_AS_ROW.match(line):
            return False
        skipped = is_noise(line) or any(pattern.match(line) for pattern in (TITLE, FAILURE, _TOTALS))
        return not skipped and _view_of(line) is None and date_line(line, self._context.zone) is None

    def _row(self, offset: int, size: int, pieces: list[str]) -> Record:
        taken_ms, source = self._listing.time(offset)
        try:
            job = _read_row(self._table.get("view"), unwrap(pieces), partial(self._row_time, taken_ms, source))
        except ValueError as error:
            self._table["doubt"] = True
            return unparsed(offset, size, "\n".join(pieces), str(error), taken_ms)
        self._table |= {"answered": True, "has_rows": True}
        event = {"event.dataset": DATASET, "event.action": "snapshot", "message": summary(job), **job, **self._owner()}
        self._listing.row(offset, event)
        return Record(offset, size, f"{self._table.get('host', '')} {pieces[0]}", taken_ms, [event], source)

    def _row_time(self, taken_ms: int, source: TimeSource, clock: Clock) -> int:
        zone = self._context.zone
        year = self._context.year if source == "mtime" else None
        return to_utc(zone, year or latest_year(zone, clock, taken_ms), clock)

    def _other_line(self, offset: int, size: int, line: str) -> list[Record]:
        if title := TITLE.match(line):
            return self._title(offset, size, title)
        if (time_ms := date_line(line, self._context.zone)) is not None:
            self._state["dated"] = time_ms
            return self._end_table() + self._listing.announce(offset, time_ms)
        view = _view_of(line)
        if view == _NO_JOBS or (_ANALYSIS.match(line) and self._table.get("view") != _NO_JOBS):
            self._table |= {"view": _NO_JOBS, "doubt": True}
            return [unparsed(offset, size, line, _advice_on_view(line), self._listing.time(offset)[0])]
        if view:
            self._table["view"] = view
            self._listing.time(offset)  # columns with no title or rows are an empty queue too
            self._listing.confirm()
        elif FAILURE.match(line):
            self._table["doubt"] = True
        elif totals := _TOTALS.match(line):
            self._totals(totals)
        return []

    def _totals(self, totals: re.Match[str]) -> None:
        """The first line counts the jobs that were asked for, and later ones those of the user and of everybody."""
        self._table.setdefault("jobs", (totals["jobs"] or "").strip("0") != "")
        if held := _HELD.search(totals.string):
            self._table["held"] = max(int(held[1]), self._table.get("held", 0))
        self._listing.confirm()
        if not self._table.get("doubt"):
            self._table["answered"] = True

    def _title(self, offset: int, size: int, title: re.Match[str]) -> list[Record]:
        markers = self._end_table()
        if title["source"].lower() in ("schedd", "submitter"):
            self._table["host"] = title["name"].rpartition("@")[2][:255]
        if title["source"].lower() == "schedd":  # a submitter's name starts with the user
            self._table["schedd"] = title["name"][:255]
        time_ms, problems = self._state.get("dated"), []
        if " @ " in title.string:
            try:
                time_ms = self._title_time(title.string.rpartition(" @ ")[2].strip())
            except ValueError as error:
                problems.append(unparsed(offset, size, title.string, str(error)))
        return markers + self._listing.open(offset, time_ms, self._owner()) + problems

    def _title_time(self, text: str) -> int:
        stamp = _STAMP.fullmatch(text)
        if not stamp:
            raise ValueError("the title's time is not of the form MM/DD/YY HH:MM:SS")
        return self._stamps.time(stamp)

    def _owner(self) -> Fields:
        return schedd_fields(self._table.get("schedd") or self._table.get("host", ""))

    def _end_table(self) -> list[Record]:
        """A table that could not be had, or gave no rows to read, must not pass for an empty queue."""
        table = dict(self._table)
        self._table.clear()
        has_no_rows = table.get("view") == _NO_JOBS or (table.get("jobs") and not table.get("view"))
        if has_no_rows and "held" in table and "listing" in self._state and not table.get("has_rows"):
            self._listing.describe({"snapshot.held": table["held"]})
            return self._listing.close(TOTALS)
        return self._listing.close(FAILED) if table.get("doubt") and not table.get("answered") else []


def _recognise(sample: Sample) -> bool:
    lines_of_note = (line for line in content_lines(sample) if not _STARTS_AS_ROW.match(line))
    return any(TITLE.match(line) or _view_of(line) for line in islice(lines_of_note, NEAR_THE_TOP))


FORMAT = Format(DATASET, (DATASET,), _recognise, CondorTableParser, open_ended=True, listing=True)
