"""Why a job has no job record, and whether that is a loss.

It is none if the job used nothing, is a local user's, belongs to a VO that is not published, or has a whole line
elsewhere.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from string import digits

from logpipe.analysis.accounting.absence import DAILY_DELAY, Absence, delay_of
from logpipe.analysis.accounting.ces import JobOrigin
from logpipe.analysis.accounting.findings import Findings, Status, case_at
from logpipe.analysis.accounting.join import Join, Lines
from logpipe.analysis.accounting.periods import DAY, readable
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import (
    BATCH,
    BLAH,
    LSB_ACCT,
    BatchLine,
    BlahLine,
    Fault,
    SystemRecord,
    by_time,
    can_join,
    nearest,
    schedd_of,
)
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import BUCKETS, Buckets
from logpipe.analysis.accounting.totals import JobRecord, Totals
from logpipe.parsers.apel.rules import LATEST_END

_POOL_ACCOUNT = re.compile(r"([A-Za-z][A-Za-z_.-]*)[0-9]+")
_VALUES = slice(BlahLine._fields.index("is_loaded"), None)
"""What is left of a row without its job, time and place."""


class GridAccounts:
    """Tells the Unix accounts that grid jobs run under from those of local users."""

    def __init__(self, named: set[tuple[Site, str]], is_named_elsewhere: Callable[[str], bool]) -> None:
        self.seen = {(site, user, "") for site, user in named}
        """The site, user and group of the jobs that have a blah line."""
        self._is_named_elsewhere = is_named_elsewhere
        self.is_grid = cache(self._is_grid)

    def _is_grid(self, site: Site, user: str, group: str) -> bool:
        """A numbered account also counts if it shares its stem or its group with a known one. In doubt, all do."""
        known = [(name, its_group) for its_site, name, its_group in self.seen if its_site is site and name]
        if not (known and user) or any(name == user for name, _ in known):
            return True
        pool = _POOL_ACCOUNT.fullmatch(user)
        if pool and any(name.rstrip(digits) == pool[1] or (group and group == its_group) for name, its_group in known):
            return True
        return self._is_named_elsewhere(user)


class Losses:
    """Raises the one reason for which each job gets no grid record, and counts the job as lost if it is."""

    def __init__(
        self,
        reader: EventReader,
        join: Join,
        findings: Findings,
        totals: Totals,
        absence: Absence,
        accounts: GridAccounts,
    ) -> None:
        self._files = reader.files
        self._owners = reader.owners
        self._join = join
        self._findings = findings
        self._totals = totals
        self._absence = absence
        self._accounts = accounts
        self._lone, self._missed = Buckets(BatchLine), Buckets(SystemRecord)
        """They wait until all grid accounts are known."""

    def explain(self, lines: Lines, jobs: list[JobRecord]) -> None:
        site, blahs, batches = lines
        if len(jobs) == len(blahs) == len(batches) == 1 and jobs[0].blah and not batches[0].problem:
            self._accounts.seen.add((site, batches[0].user, batches[0].group))
            return
        joined = {job.batch: job for job in jobs if job.blah}
        runs = [(row, self._own_blah(blahs, row)) for row in self._distinct_runs(lines, joined)]
        claimed = sorted(own.time for _, own in runs if own)
        spare = [blah for blah in blahs if not _is_near(claimed, blah.time)]
        has_spare_owner = False
        for row, own in runs:
            if own:
                self._accounts.seen.add((site, row.user, row.group))
            if row in joined:
                self._check_owner(joined[row], own)
            elif own or spare:
                has_spare_owner |= not own
                self._explain_run(site, row, own or nearest(spare, row.time))
            elif not row.is_step and row.problem != "deleted":
                self._lone.add(row.job, row)
        if spare and not has_spare_owner:
            self._explain_blahs(site, spare)
        self._note_spare_lines(lines, {own.time for _, own in runs if own and own.is_loaded})

    def miss(self, record: SystemRecord, vo: str, *, has_blah_line: bool) -> None:
        """The batch system ran a job that has no batch line. With a blah line, it is among the lost already."""
        if has_blah_line:
            self._flag_missed(record, vo)
        else:
            self._missed.add(record.job, record)

    def finish(self) -> None:
        for bucket in range(BUCKETS):
            for row in self._lone.rows(bucket):
                self._explain_lone(row)
            for record in self._missed.rows(bucket):
                file = self._files[record.file]
                if record.vo or self._is_due(record) or file.site.local_specs:
                    usage = None if record.wall is None else (int(record.wall), int(record.cpu or 0), record.cores)
                    status, spec = self._flag_missed(record, record.vo), file.site.likely_spec("", "", record.time)
                    self._totals.lose(
                        file.site, record.time, record.vo, JobOrigin("", record.schedd), status, spec, usage
                    )

    def close(self) -> None:
        self._lone.close()
        self._missed.close()

    def _is_due(self, row: BatchLine | SystemRecord) -> bool:
        return self._accounts.is_grid(self._files[row.file].site, row.user, row.group)

    def _distinct_runs(self, lines: Lines, joined: dict[BatchLine, JobRecord]) -> Iterator[BatchLine]:
        """One line for each run of a job: the one that APEL keeps or, if it has none, the last that it could have."""
        kept = self._join.kept_batches(lines.batches)
        good = [row for row in kept.values() if row in joined or not _is_garbled(row)]
        yield from good
        ends, starts = {(row.task, row.time) for row in good}, {(row.task, row.start) for row in good if row.start}
        others: dict[tuple[str, int], BatchLine] = {}
        for row in lines.batches:
            winner = kept.get(self._join.key_of(row)) if row.is_loaded else None
            if winner and not _is_garbled(row) and winner.task != row.task:
                detail = f"task {row.task or 0} ends in the same second as task {winner.task or 0}"
                others[row.task, row.time] = row._replace(is_loaded=False, problem="array_task_lost", detail=detail)
            elif winner and (winner is not row or row in joined or not _is_garbled(row)):
                continue
            elif (row.task, row.time) in ends or (row.task, row.start) in starts:
                self._note_mended(row)
            else:
                others[row.task, row.time] = row
        whole = sorted(row.time for row in (*good, *others.values()) if row.has_end)
        yield from (row for row in others.values() if row.has_end)
        undated = [row for row in others.values() if not row.has_end]
        for row in undated:
            if _is_near(whole, row.time, LATEST_END):
                self._note_mended(row)
        yield from [row for row in undated if not _is_near(whole, row.time, LATEST_END)][-1:]

    def _own_blah(self, blahs: list[BlahLine], row: BatchLine) -> BlahLine | None:
        """An HTCondor-CE stamps a line with the job's end, and other CEs with its submission. A whole copy wins."""
        own = nearest(blahs, row.time)
        if own and not self._owners[own.owner].is_htcondor_ce and (after := bisect_right(blahs, row.time, key=by_time)):
            own = blahs[after - 1] if can_join(blahs[after - 1], row.time) else own
        if own is None or (row.has_end and not can_join(own, row.time)):
            return None
        copies = blahs[bisect_left(blahs, own.time, key=by_time) : bisect_right(blahs, own.time, key=by_time)]
        return min(copies, key=lambda blah: (not blah.is_loaded, bool(blah.problem)))

    def _check_owner(self, job: JobRecord, own: BlahLine | None) -> None:
        row = job.batch
        if _is_garbled(row):
            self._flag(row.problem, row, row.time, job.blah, row.detail)
        if not (own and job.blah) or own.time == job.blah.time:
            return
        owner = self._owners[own.owner]
        is_other_vo = owner.vo.lower() != job.vo.lower() and (owner.vo or abs(own.time - job.blah.time) > DAY)
        if is_other_vo or any(spec.level != job.spec.level for spec in job.site.specs_for(owner.ce_key, row.end)[:1]):
            detail = (
                f"it counts for {job.vo} at {job.spec.ce or 'another CE'}, by the line of {readable(job.blah.time)}"
            )
            self._flag("wrong_owner", row, row.time, own, detail)

    def _explain_run(self, site: Site, row: BatchLine, blah: BlahLine | None) -> None:
        """Of a batch line that does not join its blah line."""
        assert blah
        end = row.time if row.has_end or not self._owners[blah.owner].is_htcondor_ce else blah.time
        if row.used_nothing:
            self._flag("used_nothing", row, end, blah)
            return
        faulty = [line for line in (row, blah) if not line.is_loaded or _is_garbled(line)]
        if len(faulty) == 2 and row.cause and row.cause == blah.cause:
            faulty.pop()
        reasons = [(line.problem, line, line.detail) for line in faulty] or [self._why_unjoined(site, row, blah)]
        self._lose(site, row, blah, end, reasons, self._status_of(row))

    def _why_unjoined(self, site: Site, row: BatchLine, blah: BlahLine) -> tuple[str, BatchLine, str]:
        owner = self._owners[blah.owner]
        if not can_join(blah, row.end):
            return "outside_join_window", row, f"blah {readable(blah.time)}, end {readable(row.end)}"
        if site.stranded_spec(owner.ce_key):
            return "spec_numbering_gap", row, owner.ce
        return "ce_id_mismatch" if site.spec_of_host(owner.ce_host, row.end) else "missing_spec", row, owner.ce

    def _status_of(self, row: BatchLine) -> Status:
        """The line of a job that is still running is followed by another."""
        is_running = row.problem == "state_ignored" and not row.has_end
        return "pending" if is_running and self._absence.is_pending(row.time, LATEST_END) else "confirmed"

    def _explain_blahs(self, site: Site, blahs: list[BlahLine]) -> None:
        """Of blah lines that no batch line belongs to. Those within a day of each other are one job's."""
        runs: list[list[BlahLine]] = []
        for blah in blahs:
            if runs and blah.time - runs[-1][-1].time <= DAY:
                runs[-1].append(blah)
            else:
                runs.append([blah])
        for blah in (min(reversed(run), key=lambda blah: not blah.is_loaded) for run in runs):
            if not blah.is_loaded:
                self._lose(site, None, blah, blah.time, [(blah.problem, blah, blah.detail)])
                continue
            file = self._files[blah.file]
            delay = delay_of(file) if self._owners[blah.owner].is_htcondor_ce else LATEST_END
            status, cause = self._absence.explain(file, (BATCH, LSB_ACCT), blah.time, delay)
            reason = cause.finding if cause else "blah_without_batch", blah._replace(cause=cause), ""
            self._lose(site, None, blah, blah.time, [reason], status)

    def _explain_lone(self, row: BatchLine) -> None:
        """Of a batch line that no blah line belongs to."""
        file = self._files[row.file]
        is_whole = row.is_loaded and not _is_garbled(row)
        has_local_jobs = file.site.local_spec(file.parser) is not None
        if row.used_nothing:
            self._flag("used_nothing", row, row.time, None)
        elif not self._is_due(row) and (is_whole or not has_local_jobs):
            if not has_local_jobs:
                self._flag("local_job", row, row.time, None, f"of {row.user}")
        elif is_whole:
            status, cause = self._absence.explain(file, (BLAH,), row.time, delay_of(file))
            reason = cause.finding if cause else "batch_without_blah", row._replace(cause=cause), ""
            self._lose(file.site, row, None, row.time, [reason], status)
        else:
            self._lose(file.site, row, None, row.time, [(row.problem, row, row.detail)], self._status_of(row))

    def _note_spare_lines(self, lines: Lines, owned: set[int]) -> None:
        """Copies of a loaded line, and dropped blah lines that have a whole copy."""
        for blah in lines.blahs:
            if not blah.is_loaded and blah.time in owned:
                self._note_mended(blah)
        for name, kept, rows in (
            ("duplicate_blah", self._join.kept_blahs(lines.blahs), lines.blahs),
            ("duplicate_batch", self._join.kept_batches(lines.batches), lines.batches),
        ):
            copies: dict[BlahLine | BatchLine, list[BlahLine | BatchLine]] = {}
            for row in rows:
                winner = kept[self._join.key_of(row)] if row.is_loaded else row
                if winner is not row and getattr(winner, "task", "") == getattr(row, "task", ""):
                    copies.setdefault(winner, []).append(row)
            for winner, others in copies.items():
                differ = ", which differ" * any(row[_VALUES] != winner[_VALUES] for row in others)
                detail = f"{len(others) + 1} copies{differ}; APEL keeps {self._files[winner.file].name}:{winner.offset}"
                partner = nearest(lines.batches, winner.time)
                end = (
                    partner.time
                    if partner and partner.has_end and abs(partner.time - winner.time) < LATEST_END
                    else winner.time
                )
                for row in {row.job: row for row in reversed(others)}.values():
                    self._flag(name, row, end, nearest(lines.blahs, row.time), detail)

    def _note_mended(self, row: BlahLine | BatchLine) -> None:
        if not row.cause and row.problem != "deleted":
            self._flag("line_mended", row, row.time, None, f"{row.problem}, and another line has the job")

    def _lose(
        self,
        site: Site,
        row: BatchLine | None,
        blah: BlahLine | None,
        end: int,
        reasons: Sequence[tuple[str, BlahLine | BatchLine, str]],
        status: Status = "confirmed",
    ) -> None:
        owner = self._owners[blah.owner] if blah else None
        vo, ce, host = (owner.vo, owner.ce_key, owner.ce_host) if owner else ("", "", "")
        origin = JobOrigin(ce, schedd_of(reasons[0][1].job))
        if vo and not site.publishes(vo):
            self._flag("vo_not_published", reasons[0][1], end, blah, vo)
            self._totals.withhold(site, end, vo, origin)
            return
        for name, line, detail in reasons:
            self._flag(name, line, end, blah, "" if line.cause else detail, status, line.cause)
        if row and row.is_loaded and site.local_spec(self._files[row.file].parser):
            return  # it is in the totals, as a local job
        spec = site.likely_spec(ce, host or reasons[0][1].job.partition("#")[0].lower(), end)
        self._totals.lose(site, end, vo, origin, status, spec, usage_of(row) if row else None)

    def _flag(
        self,
        name: str,
        line: BlahLine | BatchLine,
        end: int,
        blah: BlahLine | None,
        detail: str = "",
        status: Status = "confirmed",
        cause: Fault | None = None,
    ) -> None:
        """A line borrows from its partner what it does not state."""
        blah = line if isinstance(line, BlahLine) else blah
        vo, ce = (self._owners[blah.owner].vo, self._owners[blah.owner].ce) if blah else ("", "")
        self._findings.add(
            case_at(self._files[line.file], line, name, vo, detail, status, ce)._replace(time=end), cause
        )

    def _flag_missed(self, record: SystemRecord, vo: str) -> Status:
        file = self._files[record.file]
        status, _ = self._absence.explain(file, (BATCH, LSB_ACCT), record.time, DAILY_DELAY)
        detail = f"of {record.schedd}" if record.schedd else ""
        self._findings.add(case_at(file, record, "missing_from_apel", vo, detail, status))
        return status


def usage_of(row: BatchLine) -> tuple[int, int, int] | None:
    """The scaled times and the cores of a job, as APEL should have had them."""
    if row.wall is None:
        return None
    return row.scaled_wall if row.start else int(row.wall * row.factor), row.scaled_cpu, row.cores


def _is_garbled(row: BlahLine | BatchLine) -> bool:
    """Whether APEL loads the line with values that are not the job's."""
    return row.problem in ("batch_malformed", "id_garbled", "wrong_time_unit")


def _is_near(times: list[int], time: int, distance: int = DAY) -> bool:
    """`times` are in order."""
    return bisect_left(times, time - distance) < bisect_right(times, time + distance)
