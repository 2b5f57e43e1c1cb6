"""Slurm's tables: `sacct -P` with a job and its batch step in turn, and `squeue` in its default columns."""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from generators.jobs import jobs, slurm_clock, stamp


def write(path: Path, count: int, seed: int = 1, command: str = "sacct") -> None:
    """Write the header and `count` rows of one of `COMMANDS`."""
    with path.open("w") as file:
        file.writelines(islice(COMMANDS[command](random.Random(seed)), count + 1))


def _sacct(chance: random.Random) -> Iterator[str]:
    yield "JobID|JobName|User|Partition|State|ExitCode|Submit|Start|End|Elapsed|TotalCPU|MaxRSS|AllocTRES|NodeList\n"
    for job in jobs(chance):
        times = "|".join(stamp("%Y-%m-%dT%H:%M:%S", second) for second in (job.submit, job.start, job.end))
        state = "FAILED" if job.exit_code else "COMPLETED"
        ran = f"{state}|{job.exit_code}:0|{times}|{slurm_clock(job.wall)}|{slurm_clock(job.cpu)}"
        had = f"cpu={job.cores},mem={2 * job.cores}G,node=1|{job.host[:6]}"
        yield f"{job.number}|reco_{job.number % 9973}|{job.user}|{job.queue}|{ran}||billing={job.cores},{had}\n"
        yield f"{job.number}.batch|batch|||{ran}|{job.resident_kib}K|{had}\n"


def _squeue(chance: random.Random) -> Iterator[str]:
    row = "{:>18} {:>9} {:>8} {:>8} {:>2} {:>10} {:>6} {}\n".format
    yield row("JOBID", "PARTITION", "NAME", "USER", "ST", "TIME", "NODES", "NODELIST(REASON)")
    for job in jobs(chance):
        about = job.number, job.queue, f"reco{job.number % 9973}", job.user
        if chance.random() < 0.3:
            yield row(*about, "PD", "0:00", 1, chance.choice(("(Priority)", "(Resources)", "(Dependency)")))
        else:
            yield row(*about, "R", slurm_clock(job.wall), 1, job.host[:6])


COMMANDS = {"sacct": _sacct, "squeue": _squeue}
