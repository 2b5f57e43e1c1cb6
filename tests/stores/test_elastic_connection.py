"""Settings, credentials, TLS and fail-over."""

import base64
import socket
import traceback
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from logpipe.errors import StoreBlockedError, StoreUnavailableError, UsageError
from logpipe.stores.elastic.roles import setup_script
from tests.support.elastic import EVERYTHING, basic, connect, event, found, prepared, store_all
from tests.support.proxy import Proxy, Reply, error_reply

SECRET = "s3cr3t"
PASSWORD = f"{SECRET}:/@#ü"
URL = "https://es.example.org"


@contextmanager
def fails(kind, match):
    """Also holds the error to one line, with no secret in it or in its causes."""
    with pytest.raises(kind, match=match) as caught:
        yield
    assert type(caught.value) is kind
    assert str(caught.value).isprintable()
    assert SECRET not in "".join(traceback.format_exception(caught.value, limit=0))


@pytest.fixture
def refusing_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "es.example.org:9200",
        f"agent:{SECRET}@es.example.org",
        "ftp://es.example.org",
        "https://",
        "https://es.example.org:0",
        "https://es.example.org:92000",
        "https://es example.org",
        "https://es..example.org",
        "https://es1.example.org,https://es2.example.org",
        "https://[::1",
        f"https://agent:{SECRET}",
        f"https://agent:{SECRET}/x@es.example.org",
        f"https://agent:123/{SECRET}@es.example.org",
        f"https://agent:123#{SECRET}@es.example.org",
        f"https://es.example.org/?token={SECRET}",
    ],
)
def test_a_bad_url_is_a_usage_error_that_does_not_quote_it(url):
    with fails(UsageError, "URL.*write it as"):
        connect(url)


@pytest.mark.parametrize(
    ("urls", "settings", "message"),
    [
        ((), {}, "either a URL"),
        (URL, {"cloud_id": "x"}, "not both"),
        ((), {"cloud_id": SECRET}, "cloud_id is not valid"),
        (URL, {"api_key": SECRET, "username": "agent", "password": SECRET}, "not both"),
        (URL, {"api_key": f"{SECRET}\r\nX-Other: 1"}, "not an API key"),
        (URL, {"username": "agent"}, "go together"),
        (URL, {"password": SECRET}, "go together"),
        (URL, {"timeout_seconds": float("inf")}, "above 0"),
        (URL, {"ca_file": "/no/such/ca.pem"}, "/no/such/ca.pem: No such file"),
        (URL, {"ca_file": __file__}, "not usable as PEM"),
        (URL, {"client_cert": "/no/such/client.pem"}, "/no/such/client.pem.*No such file"),
        (URL, {"client_key": __file__}, "without elasticsearch.client_cert"),
        ("http://es.example.org", {"ca_file": __file__}, "use https://"),
    ],
)
def test_wrong_settings_are_a_usage_error(urls, settings, message):
    with fails(UsageError, message):
        connect(urls, **settings)


@pytest.mark.parametrize("prefix", ["", "Logpipe", "a.b", "a,b", "*", "_all", "a\n", "x" * 41, "logs", "logs-grid"])
def test_a_bad_prefix_is_a_usage_error(prefix):
    for use in (lambda: connect(URL, prefix), lambda: setup_script(prefix)):
        with fails(UsageError, "bad index prefix"):
            use()


def test_the_name_holds_no_credentials():
    urls = (f" HTTPS://agent:{SECRET}@es.example.org/es/\n", "http://[::1]:9200")
    assert connect(urls).name == "https://es.example.org/es, http://[::1]:9200"


@pytest.mark.parametrize(
    ("userinfo", "settings", "header"),
    [
        ("", {"api_key": f"{SECRET}==\n"}, f"ApiKey {SECRET}=="),
        ("", {"api_key": "id:key"}, "ApiKey aWQ6a2V5"),
        ("", {"username": "agent", "password": PASSWORD}, basic("agent", PASSWORD)),
        (f"agent:{quote(PASSWORD, safe='')}@", {}, basic("agent", PASSWORD)),
        ("agent:p@ss@", {"username": "other", "password": "other"}, basic("agent", "p@ss")),
        ("agent@", {"password": PASSWORD}, basic("agent", PASSWORD)),
    ],
)
def test_credentials_are_sent(proxy, index_prefix, userinfo, settings, header):
    proxy.required_authorization = header
    assert connect(proxy.url.replace("//", f"//{userinfo}"), index_prefix, **settings).count(EVERYTHING) == 0


@pytest.mark.parametrize("method", ["prepare", "setup", "describe"])
def test_wrong_credentials_need_an_operator(proxy, index_prefix, method):
    proxy.required_authorization = "ApiKey right"
    with fails(StoreBlockedError, "401.*check the credentials"):
        getattr(connect(proxy.url.replace("//", f"//agent:{SECRET}@"), index_prefix), method)()


