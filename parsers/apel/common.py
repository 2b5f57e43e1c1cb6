"""What blah and batch files share: a record on each line, the text around the records, and job ids."""

import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable
from hashlib import blake2b

from ..base import Context, Fields, Record, Sample, State
from ..text import decode, is_prompt, lines
from .rules import OTHER_MONTHS, RULES_VERSION
from .verdict import NOT_UTF8, as_text, judged

_CONDOR_ID = re.compile(r"[^#]*+#([0-9]+\.[0-9]+)#[0-9]+$|([0-9]+\.[0-9]+)_")
_QUEUED = re.compile(r"[^#]*+#[0-9]+\.[0-9]+#([0-9]{10})")
_DATABASE_SECTION = "[db]"
_TITLE_LINES = 5


class LineParser(ABC):
    """The base of parsers whose files have one record on each line."""

    dataset: str

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records = []
        used = 0
        state, dataset, is_paste = self._state, self.dataset, self._context.is_paste
        for start, used, text in lines(data, final):
            raw = as_text(data[start:used].rstrip() + b"\n" if is_paste else data[start:used])
            if not state and raw and (skipped := offset + start):  # APEL keeps a byte order mark, and a hole's NULs
                raw = ("\ufeff" if skipped == len(BOM_UTF8) else "\0" * min(skipped, 100)) + raw
            state["begun"] = True
            if not (line := text.lstrip()):
                continue
            record = None if line[0] == "#" else self.read(line, offset + start, used - start)
            if record and record.time_ms is None:  # its key may wait in the stored state, where nothing redacts it
                record.key = blake2b(line.encode(), digest_size=16).hexdigest()
            event = record.events[0] if record and record.events[0]["event.dataset"] == dataset else None
            verdict = NOT_UTF8 if raw is None else self.judge(raw, line, event)
            if event and not verdict:  # nearly every line
                event["apel.rules_version"] = RULES_VERSION
            else:
                record = judged(record, dataset, (offset + start, used - start, line), verdict)
            if record:
                if record.time_ms is not None:
                    state["dated"] = True
                elif event and "dated" not in state:  # it may get the file's mtime, which can be any month
                    event.setdefault("apel.reach", OTHER_MONTHS)
                records.append(record)
        return records, used

    @abstractmethod
    def read(self, line: str, offset: int, size: int) -> Record | None:
        """Return None for a line that the format ignores."""

    @abstractmethod
    def judge(self, raw: str, line: str, event: Fields | None) -> Fields:
        """Add what APEL makes of the line to its event. If it has none, return the fields of what APEL loads."""


def sample_lines(sample: Sample) -> list[str]:
    """The lines at both ends of a file, less comments and prompts."""
    text = sample.head if sample.tail == sample.head else sample.head + b"\n" + sample.tail
    return [
        line for line in map(str.strip, decode(text).split("\n")) if line and line[0] != "#" and not is_prompt(line)
    ]


def mostly_records(found: list[str], is_record: Callable[[str], object]) -> bool:
    """Tell a file of records from a script, a manual or APEL's own configuration that quotes one."""
    records = sum(1 for line in found if is_record(line))
    return records > 0 and len(found) - records <= records + _TITLE_LINES and _DATABASE_SECTION not in found


def condor_id(job_id: str) -> str | None:
    """The `cluster.proc` of `schedd#12.0#1773100000` or `12.0_host`."""
    match = _CONDOR_ID.match(job_id)
    return match[1] or match[2] if match else None


def queued_at(job_id: str) -> int | None:
    """The time in an HTCondor GlobalJobId. No other job ever gets such an id."""
    match = _QUEUED.fullmatch(job_id)
    return int(match[1]) if match else None
