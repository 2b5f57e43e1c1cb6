"""Splits a row that has neither delimiters nor a ruler.

Cells can be blank, hold spaces, or push the rest of the row to the right. So neither offsets nor a plain split will do:
the words are shared out among the columns, by the kind of value that each column holds.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from .columns import ColumnKind
from .values import FULL_NAMES

MAX_WORDS = 500

Span = tuple[int, int]

_WORD = re.compile(r"\S++")
_IN_PARENTHESES = ("NODELIST(REASON)", "(REASON)")
_STATES = ("ST", "STATE")


def spans(line: str) -> list[Span]:
    return [word.span() for word in _WORD.finditer(line)]


class SpacedRow:
    """Searches for a way to share out one row's words among the columns, so that each gets a value of its kind."""

    def __init__(self, row: str, names: Sequence[str], kinds: Sequence[ColumnKind]) -> None:
        if len(row.split(None, MAX_WORDS)) > MAX_WORDS:
            raise ValueError(f"it has more words than the limit of {MAX_WORDS}")
        self._row = row
        self._names = names
        self._kinds = kinds
        self._words = spans(row)
        self._header: Sequence[Span] | None = None
        self._any_state = self._tight = False
        self._dead_ends: set[tuple[int, int]] = set()
        self._tried_above: dict[int, int] = {}
        """For a column of free text: a word beyond which it is known not to end."""

    def under(self, header: Sequence[Span]) -> list[str] | None:
        """The cells, if each starts or ends where its name does."""
        self._header, self._any_state, self._dead_ends = header, True, set()
        return self._cells(0, 0)

    def in_order(self, tight: bool) -> list[str] | None:
        """The cells, wherever they stand. In a `tight` row one space parts them, so two mean a blank cell."""
        self._header, self._tight = None, tight
        # Known states go first, so that a capital word in a job's name is not taken for one.
        for self._any_state in (False, True):
            self._dead_ends, self._tried_above = set(), {}
            if cells := self._cells(0, 0):
                return cells
        return None

    def _cells(self, column: int, word: int) -> list[str] | None:
        if column == len(self._names):
            return [] if word == len(self._words) else None
        if (column, word) not in self._dead_ends:
            for end in self._ends(column, word):
                if (rest := self._cells(column + 1, end)) is not None:
                    return [self._text(word, end), *rest]
            self._dead_ends.add((column, word))
        return None

    def _text(self, word: int, end: int) -> str:
        return self._row[self._words[word][0] : self._words[end - 1][1]] if end > word else ""

    def _ends(self, column: int, word: int) -> Iterator[int]:
        """Where a cell that starts at `word` can end, best first."""
        optional = self._kinds[column].optional
        if self._header:
            left, right = self._header[column]
            for end in self._filled_ends(column, word):
                if self._words[word][0] == left or self._words[end - 1][1] == right:
                    yield end
            if optional and not self._row[left:right].strip():
                yield word
            return
        if optional and self._tight and self._follows_gap(word):
            yield word
        yield from self._filled_ends(column, word)
        if optional:
            yield word

    def _follows_gap(self, word: int) -> bool:
        return 0 < word < len(self._words) and self._words[word][0] - self._words[word - 1][1] > 1

    def _filled_ends(self, column: int, word: int) -> Iterable[int]:
        name, kind, last = self._names[column], self._kinds[column], len(self._words)
        if word == last:
            return ()
        if name in _IN_PARENTHESES:
            if self._row[self._words[word][0]] != "(":
                return () if name == "(REASON)" else (word + 1,)
            if end := self._end_of_group(word):
                return (end,)
        if kind.pattern is None:
            return range(word + 1, last + 1) if self._header else self._untried_ends(column, word)
        ends = [end for end in range(word + 1, min(word + kind.words, last) + 1) if kind.fits(self._text(word, end))]
        if name in _STATES and not self._any_state and self._text(word, word + 1).rstrip("+") not in FULL_NAMES:
            return ()
        return ends

    def _untried_ends(self, column: int, word: int) -> Iterator[int]:
        """Each is tried once, or several columns of free text would take quadratic time."""
        last = self._tried_above.get(column, len(self._words))
        yield from range(word + 1, last + 1)
        self._tried_above[column] = min(word, last)

    def _end_of_group(self, word: int) -> int | None:
        """None if a narrow column has cut off the closing parenthesis."""
        depth = 0
        for end, (left, right) in enumerate(self._words[word:], word + 1):
            depth += self._row.count("(", left, right) - self._row.count(")", left, right)
            if depth <= 0:
                return end
        return None
