"""The lists from which a site and a CE are chosen, and the links that carry the choice to another dashboard.

Each function returns a part of a saved object, and the names of the references that it needs.
"""

from collections.abc import Sequence

from logpipe.dashboards.model import CONTROLS, Dashboard, Json, as_text

_MOST_OPTIONS = 1000


def control_group() -> tuple[Json, list[str]]:
    """For Kibana. Without validation, it applies a choice even if another filter leaves no document for it."""
    panels = {
        label.lower(): {
            "type": "optionsListControl",
            "order": order,
            "width": "medium",
            "grow": True,
            "explicitInput": {"id": label.lower(), "fieldName": field, "title": label, "enhancements": {}},
        }
        for order, (field, label) in enumerate(CONTROLS.items())
    }
    ignored = {"ignoreFilters": False, "ignoreQuery": False, "ignoreTimerange": False, "ignoreValidations": True}
    group = {
        "chainingSystem": "HIERARCHICAL",
        "controlStyle": "oneLine",
        "ignoreParentSettingsJSON": as_text(ignored),
        "panelsJSON": as_text(panels),
    }
    return group, [f"controlGroup_{name}:optionsListDataView" for name in panels]


def links(dashboards: Sequence[Dashboard]) -> tuple[Json, list[str]]:
    """For Kibana. A dashboard with a time range of its own opens on that."""
    names = [f"link_{each.id}_dashboard" for each in dashboards]
    entries = [
        {
            "type": "dashboardLink",
            "id": each.id,
            "label": each.title,
            "order": order,
            "destinationRefName": names[order],
            "options": {"openInNewTab": False, "useCurrentFilters": True, "useCurrentDateRange": not each.since},
        }
        for order, each in enumerate(dashboards)
    ]
    return {"layout": "horizontal", "links": entries}, names


def control_panel() -> tuple[Json, list[str]]:
    """For OpenSearch Dashboards. Its filters are pinned, so that they outlast a plain link."""
    names = [f"control_{number}_index_pattern" for number in range(len(CONTROLS))]
    options = {"type": "terms", "multiselect": True, "dynamicOptions": False, "size": _MOST_OPTIONS, "order": "desc"}
    lists = [
        {
            "type": "list",
            "id": label.lower(),
            "label": label,
            "fieldName": field,
            "parent": "",
            "options": options,
            "indexPatternRefName": name,
        }
        for name, (field, label) in zip(names, CONTROLS.items(), strict=True)
    ]
    params = {"controls": lists, "updateFiltersOnChange": True, "useTimeFilter": False, "pinFilters": True}
    return {"type": "input_control_vis", "aggs": [], "params": params}, names
