"""The services' own commands and health checks, on a real Elasticsearch with the stack's settings."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.dashboards.standin import StandIn
from tests.deploy.stack.compose import ROOT, Host, image_path, resolved, secrets_in
from tests.support.command import eventually
from tests.support.elastic import basic
from tests.support.servers import SCRIPT, _missing, free_port

SERVER = "elasticsearch:9200"


def search_server(*arguments):
    done = subprocess.run([SCRIPT, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def elasticsearch(kind, port, host):
    """Its settings are the service's dotted variables, as in Elastic's image."""
    variables = host.services["elasticsearch"]["environment"]
    settings = [f"--set={key}={value}" for key, value in variables.items() if "." in key]
    with tempfile.TemporaryDirectory(prefix="logpipe-node-") as folder:
        Path(folder).chmod(0o755)  # under root, the node runs as another user
        shutil.copytree(host.volume("elasticsearch-tls"), Path(folder, "config/certs"))
        node = (kind, "--port", port, "--dir", folder)
        try:
            search_server("start", *node, "--elastic-password", variables["ELASTIC_PASSWORD"], *settings)
            yield
        finally:
            search_server("kill", *node)


@pytest.fixture(scope="module")
def host(services, tmp_path_factory):
    """The stack as far as `setup`."""
    kind = os.environ.get("LOGPIPE_TEST_SECURED_SERVER") or _missing("set LOGPIPE_TEST_SECURED_SERVER=elasticsearch9")
    installed, port = Path(search_server("install", kind)), free_port()
    addresses = {SERVER: f"localhost:{port}", "localhost:9200": f"localhost:{port}", "9479": str(free_port())}
    tools = {"PATH": image_path(installed / "libexec/elasticsearch/bin"), "ES_JAVA_HOME": str(installed / "lib/jvm")}
    host = Host(services, tmp_path_factory.mktemp("stack"), addresses, tools)
    assert "made" in host.run("certificates")
    assert not host.is_healthy("elasticsearch")
    with elasticsearch(kind, port, host):
        assert host.is_healthy("elasticsearch")
        assert host.run("setup").count("made the API key") == 2
        yield host


@pytest.fixture(scope="module")
def elastic(env_file):
    return basic("elastic", secrets_in(env_file)["ELASTIC_PASSWORD"])


def request(host, authorization, method, path, body=None):
    """The status and the reply, over TLS that is verified against the stack's authority."""
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=host.volume("ca") / "ca.crt"))
    headers = {"Content-Type": "application/json", "Authorization": authorization}
    sent = urllib.request.Request(f"https://{host.addresses[SERVER]}{path}", headers=headers, method=method)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(
            sent, body and json.dumps(body).encode(), timeout=120
        )
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)


def key_of(host, service):
    return (host.volume(f"{service}-key") / "api-key").read_text()


def as_key(host, service):
    return basic(*key_of(host, service).split(":")).replace("Basic", "ApiKey")


def count(host, service, query=""):
    return int(host.run(service, ["logpipe", "search", "--count", query]).splitlines()[-1])


@contextmanager
def running(host, name, log):
    with log.open("w") as output, host.start(name, stdout=output) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0, log.read_text()
    assert "error" not in log.read_text().lower()


def test_the_certificate_names_the_service_and_the_authoritys_key_is_gone(host):
    made = [*host.volume("ca").iterdir(), *host.volume("elasticsearch-tls").iterdir()]
    modes = {path.name: path.stat().st_mode & 0o777 for path in made}
    assert modes == {"ca.crt": 0o644, "elasticsearch.crt": 0o640, "elasticsearch.key": 0o640}
    tls = ssl.create_default_context(cafile=host.volume("ca") / "ca.crt")
    port = int(host.addresses[SERVER].partition(":")[2])
    with tls.wrap_socket(socket.socket(), server_hostname="elasticsearch") as connection:
        connection.connect(("127.0.0.1", port))
        assert ("DNS", "elasticsearch") in connection.getpeercert()["subjectAltName"]


def test_kibana_can_log_in(host):
    password = host.services["kibana"]["environment"]["KIBANA_PASSWORD"]
    assert request(host, basic("kibana_system", password), "GET", "/_security/_authenticate")[0] == 200


