"""Prints text, tables, JSON and CSV. Text from logs stays text: it cannot steer a terminal or a spreadsheet."""

import csv
import io
import logging
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import orjson

from logpipe.phrases import byte_size, shortened

WIDTH = 100
INDENT = "   "
LABEL_WIDTH = 9
MARGIN = INDENT + " " * LABEL_WIDTH
"""Where the text of a labelled line starts."""

_UNSAFE = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROL = re.compile(f"[\x00-\x1f{_UNSAFE}]")
_CONTROL_BUT_LAYOUT = re.compile(f"[\x00-\x08\x0b-\x1f{_UNSAFE}]")
_RAW_IN_JSON = re.compile(f"[{_UNSAFE}]")
_BEFORE_UNIT = re.compile(r"(?<=[0-9]) (?=(?:s|min|h|d|y|GiB)\b)")
_BARS = "▁▂▃▄▅▆▇█"
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """One line, with control characters spelt out."""
    return _CONTROL.sub(_spelt_out, text)


def say(text: str = "") -> None:
    print(printable(text))


def say_lines(*blocks: Iterable[str]) -> None:
    """Print the lines of each block, with a blank line between two blocks."""
    for position, block in enumerate(blocks):
        for line in chain([""], block) if position else block:
            say(line)


def wrapped(lead: str, text: str) -> list[str]:
    """Lines that fit `WIDTH`: the first starts with `lead`, and the others are indented as far."""
    wrapper = textwrap.TextWrapper(WIDTH, lead, " " * len(lead), break_on_hyphens=False)
    lines = wrapper.wrap(_BEFORE_UNIT.sub("\0", printable(text)))  # no break between a number and its unit
    return [line.replace("\0", " ") for line in lines] or [lead.rstrip()]


def labelled(label: str, text: str, max_lines: int | None = None) -> list[str]:
    """Wrap a text beside its label. If it needs more than `max_lines`, it loses its middle."""
    text = printable(" ".join(text.split()))
    room = (WIDTH - len(MARGIN) - 10) * max_lines if max_lines else len(text)
    lines = textwrap.wrap(shortened(text, room), WIDTH - len(MARGIN), break_on_hyphens=False) or [""]
    return [f"{INDENT}{label:<{LABEL_WIDTH}}{lines[0]}", *(MARGIN + line for line in lines[1:])]


def sparkline(amounts: Sequence[int]) -> str:
    highest = max(amounts)
    return "".join(_BARS[(amount * len(_BARS) - 1) // highest] if amount else "·" for amount in amounts)


def print_json(value: object, indent: bool = False) -> None:
    sys.stdout.buffer.write(as_json(value, orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if indent else 0)))


@contextmanager
def json_lines() -> Iterator[Callable[[object], object]]:
    """As `print_json`, for many values: buffered even where PYTHONUNBUFFERED is set, as it is in many containers."""
    with open(sys.stdout.fileno(), "wb", buffering=2**18, closefd=False) as output:
        yield lambda value: output.write(as_json(value, orjson.OPT_APPEND_NEWLINE))


def as_json(value: object, option: int = 0) -> bytes:
    encoded = orjson.dumps(value, option=option)
    if not encoded.isascii() or 0x7F in encoded:
        encoded = _RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded.decode()).encode()
    return encoded


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """Numbers go to the right. Nothing is cut or wrapped, so that the output can be grepped."""
    numeric = [any(isinstance(row[column], int) for row in rows) for column in range(len(header))]
    lines = [list(header), *([_table_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines if any(header) else lines[1:]:
        cells = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        )
        print(indent + "  ".join(cells).rstrip())


def as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


class Size(int):
    """A number of bytes, which prints with a unit and is aligned as a number in tables."""

    def __str__(self) -> str:
        return byte_size(self)


def start_logging() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger = logging.getLogger("logpipe")
    logger.setLevel(logging.INFO)
    logger.addHandler(_StandardError())
    logging.getLogger().addHandler(logging.NullHandler())  # libraries would add tracebacks to what we report


class _StandardError(logging.Handler):
    """Writes each log message to standard error as one line, without secrets or control characters."""

    def emit(self, record: logging.LogRecord) -> None:
        from logpipe.enrich.redaction import redact

        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        try:
            print(f"logpipe: {level}{printable(redact(record.getMessage()))}", file=sys.stderr, flush=True)
        except OSError:
            return  # a full disk under the agent's own log must not end the agent


def _spelt_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _table_cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else printable(as_text(value))


def _cell(value: object) -> str:
    text = _CONTROL_BUT_LAYOUT.sub(_spelt_out, as_text(value))
    is_formula = not isinstance(value, int | float) and text.lstrip().startswith(_FORMULA_STARTS)
    return "'" + text if is_formula else text
