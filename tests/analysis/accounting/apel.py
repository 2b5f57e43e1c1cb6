"""APEL's files, written for tests."""

import time
from datetime import datetime

CE_HOST = "ce1.example.org"
CE = f"{CE_HOST}:9619/{CE_HOST}-condor"
SPEC = f"{CE},HEPSPEC,10"
PASSWORD = "Fake-Pa55word"
HOUR, DAY = 3600, 86_400


def at(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


END = at("2026-03-10 12:00:00")
NOW = at("2026-09-01 00:00:00")


def job_id(number, host=CE_HOST):
    return f"{host}#{number}.0#1773000000"


JOB, OTHER = job_id(1), job_id(2)


def stamp(moment, form="%Y-%m-%d %H:%M:%S"):
    return time.strftime(form, time.gmtime(moment))


def blah(job=JOB, when=END, fqan="/atlas/Role=pilot", ce=CE, dn="/DC=org/DC=example/CN=Pilot"):
    items = {"timestamp": stamp(when), "userDN": dn, "userFQAN": fqan, "ceID": ce, "jobID": "9.0_ce", "lrmsID": job}
    return " ".join(f'"{key}={value}"' for key, value in items.items() if value is not None) + "\n"


def batch(job=JOB, end=END, wall=HOUR, cpu=None, start=None, cores=1, factor="1.0", memory=1000):
    start = end - wall if start is None else start
    return f"{job}|pilot|{wall}|{wall // 2 if cpu is None else cpu}|0|{start}|{end}|{memory}|2000|{cores}|{factor}|\n"


def slurm(job="77", end=END, state="COMPLETED", memory="10K", cpu="00:30:00", start=None):
    times = "|".join(stamp(each, "%Y-%m-%dT%H:%M:%S") for each in (start or end - HOUR, end))
    return f"{job}|run|pilot|pilots|{times}|01:00:00|{cpu}|grid|1|1|wn1|{memory}|20K|{state}\n"


def pbs(job="77.pbs", slots="0-3"):
    return (
        f"03/10/2026 12:00:00;E;{job};user=pilot group=pilots queue=grid ctime={END - DAY} start={END - HOUR} "
        f"end={END} exec_host=wn1/{slots} resources_used.cput=00:30:00 resources_used.mem=10kb "
        "resources_used.vmem=20kb resources_used.walltime=01:00:00\n"
    )


def lsb_acct(job=77, end=END, start=None, cpu=1800.5, index=0, factor=1.0):
    start = end - HOUR if start is None else start
    return (
        f'"JOB_FINISH" "10.1" {end} {job} 5001 0 1 {END - DAY} 0 0 {start} "pilot" "grid" "" "" "" "{CE_HOST}" "work" '
        f'"" "" "" "1.1" 0 1 "wn1.example.org" 64 {factor} "name" "run" {cpu} 0.0{" -1" * 17} '
        f'"" "atlas" 0 1 "" "" {index} 1000 0 "" "" "" "" 0 "" 0 "" -1\n'
    )


def lsf_report(job=77, end=END, cpu=1800.5):
    started, ended = (stamp(each, "%a %b %d %H:%M:%S %Y") for each in (end - HOUR, end))
    return (
        f"Sender: LSF System <lsf@wn1.example.org>\nSubject: Job {job}: <name> in cluster <c> Done\n\n"
        f"Job <name> was submitted from host <{CE_HOST}> by user <pilot> in cluster <c>.\n"
        f"Started at {started}\nResults reported at {ended}\n\nYour job looked like:\n\n"
        f"{'-' * 60}\n# LSBATCH: User input\nrun\n{'-' * 60}\n\nSuccessfully completed.\n\n"
        f"Resource usage summary:\n\n    CPU time : {cpu} sec.\n\nThe output (if any) is above this job summary.\n\n"
    )


def history(number=1, end=END, wall=HOUR, cpu=1800, host=CE_HOST, more=""):
    return (
        f'ClusterId = {number}\nProcId = 0\nOwner = "pilot"\nGlobalJobId = "{job_id(number, host)}"\nJobStatus = 4\n'
        f"EnteredCurrentStatus = {end}\nCompletionDate = {end}\nRemoteWallClockTime = {wall}.0\n"
        f"RemoteUserCpu = {cpu}.0\nRemoteSysCpu = 0.0\n{more}"
        f'*** Offset = 0 ClusterId = {number} ProcId = 0 Owner = "pilot" CompletionDate = {end}\n'
    )


def sacct(*rows):
    """Each row is an id, an end and a state."""
    lines = (f"{job}|{state}|{stamp(end, '%Y-%m-%dT%H:%M:%S')}|01:00:00|30:00.000\n" for job, end, state in rows)
    return "JobID|State|End|Elapsed|TotalCPU\n" + "".join(lines)


def client_cfg(*specs, site="NORTH", spec_updater="", joiner="", unloader=""):
    """A spec of None leaves its number out."""
    lines = "".join(f"manual_spec{number} = {spec}\n" for number, spec in enumerate(specs or [SPEC], 1) if spec)
    return (
        f"[db]\nusername = apel\npassword = {PASSWORD}\n\n[spec_updater]\nenabled = false\nsite_name = {site}\n"
        f"{lines}{spec_updater}\n[joiner]\nenabled = true\n{joiner}\n[unloader]\nenabled = true\n{unloader}\n"
    )


def parser_cfg(site="NORTH", kind="HTCondor", folder=".", blah="blah", batch="batch", more=""):
    return (
        f"[db]\npassword = {PASSWORD}\n\n[site_info]\nsite_name = {site}\nlrms_server = lrms.example.org\n\n"
        f"[blah]\nenabled = true\ndir = {folder}\nfilename_prefix = {blah}\nsubdirs = false\n\n"
        f"[batch]\nenabled = true\ntype = {kind}\ndir = {folder}\nfilename_prefix = {batch}\n{more}\n"
    )


def message(header, *records):
    bodies = ("".join(f"{key}: {value}\n" for key, value in record.items()) + "%%\n" for record in records)
    return f"APEL-{header}\n{''.join(bodies)}"


def job_message(*changes, version="v0.3"):
    """A record for each dict of changes. With none changed, it is right for `blah()` and `batch()`."""
    record = {"Site": "NORTH", "MachineName": "lrms", "LocalJobId": JOB, "VO": "atlas", "WallDuration": HOUR}
    record |= {"CpuDuration": 1800, "Processors": 1, "EndTime": END, "ServiceLevel": "10.000"}
    return message(f"individual-job-message: {version}", *(record | change for change in changes))


def summary_message(*changes, header="summary-job-message: v0.2"):
    record = {"Site": "NORTH", "Month": 3, "Year": 2026, "VO": "atlas", "SubmitHost": CE, "ServiceLevelType": "HEPSPEC"}
    record |= {"ServiceLevel": "10.000", "WallDuration": HOUR, "CpuDuration": 1800, "NumberOfJobs": 1}
    records = ({key: value for key, value in (record | change).items() if value is not None} for change in changes)
    return message(header, *records)


def sync_message(jobs, month=3):
    return message(
        "sync-message: v0.1", {"Site": "NORTH", "SubmitHost": CE, "NumberOfJobs": jobs, "Month": month, "Year": 2026}
    )
