"""Where a value ends, in any quoting, and what it looks like."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

REDACTED = "[REDACTED]"

Span = tuple[int, int]


class SecretFinder(NamedTuple):
    """Finds one kind of secret in a text."""

    hints: tuple[str, ...]
    """In lower case. Text that has none of these has no such secret, which spares most text the search."""
    find: Callable[[str, str], Iterator[Span]]
    """Is given the text as it is, and in lower case."""


QUOTE = r"""(?:\\{0,15}+["'])"""
"""Escaped as often as it may be."""
QUOTES = rf"(?>{QUOTE}{{0,3}})"
GAP = r"(?>(?:[ \t]++|\\\r?\n|\\[ ;]){1,99})"
"""Between two words of a command. LSF shows a script's line feeds as semicolons."""
GLANCE = 256
"""How far to look for what a value is. Only one that turns out to be a secret is followed to its end."""

_DELIMITER = r"(?:[\s,;:)\]}<>&|]|[./](?!\w)|\\[nrt ]|\Z)"
_OPENING = re.compile(rf"({QUOTE})\1{{0,2}}")
_CLOSING = re.compile(rf"(?>{QUOTE}{{1,6}}){_DELIMITER}")
_QUOTED = re.compile(rf"""((?>({QUOTE})\2{{0,2}}))(?>(?:[^"'\\\n]++|(?!\1)(?:\\\n|\\?.)){{0,9999}})\1""")
_QUOTED_LINES = re.compile(rf"""(["'])[^"']*+\1(?={_DELIMITER})""")
_GOES_ON = re.compile(rf"\w|{QUOTE}")
_REST_OF_LINE = re.compile(r".*")

_IN_WORD = r"""
    [^\s"'\\&;|<>,)\]}]++
    | \\(?![\snrt;]|\\{0,15}["']|u00(?:2[267]|3[ceCE])).
    | [,)\]}](?![,)\]}.:]{0,8}+(?:[\s"'\\;<>]|\Z)|(?<=,)[\w.-]{1,40}+[=:])
    | &(?![\s&>]|\Z|\#?[\w.%-]{1,40}+[=;])
"""
_WORD = re.compile(rf"(?:{_IN_WORD}|(?<![:=])\\[ ;](?=\S)){{0,9999}}", re.VERBOSE)
_WORD_AMONG_ESCAPED_SPACES = re.compile(rf"(?:{_IN_WORD}){{0,9999}}", re.VERBOSE)

_STANDS_FOR_A_VALUE = re.compile(
    rf"""{QUOTE}{{0,3}}(?:
        \[REDACTED] | <[a-z]+> | (?:\$\(|`)(?:cat\ |<)
        | (?:\$[A-Z_]+ | \$\{{\w+}} | \*+ | (?i:yes|no|true|false|null|none|undefined)){QUOTE}{{0,3}}{_DELIMITER}
    )""",
    re.VERBOSE,
)
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_SYLLABLE = re.compile(r"[0-9]+|[A-Z]?[a-z]+|[A-Z]+")
_PATH = re.compile(r"(?:~|\.{1,2}|\$\w+)?/[\w./@-]*|[\w./-]+\.(?:pem|key|txt|json)")


def end_of_value(text: str, start: int, limit: int | None = None) -> int:
    """Of the one word that starts here, which may be made of bare and quoted parts. `start` if there is none."""
    limit = len(text) if limit is None else limit
    # In a GAHP line every space is escaped, so there an escaped space ends a word.
    word = _WORD_AMONG_ESCAPED_SPACES if "\\ " in text[max(start - 80, 0) : start] else _WORD
    position = start
    while True:
        position = end_of(word, text, position, limit)
        opening = _OPENING.match(text, position, limit)
        if not opening or _is_closing(text, opening, position == start):
            return position
        if position > start:
            quoted = _QUOTED.match(text, position, min(position + GLANCE, limit))
        else:
            quoted = _QUOTED.match(text, start, limit) or _QUOTED_LINES.match(text, start, min(start + GLANCE, limit))
            if not quoted:
                return end_of(_REST_OF_LINE, text, start, limit)
        position = (quoted or opening).end()
        if quoted and not _GOES_ON.match(text, position, limit):
            return position


def secret_at(text: str, start: int) -> Iterator[Span]:
    """The value that starts here, unless it only stands for one."""
    if not stands_for_a_value(text, start) and (end := end_of_value(text, start)) > start:
        yield start, end


def end_of(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start


def stands_for_a_value(text: str, start: int) -> bool:
    """A variable, a placeholder, or a word such as `undefined`."""
    return _STANDS_FOR_A_VALUE.match(text, start, start + GLANCE) is not None


def looks_random(value: str) -> bool:
    """As a machine makes a secret, and unlike words, numbers and names such as `slot1` or `InvalidToken`."""
    for run in _RUN.findall(value[:GLANCE]):
        if len(_SYLLABLE.findall(run)) >= max(4, len(run) / 3) or (len(run) >= 20 and is_mixed(run)):
            return True
    return False


def is_mixed(value: str) -> bool:
    """Letters with digits or signs, as in most passwords and in no word."""
    return any(map(str.isalpha, value)) and any(each.isdigit() or each in "!#$%&*+@^~" for each in value.rstrip("!"))


def is_path(value: str) -> bool:
    """Base64 can start with a slash too, but has many capitals."""
    return _PATH.fullmatch(value) is not None and sum(map(str.isupper, value.lstrip("$HOME"))) <= 4


def _is_closing(text: str, quote: re.Match[str], is_first: bool) -> bool:
    """Whether a quote ends a string that holds the value, as in `"password=x"`, or is all of an empty one."""
    if not _CLOSING.match(text, quote.start()):
        return False
    if not is_first or quote[0] != quote[1]:
        return True
    return text[max(quote.start() - GLANCE, 0) : quote.start()].rpartition("\n")[2].count(quote[0]) % 2 == 1
