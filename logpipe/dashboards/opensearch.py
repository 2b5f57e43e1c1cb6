"""A panel as a visualisation of the kind that Kibana 7.10 had, which OpenSearch Dashboards still uses."""

from collections.abc import Sequence

from logpipe.dashboards.fields import PROSE
from logpipe.dashboards.model import EVERY, TIMESTAMP, Chart, Json, Measure, Number, Table, Terms, lucene

_OPERATIONS = {"distinct": "cardinality", "average": "avg", "latest": "top_hits"}
_LATEST = {"aggregate": "concat", "size": 1, "sortField": TIMESTAMP, "sortOrder": "desc"}
_MAIN_AXIS, _DOTS_AXIS = "ValueAxis-1", "ValueAxis-2"
_PROSE_PIXELS = 1000
"""Shared by a table's columns of sentences. Some releases show one line of a cell, and the rest on a click."""

_NUMBER = {
    "type": "metric",
    "addTooltip": True,
    "addLegend": False,
    "metric": {
        "percentageMode": False,
        "useRanges": False,
        "colorSchema": "Green to Red",
        "metricColorMode": "None",
        "colorsRange": [{"from": 0, "to": 1}],
        "invertColors": False,
        "labels": {"show": True},
        "style": {"bgFill": "#000", "bgColor": False, "labelColor": False, "subText": "", "fontSize": 36},
    },
}
_TABLE = {
    "perPage": 10,
    "showPartialRows": False,
    "showMetricsAtAllLevels": False,
    "showTotal": False,
    "totalFunc": "sum",
    "percentageCol": "",
}


def vis_state(panel: Number | Chart | Table) -> Json:
    if isinstance(panel, Number):
        groups = [_terms("group0", "group", panel.per)] if panel.per else []
        return {"type": "metric", "aggs": _metrics([panel.metric]) + groups, "params": _NUMBER}
    if isinstance(panel, Table):
        groups = [_terms(f"group{number}", "bucket", group) for number, group in enumerate(panel.groups)]
        return {"type": "table", "aggs": _metrics(panel.metrics) + groups, "params": _TABLE}
    return _chart(panel)


def ui_state(panel: Number | Chart | Table) -> Json:
    if not isinstance(panel, Table):
        return {}
    fields = [each.field for each in panel.groups] + [each.field for each in panel.metrics]
    wide = [number for number, field in enumerate(fields) if field in PROSE]
    widths = [{"colIndex": number, "width": _PROSE_PIXELS // len(wide)} for number in wide]
    return {"vis": {"columnsWidth": widths}} if widths else {}


def _chart(panel: Chart) -> Json:
    split = [_terms(f"split{number}", "group", group) for number, group in enumerate(panel.split)]
    # The first group picks its top values overall, and the second within each of those.
    groups = [_terms("x", "segment", panel.ranks), *split] if panel.ranks else [*split, _time(panel)]
    metrics = _metrics(panel.metrics)
    style = "line" if panel.lines else "histogram"
    series = [_series(metric, style, _MAIN_AXIS) for metric in metrics]
    axes = [_axis(_MAIN_AXIS, "value", "bottom" if panel.ranks else "left", panel.unit)]
    if panel.shares:
        axes[0]["scale"]["mode"] = "percentage"
    if panel.dots:
        metrics.append(_metric("dots", panel.dots))
        series.append(_series(metrics[-1], "line", _DOTS_AXIS) | {"drawLinesBetweenPoints": False})
        axes.append(_axis(_DOTS_AXIS, "value", "right", panel.dots.label))
    params = {
        "type": style,
        "categoryAxes": [_axis("CategoryAxis-1", "category", "left" if panel.ranks else "bottom")],
        "valueAxes": axes,
        "seriesParams": series,
        "grid": {"categoryLines": False},
        "addTooltip": True,
        "addLegend": True,
        # Unlike a legend at the side, whose width varies, this leaves the time axes of stacked panels in line.
        "legendPosition": "bottom",
    }
    return {"type": "horizontal_bar" if panel.ranks else style, "aggs": metrics + groups, "params": params}


def _axis(axis_id: str, kind: str, position: str, title: str = "") -> Json:
    axis = {"id": axis_id, "type": kind, "position": position, "show": True, "style": {}}
    labels = {"show": True, "rotate": 0, "filter": position == "bottom", "truncate": 200}
    if kind == "category":
        return axis | {"labels": labels, "scale": {"type": "linear"}, "title": {}}
    scale = {"type": "linear", "mode": "normal"}
    return axis | {"labels": labels, "scale": scale, "title": {"text": title}, "name": title}


def _series(metric: Json, style: str, axis: str) -> Json:
    return {
        "data": {"id": metric["id"], "label": metric["params"]["customLabel"]},
        "show": True,
        "type": style,
        "mode": "normal" if style == "line" else "stacked",
        "valueAxis": axis,
        "drawLinesBetweenPoints": True,
        "interpolate": "linear",
        "lineWidth": 2,
        "showCircles": True,
    }


def _agg(agg_id: str, kind: str, schema: str, params: Json) -> Json:
    return {"id": agg_id, "enabled": True, "type": kind, "schema": schema, "params": params}


def _time(panel: Chart) -> Json:
    params = {"field": panel.time_field, "interval": "auto", "min_doc_count": 1, "extended_bounds": {}}
    return _agg("x", "date_histogram", "segment", params)


def _terms(agg_id: str, schema: str, terms: Terms) -> Json:
    params = {
        "customLabel": terms.label,
        "field": terms.field,
        "size": terms.size,
        "orderBy": "_key" if terms.by_name else "metric0",
        "order": terms.direction,
        "otherBucket": terms.rest and terms.size < EVERY,
        "otherBucketLabel": "Other",
        "missingBucket": terms.rest,
        "missingBucketLabel": "(missing value)",
    }
    return _agg(agg_id, "terms", schema, params)


def _metrics(metrics: Sequence[Measure]) -> list[Json]:
    return [_metric(f"metric{number}", metric) for number, metric in enumerate(metrics)]


def _metric(agg_id: str, metric: Measure) -> Json:
    kind = _OPERATIONS.get(metric.operation, metric.operation)
    params: Json = ({"field": metric.field} if metric.field else {}) | (_LATEST if kind == "top_hits" else {})
    if metric.only:
        # A metric cannot have a filter of its own here. A sum over the one bucket of that filter is the same.
        only = {"filters": [{"input": lucene(metric.only), "label": metric.label}]}
        bucket = {"id": f"{agg_id}-bucket", "enabled": True, "type": "filters", "params": only}
        inner = {"id": f"{agg_id}-metric", "enabled": True, "type": kind, "params": params}
        kind, params = "sum_bucket", {"customBucket": bucket, "customMetric": inner}
    return _agg(agg_id, kind, "metric", params | {"customLabel": metric.label})
