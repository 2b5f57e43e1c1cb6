"""Requests to Kibana or OpenSearch Dashboards, with the search server's credentials and certificates."""

import re
from collections.abc import Container
from urllib.parse import unquote

from elastic_transport import ConnectionTimeout, HttpHeaders, TlsError, TransportError
from pydantic import SecretStr

from logpipe.config.tables import ServerConfig
from logpipe.dashboards.model import Json
from logpipe.errors import LogpipeError, UsageError
from logpipe.network import first_cause
from logpipe.stores.elastic.nodes import nodes_from
from logpipe.stores.elastic.replies import dig, json_object, one_line

_HOST = r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9a-fA-F:]+\]"
_URL = re.compile(rf"https?://(?:{_HOST})(?::(?P<port>[0-9]{{1,5}}))?(?P<path>(?:/[\w.~%-]*)*)", re.ASCII)
_USER_IN_URL = re.compile(r"\s*\w+://([^/:]*)(?::([^/]*))?@")

NOT_KIBANA = "that is no reply of Kibana or OpenSearch Dashboards; check the URL's port and base path"


class KibanaError(LogpipeError):
    """Kibana or OpenSearch Dashboards cannot be reached, or refuses."""


class KibanaClient:
    """Sends requests to Kibana or OpenSearch Dashboards, and explains their failures."""

    def __init__(self, url: str, server: ServerConfig) -> None:
        (node,) = nodes_from(_settings(_checked(url), server))
        self.url = node.url
        self._node = node
        self._timeout = server.timeout_seconds
        # Below the transport, which sends no forms. It follows no redirect, so the credentials go nowhere else.
        self._http = node.transport.node_pool.get()

    def request(
        self, doing: str, path: str, body: bytes | None = None, headers: Json | None = None, allow: Container[int] = ()
    ) -> Json | None:
        """The reply's JSON object, or None if its status is in `allow`. `doing` completes "cannot ..."."""
        sent = HttpHeaders({"accept": "application/json", **(headers or {})})
        if self._node.authorization:
            sent["authorization"] = self._node.authorization
        try:
            meta, raw = self._http.perform_request("POST" if body else "GET", path, body, sent, self._timeout)
        except TransportError as error:
            raise KibanaError(f"cannot {doing}: {self._node.shown} {self._no_answer(error)}") from None
        reply = json_object(self._node.without_secret(raw))
        if meta.status == 200 and reply is not None:
            return reply
        if meta.status in allow:
            return None
        message = dig(reply, "message")
        said = f" ({one_line(message)})" if message else ""
        advice = self._advice(meta.status, meta.headers.get("location") or "", reply)
        raise KibanaError(f"cannot {doing}: {self._node.shown} answered {meta.status}{said}; {advice}")

    def close(self) -> None:
        self._http.close()

    def _advice(self, status: int, location: str, reply: Json | None) -> str:
        if 300 <= status < 400:
            target = one_line(location.partition("?")[0])
            return f"it redirects to {target}, and the credentials are not sent on; give the URL that needs no redirect"
        if status == 401:
            verb = "check" if self._node.authorization else "give"
            return f"{verb} the credentials: elasticsearch.api_key, or username and password"
        if status == 403:
            return "the credentials lack the right to manage saved objects there"
        if status in (502, 503, 504):
            return "it is not ready yet, or cannot reach its search server; try again in a minute"
        if status == 413:
            return "a proxy's limit or savedObjects.maxImportPayloadBytes is too low"
        if status == 422:
            return "it is too old for these objects"
        return NOT_KIBANA if status == 404 or not dig(reply, "statusCode") else "its own log may say more"

    def _no_answer(self, error: TransportError) -> str:
        if isinstance(error, ConnectionTimeout):
            return f"did not answer within {self._timeout:g} s, which is elasticsearch.timeout_seconds"
        why = one_line(first_cause(error))
        if isinstance(error, TlsError):
            return f"failed TLS ({why}); check that it serves HTTPS, and that elasticsearch.ca_file holds its CA"
        return f"did not answer ({why}); check that it runs, and the URL's scheme, host and port"


def _checked(url: str) -> str:
    """Messages never quote it, since it may hold a password."""
    match = _URL.fullmatch(url)
    if not match or not 0 < int(match["port"] or 1) < 2**16 or re.search(r"/(app|s)/", match["path"]):
        raise UsageError(
            "--kibana: write http[s]://HOST[:PORT][/BASE_PATH], with no user, password, /app/... or /s/SPACE; "
            "the credentials are those of [elasticsearch], and a space goes in --space"
        )
    return url


def _settings(url: str, server: ServerConfig) -> ServerConfig:
    in_url = _USER_IN_URL.match(server.url[0].get_secret_value()) if server.url else None
    user, secret = map(unquote, in_url.groups("")) if in_url else ("", "")
    own = {"username": user or server.username, "password": SecretStr(secret) or server.password}
    if not url.startswith("https:"):  # Kibana often serves plain HTTP beside a search server that has a CA of its own
        own |= dict.fromkeys(("ca_file", "client_cert", "client_key"))
    return server.model_copy(update={**own, "url": (SecretStr(url),), "cloud_id": None})
