"""Command output that cron overwrites or appends to, and job output that ends in a report."""

import os

import pytest

from logpipe.parsers.base import SNAPSHOT
from tests.support.effort import IS_THOROUGH
from tests.support.logs import (
    BJOBS,
    GRIDMANAGER,
    LONG_ADS,
    REPORT,
    START,
    USERLOG,
    append,
    compress,
    date_line,
    json_ads,
    table,
    write,
)
from tests.support.tailing import bodies

LISTINGS = {
    "table": table,
    "long": LONG_ADS,
    "json": json_ads,
    "bjobs": lambda *numbers: BJOBS(*numbers) or b"No unfinished job found\n",
}


@pytest.fixture(params=LISTINGS)
def listing(request):
    return LISTINGS[request.param]


def test_each_overwritten_listing_is_a_snapshot_with_a_marker(tail, logs, listing):
    if listing in (LONG_ADS, json_ads):  # with no ad in it, a file does not show its format
        tail.configure({"paths": [logs], "format": "htcondor.classad"})
    markers = []
    for minute, jobs in enumerate([(0, 1), (2, 3), (2, 3, 4), ()], 1):
        write(logs / "queue.txt", date_line(60 * minute) + listing(*jobs))
        markers.append((f"00:0{minute}:00", len(jobs)))
        tail.expect(markers, tail.markers)
    tail.expect([0, 1, 2, 2, 3, 3, 4])


def test_each_appended_listing_is_a_snapshot_with_a_marker(tail, logs, listing):
    markers = []
    for minute, jobs in enumerate([(0, 1), (), (0, 1), (1,), ()], 1):
        append(logs / "queue.txt", date_line(60 * minute) + listing(*jobs))
        markers.append((f"00:0{minute}:00", len(jobs)))
        tail.expect(markers, tail.markers)
    tail.expect([0, 0, 1, 1, 1])
    assert bodies(tail.events()) == tail.parsed(logs / "queue.txt")


def test_the_same_undated_listing_with_a_new_mtime_is_a_new_snapshot(tail, logs, tmp_path):
    saved = write(logs / "queue.txt", table(0, 1), START + 60)
    tail.expect([("00:01:00", 2)], tail.markers)
    os.utime(saved, (START + 120, START + 120))
    tail.expect([("00:01:00", 2), ("00:02:00", 2)], tail.markers)
    write(tmp_path / "draft", table(), START + 180).rename(saved)
    tail.expect([("00:01:00", 2), ("00:02:00", 2), ("00:03:00", 0)], tail.markers)
    tail.expect([0, 0, 1, 1])


def test_a_dated_listing_that_is_touched_or_compressed_is_the_same_snapshot(tail, logs):
    saved = write(logs / "queue.txt", table(0, 1, taken=60), START + 60)
    tail.expect([0, 1])
    os.utime(saved)
    compress(saved)
    write(logs / USERLOG.name, USERLOG(2))
    tail.expect([0, 1, 2])
    assert tail.markers() == [("00:01:00", 2)]


def test_a_listing_is_read_only_once_it_has_settled(pipeline, logs):
    whole = table(0, 1, 2)
    saved = write(logs / "queue.txt", whole[: whole.index(b"7000002")])
    write(logs / USERLOG.name, USERLOG(9))
    with pipeline.running(settle=3600):
        pipeline.wait_for([9])
        write(saved, whole, START + 60)  # an old mtime shows a long quiet
        pipeline.wait_for([0, 1, 2, 9])
    assert pipeline.markers() == [("00:01:00", 3)]


def test_a_report_is_found_after_huge_job_output(tail, logs):
    output, size = write(logs / REPORT.name, b"starting\n"), (2**30 if IS_THOROUGH else 2**27) + 12345
    os.truncate(output, size)
    write(logs / USERLOG.name, USERLOG(0))
    tail.expect([0])
    assert tail.counters()["read_bytes"] == len(USERLOG(0))
    append(output, REPORT(1))
    tail.expect([0, 1])
    assert tail.events()[1]["log.offset"] == size


IMITATIONS = {
    "a job log": USERLOG(*range(10, 3000)),
    "one line": GRIDMANAGER(10),
    "a listing": date_line(60) + BJOBS(10, 11) + date_line(120) + BJOBS(10),
}


@pytest.mark.parametrize("imitation", IMITATIONS)
def test_what_job_output_imitated_is_withdrawn_when_its_report_arrives(tail, logs, imitation):
    output = write(logs / REPORT.name, IMITATIONS[imitation])
    tail.expect([len(tail.parsed(output))], lambda: [len(tail.events())])
    append(output, REPORT(1))
    tail.expect([1])
    assert bodies(tail.events()) == tail.parsed(output)
    assert tail.events((SNAPSHOT,)) == []
    assert tail.counters()["read"] - tail.counters()["withdrawn"] == 1


def test_output_after_a_report_is_never_taken_for_a_log(tail, logs):
    output = write(logs / REPORT.name, REPORT(0))
    tail.expect([0])
    append(output, USERLOG(*range(10, 2000)) + REPORT(1))
    tail.expect([0, 1])
