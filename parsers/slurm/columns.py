"""What a table's columns are called, and what each kind of column can hold."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..base import Context, Fields, State

Cells = dict[str, str]
"""A row, by the columns' full names in upper case. A cell that holds no value is an empty string."""


class ColumnKind(NamedTuple):
    """Describes the values that one kind of column can hold."""

    pattern: re.Pattern[str] | None
    """None stands for free text."""
    words: int = 1
    """The most words that match the pattern."""
    optional: bool = False
    """The cell can be blank."""

    def fits(self, cell: str) -> bool:
        return self.pattern is None or self.pattern.fullmatch(cell) is not None


def kind(pattern: str, words: int = 1, optional: bool = False) -> ColumnKind:
    return ColumnKind(re.compile(pattern), words, optional)


TEXT = ColumnKind(None)
OPTIONAL_TEXT = ColumnKind(None, optional=True)
WORD = kind(r"\S++")
OTHER = kind(r"\S++", optional=True)
COUNT = kind(r"\d[\d.KM-]*+\+?|N/A")
MEMORY = kind(r"[\d.]++[KMGTP?]?[cn]?\+?|N/A")
DURATION = kind(r"\d++[:-][\d:.-]*+\+?|(?:UNL|NOT_|INVA|Partit)\w*+\+?|N/A")
# SLURM_TIME_FORMAT can turn a time into several words, such as `4 Sep 11:18` or `Ystday 12:32`.
TIME = kind(
    r"\d{4}-[\dTZ:+-]*+|N/A|NONE|None|Unknown|(?:(?:[A-Z][a-z]{2,8},?|\d[\d:/.,+-]*+) ++){0,4}[+-]?\d[\d:/.+-]*+",
    words=5,
)


class ParsedRow(NamedTuple):
    """The fields of one row, and its own time if it has one."""

    fields: Fields
    time_ms: int | None = None


@dataclass(frozen=True, slots=True)
class SlurmTool:
    """Describes the table of one Slurm command: its columns, its header, and how a row is read."""

    dataset: str
    kinds: Mapping[str, ColumnKind]
    """The columns that are read, or that a cut name could be mistaken for."""
    keys: tuple[str, ...]
    """A table needs one of these columns."""
    is_header: Callable[[Collection[str]], bool]
    read: Callable[[Cells, Context, State], ParsedRow]
    """Raises ValueError. The state lasts as long as the table."""
    blank_sets: Callable[[str], Sequence[Collection[str]]] | None = None
    """For a command that rules its tables: the sets of columns that can be blank in a row, likeliest first."""

    def full_name(self, printed: str) -> str:
        """Complete a header that was cut to its column's width. If several names fit, one nearly whole wins."""
        name = printed.upper()
        owners = sorted((known for known in self.kinds if known.startswith(name)), key=len) if name else []
        if len(owners) == 1 or (owners and len(owners[0]) <= len(name) + 2):
            return owners[0]
        return "NODELIST" if name.startswith("NODEL") else name

    def kind_of(self, name: str) -> ColumnKind:
        return self.kinds.get(name, OTHER)
