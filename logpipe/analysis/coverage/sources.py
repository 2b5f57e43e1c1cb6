"""Finds the logs and listings that a store has, and judges how fresh each is against its own rhythm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, GRIDMANAGER, TABLES, USERLOG
from logpipe.analysis.queues.yarn.dumps import ROOTS
from logpipe.analysis.series import Series, series_of
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.listing import FAILED, HOLDS_ONLY, PARTIAL, TOTALS
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import having, newest, newest_of_each, one_of, where
from logpipe.stores.query import FIRST, LAST, AnyOf, Equals, Every, Exists, Not, Query
from logpipe.stores.window import Window, event_ms

_LEAST_LIMIT_MS = 5 * MINUTE_MS
_LEAST_LOG_LIMIT_MS = 15 * MINUTE_MS
_LIMIT_WITHOUT_RHYTHM_MS = HOUR_MS
_LONGEST_LIMIT_MS = 4 * DAY_MS
"""A long weekend."""
_HISTORY_MS = 8 * DAY_MS
_RECENT_SNAPSHOTS = 200
_SAME_RUN_MS = 5000
_MISSED_SNAPSHOTS = 3
_PATH = "log.file.path"


class SourceKind(NamedTuple):
    """A kind of log or listing, and how to find it in a store."""

    dataset: str
    label: str
    """What an operator calls it."""
    query: Query
    """For a kind that is taken at intervals, this finds one document for each snapshot."""
    owner_field: str | None = None
    """Where a snapshot may name its schedd or cluster. A log has None."""

    @property
    def system(self) -> str:
        return self.dataset.partition(".")[0]


def _log(dataset: str, label: str) -> SourceKind:
    return SourceKind(dataset, label, where((dataset,)))


def _listing(dataset: str, label: str, owner_field: str) -> SourceKind:
    return SourceKind(dataset, label, where((SNAPSHOT,), Equals("snapshot.dataset", dataset)), owner_field)


EVENT_LOG = _log(USERLOG, "event log")
GRIDMANAGER_LOG = _log(GRIDMANAGER, "GridmanagerLog")
HISTORY = SourceKind(ADS, "job history", where((ADS, TABLES), Not(Exists("snapshot.time"))))
CONDOR_ADS = _listing(ADS, "condor_q listing", "job.submit_host")
CONDOR_TABLES = _listing(TABLES, "condor_q table", "job.submit_host")
CONDOR_TOTALS = _listing(TABLES + TOTALS, "condor_q summary", "job.submit_host")
CONDOR_REASONS = _listing(ADS + HOLDS_ONLY, "condor_q list of hold reasons", "job.submit_host")
CONDOR_PARTS = tuple(_listing(each + PARTIAL, "partial view of condor_q", "job.submit_host") for each in (ADS, TABLES))
SLURM_QUEUE = _listing("slurm.queue", "squeue listing", "slurm.cluster")
LSF_QUEUE = _listing("lsf.job", "bjobs listing", "lsf.cluster")
LSF_PART = _listing("lsf.job" + PARTIAL, "bjobs listing without STAT", "lsf.cluster")
_ENDED = one_of("job.status", ("completed", "failed"))
FINISHED_ADS = SourceKind(ADS, "job history", where((ADS,), AnyOf((_ENDED, Equals("event.action", "run")))))
"""Unlike `HISTORY`, only that which has exit codes."""
SLURM_ACCOUNTS = _log("slurm.acct", "sacct output")
LSF_ACCOUNTS = _log("lsf.acct", "lsb.acct")
LSF_FINISHED = SourceKind("lsf.job", "list of finished jobs", where(("lsf.job",), _ENDED))
YARN_DUMPS = SourceKind("yarn.queue", "state dump", ROOTS, "observer.site")
APEL_BLAH = _log("apel.blah", "blah files")
APEL_BATCH = _log("apel.batch", "batch files")


@dataclass(frozen=True)
class StoredSource:
    """One host's log, or one series of snapshots of a schedd or cluster, as it stood at some time."""

    kind: SourceKind
    host: str
    """Where it was read."""
    site: str | None
    owner: str | None
    """The schedd's host or the cluster, where a snapshot names it."""
    series: Series | None
    newest_ms: int
    is_stale: bool
    """It has been quiet for longer than its own past explains."""
    failure: Fields | None = None
    """The marker of a failed command, if no snapshot has come since."""

    def as_data(self) -> Fields:
        """An item of `coverage.sources` in a command's JSON."""
        about = {"dataset": self.kind.dataset, "host": self.host, "site": self.site, "of": self.owner}
        return about | {"newest": iso(self.newest_ms), "stale": self.is_stale}


