"""The tables and the JSON of `bjobs`, alone and in one terminal."""

import json
from itertools import permutations

import pytest
from hypothesis import given

from logpipe.parsers.lsf import LISTING
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, every_marker, recognised

HEADER = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"
PLAIN = f"""{HEADER}
41      ada     RUN   grid       ce          2*wn1       sleep 9    Mar  9 08:00
                                             wn2
42      ada     PEND  grid       ce                      a b[3]     Mar  9 08:01
43      ada     EXIT  grid       ce                      never ran  Mar  9 08:02
44      adalovelace RUN grid_long ce.example.org wn1:wn3 a long name Mar 10 08:03 2024
"""
WIDE = f"""{HEADER}  PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME
45  ada  DONE  grid  ce  wn1  echo a; b 03/09-08:00:01 default 001:00:02.50 2048 9 7,8 03/09-08:00:05 03/09-09:00:05
46  ada  PEND  grid  ce     -        x  03/09-08:00:02 default 000:00:00.00 0    0  -  -  -
"""
JOB = {
    "JOBID": "47",
    "JOBINDEX": "2",
    "STAT": "EXIT",
    "EXIT_CODE": "130",
    "EXEC_HOST": "",
    "MAX_MEM": "1.5 Gbytes",
    "EXIT_REASON": "TERM_OWNER: job killed by owner",
    "FINISH_TIME": "Mar  9 08:00 L",
    "RUN_TIME": "34 second(s)",
}
LONG = (
    "Job <48>, User <ada>, Status <PEND>, Queue <grid>, Command <x>\nMon Mar  9 08:00:00: Submitted from host <ce>;\n"
)


def as_json(*jobs, indent=2):
    return json.dumps({"COMMAND": "bjobs", "JOBS": len(jobs), "RECORDS": jobs}, indent=indent) + "\n"


OUTPUTS = (PLAIN, WIDE, as_json(JOB), LONG)


def read(data, *fields, **options):
    assert recognised(data) is LISTING
    return [tuple(map(event.get, fields)) for event in events(LISTING, data, **options)]


def shown(data):
    return [(each["snapshot.dataset"], each["snapshot.rows"]) for each in every_marker(LISTING, data)]


@pytest.mark.parametrize("data", [PLAIN, PLAIN.partition("\n")[2], "Our jobs\n" + PLAIN.replace("\n", " \r\n")])
def test_a_row_may_lack_its_host_and_have_blanks_in_its_name(data):
    assert read(data, "job.id", "job.status", "job.name", "job.exec_hosts", "job.cores", "job.submit_time") == [
        ("41", "running", "sleep 9", ["wn1", "wn2"], 3, "2026-03-09T08:00:00.000Z"),
        ("42[3]", "pending", "a b[3]", None, None, "2026-03-09T08:01:00.000Z"),
        ("43", "failed", "never ran", None, None, "2026-03-09T08:02:00.000Z"),
        ("44", "running", "a long name", ["wn1", "wn3"], 2, "2024-03-10T08:03:00.000Z"),
    ]
    assert shown(data) == [("lsf.job", 4)]


def test_the_wide_view_gives_times_and_usage():
    assert read(WIDE, "job.name", "@timestamp", "job.wall_seconds", "job.cpu_seconds") == [
        ("echo a; b", "2026-03-09T09:00:05.000Z", 3600, 3602.5),
        ("x", "2026-03-09T08:00:02.000Z", None, 0),
    ]


@pytest.mark.parametrize(("unit", "expected"), [(None, (None, 2048)), ("KB", (2**21, None)), ("MB", (2**31, None))])
def test_memory_without_a_unit_is_not_converted(unit, expected):
    assert read(WIDE, "job.memory_max_bytes", "lsf.memory_without_unit", memory_unit=unit)[0] == expected


