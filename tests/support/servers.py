"""Fixtures for real search servers. `scripts/search-server` provides the nodes."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.support.proxy import Proxy

SCRIPT = Path(__file__).parents[2] / "scripts" / "search-server"
SERVER_URLS = [url.strip().rstrip("/") for url in os.environ.get("LOGPIPE_TEST_SERVERS", "").split(",") if url.strip()]

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url, method, path, body=None, authorization=None):
    """Send one request past logpipe's own client and return the reply. Any status but 2xx fails the test."""
    headers = {"Content-Type": "application/json"} | ({"Authorization": authorization} if authorization else {})
    data = None if body is None else json.dumps(body).encode()
    try:
        with _direct.open(urllib.request.Request(url + path, data, headers, method=method), timeout=120) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{method} {path}: {error.code} {error.read().decode()}") from None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _missing(advice):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs a search server: {advice}")
    pytest.skip(f"no search server: {advice}")


class Node:
    """A private node. It keeps its data and its URL through `stop` and `start`."""

    def __init__(self, kind, folder, users=None):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._arguments = [kind, "--port", str(port), "--dir", folder]
        if users:
            Path(folder, "users.json").write_text(json.dumps(users))
            self._arguments += ["--users", f"{folder}/users.json"]

    def start(self):
        self._script("start")

    def stop(self):
        self._script("stop")

    def _script(self, command):
        done = subprocess.run([SCRIPT, command, *self._arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@contextmanager
def private_node(variable, users=None):
    """A running node of the kind that the variable names. `users` is as for the script's `--users`."""
    kind = os.environ.get(variable) or _missing(f"set {variable}=elasticsearch9 (needs micromamba and mvn)")
    # Not under pytest's own folder, which the node's user may not enter.
    folder = tempfile.mkdtemp(prefix="logpipe-node-")
    Path(folder).chmod(0o755)
    node = Node(kind, folder, users)
    try:
        node.start()
        yield node
    finally:
        node.stop()
        shutil.rmtree(folder)


@pytest.fixture(scope="session", params=SERVER_URLS or [None], ids=lambda url: str(url).rpartition("/")[2])
def server_url(request):
    """Each URL in LOGPIPE_TEST_SERVERS. Other test runs may share these nodes, so keep to `index_prefix`."""
    return request.param or _missing("export LOGPIPE_TEST_SERVERS=$(scripts/search-server start opensearch3)")


def remove_prefix(url, prefix, authorization=None):
    """Delete the indices and templates whose names start with `prefix`."""
    send = partial(call, url, authorization=authorization)
    indices = list(send("GET", f"/{prefix}*/_alias?expand_wildcards=all"))
    for start in range(0, len(indices), 40):  # one request is quicker than many, but its URL is limited to 4 kB
        send("DELETE", "/" + ",".join(indices[start : start + 40]))
    for kind in ("index_template", "component_template"):
        for template in send("GET", f"/_{kind}?filter_path=*.name").get(f"{kind}s", []):
            if template["name"].startswith(prefix):
                send("DELETE", f"/_{kind}/{template['name']}")


@contextmanager
def unique_prefix(url):
    prefix = f"test{uuid.uuid4().hex[:12]}"
    try:
        yield prefix
    finally:
        remove_prefix(url, prefix)


@pytest.fixture
def index_prefix(server_url):
    with unique_prefix(server_url) as prefix:
        yield prefix


@pytest.fixture(scope="session")
def own_server():
    """A node of the kind in LOGPIPE_TEST_OWN_SERVER. A test that stops it starts it again."""
    with private_node("LOGPIPE_TEST_OWN_SERVER") as node:
        yield node


@pytest.fixture
def proxy(server_url):
    with Proxy(server_url) as running:
        yield running
