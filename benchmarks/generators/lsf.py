"""LSF 10's jobs as reports, as the long listings of `bjobs`, `bhist` and `bacct`, and as lines of lsb.acct."""

import random
import time
from itertools import islice
from pathlib import Path

from generators.jobs import Job, jobs

_WIDTH, _INDENT = 79, 21
_SEPARATOR = "-" * 78
_RULE = "-" * 60
_REQUEST = "select[type == local] order[r15s:pg] rusage[mem=2000.00:duration=8h:decay=0] span[hosts=1] "
_SCHEDULING = """ SCHEDULING PARAMETERS:
           r15s   r1m  r15m   ut      pg    io   ls    it    tmp    swp    mem
 loadSched   -     -     -     -       -     -    -     -     -      -      -
 loadStop    -     -     -     -       -     -    -     -     -      -      -
"""


def write(path: Path, count: int, seed: int = 1, form: str = "lsb.acct") -> None:
    """Write `count` jobs in one of `FORMS`."""
    chance = random.Random(seed)
    with path.open("w") as file:
        file.writelines(FORMS[form](job, chance) for job in islice(jobs(chance), count))


def _report(job: Job, chance: random.Random) -> str:
    output = "".join(f"step {step}: residual {chance.random():.8f}\n" for step in range(chance.randrange(40)))
    hosts = f"{job.cores}*{job.host}" if job.cores > 1 else job.host
    outcome = f"Exited with exit code {job.exit_code}." if job.exit_code else "Successfully completed."
    return f"""{output}
{_RULE}
Sender: LSF System <lsfadmin@{job.host}>
Subject: Job {job.number}: <{_name(job)}> in cluster <farm> {"Exited" if job.exit_code else "Done"}

Job <{_name(job)}> was submitted from host <login01> by user <{job.user}> in cluster <farm> at {_date(job.submit)}
Job was executed on host(s) <{hosts}>, in queue <{job.queue}>, as user <{job.user}> in cluster <farm> at \
{_date(job.start)}
</home/{job.user}> was used as the home directory.
<{_folder(job)}> was used as the working directory.
Started at {_date(job.start)}
Terminated at {_date(job.end)}
Results reported at {_date(job.end)}

Your job looked like:

{_RULE}
# LSBATCH: User input
#!/bin/sh
#BSUB -q {job.queue}
#BSUB -n {job.cores}
#BSUB -R "rusage[mem=2000] span[hosts=1]"
#BSUB -W 2880
module load python3
{_command(job)}
{_RULE}

{outcome}

Resource usage summary:

    CPU time :                                   {job.cpu + chance.random():.2f} sec.
    Max Memory :                                 {job.resident_kib // 1024} MB
    Average Memory :                             {job.resident_kib / 1400:.2f} MB
    Total Requested Memory :                     {2000 * job.cores}.00 MB
    Delta Memory :                               {2000 * job.cores - job.resident_kib // 1024}.00 MB
    Max Swap :                                   -
    Max Processes :                              {chance.randrange(1, 9)}
    Max Threads :                                {chance.randrange(9, 60)}
    Run time :                                   {job.wall} sec.
    Turnaround time :                            {job.end - job.submit} sec.

The output (if any) is above this job summary.

"""


def _bjobs(job: Job, chance: random.Random) -> str:
    details = f"\n RESOURCE REQUIREMENT DETAILS:\n{_wrapped(f' Combined: {_REQUEST}', f' Effective: {_REQUEST}')}"
    if chance.random() < 0.3:
        reasons = f" Job slot limit reached: {chance.randrange(2, 900)} hosts;\n Not enough memory: 12 hosts;\n"
        start = _wrapped(_header(job, "PEND"), _submitted(job))
        return f"\n{start} PENDING REASONS:\n{reasons}\n{_SCHEDULING}{details}{_SEPARATOR}\n"
    pid, indent = chance.getrandbits(19), " " * _INDENT
    started = f"Started {_tasks(job)}, Execution Home </home/{job.user}>, Execution CWD <{_folder(job)}>;"
    return f"""
{_wrapped(_header(job, "RUN"), _submitted(job), _at(job.start, started))}{_at(job.end, "Resource usage collected.")}
{indent}The CPU time used is {job.cpu} seconds.
{indent}MEM: {job.resident_kib // 1100} Mbytes;  SWAP: 0 Mbytes;  NTHREAD: {chance.randrange(2, 60)}
{indent}PGID: {pid};  PIDs: {pid} {pid + 9} {pid + 11}

 RUNLIMIT
 2880.0 min

{_memory(job)}
{_SCHEDULING}{details}{_SEPARATOR}
"""


def _bhist(job: Job, chance: random.Random) -> str:
    pid = chance.getrandbits(19)
    outcome = f"Exited with exit code {job.exit_code}" if job.exit_code else "Done successfully"
    life = _wrapped(
        _header(job),
        _submitted(job, f"to Queue <{job.queue}>, "),
        _dispatched(job),
        _at(job.start, f"Starting (Pid {pid});"),
        _at(job.start + 1, f"Running with execution home </home/{job.user}>, Execution Pid <{pid}>;"),
        _at(job.end, f"{outcome}. The CPU time used is {job.cpu}.0 seconds;"),
        _at(job.end + 1, "Completed <exit>;" if job.exit_code else "Post job process done successfully;"),
    )
    return f"""
{life}
{_memory(job)}
Summary of time in seconds spent in various states by  {_date(job.end + 1)[:-5]}
  PEND     PSUSP    RUN      USUSP    SSUSP    UNKWN    TOTAL
  {job.start - job.submit:<8} 0        {job.wall:<8} 0        0        0        {job.end - job.submit}
{_SEPARATOR}
"""


