"""`setup --kibana`, against a stand-in for each product."""

import socket
import ssl
from contextlib import closing

import pytest
import trustme

from logpipe.config.tables import ServerConfig
from logpipe.dashboards.client import KibanaClient, KibanaError
from logpipe.dashboards.importer import Place, import_dashboards
from logpipe.errors import UsageError
from tests.dashboards.searches import rendered
from tests.dashboards.standin import Reply, StandIn, refusal
from tests.support.elastic import basic
from tests.support.servers import call, free_port

USER = {"username": "alice", "password": "s3cret"}


@pytest.fixture
def kibana():
    with StandIn("9.1.0") as server:
        yield server


@pytest.fixture
def dashboards():
    with StandIn("2.19.1") as server:
        yield server


def imported(address, prefix="logpipe", space=None, tenant=None, **settings):
    with closing(KibanaClient(address, ServerConfig(**settings))) as client:
        return import_dashboards(client, prefix, Place(space, tenant))


def by_key(product, prefix="logpipe"):
    return {(each["type"], each["id"]): each for each in rendered(product, prefix)}


def test_setup_installs_templates_and_dashboards_and_can_be_repeated(logpipe, kibana, server_url, index_prefix):
    for _ in range(2):
        printed = logpipe("setup", "--es", server_url, "--index-prefix", index_prefix, "--kibana", kibana.url).stdout
    assert call(server_url, "GET", f"/_index_template/{index_prefix}")["index_templates"]
    assert kibana.stored == {"default": by_key("kibana", index_prefix)}
    assert printed.endswith(f"into Kibana 9.1.0\nstart at {kibana.url}/app/dashboards#/view/{index_prefix}.overview\n")


def test_without_a_search_server_only_the_dashboards_are_imported(logpipe, dashboards):
    dashboards.tenants, dashboards.authorization = {"grid ops": True}, basic(**USER)
    credentials = {f"LOGPIPE_ELASTICSEARCH__{key.upper()}": value for key, value in USER.items()}
    result = logpipe("setup", "--kibana", dashboards.url, "--tenant", "grid ops", env=credentials)
    assert dashboards.stored == {"grid ops": by_key("opensearch-dashboards")}
    assert "/app/dashboards?security_tenant=grid%20ops#/view/logpipe.overview" in result.stdout
    assert "no templates are installed" in result.stderr
    assert not logpipe.data_dir.exists()


def test_templates_that_fail_do_not_stop_the_import_but_show_in_the_exit_status(logpipe, kibana):
    kibana.spaces.add("grid")
    down = f"http://127.0.0.1:{free_port()}"
    result = logpipe("setup", "--es", down, "--kibana", kibana.url, "--space", "grid", status=1)
    assert f"{down} did not answer" in result.stderr
    assert kibana.stored == {"grid": by_key("kibana")}


def test_each_object_that_fails_is_named(logpipe, kibana):
    kibana.types.remove("search")
    result = logpipe("setup", "--kibana", kibana.url, status=1)
    failed = [each for each in rendered("kibana") if each["type"] == "search"]
    assert result.stderr.count("this server has no such type") == len(failed) > 1
    for each in failed:
        assert f'not imported: search {each["id"]} ("{each["attributes"]["title"]}")' in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("flags", [("--space", "grid"), ("--print", "--kibana", "http://127.0.0.1:1")])
def test_flags_that_make_no_sense_together_are_wrong_usage(logpipe, flags):
    assert "--kibana" in logpipe("setup", *flags, status=2).stderr


@pytest.mark.parametrize(
    ("version", "product"),
    [("8.9.0", "kibana"), ("8.19.25", "kibana"), ("9.5.6", "kibana"), ("3.5.0", "opensearch-dashboards")],
)
def test_each_product_gets_its_own_objects(version, product):
    with StandIn(version) as server:
        assert imported(server.url).failures == []
    assert list(server.stored.values()) == [by_key(product)]


@pytest.mark.parametrize("version", ["7.17.28", "8.8.2"])
def test_a_kibana_that_is_too_old_gets_nothing(version):
    with StandIn(version) as server, pytest.raises(KibanaError, match=f"Kibana {version}, which is too old.* 8.9 or"):
        imported(server.url)
    assert server.stored == {}


def test_a_kibana_that_keeps_its_version_from_the_user_is_still_known(kibana):
    kibana.hides_version = True
    assert imported(kibana.url).server == "Kibana"
    assert kibana.stored == {"default": by_key("kibana")}


def test_two_prefixes_live_side_by_side(kibana):
    for prefix in ("grid", "grid-test"):
        imported(kibana.url, prefix)
    assert len(kibana.stored["default"]) == 2 * len(rendered("kibana"))


def test_a_space_under_a_base_path_gets_the_objects_with_aliases_for_the_links(kibana):
    kibana.base_path, kibana.spaces = "/tools/kibana", {"default", "grid"}
    outcome = imported(f"{kibana.url}/tools/kibana/", space="grid")
    assert (list(kibana.stored), kibana.imports_with_aliases) == (["grid"], 1)
    assert outcome.link == f"{kibana.url}/tools/kibana/s/grid/app/dashboards#/view/logpipe.overview"


def test_a_missing_space_gets_nothing(kibana):
    with pytest.raises(KibanaError, match="has no space grid; create it"):
        imported(kibana.url, space="grid")
    assert kibana.stored == {}


@pytest.mark.parametrize("tenant", ["global", "private", "grid"])
def test_a_tenant_gets_the_objects(dashboards, tenant):
    dashboards.tenants = {"global_tenant": True, "alice": True, "grid": True}
    imported(dashboards.url, tenant=tenant)
    assert list(dashboards.stored) == [tenant]


