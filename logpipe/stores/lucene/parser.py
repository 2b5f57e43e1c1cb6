"""A query's text as a checked `Query`."""

import re
from dataclasses import dataclass
from datetime import tzinfo

from rapidfuzz import fuzz, process

from logpipe.schema import EVENT_DATASETS, FIELDS, OWN_DATASETS
from logpipe.stores.lucene.grammar import Clause, Joined, Node, UnfinishedError, first_value, tree_of
from logpipe.stores.lucene.tokens import EXISTS, MAX_NESTING, Token, error_at, quoted, scan
from logpipe.stores.lucene.values import Bound, ValueReader, is_star, time_range
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Exists, Not, Query, Wildcard, field_type

MAX_LENGTH = 10_000
MAX_CLAUSES = 300
"""OpenSearch refuses more than 1,024, and counts some conditions more than once."""

_ANY_FIELD = "*"


def parse_query(
    text: str,
    *,
    since_ms: int | None = None,
    until_ms: int | None = None,
    zone: tzinfo,
    now_ms: int,
) -> Query:
    """Raises `UsageError`. `since_ms` is inclusive and `until_ms` exclusive. `zone` is for dates with no offset."""
    if len(text) > MAX_LENGTH:
        raise error_at(MAX_LENGTH + 1, f"a query may have {MAX_LENGTH:,} characters")
    if undecodable := re.search("[\ud800-\udfff]", text):
        raise error_at(undecodable.start() + 1, "this is not valid UTF-8")
    tokens = scan(text)
    parts = [_ConditionBuilder(tokens, ValueReader(zone, now_ms), text).read()] if tokens else []
    own = [dataset for dataset in OWN_DATASETS if any(_names(part, dataset) for part in parts)]
    if since_ms is not None or until_ms is not None:
        parts.append(time_range("@timestamp", since_ms, until_ms))
    return Query((*EVENT_DATASETS, *own), parts[0] if len(parts) == 1 else AllOf(tuple(parts)))


def _names(condition: Condition, dataset: str) -> bool:
    match condition:
        case AllOf(conditions) | AnyOf(conditions):
            return any(_names(part, dataset) for part in conditions)
        case Wildcard("event.dataset"):
            return bool(condition.regex.match(dataset))
        case _:
            return condition == Equals("event.dataset", dataset)


def _clauses_in(condition: Condition) -> int:
    parts = condition.conditions if isinstance(condition, AllOf | AnyOf) else ()
    return sum(map(_clauses_in, parts)) or 1


@dataclass
class _ConditionBuilder:
    """Checks the fields and values of a query's tree, and makes a condition of it."""

    tokens: list[Token]
    values: ValueReader
    text: str
    clauses: int = 0

    def read(self) -> Condition:
        try:
            root = tree_of(self.tokens)
        except UnfinishedError:
            last = self.tokens[-1]
            if last.kind == "field":
                self._checked_field(last)
            raise error_at(last.column, f"a word, a value or a group is missing after {last.text}") from None
        return self._condition(root, None, 0)

    def _condition(self, node: Node, field: str | None, depth: int) -> Condition:
        negations = 0 if isinstance(node, Clause | Joined) else sum(each.kind == "NOT" for each in node.prefixes)
        if depth + negations > MAX_NESTING:
            raise error_at(first_value(node).column, f"AND, OR and NOT are nested more than {MAX_NESTING} deep")
        if isinstance(node, Joined):
            group = AnyOf if node.operator == "OR" else AllOf
            return group(tuple(self._condition(part, field, depth + 1) for part in node.parts))
        if isinstance(node, Clause):
            clause = self._clause(node, field)
            self.clauses += _clauses_in(clause)
            if self.clauses > MAX_CLAUSES:
                raise error_at(node.values[0].column, f"a query may have {MAX_CLAUSES} clauses")
            return clause
        for prefix in node.prefixes:
            if prefix.kind == "field":
                field = self._checked_field(prefix)
        condition = self._condition(node.inner, field, depth + negations)
        for _ in range(negations):
            condition = Not(condition)
        return condition

    def _clause(self, clause: Clause, field: str | None) -> Condition:
        first = clause.values[0]
        if not clause.opening:
            if field == EXISTS:
                return AllOf() if is_star(first) else Exists(self._declared(first))
            return self.values.term(field, first)
        if field is None or field == EXISTS:
            raise error_at(first.column, "a range needs a field, as in job.cores:[1 TO 8]")
        bound = Bound(first, clause.opening in ("[", "<=", ">="))
        if clause.closing:
            return self.values.range(field, bound, Bound(clause.values[1], clause.closing == "]"), first.column)
        if clause.opening.startswith(">"):
            return self.values.range(field, bound, None, first.column)
        return self.values.range(field, None, bound, first.column)

    def _checked_field(self, token: Token) -> str | None:
        if token.text == _ANY_FIELD:
            return None
        return EXISTS if token.text == EXISTS else self._declared(token)

    def _declared(self, token: Token) -> str:
        name = token.plain
        if field_type(name) == "date_range":
            raise error_at(token.column, f"{name} serves only Kibana's time range; search by a date field")
        if field_type(name) and "*" not in name:
            return name
        problem = f"there is no field {quoted(name)}"
        if nearest := _nearest_field(name):
            problem += f"; did you mean {nearest}?"
        if token.kind == "field":
            typed = self.text[token.column - 1 :].split()[0].rstrip(")")
            problem += f"{'' if nearest else '.'} To search for the text, quote it: {quoted(typed)}"
        raise error_at(token.column, problem)


def _nearest_field(name: str) -> str | None:
    """By the whole name, or by its first or last parts, since people type `status` for `job.status`."""
    wanted = name.lower().removesuffix(".keyword")
    if wanted in FIELDS and "*" not in wanted:
        return wanted
    ends = [field for field in FIELDS if field.endswith(f".{wanted}")]
    starts = [field for field in FIELDS if field.startswith((f"{wanted}.", f"{wanted}_"))]
    alike = process.extractOne(wanted, list(FIELDS), scorer=fuzz.ratio, score_cutoff=65)
    nearest = next(iter([*starts, *ends]), alike[0] if alike else None)
    return nearest and nearest.replace("*", "NAME")
