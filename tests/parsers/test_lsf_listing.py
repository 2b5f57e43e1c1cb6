import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logpipe.parsers.lsf import LISTING
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, markers, recognised, records

SEPARATOR = "-" * 78 + "\n"
SUBMITTED = "Tue Mar 10 09:00:00: Submitted from host <ce.example.org>, CWD <$HOME>;"
STARTED = "Tue Mar 10 09:01:00: Started on <wn1.example.org>, Execution Home </home/ada>;"
SCRIPT = "#!/bin/sh;#BSUB -n 4 # four;cd /data/run 7;./simulate --events 5000 <in.txt >out.txt 2>&1;echo all done"


def wrap(paragraph, indent=21):
    raw = paragraph.encode()
    step = 79 - indent
    return b"\n".join([raw[:79], *(b" " * indent + raw[at : at + step] for at in range(79, len(raw), step))]) + b"\n"


def header(status="RUN", command="./run.sh", job_id="41", name="sim", trailer=""):
    state = f"Status <{status}>, Queue <grid>, " if status else ""
    return f"Job <{job_id}>, Job Name <{name}>, User <ada>, Project <atlas>, {state}Command <{command}>{trailer}"


def listing(*paragraphs, sections="", indent=21):
    return b"\n" + b"".join(wrap(paragraph, indent) for paragraph in paragraphs) + sections.encode()


def job(*paragraphs, sections="", indent=21, **options):
    (event,) = events(LISTING, listing(*paragraphs, sections=sections, indent=indent), **options)
    return event


def history(*texts):
    submitted = "Tue Mar 10 09:00:00: Submitted from host <ce.example.org>, to Queue <grid>, CWD <$HOME>;"
    stamped = (f"Tue Mar 10 10:{minute:02}:00: {text}" for minute, text in enumerate(texts))
    return listing(header(status=None), submitted, *stamped)


def picked(event, *names):
    return tuple(event.get(name) for name in names)


KILLED = listing(
    header("EXIT", SCRIPT, job_id="41[3]", trailer=", Share group charged </ada>"),
    "Tue Mar 10 09:00:00: Submitted from host <ce.example.org>, CWD <$HOME/work>, Output File <sim.out>, 6 Task(s);",
    "Tue Mar 10 09:01:00: [3] started 6 Task(s) on Host(s) <4*wn1.example.org> <wn2.example.org> <wn2.example.org>, "
    "Allocated 8 Slot(s) on Host(s) <4*wn1.example.org> <4*wn2.example.org>;",
    "Tue Mar 10 09:31:00: Exited with exit code 137. The CPU time used is 9120.5 seconds.",
    "Tue Mar 10 09:31:02: Completed <exit>; TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.",
    sections="\n RUNLIMIT                \n 90.0 min of wn1\n\n MEMLIMIT\n      8 G \n"
    "\n MEMORY USAGE:\n MAX MEM: 7.5 Gbytes;  AVG MEM: 3 Gbytes\n"
    "\n SCHEDULING PARAMETERS:\n           r15s   r1m\n loadSched   -     -  \n",
)
RUNNING = listing(header(), SUBMITTED, STARTED)
ACCOUNTED = listing(
    header("DONE"),
    SUBMITTED,
    "Tue Mar 10 09:01:00: Dispatched to <wn1.example.org>;",
    "Tue Mar 10 09:11:00: Completed <done>.",
    sections="\nAccounting information about this job:\n     Share group charged </ada>\n"
    "     CPU_T     WAIT     TURNAROUND   STATUS     HOG_FACTOR    MEM    SWAP\n"
    "    570.25       60            660     done         0.8640   1.5G      2G\n"
    "     CPU_PEAK     CPU_EFFICIENCY\n         1.00     95.04%\n",
)
PREAMBLE = b"Accounting information about jobs that are: \n  - submitted by all users.\n" + SEPARATOR.encode()
SESSION = b"".join(
    [
        b"[ada@ce ~]$ date; bjobs -al\nTue Mar 10 10:00:00 UTC 2026\n",
        KILLED + SEPARATOR.encode() + RUNNING,
        b"Job <9> is not found\n2026-03-10 11:00:00\nNo unfinished job found\n2026-03-10 12:00:00\n",
        PREAMBLE + ACCOUNTED + history("Dispatched to <wn1>;"),
    ]
)