@pytest.mark.parametrize(
    ("tenants", "message"),
    [
        ({"global_tenant": True, "alice": True, "other": False}, "no tenant grid .* there are: global, private$"),
        ({"grid": False}, "no tenant grid that this user may write to; there are: none"),
        (None, "no security plugin"),
    ],
)
def test_a_tenant_that_cannot_be_used_is_not_swapped_for_another(dashboards, tenants, message):
    dashboards.tenants = tenants
    with pytest.raises(KibanaError, match=message):
        imported(dashboards.url, tenant="grid")
    assert dashboards.stored == {}


def test_the_other_products_flag_is_wrong_usage(kibana, dashboards):
    with pytest.raises(UsageError, match="is Kibana, which has no tenants; use --space"):
        imported(kibana.url, tenant="grid")
    with pytest.raises(UsageError, match="has no spaces; use --tenant"):
        imported(dashboards.url, space="grid")
    assert kibana.stored == dashboards.stored == {}


@pytest.mark.parametrize(
    ("space", "tenant"), [("Grid Ops", None), ("a/b", None), ("", None), (None, "a\nb"), (None, ""), ("a", "b")]
)
def test_a_bad_space_or_tenant_is_wrong_usage(space, tenant):
    with pytest.raises(UsageError, match=r"--space|--tenant"):
        Place(space, tenant)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:5601",
        "http://alice:s3cret@127.0.0.1:5601",
        "http://127.0.0.1:65536",
        "http://127.0.0.1:5601/app/home#/",
        "http://127.0.0.1:5601/s/grid",
    ],
)
def test_a_bad_url_is_wrong_usage_and_is_not_quoted(url):
    with pytest.raises(UsageError, match=r"^--kibana: write") as raised:
        KibanaClient(url, ServerConfig())
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        (USER, basic(**USER)),
        ({"api_key": "a2V5"}, "ApiKey a2V5"),
        ({"url": "https://bob:p%40ss@es.example.org:9200", **USER}, basic("bob", "p@ss")),
        ({"url": "https://es.example.org:9200", "ca_file": "for-the-search-server.pem", **USER}, basic(**USER)),
    ],
)
def test_the_search_servers_credentials_are_used(kibana, settings, header):
    kibana.authorization = header
    assert imported(kibana.url, **settings).failures == []


@pytest.mark.parametrize("version", ["9.1.0", "3.5.0"])
@pytest.mark.parametrize(("settings", "advice"), [({}, "give the credentials"), (USER, "check the credentials")])
def test_missing_and_wrong_credentials_are_told_apart(version, settings, advice):
    with StandIn(version) as server, pytest.raises(KibanaError, match=f"answered 401.*{advice}"):
        server.authorization = basic("alice", "another")
        imported(server.url, **settings)


def test_credentials_that_a_gateway_quotes_are_hidden(kibana):
    kibana.replies["/status"] = refusal(401, "bad header ApiKey a2V5")
    with pytest.raises(KibanaError, match=r"bad header ApiKey \[hidden]"):
        imported(kibana.url, api_key="a2V5")


@pytest.mark.parametrize(("path", "status"), [("/status", 302), ("/_import", 307)])
def test_a_redirect_is_named_and_not_followed(kibana, dashboards, path, status):
    kibana.replies[path] = Reply(status, "", (("location", f"{dashboards.url}/login?token=abc"),))
    with pytest.raises(KibanaError, match=f"redirects to {dashboards.url}/login, and the credentials are not sent on"):
        imported(kibana.url, **USER)
    assert dashboards.requests == []
    assert [each[1].endswith(path) for each in kibana.requests].count(True) == 1


@pytest.mark.parametrize(
    ("path", "reply", "message"),
    [
        ("/status", Reply(503, "Kibana server is not ready yet"), "not ready yet"),
        ("/status", Reply(503, {"status": {"overall": {"level": "critical"}}}), "not ready yet"),
        ("/status", Reply(200, "<html>It works</html>"), "no reply of Kibana"),
        ("/status", Reply(200, {"status": "ok", "version": "9.1.0"}), "no reply of Kibana"),
        ("/status", refusal(404, "Not Found"), "base path"),
        ("/_import", refusal(403, "Unable to bulk_create dashboard"), "Unable to bulk_create.* lack the right"),
        ("/_import", Reply(413, "<html>Too large</html>"), "maxImportPayloadBytes"),
        ("/_import", refusal(422, "belongs to a more recent version"), "too old"),
        ("/_import", refusal(500, "An internal\x1b[2J error"), r"\(An internal \[2J error\); its own log"),
        ("/_import", Reply(200, {"success": False}), "did not confirm"),
        ("/_import", Reply(200, {"success": True, "successCount": 1}), "did not confirm"),
    ],
)
def test_a_refusal_is_explained(kibana, path, reply, message):
    kibana.replies[path] = reply
    with pytest.raises(KibanaError, match=message):
        imported(kibana.url)


def test_the_search_server_is_not_taken_for_kibana(server_url):
    with pytest.raises(KibanaError, match="no reply of Kibana or OpenSearch Dashboards; check the URL's port"):
        imported(server_url)


def test_a_server_that_is_down_or_hangs_is_named():
    with pytest.raises(KibanaError, match=r"did not answer \(Connection refused\)"):
        imported(f"http://127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(KibanaError, match=r"within 0\.1 s"):
        imported(f"http://127.0.0.1:{mute.getsockname()[1]}", timeout_seconds=0.1)


def test_https_is_verified_with_the_search_servers_ca(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandIn("9.1.0", tls) as server:
        with pytest.raises(KibanaError, match=r"failed TLS.*CERTIFICATE_VERIFY_FAILED.*elasticsearch\.ca_file"):
            imported(server.url, **USER)
        assert server.requests == []
        assert imported(server.url, ca_file=tmp_path / "ca.pem").failures == []
