"""The saved objects of one index prefix, for one product."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import orjson

from logpipe.dashboards import controls, lens, opensearch
from logpipe.dashboards.definition import DASHBOARDS
from logpipe.dashboards.fields import FORMATS, HIDDEN, fields
from logpipe.dashboards.model import (
    ALL_TIME,
    TIMESTAMP,
    VIEWS,
    Dashboard,
    Documents,
    Json,
    Panel,
    View,
    as_text,
    lucene,
)
from logpipe.stores.elastic.names import index_patterns

Product = Literal["kibana", "opensearch-dashboards"]

# The formats that these objects are written in. A server migrates from them, and refuses any newer than its own.
_KIBANA_STAMPS = {
    "index-pattern": "8.0.0",
    "search": "8.0.0",
    "visualization": "8.5.0",
    "lens": "8.9.0",
    "dashboard": "8.9.0",
}
_OPENSEARCH_STAMPS = {"index-pattern": "7.6.0", "search": "7.9.3", "visualization": "7.10.0", "dashboard": "7.9.3"}

_GRID_WIDTH = 48
_LINKS_HEIGHT, _TEXT_HEIGHT, _CONTROLS_HEIGHT = 2, 4, 7
_AS_HIGH_AS_NEEDED = -1
_REFRESH_MS = 300_000
_VIEW_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"


def ndjson(product: Product, prefix: str) -> bytes:
    objects = _Renderer(product == "kibana", prefix).objects()
    return b"".join(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in objects)


def link_to(prefix: str, dashboard: Dashboard) -> str:
    """Relative to the dashboards' own page, so that it stays in the space and under any base path."""
    return f"#/view/{_object_id(prefix, dashboard.id)}"


def _object_id(prefix: str, name: str) -> str:
    """No prefix has a dot, so the ids of two prefixes never meet."""
    return f"{prefix}.{name}"


def _search_source(query: Json, **more: str) -> Json:
    return {"kibanaSavedObjectMeta": {"searchSourceJSON": as_text({"query": query, "filter": [], **more})}}


_NO_SEARCH = _search_source({"query": "", "language": "kuery"})


