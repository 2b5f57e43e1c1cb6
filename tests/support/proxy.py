"""A loopback proxy in front of a real search server, for the faults that the server cannot be made to give."""

import gzip
import http.client
import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import trustme

from tests.support.loopback import LoopbackServer, QuietHandler

CLUSTER_PATHS = {"", "_cat", "_cluster", "_component_template", "_index_template", "_nodes"}


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    body: bytes
    """Decompressed."""


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    content_type: str = "application/json"


class TlsFiles(NamedTuple):
    ca_file: str
    client_cert: str
    client_key: str


def error_reply(status, kind, reason):
    return Reply(status, json.dumps({"error": {"type": kind, "reason": reason}, "status": status}).encode())


class Proxy(LoopbackServer):
    """Passes everything on until told otherwise. Faults are attributes, which a test may change at any time."""

    def __init__(self, upstream):
        super().__init__(_Handler)
        self.requests = []
        """Every `Request` received, in order."""
        self.path_prefix = ""
        """Such as `/es`. Other paths get 404, and `url` ends with it."""
        self.required_authorization = None
        """Requests with another Authorization header get 401."""
        self.deny_cluster_privileges = False
        """403 for everything that needs a cluster privilege."""
        self.max_body_bytes = None
        """413 for a larger body, counted after decompression."""
        self.item_fault = None
        """`(action, id) -> None | (status, error type, reason)`. A bulk item with a fault is not applied."""
        self._upstream = urlsplit(upstream).netloc
        self._faults = []
        self._lock = threading.Lock()
        self._closing = threading.Event()

    @property
    def url(self):
        return super().url + self.path_prefix

    def answer(self, reply, *, path="", times=None):
        """Answer requests whose path contains `path` with `reply` (a status or a `Reply`), `times` times or always."""
        self._add(lambda _: Reply(reply) if isinstance(reply, int) else reply, path, times)

    def refuse_bodies(self, word, reply):
        """Answer requests whose body contains `word` with `reply`."""
        self._add(lambda request: reply if word in request.body else self._forward(request), "", None)

    def reset_after_applying(self, *, path="_bulk", times=1):
        """Pass the request on, then reset the connection in place of the reply."""

        def fault(request):
            self._forward(request)

        self._add(fault, path, times)

    def hang(self, *, path="", times=None):
        """Neither pass the request on nor answer it."""

        def fault(_):
            self._closing.wait()

        self._add(fault, path, times)

    def edit_replies(self, edit, *, path="", times=None):
        """Pass the request on, and let `edit` change the decoded reply in place."""

        def fault(request):
            reply = self._forward(request)
            body = json.loads(reply.body)
            edit(body)
            return Reply(reply.status, json.dumps(body).encode())

        self._add(fault, path, times)

    def heal(self):
        """Drop what `answer`, `reset_after_applying`, `hang` and `edit_replies` set up."""
        with self._lock:
            self._faults.clear()

    def use_tls(self, folder, *, require_client_cert=False, name="127.0.0.1"):
        """Speak HTTPS from now on, with a certificate for `name`. Writes a client's files to `folder`."""
        authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(self.tls)
        if require_client_cert:
            authority.configure_trust(self.tls)
            self.tls.verify_mode = ssl.CERT_REQUIRED
        client = authority.issue_cert("agent.example.org")
        files = TlsFiles(*(str(folder / file) for file in ("ca.pem", "client.pem", "client.key")))
        for pem, path in zip(
            (authority.cert_pem, client.cert_chain_pems[0], client.private_key_pem), files, strict=True
        ):
            pem.write_to_path(path)
        return files

    def __exit__(self, *_):
        self._closing.set()
        super().__exit__()

    def finish_request(self, request, client_address):
        # Clients that refuse the certificate, give up or are killed are part of the tests.
        with suppress(OSError):
            if not self.tls:
                return super().finish_request(request, client_address)
            with self.tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False) as secured:
                try:
                    secured.do_handshake()
                except ssl.SSLError:
                    # Closing with data unread would reset the connection before the client has read the alert.
                    secured.shutdown(socket.SHUT_WR)
                    while secured.recv(4096):
                        pass
                    raise
                return super().finish_request(secured, client_address)

    def _add(self, fault, path, times):
        with self._lock:
            self._faults.append({"fault": fault, "path": path, "left": float("inf") if times is None else times})

    def _take_fault(self, request):
        with self._lock:
            for entry in self._faults:
                if entry["left"] > 0 and entry["path"] in request.path:
                    entry["left"] -= 1
                    return entry["fault"]
        return None

    def _reply_to(self, request):
        """None stands for a reset."""
        self.requests.append(request)
        if not request.path.startswith(self.path_prefix + "/"):
            return Reply(404, b"<h1>Not Found</h1>", "text/html")
        request = request._replace(path=request.path.removeprefix(self.path_prefix))
        first = urlsplit(request.path).path.split("/")[1]
        if self.required_authorization not in (None, request.authorization):
            return error_reply(401, "security_exception", "unable to authenticate")
        if self.deny_cluster_privileges and first in CLUSTER_PATHS:
            return error_reply(403, "security_exception", "this action needs a cluster privilege")
        if self.max_body_bytes is not None and len(request.body) > self.max_body_bytes:
            return Reply(413)
        if fault := self._take_fault(request):
            return fault(request)
        if self.item_fault and first == "_bulk":
            return self._forward_some(request)
        return self._forward(request)

    def _forward(self, request):
        connection = http.client.HTTPConnection(self._upstream, timeout=120)
        try:
            content_type = "application/x-ndjson" if "_bulk" in request.path else "application/json"
            connection.request(request.method, request.path, request.body or None, {"Content-Type": content_type})
            response = connection.getresponse()
            return Reply(response.status, response.read())
        except OSError:
            return Reply(502, b"<h1>Bad Gateway</h1>", "text/html")
        finally:
            connection.close()

    def _forward_some(self, request):
        items, passed = [], []
        lines = iter(request.body.splitlines(keepends=True))
        for line in lines:
            [(action, target)] = json.loads(line).items()
            document = b"" if action == "delete" else next(lines)
            if fault := self.item_fault(action, target["_id"]):
                items.append({action: {"status": fault[0], "error": {"type": fault[1], "reason": fault[2]}}})
            else:
                items.append(None)
                passed.append(line + document)
        reply = self._forward(request._replace(body=b"".join(passed))) if passed else Reply(200, b'{"items":[]}')
        if reply.status != 200:
            return reply
        applied = iter(json.loads(reply.body)["items"])
        return Reply(200, json.dumps({"errors": True, "items": [item or next(applied) for item in items]}).encode())


class _Handler(QuietHandler):
    def _handle(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        reply = self.server._reply_to(Request(self.command, self.path, self.headers["Authorization"], body))
        if reply is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = _handle
