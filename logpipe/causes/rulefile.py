"""Reads and checks one rules file."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from logpipe.errors import UsageError

VERSION = 1

# For each list of rules, the key that holds a rule's result, if it has one.
_RESULT_KEYS = {
    "unwrap": "replace",
    "value": "name",
    "code": "",
    "rewrite": "replace",
    "exact": "",
    "wrapper": "",
    "classify": "category",
    "advise": "advice",
}
_CONDITION_KEYS = {"classify": ["codes"], "advise": ["category"]}
_WORD_LISTS = ("familiar", "endings", "cues")


@dataclass(frozen=True)
class Rule:
    """One regular expression of a rules file, with the replacement, name, category or advice that it gives."""

    match: str
    when: str
    """Text that the message must contain. Testing for it is far cheaper than running the regex."""
    result: str
    source: str
    """The file and key, for error messages."""
    codes: frozenset[int] = frozenset()
    """If there are any, a `classify` rule is only for holds with one of these codes."""
    category: str = ""
    """The category of the causes that an `advise` rule is for."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """Compiled when it is first needed, since a command uses few of the rules."""
        return re.compile(self.match)

    def fits(self, text: str, code: int = 0) -> bool:
        return (not self.codes or code in self.codes) and self.when in text and bool(self.regex.search(text))


@dataclass(frozen=True, slots=True)
class RuleFile:
    """The checked content of one rules file: its rules by kind, its lists of words, and its advice by category."""

    rules: dict[str, list[Rule]]
    words: dict[str, list[str]]
    advice: dict[str, str]


def read_rule_file(path: Path) -> RuleFile:
    document = _load(path)
    _refuse_unknown_keys(document, ["version", "words", "advice", *_RESULT_KEYS], f"{path}: ")
    version = document.get("version")
    if type(version) is not int or version != VERSION:
        raise UsageError(f"{path}: version: this release reads rules files that say `version = {VERSION}`")
    words = _strings(document.get("words", {}), f"{path}: words")
    _refuse_unknown_keys(words, _WORD_LISTS, f"{path}: words.")
    return RuleFile(
        rules={kind: list(_rules(kind, document.get(kind, []), f"{path}: {kind}")) for kind in _RESULT_KEYS},
        words={name: words.get(name, "").lower().split() for name in _WORD_LISTS},
        advice=_strings(document.get("advice", {}), f"{path}: advice"),
    )


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: cannot read the rules file: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not TOML in UTF-8: {error}") from error


def _refuse_unknown_keys(table: dict[str, Any], allowed: Sequence[str], prefix: str) -> None:
    for key in table:
        if key not in allowed:
            raise UsageError(f"{prefix}{key}: unknown key; expected one of {', '.join(allowed)}")


def _strings(table: object, source: str) -> dict[str, str]:
    if not isinstance(table, dict):
        raise UsageError(f"{source}: must be a table")
    for key, value in table.items():
        if not isinstance(value, str):
            raise UsageError(f"{source}.{key}: must be a string")
    return table


def _rules(kind: str, tables: object, source: str) -> Iterator[Rule]:
    if not isinstance(tables, list):
        raise UsageError(f"{source}: must be a list of tables, each headed [[{kind}]]")
    for number, table in enumerate(tables, 1):
        yield _rule(kind, table, f"{source}[{number}]")


def _rule(kind: str, table: Any, source: str) -> Rule:
    key = _RESULT_KEYS[kind]
    codes = table.pop("codes", []) if kind == "classify" and isinstance(table, dict) else []
    if not isinstance(codes, list) or any(type(code) is not int or code < 1 for code in codes):
        raise UsageError(f"{source}.codes: must be a list of hold codes, such as [3, 26]")
    table = _strings(table, source)
    _refuse_unknown_keys(
        table, ["match", "when", *([key] if key else []), *_CONDITION_KEYS.get(kind, [])], f"{source}."
    )
    for required in ("match", "category", "advice") if kind == "advise" else () if codes else ("match",):
        if not table.get(required):
            raise UsageError(f"{source}.{required}: is required")
    result = table.get(key, "")
    if key == "name" and not re.fullmatch("[a-z]*", result):
        raise UsageError(f"{source}.name: must be lower-case letters")
    return Rule(
        table.get("match", ""), table.get("when", ""), result, source, frozenset(codes), table.get("category", "")
    )


def check_expressions(file: RuleFile) -> RuleFile:
    """Compile all of a site's rules at once, so that a mistake shows at the start."""
    for kind, rules in file.rules.items():
        for rule in rules:
            try:
                regex = rule.regex
            except (re.error, OverflowError, RecursionError) as error:
                raise UsageError(f"{rule.source}.match: not a regular expression: {error}") from error
            try:
                regex.sub(rule.result if _RESULT_KEYS[kind] == "replace" else "", "")
            except (re.error, IndexError) as error:
                raise UsageError(f"{rule.source}.replace: {error}") from error
    return file
