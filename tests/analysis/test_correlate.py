"""Derived rows follow the events, and leave no stale copies."""

import signal
import subprocess
from contextlib import closing

import pytest

from logpipe.config.tables import ServerConfig
from logpipe.delivery.reconcile import reconcile
from logpipe.errors import StoreBlockedError, StoreError
from logpipe.schema import CLUSTER, FIELDS, HOLD, INCIDENT
from logpipe.stores.elastic.store import ElasticStore
from logpipe.stores.lookups import where
from tests.analysis.condor import AUTH, HOST, MEMORY, held, hold_table, released
from tests.support.command import Logpipe, environment, eventually


def row(key, time="2026-03-10T09:00:00.000Z", **more):
    return {"@timestamp": time, "event.id": key, **more}


@pytest.fixture
def behind_proxy(proxy, index_prefix):
    with closing(ElasticStore(ServerConfig(url=proxy.url), index_prefix)) as store:
        yield store


def test_a_second_run_writes_nothing(each_pool):
    each_pool.read(
        {"EventLog": held("1.0", "09:00:00") + held("2.0", "09:00:00", MEMORY) + released("2.0", "10:00:00")}
    )
    assert each_pool.correlate().items() >= {CLUSTER: (2, 0, 0), HOLD: (2, 0, 0), INCIDENT: (0, 0, 0)}.items()
    assert each_pool.correlate().items() >= {CLUSTER: (0, 2, 0), HOLD: (0, 2, 0), INCIDENT: (0, 0, 0)}.items()
    rows = {each["job.id"]: each for each in each_pool.rows(HOLD)}
    assert (rows["1.0"]["hold.active"], rows["1.0"]["job.submit_host"]) == (True, HOST)
    assert (rows["2.0"]["hold.end_time"], rows["2.0"]["hold.outcome"]) == ("2026-03-10T10:00:00.000Z", "released")
    assert {name for each in (*rows.values(), *each_pool.rows(CLUSTER)) for name in each} <= set(FIELDS)


def test_late_data_replaces_a_row(each_pool):
    each_pool.read({"held.txt": hold_table("10:00:00", ("1.0", "09:00", AUTH[:50]))})
    each_pool.correlate()
    each_pool.read({"EventLog": held("1.0", "09:00:42")})
    assert each_pool.correlate()[HOLD] == (1, 0, 1)
    assert [(each["@timestamp"][11:19], each["hold.reason"]) for each in each_pool.rows(HOLD)] == [("09:00:42", AUTH)]


def test_since_leaves_no_older_row_wrong(logpipe, logs):
    (logs / "a.log").write_text(held("1.0", "09:00:00") + held("2.0", "09:00:00"))
    logpipe("ingest", "--timezone", "UTC", logs)
    logpipe("correlate", "--since", "7d")
    (logs / "b.log").write_text(released("1.0", "13:00:00"))
    logpipe("ingest", "--timezone", "UTC", logs)
    logpipe("correlate", "--since", "7d")
    rows = logpipe.search("event.dataset:logpipe.hold")
    assert {each["job.id"]: each["hold.active"] for each in rows} == {"1.0": False, "2.0": True}


def test_under_run_the_rows_keep_up_with_no_second_command(logpipe, logs):
    (logs / "a.log").write_text(held("1.0", "09:00:00"))
    logpipe("ingest", logs)
    with subprocess.Popen(logpipe.arguments("run", logs), env=environment(), stderr=subprocess.PIPE) as agent:
        try:
            with (logs / "a.log").open("a") as file:
                file.write(released("1.0", "13:00:00"))
            eventually(lambda: logpipe.count("event.dataset:logpipe.hold hold.outcome:released") == 1)
        finally:
            agent.terminate()
        assert (b"error" not in agent.stderr.read(), agent.wait()) == (True, 0)


@pytest.mark.parametrize("monthly", [True, False])
def test_a_row_that_moves_to_another_month_leaves_no_copy(each_pool, monthly):
    each_pool.store.prepare()
    reconcile(each_pool.store, HOLD, [row("a"), row("b")], monthly=monthly)
    reconcile(each_pool.store, HOLD, [row("a", "2026-04-01T00:00:00.000Z")], monthly=monthly)
    assert [(each["event.id"], each["@timestamp"][:7]) for each in each_pool.rows(HOLD)] == [("a", "2026-04")]


def test_rows_go_in_bounded_batches_and_through_overload(proxy, behind_proxy):
    busy = {"7", "2400"}
    proxy.answer(429, path="_bulk", times=2)
    proxy.item_fault = lambda _, id_: busy.remove(id_) or (429, "busy", "later") if id_ in busy else None
    changes = reconcile(behind_proxy, HOLD, (row(str(number)) for number in range(2500)), monthly=True)
    assert changes.written == behind_proxy.count(where((HOLD,))) == 2500
    assert not busy
    assert max(request.body.count(b"\n") for request in proxy.requests) <= 2 * 2000


def test_a_rejected_row_is_reported_and_keeps_no_other_out(behind_proxy):
    with pytest.raises(StoreError, match=r"rejected 1 of 2 rows, first bad of logpipe\.hold"):
        reconcile(behind_proxy, HOLD, [row("bad", **{"hold.code": "x"}), row("good")], monthly=True)
    assert behind_proxy.count(where((HOLD,))) == 1


def test_a_store_that_needs_an_operator_is_not_tried_again(proxy, behind_proxy):
    proxy.answer(401, path="_bulk")
    with pytest.raises(StoreBlockedError):
        reconcile(behind_proxy, HOLD, [row("a")], monthly=True)
    assert sum("_bulk" in request.path for request in proxy.requests) == 1


def test_derived_rows_are_found_only_by_naming_their_dataset(logpipe_on_each, logs):
    (logs / "EventLog").write_text(held("1.0", "09:00:00"))
    logpipe_on_each("ingest", logs)
    assert "logpipe.hold: 1 written" in logpipe_on_each("correlate").stdout
    assert [event["event.dataset"] for event in logpipe_on_each.search("SCITOKENS")] == ["htcondor.userlog"]
    assert logpipe_on_each.count("event.dataset:logpipe.hold hold.active:true SCITOKENS") == 1


def test_with_no_store_it_says_so_and_makes_none(logpipe):
    assert "there is no store" in logpipe("correlate", status=1).stderr
    assert "--every" in logpipe("correlate", "--every", "soon", status=2).stderr
    assert not logpipe.data_dir.exists()


def test_every_outlasts_an_outage_and_ends_on_sigterm(server_url, proxy, index_prefix, tmp_path, logs):
    (logs / "EventLog").write_text(held("1.0", "09:00:00"))
    direct = Logpipe(tmp_path / "data", "--es", server_url, "--index-prefix", index_prefix)
    direct("ingest", logs)
    proxy.answer(503)
    command = Logpipe(tmp_path / "none", "--es", proxy.url, "--index-prefix", index_prefix)
    output = tmp_path / "output"
    with output.open("w") as file:
        arguments = command.arguments("correlate", "--every", "1s")
        process = subprocess.Popen(arguments, stdout=file, stderr=file, env=environment())
    try:
        eventually(lambda: "next round" in output.read_text())
        proxy.heal()
        eventually(lambda: "logpipe.hold: 0 written, 1 unchanged" in output.read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert direct.count("event.dataset:logpipe.hold") == 1
