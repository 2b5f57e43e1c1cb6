"""Runs every check, a bucket of job ids at a time."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from logpipe.analysis.accounting.absence import DAILY_DELAY, Absence
from logpipe.analysis.accounting.batch_system import CrossCheck
from logpipe.analysis.accounting.blocks import FileCheck
from logpipe.analysis.accounting.ces import CeHosts
from logpipe.analysis.accounting.client_run import ClientRun
from logpipe.analysis.accounting.findings import Findings, Status, case_at
from logpipe.analysis.accounting.folders import Folders
from logpipe.analysis.accounting.join import Join, Lines
from logpipe.analysis.accounting.kinds import SPEC_FINDINGS
from logpipe.analysis.accounting.loading import StoredRows
from logpipe.analysis.accounting.losses import GridAccounts, Losses, usage_of
from logpipe.analysis.accounting.parser_run import ParserRun
from logpipe.analysis.accounting.periods import Month, month_at
from logpipe.analysis.accounting.published import Published
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import BLAH, BatchLine, Fault, File, Sent
from logpipe.analysis.accounting.run_logs import RunLogs
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import BUCKETS, Buckets
from logpipe.analysis.accounting.totals import NONE, JobRecord, Total, Totals
from logpipe.analysis.accounting.unread import files_not_ingested, ingest_commands
from logpipe.analysis.accounting.values import oddities
from logpipe.apel_config.client import ClientCfg
from logpipe.apel_config.parser import ParserCfg
from logpipe.phrases import counted
from logpipe.stores.base import Store
from logpipe.stores.window import ALWAYS, Window


class AuditScope(NamedTuple):
    """Which jobs and findings an audit is about, and when it is made."""

    now: int
    window: Window = ALWAYS
    """Of the jobs' ends."""
    site: str | None = None
    vo: str | None = None
    findings: tuple[str, ...] = ()


@dataclass
class Audit:
    """The result of all checks: the monthly totals, the findings, and what could not be checked."""

    sites: list[Site]
    totals: list[Total]
    findings: Findings
    left_out: list[str]
    """What could not be checked, and why."""
    warnings: list[str]
    gaps: list[str]
    """Why no answer can be "all is well"."""
    commands: dict[str, list[tuple[str, str]]]
    """For a finding, the sites and what to run for each."""
    totals_by_ce: list[Total]
    ce_hosts: CeHosts
    far_reaching: list[object]
    """What was found that can bear on any other month."""

    def spec_changes(self, window: Window = ALWAYS) -> dict[tuple[str, str], str]:
        """What to change for each site and CE id (in lower case) that lacks a spec."""
        places = [place for finding in SPEC_FINDINGS for place in self.findings.ces(finding, window)]
        return {
            (site.name, ce): change
            for site in self.sites
            for ce, change in site.spec_changes({ce for name, ce in places if name == site.name and ce}).items()
        }


@contextmanager
def audit(
    store: Store,
    sites: Sequence[Site],
    question: AuditScope,
    take_jobs: Callable[[list[JobRecord]], None] | None = None,
) -> Iterator[Audit]:
    """`take_jobs` is given the jobs of the window that APEL has a record of, some at a time."""
    with closing(Findings(question.window, question.vo, question.findings)) as findings:
        with ExitStack() as stack:
            if gc.isenabled():  # rows form no cycles, and looking for some takes a sixth of the time
                gc.disable()
                stack.callback(gc.enable)
            result = _Auditor(store, sites, question, findings, stack).run(take_jobs)
        findings.finish()
        result.far_reaching += findings.jobs("confirmed", "outside_join_window")
        yield result


