import pytest
from hypothesis import given

from logpipe.parsers.htcondor.listings import TABLE_FORMAT as FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, markers, records

AP = "ap.example.org"
TITLE = f"\n\n-- Schedd: s1@{AP} : <192.0.2.1:9618?... @ 03/10/26 09:30:00\n"
TAKEN = "2026-03-10T09:30:00.000Z"
JOBS = " ID      OWNER      SUBMITTED     RUN_TIME ST PRI SIZE CMD\n"
HOLDS = " ID      OWNER     HELD_SINCE  HOLD_REASON\n"
CODED = " ID      OWNER     HELD_SINCE  CODE/SUB HOLD_REASON\n"
TOTALS = "\nTotal for query: 1 jobs; 0 completed, 0 removed, 0 idle, 1 running, 0 held, 0 suspended\n"
FAILED = f"\n-- Failed to fetch ads from: <192.0.2.1:9618> : {AP}\nSECMAN:2007:Failed to end classad message.\n"


def row(status="R", command="sim.sh --fast", date="3/9  08:00"):
    return f" 71.3   jo    {date}   1+02:03:04 {status} -5   12.5 {command}\n"


TABLES = (
    f"Tue Mar 10 09:29:59 UTC 2026\n{TITLE}{JOBS}{row()}{TOTALS}{FAILED}"
    f"{TITLE}{CODED} 8.0 jo  3/10 09:11  12/28 Disk of caf\u00e9\nis full\n 9.0 jo  3/10 09:12  ?  Why\n"
)


def snapshots(data, **options):
    found = markers(FORMAT, data, **options)
    return [
        (marker["snapshot.time"][11:19], marker.get("job.submit_host"), marker["snapshot.rows"]) for marker in found
    ]


def test_a_row_is_one_event():
    assert events(FORMAT, TITLE + JOBS + row() + TOTALS) == [
        {
            "@timestamp": TAKEN,
            "event.time_source": "snapshot",
            "event.dataset": "htcondor.queue",
            "event.action": "snapshot",
            "message": "Job 71.3 of jo: running",
            "snapshot.time": TAKEN,
            "job.id": "71.3",
            "user.name": "jo",
            "job.submit_host": AP,
            "htcondor.schedd": f"s1@{AP}",
            "job.submit_time": "2026-03-09T08:00:00.000Z",
            "job.wall_seconds": 93_784,
            "job.status": "running",
            "job.command": "sim.sh --fast",
            "htcondor.priority": -5,
            "htcondor.size_mb": 12.5,
        }
    ]


def test_every_status_letter_has_a_name():
    letters = ["I", "R", "<", ">", "<q", "q>", "H", "S", "C", "X", "B"]
    found = events(FORMAT, TITLE + JOBS + "".join(map(row, letters)))
    expected = ["pending", *["running"] * 5, "held", "suspended", "completed", "removed", "unknown"]
    assert [event["job.status"] for event in found] == expected


@pytest.mark.parametrize(
    ("command", "site", "queue"),
    [
        ("runpilot3-wrapper.sh -s A -h B -q C -p 1", "A", "B"),
        ("/opt/runpilot2-wrapper.sh -s A -h B -q C -j x", "A", "C"),
        ("runpilot2-wrapper.sh -s A -q CUT_SHO", "A", None),
        ("runpilot2-wrapper.sh -s -q C -j", None, "C"),
        ("other.sh -s A -q C -j x", None, None),
        ("", None, None),
    ],
)
def test_only_a_pilots_whole_arguments_give_site_and_queue(command, site, queue):
    (event,) = events(FORMAT, TITLE + JOBS + row(command=command))
    assert (event.get("site.name"), event.get("job.queue")) == (site, queue)


@pytest.mark.parametrize(("date", "day"), [("3/11 09:00", "2026-03-11"), ("3/12 09:00", "2025-03-12")])
def test_a_row_is_from_last_year_if_it_is_over_a_day_after_the_title(date, day):
    assert events(FORMAT, TITLE + JOBS + row(date=date))[0]["job.submit_time"].startswith(day)


def test_a_given_year_serves_a_table_with_no_time():
    assert events(FORMAT, JOBS + row(), year=2012)[0]["job.submit_time"] == "2012-03-09T08:00:00.000Z"


@pytest.mark.parametrize(
    ("above", "host", "time", "source"),
    [
        (f"-- Submitter: jo@{AP} : <192.0.2.1:9618> : {AP}\n", AP, "2026-06-15T12:00:00.000Z", "mtime"),
        (f"2026-03-10 10:30:00\n-- Schedd: {AP} : <192.0.2.1:9618>\n", AP, TAKEN, "snapshot"),
        ("-- Jobads: saved.ads @ 03/10/26 10:30:00\n", None, TAKEN, "snapshot"),
        ("2026-03-10T09:30:00+00:00\n", None, TAKEN, "snapshot"),
        (f"2026-03-10 10:30:00\n{FAILED}-- Schedd: {AP} : <192.0.2.1:9618>\n", AP, TAKEN, "snapshot"),
    ],
)
def test_the_time_is_the_titles_else_a_date_lines_else_the_files(above, host, time, source):
    (event,) = events(FORMAT, above + JOBS + row(), zone="Europe/Zurich")
    assert (event.get("job.submit_host"), event["@timestamp"], event["event.time_source"]) == (host, time, source)


