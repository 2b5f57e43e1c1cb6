"""Words, as the `standard` analyzer of a search server finds them: Unicode's word boundaries (UAX #29), in lower case.

ASCII is split exactly alike. Other characters are classed by what `unicodedata` knows, which has no word-break
property, so rare ones may differ. The embedded store keeps these words on disk: a change needs a new format version.
"""

import re
import unicodedata
from collections.abc import Iterator

from logpipe.schema import FIELDS

_NOT_WORDS = {"event.id", "event.time_source", "log.file.fingerprint", "log.file.path", "hold.signature"}

WORD_FIELDS = frozenset(name for name, field in FIELDS.items() if field.type in ("text", "keyword")) - _NOT_WORDS
"""What a term with no field searches. Hashes hold no words, and a folder's name would match all that is in it."""

MAX_WORD_LENGTH = 255
"""A longer word is cut into pieces."""

# Text is first spelt in these kinds of character, one for one. The first kind that lists a character has it.
_LISTED_KINDS = {
    ":": ":\u00b7\u0387\u05f4\u2027\ufe13\ufe55\uff1a",  # joins letters
    ",": ",;\u037e\u0589\u060c\u060d\u066c\u07f8\u2044\ufe10\ufe14\ufe50\ufe54\uff0c\uff1b",  # joins digits
    ".": ".'\u2018\u2019\u2024\ufe52\uff07\uff0e",  # joins either
    "_": "_\u202f\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f",  # joins anything
    " ": "\u200b",
    "z": "\u200d",  # joins emoji
    "v": "\ufe0f",  # shows a symbol as an emoji
    "x": "\uff9e\uff9f\U0001f3fb-\U0001f3ff",  # belongs to the character before it, as accents do
    "k": "\u3031-\u3035\u309b\u309c\u30a0-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9d",  # katakana
    "i": "\u2e80-\u2fd5\u3007\u3021-\u3029\u3041-\u3096\u309d-\u309f\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufad9"
    "\U00020000-\U0002fa1d",  # Han and hiragana: each is a word
    "f": "\U0001f1e6-\U0001f1ff",  # half of a flag
    "a": "\u02c2-\u02c5\u02d2-\u02d7\u02de\u02df\u02ed\u02ef-\u02ff\u05f3\u24b6-\u24e9",  # symbols that are letters
    "e": "\u00a9\u00ae\u203c\u2049\u2122\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u23cf\u23e9-\u23f3\u23f8-\u23fa"
    "\u25aa\u25ab\u25b6\u25c0\u25fb-\u25fe\u2600-\u2605\u2607-\u2612\u2614-\u2685\u2690-\u2705\u2708-\u2712\u2714"
    "\u2716\u271d\u2721\u2728\u2733\u2734\u2744\u2747\u274c\u274e\u2753-\u2755\u2757\u2763-\u2767\u2795-\u2797\u27a1"
    "\u27b0\u27bf\u2934\u2935\u2b05-\u2b07\u2b1b\u2b1c\u2b50\u2b55\U0001f000-\U0001f0ff\U0001f300-\U0001f53d"
    "\U0001f546-\U0001f64f\U0001f680-\U0001f6ff\U0001f7d5-\U0001f7ff\U0001f90c-\U0001faff"
    "\U0001f18e\U0001f191-\U0001f19a",  # emoji
}
_LISTED = [(kind, re.compile(f"[{characters}]")) for kind, characters in _LISTED_KINDS.items()]
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Myanmar, Khmer

# The other kinds: a letter, 0 digit, t letter of an unspaced script, u accent of one, x any other accent.
_WORD = re.compile(
    r"""
    (?=[a0k_])
    (?> _ [_xzuv]*+                                         # runs that more can follow: underscores,
      | a [axzuv]*+ (?: [.:] [xzuv]*+ (?=a) )? (?!k)        # letters,
      | 0 [0xzuv]*+ (?: [.,] [xzuv]*+ (?=0) )? (?!k)        # digits
      | k [kxzuv]*+ (?![a0])                                # or katakana,
    )*+
    (?: [a0] [a0xzuv]*+ | k [kxzuv]*+ )?                    # which only an underscore joins to the others
    | [tu] [txzuv]*+
    | i [xzuv]*+
    | f [xzuv]*+ f [xzuv]*+
    | z? e [xzu]*+ v? (?> (?: z++ | (?<=z) ) e [xzu]*+ v? )*+
    """,
    re.VERBOSE,
)
_SUBSTANCE = re.compile("[^_xzuv]")


class _Kinds(dict[int, str]):
    """A table for `str.translate` that works out each character's kind when it is first seen."""

    def __missing__(self, code: int) -> str:
        self[code] = kind = _kind(chr(code))
        return kind


def _kind(character: str) -> str:
    for kind, characters in _LISTED:
        if characters.match(character):
            return kind
    category = unicodedata.category(character)
    unspaced = _UNSPACED_SCRIPT.match(character)
    if category[0] == "M" or category == "Cf":
        return "u" if unspaced else "x"
    if category[0] == "L" or category == "Nl":
        return "t" if unspaced else "a"
    return "0" if category == "Nd" else " "


_KINDS = _Kinds()


def lower(text: str) -> str:
    """Lower each character by itself, as Java does. The length stays the same."""
    return text.replace("\u0130", "i").replace("\u03a3", "\u03c3").lower()


def split(text: str) -> list[str]:
    lowered = lower(text)
    return [lowered[start:end] for start, end in spans(text)]


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word starts and ends."""
    kinds = text.translate(_KINDS)
    for word in _WORD.finditer(kinds):
        start, end = word.span()
        if end - start > MAX_WORD_LENGTH:
            yield from _pieces(kinds, start, end)
        elif kinds[start] != "_" or _SUBSTANCE.search(kinds, start, end):
            yield start, end


def _pieces(kinds: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The server looks at no more than one word's length at a time, and takes the longest word that it sees."""
    while substance := _SUBSTANCE.search(kinds, start, end):
        start = max(start, substance.end() - MAX_WORD_LENGTH)
        if word := _WORD.match(kinds, start, min(end, start + MAX_WORD_LENGTH)):
            yield word.span()
            start = word.end()
        else:
            start += 1
