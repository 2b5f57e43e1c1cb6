import pytest
from hypothesis import given

from logpipe.parsers.registry import FORMATS
from logpipe.parsers.slurm.layout import check_columns
from logpipe.parsers.slurm.spaced import MAX_WORDS
from logpipe.parsers.slurm.values import MAX_NODES
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, markers, recognised, records

QUEUE = FORMATS["slurm.queue"]
AT_MTIME = "2026-06-15T12:00:00.000Z"
DEFAULT = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n"


def read(text, **options):
    return events(recognised(text), text, **options)


def row(options=None, **cells):
    (event,) = read("|".join(cells) + "\n" + "|".join(cells.values()) + "\n", **options or {})
    return event


def queued(**cells):
    return row(**{"JOBID": "1", "STATE": "PENDING", **cells})


def accounted(options=None, **cells):
    return row(options, **{"JobID": "1", "State": "COMPLETED", **cells})


def picked(event, *names):
    return tuple(event.get(name) for name in names)


def snapshots(text, form=QUEUE, **options):
    return [
        picked(marker, "snapshot.time", "slurm.cluster", "snapshot.rows") for marker in markers(form, text, **options)
    ]


@pytest.mark.parametrize(
    ("job_id", "array"),
    [
        ("41", (None, None, None, None)),
        ("41+1", (None, None, None, None)),
        ("41_0", ("41", 0, None, None)),
        ("41_[4-10]", ("41", None, 7, None)),
        ("41_[1-3,9%2]", ("41", None, 4, 2)),
        ("41_[5-40:5]", ("41", None, 8, None)),
        ("41_[0-999999999]", ("41", None, 10**9, None)),
        ("41_[100-900%", ("41", None, None, None)),
        ("41_[1,3,5,...]", ("41", None, None, None)),
    ],
)
def test_an_id_tells_its_array(job_id, array):
    names = [f"slurm.array.{name}" for name in ("job_id", "task_id", "task_count", "max_running")]
    assert picked(queued(JOBID=job_id), "job.id", *names) == (job_id, *array)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("a[09-10],b7", ["a09", "a10", "b7"]),
        ("r[1-2]n[8,10]x", ["r1n8x", "r1n10x", "r2n8x", "r2n10x"]),
        (f"n[1-{MAX_NODES}]", [f"n{number}" for number in range(1, MAX_NODES + 1)]),
        *((text, None) for text in (f"n[1-{MAX_NODES}],m", "n[0-999999999]", "n" + "[0-9]" * 40, "n[1-1]" * 5000)),
        *((text, None) for text in ("n[1-4", "n[1-4],+", "n[4-1]", "n[1,]", "n]1[", "n1,n2...", "(null)")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_node_lists_expand_if_they_are_whole_and_within_the_limit(text, hosts):
    assert queued(STATE="RUNNING", NODELIST=text).get("job.exec_hosts") == hosts


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("41:36", 2496), ("1:02:03", 3723), ("2-00:00:01", 172801), ("01:01.250", 61.25)]
    + [(text, None) for text in ("UNLIMITED", "Partition_Limit", "INVALID", "100-05:00+", "٣:٣٣")],
)
def test_durations(text, seconds):
    assert accounted(TotalCPU=text).get("job.cpu_seconds") == seconds


@pytest.mark.parametrize("separator", ["|", "  "])
@pytest.mark.parametrize(
    "end", ["2026-03-10T10:00:00+0100", "2026-03-10T04:00:00-05:00", "2026-03-10 10:00:00 +0100", "1773133200"]
)
def test_a_time_may_state_its_offset(end, separator):
    text = f"JobID|State|End|User\n1|COMPLETED|{end}|jo\n".replace("|", separator)
    (event,) = events(FORMATS["slurm.acct"], text, zone="Asia/Tokyo")
    assert picked(event, "@timestamp", "job.end_time") == ("2026-03-10T09:00:00.000Z",) * 2


