"""The catalogue in the store: stable ids, operators' decisions, and agents that share it."""

from contextlib import closing
from dataclasses import replace
from threading import Event, Thread

import orjson
import pytest

from logpipe.causes.agent_catalogue import AgentCatalogue, keep_loading
from logpipe.causes.catalogue import Causes
from logpipe.causes.clustering import cluster_lines
from logpipe.causes.editing import Editor
from logpipe.causes.model import Cluster
from logpipe.causes.records import CatalogueEntry, creation, read_entries
from logpipe.causes.rules import load_rules
from logpipe.delivery.bulk import write_all
from logpipe.delivery.state import State
from logpipe.errors import StoreError, UsageError
from logpipe.pipeline.destination import open_store
from logpipe.schema import CLUSTER, HOLD
from tests.analysis.condor import AUTH, DISK, MEMORY, held, refused
from tests.support.command import Logpipe, eventually

NAMES = ("zorblat", "quinjo", "vextrel", "mandrik")


def log_of(*reasons, first=1):
    return "".join(held(f"{first + n}.0", f"09:00:{n:02}", reason) for n, reason in enumerate(reasons))


def editor(pool):
    return Editor(pool.store, pool.causes())


def ids(pool):
    """The cluster id of each job, in the order of the jobs."""
    return [hold.cause.id for hold in sorted(pool.holds(), key=lambda hold: float(hold.job_id))]


def find(pool, text):
    return pool.causes().find(pool.store, text).id


def plant(pool, reason, cluster_id, time):
    """An entry as another agent would have sent it."""
    pattern = pool.rules.pattern(reason)
    write_all(
        pool.store, [creation(CatalogueEntry(time, pattern, Cluster(cluster_id, pattern.template, pattern.category)))]
    )


def test_an_agent_stores_one_entry_for_each_signature(each_pool):
    each_pool.read({"a.log": log_of(AUTH, MEMORY, AUTH)})
    each_pool.read({"b.log": log_of(MEMORY, DISK)})
    causes = each_pool.causes()
    patterns = {causes.pattern(signature) for cause in causes for signature in cause.signatures}
    assert patterns == set(map(each_pool.rules.pattern, (AUTH, MEMORY, DISK)))
    assert len(each_pool.rows(CLUSTER)) == 3


def test_a_new_store_gets_the_catalogue_again(pool):
    pool.read({"a.log": log_of(AUTH, MEMORY)})
    before = ids(pool)
    for path in pool.config.data_dir.glob("*.store.db*"):
        path.unlink()
    pool.read({"a.log": log_of(AUTH, MEMORY)})
    assert sorted(row["hold.cluster.id"] for row in pool.rows(CLUSTER)) == sorted(before)


def test_an_id_lasts_when_a_more_general_member_arrives(pool):
    reasons = [refused(name) for name in (*NAMES, "node17.example.org")]
    pool.read({"a.log": log_of(reasons[0])})
    [first] = ids(pool)
    pool.read({"b.log": log_of(*reasons[1:], first=2)})
    computed = cluster_lines(reasons, pool.rules)[0]
    assert computed != first
    assert ids(pool) == [first] * 5
    pool.correlate()
    assert ids(pool) == [first] * 5
    assert find(pool, computed) == first


def test_an_older_entry_that_arrives_late_does_not_take_over_a_settled_id(pool):
    pool.read({"a.log": log_of(*map(refused, NAMES[:3]))})
    pool.correlate()
    first = ids(pool)[0]
    plant(pool, refused(NAMES[3]), "0123456789ab", "2020-01-01T00:00:00.000Z")
    assert [cause.id for cause in pool.causes()] == [first]
    pool.correlate()
    assert find(pool, "0123456789ab") == find(pool, "0123456") == first


def test_two_causes_that_an_agent_gave_one_id_get_two(pool):
    plant(pool, AUTH, "0123456789ab", "2020-01-01T00:00:00.000Z")
    plant(pool, MEMORY, "0123456789ab", "2020-01-02T00:00:00.000Z")
    found = {cause.category: cause.id for cause in pool.causes()}
    assert found == {"authentication": "0123456789ab", "memory": cluster_lines([MEMORY], pool.rules)[0]}


def test_an_id_that_only_events_carry_resolves(each_pool):
    each_pool.read({"a.log": log_of(AUTH)})
    [event] = each_pool.rows("htcondor.userlog")
    other = event | {"event.id": "other", "hold.cluster.id": "fedcba987654"}
    write = creation(CatalogueEntry("2026-03-10T00:00:00.000Z", each_pool.rules.pattern(AUTH), Cluster("", "", "")))
    write_all(each_pool.store, [write._replace(dataset="htcondor.userlog", month="2026.03", body=orjson.dumps(other))])
    assert find(each_pool, "fedcba987654") == find(each_pool, "FEDCBA") == event["hold.cluster.id"]


