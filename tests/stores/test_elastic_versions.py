"""What only a search server can do to the versions of hours: shards, merges, refreshes and aliases."""

import pytest

from logpipe.parsers.times import HOUR_MS
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, write_of
from tests.support.elastic import prepared
from tests.support.proxy import error_reply
from tests.support.servers import call

MARCH = (DATASET, "2026.03")


@pytest.fixture
def index(index_prefix):
    return f"{index_prefix}-{DATASET}-2026.03"


@pytest.fixture
def store(proxy, index_prefix):
    return prepared(proxy.url, index_prefix)


def hourly(count):
    return [document(f"e{hour}", at=NINE_MS + hour * HOUR_MS) for hour in range(count)]


def changed(store, before):
    """The hours since NINE_MS that differ. What is known must not alter the answer."""
    after = store.versions([DATASET], before)
    assert after == store.versions([DATASET], {})
    old, new = before[MARCH].hours, after[MARCH].hours
    return sorted((hour - NINE_MS) // HOUR_MS for hour in old | new if old.get(hour) != new.get(hour))


def test_a_delete_in_one_shard_and_a_create_in_another_do_not_cancel_out(store, server_url, index):
    call(server_url, "PUT", f"/{index}", {"settings": {"number_of_shards": 2}})
    shard_of = {
        id: call(server_url, "GET", f"/{index}/_search_shards?routing={id}")["shards"][0][0]["shard"] for id in "abcdef"
    }
    first, second = (next(id for id in shard_of if shard_of[id] == shard) for shard in (0, 1))
    fill(store, [document(first)])
    before = store.versions([DATASET], {})
    apply(store, [write_of(document(first), "delete"), write_of(document(second))])
    hits = call(server_url, "GET", f"/{index}/_search?seq_no_primary_term=true")["hits"]["hits"]
    assert [hit["_seq_no"] for hit in hits] == [0]
    assert changed(store, before) == [0]


@pytest.mark.parametrize("shards", [1, 3])
def test_each_write_changes_its_hours_and_a_replay_or_a_merge_none(store, server_url, index, shards):
    call(server_url, "PUT", f"/{index}", {"settings": {"number_of_shards": shards}})
    documents = hourly(60)
    fill(store, documents)
    for writes, hours in [
        ([write_of(document("new", at=NINE_MS + 60 * HOUR_MS))], [60]),
        ([write_of(documents[30], "index")], [30]),
        ([write_of(documents[1], "delete"), write_of(documents[59], "index")], [1, 59]),
        ([write_of(document("e2", at=NINE_MS + 59 * HOUR_MS), "index")], [2, 59]),
        ([write_of(each) for each in documents[3:]], []),
    ]:
        before = store.versions([DATASET], {})
        apply(store, writes)
        assert changed(store, before) == hours
    call(server_url, "POST", f"/{index}/_forcemerge?max_num_segments=1")
    call(server_url, "POST", f"/{index}/_refresh")
    assert changed(store, before) == []


def test_only_the_newest_hours_are_counted_if_only_they_have_changed(store, proxy):
    fill(store, hourly(5))
    before = store.versions([DATASET], {})
    fill(store, [document("new", at=NINE_MS + 4 * HOUR_MS)])
    proxy.requests.clear()
    store.versions([DATASET], store.versions([DATASET], before))
    (counting,) = [request.body for request in proxy.requests if b"date_histogram" in request.body]
    assert b'"gte":%d' % (NINE_MS + 3 * HOUR_MS) in counting


def test_an_index_that_is_made_again_has_other_versions(store, server_url, index):
    fill(store, hourly(2))
    before = store.versions([DATASET], {})
    call(server_url, "DELETE", f"/{index}")
    assert store.versions([DATASET], before) == {}
    fill(store, hourly(2))
    assert changed(store, before) == [0, 1]


def test_a_write_counts_once_a_search_can_see_it(store, server_url, index):
    call(server_url, "PUT", f"/{index}", {"settings": {"refresh_interval": "-1"}})
    fill(store, hourly(1))
    before = store.versions([DATASET], {})
    store.write([write_of(document("late"))])
    assert changed(store, before) == []
    store.refresh()
    assert changed(store, before) == [0]


def test_an_index_behind_an_alias_counts_and_a_closed_one_does_not(store, server_url, index_prefix, index):
    fill(store, hourly(1))
    call(server_url, "PUT", f"/{index}/_settings", {"index.blocks.write": True})
    call(server_url, "POST", f"/{index}/_clone/{index_prefix}shrunk?wait_for_active_shards=1")
    swap = [{"remove_index": {"index": index}}, {"add": {"index": f"{index_prefix}shrunk", "alias": index}}]
    call(server_url, "POST", "/_aliases", {"actions": swap})
    assert list(store.versions([DATASET], {})[MARCH].hours) == [NINE_MS]
    call(server_url, "POST", f"/{index_prefix}shrunk/_close")
    assert store.versions([DATASET], {}) == {}


def test_a_server_without_sequence_numbers_or_uuids_cannot_tell(store, proxy):
    def hide_settings(listing):
        for each in listing.values():
            each.pop("settings", None)

    def count_no_numbers(reply):
        reply["aggregations"]["groups"]["buckets"][0]["numbers"] = {"count": 0, "sum": 0.0, "max": None}

    fill(store, hourly(1))
    for fault in (
        lambda: proxy.refuse_bodies(b"_seq_no", error_reply(400, "illegal_argument_exception", "no doc values")),
        lambda: proxy.edit_replies(count_no_numbers, path="_search"),
        lambda: proxy.edit_replies(hide_settings, path="number_of_shards"),
    ):
        fault()
        assert store.versions([DATASET], {}) is None
        proxy.heal()
