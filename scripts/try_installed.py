"""For check-install: tries `jobs`, the Python interface, alerts and the console of an installed logpipe.

The arguments are the command, and the `--name=value` flags of a store that holds the examples of the site NORTH.
"""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import logpipe

command, *flags = sys.argv[1:]
messages = []


class Webhook(BaseHTTPRequestHandler):
    """Keeps the title of each alert."""

    def do_POST(self):
        messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
        self.send_response_only(200)
        self.end_headers()


def run(name, *words):
    return subprocess.run([command, name, *flags, *words], stdout=subprocess.PIPE, check=True).stdout


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=120) as reply:
        return reply.read().decode()


assert Path(logpipe.__file__).is_relative_to(sys.prefix), logpipe.__file__
assert Path(logpipe.__file__).with_name("py.typed").exists()

with TemporaryDirectory() as folder, HTTPServer(("127.0.0.1", 0), Webhook) as receiver:
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    log = Path(folder, "GridmanagerLog.pilot")
    log.write_text(time.strftime("%m/%d/%y %H:%M:%S [7] resource ce9.example.org is now down\n"))
    assert [event["ce.host"] for event in logpipe.parse(log)] == ["ce9.example.org"]
    run("ingest", log)
    run("correlate", "--notify", f"json://127.0.0.1:{receiver.server_port}")
    assert messages == ["logpipe: CE ce9.example.org is down"], messages

groups = json.loads(run("jobs", "--by", "ce", "--json"))["groups"]
with logpipe.open(**{name[2:].replace("-", "_"): value for name, value in (f.split("=", 1) for f in flags)}) as store:
    assert groups and store.jobs(by="ce")["groups"] == groups

with subprocess.Popen([command, "serve", *flags, "--port", "0"], stdout=subprocess.PIPE, text=True) as console:
    try:
        url = console.stdout.readline().strip()
        page = fetch(url)
        files = re.findall(r'(?:href|src)="([^"]+\.(?:css|js)\b[^"]*)"', page)
        assert "ce9.example.org" in page and files and all(fetch(urljoin(url, file)) for file in files)
        assert json.loads(fetch(urljoin(url, "api/jobs?by=ce")))["groups"] == groups
    finally:
        console.terminate()
