"""Lines, text and numbers, read the same way by every format."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

_LONG = 2**63
_COLOUR = re.compile(rb"\x1b\[[0-9;]*+[mK]")
_SHORT_RUN = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]{1,256}")
"""Normalising takes quadratic time in a run of accents, so it is done in pieces."""
_PROMPT = re.compile(
    r"(?:\([^()]{1,80}\) )?"  # an active environment
    r"(?:\[[^\]]{1,200}\] ?|[\w.-]{1,80}@\S{1,200}(?: \S{1,200})? ?|\w{0,8}sh-[0-9.]{1,8} "
    r"|[A-Za-z~/][\w.:~/-]{0,200}|)"
    r"(?P<sign>[$#%>])(?: |$)"
)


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


def lines(data: bytes, final: bool) -> Iterator[tuple[int, int, str]]:
    """The start, end and text of each line, without trailing white space. An unended line comes only when `final`."""
    is_plain = data.isascii() and b"\0" not in data and b"\x1b" not in data  # then `decode` has nothing to do
    pieces: list[Any] = data.decode().split("\n") if is_plain else data.split(b"\n")
    sizes = [len(piece) + 1 for piece in pieces]
    sizes[-1] -= 1
    if not (final and sizes[-1]):
        pieces.pop()
    texts = map(str.rstrip, pieces if is_plain else map(decode, pieces))
    return zip(accumulate(sizes, initial=0), accumulate(sizes), texts, strict=False)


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
