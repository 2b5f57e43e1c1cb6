"""A site's outbound proxy. It knows every name under `.test` as this host, so that a test has other hosts to name."""

import selectors
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.loopback import LoopbackServer, QuietHandler


class ForwardProxy(LoopbackServer):
    def __init__(self, tls=None):
        super().__init__(_Handler, tls)
        self.seen = []
        """The request line and the headers of each request, as text."""
        self.required_login = None


class _Handler(QuietHandler):
    def _handle(self):
        self.server.seen.append(f"{self.requestline}\n{self.headers}")
        url = urlsplit(f"//{self.path}" if self.command == "CONNECT" else self.path)
        if self.server.required_login not in (None, self.headers["Proxy-Authorization"]):
            self.send_error(407)
        elif not (url.hostname or "").endswith(".test"):
            self.send_error(403)
        else:
            self._pass_on(url)

    def _pass_on(self, url):
        with socket.create_connection(("127.0.0.1", url.port)) as upstream, suppress(OSError):
            if self.command == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                del self.headers["Proxy-Authorization"], self.headers["Connection"]
                self.headers["Connection"] = "close"
                head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
                target = self.path.partition(url.netloc)[2]
                upstream.sendall(f"{self.command} {target} HTTP/1.1\r\n{head}\r\n".encode() + self._body())
                with upstream.makefile("rb", buffering=0) as answer:
                    self.wfile.write(answer.readline() + b"Connection: close\r\n")
            _relay(self.connection, upstream)

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    do_CONNECT = do_GET = do_POST = do_PUT = do_DELETE = _handle


def _relay(one, other):
    with selectors.DefaultSelector() as ends:
        ends.register(one, selectors.EVENT_READ, other)
        ends.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in ends.select():
                if not (piece := key.fileobj.recv(2**16)):
                    return
                key.data.sendall(piece)
