"""What the full-text index holds for a document. This is part of the stored format.

A document is indexed as one run of terms with spaces between them:

- the words of each value of `WORD_FIELDS`, with `GAP` after each value, so that no phrase reaches into the next;
- a tag for each value of `TAGGED_FIELDS`, which finds that exact value.

No word starts as a gap or a tag does. SQLite's own tokenizer only has to cut at the spaces.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import repeat

from logpipe.parsers.base import Fields
from logpipe.stores import words
from logpipe.stores.embedded.blocks import TIME, Column
from logpipe.stores.query import has_whole_value
from logpipe.stores.words import WORD_FIELDS

GAP = "|"
"""Every document ends in one, so it also stands for all documents."""
ALL_DOCUMENTS = f'"{GAP}"'

TOKENIZER = "ascii tokenchars '_.:'',;|='"

TAGGED_FIELDS = {"event.action": "a", "job.id": "j", "log.file.fingerprint": "f", "hold.signature": "h"}
TAGGED_LENGTH = 64
"""A tag holds this many characters of its value."""

HOLD_FIELD = "hold.signature"
HOLD_TAG = "=hold"
"""Marks a document that has `HOLD_FIELD`."""

_JOINT = "\xff"
_KEPT = re.compile(rf"[\w.:',;{_JOINT}]", re.ASCII)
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

    def __init__(self, make: Callable[[object], str]) -> None:
        self._make = make

    def of_each(self, values: list[object]) -> list[str]:
        return list(map(self.__getitem__, values))

    def __missing__(self, value: object) -> str:
        terms = self._make(value)
        if len(str(value)) <= _MAX_REMEMBERED_LENGTH:
            if len(self) >= _MAX_REMEMBERED:
                self.clear()
            self[value] = terms
        return terms


def of_columns(columns: dict[str, Column]) -> list[str]:
    """The terms of each document."""
    parts = [
        column.spread(_words_of_messages(column.values) if name == "message" else _WORDS.of_each(column.values))
        for name, column in columns.items()
        if name in WORD_FIELDS
    ]
    parts += [
        columns[name].spread(tags.of_each(columns[name].values)) for name, tags in _TAGS.items() if name in columns
    ]
    return list(map("".join, zip(*parts, repeat(_SPACED_GAP, len(columns[TIME].values)), strict=True)))


def _words_of_messages(messages: list[object]) -> list[str]:
    """They are not remembered, since few come again. Those in ASCII are split all at once, which is faster."""
    plain = [message if isinstance(message, str) and message.isascii() else "" for message in messages]
    if (text := _ascii_words(f" {_JOINT} ".join(plain))) is None:
        return list(map(_words_of_any, messages))
    each = zip(text.split(_JOINT), plain, messages, strict=True)
    return [found + _SPACED_GAP if is_plain else _words_of_any(message) for found, is_plain, message in each]


def _words_of_any(value: object) -> str:
    if isinstance(value, str):
        return _words(value)
    return "".join(map(_WORDS.__getitem__, value)) if isinstance(value, tuple) else ""


def word_values(document: Fields) -> list[str]:
    """The values of `WORD_FIELDS`, with lists taken apart."""
    values = (value for name, value in document.items() if name in WORD_FIELDS)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]


def tag(field: str, value: str) -> str:
    return f"={TAGGED_FIELDS[field]}{value[:TAGGED_LENGTH].encode().hex()}"


def _tags(field: str, value: object) -> str:
    if not isinstance(value, str):
        return ""
    mark = HOLD_TAG if field == HOLD_FIELD and has_whole_value(value) else ""
    return f"{tag(field, value)} {mark} "


def _words(value: str) -> str:
    found = _ascii_words(value) if value.isascii() else None
    return (" ".join(words.split(value)) if found is None else found) + _SPACED_GAP


def _ascii_words(value: str) -> str | None:
    """What `words.split` finds, several times as fast: blank all that is no part of a word. None if one is too long."""
    text = _LOOSE_MARK.sub(b" ", value.encode("latin-1").translate(_FOLD))
    if len(text) > words.MAX_WORD_LENGTH and _OVERLONG in text.translate(_SOLID):
        return None
    return _BARE_UNDERSCORES.sub(b" ", text).decode("latin-1")


_WORDS = _TermCache(_words_of_any)
_TAGS = {field: _TermCache(partial(_tags, field)) for field in TAGGED_FIELDS}
