"""Cuts a query into tokens.

Lucene wants every `:`, `/` and `[` in a value escaped, but job ids, paths and addresses are full of them. Here a value
runs to the next space, and only what cannot be told apart needs quotes.
"""

import re
from typing import NamedTuple

from logpipe.errors import UsageError
from logpipe.stores.query import field_type

EXISTS = "_exists_"
MAX_NESTING = 20
"""Elasticsearch refuses more than 30 levels, and the stores add a few."""

_QUOTED = r'"(?>[^"\\]|\\.)*+"'
_BOUND = rf'{_QUOTED}|[^\s"\]}}]++'
_SPACE = re.compile(r"\s*")
_OPERATOR = re.compile(r'(?:AND|OR|NOT)(?=[\s()"]|$)|&&|\|\||!(?!=)|[()]')
_SIGN = re.compile(r"[+-](?=[^\s+-])")
_FIELD = re.compile(r"(\*|[@A-Za-z_][\w.*-]*+)\s*(:|(?=[<>=]|!=))", re.ASCII)
_RANGE = re.compile(rf"([\[{{])\s*({_BOUND})\s+(TO|to)\s+({_BOUND})\s*([\]}}])", re.DOTALL)
_COMPARISON = re.compile(r"[<>]=?")
_PHRASE = re.compile(_QUOTED, re.DOTALL)
_WORD = re.compile(r"(?>\\.|\([^\s()\\]*+\)|(?!&&|\|\|)[^\s()\\])++", re.DOTALL)
_SPACED_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d[^\s()]*")
_MISSPELT_OPERATOR = re.compile(r"(and|or|not)(?:\(|$)", re.IGNORECASE)
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_MODIFIER = re.compile(r"(?<!\\)(?:~[0-9.]*|\^[0-9.]+)$")
_REGEX = re.compile(r"/(?:[^/\\]|\\.)+/")
_SPELLINGS = {"&&": "AND", "||": "OR", "!": "NOT", "-": "NOT", "to": "TO"}


class Token(NamedTuple):
    """One word, phrase, field name or operator of a query, with the column at which it was typed."""

    kind: str
    """`field`, `word`, `phrase`, or an operator or bracket as Lucene spells it."""
    text: str
    """As typed, less a phrase's quotes."""
    column: int

    @property
    def plain(self) -> str:
        return ESCAPE.sub(r"\1", self.text)


class QueryError(UsageError):
    """A query is wrong at `column`, which counts from 1."""

    column = 1


def error_at(column: int, problem: str) -> QueryError:
    error = QueryError(f"query, column {column}: {problem}")
    error.column = column
    return error


def quoted(text: str) -> str:
    """How to type `text` as a phrase, for a message: short, and with no control characters."""
    shown = "".join(character if character.isprintable() else "?" for character in text[:60])
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"') + ('..."' if len(text) > 60 else '"')


def scan(text: str) -> list[Token]:
    return _Scanner(text).run()


class _Scanner:
    """Walks through a query's text, and keeps track of the field in force, which decides how a value is read."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._tokens: list[Token] = []
        self._groups: list[tuple[int, str | None]] = []
        """The column of each open parenthesis, and the field that applies inside it."""
        self._field: str | None = None
        """The field whose value comes next."""

    def run(self) -> list[Token]:
        while self._take(_SPACE) and self._at < len(self._text):
            if not (self._operator() or self._field_name() or self._range()):
                self._value()
        if self._groups:
            raise error_at(self._groups[-1][0], "this ( is never closed")
        return self._tokens

    @property
    def _scope(self) -> str | None:
        return self._field or (self._groups[-1][1] if self._groups else None)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _add_symbol(self, match: re.Match[str], group: int = 0) -> None:
        self._tokens.append(Token(_SPELLINGS.get(match[group], match[group]), match[group], match.start(group) + 1))

    def _add_value(self, match: re.Match[str], group: int = 0) -> None:
        kind, text = ("phrase", match[group][1:-1]) if match[group].startswith('"') else ("word", match[group])
        self._tokens.append(Token(kind, text, match.start(group) + 1))
        self._field = None

    def _operator(self) -> bool:
        match = self._take(_OPERATOR) or (None if self._sign_is_of_a_value() else self._take(_SIGN))
        if not match:
            return False
        if match[0] == "(":
            self._groups.append((match.start() + 1, self._scope))
            self._field = None
            if len(self._groups) > MAX_NESTING:
                raise error_at(match.start() + 1, f"groups are nested more than {MAX_NESTING} deep")
        elif match[0] == ")":
            if not self._groups:
                raise error_at(match.start() + 1, "this ) closes nothing")
            self._groups.pop()
        self._add_symbol(match)
        return True

    def _sign_is_of_a_value(self) -> bool:
        is_numeric = field_type(self._scope or "") in ("long", "double")
        return self._field is not None or (is_numeric and self._text[self._at + 1 : self._at + 2].isdigit())

    def _field_name(self) -> bool:
        match = _FIELD.match(self._text, self._at)
        if self._field or not match:
            return False
        name, column, rest = match[1], match.start() + 1, self._text[match.end() :]
        is_known = name == EXISTS or field_type(name) is not None
        # An unknown name before a colon is most likely a mistyped field, which must not pass as text.
        if not is_known and (self._scope or match[0] != f"{name}:" or rest.startswith("//")):
            return False
        if not match[2] and rest.startswith(("=", "!=")):
            raise error_at(column, f"write {name}:VALUE, or NOT {name}:VALUE; to search for this text, quote it")
        self._tokens.append(Token("field", name, column))
        self._field, self._at = name, match.end()
        return True

    def _range(self) -> bool:
        if match := self._take(_RANGE):
            for group, add in enumerate((self._add_symbol, self._add_value) * 2 + (self._add_symbol,), 1):
                add(match, group)
            return True
        if self._scope and self._text[self._at] in "[{":
            raise error_at(self._at + 1, "a range looks like [1 TO 5]; quote a value that starts with a bracket")
        return False

    def _value(self) -> None:
        if self._scope and (comparison := self._take(_COMPARISON)):
            self._add_symbol(comparison)
            self._take(_SPACE)
        column = self._at + 1
        if self._text.startswith('"', self._at):
            match = self._take(_PHRASE)
            if not match:
                raise error_at(column, "this quote is never closed")
        elif match := (field_type(self._scope or "") == "date" and self._take(_SPACED_TIME)) or self._take(_WORD):
            _check_word(match[0], column, is_alone=self._field is None)
        elif self._text.startswith("\\", self._at):
            raise error_at(column, "nothing follows this backslash; write a backslash itself as \\\\")
        else:
            raise error_at(column, "a value is missing")
        self._add_value(match)


def _check_word(word: str, column: int, is_alone: bool) -> None:
    """Refuse what was probably meant as syntax, since taking it as text would give a wrong answer in silence."""
    if is_alone and (operator := _MISSPELT_OPERATOR.match(word)):
        raise error_at(
            column, f"write the operator as {operator[1].upper()}; to search for the word, quote it: {quoted(word)}"
        )
    if word[0] in "'\u2018\u201c":
        raise error_at(column, 'use plain double quotes: "like this"')
    if modifier := _MODIFIER.search(word):
        feature = "fuzzy and proximity search (~) are" if modifier[0][0] == "~" else "boosting (^) is"
        raise error_at(column + modifier.start(), f"{feature} not supported; quote a value that holds this character")
    if _REGEX.fullmatch(word):
        raise error_at(column, f"regular expressions are not supported: use * and ?, or quote a path: {quoted(word)}")
