"""Splits a blah line into its double-quoted `key=value` items."""

import re

from ..text import MAX_PIECES

Values = tuple[str | None, ...]
"""The first value of each of `_KEYS`, or None if the line has no such item."""

_KEYS = ("timestamp", "userDN", "userFQAN", "ceID", "jobID", "lrmsID", "localUser", "clientID")
ITEM = re.compile(f'"(?:{"|".join(_KEYS)})=')

# CEs write this order, and reading it in one match takes a third of the time.
_USUAL = re.compile(
    r'"timestamp=([^"]*+)" "userDN=([^"]*+)" "userFQAN=(([^"]++)(?:" "userFQAN=[^"]++){0,50})"'
    r' "ceID=([^"]*+)" "jobID=([^"]*+)" "lrmsID=([^"]*+)"(?: "localUser=([^"]*+)")?(?: "clientID=([^"]*+)")?'
)
_BEFORE_VALUE = re.compile(r'"\s++"(\w++)=')
_LAST_VALUE = re.compile(r'(.*?)"(?: "\w*+)?')  # the next item may be cut within its key
_ESCAPED = re.compile(r'\\(["\\])')


def read_items(line: str) -> tuple[Values, list[str]]:
    """The values, and every FQAN. An item that was cut short is left out."""
    usual = "\\" not in line and _USUAL.fullmatch(line)
    if not usual:
        return _in_any_order(line)
    return usual.group(1, 2, 4, 5, 6, 7, 8, 9), usual[3].split('" "userFQAN=')


def _in_any_order(line: str) -> tuple[Values, list[str]]:
    _, *parts = _BEFORE_VALUE.split('" ' + line, MAX_PIECES)
    keys, values = parts[::2], parts[1::2]
    if last := _LAST_VALUE.fullmatch(values.pop()):
        values.append(last[1])
    if "\\" in line:
        values = [_ESCAPED.sub(r"\1", value) for value in values]
    items = list(zip(keys, values, strict=False))
    return tuple(map(dict(reversed(items)).get, _KEYS)), [value for key, value in items if key == "userFQAN" and value]
