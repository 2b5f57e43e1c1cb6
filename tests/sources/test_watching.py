"""Notifications only make reading come sooner; where they fail, the scan finds the change."""

import os
import shutil
from contextlib import closing

import pytest

from logpipe.pipeline.tracker import Tracker
from logpipe.sources.watcher import Watcher
from logpipe.tail.follower import Readiness
from tests.support.command import eventually
from tests.support.logs import BATCH, GRIDMANAGER, USERLOG, append, beside, write

REPLACEMENTS = {"deleted": shutil.rmtree, "renamed": lambda folder: folder.rename(beside(folder, "-before"))}


def test_a_change_is_read_without_waiting_for_the_next_scan(pipeline, logs):
    log = write(logs / USERLOG.name, USERLOG(0))
    pipeline.configure({"paths": [logs], "scan_interval": "1d"})
    with pipeline.running(close=0.01) as agent:
        pipeline.wait_for([0])
        append(log, USERLOG(1))
        write(logs / "new/deeper" / BATCH.name, BATCH(2))
        pipeline.wait_for(range(3))
        assert agent.paused is None


def test_rotation_out_of_the_input_is_noticed_without_waiting_for_the_next_scan(pipeline, logs):
    log = write(logs / USERLOG.name, USERLOG(0))
    pipeline.configure({"paths": [log], "scan_interval": "1d"})
    pipeline.ingest()
    with pipeline.running():
        append(log.rename(beside(log, ".old")), USERLOG(1))
        pipeline.wait_for(range(2))


@pytest.mark.parametrize("how", REPLACEMENTS)
def test_a_folder_that_is_replaced_is_still_read(tail, logs, how):
    write(logs / BATCH.name, BATCH(0))
    tail.expect([0])
    for number in (1, 2):
        shutil.rmtree(beside(logs, "-before"), ignore_errors=True)
        REPLACEMENTS[how](logs)
        write(logs / BATCH.name, BATCH(number))
        tail.expect(range(number + 1))


@pytest.mark.parametrize("how", REPLACEMENTS)
def test_a_folder_that_is_replaced_is_watched_again(logs, how):
    def notices_a_write():
        watcher.watch({str(logs): True})
        return str(write(logs / "file", b"x")) in watcher.wait(0.05)

    with closing(Watcher()) as watcher:
        watcher.watch({str(logs): True})
        REPLACEMENTS[how](logs)
        logs.mkdir()
        assert eventually(notices_a_write)


def test_reading_a_file_wakes_nobody(logs):
    log = write(logs / "read", b"x")
    with closing(Watcher()) as watcher:
        watcher.watch({str(logs): True})
        log.read_bytes()
        written = write(logs / "written", b"x")
        assert eventually(lambda: watcher.wait(1)) == {str(written)}


def test_a_symlink_is_followed_to_a_file_elsewhere_and_to_its_next_target(tail, logs, tmp_path):
    first = write(tmp_path / "elsewhere/a.log", USERLOG(0))
    link = logs / "current"
    link.symlink_to(first)
    tail.expect([0])
    append(first, USERLOG(1))
    tail.expect([0, 1])
    link.unlink()
    link.symlink_to(write(tmp_path / "elsewhere/b.log", USERLOG(2)))
    tail.expect([0, 1, 2])


@pytest.mark.parametrize("given", ["later/on", "later/on/*.zoe", f"later/on/{GRIDMANAGER.name}"])
def test_a_path_that_appears_later_is_read(tail, logs, caplog, given):
    tail.configure({"paths": [logs / given]})
    tail.expect([])
    assert str(logs / given) in caplog.text
    write(logs / "later/on" / GRIDMANAGER.name, GRIDMANAGER(0))
    tail.expect([0])


def test_a_share_that_vanishes_for_a_while_is_not_read_again(tail, logs, tmp_path):
    log = write(logs / USERLOG.name, USERLOG(*range(20)))
    other = write(tmp_path / "local" / BATCH.name, BATCH(20))
    tail.configure({"paths": [logs, other]})
    tail.expect(range(21))
    logs.rename(tmp_path / "away")
    append(other, BATCH(21))
    tail.expect(range(22))
    logs.mkdir()  # the bare mount point
    append(other, BATCH(22))
    tail.expect(range(23))
    (tmp_path / "away").rename(logs)
    append(log, USERLOG(23))
    tail.expect(range(24))
    assert tail.counters()["read"] == 24


def test_a_folder_that_cannot_be_listed_is_reported_and_the_rest_is_read(tail, logs, caplog, monkeypatch):
    write(logs / "a" / BATCH.name, BATCH(0))
    write(logs / "b" / BATCH.name, BATCH(1))
    scandir = os.scandir

    def refuse(folder):  # permissions do not stop root
        if folder == str(logs / "a"):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        tail.expect([1])
    assert caplog.text.count(f"{logs / 'a'}: permission denied") == 1
    tail.expect([0, 1])


def test_an_agent_comes_to_rest_whatever_lies_in_the_folder(pipeline, logs, monkeypatch):
    steps, readiness = [], Tracker.readiness
    monkeypatch.setattr(Tracker, "readiness", lambda tracker: steps.append(readiness(tracker)) or steps[-1])
    contents = [b"", b"prose\n", b"\x1f\x8b\x08", bytes(100), BATCH(0) + b"half", BATCH(1) + bytes(9), GRIDMANAGER(2)]
    for index, content in enumerate(contents):
        write(logs / f"file{index}", content)
    write(logs / "from-the-future", BATCH(3), mtime=4_000_000_000)
    os.mkfifo(logs / "pipe")
    (logs / "loop").symlink_to(logs)
    (logs / "dangling").symlink_to(logs / "nowhere")
    pipeline.data_dir = logs / "data"
    pipeline.configure({"paths": [logs]})
    with pipeline.running():
        eventually(lambda: steps[-4:] == [Readiness.IDLE] * 4)
    assert pipeline.numbers() == [-1, 0, 1, 2, 3]
