"""Every field that a rendered object names is in the committed template, with a type that suits its use."""

import json
from pathlib import Path

import pytest
from luqum.parser import parser
from luqum.tree import SearchField, UnknownOperation

from tests.dashboards.searches import PRODUCTS, rendered, searches

TEMPLATE = Path(__file__).parents[2] / "index_templates/component_template.json"

NUMBERS = {"long", "double"}
AGGREGATABLE = {"keyword", "boolean", "date", *NUMBERS}
ANY = {"text", *AGGREGATABLE}
TYPES_BY_USE = {
    "terms": {"keyword"},  # Lens groups by no date, and neither product shows missing values of other types.
    "date_histogram": {"date"},
    "cardinality": AGGREGATABLE,
    "top_hits": AGGREGATABLE,
    "sum": NUMBERS,
    "avg": NUMBERS,
    "min": {"date", *NUMBERS},
    "max": {"date", *NUMBERS},
    "time": {"date"},
    "time range": {"date", "date_range"},
    "format": NUMBERS,
    "query": ANY,
    "column": ANY,
}

each_product = pytest.mark.parametrize("product", PRODUCTS)


def committed_mapping():
    return json.loads(TEMPLATE.read_text())["template"]["mappings"]


def holder_of(mapping, name):
    """The object in which the last part of `name` is a key."""
    for part in name.split(".")[:-1]:
        mapping = mapping.get("properties", {}).get(part, {})
    return mapping.get("properties") or mapping.get("fields", {})


def type_of(mapping, name):
    return holder_of(mapping, name).get(name.rpartition(".")[2], {}).get("type")


def fields_in(node):
    assert not isinstance(node, UnknownOperation), "terms side by side mean OR to the server"
    if isinstance(node, SearchField):
        yield node.expr.value if node.name == "_exists_" else node.name
    for child in node.children:
        yield from fields_in(child)


def uses(objects):
    for layers in searches(objects).values():
        for search in layers:
            metrics = search.metrics.values()
            queries = filter(None, [search.query, *(metric.only for metric in metrics)])
            yield from ((name, "query") for query in queries for name in fields_in(parser.parse(query)))
            yield from ((each.field, each.kind) for each in (*search.groups, *metrics) if each.field)
            yield from ((name, "column") for name in search.columns)
            if search.time_field:  # a list of documents can be sorted by it
                yield search.time_field, "time" if search.columns else "time range"
            times = *(metric.sort for metric in metrics), *(name for name, _ in search.sort)
            yield from ((name, "time") for name in times if name)
    for each in objects:
        yield from ((name, "format") for name in json.loads(each["attributes"].get("fieldFormatMap", "{}")))


def unfit(used, mapping):
    return {name for name, use in used if type_of(mapping, name) not in TYPES_BY_USE[use]}


@each_product
def test_every_field_is_in_the_template_and_suits_its_use(product):
    assert unfit(uses(rendered(product)), committed_mapping()) == set()


@each_product
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("hold.cluster.title", id="grouped by"),
        pytest.param("accounting.lost_jobs", id="summed"),
        pytest.param("heartbeat.failing_files", id="latest value"),
        pytest.param("yarn.dump.source", id="in a query"),
        pytest.param("yarn.queue.am_blocked", id="in a query's brackets"),
        pytest.param("hold.active", id="in a metric's filter"),
        pytest.param("downtime.end", id="a column"),
        pytest.param("snapshot.time", id="a time field"),
    ],
)
def test_the_check_fails_when_a_field_is_renamed_in_the_template(product, name):
    mapping = committed_mapping()
    holder = holder_of(mapping, name)
    holder["renamed"] = holder.pop(name.rpartition(".")[2])
    assert unfit(uses(rendered(product)), mapping) == {name}


@each_product
def test_the_check_fails_when_a_field_can_no_longer_be_aggregated(product):
    mapping = committed_mapping()
    holder_of(mapping, "ce.host")["host"] = {"type": "text"}
    assert unfit(uses(rendered(product)), mapping) == {"ce.host"}


def test_opensearch_dashboards_is_told_of_every_field_that_it_uses():
    objects, mapping = rendered("opensearch-dashboards"), committed_mapping()
    used = {name for name, _ in uses(objects)}
    for view in (each for each in objects if each["type"] == "index-pattern"):
        listed = {field["name"]: field for field in json.loads(view["attributes"]["fields"])}
        for name in used:
            mapped = type_of(mapping, name)
            assert (listed[name]["esTypes"], listed[name]["aggregatable"]) == ([mapped], mapped in AGGREGATABLE)
