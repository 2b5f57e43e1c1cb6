"""Writing, ordering and expiry, on every store."""

from logpipe.schema import INCIDENT
from logpipe.stores.base import Address, Verdict, Write
from logpipe.stores.query import OneOf, Query
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, hits, query, write_of

STORED, DUPLICATE, REJECTED = Verdict.STORED, Verdict.DUPLICATE, Verdict.REJECTED
APRIL_MS = 1_775_001_600_000


def test_an_empty_store_has_no_hits(store):
    assert store.write([]) == []
    assert hits(store) == []


def test_create_keeps_the_first_copy(store):
    fill(store, [document("a", {"message": "first"})])
    again = [write_of(document("a", {"message": "second"})), write_of(document("b"))]
    assert apply(store, again) == [DUPLICATE, STORED]
    assert (hits(store, "first"), hits(store, "second")) == (["a"], [])


def test_index_replaces_the_words_the_values_and_the_time(store):
    fill(store, [document("a", {"message": "old été", "job.id": "1", "hold.signature": "s"}), document("b")])
    revised = document("a", {"message": "new", "job.id": "2"}, at=NINE_MS + 3_600_000)
    for _ in range(2):
        assert apply(store, [write_of(revised, "index")]) == [STORED]
    assert hits(store, "old OR été OR job.id:1 OR _exists_:hold.signature") == []
    assert hits(store, "new job.id:2") == ["a"]
    assert hits(store) == ["a", "b"]


def test_a_deleted_document_is_gone_and_can_be_created_again(store):
    first = document("a", {"message": "gone"})
    fill(store, [first])
    absent = [write_of(document("never"), "delete"), write_of(document("a", at=APRIL_MS), "delete")]
    assert apply(store, [write_of(first, "delete"), *absent]) == [STORED] * 3
    assert hits(store) == []
    fill(store, [document("a", {"message": "back"})])
    assert (hits(store, "gone"), hits(store, "NOT gone")) == ([], ["a"])


def test_one_id_in_two_datasets_or_months_is_two_documents(store):
    copies = [document("a"), document("a", at=APRIL_MS), document("a", {"event.dataset": "lsf.job"}, at=NINE_MS - 1)]
    fill(store, copies)
    apply(store, [write_of(copies[0], "delete")])
    assert list(store.search(query())) == copies[1:]


def test_documents_with_natural_keys_are_listed_and_found_by_id(store):
    rows = [document(id, {"event.dataset": INCIDENT}) for id in "abc"]
    assert store.ids(INCIDENT) == set()
    apply(store, [write_of(row, "index", "") for row in rows])
    apply(store, [write_of(rows[1], "delete", "")])
    assert store.ids(INCIDENT) == {"a", "c"}
    assert hits(store, Query((INCIDENT,), OneOf("event.id", ("a", "b", "c", "a")))) == ["c", "a"]


def test_a_bad_document_is_rejected_alone_and_replaces_nothing(store):
    fill(store, [document("kept")])
    bodies = [b"{", b'{"@timestamp": "soon"}', b'{"@timestamp": "2026-03-10T09:00:00.000Z", "log.offset": "x"}']
    writes = [Write("create", DATASET, "2026.03", f"bad{number}", body) for number, body in enumerate(bodies)]
    outcomes = store.write([*writes, Write("index", DATASET, "2026.03", "kept", b"{"), write_of(document("good"))])
    store.refresh()
    assert [outcome.verdict for outcome in outcomes] == [REJECTED] * 4 + [STORED]
    assert all(outcome.reason for outcome in outcomes[:4])
    assert hits(store) == ["kept", "good"]


def test_hits_are_ordered_by_time_then_offset_then_id(store):
    ordered = [
        document("a", {"log.offset": 0}, at=NINE_MS + 1),
        document("b", {"log.offset": 10, "event.dataset": "lsf.job"}),
        document("z", {"log.offset": 9}),
        document("Z", {"log.offset": 9, "event.dataset": "lsf.job"}),
        document("-", {"log.offset": 9}),
        document("c", {"log.offset": 0, "event.dataset": "lsf.job"}),
        document("y"),
        document("x", {"event.dataset": "lsf.job"}),
        document("undated", at=NINE_MS - 1),
        document("february", at=NINE_MS - 20 * 86_400_000),
    ]
    apply(store, [write_of(one, month="" if one["event.id"] == "undated" else None) for one in ordered[::-1]])
    assert list(store.search(query())) == ordered


def test_more_than_ten_thousand_hits_each_with_a_word_of_its_own_all_come_in_order(store):
    times = [NINE_MS + max(0, number - 6000) // 3 * 1000 for number in range(10_500)]
    fill(store, [document(f"{number:05}", {"message": f"w{number}x"}, at) for number, at in enumerate(times)])
    expected = [f"{number:05}" for number in reversed(range(10_500))]
    for text in ("", "w*", "*x"):
        assert hits(store, text) == expected
        assert [hit["event.id"] for hit in store.search(query(text), 4600)] == expected[:4600]


def test_documents_can_be_deleted_while_a_search_yields_them(store):
    fill(store, [document(f"{number:04}", at=NINE_MS + number * 1000) for number in range(1200)])
    page = []
    for hit in store.search(query()):
        page.append(write_of(hit, "delete"))
        if len(page) == 400:
            apply(store, page)
            page = []
    assert hits(store) == []


def test_expiry_takes_whole_months_of_one_dataset_and_no_undated_record(store):
    fill(store, [document("march"), document("april", at=APRIL_MS), document("other", {"event.dataset": "lsf.job"})])
    apply(store, [write_of(document("undated"), month="")])
    assert store.expire(DATASET, APRIL_MS - 1) == 0
    assert store.expire(DATASET, APRIL_MS) == 1
    assert hits(store) == ["april", "undated", "other"]
    fill(store, [document("march")])
    assert hits(store, "event.id:march") == ["march"]


def test_fetch_gives_documents_at_once_and_none_for_those_that_are_not_there(store):
    documents = [document(f"{number}", {"message": "é"}) for number in range(1100)]
    writes = [write_of(documents[0], month=""), *map(write_of, documents[1:])]
    store.write(writes)
    store.write([writes[1]._replace(action="delete", body=b"")])
    absent = [writes[1].address, Address(DATASET, "2026.04", "2"), Address("lsf.job", "2026.03", "2")]
    expected = {write.address: one for write, one in zip(writes, documents, strict=True)} | dict.fromkeys(absent)
    assert store.fetch([*absent, *(write.address for write in writes)]) == expected
    assert store.fetch([]) == {}


def test_the_first_month_that_expiry_kept_is_recorded_and_never_moves_back(store):
    fill(store, [document("march")])
    assert store.expired() == {}
    store.expire(DATASET, APRIL_MS)
    store.expire(DATASET, NINE_MS)
    store.expire("lsf.job", NINE_MS)
    store.setup()
    assert store.expired() == {DATASET: "2026.04", "lsf.job": "2026.03"}
