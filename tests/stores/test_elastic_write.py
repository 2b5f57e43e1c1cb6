"""Every reply that a bulk request can get, from the real server where it can be made to give it."""

import time

import pytest

from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.stores.base import Verdict
from logpipe.stores.elastic import bulk
from logpipe.stores.query import Equals, Phrase, Query, Range
from tests.support.elastic import DATASET, connect, event, found, index_of, prepared, store_all, verdicts
from tests.support.proxy import Reply, error_reply
from tests.support.servers import call, unique_prefix

STORED, DUPLICATE, RETRY, BLOCKED, REJECTED = Verdict


@pytest.fixture
def store(proxy, index_prefix):
    return prepared(proxy.url, index_prefix)


def bulk_requests(proxy):
    return [request for request in proxy.requests if "_bulk" in request.path]


@pytest.mark.parametrize(
    ("action", "status", "kind", "verdict"),
    [
        ("create", 201, None, STORED),
        ("index", 200, None, STORED),
        ("delete", 404, None, STORED),
        ("delete", 404, "index_not_found_exception", STORED),
        ("create", 409, "version_conflict_engine_exception", DUPLICATE),
        ("index", 409, "version_conflict_engine_exception", RETRY),
        ("create", 429, "es_rejected_execution_exception", RETRY),
        ("create", 429, "circuit_breaking_exception", RETRY),
        ("delete", 500, "exception", RETRY),
        ("create", 503, "unavailable_shards_exception", RETRY),
        ("create", 503, "cluster_block_exception", RETRY),
        ("index", 403, "cluster_block_exception", BLOCKED),
        ("create", 400, "index_closed_exception", BLOCKED),
        ("create", 400, "validation_exception", BLOCKED),
        ("create", 404, "index_not_found_exception", BLOCKED),
        ("create", 403, "security_exception", BLOCKED),
        ("index", 401, "security_exception", BLOCKED),
        ("create", 418, "unheard_of_exception", BLOCKED),
        ("index", 403, "security_exception", REJECTED),
        ("delete", 403, "security_exception", REJECTED),
        ("create", 400, "document_parsing_exception", REJECTED),
        ("create", 400, "mapper_parsing_exception", REJECTED),
        ("create", 400, "illegal_argument_exception", REJECTED),
        ("create", 400, "invalid_index_name_exception", REJECTED),
    ],
)
def test_each_item_reply_has_its_verdict(action, status, kind, verdict):
    assert bulk.outcome_of(action, status, kind and {"type": kind, "reason": "because"}).verdict is verdict


def test_a_reason_is_one_short_line_with_the_deepest_cause():
    error = {"type": "t", "reason": "bad\n\x1b[2J" + "x" * 10**6, "caused_by": {"caused_by": {"reason": "the root"}}}
    reason = bulk.outcome_of("create", 400, error).reason
    assert reason.isprintable()
    assert len(reason) < 1000
    assert reason.endswith("(the root)")


def test_create_keeps_index_overwrites_and_delete_removes(store):
    store_all(store, [event(name, {"message": "first"}) for name in "abc"])
    again = [event("a", {"message": "second"}), event("b", {"message": "second"}, action="index")]
    assert verdicts(store.write([*again, event("c", action="delete")])) == [DUPLICATE, STORED, STORED]
    assert found(store) == ["b", "a"]
    assert found(store, Query((DATASET,), Phrase("message", "second"))) == ["b"]


def test_indices_are_named_by_dataset_and_month(store, server_url, index_prefix):
    store_all(store, [event("a"), event("b", dataset="logpipe.cluster", month="")])
    assert set(call(server_url, "GET", f"/{index_prefix}*/_alias")) == {
        f"{index_prefix}-logpipe.unparsed-2026.03",
        f"{index_prefix}-logpipe.cluster",
    }


def test_deleting_from_a_missing_index_succeeds_and_creates_none(server_url, index_prefix):
    store_all(connect(server_url, index_prefix), [event("a", action="delete")])
    assert call(server_url, "GET", f"/{index_prefix}*/_alias") == {}


def test_writing_nothing_sends_nothing(store, proxy):
    proxy.requests.clear()
    store_all(store, [])
    assert proxy.requests == []


def test_bad_documents_are_rejected_and_their_neighbours_stored(store):
    writes = [
        event("a"),
        event("b", {"process.pid": "many"}),
        event("i" * 513),
        event(""),
        event("c")._replace(body=b'{\n"message": "two lines"}'),
        event("d")._replace(body=b""),
        event("e")._replace(body=b"{not json"),
        event("f", dataset="logpipe.UPPER"),
        event('z"\n'),
    ]
    outcomes = store.write(writes)
    assert verdicts(outcomes) == [STORED, *[REJECTED] * 7, STORED]
    assert "process.pid" in outcomes[1].reason
    assert found(store) == ['z"\n', "a"]


