"""The category and the advice of hold reasons, as HTCondor, the systems behind it and sites word them.

The categories are model-labelled.
"""

from pathlib import Path

import pytest

from logpipe import causes
from logpipe.causes.clustering import Clusterer, settle
from logpipe.causes.rulefile import check_expressions, read_rule_file
from logpipe.causes.rules import load_rules

SPOOLING = "Error sending files to schedd ce1: DCSchedd::spoolJobFiles:7002:File transfer failed for target job 4.0: "
PLUGIN = "FILETRANSFER:1:non-zero exit (1) from /usr/libexec/condor/curl_plugin. |Error: "
NO_HOST = f"{PLUGIN}Could not resolve host: data.example.org (https://data.example.org/a)"
UNDEFINED = "The job attribute PeriodicHold expression 'MemoryUsage > 2 * RequestMemory' evaluated to UNDEFINED"
FULL_NODE = "Cannot pull image a/b:1 failed to register layer: write /usr/lib/x.so: no space left on device"
UNWRITABLE = "SCHEDD at 192.0.2.9 failed to create directory /spool/4/0: Permission denied (errno 13)"

# Each reason has the code that comes with it, and must get its category with the code and without.
REASONS = {
    "user": [(1, "Python-initiated action (by user ana)"), (16, "Spooling input data files")],
    "credential": [
        (4, "Bad or missing credential for user: ana"),
        (4, "Proxy about to expire"),
        (0, "Failed to provide GAHP with token"),
        (0, "Failed to get identity of proxy: unable to read proxy file"),
        (0, "Unable to limit the proxy"),
        (0, "Missing x509UserProxy in submission classAd"),
        (2, "Globus error 131: the user proxy expired (job is still running)"),
        (26, "HTCondor-CE held job due to missing user proxy."),
        (26, "The system macro SYSTEM_PERIODIC_HOLD expression 'time() > x509UserProxyExpiration' evaluated to TRUE"),
    ],
    "network": [
        (0, "Error sending files to schedd ce1: DCSchedd::spoolJobFiles: Failed to send command (SPOOL) to the schedd"),
        (2, "Globus error 10: data transfer to the server failed"),
        (0, "Failed to start GAHP: ssh: connect to host login.example.org port 22: Connection timed out"),
        (40, "Resource was down for too long."),
    ],
    "authentication": [
        (2, "Globus error 162: the authorization system denied the request"),
        (0, "Failed to start GAHP: Permission denied (publickey,password)."),
    ],
    "site": [
        (0, SPOOLING + UNWRITABLE),
        (0, f"{SPOOLING}SCHEDD at 192.0.2.9 - |Error: receiving file /spool/4/0/pilot.sh"),
        (0, "Attempts to submit failed: submission command failed (exit code = 1) (stdout:) (stderr:bad memory size-)"),
        (0, "Cannot lock BLAH job registry: Permission denied"),
        (0, "held remotely with no hold reason"),
        (0, "Remote schedd returned multiple ads"),
        (0, "Job removed from batch queue manually"),
        (0, "ARC job failed: Failed extracting LRMS ID due to some internal error"),
        (2, "Globus error 17: the job failed when the job manager attempted to run it"),
        (2, "Globus error 32: system memory allocation failed"),
        (48, "Submit-side job hook execution timed out"),
        (48, "Shadow prepare hook failed"),
        (19, "failed to execute HOOK_PREPARE_JOB (/opt/hooks/prepare)"),
    ],
    "gridmanager": [(0, "CONDOR_GAHP not defined"), (0, "Internal Error: Failed to build submit ad.")],
    "transfer_input": [
        (13, NO_HOST),
        (13, f"{PLUGIN}Failed to create new transfer job: no namespace for remote URL osdf:///a/b: 404: Not found"),
        (13, "FILETRANSFER:1:FILETRANSFER: plugin for type gsiftp not found!"),
        (13, "STARTER failed to receive file(s) from <192.0.2.1:9618>"),
        (13, "Failed to receive GoAhead message from 192.0.2.1."),
        (1003, "Common file transfer failed to start."),
        (2, "Globus error 135: the job manager could not stage in a file"),
        (0, "ARC job failed: Data download failed"),
        (0, "ARC job failed: User file: a.tgz - Timeout waiting"),
    ],
    "transfer_output": [
        (2, "Globus error 155: the job manager could not stage out a file"),
        (36, "Starter failed to upload checkpoint"),
        (0, "ARC job failed: Data upload failed"),
        (13, "STARTER at 192.0.2.1 failed to send file(s) to <192.0.2.2:1>: error reading from /a/b: (errno 2) No"),
    ],
    "disk": [
        (35, FULL_NODE),
        (21, "disk usage exceeded request_disk"),
        (26, "Used too much disk space"),
        (26, "Job exceeded its requested disk"),
        (34, "Underlying thin pool is out of space and not recovering"),
        (1024, "Failed to create scratch dir"),
    ],
    "memory": [
        (34, "Docker job has gone over memory limit of 2048 Mb"),
        (34, "Worker node is out of memory"),
        (6, "Job was OOM killed by cgroup memory limit before it could start. Consider requesting more memory."),
        (34, "Job has encountered an out-of-memory event.  This occurred while the job was checkpointing."),
        (21, "Your job used too much virtual memory."),
        (26, "RSS of 9 GB is over the limit for docker jobs"),
    ],
    "walltime": [
        (21, "Job failed to complete in 48 hrs"),
        (3, "Job ran for more than two hours"),
        (3, "Job runtime exceeded MaxTime"),
        (26, "Maximum wallclock time exceeded"),
        (26, "Job exceeded the maximum allowed run time of 3 days"),
        (26, "Job has been running longer than 96 hours"),
        (0, "ARC job failed: LRMS error: (-1) Job timeout"),
    ],
    "executable": [
        (6, "Spooled executable is not executable!"),
        (6, "Executable unknown - not specified in job ad!"),
        (6, "Create_Process failed to register the job with the ProcD"),
        (6, "Failed to execute '/usr/bin/docker-memory-test': (errno=8: 'Exec format error')"),
        (2, "Globus error 5: the executable does not exist"),
    ],
    "container": [
        (35, "Error response from daemon: pull access denied for a/b, repository does not exist"),
        (6, "Error running docker job: OCI runtime create failed: unable to start container process"),
        (35, "Cannot start container: invalid image name: a/b"),
        (35, "Cannot inspect exited container"),
        (1020, "Failed to start vm-gahp server"),
    ],
    "job_setup": [
        (23, "Unable to switch to user: ana"),
        (49, "Could not install primary unix group physics from supplmental groups"),
        (20, "Job missed deferred execution time"),
        (25, "Invalid parameter value '61' for CronMinute"),
        (9, "unable to establish standard output stream"),
        (0, "GridResource missing pool name"),
    ],
    "policy": [
        (5, UNDEFINED),
        (26, "Excessive CPU load"),
        (21, "CPU usage exceeded request_cpus"),
        (3, "Checkpointed, will resume"),
        (3, "The job exited with signal 11"),
        (3, "Job held by ON_EXIT_HOLD due to exit code 3"),
        (26, "Job idle for more than 7 days"),
        (26, "Job was restarted 10 times"),
        (21, "The startd put this job on hold.  (At preemption time, WANT_HOLD evaluated to true: true)"),
    ],
}


