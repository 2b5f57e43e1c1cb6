"""The run of `apelclient`: whether the job records are joined and unloaded. One row or one setting can stop it all."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from logpipe.analysis.accounting.absence import DAILY_DELAY, delay_of
from logpipe.analysis.accounting.parser_run import ParserRun, is_overruled
from logpipe.analysis.accounting.periods import DAY, month_at
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.run_logs import ProgramLog, RunLogs
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.accounting.totals import Basis, JobRecord
from logpipe.apel_config.client import ClientCfg
from logpipe.parsers.apel.log import CLIENT
from logpipe.stores.window import Window

STOPPING = ("negative_value", "end_before_start", "value_missing", "end_in_future")
"""The problems with which one batch line can stop the client."""

_LONGEST_PAUSE = 3 * DAY
"""A client that has not run for so long has stopped, even if no job waits: its timer may also write the jobs' lines."""
_WRITING_DELAY = 300
"""A job that ended just before `apelparser` ran may not have been in its file yet."""


class ClientRun:
    """Predicts from the job records and `client.cfg` what `apelclient` sends. Its log overrules the prediction."""

    def __init__(self, reader: EventReader, parser: ParserRun, logs: RunLogs, now: int, window: Window) -> None:
        self.standing: list[Fault] = []
        """The faults that will cost every further job too."""
        self._files = reader.files
        self._parser = parser
        self._logs = logs
        self._now = now
        self._halts: dict[tuple[Site, int], Fault] = {}
        """By the site and the `id` of its client."""
        self._log_of: dict[int, ProgramLog | None] = {}
        self._due: Counter[int] = Counter()
        """By the `id` of a log, the jobs that it should have unloaded."""
        for site in filter(reader.is_wanted, reader.sites):
            own = logs.of_site(site, CLIENT)
            self.standing += [log.failure for log in own if log.failure]
            latest = max(own, key=lambda log: log.last_end, default=None)
            if (
                latest
                and latest.stopped
                and latest.last_end + _LONGEST_PAUSE < min(now, (window.until_ms or inf) / 1000)
            ):
                self.standing.append(latest.stopped)
            for client in site.clients:
                for stop in () if is_overruled(client.path, own) else client.stops:
                    self._halt(site, client, Fault("client_misconfigured", site.name, stop.text, str(client.path)))

    def look_for_halt(self, job: JobRecord) -> None:
        """Call it for each job that could stop the client, before any call of `send`."""
        row, client = job.batch, job.spec.client
        is_unchecked = client is not None and client.sends_xml and row.problem != "negative_value"
        if self._by_the_log(job)[0] and not is_unchecked:
            return
        summaries = client is not None and client.sends_summaries
        is_unloaded = job.is_published and (client is None or client.gap[0] < row.end <= client.gap[1])
        stops_unloader = is_unloaded and not summaries
        if row.problem == "end_in_future" and summaries:
            stops_unloader = is_unloaded and month_at(row.end) > month_at(self._now)
        if row.problem == "negative_value" or (row.problem in STOPPING and stops_unloader):
            path = self._files[row.file].path
            self._halt(job.site, client, Fault(row.problem, job.site.name, row.detail, path, row.offset, row.job))
        if client and job.spec.is_invalid and is_unloaded and (not summaries or _server_refuses(job, client)):
            detail = f"the spec of {job.spec.ce} is '{job.spec.benchmark}'"
            self._halt(job.site, client, Fault("spec_type_invalid", job.site.name, detail, str(client.path)))

    def send(self, job: JobRecord) -> Fault | Basis:
        """Why the job does not reach the server, or else what says that it does."""
        client, end = job.spec.client, job.batch.end
        if not (self._logs.logs or self._halts) and (client is None or client.gap[0] < end <= client.gap[1]):
            return "predicted"
        is_sent, fault, is_confirmed = self._by_the_log(job, count=True)
        if client and not client.gap[0] < end <= client.gap[1] and not self._was_sent_before_gap(job):
            detail = "[unloader] interval is gap, and these jobs ended outside gap_start and gap_end"
            return self._halts.get((job.site, id(client))) or Fault(
                "outside_gap", job.site.name, detail, str(client.path)
            )
        if is_sent:
            return "log" if is_confirmed else "predicted"
        return self._halts.get((job.site, id(client))) or fault or "predicted"

    def shortfalls(self) -> Iterator[tuple[Site, Fault]]:
        """The clients that have unloaded fewer job records than were due."""
        for (site, _, _), log in self._logs.logs.items():
            if log.stopped and not log.sends_summaries and log.job_records < (due := self._due[id(log)]):
                detail = f"its runs unloaded {log.job_records:,} records, and {due:,} jobs were due"
                yield site, log.stopped._replace(finding="unloaded_too_few", detail=detail)

    def _was_sent_before_gap(self, job: JobRecord) -> bool:
        log = self._logs.of_client(self._files[job.batch.file])
        return log is not None and log.last_unload_without_gap >= job.batch.end

    def _halt(self, site: Site, client: ClientCfg | None, fault: Fault) -> None:
        self._halts.setdefault((site, id(client)), fault)
        self.standing.append(fault)

    def _by_the_log(self, job: JobRecord, count: bool = False) -> tuple[bool, Fault | None, bool]:
        """Whether a run has unloaded records since the job was loaded, else what is to blame, and whether that is sure.

        It is sure if the parser's log says when both of the job's lines were loaded.
        """
        row = job.batch
        file = self._files[row.file]
        if row.file not in self._log_of:
            self._log_of[row.file] = self._logs.of_client(file)
        log = self._log_of[row.file]
        if log is None or log.last_end == -inf:
            return False, None, False
        parses = [self._parser.parse_of(line) for line in (row, job.blah) if line]
        times = [parse.time for parse in parses if parse]
        is_sure = len(times) == len(parses)
        earliest, latest = (max(times),) * 2 if is_sure else (row.end, row.end + delay_of(file))
        last_unload = log.unloads[-1] if log.unloads else -inf
        # A file that grows is parsed again, so only a job that ended within the log is surely new to APEL.
        is_new = log.is_from_first_run or row.end >= (log.starts or [inf])[0] - _WRITING_DELAY
        if last_unload >= latest:
            self._due[id(log)] += count and is_sure and is_new and earliest - row.end >= _WRITING_DELAY
            return not log.has_no_jobs, log.idle if log.has_no_jobs else None, is_sure
        if last_unload >= earliest:
            return False, None, False
        if log.last_end >= latest:
            is_unsent = is_new or log.has_no_jobs or (is_sure and not log.unloads)
            return False, (log.failure or log.idle) if is_unsent else None, is_sure
        is_overdue = log.last_end < earliest and latest + DAILY_DELAY < self._now
        return False, (log.failure or log.stopped) if is_overdue else None, is_sure


def _server_refuses(job: JobRecord, client: ClientCfg) -> bool:
    """A summary of version 0.4 must name a known benchmark, though spaces around the name do no harm there."""
    benchmark = job.spec.benchmark
    return (
        client.names_benchmarks
        and benchmark is not None
        and not benchmark._replace(type=benchmark.type.strip()).is_valid
    )
