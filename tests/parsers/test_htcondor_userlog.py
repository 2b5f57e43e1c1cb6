import orjson
import pytest
from hypothesis import given

from logpipe.parsers.htcondor.ce import MAX_CES, MAX_JOBS, CeByJob
from logpipe.parsers.htcondor.userlog import FORMAT
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, records

CE = "ce1.example.org"
RESOURCE = f"condor {CE} pool.example.org:9619"
TIME = "2026-03-10T09:10:00.000Z"


def record(code, text, *body, job="007.012", stamp="2026-03-10 09:10:00"):
    return f"{code:03} ({job}.000) {stamp} {text}\n" + "".join(f"{line}\n" for line in body) + "...\n"


def file_header(stamp, size, count):
    text = f"Global JobLog: ctime=1773133800 id=ap.1.2 sequence=4 size={size} events={count} offset=0 creator_name=<>"
    return record(8, text.ljust(256), job="000.000", stamp=stamp).encode()


def grid_submit(job="007.012", resource=RESOURCE):
    return record(27, "Job submitted to grid resource", f"    GridResource: {resource}", job=job)


def hold(reason="No luck", job="007.012"):
    return record(12, "Job was held.", f"\t{reason}", "\tCode 34 Subcode -2", job=job)


def only(data, **options):
    (event,) = events(FORMAT, data, **options)
    return event


SUBMIT = record(0, "Job submitted from host: <192.0.2.1:9618?alias=ap.example.org&noUDP>", "    DAG Node: a")
TERMINATE = record(
    5,
    "Job terminated.",
    "\t(1) Normal termination (return value 0)",
    "\t\tUsr 0 00:00:01, Sys 0 00:00:01  -  Run Remote Usage",
    "\t\tUsr 2 01:01:01, Sys 0 00:00:09  -  Total Remote Usage",
)
LOG = SUBMIT + grid_submit() + hold("d\u00e9j\u00e0 vu") + TERMINATE


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SUBMIT, {"event.action": "submit", "job.submit_host": "ap.example.org", "job.submit_time": TIME}),
        (
            record(0, "Job submitted from host: <192.0.2.1:96>"),
            {"job.submit_host": "192.0.2.1", "job.status": "pending"},
        ),
        (record(0, "Job submitted from host: <[2001:db8::1]:96?x=y>"), {"job.submit_host": "2001:db8::1"}),
        (
            record(1, "Job executing on host: <192.0.2.9:9618?addrs=a&alias=wn9.example.org>", "\tSlotName: slot1@x"),
            {"job.exec_hosts": ["wn9.example.org"], "job.start_time": TIME, "job.status": "running", "ce.host": None},
        ),
        (
            record(1, f"Job executing on host: {RESOURCE}"),
            {"event.action": "execute", "ce.host": CE, "ce.port": 9619, "job.exec_hosts": None},
        ),
        (TERMINATE, {"job.status": "completed", "job.exit_code": 0, "job.cpu_seconds": 176_470, "job.end_time": TIME}),
        (
            record(5, "Job terminated.", "  (1) Normal termination (return value 3)"),
            {"event.action": "terminate", "job.status": "failed", "job.exit_code": 3},
        ),
        (
            record(5, "Job terminated.", "\t(0) Abnormal termination (signal 9)", "\t(0) No core file"),
            {"job.status": "failed", "job.signal": 9, "job.exit_code": None},
        ),
        (
            record(9, "Job was aborted by the user.", "\tby jo"),
            {"event.action": "abort", "job.status": "removed", "htcondor.reason": "by jo"},
        ),
        (
            record(13, "Job was released."),
            {"event.action": "release", "job.status": "pending", "htcondor.reason": None},
        ),
        (hold(), {"job.status": "held", "hold.reason": "No luck", "hold.code": 34, "hold.subcode": -2}),
        (hold("Reason unspecified"), {"event.action": "hold", "hold.reason": None, "hold.code": 34}),
        (hold("one\ntwo"), {"hold.reason": "one two"}),
        (hold(f"Error locating schedd {CE}"), {"ce.host": CE}),
        (hold("Error from slot1@wn9.example.org: no"), {"ce.host": None}),
        (record(12, "Job was held.", "\tNo codes"), {"hold.reason": "No codes", "hold.code": None}),
        (
            record(25, "Grid Resource Back Up", "    GridResource: UNKNOWN"),
            {"event.action": "resource_up", "ce.host": None, "htcondor.grid_type": None},
        ),
        (
            record(26, "Detected Down Grid Resource", f"    GridResource: {RESOURCE}"),
            {"event.action": "resource_down", "ce.host": CE, "htcondor.grid_resource": RESOURCE},
        ),
        (
            record(27, "Job submitted to grid resource", "    GridResource: batch lsf", "    GridJobId: batch lsf a 1"),
            {"event.action": "grid_submit", "htcondor.grid_job_id": "batch lsf a 1", "ce.host": None},
        ),
        (
            record(28, "Job ad information event triggered.", 'HoldReason = "x"', f'GridResource = "{RESOURCE}"'),
            {"event.action": "job_ad_info", "ce.host": CE, "hold.reason": None},
        ),
        (
            record(20, "Detected Down Globus Resource", f"    RM-Contact: {CE}"),
            {"event.action": "other", "htcondor.event_code": 20, "ce.host": None},
        ),
    ],
)
def test_each_kind_of_record_gives_its_fields(data, expected):
    event = only(data)
    assert event["job.id"] == "7.12"
    assert {name: event.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("resource", "host", "port"),
    [
        ("condor s1@CE1.example.org alias.example.org", CE, None),
        (f"condor {CE} {CE}:9619?sock=collector", CE, 9619),
        (f"batch slurm jo@{CE} --rgahp-key /k", CE, None),
        ("batch slurm --rgahp-key /k", None, None),
        ("batch pbs", None, None),
        (f"arc https://{CE}:443/arex", CE, 443),
        (f"nordugrid {CE}", CE, None),
        (f"cream https://{CE}:8443/ce-cream/services/CREAM2 pbs long", CE, 8443),
        (f"gt2 {CE}/jobmanager-pbs", CE, None),
        (f"gt5 {CE}:2119/jobmanager-pbs:/CN=a@b", CE, 2119),
        ("condor $$(Name) $$(Pool)", None, None),
    ],
)
def test_every_grid_type_names_its_ce(resource, host, port):
    event = only(grid_submit(resource=resource))
    assert (event.get("ce.host"), event.get("ce.port"), event["htcondor.grid_type"]) == (
        host,
        port,
        resource.split()[0],
    )


