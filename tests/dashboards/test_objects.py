"""The structure of the saved objects: what an import refuses, and what it lets through as a broken panel."""

import json
import re
import subprocess
import sys
from fnmatch import fnmatch
from itertools import combinations
from pathlib import Path

import pytest

from logpipe.dashboards.model import EVERY
from logpipe.dashboards.objects import ndjson
from logpipe.schema import EVENT_DATASETS, OWN_DATASETS
from tests.dashboards.searches import PRODUCTS, controls, rendered, searches

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared/samples/kibana"
EXPORTS = {"kibana": "kibana8-*.ndjson", "opensearch-dashboards": "opensearch2-*.ndjson"}
JSON_STRINGS = {
    "fields",
    "fieldFormatMap",
    "searchSourceJSON",
    "visState",
    "uiStateJSON",
    "panelsJSON",
    "optionsJSON",
    "sourceFilters",
    "ignoreParentSettingsJSON",
}

_COLUMN = "lens/attributes/state/datasourceStates/formBased/layers/*/columns/*"
_VIS = "visualization/attributes/visState/$"
_MARKDOWN = {"markdown_vis.ts": (f"{_VIS}/params", "markdown fontSize openLinksInNewTab")}
# Keys that the exports happen not to have, by the file or type in the product's source that declares them.
FROM_THE_SOURCE = {
    "kibana": {
        **_MARKDOWN,
        "dashboardAttributesSchema": ("dashboard/attributes", "timeFrom timeTo refreshInterval"),
        "DataViewAttributes": ("index-pattern/attributes", "name allowNoIndex fieldFormatMap sourceFilters"),
        "form_based/to_expression.ts": (_COLUMN, "filter"),
        "definitions/metrics.tsx": (f"{_COLUMN}/params", "emptyAsNull"),
        "definitions/terms/index.tsx": (f"{_COLUMN}/params", "secondaryFields"),
        "definitions/last_value.tsx": (f"{_COLUMN}/params", "sortField showArrayValues"),
        "metric/types.ts": ("lens/attributes/state/visualization", "metricAccessor breakdownByAccessor maxCols"),
        "saved_objects/schema.ts": ("search/attributes", "rowHeight"),
        "links/cm_services.ts": ("dashboard/attributes/panelsJSON/$/[]/embeddableConfig/attributes", "layout links"),
        "xy/types.ts": ("lens/attributes/state/visualization", "yTitle"),
    },
    "opensearch-dashboards": {
        **_MARKDOWN,
        "IndexPatternAttributes": ("index-pattern/attributes", "fieldFormatMap sourceFilters"),
        "get_table_ui_state.ts": ("visualization/attributes/uiStateJSON/$", "vis"),
        "top_hit.ts": (f"{_VIS}/aggs/[]/params", "aggregate sortField sortOrder"),
        "sibling_pipeline_agg_helper.ts": (f"{_VIS}/aggs/[]/params", "customBucket customMetric"),
        "horizontal_bar.ts": (f"{_VIS}/params/categoryAxes/[]/labels", "rotate"),
        "metric_vis_type.ts": (f"{_VIS}/params", "metric"),
    },
}

each_product = pytest.mark.parametrize("product", PRODUCTS)


def of_type(objects, kind):
    return [each for each in objects if each["type"] == kind]


def panels_of(dashboard):
    return json.loads(dashboard["attributes"]["panelsJSON"])


@each_product
def test_the_committed_files_are_current(product):
    committed = (ROOT / "index_templates" / f"{product}.ndjson").read_bytes()
    assert committed == ndjson(product, "logpipe"), "run `make generate`"


def test_files_can_be_rendered_for_another_prefix_but_not_over_the_packaged_ones(tmp_path):
    command = [sys.executable, "-m", "logpipe.dashboards.render", "--index-prefix", "grid"]
    assert subprocess.run(command, capture_output=True).returncode == 2
    subprocess.run([*command, tmp_path], check=True, capture_output=True)
    assert (tmp_path / "kibana.ndjson").read_bytes() == ndjson("kibana", "grid")


@each_product
def test_ids_are_unique_and_every_reference_resolves(product):
    objects = rendered(product)
    known = {(each["type"], each["id"]) for each in objects}
    assert len(known) == len(objects)
    referred = {(reference["type"], reference["id"]) for each in objects for reference in each["references"]}
    assert referred == {(kind, name) for kind, name in known if kind != "dashboard" or product == "kibana"}


