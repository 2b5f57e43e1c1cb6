"""Finds the job reports in an output file, among any amount of the job's own output."""

import re
from hashlib import sha256

from ..base import Context, Record, Sample, State, unparsed
from ..text import decode
from .job import JOB_ID
from .report_text import OUTCOME, SCRIPT_END, SCRIPT_START, is_notice, read_report
from .stamps import RecordTimes
from .wrapping import plain, unpadded

MAX_REPORT_BYTES = 4 * 2**20
"""A report with no closing line is cut here."""

_SENDER = b"Sender: "
_OPENING = re.compile(rf"Sender: (?:LSF|OpenLava) System <[^<\n]{{0,300}}\nSubject: Job {JOB_ID}: <".encode())
_LONGEST_OPENING = 400
_LANDMARK = re.compile(
    _OPENING.pattern
    + rf"|\n(?:(?P<script>{SCRIPT_START})|(?P<outcome>{SCRIPT_END}(?={OUTCOME}))".encode()
    + rb"|(?P<closing>The output \(if any\) (?:follows:|is above this job summary\.)))"
)


def recognise(sample: Sample) -> bool:
    return any(_SENDER in end and _OPENING.search(end) for end in (sample.head, sample.tail))


class ReportParser:
    """Parses job reports. It keeps no state: it skips a job's own output, and waits until a report is whole."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        while (sender := data.find(_SENDER, used)) >= 0 and (opening := _OPENING.search(data, sender)):
            start = opening.start()
            end = _report_end(data, opening, final)
            if end is None:
                return records, start
            records += self._records(data[start:end], offset + start)
            used = end
        return records, len(data) if final else _possible_opening(data, used)

    def _records(self, raw: bytes, offset: int) -> list[Record]:
        cleaned = plain(raw)
        text = decode(unpadded(cleaned, sample_line=cleaned.partition(b"\n")[0]))
        # All reports from one host have the same first line; the subject has the job id.
        key = "\n".join(text.split("\n", 2)[:2])
        if is_notice(key):
            return []
        stamps = RecordTimes(self._context)
        try:
            event = read_report(text, stamps).event()
        except ValueError as error:
            # Without a closing line, the rest may be the job's own output, which is never stored.
            kept = text if text.endswith(("follows:", "job summary.")) else key
            record = unparsed(offset, len(raw), kept, f"cannot read this LSF job report: {error}")
            record.key = sha256(key.encode()).hexdigest()  # it may wait in the state, and a name can hold a secret
            return [record]
        if stamps.latest_ms is None:
            return [Record(offset, len(raw), key, self._context.mtime_ms, [event], "mtime")]
        return [Record(offset, len(raw), key, stamps.latest_ms, [event])]


def _possible_opening(data: bytes, used: int) -> int:
    """Where the bytes start that more data could turn into a report's opening."""
    sender = data.find(_SENDER, max(used, len(data) - _LONGEST_OPENING))
    if sender >= 0:
        return sender
    near_end = range(max(used, len(data) - len(_SENDER)), len(data))
    return next((at for at in near_end if _SENDER.startswith(data[at:])), len(data))


def _report_end(data: bytes, opening: re.Match[bytes], final: bool) -> int | None:
    """After the closing line or, failing that, at the next report. None if that depends on data yet to come.

    A script may quote both. They count there only if the script has no end of its own: a later report's script
    starts first, or the data runs out.
    """
    limit = opening.start() + MAX_REPORT_BYTES
    in_script = next_report_seen = False
    quoted_end: int | None = None
    for mark in _LANDMARK.finditer(data, opening.end(), limit):
        if mark["script"]:
            if next_report_seen:
                return quoted_end
            in_script = True
        elif mark["outcome"]:
            in_script, next_report_seen, quoted_end = False, False, None
        else:
            end = mark.end() if mark["closing"] else mark.start()
            if not in_script:
                return end
            quoted_end = quoted_end or end
            next_report_seen = next_report_seen or not mark["closing"]
    if len(data) >= limit:
        return quoted_end or limit - _LONGEST_OPENING  # another report may open across the limit
    return (quoted_end or len(data)) if final else None
