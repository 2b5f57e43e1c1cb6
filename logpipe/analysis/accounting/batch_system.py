"""Checks APEL's batch lines against the batch system's own word."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from logpipe.analysis.accounting.findings import Findings, case_at
from logpipe.analysis.accounting.losses import Losses
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import (
    LSB_ACCT,
    BatchLine,
    BlahLine,
    File,
    SystemRecord,
    load_order,
    reparses,
    schedd_of,
    short_id,
    short_name,
)
from logpipe.analysis.accounting.sites import Site
from logpipe.parsers.apel.rules import LATEST_END

SYSTEMS = {"htcondor.classad": "HTCondor", LSB_ACCT: "LSF", "lsf.job": "LSF", "slurm.acct": "SLURM"}
"""The datasets that hold the batch system's word."""

_TOLERATED_SECONDS = 10
_TOLERATED_SHARE = 0.01


@dataclass
class ExpectedJobs:
    """Which of a site's jobs the store can be expected to have APEL's lines for."""

    since: float = inf
    systems: set[tuple[str, str]] = field(default_factory=set)
    """Each batch system, with the schedd's short name if there is one."""
    checked: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    """Records, by the reason."""

    @classmethod
    def configured(cls, site: Site) -> "ExpectedJobs":
        systems = {("HTCondor", short_name(spec.host)) for spec in site.specs if spec.ce.endswith("-condor")}
        types = (parser.batch_type for parser in site.parsers if parser.batch_type != "HTCondor")
        return cls(systems=systems | {(system, "") for system in types if system})

    def admits(self, system: str, row: SystemRecord) -> bool:
        is_known = any(system == known and _same_schedd(row.schedd, schedd) for known, schedd in self.systems)
        if not is_known:
            self.passed_over[f"of {system}{' at ' * bool(row.schedd)}{row.schedd}, which no APEL line is from"] += 1
        elif row.time < self.since:
            self.passed_over["from before the first APEL line"] += 1
        else:
            self.checked += 1
        return is_known and row.time >= self.since


class CrossCheck:
    """Finds the jobs that the batch system ran and APEL's batch lines lack or state differently."""

    def __init__(self, reader: EventReader, findings: Findings, losses: Losses) -> None:
        self._files = reader.files
        self._owners = reader.owners
        self._findings = findings
        self._losses = losses

    def run(self, records: list[SystemRecord], bucket: Iterable[BlahLine | BatchLine]) -> None:
        """On the rows of one bucket."""
        if not records:
            return
        lines: dict[tuple[Site, str], list[BlahLine | BatchLine]] = {}
        for line in bucket:
            lines.setdefault((self._files[line.file].site, short_id(line.job)), []).append(line)
        for record in _last_runs(self._files, records):
            file = self._files[record.file]
            same = [line for line in lines.get((file.site, record.job.lower()), ()) if _is_same_job(record, line)]
            blah = next((line for line in same if isinstance(line, BlahLine)), None)
            vo = self._owners[blah.owner].vo if blah else record.vo
            if rows := [line for line in same if isinstance(line, BatchLine)]:
                rows.sort(key=lambda row: load_order(self._files, row), reverse=reparses(self._files[rows[0].file]))
                self._compare(record, min(rows, key=lambda row: (bool(row.problem), abs(row.time - record.time))), vo)
            else:
                self._losses.miss(record, vo, has_blah_line=blah is not None)

    def _compare(self, record: SystemRecord, row: BatchLine, vo: str) -> None:
        if row.problem:
            return
        source = f"{self._files[record.file].name}:{record.offset}"
        cpu = None if row.cpu_is_allocation else row.cpu
        for name, ours, theirs in (("wall_mismatch", row.wall, record.wall), ("cpu_mismatch", cpu, record.cpu)):
            if ours is None or theirs is None:
                continue
            if abs(ours - theirs) > max(_TOLERATED_SECONDS, _TOLERATED_SHARE * theirs):
                detail = f"{ours:,.0f} s here, {theirs:,.0f} s in {source}"
                self._findings.add(case_at(self._files[row.file], row, name, vo, detail))


def _last_runs(files: Sequence[File], records: list[SystemRecord]) -> Iterator[SystemRecord]:
    """One record for each job, whatever its requeues and listings. After a long pause, an id is another job's."""

    def order(row: SystemRecord) -> tuple[object, ...]:
        file = files[row.file]
        return row.time, file.dataset == LSB_ACCT, row.cpu is not None, row.wall is not None, file.path, row.offset

    by_job: dict[tuple[Site, str, str], list[SystemRecord]] = {}
    for row in sorted(records, key=order):
        by_job.setdefault((files[row.file].site, row.schedd, row.job), []).append(row)
    for rows in by_job.values():
        yield from (row for row, later in pairwise(rows) if later.time - row.time >= LATEST_END)
        yield rows[-1]


def _is_same_job(record: SystemRecord, line: BlahLine | BatchLine) -> bool:
    is_near = abs(line.time - record.time) < LATEST_END or not record.has_end
    return is_near and _same_schedd(record.schedd, schedd_of(line.job))


def _same_schedd(one: str, other: str) -> bool:
    return one == other or not one or not other
