"""Small HTCondor files. Times are `HH:MM:SS` on 2026-03-10, UTC."""

from datetime import datetime

HOST = "submit1.example.org"
CE = "ce01.example.org"

AUTH = f"Error connecting to schedd {CE}: AUTHENTICATE:1004:Failed to authenticate using SCITOKENS"
MEMORY = "Error from slot1@wn1.example.org: Job has gone over memory limit of 2048 megabytes."
DISK = "Failed to open '/data/out' as standard output: No space left on device (errno 28)"
SPOOLING = "Spooling input data files"


def refused(name):
    """One cause in words that no rule knows, with a signature for each name."""
    return f"The doorman turned {name} away because the house is closed for the season"


def ms(clock):
    return int(datetime.fromisoformat(f"2026-03-10T{clock}Z").timestamp()) * 1000


def record(code, job, clock, text, *body):
    cluster, proc = map(int, job.split("."))
    head = f"{code:03} ({cluster:03}.{proc:03}.000) 2026-03-10 {clock} {text}"
    return "\n".join([head, *(f"\t{line}" for line in body), "...", ""])


def submitted(job, clock, host=HOST):
    address = f"192.0.2.1:9618?alias={host}" if host else "192.0.2.1:9618"
    return record(0, job, clock, f"Job submitted from host: <{address}>")


def routed(job, clock, ce=CE):
    return record(27, job, clock, "Job submitted to grid resource", f"GridResource: condor {ce} {ce}:9619")


def executing(job, clock, node):
    return record(1, job, clock, f"Job executing on host: <192.0.2.9:9618?alias={node}>")


def evicted(job, clock):
    return record(4, job, clock, "Job was evicted.", "(0) CPU times")


def terminated(job, clock, code=0):
    return record(5, job, clock, "Job terminated.", f"(1) Normal termination (return value {code})")


def held(job, clock, reason=AUTH, code=0):
    return record(12, job, clock, "Job was held.", reason, f"Code {code} Subcode 0")


def released(job, clock):
    return record(13, job, clock, "Job was released.", "via condor_release (by user alice)")


def removed(job, clock):
    return record(9, job, clock, "Job was aborted.", "via condor_rm (by user alice)")


def gridmanager_hold(job, clock, reason=AUTH):
    head = f"03/10/26 {clock} [77]"
    return f'{head} Updating classad values for {job}:\n{head}    HoldReason = "{reason}"\n'


def gridmanager_failure(job, clock, error=AUTH):
    return f"03/10/26 {clock} [77] ({job}) condor_job_submit() failed: {error}\n"


def _table(clock, host, columns, rows):
    title = f"\n-- Schedd: {host} : <192.0.2.1:9618?... @ 03/10/26 {clock}"
    return "\n".join([title, columns, *rows, "", f"Total for query: {len(rows)} jobs; 0 completed", ""])


def hold_table(clock, *rows, host=HOST, owner="alice"):
    """Each row is a job, the time of its hold, and a reason."""
    lines = [f" {job}  {owner}  3/10 {since[:5]} {reason}" for job, since, reason in rows]
    return _table(clock, host, " ID  OWNER  HELD_SINCE  HOLD_REASON", lines)


def job_table(clock, statuses, host=HOST, command="run.sh"):
    lines = [f" {job}  alice  3/10 08:00  0+00:00:00 {status}  0  0.0 {command}" for job, status in statuses.items()]
    return _table(clock, host, " ID  OWNER  SUBMITTED  RUN_TIME ST PRI SIZE CMD", lines)


def ad(job, clock, since, reason=AUTH, status=5, host=HOST, ce=CE, owner="alice"):
    cluster, proc = job.split(".")
    values = {
        "ClusterId": cluster,
        "EnteredCurrentStatus": ms(since) // 1000,
        "GlobalJobId": f'"{host}#{job}#1"',
        "GridResource": f'"condor {ce} {ce}:9619"',
        "HoldReason": f'"{reason}"' if status == 5 else None,
        "JobStatus": status,
        "Owner": f'"{owner}"',
        "ProcId": proc,
        "ServerTime": clock and ms(clock) // 1000,
    }
    return "".join(f"{name} = {value}\n" for name, value in values.items() if value is not None) + "\n"
