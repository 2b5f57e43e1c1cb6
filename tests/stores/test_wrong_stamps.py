"""Stamps in any number of months, on every store."""

import sqlite3
import time
from contextlib import closing

import pytest

from logpipe.config.tables import ServerConfig
from logpipe.errors import StoreError
from logpipe.stores import months as rules
from logpipe.stores.base import Verdict
from logpipe.stores.elastic.store import ElasticStore
from logpipe.stores.query import AllOf, Query
from logpipe.stores.window import milliseconds
from tests.stores.conftest import EMBEDDED
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, hits, query, write_of
from tests.support.servers import call, remove_prefix, unique_prefix


def at(month):
    return milliseconds(f"{month.replace('.', '-')}-01T00:00:00Z")


def dated(month, id=None, **fields):
    return document(id or month, fields, at(month))


class Site:
    """A store that can be opened again, as by another process, and looked into."""

    def __init__(self, place, path, prefix):
        self.place, self.path, self.prefix = place, path, prefix

    def open(self):
        if self.prefix:
            return ElasticStore(ServerConfig(url=self.place), self.prefix)
        return EMBEDDED[self.place](self.path)

    def months(self):
        if self.prefix:
            return sorted(name.rpartition("-")[2] for name in call(self.place, "GET", f"/{self.prefix}-{DATASET}*"))
        with closing(sqlite3.connect(self.path)) as connection:
            return sorted(month for (month,) in connection.execute("SELECT month FROM partitions"))


@pytest.fixture
def site(place, tmp_path):
    if place in EMBEDDED:
        yield Site(place, tmp_path / "store.db", None)
    else:
        with unique_prefix(place) as prefix:
            yield Site(place, None, prefix)


@pytest.fixture(autouse=True)
def set_month(monkeypatch):
    def set_month(month):
        monkeypatch.setattr(time, "time", lambda: at(month) / 1000)

    set_month("2026.03")
    monkeypatch.setattr(rules, "QUIET_MONTHS", 3)
    return set_month


def test_hundreds_of_months_take_few_indices_and_all_are_found_in_order(site):
    months = [f"{year}.{month:02}" for year in (1970, *range(2000, 2030), 9999) for month in range(1, 13)]
    store = site.open()
    for start in range(0, len(months), 100):
        fill(store, [dated(month, message=f"held w{month[:4]}") for month in months[start : start + 100]])
    assert site.months() == ["2007.02", "2007.03", "2007.04", "2026.02", "2026.03", "2026.04", "other"]
    assert hits(store, "held") == [each["event.id"] for each in store.select(query(), ())] == months[::-1]
    assert hits(store, "w9999") == months[:-13:-1]
    assert hits(store, since_ms=at("2007.04"), until_ms=at("2007.06")) == ["2007.05", "2007.04"]
    assert set(apply(site.open(), [write_of(dated(month)) for month in months])) == {Verdict.DUPLICATE}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_document_stays_in_one_place_when_its_month_comes(site, set_month, restarts):
    early = [dated("2027.01", id) for id in ("kept", "revised", "deleted")]
    store = site.open()
    fill(store, early)
    set_month("2027.01")
    fill(store, [dated("2027.01", "new")])
    assert site.months() == ["2027.01", "other"]
    store = site.open() if restarts else store
    revised = dated("2027.01", "revised", message="whole")
    writes = [write_of(early[0]), write_of(revised, "index"), write_of(early[2], "delete")]
    assert apply(store, writes) == [Verdict.DUPLICATE, Verdict.STORED, Verdict.STORED]
    assert (hits(store), hits(store, "whole")) == (["revised", "new", "kept"], ["revised"])
    addresses = [write.address for write in writes]
    assert store.fetch(addresses) == dict(zip(addresses, [early[0], revised, None], strict=True))


