"""From the operator's settings to one client for each URL."""

import base64
import re
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from elastic_transport import Serializer, Transport
from elasticsearch import Elasticsearch

from logpipe.errors import UsageError
from logpipe.stores.base import ServerSettings

_DEFAULT_PORTS = {"http": 80, "https": 443}
_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Node:
    url: str
    """Without credentials."""
    transport: Transport
    authorization: str | None = field(repr=False)


class _Bytes(Serializer):
    """Bodies pass untouched, so that a proxy's error page cannot hide the status that came with it."""

    def dumps(self, data: bytes) -> bytes:
        return data

    def loads(self, data: bytes) -> bytes:
        return data


def nodes_from(settings: ServerSettings) -> list[Node]:
    """Connects to nothing. Messages never quote a URL as given, since a mistyped one may hold a password anywhere."""
    if bool(settings.urls) == bool(settings.cloud_id):
        raise UsageError("give the search server as either a URL (--es) or elasticsearch.cloud_id, and not both")
    if not 0 < settings.timeout_seconds < float("inf"):
        raise UsageError("elasticsearch.timeout_seconds must be a number above 0")
    if settings.cloud_id:
        return [_cloud_node(settings)]
    urls = [_parse_url(url) for url in settings.urls]
    if (settings.ca_file or settings.client_cert) and all(url.scheme == "http" for url in urls):
        raise UsageError("elasticsearch.ca_file or client_cert is set, but the URL starts with http://; use https://")
    return [_url_node(url, settings) for url in urls]


def _parse_url(text: str) -> SplitResult:
    advice = "write it as https://[USER:PASSWORD@]HOST[:PORT][/PATH], with special characters percent-encoded"
    try:
        url = urlsplit(text.strip())
        port = url.port
        (url.hostname or "").encode("idna")  # Refuses an empty or overlong label.
    except ValueError:
        raise UsageError(f"the search server's URL has a bad host or port; {advice}") from None
    if url.scheme not in _DEFAULT_PORTS or not url.hostname or port == 0:
        raise UsageError(f"the search server's URL needs http:// or https:// and a host; {advice}")
    address = url.netloc.rpartition("@")[2] + url.path
    if url.query or url.fragment or "@" in url.path or "," in address or not _VISIBLE_ASCII.fullmatch(address):
        raise UsageError(f"the search server's URL has a character that is out of place; {advice}")
    return url


def _url_node(url: SplitResult, settings: ServerSettings) -> Node:
    path = url.path.rstrip("/")
    port = url.port or _DEFAULT_PORTS[url.scheme]
    host = {"scheme": url.scheme, "host": url.hostname, "port": port, "path_prefix": path}
    tls = _tls_options(settings) if url.scheme == "https" else {}
    username = unquote(url.username) if url.username else settings.username
    password = unquote(url.password) if url.password else settings.password
    return Node(
        f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}",
        _transport(hosts=[host], **tls),
        _authorization(settings.api_key, username, password),
    )


def _cloud_node(settings: ServerSettings) -> Node:
    tls = _tls_options(settings)
    try:
        transport = _transport(cloud_id=settings.cloud_id, **tls)
    except ValueError:
        raise UsageError("elasticsearch.cloud_id is not valid; copy it again from the deployment's page") from None
    authorization = _authorization(settings.api_key, settings.username, settings.password)
    return Node(transport.node_pool.get().base_url, transport, authorization)


def _transport(**options: Any) -> Transport:
    """The client's own methods refuse Elasticsearch 8 and OpenSearch. Its transport talks to all of them."""
    mimetypes = ("application/json", "application/x-ndjson", "application/*", "text/*")
    # Bodies arrive compressed. For a cloud id the client would by default compress them again.
    return Elasticsearch(http_compress=False, serializers=dict.fromkeys(mimetypes, _Bytes()), **options).transport


def _authorization(api_key: str | None, username: str | None, password: str | None) -> str | None:
    if api_key and (username or password):
        raise UsageError("give either elasticsearch.api_key or a user name and password, not both")
    if api_key:
        key = api_key.strip()
        if not _VISIBLE_ASCII.fullmatch(key):
            raise UsageError("elasticsearch.api_key is not an API key; give its `encoded` form, or ID:KEY")
        return f"ApiKey {_base64(key) if ':' in key else key}"
    if bool(username) != bool(password):
        raise UsageError("elasticsearch.username and elasticsearch.password go together, and only one is set")
    return f"Basic {_base64(f'{username}:{password}')}" if username else None


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _tls_options(settings: ServerSettings) -> dict[str, Any]:
    """Our own context: the client reads files only on connecting, and sends no certificate unless it verifies."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
    except OSError as error:
        raise UsageError(f"cannot use elasticsearch.ca_file {settings.ca_file}: {_file_problem(error)}") from None
    if settings.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.client_cert:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.client_cert, settings.client_key or None, password="")
        except OSError as error:
            raise UsageError(
                f"cannot use elasticsearch.client_cert {settings.client_cert} with its client_key: "
                f"{_file_problem(error)}; the key must match and have no passphrase"
            ) from None
    elif settings.client_key:
        raise UsageError("elasticsearch.client_key is set without elasticsearch.client_cert")
    return {"ssl_context": context, "verify_certs": not settings.insecure_skip_tls_verify, "ssl_show_warn": False}


def _file_problem(error: OSError) -> str:
    return "not usable as PEM" if isinstance(error, ssl.SSLError) else str(error.strerror)