def test_a_finished_job_gives_every_field():
    assert events(LISTING, KILLED) == [
        {
            "@timestamp": "2026-03-10T09:31:02.000Z",
            "event.time_source": "record",
            "event.dataset": "lsf.job",
            "event.action": "job_finished",
            "message": "Job 41[3] failed (EXIT): TERM_MEMLIMIT, exit code 137",
            "snapshot.time": "2026-06-15T12:00:00.000Z",
            "lsf.source": "bjobs",
            "job.id": "41[3]",
            "lsf.base_id": "41",
            "lsf.array_index": 3,
            "job.name": "sim",
            "user.name": "ada",
            "lsf.project": "atlas",
            "job.queue": "grid",
            "job.command": SCRIPT,
            "lsf.status": "EXIT",
            "job.status": "failed",
            "lsf.term_reason": "TERM_MEMLIMIT",
            "job.exit_code": 137,
            "job.submit_host": "ce.example.org",
            "job.exec_hosts": ["wn1.example.org", "wn2.example.org"],
            "job.nodes": 2,
            "job.cores": 6,
            "job.submit_time": "2026-03-10T09:00:00.000Z",
            "job.start_time": "2026-03-10T09:01:00.000Z",
            "job.end_time": "2026-03-10T09:31:00.000Z",
            "job.wall_seconds": 1800,
            "job.cpu_seconds": 9120.5,
            "job.wall_limit_seconds": 5400,
            "job.memory_max_bytes": 15 * 2**29,
        }
    ]


SAVED_FORMS = {
    "as printed": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data.lstrip(),
    "no final newline": lambda data: data.rstrip(b"\n"),
    "a blank added": lambda data: data.replace(b"\n", b" \n"),
    "blanks added and crlf": lambda data: data.replace(b"\n", b"   \r\n"),
    "padded to the terminal's width": lambda data: b"\n".join(line.ljust(132) for line in data.split(b"\n")),
    "blanks stripped": lambda data: b"\n".join(line.rstrip() for line in data.split(b"\n")),
    "copied from a web page": lambda data: data.replace(b"  ", b"\xc2\xa0 "),
    "coloured": lambda data: data.replace(b"Exited", b"\x1b[01;31mExited\x1b[m\x1b[K"),
    "under a title and a prompt": lambda data: b"My jobs\nada@ce:~$ bjobs -l\n" + data + b"ada@ce:~$ ",
}


@pytest.mark.parametrize("saved", SAVED_FORMS.values(), ids=SAVED_FORMS)
@pytest.mark.parametrize("indent", [8, 21, 26, 40])
def test_values_survive_a_cut_at_every_column(saved, indent):
    command = SCRIPT + ";if true;    then  echo größe;fi      # end " + "x" * 80
    for shift in range(1, 80):
        data = saved(listing(header("RUN", command, name="n" * shift), SUBMITTED, STARTED, indent=indent))
        (event,) = events(LISTING, data)
        assert event["job.command"].split() == command.split()
        assert picked(event, "job.name", "job.queue", "job.exec_hosts") == ("n" * shift, "grid", ["wn1.example.org"])


