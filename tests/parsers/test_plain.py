"""Any log of lines: its stamps, and which lines belong together."""

import pytest
from hypothesis import given

from logpipe.parsers.plain.log import FORMAT, MAX_HEADING, MAX_LINES
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised, records

LOG = (
    b"probe 1.2\n\n2026-03-10 09:00:00,120 ERROR cannot start\njava.io.IOException: full\n\n\tat a.B.c(B.java:1)\n"
    b"2026-03-10 09:05:00,000 INFO started\n"
)
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: no'
UNSTAMPED = f"starting\n{TRACEBACK}\nfailed\n\tat a.B.c\nCaused by: x\ndone\n"


def column(data, field, **options):
    return [event[field] for event in events(FORMAT, data, **options)]


@pytest.mark.parametrize(
    "start",
    [
        "2026-03-10T09:00:05Z",
        "2026-03-10T10:00:05",
        "2026-03-10 11:00:05 +0200",
        "2026-03-10 09:00:05 UTC",
        "2026-03-10T03:30:05-05:30",
        "2026-03-10 12:00:05+03",
        "2026-03-10 10:00:05 -1234",
        "2026-03-10 10:00:05 CET",
        "2026-03-10_10:00:05",
        "2026-03-10-10.00.05",
        "2026/03/10 10:00:05 [error]",
        "[2026-03-10T10:00:05]",
        "20260310T090005Z",
        "20260310 10:00:05",
        "20260310100005",
        "260310 10:00:05 1234 XrootdXeq:",
        "I0310 10:00:05.000123",
        "Mar 10 10:00:05 wn01 sshd[12]:",
        "Mar 10 10:00:05 2048 bytes",
        "Mar 10 09:00:05 UTC",
        "Tue 10 Mar 10:00:05 CET 2026",
        "<13>Mar 10 10:00:05",
        "<13>1 2026-03-10T09:00:05Z",
        "Tue Mar 10 10:00:05 CET 2026",
        "[Tue Mar 10 10:00:05.000123 2026]",
        "Mar 10, 2026 10:00:05 AM",
        "March 10 2026 10:00:05",
        "10-Mar-2026 10:00:05.000",
        "10 Mar 2026 10:00:05,000",
        "Tue, 10 Mar 2026 09:00:05 GMT",
        '192.0.2.1 - zoe [10/Mar/2026:04:00:05 -0500] "GET /',
        "03/10/26 10:00:05 (pid:12)",
        "03/10/2026 10:00:05;0008;",
        "3/10 10:00:05",
        "26/03/10 10:00:05 INFO",
        "10.03.2026 10:00:05",
        "1773133205",
        "[1773133205]",
        "1773133205000",
        "1773133205.000123",
        "INFO 2026-03-10 10:00:05",
        "[WARN ] [2026-03-10 10:00:05]",
        "INFO  [main] 2026-03-10 10:00:05,000",
        'time="2026-03-10T09:00:05Z"',
        '{"ts":1773133205,',
        "type=LOGIN msg=audit(1773133205.000:7):",
    ],
)
def test_each_spelling_gives_the_same_time(start):
    (event,) = events(FORMAT, f"{start} text\n", zone="Europe/Zurich")
    assert (event["@timestamp"], event["event.time_source"]) == ("2026-03-10T09:00:05.000Z", "record")
    assert event["message"] == f"{start} text"


@pytest.mark.parametrize(
    ("line", "time"),
    [
        ("2026-03-10 09:00:05,25 x", "2026-03-10T09:00:05.250Z"),
        ("2026-03-10T09:00:05.123456789Z", "2026-03-10T09:00:05.123Z"),
        ("2026-03-10T09:07 x", "2026-03-10T09:07:00.000Z"),
        ("1773133205123 x", "2026-03-10T09:00:05.123Z"),
        ("Mar 10, 2026 12:00:05 AM x", "2026-03-10T00:00:05.000Z"),
        ("Mar 10, 2026 1:00:05 PM x", "2026-03-10T13:00:05.000Z"),
        ("Dec  1 09:00:05 x", "2025-12-01T09:00:05.000Z"),
    ],
)
def test_fractions_halves_of_the_day_and_missing_years(line, time):
    assert column(line, "@timestamp") == [time]


