"""The terms in which dashboards are defined. Both products can draw all that these can say."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import orjson

Json = dict[str, Any]

TIMESTAMP = "@timestamp"


class View(NamedTuple):
    """A data view. All cover the same indices, and differ in what the time picker goes by."""

    id: str
    name: str
    time_field: str | None


EVENTS = View("events", "events", TIMESTAMP)
LISTINGS = View("listings", "by time of listing", "snapshot.time")
"""A listed job's own `@timestamp` can be days before the listing."""
ALL_TIME = View("all-time", "regardless of time", None)
"""For what began before the chosen range and still holds, and for a source that fell silent before it."""
SPANS = View("spans", "by time covered, for tables and numbers", "event.span")
"""For what lasts. Its time field is a range, which a server matches if it overlaps the chosen one, and cannot sort."""
VIEWS = (EVENTS, LISTINGS, ALL_TIME, SPANS)

CONTROLS = {"site.name": "Site", "ce.host": "CE"}
"""The fields for which each dashboard has a list to choose from, with their labels."""

EVERY = 10_000
"""The size of a grouping that leaves out no value."""


class Measure(NamedTuple):
    """A figure that a panel shows for each group, such as a count or a sum."""

    label: str
    operation: Literal["count", "distinct", "sum", "average", "min", "max", "latest"] = "count"
    field: str = ""
    only: str = ""
    """A Lucene query that narrows this metric alone. For `count` and `distinct`."""


class Terms(NamedTuple):
    """Groups documents by the values of a field."""

    label: str
    field: str
    size: int = EVERY
    """Only the outermost grouping may be smaller. OpenSearch Dashboards loses "Other" below a value with a hyphen."""
    order: Literal["largest", "smallest", "a-z", "z-a"] = "largest"
    """The first two go by the panel's first metric, which then cannot be `latest` or have `only`."""
    rest: bool = True
    """Also a group for the values beyond `size`, and one for documents that lack the field."""

    @property
    def by_name(self) -> bool:
        return self.order in ("a-z", "z-a")

    @property
    def direction(self) -> str:
        return "asc" if self.order in ("smallest", "a-z") else "desc"


@dataclass(frozen=True)
class _Panel:
    """Holds what every kind of panel has."""

    id: str
    """Part of the saved object's id. An import cannot remove the object of an id that was given up."""
    title: str
    query: str
    """In Lucene syntax, which the search server itself reads."""
    _: KW_ONLY
    description: str
    view: View = EVENTS


@dataclass(frozen=True, kw_only=True)
class Number(_Panel):
    """A panel with one large figure, or one for each value of `per`."""

    metric: Measure
    per: Terms | None = None


@dataclass(frozen=True, kw_only=True)
class Chart(_Panel):
    """A panel with bars or lines, over time or by rank."""

    metrics: tuple[Measure, ...]
    split: tuple[Terms, ...] = ()
    """A series for each value or, with several, for each combination. Lens takes the first one's settings."""
    ranks: Terms | None = None
    """Horizontal bars for these values, in place of a time axis."""
    lines: bool = False
    """In place of stacked bars."""
    shares: bool = False
    """Each bar is stretched to 100%."""
    dots: Measure | None = None
    """Drawn against an axis of its own."""
    axis_title: str = ""
    """Needed where several metrics share the axis."""

    @property
    def unit(self) -> str:
        return self.axis_title or self.metrics[0].label

    @property
    def time_field(self) -> str:
        return self.view.time_field or TIMESTAMP


@dataclass(frozen=True, kw_only=True)
class Table(_Panel):
    """A panel with a row for each combination of the groups' values."""

    groups: tuple[Terms, ...]
    metrics: tuple[Measure, ...]


@dataclass(frozen=True, kw_only=True)
class Documents(_Panel):
    """A panel that lists documents, newest first. It is stored as a saved search."""

    columns: tuple[str, ...]


Panel = Number | Chart | Table | Documents


class Row(NamedTuple):
    """Panels that stand side by side on a dashboard."""

    height: int
    panels: tuple[Panel, ...]
    """They share the width evenly."""


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    """One page of panels."""

    id: str
    title: str
    description: str
    rows: tuple[Row, ...]
    since: str | None = None
    """The range that opening it sets. With none it keeps the current one, so that links carry a zoomed range along."""


def lucene(query: str) -> Json:
    return {"query": query, "language": "lucene"}


def as_text(value: object) -> str:
    """Many attributes of a saved object are strings that hold JSON."""
    return orjson.dumps(value).decode()