@pytest.mark.parametrize(
    ("printed", "reason", "meaning"),
    [
        ("PD", "JobHeldAdmin", ("PENDING", "held", "JobHeldAdmin", "JobHeldAdmin")),
        ("PD", "env failed requeued held", ("PENDING", "held", None, "env failed requeued held")),
        ("PD", "Resources,Priority", ("PENDING", "pending", "Resources", None)),
        ("PD", "Nodes are DOWN, DRAINED", ("PENDING", "pending", None, None)),
        ("PD", "None", ("PENDING", "pending", None, None)),
        ("SE", "JobHeldUser", ("SPECIAL_EXIT", "held", "JobHeldUser", "JobHeldUser")),
        ("ST", "None", ("STOPPED", "suspended", None, None)),
        ("OO", "OutOfMemory", ("OUT_OF_MEMORY", "failed", None, None)),
        ("COMPLETE", "None", ("COMPLETED", "completed", None, None)),
        ("COMPLET", "None", ("COMPLET", "unknown", None, None)),
        ("REQUEUED", "BeginTime", ("REQUEUED", "pending", "BeginTime", None)),
    ],
)
def test_states_and_reasons(printed, reason, meaning):
    event = queued(STATE=printed, REASON=reason)
    assert picked(event, "slurm.state", "job.status", "slurm.reason_code", "hold.reason") == meaning


@pytest.mark.parametrize(
    ("state", "kept"),
    [("PD", {"slurm.expected_start_time"}), ("R", {"job.start_time"}), ("CD", {"job.start_time", "job.end_time"})],
)
def test_a_forecast_is_not_stored_as_a_fact(state, kept):
    event = queued(STATE=state, START_TIME="2026-03-10T08:00", END_TIME="2026-03-10T09:00:00")
    assert {name for name in event if name.endswith("_time")} == kept


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        (DEFAULT, "7 p my BIG R run jo R 10-21:56:46 1 n1", ("my BIG R run", None, ["n1"])),
        (DEFAULT, "7 p x jo PD 0:00 1 (Not permitted (a allows b))", ("x", "Not permitted (a allows b)", None)),
        (DEFAULT, "7 p x jo PD 0:00 1 (ReqNodeNotAvail,  Reser", ("x", "ReqNodeNotAvail,  Reser", None)),
        (DEFAULT, "7 p x jo CG 0:00 1", ("x", None, None)),
        ("JOBID NAME ST NODELIST(REASON) COMMENT", "7 x PD (Priority) see (this)", ("x", "Priority", None)),
        ("JOBID NAME STATE REASON", "7 plan B PENDING Priority", ("plan B", "Priority", None)),
        ("JOBID ST NODELIST NAME", "7 PD  my run", ("my run", None, None)),
        ("JOBID  ST  NODELIST  REASON", "7777777 PD Nodes are DOWN", (None, "Nodes are DOWN", None)),
        ("JOBID NAME ST START_TIME NODES NODELIST", "7 a b R 4 Sep 11:18 1 n1", ("a b", None, ["n1"])),
        ("JOBID   NAME      EXEC_HOST ST", "7       a b       n1        R", ("a b", None, None)),
        ("JOBID   NAME      USER    ST", "7       a long nam" + "jo      R", ("a long nam", None, None)),
        ("JOBID\tNAME\tST\tNODELIST", "7\ta b\tPD\t", ("a b", None, None)),
        ("JOBID,NAME,ST,NODES,REASON", "7,x,PD,1,Busy, later", ("x", "Busy, later", None)),
        ("JOBID|NAME|ST|FEATURES|NODES", "7|x|R|amd|intel|1", ("x", None, None)),
        ("NAME JOBID ST", "run 2 7 R", ("run 2", None, None)),
    ],
)
def test_cells_with_spaces_blanks_or_the_delimiter_stay_in_their_columns(header, line, expected):
    (event,) = read(f"{header.strip()}\n{line}\n")
    assert picked(event, "job.name", "job.pending_reason", "job.exec_hosts") == expected


def test_cut_names_in_a_header_are_completed_and_the_first_of_a_name_wins():
    (event,) = read("JOBID|PARTI|TIME_LIMI|TIME_L|MIN_MEM|GRES|NODE|JOBID\n1|p|1:00|2:00|2G|gpu:1|2K|9\n")
    names = ("job.id", "job.queue", "job.wall_limit_seconds", "slurm.time_left_seconds", "slurm.min_memory_bytes")
    assert picked(event, *names, "slurm.tres_per_node", "job.nodes") == ("1", "p", 60, None, 2**31, "gpu:1", 2048)


