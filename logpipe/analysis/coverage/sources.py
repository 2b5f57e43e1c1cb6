"""Finds the logs and listings that a store has, whose they are, and how fresh."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from logpipe.analysis.coverage.rhythm import is_overdue, is_too_quiet
from logpipe.analysis.holds.model import ADS, GRIDMANAGER, TABLES, USERLOG
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SCHEDD, SubmitHosts
from logpipe.analysis.queues.yarn.dumps import ROOTS
from logpipe.analysis.series import Series, cluster_folders, series_of
from logpipe.parsers.base import SNAPSHOT, Fields, present
from logpipe.parsers.listing import FAILED, HOLDS_ONLY, PARTIAL, TOTALS
from logpipe.parsers.times import HOUR_MS, iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, having, newest, newest_of_each, one_of, where
from logpipe.stores.query import LAST, AllOf, AnyOf, Equals, Exists, Not, Query
from logpipe.stores.window import Window, event_ms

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
    lag_ms: int = 0
    """How late its events may come, if it is a log that cron fetches."""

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
SLURM_ACCOUNTS = _log("slurm.acct", "sacct output")._replace(lag_ms=HOUR_MS)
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
    """The schedd or the cluster, where a snapshot names it or a host has the logs of several."""
    series: Series | None
    newest_ms: int
    is_stale: bool
    """It has been quiet for longer than its own past explains."""
    query: Query
    """Finds its recent events, or one document for each of its recent snapshots."""
    schedds: frozenset[str] = frozenset()
    """The one that it is of, or all of its host's if nothing tells which."""
    folder: str = ""
    """Only where nothing else tells two clusters apart."""
    failure: Fields | None = None
    """The marker of a failed command, if no snapshot has come since."""

    def speaks_for(self, other: "StoredSource") -> bool:
        """Whether it shows the other's schedd or cluster."""
        system, is_same_host = self.kind.system, self.host == other.host
        are_named = bool(self.owner and other.owner)
        if system != other.kind.system:
            return False
        if self.series and self.series == other.series and is_same_host and system != "yarn":
            # An empty listing may name no owner.
            return not are_named or self.series.is_of_all_owners or self.owner == other.owner
        if other.folder not in ("", self.folder):
            return False
        if other.schedds:
            return self.schedds <= other.schedds
        return self.owner == other.owner and (is_same_host or system != "yarn") if are_named else is_same_host

    def as_data(self) -> Fields:
        """An item of `coverage.sources` in a command's JSON."""
        about = {"dataset": self.kind.dataset, "host": self.host, "site": self.site, "of": self.owner}
        return about | {"newest": iso(self.newest_ms), "stale": self.is_stale}


class SourceFinder:
    """Finds a store's sources as they stood at one moment. Each kind is looked for once."""

    def __init__(self, store: Store, hosts: SubmitHosts, known: Window, at_ms: int, span_ms: int) -> None:
        self._store, self._hosts = store, hosts
        self._known, self._at_ms, self._span_ms = known, at_ms, span_ms
        self.of_kind = cache(self._of_kind)

    def _of_kind(self, kind: SourceKind) -> list[StoredSource]:
        """Without those that ended more than `span_ms` before the newest."""
        if (last := newest(self._store, kind.query.narrowed(self._known.on()))) is None:
            return []
        recent = self._known._replace(since_ms=max(event_ms(last) - self._span_ms, 0))
        return list(self._snapshots(kind, kind.owner_field, recent) if kind.owner_field else self._logs(kind, recent))

    def _logs(self, kind: SourceKind, recent: Window) -> Iterator[StoredSource]:
        for event in newest_of_each(self._store, kind.query.narrowed(recent.on()), "host.name"):
            host, site = event["host.name"], event.get("observer.site")
            query = kind.query.narrowed(Equals("host.name", host))
            logs = {"": (query, event_ms(event))}
            if kind.system == "htcondor":
                is_shared = self._hosts.may_share_reader(event)
                logs = self._by_schedd(query, recent) if is_shared else {self._hosts.of(event): logs[""]}
            for schedd, (own, time_ms) in logs.items():
                yield StoredSource(
                    kind,
                    host,
                    site,
                    owner=schedd if len(logs) > 1 else None,
                    series=None,
                    newest_ms=time_ms,
                    is_stale=is_too_quiet(self._store, own, time_ms, self._at_ms - kind.lag_ms),
                    query=own.narrowed(recent.on()),
                    schedds=self._hosts.candidates(schedd) if schedd else frozenset(),
                )

    def _by_schedd(self, log: Query, recent: Window) -> dict[str, tuple[Query, int]]:
        """Each schedd's part of what one host read, and the time of its newest event."""
        paths: dict[str, dict[str, int]] = defaultdict(dict)
        for key, _, (time_ms,) in self._store.aggregate(log.narrowed(recent.on()), HOST_FIELDS, (LAST,)):
            event = present(dict(zip(HOST_FIELDS, key, strict=True)))
            own, path = paths[self._hosts.of(event)], event.get(_PATH, "")
            own[path] = max(time_ms, own.get(path, 0))
        return {
            schedd: (log.narrowed(one_of(_PATH, own)) if len(own) <= VALUES_PER_QUERY else log, max(own.values()))
            for schedd, own in paths.items()
        }

    def _snapshots(self, kind: SourceKind, field: str, recent: Window) -> Iterator[StoredSource]:
        query, fields = kind.query.narrowed(recent.on()), ("host.name", field, SCHEDD, _PATH, "observer.site")
        latest: dict[tuple[str, str | None, Series], tuple[int, Fields]] = {}
        for key, _, (time_ms,) in sorted(self._store.aggregate(query, fields, (LAST,)), key=lambda each: each.metrics):
            marker = present(dict(zip(fields, key, strict=True))) | {"event.dataset": SNAPSHOT}
            owner = self._hosts.of(marker) if kind.system == "htcondor" and field in marker else marker.get(field)
            latest[marker["host.name"], owner, series_of(marker.get(_PATH, ""))] = time_ms, marker
        failures = self._failures(kind, recent)
        folders = cache(lambda host: cluster_folders(key[2] for key in latest if key[:2] == (host, None)))
        for (host, owner, series), (time_ms, marker) in latest.items():
            own = query.narrowed(AllOf(tuple(having(name, marker.get(name)) for name in fields[:3])))
            failure = failures.get((host, series))
            last_good_ms = max(each[0] for key, each in latest.items() if key[::2] == (host, series)) if failure else 0
            yield StoredSource(
                kind,
                host,
                marker.get("observer.site"),
                owner,
                series,
                time_ms,
                is_overdue(self._store, own, series, self._at_ms - time_ms),
                own,
                self._hosts.candidates(self._hosts.of(marker)) if kind.system == "htcondor" else frozenset(),
                "" if owner else folders(host).get(series, ""),
                failure if failure and event_ms(failure) >= last_good_ms else None,
            )

    def _failures(self, kind: SourceKind, recent: Window) -> dict[tuple[str, Series], Fields]:
        """The last failure of each series."""
        query = where((SNAPSHOT,), one_of("snapshot.dataset", [kind.dataset + FAILED]), recent.on())
        return {(each["host.name"], series_of(each[_PATH])): each for each in list(self._store.search(query))[::-1]}
