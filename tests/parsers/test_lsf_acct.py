import pytest
from hypothesis import given, settings

from logpipe.parsers.lsf import ACCT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised

CELLS = {
    "type": '"JOB_FINISH" "10.1"',
    "end": 1773135060,
    "id": 41,
    "uid and options": "500 33554450",
    "cores": 8,
    "submit": "1773133200 0 0",
    "start": 1773133260,
    "owner": '"ada" "grid" "span[ptile=4]" "" "" "ce.example.org" "work" "" "sim.out" "" "1773133200.41"',
    "asked": '2 "rack1" "rack2"',
    "hosts": '3 "4*wn1.example.org" "wn2.example.org@north" "wn2.example.org@north"',
    "status": 32,
    "factor": "12.5",
    "name": '"sim"',
    "command": r'"echo ""a  b"" \"',
    "cpu": "0.100000 0.200000",
    "usage": " ".join(["-1"] * 17),
    "project": '"" "atlas"',
    "wait": 35072,
    "shell": '8 ""',
    "time_event": '""',
    "index": 3,
    "memory": 2048,
    "swap": 0,
    "spool": '"" "" "" "" 0 ""',
    "reason": 16,
    "rest": '"" -1 2 wn1 17 "more',
}


def line(until=None, **changes):
    cells = CELLS | changes
    names = list(cells)[: list(cells).index(until) if until else None]
    return " ".join(str(cells[name]) for name in names) + "\n"


def job(**changes):
    (event,) = events(ACCT, line(**changes))
    return event


FILE = line() + '"JOB_RESIZE" "10.1" 1773135000 41\n' + line(until="swap") + line(id=42, status=64, wait=0)


def test_a_line_gives_every_field_whatever_the_zone():
    assert events(ACCT, line(), zone="Asia/Tokyo") == [
        {
            "@timestamp": "2026-03-10T09:31:00.000Z",
            "event.time_source": "record",
            "event.dataset": "lsf.acct",
            "event.action": "job_finished",
            "message": "Job 41[3] failed (EXIT): TERM_MEMLIMIT, exit code 137",
            "lsf.source": "acct",
            "job.id": "41[3]",
            "lsf.base_id": "41",
            "lsf.array_index": 3,
            "job.name": "sim",
            "user.name": "ada",
            "lsf.project": "atlas",
            "job.queue": "grid",
            "job.command": 'echo "a  b" \\',
            "lsf.status": "EXIT",
            "job.status": "failed",
            "lsf.term_reason": "TERM_MEMLIMIT",
            "job.exit_code": 137,
            "job.submit_host": "ce.example.org",
            "job.exec_hosts": ["wn1.example.org", "wn2.example.org@north"],
            "job.nodes": 2,
            "job.cores": 6,
            "job.submit_time": "2026-03-10T09:00:00.000Z",
            "job.start_time": "2026-03-10T09:01:00.000Z",
            "job.end_time": "2026-03-10T09:31:00.000Z",
            "job.wall_seconds": 1800,
            "job.cpu_seconds": 0.3,
            "job.memory_max_bytes": 2 * 2**20,
            "lsf.memory_without_unit": 2048,
            "lsf.version": "10.1",
            "lsf.host_factor": 12.5,
            "apel.rules_version": 1,
            "apel.processors": 3,
        }
    ]


@pytest.mark.parametrize(
    ("status", "wait", "expected"),
    [
        (64, 0, ("DONE", 0, None)),
        (192, 0, ("DONE", 0, None)),
        (32, 0, ("EXIT", None, None)),
        (32, 9, ("EXIT", None, 9)),
        (32, 139, ("EXIT", None, 11)),
        (32, 33280, ("EXIT", 130, None)),
    ],
)
def test_the_exit_status_is_a_raw_wait_status(status, wait, expected):
    event = job(status=status, wait=wait)
    assert (event["lsf.status"], event.get("job.exit_code"), event.get("job.signal")) == expected


@pytest.mark.parametrize(
    ("number", "reason", "status"),
    [
        (0, None, "failed"),
        (1, "TERM_PREEMPT", "failed"),
        (14, "TERM_OWNER", "removed"),
        (23, "TERM_BUCKET_KILL", "removed"),
        (34, "TERM_RC", "failed"),
        (35, None, "failed"),
    ],
)
def test_reasons_are_named(number, reason, status):
    event = job(reason=number)
    assert (event.get("lsf.term_reason"), event["job.status"]) == (reason, status)


def test_a_range_killed_while_pending_has_no_run():
    event = job(start=0, hosts=0, cpu="-1.000000 -1.000000", memory=-1, index=-1, name='""')
    assert (event["job.id"], event["job.cores"]) == ("41", 8)
    absent = {"job.start_time", "job.wall_seconds", "job.cpu_seconds", "job.memory_max_bytes", "job.nodes", "job.name"}
    assert not absent & event.keys()


def test_old_versions_and_openlava_have_no_reason():
    expected = job(reason=0)
    assert job(until="spool") == expected
    assert job(until="reason", time_event="", spool='"" ""') == expected


def test_bytes_that_are_not_utf8_are_replaced():
    assert events(ACCT, line().encode().replace(b'"sim"', b'"s\xe9m"'))[0]["job.name"] == "s\ufffdm"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line(until="swap"), "ends before the peak swap"),
        (line(id="4x"), "the job id is 4x"),
        (line(id="9" * 5000), "at most 18 digits"),
        (line(id="\u0664"), "the job id"),
        (line(asked=-3), "is negative"),
        (line(asked=10**15), "ends before the number of execution hosts"),
        (line(cpu="nan 1"), "user CPU time"),
        (line(cpu="1e308 1e308"), "user CPU time"),
        (line(memory=10**17), "too large"),
        (line(end=10**15), "outside the years"),
        (line(status=4), "neither DONE nor EXIT"),
        (line(name="sim"), "not a quoted string"),
        (line()[200:], "does not start with a record type"),
        ("garbage\n", "does not start with a record type"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_line_is_kept_and_the_next_is_read(text, cause):
    _, bad, good = events(ACCT, line() + text + line())
    assert (bad["event.dataset"], bad["message"]) == ("logpipe.unparsed", text.strip())
    assert cause in bad["error.message"]
    assert good == job()


@pytest.mark.parametrize(
    "text",
    [
        line().replace("\n", " \r\n"),
        line().rstrip(),
        line().replace(" 0 0 ", "  0   0 "),
        "March\n[root@lsf logdir]# cat lsb.acct\n" + line() + "\n[root@lsf logdir]# ",
        '"JOB_RESIZE" "10.1" 1773135000 41\n' + line(),
    ],
    ids=["crlf", "unended", "blanks", "session", "other types"],
)
def test_other_forms_give_the_same_event(text):
    assert recognised(text) is ACCT
    assert events(ACCT, text) == [job()]


def test_the_event_log_and_stream_are_not_claimed():
    life = "".join(f'"{kind}" "10.1" 1773133200 41\n' for kind in ("JOB_NEW", "JOB_START", "JOB_STATUS"))
    assert recognised(life + line(), "copy.txt") is None
    assert recognised(life, "copy.txt") is None
    assert recognised(line(), "lsb.stream") is None
    assert recognised(line(), "lsb.events") is None


def test_a_restart_at_any_byte_changes_nothing():
    assert_chunking_is_invisible(ACCT, FILE)


@settings(derandomize=True, deadline=None)
@given(damaged(FILE))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(ACCT, *case)
