"""`scrub`, on what logpipe 0.1.0 wrote."""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import orjson
import pytest
import urllib3

from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config, ServerConfig
from logpipe.enrich.redaction import redact
from logpipe.errors import StoreBlockedError
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.scrubbing.cleaner import Cleaner
from logpipe.pipeline.scrubbing.run import scrub
from logpipe.schema import EVENT_DATASETS, OWN_DATASETS
from logpipe.stores.base import Write
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.stores.query import AllOf, Query
from tests.enrich.test_redaction import CASES, plain
from tests.support.blocks import all_text, pack_all
from tests.support.secrets import has_secret

HOSTS = ("stored", "rejected", "spooled")


def unpack(folder, fixture="secrets-1.tar.xz"):
    with tarfile.open(Path(__file__).with_name(fixture)) as packed:
        packed.extractall(folder, filter="data")


def store_of(logpipe):
    flags = dict(zip(logpipe.store_flags[::2], logpipe.store_flags[1::2], strict=True))
    server = (
        {"elasticsearch": ServerConfig(url=flags["--es"]), "index_prefix": flags["--index-prefix"]} if flags else {}
    )
    return closing(open_store(Config(data_dir=logpipe.data_dir, **server)))


def documents(logpipe):
    with store_of(logpipe) as store:
        return [each for name in (*EVENT_DATASETS, *OWN_DATASETS) for each in store.search(Query((name,), AllOf()))]


def files_with_secrets(logpipe):
    return [path.name for path in logpipe.data_dir.iterdir() if has_secret(all_text(path))]


@pytest.fixture
def released(logpipe_on_each, tmp_path):
    """A server gets the documents of the embedded store, as they are."""
    unpack(tmp_path)
    if logpipe_on_each.store_flags:
        with closing(sqlite3.connect(tmp_path / "data/logpipe.store.db")) as database:
            writes = [
                Write("create", dataset, month, *row)
                for number, dataset, month in database.execute(
                    "SELECT number, dataset, month FROM partitions"
                ).fetchall()
                for row in database.execute(f"SELECT id, body FROM documents_{number}")
            ]
        with store_of(logpipe_on_each) as store:
            store.prepare()
            store.write(writes)
            store.refresh()
    return logpipe_on_each


def test_stored_events_become_what_reading_gives_now_and_keep_their_ids(released, tmp_path):
    before = documents(released)
    planned = released.json("scrub", "--dry-run")
    assert documents(released) == before

    done = released.json("scrub")

    after = documents(released)
    assert done == planned | {"dry_run": False}
    assert sum(done["datasets"].values()) == sum(old != new for old, new in zip(before, after, strict=True)) == 11
    assert [each["event.id"] for each in after] == [each["event.id"] for each in before]
    assert has_secret(json.dumps(before))
    assert not has_secret(json.dumps(after))
    texts = ("message", "hold.reason", "job.command", "hold.cluster.template")
    parsed = released.parse("--host", "stored", *(tmp_path / "logs/stored").iterdir())
    expected = {event["event.id"]: list(map(event.get, texts)) for event in parsed}
    assert {event["event.id"]: list(map(event.get, texts)) for event in released.search()} == expected
    assert released.count("swordfish") == 0
    assert "no secret in" in released("scrub").stdout
    assert documents(released) == after


def test_a_cause_keeps_its_name_also_for_later_holds(released, tmp_path):
    released("scrub")
    later = tmp_path / "later.log"
    later.write_text("012 (3.0.0) 2026-03-10 11:00:00 Job was held.\n\tCannot run docker login -p other here\n...\n")
    released("ingest", "--host", "later", later)
    assert (
        released("holds", "--cluster", "Registry", "--submit-host", "later", "--ids", "--all").stdout.split()[-1]
        == "3.0"
    )


@pytest.mark.parametrize("is_packed", [False, True])
def test_no_byte_of_a_secret_stays_in_the_data_directory_and_nothing_is_lost(logpipe, tmp_path, is_packed):
    unpack(tmp_path)
    if is_packed:
        pack_all(tmp_path / "data/logpipe.store.db")
    assert len(files_with_secrets(logpipe)) == 2

    parts = logpipe.json("scrub")["state_parts"]

    assert parts == {"spool": 8, "dead_letters": 10, "checkpoints": 3, "catalogue": 1, "notes": 1}
    assert files_with_secrets(logpipe) == []
    assert logpipe.json("scrub")["state_parts"] == {}
    logpipe("dead-letters", "--replay")
    for host in HOSTS:
        logpipe("ingest", "--host", host, "--timezone", "UTC", tmp_path / "logs" / host)
    assert [logpipe.count(f"host.name:{host}") for host in HOSTS] == [10, 10, 10]
    assert files_with_secrets(logpipe) == []


