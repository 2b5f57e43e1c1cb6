"""Every format gives the same events behind a margin or in a fence, and says when text gives none."""

from datetime import UTC

import pytest

from logpipe.parsers.base import Context, Sample
from logpipe.parsers.pastes import NO_PASTE
from logpipe.parsers.registry import choose
from logpipe.parsers.stream import Stream
from tests.support.logs import BLAH, GRIDMANAGER, LONG_ADS, REPORT, USERLOG, YARN, date_line, table
from tests.support.parsing import assert_chunking_is_invisible, events, every_marker, recognised, records
from tests.support.pastes import PASTES, behind, fenced
from tests.tail.test_tearing import REPLY, SAMPLES, SQUEUE

EVERY_FORMAT = {name: data.removeprefix(b"\xef\xbb\xbf") for name, data in {**SAMPLES, "reply.xml": REPLY}.items()}


def warning(data, name="file", step=2**16):
    stream = Stream(recognised(data, name), Context(name, UTC, 0))
    for start in range(0, len(data), step):
        stream.feed(data[start : start + step])
    stream.feed(b"", final=True)
    return stream.warning()


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_a_paste_gives_the_events_of_the_clean_file(name):
    clean = EVERY_FORMAT[name]
    plain = recognised(clean, name)
    assert plain.paste == NO_PASTE
    assert warning(clean, name) == warning(clean, name, step=7) == ""
    for kind, paste in PASTES.items():
        data = paste(clean)
        form = recognised(data, name)
        assert getattr(form, "name", None) == plain.name, kind
        assert events(form, data, name=name) == events(plain, clean, name=name), kind
        assert every_marker(form, data, name=name) == every_marker(plain, clean, name=name), kind
        assert warning(data, name) == "", kind
        assert_chunking_is_invisible(form, data, range(0, len(data), 61), name=name)


def test_offsets_are_those_of_the_file():
    data = behind(b"> ")(USERLOG(0, 1))
    second = len(behind(b"> ")(USERLOG(0)))
    assert [record.offset for record in records(recognised(data), data)] == [0, second]


def test_a_table_keeps_an_indent_that_may_be_its_own():
    data = b"   JOBID PARTITION USER ST\n    7001 grid      zoe  R\n"
    assert recognised(data).paste == NO_PASTE
    assert records(recognised(data), data)[0].key == "    7001 grid      zoe  R"


def test_text_outside_a_fence_is_read_if_it_is_output_too():
    for data in (USERLOG(0) + fenced(USERLOG(1), prose=b"") + USERLOG(2), USERLOG(0, 1, 2) + b"```\n"):
        assert events(recognised(data), data) == events(recognised(USERLOG(0)), USERLOG(0, 1, 2))


def test_a_job_that_prints_markdown_loses_no_report():
    data = b"```\n" + REPORT(0) + b"\n```\n" + REPORT(1)
    assert len(events(recognised(data), data)) == 2


def test_the_notes_of_journalctl_are_no_records():
    prefixed = PASTES["journal"]
    data = b"-- Logs begin at Mon 2026-03-09 08:00:00 UTC. --\n" + prefixed(GRIDMANAGER(0))
    data += b"-- Boot 0f3a --\n" + prefixed(GRIDMANAGER(1))
    assert events(recognised(data), data) == events(recognised(GRIDMANAGER(0, 1)), GRIDMANAGER(0, 1))


@pytest.mark.parametrize("kind", ["quoted", "fenced"])
def test_a_table_with_named_columns_may_be_a_paste(kind):
    rows = SQUEUE.partition(b"\n")[2]
    data = fenced(rows, prose=b"") if kind == "fenced" else PASTES[kind](rows)
    form = choose(Sample("file", data, data), "slurm.queue")
    found = events(form, data, columns=("JOBID", "PARTITION", "USER", "STATE", "NAME"))
    assert [event["job.id"] for event in found] == ["7000000", "7000001"]


def test_any_log_of_lines_loses_a_margin_and_fences_but_keeps_its_syslog_prefix():
    def messages(data):
        return [event["message"] for event in events(choose(Sample("file", data, data), "text.line"), data)]

    clean = b"2026-03-10 09:00:00 one\n  goes on\n2026-03-10 09:00:01 two\n"
    for data in (PASTES["indented"](clean), PASTES["quoted"](clean), fenced(clean, prose=b"")):
        assert messages(data) == messages(clean)
    assert len(messages(PASTES["syslog"](clean))) == 3


@pytest.mark.parametrize("indent", [b" ", b"    "])
def test_job_events_that_are_indented_unevenly_stay_apart(indent):
    first, rest = USERLOG(0, 1, 2).split(b"\n", 1)
    data = first + b"\n" + behind(indent)(rest)
    form = recognised(data)
    assert events(form, data) == events(form, USERLOG(0, 1, 2))
    assert_chunking_is_invisible(form, data, range(0, len(data), 13))


def test_text_that_no_record_covers_is_a_warning():
    data = table(0) + b"total 12\n-rw-r--r-- 1 zoe zoe 120 Mar 10 09:00 job.sub\n"
    data = data.replace(b"\ntotal 12", b"\n\n$ ls -l\ntotal 12")
    wanted = f"2 lines were skipped as no part of htcondor.queue, first at byte {data.index(b'total 12')}"
    assert warning(data) == warning(data, step=5) == wanted


def test_the_count_of_skipped_lines_has_a_limit():
    assert warning(table(0) + b"\n$ seq\n" + b"line 1\n" * 1500).startswith("1,000 or more lines were skipped")


def test_known_noise_is_no_warning():
    assert warning(b"# saved on 10 March\n[zoe@ap1 ~]$ condor_q -l 12.0\n" + date_line(10) + LONG_ADS(0)) == ""
    assert warning(table(taken=10)) == "", "an empty queue is an answer"
    assert warning(BLAH(0)) == warning(YARN(0)) == ""


def test_a_file_that_gives_no_event_is_a_warning():
    data = b"2026-03-10 09:00:00,000 INFO org.apache.hadoop.yarn.server.resourcemanager.ResourceManager: Started\n"
    assert warning(data).endswith("and gives no event")
