"""Makes any text fit to show: no secret, no invisible character, and a bounded length."""

import re
from functools import lru_cache

from logpipe.enrich.redaction import redact
from logpipe.web.limits import NAME_LENGTH, TEXT_LENGTH

_LAYOUT = re.compile(r"[ \t\r\n]+")


@lru_cache(maxsize=256)  # a page repeats a few names and words thousands of times
def shown(text: str, length: int = TEXT_LENGTH) -> str:
    """Characters that steer the direction of text, or that have no glyph, are spelt out as in Python."""
    text = _cut(_LAYOUT.sub(" ", redact(text)), length)
    if text.isprintable():
        return text
    return _cut("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text), length)


def name(text: str) -> str:
    return shown(text, NAME_LENGTH)


def listed(parts: list[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _cut(text: str, length: int) -> str:
    """The middle goes, since an error ends with its cause and a path with its file."""
    kept = (length - 3) // 2
    return text if len(text) <= length else f"{text[:kept]} … {text[-kept:]}"
