"""A store that has lost documents is filled again from the files, but for what `expire` removed."""

import json
import shutil

import pytest

from logpipe.config.tables import Config, InputConfig
from logpipe.pipeline.ingestion import ingest
from logpipe.stores.base import Outcome, Verdict
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.tail.inputs import resolve
from tests.delivery.numbered import DATASET, append, assert_stored_once, stored
from tests.support.command import eventually
from tests.support.servers import call

REFILLS = "so every file is read again"
RETENTION = f'[retention]\n"{DATASET}" = "{{days}}d"\n'


def store_files(logpipe):
    return list(logpipe.data_dir.glob("*.store.db*"))


def lose_everything(logpipe):
    if not logpipe.store_flags:
        for path in store_files(logpipe):
            path.unlink()
        return
    _, url, _, prefix = logpipe.store_flags
    for index in call(url, "GET", f"/{prefix}*/_alias"):
        call(url, "DELETE", f"/{index}")


def lose_the_state(logpipe):
    for path in logpipe.data_dir.glob("*-state.db*"):
        path.unlink()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_restored_store_is_filled_again(logpipe, log, tmp_path, workers):
    logpipe("ingest", append(log, range(10)))
    store = logpipe.data_dir / "logpipe.store.db"
    shutil.copy(store, tmp_path / "backup")
    logpipe("ingest", append(log, range(10, 20)))
    shutil.copy(tmp_path / "backup", store)
    assert [file["state"] for file in logpipe.json("status")["files"]] == ["new"]
    assert logpipe("ingest", "--workers", workers, log).stderr.count(REFILLS) == 1
    assert stored(logpipe) == list(range(20))
    again = logpipe("ingest", "--json", log)
    assert (json.loads(again.stdout)["events"]["read"], again.stderr) == (0, "")


@pytest.mark.parametrize("loss", ["deleted", "emptied", "its last events deleted"])
def test_one_index_that_has_lost_events_is_filled_again(direct, server_url, march, log, loss):
    direct("ingest", append(append(log, range(10)), range(10, 20), month=4))
    if loss == "deleted":
        call(server_url, "DELETE", march)
    else:
        in_march = direct.search("--until", "2026-04-01")
        for event in in_march if loss == "emptied" else in_march[:5]:
            call(server_url, "DELETE", f"{march}/_doc/{event['event.id']}?refresh=true")
    assert REFILLS in direct("ingest", log).stderr
    assert stored(direct) == list(range(20))


def test_a_store_that_is_lost_under_a_running_agent_is_filled_again(logpipe_on_each, log):
    logpipe = logpipe_on_each
    with logpipe.running(append(log, range(10))) as agent:
        assert_stored_once(logpipe, range(10))
        log.rename(f"{log}.old")
        append(log, range(10, 15))
        assert_stored_once(logpipe, range(15))
        lose_everything(logpipe)
        append(log, range(15, 20))
        eventually(lambda: REFILLS in agent.log())
        assert_stored_once(logpipe, range(20))


def test_a_store_that_is_lost_while_the_agent_is_idle_is_filled_again(logpipe, log):
    with logpipe.running(append(log, range(10))):
        assert_stored_once(logpipe, range(10))
        log.unlink()  # the agent still has it open
        lose_everything(logpipe)
        assert_stored_once(logpipe, range(10))


def test_the_catalogue_of_causes_comes_back_with_the_events(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    (logs / "job.log").write_text(
        "012 (1.000.000) 2026-03-10 10:00:00 Job was held.\n\tNo room\n\tCode 1 Subcode 0\n...\n"
    )
    logpipe("ingest", logs)
    lose_everything(logpipe)
    logpipe("ingest", logs)
    assert logpipe.count("event.dataset:logpipe.cluster") == logpipe.count() == 1


@pytest.mark.parametrize("lose", [None, lose_everything, lose_the_state], ids=["nothing", "store", "state"])
def test_what_has_expired_stays_removed(logpipe_on_each, log, tmp_path, lose):
    logpipe = logpipe_on_each
    log.write_text("03/10/11 09:00:00 [4120] record 0 end\n")
    logpipe("ingest", append(log, range(1, 10)))
    (tmp_path / "logpipe.toml").write_text(RETENTION.format(days=3650))
    assert "deleted 1 month" in logpipe("expire", "--config", tmp_path / "logpipe.toml").stdout
    if lose:
        lose(logpipe)
    assert (REFILLS in logpipe("ingest", log).stderr) == (lose is lose_everything)
    assert stored(logpipe) == list(range(1, 10))

    with log.open("a") as file:
        file.write("03/10/11 09:00:00 [4120] record 10 end\n")
    logpipe("ingest", log)
    assert stored(logpipe) == list(range(1, 11)), "a late event was never stored, and so never removed"
    logpipe("ingest", "--replace", log)
    assert stored(logpipe) == list(range(11))


def test_withdrawn_and_replaced_events_are_no_loss(logpipe_on_each, log):
    logpipe = logpipe_on_each
    for piece in ("03/10/26 09:00:00 [4120] reco", "rd 0 end\n"):
        with log.open("a") as file:
            file.write(piece)
        assert logpipe("ingest", log).stderr == ""
    assert logpipe("ingest", "--replace", "--timezone", "Asia/Tokyo", log).stderr == ""
    assert logpipe("ingest", "--timezone", "Asia/Tokyo", log).stderr == ""
    assert stored(logpipe) == [0]


def test_a_closed_index_is_no_loss(direct, server_url, march, log):
    direct("ingest", append(append(log, range(10)), [10], month=4))
    call(server_url, "POST", f"{march}/_close")
    assert REFILLS not in direct("ingest", append(log, [11], month=4)).stderr
    call(server_url, "POST", f"{march}/_open")
    assert stored(direct) == list(range(12))


def test_a_store_that_keeps_nothing_fails_the_ingest(tmp_path, log, monkeypatch):
    monkeypatch.setattr(EmbeddedStore, "write", lambda _, writes: [Outcome(Verdict.STORED)] * len(writes))
    source = resolve(InputConfig(paths=(append(log, range(10)),)), "agent.example.org")
    summary = ingest(Config(data_dir=tmp_path / "data"), [source])
    assert summary.stuck.endswith("keeps losing what is stored in it")
