"""`search --by`, `search --follow` and `fields`."""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from logpipe.schema import FIELDS
from tests.support.command import Logpipe, eventually, started
from tests.support.logs import write

PATTERN = r"(?P<job.exec_hosts>wn\S+) (?P<hold.reason>.*)"


def store(logpipe, path, *lines):
    write(path, "".join(f"{line}\n" for line in lines).encode())
    logpipe("ingest", path, "--format", "text", "--pattern", PATTERN)


def test_by_counts_each_value_largest_first(logpipe_on_each, logs):
    logpipe = logpipe_on_each
    lines = ("wn2 Disk full", "wn1,wn2 Disk full", "wn3 =1+1", "nothing")
    store(logpipe, logs / "a.log", *(f"2026-03-{10 + at // 3} 09:00:00 {line}" for at, line in enumerate(lines)))
    assert logpipe.json("search", "--by", "job.exec_hosts", "--limit", 2) == {
        "groups": [{"name": "wn2", "count": 2}, {"name": "wn1", "count": 1}],
        "total_groups": 3,
        "without_value": 1,
    }
    assert logpipe("search", "--by", "hold.reason", "--csv").stdout == "name,count\nDisk full,2\n'=1+1,1\n"
    assert logpipe("search", "--by", "@timestamp", "--csv").stdout == "name,count\n2026-03-10,3\n2026-03-11,1\n"
    assert [line.split() for line in logpipe("search", "disk", "--by", "job.exec_hosts").stdout.splitlines()] == [
        ["Events", "job.exec_hosts"],
        ["2", "#" * 30, "wn2"],
        ["1", "#" * 15, "wn1"],
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--count --fields ce.host", "cannot go with --fields"),
        ("--count --limit 0", "cannot go with --limit"),
        ("--count --csv", "cannot go with --csv"),
        ("--count --by job.id", "cannot go with --by"),
        ("--count --follow", "cannot go with --follow"),
        ("--by job.id --fields job.id", "cannot go with --fields"),
        ("--by job.id --follow", "cannot go with --follow"),
        ("--follow --until now", "cannot go with --until"),
        ("--fields ,", "name a field"),
        ("--by ce.hots", "did you mean ce.host?"),
        ("--by job.id,ce.host", "one field"),
        ("--by message", "only the words"),
    ],
)
def test_flags_that_cannot_be_followed_are_an_error(logpipe, words, said):
    assert said in logpipe("search", *words.split(), status=2).stderr


@contextmanager
def following(logpipe, folder, *words):
    """Yields the process, and a function that gives the last word of each event that it has printed."""
    out, err = folder / "out", folder / "err"
    with (
        out.open("w") as stdout,
        err.open("w") as stderr,
        started(logpipe.words("search", "--follow", "--json", *words), None, stdout, stderr) as process,
    ):
        eventually(err.read_text)
        yield process, lambda: [json.loads(line)["message"].split()[-1] for line in out.read_text().splitlines()]
    assert "Traceback" not in err.read_text()


def test_follow_waits_for_the_store_and_prints_each_new_match_once(logpipe_on_each, logs, tmp_path):
    logpipe = logpipe_on_each
    with following(logpipe, tmp_path, "disk") as (process, printed):
        store(logpipe, logs / "a.log", "2026-03-10 09:00 disk one", "2026-03-10 09:01 no", "2026-03-10 09:02 disk two")
        eventually(lambda: len(printed()) == 2)
        store(logpipe, logs / "b.log", "2024-01-01 09:00 disk late")
        eventually(lambda: len(printed()) >= 3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert printed() == ["one", "two", "late"]


def test_follow_outlasts_a_server_that_is_down_but_not_a_refusal_at_the_start(proxy, index_prefix, logs, tmp_path):
    logpipe = Logpipe(tmp_path / "data", "--es", proxy.url, "--index-prefix", index_prefix)
    with following(logpipe, tmp_path) as (_, printed):
        proxy.answer(503, path="_search")
        eventually(lambda: "trying again" in (tmp_path / "err").read_text())
        proxy.heal()
        store(logpipe, logs / "a.log", "2026-03-10 09:00 back")
        assert eventually(printed) == ["back"]
    proxy.answer(401)
    logpipe("search", "--follow", status=1)


def test_follow_can_begin_with_the_newest_and_ends_on_sigterm_or_a_closed_pipe(logpipe, logs, tmp_path):
    store(logpipe, logs / "a.log", *(f"2026-03-10 09:0{minute} line {minute}" for minute in range(3)))
    with following(logpipe, tmp_path, "--limit", 2) as (process, printed):
        assert eventually(printed) == ["1", "2"]
        process.terminate()
        assert process.wait(60) == 0
    for words in ((), ("--since", "2026-01-01")):
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing, "w") as pipe, started(logpipe.words("search", "-f", *words), None, pipe) as process:
            assert process.wait(60) == 0


def test_fields_lists_the_schema_or_the_part_that_fits_a_word(logpipe):
    assert [each["name"] for each in logpipe.json("fields")["fields"]] == sorted(FIELDS)
    assert "job.exec_hosts  keyword list  The worker nodes." in logpipe("fields", "EXEC_hosts").stdout
    assert "did you mean job.status?" in logpipe("fields", "job.staus", status=1).stderr
