"""Templates and mappings on a real server, retention, and `describe`."""

import copy
import json
from datetime import datetime

import pytest

from logpipe.errors import StoreBlockedError, StoreError
from logpipe.stores.base import Verdict
from logpipe.stores.elastic.roles import setup_script
from logpipe.stores.elastic.templates import FORMAT, component_template, templates
from logpipe.stores.query import Equals, Exists, Query
from tests.support.elastic import DATASET, EVERYTHING, connect, event, found, index_of, prepared, store_all, verdicts
from tests.support.servers import call

VERSION = component_template("logpipe").version
NORTH = Query((DATASET,), Equals("site.name", "NORTH"))


def install_other_release(url, prefix, version, stored_format=FORMAT):
    """Templates as from a release that knows no `site.name`."""
    meta = {"logpipe": {"format": stored_format, "version": version}}
    for template in templates(prefix):
        body = copy.deepcopy(template.body) | {"version": version, "_meta": meta}
        if mappings := body["template"].get("mappings"):
            mappings["_meta"] = meta
            del mappings["properties"]["site"]
        call(url, "PUT", template.path, body)


def installed_versions(url, prefix):
    return [call(url, "GET", t.path)[f"{t.kind}s"][0][t.kind]["version"] for t in templates(prefix)]


def mapping_of(url, index):
    return call(url, "GET", f"/{index}/_mapping")[index]["mappings"]


def test_setup_installs_the_templates_once(server_url, index_prefix):
    store = connect(server_url, index_prefix)
    titles = [f"component template {index_prefix}-fields", f"index template {index_prefix}"]
    assert store.setup() == [f"installed {title} at version {VERSION}" for title in titles]
    store_all(store, [event("a", {"yarn.limit.custom.gpu": 1})])
    assert store.setup() == [f"kept {title} at version {VERSION}" for title in titles]


def test_an_index_on_a_single_node_is_green_and_answers_a_bare_word(server_url, index_prefix):
    store_all(prepared(server_url, index_prefix), [event("a", {"site.name": "NORTH"})])
    assert call(server_url, "GET", f"/_cluster/health/{index_of(index_prefix)}")["status"] == "green"
    assert call(server_url, "GET", f"/{index_of(index_prefix)}/_count?q=north")["count"] == 1


def test_prepare_upgrades_templates_and_setup_adds_the_fields_to_existing_indices(server_url, index_prefix):
    install_other_release(server_url, index_prefix, VERSION - 1)
    call(server_url, "PUT", f"/{index_of(index_prefix)}")
    store = connect(server_url, index_prefix)
    [warning] = store.prepare()
    assert index_of(index_prefix) in warning
    assert installed_versions(server_url, index_prefix) == [VERSION, VERSION]

    assert store.setup()[-1] == f"added the fields of version {VERSION} to index {index_of(index_prefix)}"
    assert store.prepare() == []
    store_all(store, [event("a", {"site.name": "NORTH"})])
    assert found(store, NORTH) == ["a"]


def test_an_index_that_has_norms_keeps_them_and_so_finds_its_texts(server_url, index_prefix):
    with_norms = json.dumps(component_template(index_prefix).body["template"]).replace(', "norms": false', "")
    call(server_url, "PUT", f"/{index_of(index_prefix)}", json.loads(with_norms))
    store = connect(server_url, index_prefix)
    store_all(store, [event("a", {"message": "old"})])
    store.setup()
    store_all(store, [event("b", {"message": "new"}), event("c", {"message": "new"}, month="2026.04"), event("d")])
    store.setup()
    assert found(store, Query((DATASET,), Exists("message"))) == ["c", "b", "a"]


def test_newer_templates_and_mappings_are_never_downgraded(server_url, index_prefix):
    install_other_release(server_url, index_prefix, VERSION + 1)
    store = prepared(server_url, index_prefix)
    store_all(store, [event("a")])
    assert all("newer than this release" in line for line in store.setup())
    assert installed_versions(server_url, index_prefix) == [VERSION + 1] * 2
    assert mapping_of(server_url, index_of(index_prefix))["_meta"]["logpipe"]["version"] == VERSION + 1


@pytest.mark.parametrize("method", ["prepare", "setup", "describe"])
def test_a_template_of_a_newer_format_is_refused(server_url, index_prefix, method):
    install_other_release(server_url, index_prefix, VERSION + 1, FORMAT + 1)
    with pytest.raises(StoreError, match=r"template .* from a newer logpipe"):
        getattr(connect(server_url, index_prefix), method)()


def test_an_index_of_a_newer_format_is_refused_even_without_a_cluster_privilege(server_url, proxy, index_prefix):
    install_other_release(server_url, index_prefix, VERSION + 1, FORMAT + 1)
    call(server_url, "PUT", f"/{index_of(index_prefix)}")
    proxy.deny_cluster_privileges = True
    store = connect(proxy.url, index_prefix)
    uses = [store.prepare, store.setup, lambda: found(store), lambda: store.count(EVERYTHING)]
    for use in [*uses, lambda: store.expire(DATASET, 2 * 10**12)]:
        with pytest.raises(StoreError, match=f"index {index_of(index_prefix)} has format {FORMAT + 1}"):
            use()


