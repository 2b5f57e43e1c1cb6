"""Requests to whichever of the configured servers answers."""

from collections.abc import Container
from typing import Any

import orjson
from elastic_transport import ConnectionTimeout, SerializationError, TlsError, TransportError
from isal import igzip

from logpipe.config.tables import ServerConfig
from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.network import first_cause
from logpipe.stores.elastic.nodes import Node, nodes_from
from logpipe.stores.elastic.replies import Reply, json_object, one_line, refusal

_NODE_IS_DOWN = (502, 503, 504)


class Connection:
    """Sends each request to the first server that answers. Several threads may use it at once."""

    def __init__(self, settings: ServerConfig) -> None:
        self._nodes = nodes_from(settings)
        self.timeout = settings.timeout_seconds
        self.name = ", ".join(node.url for node in self._nodes)

    def request(
        self, doing: str, method: str, path: str, body: dict[str, Any] | bytes | None = None, allow: Container[int] = ()
    ) -> Reply:
        """Raise unless the reply is a success or has a status in `allow`. A body of bytes is sent as NDJSON."""
        reply = self._first_answer(doing, method, path, body)
        # A 404 page that is not JSON is from a web server that knows nothing of this URL.
        if reply.ok or (reply.status in allow and (reply.status != 404 or reply.body is not None)):
            return reply
        raise refusal(reply, doing)

    def close(self) -> None:
        for node in self._nodes:
            node.transport.close()

    def _first_answer(self, doing: str, method: str, path: str, body: dict[str, Any] | bytes | None) -> Reply:
        """Try each node once. One that fails goes last, so that it costs one time-out and not one for each request."""
        failures: list[StoreError] = []
        for node in self._nodes:
            try:
                reply = _send(node, method, path, body, self.timeout)
            except TransportError as error:
                failures.append(self._no_answer(node, error, doing))
            else:
                if reply.status not in _NODE_IS_DOWN:
                    return reply
                failures.append(refusal(reply, doing))
            self._nodes = [*(other for other in self._nodes if other is not node), node]
        raise failures[0]

    def _no_answer(self, node: Node, error: TransportError, doing: str) -> StoreError:
        start = f"cannot {doing}: {node.shown}"
        if isinstance(error, ConnectionTimeout):
            return StoreUnavailableError(
                f"{start} did not answer within {self.timeout:g} s; it is overloaded or behind a firewall, "
                "or elasticsearch.timeout_seconds is too low"
            )
        if isinstance(error, SerializationError):
            return StoreBlockedError(f"{start} does not answer like a search server; check the URL")
        cause = one_line(first_cause(error))
        if isinstance(error, TlsError) and "EOF" not in cause:
            return StoreBlockedError(f"{start} failed TLS ({cause}); {_tls_advice(cause)}")
        return StoreUnavailableError(
            f"{start} did not answer ({cause}); check that the server runs, and the URL's scheme, host and port"
        )


def _send(node: Node, method: str, path: str, body: dict[str, Any] | bytes | None, timeout: float) -> Reply:
    """It asks for no compressed reply. A server takes longer to compress one than a local network does to carry it."""
    headers = {"accept": "application/json"}
    if node.authorization:
        headers["authorization"] = node.authorization
    data = None
    if body is not None:
        headers["content-type"] = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        headers["content-encoding"] = "gzip"
        # Six times as fast as the client's own compression.
        data = igzip.compress(body if isinstance(body, bytes) else orjson.dumps(body), compresslevel=1)
    meta, raw = node.transport.perform_request(
        method, path, body=data, headers=headers, max_retries=0, request_timeout=timeout
    )
    return Reply(node.shown, meta.status, json_object(raw if meta.status < 300 else node.without_secret(raw)), len(raw))


def _tls_advice(cause: str) -> str:
    if "mismatch" in cause:
        return "use a host name that the server's certificate lists"
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return "set elasticsearch.ca_file to the CA that signed the server's certificate"
    if "ALERT" in cause:
        return "check elasticsearch.client_cert and client_key"
    return "if the server does not use TLS, start the URL with http://"
