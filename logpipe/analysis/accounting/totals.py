"""Sums per site, month and VO: what APEL publishes, by its own arithmetic, and what it loses."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import NamedTuple

from logpipe.analysis.accounting.findings import Status
from logpipe.analysis.accounting.periods import Month, month_at
from logpipe.analysis.accounting.rows import BatchLine, GridOwner
from logpipe.analysis.accounting.sites import Site, Spec
from logpipe.stores.window import Window

NONE = "None"
"""What APEL writes for an unknown VO or submit host."""


class JobRecord(NamedTuple):
    """One job record of APEL."""

    site: Site
    batch: BatchLine
    owner: GridOwner | None
    """None for a local job."""
    spec: Spec
    vo: str
    is_published: bool

    @property
    def size(self) -> tuple[int, int]:
        """Nodes and cores, as APEL stores them."""
        return (0, 0) if self.site.hides_cores(self.batch.system) else (self.batch.nodes, self.batch.cores)


@dataclass
class Total:
    """What one VO's jobs add up to at one site in one month. Times are in seconds."""

    site: str
    month: Month
    vo: str
    """Empty for lost jobs whose VO no line states."""
    has_specs: bool
    jobs: int = 0
    wall: int = 0
    cpu: int = 0
    core_seconds: int = 0
    normalised_wall: int = 0
    normalised_cpu: int = 0
    withheld_jobs: int = 0
    pending_jobs: int = 0
    unverified_jobs: int = 0
    lost_jobs: int = 0
    lost_jobs_without_usage: int = 0
    lost_wall: int = 0
    lost_cpu: int = 0
    lost_normalised_wall: int = 0
    lost_normalised_cpu: int = 0

    @property
    def efficiency(self) -> float | None:
        return self.cpu / self.core_seconds if self.core_seconds else None


def normalised(seconds: int, hs06: Decimal) -> int:
    """Exact, with halves rounded up, as MySQL does."""
    return floor(seconds * Fraction(hs06) + Fraction(1, 2))


class Totals:
    """Adds up jobs as they are joined or lost."""

    def __init__(self, window: Window) -> None:
        self.jobs_by_ce: Counter[tuple[Site, Month, str]] = Counter()
        """What sync messages count. The CE id is in lower case."""
        self._window = window
        self._totals: dict[tuple[Site, Month, str], Total] = {}
        self._groups: dict[tuple[object, ...], tuple[JobRecord, list[int]]] = {}
        self._lost: dict[tuple[Site, Month, str, Spec], list[int]] = defaultdict(lambda: [0, 0])

    def add(self, job: JobRecord) -> None:
        site, row, owner, spec, vo, is_published = job
        if not self._window.covers(row.time * 1000):
            return
        month = month_at(row.time)
        if not is_published:
            self._total(site, month, vo).withheld_jobs += 1
            return
        key = site, month, owner or vo.lower(), spec.level, job.size
        _, sums = self._groups.get(key) or self._groups.setdefault(key, (job, [0, 0, 0, 0]))
        sums[0] += 1
        sums[1] += row.scaled_wall
        sums[2] += row.scaled_cpu
        sums[3] += row.scaled_wall * (row.cores or 1)

    def lose(self, site: Site, end: int, vo: str, status: Status, spec: Spec, usage: tuple[int, int] | None) -> None:
        """`usage` is the scaled wall and CPU time."""
        if not self._window.covers(end * 1000):
            return
        total = self._total(site, month_at(end), vo)
        total.pending_jobs += status == "pending"
        total.unverified_jobs += status == "unverified"
        if status != "confirmed":
            return
        total.lost_jobs += 1
        if usage is None:
            total.lost_jobs_without_usage += 1
            return
        sums = self._lost[site, total.month, total.vo, spec]
        sums[0] += usage[0]
        sums[1] += usage[1]

    def finish(self) -> dict[tuple[Site, Month, str], Total]:
        """By site, month and VO in lower case. APEL rounds each of its groups, and then adds them up."""
        for job, (jobs, wall, cpu, core_seconds) in self._groups.values():
            total = self._total(job.site, month_at(job.batch.time), job.vo)
            total.jobs += jobs
            total.wall += wall
            total.cpu += cpu
            total.core_seconds += core_seconds
            if benchmark := job.spec.benchmark:
                total.normalised_wall += normalised(wall, benchmark.hs06)
                total.normalised_cpu += normalised(cpu, benchmark.hs06)
            self.jobs_by_ce[job.site, total.month, job.owner.ce_key if job.owner else NONE.lower()] += jobs
        for (site, month, vo, spec), (wall, cpu) in self._lost.items():
            total = self._total(site, month, vo)
            total.lost_wall += wall
            total.lost_cpu += cpu
            if benchmark := spec.benchmark:
                total.lost_normalised_wall += normalised(wall, benchmark.hs06)
                total.lost_normalised_cpu += normalised(cpu, benchmark.hs06)
        return self._totals

    def _total(self, site: Site, month: Month, vo: str) -> Total:
        key = site, month, vo.lower()
        return self._totals.get(key) or self._totals.setdefault(key, Total(site.name, month, vo, site.has_specs))
