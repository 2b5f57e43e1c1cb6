"""The views of `condor_q` and `condor_history` beside `-nobatch`, `-hold` and whole ads, alone and in one terminal."""

from itertools import permutations

import pytest
from hypothesis import given

from logpipe.parsers.htcondor.listings import AUTOFORMAT, LONG_FORMAT, TABLE_FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, every_marker, recognised

TITLE = "\n-- Schedd: ap.example.org : <192.0.2.1:9618?... @ 03/10/26 09:30:00\n"
TOTALS = "\nTotal for query: 5 jobs; 0 completed, 0 removed, 1 idle, 0 running, 4 held, 0 suspended\n"
REASON = "Error from slot1@wn4: the disk is full"
JOBS = " ID OWNER SUBMITTED RUN_TIME ST PRI SIZE CMD\n 6.0 jo 3/9 08:00 0+00:00:09 R 0 1.0 a.sh\n"
BATCHES = """OWNER BATCH_NAME      SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS
jo    CMD: a b.sh    3/9  08:00      2      _      1      3      6 7.0-3
al    flow.dag+8     3/9  08:10      _      _      _      1      _ 9.0 ... 12.0
"""
GRID = """ ID      OWNER          STATUS     GRID->MANAGER    HOST       GRID_JOB_ID
   7.0   jo             HELD       condor->ce1.example.org:961 25.0
   7.1   jo             IDLE       arc->[?] ce2.example.org    Xk3
   7.2   jo                        condor->a-long-name.example [?????]
"""
HISTORY = """ ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD
4.0     jo              3/9  08:00   0+00:15:41 C   3/9  08:16 /bin/sim 3/4 1
4.1     jo              3/9  08:00              X              /bin/sim
4.2     jo              3/9  08:00   0+00:00:00 X         ???  /bin/sim
"""
ANALYSIS = f"""The Requirements expression for job 7.000 is

    RequestMemory = 100
007.000:  Run analysis summary ignoring user priority.  Of 2 machines,
      2 are rejected by your job's requirements

007.000:  Job is held.

Hold reason: {REASON}
Last successful match: Tue Mar 10 08:42:39 2026
---
008.012:  Request is being serviced
"""
CHOSEN = f""" ID      JobStatus GridResource     HoldReason
   7.0   5         condor ce1 ce1:9 {REASON}
   7.1   2         undefined        undefined
"""
PIPELINE_SAMPLES = {"chosen.txt": CHOSEN}
AD = 'Args = "x"\nClusterId = 3\nJobStatus = 1\nProcId = 0\n\n'
OUTPUTS = {
    "condor_q -nobatch": TITLE + JOBS,
    "condor_q": TITLE + BATCHES + TOTALS,
    "condor_history": HISTORY,
    "condor_q -l": AD,
    "condor_q -json": '[\n{\n  "ClusterId": 2,\n  "JobStatus": 1,\n  "ProcId": 0\n}\n]\n',
    "condor_q -af:j HoldReason": f"1.0 {REASON}\n",
    "condor_q -analyze": ANALYSIS,
    "condor_q -af:jh JobStatus GridResource HoldReason": CHOSEN,
}


def terminal(*commands):
    return "".join(f"[jo@ap ~]$ {command}\n{OUTPUTS[command]}" for command in commands)


def read(data, *fields, **options):
    return [tuple(map(event.get, fields)) for event in events(recognised(data), data, **options)]


def shown(data):
    return [(each["snapshot.dataset"], each["snapshot.rows"]) for each in every_marker(recognised(data), data)]


@pytest.mark.parametrize("totals", [TOTALS, ""])
def test_the_batch_view_gives_counts_and_no_jobs(totals):
    data = TITLE + BATCHES + totals
    fields = ("job.name", "job.status", "job.id", *(f"htcondor.batch.{each}" for each in ("held", "total", "job_ids")))
    assert read(data, *fields) == [
        ("CMD: a b.sh", None, None, 3, 6, "7.0-3"),
        ("flow.dag+8", None, None, 1, None, "9.0 ... 12.0"),
    ]
    (marker,) = every_marker(TABLE_FORMAT, data)
    assert (marker["snapshot.dataset"], marker["snapshot.held"]) == ("htcondor.queue.totals", 4)


def test_a_dags_node_has_the_owner_of_its_dag():
    data = JOBS.replace("OWNER", "OWNER/NODENAME") + " 7.0    |-B_1  3/9 08:01 0+00:00:00 H 0 0.0 b.sh\n"
    assert read(data, "user.name", "htcondor.dag_node") == [("jo", None), ("jo", "B_1")]
    assert shown(data) == [("htcondor.queue", 2)]


