"""Any log of lines is stored exactly once, with or without stamps, and whatever its pattern."""

import gzip

import pytest

from logpipe.pipeline.datadir import DataDir
from tests.parsers.test_plain import LOG, UNSTAMPED
from tests.support.effort import cuts_in
from tests.support.logs import START, append, write
from tests.support.tailing import bodies

DAY = 86_400


def numbered(first, last, word="step"):
    return "".join(f"{word} {number}\n" for number in range(first, last)).encode()


def messages(pipeline):
    return sorted(event["message"] for event in pipeline.events())


def lines_of(*contents):
    return sorted(b"".join(contents).decode().splitlines())


@pytest.fixture
def text(pipeline, logs):
    pipeline.configure({"paths": [logs], "format": "text"})
    return pipeline


@pytest.fixture(params=[2, 60], ids=["short", "long"])
def grown(request, text, logs):
    """A log with no stamps that was read three times, over two months."""
    size, log = request.param, write(logs / "out.log", b"")
    for turn, days in enumerate((0, 1, 40)):
        append(log, numbered(turn * size, (turn + 1) * size), START + days * DAY)
        text.ingest()
    return log


@pytest.mark.parametrize("sample", [LOG, UNSTAMPED.encode()], ids=["stamps", "none"])
def test_a_restart_at_any_byte_gives_the_events_of_the_whole_file(text, logs, sample):
    cuts = cuts_in(sample, one_in=7)
    files = [write(logs / f"cut{cut}.out", sample[:cut], START) for cut in cuts]
    text.ingest()
    for cut, file in zip(cuts, files, strict=True):
        append(file, sample[cut:], START)
    assert text.ingest().is_complete
    assert bodies(text.events()) == text.parsed(*files)


def test_a_binary_file_in_the_folder_is_skipped_and_a_log_with_a_hole_is_not(text, logs):
    write(logs / "wtmp", b"\x07\0\0\0pts/0\0\0\0zoe\0\0\n" * 9, START)
    write(logs / "crashed.log", b"before\n" + bytes(4096) + b"after\n", START)
    text.ingest()
    assert messages(text) == ["after", "before"]
    assert text.files()[str(logs / "wtmp")].reason == "it is not text"


def test_a_line_with_no_stamp_keeps_the_time_at_which_it_was_first_seen(text, grown):
    events = text.events()
    size = len(events) // 3
    days = ["2026-03-10"] * size + ["2026-03-11"] * size + ["2026-04-19"] * size
    assert [event["@timestamp"][:10] for event in events] == days
    assert [event["message"] for event in events] == grown.read_text().splitlines()
    assert text.counters()["withdrawn"] == 0


@pytest.mark.parametrize("name", ["out.log", "out.log.1"])
def test_a_log_with_no_stamps_is_not_stored_again_when_the_state_is_lost(text, grown, name):
    before = {event["event.id"]: event["@timestamp"] for event in text.events()[:-1]}
    log = append(grown.rename(grown.with_name(name)), b"later\n", START + 80 * DAY)
    text.forget()
    text.ingest()
    assert messages(text) == lines_of(log.read_bytes())
    assert before.items() <= {event["event.id"]: event["@timestamp"] for event in text.events()}.items()


def test_nor_when_the_store_is_restored_from_a_backup(text, grown):
    store = DataDir(text.config).store_path
    backup = store.read_bytes()
    append(grown, numbered(200, 203), START + 41 * DAY)
    text.ingest()
    store.write_bytes(backup)
    text.ingest()
    assert messages(text) == lines_of(grown.read_bytes())


@pytest.mark.parametrize("forgets", [False, True])
def test_rotation_loses_no_line_that_the_next_file_repeats(text, logs, forgets):
    old, new = (b"starting\n" + numbered(0, 3, word) + b"ok\n" for word in ("old", "new"))
    log = write(logs / "out.log", old, START)
    text.ingest()
    write(logs / "out.log.1.gz", gzip.compress(old), START + 60)
    log.unlink()
    write(log, new, START + DAY)
    if forgets:
        text.forget()
    text.ingest()
    assert messages(text) == lines_of(old, new)


@pytest.mark.parametrize("forgets", [False, True])
def test_half_a_line_with_no_stamp_is_replaced_by_the_whole(text, logs, forgets):
    log = write(logs / "out.log", b"one\ntw", START)
    text.ingest()
    append(log, b"o\nthree\n", START + 40 * DAY)
    if forgets:
        text.forget()
    text.ingest()
    assert messages(text) == ["one", "three", "two"]


@pytest.mark.parametrize("stamp", ["2026-03-10 09:00:00 ", ""])
@pytest.mark.parametrize("how", ["goes on", "forgets", "replaces"])
def test_a_new_pattern_stores_no_line_twice(pipeline, logs, stamp, how):
    log = write(logs / "site.log", "".join(f"{stamp}job {n} of {n + 5}\n" for n in range(3)).encode(), START)
    pipeline.configure({"paths": [logs], "format": "text", "pattern": r"job (?P<job_id>\d+)"})
    pipeline.ingest()
    append(log, f"{stamp}job 3 of 8\n".encode(), START + 60)
    pipeline.configure({"paths": [logs], "format": "text", "pattern": r"(?P<message>job .* of (?P<job_id>\d+))"})
    if how == "forgets":
        pipeline.forget()
    pipeline.ingest(replace=how == "replaces")
    ids = [event["job.id"] for event in pipeline.events()]
    assert (len(ids), ids[-1]) == (4, "8")
    assert how == "goes on" or ids == ["5", "6", "7", "8"]