def test_a_signature_that_the_catalogue_lacks_is_clustered_and_added(pool):
    pool.read({"a.log": log_of(AUTH, "Error from slot1@wn1.example.org: ")})
    before = ids(pool)
    write_all(pool.store, [creation(entry)._replace(action="delete", body=b"") for entry in read_entries(pool.store)])
    assert ids(pool) == before
    pool.correlate()
    assert {cause.id for cause in pool.causes()} == set(before)


def test_a_later_rules_file_gives_a_stored_signature_its_category(pool, tmp_path):
    pool.read({"a.log": log_of(refused("zorblat"))})
    assert [cause.category for cause in pool.causes()] == ["other"]
    (tmp_path / "own.toml").write_text('version = 1\n[[classify]]\nmatch = "doorman"\ncategory = "site"\n')
    Causes.load(pool.store, load_rules([tmp_path / "own.toml"])).save(pool.store)
    assert [cause.category for cause in pool.causes()] == ["site"]


def test_a_stored_cluster_gets_the_category_of_its_cause_and_keeps_its_id(pool):
    pattern = pool.rules.pattern(AUTH.replace("connecting to", "sending files to"))
    stored = Cluster("0123456789ab", pattern.template, "transfer_input")
    entry = CatalogueEntry("2026-03-10T00:00:00.000Z", replace(pattern, category=stored.category), stored)
    assert [(cause.id, cause.category) for cause in Causes(pool.rules, [entry])] == [(stored.id, "authentication")]


@pytest.mark.parametrize(("change", "message"), [({"catalogue.version": 2}, "newer logpipe"), ({}, "delete it")])
def test_an_entry_that_cannot_be_read_is_named(pool, change, message):
    write = creation(CatalogueEntry("2026-03-10T00:00:00.000Z", pool.rules.pattern(AUTH), Cluster("a", "b", "c")))
    row = {"@timestamp": "2026-03-10T00:00:00.000Z", "event.id": write.id, **change}
    write_all(pool.store, [write._replace(body=orjson.dumps(row))])
    with pytest.raises(StoreError, match=f"{write.id}.*{message}"):
        pool.causes()


class TestDecisions:
    def test_a_merge_and_a_name_apply_to_past_and_future_holds_and_outlast_correlate(self, each_pool):
        pool = each_pool
        pool.read({"a.log": log_of(AUTH, *map(refused, NAMES[:3]))})
        kept, gone, *_ = ids(pool)
        events = pool.rows("htcondor.userlog")
        editor(pool).name(gone, "Season  closed")
        editor(pool).merge([kept[:6], "season closed"])
        assert pool.rows("htcondor.userlog") == events
        pool.read({"b.log": log_of(refused(NAMES[3]), first=5)})
        assert ids(pool) == [kept] * 5
        pool.correlate()
        assert [(row["hold.cluster.id"], row["hold.cluster.name"]) for row in pool.rows(HOLD)] == [
            (kept, "Season closed")
        ] * 5
        assert find(pool, gone) == find(pool, gone[:6]) == find(pool, "Season closed") == kept

    def test_a_split_lasts_and_the_rest_keeps_id_and_name(self, each_pool):
        pool = each_pool
        pool.read({"a.log": log_of(*map(refused, NAMES[:3]))})
        [cause] = pool.causes()
        editor(pool).name(cause.id, "closed")
        leaving = cause.signatures[0]
        new = editor(pool).split("closed", [leaving[:8]]).cluster_id
        pool.read({"b.log": log_of(*map(refused, NAMES), first=4)})
        pool.correlate()
        holds = pool.holds()
        assert {(hold.signature == leaving, hold.cause.id, hold.cause.name) for hold in holds} == {
            (True, new, None),
            (False, cause.id, "closed"),
        }
        assert pool.causes().of(leaving).template == pool.causes().pattern(leaving).template

    def test_undo_restores_the_ids_and_those_made_meanwhile_still_resolve(self, pool):
        pool.read({"a.log": log_of(AUTH, MEMORY, *map(refused, NAMES))})
        before = ids(pool)
        merge = editor(pool).merge(before[:2])
        signature = pool.rules.pattern(refused(NAMES[0])).signature
        new = editor(pool).split(before[2], [signature]).cluster_id
        editor(pool).undo(merge.id[:4])
        assert ids(pool) == [*before[:2], new, *before[3:]]
        editor(pool).undo(None)
        assert ids(pool) == before
        assert find(pool, new) == before[2]
        with pytest.raises(UsageError, match="no decision"):
            editor(pool).undo(None)

    def test_what_cannot_be_meant_is_refused_and_not_stored(self, pool):
        plant(pool, AUTH, "aa0000000001", "2020-01-01T00:00:00.000Z")
        plant(pool, MEMORY, "aa0000000002", "2020-01-01T00:00:00.000Z")
        editor(pool).name("aa0000000001", "tokens")
        for act, message in (
            (lambda e: e.name("aa", "x"), "fits 2 clusters"),
            (lambda e: e.name("*", "x"), "no cluster"),
            (lambda e: e.name("", "x"), "no cluster"),
            (lambda e: e.name("aa0000000002", "Tokens"), "already stands for"),
            (lambda e: e.name("tokens", "aa0000000002"), "already stands for"),
            (lambda e: e.name("tokens", "\x1b[2J"), "printable"),
            (lambda e: e.merge(["tokens", "aa0000000001"]), "two clusters"),
            (lambda e: e.split("tokens", [pool.rules.pattern(AUTH).signature]), "has to stay"),
            (lambda e: e.split("tokens", [pool.rules.pattern(MEMORY).signature]), "fits no signature"),
            (lambda e: e.undo("xyz"), "fits no decision"),
        ):
            with pytest.raises(UsageError, match=message):
                act(editor(pool))
        assert len(pool.causes().decisions) == 1