def test_the_grid_view_gives_only_whole_host_names_and_holds():
    assert read(GRID, "ce.host", "htcondor.grid_status", "job.status") == [
        ("ce1.example.org", "HELD", "held"),
        ("ce2.example.org", "IDLE", None),
        (None, None, None),
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (" ID OWNER SUBMITTED RUN_TIME HOST(S)\n 7.0 jo 3/9 08:00 0+00:00:01 slot1@wn\n", {"job.exec_hosts": ["wn"]}),
        (" ID OWNER UNIVERSE CPUS MEMORY STARTS LAST_HOST\n 7.0 jo Vanilla 8 100 2 wn\n", {"htcondor.starts": 2}),
        (" ID OWNER SUBMITTED COLOUR\n 7.0 jo 3/9 08:00 dark red\n", {"user.name": "jo"}),
        (GRID, {"job.id": "7.0"}),
        (ANALYSIS, {"job.id": "7.0"}),
    ],
)
def test_a_view_of_some_jobs_or_without_statuses_is_partial(data, expected):
    assert events(TABLE_FORMAT, TITLE + data)[0].items() >= (expected | {"snapshot.view": "partial"}).items()
    for text in (data, data.splitlines(True)[0]):
        assert [dataset for dataset, _ in shown(TITLE + text)] == ["htcondor.queue.partial"]


def test_columns_may_come_in_any_order():
    data = " ID ST SUBMITTED CPU_TIME OWNER CMD\n 7.0 H 3/9 08:00 0+00:01:01 jo a b\n"
    assert read(data, "job.status", "job.cpu_seconds", "user.name", "job.command") == [("held", 61, "jo", "a b")]


def test_the_history_is_no_snapshot():
    assert read(HISTORY, "job.status", "job.end_time", "job.wall_seconds", "job.command", "snapshot.time") == [
        ("completed", "2026-03-09T08:16:00.000Z", 941, "/bin/sim 3/4 1", None),
        ("removed", None, None, "/bin/sim", None),
        ("removed", None, 0, "/bin/sim", None),
    ]
    assert shown("2026-03-10 09:00:00\n" + HISTORY) == []


def test_an_analysis_gives_its_verdicts():
    data = TITLE + ANALYSIS
    assert read(data, "job.id", "job.status", "hold.reason") == [
        ("7.0", None, None),
        ("7.0", "held", REASON),
        ("8.12", "running", None),
    ]
    assert read(data, "message")[0][0].endswith("Of 2 machines, 2 are rejected by your job's requirements")


@pytest.mark.parametrize(
    "data",
    [
        CHOSEN,
        f"ClusterId, ProcId, HoldReason\n7        , 0     , {REASON}\n",
        f"$ condor_q -af:j GridResource HoldReason JobStatus\n7.0 arc ce1 {REASON} 5\n",
        f"$ condor_q -const 'a > 1 | b' -af clusterid procid holdreason -allusers\n7 0 {REASON}\n",
        f"$ condor_q -af:jh holdreason\n ID  holdreason\n 7.0 {REASON}\n",
        f"$ condor_q -af:jt Args HoldReason\n7.0\ta b\t{REASON}\n",
        f'$ condor_q -af:jr HoldReason\n7.0 "{REASON}"\n',
        f"$ condor_q -af:jl HoldReason\nID = 7.0 HoldReason = {REASON}\n",
        f"7.0 {REASON}\n7.1 undefined\n",
        f"$ cat held\n7.0 {REASON}\n",
        f"ce% condor_ce_q -af ClusterId ProcId HoldReason\n7 0 {REASON}\n",
    ],
)
def test_chosen_attributes_are_read_by_the_header_or_the_command(data):
    assert read(data, "job.id", "job.status", "hold.reason")[0] == ("7.0", "held", REASON)


@pytest.mark.parametrize(
    "options", [{"columns": ("Owner", "JobStatus")}, {"request": "ap: condor_q -af Owner JobStatus"}]
)
def test_the_input_can_name_the_attributes(options):
    (event,) = events(LONG_FORMAT, "jo 2\n", **options)
    assert (event["user.name"], event["job.status"]) == ("jo", "running")


@pytest.mark.parametrize("prompt", ["$ condor_q -af HoldReason | sort | uniq -c | sort -n\n", ""])
def test_a_counted_reason_stands_for_that_many_jobs(prompt):
    data = f"{prompt}      3 {REASON}\n      1 undefined\n"
    assert read(data, "hold.reason") == [(REASON,)] * 3 + [(None,)]
    assert shown(data) == [("htcondor.classad.holds", 4)]


