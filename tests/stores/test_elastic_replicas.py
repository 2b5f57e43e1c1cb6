"""Servers that have their own idea of how many copies an index has."""

import os

import pytest

from logpipe.errors import StoreError
from logpipe.stores.elastic.roles import setup_script
from tests.support.elastic import DATASET, connect, event, found, index_of, prepared, store_all
from tests.support.proxy import Proxy, error_reply
from tests.support.servers import call, unique_prefix

ON_SERVERLESS = {"index.codec", "index.query.default_field", "index.mapping.total_fields.limit"}
ZONE = "shard_indexing_pressure_enabled"
"""An attribute that every OpenSearch node has, with the value `true`. It stands in for the node's zone."""
ZONES = {"attributes": ZONE, f"force.{ZONE}.values": "true,b,c", "balance": True}


def test_the_printed_templates_have_only_settings_that_serverless_offers():
    for body in setup_script("logpipe")["templates"].values():
        assert body["template"]["settings"].keys() <= ON_SERVERLESS


def test_a_server_that_refuses_the_replica_setting_gets_the_template_without(proxy, server_url, index_prefix):
    reason = "Settings [index.auto_expand_replicas] are not available when running in serverless mode"
    proxy.refuse_bodies(b"replicas", error_reply(400, "illegal_argument_exception", reason))
    store = prepared(proxy.url, index_prefix)
    store_all(store, [event("a")])
    assert found(store) == ["a"]
    (index,) = call(server_url, "GET", f"/{index_of(index_prefix)}").values()
    assert index["settings"]["index"]["codec"] == "best_compression"


@pytest.mark.parametrize("word", [b"default_field", b"best_compression"])
def test_a_template_that_is_refused_for_another_reason_is_an_error(proxy, index_prefix, word):
    proxy.refuse_bodies(word, error_reply(400, "illegal_argument_exception", "not today"))
    with pytest.raises(StoreError, match=r"cannot install .*not today"):
        connect(proxy.url, index_prefix).setup()


@pytest.fixture
def three_zones(request):
    if not os.environ.get("LOGPIPE_TEST_OWN_SERVER", "").startswith("opensearch"):
        pytest.skip("only OpenSearch balances zones: set LOGPIPE_TEST_OWN_SERVER=opensearch3")
    own_server = request.getfixturevalue("own_server")

    def put(values):
        settings = {f"cluster.routing.allocation.awareness.{key}": value for key, value in values.items()}
        call(own_server.url, "PUT", "/_cluster/settings", {"persistent": settings})

    put(ZONES)
    yield own_server.url
    put(dict.fromkeys(ZONES))


@pytest.mark.parametrize("may_install", [True, False])
def test_three_forced_zones_get_three_copies(three_zones, may_install):
    with unique_prefix(three_zones) as prefix, Proxy(three_zones) as proxy:
        proxy.deny_cluster_privileges = not may_install
        store = connect(proxy.url, prefix)
        store.prepare()
        store_all(store, [event("a"), event("b", month="2001.01"), event("c", month="2099.01")])
        assert store.expire(DATASET, 10**12) == 1
        assert (found(store), store.expired()) == (["c", "a"], {DATASET: "2001.09"})
        indices = call(three_zones, "GET", f"/{prefix}-*").values()
        assert {index["settings"]["index"]["auto_expand_replicas"] for index in indices} == {"0-2"}
