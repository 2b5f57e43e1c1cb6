"""Which files may be read at the same time."""

import gzip
import os

import pytest

from logpipe.pipeline.workers.messages import Task
from logpipe.pipeline.workers.schedule import Schedule
from logpipe.sources.discovery import Found
from tests.support.logs import ACCT, GRIDMANAGER, REPORT, append, write

LOG = GRIDMANAGER(*range(20))
PAIRS = {
    "generations": (False, "log.1", LOG, "log", GRIDMANAGER(20, 21)),
    "generations that begin with the same words": (False, "lsb.acct.1", ACCT(0), "lsb.acct", ACCT(1)),
    "namesakes": (False, "a/job.out", REPORT(0), "b/job.out", REPORT(1)),
    "the same bytes under another name": (False, "one", LOG, "other", LOG),
    "an empty file": (False, "log", b"", "log.1", LOG),
    "a copy": (True, "a/log", LOG, "b/log", LOG),
    "a compressed copy": (True, "log", LOG, "log.1.gz", gzip.compress(LOG)),
    "a longer copy": (True, "log", LOG[:9], "log.1", LOG),
    "a shorter copy": (True, "log", LOG, "log.1", LOG[:9]),
    "a copy behind a hole": (True, "log", bytes(5000) + LOG, "log.1", LOG),
    "an archive that cannot be unpacked yet": (True, "log.1.gz", gzip.compress(LOG)[:12], "log", LOG),
}


def add(schedule, number, path):
    schedule.add(Task(number, Found(str(path), path.stat()), 0))


def numbers(tasks):
    return [task.ids_after for task in tasks]


@pytest.mark.parametrize("pair", PAIRS)
def test_a_file_waits_only_for_one_that_it_could_be_a_copy_of(logs, pair):
    waits, *files = PAIRS[pair]
    schedule = Schedule(workers=2)
    add(schedule, 0, write(logs / files[0], files[1]))
    add(schedule, 1, write(logs / files[2], files[3]))
    [first] = schedule.take()
    assert numbers(schedule.take()) == ([] if waits else [1])
    schedule.finish(first)
    assert numbers(schedule.take()) == ([1] if waits else [])


def test_a_file_that_waits_holds_up_no_other(logs):
    schedule = Schedule(workers=4)
    for number, name in enumerate(["a", "a.1", "a.2", "b"]):
        add(schedule, number, write(logs / name, LOG))
    assert [numbers(schedule.take()) for _ in range(3)] == [[0], [3], []]


def test_two_links_to_a_growing_file_are_not_read_at_once(logs):
    schedule, log = Schedule(workers=2), write(logs / "one", LOG)
    os.link(log, logs / "other")
    add(schedule, 0, log)
    add(schedule, 1, append(logs / "other", GRIDMANAGER(20)))
    assert [numbers(schedule.take()) for _ in range(2)] == [[0], []]
