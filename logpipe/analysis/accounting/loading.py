"""Takes all that the checks need out of the store, into buckets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from math import inf

from logpipe.analysis.accounting.batch_system import SYSTEMS, ExpectedJobs
from logpipe.analysis.accounting.join import EARLIEST_END, LATEST_END, Lines
from logpipe.analysis.accounting.periods import DAY
from logpipe.analysis.accounting.reading import BATCH, BLAH, LSB_ACCT, EventReader, batch_row, system_record
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, SystemRecord, bucket_key, schedd_of
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import Buckets
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, one_of, where
from logpipe.stores.query import AllOf
from logpipe.stores.window import Window

_MARGIN_MS = (LATEST_END - EARLIEST_END) * 1000


class StoredRows:
    """Reads the window and as much around it as a join can span."""

    def __init__(self, store: Store, reader: EventReader, window: Window, stack: ExitStack) -> None:
        self.window = window.widened(_MARGIN_MS)
        self.blahs = stack.enter_context(closing(Buckets(BlahLine)))
        self.batches = stack.enter_context(closing(Buckets(BatchLine)))
        self.records = stack.enter_context(closing(Buckets(SystemRecord)))
        self.coverage: dict[Site, ExpectedJobs] = {}
        """Of the sites that have APEL lines or a configuration."""
        self.first_lines: dict[Site, float] = {}
        self.allocations: Counter[Site] = Counter()
        """Slurm lines whose CPU column is not usage."""
        self._store = store
        self._reader = reader
        self._asked = window
        self._lsf_sites: set[Site] = set()
        self._beyond: list[tuple[str, Window]] = []

    def read(self) -> None:
        reader = self._reader
        self.coverage = {site: ExpectedJobs.configured(site) for site in reader.sites if reader.is_wanted(site)}
        for file, time, event in reader.events(BLAH, self.window.on()):
            row = reader.blah(file, time, event)
            self.blahs.add(event.get("apel.condor_id") or bucket_key(row.job), row)
        reader.settle_spelling()
        self._read_batch_lines(BATCH, reader.sites)
        self._lsf_sites = set(filter(self._uses_lsb_acct, reader.sites))
        if self._lsf_sites:
            self._read_batch_lines(LSB_ACCT, self._lsf_sites)
        self._look_beyond()
        self._read_system_records()

    def _read_batch_lines(self, dataset: str, sites: list[Site] | set[Site]) -> None:
        seen = set()
        for file, time, event in self._reader.events(dataset, self.window.on()):
            if file.site in sites and (row := batch_row(file, time, event)):
                short = event.get("apel.condor_id")
                self.batches.add(short or bucket_key(row.job), row)
                seen.add((file.site, row.system, schedd_of(row.job) if short else ""))
                if row.cpu_is_allocation and self._asked.covers(time * 1000):
                    self.allocations[file.site] += 1
        for site, system, schedd in seen:
            self._coverage_of(site).systems.add((system, schedd))

    def _uses_lsb_acct(self, site: Site) -> bool:
        """Where parser.cfg says so or, without one, where APEL is in use and has no other batch lines."""
        if site.batch_parser:
            return site.batch_parser.batch_type == "LSF"
        datasets = {file.dataset for file in self._reader.files if file.site is site}
        return BATCH not in datasets and (BLAH in datasets or site.has_specs)

    def _coverage_of(self, site: Site) -> ExpectedJobs:
        return self.coverage.setdefault(site, ExpectedJobs())

    def _look_beyond(self) -> None:
        since, until = self.window
        sides = [Window(None, since)] * (since is not None) + [Window(until, None)] * (until is not None)
        datasets = (BLAH, BATCH, LSB_ACCT) if self._lsf_sites else (BLAH, BATCH)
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

    def add_distant_lines(self, groups: list[Lines]) -> None:
        """Whether a lone line has no partner, or one too far off to join, can depend on any month of the store."""
        lone = [lines for lines in groups if not (lines.blahs and lines.batches)] if self._beyond else []
        for some in batched(filter(self._is_asked_for, lone), VALUES_PER_QUERY // 3):
            by_id = {(lines.site, _id_of(lines).lower()): lines for lines in some}
            ids = {spelling for job in map(_id_of, some) for spelling in (job, job.lower(), job.upper())}
            for site, row in self._distant_lines(ids):
                if isinstance(row, BlahLine) and (lines := by_id.get((site, row.job.lower()))):
                    lines.blahs.append(row)
                elif isinstance(row, BatchLine) and (lines := by_id.get((site, row.join_id.lower()))):
                    lines.batches.append(row)

    def _is_asked_for(self, lines: Lines) -> bool:
        rows: list[BlahLine] | list[BatchLine] = lines.blahs or lines.batches
        return bool(_id_of(lines)) and any(self._asked.covers(row.time * 1000) for row in rows)

    def _distant_lines(self, ids: Iterable[str]) -> Iterator[tuple[Site, BlahLine | BatchLine | None]]:
        for dataset, side in self._beyond:
            for file, time, event in self._reader.events(dataset, AllOf((side.on(), one_of("job.id", ids)))):
                if dataset != LSB_ACCT or file.site in self._lsf_sites:
                    yield file.site, (self._reader.blah if dataset == BLAH else batch_row)(file, time, event)


def _id_of(lines: Lines) -> str:
    return lines.blahs[0].job if lines.blahs else lines.batches[0].join_id