@each_product
def test_every_panel_finds_its_object_and_asks_a_question(product):
    objects = rendered(product)
    described = {each["id"]: each["attributes"]["description"] for each in objects if each["type"] != "index-pattern"}
    for dashboard in of_type(objects, "dashboard"):
        references = {reference["name"]: reference for reference in dashboard["references"]}
        for panel in (panel for panel in panels_of(dashboard) if panel.get("type") != "links"):
            lead = f"{panel['panelIndex']}:" if product == "kibana" else ""
            reference = references.pop(lead + panel["panelRefName"])
            assert panel.get("type") == (reference["type"] if product == "kibana" else None)
            if not reference["id"].endswith(("-links", ".controls")):
                assert panel["title"].endswith("?")
                assert described[reference["id"]]
        assert {each["type"] for each in references.values()} <= {"dashboard", "index-pattern"}


@each_product
def test_panels_fill_the_grid_and_do_not_overlap(product):
    for dashboard in of_type(rendered(product), "dashboard"):
        boxes = [panel["gridData"] for panel in panels_of(dashboard)]
        assert [box["i"] for box in boxes] == [panel["panelIndex"] for panel in panels_of(dashboard)]
        cells = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
        height = max(box["y"] + box["h"] for box in boxes)
        assert sorted(cells) == [(x, y) for x in range(48) for y in range(height)]


@each_product
def test_no_two_dashboards_share_a_panels_index(product):
    indices = [panel["panelIndex"] for each in of_type(rendered(product), "dashboard") for panel in panels_of(each)]
    assert len(set(indices)) == len(indices)


@each_product
def test_each_dashboard_offers_every_site_and_ce_whatever_the_time_range(product):
    objects = rendered(product, "grid")
    for dashboard in of_type(objects, "dashboard"):
        assert controls(objects, dashboard) == {"site.name": "grid.all-time", "ce.host": "grid.all-time"}


def test_kibanas_links_reach_every_dashboard_with_the_filters():
    dashboards = {each["id"]: each for each in of_type(rendered("kibana", "grid"), "dashboard")}
    for dashboard in dashboards.values():
        panel, ids = panels_of(dashboard)[0], {each["name"]: each["id"] for each in dashboard["references"]}
        links = panel["embeddableConfig"]["attributes"]["links"]
        assert [ids[f"{panel['panelIndex']}:{link['destinationRefName']}"] for link in links] == list(dashboards)
        for link, target in zip(links, dashboards.values(), strict=True):
            assert link["options"]["useCurrentFilters"]
            assert link["options"]["useCurrentDateRange"] != target["attributes"]["timeRestore"]


def test_plain_links_reach_the_other_dashboards_and_the_controls_pin_their_filters():
    objects = rendered("opensearch-dashboards", "grid")
    params = {
        each["id"]: json.loads(each["attributes"]["visState"])["params"] for each in of_type(objects, "visualization")
    }
    dashboards = {each["id"]: each for each in of_type(objects, "dashboard")}
    for name, dashboard in dashboards.items():
        text = params[dashboard["references"][0]["id"]]["markdown"]
        assert set(re.findall(r"]\((.*?)\)", text)) == {f"#/view/{other}" for other in dashboards if other != name}
    assert params["grid.controls"]["pinFilters"]


def test_no_inner_group_has_values_left_over_for_an_other_row_that_would_be_lost():
    for name, layers in searches(rendered("opensearch-dashboards")).items():
        inner = [group for search in layers for group in search.groups[1:] if group.kind == "terms"]
        assert {(group.size, group.other) for group in inner} <= {(EVERY, False)}, name


@each_product
def test_discover_is_not_shown_the_copy_of_all_words(product):
    for view in of_type(rendered(product), "index-pattern"):
        assert {"value": "words"} in json.loads(view["attributes"]["sourceFilters"])
        assert '"words"' not in view["attributes"].get("fields", "")


def test_lens_draws_every_column_and_only_those():
    for lens in of_type(rendered("kibana"), "lens"):
        state = lens["attributes"]["state"]
        layers = state["datasourceStates"]["formBased"]["layers"]
        drawn = {each["layerId"]: each for each in state["visualization"].get("layers", [state["visualization"]])}
        assert drawn.keys() == layers.keys()
        for name, layer in layers.items():
            columns, how = layer["columns"], drawn[name]
            used = [value for key, value in how.items() if key.endswith("Accessor")] + how.get("accessors", [])
            used += [column["columnId"] for column in how.get("columns", ())]
            assert sorted(used) == sorted(columns) == sorted(layer["columnOrder"])
            assert {each["forAccessor"] for each in how.get("yConfig", ())} <= set(columns)
            are_groups = [columns[column]["isBucketed"] for column in layer["columnOrder"]]
            assert are_groups == sorted(are_groups, reverse=True)


