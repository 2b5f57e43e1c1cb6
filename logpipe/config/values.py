"""The kinds of value that settings have, and what is said of a bad one."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from logpipe.parsers.times import UNIT_SECONDS

INDEX_PREFIX = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
"""Short, since a search names two patterns for each dataset, and servers refuse a request line of over 4 kB."""

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)?")
_HOST = re.compile(r"[\w.-]+|\[?[0-9a-fA-F]*(?::[0-9a-fA-F.]*){2,7}]?", re.ASCII)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def _seconds(value: object) -> float:
    match = _DURATION.fullmatch(str(value).strip())
    if not match or not float(match[1]):
        raise ValueError(f"{value!r} is not a duration such as 30s, 5m, 12h or 7d")
    return float(match[1]) * UNIT_SECONDS[match[2] or "s"]


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or "; use a name such as Europe/Zurich or UTC"
        raise ValueError(f"unknown time zone {name!r}{hint}") from None
    return name


def one_of(choices: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"{name!r} is none of {', '.join(choices)}{did_you_mean(name, choices)}")
        return name

    return AfterValidator(check)


def _index_prefix(prefix: str) -> str:
    if not INDEX_PREFIX.fullmatch(prefix):
        raise ValueError(f"{prefix!r} must be up to 40 lower-case letters, digits, - and _, and start with no - or _")
    return prefix


def _arguments(value: object) -> object:
    if not isinstance(value, list | tuple) or any("\0" in str(each) for each in value):
        raise ValueError('must be a list of arguments, such as ["condor_q", "-json"], since no shell is used')
    return value


def _url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url, re.ASCII) or not url.isascii():
        raise ValueError("must be an http or https URL in ASCII, with no spaces and no user or password")
    return url


def _hosts(value: object) -> object:
    hosts = value.split(",") if isinstance(value, str) else value
    if not isinstance(hosts, list | tuple) or not all(_HOST.fullmatch(str(host).strip()) for host in hosts):
        raise ValueError('must be a list of host names, such as ["es1.example.org"], with no scheme, port or wildcard')
    return hosts


ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
COMMA_SEPARATED = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
SPACE_SEPARATED = BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)

Duration = Annotated[float, BeforeValidator(_seconds)]
Name = Annotated[str, Field(min_length=1, max_length=255)]
Zone = Annotated[str, AfterValidator(_zone)]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Words = Annotated[tuple[str, ...], ONE_OR_MANY]
Command = Annotated[tuple[str, ...], BeforeValidator(_arguments)]
Hosts = Annotated[tuple[str, ...], BeforeValidator(_hosts)]
Url = Annotated[str, AfterValidator(_url)]
IndexPrefix = Annotated[str, AfterValidator(_index_prefix)]
