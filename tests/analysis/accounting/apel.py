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
SOON = END + 3 * DAY + HOUR
"""The jobs are due, and a client that ran the day after their end has not stopped yet."""
NOW = at("2026-09-01 00:00:00")


def job_id(number, host=CE_HOST):
    return f"{host}#{number}.0#1773000000"


JOB, OTHER = job_id(1), job_id(2)


def stamp(moment, form="%Y-%m-%d %H:%M:%S"):
    return time.strftime(form, time.gmtime(moment))


def blah(job=JOB, when=END, fqan="/atlas/Role=pilot", ce=CE, dn="/DC=org/DC=example/CN=Pilot"):
    items = {"timestamp": stamp(when), "userDN": dn, "userFQAN": fqan, "ceID": ce, "jobID": "9.0_ce", "lrmsID": job}
    return " ".join(f'"{key}={value}"' for key, value in items.items() if value is not None) + "\n"


def batch(job=JOB, end=END, wall=HOUR, cpu=None, start=None, cores=1, factor="1.0", memory=1000, user="pilot"):
    start = end - wall if start is None else start
    return f"{job}|{user}|{wall}|{wall // 2 if cpu is None else cpu}|0|{start}|{end}|{memory}|2000|{cores}|{factor}|\n"


def slurm(job="77", end=END, state="COMPLETED", memory="10K", cpu="00:30:00", start=None, user="pilot|pilots"):
    times = "|".join(stamp(each, "%Y-%m-%dT%H:%M:%S") for each in (start or end - HOUR, end))
    return f"{job}|run|{user}|{times}|01:00:00|{cpu}|grid|1|1|wn1|{memory}|20K|{state}\n"


def pbs(job="77.pbs", slots="0-3"):
    return (
        f"03/10/2026 12:00:00;E;{job};user=pilot group=pilots queue=grid ctime={END - DAY} start={END - HOUR} "
        f"end={END} exec_host=wn1/{slots} resources_used.cput=00:30:00 resources_used.mem=10kb "
        "resources_used.vmem=20kb resources_used.walltime=01:00:00\n"
    )


def sge(job=77, end=END, task=0, unit=1):
    times = ":".join(str(each * unit) for each in (end - DAY, end - HOUR, end))
    usage = f"0:0:{HOUR}:" + "0:" * 17 + f"NONE:dept:NONE:1:{task}:1800.0:9.5:0.0:-q grid:0.0:NONE:3000.0"
    return f"grid:wn1:pilots:pilot:run:{job}:sge:0:{times}:{usage}\n"


def lsb_acct(job=77, end=END, start=None, cpu=1800.5, index=0, factor=1.0, host="wn1.example.org"):
    start = end - HOUR if start is None else start
    return (
        f'"JOB_FINISH" "10.1" {end} {job} 5001 0 1 {END - DAY} 0 0 {start} "pilot" "grid" "" "" "" "{CE_HOST}" "work" '
        f'"" "" "" "1.1" 0 1 "{host}" 64 {factor} "name" "run" {cpu} 0.0{" -1" * 17} '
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


def _ini(sections, changes):
    """`changes` has lines of `key = value` for some sections. They replace that key, and a bare key removes it."""
    text = ""
    for section, keys in sections.items():
        for line in filter(None, changes.get(section, "").split("\n")):
            key, is_set, value = line.partition("=")
            keys = keys | {key.strip(): value.strip() if is_set else None}
        text += f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
    return text


DB = {"username": "apel", "password": PASSWORD, "hostname": "localhost", "port": 3306, "name": "apelclient"}
LOGGING = {"logfile": "apel.log", "level": "INFO", "console": "false"}


def client_cfg(*specs, site="NORTH", **changes):
    """A spec of None leaves its number out."""
    manual = {f"manual_spec{number}": spec for number, spec in enumerate(specs or [SPEC], 1)}
    unloader = {"enabled": "true", "dir_location": "/var/spool/apel", "interval": "latest"}
    unloader |= dict.fromkeys(("send_summaries", "dict_benchmark_type", "withhold_dns", "send_ur"), "false")
    sections = {"db": DB, "spec_updater": {"enabled": "false", "site_name": site, **manual}}
    sections |= {"joiner": {"enabled": "true", "local_jobs": "false"}, "unloader": unloader}
    return _ini(sections | {"ssm": {"enabled": "true"}, "logging": LOGGING}, changes)


def parser_cfg(site="NORTH", kind="HTCondor", folder=".", blah="blah", batch="batch", more="", of_blah="", **changes):
    """`more` changes [batch], and `of_blah` changes [blah]."""
    common = {"enabled": "true", "dir": folder, "subdirs": "false"}
    sections = {"db": DB, "site_info": {"site_name": site, "lrms_server": "lrms.example.org"}}
    sections |= {"blah": common | {"filename_prefix": blah}}
    sections |= {"batch": common | {"type": kind, "filename_prefix": batch, "parallel": "true"}, "logging": LOGGING}
    return _ini(sections, changes | {"batch": more, "blah": of_blah})


def local_client(*specs, **changes):
    """With `local_jobs`."""
    local = "lrms_server = lrms.example.org\nspec_type = HEPSPEC\nspec_value = 10"
    return client_cfg(*specs, spec_updater=local, joiner="local_jobs = true", **changes)


def _logged(when, logger, *texts):
    return "".join(f"{stamp(when)},{number:03} - {logger} - INFO - {text}\n" for number, text in enumerate(texts))


def parser_log(when=END + DAY, blah=1, batch=1, site="NORTH", kind="HTCondor", options=(), crash=None, name="20260311"):
    """One run. `blah` and `batch` are a file's parsed lines, those and its failed lines, an error, or None."""
    texts = ["Starting apel parser version 2.5.0"]
    for side, outcome in (("blah", blah), ("batch", batch)):
        texts += [f"Setting up parser for {'blah' if side == 'blah' else kind} files", f"Site: {site}; batch system: x"]
        texts += options * (side == "batch")
        texts += [f"Parsing file: {side}-{name}-ce1"] * (outcome is not None)
        if isinstance(outcome, str):
            texts.append(f"Failed to parse {side}-{name}-ce1 due to a database problem: {outcome}")
        elif outcome == 0:
            texts.append("Failed to parse file.  Is PBSParser correct?")
        elif outcome is not None:
            parsed, failed = outcome if isinstance(outcome, tuple) else (outcome, 0)
            texts += [f"Parsed {parsed} lines", "Ignored 0 lines (incomplete jobs)", f"Failed to parse {failed} lines"]
    return _logged(when, "parser", *texts, *_ending(crash, "Parser has completed."))


def client_log(when=END + DAY + 60, records=1, crash=None, is_first=True, version="2.5.0"):
    texts = [f"Starting apel client version {version}", *["Getting records updated since: None"] * is_first]
    if not crash:
        texts.append(f"Unloaded {records} records in 1 messages." if records else "No usage records unloaded. If so")
    return _logged(when, "client", *texts, *_ending(crash, "Client finished"))


def _ending(crash, otherwise):
    return ("Please send a bug report with following information:", crash) if crash else (otherwise,)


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
