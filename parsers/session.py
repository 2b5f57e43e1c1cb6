"""A saved terminal, or a cron job's file, in which commands print several kinds of output one after another."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .base import Context, Parser, Record, State
from .listing import date_line
from .text import decode

_LONGEST_LEAD_BYTES = 2**16


class OutputKind(NamedTuple):
    """One kind of output, and how to see where it starts."""

    parser: Callable[[Context, State], Parser]
    own_line: str
    """A pattern for the start of a line that no other kind has."""
    lead_line: str = "(?!)"
    """A pattern for the lines that can come between its prompt and that line, such as a title."""


@dataclass(frozen=True)
class OutputKinds:
    """The kinds of output that one system's commands print, by the names under which a state keeps them."""

    by_name: Mapping[str, OutputKind]
    is_prompt: Callable[[str], bool]

    @cached_property
    def other_than(self) -> dict[str, re.Pattern[bytes]]:
        def pattern(own: str) -> re.Pattern[bytes]:
            others = "|".join(f"(?P<{name}>{kind.own_line})" for name, kind in self.by_name.items() if name != own)
            return re.compile(f"\n(?:{others})".encode(), re.MULTILINE)

        return {name: pattern(name) for name in self.by_name}


class SessionParser:
    """Gives each stretch of a file to the parser for its kind of output. They share one state, and so its date line."""

    def __init__(self, kinds: OutputKinds, first: str, context: Context, state: State) -> None:
        self._kinds = kinds
        self._context = context
        self._state = state
        self._parser = kinds.by_name[state.setdefault("output", first)].parser(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        kinds, state = self._kinds, self._state
        whole = len(data) if final else data.rfind(b"\n") + 1
        records: list[Record] = []
        text, start = b"\n" + data, 0
        while other := kinds.other_than[state["output"]].search(
            text, max(start, state.get("output_from", 0) - offset), whole + 1
        ):
            name = other.lastgroup or ""
            end = self._lead(data, start, other.start(), kinds.by_name[name].lead_line)
            records += self._parser.feed(data[start:end], offset + start, True)[0]
            state |= {"output": name, "output_from": offset + other.start() + 1}
            self._parser, start = kinds.by_name[name].parser(self._context, state), end
        end = len(data)
        if not final and b'{"' not in data[whole:]:  # minified JSON is read before its line ends
            leads = "|".join(kind.lead_line for name, kind in kinds.by_name.items() if name != state["output"])
            end = self._lead(data, start, whole, leads)
        found, used = self._parser.feed(data[start:end], offset + start, final)
        return records + found, start + used

    def _lead(self, data: bytes, start: int, end: int, lead_line: str) -> int:
        """Where the lines begin that lead up to the output at `end`: a date line, a prompt, and its first lines."""
        lead = at = end
        has_prompt = False
        while at > start and end - at < _LONGEST_LEAD_BYTES:
            before = max(data.rfind(b"\n", start, at - 1) + 1, start)
            line, at = decode(data[before:at]).rstrip(), before
            if date_line(line, self._context.zone) is not None:
                return before
            if not line:
                continue
            if has_prompt or not ((has_prompt := self._kinds.is_prompt(line)) or re.match(lead_line, line)):
                break
            lead = before
        return lead
