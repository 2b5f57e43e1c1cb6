"""A table's header, and how it cuts the rows below it into cells."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise

from ..text import MAX_PIECES
from .columns import OTHER, Cells, ColumnKind, SlurmTool
from .sacct import SACCT
from .spaced import SpacedRow, Span, spans
from .squeue import SQUEUE
from .sshare import SSHARE
from .values import ABSENT

TOOLS = {tool.dataset: tool for tool in (SQUEUE, SACCT, SSHARE)}
MAX_COLUMNS = 256
NAME = re.compile(r"[A-Za-z(][\w():/.-]*+", re.ASCII)

_LONGEST_HEADER = 16_384
_OLD_SHARE_NAME = re.compile(r"\b(Raw|Norm|Effectv|Level) (?=Shares|Usage|FS)")
_HEADER_DELIMITER = re.compile(r"(?P<side>[^\w\s|()]{0,4})\|(?P=side)|[^\w\s():/.-]{1,8}|\t")
_FRAMED_BAR = re.compile(r"([\^~#@!$*=])\|\1")
_FIRST_PUNCTUATION = re.compile(r"(?>[\w\s():/.+%=-]++|\[[^\]]*+\])*+([^\w\s\[\]():/.+%=-]{1,8})")
_RULER = re.compile(r" *+-++(?> ++-++)++")
_NEVER_CUT = re.compile(r" *+[0-9][0-9:.e+-]*+")
_NAME_COLUMNS = ("NAME", "JOBNAME")


@dataclass(frozen=True)
class TableLayout:
    """The columns of one table, and the delimiter, ruler or header that shows where its cells end."""

    tool: SlurmTool
    names: tuple[str, ...]
    header: str = ""
    """Empty where the operator named the columns."""
    delimiter: str = ""
    ruler: tuple[Span, ...] = ()

    def ruled_by(self, line: str) -> "TableLayout | None":
        """This layout with the runs of dashes in `line`, if that is its ruler."""
        if self.delimiter or len(line) > _LONGEST_HEADER or not _RULER.fullmatch(line):
            return None
        runs = spans(line)
        return replace(self, ruler=tuple(runs)) if len(runs) == len(self.names) else None

    def cells(self, row: str) -> Cells:
        """Raises ValueError. Of two columns with one name, the first counts."""
        if self.ruler:
            found = self._by_ruler(row)
        elif self.delimiter:
            found = self._by_delimiter(row, self.delimiter)
        else:
            found = self._by_spaces(row) if self.header else self._by_any_means(row)
        if found is None:
            raise ValueError(f"it does not fit the columns {','.join(filter(None, self.names))}")
        cells: Cells = {}
        for name, cell in zip(self.names, found, strict=True):
            value = cell.rstrip() if self.tool is SSHARE and name == "ACCOUNT" else cell.strip()
            cells.setdefault(name, "" if value in ABSENT else value)
        return cells

    @cached_property
    def _kinds(self) -> list[ColumnKind]:
        return [self.tool.kind_of(name) for name in self.names]

    @cached_property
    def _header_spans(self) -> list[Span]:
        return spans(self.header)

    def _fit(self, cells: Sequence[str]) -> bool:
        return all(
            kind is OTHER or cell in ABSENT or kind.fits(cell)
            for kind, cell in zip(self._kinds, map(str.strip, cells), strict=True)
        )

    def _by_delimiter(self, row: str, delimiter: str) -> list[str] | None:
        cells = row.split(delimiter, MAX_PIECES)
        surplus = len(cells) - len(self.names)
        if surplus < 0:  # white space at the end of a line is gone, and `-p` ends it with an unnamed column
            lost = delimiter.isspace() and len(cells) > 1
            return cells + [""] * -surplus if lost or not any(self.names[surplus:]) else None
        if surplus == 0:
            return cells
        # Nothing is quoted, so free text can hold the delimiter. A job's name is the likeliest to.
        free = [at for at, kind in enumerate(self._kinds) if kind.pattern is None or kind is OTHER]
        free.sort(key=lambda at: self.names[at] not in _NAME_COLUMNS)
        for at in free:
            joined = [*cells[:at], delimiter.join(cells[at : at + surplus + 1]), *cells[at + surplus + 1 :]]
            if self._fit(joined):
                return joined
        return None

    def _by_ruler(self, row: str) -> list[str] | None:
        """Slurm pads to a number of bytes, and an editor to a number of characters."""
        if not row.isascii():
            as_bytes = row.encode().replace("\ufffd".encode(), b"\xff").decode("latin-1")
            if cells := _cut(as_bytes, self.ruler):
                return [cell.encode("latin-1").decode("utf-8", "replace") for cell in cells]
        return _cut(row, self.ruler)

    def _by_spaces(self, row: str) -> list[str] | None:
        if self.tool.blank_sets:
            return self._by_likely_blanks(row, self.tool.blank_sets(row))
        spaced = SpacedRow(row, self.names, self._kinds)
        if not self.header:
            return spaced.in_order(tight="   " not in row)
        tight = "  " not in self.header
        aligned = None if tight else spaced.under(self._header_spans) or self._by_offsets(row)
        return aligned or spaced.in_order(tight)

    def _by_offsets(self, row: str) -> list[str] | None:
        """`squeue -O` aligns left and puts nothing between columns, so a full cell runs into the next."""
        starts = [start for start, _ in self._header_spans]
        cells = [row[start:end] for start, end in pairwise((*starts, None))]
        for kind, cell in zip(self._kinds, cells, strict=True):
            if (cell[:1] == " " or "  " in cell.rstrip()) if cell.strip() else not kind.optional:
                return None
        return cells if not row[: starts[0]].strip() and self._fit(cells) else None

    def _by_likely_blanks(self, row: str, blank_sets: Sequence[Collection[str]]) -> list[str] | None:
        """Without its ruler, only the kind of row tells which cells are blank."""
        for blanks in blank_sets:
            filled = [at for at, name in enumerate(self.names) if name not in blanks]
            spaced = SpacedRow(row, [self.names[at] for at in filled], [self._kinds[at] for at in filled])
            if found := spaced.in_order(tight=False):
                cells = dict(zip(filled, found, strict=True))
                if 0 in cells:  # sshare's tree
                    cells[0] = row[: len(row) - len(row.lstrip())] + cells[0]
                return [cells.get(at, "") for at in range(len(self.names))]
        return None

    def _by_any_means(self, row: str) -> list[str] | None:
        """With no header to vouch for a delimiter, the cells have to."""
        for delimiter in _delimiters_in(row):
            ends_with_one = row.endswith(delimiter) and row.count(delimiter) >= len(self.names)
            cells = self._by_delimiter(row.removesuffix(delimiter) if ends_with_one else row, delimiter)
            if cells and self._fit(cells):
                return cells
        return self._by_spaces(row)


def _delimiters_in(row: str) -> Iterator[str]:
    if framed := _FRAMED_BAR.search(row):
        yield framed[0]
    yield from (sign for sign in "|\t" if sign in row)
    if run := _FIRST_PUNCTUATION.match(row):
        yield from (run[1], run[1][0])


def _cut(row: str, ruler: Sequence[Span]) -> list[str] | None:
    """A number that is too wide is not cut: it pushes the rest of the row to the right."""
    cells, shift = [], 0
    for left, right in ruler:
        start, end = left + shift, right + shift
        if row[end : end + 1].strip():
            number = _NEVER_CUT.match(row, start)
            if not number or number.end() <= end or row[number.end() : number.end() + 1].strip():
                return None
            shift += number.end() - end
        cells.append(row[start : right + shift])
    return None if row[: ruler[0][0]].strip() or row[ruler[-1][1] + shift :].strip() else cells


def from_header(line: str) -> TableLayout | None:
    """The layout that `line` is the header of, if it is one."""
    if len(line) > _LONGEST_HEADER or not ("JOBID" in line or "JobID" in line or "Account" in line):
        return None
    text = _OLD_SHARE_NAME.sub(r"\1", line)
    found = _HEADER_DELIMITER.search(text.strip())
    delimiter = found[0] if found else ""
    printed = [name.strip() for name in text.split(delimiter or None, MAX_PIECES)]
    if len(printed) > MAX_COLUMNS or not printed[0] or not all(NAME.fullmatch(name) for name in printed if name):
        return None
    if any(name[:1].islower() for name in printed):  # a sentence about the columns
        return None
    tool = next((tool for tool in TOOLS.values() if tool.is_header(printed)), None)
    return TableLayout(tool, tuple(map(tool.full_name, printed)), line, delimiter) if tool else None


def from_names(tool: SlurmTool, columns: Sequence[str]) -> TableLayout:
    # To the operator, `NODELIST (REASON)` can be one name. It is two columns.
    printed = " ".join(_OLD_SHARE_NAME.sub(r"\1", name) for name in columns).split()
    return TableLayout(tool, tuple(map(tool.full_name, printed)))


def check_columns(dataset: str | None, columns: Sequence[str]) -> str | None:
    """Say why the names given to `--columns` cannot be used, or return None.

    A column that is not read may have any name, unless that looks like a typo.
    """
    tool = TOOLS.get(dataset or "")
    if tool is None:
        return f"columns need one of the formats {', '.join(sorted(TOOLS))}"
    if not all(name.strip() for name in columns):
        return "a column has no name"
    names = from_names(tool, columns).names
    if len(names) > MAX_COLUMNS:
        return f"there are more columns than the limit of {MAX_COLUMNS}"
    for name in names:
        if not NAME.fullmatch(name):
            return f"{name!r} is not a column name: give the names that the header would have"
        alike = [known for known in tool.kinds if known[0] == name[0]]
        if name not in alike and (near := get_close_matches(name, alike, n=1, cutoff=0.87)):
            return f"{dataset} has no column {name!r}; did you mean {near[0]}?"
    if not any(key in names for key in tool.keys):
        return f"the columns of {dataset} must include {' or '.join(tool.keys)}"
    return None