def find_sources(store: Store, kind: SourceKind, before: Window, at_ms: int, span_ms: int) -> Iterator[StoredSource]:
    """The sources of that kind, less those that ended more than `span_ms` before the newest."""
    query = kind.query.narrowed(before.on())
    if last := newest(store, query):
        recent = Window(max(event_ms(last) - span_ms, 0), before.until_ms)
        if kind.owner_field:
            yield from _snapshots(store, kind, kind.owner_field, recent, at_ms)
            return
        for event in newest_of_each(store, kind.query.narrowed(recent.on()), "host.name"):
            host, site = event["host.name"], event.get("observer.site")
            is_stale = is_too_quiet(store, query.narrowed(Equals("host.name", host)), event_ms(event), at_ms)
            yield StoredSource(kind, host, site, None, None, event_ms(event), is_stale)


def is_too_quiet(store: Store, log: Query, newest_ms: int, at_ms: int) -> bool:
    """A log may pause for twice as long as it did at that time of day in its last week. So nights may be quiet."""
    age_ms = at_ms - newest_ms
    if not _LEAST_LOG_LIMIT_MS < age_ms <= _LONGEST_LIMIT_MS:
        return age_ms > _LONGEST_LIMIT_MS
    week = log.narrowed(Window(max(newest_ms - _HISTORY_MS, 0)).on())
    spans = sorted(each.metrics for each in store.aggregate(week, (Every(_LEAST_LIMIT_MS),), (FIRST, LAST)))
    known_ms = newest_ms - spans[0][0] if spans else 0
    pauses = [
        end_ms - start_ms
        for (_, start_ms), (end_ms, _) in pairwise(spans)
        if known_ms < DAY_MS or (at_ms - start_ms + HOUR_MS) % DAY_MS <= end_ms - start_ms + 2 * HOUR_MS
    ]
    return age_ms > max(2 * max(pauses, default=0), _LIMIT_WITHOUT_RHYTHM_MS if known_ms < HOUR_MS else 0)


def _snapshots(store: Store, kind: SourceKind, field: str, recent: Window, at_ms: int) -> Iterator[StoredSource]:
    query = kind.query.narrowed(recent.on())
    latest: dict[tuple[str, str | None, Series], tuple[int, str | None]] = {}
    groups = store.aggregate(query, ("host.name", field, _PATH, "observer.site"), (LAST,))
    for (host, owner, path, site), _, (time_ms,) in sorted(groups, key=lambda group: group.metrics):
        latest[host, owner, series_of(path or "")] = time_ms, site
    failures = _failures(store, kind, recent)
    for (host, owner, series), (time_ms, site) in latest.items():
        own = query.narrowed(Equals("host.name", host)).narrowed(having(field, owner))
        is_stale = _is_overdue(at_ms - time_ms, partial(_times, store, own, series))
        failure = failures.get((host, series))
        last_good_ms = max(span[0] for key, span in latest.items() if key[::2] == (host, series)) if failure else 0
        yield StoredSource(
            kind,
            host,
            site,
            owner,
            series,
            time_ms,
            is_stale,
            failure if failure and event_ms(failure) >= last_good_ms else None,
        )


def _failures(store: Store, kind: SourceKind, recent: Window) -> dict[tuple[str, Series], Fields]:
    """The last failure of each series."""
    query = where((SNAPSHOT,), one_of("snapshot.dataset", [kind.dataset + FAILED]), recent.on())
    return {(each["host.name"], series_of(each[_PATH])): each for each in list(store.search(query))[::-1]}


def _times(store: Store, query: Query, series: Series) -> list[int]:
    return [event_ms(each) for each in store.search(query, _RECENT_SNAPSHOTS) if series_of(each[_PATH]) == series]


def _is_overdue(age_ms: int, times: Callable[[], list[int]]) -> bool:
    """Whether three snapshots are missing, by the interval that nine in ten of the recent ones kept."""
    if age_ms <= _LEAST_LIMIT_MS:
        return False
    gaps = sorted(gap for newer, older in pairwise(times()) if (gap := newer - older) > _SAME_RUN_MS)
    limit_ms = _MISSED_SNAPSHOTS * gaps[len(gaps) * 9 // 10] if len(gaps) > 1 else _LIMIT_WITHOUT_RHYTHM_MS
    return age_ms > min(limit_ms, _LONGEST_LIMIT_MS)