@pytest.mark.parametrize(
    ("columns", "rest", "expected"),
    [
        (HOLDS, "12/28 files are missing", ("12/28 files are missing", None, None)),
        (CODED, "12/28 files are missing", ("files are missing", 12, 28)),
        (CODED, "?  files are missing", ("files are missing", None, None)),
        (CODED, "3     by policy", ("by policy", 3, None)),
        (CODED, "0/0", (None, 0, 0)),
        (HOLDS, "it used\n2.5 GB of\n memory", ("it used 2.5 GB of memory", None, None)),
    ],
)
def test_the_column_line_decides_whether_a_hold_has_codes(columns, rest, expected):
    (event,) = events(FORMAT, f"{TITLE}{columns} 8.0 jo  3/10 09:11 {rest}\n")
    assert (event.get("hold.reason"), event.get("hold.code"), event.get("hold.subcode")) == expected
    assert (event["job.status"], event["htcondor.status_time"]) == ("held", "2026-03-10T09:11:00.000Z")


@pytest.mark.parametrize(
    "after", ["...", "[jo@ap ~]$ ls", "1 jobs; 1 held", "2026-03-10 10:00:00", FAILED[1:], TITLE[2:], HOLDS, "\nnote"]
)
def test_skipped_lines_do_not_continue_a_reason(after):
    (event,) = events(FORMAT, f"{TITLE}{HOLDS} 8.0 jo  3/10 09:11 Error locating schedd ce1.example.org\n{after}\n")
    assert (event["hold.reason"], event["ce.host"]) == ("Error locating schedd ce1.example.org", "ce1.example.org")


def test_each_title_is_a_snapshot_and_one_with_no_rows_is_an_empty_queue():
    data = TITLE + JOBS + row() * 2 + TITLE.replace("ap.", "ap2.") + JOBS + TITLE.replace("09:30", "09:35")
    assert snapshots(data) == [("09:30:00", AP, 2), ("09:30:00", "ap2.example.org", 0), ("09:35:00", AP, 0)]


@pytest.mark.parametrize("above", ["", "2026-03-10 09:30:00\n", TITLE + JOBS])
def test_a_failed_query_is_not_an_empty_queue(above):
    found = [event.get("snapshot.dataset") for record in records(FORMAT, above + FAILED) for event in record.events]
    assert found == ["htcondor.queue.failed"] * bool(above)


def test_a_failed_query_leaves_the_listing_before_it_alone():
    assert snapshots(TITLE + JOBS + row() + FAILED + TITLE + JOBS + TOTALS + FAILED) == [
        ("09:30:00", AP, 1),
        ("09:30:00", AP, 0),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(JOBS + " 7.0 jo  3/9 08:\n", "does not fit"), (JOBS + row(date="13/45 08:00"), "no such date")],
)
def test_a_bad_row_is_kept_unparsed_and_the_queue_is_not_called_empty(data, cause):
    (event,) = events(FORMAT, TITLE + data + TOTALS)
    assert cause in event["error.message"]
    assert snapshots(TITLE + data + TOTALS) == []


def test_a_title_with_a_bad_time_is_named_and_its_rows_are_kept():
    title, job = events(FORMAT, TITLE.replace("03/10", "23/10") + JOBS + row())
    assert "not a valid time" in title["error.message"]
    assert (job["job.id"], job["event.time_source"]) == ("71.3", "mtime")


def test_equal_rows_of_two_schedds_have_different_keys():
    first, second = (records(FORMAT, title + JOBS + row())[0] for title in (TITLE, TITLE.replace("ap.", "aq.")))
    assert first.key != second.key


@pytest.mark.parametrize(
    "saved",
    [TABLES.replace("\n", "\r\n"), TABLES.replace("\n", "  \n"), TABLES.rstrip(), "Our queue\n$ condor_q\n" + TABLES],
    ids=["crlf", "trailing spaces", "no final newline", "title and prompt"],
)
def test_tables_as_users_save_them_read_the_same(saved):
    assert events(FORMAT, saved) == events(FORMAT, TABLES)


def test_chunking_is_invisible():
    assert_chunking_is_invisible(FORMAT, TABLES)


@given(damaged(TABLES))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(FORMAT, *case)


@pytest.mark.parametrize(("size", "mb"), [("0.1", 0.1), ("318.", 318), ("2442", 2442), ("29297.0", 29297), ("?", None)])
def test_size_is_read_in_each_width(size, mb):
    (event,) = events(FORMAT, TITLE + JOBS + row("H").replace("12.5", size))
    assert (event["job.status"], event.get("htcondor.size_mb"), event["job.command"]) == ("held", mb, "sim.sh --fast")
