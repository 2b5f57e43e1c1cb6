"""/api: the documents of the commands' `--json`, with their flags as parameters."""

from collections.abc import Iterable

import orjson

from logpipe.answers import Answers
from logpipe.errors import UsageError

COMMANDS = ("search", "holds", "outages", "jobs", "job", "queues", "accounting")

_MOST_EVENTS = 10_000
_SWITCHES = ("active", "all", "count", "ids", "new", "ticket")
"""As on the command line, these need no value."""
_OTHER_ANSWERS = {("holds", "ids"): "releases", ("outages", "ticket"): "ticket"}
_ARGUMENTS = {
    "search": {"q": "query"},
    "job": {"id": "job_id", "all": "unfolded"},
    "releases": {"all": "everything"},
}
_REQUIRED = {"job": "id", "ticket": "incident"}


def document(answers: Answers, command: str, parameters: Iterable[tuple[str, str]]) -> bytes:
    given: dict[str, list[str]] = {}
    for name, value in parameters:
        if value or name in _SWITCHES:
            given.setdefault(name, []).append(value or "true")
    for (its, switch), other in _OTHER_ANSWERS.items():
        if its == command and given.pop(switch, ["0"])[-1].lower() not in ("0", "false", "no", "off"):
            command = other
    if command in _REQUIRED and _REQUIRED[command] not in given:
        raise UsageError(f"give the parameter {_REQUIRED[command]}")
    if command == "search" and "by" not in given and not all(map(_is_few, given.get("limit", ()))):
        raise UsageError(f"limit: give a number from 1 to {_MOST_EVENTS:,}; `logpipe search --limit 0` prints all")
    names = _ARGUMENTS.get(command, {})
    flags = {names.get(name, name): values[0] if len(values) == 1 else values for name, values in given.items()}
    return orjson.dumps(answers.ask(command, flags))


def _is_few(limit: str) -> bool:
    return limit.isdecimal() and len(limit) < 9 and 0 < int(limit) <= _MOST_EVENTS
