"""What blah and batch files share: a record on each line, the text around the records, and job ids."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from hashlib import blake2b

from ..base import Record, Sample
from ..text import decode, is_prompt, lines

_CONDOR_ID = re.compile(r"[^#]*+#([0-9]+\.[0-9]+)#[0-9]+$|([0-9]+\.[0-9]+)_")
_DATABASE_SECTION = "[db]"
_TITLE_LINES = 5


class LineParser(ABC):
    """The base of parsers whose files have one record on each line."""

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records = []
        used = 0
        for start, used, text in lines(data, final):
            line = text.lstrip()
            if line and line[0] != "#" and (record := self.read(line, offset + start, used - start)):
                if record.time_ms is None:  # its key may wait in the stored state, where nothing redacts it
                    record.key = blake2b(line.encode(), digest_size=16).hexdigest()
                records.append(record)
        return records, used

    @abstractmethod
    def read(self, line: str, offset: int, size: int) -> Record | None:
        """Return None for a line that the format ignores."""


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
