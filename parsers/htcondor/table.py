"""Finds the tables of `condor_q` and `condor_history` in a file, and works out what each shows of the queue."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from itertools import islice

from ..base import Context, Fields, Record, Sample, State, TimeSource, unparsed
from ..listing import FAILED, NEAR_THE_TOP, PARTIAL, TOTALS, Listing, date_line
from ..text import lines
from ..times import Clock, latest_year, to_utc
from .ads import schedd_fields, summary
from .logs import STAMP, StampReader
from .terminal import FAILURE, TITLE, content_lines, is_command, is_noise, unwrap
from .verdicts import VERDICT, continues_verdict, read_verdict
from .views import DATE, HEADER, JOB_ID, TableView

DATASET = "htcondor.queue"

_ANALYSIS, _HISTORY = "no_jobs", "history"
_JOBS = "ID OWNER SUBMITTED RUN_TIME ST PRI SIZE CMD"
_STORED_VIEWS = {
    "jobs": _JOBS,
    "holds": "ID OWNER HELD_SINCE HOLD_REASON",
    "coded_holds": "ID OWNER HELD_SINCE CODE/SUB HOLD_REASON",
}
"""Version 0.1.0 kept these names in its state, in place of the header."""
_JOBS_VIEW = TableView(_JOBS)
_LONGEST_HEADER = 2000

_ANALYSIS_STARTS = r"The Requirements expression for |(?P<of_all>(?:\S++: )?Analyzing matches for )"
OWN_LINE = f"{HEADER}|{VERDICT}|{_ANALYSIS_STARTS}"
"""Only a table or an analysis has such a line."""

_OWN_LINE, _HEADER, _VERDICT = (re.compile(each, re.ASCII) for each in (OWN_LINE, HEADER, VERDICT))
_STARTS_WITH_ID = re.compile(rf"\s*+{JOB_ID}\s", re.ASCII)
_STARTS_AS_ROW = re.compile(rf"\s*+{JOB_ID}\s++\S++\s++(?:{DATE}|\?)", re.ASCII)
_HAS_DATE = re.compile(rf"\s{DATE}\s", re.ASCII)
_STAMP = re.compile(STAMP, re.ASCII)
TOTALS_LINE = re.compile(r" *+(?:Total for [^:]{1,200}: )?(?P<jobs>\d++) jobs;|All queues are empty")
_HELD = re.compile(r" (\d{1,9}) held")
_schedd_fields = lru_cache(maxsize=16)(schedd_fields)


@lru_cache(maxsize=64)
def _view_of(header: str) -> TableView | None:
    return None if header == _ANALYSIS else TableView(_STORED_VIEWS.get(header, header))


def _kind(header: str | None) -> str:
    """Empty for a table that shows the queue."""
    view = _view_of(header or _JOBS)
    return PARTIAL if view is None else _HISTORY if view.is_history else view.ending


@lru_cache(maxsize=4096)  # the jobs of a queue share a few minutes
def _row_time(zone: tzinfo, year: int | None, taken_ms: int, clock: Clock) -> int:
    return to_utc(zone, year or latest_year(zone, clock, taken_ms), clock)


class CondorTableParser:
    """Parses tables and analyses. Each is a snapshot of a queue, or of a part of it, unless it is history."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._stamps = StampReader(context, state)
        self._listing = Listing(DATASET, context, state, fails_in_silence=True)
        self._table: State = state.setdefault("table", {})
        """The current table's `host` and `view`, and whether it `answered` with rows or totals, or is in `doubt`."""

    @property
    def _view(self) -> TableView | None:
        return _view_of(self._table.get("view", _ANALYSIS))

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        row: list[str] = []
        row_start = end = 0

        def continues_reason(line: str) -> bool:
            return bool(row) and ("\n" in line or self._continues_reason(line))

        for start, end, line in lines(data, final, continues_reason):
            if continues_reason(line) or (row and self._continues_verdict(row, line)):
                row.append(line)
                continue
            if row:
                records.append(self._row(offset + row_start, start - row_start, row))
                row = []
            if self._starts_row(line):
                row_start, row = start, [line]
            if not row or (self._table.get("view") != _ANALYSIS and _VERDICT.match(line)):
                records += self._other_line(offset + start, end - start, line)
        if not final:
            return records, row_start if row else end
        if row:
            records.append(self._row(offset + row_start, end - row_start, row))
        view, header = self._view, self._table.get("view")
        records += self._end_table()
        if view and view.has_reasons:  # more rows follow if it was an oversized line that ended the table
            self._table["view"] = header
        return records + self._listing.close(), end

    def _starts_row(self, line: str) -> bool:
        view = self._view
        if view and view.is_of_batches and _HAS_DATE.search(line):
            return not self._is_beside_rows(line)
        return bool(_VERDICT.match(line) or (self._table.get("view") != _ANALYSIS and _STARTS_WITH_ID.match(line)))

    def _is_beside_rows(self, line: str) -> bool:
        is_known = is_noise(line) or any(pattern.match(line) for pattern in (TITLE, FAILURE, TOTALS_LINE, _OWN_LINE))
        return is_known or date_line(line, self._context.zone) is not None

    def _continues_reason(self, line: str) -> bool:
        view = self._view
        return bool(view and view.has_reasons) and not (_STARTS_AS_ROW.match(line) or self._is_beside_rows(line))

    def _continues_verdict(self, row: list[str], line: str) -> bool:
        is_of_analysis = self._table.get("view") == _ANALYSIS
        return is_of_analysis and continues_verdict(row, line) and not (line and self._is_beside_rows(line))

    def _row(self, offset: int, size: int, pieces: list[str]) -> Record:
        view = self._view
        is_history = bool(view and view.is_history)
        taken_ms, source = self._history_time() if is_history else self._listing.time(offset)
        try:
            job = self._read(pieces, taken_ms, source)
        except ValueError as error:
            self._table["doubt"] = True
            return unparsed(offset, size, "\n".join(pieces), str(error), taken_ms)
        self._table |= {"answered": True, "has_rows": True}
        event = {"event.dataset": DATASET, "event.action": "snapshot", "message": summary(job), **job, **self._owner()}
        if view and view.is_of_batches:
            event |= {"event.action": "batch", "message": " ".join(pieces[0].split())}
            self._table["held_in_rows"] = self._table.get("held_in_rows", 0) + job.get("htcondor.batch.held", 0)
        if not is_history:
            self._listing.row(offset, event)
        elif "job.end_time" in job:
            taken_ms, source = int(datetime.fromisoformat(job["job.end_time"]).timestamp()) * 1000, "record"
        return Record(offset, size, f"{self._table.get('host', '')} {pieces[0]}", taken_ms, [event], source)

    def _read(self, pieces: list[str], taken_ms: int, source: TimeSource) -> Fields:
        """With no header, only the `-nobatch` view is unmistakable."""
        if _VERDICT.match(pieces[0]):
            return read_verdict(pieces)
        view, year = self._view, self._context.year if source == "mtime" else None
        try:
            job = (view or _JOBS_VIEW).read(unwrap(pieces), partial(_row_time, self._context.zone, year, taken_ms))
        except ValueError as error:
            raise error if view else ValueError("no column line is above the row") from None
        if "htcondor.dag_node" not in job:
            self._table["dag_owner"] = job.get("user.name", "")[:255]
        elif owner := self._table.get("dag_owner"):  # a node stands below its DAG
            job["user.name"] = owner
        return job

    def _history_time(self) -> tuple[int, TimeSource]:
        return (self._state["dated"], "snapshot") if "dated" in self._state else self._context.capture_time

    def _other_line(self, offset: int, size: int, line: str) -> list[Record]:
        if title := TITLE.match(line):
            return self._title(offset, size, title)
        if (time_ms := date_line(line, self._context.zone)) is not None:
            self._state["dated"] = time_ms
            return self._end_table() + self._listing.announce(offset, time_ms)
        if _HEADER.match(line):
            return self._start_view(offset, " ".join(line[:_LONGEST_HEADER].split()))
        if analysis := _OWN_LINE.match(line):
            records = self._start_view(offset, _ANALYSIS)
            if analysis["of_all"]:
                problem = "-analyze:summary does not say which jobs are held: run condor_q -hold or -nobatch"
                records.append(unparsed(offset, size, line, problem, self._listing.time(offset)[0]))
            return records
        if FAILURE.match(line):
            self._table["doubt"] = True
        elif totals := TOTALS_LINE.match(line):
            self._totals(totals)
        elif _kind(self._table.get("view")) and is_command(line):
            return self._end_table() + self._listing.close()
        return []

    def _start_view(self, offset: int, header: str) -> list[Record]:
        """A header with no title goes on with the listing above it, if that is of the same kind."""
        kind, markers = _kind(header), []
        if ("view" in self._table or "answered" in self._table) and kind != _kind(self._table.get("view")):
            markers = self._end_table() + self._listing.close()
        self._table["view"] = header
        if kind == _HISTORY:
            self._listing.abandon()
            return markers
        if "listing" not in self._state and "dated" in self._state:
            self._listing.open(offset, self._state["dated"])
        self._listing.time(offset)  # columns with no title or rows are an empty queue too
        self._listing.confirm()
        self._listing.restrict(kind)
        return markers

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
        return dict(_schedd_fields(self._table.get("schedd") or self._table.get("host", "")))

    def _end_table(self) -> list[Record]:
        """A table that could not be had, or gave no rows to read, must not pass for an empty queue."""
        table = dict(self._table)
        self._table.clear()
        has_only_totals = table.get("jobs") and not (table.get("view") or table.get("has_rows"))
        is_of_batches = _kind(table.get("view")) == TOTALS
        if (is_of_batches or (has_only_totals and "held" in table)) and "listing" in self._state:
            self._listing.describe({"snapshot.held": max(table.get("held", 0), table.get("held_in_rows", 0))})
            return self._listing.close(TOTALS)
        return self._listing.close(FAILED) if table.get("doubt") and not table.get("answered") else []


def recognise(sample: Sample) -> bool:
    lines_of_note = (line for line in content_lines(sample) if not _STARTS_AS_ROW.match(line))
    return any(TITLE.match(line) or _OWN_LINE.match(line) for line in islice(lines_of_note, NEAR_THE_TOP))
