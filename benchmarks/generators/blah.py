"""APEL's blah lines from one HTCondor-CE. One in five has several FQANs, as a user's own proxy does."""

import random
from itertools import islice
from pathlib import Path

from generators.jobs import Job, jobs, stamp

CE = "ce01.site.example.org"


def write(path: Path, count: int, seed: int = 1) -> None:
    """Write `count` lines."""
    chance = random.Random(seed)
    with path.open("w") as file:
        file.writelines(_line(job, chance) for job in islice(jobs(chance), count))


def condor_id(job: Job) -> str:
    return f"{CE}#{job.number}.0#{job.submit}"


def _line(job: Job, chance: random.Random) -> str:
    groups = [f"/{job.vo}/Role={chance.choice(('pilot', 'production', 'lcgadmin', 'NULL'))}"]
    if chance.random() < 0.2:
        groups += [f"/{job.vo}/Role=NULL", f"/{job.vo}/{chance.choice(('de', 'uk', 'us'))}/Role=NULL"]
    fqans = " ".join(f'"userFQAN={group}/Capability=NULL"' for group in groups)
    return (
        f'"timestamp={stamp("%Y-%m-%d %H:%M:%S", job.end)}" '
        f'"userDN=/DC=org/DC=example/OU=Robots/CN=Robot: Pilot {job.user}" {fqans} "ceID={CE}:9619/{CE}-condor" '
        f'"jobID={job.number - 70_000}.0_{CE}" "lrmsID={condor_id(job)}" "localUser={job.user}"\n'
    )
