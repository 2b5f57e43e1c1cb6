"""Credentials go over http:// only to this host, and to those that are allowed by name."""

from urllib.parse import urlsplit

import pytest
import trustme

from logpipe.errors import InputError, StoreError, UsageError
from logpipe.network import Route
from tests.network.clients import elsewhere, kibana, search_server, serving, url_input
from tests.support.registry import redirect, write_inputs

REFUSED = "credentials are not sent to far.test over http://.*add far.test to .*allow_credentials_over_http"


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.mark.parametrize(
    "ask",
    [
        lambda url, **more: search_server(url, api_key="s3cret", **more),
        lambda url, **more: search_server(url, username="agent", password="s3cret", **more),
        lambda url, **more: search_server(url.replace("//", "//agent:s3cret@"), **more),
        lambda url, **more: kibana(url, api_key="s3cret", **more),
        lambda url, **more: kibana(url, username="agent", password="s3cret", **more),
        lambda url, **more: url_input(f"{url}/?token=s3cret", **more),
        lambda url, **more: url_input(f"{url}/?site=NORTH&api%5Fkey=s3cret", **more),
    ],
)
def test_another_host_gets_credentials_only_if_it_is_allowed(ask, server, outbound):
    for allowed in ([], ["test"], ["ar.test"]):
        with pytest.raises(UsageError, match=REFUSED) as raised:
            ask(elsewhere(server.url), allow_credentials_over_http=allowed)
        assert "s3cret" not in str(raised.value)
    assert server.requests == outbound.seen == []
    assert ask(elsewhere(server.url), allow_credentials_over_http=["other.test", "FAR.test"])
    assert ask(server.url)


@pytest.mark.parametrize("host", ["localhost.test", "127.0.0.1.test"])
def test_a_name_that_looks_like_this_hosts_is_another_hosts(host, server):
    with pytest.raises(UsageError, match=f"not sent to {host}"):
        search_server(elsewhere(server.url, host), api_key="s3cret")


def test_a_server_to_fail_over_to_is_judged_before_it_is_needed(server):
    with pytest.raises(UsageError, match=REFUSED):
        search_server([server.url, elsewhere(server.url)], api_key="s3cret")


@pytest.mark.parametrize(("query", "passed_on"), [("?token=s3cret", "?t=s3cret"), ("", "?access_token=s3cret")])
def test_a_redirect_takes_no_token_to_another_host(query, passed_on, server, tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(authority.issue_cert("far.test")) as secured:
        secured.replies["/"] = redirect(f"{elsewhere(server.url)}/{passed_on}")
        with pytest.raises(UsageError, match=REFUSED):
            url_input(f"{elsewhere(secured.url)}/{query}", tmp_path)
        assert server.requests == []
        assert url_input(f"{elsewhere(secured.url)}/{query}", tmp_path, ["far.test"])


def test_a_redirect_with_a_password_is_not_followed(server):
    server.replies["/start"] = redirect(elsewhere(server.url, "agent:s3cret@far.test"))
    with pytest.raises(InputError, match=r"redirects to a URL with a user name or password$"):
        url_input(f"{server.url}/start")
    assert server.requests == ["/start"]


def test_the_search_servers_redirect_is_not_followed(server, outbound):
    server.replies["/"] = redirect(f"{elsewhere(server.url)}/other")
    with pytest.raises(StoreError, match="answered 302"):
        search_server(server.url, api_key="s3cret")
    assert (server.requests, outbound.seen) == (["/"], [])


@pytest.mark.parametrize(("url", "login"), [("http://es.test", ""), ("https://es.test", "grid:s3cret@")])
def test_a_proxy_on_another_host_must_be_allowed_too(url, login, monkeypatch):
    monkeypatch.setenv(f"{urlsplit(url).scheme}_proxy", f"http://{login}far.test:3128")
    unused = Route(urlsplit(url), None)
    with pytest.raises(UsageError, match=REFUSED):
        unused.check_credentials(True, ["es.test"], "allow_credentials_over_http")
    unused.check_credentials(True, ["es.test", "far.test"], "allow_credentials_over_http")


def test_a_tunnel_hides_credentials_from_any_proxy_and_no_proxy_does_not_lift_the_rule(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.test:3128")
    Route(urlsplit("https://far.test"), None).check_credentials(True, [], "allow_credentials_over_http")
    monkeypatch.delenv("http_proxy")
    with pytest.raises(UsageError, match=REFUSED):
        Route(urlsplit("http://far.test"), None).check_credentials(True, [], "allow_credentials_over_http")


def test_the_hosts_are_allowed_in_the_config_or_a_variable(logpipe, server, server_url, index_prefix, tmp_path):
    store = ("--es", elsewhere(server_url, "agent:s3cret@far.test"), "--index-prefix", index_prefix)
    source = {"url": f"{elsewhere(server.url)}/downtimes?token=s3cret"}
    config = write_inputs(tmp_path / "logpipe.toml", source)
    assert "elasticsearch.allow_credentials_over_http" in logpipe("ingest", *store, *config, status=2).stderr
    allowed = {"LOGPIPE_ELASTICSEARCH__ALLOW_CREDENTIALS_OVER_HTTP": "other.test, far.test"}
    assert "input's allow_credentials_over_http" in logpipe("ingest", *store, *config, env=allowed, status=1).stderr
    assert server.requests == []
    write_inputs(config[1], source | {"allow_credentials_over_http": ["far.test"]})
    logpipe("ingest", *store, *config, env=allowed)


@pytest.mark.parametrize("allowed", [True, "*", ["http://far.test"], ["far.test:9200"]])
def test_only_names_can_be_allowed(logpipe, allowed, server, tmp_path):
    config = write_inputs(tmp_path / "logpipe.toml", {"url": server.url, "allow_credentials_over_http": allowed})
    assert "must be a list of host names" in logpipe("check", *config, status=2).stderr
