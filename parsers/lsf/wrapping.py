"""Restores LSF's text: it removes what terminals and editors add, and undoes LSF's own wrapping.

A long listing is cut after column 79, even inside a word or a character.
"""

import re
from functools import cached_property
from itertools import pairwise

from ..text import MAX_PIECES, decode, without_colours
from .stamps import STAMP

_WIDTH = 79
_USUAL_INDENT = len("Tue Mar 10 09:00:00: ")
# Each repeat costs the pattern memory. The bound is ten times what a list of 40,000 hosts needs.
_CONTINUED = rb".*(?:\n {8}.*){0,200000}"
_HEADER = re.compile(_CONTINUED)
_STAMPED = re.compile(rb"\n(%s): (%s)" % (STAMP.encode(), _CONTINUED))
_INDENT = re.compile(rb"\n( +)[^ \n]")


def plain(raw: bytes) -> bytes:
    """Undo CRLF line ends, a terminal's colours, and the no-break spaces of text copied from a web page."""
    raw = without_colours(raw)
    if b"\r" in raw:
        raw = raw.replace(b"\r\n", b"\n").removesuffix(b"\r")
    return raw if raw.isascii() else raw.replace(b"\xc2\xa0", b" ")


def unpadded(text: bytes, sample_line: bytes) -> bytes:
    """Remove blanks that were added to every line. LSF ends `sample_line` without one, so it shows how many."""
    added = len(sample_line) - len(sample_line.rstrip(b" \t"))
    if not added:
        return text
    return b"\n".join(line[: max(len(line) - added, len(line.rstrip(b" \t")))] for line in text.split(b"\n"))


class WrappedRecord:
    """One record of a long listing, from which the header and the dated paragraphs can be read unwrapped."""

    def __init__(self, raw: bytes) -> None:
        text = plain(raw)
        if len(text) > MAX_PIECES:
            text = b"\n".join(text.split(b"\n", MAX_PIECES)[:MAX_PIECES])
        header_lines = _header(text).split(b"\n")
        text = unpadded(text, sample_line=next(line for line in reversed(header_lines) if not line.isspace()))
        self._header = _header(text)
        self.body = text[len(self._header) :]
        self._stamped: list[tuple[bytes, bytes]] = _STAMPED.findall(self.body)
        self._paragraphs = b"\n".join([self._header, *(text for _, text in self._stamped)])
        self.indent = self._find_indent()

    def header(self) -> str:
        return self.join(self._header.split(b"\n"))

    def stamped(self) -> list[tuple[str, str]]:
        """Each paragraph's stamp, and its text with no blanks: a cut can lose any, and no value there has one."""
        return [(stamp.decode(), decode(text.translate(None, b" \n"))) for stamp, text in self._stamped]

    def join(self, lines: list[bytes]) -> str:
        """Make one text of a line and its continuations."""
        pieces = [lines[0]]
        for above, line in pairwise(lines):
            piece = line[self.indent :]
            if len(above) < _WIDTH and self._lost_blanks(above, piece):
                pieces.append(b" " * (_WIDTH - len(above)))
            pieces.append(piece)
        return decode(b"".join(pieces))

    def _find_indent(self) -> int:
        """The width of `STAMP: `, unless the continuations show another. Each may start with blanks of its own."""
        prefix = len(self._stamped[0][0]) + 2 if self._stamped else _USUAL_INDENT
        least = min(map(len, _INDENT.findall(self._paragraphs)), default=prefix)
        return prefix if prefix <= least <= prefix + 2 else least

    def _lost_blanks(self, line: bytes, following: bytes) -> bool:
        """Whether an editor stripped this short line. One that was shortened by hand must not get blanks mid-word."""
        missing = _WIDTH - len(line)
        if missing == 1:
            return True
        between_words = line.endswith(b";") or following.startswith((b" ", b"#"))
        return (missing == 2 or between_words) and self._has_full_continuation

    @cached_property
    def _has_full_continuation(self) -> bool:
        """Without one, the record was indented anew or cut at another column, and a line's length says nothing."""
        return any(len(line) == _WIDTH and line.startswith(b" ") for line in self._paragraphs.split(b"\n"))


def _header(text: bytes) -> bytes:
    match = _HEADER.match(text)
    assert match  # the pattern also matches nothing
    return match[0]
