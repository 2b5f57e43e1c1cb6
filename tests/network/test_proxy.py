from urllib.parse import urlsplit

import pytest
import trustme

from logpipe.errors import LogpipeError, UsageError
from logpipe.network import Route
from tests.dashboards.standin import StandIn
from tests.network.clients import CLIENTS, elsewhere, server_tls, serving
from tests.support.elastic import basic
from tests.support.forward_proxy import ForwardProxy
from tests.support.registry import Registry, write_inputs
from tests.support.servers import free_port

each_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return made


@each_client
def test_https_goes_through_a_tunnel_and_is_verified_at_its_far_end(client, outbound, authority, tmp_path):
    with serving(authority.issue_cert("far.test")) as server:
        assert client(elsewhere(server.url), ca_file=tmp_path)
        with pytest.raises(LogpipeError, match="mismatch"):
            client(elsewhere(server.url, "other.test"), ca_file=tmp_path)
    assert outbound.seen[0].startswith(f"CONNECT far.test:{server.server_port} ")


@each_client
def test_http_goes_through_its_own_proxy(client, outbound, monkeypatch):
    monkeypatch.setenv("https_proxy", f"127.0.0.1:{free_port()}")
    with serving() as server:
        assert client(elsewhere(server.url))
    assert outbound.seen[0].startswith(f"GET {elsewhere(server.url)}/ ")
    assert outbound.seen[0].lower().count("\naccept:") == 1


@each_client
def test_a_proxy_may_speak_tls_itself(client, authority, monkeypatch, tmp_path):
    with ForwardProxy(server_tls(authority.issue_cert("127.0.0.1"))) as secured:
        monkeypatch.setenv("https_proxy", secured.url)
        with serving(authority.issue_cert("far.test")) as server:
            assert client(elsewhere(server.url), ca_file=tmp_path)


@each_client
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_this_host_is_reached_directly(client, host, outbound):
    with serving() as server:
        assert client(elsewhere(server.url, host))
    assert outbound.seen == []


@each_client
def test_a_proxy_gets_its_login_and_is_named_without_it(client, outbound, authority, monkeypatch, tmp_path):
    address = outbound.url.removeprefix("http://")
    outbound.required_login = basic("grid", "s3cret@/")
    with serving(authority.issue_cert("far.test")) as server:
        monkeypatch.setenv("https_proxy", f"grid:s3cret%40%2F@{address}")
        assert client(elsewhere(server.url), ca_file=tmp_path)
        monkeypatch.setenv("https_proxy", f"http://grid:s3cret@{address}/")
        with pytest.raises(LogpipeError, match=f"through the proxy {address}.*407") as raised:
            client(elsewhere(server.url), ca_file=tmp_path)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("*", "far.test", True),
        ("other.test, FAR.test", "far.test", True),
        (".far.test", "es.far.test", True),
        ("*.far.test", "es.far.test", True),
        ("far.test", "es.far.test", True),
        ("far.test:9200", "far.test", True),
        ("192.0.2.0/28", "192.0.2.7", True),
        ("2001:db8::1", "[2001:db8::1]", True),
        ("far.test:9201", "far.test", False),
        ("far.test", "toofar.test", False),
        ("192.0.2.0/28", "192.0.2.17", False),
        (",.,", "far.test", False),
    ],
)
def test_no_proxy_names_the_exceptions(no_proxy, host, is_direct, monkeypatch):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    unused = Route(urlsplit(f"https://{host}:9200"), None)
    assert (not unused.through) == is_direct


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "http://u:s3cret/x@127.0.0.1", "u:1/s3cret@127.0.0.1", ":"])
def test_a_bad_proxy_is_refused_and_not_quoted(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(UsageError, match="https_proxy is no HTTP proxy's URL") as raised:
        Route(urlsplit("https://far.test"), None)
    assert "s3cret" not in str(raised.value)


def test_the_commands_work_from_behind_a_proxy(logpipe, proxy, index_prefix, outbound, authority, tmp_path):
    (folder := tmp_path / "certificates").mkdir()
    proxy.use_tls(folder, name="far.test")
    authority.cert_pem.write_to_path(folder / "other.pem")
    tls = server_tls(authority.issue_cert("far.test"))
    store = ("--es", elsewhere(proxy.url), "--index-prefix", index_prefix)
    variables = {"LOGPIPE_ELASTICSEARCH__CA_FILE": str(folder), "LOGPIPE_ELASTICSEARCH__API_KEY": "s3cret"}
    with StandIn("9.1.0", tls) as kibana, Registry(tls) as registry:
        config = write_inputs(tmp_path / "logpipe.toml", {"url": elsewhere(registry.url), "ca_file": "certificates"})
        logpipe("setup", *store, "--kibana", elsewhere(kibana.url), env=variables)
        logpipe("ingest", *store, *config, env=variables)
    assert logpipe("search", *store, "--count", "event.dataset:downtime.declared", env=variables).stdout == "1\n"
    assert kibana.stored["default"]
    assert "s3cret" not in "".join(outbound.seen)