def test_somebody_elses_template_of_the_same_name_is_left_alone(server_url, index_prefix):
    call(server_url, "PUT", f"/_index_template/{index_prefix}", {"index_patterns": [f"{index_prefix}-theirs"]})
    with pytest.raises(StoreError, match="is not logpipe's"):
        connect(server_url, index_prefix).prepare()


def test_an_agent_with_no_cluster_privilege_and_no_template_still_gets_the_right_mapping(proxy, index_prefix):
    proxy.deny_cluster_privileges = True
    for name in "ab":
        store = connect(proxy.url, index_prefix)
        [warning] = store.prepare()
        assert "setup --print" in warning
        store_all(store, [event(name, {"site.name": "NORTH"})])
    assert found(store, NORTH) == ["b", "a"]


def test_an_agent_that_cannot_see_the_templates_still_gets_their_settings(server_url, proxy, index_prefix):
    for request, body in setup_script(index_prefix)["templates"].items():
        call(server_url, *request.split(), body)
    proxy.deny_cluster_privileges = True
    store = connect(proxy.url, index_prefix)
    store.prepare()
    store_all(store, [event("a")])
    (index,) = call(server_url, "GET", f"/{index_of(index_prefix)}").values()
    assert index["settings"]["index"]["codec"] == "best_compression"


def test_setup_without_the_privilege_says_what_to_do(proxy, index_prefix):
    proxy.deny_cluster_privileges = True
    with pytest.raises(StoreBlockedError, match=r"403.*set-up role.*setup --print"):
        connect(proxy.url, index_prefix).setup()


def test_setup_names_a_conflicting_index_and_upgrades_the_others(server_url, index_prefix):
    conflicting, empty = index_of(index_prefix), index_of(index_prefix, "2026.04")
    call(server_url, "PUT", f"/{conflicting}", {"mappings": {"properties": {"site.name": {"type": "long"}}}})
    call(server_url, "PUT", f"/{empty}")
    store = connect(server_url, index_prefix)
    with pytest.raises(StoreError, match=rf"index {conflicting} .*site\.name.* conflicts"):
        store.setup()
    assert mapping_of(server_url, empty)["_meta"]["logpipe"]["version"] == VERSION
    writes = [event("a", {"site.name": "NORTH"}, month=month) for month in ("2026.03", "2026.04")]
    assert verdicts(store.write(writes)) == [Verdict.REJECTED, Verdict.STORED]


def test_expire_deletes_whole_months_of_one_dataset(server_url, index_prefix):
    store = prepared(server_url, index_prefix)
    months = ["2025.12", "2026.01", "2026.02", ""]
    store_all(store, [*(event("a", month=m) for m in months), event("a", dataset="logpipe.hold", month="2025.12")])
    call(server_url, "PUT", f"/{index_of(index_prefix, '2025.12-backup')}")
    call(server_url, "POST", f"/{index_of(index_prefix, '2025.12')}/_close")
    february = int(datetime.fromisoformat("2026-02-01T00:00Z").timestamp()) * 1000
    assert [store.expire(DATASET, time) for time in (-1, february - 1, february, february)] == [0, 1, 1, 0]
    assert set(call(server_url, "GET", f"/{index_prefix}*/_alias")) == {
        index_of(index_prefix, "2026.02"),
        index_of(index_prefix, "2025.12-backup"),
        f"{index_prefix}-{DATASET}",
        f"{index_prefix}-logpipe.hold-2025.12",
        f"{index_prefix}-logpipe.expired",
    }


def test_expire_takes_no_pattern_for_a_dataset(server_url, index_prefix):
    store = prepared(server_url, index_prefix)
    store_all(store, [event("a")])
    assert store.expire("*", 2 * 10**12) == 0
    assert found(store) == ["a"]


def test_describe_says_what_is_there_and_changes_nothing(proxy, index_prefix):
    store = connect(proxy.url, index_prefix)
    for _ in range(2):
        assert store.describe().endswith(f"at {proxy.url}; these credentials may search; templates not installed yet")
    store.setup()
    assert store.describe().endswith(f"templates at version {VERSION}")
    proxy.deny_cluster_privileges = True
    assert store.describe() == (
        f"a search server (version not shown) at {proxy.url}; these credentials may search; "
        "templates not checked, which needs a cluster privilege"
    )


def test_describe_names_the_product_where_the_server_does(server_url, index_prefix):
    [node] = call(server_url, "GET", "/_nodes/_local/plugins")["nodes"].values()
    modules = {module["name"] for module in node["modules"]}
    if "x-pack-core" not in modules:
        expected = f"OpenSearch {node['version']}"
    else:
        expected = f"Elasticsearch {node['version']}" if "rest-root" in modules else "a search server"
    assert connect(server_url, index_prefix).describe().startswith(expected)
