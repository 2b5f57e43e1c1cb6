"""A panel as the state of a Lens visualisation, for Kibana."""

from collections.abc import Sequence

from logpipe.dashboards.fields import kind_of
from logpipe.dashboards.model import TIMESTAMP, Chart, Json, Measure, Number, Table, Terms, lucene

_OPERATIONS = {"distinct": "unique_count", "latest": "last_value"}
_MAIN, _DOTS = "main", "dots"

Layers = dict[str, Json]
"""The columns of each layer, by id and in order: groups before metrics."""


def lens_state(panel: Number | Chart | Table) -> tuple[str, Json]:
    """The visualisation's type, and its state."""
    if isinstance(panel, Number):
        kind, (layers, drawing) = "lnsMetric", _number(panel)
    elif isinstance(panel, Table):
        kind, (layers, drawing) = "lnsDatatable", _table(panel)
    else:
        kind, (layers, drawing) = "lnsXY", _chart(panel)
    sources = {name: {"columnOrder": list(columns), "columns": columns} for name, columns in layers.items()}
    return kind, {
        "query": lucene(panel.query),
        "filters": [],
        "datasourceStates": {"formBased": {"layers": sources}},
        "visualization": drawing,
    }


def reference_names(state: Json) -> list[str]:
    """Each layer finds its data view under such a name."""
    return [f"indexpattern-datasource-layer-{name}" for name in state["datasourceStates"]["formBased"]["layers"]]


def _number(panel: Number) -> tuple[Layers, Json]:
    groups = {"group0": _terms(panel.per)} if panel.per else {}
    drawing = {**_layer(_MAIN), "metricAccessor": "metric0"}
    if panel.per:
        drawing |= {"breakdownByAccessor": "group0", "maxCols": panel.per.size}
    return {_MAIN: groups | _metrics([panel.metric])}, drawing


def _table(panel: Table) -> tuple[Layers, Json]:
    columns = {f"group{number}": _terms(group) for number, group in enumerate(panel.groups)} | _metrics(panel.metrics)
    shown = [{"columnId": name, "isTransposed": False} for name in columns]
    return {_MAIN: columns}, {**_layer(_MAIN), "columns": shown, "rowHeight": "auto"}


def _chart(panel: Chart) -> tuple[Layers, Json]:
    metrics = _metrics(panel.metrics)
    split = {"split": _terms(*panel.split)} if panel.split else {}
    # The first group picks its top values overall, and the second within each of those.
    groups = {"x": _terms(panel.ranks), **split} if panel.ranks else {**split, "x": _time(panel)}
    bars = "bar" + "_horizontal" * bool(panel.ranks) + "_percentage" * panel.shares + "_stacked"
    style = "line" if panel.lines else bars
    layers = {_MAIN: groups | metrics}
    drawn = [_series(_MAIN, style, "x", list(metrics)) | ({"splitAccessor": "split"} if split else {})]
    if panel.dots:
        # A line is drawn as a dot where it has no neighbours.
        layers[_DOTS] = {"dotsX": _time(panel), "dotsY": _metric(panel.dots)}
        on_the_right = {"yConfig": [{"forAccessor": "dotsY", "axisMode": "right"}]}
        drawn.append(_series(_DOTS, "line", "dotsX", ["dotsY"]) | on_the_right)
    return layers, {
        "preferredSeriesType": style,
        "layers": drawn,
        "legend": {"isVisible": True, "showSingleSeries": True, "position": "bottom"},
        "valueLabels": "hide",
        "fittingFunction": "None",
        "yTitle": panel.unit,
        "axisTitlesVisibilitySettings": {"x": False, "yLeft": True, "yRight": True},
    }


def _layer(name: str) -> Json:
    return {"layerId": name, "layerType": "data"}


def _series(layer: str, style: str, x: str, metrics: list[str]) -> Json:
    return {**_layer(layer), "seriesType": style, "xAccessor": x, "accessors": metrics}


def _column(label: str, operation: str, field: str, kind: str, scale: str, params: Json, is_group: bool) -> Json:
    return {
        "label": label,
        "customLabel": True,
        "operationType": operation,
        "sourceField": field,
        "dataType": kind,
        "scale": scale,
        "isBucketed": is_group,
        "params": params,
    }


def _time(panel: Chart) -> Json:
    # Empty intervals would cut a line wherever the records are further apart than the intervals.
    params = {"interval": "auto", "includeEmptyRows": not panel.lines}
    return _column("Time", "date_histogram", panel.time_field, "date", "interval", params, is_group=True)


def _terms(terms: Terms, *others: Terms) -> Json:
    params = {
        "size": terms.size,
        "orderBy": {"type": "alphabetical"} if terms.by_name else {"type": "column", "columnId": "metric0"},
        "orderDirection": terms.direction,
        "otherBucket": terms.rest,
        "missingBucket": terms.rest,
        "parentFormat": {"id": "multi_terms" if others else "terms"},
    }
    if others:
        params["secondaryFields"] = [each.field for each in others]
    label = ", ".join(each.label for each in (terms, *others))
    return _column(label, "terms", terms.field, kind_of(terms.field), "ordinal", params, is_group=True)


def _metrics(metrics: Sequence[Measure]) -> Json:
    return {f"metric{number}": _metric(metric) for number, metric in enumerate(metrics)}


def _metric(metric: Measure) -> Json:
    kind = kind_of(metric.field) if metric.operation in ("min", "max", "latest") else "number"
    is_latest = metric.operation == "latest"
    params = {"sortField": TIMESTAMP, "showArrayValues": True} if is_latest else {"emptyAsNull": False}
    operation = _OPERATIONS.get(metric.operation, metric.operation)
    scale = "ordinal" if kind == "string" else "ratio"
    column = _column(metric.label, operation, metric.field or "___records___", kind, scale, params, is_group=False)
    return column | ({"filter": lucene(metric.only)} if metric.only else {})
