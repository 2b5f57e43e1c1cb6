"""The logs of HTCondor's other daemons. The wordings are those of 23.9 and of HTCondor-CE's manual."""

import gzip
import json

import pytest
from hypothesis import given

from logpipe.parsers.htcondor.daemons import FORMATS
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised

ANY_DAEMON = FORMATS[0]
ISSUER = "https://issuer.example.org"
HELD_NODE = "Event: ULOG_JOB_HELD for HTCondor Node fit_1 (4.2.0) {03/10/26 09:09:58}"


def log(*messages, clock="09:10:00"):
    return "".join(f"03/10/26 {clock} {message}\n" for message in messages)


def read(data, name):
    return events(recognised(data, name) or ANY_DAEMON, data, name=name)


AUDIT = log(
    "(cid:7) (D_AUDIT) Command=QMGMT_WRITE_CMD, peer=<192.0.2.7:37869>",
    "(cid:8) (D_AUDIT) Command=QMGMT_WRITE_CMD, peer=<[2001:db8::8]:4000>",
    f"(cid:7) (D_AUDIT) AuthMethod=SCITOKENS, AuthId={ISSUER},pilots, CondorId=atlas@users.htcondor.org",
    "(cid:8) (D_AUDIT) AuthMethod=GSI, AuthId=/O=Grid/CN=Ann Lee,/cms/Role=NULL, CondorId=cms@users.htcondor.org",
    "(cid:8) (D_AUDIT) Submitting new job 3.0",
    "(cid:7) (D_AUDIT) Submitting new job 2.0",
)
DAG = log(HELD_NODE, "  Hold reason: Job has gone over memory limit", "Number of idle job procs: 1")
PIPELINE_SAMPLES = {"fit.dag.dagman.out": DAG}


@pytest.mark.parametrize(
    ("name", "message", "process"),
    [
        ("SchedLog", "x", "condor_schedd"),
        ("ce01-schedlog.txt", "x", "condor_schedd"),
        ("AuditLog", "x", "condor_schedd"),
        ("CGAHPWorkerLog.ann", "x", "condor_c-gahp_worker_thread"),
        ("fit.dag.dagman.out", "x", "condor_dagman"),
        ("saved", "(pid:7) ** condor_schedd (CONDOR_SCHEDD) STARTING UP", "condor_schedd"),
        ("saved", "** condor_scheduniv_exec.1.0 (CONDOR_DAGMAN) STARTING UP", "condor_dagman"),
        ("saved", "** w (CONDOR_C_GAHP_WORKER_THREAD) STARTING UP", "condor_c-gahp_worker_thread"),
        ("saved", "(cid:1) Submitting new job 1.0", "condor_schedd"),
        ("saved", "JobRouter (src=1.0,dest=2.0,route=A): finalized job", "condor_job_router"),
        ("saved", "(1.0) (77): File transfer failed (status=0).", "condor_shadow"),
        ("saved", HELD_NODE, "condor_dagman"),
    ],
)
def test_a_default_log_is_known_by_its_name_or_its_words(name, message, process):
    data = log("a line that any daemon may write", message)
    found = events(recognised(data, name), data, name=name)
    assert [(event["event.dataset"], event["process.name"]) for event in found] == [("htcondor.daemon", process)] * 2


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("StartLog", log("x")),
        ("XferStatsLog", log("(1.0) (77): File Transfer Upload: JobId: 1.0")),
        ("saved", log("** condor_starter (CONDOR_STARTER) STARTING UP")),
        ("saved", log("a line of some other program")),
        ("SchedLog.md", "Some words.\n"),
        ("notes", "Some words.\n" * 20 + log("JobRouter: x")),
    ],
)
def test_other_files_are_not_read_by_default(name, data):
    assert recognised(data, name) is None


