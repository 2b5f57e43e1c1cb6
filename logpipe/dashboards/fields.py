"""The mapped fields as a data view knows them, and how their values are shown."""

from collections.abc import Iterator
from functools import cache

from logpipe.dashboards.model import Json
from logpipe.stores.elastic.names import DEFAULT_PREFIX
from logpipe.stores.elastic.templates import component_template

_KINDS = {
    "keyword": "string",
    "text": "string",
    "long": "number",
    "double": "number",
    "_id": "string",
    "date_range": "unknown",
}

_MINUTES = {"inputFormat": "seconds", "outputFormat": "asMinutes", "outputPrecision": 0, "showSuffix": True}
_WHOLE = {"id": "number", "params": {"pattern": "0,0"}}

FORMATS: Json = {
    "accounting.hs23_hours": _WHOLE,
    "accounting.lost_hs23_hours": _WHOLE,
    "heartbeat.lag_bytes": {"id": "bytes"},
    "heartbeat.spool_bytes": {"id": "bytes"},
    "incident.duration_seconds": {"id": "duration", "params": _MINUTES},
    "log.offset": {"id": "number", "params": {"pattern": "0"}},
    "rate.lost_core_hours": _WHOLE,
    "slurm.share.effective_usage": {"id": "percent"},
    "slurm.share.norm_shares": {"id": "percent"},
    "yarn.queue.demand.memory_mb": _WHOLE,
    "yarn.queue.fair_share.memory_mb": _WHOLE,
    "yarn.queue.usage.memory_mb": _WHOLE,
}

PROSE = frozenset(
    (
        *("accounting.fix", "advice.text", "downtime.description", "hold.cluster.title", "hold.remedy", "queue.why"),
        *("incident.advice", "incident.declaration", "incident.evidence", "incident.fault", "incident.part.error"),
    )
)
"""The fields that hold sentences, and need wide columns."""
HIDDEN = ("words", "page.*")
"""The copy of all text that a search without a field looks at, and what `correlate` packs for the commands."""


@cache
def fields() -> dict[str, Json]:
    """By name. Kibana asks the server for these, but OpenSearch Dashboards goes by the list in the saved object."""
    mappings = component_template(DEFAULT_PREFIX).body["template"]["mappings"]
    own = (_field(name, name, has_values=False) for name in ("_id", "_source"))
    return {field["name"]: field for field in (*own, *_walk(mappings)) if field["name"] not in HIDDEN}


def kind_of(name: str) -> str:
    """`string`, `number`, `date` or `boolean`."""
    return str(fields()[name]["type"])


def _walk(mapping: Json, path: str = "") -> Iterator[Json]:
    for key, child in mapping.get("properties", {}).items():
        name = path + key
        if child.get("type", "object") == "object":
            yield from _walk(child, f"{name}.")
            continue
        yield _field(name, child["type"], has_values=child["type"] not in ("text", "date_range"))
        for suffix, other in child.get("fields", {}).items():
            yield _field(f"{name}.{suffix}", other["type"], has_values=True) | {"subType": {"multi": {"parent": name}}}


def _field(name: str, mapped_as: str, has_values: bool) -> Json:
    return {
        "name": name,
        "type": _KINDS.get(mapped_as, mapped_as),
        "esTypes": [mapped_as],
        "searchable": name != "_source",
        "aggregatable": has_values,
        "readFromDocValues": has_values,
    }
