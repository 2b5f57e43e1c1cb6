"""What `bjobs`, `bhist` and `bacct` print: which kind of output it is, and where each long record ends."""

import re
from datetime import UTC
from itertools import islice

from ..base import Context, Record, Sample, State, unparsed
from ..listing import NEAR_THE_TOP, date_line, sampled_lines
from ..session import OutputKind, OutputKinds, SessionParser
from ..text import JSON_SYNTAX, decode, is_prompt, lines
from . import json_listing, table
from .answers import EMPTY_QUEUE, BjobsAnswers
from .job import JOB_ID
from .long_record import HEADER_START, read_record
from .stamps import STAMP, RecordTimes
from .wrapping import WrappedRecord, plain

_HEADER_LINE = re.compile(b"\n" + HEADER_START.pattern.encode())
# Only a line at the margin that has no stamp can start or end a record.
_MARGIN_LINE = re.compile(rf"\n(?!{STAMP}: )(\S.*)".encode())
_TELLING_LINE = re.compile(rf"\n(?=[^\n$#%>]{{0,9}}+.)(?!{STAMP}: )(\S.*)".encode())
"""Of short lines, only a prompt means anything. So a run of the others says no more than its first."""
_SEPARATOR = "-" * 78
_NO_JOB = re.compile(rf"No (?:[A-Za-z/]+ )?job(?:/event| array)? found|Job <{JOB_ID}> is not found")
_SUBMITTED = re.compile(rf"Job <{JOB_ID}> is submitted to ")
_OTHER_OUTPUT = re.compile(r"Accounting information about jobs that are:")
_SHORT_OUTPUT = re.compile(f"{table.OWN_LINE}|{json_listing.OWN_LINE}", re.ASCII)
_SAMPLE_BYTES = 2**16
_OF_BACCT = r"- |(?:Total|Average|Maximum|Minimum|Beginning|Scheduler) [\w ]+:"
"""The conditions above the jobs, and the summary below them."""
NOISE = "|".join((_NO_JOB.pattern, _SUBMITTED.pattern, _OF_BACCT, table.OWN_LINE, JSON_SYNTAX))


def recognise(sample: Sample) -> bool:
    if _HEADER_LINE.search(b"\n" + sample.head) or _HEADER_LINE.search(sample.tail):
        return True
    content = (line for line in sampled_lines(sample) if line and not (_NO_JOB.match(line) or date_line(line, UTC)))
    return any(map(_SHORT_OUTPUT.match, islice(content, NEAR_THE_TOP))) or _has_no_job(sample)


def _has_no_job(sample: Sample) -> bool:
    """Whether the file is LSF's answer when there is no record to print, and nothing else."""
    answered = False
    for _, _, line in lines(sample.head, final=len(sample.head) < _SAMPLE_BYTES):
        if _OTHER_OUTPUT.match(line):
            return True
        if _NO_JOB.match(line):
            answered = True
        elif line and not (_SUBMITTED.match(line) or is_prompt(line) or date_line(line, UTC)):
            return False
    return answered


class LongListingParser:
    """Parses the output of `bjobs -l`, `bhist -l` and `bacct -l`.

    An open record stays unused until its end is in sight, so the state holds only the snapshot.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self._answers = BjobsAnswers(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        whole = len(data) if final else data.rfind(b"\n") + 1
        records: list[Record] = []
        opened: int | None = None
        text, position, pattern = b"\n" + data[:whole], 0, _MARGIN_LINE
        while found := pattern.search(text, position):
            at, line = found.start(), decode(plain(found[1])).rstrip()
            position, pattern = found.end(), _MARGIN_LINE if _TELLING_LINE.match(text, at) else _TELLING_LINE
            is_header = HEADER_START.match(line)
            dated_ms = None if is_header else date_line(line, self._context.zone)
            if opened is not None:
                if not (is_header or dated_ms is not None or _ends_record(line)):
                    continue
                records.append(self._record(data[opened:at], offset + opened))
            opened = at if is_header else None
            if dated_ms is not None:
                records += self._answers.announce(offset + at, dated_ms)
            elif not is_header:
                self._answers.note(line, offset + at)
        if not final:
            return records, whole if opened is None else opened
        if opened is not None:
            records.append(self._record(data[opened:], offset + opened))
        return records + self._answers.close(), whole

    def _record(self, raw: bytes, offset: int) -> Record:
        stamps = RecordTimes(self._context, self._state.get("dated"))
        self._answers.other_text()
        try:
            job = read_record(raw, stamps)
            event = job.event()
        except ValueError as error:
            wrapped = WrappedRecord(raw)  # a password that is cut over two lines of the command would escape redaction
            text = (wrapped.header() + decode(wrapped.body)).rstrip()
            return unparsed(offset, len(raw), text, f"cannot read this LSF job: {error}")
        record = Record(offset, len(raw), decode(raw.partition(b"\n")[0]).rstrip(), stamps.latest_ms, [event])
        if job.source == "bjobs":
            self._answers.remember(event)
            snapshot = self._answers.row(offset, event)
            if record.time_ms is None:
                record.time_ms, record.time_source = snapshot
        return record


def _ends_record(line: str) -> bool:
    return line == _SEPARATOR or bool(EMPTY_QUEUE.match(line) or _OTHER_OUTPUT.match(line)) or is_prompt(line)


_KINDS = OutputKinds(
    {
        "long": OutputKind(LongListingParser, HEADER_START.pattern),
        "table": OutputKind(table.BjobsTableParser, table.OWN_LINE),
        "json": OutputKind(json_listing.BjobsJsonParser, json_listing.OWN_LINE, r"\{$"),
    },
    is_prompt,
)


def parser(context: Context, state: State) -> SessionParser:
    return SessionParser(_KINDS, "table" if context.columns else "long", context, state)
