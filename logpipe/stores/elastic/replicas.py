"""How many copies of an index to ask for. No setting suits every server, and only its refusal tells which one does."""

import re
from typing import Any

from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.replies import Reply, refusal

ONE_IF_POSSIBLE = {"index.auto_expand_replicas": "0-1"}

_ZONES = re.compile(r"multiple of total awareness attributes \[([0-9]{1,2})\]")


def put(
    connection: Connection,
    doing: str,
    path: str,
    body: dict[str, Any],
    allow: set[int],
    wish: dict[str, str] | None = None,
) -> Reply:
    """Put a template or an index, with the settings of `wish` unless the server refuses them, as Serverless does.

    An OpenSearch that balances its zones gets one copy for each.
    """
    reply = connection.request(doing, "PUT", path, _with_settings(body, wish or {}), allow | {400})
    if reply.status != 400:
        return reply
    if zones := _ZONES.search(reply.reason):
        replicas = int(zones[1]) - 1
        settings = {"index.number_of_replicas": str(replicas), "index.auto_expand_replicas": f"0-{replicas}"}
        return connection.request(doing, "PUT", path, _with_settings(body, settings), allow)
    if wish:
        return connection.request(doing, "PUT", path, body, allow)
    if 400 in allow:
        return reply
    raise refusal(reply, doing)


def _with_settings(body: dict[str, Any], settings: dict[str, str]) -> dict[str, Any]:
    if "template" in body:
        return body | {"template": _with_settings(body["template"], settings)}
    return body | {"settings": body.get("settings", {}) | settings}
