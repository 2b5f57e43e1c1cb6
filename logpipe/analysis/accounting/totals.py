"""Sums per site, month and VO: what APEL publishes, by its own arithmetic, and what it loses."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import Literal, NamedTuple, get_args

from logpipe.analysis.accounting.ces import CeHosts, JobOrigin
from logpipe.analysis.accounting.findings import Status
from logpipe.analysis.accounting.periods import Month, month_at
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, GridOwner
from logpipe.analysis.accounting.sites import Site, Spec
from logpipe.stores.window import Window

NONE = "None"
"""What APEL writes for an unknown VO or submit host."""

Basis = Literal["predicted", "log", "messages"]
"""What a figure rests on: the files alone, APEL's own log, or the messages that it wrote."""

_Key = tuple[Site, Month, str, str | None]
"""The last two are the VO in lower case, and `Total.ce`."""


class JobRecord(NamedTuple):
    """One job record of APEL."""

    site: Site
    batch: BatchLine
    blah: BlahLine | None
    owner: GridOwner | None
    """Both are None for a local job."""
    spec: Spec
    vo: str
    is_published: bool
    """No VO filter withholds it."""

    @property
    def origin(self) -> JobOrigin | None:
        """None for a local job."""
        return JobOrigin(self.owner.ce, "") if self.owner else None


@dataclass
class Total:
    """What one VO's jobs add up to at one site in one month. Times are in seconds."""

    site: str
    month: Month
    vo: str
    """Empty for lost jobs whose VO no line states."""
    has_specs: bool
    ce: str | None = None
    """The host, if these are the jobs of one CE only. It is empty for those of no known CE."""
    jobs: int = 0
    wall: int = 0
    cpu: int = 0
    core_seconds: int = 0
    normalised_wall: int = 0
    normalised_cpu: int = 0
    work: int = 0
    """Wall time times APEL's count of cores times the spec, in HS23-seconds."""
    basis: Basis | None = None
    """The weakest of its jobs', or None if none is published."""
    withheld_jobs: int = 0
    pending_jobs: int = 0
    unverified_jobs: int = 0
    lost_jobs: int = 0
    lost_jobs_without_usage: int = 0
    lost_wall: int = 0
    lost_cpu: int = 0
    lost_core_seconds: int = 0
    lost_normalised_wall: int = 0
    lost_normalised_cpu: int = 0
    lost_work: int = 0

    @property
    def efficiency(self) -> float | None:
        return self.cpu / self.core_seconds if self.core_seconds else None

    @property
    def hours(self) -> tuple[int, int]:
        """Published and lost: HS23-hours, or core-hours if the site's specs are not known."""
        published, lost = (self.work, self.lost_work) if self.has_specs else (self.core_seconds, self.lost_core_seconds)
        return round(published / 3600), round(lost / 3600)

    @property
    def unit(self) -> str:
        return "HS23-hours" if self.has_specs else "core-hours"


def normalised(seconds: int, hs06: Decimal) -> int:
    """Exact, with halves rounded up, as MySQL does."""
    return floor(seconds * Fraction(hs06) + Fraction(1, 2))


class Totals:
    """Adds up jobs as they are published, withheld or lost."""

    def __init__(self, window: Window, ce_hosts: CeHosts) -> None:
        self._window = window
        self._ce_hosts = ce_hosts
        self._totals: dict[_Key, Total] = {}
        self._groups: dict[tuple[object, ...], tuple[JobRecord, list[int], set[Basis]]] = {}
        self._lost: dict[tuple[_Key, Spec], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, job: JobRecord, basis: Basis) -> None:
        site, row, _, owner, spec, vo, _ = job
        key = site, month_at(row.end), owner or vo.lower(), spec.level, row.nodes, row.processors
        _, sums, bases = self._groups.get(key) or self._groups.setdefault(key, (job, [0, 0, 0, 0], set()))
        sums[0] += 1
        sums[1] += row.scaled_wall
        sums[2] += row.scaled_cpu
        sums[3] += row.scaled_wall * (row.cores or 1)
        bases.add(basis)

    def withhold(self, site: Site, end: int, vo: str, origin: JobOrigin | None) -> None:
        for _, total in self._totals_of(site, end, vo, origin):
            total.withheld_jobs += 1

    def lose(
        self,
        site: Site,
        end: int,
        vo: str,
        origin: JobOrigin | None,
        status: Status,
        spec: Spec,
        usage: tuple[int, int, int] | None,
    ) -> None:
        """`usage` is the scaled wall time, the scaled CPU time and the cores."""
        for key, total in self._totals_of(site, end, vo, origin):
            total.pending_jobs += status == "pending"
            total.unverified_jobs += status == "unverified"
            if status != "confirmed":
                continue
            total.lost_jobs += 1
            if usage is None or min(usage) < 0:
                total.lost_jobs_without_usage += 1
                continue
            wall, cpu, cores = usage
            sums = self._lost[key, spec]
            sums[0] += wall
            sums[1] += cpu
            sums[2] += wall * (cores or 1)

    def finish(self) -> dict[tuple[Site, Month, str], Total]:
        """By site, month and VO in lower case. APEL rounds each of its groups, and then adds them up."""
        for job, (jobs, wall, cpu, core_seconds), bases in self._groups.values():
            for _, total in self._totals_of(job.site, job.batch.end, job.vo, job.origin):
                total.jobs += jobs
                total.wall += wall
                total.cpu += cpu
                total.core_seconds += core_seconds
                total.basis = min(*bases, total.basis or "messages", key=get_args(Basis).index)
                if benchmark := job.spec.benchmark:
                    total.normalised_wall += normalised(wall, benchmark.hs06)
                    total.normalised_cpu += normalised(cpu, benchmark.hs06)
                    total.work += normalised(wall, benchmark.hs06) * (job.batch.processors or 1)
        for (key, spec), (wall, cpu, core_seconds) in self._lost.items():
            total = self._totals[key]
            total.lost_wall += wall
            total.lost_cpu += cpu
            total.lost_core_seconds += core_seconds
            if benchmark := spec.benchmark:
                total.lost_normalised_wall += normalised(wall, benchmark.hs06)
                total.lost_normalised_cpu += normalised(cpu, benchmark.hs06)
                total.lost_work += normalised(core_seconds, benchmark.hs06)
        return {key[:3]: total for key, total in self._totals.items() if total.ce is None}

    def by_ce(self) -> list[Total]:
        """The same sums, split by CE. Call it after `finish`."""
        return [total for total in self._totals.values() if total.ce is not None]

    def _totals_of(self, site: Site, end: int, vo: str, origin: JobOrigin | None) -> Iterator[tuple[_Key, Total]]:
        """The site's and the CE's, if the job ended within the window."""
        if not self._window.covers(end * 1000):
            return
        month = month_at(end)
        for ce in (None, self._ce_hosts.of(site.name, origin) if origin else ""):
            if (key := (site, month, vo.lower(), ce)) not in self._totals:
                self._totals[key] = Total(site.name, month, vo, site.has_specs, ce)
            yield key, self._totals[key]