class TestAgents:
    def test_a_running_agent_takes_up_a_decision_and_keeps_it_for_a_restart(self, each_pool, tmp_path):
        pool = each_pool
        pool.read({"a.log": log_of(AUTH, MEMORY)})
        kept, gone = ids(pool)
        with closing(State.for_agent(tmp_path / "agent.db")) as state:
            catalogue = AgentCatalogue(state, pool.rules)
            assert catalogue.assign(MEMORY).cluster.id == gone
            stop = Event()
            Thread(target=keep_loading, args=(catalogue, open_store(pool.config), stop, 0.1)).start()
            try:
                editor(pool).merge([kept, gone])
                eventually(lambda: catalogue.assign(MEMORY).cluster.id == kept)
            finally:
                stop.set()
            assert catalogue.save() == []
            assert AgentCatalogue(state, pool.rules).assign(MEMORY).cluster.id == kept

    def test_reading_does_not_wait_for_a_catalogue_that_never_comes(self, proxy, index_prefix, tmp_path, logs):
        proxy.hang(path="logpipe.cluster-*/_search")
        (logs / "a.log").write_text(log_of(AUTH))
        agent = Logpipe(tmp_path / "data", "--es", proxy.url, "--index-prefix", index_prefix)
        with agent.running(logs):
            eventually(lambda: agent.count("event.action:hold") == 1)
            assert any("logpipe.cluster-*/_search" in request.path for request in proxy.requests)

    def test_two_agents_end_with_one_cluster_for_each_cause(self, server_url, proxy, index_prefix, tmp_path, logs):
        causes = [[AUTH, AUTH.replace("ce01", "ce02")], [MEMORY, "memory usage exceeded request_memory"]]
        causes += [[refused(name) for name in NAMES]]
        reasons = [reason for cause in causes for reason in cause]
        (logs / "north.log").write_text(log_of(*reasons))
        (logs / "south.log").write_text(log_of(refused("ostrava7.example.org"), *reversed(reasons)))
        north = Logpipe(tmp_path / "north", "--es", server_url, "--index-prefix", index_prefix)
        south = Logpipe(tmp_path / "south", "--es", proxy.url, "--index-prefix", index_prefix)

        proxy.answer(503)
        south("ingest", logs / "south.log", "--host", "south.example.org", "--give-up-after", "1s", status=1)
        north("ingest", logs / "north.log", "--host", "north.example.org")
        proxy.heal()
        south("ingest", logs / "south.log", "--host", "south.example.org")
        events = north.search("event.action:hold")
        on_events = {event["hold.cluster.id"] for event in events}
        assert len(on_events) > len(causes), "the agents were meant to disagree"

        before = north.json("holds")["causes"]
        assert [cause["jobs"] for cause in before] == [9, 4, 4]
        north("correlate")
        assert south.json("holds")["causes"] == before
        final = {row["hold.reason"]: row["hold.cluster.id"] for row in north.search("event.dataset:logpipe.hold")}
        assert [len({final[reason] for reason in cause}) for cause in causes] == [1, 1, 1]
        assert set(final.values()) == {cause["id"] for cause in before}
        assert {north.json("clusters", "show", id_)["id"] for id_ in on_events} == set(final.values())
        assert north.search("event.action:hold") == events