class _Auditor:
    """Follows APEL's own order: configuration, files, lines and blocks, then the join, then the unloader."""

    def __init__(
        self, store: Store, sites: Sequence[Site], scope: AuditScope, findings: Findings, stack: ExitStack
    ) -> None:
        self._store, self._scope, self._findings = store, scope, findings
        self._reader = reader = EventReader(store, sites, scope.site, scope.now)
        self._stored = stored = StoredRows(store, reader, scope.window, stack)
        self._folders = Folders(list(filter(reader.is_wanted, sites)), (stored.window.since_ms or 0) / 1000)
        reader.place = self._folders.place
        self._totals = Totals(scope.window, reader.ce_hosts)
        self._absence = Absence(store, reader.files, stored.window, scope.now)
        self._sent = stack.enter_context(closing(Buckets(Sent)))
        self._published = Published(reader, findings, self._absence, self._sent)
        for site in filter(reader.is_wanted, reader.sites):
            self._published.read(site)
        stored.read()
        self._logs = logs = RunLogs(store, reader, stored.window)
        self._logged_sites = {site for site, _, _ in logs.logs}
        self._check = FileCheck(reader, stored.faulty_files)
        self._parser = ParserRun(reader, self._folders, logs, self._check, scope.now)
        self._client = ClientRun(reader, self._parser, logs, scope.now, scope.window)
        self._join = Join(reader, self._parser)
        accounts = GridAccounts(reader.grid_users, stored.is_user_named_beyond)
        self._losses = stack.enter_context(
            closing(Losses(reader, self._join, findings, self._totals, self._absence, accounts))
        )
        self._cross_check = CrossCheck(reader, findings, self._losses)
        self._joined: Counter[tuple[Site, Month, str]] = Counter()
        """What sync messages count. The CE id is in lower case."""
        self._outdated: set[File] = set()
        self._has_outdated = any(file.is_outdated for file in reader.files)

    def run(self, take_jobs: Callable[[list[JobRecord]], None] | None) -> Audit:
        stored, findings = self._stored, self._findings
        self._absence.unreadable = {(site, is_blah): fault for site, is_blah, fault in self._parser.unreadable()}
        not_ingested = list(files_not_ingested(self._store, self._reader, self._folders, stored))
        self._absence.not_ingested = {(file.site, file.dataset == BLAH) for file in not_ingested}
        for bucket in sorted(stored.suspect_buckets):
            groups = self._join.group(stored.blahs.rows(bucket), stored.batches.rows(bucket))
            for _, jobs in self._join_all(list(filter(stored.could_stop_client, groups))):
                for job in jobs:
                    self._client.look_for_halt(job)
        for bucket in range(BUCKETS):
            jobs = self._check_bucket(bucket)
            if take_jobs:
                take_jobs(jobs)
        self._losses.finish()
        sums = self._totals.finish()
        self._raise_faults(sums)
        self._published.compare_months(sums, self._joined, self._scope.window)
        doubts = {
            "needs_rereading": sorted(self._outdated, key=lambda file: file.path),
            "file_not_ingested": not_ingested,
        }
        for name, files in doubts.items():
            for file in files:
                findings.add_doubt(name, file)
        return self._result(sums, doubts)

    def _join_all(self, groups: list[Lines]) -> Iterator[tuple[Lines, list[JobRecord]]]:
        self._stored.add_distant_lines(groups)
        for lines in groups:
            self._join.load(lines)
            yield lines, self._join.run(lines)

    def _check_bucket(self, bucket: int) -> list[JobRecord]:
        """Return the jobs of the window that are published or withheld."""
        stored, files, covers = self._stored, self._reader.files, self._scope.window.covers
        blahs, batches = stored.blahs.rows(bucket), stored.batches.rows(bucket)
        groups = self._join.group(blahs, batches)
        records = []
        for lines, jobs in self._join_all(stored.asked_for(groups)):
            self._losses.explain(lines, jobs)
            for job, name, detail in oddities(jobs):
                self._flag(job, name, detail)
            records += jobs
            if self._has_outdated:
                self._outdated |= {files[row.file] for rows in lines[1:] for row in rows if files[row.file].is_outdated}
        self._cross_check.run(stored.records.rows(bucket), chain(blahs, batches))
        in_messages = self._published.compare_jobs(records, self._sent.rows(bucket), stored.first_lines)
        return [job for job in records if covers(job.batch.end * 1000) and self._count(job, in_messages)]

    def _count(self, job: JobRecord, in_messages: set[BatchLine]) -> bool:
        """Add a job record to the totals. Return False if it is lost on its way to the server."""
        site, row = job.site, job.batch
        if not job.is_published:
            self._totals.withhold(site, row.end, job.vo, job.origin)
            return True
        outcome = self._client.send(job)
        status: Status = "confirmed"
        if site.published:
            self._joined[site, month_at(row.end), job.owner.ce_key if job.owner else NONE.lower()] += 1
            if row in in_messages:
                outcome = "messages"
            elif isinstance(outcome, str) and self._published.expects(job):
                status = "pending" if self._absence.is_pending(row.end, DAILY_DELAY) else "confirmed"
                self._flag(job, "not_published", status=status)
                self._totals.lose(site, row.end, job.vo, job.origin, status, job.spec, usage_of(row))
                return False
        if isinstance(outcome, str):
            self._totals.add(job, outcome)
            return True
        self._flag(job, outcome.finding, cause=outcome)
        self._totals.lose(site, row.end, job.vo, job.origin, status, job.spec, usage_of(row))
        return False

    def _flag(
        self, job: JobRecord, name: str, detail: str = "", status: Status = "confirmed", cause: Fault | None = None
    ) -> None:
        file, ce = self._reader.files[job.batch.file], job.owner.ce if job.owner else ""
        self._findings.add(case_at(file, job.batch, name, job.vo, detail, status, ce), cause)

    def _raise_faults(self, sums: Mapping[tuple[Site, Month, str], Total]) -> None:
        findings, files = self._findings, self._reader.files
        for fault in (*self._parser.standing, *self._client.standing):
            findings.add_standing(fault)
        for row in self._check.mended.values():
            findings.add(case_at(files[row.file], row, "line_mended", "", f"{row.problem}, and the file was edited"))
        doubts = list(self._client.shortfalls())
        for file, parse in self._parser.miscounts():
            if file.oldest <= findings.within_window(file.newest) <= file.newest:
                detail = f"{file.name}: APEL parsed {parse.parsed_lines:,} lines, and not {file.parsed_lines:,}"
                doubts.append((file.site, Fault("parsed_too_few", file.site.name, detail, parse.path, parse.offset)))
        for site, fault in doubts:
            findings.add_standing(fault)
            for total in (total for key, total in sums.items() if key[0] is site and total.basis == "log"):
                total.basis = "predicted"

    def _result(self, sums: Mapping[tuple[Site, Month, str], Total], doubts: dict[str, list[File]]) -> Audit:
        stored, vo = self._stored, self._scope.vo
        wanted = [total for (*_, key), total in sums.items() if vo is None or vo.lower() == key]
        wanted.sort(key=lambda total: (total.site, total.month, not total.vo, total.vo))
        sites = sorted(stored.coverage, key=lambda site: site.name)
        left_out = [note for site in sites for note in _left_out(site, stored, site in self._logged_sites)]
        left_out += [*self._folders.left_out, *self._published.left_out]
        if self._reader.other_sites:
            names = ", ".join(sorted(name or "(no site)" for name in self._reader.other_sites))
            left_out.append(f"the APEL lines of {names}; --site names the site whose lines are meant")
        warnings = [each for site in sites for each in _warnings(site, stored)]
        gaps = [gap for site in sites for gap in _excerpts(site)]
        commands = {name: list(ingest_commands(files, name == "needs_rereading")) for name, files in doubts.items()}
        for name, what in (("needs_rereading", "must be read again"), ("file_not_ingested", "must be read")):
            if doubts[name]:
                gaps.append(
                    f"{counted(len(doubts[name]), 'file')} {what}: {'; '.join(text for _, text in commands[name])}"
                )
        for_rows = self._totals.by_ce(), self._reader.ce_hosts, list(self._far_reaching())
        return Audit(sites, wanted, self._findings, left_out, warnings, gaps, commands, *for_rows)

    def _far_reaching(self) -> Iterator[object]:
        yield from sorted(self._stored.long_jobs)
        yield from sorted(repr(fault) for fault, _ in self._findings.faults())
        yield from self._logs.parses_beyond(self._reader.files)


