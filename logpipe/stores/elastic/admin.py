"""Installing templates, upgrading mappings, and saying what a cluster holds."""

from typing import Any

from logpipe.errors import StoreBlockedError, StoreError
from logpipe.schema import HEARTBEAT
from logpipe.stores.elastic import indices
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import index_patterns, path_of
from logpipe.stores.elastic.replies import Reply, dig, one_line
from logpipe.stores.elastic.search import probe_reading
from logpipe.stores.elastic.templates import Template, component_template, stamped_version, templates

_NORMS = ("mappings", "properties", "words", "norms")


class TemplatesForbiddenError(StoreBlockedError):
    """The credentials may not read or install templates. That is normal for an agent."""


def install_templates(connection: Connection, prefix: str) -> list[str]:
    """Install those that are missing or older. All are looked at first, so that a refusal changes nothing."""
    lines = []
    for template, stored in [(template, _stored_version(connection, template)) for template in templates(prefix)]:
        if stored is not None and stored >= template.version:
            newer = f", newer than this release's {template.version}" if stored > template.version else ""
            lines.append(f"kept {template.title} at version {stored}{newer}")
            continue
        wish = indices.ONE_REPLICA_IF_POSSIBLE if template.kind == "index_template" else None
        reply = indices.put_with_replicas(
            connection, f"install {template.title}", template.path, template.body, {403}, wish
        )
        _check_allowed(reply, f"install {template.title}")
        was = "" if stored is None else f" (was {stored})"
        lines.append(f"installed {template.title} at version {template.version}{was}")
    return lines


def setup(connection: Connection, prefix: str) -> list[str]:
    indices.versions(connection, prefix, allow=(403,))  # Refuses a newer format before anything is changed.
    return install_templates(connection, prefix) + _upgrade_indices(connection, prefix)


def index_warnings(connection: Connection, prefix: str) -> list[str]:
    current = component_template(prefix).version
    behind = [
        name for name, version in indices.versions(connection, prefix, (403,)).items() if (version or 0) < current
    ]
    if not behind:
        return []
    if spoiled := indices.guessed(connection, prefix):
        return [guessed_in_words(spoiled)]
    others = f" and {len(behind) - 1} more" if len(behind) > 1 else ""
    return [f"the mapping of index {min(behind)}{others} is not current, so searches can miss; run `logpipe setup`"]


def guessed_in_words(names: list[str]) -> str:
    others = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
    return (
        f"index {names[0]}{others} was made without logpipe's mapping, so the server guessed its types and cannot "
        "search it; run `logpipe setup`, then reindex it, or delete it and let the agents read its files again"
    )


def describe(connection: Connection, prefix: str) -> str:
    may_read = probe_reading(connection, prefix, HEARTBEAT, allow=(403,)).status != 403
    reading = "may search" if may_read else "may not search, which the agent role allows"
    parts = [f"{_product(connection)} at {connection.name}", f"these credentials {reading}"]
    return "; ".join([*parts, _templates_in_words(connection, prefix), *index_warnings(connection, prefix)])


def _stored_version(connection: Connection, template: Template) -> int | None:
    kind = template.kind
    path = f"{template.path}?filter_path=error,{kind}s.{kind}._meta,{kind}s.name"
    reply = connection.request(f"read {template.title}", "GET", path, allow={403, 404})
    _check_allowed(reply, f"read {template.title}")
    found = dig(reply.body, f"{kind}s")
    if not found:
        return None
    version = stamped_version(dig(found[0], kind, "_meta"), template.title)
    if version is None:
        raise StoreError(f"{template.title} on {reply.url} is not logpipe's; delete it or use another --index-prefix")
    return version


def _check_allowed(reply: Reply, doing: str) -> None:
    if reply.status == 403:
        raise TemplatesForbiddenError(
            f"cannot {doing}: {reply.url} answered 403 ({reply.reason}); use credentials with the set-up role, "
            "or give the output of `logpipe setup --print` to an administrator"
        )


def _upgrade_indices(connection: Connection, prefix: str) -> list[str]:
    """An index that seems current gets the mapping too: that changes nothing, and shows up a type that differs."""
    component = component_template(prefix)
    current = component.body["template"]["mappings"]
    listed = indices.listing(connection, index_patterns(prefix), ".".join(_NORMS))
    lines, conflicts = [], []
    for name, version in sorted(indices.versions(connection, prefix).items()):
        if (version or 0) > component.version:
            continue
        mappings = current if dig(listed, name, *_NORMS) is False else _with_norms(current)
        reply = connection.request(f"add fields to {name}", "PUT", f"{path_of([name])}/_mapping", mappings, {400, 404})
        if reply.status == 400:
            conflicts.append(f"{name} ({reply.reason})")
        elif reply.ok and version != component.version:
            lines.append(f"added the fields of version {component.version} to index {name}")
    if conflicts:
        others = f", and so do {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
        raise StoreError(
            f"the mapping of index {conflicts[0]} conflicts with logpipe's{others}; reindex or delete it. "
            "The templates and all other indices are up to date"
        )
    return lines


def _with_norms(mapping: dict[str, Any]) -> dict[str, Any]:
    """An index that has norms must keep them, since they are how it knows which of its documents have a text."""
    return {
        key: _with_norms(part) if isinstance(part, dict) else part for key, part in mapping.items() if key != "norms"
    }


def _product(connection: Connection) -> str:
    # This needs a cluster privilege, and some gateways and builds do not serve it at all.
    reply = connection.request("ask for the version", "GET", "/", allow=range(300, 500))
    number = dig(reply.body, "version", "number")
    if not number:
        return "a search server (version not shown)"
    product = "OpenSearch" if dig(reply.body, "version", "distribution") == "opensearch" else "Elasticsearch"
    return f"{product} {one_line(number)}"


def _templates_in_words(connection: Connection, prefix: str) -> str:
    try:
        stored = [_stored_version(connection, template) or 0 for template in templates(prefix)]
    except TemplatesForbiddenError:
        return "templates not checked, which needs a cluster privilege"
    if not all(stored):
        return "templates not installed yet"
    current = component_template(prefix).version
    return f"templates at version {min(stored)}" + ("" if min(stored) == current else f" (this release has {current})")
