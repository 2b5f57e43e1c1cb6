"""Tokens as a tree. NOT, + and a field bind tightest, then AND, then OR."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from logpipe.stores.lucene.tokens import Token, error_at

_PREFIXES = ("NOT", "+", "field")
_VALUES = ("word", "phrase")
_COMPARISONS = ("<", "<=", ">", ">=")
_RANGES = ("[", "{")
_STARTS = (*_PREFIXES, *_VALUES, *_COMPARISONS, *_RANGES, "(")


class Clause(NamedTuple):
    """A value, a comparison with one, or a range of two."""

    opening: str
    values: tuple[Token, ...]
    closing: str = ""


class Prefixed(NamedTuple):
    """A clause or a group, with the NOT, + and field names that stand before it."""

    prefixes: list[Token]
    inner: "Node"


class Joined(NamedTuple):
    """Several parts that AND or OR joins."""

    operator: str
    parts: list["Node"]


Node = Clause | Prefixed | Joined


class UnfinishedError(Exception):
    """The query ends where more has to follow."""


def tree_of(tokens: list[Token]) -> Node:
    """The scanner has seen to it that brackets match, that ranges are whole, and that groups are not too deep."""
    return _Grammar(tokens).any_of()


def first_value(node: Node) -> Token:
    while not isinstance(node, Clause):
        node = node.inner if isinstance(node, Prefixed) else node.parts[0]
    return node.values[0]


class _Grammar:
    """Builds the tree by recursive descent. Each method takes the tokens of one rule."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = deque(tokens)

    def any_of(self) -> Node:
        return self._joined("OR", ("OR",), self._all_of)

    def _all_of(self) -> Node:
        return self._joined("AND", ("AND", *_STARTS), self._prefixed)

    def _joined(self, operator: str, continuations: tuple[str, ...], part: Callable[[], Node]) -> Node:
        parts = [part()]
        while self._next_is(continuations):
            if self._next_is((operator,)):
                self._tokens.popleft()
            parts.append(part())
        return Joined(operator, parts) if len(parts) > 1 else parts[0]

    def _prefixed(self) -> Node:
        prefixes = []
        while self._next_is(_PREFIXES):
            prefixes.append(self._tokens.popleft())
        return Prefixed(prefixes, self._clause_or_group())

    def _clause_or_group(self) -> Node:
        token = self._take(_STARTS)
        if token.kind in _VALUES:
            return Clause("", (token,))
        if token.kind in _COMPARISONS:
            return Clause(token.kind, (self._take(_VALUES),))
        if token.kind in _RANGES:
            low, _, high, closing = (self._tokens.popleft() for _ in range(4))
            return Clause(token.kind, (low, high), closing.kind)
        group = self.any_of()
        self._take((")",))
        return group

    def _next_is(self, kinds: tuple[str, ...]) -> bool:
        return bool(self._tokens) and self._tokens[0].kind in kinds

    def _take(self, kinds: tuple[str, ...]) -> Token:
        if not self._tokens:
            raise UnfinishedError
        token = self._tokens.popleft()
        if token.kind not in kinds:
            raise error_at(token.column, f"a word, a value or a group is missing before {token.text}")
        return token
