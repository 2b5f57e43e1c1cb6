"""APEL's load and join, for the lines of one job id at one site."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from logpipe.analysis.accounting.absence import Absence, delay_of
from logpipe.analysis.accounting.findings import Findings, Status, case_at
from logpipe.analysis.accounting.periods import DAY, is_zone_offset, month_at, readable
from logpipe.analysis.accounting.reading import BATCH, BLAH, LSB_ACCT, EventReader
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, File, by_time, load_order, nearest, neighbours
from logpipe.analysis.accounting.sites import Site, Spec
from logpipe.analysis.accounting.totals import NONE, JobRecord, Totals

EARLIEST_END = -DAY
LATEST_END = 28 * DAY
"""From the blah timestamp. The latest is not included."""

_LONGEST_ID = 60

Line = TypeVar("Line", BlahLine, BatchLine)


class Lines(NamedTuple):
    """All that have one id at one site, with those that APEL drops."""

    site: Site
    blahs: list[BlahLine]
    batches: list[BatchLine]


class Join:
    """Pairs batch lines with blah lines and specs as APEL does, and explains each that stays alone."""

    def __init__(self, reader: EventReader, findings: Findings, totals: Totals, absence: Absence) -> None:
        self._files = reader.files
        self._owners = reader.owners
        self._findings = findings
        self._totals = totals
        self._absence = absence

    def run(self, lines: Lines) -> list[JobRecord]:
        site, blahs, batches = lines
        if len(blahs) > 1 or len(batches) > 1:
            blahs.sort(key=lambda row: (row.time, load_order(self._files, row)))
            batches.sort(key=lambda row: (row.time, load_order(self._files, row)))
        blahs = self._load(lines, blahs, "duplicate_blah", self._blah_key, last_wins=False)
        batches = self._load(lines, batches, "duplicate_batch", by_time, last_wins=site.reparses)
        by_ce: dict[str, list[BlahLine]] = {}
        for blah in blahs:
            by_ce.setdefault(self._owners[blah.owner].ce_key, []).append(blah)
        jobs = []
        for row in batches:
            for name, detail in _odd_values(site, row):
                self._flag(lines, name, row, detail)
            if job := self._match(lines, row, by_ce):
                jobs.append(job)
                self._totals.add(job)
        if len(jobs) > 1:
            self._flag_repeats(lines, jobs)
        if len(batches) != len(lines.batches) or not batches:
            self._lose_unloaded(lines, blahs, batches)
        return jobs

    def _blah_key(self, row: BlahLine) -> Hashable:
        return row.time, self._owners[row.owner].ce_key

    def _load(
        self, lines: Lines, rows: list[Line], repeat: str, key: Callable[[Line], Hashable], *, last_wins: bool
    ) -> list[Line]:
        """The rows that APEL's table ends up with."""
        if len(rows) == 1 and not rows[0].problem:
            return rows
        copies: dict[Hashable, list[Line]] = {}
        for row in rows:
            if row.problem:
                self._flag(lines, row.problem, row)
            else:
                copies.setdefault(key(row), []).append(row)
        loaded = []
        for same in copies.values():
            loaded.append(winner := same.pop(-1 if last_wins else 0))
            for row in {row.job: row for row in reversed(same)}.values():
                self._flag(lines, repeat, row, self._describe_copies(winner, same))
        return loaded

    def _describe_copies(self, winner: Line, others: list[Line]) -> str:
        values = slice(BlahLine._fields.index("problem"), None)
        differ = ", which differ" if any(row[values] != winner[values] for row in others) else ""
        return f"{len(others) + 1} copies{differ}; APEL keeps {self._files[winner.file].name}:{winner.offset}"

    def _match(self, lines: Lines, row: BatchLine, by_ce: dict[str, list[BlahLine]]) -> JobRecord | None:
        """Where several blah rows fit, APEL takes any. This takes the nearest in time."""
        site, end = lines.site, row.time
        timely = [
            blah
            for blahs in by_ce.values()
            for blah in neighbours(blahs, end)
            if EARLIEST_END <= end - blah.time < LATEST_END
        ]
        if len(timely) > 1:
            timely.sort(key=lambda blah: (abs(end - blah.time), load_order(self._files, blah)))
        for blah in timely:
            specs = site.specs_for(self._owners[blah.owner].ce_key, end)
            if specs and not specs[0].cut_off:
                return self._joined(lines, row, blah, specs)
        status = self._explain(lines, row, timely, has_blah_rows=bool(by_ce))
        if spec := site.local_spec:
            vo = row.group or NONE
            return JobRecord(site, row, None, spec, vo, spec.publishes(vo))
        self._lose(lines, row, status, timely[0] if timely else None)
        return None

    def _joined(self, lines: Lines, row: BatchLine, blah: BlahLine, specs: list[Spec]) -> JobRecord:
        owner, spec = self._owners[blah.owner], specs[0]
        job = JobRecord(lines.site, row, owner, spec, owner.vo, spec.publishes(owner.vo))
        if not job.is_published:
            self._flag(lines, "vo_not_published", row, owner.vo, blah)
        if blah.time != row.time and owner.is_htcondor_ce and is_zone_offset(blah.time - row.time):
            self._flag(lines, "timestamp_offset", row, f"blah is {(blah.time - row.time) / 3600:+g} h off", blah)
        if spec.is_invalid:
            self._flag(lines, "spec_type_invalid", row, f"the spec is '{spec.benchmark}'", blah)
        if len(specs) > 1 and any(other.level != spec.level for other in specs):
            self._flag(lines, "spec_conflict", row, " or ".join(str(each.benchmark) for each in specs), blah)
        return job

    def _explain(self, lines: Lines, row: BatchLine, timely: list[BlahLine], *, has_blah_rows: bool) -> Status:
        """Raise the one reason for which a loaded batch row does not join, unless a line finding has given it."""
        if not lines.blahs:
            file = self._files[row.file]
            status = self._absence.status(file, (BLAH,), row.time, delay_of(file))
            self._flag(lines, "batch_without_blah", row, status=status)
            return status
        if timely:
            name, blah, detail = self._spec_problem(lines.site, row.time, timely)
            self._flag(lines, name, row, detail or self._owners[blah.owner].ce, blah)
        elif has_blah_rows:
            stamp = (nearest(lines.blahs, row.time) or row).time
            self._flag(lines, "outside_join_window", row, f"blah {readable(stamp)}, end {readable(row.time)}")
        return "confirmed"

    def _spec_problem(self, site: Site, end: int, timely: list[BlahLine]) -> tuple[str, BlahLine, str]:
        owners = [(blah, self._owners[blah.owner]) for blah in timely]
        for blah, owner in owners:
            if specs := site.specs_for(owner.ce_key, end):
                return "site_name_mismatch", blah, specs[0].cut_off
        for blah, owner in owners:
            if site.stranded_spec(owner.ce_key):
                return "spec_numbering_gap", blah, ""
        for blah, owner in owners:
            if site.spec_of_host(owner.ce_host, end):
                return "ce_id_mismatch", blah, ""
        return "missing_spec", timely[0], ""

    def _flag_repeats(self, lines: Lines, jobs: list[JobRecord]) -> None:
        """The elements of an LSF array share the id that APEL joins on, and are different jobs."""
        runs: dict[str, list[BatchLine]] = {}
        for job in jobs:
            if job.owner:
                runs.setdefault(job.batch.job.lower(), []).append(job.batch)
        for row in (row for rows in runs.values() if len(rows) > 1 for row in rows):
            self._flag(lines, "job_counted_twice", row, f"ended {readable(row.time)}")

    def _lose_unloaded(self, lines: Lines, blahs: list[BlahLine], batches: list[BatchLine]) -> None:
        """Count a job that has no loaded batch row, once however many lines it has."""
        if lines.batches:
            loaded = {row.job.lower() for row in batches}
            dropped = {row.job.lower(): row for row in sorted(lines.batches, key=lambda row: row.has_end)}
            for job in dropped.keys() - loaded:
                self._lose(lines, dropped[job], "confirmed")
            return
        status: Status = "confirmed"
        for blah in blahs:
            file = self._files[blah.file]
            delay = delay_of(file) if self._owners[blah.owner].is_htcondor_ce else LATEST_END
            status = self._absence.status(file, (BATCH, LSB_ACCT), blah.time, delay)
            self._flag(lines, "blah_without_batch", blah, status=status)
        self._lose(lines, (blahs or lines.blahs)[-1], status)

    def _lose(self, lines: Lines, row: BlahLine | BatchLine, status: Status, blah: BlahLine | None = None) -> None:
        end, vo, ce, host = self._about(lines, row, blah)
        spec = lines.site.likely_spec(ce.lower(), host or row.job.partition("#")[0].lower(), end)
        self._totals.lose(lines.site, end, vo, status, spec, _usage(row) if isinstance(row, BatchLine) else None)

    def _flag(
        self,
        lines: Lines,
        name: str,
        row: BlahLine | BatchLine,
        detail: str = "",
        blah: BlahLine | None = None,
        status: Status = "confirmed",
    ) -> None:
        end, vo, ce, _ = self._about(lines, row, blah)
        self._findings.add(case_at(self._files[row.file], row, name, vo, detail, status, ce)._replace(time=end))

    def _about(self, lines: Lines, row: BlahLine | BatchLine, blah: BlahLine | None) -> tuple[int, str, str, str]:
        """The job's end, VO, CE id and CE host. A line borrows from its partner what it does not state."""
        if isinstance(row, BlahLine):
            batch = nearest(lines.batches, row.time)
            is_partner = batch and batch.has_end and abs(batch.time - row.time) < LATEST_END
            blah, end = row, batch.time if batch and is_partner else row.time
        else:
            blah = blah or nearest(lines.blahs, row.time)
            end = blah.time if blah and not row.has_end and self._owners[blah.owner].is_htcondor_ce else row.time
        if blah is None:
            return end, "", "", ""
        owner = self._owners[blah.owner]
        return end, owner.vo, owner.ce, owner.ce_host