def test_a_key_that_a_gateway_quotes_back_is_hidden(proxy, index_prefix):
    proxy.answer(error_reply(401, "denied", f"bad header ApiKey {SECRET}"))
    with fails(StoreBlockedError, "bad header"):
        connect(proxy.url, index_prefix, api_key=SECRET).prepare()


def test_a_path_prefix_is_kept(proxy, index_prefix):
    proxy.path_prefix = "/grid/es"
    store = prepared(f"{proxy.url}/", index_prefix)
    store_all(store, [event("a")])
    assert found(store) == ["a"]


@pytest.mark.parametrize("method", ["prepare", "describe"])
def test_a_wrong_path_is_named_as_the_cause(server_url, proxy, index_prefix, method):
    without_path = proxy.url
    proxy.path_prefix = "/es"
    for url in (without_path, f"{server_url}/{index_prefix}"):
        with fails(StoreBlockedError, "check the URL"):
            getattr(connect(url, index_prefix), method)()


@pytest.mark.parametrize("reply", [Reply(200, b"<html>Kibana</html>", "text/html"), Reply(200, b'{"status": "ok"}')])
def test_another_service_does_not_pass_for_an_empty_store(proxy, index_prefix, reply):
    proxy.answer(reply)
    store = connect(proxy.url, index_prefix)
    for use in (store.describe, lambda: store.count(EVERYTHING)):
        with fails(StoreBlockedError, "check the URL"):
            use()


def test_requests_fail_over_and_stay_with_the_node_that_answers(refusing_url, server_url, proxy, index_prefix):
    proxy.answer(503)
    store = prepared((refusing_url, proxy.url, server_url), index_prefix)
    store_all(store, [event("a")])
    assert found(store) == ["a"]
    assert len(proxy.requests) == 1


def test_a_node_that_failed_is_used_again_when_the_other_fails(server_url, proxy, index_prefix):
    with Proxy(server_url) as second:
        store = connect((proxy.url, second.url), index_prefix)
        proxy.reset_after_applying(path="")
        store.prepare()
        second.answer(502)
        store_all(store, [event("a")])
        proxy.answer(504)
        with fails(StoreUnavailableError, "504"):
            store.count(EVERYTHING)


def test_a_server_that_is_not_there_is_unavailable(refusing_url):
    with fails(StoreUnavailableError, rf"{refusing_url} did not answer \(Connection refused\)"):
        connect(refusing_url, api_key=SECRET).prepare()


def test_tls_is_verified_unless_switched_off(proxy, index_prefix, tmp_path, recwarn):
    files = proxy.use_tls(tmp_path)
    with fails(StoreBlockedError, "set elasticsearch.ca_file"):
        connect(proxy.url, index_prefix, api_key=SECRET).prepare()
    assert proxy.requests == []
    assert connect(proxy.url, index_prefix, ca_file=files.ca_file).count(EVERYTHING) == 0
    assert connect(proxy.url, index_prefix, insecure_skip_tls_verify=True).count(EVERYTHING) == 0
    assert [warning for warning in recwarn if warning.category is not ResourceWarning] == []


def test_a_certificate_for_another_host_is_refused(proxy, index_prefix, tmp_path):
    files = proxy.use_tls(tmp_path, name="other.example.org")
    with fails(StoreBlockedError, "host name that the server's certificate lists"):
        connect(proxy.url, index_prefix, ca_file=files.ca_file).prepare()


def test_a_client_certificate_is_presented(proxy, index_prefix, tmp_path):
    files = proxy.use_tls(tmp_path, require_client_cert=True)
    with fails(StoreBlockedError, "check elasticsearch.client_cert"):
        connect(proxy.url, index_prefix, ca_file=files.ca_file).prepare()
    for settings in (files._asdict(), files._asdict() | {"ca_file": None, "insecure_skip_tls_verify": True}):
        assert connect(proxy.url, index_prefix, **settings).count(EVERYTHING) == 0


def test_tls_to_a_plain_port_needs_an_operator(server_url, index_prefix):
    with pytest.raises(StoreUnavailableError, match=r"scheme|start the URL with http://"):
        connect(server_url.replace("http:", "https:"), index_prefix, timeout_seconds=2).prepare()


def test_a_cloud_id_names_the_server(proxy, index_prefix, tmp_path):
    files = proxy.use_tls(tmp_path)
    # A cloud id holds a domain and the first label of the host.
    first, domain = proxy.url.removeprefix("https://").split(".", 1)
    cloud_id = "grid:" + base64.b64encode(f"{domain}${first}$kibana".encode()).decode()
    proxy.required_authorization = f"ApiKey {SECRET}"
    store = connect((), index_prefix, cloud_id=cloud_id, api_key=SECRET, ca_file=files.ca_file)
    assert (store.name, store.count(EVERYTHING)) == (proxy.url, 0)