@pytest.mark.parametrize(
    ("stamp", "utc"),
    [
        ("03/10 10:10:00", TIME),
        ("2026-03-10 10:10:00.120", "2026-03-10T09:10:00.120Z"),
        ("2026-03-10 09:10:00Z", TIME),
        ("03/10 09:10:00.000Z", TIME),
        ("12/30 10:10:00", "2025-12-30T09:10:00.000Z"),
    ],
)
def test_every_stamp_gives_the_time_in_utc(stamp, utc):
    assert only(record(13, "Job was released.", stamp=stamp), zone="Europe/Zurich")["@timestamp"] == utc


def test_a_hold_gets_the_ce_of_its_own_job_whatever_its_reason_names():
    found = events(
        FORMAT, grid_submit() + hold(job="008.000") + hold("Error connecting to schedd inner.example.org: x")
    )
    assert [(event.get("ce.host"), event.get("ce.port")) for event in found] == [(CE, 9619), (None, None), (CE, 9619)]


def test_a_new_job_does_not_inherit_the_ce_of_an_old_one_with_its_id():
    assert "ce.host" not in events(FORMAT, LOG + SUBMIT + hold())[-1]


def test_an_ended_job_is_remembered_only_briefly():
    others = "".join(grid_submit(f"{n}.000") + record(9, "Job was aborted.", job=f"{n}.000") for n in range(100, 400))
    after = record(28, "Job ad information event triggered.", "Proc = 12")
    assert events(FORMAT, LOG + after)[-1]["ce.host"] == CE
    assert "ce.host" not in events(FORMAT, LOG + others + after)[-1]


