"""Files beyond the limits, read with 1 GiB of address space. Each is named, and the other files go on."""

import bz2
import gzip
import os
import random
import resource

import pytest

from tests.support.command import eventually
from tests.support.effort import IS_THOROUGH
from tests.support.logs import BATCH, GRIDMANAGER, START, USERLOG, append, number_of, write

MEMORY = {resource.RLIMIT_AS: 2**30}
LONG_LINE = 2**30 + 2**20 if IS_THOROUGH else 2**27
"""Far beyond the limit of a record, and in a thorough run beyond the memory too."""


def add_long_line(path):
    """Mostly a hole, which costs no disk."""
    append(path, b"x" * 2**17)
    os.truncate(path, path.stat().st_size + LONG_LINE)
    return append(path, b"x" * 2**17, START)


def bomb(library):
    return library.compress(BATCH(1)) + library.compress(b"a" * 2**23) * 256


TROUBLE = {
    "line": (add_long_line, "no known format"),
    "bomb.gz": (lambda path: write(path, bomb(gzip)), "unpacks to over 512 MiB"),
    "bomb.bz2": (lambda path: write(path, bomb(bz2)), "unpacks to over 512 MiB"),
    "cut.gz": (lambda path: write(path, gzip.compress(BATCH(*range(999)))[:-99]), "unfinished"),
    "cut.bz2": (lambda path: write(path, bz2.compress(BATCH(*range(999)))[:-99]), "unfinished"),
    "damaged.gz": (lambda path: write(path, gzip.compress(BATCH(1))[:-8] + bytes(8)), "damaged"),
    "core": (lambda path: write(path, random.Random(0).randbytes(2**20)), "not UTF-8 text"),
}


@pytest.fixture
def trouble(logs):
    for name, (make, _) in TROUBLE.items():
        make(logs / name)
    write(logs / "z.log", USERLOG(0))


def test_ingest_names_each_file_that_it_cannot_read(logpipe, logs, trouble):
    summary = logpipe.json("ingest", logs, status=1, limits=MEMORY)
    reasons = {each["path"]: each["reason"] for part in ("failed", "skipped") for each in summary[part]["files"]}
    for name, (_, reason) in TROUBLE.items():
        assert reason in reasons[str(logs / name)]
    assert [number_of(event) for event in logpipe.search()] == [0]


def test_run_names_each_archive_that_it_cannot_read(logpipe, logs, trouble):
    with logpipe.running(logs, limits=MEMORY) as agent:
        eventually(lambda: all(f"{name}: the archive" in agent.log() for name in TROUBLE if "." in name))
        append(logs / "z.log", USERLOG(1))
        eventually(lambda: logpipe.count() == 2)


@pytest.mark.parametrize("kind", [BATCH, USERLOG, GRIDMANAGER], ids=lambda kind: kind.name)
def test_the_records_around_a_line_beyond_the_limit_survive(logpipe, logs, kind):
    log = write(logs / kind.name, kind(0, 1) + (kind(9)[:-1] if kind is GRIDMANAGER else b""))
    append(add_long_line(log), b"\n" + kind(2, 3), START)
    summary = logpipe.json("ingest", logs, limits=MEMORY)
    assert summary["with_unparsed"]["files"] == [{"path": str(log), "reason": "1 not understood"}]
    events = logpipe.search()
    assert sorted(number_of(event) for event in events if "error.message" not in event) == [0, 1, 2, 3]
    assert ["limit of 32 MiB" in event["error.message"] for event in events if "error.message" in event] == [True]


@pytest.mark.parametrize("kind", [USERLOG, GRIDMANAGER], ids=lambda kind: kind.name)
def test_a_flood_of_short_lines_is_named_once_and_stops_nothing(logpipe, logs, kind):
    short = b"17" * (1 if IS_THOROUGH else 20) + b"\n"
    log = write(logs / kind.name, kind(0, 1) + short * (36 * 2**20 // len(short)) + kind(2, 3))
    (line,) = logpipe("ingest", logs, limits=MEMORY).stderr.splitlines()
    assert str(log) in line and "longer than the limit of 32 MiB" in line
    assert {0, 2, 3} <= {number_of(event) for event in logpipe.search("NOT event.dataset:logpipe.unparsed")}