CLUSTERS = f"""\
Tue Mar 10 08:00:01 2026
CLUSTER: east
{DEFAULT}7 p x jo R 0:01 1 n1

CLUSTER: west
{DEFAULT}2026-03-10T09:00:00Z
slurm_load_jobs error: Socket timed out on send/recv operation
2026-03-10T10:00:00Z
JOBID|ST
7|R
8|PD
Account|LevelFS
lab|0.5
"""


def test_each_header_is_a_snapshot_of_its_cluster_at_the_last_date():
    assert snapshots(CLUSTERS) == [
        ("2026-03-10T08:00:01.000Z", "east", 1),
        ("2026-03-10T08:00:01.000Z", "west", 0),
        ("2026-03-10T10:00:00.000Z", None, 2),
        ("2026-03-10T10:00:00.000Z", None, 1),
    ]
    assert [event["event.dataset"] for event in read(CLUSTERS)] == ["slurm.queue"] * 3 + ["slurm.share"]
    assert_chunking_is_invisible(QUEUE, CLUSTERS)


def test_the_order_of_date_lines_settles_the_repeated_hour():
    text = "".join(f"Sun Oct 25 02:{minute}:00 2026\n{DEFAULT}" for minute in (50, 10, 30))
    assert [time[11:16] for time, _, _ in snapshots(text, zone="Europe/Rome")] == ["00:50", "01:10", "01:30"]


def test_a_listing_with_no_stamp_takes_its_commands_start_before_the_mtime():
    times = ("@timestamp", "snapshot.time", "event.time_source")
    assert picked(read("JOBID|ST\n1|R\n")[0], *times) == (AT_MTIME, AT_MTIME, "mtime")
    started = "2026-03-10T00:00:00.000Z"
    assert picked(read("JOBID|ST\n1|R\n", started_ms=1773100800000)[0], *times) == (started, started, "command")
    assert read(CLUSTERS, started_ms=1773100800000)[0]["event.time_source"] == "snapshot"


@pytest.mark.parametrize("line", ["7 p x", "7 p " + "x " * MAX_WORDS + "jo R 0:01 1 n1"], ids=["torn", "wordy"])
def test_an_unreadable_row_is_kept_and_is_no_empty_queue(line):
    assert [picked(event, "event.dataset", "message") for event in read(DEFAULT + line)] == [("logpipe.unparsed", line)]
    assert snapshots(DEFAULT + line) == []


def test_a_row_that_changes_has_another_key():
    first, second = (records(QUEUE, f"JOBID|ST\n1|{state}\n")[0] for state in ("PD", "CG"))
    assert (first.offset, first.time_ms) == (second.offset, second.time_ms)
    assert first.key != second.key


def ruled(widths, *rows):
    header, *body = (" ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True)) for cells in rows)
    return "\n".join([header, " ".join("-" * width for width in widths), *body]) + "\n"


def test_a_wide_number_pushes_the_rest_of_a_ruled_row():
    header = ("Account", "User", "Raw Usage", "FairShare", "Level FS")
    (event,) = read(ruled((10, 6, 11, 10, 10), header, (" lab".ljust(10), "", "1234567890123", "", "1.4622e+06")))
    names = [f"slurm.share.{name}" for name in ("depth", "raw_usage", "fair_share", "level_fs", "over_served")]
    assert picked(event, *names) == (1, 1234567890123, None, 1462200.0, False)


@pytest.mark.parametrize("name", ["    größe", "      größe"], ids=["by bytes", "by characters"])
def test_a_ruled_row_may_be_padded_by_bytes_or_characters(name):
    text = f"JobID     JobName  State\n----- ----------- ------\n1     {name} FAILED\n"
    assert picked(read(text)[0], "job.name", "slurm.state") == ("größe", "FAILED")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"JobID": "1_2.ba+"}, ("step_record", "1_2", "batch")),
        ({"JobID": "1+0.in+"}, ("step_record", "1+0", "interactive")),
        ({"JobID": "12345678_10.+"}, ("step_record", "12345678_10", None)),
        ({"JobID": "12345678_10+"}, ("job_record", "12345678_10+", None)),
        ({"JobID": "12345678_10+", "JobIDRaw": "12345690.ex+"}, ("step_record", "12345678_10+", "extern")),
        ({"JobID": "1_[1,3,...]"}, ("job_record", "1_[1,3,...]", None)),
    ],
)
def test_a_step_is_parted_from_its_job(cells, expected):
    assert picked(accounted(**cells), "event.action", "job.id", "slurm.step") == expected