@pytest.mark.parametrize("writes_made", range(6))
def test_a_scrub_that_was_cut_off_is_finished_by_the_next(logpipe, tmp_path, writes_made):
    unpack(tmp_path)
    write, left = EmbeddedStore.write, iter(range(writes_made))

    def write_some(store, writes):
        if next(left, None) is None:
            raise StoreBlockedError("the disk is full")
        return write(store, writes)

    config = Config(data_dir=logpipe.data_dir)
    with patch.object(EmbeddedStore, "write", write_some), pytest.raises(StoreBlockedError):
        scrub(config, dry_run=False)
    scrub(config, dry_run=False)
    assert files_with_secrets(logpipe) == []


def test_data_without_secrets_is_left_as_it_is(logpipe, tmp_path):
    unpack(tmp_path, "format-1.tar.xz")
    before = documents(logpipe)
    done = logpipe.json("scrub")
    assert (done["datasets"], done["state_parts"], done["documents_read"]) == ({}, {}, len(before))
    assert documents(logpipe) == before


def test_what_is_redacted_today_is_left_as_it_is():
    rules = load_rules()
    cleaner, stored = Cleaner(rules), []
    for reason in (redact(plain(case)) for case in CASES):
        pattern = rules.pattern(reason)
        about = {"hold.signature": pattern.signature, "hold.cluster.id": "1", "hold.cluster.template": pattern.template}
        entry = {
            "event.dataset": "logpipe.cluster",
            "message": pattern.template,
            "catalogue.template": pattern.template,
        }
        stored += [about | {"hold.reason": reason}, about | entry]
    cleaner.study(stored)
    assert [cleaner.clean(each, {}) for each in stored] == stored


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ('"PASSWORD=[REDACTED]two words""; load" 0', '"PASSWORD=[REDACTED]; load" 0'),
        ('--password [REDACTED]hi there" -v', "--password [REDACTED] -v"),
        ("--password [REDACTED]\\''s mine' -v", "--password [REDACTED] -v"),
        ("--password [REDACTED]'s mine' -v", "--password [REDACTED] -v"),
        ("run --password [REDACTED]\n  'two words' -v", "run --password \\\n  [REDACTED] -v"),
        ("run \\\n  --password [REDACTED]\n  hunter", "run \\\n  --password \\\n  [REDACTED]"),
        ("run --password [REDACTED];  k3Jx9Qw2 -v", "run --password \\;  [REDACTED] -v"),
        ("  run --password [REDACTED]\n  echo done", None),
        ("run --password [REDACTED]; echo done", None),
    ],
)
def test_what_the_release_left_of_a_secret_goes(stored, expected):
    assert Cleaner(load_rules()).clean({"message": stored}, {}) == {"message": expected or stored}


def test_what_was_read_with_redaction_off_is_scrubbed_and_not_read_again(logpipe, logs):
    log = logs / "GridmanagerLog.alice"
    for piece in ("03/10/26 10:00:05 [41] ran load --password swordfish\n", "and failed\n"):
        with log.open("a") as file:
            file.write(piece)
        time.sleep(0.1)  # or the file may change within the same tick of its clock, and its end is read again
        logpipe("ingest", logs, env={"LOGPIPE_PRIVACY__REDACT_SECRETS": "false"})
    logpipe("scrub")
    again = logpipe("ingest", "--json", logs)
    assert (json.loads(again.stdout)["events"]["read"], "warning" in again.stderr) == (0, False)
    assert [event["message"] for event in logpipe.search()] == ["ran load --password [REDACTED]\nand failed"]
    assert files_with_secrets(logpipe) == []


def test_a_running_agent_has_to_be_stopped_first(logpipe, logs):
    with logpipe.running(logs):
        assert "in use by another logpipe agent" in logpipe("scrub", status=1).stderr


def test_what_cannot_be_scrubbed_is_named(released):
    if released.store_flags:
        _, url, _, prefix = released.store_flags
        name = f"{prefix}-htcondor.userlog-2026.03"
        assert orjson.loads(urllib3.request("POST", f"{url}/{name}/_close").data)["acknowledged"]
    else:
        name = "logpipe.store-state.db.damaged-1"
        (released.data_dir / name).touch()
    assert name in released("scrub", status=1).stderr
