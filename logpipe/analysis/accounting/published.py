"""Compares APEL's outgoing messages with what it should have sent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from logpipe.analysis.accounting import periods
from logpipe.analysis.accounting.absence import DAILY_DELAY, Absence
from logpipe.analysis.accounting.findings import Case, Findings, Status, case_at
from logpipe.analysis.accounting.messages import MessageRecord, message_files, read_message
from logpipe.analysis.accounting.periods import DAY, Month, is_zone_offset, readable
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import BatchLine, File, Sent, bucket_key
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.temporary import Buckets
from logpipe.analysis.accounting.totals import NONE, JobRecord, Total
from logpipe.errors import InputError
from logpipe.stores.window import Window

_LAST_SECOND = periods.start_of((9999, 1))
_GROUP_KEYS = ("globalusername", "vo", "vogroup", "vorole", "submithost", "nodecount", "processors")
_LEVEL_KEYS = ("infrastructuretype", "infrastructure", "serviceleveltype", "servicelevel")


class _Claim(NamedTuple):
    """A summary or sync record."""

    file: File
    record: MessageRecord

    def key(self, names: Sequence[str]) -> tuple[object, ...]:
        return tuple(self.record.number(name) or self.record.text(name).lower() for name in names)


_Claims = dict[tuple[Site, Month], dict[object, _Claim]]
"""The last record for each key, which is the one that the server keeps."""


class Published:
    """Reads each site's outgoing messages, and raises a finding where they differ from the prediction."""

    def __init__(self, reader: EventReader, findings: Findings, absence: Absence, sent: Buckets[Sent]) -> None:
        self.left_out: list[str] = []
        self._reader = reader
        self._findings = findings
        self._absence = absence
        self._sent = sent
        self._first_end: dict[Site, int] = {}
        self._summaries: _Claims = {}
        self._syncs: _Claims = {}

    def read(self, site: Site) -> None:
        for folder in site.published:
            counts: Counter[str] = Counter()
            for path in message_files(folder):
                try:
                    records = read_message(path)
                except InputError as error:
                    self.left_out.append(f"{path} was not compared: {error}")
                    continue
                file = self._reader.add_file(site, "", "", str(path))
                counts.update(self._take(file, record) for record in records)
            self.left_out += [f"{folder}: {why}: {count:,}" for why, count in sorted(counts.items()) if why]
            if not counts[""]:
                self.left_out.append(f"{folder} holds no record to compare; SSM deletes each message that it sends")
        if site.published and not any(key[0] is site for key in self._summaries):
            self._first_end.setdefault(site, 0)  # with neither jobs nor summaries, every job is missing

    def _take(self, file: File, record: MessageRecord) -> str:
        """Return why the record is of no use, if it is not."""
        site, name = file.site, record.text("site")
        if name.lower() not in site.names:
            return f"records of the other site {name}"
        if record.kind == "job":
            job, end = record.text("localjobid"), record.whole("endtime")
            if not job or end is None or not 0 <= end < _LAST_SECOND:
                return "job records with no usable LocalJobId or EndTime"
            self._first_end[site] = min(end, self._first_end.get(site, end))
            texts = record.text("machinename"), record.text("vo")
            wall, cpu, processors = map(record.whole, ("wallduration", "cpuduration", "processors"))
            level = record.number("servicelevel")
            row = Sent(job, end, file.number, record.offset, *texts, wall, cpu, processors, level)
            self._sent.add(bucket_key(job), row)
            return ""
        year, month = record.whole("year") or 0, record.whole("month") or 0
        if not (1970 <= year < 9999 and 1 <= month <= 12) or record.whole("numberofjobs") is None:
            return f"{record.kind} records with no usable Year, Month or NumberOfJobs"
        claim, is_sync = _Claim(file, record), record.kind == "sync"
        key = record.text("submithost").lower() if is_sync else claim.key((*_GROUP_KEYS, *_LEVEL_KEYS))
        (self._syncs if is_sync else self._summaries).setdefault((site, (year, month)), {})[key] = claim
        return ""

    def compare_jobs(
        self, jobs: list[JobRecord], sent: list[Sent], first_lines: Mapping[Site, float]
    ) -> set[BatchLine]:
        """On the rows of one bucket. Return the batch lines of the jobs that a message holds."""
        if not sent:
            return set()
        files = self._reader.files
        records: dict[tuple[Site, str], dict[int, Sent]] = {}
        for row in sorted(sent, key=lambda row: (row.file, row.offset)):
            ends = records.setdefault((files[row.file].site, row.job.lower()), {})
            earlier = ends.get(row.time)
            if earlier and earlier.machine.lower() != row.machine.lower():
                self._flag(row, "machine_name_changed", f"{earlier.machine}, then {row.machine}")
            ends[row.time] = row
        found, unsent = set(), []
        for job in (job for job in jobs if job.is_published):
            ends = records.get((job.site, job.batch.join_id.lower()), {})
            if record := ends.pop(job.batch.end, None):
                found.add(job.batch)
                if differences := "; ".join(_job_differences(job, record)):
                    self._flag(record, "published_differs", differences)
            else:
                unsent.append((job.batch, ends))
        for line, ends in unsent:
            if (shifted := next((end for end in ends if is_zone_offset(end - line.end)), None)) is not None:
                found.add(line)
                self._flag(ends.pop(shifted), "timezone_mismatch", f"{(shifted - line.end) / 3600:+g} h")
        for (site, _), ends in records.items():
            for row in ends.values():
                if site in first_lines and row.time >= first_lines[site]:
                    self._flag(row, "published_unexpected", f"ended {readable(row.time)}")
        return found

    def expects(self, job: JobRecord) -> bool:
        """Whether a job message should hold it. Jobs are expected from the day of a site's first record on."""
        site, end = job.site, job.batch.end
        is_summarised = (site, periods.month_at(end)) in self._summaries
        return site in self._first_end and end // DAY >= self._first_end[site] // DAY and not is_summarised

    def _flag(self, row: Sent, name: str, detail: str) -> None:
        self._findings.add(case_at(self._reader.files[row.file], row, name, row.vo, detail))

    def compare_months(
        self,
        totals: Mapping[tuple[Site, Month, str], Total],
        by_ce: Mapping[tuple[Site, Month, str], int],
        window: Window,
    ) -> None:
        """Both are keyed by a VO or a CE id in lower case."""
        months = {(site, month) for site, month, _ in totals}
        for site, month in sorted({*self._summaries, *self._syncs}, key=lambda key: (key[0].name, key[1])):
            if not (window.covers(periods.start_of(month) * 1000) and window.covers(periods.end_of(month) * 1000 - 1)):
                continue
            if (site, month) not in months:
                self.left_out.append(f"the messages about {periods.label(month)}: the store has no job of that month")
                continue
            if claims := self._summaries.get((site, month)):
                ours = {vo: total for (*key, vo), total in totals.items() if key == [site, month] and total.jobs}
                self._compare_summaries(month, list(claims.values()), ours)
            if claims := self._syncs.get((site, month)):
                counts = {ce: jobs for (*key, ce), jobs in by_ce.items() if key == [site, month]}
                self._compare_syncs(month, list(claims.values()), counts)

    def _compare_summaries(self, month: Month, claims: list[_Claim], ours: Mapping[str, Total]) -> None:
        by_vo: dict[str, list[_Claim]] = {}
        for claim in claims:
            by_vo.setdefault(claim.record.text("vo").lower(), []).append(claim)
        for key in sorted({*by_vo, *ours}):
            rows = by_vo.get(key, [])
            total = ours.get(key) or Total("", month, rows[0].record.text("vo"), has_specs=False)
            if differences := "; ".join(_summary_differences(total, [claim.record for claim in rows])):
                surplus = _sum([claim.record for claim in rows], "numberofjobs") - total.jobs
                name = "stale_summary" if surplus > 0 and _has_twins(claims, rows) else "summary_differs"
                self._flag_month(name, month, (rows or claims)[-1], total.vo, differences, surplus, vo=total.vo)
            elif total.jobs:
                total.basis = "messages"

    def _compare_syncs(self, month: Month, claims: list[_Claim], ours: Mapping[str, int]) -> None:
        by_ce = {claim.record.text("submithost").lower(): claim for claim in claims}
        for ce in sorted({*by_ce, *ours}):
            sent, expected = _sum([by_ce[ce].record] if ce in by_ce else [], "numberofjobs"), ours.get(ce, 0)
            if sent != expected:
                detail = _difference("NumberOfJobs", sent, expected)
                self._flag_month("sync_differs", month, by_ce.get(ce, claims[-1]), ce, detail, sent - expected)

    def _flag_month(
        self, name: str, month: Month, claim: _Claim, subject: str, detail: str, surplus: int, vo: str = ""
    ) -> None:
        """While a month is open, the messages lag behind."""
        is_behind = surplus < 0 and self._absence.is_pending(periods.end_of(month), DAILY_DELAY)
        status: Status = "pending" if is_behind else "confirmed"
        file, what, start = claim.file, f"{periods.label(month)} {subject}", periods.start_of(month)
        self._findings.add(
            Case(name, status, what, file.site.name, start, vo, "", "", file.path, claim.record.offset, detail)
        )


