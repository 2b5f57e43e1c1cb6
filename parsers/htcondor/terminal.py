"""What surrounds HTCondor's output when it is saved from a terminal or by cron."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC

from ..base import Sample
from ..listing import date_line, sampled_lines
from ..text import is_prompt, without_blank_lines

TITLE = re.compile(r" *-- (?P<source>Schedd|Submitter|Jobads|Userlog): *(?P<name>\S*)", re.IGNORECASE)
FAILURE = re.compile(
    r" *+(?:-- (?:Failed to fetch|Parse error|Unsupported query)|Error: (?:Can't find|communication error))"
)
"""condor_q had no answer, which is not the same as an empty queue."""
_COMMAND = re.compile(r".{0,200}?[$#%>+] condor_(?:ce_)?(?:q|history)\b|==> .{1,4096} <==$")
ERROR_STACK = re.compile(r"[A-Z_]{2,20}:[0-9]{1,9}:")


def is_command(line: str) -> bool:
    """A prompt, or the title that `head` gives a file. A wrapped reason can start with a word that ends in % or >."""
    return is_prompt(line, "$#") or _COMMAND.match(line) is not None


def is_noise(line: str) -> bool:
    """A blank line, a shell prompt, or the dots that stand for a cut."""
    return line.strip() in ("", "...", "[...]", "\u2026") or is_command(line)


def unwrap(pieces: Iterable[str]) -> str:
    """Join the lines of a text that was wrapped, with a space at each break."""
    first, _, rest = "\n".join(pieces).partition("\n")
    rest = rest and without_blank_lines(rest)
    return first + f"\n{rest}".replace("\n ", " ").replace("\n", " ") if rest else first


def content_lines(sample: Sample) -> Iterator[str]:
    """The sampled lines less noise, dates and failed queries, of which a cron job may write any number."""
    for line in sampled_lines(sample):
        if not (FAILURE.match(line) or ERROR_STACK.match(line) or is_noise(line) or date_line(line, UTC)):
            yield line
