"""Private keys: whole, without their start or their end, and a line at a time."""

import re
from collections.abc import Iterator

from logpipe.enrich.secrets.values import SecretFinder, Span

_MARKER = re.compile(r"(BEGIN|END)[ +](?:[A-Z0-9]{1,12}[ +]){0,3}PRIVATE[ +]KEY(?:[ +]BLOCK)?(?: ?-++)?")
_LONGEST_KEY = 2**14
_BREAK = r"[\s;]++"
_NO_WORD = r"(?![A-Za-z][a-z]*+\b|[A-Z]++\b)[A-Za-z0-9+/]++"
_HEADERS = re.compile(rf"[\s;]*+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\s;]++{_BREAK}){{0,4}}")
_LINES = re.compile(
    rf"""[\w+/=]{{16,}}+(?:{_BREAK}[\w+/=]{{16,}}+){{0,9999}}
    (?:{_BREAK}(?:[\w+/]*+=++|[A-Za-z0-9+/]++\Z|{_NO_WORD}(?=[\r\n;"'])))?
    | [A-Za-z0-9+/]++\Z | {_NO_WORD}(?=[\r\n;"'])""",
    re.VERBOSE | re.ASCII,
)
"""Base64 in lines, of which the last may be short or cut."""
_LINES_BACKWARDS = re.compile(
    rf"(?:[\w+/=]{{1,15}}+{_BREAK})?[\w+/=]{{16,}}+(?:{_BREAK}[\w+/=]{{16,}}+){{0,9999}}"
    rf"(?:{_BREAK}(?:[\w+/]++\Z|{_NO_WORD}(?=[\r\n])))?",
    re.ASCII,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{8}")
_UNMARKED = re.compile(
    r"MII[\w+/]{3}IBA(?:DANBgkq|AK[BC])|MHcCAQEE|MIGHAgEAMBMG|MC4CAQAwBQYDK2V|b3BlbnNzaC1rZXktdjE"
    r"|(?P<putty>Private-Lines: [0-9]++\s++)"
)
"""How the base64 of RSA, elliptic-curve and OpenSSH keys starts."""
_ENDS_IN_BASE64 = re.compile(r"""(?:\A|(?<=[\s"'>:]))[A-Za-z0-9+/]++={0,2}(?=(?:\\n)?["']?[ \t]*+$)""", re.MULTILINE)


def _marked(text: str, lower: str) -> Iterator[Span]:
    """The markers stay, to show what was there."""
    position, is_open = 0, False
    for marker in _MARKER.finditer(text):
        between = text[position : marker.start()].rstrip("- \t\r\n;")
        if marker[1] == "END" and is_open and len(between) < _LONGEST_KEY and _BASE64.search(between):
            yield position + len(between) - len(between.lstrip()), position + len(between)
        elif marker[1] == "END" and (lines := _LINES_BACKWARDS.match(between[::-1])):
            yield position + len(between) - lines.end(), position + len(between)
        position, is_open = marker.end(), marker[1] == "BEGIN"
        if is_open and (headers := _HEADERS.match(text, position)) and (lines := _LINES.match(text, headers.end())):
            yield lines.span()


def _unmarked(text: str, lower: str) -> Iterator[Span]:
    position = 0
    while start := _UNMARKED.search(text, position):
        lines = _LINES.match(text, start.end() if start["putty"] else start.start())
        position = (lines or start).end()
        if lines:
            yield lines.span()


def leaves_key_open(text: str) -> bool | None:
    """Whether a key's lines follow in later records. None if the text has no marker, and so says nothing."""
    markers = list(_MARKER.finditer(text)) if "PRIVATE" in text else []
    return markers[-1][1] == "BEGIN" and markers[-1][0].endswith("-") if markers else None


def lines_of_open_key(text: str) -> Iterator[Span]:
    """In a record between a key's markers. Other processes may write in between, and their words stay."""
    for match in _ENDS_IN_BASE64.finditer(text):
        word = match[0]
        is_plain = word.isdecimal() or (word.isalpha() and (word[1:].islower() or word.isupper()))
        if len(word) >= 32 or (not is_plain and (len(word) >= 16 or len(word) % 4 == 0)):
            yield match.span()


KEYS = (
    SecretFinder(("private key", "private+key"), _marked),
    SecretFinder(
        ("ibadanbgkq", "ibaak", "mhccaqee", "mighagea", "mc4caqaw", "b3blbnnzac1", "private-lines"), _unmarked
    ),
)
