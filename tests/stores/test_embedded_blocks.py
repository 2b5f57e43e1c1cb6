"""The embedded store's blocks: they answer as plain documents would, however they came about."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from logpipe.errors import DataDirError, UsageError
from logpipe.stores.base import ORDER_FIELDS, Verdict, order_of
from logpipe.stores.embedded import ordering, packing, reading
from logpipe.stores.embedded.matching import matcher
from logpipe.stores.embedded.partition import MOST_LOOSE
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.stores.query import FIRST, LAST, Every, Metric
from logpipe.stores.window import event_ms
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, hits, query, write_of
from tests.stores.test_alike import random_document, random_query
from tests.support.blocks import all_text

FIELDS = ("job.exec_hosts", "hold.reason", "job.cpu_seconds", "process.pid", "ce.host")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def embedded(path):
    return EmbeddedStore(path)


def rows_in(path, table):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def lines(count, first=0, text="line"):
    return [
        document(f"{number:05}", {"message": f"{text} {number}", "log.offset": number}, NINE_MS + number * 1000)
        for number in range(first, first + count)
    ]


def some_fields(document):
    return {name: value for name, value in document.items() if name in (*FIELDS, *ORDER_FIELDS)}


def test_random_writes_and_queries_give_what_plain_documents_would(embedded, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_KEYS", 150)
    monkeypatch.setattr(ordering, "_SORTED_IN_MEMORY_BYTES", 100_000)
    chance, kept = random.Random(1), {}
    for size in (900, 40, 3, 200, 200, 200, 30):
        writes = []
        for number in chance.sample(range(1500), size):
            new = random_document(chance, f"d{number}") | {"event.dataset": DATASET, "process.pid": number}
            new = {name: value for name, value in new.items() if len(str(value)) < 400}
            writes.append(write_of(new, action := chance.choice(["create", "index", "index", "delete"]), month=""))
            if action == "delete":
                kept.pop(new["event.id"], None)
            elif action == "index" or new["event.id"] not in kept:
                kept[new["event.id"]] = new
        apply(embedded, writes)
    everything = sorted(kept.values(), key=order_of, reverse=True)
    assert list(embedded.search(query())) == everything
    telling = 0
    for typed in ["process.pid:700", "process.pid:>=1400", "event.id:d1*", *(random_query(chance) for _ in range(60))]:
        try:
            asked = query(typed)
        except UsageError:
            continue
        expected = list(filter(matcher(asked.condition), everything))
        assert hits(embedded, asked) == [each["event.id"] for each in expected], typed
        assert list(embedded.search(asked, 3)) == expected[:3], typed
        assert list(map(some_fields, embedded.select(asked, FIELDS))) == list(map(some_fields, expected)), typed
        groups = embedded.aggregate(asked, ("user.name", Every(1)))
        assert {key: count for key, count, _ in groups} == Counter(
            (each.get("user.name"), event_ms(each)) for each in expected
        )
        for step in (1000, 86_400_000):
            counts = {start: count for (start,), count, _ in embedded.aggregate(asked, (Every(step),))}
            assert counts == Counter(event_ms(each) // step * step for each in expected)
        telling += 0 < len(expected) < len(everything)
    assert telling > 30


def test_small_writes_are_packed_without_a_change_of_answers_or_versions(embedded, path):
    documents = lines(MOST_LOOSE + 88)
    for first in range(0, 500, 100):
        fill(embedded, documents[first : first + 100])
    fill(embedded, [document("late", at=NINE_MS + 7_200_000)])
    (before,) = embedded.versions([DATASET], {}).values()
    assert rows_in(path, "documents_1") == 501

    fill(embedded, documents[500:])

    (after,) = embedded.versions([DATASET], {}).values()
    assert (rows_in(path, "documents_1"), rows_in(path, "blocks_1")) == (0, 1)
    assert after.hours[NINE_MS + 7_200_000] == before.hours[NINE_MS + 7_200_000]
    assert list(embedded.search(query("line"))) == documents[::-1]
    assert set(apply(embedded, list(map(write_of, documents)))) == {Verdict.DUPLICATE}
    assert list(embedded.aggregate(query("line"), ("job.id",), (FIRST, LAST, Metric("sum", "log.offset")))) == [
        ((None,), 600, (NINE_MS, NINE_MS + 599_000, sum(range(600))))
    ]


def test_rows_that_are_overwritten_again_and_again_take_no_more_room(embedded, path):
    for version in range(6):
        apply(embedded, [write_of(each, "index", "") for each in lines(300, text=f"version{version}")])
    assert [rows_in(path, table) for table in ("blocks_1", "pages_1", "ids_1")] == [1, 10, 300]
    assert (embedded.count(query("version4")), embedded.count(query("version5"))) == (0, 300)


def test_the_newest_rows_of_a_long_listing_go_by_their_offsets(embedded):
    offsets = random.Random(1).sample(range(1500), 1500)
    fill(embedded, [document(f"{offset}", {"log.offset": offset}) for offset in offsets] + [document("none")])
    assert [each["event.id"] for each in embedded.search(query(), 3)] == ["1499", "1498", "1497"]


def test_one_bad_document_keeps_no_other_of_its_block_out(embedded):
    writes = list(map(write_of, lines(300)))
    writes[7] = writes[7]._replace(body=b'{"@timestamp":"yesterday"}')
    assert apply(embedded, writes) == [Verdict.STORED] * 7 + [Verdict.REJECTED] + [Verdict.STORED] * 292
    assert embedded.count(query()) == 299


def test_a_block_that_was_made_ahead_is_used_only_for_its_own_documents(embedded, monkeypatch):
    first, second = (list(map(write_of, lines(300, start))) for start in (0, 300))
    embedded.waiting_blocks.add(packing.ready_blocks(first) + packing.ready_blocks(second))
    with monkeypatch.context() as patched:
        patched.delattr(packing, "_checked_columns")
        apply(embedded, first)
    fill(embedded, lines(300, 300, text="other"))
    assert list(embedded.search(query())) == (lines(300) + lines(300, 300, text="other"))[::-1]


def test_a_purge_leaves_nothing_of_overwritten_and_deleted_documents(embedded, path):
    secret = {"message": "swordfish", "user.name": "swordfish"}
    fill(embedded, [*lines(300), document("a", secret), document("b", secret)])
    assert '"message":"swordfish"' in all_text(path)
    apply(embedded, [write_of(document("a"), "index"), write_of(document("b"), "delete")])
    embedded.purge()
    assert "swordfish" not in all_text(path)
    assert embedded.count(query()) == 301


@pytest.mark.parametrize("table", ["pages_1", "blocks_1"])
def test_a_damaged_block_is_named(embedded, path, table):
    fill(embedded, lines(300))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE {table} SET data = substr(data, 1, length(data) - 1)")
    with pytest.raises(DataDirError, match=r"store\.db is damaged"):
        hits(embedded)
