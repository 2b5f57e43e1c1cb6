"""APEL's batch lines, one for each finished job, as each batch system writes them."""

import random
from itertools import islice
from pathlib import Path

from generators.blah import CE, condor_id
from generators.jobs import Job, clock, jobs, slurm_clock, stamp

_FACTORS = ("1.0", "0.9114035087719299", "1.062", "1.069035087719298", "1.127058823529412")


def write(path: Path, count: int, seed: int = 1, system: str = "HTCondor") -> None:
    """Write `count` lines of one of `SYSTEMS`."""
    chance = random.Random(seed)
    with path.open("w") as file:
        file.writelines(SYSTEMS[system](job, chance) for job in islice(jobs(chance), count))


def _htcondor(job: Job, chance: random.Random) -> str:
    return (
        f"{condor_id(job)}|{job.user}|{job.wall}|{job.cpu}|{job.cpu // 70}|{job.start}|{job.end}|{job.resident_kib}|"
        f"{job.virtual_kib}|{job.cores}|{chance.choice(_FACTORS)}|\n"
    )


def _slurm(job: Job, chance: random.Random) -> str:
    start, end = (stamp("%Y-%m-%dT%H:%M:%S", second) for second in (job.start, job.end))
    cpu = slurm_clock(job.cpu) if job.cpu >= 3600 else f"{clock(job.cpu)[3:]}.{chance.randrange(1000):03}"
    # Slurm measures memory only for a step.
    step, memory = (".batch", f"{job.resident_kib}K|{job.virtual_kib}K") if chance.random() < 0.5 else ("", "|")
    return (
        f"{job.number}{step}|bl_{chance.getrandbits(48):012x}|{job.user}|{job.vo}|{start}|{end}|"
        f"{slurm_clock(job.wall)}|{cpu}|{job.queue}|{job.cores}|1|{job.host[:6]}|{memory}|"
        f"{'FAILED' if job.exit_code else 'COMPLETED'}\n"
    )


def _pbs(job: Job, chance: random.Random) -> str:
    slot = chance.randrange(56)
    slots = f"{slot}-{slot + job.cores - 1}" if job.cores > 1 else slot
    return (
        f"{stamp('%m/%d/%Y %H:%M:%S', job.end)};E;{job.number}.batch.site.example.org;user={job.user} group={job.vo} "
        f"jobname=bl_{chance.getrandbits(48):012x} queue={job.queue} ctime={job.submit} qtime={job.submit} "
        f"etime={job.submit} start={job.start} owner={job.user}@{CE} exec_host={job.host}/{slots} "
        f"Resource_List.neednodes=1:ppn={job.cores} Resource_List.nodect=1 Resource_List.nodes=1:ppn={job.cores} "
        f"Resource_List.pmem=2000mb Resource_List.walltime=48:00:00 session={chance.getrandbits(15)} "
        f"total_execution_slots={job.cores} unique_node_count=1 end={job.end} Exit_status={job.exit_code} "
        f"resources_used.cput={clock(job.cpu)} resources_used.energy_used=0 resources_used.mem={job.resident_kib}kb "
        f"resources_used.vmem={job.virtual_kib}kb resources_used.walltime={clock(job.wall)}\n"
    )


def _sge(job: Job, chance: random.Random) -> str:
    cpu, bits = job.cpu + chance.random(), chance.getrandbits
    return (
        f"{job.queue}:{job.host}:{job.vo}:{job.user}:bl_{bits(48):012x}:{job.number}:sge:0:{job.submit}:{job.start}:"
        f"{job.end}:0:{job.exit_code}:{job.wall}:{cpu * 0.98:.6f}:{cpu * 0.02:.6f}:{job.resident_kib}.000000:0:0:0:0:"
        f"{bits(20)}:{bits(6)}:0:{bits(16)}.000000:{bits(16)}:0:0:0:{bits(14)}:{bits(12)}:{job.vo}:defaultdepartment:"
        f"{'smp' if job.cores > 1 else 'NONE'}:{job.cores}:0:{cpu:.6f}:{cpu * 1.7:.6f}:{chance.random() * 9:.6f}:"
        f"-U {job.vo} -q {job.queue} -l h_rt=172800,h_vmem=4G:0.000000:NONE:{job.virtual_kib * 1024}.000000:0:0\n"
    )


SYSTEMS = {"HTCondor": _htcondor, "Slurm": _slurm, "PBS": _pbs, "SGE": _sge}