@pytest.mark.parametrize(
    "line", ["12345678901 bytes", "1234.0 held", "10.1.2.3 up", "1/2 done", "due 2026-03-10 09:00"]
)
def test_a_number_is_no_stamp(line):
    assert column(line, "event.time_source") == ["mtime"]


def test_the_order_of_lines_settles_the_year_the_repeated_hour_and_the_place_of_the_day():
    new_year = column("Dec 31 23:59:59 a\nJan  1 00:00:01 b\n", "@timestamp", year=2023)
    assert new_year == ["2023-12-31T23:59:59.000Z", "2024-01-01T00:00:01.000Z"]
    repeated = column("2025-10-26 02:50:00 a\n2025-10-26 02:10:00 b\n", "@timestamp", zone="Europe/Zurich")
    assert repeated == ["2025-10-26T00:50:00.000Z", "2025-10-26T01:10:00.000Z"]
    day_first = column("28/02/2026 09:00 a\n01/03/2026 09:00 b\n", "@timestamp")
    assert day_first == ["2026-02-28T09:00:00.000Z", "2026-03-01T09:00:00.000Z"]


def test_a_line_with_no_stamp_goes_with_the_one_before_it_or_at_the_top_takes_the_first_time():
    found = [tuple(event.values()) for event in events(FORMAT, LOG + b"2026-13-10 09:06:00 no such month\n")]
    assert [(time[11:], source, message) for time, source, _, message in found] == [
        ("09:00:00.120Z", "neighbour", "probe 1.2"),
        ("09:00:00.120Z", "record", "\n".join(LOG.decode().split("\n")[2:6])),
        ("09:05:00.000Z", "record", "2026-03-10 09:05:00,000 INFO started"),
        ("09:05:00.000Z", "neighbour", "2026-13-10 09:06:00 no such month"),
    ]
    assert events(FORMAT, b"\xef\xbb\xbf" + LOG.replace(b"\n", b"\r\n")) == events(FORMAT, LOG)


def test_a_log_with_no_stamps_has_an_event_for_each_line_but_stack_traces():
    assert column(UNSTAMPED, "message") == ["starting", TRACEBACK, "failed\n\tat a.B.c\nCaused by: x", "done"]
    assert set(column(UNSTAMPED, "@timestamp")) == {"2026-06-15T12:00:00.000Z"}


def test_a_record_without_end_is_cut_into_pieces_and_loses_nothing():
    data = "2026-03-10 09:00:00 dump\n" + "".join(f"row {number}\n" for number in range(2 * MAX_LINES))
    messages = column(data, "message")
    assert [message.count("\n") + 1 for message in messages] == [MAX_LINES, MAX_LINES, 1]
    assert "\n".join(messages) + "\n" == data
    assert_chunking_is_invisible(FORMAT, data, range(0, len(data), 4001))


def test_it_is_never_chosen_by_default():
    assert recognised(LOG) is None
    assert recognised(UNSTAMPED) is None


@pytest.mark.parametrize("heading", [0, 1, MAX_HEADING - 1, MAX_HEADING, MAX_HEADING + 1])
def test_chunking_is_invisible_however_late_the_first_stamp_comes(heading):
    assert_chunking_is_invisible(FORMAT, b"x\n" * heading + LOG)


@given(damaged(UNSTAMPED.encode() + LOG + b"03/10/26 09:00:00 a\n1773133205 b\n"))
def test_damage_raises_nothing_and_chunking_stays_invisible(case):
    data, cuts = case
    assert records(FORMAT, data, cuts=cuts) == records(FORMAT, data)