def _bacct(job: Job, chance: random.Random) -> str:
    status, turnaround = "exit" if job.exit_code else "done", job.end - job.submit
    ended = _at(job.end, f"Completed <{status}>.")
    return f"""
{_wrapped(_header(job, status.upper()), _submitted(job), _dispatched(job), ended)}
Accounting information about this job:
     Share group charged </{job.vo}/{job.user}>
     CPU_T     WAIT     TURNAROUND   STATUS     HOG_FACTOR    MEM    SWAP
{job.cpu + chance.random():10.2f} {job.start - job.submit:8} {turnaround:14} {status:>8} {job.cpu / turnaround:14.4f} \
{job.resident_kib // 1024:5}M {job.virtual_kib // 1024:6}M
{_SEPARATOR}
"""


def _acct(job: Job, chance: random.Random) -> str:
    hosts, bits = f"{job.cores}" + f' "{job.host}"' * job.cores, chance.getrandbits
    cpu = job.cpu + chance.random()
    return (
        f'"JOB_FINISH" "10.108" {job.end} {job.number} 31875 33554450 {job.cores} {job.submit} 0 0 {job.start} '
        f'"{job.user}" "{job.queue}" "span[hosts=1]" "" "" "login01" "{_folder(job)}" "" "logs/%J.out" "logs/%J.err" '
        f'"{job.submit}.{job.number}" 0 {hosts} {32 if job.exit_code else 64} 12.5 "{_name(job)}" "{_command(job)}" '
        f"{cpu * 0.98:.6f} {cpu * 0.02:.6f} {job.resident_kib} 0 -1 0 0 {bits(20)} {bits(6)} 0 {bits(16)} {bits(16)} "
        f'-1 0 0 0 {bits(18)} {bits(12)} -1 "" "{job.vo}" {job.exit_code << 8} {job.cores} "" "" 0 {job.resident_kib} '
        f'{job.virtual_kib} "" "" "" "" 0 "" 0 "" -1 "/{job.user}" "" "" "" -1 "" "" 2102288 "" {job.start} "" "" 4 '
        '1041 "jfincache" 1086 "-1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 " 1032 "0" 1033 "0" 0 -1 0 0 '
        f'"{_REQUEST}" "" -1 "" -1 0 "" 0 0 "" {job.wall} "{_folder(job)}" 0 "" 0.000000 0.00 0.00 0.00 0.00 {hosts} '
        "-1 0 0 0 0 0\n"
    )


def _name(job: Job) -> str:
    return f"{job.vo}_reco_{job.number % 9973}"


def _folder(job: Job) -> str:
    return f"/scratch/{job.vo}/{job.user}/campaign-{job.number // 500}"


def _command(job: Job) -> str:
    return (
        f"python reconstruct.py --config configs/{job.vo}.yaml --input raw/part-{job.number}.root --threads {job.cores}"
    )


def _header(job: Job, status: str | None = None) -> str:
    listed = f"Status <{status}>, Queue <{job.queue}>, " if status else ""
    return (
        f"Job <{job.number}>, Job Name <{_name(job)}>, User <{job.user}>, Project <{job.vo}>, {listed}"
        f"Command <{_command(job)}>, Share group charged </{job.vo}/{job.user}>, Esub <default>"
    )


def _submitted(job: Job, queue: str = "") -> str:
    files = f"Output File <logs/{job.number}.out>, Error File <logs/{job.number}.err>"
    wishes = f"{job.cores} Task(s), Requested Resources <rusage[mem=2000] span[hosts=1]>"
    return _at(job.submit, f"Submitted from host <login01>, {queue}CWD <{_folder(job)}>, {files}, {wishes};")


def _dispatched(job: Job) -> str:
    return _at(job.start, f"Dispatched {_tasks(job)}, Effective RES_REQ <{_REQUEST}>;")


def _tasks(job: Job) -> str:
    hosts = f"on Host(s) <{job.cores}*{job.host}>"
    return f"{job.cores} Task(s) {hosts}, Allocated {job.cores} Slot(s) {hosts}"


def _memory(job: Job) -> str:
    return f" MEMORY USAGE:\n MAX MEM: {job.resident_kib // 1024} Mbytes;  AVG MEM: {job.resident_kib // 1400} Mbytes\n"


def _date(second: int) -> str:
    return time.asctime(time.gmtime(second))


def _at(second: int, text: str) -> str:
    return f"{_date(second)[:-5]}: {text}"


def _wrapped(*paragraphs: str) -> str:
    step = _WIDTH - _INDENT
    lines = []
    for text in paragraphs:
        lines += [text[:_WIDTH], *(" " * _INDENT + text[at : at + step] for at in range(_WIDTH, len(text), step))]
    return "\n".join(lines) + "\n"


FORMS = {"report": _report, "bjobs": _bjobs, "bhist": _bhist, "bacct": _bacct, "lsb.acct": _acct}
