"""The search that a product sends for a rendered saved object, worked out from that object alone."""

import json
from dataclasses import dataclass, field

from logpipe.dashboards.objects import ndjson
from tests.support.servers import call

PRODUCTS = ("kibana", "opensearch-dashboards")
MISSING = "__missing__"

_LENS_METRICS = {"unique_count": "cardinality", "average": "avg", "last_value": "top_hits"}


@dataclass
class Metric:
    label: str
    kind: str
    field: str | None = None
    only: str | None = None
    sort: str | None = None


@dataclass
class Group:
    kind: str
    field: str
    size: int | None = None
    order: tuple[str, str] | None = None
    """A metric's id or `_key`, and the direction."""
    missing: bool = False
    other: bool = False


@dataclass
class Search:
    index: str
    time_field: str | None
    query: str
    groups: list[Group] = field(default_factory=list)
    metrics: dict[str, Metric] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    """Of a saved search, which has no groups and no metrics."""
    sort: list[list[str]] = field(default_factory=list)


def rendered(product, prefix="logpipe"):
    return [json.loads(line) for line in ndjson(product, prefix).splitlines()]


def searches(objects):
    """By the object's id less its prefix. A Lens chart has one for each layer."""
    views = {each["id"]: each["attributes"] for each in objects if each["type"] == "index-pattern"}
    found = {}
    for each in objects:
        if each["type"] != "dashboard" and each["references"] and not each["id"].endswith(".controls"):
            named = {reference["name"]: views[reference["id"]] for reference in each["references"]}
            read = _from_lens if each["type"] == "lens" else _from_search_source
            found[each["id"].partition(".")[2]] = list(read(each["attributes"], named))
    return found


def controls(objects, dashboard):
    """The field and the data view's id of each list from which that dashboard's viewer can choose."""
    by_id = {each["id"]: each for each in objects}
    if group := dashboard["attributes"].get("controlGroupInput"):
        views = {each["name"]: each["id"] for each in dashboard["references"]}
        return {
            control["explicitInput"]["fieldName"]: views[f"controlGroup_{name}:optionsListDataView"]
            for name, control in json.loads(group["panelsJSON"]).items()
        }
    return {
        control["fieldName"]: next(
            each["id"] for each in shown["references"] if each["name"] == control["indexPatternRefName"]
        )
        for shown in (by_id[each["id"]] for each in dashboard["references"])
        for control in json.loads(shown["attributes"].get("visState", "{}")).get("params", {}).get("controls", ())
    }


def _lucene(query):
    assert query["language"] == "lucene"
    return query["query"]


def _from_lens(attributes, views):
    state = attributes["state"]
    assert state["filters"] == []
    for name, layer in state["datasourceStates"]["formBased"]["layers"].items():
        view = views[f"indexpattern-datasource-layer-{name}"]
        search = Search(view["title"], view.get("timeFieldName"), _lucene(state["query"]))
        for column_id in layer["columnOrder"]:
            column = layer["columns"][column_id]
            if column["isBucketed"]:
                search.groups += _lens_groups(column)
                continue
            search.metrics[column_id] = Metric(
                column["label"],
                _LENS_METRICS.get(column["operationType"], column["operationType"]),
                None if column["sourceField"] == "___records___" else column["sourceField"],
                _lucene(column["filter"]) if "filter" in column else None,
                column["params"].get("sortField"),
            )
        yield search


def _lens_groups(column):
    params = column["params"]
    if column["operationType"] != "terms":
        return [Group(column["operationType"], column["sourceField"])]
    order = params["orderBy"].get("columnId", "_key"), params["orderDirection"]
    missing = params["otherBucket"] and params["missingBucket"]
    # Kibana sends several fields as multi_terms, a module that the test build of Elasticsearch lacks.
    names = column["sourceField"], *params.get("secondaryFields", ())
    return [
        Group("terms", name, params["size"], order, missing and len(names) == 1, params["otherBucket"])
        for name in names
    ]