def _job_differences(job: JobRecord, record: Sent) -> Iterator[str]:
    benchmark = job.spec.benchmark
    for name, sent, expected in (
        ("WallDuration", record.wall, job.batch.scaled_wall),
        ("CpuDuration", record.cpu, job.batch.scaled_cpu),
        ("Processors", record.processors, job.batch.processors),
        ("ServiceLevel", record.level, benchmark and float(benchmark.value)),
    ):
        if sent is not None and expected is not None and sent != expected:
            yield _difference(name, sent, expected)
    if record.vo and record.vo.lower() != job.vo.lower():
        yield _difference("VO", record.vo, job.vo)


def _summary_differences(total: Total, records: list[MessageRecord]) -> Iterator[str]:
    for name, expected in (("NumberOfJobs", total.jobs), ("WallDuration", total.wall), ("CpuDuration", total.cpu)):
        if (sent := _sum(records, name.lower())) != expected:
            yield _difference(name, sent, expected)
    levels = [record.normalised_wall() for record in records]
    if total.has_specs and records and None not in levels:
        sent = sum(filter(None, levels))
        if abs(sent - total.normalised_wall) > len(records):  # the sender may round other groups
            yield _difference("normalised wall", sent, total.normalised_wall)


def _has_twins(claims: list[_Claim], rows: list[_Claim]) -> bool:
    """Whether one group was sent with two levels, or these are local jobs in a month that has grid jobs too."""
    local = [claim.record.text("submithost") == NONE for claim in claims]
    is_local = any(claim.record.text("submithost") == NONE for claim in rows)
    return len({claim.key(_GROUP_KEYS) for claim in rows}) < len(rows) or (is_local and not all(local))


def _sum(records: list[MessageRecord], key: str) -> int:
    return sum(record.whole(key) or 0 for record in records)


def _difference(name: str, sent: object, expected: object) -> str:
    return f"{name} {sent} sent, {expected} expected"