def test_an_index_that_a_wrong_month_already_has_stays_in_use(site, set_month):
    set_month("2099.01")
    fill(site.open(), [dated("2099.01", "old")])
    set_month("2026.03")
    store = site.open()
    writes = [write_of(dated("2099.01", "old")), write_of(dated("2099.01", "new")), write_of(dated("2100.01"))]
    assert apply(store, writes) == [Verdict.DUPLICATE, Verdict.STORED, Verdict.STORED]
    assert hits(store) == ["2100.01", "old", "new"]


def test_history_that_is_loaded_gets_its_months(site):
    store = site.open()
    fill(store, [dated(f"2025.0{month}", "0") for month in range(1, 5)])
    outcomes = apply(store, [write_of(dated("2025.01", str(number))) for number in range(rules.BUSY_DOCUMENTS)])
    assert outcomes.count(Verdict.DUPLICATE) == 1
    assert site.months() == ["2025.01", "2025.02", "2025.03", "2025.04", "other"]


def test_one_id_in_two_shared_months_is_two_documents(site):
    store = site.open()
    fill(store, [dated("1970.01", "a"), dated("1980.01", "a")])
    apply(store, [write_of(dated("1970.01", "a"), "delete")])
    assert list(store.search(query())) == [dated("1980.01", "a")]


def test_expiry_takes_old_months_from_the_shared_index_too(site):
    store = site.open()
    fill(store, [dated("1970.01", str(number)) for number in range(2100)])
    fill(store, [dated(month) for month in ("1999.12", "2026.02", "2026.03", "2099.01")])
    assert store.expire(DATASET, NINE_MS) == 3
    assert hits(store) == ["2099.01", "2026.03"]
    assert store.expire(DATASET, at("2099.01")) == 1
    assert hits(store) == ["2099.01"]


@pytest.fixture
def on_server(server_url, index_prefix):
    return Site(server_url, None, index_prefix)


def test_a_closed_shared_index_holds_up_what_it_may_have(on_server, set_month):
    fill(on_server.open(), [dated("2027.01")])
    set_month("2027.01")
    call(on_server.place, "POST", f"/{on_server.prefix}-{DATASET}-other/_close")
    store, writes = on_server.open(), [write_of(dated("2027.01")), write_of(document("undated"), month="")]
    held, stored = store.write(writes)
    assert (held.verdict, stored.verdict) == (Verdict.BLOCKED, Verdict.STORED)
    assert "-other may hold a first copy" in held.reason
    assert store.fetch([writes[0].address]) == {}
    call(on_server.place, "POST", f"/{on_server.prefix}-{DATASET}-other/_open")
    assert apply(store, writes) == [Verdict.DUPLICATE] * 2


def test_an_alias_in_place_of_a_months_index_is_written_to(on_server):
    store = on_server.open()
    store.prepare()
    name = f"{on_server.prefix}-{DATASET}-1999.01"
    call(on_server.place, "PUT", f"/{name}-shrunk", {"aliases": {name: {}}})
    fill(store, [dated("1999.01")])
    assert on_server.months() == ["shrunk"]


@pytest.mark.parametrize("month", ["2026.03", "2026.04", "2099.01"])
def test_deleted_templates_are_put_back_before_an_index_is_made(on_server, month):
    store = on_server.open()
    store.prepare()
    fill(store, [dated("2026.03")])
    fill(store, [dated("2026.03", "again")])
    remove_prefix(on_server.place, on_server.prefix)
    fill(store, [dated(month, message="held")])
    assert hits(store, "held") == [month]
    assert "templates at version" in store.describe()


def test_an_index_with_guessed_types_is_named_until_it_is_deleted(on_server):
    name = f"{on_server.prefix}-{DATASET}-2026.03"
    call(on_server.place, "PUT", f"/{name}/_doc/a?refresh=true", document("a"))
    store = on_server.open()
    (warning,) = store.prepare()
    assert warning.startswith(f"index {name} was made without logpipe's mapping")
    for use in (store.count, lambda asked: list(store.search(asked))):
        with pytest.raises(StoreError) as raised:
            use(query("held"))
        assert str(raised.value) == warning
    assert hits(store, Query(("lsf.acct",), AllOf())) == []
    call(on_server.place, "DELETE", f"/{name}")
    assert hits(store) == []