def _from_search_source(attributes, views):
    source = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])
    assert source["filter"] == []
    view = views[source["indexRefName"]]
    search = Search(view["title"], view.get("timeFieldName"), _lucene(source["query"]))
    search.columns, search.sort = attributes.get("columns", []), attributes.get("sort", [])
    for agg in json.loads(attributes.get("visState", "{}")).get("aggs", ()):
        params = agg["params"]
        if agg["schema"] == "metric":
            search.metrics[agg["id"]] = _portable_metric(agg)
        elif agg["type"] == "terms":
            order = params["orderBy"], params["order"]
            rest = params["missingBucket"], params["otherBucket"]
            search.groups.append(Group("terms", params["field"], params["size"], order, *rest))
        else:
            search.groups.append(Group(agg["type"], params["field"]))
    yield search


def _portable_metric(agg):
    label, only = agg["params"]["customLabel"], None
    if agg["type"] == "sum_bucket":
        (bucket,) = agg["params"]["customBucket"]["params"]["filters"]
        agg, only = agg["params"]["customMetric"], _lucene(bucket["input"])
    return Metric(label, agg["type"], agg["params"].get("field"), only, agg["params"].get("sortField"))


def run(url, search, since, until, interval="30m", filters=None):
    """A saved search gives its documents. Others give a row for each group, by field name and by metric's label."""
    conditions = [_query(search.query), *({"match_phrase": {name: value}} for name, value in (filters or {}).items())]
    if search.time_field:
        conditions.append(
            {"range": {search.time_field: {"gte": since, "lte": until, "format": "strict_date_optional_time"}}}
        )
    body = {"query": {"bool": {"filter": conditions}}, "size": 0, "track_total_hits": True}
    if search.columns:
        body |= {"size": 500, "sort": [{name: direction} for name, direction in search.sort]}
    else:
        body["aggs"] = _aggregations(search, search.groups, interval)
    reply = call(url, "POST", f"/{search.index}/_search", body)
    assert reply["_shards"]["failed"] == 0, reply
    if search.columns:
        return [hit["_source"] for hit in reply["hits"]["hits"]]
    total = reply["hits"]["total"]["value"]
    return list(_rows(search, search.groups, {"doc_count": total, **reply.get("aggregations", {})})) if total else []


def _query(text):
    return {"query_string": {"query": text, "analyze_wildcard": True}}


def _aggregations(search, groups, interval):
    if not groups:
        return {key: agg for name, metric in search.metrics.items() for key, agg in _metric(name, metric).items()}
    group, below = groups[0], _aggregations(search, groups[1:], interval)
    params = {"field": group.field}
    if group.kind == "date_histogram":
        params |= {"fixed_interval": interval, "min_doc_count": 1}
    else:
        by, direction = group.order
        if by != "_key":
            below |= _metric(by, search.metrics[by])
            by = "_count" if search.metrics[by].kind == "count" else by
        params |= {"size": group.size, "order": {by: direction}} | ({"missing": MISSING} if group.missing else {})
    return {"group": {group.kind: params, "aggs": below}}


def _metric(name, metric):
    if metric.kind == "top_hits":
        own = {name: {"top_hits": {"size": 1, "sort": [{metric.sort: "desc"}], "_source": metric.field}}}
    else:
        own = {} if metric.kind == "count" else {name: {metric.kind: {"field": metric.field}}}
    if not metric.only:
        return own
    # The form of OpenSearch Dashboards. Lens has one filter, and reads the value out of that.
    bucket = {"filters": {"filters": {"only": _query(metric.only)}}, "aggs": own}
    return {
        f"{name}-bucket": bucket,
        name: {"sum_bucket": {"buckets_path": f"{name}-bucket>{name if own else '_count'}"}},
    }


def _rows(search, groups, bucket):
    if not groups:
        yield {metric.label: _value(metric, bucket.get(name), bucket) for name, metric in search.metrics.items()}
        return
    for each in bucket["group"]["buckets"]:
        key = {groups[0].field: each.get("key_as_string", each["key"])}
        yield from (key | row for row in _rows(search, groups[1:], each))


def _value(metric, result, bucket):
    if result is None:
        return bucket["doc_count"]
    if metric.kind == "top_hits":
        return result["hits"]["hits"][0].get("_source", {}).get(metric.field)
    return result.get("value_as_string", result["value"])
