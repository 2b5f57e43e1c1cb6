"""Cuts a log into its records, each a header line and the lines that follow it."""

import re
from collections.abc import Iterator

from ..base import Record, unparsed
from ..text import lines
from .terminal import is_noise

Block = tuple[int, int, re.Match[str] | None, list[str]]
"""Start, end, the match on its first line, and its lines. Text that belongs to no record has no match."""

_SEPARATE_LINES = 1000
"""The lines of a block after these stay together as one text."""


def blocks(data: bytes, final: bool, header: re.Pattern[str], terminator: str | None = None) -> Iterator[Block]:
    """Yield the blocks that are known to be whole. They leave no gaps."""
    block_start = 0
    head = None
    body: list[str] = []
    for start, end, line in lines(data, final, lambda line: line != terminator and not header.match(line)):
        if match := header.match(line):
            if body:
                yield _block(block_start, start, head, body)
            block_start, head, body = start, match, [line]
        elif line == terminator:
            yield _block(block_start, end, head, body)
            block_start, head, body = end, None, []
        else:
            body.append(line)
    if final and body:
        yield _block(block_start, len(data), head, body)


def _block(start: int, end: int, head: re.Match[str] | None, body: list[str]) -> Block:
    """Which lines came as one depends on where the file was cut, and the result must not."""
    return start, end, head, body if end - start < _SEPARATE_LINES else "\n".join(body).split("\n", _SEPARATE_LINES)


def stray(offset: int, size: int, body: list[str], problem: str) -> list[Record]:
    """Keep text that belongs to no record, unless it is only noise."""
    text = "\n".join(body).strip("\n")
    is_only_noise = all("\n" in line or is_noise(line) for *_, line in lines(text.encode(), True, is_noise))
    return [] if is_only_noise else [unparsed(offset, size, text, problem)]
