"""APEL's join of batch lines, blah lines and specs into job records, for the lines of one job id at one site."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from logpipe.analysis.accounting.parser_run import ParserRun
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, Line, by_time, can_join, load_order, reparses
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.totals import NONE, JobRecord
from logpipe.parsers.apel.rules import EARLIEST_END


class Lines(NamedTuple):
    """All that have one id at one site, with those that APEL drops."""

    site: Site
    blahs: list[BlahLine]
    batches: list[BatchLine]


class Join:
    """Makes the job records that `apelclient` makes. It raises no finding."""

    def __init__(self, reader: EventReader, parser: ParserRun) -> None:
        self._files = reader.files
        self._owners = reader.owners
        self._parser = parser
        self._first_lines = reader.first_lines

    def load(self, lines: Lines) -> None:
        """Replace the lines with what `apelparser` makes of them, in order of time and then of loading."""
        self._load(lines.blahs)
        self._load(lines.batches)

    def _load(self, rows: list[Line]) -> None:
        if len(rows) == 1 and (row := self._parser.load(rows[0])):
            rows[0] = row
        else:
            loaded = filter(None, map(self._parser.load, rows))
            rows[:] = sorted(loaded, key=lambda row: (row.time, load_order(self._files, row)))

    def run(self, lines: Lines) -> list[JobRecord]:
        site, blahs, batches = lines
        by_ce: dict[str, list[BlahLine]] = {}
        for blah in self.kept_blahs(blahs).values() if len(blahs) > 1 else blahs:
            if blah.is_loaded and blah.problem != "id_garbled":
                by_ce.setdefault(self._owners[blah.owner].ce_key, []).append(blah)
        jobs = []
        for row in self.kept_batches(batches).values() if len(batches) > 1 else batches:
            if row.is_loaded and (job := self._record(site, row, by_ce)):
                jobs.append(job)
        return jobs

    def kept_blahs(self, rows: list[BlahLine]) -> dict[Hashable, BlahLine]:
        """The rows that APEL's table ends up with, by `key_of`."""
        kept: dict[Hashable, BlahLine] = {}
        for row in (row for row in rows if row.is_loaded):
            kept.setdefault(self.key_of(row), row)
        return kept

    def kept_batches(self, rows: list[BatchLine]) -> dict[Hashable, BatchLine]:
        kept: dict[Hashable, BatchLine] = {}
        for row in sorted((row for row in rows if row.is_loaded), key=lambda row: load_order(self._files, row)):
            if self.key_of(row) not in kept or reparses(self._files[row.file]):
                kept[self.key_of(row)] = row
        return kept

    def key_of(self, row: BlahLine | BatchLine) -> Hashable:
        """APEL keeps one row for each."""
        when = row.end if isinstance(row, BatchLine) else (row.time, self._owners[row.owner].ce_key)
        return when, row.problem == "id_garbled"

    def _record(self, site: Site, row: BatchLine, by_ce: dict[str, list[BlahLine]]) -> JobRecord | None:
        """Where several blah rows fit, the CE that APEL met last wins, and then the latest timestamp."""
        best = None
        ces = sorted(by_ce, key=self._first_lines.__getitem__) if len(by_ce) > 1 else by_ce
        for ce in ces if row.problem != "id_garbled" else ():
            blahs = by_ce[ce]
            blah = blahs[0] if len(blahs) == 1 else blahs[bisect_right(blahs, row.end - EARLIEST_END, key=by_time) - 1]
            if can_join(blah, row.end) and (specs := site.specs_for(ce, row.end)):
                best = blah, specs[0]
        if best:
            blah, spec = best
            owner = self._owners[blah.owner]
            return JobRecord(site, row, blah, owner, spec, owner.vo, spec.publishes(owner.vo))
        if local := site.local_spec(self._files[row.file].parser):
            vo = row.group or NONE
            return JobRecord(site, row, None, None, local, vo, local.publishes(vo))
        return None

    def group(self, blahs: Iterable[BlahLine], batches: Iterable[BatchLine]) -> list[Lines]:
        """MySQL compares ids without regard to case, or to spaces at their end. A line with no id stands alone."""
        groups: dict[Hashable, Lines] = {}
        for blah in blahs:
            site = self._files[blah.file].site
            key = site, blah.job.lower().rstrip(" ") or blah
            if key in groups:
                groups[key].blahs.append(blah)
            else:
                groups[key] = Lines(site, [blah], [])
        for batch in batches:
            site = self._files[batch.file].site
            other_key = site, batch.join_id.lower().rstrip(" ") or batch
            (groups.get(other_key) or groups.setdefault(other_key, Lines(site, [], []))).batches.append(batch)
        return list(groups.values())
