"""Shapes: a template as a list of marked words, and the judgement of which differences are values.

A shape has one entry for each word of its template, and is stored joined by spaces:

    *       a placeholder
    !word   exact: a difference here is always another cause
    ?word   unfamiliar: may be a name that no mask could recognise
    word    familiar: part of the wording
"""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby

from rapidfuzz.distance import Indel

from logpipe.causes.model import ID_DIGITS, digest

Shape = tuple[str, ...]

VALUE = "*"
EXACT = "!"
UNFAMILIAR = "?"
WORD = re.compile(r"<[a-z]+>|\w+(?:[-/'.]\w+)*|(?<= )[<>=!?&|]{1,3}(?= )")

_FREE_VARIANTS = 3  # two words in one place may be two causes; this many are names
_LONGEST_NAME = 4  # words in a path or name that has spaces
_WORDS_PER_GUESS = 2  # wording that must agree for each word that is taken for a value
_WORDS_PER_BOLD_GUESS = 3  # and for each familiar word that is


def parse(stored: str) -> Shape:
    return tuple(map(sys.intern, stored.split()))


def condense(shape: Shape) -> Shape:
    """Count a run of values as one, as in `host:port` or a list of files."""
    return tuple(word for word, run in groupby(shape) for _ in ([word] if word == VALUE else run))


def cluster_id(shape: Shape) -> str:
    """Blind to the kinds of placeholder, so that agents who saw different members still choose the same id."""
    return digest(" ".join(condense(shape)), ID_DIGITS)


def may_be_value(word: str) -> bool:
    return word[0] in (VALUE, UNFAMILIAR)


def frame(shape: Shape) -> str:
    """What shapes have in common when they differ only in values and unfamiliar words."""
    return " ".join([VALUE if may_be_value(word) else word for word in shape])


def generalise(shapes: Sequence[Shape]) -> list[Shape]:
    """Turn into values the places where the shapes of one frame vary freely."""
    columns = [set(column) for column in zip(*shapes, strict=True)]
    free = {
        place
        for place, words in enumerate(columns)
        if len(words) >= _FREE_VARIANTS or (len(words) > 1 and VALUE in words)
    }
    agreed = sum(len(words) == 1 and VALUE not in words for words in columns)
    if not free or agreed < _WORDS_PER_GUESS * len(free):
        return list(shapes)
    return [tuple(VALUE if place in free else word for place, word in enumerate(shape)) for shape in shapes]


def differ_in_values(one: Shape, other: Shape) -> bool:
    """Whether a placeholder on one side accounts for each difference."""
    needed = 0
    agreed = sum(word != VALUE for word in one)
    for here, there in _gaps(one, other):
        left, right = one[here], other[there]
        if not (_fills(left, right) or _fills(right, left)):
            return False
        needed += _WORDS_PER_GUESS if all(map(may_be_value, left + right)) else _WORDS_PER_BOLD_GUESS
        agreed -= sum(word != VALUE for word in left)
    return agreed >= needed


def differing_places(one: Shape, other: Shape) -> list[int]:
    """The places in `one` that `other` does not share."""
    return [place for here, _ in _gaps(one, other) for place in range(here.start, here.stop)]


def _fills(words: Shape, blank: Shape) -> bool:
    if set(blank) != {VALUE} or not words:
        return False
    if len(words) == 1:
        return words[0][0] != EXACT  # a queue may well be called "default"
    return all(map(may_be_value, words)) and sum(word != VALUE for word in words) <= _LONGEST_NAME


def _gaps(one: Shape, other: Shape) -> Iterator[tuple[slice, slice]]:
    """The stretches that differ, between the words that both have. Values never anchor the alignment."""
    # rapidfuzz compares hashes, and None is equal to no word.
    blocks = Indel.opcodes([None if word == VALUE else word for word in one], other).as_matching_blocks()
    here = there = 0
    for block in blocks:
        if one[here : block.a] != other[there : block.b]:
            yield slice(here, block.a), slice(there, block.b)
        here, there = block.a + block.size, block.b + block.size