def test_the_oldest_jobs_are_forgotten_and_the_state_stays_small():
    state, oldest, newest = {}, {}, {}
    routes = CeByJob(state)
    for number in range(MAX_JOBS + 1):
        routes.complete({"ce.host": CE}, f"{number}.0")
    routes.complete(oldest, "0.0")
    routes.complete(newest, f"{MAX_JOBS}.0")
    assert (oldest, newest) == ({}, {"ce.host": CE})
    assert len(orjson.dumps(state)) < 15 * MAX_JOBS


def test_the_list_of_ces_is_bounded():
    state = {}
    routes = CeByJob(state)
    for number in range(MAX_CES + 5):
        routes.complete({"ce.host": f"ce{number}.example.org"}, "1.0")
    assert len(orjson.dumps(state)) < 1000


def test_the_header_is_the_same_record_after_its_rewrite_at_rotation():
    before = file_header("2026-03-10 09:10:00", 0, 0) + LOG.encode()
    after = file_header("2026-03-11 17:45:09", 1_000_123, 5120) + LOG.encode()
    assert records(FORMAT, before) == records(FORMAT, after)
    assert events(FORMAT, after)[0].items() >= {"@timestamp": TIME, "htcondor.event_code": 8}.items()
    assert "job.id" not in events(FORMAT, after)[0]
    steady = FORMAT.steady_head(before)
    for size in range(len(after)):
        assert FORMAT.steady_head(after[:size]) == steady[:size]


def test_the_steady_head_still_tells_files_apart():
    first = file_header("2026-03-10 09:10:00", 0, 0)
    assert FORMAT.steady_head(first) != FORMAT.steady_head(first.replace(b"sequence=4", b"sequence=5"))
    assert FORMAT.steady_head(LOG.encode()) == LOG.encode()


def test_a_record_that_lost_its_terminator_does_not_swallow_the_next():
    found = events(FORMAT, hold().removesuffix("...\n") + TERMINATE)
    assert [event["event.action"] for event in found] == ["hold", "terminate"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("\tCode 3 Subcode 0\n...\n", "lacks the line"),
        (record(12, "x", stamp="2026-02-30 00:00:00"), "not a valid time"),
    ],
)
def test_a_broken_record_is_kept_unparsed(bad, cause):
    _, kept, after = events(FORMAT, SUBMIT + bad + hold())
    assert (kept["message"], after["event.action"]) == (bad.removesuffix("\n...\n"), "hold")
    assert cause in kept["error.message"]


@pytest.mark.parametrize(
    "saved",
    [
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", " \n\n"),
        LOG.replace("\t", "    "),
        LOG.removesuffix("...\n"),
        f"jo@ap:~$ cat job.log\n...\n{LOG}jo@ap:~$ ",
    ],
    ids=["crlf", "blank lines", "spaces for tabs", "no last terminator", "prompts"],
)
def test_a_log_as_users_save_it_reads_the_same(saved):
    assert events(FORMAT, saved) == events(FORMAT, LOG)


def test_chunking_is_invisible():
    assert_chunking_is_invisible(FORMAT, LOG)


@given(damaged(file_header("2026-03-10 09:10:00", 0, 0) + LOG.encode()))
def test_damaged_input_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(FORMAT, *case)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (record(28, "Job ad information event triggered.", 'Owner = "alice"'), {"user.name": "alice"}),
        (record(1, "Job executing on host: <192.0.2.9:9618>", "\tCpus = 8"), {"job.cores": 8}),
        (record(5, "Job terminated.", "\t   Cpus     :     0.98        3         4 "), {"job.cores": 4}),
        (
            record(4, "Job was evicted.", "\t(0) Abnormal termination (signal 11)"),
            {"job.signal": 11, "job.status": None},
        ),
    ],
)
def test_a_record_gives_the_owner_the_cores_and_the_end_of_a_run(data, expected):
    assert {field: only(data).get(field) for field in expected} == expected
