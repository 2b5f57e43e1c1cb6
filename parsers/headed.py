"""Cuts the rows of a table into cells, by the names in its header and what each column can hold."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

MAX_COLUMNS = 200

_WORDS = r"(?:\S++\s++){0,2000}?\S++"
_NO_FIT = "the row does not fit the columns above it"


class CellShape(NamedTuple):
    """Describes what one column can hold."""

    pattern: str | None = r"\S++"
    """It has no capturing group. None stands for free text."""
    optional: bool = False
    """The cell can be blank."""


ONE_WORD, FREE_TEXT, ANY_TEXT = CellShape(), CellShape(None), CellShape(None, optional=True)


class RowCutter:
    """Cuts the rows of one table. Its methods raise ValueError for a row that does not fit."""

    def __init__(self, shapes: Sequence[CellShape], starts: Sequence[int] = ()) -> None:
        """`starts` says where each name stands in the header, if cells are printed flush left below their names."""
        self._shapes, self._starts = shapes, starts
        # With two free texts, nothing but their places shows where one ends. So each must then be one word.
        is_plain = sum(shape.pattern is None for shape in shapes) <= 1
        cells = []
        for number, (pattern, optional) in enumerate(shapes, 1):
            text = (".*+" if number == len(shapes) else _WORDS) if is_plain else r"\S++"
            cells.append(rf"(?:\s*+({pattern or text})(?!\S)){'?' * optional}")
        self._row = re.compile("".join(cells) + r"\s*+", re.ASCII)

    def cells(self, row: str, separator: str | None = None) -> list[str]:
        if separator:
            cells = row.split(separator, len(self._shapes) - 1)
            if len(cells) < len(self._shapes):
                raise ValueError(_NO_FIT)
            return list(map(str.strip, cells))
        if aligned := self._aligned(row):
            return aligned
        if match := self._row.fullmatch(row):
            return list(match.groups(""))
        raise ValueError(_NO_FIT)

    def _aligned(self, row: str) -> list[str] | None:
        later = self._starts[1:]
        if not later or not all(at < len(row) and row[at - 1] == " " != row[at] for at in later):
            return None
        cells = [row[start:end].strip() for start, end in pairwise((0, *later, len(row)))]
        is_free = (ONE_WORD.pattern, None)
        fits = (
            shape.pattern in is_free or re.fullmatch(shape.pattern or "", cell, re.ASCII)
            for shape, cell in zip(self._shapes, cells, strict=True)
        )
        return cells if all(fits) else None


def starts_in(header: str) -> list[int]:
    return [word.start() for word in re.finditer(r"\S+", header)]