def test_the_dashboards_are_imported_as_the_superuser(host, elastic):
    with StandIn(host.services["kibana"]["image"].rpartition(":")[2]) as kibana:
        kibana.authorization = elastic
        host.addresses["http://kibana:5601"] = kibana.url
        host.run("dashboards")
    assert sum(kind == "dashboard" for kind, _ in kibana.stored["default"]) == 7


def test_setting_up_again_changes_nothing_and_shows_no_secret(host, env_file):
    before = {path: path.read_bytes() for path in host.volume("ca").parent.glob("*/*") if path.is_file()}
    output = host.run("certificates") + host.run("setup")
    assert output.count("kept") == 5  # the certificates, two keys and two templates
    assert {path: path.read_bytes() for path in before} == before
    assert not any(secret in output for secret in (*secrets_in(env_file).values(), key_of(host, "agent")[-10:]))
    assert (host.volume("agent-key") / "api-key").stat().st_mode & 0o777 == 0o600


def test_keys_that_were_invalidated_or_lost_are_replaced(host, elastic):
    old = [as_key(host, service) for service in ("agent", "correlate")]
    request(host, elastic, "DELETE", "/_security/api_key", {"name": "logpipe-correlate"})
    (host.volume("agent-key") / "api-key").unlink()
    assert not host.is_healthy("correlate")
    assert host.run("setup").count("made the API key") == 2
    keys = [*old, as_key(host, "agent"), as_key(host, "correlate")]
    assert [request(host, key, "GET", "/_security/_authenticate")[0] for key in keys] == [401, 401, 200, 200]


def test_the_keys_have_their_roles_privileges_and_not_their_makers(host):
    asked = {
        "cluster": ["monitor", "manage_index_templates", "manage_own_api_key"],
        "index": [
            {"names": ["logpipe-lsf.acct", "logpipe-logpipe.hold", "other"], "privileges": ["create", "delete_index"]}
        ],
    }
    for service, writable in (
        ("agent", ["logpipe-logpipe.hold", "logpipe-lsf.acct"]),
        ("correlate", ["logpipe-logpipe.hold"]),
    ):
        held = request(host, as_key(host, service), "POST", "/_security/user/_has_privileges", asked)[1]
        assert not any(held["cluster"].values())
        granted = [(index, name) for index, each in held["index"].items() for name in each if each[name]]
        assert sorted(granted) == [(index, "create") for index in writable]


def test_the_agent_stores_the_examples_and_correlate_finds_their_incidents(host, elastic, tmp_path):
    assert not host.is_healthy("agent")
    with running(host, "agent", tmp_path / "agent.log"):
        eventually(lambda: host.is_healthy("agent"))
        eventually(lambda: is_caught_up(json.loads(host.run("agent", ["logpipe", "status", "--json"]))), 240)
    request(host, elastic, "POST", "/logpipe-*/_refresh")
    answer = host.run("agent", ["logpipe", "outages", "--json"])  # after the warnings that the examples are old
    assert len(json.loads(answer[answer.index("{") :])["incidents"]) == 2

    with running(host, "correlate", log := tmp_path / "correlate.log"):
        eventually(lambda: "written" in log.read_text() or "error" in log.read_text(), 240)
        assert host.is_healthy("correlate")
    request(host, elastic, "POST", "/logpipe-*/_refresh")
    assert count(host, "correlate", "event.dataset:logpipe.incident") == 2


def is_caught_up(status):
    states = {file["state"] for file in status["files"]}
    return "read" in states and states <= {"read", "skipped"} and not status["spool"]["documents"]


def test_a_folder_of_ones_own_takes_the_place_of_the_examples(host, env_file, tmp_path):
    record = "03/10/26 09:00:00 [41] (7.0) doEvaluateState called: gmState GM_INIT, remoteState -1\n"
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/GridmanagerLog.alice").write_text(record)
    services = resolved(env_file, STACK_LOGS=str(tmp_path / "logs"), STACK_CONFIG=str(tmp_path))
    own = Host(services, host.folder, host.addresses, host.environment)
    (tmp_path / "logpipe.toml").write_text(own.mapped("agent", (ROOT / "deploy/stack/config/logpipe.toml").read_text()))
    assert "logs: 1 htcondor.gridmanager" in own.run("agent", ["logpipe", "check"])
