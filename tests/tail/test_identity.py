"""Which file is which: by content, whatever the inode, the name or the state say."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from logpipe.errors import DataDirError
from logpipe.pipeline.datadir import DataDir
from logpipe.sources.names import stem
from logpipe.tail.context import settings_of
from logpipe.tail.documents import event_id
from tests.support.logs import BATCH, GRIDMANAGER, LOGS, REPORT, USERLOG, append, beside, compress, days_ago, write


def recreate_on_the_same_inode(path, data):
    inode = path.stat().st_ino
    path.unlink()
    for attempt in range(200):
        candidate = write(path.parent.parent / f"spare-{attempt}", b"")
        if candidate.stat().st_ino == inode:
            return write(candidate, data).rename(path)
    pytest.skip("this file system did not give the inode out again")


@pytest.mark.parametrize("records", [10, 50, 90], ids=["shorter", "as long", "longer"])
def test_a_new_file_on_a_reused_inode_is_read_from_its_start(pipeline, logs, records):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(*range(50)))
    pipeline.ingest()
    recreate_on_the_same_inode(log, GRIDMANAGER(*range(50, 50 + records)))
    pipeline.ingest()
    assert pipeline.numbers() == list(range(50 + records))


@pytest.mark.parametrize("records", [10, 50, 90], ids=["shorter", "as long", "longer"])
def test_a_file_that_is_deleted_and_made_anew_is_read_from_its_start(pipeline, logs, records):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(*range(50)))
    with pipeline.running(close=0.01):  # an open handle would keep the inode from being reused
        pipeline.wait_for(range(50))
        log.unlink()
        write(log, GRIDMANAGER(*range(50, 50 + records)))
        pipeline.wait_for(range(50 + records))


def test_the_same_content_on_another_inode_resumes_at_its_offset(tail, logs, tmp_path):
    log = write(logs / USERLOG.name, USERLOG(*range(30)))
    tail.expect(range(30))
    shutil.copytree(logs, tmp_path / "remounted")
    logs.rename(tmp_path / "before")
    (tmp_path / "remounted").rename(logs)
    append(log, USERLOG(30))
    tail.expect(range(31))
    assert tail.counters()["read_bytes"] == log.stat().st_size


@pytest.mark.parametrize("other", ["a/job.err", "b/job.out"])
def test_two_files_that_begin_alike_are_both_read_in_full(tail, logs, other):
    preamble = b"setting up the environment\n" * 100
    write(logs / "a/job.out", preamble + REPORT(1))
    tail.expect([1])
    write(logs / other, preamble + REPORT(2, 3))
    tail.expect([1, 2, 3])


def test_a_file_that_differs_from_a_known_one_only_in_the_middle_is_read(tail, logs):
    head, end = BATCH(*range(30)), BATCH(*range(40, 50))
    write(logs / "a" / BATCH.name, head + BATCH(30) + end)
    tail.expect([*range(31), *range(40, 50)])
    write(logs / "b" / BATCH.name, head + BATCH(31) + end)
    tail.expect([*range(32), *range(40, 50)])


def test_equal_lines_in_files_of_different_names_are_different_events(tail, logs):
    write(logs / "batch-20260310-a", BATCH(1, 1))
    write(logs / "batch-20260310-b", BATCH(1, 1))
    tail.expect([1, 1, 1, 1])


@pytest.mark.parametrize("kind", LOGS, ids=lambda kind: kind.name)
def test_a_file_of_one_record_is_stored_at_once_and_not_again_when_it_grows(tail, logs, kind):
    log = write(logs / kind.name, kind(0))
    tail.expect([0])
    append(log, kind(*range(1, 40)))
    tail.expect(range(40))
    assert tail.counters()["read"] == 40


def test_empty_files_are_not_taken_for_one_file(tail, logs):
    first, second = write(logs / "a" / BATCH.name, b""), write(logs / "b" / BATCH.name, b"")
    tail.expect([])
    append(first, BATCH(1))
    append(second, BATCH(2))
    tail.expect([1, 2])


def test_a_file_that_is_given_another_name_is_not_stored_again(tail, logs):
    log = write(logs / USERLOG.name, USERLOG(0, 1))
    tail.expect([0, 1])
    append(log.rename(logs / "kept-for-later"), USERLOG(2))
    tail.expect([0, 1, 2])


def test_a_log_that_rsync_keeps_up_to_date_is_stored_once(tail, logs):
    log = write(logs / USERLOG.name, USERLOG(0, 1))
    tail.expect([0, 1])
    draft = write(logs / f".{USERLOG.name}.Xk3b9Q", USERLOG(0, 1, 2))
    write(logs / BATCH.name, BATCH(9))
    tail.expect([0, 1, 9])
    draft.rename(log)
    tail.expect([0, 1, 2, 9])


def fill_with_history(logs):
    for index, kind in enumerate(LOGS):
        compress(write(logs / f"{kind.name}.1", kind(*range(20 * index, 20 * index + 10))))
        write(logs / kind.name, kind(*range(20 * index + 10, 20 * index + 20)))
    return list(range(20 * len(LOGS)))


def test_reading_everything_again_without_the_state_changes_nothing(pipeline, logs):
    log = write(logs / "GridmanagerLog.other", GRIDMANAGER(1000))
    numbers = [*fill_with_history(logs), 1000, 1001]
    pipeline.ingest()
    compress(append(log, GRIDMANAGER(1001)).rename(beside(log, ".old")), ".bz2")
    pipeline.ingest()
    before = pipeline.events()
    pipeline.forget()
    counts = pipeline.ingest().counts
    assert pipeline.numbers() == numbers
    assert pipeline.events() == before
    assert (counts["stored"], counts["duplicate"]) == (0, len(numbers))


DAMAGE = {
    "no database": lambda data: b"garbage " * 1000,
    "cut short": lambda data: data[: len(data) // 2 + 100],
    "zeroed pages": lambda data: data[:8192] + bytes(len(data) - 8192),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_state_is_set_aside_and_nothing_repeats(pipeline, logs, caplog, damage):
    numbers = fill_with_history(logs)
    pipeline.ingest()
    state = DataDir(pipeline.config).state_path
    state.write_bytes(DAMAGE[damage](state.read_bytes()))
    append(logs / GRIDMANAGER.name, GRIDMANAGER(1000))
    assert pipeline.ingest().is_complete
    assert pipeline.numbers() == [*numbers, 1000]
    (aside,) = state.parent.glob("*.damaged-*[0-9]")
    assert f"is damaged and is now {aside}" in caplog.text


def test_state_from_a_newer_release_is_refused_and_kept(pipeline, logs):
    write(logs / BATCH.name, BATCH(1))
    pipeline.ingest()
    state = DataDir(pipeline.config).state_path
    with closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA user_version = 999")
    before = state.read_bytes()
    with pytest.raises(DataDirError, match="from a newer logpipe"):
        pipeline.ingest()
    assert state.read_bytes() == before


def test_no_tunable_changes_an_id_or_causes_a_second_reading(pipeline, logs):
    numbers = fill_with_history(logs)
    time.sleep(0.1)  # a file read as it changed is opened again, and its last record would take the new site
    pipeline.ingest()
    tuned = {"paths": [logs], "name": "x", "site": "S", "scan_interval": "9m", "max_expansion": 7, "exclude": "*.tmp"}
    pipeline.configure(tuned, spool={"max_size": "1MiB"})
    assert pipeline.ingest().counts["read"] == 0
    pipeline.forget()
    pipeline.ingest()
    assert pipeline.numbers() == numbers


def test_the_rule_for_ids_never_changes():
    assert event_id("a.example.org", "EventLog", 120, "first line", 0, 1_773_100_800_000) == "AZzVCxgAurbqnKcJ3lgm5kq4"
    assert event_id("a.example.org", "q.txt", 0, "Zoë", 3, 1, "2026-03-10T00:00:00.000Z") == "AAAAAAAB7c_-YVnDNlNa4CFZ"


def test_the_ids_of_known_records_never_change(pipeline, logs):
    for number, kind in enumerate(LOGS):
        write(logs / kind.name, kind(number))
    pipeline.ingest()
    assert [event["event.id"] for event in pipeline.events()] == [
        "AZzVCxgAdZ5aQjp6xflknj5G",
        "AZzVCxvobOIbMQhTRT5-FnqO",
        "AZzVCx_QshWbU8GoOaI54VMu",
        "AZzVCyO4K4TnnrAR2NC4uYUg",
        "AZzVCyeguTazSSORYR07jBb5",
        "AZzVCyuIcUy2FDRoiSJTfeTL",
        "AZzVCy9wcTv4VoGzfzAQlhFM",
        "AZzVCzNYVyaHRGWvQCr19xTw",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("GridmanagerLog.zoe", "GridmanagerLog.zoe"),
        ("GridmanagerLog.zoe.old", "GridmanagerLog.zoe"),
        ("GridmanagerLog.zoe.20260310T010203", "GridmanagerLog.zoe"),
        ("GridmanagerLog.zoe.old.1.gz", "GridmanagerLog.zoe"),
        ("history.20260310T010203.BZ2", "history"),
        ("EventLog.12", "EventLog"),
        ("lsb.acct.0", "lsb.acct"),
        ("rm.log.2026-03-10", "rm.log"),
        ("rm.log.2026-03-10-13", "rm.log"),
        ("rm.log-20260310.gz", "rm.log"),
        ("rm.log-2026031013", "rm.log"),
        ("rm.log-20260310-1773100800", "rm.log"),
        ("blahp.log-20260310", "blahp.log-20260310"),
        ("blahp.log-20260310.1.gz", "blahp.log-20260310"),
        ("batch-20260310-0604-ce01", "batch-20260310-0604-ce01"),
        ("accounting.20260310", "accounting.20260310"),
        ("grid.41200.0.log", "grid.41200.0.log"),
        ("out.880422", "out.880422"),
        ("out.7", "out"),
        (".old", ".old"),
        ("caf\udce9.log.1", "caf\ufffd.log"),
    ],
)
def test_the_name_that_goes_into_ids_never_changes(name, expected):
    assert stem(f"/var/log.1/{name}") == expected


def test_a_copy_goes_on_from_an_original_that_the_same_ingest_has_just_read(pipeline, logs):
    write(logs / "a" / BATCH.name, BATCH(0, 1) + BATCH(2)[:9])
    write(logs / "b" / BATCH.name, BATCH(0, 1, 2))
    assert pipeline.ingest().counts["read_bytes"] == len(BATCH(0, 1, 2))
    assert pipeline.numbers() == [0, 1, 2]


def test_a_skipped_file_is_read_once_an_upgrade_can_recognise_it(pipeline, logs, monkeypatch):
    write(logs / USERLOG.name, USERLOG(0), days_ago(1))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("logpipe.tail.identification.choose", lambda sample, dataset: None)
        earlier_release.setattr("logpipe.tail.context.RECOGNITION", "earlier")
        pipeline.ingest()
    assert pipeline.numbers() == []
    settings_of.cache_clear()
    pipeline.ingest()
    assert pipeline.numbers() == [0]