@dataclass(frozen=True)
class _Renderer:
    """Turns the definitions into saved objects for one product and one index prefix."""

    is_kibana: bool
    prefix: str

    def objects(self) -> Iterator[Json]:
        yield from map(self._view, VIEWS)
        panels = dict.fromkeys(panel for dashboard in DASHBOARDS for row in dashboard.rows for panel in row.panels)
        yield from map(self._panel, panels)
        yield from map(self._introduction, DASHBOARDS)
        if not self.is_kibana:
            yield self._controls()
        yield from map(self._dashboard, DASHBOARDS)

    def _object(self, kind: str, name: str, attributes: Json, references: list[Json]) -> Json:
        stamps: Json = (
            {"coreMigrationVersion": "8.8.0", "typeMigrationVersion": _KIBANA_STAMPS[kind]}
            if self.is_kibana
            else {"migrationVersion": {kind: _OPENSEARCH_STAMPS[kind]}}
        )
        head = {"type": kind, "id": _object_id(self.prefix, name)}
        return {**head, **stamps, "attributes": attributes, "references": references}

    def _named(self, title: str, description: str) -> Json:
        return {"title": f"{self.prefix}: {title}", "description": description}

    def _view(self, view: View) -> Json:
        patterns = index_patterns(self.prefix)
        if self.is_kibana:
            # `setup` can run before there is any index.
            attributes: Json = {
                "title": ",".join(patterns),
                "name": f"{self.prefix}: {view.name}",
                "allowNoIndex": True,
            }
        else:
            # Here a view is known by its patterns alone. One that matches no index tells them apart.
            title = ",".join([f"{_object_id(self.prefix, view.id)}*", *patterns])
            attributes = {"title": title, "fields": as_text(list(fields().values()))}
        if view.time_field:
            attributes["timeFieldName"] = view.time_field
        attributes |= {
            "fieldFormatMap": as_text(FORMATS),
            "sourceFilters": as_text([{"value": name} for name in HIDDEN]),
        }
        return self._object("index-pattern", view.id, attributes, [])

    def _references(self, view: View, names: Iterable[str]) -> list[Json]:
        return [{"type": "index-pattern", "id": _object_id(self.prefix, view.id), "name": name} for name in names]

    def _panel(self, panel: Panel) -> Json:
        names = [_VIEW_REFERENCE]
        attributes = _search_source(lucene(panel.query), indexRefName=_VIEW_REFERENCE)
        if isinstance(panel, Documents):
            kind = "search"
            attributes |= {"columns": panel.columns, "sort": [[TIMESTAMP, "desc"]]}
            attributes |= {"rowHeight": _AS_HIGH_AS_NEEDED} if self.is_kibana else {}
        elif self.is_kibana:
            kind = "lens"
            drawn_as, state = lens.lens_state(panel)
            attributes, names = {"visualizationType": drawn_as, "state": state}, lens.reference_names(state)
        else:
            kind = "visualization"
            attributes |= _visualization(panel.title, opensearch.vis_state(panel), opensearch.ui_state(panel))
        references = self._references(panel.view, names)
        return self._object(kind, panel.id, self._named(panel.title, panel.description) | attributes, references)

    def _introduction(self, current: Dashboard) -> Json:
        """Kibana has a panel of its own for the links. Plain ones keep only pinned filters."""
        links = (
            f"**{each.title}**" if each is current else f"[{each.title}]({link_to(self.prefix, each)})"
            for each in DASHBOARDS
        )
        text = current.description if self.is_kibana else f"{' · '.join(links)}\n\n{current.description}"
        state = {
            "type": "markdown",
            "aggs": [],
            "params": {"markdown": text, "fontSize": 12, "openLinksInNewTab": False},
        }
        return self._plain_visualization(f"{current.id}-links", f"Introduction to {current.title}", state, [])

    def _controls(self) -> Json:
        state, names = controls.control_panel()
        return self._plain_visualization("controls", "Site and CE", state, self._references(ALL_TIME, names))

    def _plain_visualization(self, name: str, title: str, state: Json, references: list[Json]) -> Json:
        attributes = self._named(title, "") | _NO_SEARCH | _visualization(title, state, {})
        return self._object("visualization", name, attributes, references)

    def _dashboard(self, dashboard: Dashboard) -> Json:
        attributes = self._named(dashboard.title, dashboard.description) | _NO_SEARCH | _time_range(dashboard.since)
        panels: list[Json] = []
        references: list[Json] = []
        if self.is_kibana:
            panels, references = self._links_panel(dashboard)
            attributes["controlGroupInput"], names = controls.control_group()
            references += self._references(ALL_TIME, names)
            rows = [(_TEXT_HEIGHT, [(self._introduction(dashboard), "")])]
        else:
            rows = [(_CONTROLS_HEIGHT, [(self._introduction(dashboard), ""), (self._controls(), "")])]
        rows += [(row.height, [(self._panel(each), each.title) for each in row.panels]) for row in dashboard.rows]
        top = _LINKS_HEIGHT if self.is_kibana else 0
        for height, members in rows:
            width = _GRID_WIDTH // len(members)
            for column, (shown, title) in enumerate(members):
                place = {"x": column * width, "y": top, "w": width, "h": height}
                panel, reference = self._placed(dashboard, len(panels), shown, title, place)
                panels.append(panel)
                references.append(reference)
            top += height
        options = {"useMargins": True, "hidePanelTitles": False}
        attributes |= {"version": 1, "panelsJSON": as_text(panels), "optionsJSON": as_text(options)}
        return self._object("dashboard", dashboard.id, attributes, references)

    def _links_panel(self, dashboard: Dashboard) -> tuple[list[Json], list[Json]]:
        panel = self._entry(dashboard, 0, "", {"x": 0, "y": 0, "w": _GRID_WIDTH, "h": _LINKS_HEIGHT})
        panel["embeddableConfig"]["attributes"], names = controls.links(DASHBOARDS)
        references = [
            {"type": "dashboard", "id": _object_id(self.prefix, each.id), "name": f"{panel['panelIndex']}:{name}"}
            for each, name in zip(DASHBOARDS, names, strict=True)
        ]
        return [panel | {"type": "links"}], references

    def _placed(self, dashboard: Dashboard, number: int, shown: Json, title: str, place: Json) -> tuple[Json, Json]:
        """A dashboard's entry for a saved object, and the reference by which it finds that."""
        panel = self._entry(dashboard, number, title, place)
        name = panel["panelRefName"] = f"panel_{panel['panelIndex'] if self.is_kibana else number}"
        if self.is_kibana:
            panel["type"], name = shown["type"], f"{panel['panelIndex']}:{name}"
        return panel, {"type": shown["type"], "id": shown["id"], "name": name}

    def _entry(self, dashboard: Dashboard, number: int, title: str, place: Json) -> Json:
        """No two dashboards share an index, since following a link can keep a panel whose index stays the same."""
        index = f"{dashboard.id}-{number}"
        return {
            "panelIndex": index,
            "gridData": place | {"i": index},
            "title": title,
            "embeddableConfig": {"hidePanelTitles": not title},
            "version": "8.9.0" if self.is_kibana else "7.10.0",
        }


def _visualization(title: str, state: Json, ui_state: Json) -> Json:
    return {"version": 1, "uiStateJSON": as_text(ui_state), "visState": as_text({"title": title, **state})}


def _time_range(since: str | None) -> Json:
    if not since:
        return {"timeRestore": False}
    refresh = {"pause": False, "value": _REFRESH_MS}
    return {"timeRestore": True, "timeFrom": since, "timeTo": "now", "refreshInterval": refresh}
