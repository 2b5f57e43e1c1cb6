"""From the operator's settings to one client for each URL."""

import base64
import re
import ssl
from dataclasses import dataclass, field
from typing import cast
from urllib.parse import SplitResult, unquote, urlsplit

import certifi
from elastic_transport import NodeConfig, Serializer, Transport, Urllib3HttpNode
from elastic_transport.client_utils import parse_cloud_id
from pydantic import SecretStr
from urllib3 import HTTPConnectionPool

from logpipe.config.tables import ServerConfig
from logpipe.errors import UsageError
from logpipe.network import DEFAULT_PORTS, Route, file_problem, tls_context

_CONNECTIONS = 10
_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Node:
    """One configured server, with the transport and the credentials that reach it."""

    url: str
    """Without credentials."""
    shown: str
    """For messages: the URL, and the proxy if there is one."""
    transport: Transport
    authorization: str | None = field(repr=False)

    def without_secret(self, reply: bytes) -> bytes:
        """Some gateways quote the header that they refuse."""
        if not self.authorization:
            return reply
        return reply.replace(self.authorization.partition(" ")[2].encode(), b"[hidden]")


class _Bytes(Serializer):
    """Bodies pass untouched, so that a proxy's error page cannot hide the status that came with it."""

    def dumps(self, data: bytes) -> bytes:
        return data

    def loads(self, data: bytes) -> bytes:
        return data


def nodes_from(settings: ServerConfig) -> list[Node]:
    """Connects to nothing. Messages never quote a URL as given, since a mistyped one may hold a password anywhere."""
    if bool(settings.url) == bool(settings.cloud_id):
        raise UsageError("give the search server as either a URL (--es) or elasticsearch.cloud_id, and not both")
    if not 0 < settings.timeout_seconds < float("inf"):
        raise UsageError("elasticsearch.timeout_seconds must be a number above 0")
    if settings.cloud_id:
        return [_node(_cloud_url(settings.cloud_id), settings)]
    urls = [_parse_url(url.get_secret_value()) for url in settings.url]
    if (settings.ca_file or settings.client_cert) and all(url.scheme == "http" for url in urls):
        raise UsageError("elasticsearch.ca_file or client_cert is set, but the URL starts with http://; use https://")
    return [_node(url, settings) for url in urls]


def _parse_url(text: str) -> SplitResult:
    advice = "write it as https://[USER:PASSWORD@]HOST[:PORT][/PATH], with special characters percent-encoded"
    try:
        url = urlsplit(text.strip())
        port = url.port
        (url.hostname or "").encode("idna")  # Refuses an empty or overlong label.
    except ValueError:
        raise UsageError(f"the search server's URL has a bad host or port; {advice}") from None
    if url.scheme not in DEFAULT_PORTS or not url.hostname or port == 0:
        raise UsageError(f"the search server's URL needs http:// or https:// and a host; {advice}")
    address = url.netloc.rpartition("@")[2] + url.path
    if url.query or url.fragment or "@" in url.path or "," in address or not _VISIBLE_ASCII.fullmatch(address):
        raise UsageError(f"the search server's URL has a character that is out of place; {advice}")
    return url


def _cloud_url(cloud_id: str) -> SplitResult:
    try:
        host, port = parse_cloud_id(cloud_id).es_address or ("", 0)
        return _parse_url(f"https://{host}:{port}")
    except (ValueError, UsageError):
        raise UsageError("elasticsearch.cloud_id is not valid; copy it again from the deployment's page") from None


def _node(url: SplitResult, settings: ServerConfig) -> Node:
    username = unquote(url.username) if url.username else settings.username
    password = SecretStr(unquote(url.password)) if url.password else settings.password
    authorization = _authorization(settings.api_key, username, password)
    tls = _tls(settings) if url.scheme == "https" else None
    route = Route(url, tls, ca_certs=certifi.where(), maxsize=_CONNECTIONS, block=True)
    route.check_credentials(
        bool(authorization), settings.allow_credentials_over_http, "elasticsearch.allow_credentials_over_http"
    )
    name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
    return Node(name, name + route.through, _transport(url, tls, route), authorization)


def _transport(url: SplitResult, tls: ssl.SSLContext | None, route: Route) -> Transport:
    """Only the transport of Elastic's client is used. The client itself refuses Elasticsearch 8 and OpenSearch."""
    node = NodeConfig(url.scheme, url.hostname or "", url.port or DEFAULT_PORTS[url.scheme], url.path.rstrip("/"))
    if tls:
        node = node.replace(ssl_context=tls, verify_certs=tls.check_hostname, ssl_show_warn=False)
    mimetypes = ("application/json", "application/x-ndjson", "application/*", "text/*")
    transport = Transport([node], serializers=dict.fromkeys(mimetypes, _Bytes()))
    # The node's own pool cannot use a proxy.
    cast(Urllib3HttpNode, transport.node_pool.get()).pool = cast(HTTPConnectionPool, route)
    return transport


def _authorization(api_key: SecretStr | None, username: str | None, password: SecretStr | None) -> str | None:
    if api_key and (username or password):
        raise UsageError("give either elasticsearch.api_key or a user name and password, not both")
    if api_key:
        key = api_key.get_secret_value().strip()
        if not _VISIBLE_ASCII.fullmatch(key):
            raise UsageError("elasticsearch.api_key is not an API key; give its `encoded` form, or ID:KEY")
        return f"ApiKey {_base64(key) if ':' in key else key}"
    if bool(username) != bool(password):
        raise UsageError("elasticsearch.username and elasticsearch.password go together, and only one is set")
    return f"Basic {_base64(f'{username}:{password.get_secret_value()}')}" if password else None


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _tls(settings: ServerConfig) -> ssl.SSLContext:
    """Our own context: the client reads files only on connecting, and sends no certificate unless it verifies."""
    try:
        context = tls_context(settings.ca_file)
    except UsageError as error:
        raise UsageError(f"cannot use elasticsearch.ca_file {settings.ca_file}: {error}") from None
    if settings.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.client_cert:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.client_cert, settings.client_key, password="")
        except OSError as error:
            raise UsageError(
                f"cannot use elasticsearch.client_cert {settings.client_cert} with its client_key: "
                f"{file_problem(error)}; the key must match and have no passphrase"
            ) from None
    elif settings.client_key:
        raise UsageError("elasticsearch.client_key is set without elasticsearch.client_cert")
    return context
