"""The address of a page: its view and its parameters. Every link keeps the filters, and is relative."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape

from logpipe.web.question import typed

FILTERS = ("site", "ce", "since", "until")

_VIEW_OF_SECTION = {"causes": "holds", "held": "holds", "rates": "jobs", "gaps": "sources"}
_OF_ONE_THING = ("incident", "job")


@dataclass(frozen=True)
class Visit:
    """One request for a page, and the links that lead on from it."""

    view: str
    """The path without its slash, so empty for the first page."""
    params: Mapping[str, str]

    @property
    def address(self) -> str:
        query = urlencode(self.params, safe=":", quote_via=quote)
        return f"./{self.view}{'?' * bool(query)}{query}"

    def url(self, view: str, **params: object) -> Markup:
        """Another view, with the same filters. A parameter that is None is left out."""
        chosen = {name: self.params.get(name) for name in FILTERS} | params
        return escape(Visit(view, {name: str(value) for name, value in chosen.items() if value}).address)

    def here(self, **changes: object) -> Markup:
        """This view with other parameters, from its first page."""
        return self.url(self.view, **{**self.params, "page": None, **changes})

    def narrowed(self, **changes: object) -> Markup:
        """As `here`. The page of one incident or job has nothing to narrow, so it leads to the first page."""
        return self.url("", **changes) if self.view in _OF_ONE_THING else self.here(**changes)

    def during(self, view: str, start_ms: int, end_ms: int, **params: object) -> Markup:
        given = {name: value for name, value in params.items() if value}
        return self.url(view, since=typed(start_ms), until=typed(end_ms), **given)

    def href(self, anchor: str) -> Markup:
        """Where the console has what the report has under that anchor."""
        kind, _, item = anchor.partition("-")
        if kind == "incident":
            return self.url("incident", id=item)
        if kind == "cause":
            if self.view == "holds":
                return self.here(cluster=item)
            return self.url("holds", cluster=item, incident=self.params.get("id"))
        if item:
            return self.url("accounting", finding=item)
        return self.url(_VIEW_OF_SECTION.get(kind, kind), active=int(kind == "held"))