def _usage(row: BatchLine) -> tuple[int, int] | None:
    """What APEL would have stored, had it taken the line."""
    if row.wall is None or row.wall < 0 or (row.cpu or 0) < 0:
        return None
    if not row.problem and row.start:
        return row.scaled_wall, row.scaled_cpu
    return int(row.wall * row.factor), int((row.cpu or 0) * row.factor)


def group_lines(files: Sequence[File], blahs: list[BlahLine], batches: list[BatchLine]) -> list[Lines]:
    """MySQL compares ids without regard to case. A line with no id stands alone."""
    groups: dict[Hashable, Lines] = {}
    for blah in blahs:
        site = files[blah.file].site
        key = site, blah.job.lower() or blah
        if key in groups:
            groups[key].blahs.append(blah)
        else:
            groups[key] = Lines(site, [blah], [])
    for batch in batches:
        site = files[batch.file].site
        other_key = site, batch.join_id.lower() or batch
        (groups.get(other_key) or groups.setdefault(other_key, Lines(site, [], []))).batches.append(batch)
    return list(groups.values())


def _odd_values(site: Site, row: BatchLine) -> Iterator[tuple[str, str]]:
    """Each finding's name and the values that show it."""
    start, end, factor, cores = row.start, row.time, row.factor, row.cores
    wall, cpu = row.wall or 0, row.cpu or 0
    if start == 0:
        yield "zero_start_time", ""
    elif end < start:
        yield "end_before_start", f"from {readable(start)} to {readable(end)}"
    else:
        elapsed = end - start
        if month_at(start) != month_at(end):
            yield "spans_month_boundary", f"from {readable(start)} to {readable(end)}"
        if elapsed >= 600 and abs(factor - 1) > 0.05 and abs(wall - elapsed * factor) <= 0.01 * elapsed * factor:
            yield "scaled_twice", f"wall {wall:,.0f} s, elapsed {elapsed:,} s, factor {factor:g}"
        elif wall > 1.02 * elapsed + 60:
            yield "wall_exceeds_elapsed", f"wall {wall:,.0f} s, elapsed {elapsed:,} s"
    if wall == 0:
        yield "zero_wall_time", ""
    if not 0.25 <= factor <= 4:
        yield "scaling_implausible", f"factor {factor:g}"
    if cpu > 1.1 * wall * (cores or 1):
        yield "cpu_exceeds_cores", f"CPU {cpu:,.0f} s, wall {wall:,.0f} s, cores {cores}"
    if len(row.join_id) > _LONGEST_ID:
        yield "job_id_too_long", f"{len(row.join_id)} characters"
    if cores > 1 and site.hides_cores(row.system):
        yield "cores_not_reported", f"cores {cores}"