@pytest.mark.parametrize("saved", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_saved_forms_give_the_same_event(saved):
    assert recognised(saved(KILLED).removeprefix(b"\xef\xbb\xbf")) is LISTING
    assert events(LISTING, saved(KILLED)) == events(LISTING, KILLED)


@settings(derandomize=True, deadline=None)
@given(st.text("ab <>;é#", min_size=1, max_size=300), st.sampled_from(["as printed", "crlf", "a blank added"]))
def test_a_command_comes_back_exactly(command, form):
    data = SAVED_FORMS[form](listing(header(command=command), SUBMITTED, STARTED))
    assert events(LISTING, data)[0]["job.command"] == command


def test_a_blank_that_opens_the_only_continuation_is_data():
    command = "x" * (79 - len(header(command="", name="s")) + 59) + " y"
    assert job(header(command=command, name="s"), SUBMITTED)["job.command"] == command


def test_a_line_shortened_by_hand_gets_no_blanks():
    data = listing(header(command="a" * 20 + "SECRET" + "b" * 150), SUBMITTED).replace(b"SECRET", b"")
    assert events(LISTING, data)[0]["job.command"] == "a" * 20 + "b" * 150


def test_unwrapped_output_reads_like_wrapped():
    assert events(LISTING, KILLED.replace(b"\n" + b" " * 21, b"")) == events(LISTING, KILLED)


def test_blanks_lost_at_a_cut_are_not_missed():
    event = job(
        "Job Id <7>,JobName<a b>,User<ada>,Project <p>,Status <DONE>,Queue<q>,Command(Spooled)<c d>,JobGroup </g>",
        "Tue Mar 10 09:00:00: Submitted fromhost <ce>;",
        "Tue Mar 10 09:01:00: Startedon 3Hosts/Processors <a><2*b>;",
        "Tue Mar 10 09:02:00: Donesuccessfully. The CPUtime used is4.0 seconds.",
    )
    assert picked(event, "job.name", "job.command", "job.cores", "job.cpu_seconds") == ("a b", "c d", 3, 4)


@pytest.mark.parametrize("trailer", ["", ", Job Description <a, b>", ", Job Group </g>", ", Esub <e>"])
def test_names_and_commands_cannot_pose_as_other_items(trailer):
    command = "echo >, Status <DONE>, User <eve>, TERM_OWNER Exited with exit code 3"
    event = job(header("RUN", command, name="a>, Queue <x>, Command <y", trailer=trailer), SUBMITTED, STARTED)
    assert picked(event, "job.name", "job.command") == ("a>, Queue <x>, Command <y", command)
    assert picked(event, "user.name", "job.queue", "lsf.status") == ("ada", "grid", "RUN")
    assert picked(event, "job.exit_code", "lsf.term_reason") == (None, None)


def test_other_header_items_are_passed_over():
    event = job(
        "Job <7>, User <ada>, Project <p>, User Group <g>, Mail <a@example.org>, Status <RUN>, Queue <q>, "
        "Interactive pseudo-terminal shell mode, Job Priority <50>, Command <bash>",
        SUBMITTED,
    )
    assert picked(event, "user.name", "job.name", "job.command") == ("ada", None, "bash")


def test_a_long_command_is_cut():
    assert job(header(command="é" * 5000), SUBMITTED)["job.command"] == "é" * 4096


@pytest.mark.parametrize(
    ("statuses", "common"),
    [
        ("PEND PROV WAIT", "pending"),
        ("PSUSP", "held"),
        ("USUSP SSUSP", "suspended"),
        ("UNKWN ZOMBI", "unknown"),
    ],
)
def test_the_status_in_the_header_wins(statuses, common):
    for status in statuses.split():
        event = job(header(status), SUBMITTED, STARTED)
        assert picked(event, "lsf.status", "job.status", "event.action") == (status, common, "job_snapshot")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Starting (Pid 77);", "RUN"),
        ("Running with execution home </home/ada>;", "RUN"),
        ("[2] pending: Job has been requeued;", "PEND"),
        ("Suspended by the user or administrator while pending;", "PSUSP"),
        ("Suspended by the user or administrator;", "USUSP"),
        ("Suspended: Host load exceeded threshold;", "SSUSP"),
        ("Unknown; unable to reach the execution host;", "UNKWN"),
        ("Signal <KILL> requested by user or administrator <ada>;", "RUN"),
    ],
)
def test_history_takes_its_status_from_the_last_line_that_has_one(text, status):
    (event,) = events(LISTING, history("Dispatched to <wn1>;", text))
    assert picked(event, "lsf.source", "lsf.status", "job.queue") == ("bhist", status, "grid")
    assert picked(event, "job.start_time", "@timestamp") == ("2026-03-10T10:00:00.000Z", "2026-03-10T10:01:00.000Z")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Done successfully. The CPU time used is 1.0 seconds;", ("completed", 0, None, None)),
        ("Exited with exit code 130.", ("failed", 130, None, None)),
        ("Exited by signal 9.", ("failed", None, 9, None)),
        ("Exited by LSF signal TERM_RUNLIMIT. The CPU time used is unknown;", ("failed", None, None, "TERM_RUNLIMIT")),
        ("Exited.", ("failed", None, None, None)),
        ("Exited; job has been forced to exit with exit code 2.", ("failed", 2, None, None)),
        ("Completed <exit>; TERM_FORCE_ADMIN: job killed.", ("removed", None, None, "TERM_FORCE_ADMIN")),
    ],
)
def test_each_way_to_end_is_read(text, outcome):
    (event,) = events(LISTING, history("Dispatched to <wn1>;", text, "Post job process done successfully;"))
    assert picked(event, "job.status", "job.exit_code", "job.signal", "lsf.term_reason") == outcome
    assert event["job.wall_seconds"] == 60