def test_pending_reasons_follow_their_row():
    data = "JOBID USER STAT QUEUE FROM_HOST JOB_NAME SUBMIT_TIME\n7 ada PEND grid ce x Mar 9 08:00\n"
    data += " Not enough slots: 2 hosts;\n Closed by the administrator: 1 host;\n"
    assert read(data, "job.pending_reason") == [("Not enough slots: 2 hosts; Closed by the administrator: 1 host",)]


@pytest.mark.parametrize(
    "data",
    [
        "STAT JOBID MAX_MEM PEND_REASON\nPEND 7 9 Mbytes No slots;\n",
        "JOBID;JOB_NAME;STAT;MAX_MEM;PEND_REASON\n7;a b;PEND;9 Mbytes;No slots;\n",
        "JOBID JOB_NAME STAT  MAX_MEM  PEND_REASON\n7     a b      PEND  9 Mbytes No slots;\n",
    ],
)
def test_chosen_columns_are_read_by_the_header(data):
    assert read(data, "job.id", "job.memory_max_bytes", "job.pending_reason") == [("7", 9 * 2**20, "No slots")]


@pytest.mark.parametrize("indent", [2, None])
def test_json_gives_one_event_for_each_job(indent):
    forecast = {"JOBID": "9", "STAT": "RUN", "FINISH_TIME": "Mar 11 08:00 L"}
    fields = ("job.id", "job.status", "job.exit_code", "job.memory_max_bytes", "job.end_time")
    assert read(as_json(JOB, forecast, indent=indent), *fields) == [
        ("47[2]", "removed", 130, 3 * 2**29, "2026-03-09T08:00:00.000Z"),
        ("9", "running", None, None, None),
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (as_json(), ("lsf.job", 0)),
        (as_json(JOB)[:-6], ("lsf.job", 2)),
        (as_json({"JOBID": "7"}), ("lsf.job.partial", 1)),
        ("JOBID QUEUE\n7 grid\n", ("lsf.job.partial", 1)),
        (f"{HEADER}\n41 ada RUN gr\n", ("lsf.job", 1)),
    ],
)
def test_a_listing_that_lacks_rows_or_statuses_says_so(data, expected):
    assert shown(data) == [expected]


def test_cron_may_meet_an_empty_queue_or_a_failure_between_tables():
    answers = (PLAIN, "No unfinished job found\n", "LSF is down. Please wait ...\n", WIDE)
    data = "".join(f"2026-03-10 09:0{minute}:00\n{answer}" for minute, answer in enumerate(answers))
    assert shown(data) == [("lsf.job", 4), ("lsf.job", 0), ("lsf.job.failed", 0), ("lsf.job", 2)]


@pytest.mark.parametrize("pair", list(permutations(range(len(OUTPUTS)), 2)))
def test_each_command_in_a_terminal_reads_as_it_does_alone(pair):
    alone = [f"[ada@ce ~]$ bjobs\n{OUTPUTS[each]}" for each in pair]
    assert events(LISTING, "".join(alone)) == [event for each in alone for event in events(LISTING, each)]
    assert shown("".join(alone)) == [marker for each in alone for marker in shown(each)]


@pytest.mark.parametrize(("between", "status", "count"), [("", "PEND", 1), ("", "RUN", 2), ("1773133200\n", "PEND", 2)])
def test_a_row_does_not_repeat_the_long_record_above_it(between, status, count):
    assert read(f"{LONG}{between}JOBID STAT\n48 {status}\n", "job.id") == [("48",)] * count


@pytest.mark.parametrize("indent", ["", " ", "  ", "    "])
def test_a_long_records_sections_may_be_indented(indent):
    data = f"{LONG}{indent}PENDING REASONS:\n{indent}No slots;\n{indent}SCHEDULING PARAMETERS:\n"
    assert read(data, "job.pending_reason") == [("No slots",)]


def test_chunking_is_invisible():
    assert_chunking_is_invisible(LISTING, "2026-03-10 09:00:00\n".join(OUTPUTS) + as_json(JOB, indent=None))


@given(damaged("$ bjobs\n".join(OUTPUTS)))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(LISTING, *case)