def test_values_beyond_the_term_limit_and_undeclared_fields_are_kept(store):
    fields = {"job.name": "😀" * 9000, "hold.reason": "x" * 40_000, "not.declared": {"any": ["shape"]}}
    store_all(store, [event("a", fields), event("b", {"job.name": "€" * 8191})])
    [hit] = store.search(Query((DATASET,), Equals("event.id", "a")))
    assert hit.items() >= fields.items()


def test_custom_resources_are_doubles_whichever_number_comes_first(store):
    gpus, dotted = "yarn.limit.custom.gpu", "yarn.limit.custom.example.org/fpga"
    store_all(store, [event("a", {gpus: 1, dotted: 1}), event("b", {gpus: 1.5, dotted: 1.5})])
    for field in (gpus, dotted):
        assert found(store, Query((DATASET,), Range(field, 1.25, 1.75))) == ["b"]


@pytest.mark.parametrize("action", ["create", "index", "delete"])
@pytest.mark.parametrize(("block", "advice"), [("write", "lift the block"), ("read_only_allow_delete", "disk")])
def test_a_blocked_index_holds_documents_until_it_is_freed(store, server_url, index_prefix, action, block, advice):
    store_all(store, [event("a")])
    call(server_url, "PUT", f"/{index_of(index_prefix)}/_settings", {f"index.blocks.{block}": True})
    held, other = store.write([event("b", action=action), event("c", month="2026.04")])
    assert (held.verdict, other.verdict) == (BLOCKED, STORED)
    assert advice in held.reason
    call(server_url, "PUT", f"/{index_of(index_prefix)}/_settings", {f"index.blocks.{block}": None})
    store_all(store, [event("b", action=action)])


def test_a_closed_index_holds_documents(store, server_url, index_prefix):
    store.write([event("a")])
    call(server_url, "POST", f"/{index_of(index_prefix)}/_close")
    outcomes = store.write([event("b"), event("a", action="delete")])
    assert verdicts(outcomes) == [BLOCKED, BLOCKED]
    assert "open the index" in outcomes[0].reason
    store.refresh()


@pytest.mark.parametrize(
    ("setting", "value", "verdict", "advice"),
    [("cluster.max_shards_per_node", 1, BLOCKED, "shard limit"), ("action.auto_create_index", False, STORED, "")],
)
def test_only_a_cluster_that_can_make_no_new_index_holds_documents(own_server, setting, value, verdict, advice):
    with unique_prefix(own_server.url) as prefix:
        store = prepared(own_server.url, prefix)
        store_all(store, [event("a")])
        call(own_server.url, "PUT", "/_cluster/settings", {"persistent": {setting: value}})
        try:
            old, new = store.write([event("b"), event("c", month="2026.04")])
        finally:
            call(own_server.url, "PUT", "/_cluster/settings", {"persistent": {setting: None}})
        assert (old.verdict, new.verdict) == (STORED, verdict)
        assert advice in new.reason
        store_all(store, [event("d", month="2026.04")])


def test_a_stopped_server_is_unavailable_and_keeps_its_data(own_server):
    with unique_prefix(own_server.url) as prefix:
        store = prepared(own_server.url, prefix)
        store_all(store, [event("a")])
        own_server.stop()
        try:
            with pytest.raises(StoreUnavailableError, match="check that the server runs") as caught:
                store.write([event("b")])
        finally:
            own_server.start()
        assert not isinstance(caught.value, StoreBlockedError)
        assert verdicts(store.write([event("a"), event("b")])) == [DUPLICATE, STORED]


def test_overloaded_items_are_handed_back_without_a_retry(store, proxy):
    proxy.item_fault = lambda _, name: (429, "es_rejected_execution_exception", "queue full") if name == "b" else None
    assert verdicts(store.write([event(name) for name in "abc"])) == [STORED, RETRY, STORED]
    assert len(bulk_requests(proxy)) == 1
    assert found(store) == ["c", "a"]


def test_a_request_that_is_too_large_is_halved_down_to_the_oversize_document(store, proxy):
    proxy.max_body_bytes = 1000
    writes = [event(f"{number:02}", {"message": "x" * (2000 if number == 7 else 10)}) for number in range(20)]
    outcomes = store.write(writes)
    assert verdicts(outcomes) == [STORED] * 7 + [REJECTED] + [STORED] * 12
    assert "413" in outcomes[7].reason
    assert len(found(store)) == 19


def test_a_large_batch_goes_out_in_requests_of_bounded_size(store, proxy):
    store_all(store, [event(str(number), {"padding": "x" * 1_000_000}) for number in range(7)])
    assert sorted(len(request.body) // 1_000_000 for request in bulk_requests(proxy)) == [3, 4]


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        *((Reply(status), StoreUnavailableError) for status in (408, 429, 500, 502, 503, 504)),
        (Reply(502, b"\xff\xfe<html>", "text/html"), StoreUnavailableError),
        (Reply(401), StoreBlockedError),
        (error_reply(403, "security_exception", "no"), StoreBlockedError),
        (error_reply(429, "cluster_block_exception", "disk usage exceeded flood-stage watermark"), StoreBlockedError),
        (error_reply(400, "illegal_argument_exception", "malformed action line"), StoreError),
        (Reply(302), StoreBlockedError),
        (Reply(200, b"<html>Sign in</html>", "text/html"), StoreBlockedError),
        (Reply(200, b"GIF89a", "image/gif"), StoreBlockedError),
        (Reply(200, b'{"status": "ok"}'), StoreBlockedError),
        (Reply(200, b'{"items": []}'), StoreBlockedError),
        (Reply(200, b'{"items": [{"create": {}}]}'), StoreBlockedError),
    ],
)
def test_a_refused_request_raises_its_kind_of_error_after_one_try(store, proxy, reply, kind):
    proxy.answer(reply, path="_bulk")
    with pytest.raises(StoreError) as caught:
        store.write([event("a")])
    assert type(caught.value) is kind
    assert len(bulk_requests(proxy)) == 1


