"""Pastes, archives and UTF-16 on their way into the store, and what is said of text that gives no event."""

import logging

import pytest

from logpipe.errors import InputError
from logpipe.sources import content
from tests.support.logs import GRIDMANAGER, LONG_ADS, USERLOG, append, write
from tests.support.pastes import PACKINGS, PASTES, fenced
from tests.support.tailing import bodies
from tests.tail.test_tearing import MTIME, SAMPLES

STRAY = LONG_ADS(0) + b"7412.0 is 1 of 3\n\n"


def test_every_format_gives_the_same_events_however_it_is_packed(pipeline, logs):
    for name, data in SAMPLES.items():
        data = data.removeprefix(b"\xef\xbb\xbf")
        packed = [write(logs / kind / name, pack(data), MTIME) for kind, pack in PACKINGS.items()]
        clean = pipeline.parsed(write(logs / name, data, MTIME))
        assert clean
        assert all(pipeline.parsed(path) == clean for path in packed), name


@pytest.mark.parametrize("suffix", [".xz", ".zst"])
@pytest.mark.parametrize("has_state", [True, False])
def test_a_log_that_is_rotated_and_compressed_is_stored_once(pipeline, logs, suffix, has_state):
    log = write(logs / USERLOG.name, USERLOG(0, 1))
    pipeline.ingest()
    log.unlink()
    write(logs / f"{USERLOG.name}.1{suffix}", PACKINGS[suffix](USERLOG(0, 1, 2)))
    if not has_state:
        pipeline.forget()
    pipeline.ingest()
    assert pipeline.numbers() == [0, 1, 2]


@pytest.mark.parametrize("suffix", [".xz", ".zst"])
def test_an_archive_that_is_cut_short_damaged_or_a_bomb_is_refused(pipeline, logs, monkeypatch, suffix):
    monkeypatch.setattr(content, "_FREE_EXPANSION_BYTES", 2**20)
    whole, bomb = PACKINGS[suffix](USERLOG(0, 1)), PACKINGS[suffix](b"\n" * 2**22)
    for data, problem in ((whole[:-9], "cut short"), (whole[:6] + b"\xff" * 99, "damaged"), (bomb, "max_expansion")):
        with pytest.raises(InputError, match=problem):
            pipeline.parsed(write(logs / f"job.log{suffix}", data))


@pytest.mark.parametrize("kind", ["journal", "fenced in a quotation", ".le"])
def test_a_restart_within_a_paste_gives_the_events_of_the_whole_file(pipeline, logs, kind):
    data = (PASTES | PACKINGS)[kind](USERLOG(0, 1))
    files = {cut: write(logs / f"job{cut}.log", data[:cut], MTIME) for cut in range(3, len(data), len(data) // 14 | 1)}
    pipeline.ingest()
    for cut, file in files.items():
        append(file, data[cut:], MTIME)
    pipeline.ingest()
    assert bodies(pipeline.events()) == pipeline.parsed(*files.values())
    assert pipeline.numbers() == [0] * len(files) + [1] * len(files)


def test_a_log_with_a_syslog_prefix_is_followed(tail, logs):
    log = write(logs / "condor.log", PASTES["syslog"](GRIDMANAGER(0, 1)))
    tail.expect([0, 1])
    append(log, PASTES["syslog"](b"  goes on\n" + GRIDMANAGER(2)))
    tail.expect([0, 1, 2])
    tail.expect([tail.parsed(log)], lambda: [bodies(tail.events())])


def test_output_that_is_added_below_a_fence_is_not_taken_for_prose(tail, logs):
    log = write(logs / USERLOG.name, fenced(USERLOG(0), prose=b""))
    tail.expect([0])
    append(log, USERLOG(1))
    tail.expect([0, 1])


def test_each_command_names_a_file_with_text_that_gives_no_event(logpipe, logs):
    file = write(logs / "ads.txt", STRAY, MTIME)
    said = f"{file}: 1 line was skipped as no part of htcondor.classad, first at byte {len(LONG_ADS(0))}"
    assert said in logpipe("parse", file).stderr
    assert said in logpipe("holds", file).stderr
    assert said in logpipe("ingest", file).stdout
    assert said in logpipe("ingest", file).stdout, "also when the file is not opened"
    assert said in logpipe("status").stdout
    assert "it is empty" in logpipe("parse", write(logs / "empty", b"")).stderr


def test_the_agent_says_it_once(pipeline, logs, caplog):
    caplog.set_level(logging.INFO)
    notes, ads = write(logs / "notes", b"to do\n", MTIME), write(logs / "ads.txt", STRAY, MTIME)
    with pipeline.running():
        pipeline.wait_for([0])
        for number in (1, 2):
            append(notes, b"more\n", MTIME)
            append(ads, b"9 more\n\n" + LONG_ADS(number), MTIME)
            pipeline.wait_until_read(ads)
    assert caplog.text.count("skipped as no part of") == caplog.text.count("no known format, so it is skipped") == 1