@pytest.mark.parametrize("category", REASONS)
def test_a_reason_gets_its_category_with_its_code_and_without(rules, category):
    found = {
        (code, reason): rules.pattern(reason, code).category
        for own_code, text in REASONS[category]
        for code in (0, own_code)
        for reason in (text, f"Error from slot1_2@wn1.example.org: {text}")
    }
    assert {case: wrong for case, wrong in found.items() if wrong != category} == {}


def test_the_shipped_expressions_are_sound():
    files = [check_expressions(read_rule_file(path)) for path in Path(causes.__file__).parent.glob("data/*.toml")]
    assert len(files) == 2


def test_each_of_htcondors_codes_gives_a_category_to_an_unknown_wording(rules):
    patterns = [rules.pattern("the moon is in the way", code) for code in range(50)]
    assert [each.code for each in patterns if each.category == "other"] == [0]
    assert len({each.signature for each in patterns}) == 1


@pytest.mark.parametrize(
    ("code", "reason", "category"),
    [
        (3, "Paused until the calibration is done", "policy"),
        (3, "could not connect to the conditions database", "policy"),
        (26, "docker jobs are not welcome here", "policy"),
        (12, NO_HOST, "transfer_input"),
        (12, "the archive said no", "transfer_output"),
        (13, "the server is out of memory", "transfer_input"),
        (26, "Error connecting to schedd ce1: AUTHENTICATE:1003:Failed to authenticate", "authentication"),
    ],
)
def test_a_code_goes_before_a_guess_and_after_htcondors_own_wording(rules, code, reason, category):
    assert rules.pattern(reason, code).category == category


@pytest.mark.parametrize("codes", [(0, 3, 0), (3, 0, 3)])
def test_the_code_counts_whichever_source_comes_first(rules, codes):
    clusterer = Clusterer(rules)
    answers = [clusterer.assign("Paused until Monday", code) for code in codes]
    assert len({each.cluster.id for each in answers}) == 1
    assert {each.cluster.category for each in answers[codes.index(3) :]} == {"policy"}
    assert [each.category for each in settle(each.pattern for each in answers).values()] == ["policy"]


@pytest.mark.parametrize(
    ("reason", "wanted", "misleading"),
    [
        (UNDEFINED, "Mend the expression", "Raise"),
        (NO_HOST, "URL", "downtime"),
        (FULL_NODE, "free space", "name"),
        (SPOOLING + UNWRITABLE, "spool", "queue"),
        ("Worker node is out of memory", "machine", "request_memory"),
        ("The job's wall clock time is less than the minimum specified by the job (5) min", "early", "Raise"),
        ("SHADOW at 192.0.2.1 failed to write to file /a/b: (errno 122) Disk quota exceeded", "quota", "request_disk"),
    ],
)
def test_the_advice_fits_the_cause(rules, reason, wanted, misleading):
    pattern = rules.pattern(reason)
    advice = rules.advice(pattern.category, pattern.template)
    assert wanted in advice and misleading not in advice


def test_a_sites_rules_go_before_codes_and_its_advice_before_ours(tmp_path):
    (path := tmp_path / "site.toml").write_text(
        "version = 1\nclassify = [{ match = 'robot', category = 'tape' }, { codes = [21], category = 'site' }]\n"
        "advise = [{ category = 'tape', match = 'arm', advice = 'Oil it.' }]\n"
        "advice = { tape = 'Call storage.', policy = 'Ring us.' }"
    )
    rules = load_rules([path])
    patterns = [rules.pattern(*each) for each in [("robot arm stuck", 3), ("robot lost", 1), (UNDEFINED, 5)]]
    assert [rules.advice(each.category, each.template) for each in patterns] == ["Oil it.", "Call storage.", "Ring us."]
    assert rules.pattern("out of memory", 21).category == "site"