def test_a_write_whose_reply_was_lost_is_safe_to_send_again(store, proxy):
    proxy.reset_after_applying()
    with pytest.raises(StoreUnavailableError):
        store.write([event("a")])
    assert verdicts(store.write([event("a")])) == [DUPLICATE]
    assert found(store) == ["a"]


def test_a_server_that_hangs_is_unavailable(proxy, index_prefix):
    proxy.hang()
    with pytest.raises(StoreUnavailableError, match=r"within 0\.2 s"):
        connect(proxy.url, index_prefix, timeout_seconds=0.2).write([event("a")])


def test_refresh_touches_only_what_was_written_since_the_last_one(store, proxy, index_prefix):
    store_all(store, [event("a", month="2026.01")])
    proxy.requests.clear()
    store_all(store, [event("b")])
    assert [r.path for r in proxy.requests if "_refresh" in r.path] == [f"/{index_of(index_prefix)}/_refresh"]


def test_a_failed_refresh_is_made_up_for_by_the_next(store, proxy, server_url, index_prefix):
    call(server_url, "PUT", f"/{index_of(index_prefix)}", {"settings": {"refresh_interval": -1}})
    store.write([event("a")])
    proxy.edit_replies(lambda reply: reply["_shards"].update(failures=[{"reason": "gone"}]), path="_refresh", times=1)
    proxy.answer(503, path="_refresh", times=1)
    for _ in range(2):
        with pytest.raises(StoreUnavailableError):
            store.refresh()
    assert found(store) == ["a"]
    assert sum("_refresh" in request.path for request in proxy.requests) == 3


def test_without_the_privilege_refresh_waits_out_the_longest_interval(
    store, proxy, server_url, index_prefix, monkeypatch
):
    call(server_url, "PUT", f"/{index_of(index_prefix)}", {"settings": {"refresh_interval": "30s"}})
    proxy.answer(403, path="_refresh")
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    store_all(store, [event("a"), event("b", month="2026.04")])
    assert waits == [31]


def test_without_the_privilege_an_index_that_never_refreshes_is_an_error(store, proxy, server_url, index_prefix):
    call(server_url, "PUT", f"/{index_of(index_prefix)}", {"settings": {"refresh_interval": -1}})
    proxy.answer(403, path="_refresh")
    store.write([event("a")])
    with pytest.raises(StoreError, match=r"all is stored.*refresh_interval -1.*maintenance"):
        store.refresh()


def test_outcomes_keep_their_order_when_requests_go_side_by_side(store, proxy):
    writes = [event(str(number)) for number in range(9000)]
    store_all(store, writes[::1000])
    writes[4500] = writes[4500]._replace(body=b"")
    expected = [Verdict.STORED if number % 1000 else Verdict.DUPLICATE for number in range(9000)]
    expected[4500] = Verdict.REJECTED
    assert [outcome.verdict for outcome in store.write(writes)] == expected
    assert len(bulk_requests(proxy)) == 1 + 3


def test_fetch_leaves_out_what_the_server_cannot_answer_for(store, proxy, server_url, index_prefix):
    closed, stored = event("a"), event("b", month="2026.04")
    store_all(store, [closed, stored])
    call(server_url, "POST", f"/{index_of(index_prefix)}/_close")
    assert list(store.fetch([closed.address, stored.address])) == [stored.address]
    for reply in (Reply(200, b"{}"), Reply(200, b'{"docs": [7]}'), error_reply(403, "security_exception", "no")):
        proxy.answer(reply, times=1)
        assert store.fetch([stored.address]) == {}
    proxy.answer(503)
    with pytest.raises(StoreUnavailableError):
        store.fetch([stored.address])


def test_expiry_works_on_a_cluster_at_its_shard_limit(own_server):
    with unique_prefix(own_server.url) as prefix:
        store = prepared(own_server.url, prefix)
        store_all(store, [event("a", month="2026.02"), event("b")])
        call(own_server.url, "PUT", "/_cluster/settings", {"persistent": {"cluster.max_shards_per_node": 2}})
        try:
            assert store.expire(DATASET, 1_775_001_600_000) == 2
        finally:
            call(own_server.url, "PUT", "/_cluster/settings", {"persistent": {"cluster.max_shards_per_node": None}})
        assert store.expired() == {DATASET: "2026.04"}
