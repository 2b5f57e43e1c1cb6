"""Finds out which product answers, and imports the objects that suit it."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from urllib3 import encode_multipart_formdata

from logpipe.dashboards.client import NOT_KIBANA, KibanaClient, KibanaError
from logpipe.dashboards.definition import DASHBOARDS
from logpipe.dashboards.objects import Product, link_to, ndjson
from logpipe.errors import UsageError
from logpipe.stores.elastic.replies import dig, one_line

_OLDEST_KIBANA = (8, 9)
# OpenSearch Dashboards began anew at 1.0, and no Kibana before 5.0 tells its version this way.
_FIRST_KIBANA_MAJOR = 5

_FAILURES = {
    "conflict": "another object has its id",
    "ambiguous_conflict": "several copies of it exist; delete all but one",
    "unsupported_type": "this server has no such type, so a plugin may be disabled",
    "missing_references": "an object that it refers to is missing",
}


@dataclass(frozen=True)
class Place:
    """Where in the server the objects go."""

    space: str | None = None
    tenant: str | None = None

    def __post_init__(self) -> None:
        if self.space is not None and self.tenant is not None:
            raise UsageError("give --space for Kibana or --tenant for OpenSearch Dashboards, not both")
        if self.space is not None and not re.fullmatch(r"[a-z0-9_-]+", self.space):
            raise UsageError("--space takes the id that follows /s/ in URLs: lower-case letters, digits, - and _")
        if self.tenant is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", self.tenant):
            raise UsageError("--tenant takes a name in printable ASCII")

    @property
    def path(self) -> str:
        return f"/s/{self.space}" if self.space not in (None, "default") else ""


class ImportResult(NamedTuple):
    """What an import of the dashboards did, for `setup` to print."""

    server: str
    """Such as `Kibana 9.1.0`."""
    objects: int
    failures: list[str]
    """A line for each. With any, the server may have stored none of the others."""
    link: str
    """To the first dashboard."""


def import_dashboards(client: KibanaClient, prefix: str, place: Place) -> ImportResult:
    product, server = _identify(client)
    if product == "kibana":
        _check_space(client, place)
        # A second space gives the objects new ids. This mode leaves aliases, so that the printed address still works.
        query, headers = "overwrite=true&compatibilityMode=true", {"kbn-xsrf": "true"}
    else:
        _check_tenant(client, place)
        query, headers = "overwrite=true", {"osd-xsrf": "true"}
        headers |= {"securitytenant": place.tenant} if place.tenant else {}
    objects = ndjson(product, prefix)
    form, headers["content-type"] = encode_multipart_formdata(
        {"file": ("logpipe.ndjson", objects, "application/ndjson")}
    )
    doing = "import the dashboards"
    reply = client.request(doing, f"{place.path}/api/saved_objects/_import?{query}", form, headers)
    errors, sent = dig(reply, "errors"), objects.count(b"\n")
    failures = list(map(_failure, errors)) if isinstance(errors, list) else []
    if not failures and (dig(reply, "success"), dig(reply, "successCount")) != (True, sent):
        raise KibanaError(f"cannot {doing}: {client.url} named no failure, but did not confirm all {sent} objects")
    in_tenant = f"?security_tenant={quote(place.tenant, safe='')}" if place.tenant else ""
    link = f"{client.url}{place.path}/app/dashboards{in_tenant}{link_to(prefix, DASHBOARDS[0])}"
    return ImportResult(server, sent, failures, link)


def _identify(client: KibanaClient) -> tuple[Product, str]:
    doing = "ask for Kibana's version"
    status = client.request(doing, "/api/status")
    version = re.match(r"([0-9]{1,4})\.([0-9]{1,4})\.[0-9]{1,4}", str(dig(status, "version", "number")))
    if not version and dig(status, "status", "overall", "level"):
        return "kibana", "Kibana"  # It tells only some users its version. The import shows whether these are allowed.
    if not version or not dig(status, "status", "overall"):
        raise KibanaError(f"cannot {doing}: {client.url} answered, but {NOT_KIBANA}")
    release = int(version[1]), int(version[2])
    if release[0] < _FIRST_KIBANA_MAJOR:
        return "opensearch-dashboards", f"OpenSearch Dashboards {version[0]}"
    if release < _OLDEST_KIBANA:
        oldest = ".".join(map(str, _OLDEST_KIBANA))
        raise KibanaError(
            f"{client.url} is Kibana {version[0]}, which is too old; the dashboards need {oldest} or later"
        )
    return "kibana", f"Kibana {version[0]}"


def _check_space(client: KibanaClient, place: Place) -> None:
    """The import does not ask whether its space exists."""
    if place.tenant:
        raise UsageError(f"{client.url} is Kibana, which has no tenants; use --space")
    doing = f"look up the space {place.space}"
    if place.path and client.request(doing, f"/api/spaces/space/{place.space}", allow=(404,)) is None:
        raise KibanaError(f"{client.url} has no space {place.space}; create it under Stack Management, Spaces")


def _check_tenant(client: KibanaClient, place: Place) -> None:
    """For a tenant that it does not know, the server would silently take another."""
    if place.space:
        raise UsageError(f"{client.url} is OpenSearch Dashboards, which has no spaces; use --tenant")
    if not place.tenant:
        return
    user = client.request(f"look up the tenant {place.tenant}", "/api/v1/auth/authinfo", allow=(404,))
    tenants = dig(user, "tenants")
    if not isinstance(tenants, dict):
        raise KibanaError(f"{client.url} has no security plugin, and so no tenants; leave out --tenant")
    usual_names = {"global_tenant": "global", dig(user, "user_name"): "private"}
    writable = sorted(str(usual_names.get(name, name)) for name, may_write in tenants.items() if may_write)
    if place.tenant not in writable:
        choices = one_line(", ".join(writable) or "none")
        raise KibanaError(
            f"{client.url} has no tenant {place.tenant} that this user may write to; there are: {choices}"
        )


def _failure(failure: Any) -> str:
    kind, title = dig(failure, "error", "type"), dig(failure, "meta", "title")
    why = dig(failure, "error", "message") or _FAILURES.get(str(kind)) or kind
    return one_line(f"{dig(failure, 'type')} {dig(failure, 'id')}" + (f' ("{title}")' if title else "") + f": {why}")