def _excerpts(site: Site) -> Iterator[str]:
    configs: list[ClientCfg | ParserCfg] = [*site.clients, *site.parsers]
    for config in (config for config in configs if config.lacks):
        yield f"{config.path} is taken for an excerpt, since APEL cannot run without {', '.join(config.lacks)}"


def _left_out(site: Site, stored: StoredRows, has_log: bool) -> Iterator[str]:
    at = f"{site.name}: " if site.name else ""
    if site not in stored.first_lines:
        yield f"{at}everything, since the store has no blah or batch line for it"
        return
    if not site.has_specs:
        yield (
            f"{at}normalised times, VO filters, spec_numbering_gap, ce_id_mismatch and missing_spec, which need "
            "client.cfg (--client-cfg). Every CE is taken to have a spec."
        )
    if not site.parsers:
        yield f"{at}unread and damaged files, and the batch settings, which need parser.cfg (--parser-cfg)"
    if not has_log:
        yield f"{at}what APEL says has happened, which needs the logs of apelparser and apelclient"
    coverage = stored.coverage[site]
    if not coverage.checked:
        yield (
            f"{at}missing_from_apel, wall_mismatch and cpu_mismatch, which need the batch system's own records of "
            "these jobs (HTCondor history, LSF reports or sacct output)"
        )
    for reason, count in sorted(coverage.passed_over.items()):
        yield f"{at}the batch system's records {reason}: {count:,}"


def _warnings(site: Site, stored: StoredRows) -> Iterator[str]:
    yield from (warning for client in site.clients for warning in client.warnings)
    yield from (warning for parser in site.parsers for warning in parser.warnings)
    if count := stored.allocations[site]:
        yield (
            f"{site.name}{': ' * bool(site.name)}cpu_is_allocation: the CPU time of Slurm lines ({count:,}) is elapsed "
            "time times cores, so their efficiency is always 100%; use TotalCPU in slurm_acc.sh"
        )