@pytest.mark.parametrize(
    ("state", "code", "expected"),
    [
        ("FAILED", "-2:0", (-2, None, None)),
        ("OUT_OF_ME+", "0:125", (None, None, None)),
        ("RUNNING", "0:0", (None, None, None)),
        ("CANCELLED by 0", "0:15", (None, 15, 0)),
        ("CANCELLED by 12+", "0:0", (0, None, None)),
    ],
)
def test_exit_codes(state, code, expected):
    event = accounted(State=state, ExitCode=code)
    assert picked(event, "job.exit_code", "job.signal", "slurm.cancelled_by_uid") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1.50Gc", (3 * 2**29, "cpu", None)), ("0n", (None, None, None)), ("100", (100 * 2**20, None, 100))],
)
def test_memory(text, expected):
    event = accounted(ReqMem=text, MaxRSS=text)
    assert picked(event, "slurm.req_mem_bytes", "slurm.req_mem_per", "job.memory_max_bytes") == expected


def test_raw_columns_and_tres_stand_in_for_the_usual_ones():
    event = accounted(ElapsedRaw="90", TimelimitR="2", CPUTimeRAW="360", AllocTRES="billing=9,cpu=4,node=2")
    names = ("job.wall_seconds", "job.wall_limit_seconds", "slurm.cpu_allocated_seconds", "job.cores", "job.nodes")
    assert picked(event, *names) == (90, 120, 360, 4, 2)
    assert "job.cores" not in accounted(AllocTRES="cpu=12+")


def test_sacct_rows_are_history_only_if_they_have_a_time_column():
    times = ("@timestamp", "snapshot.time", "event.time_source")
    timed = accounted(Submit="2026-03-10T01:00:00", Start="2026-03-10T02:00:00", End="Unknown")
    assert picked(timed, *times) == ("2026-03-10T02:00:00.000Z", None, "record")
    assert picked(accounted(End="2026-02-30T00:00:00"), *times) == (AT_MTIME, None, "mtime")
    assert picked(accounted(), *times) == (AT_MTIME, AT_MTIME, "mtime")
    assert snapshots("JobID|End\n", FORMATS["slurm.acct"]) == []
    assert snapshots("JobID|State\n", FORMATS["slurm.acct"]) == [(AT_MTIME, None, 0)]


def test_elapsed_time_settles_the_repeated_hour():
    cells = {"Start": "2026-10-25T02:50:00", "End": "2026-10-25T02:10:00", "Elapsed": "00:20:00"}
    event = accounted({"zone": "Europe/Rome"}, **cells)
    assert picked(event, "job.start_time", "@timestamp") == ("2026-10-25T00:50:00.000Z", "2026-10-25T01:10:00.000Z")


def test_an_accounts_parent_is_in_its_own_table():
    found = read("Account|User|LevelFS\na||1\n a|jo|1\n  b||1\nAccount|LevelFS\n c|1\n")
    assert [event.get("slurm.share.parent_account") for event in found] == [None, None, "a", None]


COLUMNS = ("jobid", "Name", "STATE", "reason")
UNHEADED = """\
2026-03-10T08:00:00Z
1|a|PENDING|Priority
2026-03-10T09:00:00Z
2026-03-10T10:00:00Z
squeue: error: Unable to contact slurm controller
2026-03-10T11:00:00Z
CLUSTER: east
1 a RUNNING None
"""


