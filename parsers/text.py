"""Reads lines, numbers and the extent of JSON values, in the same way for every format."""

import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, chain
from typing import Any

Line = tuple[int, int, str]
"""Its start, its end and its text."""

MAX_PIECES = 500_000
"""No record is split into more words, cells or lines than this, since each is an object in memory."""

_LONG = 2**63
_STRETCH_BYTES = 2**16
"""Lines are split this many bytes at a time, since a short one takes twenty times its size as an object."""
_COLOUR = re.compile(rb"\x1b\[[0-9;]*+[mK]")
_SHORT_RUN = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]{1,256}")
"""Normalising takes quadratic time in a run of accents, so it is done in pieces."""
_PROMPT = re.compile(
    r"(?:\([^()]{1,80}\) )?"  # an active environment
    r"(?:\[[^\]]{1,200}\] ?|[\w.-]{1,80}@\S{1,200}(?: \S{1,200})? ?|\w{0,8}sh-[0-9.]{1,8} "
    r"|[A-Za-z~/][\w.:~/-]{0,200}|)"
    r"(?P<sign>[$#%>])(?: |$)"
)

JSON_SYNTAX = r'["{}\[\],]'
"""How the lines start that surround the jobs in a listing in JSON."""

MAX_NESTING = 64
"""Lists and objects within one job, itself included. HTCondor and Slurm need fewer than ten."""

# A string ends with its line at the latest, so that one lost quote does not turn the rest of the file inside out.
_UP_TO_BRACKETS = re.compile(rb'(?>[^"{}\[\]]++|"(?>[^"\\\n]++|\\.?)*+"?)*+(?:([{\[]++)|([}\]]++))')


def decode(raw: bytes) -> str:
    """Give the same text for bytes as typed, as macOS stores them and as copied from a web page."""
    text = without_colours(raw).decode("utf-8", "replace")
    if not text.isascii():
        text = (
            _SHORT_RUN.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)
            .replace("\u00a0", " ")
            .replace("\ufeff", "")
        )
    return text.replace("\0", "")


def without_colours(raw: bytes) -> bytes:
    """A terminal, a console appender or `grep --color` leaves colour codes in saved text."""
    return _COLOUR.sub(b"", raw) if b"\x1b" in raw else raw


def is_prompt(line: str, signs: str = "$#%>") -> bool:
    """Whether `line` starts with a shell's prompt that ends in one of `signs`."""
    match = _PROMPT.match(line)
    return match is not None and match["sign"] in signs


def lines(data: bytes, final: bool, is_filler: Callable[[str], object] | None = None) -> Iterator[Line]:
    """Each line, without trailing white space. An unended line comes only when `final`.

    Thousands of lines in a row that all pass `is_filler` may come as one, with line feeds in its text. A job's output
    in a log then costs little more than one long line does.
    """
    return chain.from_iterable(_stretches(data, len(data) if final else data.rfind(b"\n") + 1, is_filler))


def _stretches(data: bytes, whole: int, is_filler: Callable[[str], object] | None) -> Iterator[Iterator[Line]]:
    end = 0
    while (start := end) < whole:
        end = data.find(b"\n", start + _STRETCH_BYTES) + 1 or whole
        raw = data[start:end].removesuffix(b"\n")
        is_plain = raw.isascii() and b"\0" not in raw and b"\x1b" not in raw  # then `decode` has nothing to do
        pieces: list[Any] = raw.decode().split("\n") if is_plain else raw.split(b"\n")
        texts = list(map(str.rstrip, pieces if is_plain else map(cache(decode), pieces)))
        if is_filler and end < whole and is_filler(texts[0]) and all(map(is_filler, set(texts))):
            yield iter([(start, end, "\n".join(texts))])
        else:
            bounds = list(accumulate([len(piece) + 1 for piece in pieces], initial=start))
            bounds[-1] = end
            yield zip(bounds, bounds[1:], texts, strict=False)


def without_blank_lines(text: str) -> str:
    while "\n\n" in text:
        text = text.replace("\n\n", "\n")
    return text.strip("\n")


def storable(number: int) -> int:
    """Return `number`, or raise ValueError if it is beyond a store's 64 bits."""
    if not -_LONG <= number < _LONG:
        raise ValueError("a number is too large")
    return number


def finite(text: str) -> float:
    """As `float`, but infinity and NaN, which no store takes, raise ValueError."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]!r} is not a finite number")
    return number


def scan_json(data: bytes, start: int, limit: int = sys.maxsize) -> tuple[int | None, int]:
    """Find the end of the JSON object or list at `start` without parsing it, and say how deeply it nests.

    The end is None if it lies beyond `data` or `limit`.
    """
    position, depth, deepest = start + 1, 1, 1
    while match := _UP_TO_BRACKETS.match(data, position, limit):
        position = match.end()
        if match[2]:
            depth -= len(match[2])
            if depth <= 0:
                return position + depth, deepest
        elif data[match.start(1) - 1] == ord("\n") and not match[0][: -len(match[1])].rstrip().endswith(b":"):
            return match.start(1), deepest  # nested values are indented, so this object was cut off by the next
        else:
            depth += len(match[1])
            deepest = max(deepest, depth)
    return None, deepest
