import pytest

from logpipe.parsers import stream
from logpipe.parsers.registry import FORMATS
from tests.support.logs import USERLOG
from tests.support.parsing import MTIME, assert_chunking_is_invisible, events

BATCH = FORMATS["apel.batch"]
MALFORMED = "2.0_ce1|pilot|1|2|3\n"


def job(number, end):
    return f"{number}.0_ce1|pilot|100|90|5|{end - 100}|{end}|1000|2000|1|\n"


def times(data):
    return [(event["@timestamp"][11:19], event["event.time_source"]) for event in events(BATCH, data)]


def test_a_record_with_no_stamp_takes_the_time_before_it_or_at_the_top_after_it():
    data = MALFORMED + job(1, 1773100800) + MALFORMED + job(3, 1773100860)
    assert times(data) == [
        ("00:00:00", "neighbour"),
        ("00:00:00", "record"),
        ("00:00:00", "neighbour"),
        ("00:01:00", "record"),
    ]
    assert_chunking_is_invisible(BATCH, data)


def test_with_no_neighbour_it_takes_the_mtime():
    assert times(MALFORMED) == [(MTIME[11:19], "mtime")]


def test_a_byte_order_mark_changes_nothing_wherever_it_is_cut():
    form, data = FORMATS["htcondor.userlog"], USERLOG(0)
    assert events(form, b"\xef\xbb\xbf" + data) == events(form, data)
    assert_chunking_is_invisible(form, b"\xef\xbb\xbf" + data)


@pytest.mark.parametrize("ending", ["\n" + job(2, 1773100860), ""])
def test_an_oversized_record_is_refused_and_its_neighbours_are_not(monkeypatch, ending):
    monkeypatch.setattr(stream, "MAX_RECORD_BYTES", 5000)
    data = job(1, 1773100800) + "x" * 12_000 + ending
    first, refused, *rest = events(BATCH, data)
    assert [event["job.id"] for event in (first, *rest)] == ["1.0_ce1", "2.0_ce1"][: 2 if ending else 1]
    assert (refused["event.dataset"], refused["message"]) == ("logpipe.unparsed", "x" * 4096)
    assert "longer than the limit" in refused["error.message"]
    assert_chunking_is_invisible(BATCH, data, cuts=range(0, len(data), 97))
