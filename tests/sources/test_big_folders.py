"""Choosing among many files, and saying what became of each."""

import gzip
import os
import resource
import time

import pytest

from logpipe.pipeline.session import open_session
from logpipe.sources.discovery import Found, Selection
from logpipe.tail.checkpoints import KEPT_AFTER_DELETION_SECONDS
from logpipe.tail.cursor import FileCursor
from tests.support.command import eventually
from tests.support.logs import (
    BATCH,
    BLAH,
    GRIDMANAGER,
    STATE_DUMP,
    USERLOG,
    YARN,
    append,
    days_ago,
    table,
    write,
)


def test_excluded_files_and_folders_are_not_read(tail, logs):
    tail.configure({"paths": [logs], "exclude": ["*.tmp", "scratch", "*/a/b/*"]})
    tail.expect([])
    for number, name in enumerate(["x.tmp", "scratch/deep/x.log", "a/b/x.log", "a/x.log", "b/x.tmp.log"]):
        write(logs / name, USERLOG(number))
    tail.expect([3, 4])


def test_an_old_file_is_ignored_until_it_is_written_to(tail, logs):
    tail.configure({"paths": [logs], "ignore_older": "2d"})
    old = write(logs / "old.log", USERLOG(0), days_ago(3))
    write(logs / "recent.log", USERLOG(1), days_ago(1))
    tail.expect([1])
    append(old, USERLOG(2))
    tail.expect([0, 1, 2])


def test_scans_come_no_more_often_than_the_scan_interval(pipeline, logs, tmp_path):
    unwatched = write(tmp_path / "elsewhere/a.log", b"")
    (logs / "link").symlink_to(unwatched)
    pipeline.configure({"paths": [logs], "scan_interval": "1d"})
    with pipeline.running(close=0.01):
        eventually(lambda: list(pipeline.session.checkpoints.current()))
        append(unwatched, USERLOG(0))
        for number in (1, 2, 3):
            append(logs / "b.log", USERLOG(number))
            pipeline.wait_for(range(1, number + 1))


NAMES = ["a.log", "b.txt", ".c.log", "x/a.log", "x/y/a.log", "x/.z/a.log"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.log", ["a.log"]),
        (".*.log", [".c.log"]),
        ("[ab].*", ["a.log", "b.txt"]),
        ("*/a.log", ["x/a.log"]),
        ("**/*.log", ["a.log", "x/a.log", "x/y/a.log"]),
        ("?", ["x/.z/a.log", "x/a.log", "x/y/a.log"]),
    ],
)
def test_a_glob_means_the_same_to_a_scan_and_to_a_notification(logs, pattern, expected):
    files = [str(write(logs / name, b"")) for name in sorted(NAMES)]
    selection = Selection([logs / pattern])
    scanned = sorted(item.path for item in selection.scan() if isinstance(item, Found))
    assert scanned == list(filter(selection.covers, files)) == [str(logs / name) for name in expected]


def test_a_file_that_two_inputs_cover_belongs_to_the_first(tail, logs):
    tail.configure({"paths": [logs / "a"], "host": "a.example.org"}, {"paths": [logs, logs / "*"], "host": "b"})
    first = write(logs / "a/x.log", USERLOG(0))
    write(logs / "b/x.log", USERLOG(1))
    tail.expect([0, 1])
    append(first, USERLOG(2))
    tail.expect([0, 1, 2])
    assert [event["host.name"] for event in tail.events()] == ["a.example.org", "b", "a.example.org"]


def test_two_hosts_that_save_the_same_listing_each_have_its_rows(tail, logs):
    tail.configure({"paths": [logs / "a"], "host": "a"}, {"paths": [logs / "b"], "host": "b"})
    write(logs / "a/queue.txt", table(0, taken=60))
    tail.expect([0])
    write(logs / "b/queue.txt", table(0, taken=60))
    tail.expect([0, 0])


@pytest.mark.parametrize("link", [os.link, os.symlink], ids=["hard", "symbolic"])
@pytest.mark.parametrize("content", [USERLOG(0, 1), table(0, 1, taken=60)], ids=["log", "listing"])
def test_a_file_with_several_links_is_stored_once_under_one_name(tail, logs, link, content):
    file = write(logs / "b", content)
    link(file, logs / "a")
    link(file, logs / "c")
    tail.expect([0, 1])
    tail.finish()
    tail.forget()
    assert tail.ingest().files.total() == 1
    assert tail.numbers() == [0, 1]


@pytest.mark.parametrize("written", ["before the start", "while it waits"])
@pytest.mark.usefixtures("small_batches")
def test_a_live_file_goes_before_the_backlog(pipeline, logs, monkeypatch, written):
    write(logs / "backlog", BLAH(*range(500)), days_ago(9))
    live = write(logs / "live", USERLOG(5000), None if written == "before the start" else days_ago(1))
    turns, take = [], FileCursor.take

    def note_and_take(cursor, *arguments):
        if not turns and written == "while it waits":
            append(live, USERLOG(5001))
        turns.append(cursor.origin.name)
        time.sleep(0.1)  # lets the next scan fall due
        take(cursor, *arguments)

    monkeypatch.setattr(FileCursor, "take", note_and_take)
    with pipeline.running():
        eventually(lambda: turns.count("backlog") >= 3 and "live" in turns)
    assert turns.index("live") <= (0 if written == "before the start" else 1)


FEW_HANDLES = {resource.RLIMIT_NOFILE: 48}


def test_ingest_reads_more_files_than_it_may_open(logpipe, logs):
    for number in range(150):
        write(logs / f"queue-{number}.txt", table(number, taken=60), time.time() + 3600)  # each has to settle
    logpipe("ingest", logs, limits=FEW_HANDLES)
    assert logpipe.count() == 150