@pytest.mark.parametrize(
    ("command", "row", "ending"),
    [
        ("-af:j JobStatus", "7.0 1", ""),
        ("-af:j Owner", "7.0 jo", ".partial"),
        ("7 -af:j JobStatus", "7.0 1", ".partial"),
        ("-af:j JobStatus | head -1", "7.0 1", ".partial"),
    ],
)
def test_chosen_attributes_show_the_queue_only_with_every_status(command, row, ending):
    assert shown(f"$ condor_q {command}\n{row}\n") == [(f"htcondor.classad{ending}", 1)]


@pytest.mark.parametrize(
    "data",
    [
        "$ condor_q -af Args HoldReason\nan argument or two and a reason\n",
        "$ condor_q -af HoldReason | uniq -c\n999999999 too many\n",
        "$ condor_q -af:n Owner HoldReason\njo\n",
    ],
)
def test_values_that_cannot_be_told_apart_are_not_guessed(data):
    assert (read(data, "event.dataset"), shown(data)) == ([("logpipe.unparsed",)], [])


@pytest.mark.parametrize(
    "data", ["#!/bin/sh\n# condor_q -af Owner\necho\n", "$ condor_q -af Owner | wc -l\n7\n", "the JobStatus is odd\n"]
)
def test_other_text_is_not_taken_for_chosen_attributes(data):
    assert recognised(data) is not AUTOFORMAT


@pytest.mark.parametrize("commands", list(permutations(OUTPUTS, 2)), ids=" then ".join)
def test_each_command_in_a_terminal_reads_as_it_does_alone(commands):
    alone = [terminal(command) for command in commands]
    data = terminal(*commands)
    assert events(recognised(data), data) == [event for each in alone for event in events(TABLE_FORMAT, each)]
    assert shown(data) == [marker for each in alone for marker in shown(each)]


def test_a_date_line_dates_every_command_below_it():
    data = "2026-03-10 09:30:00\n" + JOBS + AD + GRID
    assert set(read(data, "snapshot.time")) == {("2026-03-10T09:30:00.000Z",)}
    assert shown(data) == [("htcondor.queue", 1), ("htcondor.classad", 1), ("htcondor.queue.partial", 3)]


def test_chunking_is_invisible():
    assert_chunking_is_invisible(TABLE_FORMAT, terminal(*OUTPUTS))


@given(damaged(terminal(*OUTPUTS)))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(TABLE_FORMAT, *case)


def test_the_later_of_two_values_holds_in_an_ad_that_names_one_job():
    data = "ClusterId = 7\nNumJobStarts = 0\nJobStatus = 1\nProcId = 0\nNumJobStarts = 2\nJobStatus = 2\n"
    assert read(data, "job.id", "job.status", "htcondor.starts") == [("7.0", "running", 2)]
    assert len(read('ClusterId = 7\nHoldReason = "a"\n' * 2, "job.id")) == 2


def test_an_ad_gives_its_memory_its_group_and_the_attributes_that_were_asked_for():
    data = AD[:-1] + 'AccountingGroup = "g.jo"\nMemoryUsage = 3\nRequestMemory = 2048\nProject = "a b"\nFast = TRUE\n'
    fields = ("job.memory_max_bytes", "job.memory_requested_bytes", "htcondor.accounting_group", "htcondor.attributes")
    assert read(data, *fields, attributes=("project", "Fast", "Absent")) == [
        (3 * 2**20, 2**31, "g.jo", ["project=a b", "Fast=true"])
    ]


@pytest.mark.parametrize(("usage", "used"), [("54", 54 * 2**20), ("  ", None)])
def test_an_event_log_gives_the_memory_that_was_used_and_asked_for(usage, used):
    data = f"005 (7.0.0) 2026-03-10 09:00:00 Job terminated.\n\t   Memory (MB)  :  {usage}  1024  1280 \n...\n"
    assert read(data, "job.memory_max_bytes", "job.memory_requested_bytes") == [(used, 2**30)]


@pytest.mark.parametrize(("job", "clock", "reason"), [(7, "00:00", REASON), (8, "00:00", None), (7, "05:00", None)])
def test_a_hold_without_a_reason_takes_that_of_the_jobs_shadow_exception(job, clock, reason):
    data = f"007 (7.0.0) 2026-03-10 09:00:00 Shadow exception!\n\t{REASON}\n\t0  -  Run Bytes Sent By Job\n...\n"
    data += f"012 ({job}.0.0) 2026-03-10 09:{clock} Job was held.\n\tReason unspecified\n\tCode 0 Subcode 0\n...\n"
    assert read(data, "hold.reason") == [(None,), (reason,)]
    assert_chunking_is_invisible(recognised(data), data)
