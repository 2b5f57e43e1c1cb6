"""HTCondor's `history` file: one job ad of 60 attributes for each finished job."""

import random
from itertools import islice
from pathlib import Path

from generators.blah import CE, condor_id
from generators.jobs import Job, jobs


def write(path: Path, count: int, seed: int = 1) -> None:
    """Write `count` ads."""
    chance = random.Random(seed)
    with path.open("w") as file:
        for job in islice(jobs(chance), count):
            offset = file.tell()
            file.write("".join(f"{name} = {value}\n" for name, value in _attributes(job, chance).items()))
            file.write(
                f'*** Offset = {offset} ClusterId = {job.number} ProcId = 0 Owner = "{job.user}" '
                f"CompletionDate = {job.end}\n"
            )


def _attributes(job: Job, chance: random.Random) -> dict[str, object]:
    folder = f"/var/lib/condor-ce/spool/{job.number % 10_000}/0/cluster{job.number}.proc0.subproc0"
    texts = {
        "MyType": "Job",
        "TargetType": "Machine",
        "GlobalJobId": condor_id(job),
        "Owner": job.user,
        "User": f"{job.user}@site.example.org",
        "AccountingGroup": f"group_{job.vo}.{job.user}",
        "Cmd": f"{folder}/pilot.sh",
        "Arguments": f"--queue {job.queue} --id {chance.getrandbits(64):016x}",
        "Environment": f"CONDORCE_COLLECTOR_HOST={CE}:9619 HOME=/home/{job.user}",
        "Iwd": folder,
        "In": "/dev/null",
        "Out": "_condor_stdout",
        "Err": "_condor_stderr",
        "LastRemoteHost": f"slot1_{chance.randrange(64)}@{job.host}",
        "RoutedFromJobId": f"{job.number - 70_000}.0",
        "RouteName": "Local_Condor",
        "ShouldTransferFiles": "YES",
        "WhenToTransferOutput": "ON_EXIT",
        "x509userproxysubject": f"/DC=org/DC=example/OU=Robots/CN=Robot: Pilot {job.user}",
        "x509UserProxyVOName": job.vo,
        "x509UserProxyFirstFQAN": f"/{job.vo}/Role=pilot/Capability=NULL",
    }
    return {
        **{name: f'"{text}"' for name, text in texts.items()},
        **dict.fromkeys(("ProcId", "JobPrio", "NumRestarts", "NumSystemHolds", "TotalSuspensions", "ExitStatus"), 0),
        **dict.fromkeys(("NumJobStarts", "NumShadowStarts", "JobRunCount", "MinHosts", "MaxHosts"), 1),
        **dict.fromkeys(("ExitBySignal", "OnExitHold", "PeriodicHold", "PeriodicRelease", "LeaveJobInQueue"), "false"),
        **dict.fromkeys(("JobStartDate", "JobCurrentStartDate", "LastMatchTime"), job.start),
        **dict.fromkeys(("CompletionDate", "EnteredCurrentStatus", "JobFinishedHookDone"), job.end),
        **dict.fromkeys(("RemoteWallClockTime", "CommittedSlotTime"), float(job.wall)),
        "ClusterId": job.number,
        "JobUniverse": 5,
        "JobStatus": 4,
        "LastJobStatus": 2,
        "QDate": job.submit,
        "ExitCode": job.exit_code,
        "RequestCpus": job.cores,
        "RequestMemory": 2000 * job.cores,
        "RemoteUserCpu": float(job.cpu),
        "RemoteSysCpu": float(job.cpu // 70),
        "ResidentSetSize": job.resident_kib,
        "ImageSize": job.virtual_kib,
        "DiskUsage": chance.getrandbits(22),
        "MemoryUsage": "((ResidentSetSize + 1023) / 1024)",
        "Requirements": '(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (TARGET.Memory >= RequestMemory)',
    }
