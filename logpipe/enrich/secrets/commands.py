"""Passwords that only their place in a command gives away."""

import re
from collections.abc import Iterator
from functools import partial

from logpipe.enrich.secrets.values import (
    GAP,
    GLANCE,
    QUOTE,
    QUOTES,
    SecretFinder,
    Span,
    end_of_value,
    secret_at,
    stands_for_a_value,
)

_NEXT = rf"{QUOTES},?{GAP}"
"""From one word to the next, also where each is quoted, as in HTCondor's Arguments or a JSON list."""
_ARGUMENTS = (
    r"""(?>(?:[^\n|;&"'\\]++|"[^"\n]{0,1024}+"(?!\w)|'[^'\n]{0,1024}+'(?!\w)|\\\r?\n|\\;|[^\n|;&]|&(?![& ])){0,9999})"""
)
_REGISTRY_CLIENTS = "docker|podman|buildah|skopeo|oras|registry"
_LOGIN = rf"(?:{_REGISTRY_CLIENTS}|remote|az|oc)(?: --?[\w-]++[ =]\S{{1,256}}+){{0,3}}{_NEXT}{QUOTES}login"


def _passwords(command: re.Pattern[str], option: re.Pattern[str], text: str, lower: str) -> Iterator[Span]:
    """What follows the option, in each use of the program."""
    for use in command.finditer(text):
        position, end = use.span(1)
        while found := option.search(text, position, end):
            position = found.end()
            for span in _password_after(found):
                position = span[1]
                yield span


def _password_after(option: re.Match[str]) -> Iterator[Span]:
    text, start = option.string, option.end()
    if "user" not in option.re.groupindex:
        yield from secret_at(text, start)
    elif not stands_for_a_value(text, start):
        word = text[option.start("user") : end_of_value(text, option.start("user"))]
        is_all_quoted = word[0] in "\\\"'" and word.lstrip("\\")[0] not in option["user"].lstrip("\\\"'")
        if (end := option.start("user") + len(word.rstrip("\\\"'") if is_all_quoted else word)) > start:
            yield start, end


def _program(hints: str, name: str, option: str) -> SecretFinder:
    command = re.compile(rf"\b(?:{name})(?={_NEXT})({QUOTES}{_ARGUMENTS})")
    return SecretFinder(tuple(hints.split("|")), partial(_passwords, command, re.compile(rf"""(?<=[\s"']){option}""")))


def _with_value(flag: str) -> str:
    return rf"{flag}(?:{_NEXT}(?!-)|=|(?=\S))"


def _with_user(flag: str, separator: str) -> str:
    return rf"{flag}(?>{_NEXT}|=|)(?P<user>[^\s{separator}]{{0,{GLANCE}}}+){separator}"


def _after(pattern: re.Pattern[str], text: str, lower: str) -> Iterator[Span]:
    position = 0
    while match := pattern.search(lower, position):
        spans = list(secret_at(text, match.end()))
        position = spans[0][1] if spans else match.end()
        yield from spans


_READS_A_PASSWORD = r"(?:password-stdin|pwstdin|kinit|chpasswd|passwd --stdin|sudo -s)\b"
_LEADS = {
    "sshpass": rf"sshpass{_NEXT}(?:-v{GAP})?{QUOTES}-p(?:{_NEXT})?",
    "pass:": rf"-pass(?:in|out|word)?{_NEXT}{QUOTES}pass:",
    "identified ": rf"identified (?:with \w++ )?by (?={QUOTE})",
    "sqlplus": r"sqlplus(?: -\w++){0,4} \w++/",
    "stdin|kinit|chpasswd|sudo -s": (
        rf"(?:echo|printf)(?: -n| {QUOTE}?%s(?:\\n)?{QUOTE}?)? "
        rf"(?=[^|\n]{{1,256}}+\|[^|\n;]{{0,256}}?{_READS_A_PASSWORD})"
        rf"|{_READS_A_PASSWORD}[^|\n;<]{{0,256}}+<<< ?"
    ),
}
"""Text that the password follows at once, by its hints."""

COMMANDS = (
    _program("curl", "curl", _with_user("(?:-[A-Za-z]{0,8}[uU]|--(?:proxy-)?user)", ":")),
    _program("lftp", "lftp", _with_user("-u", ",")),
    _program("smbclient", "smbclient", _with_user("(?:-U|--user)", "%")),
    _program("mysql|mariadb", r"(?:mysql|mariadb)[a-z-]{0,12}+", r"-p(?=\S)"),
    _program(f"{_REGISTRY_CLIENTS}|remote login|az login|oc login", _LOGIN, _with_value("-p")),
    _program("mongo", "mongo(?:sh|dump|restore|export|import)", _with_value("-p")),
    _program("ldap", "ldap(?:search|add|modify|delete|whoami|passwd)", _with_value("-w")),
    _program("redis-cli", "redis-cli", _with_value("-a")),
    _program("ipmitool|sqlcmd|zip ", "ipmitool|sqlcmd|zip|unzip", _with_value("-P")),
    *(SecretFinder(tuple(hints.split("|")), partial(_after, re.compile(lead))) for hints, lead in _LEADS.items()),
)
