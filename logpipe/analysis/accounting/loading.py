"""Takes all that the checks need out of the store, into buckets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from math import inf

from logpipe.analysis.accounting.batch_system import SYSTEMS, ExpectedJobs
from logpipe.analysis.accounting.blocks import is_faulty
from logpipe.analysis.accounting.client_run import STOPPING
from logpipe.analysis.accounting.join import Lines
from logpipe.analysis.accounting.periods import DAY
from logpipe.analysis.accounting.reading import EventReader, system_record
from logpipe.analysis.accounting.rows import (
    BATCH,
    BLAH,
    LSB_ACCT,
    BatchLine,
    BlahLine,
    File,
    SystemRecord,
    bucket_key,
    can_join,
    schedd_of,
)
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import BUCKETS, Buckets
from logpipe.parsers.apel import rules
from logpipe.parsers.apel.pbs import DELETION
from logpipe.parsers.base import UNPARSED, Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, one_of, where
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals
from logpipe.stores.window import Window

MARGIN_MS = (rules.LATEST_END - rules.EARLIEST_END) * 1000

_FAR_REACHING = AnyOf(
    (
        one_of("apel.reach", (rules.REST_OF_FILE, rules.REST_OF_RUN, rules.ALL_JOBS, rules.OTHER_MONTHS)),
        Equals("apel.problem", "negative_value"),  # release 0.1.0 stored no reach
    )
)
_SAMPLE = 20
"""So many jobs of a CE whose spec is invalid are enough to find one that joins."""


class StoredRows:
    """Reads the window, as much around it as a join can span, and the few lines of other months that reach it."""

    def __init__(self, store: Store, reader: EventReader, window: Window, stack: ExitStack) -> None:
        self.window = window.widened(MARGIN_MS)
        self.blahs = stack.enter_context(closing(Buckets(BlahLine)))
        self.batches = stack.enter_context(closing(Buckets(BatchLine)))
        self.records = stack.enter_context(closing(Buckets(SystemRecord)))
        self.coverage: dict[Site, ExpectedJobs] = {}
        """Of the sites that have APEL lines or a configuration."""
        self.first_lines: dict[Site, float] = {}
        self.allocations: Counter[Site] = Counter()
        """Slurm lines whose CPU column is not usage."""
        self.faulty_files: set[File] = set()
        self.suspect_buckets: set[int] = set()
        """Those with a line that could stop the client."""
        self.long_jobs: set[tuple[str, int]] = set()
        """The ids and times of the distant lines of jobs that lasted longer than a join reaches."""
        self._files_in_window: float = inf
        self._store = store
        self._reader = reader
        self._asked = window
        self._lsf_sites: set[Site] = set()
        self._beyond: list[tuple[str, Window]] = []
        self._systems: set[tuple[Site, str, str]] = set()
        self._invalid_ces = {
            spec.ce.lower(): spec.ce for site in reader.sites for spec in site.specs if spec.is_invalid
        }

    def read(self) -> None:
        reader = self._reader
        self.coverage = {site: ExpectedJobs.configured(site) for site in reader.sites if reader.is_wanted(site)}
        for dataset in (BLAH, BATCH, DELETION):
            self._read_lines(dataset, self.window.on())
        self._lsf_sites = set(filter(self._uses_lsb_acct, reader.sites))
        if self._lsf_sites:
            self._read_lines(LSB_ACCT, self.window.on())
        self._read_lines(UNPARSED, _FAR_REACHING)
        self._look_beyond()
        reader.settle_spelling()
        for site, system, schedd in self._systems:
            self._coverage_of(site).systems.add((system, schedd))
        if any(spec.is_invalid for site in reader.sites for spec in (*site.specs, *site.local_specs)):
            self.suspect_buckets = set(range(BUCKETS))
        self._read_system_records()

    def _events(self, dataset: str, condition: Condition) -> Iterator[tuple[File, int, Fields]]:
        events = self._reader.events(dataset, condition)
        if dataset in (BLAH, BATCH, DELETION):
            return events
        return (each for each in events if each[0].dataset != LSB_ACCT or each[0].site in self._lsf_sites)

    def _read_lines(self, dataset: str, condition: Condition, most: int | None = None) -> None:
        line = self._reader.line
        for file, time, event in islice(self._events(dataset, condition), most):
            if file.number >= self._files_in_window and event.get("apel.reach") == rules.REST_OF_FILE:
                continue  # it costs only the lines of its own file
            row, short = line(file, time, event), event.get("apel.condor_id")
            key = short or bucket_key(row.job)
            file.lines += 1
            file.parsed_lines += row.is_loaded
            if "apel.rules_version" not in event and file.dataset != DELETION:
                file.is_outdated = True
            if row.problem and is_faulty(row):
                self.faulty_files.add(file)
                if row.problem in STOPPING:
                    self.suspect_buckets.add(self.batches.bucket_of(key))
            if isinstance(row, BlahLine):
                self.blahs.add(key, row)
            elif row.system != "SLURM" or not row.is_step or file.site.local_specs:
                self.batches.add(key, row)
                self._systems.add((file.site, row.system, schedd_of(row.job) if short else ""))
                if row.cpu_is_allocation and not row.is_step and self._asked.covers(time * 1000):
                    self.allocations[file.site] += 1

    def _uses_lsb_acct(self, site: Site) -> bool:
        """Where parser.cfg says so, or where APEL is in use and has no other batch lines."""
        if site.batch_parser and site.batch_parser.batch_type == "LSF":
            return True
        datasets = {file.dataset for file in self._reader.files if file.site is site}
        return BATCH not in datasets and (BLAH in datasets or site.has_specs)

    def _coverage_of(self, site: Site) -> ExpectedJobs:
        return self.coverage.setdefault(site, ExpectedJobs())

    def _look_beyond(self) -> None:
        since, until = self.window
        sides = [Window(None, since)] * (since is not None) + [Window(until, None)] * (until is not None)
        datasets = (BLAH, BATCH, DELETION, *[LSB_ACCT] * bool(self._lsf_sites))
        self._beyond = [
            (dataset, side)
            for side in sides
            for dataset in datasets
            if newest(self._store, where((dataset,), side.on()))
        ]
        for file in self._reader.files:
            if file.dataset in (BLAH, BATCH) or (file.dataset == LSB_ACCT and file.site in self._lsf_sites):
                self._coverage_of(file.site)
                self.first_lines[file.site] = min(file.oldest, self.first_lines.get(file.site, inf))
        self._files_in_window = len(self._reader.files)
        future_ms = (self._reader.now + rules.FUTURE_END) * 1000
        for dataset, side in self._beyond:
            present = side if side.until_ms else Window(side.since_ms, max(future_ms, side.since_ms or 0))
            self._read_lines(dataset, AllOf((present.on(), _FAR_REACHING)))
            if not side.until_ms:
                self._read_lines(dataset, Window(present.until_ms).on())
            for ce in self._invalid_ces.values() if dataset == BLAH else ():
                self._read_lines(BLAH, AllOf((side.on(), Equals("ce.id", ce))), most=_SAMPLE)
        if any(side.since_ms is None for _, side in self._beyond):
            self.first_lines = dict.fromkeys(self.coverage, -inf)
        for site, first in self.first_lines.items():
            self.coverage[site].since = first - DAY

    def _read_system_records(self) -> None:
        systems = {system for site in self.first_lines for system, _ in self.coverage[site].systems}
        for dataset in (dataset for dataset, system in SYSTEMS.items() if system in systems):
            for file, time, event in self._reader.events(dataset, self.window.on()):
                if file.site not in self.first_lines or (dataset == LSB_ACCT and file.site in self._lsf_sites):
                    continue
                row = system_record(file, time, event)
                if row and self.coverage[file.site].admits(SYSTEMS[dataset], row):
                    self.records.add(bucket_key(row.job), row)

    def is_user_named_beyond(self, user: str) -> bool:
        sides = (side for dataset, side in self._beyond if dataset == BLAH)
        return any(newest(self._store, where((BLAH,), side.on(), Equals("user.name", user))) for side in sides)

    def asked_for(self, groups: list[Lines]) -> list[Lines]:
        """Those of which a finding could fall into the window."""
        since, until = (self._asked.since_ms or 0) / 1000, (self._asked.until_ms or inf) / 1000

        def is_asked_for(lines: Lines) -> bool:
            return any(since <= row.time < until for row in lines.batches) or any(
                since <= row.time < until for row in lines.blahs
            )

        return [
            lines
            for lines in groups
            if (lines.batches and since <= lines.batches[0].time < until) or is_asked_for(lines)
        ]

    def could_stop_client(self, lines: Lines) -> bool:
        owners = self._reader.owners
        return (
            any(row.problem in STOPPING for row in lines.batches)
            or any(owners[blah.owner].ce_key in self._invalid_ces for blah in lines.blahs)
            or any(spec.is_invalid for spec in lines.site.local_specs)
        )

    def add_distant_lines(self, groups: Iterable[Lines]) -> None:
        """Whether a line has no partner, one too far off to join, or a twin can depend on any month of the store."""
        for some in batched(filter(_is_incomplete, groups) if self._beyond else (), VALUES_PER_QUERY // 3):
            by_id = {(lines.site, _id_of(lines).lower()): lines for lines in some}
            ids = {spelling for job in map(_id_of, some) for spelling in (job, job.lower(), job.upper())}
            known = {row[:4] for lines in some for rows in lines[1:] for row in rows}
            for site, row in self._distant_lines(ids):
                if row[:4] in known:
                    continue
                if isinstance(row, BlahLine) and (lines := by_id.get((site, row.job.lower()))):
                    lines.blahs.append(row)
                elif isinstance(row, BatchLine) and (lines := by_id.get((site, row.join_id.lower()))):
                    lines.batches.append(row)
                if lines and any(each.reaches_far for each in lines.batches):
                    self.long_jobs.add((row.job, row.time))

    def _distant_lines(self, ids: Iterable[str]) -> Iterator[tuple[Site, BlahLine | BatchLine]]:
        for dataset, side in self._beyond:
            for file, time, event in self._events(dataset, AllOf((side.on(), one_of("job.id", ids)))):
                yield file.site, self._reader.line(file, time, event)


def _is_incomplete(lines: Lines) -> bool:
    """Whether it is anything but the copies of one job's two lines."""
    _, blahs, batches = lines
    if not (blahs and batches):
        return bool(_id_of(lines))
    return any(row.reaches_far or not can_join(blahs[0], row.time) for row in batches) or any(
        not can_join(blah, batches[0].time) for blah in blahs
    )


def _id_of(lines: Lines) -> str:
    return lines.blahs[0].job if lines.blahs else lines.batches[0].join_id
