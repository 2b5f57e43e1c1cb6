"""What an administrator installs by hand where logpipe may not: the templates and the roles."""

from typing import Any

from logpipe.schema import HEARTBEAT
from logpipe.stores.elastic.names import checked_prefix, index_patterns, system_pattern
from logpipe.stores.elastic.templates import templates
from logpipe.stores.months import OTHER

_ELASTICSEARCH_READ = ["read", "view_index_metadata"]
_ELASTICSEARCH_WRITE = ["create", "delete", "create_index", "auto_configure", "maintenance"]
_OPENSEARCH_READ = ["read", "indices:admin/get"]
_OPENSEARCH_WRITE = ["write", "create_index", "indices:admin/mapping/auto_put", "indices:admin/refresh*"]
# OpenSearch counts requests for many documents among cluster permissions. They grant nothing on any index.
_OPENSEARCH_BULK = ["indices:data/write/bulk", "indices:data/read/mget"]
_OPENSEARCH_TEMPLATES = ["cluster_manage_index_templates", "cluster:admin/component_template/*", "cluster:monitor/main"]

_Grant = tuple[list[str], list[str]]
"""Index patterns, and what may be done to them."""


def setup_script(prefix: str) -> dict[str, dict[str, Any]]:
    """Request bodies under their `PUT /path`, in order: `templates` for any server, and roles for each product."""
    everything = index_patterns(checked_prefix(prefix))
    own = [system_pattern(prefix, HEARTBEAT)]
    shared = [f"{pattern}-{OTHER}" for pattern in everything]
    elasticsearch = {
        "setup": _elasticsearch_role(
            ["manage_index_templates", "monitor"], (everything, ["manage"]), (shared, ["read", "delete"])
        ),
        "agent": _elasticsearch_role([], (everything, _ELASTICSEARCH_READ + _ELASTICSEARCH_WRITE)),
        "correlate": _elasticsearch_role([], (everything, _ELASTICSEARCH_READ), (own, _ELASTICSEARCH_WRITE)),
        "reader": _elasticsearch_role([], (everything, _ELASTICSEARCH_READ)),
    }
    opensearch = {
        "setup": _opensearch_role(
            _OPENSEARCH_TEMPLATES + _OPENSEARCH_BULK, (everything, ["manage"]), (shared, ["read", "write"])
        ),
        "agent": _opensearch_role(_OPENSEARCH_BULK, (everything, _OPENSEARCH_READ + _OPENSEARCH_WRITE)),
        "correlate": _opensearch_role(_OPENSEARCH_BULK, (everything, _OPENSEARCH_READ), (own, _OPENSEARCH_WRITE)),
        "reader": _opensearch_role([], (everything, _OPENSEARCH_READ)),
    }
    return {
        "templates": {f"PUT {template.path}": template.body for template in templates(prefix)},
        "elasticsearch_roles": {f"PUT /_security/role/{prefix}-{name}": role for name, role in elasticsearch.items()},
        "opensearch_roles": {
            f"PUT /_plugins/_security/api/roles/{prefix}-{name}": role for name, role in opensearch.items()
        },
    }


def _elasticsearch_role(cluster: list[str], *grants: _Grant) -> dict[str, Any]:
    return {"cluster": cluster, "indices": [{"names": names, "privileges": allowed} for names, allowed in grants]}


def _opensearch_role(cluster: list[str], *grants: _Grant) -> dict[str, Any]:
    permissions = [{"index_patterns": names, "allowed_actions": allowed} for names, allowed in grants]
    return {"cluster_permissions": cluster, "index_permissions": permissions}
