"""The manual's pages, and the `logpipe` commands in their fenced blocks."""

import re
import shlex
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_SEPARATORS = {"|", "||", "&", "&&", ";", "(", ")"}
_CALL = re.compile(r"(?:docker compose exec \w+ |sudo -u \w+ |(?:\w+=\S* )*)(?:\S*/)?logpipe(?: |$)")


class Command(NamedTuple):
    page: Path
    words: list[str]
    """What follows `logpipe`."""
    producer: str
    """The command that is piped into it, if any."""

    def __str__(self):
        return shlex.join(["logpipe", *self.words])


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return [text for kind, text in _FENCE.findall(page.read_text(encoding="utf-8")) if kind == language]


def shell_lines(page):
    """All lines of a shell block, and in any other block those behind a prompt."""
    for language, text in _FENCE.findall(page.read_text(encoding="utf-8")):
        for line in text.replace("\\\n", "").splitlines():
            if language in ("sh", "bash") or line.startswith("$ "):
                yield line.removeprefix("$ ")


def commands_of(page):
    for line in shell_lines(page):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        part, producer = [], ""
        for word in (*words, ";"):
            if word not in _SEPARATORS:
                part.append(word)
                continue
            if call := _CALL.match(" ".join(part)):
                arguments = part[len(call[0].split()) :]
                yield Command(page, list(takewhile(lambda each: each not in (">", ">>"), arguments)), producer)
            part, producer = [], " ".join(part) if word == "|" else ""