def test_run_follows_more_files_than_it_may_open(logpipe, logs):
    files = [write(logs / f"grid.{n}.0.log", USERLOG(n), days_ago(n % 2)) for n in range(150)]
    with logpipe.running(logs, limits=FEW_HANDLES) as agent:
        eventually(lambda: logpipe.count() == 150)
        for file in files:
            append(file, USERLOG(150))
        eventually(lambda: logpipe.count() == 300)
    assert "too many open files" not in agent.log().lower()


def test_the_state_of_a_file_expires_only_long_after_its_deletion(pipeline, logs):
    kept, deleted = write(logs / "kept", USERLOG(0), days_ago(400)), write(logs / "deleted", USERLOG(1))
    pipeline.ingest()
    deleted.unlink()

    def known_after(seconds):
        with open_session(pipeline.config, pipeline.inputs) as session:
            session.checkpoints.expire(time.time() + seconds)
        return set(pipeline.files())

    assert known_after(0) == known_after(KEPT_AFTER_DELETION_SECONDS - 3600) == {str(kept), str(deleted)}
    assert known_after(KEPT_AFTER_DELETION_SECONDS + 3600) == {str(kept)}
    assert pipeline.ingest().counts["read"] == 0
    assert pipeline.numbers() == [0, 1]


def test_dropped_actions_are_counted_once_and_the_counters_add_up(tail, logs):
    tail.configure({"paths": [logs], "drop_actions": ["evaluate"]})
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(0))
    tail.expect([1], lambda: [tail.counters()["dropped"]])
    append(log, GRIDMANAGER(1) + b"03/10/26 00:00:02 [4242] Found job 7000002.0 --- inserting\n" + GRIDMANAGER(3))
    tail.expect([1, 1, 3], lambda: [tail.counters()[name] for name in ("read", "stored", "dropped")])
    assert tail.numbers() == [2]
    file = tail.files()[str(log)]
    assert (file.events, file.dropped) == (1, 3)


def test_one_state_dump_is_kept_for_each_interval_and_the_rest_are_counted(tail, logs):
    tail.configure({"paths": [logs], "state_dump_interval": "1m"})
    log = logs / STATE_DUMP.name
    for seconds in range(0, 150, 30):
        append(log, STATE_DUMP(seconds) + (YARN(31) if seconds == 30 else b""))
        tail.expect([2 * (seconds // 30 + 1) + (seconds >= 30)], lambda: [accounted_for(tail.counters())])
    times = ["00:00", "00:00", "00:31", "01:00", "01:00", "02:00", "02:00"]
    tail.expect(times, lambda: [event["@timestamp"][14:19] for event in tail.events()])
    assert tail.counters()["dropped"] == 4


def accounted_for(counters):
    return counters["stored"] + counters["dropped"]


def test_nothing_is_dropped_by_default(pipeline, logs):
    write(logs / STATE_DUMP.name, STATE_DUMP(0, 1, 2))
    assert pipeline.ingest().counts["dropped"] == 0
    assert len(pipeline.events()) == 6


def test_a_dry_run_says_what_would_be_read_and_changes_nothing(logpipe, logs):
    grown, _ = write(logs / "grown", USERLOG(0)), write(logs / "done", USERLOG(1))
    assert logpipe.json("ingest", "--dry-run", logs)["bytes_to_read"] == len(USERLOG(0, 1))
    assert not logpipe.data_dir.exists()
    logpipe("ingest", logs)
    append(grown, USERLOG(2))
    write(logs / "new.gz", gzip.compress(BATCH(3, 4)))
    write(logs / "prose", b"hello\n")
    plan = logpipe.json("ingest", "--dry-run", logs)
    assert (plan["files_to_read"], plan["bytes_to_read"]) == (2, len(USERLOG(2) + BATCH(3, 4)))
    assert [file["state"] for file in plan["files"]] == ["read", "behind", "new", "skipped"]
    assert logpipe.count() == 2


def test_status_says_for_every_kind_of_file_why_it_is_read_or_not(pipeline, logs):
    contents = {
        "read": USERLOG(0),
        "behind": USERLOG(1),
        "gone": USERLOG(2),
        "packed.gz": gzip.compress(USERLOG(3)),
        "cut.gz": gzip.compress(USERLOG(4))[:-9],
        "empty": b"",
        "prose": b"hello\n",
        "binary": b"\x7fELF\0\0",
        "x.tmp": USERLOG(5),
    }
    for name, content in contents.items():
        write(logs / name, content)
    write(logs / "old", USERLOG(6), days_ago(9))
    os.mkfifo(logs / "pipe")
    pipeline.configure({"paths": [logs, logs.parent / "missing"], "exclude": "*.tmp", "ignore_older": "7d"})
    pipeline.ingest()
    append(logs / "behind", USERLOG(7))
    write(logs / "new", USERLOG(8, 9))
    (logs / "gone").unlink()
    size = len(USERLOG(0))
    assert {
        path.rpartition("/")[2]: (file.state, file.reason or (file.offset, file.lag_bytes))
        for path, file in pipeline.files().items()
    } == {
        "read": ("read", (size, 0)),
        "packed.gz": ("read", (size, 0)),
        "behind": ("behind", (size, size)),
        "new": ("new", (0, 2 * size)),
        "gone": ("gone", "deleted or moved away"),
        "cut.gz": ("failed", "the archive is unfinished or cut short; it is read once it is whole"),
        "missing": ("failed", "no such file or directory"),
        "empty": ("skipped", "empty"),
        "prose": ("skipped", "no known format"),
        "binary": ("skipped", "no known format (not UTF-8 text)"),
        "x.tmp": ("skipped", "excluded by *.tmp"),
        "old": ("skipped", "older than ignore_older"),
        "pipe": ("skipped", "not a regular file"),
    }
