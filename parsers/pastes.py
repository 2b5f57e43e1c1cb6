"""Output as people pass it on: behind a margin that all its lines share, or in a Markdown fence with prose around it.

What was added is turned into blanks at the end of its line. A parser then sees clean lines, at the file's own offsets.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from os.path import commonprefix
from typing import NamedTuple

_MARGIN = re.compile(rb"(?:[ \t>]|\xc2\xa0){0,200}")
_QUOTE = re.compile(r".*> ?|")
_FENCE = re.compile(rb"^[ \t>]{0,200}+(?:`{3,}+|~{3,}+) ?[\w+.#-]{0,30}+[ \t\r]*+$", re.MULTILINE)
_SYSLOG = re.compile(
    rb"(?:[A-Z][a-z]{2} [ \d]?\d |(?:[A-Z][a-z]{2} )?\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d(?:\.\d{1,9})?"
    rb"(?:Z|[+-]\d\d:?\d\d| [A-Z]{3,5}(?= \S++ \S+:))? [\w.:-]{1,255}+ [\w./@-]{1,100}+(?:\[\d{1,10}\])?:(?: |(?=\r?$))"
)
_JOURNAL_NOTE = re.compile(rb"-- (?:Logs begin|Journal begins|Boot|Reboot)\b.* --\r?$")


class Paste(NamedTuple):
    """Says what was added to a file's text. It is stored in checkpoints, in the order of its fields."""

    margin: str = ""
    """The indent or the quotation marks."""
    has_syslog_prefix: bool = False
    has_fences: bool = False
    has_prose: bool = False
    """What stands outside the fences is not output."""

    def undo(self, data: bytes, in_fence: bool = False) -> bytes:
        """The same lines without what was added, each as long as before."""
        margin, clean = self.margin.encode(), BytesIO()
        for line in BytesIO(data):
            text = line.rstrip(b"\r\n")
            is_fence = self.has_fences and _FENCE.match(text) is not None
            in_fence ^= is_fence
            if is_fence or (self.has_prose and not in_fence) or margin.startswith(text.rstrip()):
                rest = b""
            else:
                rest = text.removeprefix(margin)
                if self.has_syslog_prefix and (prefix := _SYSLOG.match(rest) or _JOURNAL_NOTE.match(rest)):
                    rest = rest[prefix.end() :]
            clean.write(rest.ljust(len(text)) + line[len(text) :])
        return clean.getvalue()


NO_PASTE = Paste()


def count_fences(data: bytes) -> int:
    return len(_FENCE.findall(data)) if b"```" in data or b"~~~" in data else 0


def possible_pastes(head: bytes, fenced: Paste) -> Iterator[Paste]:
    """The margins that a file with this beginning may have besides its fences, from the narrowest to the widest."""
    text = fenced.undo(head) if fenced.has_fences else head
    whole = text[: text.rfind(b"\n")] if b"\n" in text.strip() else text
    lines = [line for line in whole.split(b"\n") if line.strip(b"> \t\r")]
    margin: bytes = _MARGIN.findall(commonprefix(lines) or b"", 0, 400)[0]  # noqa: RUF071 - these are no paths
    if quote := _QUOTE.findall(margin.decode())[0]:
        yield fenced._replace(margin=quote)
    if margin.decode() != quote:
        yield fenced._replace(margin=margin.decode())
    if lines and all(_SYSLOG.match(line, len(margin)) or _JOURNAL_NOTE.match(line, len(margin)) for line in lines):
        yield fenced._replace(margin=margin.decode(), has_syslog_prefix=True)
