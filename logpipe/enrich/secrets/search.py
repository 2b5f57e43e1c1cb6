"""Looks for every kind of secret in a text, and again in what the text says once its escapes are undone."""

import html
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from logpipe.enrich.secrets.commands import COMMANDS
from logpipe.enrich.secrets.keys import KEYS
from logpipe.enrich.secrets.names import NAMED
from logpipe.enrich.secrets.shapes import SHAPES
from logpipe.enrich.secrets.values import Span

_KINDS = (NAMED, *SHAPES, *KEYS, *COMMANDS)
_KIND_BY_HINT = [(hint, kind) for kind in _KINDS for hint in kind.hints]
_MAX_LAYERS = 8


class _Escaping(NamedTuple):
    """One way to write a character as several."""

    pattern: re.Pattern[str]
    meaning: Callable[[re.Match[str]], str]


def _after_backslash(escape: re.Match[str]) -> str:
    if code := escape["hex"] or escape["octal"]:
        return chr(int(code, 16 if escape["hex"] else 8))
    return {"n": "\n", "r": "\r", "t": "\t", "\n": ""}.get(escape[0][-1], escape[0][-1])


# In the order in which they are undone. A URL is mostly the innermost, and its `%26` must not end a value too early.
_ESCAPINGS = (
    _Escaping(
        re.compile(r"&(?:quot|apos|amp|lt|gt|#[0-9]{1,3}|#[xX][0-9A-Fa-f]{1,2});"), lambda each: html.unescape(each[0])
    ),
    _Escaping(
        re.compile(r"\\(?:(?:u00|x)(?P<hex>[0-7][0-9A-Fa-f])|(?P<octal>[01][0-7]{2})|\r?\n|[nrt]|\W)"), _after_backslash
    ),
    _Escaping(re.compile(r"%[0-7][0-9A-Fa-f]"), lambda each: chr(int(each[0][1:], 16))),
    _Escaping(re.compile("[\u2018\u2019\u201c\u201d]"), lambda each: "'" if each[0] < "\u201c" else '"'),
)

HINTS = (*dict.fromkeys(hint for hint, _ in _KIND_BY_HINT), "%", "&#", "&amp;", "&quot;", "&apos;", "&gt;")
"""Text that has none of these in its lower case, without backslashes and line continuations, has no secret."""
CODED_CHARACTERS = ("\\u00", "\\x", "\\0", "\\1")
"""Unless it has one of these, which can hide any hint."""


def find_secrets(text: str, layers: int = _MAX_LAYERS) -> list[Span]:
    """In any order, and some may overlap."""
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").lower().decode()  # of the same length
    kinds = dict.fromkeys([kind for hint, kind in _KIND_BY_HINT if hint in lower])
    spans = [span for kind in kinds for span in kind.find(text, lower)]
    escaping = next((each for each in _ESCAPINGS if each.pattern.search(text)), None)
    if escaping and layers and (inner := find_secrets(escaping.pattern.sub(escaping.meaning, text), layers - 1)):
        places = dict(_outer_places(sorted({place for span in inner for place in span}), text, escaping))
        spans += [(places[start], places[end]) for start, end in inner]
    return spans


def _outer_places(places: list[int], text: str, escaping: _Escaping) -> Iterator[tuple[int, int]]:
    """Each place in the unescaped text, with the same place in `text`."""
    escapes = escaping.pattern.finditer(text)
    escape, shift = next(escapes, None), 0
    for place in places:
        while escape and escape.start() < place + shift:
            shift += len(escape[0]) - len(escaping.meaning(escape))
            escape = next(escapes, None)
        yield place, place + shift
