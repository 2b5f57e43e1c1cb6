"""Which messages are one cause, and which are not."""

import pytest

from logpipe.causes.clustering import cluster_lines
from logpipe.causes.rules import load_rules

OLD_READ = (
    "Error from slot1@orion: {} at 192.0.2.1 failed to send file(s) to <192.0.2.2:9618>: error reading from "
    "/a/my file: (errno 116) Stale file handle; {} failed to receive file(s) from <192.0.2.1:4000>"
)
NEW_READ = (
    "Transfer {} files failure at {} while sending files to {}. "
    "Details: {}reading from file b: (errno 116) Stale file handle"
)
PLUGIN = "Transfer input files failure at {} using protocol {}. Details: {}server said no ( URL file = davs://a/b c )|"
POLICY = "The job attribute PeriodicHold expression '{}' evaluated to {}"
SLURM = "submission command failed (exit code = {}) (stdout:) (stderr:sbatch: error: {}-sbatch: error: Try again-)"

SAME = {
    "input frames": [
        OLD_READ.format("SHADOW", "STARTER"),
        NEW_READ.format("input", "access point head", "the execution point", ""),
        NEW_READ.format("input", "access point ap1", "execution point slot1@a", "2 total failures: first failure: "),
    ],
    "output frames": [
        OLD_READ.format("STARTER", "SHADOW"),
        NEW_READ.format("output", "execution point slot1@a", "access point head", ""),
    ],
    "writing frames": [
        "STARTER at 2001:db8::1 failed to write to file /a: (errno 116) Stale file handle",
        "Transfer input files failure at the execution point while receiving files from access point a. "
        "Details: writing to file /b: (errno 116) Stale file handle",
    ],
    "plugin wrappers": [
        PLUGIN.format("the execution point", "davs", ""),
        PLUGIN.format(
            "execution point slot1@a",
            "davs",
            "Error from slot1@a: Failed to transfer files: FILETRANSFER:1:non-zero exit (3) from /a/b. |Error: ",
        ),
    ],
    "schedd names": [
        "Error connecting to schedd head: SECMAN:2004:No session",
        "Error connecting to schedd ce.example.org <192.0.2.1:9619?noUDP>: SECMAN:2004:No session",
    ],
    "arguments": [
        f"Failed to execute 'run'{arguments}: invalid interpreter ({path}) specified on first line (errno=2: 'Gone')"
        for arguments, path in [("", "/bin/sh"), (" with arguments not: 'a' errno 3", r"C:\sh")]
    ],
    "CE prefixes": [
        "HTCondor-CE held job due to the weather.",
        "CE job in status 2 put on hold by SYSTEM_PERIODIC_HOLD due to the weather.",
    ],
    "memory": ["Job has gone over memory limit of 1 megabytes. Sorry.", "Docker job has gone over memory limit of 2"],
    "people": ["oops (by user ana)", "Failed to execute 'it' (really) (by user b@example.org)"],
    "values in a policy": [POLICY.format(f'Owner == "{name}" && Cpus > {n}', "TRUE") for name, n in ["a1", "b2"]],
    "line breaks of a batch system": [SLURM.format(1, "bad account gridq"), SLURM.format(2, "bad account t2-ops")],
    "a word where others have a value": [f"could not stage {name} in time" for name in ("a.txt", "histos", "data")],
    "a name with spaces": ["could not stage /a/b in time", "could not stage /a/b jets unfold in time"],
    "two ordinary words as names": [
        "wn1 has lost its link to the rack of ana2",
        "test has lost its link to the rack of root",
    ],
    "words that vary freely": [f"{host} has lost its scratch space" for host in ("orion", "lyra", "deneb")],
}

DIFFERENT = {
    "errno": [f"lost it (errno {number})" for number in (2, 5, 13, 116)],
    "HTTP status": [f"the server returned {number}" for number in (500, 502, 503)],
    "stack code": [f"Error connecting to schedd a: SECMAN:{number}:Failed" for number in (2001, 2002, 2005)],
    "method": [f"Failed to authenticate using {method}" for method in ("SSL", "MUNGE", "KERBEROS", "node1")],
    "direction and operation": [SAME[name][0] for name in ("input frames", "output frames", "writing frames")],
    "protocol": [PLUGIN.format("the execution point", scheme, "") for scheme in ("davs", "gsiftp", "s3", "box")],
    "command": [f"ARC_JOB_{command} timed out" for command in ("KILL", "CLEAN", "INFO")],
    "limit of a batch system": [SLURM.format(1, name) for name in ("QOSMinGRES", "QOSGrpCpuLimit", "AssocGrpJobs")],
    "policy": [
        POLICY.format(expression, result)
        for expression in ("Cpus > 1", "Cpus < 1", "Gpus > 1", "MY.Cpus > 1", "MY.Gpus > 1")
        for result in ("TRUE", "UNDEFINED")
    ],
    "familiar words": [f"the link to the rack was {word}" for word in ("refused", "reset", "lost", "throttled")],
    "two unfamiliar words": [f"the link to the rack was {word}" for word in ("wonky", "kaput")],
    "one more word": [
        "/a/b was found on the node",
        "/a/b was not found on the node",
        "/a/b was never found on the node",
    ],
    "too little in common": ["wn1 failed", "mount failed", "orion failed"],
    "another language": ["kein Platz mehr", "Datei nicht gefunden", "Zugriff wurde verweigert"],
}


@pytest.mark.parametrize("name", SAME)
def test_one_cause(rules, name):
    assert len(set(cluster_lines(SAME[name], rules))) == 1


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_cause_each(rules, name):
    assert len(set(cluster_lines(DIFFERENT[name], rules))) == len(DIFFERENT[name])


def test_without_the_htcondor_rules_values_are_masked_but_rewordings_stay_apart():
    general = load_rules(builtin=False)
    assert len(set(cluster_lines(SAME["words that vary freely"], general))) == 1
    assert len(set(cluster_lines(SAME["CE prefixes"], general))) == 2
