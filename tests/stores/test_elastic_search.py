"""Paging, the scope of a search, and answers that are not whole. The parity suite covers what conditions match."""

import json

import pytest

from logpipe.errors import StoreError, StoreUnavailableError
from logpipe.schema import EVENT_DATASETS, OWN_DATASETS
from logpipe.stores.elastic import search
from logpipe.stores.query import AllOf, Query
from tests.support.elastic import DATASET, EVERYTHING, connect, event, found, index_of, prepared, store_all
from tests.support.servers import call


@pytest.fixture
def store(proxy, index_prefix):
    return prepared(proxy.url, index_prefix)


def page_sizes(proxy):
    return [json.loads(request.body)["size"] for request in proxy.requests if "_search" in request.path]


def test_nothing_is_found_before_any_index_exists(server_url, index_prefix):
    store = connect(server_url, index_prefix.ljust(40, "x"))
    query = Query((*EVENT_DATASETS, *OWN_DATASETS), AllOf())
    assert (found(store, query), store.count(query)) == ([], 0)


def test_a_search_covers_the_named_datasets_only(store):
    store_all(store, [event("a"), event("b", month=""), event("c", dataset=f"{DATASET}_too")])
    assert found(store) == ["b", "a"]
    assert (found(store, Query((), AllOf())), store.count(Query((), AllOf()))) == ([], 0)


@pytest.mark.parametrize("suffix", ["-test", "-logpipe", "_test"])
def test_a_prefix_that_extends_another_shares_the_cluster_with_it(server_url, index_prefix, suffix):
    short, long = prepared(server_url, index_prefix), prepared(server_url, index_prefix + suffix)
    store_all(short, [event("short")])
    store_all(long, [event("long")])
    assert (found(short), found(long)) == (["short"], ["long"])
    assert short.expire(DATASET, 2 * 10**12) == 1
    assert found(long) == ["long"]


def test_paging_keeps_the_order_through_ties_and_missing_offsets(store, monkeypatch):
    monkeypatch.setattr(search, "FIRST_PAGE", 1)
    monkeypatch.setattr(search, "MAX_PAGE", 1)
    writes = [
        event("newest", month="2026.04"),
        event("a", {"log.offset": 2**53 + 1}),
        event("c", {"log.offset": 2**53}),
        event("b", {"log.offset": 2**53}),
        event("z"),
        event("twin"),
        event("twin", dataset="logpipe.hold"),
        event("oldest", {"log.offset": 5}, month="1970.01"),
    ]
    store_all(store, writes[::-1])
    assert found(store, Query((DATASET, "logpipe.hold"), AllOf())) == [write.id for write in writes]


def test_results_go_past_the_servers_window_of_ten_thousand(server_url, index_prefix):
    store = prepared(server_url, index_prefix)
    names = [f"{number:05}" for number in range(10_100)]
    store_all(store, [event(name) for name in names])
    assert store.count(EVERYTHING) == len(names)
    assert found(store) == names[::-1]
    for limit in (0, 1, search.FIRST_PAGE, 10_001):
        assert found(store, limit=limit) == names[::-1][:limit]


def test_pages_are_fetched_on_demand_and_shrink_for_large_documents(store, proxy):
    store_all(store, [event(str(number), {"padding": "x" * 200_000}) for number in range(search.FIRST_PAGE + 1)])
    proxy.requests.clear()
    hits = store.search(EVERYTHING)
    next(hits)
    assert page_sizes(proxy) == [search.FIRST_PAGE]
    assert len(list(hits)) == search.FIRST_PAGE
    assert page_sizes(proxy) == [search.FIRST_PAGE, 19]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda reply: reply.update(timed_out=True), "timed out"),
        (lambda reply: reply["_shards"].update(total=2), "only 1 of 2 shards"),
    ],
)
def test_part_of_a_result_is_an_error(store, proxy, edit, message):
    store_all(store, [event("a")])
    proxy.edit_replies(edit, path="_search")
    for ask in (found, lambda store: store.count(EVERYTHING)):
        with pytest.raises(StoreUnavailableError, match=message):
            ask(store)


def test_a_shard_that_is_not_assigned_is_an_error(store, server_url, index_prefix):
    store_all(store, [event("a")])
    nowhere = {"settings": {"index.routing.allocation.require._name": "no-such-node"}}
    call(server_url, "PUT", f"/{index_of(index_prefix, '2026.04')}?wait_for_active_shards=0", nowhere)
    for ask in (found, lambda store: store.count(EVERYTHING)):
        with pytest.raises(StoreUnavailableError):
            ask(store)


def test_a_shard_that_fails_on_a_guessed_mapping_is_an_error_that_says_so(server_url, index_prefix):
    call(server_url, "PUT", f"/{index_of(index_prefix, '2026.02')}/_doc/x?refresh=true", {"event.id": "x"})
    store = connect(server_url, index_prefix)
    store_all(store, [event("a")])
    with pytest.raises(StoreError, match="without logpipe's mapping"):
        found(store)
