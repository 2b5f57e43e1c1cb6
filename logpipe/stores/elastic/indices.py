"""Listing, creating and refreshing indices. None of it needs a cluster privilege."""

import re
import time
from collections.abc import Iterable
from typing import Any

from logpipe.errors import StoreError, StoreUnavailableError
from logpipe.parsers.times import UNIT_SECONDS
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import index_patterns, path_of
from logpipe.stores.elastic.replies import Reply, dig, one_line, reason_of, refusal
from logpipe.stores.elastic.templates import stamped_version

MAX_REFRESH_WAIT_SECONDS = 60.0

_ID_TYPE = ("mappings", "properties", "event", "properties", "id", "type")
_REFRESH_MARGIN_SECONDS = 1.0

ONE_REPLICA_IF_POSSIBLE = {"index.auto_expand_replicas": "0-1"}

_ZONES = re.compile(r"multiple of total awareness attributes \[([0-9]{1,2})\]")


def versions(connection: Connection, prefix: str, allow: tuple[int, ...] = ()) -> dict[str, int | None]:
    """Each index of the prefix, with the version of its mapping. Refuses a newer format."""
    found = listing(connection, index_patterns(prefix), "mappings._meta", allow)
    return {name: stamped_version(dig(index, "mappings", "_meta"), f"index {name}") for name, index in found.items()}


def closed(connection: Connection, prefix: str) -> list[str]:
    found = listing(connection, index_patterns(prefix), "settings.index.verified_before_close")
    return sorted(name for name, index in found.items() if dig(index, "settings", "index", "verified_before_close"))


def guessed(connection: Connection, prefix: str) -> list[str]:
    """The indices whose types the server has guessed, for want of a template. Refuses a newer format."""
    unstamped = {name for name, version in versions(connection, prefix, (403,)).items() if version is None}
    found = listing(connection, index_patterns(prefix), ".".join(_ID_TYPE)) if unstamped else {}
    return sorted(name for name in unstamped if dig(found, name, *_ID_TYPE) == "text")


def create(connection: Connection, name: str, body: dict[str, Any]) -> None:
    """A bulk request would make it too, but not where zones are balanced, whatever the template says.

    If the index is there already, or cannot be made, the bulk reply says all that matters.
    """
    put_with_replicas(connection, f"create index {name}", path_of([name]), body, {400, 403, 413})


def refresh(connection: Connection, names: Iterable[str]) -> None:
    """Index by index, since Elasticsearch would pass over a forbidden one in silence if told to ignore missing ones."""
    waits = []
    for name in sorted(names):
        # Nothing can be found in an index that is closed (400) or gone (404).
        reply = connection.request(f"refresh {name}", "POST", f"{path_of([name])}/_refresh", allow={400, 403, 404})
        failures = dig(reply.body, "_shards", "failures") or []
        if reply.status == 403 or any(dig(failure, "status") == "FORBIDDEN" for failure in failures):
            waits.append(_refresh_interval(connection, name))
        elif failures:
            reason = reason_of(dig(failures[0], "reason"))
            raise StoreUnavailableError(f"cannot refresh {name} on {reply.url} ({reason}); check the cluster's health")
    if waits:
        time.sleep(max(waits) + _REFRESH_MARGIN_SECONDS)


def listing(connection: Connection, patterns: list[str], part: str, allow: tuple[int, ...] = ()) -> dict[str, Any]:
    # An index with none of these drops out of the reply. Serverless may hide the uuid, and guessed types have no stamp.
    parts = f"error,*.settings.index.uuid,*.mappings._meta,*.{part}"
    options = f"ignore_unavailable=true&expand_wildcards=open,closed&filter_path={parts}"
    reply = connection.request("list the indices", "GET", f"{path_of(patterns)}?{options}", allow=allow)
    if not reply.body and 403 not in allow:
        # Elasticsearch hides what the caller may not see, unless an index is named outright.
        connection.request("list the indices", "GET", path_of([patterns[0].replace("*", "none")]), allow={404})
    return reply.body if reply.ok and reply.body else {}


def _refresh_interval(connection: Connection, name: str) -> float:
    """One that is not set, or that the caller may not see, is the usual second."""
    found = listing(connection, [name], "settings.index.refresh_interval", allow=(403,))
    interval = dig(found, name, "settings", "index", "refresh_interval") or "1s"
    match = re.fullmatch(r"([0-9]+)(ms|[smhd])", interval)
    seconds = int(match[1]) * UNIT_SECONDS[match[2]] if match else float("inf")
    if seconds > MAX_REFRESH_WAIT_SECONDS:
        raise StoreError(
            f"all is stored but cannot be searched yet: index {name} has refresh_interval {one_line(interval)}; "
            "lower it, or give the credentials the index privilege `maintenance`"
        )
    return seconds


def put_with_replicas(
    connection: Connection,
    doing: str,
    path: str,
    body: dict[str, Any],
    allow: set[int],
    wish: dict[str, str] | None = None,
) -> Reply:
    """Put a template or an index, with a number of replicas that this server accepts.

    No setting suits every server, and only a refusal tells which one does. `wish` is tried first, which Serverless
    refuses. An OpenSearch that balances its zones gets one copy for each.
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