def test_portable_charts_draw_every_metric_on_an_axis_that_exists():
    states = [json.loads(each["attributes"]["visState"]) for each in of_type(rendered(PRODUCTS[1]), "visualization")]
    charts = [state for state in states if state["type"] not in ("markdown", "input_control_vis", "metric", "table")]
    assert charts
    for chart in charts:
        series = chart["params"]["seriesParams"]
        assert [each["data"]["id"] for each in series] == [
            agg["id"] for agg in chart["aggs"] if agg["schema"] == "metric"
        ]
        assert {each["valueAxis"] for each in series} == {axis["id"] for axis in chart["params"]["valueAxes"]}
        # A series finds its settings by what follows the last hyphen of its column's id.
        assert not any("-" in agg["id"] for agg in chart["aggs"])


@each_product
def test_groups_are_ordered_by_a_metric_that_can_order_them(product):
    for name, layers in searches(rendered(product)).items():
        for search in layers:
            for by, _ in (group.order for group in search.groups if group.order):
                assert by == "_key" or (search.metrics[by].kind != "top_hits" and not search.metrics[by].only), name


@each_product
def test_prefixes_share_no_id_and_see_only_their_own_indices(product):
    prefixes = ("grid", "grid-holds", "grid-events")
    objects = {prefix: rendered(product, prefix) for prefix in prefixes}
    for one, other in combinations(objects.values(), 2):
        assert not {each["id"] for each in one} & {each["id"] for each in other}
    indices = {(prefix, f"{prefix}-{name}-2026.03") for prefix in prefixes for name in (*EVENT_DATASETS, *OWN_DATASETS)}
    for prefix in prefixes:
        for view in of_type(objects[prefix], "index-pattern"):
            patterns = view["attributes"]["title"].split(",")
            seen = {each for each in indices if any(fnmatch(each[1], pattern) for pattern in patterns)}
            assert seen == {each for each in indices if each[0] == prefix}


def key_paths(value, path):
    """With each value's JSON type. Strings that hold JSON are opened, and ids that serve as keys become `*`."""
    yield path, type(value).__name__
    key = path.rpartition("/")[2]
    if key in JSON_STRINGS and isinstance(value, str):
        yield from key_paths(json.loads(value), f"{path}/$")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}/[]")
    elif isinstance(value, dict):
        has_ids = path.endswith(("formBased/layers", "*/columns", "fieldFormatMap/$", "controlGroupInput/panelsJSON/$"))
        for name, item in value.items():
            yield from key_paths(item, f"{path}/{'*' if has_ids else name}")


def paths_in(objects):
    return {path for each in objects for path in key_paths(each, each["type"])}


def exported(product):
    if not SAMPLES.exists():
        pytest.skip("the real exports in ../shared/samples/kibana are not beside the repository")
    lines = [json.loads(line) for path in SAMPLES.glob(EXPORTS[product]) for line in path.read_text().splitlines()]
    objects = [each for each in lines if "type" in each]
    embedded = [panel for each in of_type(objects, "dashboard") for panel in panels_of(each)]
    return objects + [
        {"type": "lens", **panel["embeddableConfig"]} for panel in embedded if panel.get("type") == "lens"
    ]


@each_product
def test_attributes_that_hold_json_are_strings_that_parse(product):
    holders = {(path, kind) for path, kind in paths_in(rendered(product)) if path.rpartition("/")[2] in JSON_STRINGS}
    assert {kind for _, kind in holders} == {"str"}


def stamps(objects):
    names = ("coreMigrationVersion", "typeMigrationVersion", "migrationVersion")
    return {(each["type"], *(str(each.get(name)) for name in names)) for each in objects}


@each_product
def test_version_stamps_are_those_of_real_exports(product):
    assert stamps(rendered(product)) <= stamps(exported(product))


@each_product
def test_key_paths_occur_in_real_exports_or_in_the_source(product):
    listed = [f"{parent}/{key}" for parent, keys in FROM_THE_SOURCE[product].values() for key in keys.split()]
    unseen = {path for path, _ in paths_in(rendered(product)) - paths_in(exported(product))}
    assert {path for path in unseen if not any(f"{path}/".startswith(f"{each}/") for each in listed)} == set()
    assert set(listed) <= unseen