@pytest.mark.parametrize(
    ("message", "action", "fields"),
    [
        (
            "PERMISSION DENIED to ann@example.net from host 2001:db8::1 for command 1112 (QMGMT_WRITE_CMD), "
            "access level WRITE: reason: no ALLOW entry",
            "authorization_failed",
            {"user.name": "ann", "peer": "2001:db8::1", "command": "QMGMT_WRITE_CMD", "reason": "no ALLOW entry"},
        ),
        (
            "PERMISSION DENIED to gsi@unmapped from host 192.0.2.1 for command 1 (A), access level WRITE: reason: no",
            "authorization_failed",
            {"user.name": None, "peer": "192.0.2.1"},
        ),
        (
            "DC_AUTHENTICATE: authentication of <192.0.2.1:4> was successful but resulted in a limited authorization "
            "which did not include this command (60021 DC_NOP_WRITE), so aborting.",
            "authorization_failed",
            {"peer": "192.0.2.1", "command": "DC_NOP_WRITE"},
        ),
        (
            "DC_AUTHENTICATE: required authentication of 192.0.2.1 failed: AUTHENTICATE:1003:None",
            "authentication_failed",
            {"peer": "192.0.2.1", "reason": "AUTHENTICATE:1003:None", "log.level": "error"},
        ),
        (
            "(D_SECURITY) SCITOKENS:2:Failed: token expired",
            "authentication_failed",
            {"reason": "Failed: token expired"},
        ),
        ("User token has been expired for 42 seconds.", "authentication_failed", {}),
        (
            f"Failed to map SCITOKENS authenticated identity '{ISSUER},pilots', failing authentication",
            "authentication_failed",
            {"token_issuer": ISSUER, "user.dn": "pilots"},
        ),
        (
            f"Examining SciToken with payload {json.dumps({'sub': 'pilots', 'iss': ISSUER})}.",
            "token_presented",
            {"token_issuer": ISSUER, "user.dn": "pilots"},
        ),
        (
            "JobRouter failure (src=5.0,route=Big (8 cores)): failed to submit job",
            "routing_failed",
            {"job.id": "5.0", "route": "Big (8 cores)", "reason": "failed to submit job", "routed_job_id": None},
        ),
        ("JobRouter: no route found for src=5.0", "routing_failed", {"job.id": "5.0"}),
        ("JobRouter: Found candidate job src=5.0,route=A", "route_chosen", {"job.id": "5.0", "route": "A"}),
        (
            "JobRouter (src=5.0,dest=9.0,route=A): submitted job",
            "job_routed",
            {"job.id": "5.0", "routed_job_id": "9.0"},
        ),
        ("JobRouter (src=5.0,dest=9.0): job mirror synchronized", "other", {"routed_job_id": "9.0", "route": None}),
        (
            "(19.0) (2156): Job 19.0 going into Hold state (code 14,2): No such directory",
            "job_held",
            {"job.id": "19.0", "process.pid": 2156, "hold.code": 14, "hold.reason": "No such directory"},
        ),
        ("(1.0) (7): Switching to new job 2.0", "other", {"job.id": "1.0"}),
        ("(?.?) (7): Initializing a VANILLA shadow for job 2.0", "other", {"job.id": "2.0", "process.pid": 7}),
        ("Got a job 192.0.2.1 from <192.0.2.9:1?a=b>", "other", {"job.id": None, "peer": "192.0.2.9"}),
        ("Node a job proc (4.1.0) failed with status 1.", "node_failed", {"job.id": "4.1", "dag_node": "a"}),
        ("[7] Error locating schedd CE1.example.org", "request_failed", {"ce.host": "ce1.example.org"}),
        ('ERROR "no space" at line 3 in file a.cpp', "daemon_error", {"reason": "no space", "error": None}),
    ],
)
def test_what_a_message_states(message, action, fields):
    (event,) = read(log(message), "SchedLog")
    assert event["event.action"] == action
    assert {name: event.get(name if "." in name else f"htcondor.{name}") for name in fields} == fields


def test_an_audit_gives_each_submission_the_client_of_its_own_connection():
    names = ("job.id", "htcondor.peer", "htcondor.auth_method", "htcondor.token_issuer", "user.dn", "user.name")
    data = AUDIT + log("(cid:7) Submitting new job 4.0", clock="10:00:00")
    assert [tuple(map(event.get, names)) for event in read(data, "AuditLog")[4:]] == [
        ("3.0", "2001:db8::8", "GSI", None, "/O=Grid/CN=Ann Lee,/cms/Role=NULL", "cms"),
        ("2.0", "192.0.2.7", "SCITOKENS", ISSUER, "pilots", "atlas"),
        ("4.0", None, None, None, None, None),
    ]
    assert_chunking_is_invisible(ANY_DAEMON, data, range(0, len(data), 7), name="AuditLog")


def test_a_repeated_denial_has_the_reason_of_that_client_s_first():
    denial = "PERMISSION DENIED to {}@example.net from host 192.0.2.1 for command 1 (A), access level WRITE: reason: {}"
    cached = "cached result for WRITE; see first case for the full reason"
    data = log(denial.format("ann", "no ALLOW entry"), denial.format("bob", cached), denial.format("ann", cached))
    assert [event["htcondor.reason"] for event in read(data, "SchedLog")] == [
        "no ALLOW entry",
        cached,
        "no ALLOW entry",
    ]


def test_the_reason_that_dagman_gives_is_that_of_the_node_before():
    (held,) = (event for event in read(DAG, "a.dagman.out") if event["event.action"] == "job_held")
    assert (held["job.id"], held["htcondor.dag_node"]) == ("4.2", "fit_1")
    assert held["hold.reason"] == "Job has gone over memory limit"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("CGAHPWorkerLog.ann", "[7] Adding 6.0 to STAGE_IN batch"),
        ("StarterLog.slot1", "Starting a VANILLA universe job with ID: 6.0"),
        ("MatchLog", "      Matched 6.0 ann@example.org <192.0.2.1:9618>"),
    ],
)
def test_the_job_of_another_host_is_no_job_id(name, message):
    (event,) = read(log(message), name)
    assert (event.get("job.id"), event["htcondor.remote_job_id"]) == (None, "6.0")


@given(damaged(AUDIT + DAG + log("** condor_x (CONDOR_X) STARTING UP")))
def test_damage_raises_nothing_and_chunking_stays_invisible(case):
    assert_chunking_is_invisible(ANY_DAEMON, *case)


def test_a_folder_gives_the_default_logs_and_no_cause_or_claim(logpipe, tmp_path):
    key, logs = "0a1b2c3d" * 8, tmp_path / "logs"
    claim = f'<192.0.2.1:9618?sock=startd_1>#1773100000#12#[Encryption="YES";]{key}'
    logs.mkdir()
    (logs / "SchedLog.20260310T000000.gz").write_bytes(gzip.compress(log("Job 1.0 put on hold: no disk").encode()))
    (logs / "ShadowLog.old").write_text(log(f"(1.0) (7): Request to run on {claim} was REFUSED"))
    (logs / "StartLog").write_text(log(f"slot1: Received ClaimId from schedd ({claim})"))
    summary = logpipe("ingest", logs).stdout
    assert "StartLog: a log of condor_startd" in summary and "hold cause" not in summary
    logpipe("ingest", "--format", "htcondor.daemon", logs / "StartLog")
    stored = logpipe.search("*")
    assert sorted(event["process.name"] for event in stored) == ["condor_schedd", "condor_shadow", "condor_startd"]
    assert key not in json.dumps(stored)
    assert logpipe.count("event.dataset:logpipe.cluster") == logpipe.json("holds")["holds"] == 0
