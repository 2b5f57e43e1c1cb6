"""Saved `condor_q -nobatch` and `condor_q -hold` tables: one event for each row."""

import re
from functools import partial
from itertools import islice

from ..base import Context, Fields, Format, Record, Sample, State, TimeSource, present, unparsed
from ..listing import NEAR_THE_TOP, Listing, date_line
from ..text import lines
from ..times import Clock, latest_year, to_utc
from .jobs import summary
from .rows import CODED_HOLDS, HOLDS, NO_JOBS, STARTS_AS_ROW, STARTS_WITH_ID, read_row, view_of
from .stamps import STAMP, Stamps
from .terminal import FAILURE, TITLE, is_noise, telling_lines, unwrap

DATASET = "htcondor.queue"

_STAMP = re.compile(STAMP, re.ASCII)
_TOTALS = re.compile(r" *+(?:Total for [^:]{1,200}: )?\d++ jobs;|All queues are empty")
_ANALYSIS = re.compile(r"The Requirements expression for |\d++\.\d++: ++[A-Z]|(?:\S++: )?Analyzing matches for ")
_NO_JOB_ROWS = "this view of condor_q has no job rows to read: add -nobatch, and leave out -grid, -run and -analyze"


class TableParser:
    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._stamps = Stamps(context, state)
        self._listing = Listing(DATASET, context, state)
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
            if self._table.get("view") != NO_JOBS and STARTS_WITH_ID.match(line):
                row_start, row = start, [line]
            else:
                records += self._other_line(offset + start, end - start, line)
        if not final:
            return records, row_start if row else end
        if row:
            records.append(self._row(offset + row_start, end - row_start, row))
        view = self._table.get("view")
        self._end_table()
        if view in (HOLDS, CODED_HOLDS):  # more rows follow if it was an oversized line that ended the table
            self._table["view"] = view
        return records + self._listing.close(), end

    def _continues_reason(self, line: str) -> bool:
        if self._table.get("view") not in (HOLDS, CODED_HOLDS) or STARTS_AS_ROW.match(line):
            return False
        skipped = is_noise(line) or any(pattern.match(line) for pattern in (TITLE, FAILURE, _TOTALS))
        return not skipped and view_of(line) is None and date_line(line, self._context.zone) is None

    def _row(self, offset: int, size: int, pieces: list[str]) -> Record:
        taken_ms, source = self._listing.time(offset)
        try:
            job = read_row(self._table.get("view"), unwrap(pieces), partial(self._row_time, taken_ms, source))
        except ValueError as error:
            self._table["doubt"] = True
            return unparsed(offset, size, "\n".join(pieces), str(error), taken_ms)
        self._table["answered"] = True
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
            self._end_table()
            self._state["dated"] = time_ms
            return self._listing.announce(offset, time_ms)
        view = view_of(line)
        if view == NO_JOBS or (_ANALYSIS.match(line) and self._table.get("view") != NO_JOBS):
            self._table |= {"view": NO_JOBS, "doubt": True}
            return [unparsed(offset, size, line, _NO_JOB_ROWS, self._listing.time(offset)[0])]
        if view:
            self._table["view"] = view
            self._listing.time(offset)  # columns with no title or rows are an empty queue too
        elif FAILURE.match(line):
            self._table["doubt"] = True
        elif _TOTALS.match(line) and not self._table.get("doubt"):
            self._table["answered"] = True
        return []

    def _title(self, offset: int, size: int, title: re.Match[str]) -> list[Record]:
        self._end_table()
        if title["source"].lower() in ("schedd", "submitter"):
            self._table["host"] = title["name"].rpartition("@")[2][:255]
        time_ms, problems = self._state.get("dated"), []
        if " @ " in title.string:
            try:
                time_ms = self._title_time(title.string.rpartition(" @ ")[2].strip())
            except ValueError as error:
                problems.append(unparsed(offset, size, title.string, str(error)))
        return self._listing.open(offset, time_ms, self._owner()) + problems

    def _title_time(self, text: str) -> int:
        stamp = _STAMP.fullmatch(text)
        if not stamp:
            raise ValueError("the title's time is not of the form MM/DD/YY HH:MM:SS")
        return self._stamps.time(stamp)

    def _owner(self) -> Fields:
        return present({"job.submit_host": self._table.get("host")})

    def _end_table(self) -> None:
        """A table that could not be had, or not be read, must not pass for an empty queue."""
        if self._table.get("doubt") and not self._table.get("answered"):
            self._listing.abandon()
        self._table.clear()


def _recognise(sample: Sample) -> bool:
    lines_of_note = (line for line in telling_lines(sample) if not STARTS_AS_ROW.match(line))
    return any(TITLE.match(line) or view_of(line) for line in islice(lines_of_note, NEAR_THE_TOP))


FORMAT = Format(DATASET, (DATASET,), _recognise, TableParser, open_ended=True, listing=True)
