"""What the full-text index holds for a document. This is part of the stored format.

A document is indexed as one run of terms with spaces between them:

- the words of each value of `WORD_FIELDS`, with `GAP` after each value, so that no phrase reaches into the next;
- a tag for each value of `TAGGED_FIELDS`, which finds that exact value.

No word starts as a gap or a tag does. SQLite's own tokenizer only has to cut at the spaces.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from operator import call

from logpipe.parsers.base import Fields
from logpipe.schema import FIELDS
from logpipe.stores import words
from logpipe.stores.query import has_whole_value
from logpipe.stores.words import WORD_FIELDS

GAP = "|"
"""Every document ends in one, so it also stands for all documents."""

TOKENIZER = "ascii tokenchars '_.:'',;|='"

TAGGED_FIELDS = {"event.action": "a", "job.id": "j", "log.file.fingerprint": "f", "hold.signature": "h"}
TAGGED_LENGTH = 64
"""A tag holds this many characters of its value."""

HOLD_FIELD = "hold.signature"
HOLD_TAG = "=hold"
"""Marks a document that has `HOLD_FIELD`."""

_KEPT = re.compile(r"[\w.:',;]", re.ASCII)
_FOLD = bytes(ord(chr(code).lower() if _KEPT.match(chr(code)) else " ") for code in range(256))
_SOLID = bytes(ord(" " if code == ord(" ") else "x") for code in range(256))
_OVERLONG = b"x" * (words.MAX_WORD_LENGTH + 1)
_LOOSE_MARK = re.compile(rb"[.:',;](?!(?<=[a-z][.:'])[a-z]|(?<=[0-9][.',;])[0-9])")
_BARE_UNDERSCORES = re.compile(rb"_(?<![^ ]_)_*+(?![^ ])")
_SPACED_GAP = f" {GAP} "

_MAX_REMEMBERED = 4096
_MAX_REMEMBERED_LENGTH = 300


class _TermCache(dict[object, str]):
    """The terms of short values, most of which come again and again. Unlike `lru_cache`, it keeps no long one."""

    def __init__(self, make: Callable[[str], str]) -> None:
        self._make = make

    def __missing__(self, value: object) -> str:
        if not isinstance(value, str):
            return ""
        terms = self._make(value)
        if len(value) <= _MAX_REMEMBERED_LENGTH:
            if len(self) >= _MAX_REMEMBERED:
                self.clear()
            self[value] = terms
        return terms


def of_document(document: Fields) -> str:
    names, makers = _recipe(tuple(document))
    try:
        return "".join(map(call, makers, map(document.__getitem__, names))) + _SPACED_GAP
    except TypeError:  # a list where the schema has none
        tags = (_TAGS[name][value] for name in _TAGS if isinstance(value := document.get(name), str))
        return "".join((_words_of_any(word_values(document)), *tags, _SPACED_GAP))


@lru_cache(maxsize=256)
def _recipe(names: tuple[str, ...]) -> tuple[list[str], list[Callable[[object], str]]]:
    """For the documents that have these fields: those that give terms, and how each gives them."""
    worded = [name for name in names if name in WORD_FIELDS]
    tagged = [name for name in _TAGS if name in names]
    makers = [_words_of_any if name == "message" or FIELDS[name].many else _WORDS.__getitem__ for name in worded]
    return worded + tagged, makers + [_TAGS[name].__getitem__ for name in tagged]


def _words_of_any(value: object) -> str:
    """A message is not remembered: few come again, and they would push out the values that do."""
    if isinstance(value, str):
        return _words(value)
    return "".join([_WORDS[item] for item in value if isinstance(item, str)]) if isinstance(value, list) else ""


def word_values(document: Fields) -> list[str]:
    """The values of `WORD_FIELDS`, with lists taken apart."""
    values = (value for name, value in document.items() if name in WORD_FIELDS)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]


def tag(field: str, value: str) -> str:
    return f"={TAGGED_FIELDS[field]}{value[:TAGGED_LENGTH].encode().hex()}"


def _tags(field: str, value: str) -> str:
    mark = HOLD_TAG if field == HOLD_FIELD and has_whole_value(value) else ""
    return f"{tag(field, value)} {mark} "


def _words(value: str) -> str:
    if value.isascii():
        # The same words as `words.split` finds, several times as fast: blank all that is no part of one.
        text = _LOOSE_MARK.sub(b" ", value.encode().translate(_FOLD))
        if len(text) <= words.MAX_WORD_LENGTH or _OVERLONG not in text.translate(_SOLID):
            return _BARE_UNDERSCORES.sub(b" ", text).decode() + _SPACED_GAP
    return " ".join(words.split(value)) + _SPACED_GAP


_WORDS = _TermCache(_words)
_TAGS = {field: _TermCache(partial(_tags, field)) for field in TAGGED_FIELDS}