def test_a_requeued_job_reports_its_last_run():
    first_run = ("Dispatched to <wn1>;", "Exited with exit code 9.", "Completed <exit>; TERM_REQUEUE_OWNER: requeued;")
    again = ("Pending: Job has been requeued;", "Switched to Queue <long> by user <ada>;", "Dispatched to <wn2>;")
    (event,) = events(LISTING, history(*first_run, *again))
    assert picked(event, "job.status", "job.queue", "job.exec_hosts") == ("running", "long", ["wn2"])
    assert not {"job.end_time", "job.exit_code", "lsf.term_reason", "job.wall_seconds"} & event.keys()


def test_a_job_submitted_on_hold_is_held():
    event = job(header(None), "Tue Mar 10 09:00:00: Submitted from host <ce> on hold to Queue <q>;")
    assert picked(event, "job.status", "job.queue") == ("held", "q")


@pytest.mark.parametrize("asked", ["4 Processors Requested", "4-16 Processors Requested", "4 Task(s)"])
def test_a_job_without_hosts_has_the_cores_that_it_asked_for(asked):
    event = job(header("PEND"), SUBMITTED.replace(";", f", {asked};"))
    assert picked(event, "job.cores", "job.nodes") == (4, None)


def test_current_memory_is_not_the_peak():
    usage = ["Tue Mar 10 09:20:00: Resource usage collected.", "The CPU time used is 75 seconds.", "MEM: 9 Mbytes;"]
    event = job(header(), SUBMITTED, STARTED, sections=("\n" + " " * 21).join(usage))
    assert picked(event, "job.cpu_seconds", "job.memory_max_bytes", "job.wall_seconds") == (75, None, None)


@pytest.mark.parametrize(
    ("sections", "field", "value"),
    [
        (" CPULIMIT                 RUNLIMIT\n 60.0 min of wn1          2.5 min of wn1", "job.wall_limit_seconds", 150),
        (" CPULIMIT\n 60.0 min", "job.wall_limit_seconds", None),
        ("RUNLIMIT\n10.0 min", "job.wall_limit_seconds", 600),
        (" MEMORY USAGE:\n MAX MEM: 900 Kbytes", "job.memory_max_bytes", 900 * 1024),
        (" MEMORY USAGE:\n MAX MEM: 1 Tbytes", "job.memory_max_bytes", 2**40),
        (" MEMORY USAGE:\n MAX MEM: N/A MBytes", "job.memory_max_bytes", None),
        (" MEMORY USAGE:\n MAX MEM: 0 Mbytes", "job.memory_max_bytes", None),
        (" SUSPENDING REASONS:\n Job was preempted;\n", "lsf.suspend_reason", "Job was preempted"),
        (" SUSPENDING REASONS:\n\n Other text", "lsf.suspend_reason", None),
    ],
)
def test_sections_are_read(sections, field, value):
    assert job(header(), SUBMITTED, STARTED, sections=f"\n{sections}\n").get(field) == value


