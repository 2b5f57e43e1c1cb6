"""A web server for URL inputs, which can answer with any bytes at any pace."""

import json
from contextlib import suppress

from tests.support.loopback import LoopbackServer, QuietHandler

DOWNTIME = (
    b'<results><DOWNTIME ID="7" PRIMARY_KEY="7G0" CLASSIFICATION="SCHEDULED"><HOSTNAME>ce1.example.org</HOSTNAME>'
    b"<SEVERITY>OUTAGE</SEVERITY><START_DATE>1772323200</START_DATE><END_DATE>1772326800</END_DATE></DOWNTIME></results>"
)


def reply(body=DOWNTIME, status="200 OK", **headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in {"Content-Length": len(body), **headers}.items())
    return f"HTTP/1.1 {status}\r\n{lines}\r\n".encode() + body


def redirect(location):
    return reply(b"", "302 Found", Location=location)


def write_inputs(path, *inputs):
    """A config with these inputs. Returns the flags that name it."""
    tables = ("[[input]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in each.items()) for each in inputs)
    path.write_text("".join(tables))
    return "--config", path


class Registry(LoopbackServer):
    def __init__(self, tls=None):
        super().__init__(_Handler, tls)
        self.replies = {}
        """By path: bytes, or a function that gives them in pieces. Any other path gets one downtime."""
        self.requests = []


class _Handler(QuietHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        answer = self.server.replies.get(self.path.partition("?")[0], reply())
        with suppress(OSError):
            for piece in answer() if callable(answer) else [answer]:
                self.wfile.write(piece)
