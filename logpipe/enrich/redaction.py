"""Takes secrets out of text and out of events."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from stringzilla import find  # ten times as fast as `bytes.find`, and every event is searched for every hint

from logpipe.enrich.secrets.keys import leaves_key_open, lines_of_open_key
from logpipe.enrich.secrets.search import CODED_CHARACTERS, HINTS, find_secrets
from logpipe.enrich.secrets.values import GLANCE, REDACTED, Span, secret_at
from logpipe.parsers.base import Fields, State

_OPEN_SECRET = "open_secret"
"""In a file's state, while a secret goes on in the next record: what it is, and for how many events at most."""
_MAX_LINES_OF_A_KEY = 200

_LOWER_CASE, _DROPPED = bytes(range(256)).lower(), b"0123456789\\"
_HINTS = [orjson.dumps(hint)[1:-1].translate(None, _DROPPED) for hint in HINTS if hint != "://"]
_CODED_CHARACTERS = [orjson.dumps(start)[1:-1] for start in CODED_CHARACTERS]
_HARMLESS = (b"tokens", b"/capability=")
"""SCITOKENS is in every line of an authentication storm, and the other in every FQAN."""
_EVENTS_AT_ONCE = 1000
_END_OF_GROUP = orjson.Fragment(b"\n")
"""The only line feed that JSON leaves as it is."""
_START_OF_OUTPUT = re.compile(r"(?:.{0,80}? -> )?\s*+(?!-)")
"""A gridmanager puts `GAHP[12] (stderr) -> ` before each line that it passes on."""


def redact(text: str) -> str:
    return _without(find_secrets(text), text)


def redacted(value: Any) -> Any:
    """Any JSON value, with every text in it redacted."""
    if isinstance(value, dict):
        return {name: redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def redact_event(event: Fields) -> None:
    redact_events([event], {})


def redact_events(events: Sequence[Fields], state: State) -> None:
    """The events are those of one file, in its order, and `state` is kept from one call for that file to the next.

    Many at once cost far less than each by itself, since one pass over their text finds the few with a hint.
    """
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        some = events[start : start + _EVENTS_AT_ONCE]
        hinting = suspects(some)
        replacements = _replacements([some[number] for number in hinting]) if hinting else {}
        for number in range(len(some)) if hinting or _OPEN_SECRET in state else ():
            if number in hinting:
                _replace_values(some[number], replacements)
            if _OPEN_SECRET in state:
                _redact_rest(some[number], state)
            if number in hinting:
                _note_open_secret(some[number].get("message", ""), state)


def suspects(events: Sequence[Fields]) -> set[int]:
    """The positions of the events that may hold a secret."""
    return _hinting(map(dict.values, events))


def _without(spans: Iterable[Span], text: str) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _replacements(events: list[Fields]) -> dict[str, str]:
    """Each text among their values that has a secret, and what becomes of it."""
    texts = list({value for event in events for value in event.values() if type(value) is str})
    hinting = [texts[number] for number in _hinting(zip(texts))]
    return {text: clean for text in hinting if (clean := redact(text)) != text}


def _replace_values(event: Fields, replacements: dict[str, str]) -> None:
    for name, value in event.items():
        if type(value) in (list, dict):
            event[name] = redacted(value)
        elif value in replacements:
            event[name] = replacements[value]


def _note_open_secret(message: str, state: State) -> None:
    """A log that stamps every line makes a record of each line of a key, or of a continued command."""
    if (is_open := leaves_key_open(message)) is not None:
        state.pop(_OPEN_SECRET, None)
    if is_open:
        state[_OPEN_SECRET] = ["key", _MAX_LINES_OF_A_KEY]
    elif message.endswith("\\") and redact(f"{message[-GLANCE:]}\n x").endswith(REDACTED):
        state[_OPEN_SECRET] = ["value", 1]


def _redact_rest(event: Fields, state: State) -> None:
    if "message" not in event:
        return
    what, left = state.pop(_OPEN_SECRET)
    if left > 1:
        state[_OPEN_SECRET] = [what, left - 1]
    message = event["message"]
    if what == "key":
        spans = list(lines_of_open_key(message))
    else:
        spans = list(secret_at(message, lead.end())) if (lead := _START_OF_OUTPUT.match(message)) else []
    event["message"] = _without(spans, message)


def _hinting(groups: Iterable[Iterable[object]]) -> set[int]:
    """The positions of the groups of values that may hold a secret."""
    values: list[object] = []
    for group in groups:
        values += group
        values.append(_END_OF_GROUP)
    whole = orjson.dumps(values)
    coded = []
    if find(whole, b"\\\\") >= 0:
        whole = whole.replace(b"\\\\\\n", b"")
        coded = [_lines_with(start, whole) for start in _CODED_CHARACTERS]
    lines = whole.translate(_LOWER_CASE, _DROPPED).split(b"\n")
    distinct = list(set(lines))  # without their numbers, most events of a log are alike
    text = b"\n".join(distinct)
    for harmless in _HARMLESS:
        if find(text, harmless) >= 0:
            text = text.replace(harmless, harmless[-1:])
    in_urls = _lines_with(b"://", text)
    found = [_lines_with(hint, text) for hint in _HINTS if find(text, hint) >= 0]
    numbers = set().union(*found, in_urls and in_urls & _lines_with(b"@", text))
    hinting = {distinct[number] for number in numbers}
    return {number for number, line in enumerate(lines if hinting else ()) if line in hinting}.union(*coded)


def _lines_with(part: bytes, text: bytes) -> set[int]:
    numbers: set[int] = set()
    number = start = 0
    while start >= 0 and (found := find(text, part, start)) >= 0:
        number += text.count(b"\n", start, found)
        numbers.add(number)
        start = text.find(b"\n", found)
    return numbers