@pytest.mark.parametrize("delimiter", ["|", "^|^", ";", ",", "\t", "@@", " ", "   "])
@pytest.mark.parametrize("end", ["", "last"])
def test_named_columns_may_be_parted_by_any_delimiter(delimiter, end):
    line = delimiter.join(["1_[1,5]" if delimiter != "," else "1", "a b", "PENDING", "Priority"])
    (event,) = events(QUEUE, line + (delimiter if end else ""), columns=COLUMNS)
    assert picked(event, "job.name", "job.pending_reason") == ("a b", "Priority")


def test_with_named_columns_silence_is_an_empty_queue_and_an_error_is_not():
    assert [(time[11:13], *rest) for time, *rest in snapshots(UNHEADED, columns=COLUMNS)] == [
        ("08", None, 1),
        ("09", None, 0),
        ("11", "east", 1),
    ]
    assert snapshots("", columns=COLUMNS) == [(AT_MTIME, None, 0)]
    for failure in ("slurm_load_jobs error: Timed out", "sh: 1: squeue: not found", "Killed"):
        assert snapshots(failure, columns=COLUMNS) == []
    assert_chunking_is_invisible(QUEUE, UNHEADED, columns=COLUMNS)


def test_a_header_wins_over_named_columns():
    assert snapshots("2026-03-10T08:00:00Z\nJOBID|ST\n1|R\n", columns=COLUMNS) == [
        ("2026-03-10T08:00:00.000Z", None, 1)
    ]


def test_columns_in_the_wrong_order_are_reported():
    (event,) = events(QUEUE, "1|PENDING|0:00\n", columns=("JOBID", "TIME", "STATE"))
    assert "does not fit the columns JOBID,TIME,STATE" in event["error.message"]


@pytest.mark.parametrize("text", ["1 p x jo R 0:01 1 n1\n", "jo RUNNING\n"])
def test_a_forced_format_with_no_header_says_what_is_missing(text):
    (event,) = events(QUEUE, text)
    assert "has no header" in event["error.message"]


@pytest.mark.parametrize(
    ("dataset", "columns", "problem"),
    [
        ("slurm.queue", "jobid,EXEC_HOST,TIME_LIMI,NODELIST (REASON)", None),
        ("slurm.acct", "JobIDRaw,MaxRSSNode,ReqCPUS", None),
        ("slurm.share", "account,Level FS", None),
        ("lsf.job", "JOBID", "columns need one of the formats slurm.acct, slurm.queue, slurm.share"),
        ("slurm.queue", "JOBID,,ST", "a column has no name"),
        ("slurm.queue", "%i,%T", "'%I' is not a column name: give the names that the header would have"),
        ("slurm.queue", "JOBID,PARTITON", "slurm.queue has no column 'PARTITON'; did you mean PARTITION?"),
        ("slurm.acct", "State", "the columns of slurm.acct must include JOBID or JOBIDRAW"),
    ],
)
def test_column_names_are_checked(dataset, columns, problem):
    assert check_columns(dataset, columns.split(",")) == problem


@pytest.mark.parametrize(
    "text",
    [
        "JOBID PARTITION PRIORITY SITE AGE FAIRSHARE\n7 p 100 0 1 99\n",
        "jobid user state\n",
        "JOBID|JOBNAME|STATE\n7|x|FAILED\n",
        "The JOBID and USER columns\n",
        "| JOBID | USER |\n| --- | --- |\n",
        "#!/bin/sh\nsacct -o JobID,State\n",
        "Some prose.\n" * 20 + DEFAULT,
    ],
)
def test_other_text_is_not_claimed(text):
    assert recognised(text) is None


def test_fifteen_columns_with_no_header_stay_apels():
    line = "5|j|jo|g|2026-03-10T01:00:00|2026-03-10T02:00:00|01:00:00|3600|p|1|1|n1|1K|1K|COMPLETED\n"
    header = (
        "JobID|JobName|User|Group|Start|End|Elapsed|CPUTimeRAW|Partition|NCPUS|NNodes|NodeList|MaxRSS|MaxVMSize|State"
    )
    assert [recognised(text).name for text in (line, f"{header}\n{line}")] == ["apel.batch", "slurm.acct"]


@given(damaged(UNHEADED + CLUSTERS))
def test_damage_never_raises_with_named_columns(case):
    data, cuts = case
    assert_chunking_is_invisible(QUEUE, data, cuts, columns=COLUMNS)
