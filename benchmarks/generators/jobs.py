"""The finished jobs of a large site, which each batch system's generator writes in its own way."""

import random
import time
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from generators.gridmanager import START

_JOBS_A_SECOND = 2
_VOS = ("atlas", "atlas", "atlas", "cms", "cms", "lhcb", "alice", "belle", "dune", "ops")
_HOSTS = [f"wn{number:04}.site.example.org" for number in range(2000)]


class Job(NamedTuple):
    number: int
    vo: str
    user: str
    queue: str
    host: str
    cores: int
    submit: int
    start: int
    end: int
    cpu: int
    resident_kib: int
    virtual_kib: int
    exit_code: int

    @property
    def wall(self) -> int:
        return self.end - self.start


def jobs(chance: random.Random) -> Iterator[Job]:
    """In the order of their ends. They ran for up to two days, and one in twenty failed."""
    draw = chance.random
    now = float(START)
    for number in count(1_000_000):
        now += chance.expovariate(_JOBS_A_SECOND)
        vo, cores = _VOS[int(draw() * len(_VOS))], 8 if draw() < 0.3 else 1
        wall = 1 + int(draw() ** 3 * 172_800)
        start, resident = int(now) - wall, int((0.02 + draw()) * 2_000_000 * cores)
        yield Job(
            number=number,
            vo=vo,
            user=f"{vo}{int(draw() ** 2 * 40):03}",
            queue="long" if wall > 3600 else "short",
            host=_HOSTS[int(draw() * len(_HOSTS))],
            cores=cores,
            submit=start - int(draw() ** 2 * 14_400),
            start=start,
            end=int(now),
            cpu=int(wall * cores * (0.5 + draw() / 2)),
            resident_kib=resident,
            virtual_kib=int(resident * (1.2 + draw())),
            exit_code=chance.choice((1, 2, 127, 137)) if draw() < 0.05 else 0,
        )


def stamp(layout: str, second: int) -> str:
    return time.strftime(layout, time.gmtime(second))


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def slurm_clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86_400)
    return f"{days}-{clock(rest)}" if days else clock(rest)
