"""An input's `pattern`: a regular expression whose named groups fill the fields of a line of text.

It runs on RE2, whose time grows only in proportion to the line. It sees a line after its secrets are removed, and has
no say in an event's time or id, so a new pattern never stores a line twice.
"""

import re
from datetime import tzinfo
from functools import cache
from typing import Any

import re2

from logpipe.config.values import did_you_mean
from logpipe.parsers import registry
from logpipe.parsers.base import Context, Fields
from logpipe.parsers.fields import Field
from logpipe.parsers.plain.stamps import StampTimes, find_stamp
from logpipe.parsers.text import finite, storable
from logpipe.parsers.times import iso
from logpipe.schema import FIELDS, field_named

MAX_CHARACTERS = 16_384
"""A pattern sees this much of a line."""
_MAX_INSTRUCTIONS = 10_000
"""At worst, RE2 runs each of them for each character."""

_RESERVED = ("@timestamp", "event.dataset", "snapshot.")
_ESCAPE_OR_GROUP = re.compile(r"\\.|\(\?P?<(?![=!])([^<>()]+)>", re.DOTALL)
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class LinePattern:
    """A checked pattern. Making one raises ValueError with what is wrong."""

    def __init__(self, text: str) -> None:
        self._groups: dict[str, tuple[str, Field]] = {}
        options = re2.Options()
        options.log_errors = False
        try:
            self._regex = re2.compile(_ESCAPE_OR_GROUP.sub(self._numbered, text).encode(), options)
        except re2.error as error:
            problem = error.args[0].decode(errors="replace")
            raise ValueError(f"{problem}; the syntax is RE2's, which has no look-around or back-references") from None
        if self._regex.programsize > _MAX_INSTRUCTIONS:
            raise ValueError("it is too large to be quick on every line; use + or * in place of counts such as {1,999}")
        self._numbers = [(number, *self._groups[group.decode()]) for group, number in self._regex.groupindex.items()]
        if not self._numbers:
            raise ValueError(r"it fills no field; name a group after one, as in (?P<job.id>\d+)")

    def fill(self, event: Fields, zone: tzinfo, time_ms: int) -> None:
        """Add what the first line gives. A value that does not fit its field is named in `error.message`."""
        message = event["message"]
        line = message[:MAX_CHARACTERS].partition("\n")[0]
        if not (match := self._regex.search(line.encode())):
            return
        for number, name, field in self._numbers:
            text = (match[number] or b"").decode(errors="replace").strip()
            if text in ("", "-"):
                continue
            if name == "message":
                event[name] = text + message[len(line) :]
            elif field.many:
                event[name] = [*event.get(name, ()), *text.replace(",", " ").split()]
            else:
                try:
                    event[name] = _converted(text.lower() if name == "ce.host" else text, field, zone, time_ms)
                except (ValueError, KeyError):
                    event["error.message"] = f"the pattern gave {name} a value that is not a {field.type}"

    def _numbered(self, found: re.Match[str]) -> str:
        """RE2 takes no dot in a group's name, and tells no two groups of one name apart."""
        if found[1] is None:
            return found[0]
        group = f"g{len(self._groups)}"
        self._groups[group] = _field_of(found[1])
        return f"(?P<{group}>"


compiled = cache(LinePattern)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def _field_of(group: str) -> tuple[str, Field]:
    """A group may spell `job.exit_code` as it is, or as `job_exit_code` or `job__exit_code`."""
    by_plain_name = {_plain(name): name for name in FIELDS if not name.endswith("*")}
    name = group if field_named(group) else by_plain_name.get(_plain(group), group.replace("__", "."))
    fillable = [field for field in registry.FIELDS if not field.name.startswith(_RESERVED)]
    if (field := field_named(name)) is None:
        names = [field.name for field in fillable]
        ending = next((each for each in names if each.endswith(f".{group}") or each == f"{group}.name"), group)
        hint = did_you_mean(ending, names) or "; `logpipe fields` lists them"
        raise ValueError(f"the group {group} names no field{hint}")
    if field not in fillable:
        raise ValueError(f"the group {group} names {name}, which logpipe sets itself; write (?:...) to match it only")
    return name, field


def _converted(text: str, field: Field, zone: tzinfo, time_ms: int) -> Any:
    """A date that lacks its year takes it from `time_ms`, the line's own time."""
    match field.type:
        case "long":
            return storable(int(text))
        case "double":
            return finite(text)
        case "boolean":
            return _BOOLEANS[text.lower()]
        case "date":
            if stamp := find_stamp(text) or find_stamp(f"{text} 00:00"):
                return iso(StampTimes(Context("", zone, time_ms), {}).next(stamp))
            raise ValueError("no date")
        case _:
            return text
