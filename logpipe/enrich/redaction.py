"""Takes passwords and tokens out of text."""

import re
from collections.abc import Iterable, Sequence

import orjson
from stringzilla import find  # ten times as fast as `bytes.find`, and every event is searched for every hint

from logpipe.parsers.base import Fields

REDACTED = "[REDACTED]"

_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret)[-_]?key|(?<=[-_])(?:pass|pwd))"
_VALUE = r"""(?!\[REDACTED])(?:\\?"[^"\n]{0,1024}"|'[^'\n]{0,1024}'|[^\s;&|<>]+)"""
_SPACED_VALUE = rf"(?![-<>|]){_VALUE}"

# Group 1 stays and the rest of the match goes. Repeats are bounded, so the time is linear in the text.
_SECRETS = re.compile(
    "|".join(
        (
            r"(://[^\s/:@]{0,256}:)[^\s/]{1,512}(?=@)",
            r"(authorization\\?[\"']?\s?[:=]\s?\\?[\"']?(?:bearer|basic|apikey|token)\s{1,4})[\w.~+/=%-]+",
            r"(\bbearer(?:\s{1,4}|%20))(?=[a-z]{0,19}[\d_.~+/=-][\w.~+/=-]|[a-z]{20})[\w.~+/=%-]{6,}",
            r"(\b)(?-i:eyJ)[\w-]{8,512}\.(?-i:eyJ)[\w.-]+",
            rf"({_NAME}\s?=\s?+)(?!=){_VALUE}",
            rf"({_NAME}\\?[\"']\s?:\s?){_VALUE}",
            rf"((?<![\w-])--?(?:[a-z]{{1,24}}[-_]){{0,4}}{_NAME}[ \t]{{1,4}}){_SPACED_VALUE}",
            r"(\bcurl\s[^\n|;]{0,256}?(?<=\s)(?:-u|--user)[\s=]?[\"']?[^\s:]{1,256}:)[^\s\"']+",
            rf"(\b(?:mysql(?:dump|admin)?|mariadb)\s[^\n|;]{{0,256}}?(?<=\s)(?-i:-p)){_VALUE}",
            rf"(\bsshpass\s{{1,4}}-p\s?){_VALUE}",
        )
    ),
    re.IGNORECASE | re.ASCII,
)
_HINTS = b"pass token secret key bearer eyj authorization pwd curl mysql mariadb".split()
"""Every secret outside a URL comes with one of these, and most events have none."""
_EVENTS_AT_ONCE = 1000
_END_OF_GROUP = orjson.Fragment(b"\n")
"""The only line feed that JSON leaves as it is."""


def redact(text: str) -> str:
    return _SECRETS.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)


def redact_event(event: Fields) -> None:
    redact_events([event])


def redact_events(events: Sequence[Fields]) -> None:
    """Many at once cost far less than each by itself, since one pass over their text finds the few with a hint."""
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        some = events[start : start + _EVENTS_AT_ONCE]
        for number in _hinting(map(dict.values, some)):
            _redact_values(some[number])


def _redact_values(event: Fields) -> None:
    items = list(event.items())
    for number in _hinting(zip(event.values())):
        name, value = items[number]
        event[name] = redact(value) if isinstance(value, str) else [redact(item) for item in value]


def _hinting(groups: Iterable[Iterable[object]]) -> set[int]:
    """The positions of the groups of values that may hold a secret."""
    values: list[object] = []
    for group in groups:
        values += group
        values.append(_END_OF_GROUP)
    text = orjson.dumps(values).lower()
    if find(text, b"tokens") >= 0:  # SCITOKENS is in every line of an authentication storm
        text = text.replace(b"tokens", b"s")
    in_urls = _lines_with(b"://", text)
    return set().union(*[_lines_with(hint, text) for hint in _HINTS], in_urls and in_urls & _lines_with(b"@", text))


def _lines_with(part: bytes, text: bytes) -> set[int]:
    numbers: set[int] = set()
    number = start = 0
    while start >= 0 and (found := find(text, part, start)) >= 0:
        number += text.count(b"\n", start, found)
        numbers.add(number)
        start = text.find(b"\n", found)
    return numbers