@pytest.mark.parametrize("margin", ["", " "])
@pytest.mark.parametrize(
    "after",
    ["", "\n more", " SCHEDULING PARAMETERS:", " RUNLIMIT", "Job <9> is not found", "[ada@ce ~]$ ls", "1773140400"],
)
def test_pending_reasons_are_unwrapped_and_joined(margin, after):
    long = "Job requirements for reserving resource (a_licence_with_a_long_name) not satisfied: 3 hosts"
    reasons = wrap(f"{margin}{long};").decode() + f"{margin}Job slot limit reached: 1 host;\n"
    event = job(header("PEND"), SUBMITTED, sections=f"{margin}PENDING REASONS:\n{reasons}{after}")
    assert event["job.pending_reason"] == f"{long}; Job slot limit reached: 1 host"


def test_bacct_gives_usage_and_its_summary_is_ignored():
    summary = SEPARATOR + "\nSUMMARY:      ( time unit: second )\n Total number of done jobs:       1\n"
    (event,) = events(LISTING, PREAMBLE + ACCOUNTED + summary.encode())
    assert picked(event, "lsf.source", "job.cpu_seconds", "job.memory_max_bytes") == ("bacct", 570.25, 3 * 2**29)
    assert picked(event, "job.exit_code", "job.wall_seconds") == (0, 600)


def test_forecasts_and_bracketed_stamps_do_not_move_the_time():
    submitted = SUBMITTED.replace(";", ", Specified Start Time <Wed Mar 11 09:00:00>;")
    event = job(header("PEND"), submitted, "Wed Mar 11 09:00:00: Will be started;")
    assert event["@timestamp"] == "2026-03-10T09:00:00.000Z"


def test_the_summary_of_a_history_moves_the_time():
    data = history() + b"\nSummary of time in seconds spent in various states by  Tue Mar 10 18:00:00\n  PEND\n  9\n"
    assert events(LISTING, data)[0]["@timestamp"] == "2026-03-10T18:00:00.000Z"


@pytest.mark.parametrize(
    ("stamp", "options", "year"),
    [
        ("Tue Mar 10 09:00:00 2015", {"year": 2020}, "2015"),
        ("Tue Mar 10 09:00:00", {"year": 2021}, "2020"),
        ("Tue Mar 10 09:00:00", {"year": 2019}, "2020"),
        ("Tue Mar 10 09:00:00", {"year": 2023}, "2023"),
        ("Sun Mar 10 09:00:00", {}, "2024"),
        ("Tue Jun 16 11:00:00", {}, "2026"),
        ("Tue Jun 16 13:00:00", {}, "2020"),
        ("Sun Feb 29 09:00:00", {}, "2004"),
    ],
)
def test_a_missing_year_follows_from_the_weekday(stamp, options, year):
    assert job(header(), f"{stamp}: Submitted from host <ce>;", **options)["@timestamp"][:4] == year


def test_a_date_line_gives_the_year_of_an_old_file_with_a_new_mtime():
    assert events(LISTING, b"2015-03-10 10:00:00\n" + RUNNING)[0]["@timestamp"] == "2015-03-10T09:01:00.000Z"


@pytest.mark.parametrize(
    ("start", "end", "wall"),
    [
        ("Wed Dec 31 23:50:00", "Thu Jan  1 00:10:00", 1200),
        ("Sun Mar 29 01:50:00", "Sun Mar 29 03:10:00", 1200),
        ("Sun Oct 26 02:50:00", "Sun Oct 26 02:10:00", 1200),
        ("Tue Mar 10 09:00:05", "Tue Mar 10 09:00:00", None),
    ],
)
def test_wall_time_holds_across_new_year_and_clock_changes(start, end, wall):
    lines = (f"{start}: Started on <wn1>;", f"{end}: Done successfully.")
    assert job(header("DONE"), *lines, zone="Europe/Zurich", year=2025).get("job.wall_seconds") == wall


def test_each_date_line_starts_a_snapshot_and_history_is_in_none():
    assert [picked(event, "lsf.source", "snapshot.time") for event in events(LISTING, SESSION)] == [
        ("bjobs", "2026-03-10T10:00:00.000Z"),
        ("bjobs", "2026-03-10T10:00:00.000Z"),
        ("bacct", None),
        ("bhist", None),
    ]
    assert [picked(marker, "snapshot.time", "snapshot.rows") for marker in markers(LISTING, SESSION)] == [
        ("2026-03-10T10:00:00.000Z", 2),
        ("2026-03-10T11:00:00.000Z", 0),
    ]


