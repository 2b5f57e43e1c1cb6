"""The printed roles, on an Elasticsearch node with security switched on."""

import pytest

from logpipe.errors import StoreBlockedError
from logpipe.stores.base import Verdict
from logpipe.stores.elastic.roles import setup_script
from logpipe.stores.query import AllOf, Equals, Query
from tests.support.elastic import DATASET, EVERYTHING, basic, connect, event, found, store_all, verdicts
from tests.support.servers import private_node, remove_prefix

LATER = 2 * 10**12
PASSWORD = "pass:word/1"


def role(pattern, *privileges):
    return {"indices": [{"names": [pattern], "privileges": list(privileges)}]}


@pytest.fixture(scope="module")
def secured_server():
    printed = setup_script("logpipe")["elasticsearch_roles"]
    roles = {request.rpartition("/")[2]: body for request, body in printed.items()} | {
        "logpipe-admin": {"cluster": ["all"], **role("*", "all")},
        "logpipe-appender": role("logpipe-*", "create_doc", "auto_configure"),
        "logpipe-stranger": role("other-*", "all"),
    }
    users = {name: {"password": PASSWORD, "role": body} for name, body in roles.items()}
    with private_node("LOGPIPE_TEST_SECURED_SERVER", users) as node:
        yield node


@pytest.fixture
def store_as(secured_server):
    yield lambda name: connect(secured_server.url, username=f"logpipe-{name}", password=PASSWORD)
    remove_prefix(secured_server.url, "logpipe", basic("logpipe-admin", PASSWORD))


def test_a_wrong_password_or_none_needs_an_operator(secured_server):
    for settings in ({}, {"username": "logpipe-agent", "password": "wrong"}):
        with pytest.raises(StoreBlockedError, match=r"401.*check the credentials"):
            connect(secured_server.url, **settings).describe()


@pytest.mark.parametrize("set_up_first", [True, False])
def test_the_agent_role_does_all_of_an_agents_work(store_as, set_up_first):
    if set_up_first:
        store_as("setup").setup()
    agent = store_as("agent")
    assert len(agent.prepare()) == 1
    assert "may search; templates not checked" in agent.describe()
    assert found(agent) == []
    store_all(agent, [event("a"), event("b"), event("c", {"yarn.limit.custom.gpu": 2})])
    store_all(agent, [event("a", {"site.name": "NORTH"}, action="index"), event("b", action="delete")])
    store_all(agent, [event("d", action="delete", month="2020.01")])
    assert found(agent) == ["c", "a"]
    assert found(agent, Query((DATASET,), Equals("site.name", "NORTH"))) == ["a"]
    assert found(agent, Query((DATASET,), Equals("yarn.limit.custom.gpu", 2.0))) == ["c"]


def test_only_the_setup_role_sets_up_and_expires(store_as):
    agent, setup = store_as("agent"), store_as("setup")
    store_all(agent, [event("a")])
    for store in (agent, store_as("correlate")):
        for use in (store.setup, lambda store=store: store.expire(DATASET, LATER)):
            with pytest.raises(StoreBlockedError, match="403"):
                use()
    assert len(setup.setup()) == 2
    assert "may not search" in setup.describe()
    assert setup.expire(DATASET, LATER) == 1
    assert (agent.expired(), store_as("appender").expired()) == ({DATASET: "2033.05"}, {})


def test_only_credentials_that_may_read_are_told_whether_a_document_is_there(store_as):
    store_all(store_as("agent"), [event("a")])
    addresses = [event("a").address, event("b").address, event("a", month="2020.01").address]
    assert [each and each["event.id"] for each in store_as("agent").fetch(addresses).values()] == ["a", None, None]
    assert store_as("appender").fetch(addresses) == store_as("stranger").fetch(addresses[:2]) == {}


def test_the_correlate_role_reads_events_and_writes_only_logpipes_own_datasets(store_as):
    store_all(store_as("agent"), [event("job", dataset="lsf.acct")])
    correlate = store_as("correlate")
    store_all(correlate, [event("row", dataset="logpipe.hold", action="index")])
    assert verdicts(correlate.write([event("job", dataset="lsf.acct", action="delete")])) == [Verdict.REJECTED]
    assert found(correlate, Query(("lsf.acct", "logpipe.hold"), AllOf())) == ["row", "job"]


def test_append_only_credentials_store_events_and_reject_revisions(store_as):
    store_as("setup").setup()
    appender = store_as("appender")
    appender.prepare()
    created, replaced, deleted = appender.write([event("a"), event("b", action="index"), event("c", action="delete")])
    assert verdicts([created, replaced, deleted]) == [Verdict.STORED, Verdict.REJECTED, Verdict.REJECTED]
    assert "privilege `create`" in replaced.reason
    assert "privilege `delete`" in deleted.reason
    appender.refresh()
    assert found(store_as("agent")) == ["a"]


def test_the_reader_role_searches_and_writes_nothing(store_as):
    store_all(store_as("agent"), [event("a"), event("b", month="9999.01")])
    reader = store_as("reader")
    assert (found(reader), reader.count(EVERYTHING)) == (["b", "a"], 2)
    assert "may search" in reader.describe()
    assert set(reader.versions([DATASET], {})) == {(DATASET, "2026.03"), (DATASET, "other")}
    with pytest.raises(StoreBlockedError, match="403"):
        reader.write([event("c")])


@pytest.mark.parametrize("name", ["agent", "appender"])
def test_each_writer_shares_one_index_among_wrong_stamps_and_the_setup_role_expires_them(store_as, name):
    store_as("setup").setup()
    writes = [event("a", month=f"{year}.01") for year in (1970, 1971, 2026, 2099)]
    store_all(store_as(name), writes)
    assert set(verdicts(store_as(name).write(writes))) == {Verdict.DUPLICATE}
    assert store_as("setup").expire(DATASET, 10**12) == 2
    assert found(store_as("reader")) == ["a", "a"]


def test_a_user_of_other_indices_is_told_so_and_not_shown_an_empty_store(store_as):
    store_all(store_as("agent"), [event("a")])
    stranger = store_as("stranger")
    assert verdicts(stranger.write([event("b")])) == [Verdict.BLOCKED]
    for use in (
        lambda: found(stranger),
        lambda: stranger.count(EVERYTHING),
        lambda: stranger.expire(DATASET, LATER),
        lambda: stranger.versions([DATASET], {}),
    ):
        with pytest.raises(StoreBlockedError, match=r"403.*lack a privilege"):
            use()