@pytest.mark.parametrize(
    "line", ["Tue Mar 10 10:00:00 2026", "[ada@ce ~]$ bjobs", "(env) ada@ce:~/a$", "bash-5.1# ls", "$ ", SEPARATOR]
)
def test_a_record_is_whole_at_a_date_line_prompt_or_separator(line):
    record = records(LISTING, RUNNING + f"{line}\n\n RUNLIMIT\n 5.0 min\n".encode())[0]
    assert record.offset + record.size == len(RUNNING)


@pytest.mark.parametrize("date", ["", "2026-03-10 10:00:00\n"])
@pytest.mark.parametrize(
    ("answer", "rows"),
    [
        ("No unfinished job found", [0]),
        ("$ bjobs -l -q grid\nNo unfinished job found in queue <grid>\n", [0]),
        ("No job found\r\n", [0]),
        ("No pending job found\n", []),
        ("No matching job found\n", []),
        ("Job <8> is submitted to queue <grid>.\nJob <9> is not found\n", []),
        (PREAMBLE.decode(), []),
    ],
)
def test_an_answer_without_records_has_a_marker_only_if_the_queue_is_empty(date, answer, rows):
    assert recognised(date + answer) is LISTING
    assert events(LISTING, date + answer) == []
    assert [marker["snapshot.rows"] for marker in markers(LISTING, date + answer)] == rows


def test_an_error_from_bjobs_is_not_an_empty_queue():
    down = b"LSF is down. Please wait ...\n"
    data = b"2026-03-10 10:00:00\n" + down + b"2026-03-10 11:00:00\n" + down + RUNNING + b"2026-03-10 12:00:00\n"
    found = [(marker["snapshot.time"][11:16], marker["snapshot.rows"]) for marker in markers(LISTING, data)]
    assert found == [("11:00", 1), ("12:00", 0)]


@pytest.mark.parametrize(
    "text",
    [
        "Job <41> is submitted to queue <grid>.\n",
        "starting the search\nNo job found\n",
        "  JOBID PARTITION NAME USER ST\n",
        "The header starts with Job <41>, as here.\n",
        "2026-03-10 10:00:00\n",
    ],
)
def test_other_files_are_not_claimed(text):
    assert recognised(text) is not LISTING


def test_a_record_at_the_end_of_a_long_file_is_recognised():
    assert recognised(b"noise\n" * 20_000 + RUNNING) is LISTING


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Job <41>, User <ada>, Sta", "no Command"),
        (b"Job <41>, User <ada>, Command <./ru", "ends inside the Command"),
        (b"Job <41>, User <ada>, Command <./run>", "neither a Status"),
        (RUNNING.replace(b"Mar 10 09:01", b"Feb 30 09:01"), "'Tue Feb 30 09:01:00' is not a possible time"),
        (KILLED.replace(b"7.5 G", b"9" * 18 + b" T"), "too large"),
        (ACCOUNTED.partition(b"done   ")[0], "fewer than seven"),
    ],
)
def test_a_damaged_record_is_kept_and_the_next_is_read(data, cause):
    bad, good = events(LISTING, data + RUNNING)
    assert bad["event.dataset"] == "logpipe.unparsed"
    assert "".join(bad["message"].split()) == "".join(data.decode().split())
    assert cause in bad["error.message"]
    assert good["job.status"] == "running"


def test_the_command_of_a_damaged_record_is_unwrapped_so_that_its_secrets_can_be_found():
    line = "Job <41>, User <ada>, Command <./run " + "x" * 35 + " --password=s3cret>"
    (bad,) = events(LISTING, wrap(line))
    assert picked(bad, "event.dataset", "message") == ("logpipe.unparsed", line)


@pytest.mark.parametrize("form", ["as printed", "crlf"])
def test_a_restart_at_any_byte_changes_nothing(form):
    assert_chunking_is_invisible(LISTING, SAVED_FORMS[form](SESSION))


@settings(derandomize=True, deadline=None)
@given(damaged(SESSION))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(LISTING, *case)
