"""Which job an event is about, and that job's CE, site, queue and user. Every command goes by these.

A job is known by its schedd, its id, and when it was submitted, since ids are used again.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple

from logpipe.analysis.holds.model import ADS, GRIDMANAGER, SOURCES, TABLES
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.series import NUMBERED_WORD, Series, series_of
from logpipe.analysis.sites import SITE_FIELDS, CeSites
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import DAY_MS, HOUR_MS, iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, newest, where
from logpipe.stores.query import FIRST, LAST, Equals, Every, Grouping, OneOf
from logpipe.stores.window import Window, milliseconds

FACT_FIELDS = ("event.dataset", *SITE_FIELDS, "user.name", "htcondor.grid_type", "job.submit_time")
"""What `JobRecords.note` reads, beside the time and the path."""

JobId = tuple[str, str]
"""A schedd, and an id in its queue."""
Clock = tuple[str, *tuple[Series, ...]]
"""A dataset and a series of files. It is equal where a wrong time zone cannot set two times apart."""

_FILE = "log.file.fingerprint"
_MAX_FILTERS = 200
"""A word that comes with more numbers than this counts files or tells the time."""
_OWNER_COLUMN = 14
_SLACK_MS = 90_000
"""Tables give times to the minute, and daemons stamp one submission some seconds apart."""
_ZONE_STEP_MS = 1_800_000
WIDEST_ZONE_MS = 14 * HOUR_MS
_REQUEUE_MS = 7 * DAY_MS
"""Slurm gives a job a new submit time when it is requeued."""


class Facts(NamedTuple):
    """Where a job runs, and for whom."""

    ce: str | None = None
    site: str | None = None
    queue: str | None = None
    user: str | None = None


class _Seen(NamedTuple):
    """The events of one series of files that say the same about a job."""

    fields: Fields
    series: Series
    first_ms: int
    last_ms: int

    @property
    def submitted_ms(self) -> int | None:
        return _submitted_ms(self.fields)

    @property
    def clock(self) -> Clock:
        return _clock(self.fields["event.dataset"], self.series)


class JobRecords:
    """What the events of one id on one schedd or cluster say. It grows with the facts, and not with the events.

    Note all events, in any order, before asking anything.
    """

    def __init__(self, sites: CeSites) -> None:
        self._sites = sites
        self._spans: dict[tuple[Series, tuple[str | None, ...]], tuple[str, str]] = {}

    def note(self, event: Fields) -> None:
        key = series_of(event.get("log.file.path", "")), tuple(map(event.get, FACT_FIELDS))
        time = event["@timestamp"]
        first, last = self._spans.get(key) or (time, time)
        self._spans[key] = min(first, time), max(last, time)

    @cached_property
    def reuses_ms(self) -> list[int]:
        """The times at which a new job was given the id: a submit time that comes after the id was already seen."""
        found: list[int] = []
        for stated in sorted(
            (each for each in self._seen if each.submitted_ms), key=lambda each: each.submitted_ms or 0
        ):
            time_ms = stated.submitted_ms or 0
            since_ms = found[-1] - _SLACK_MS if found else 0
            before = [
                each
                for each in self._seen
                if each.first_ms < time_ms - _SLACK_MS and since_ms <= (each.submitted_ms or each.last_ms)
            ]
            if before and time_ms > since_ms + 2 * _SLACK_MS and _is_another_job(stated, before):
                found.append(time_ms)
        return found

    @property
    def span(self) -> Window:
        """From the first event to the last."""
        return Window.around([time_ms for each in self._seen for time_ms in (each.first_ms, each.last_ms)])

    def use_at(self, time_ms: int) -> int:
        """How many jobs had the id before the one that had it at that time."""
        return bisect_right(self.reuses_ms, time_ms + _SLACK_MS)

    def use_of(self, event: Fields) -> int:
        return self.use_at(_submitted_ms(event) or milliseconds(event["@timestamp"]))

    def facts(self, time_ms: int) -> Facts:
        """Those of the job that had the id at that time."""
        use = self.use_at(time_ms)
        own = [
            each
            for each in self._seen
            if self.use_at(each.submitted_ms or each.first_ms) <= use <= self.use_at(each.submitted_ms or each.last_ms)
        ]
        ce, queue, user = (_best(own, field, time_ms) for field in ("ce.host", "job.queue", "user.name"))
        return Facts(ce, self._site(own, ce, time_ms), queue, user)

    @cached_property
    def _seen(self) -> list[_Seen]:
        return [
            _Seen(present(dict(zip(FACT_FIELDS, values, strict=True))), series, *map(milliseconds, span))
            for (series, values), span in self._spans.items()
        ]

    def _site(self, own: list[_Seen], ce: str | None, time_ms: int) -> str | None:
        """The input's site stands in only for a job that does not leave it."""
        stated = [each for each in own if not self._sites.is_default(each.fields)]
        if site := _best([each for each in stated if each.fields.get("ce.host", ce) == ce], "site.name", time_ms):
            return site
        datasets, kinds = ({each.fields.get(name) for each in own} for name in ("event.dataset", "htcondor.grid_type"))
        is_grid_job = not datasets.isdisjoint(SOURCES) and (ce or (GRIDMANAGER in datasets and "batch" not in kinds))
        return self._sites.registered.get(ce or "") if is_grid_job else _best(own, "site.name", time_ms)


class JobLookup:
    """Finds out from a store what it knows of HTCondor jobs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.hosts = SubmitHosts(store)
        self.sites = CeSites(store)

    def through(self, store: Store) -> "JobLookup":
        """With the same names of hosts and sites, but reading jobs through another view of the store."""
        other = copy(self)
        other._store = store
        return other

    def records(self, jobs: Iterable[JobId]) -> dict[JobId, JobRecords]:
        records = {job: JobRecords(self.sites) for job in jobs}
        self.complete(records, SOURCES)
        return records

    def complete(self, records: dict[JobId, JobRecords], datasets: tuple[str, ...]) -> None:
        """Note what these datasets say. The store leaves out the repeats, which are most of a job's events."""
        fields = tuple(dict.fromkeys((*HOST_FIELDS, *FACT_FIELDS[:-1])))
        for ids in batched(sorted({job_id for _, job_id in records}), VALUES_PER_QUERY):
            group_by: tuple[Grouping, ...] = (*fields, Every(1000, "job.submit_time"), OneOf("job.id", tuple(ids)))
            for (*values, submitted_ms, job_id), _, span in self._store.aggregate(
                where(datasets), group_by, (FIRST, LAST)
            ):
                event = present(
                    dict(zip(fields, values, strict=True)) | {"job.submit_time": submitted_ms and iso(submitted_ms)}
                )
                if known := records.get((self.hosts.of(event), job_id)):
                    for time_ms in span:
                        known.note(event | {"@timestamp": iso(time_ms)})

    def facts_of(self, events: Iterable[Fields]) -> dict[str, Facts]:
        """By `event.id`, for each event that names a job."""
        by_job: dict[JobId, list[Fields]] = defaultdict(list)
        for event in events:
            if "job.id" in event:
                by_job[self.hosts.of(event), event["job.id"]].append(event)
        return {
            event["event.id"]: records.facts(milliseconds(event["@timestamp"]))
            for job, records in self.records(by_job).items()
            for event in by_job[job]
        }

    def filters_in(self, markers: Iterable[Fields]) -> frozenset[str]:
        """The words in the names of these listings that also name the CE, site, queue or user of a job in them."""
        bearers: dict[str, dict[str, Fields]] = defaultdict(dict)
        for marker in (marker for marker in markers if marker["snapshot.rows"]):
            for word in NUMBERED_WORD.finditer(marker.get("log.file.path", "").rpartition("/")[2].lower()):
                bearers[word[1]][word[0]] = marker
        rows = {
            word: row
            for letters, words in bearers.items()
            if letters and len(words) <= _MAX_FILTERS
            for word, marker in words.items()
            if (row := newest(self._store, where((marker["snapshot.dataset"],), Equals(_FILE, marker[_FILE]))))
        }
        facts = self.facts_of(row for row in rows.values() if row["event.dataset"] in SOURCES)
        return frozenset(
            word
            for word, row in rows.items()
            for name in (*facts.get(row["event.id"], ()), *map(row.get, (*SITE_FIELDS, "user.name")))
            if any(each[0] == word for each in NUMBERED_WORD.finditer((name or "").lower()))
        )


def is_one_job(newer: Fields, older: Fields) -> bool:
    """For two rows with the same id on one schedd or cluster."""
    submitted_ms = _submitted_ms(newer)
    if submitted_ms is None or submitted_ms <= milliseconds(older["@timestamp"]) + _SLACK_MS:
        return True
    stated, before = (
        _Seen(row, series_of(row["log.file.path"]), *[milliseconds(row["@timestamp"])] * 2) for row in (newer, older)
    )
    return not _is_another_job(stated, [before])


def _submitted_ms(event: Fields) -> int | None:
    return milliseconds(time) if (time := event.get("job.submit_time")) else None


def _is_another_job(stated: _Seen, before: list[_Seen]) -> bool:
    """The earlier events may also be this job's own, from a file that was read in the wrong time zone."""
    time_ms = stated.submitted_ms or 0
    gaps = [time_ms - (each.submitted_ms or 0) for each in before if each.submitted_ms]
    age_ms = time_ms - min(each.first_ms for each in before)
    if any(abs(gap) <= _SLACK_MS for gap in gaps):
        return False
    if stated.fields["event.dataset"].startswith(("slurm.", "apel.")) and age_ms < _REQUEUE_MS:
        user = stated.fields.get("user.name")
        return user is not None and any(each.fields.get("user.name", user) != user for each in before)
    if any(each.clock == stated.clock for each in before):
        return True
    return all(zone_shift_ms(gap) is None for gap in gaps) if gaps else age_ms > WIDEST_ZONE_MS


def clock_of(event: Fields) -> Clock:
    return _clock(event["event.dataset"], series_of(event.get("log.file.path", "")))


def _clock(dataset: str, series: Series) -> Clock:
    return (dataset,) if dataset == ADS else (dataset, series)


def zone_shift_ms(gap_ms: int) -> int | None:
    """The difference between time zones that explains a gap between two times of one event, if there is one."""
    shift_ms = round(gap_ms / _ZONE_STEP_MS) * _ZONE_STEP_MS
    return shift_ms if abs(shift_ms) <= WIDEST_ZONE_MS and abs(gap_ms - shift_ms) <= _SLACK_MS else None


def _best(seen: list[_Seen], field: str, time_ms: int) -> str | None:
    """The most trusted value, and of several the one in force at that time."""

    def rank(each: _Seen) -> tuple[int, bool, int, int, str]:
        distance_ms = max(each.first_ms - time_ms, time_ms - each.last_ms, 0)
        return _trust(each.fields, field), each.first_ms <= time_ms, -distance_ms, each.first_ms, each.fields[field]

    best = max((each for each in seen if field in each.fields), key=rank, default=None)
    return best.fields[field] if best else None


def _trust(event: Fields, field: str) -> int:
    dataset = event["event.dataset"]
    if dataset.startswith("apel."):  # it has the site's own user and queue
        return -1
    match field:
        case "ce.host":  # a GridResource, against a name in an error
            return int("htcondor.grid_type" in event)
        case "user.name":  # a table cuts long names, and a GridmanagerLog has only its file's name to go by
            is_cut = dataset == TABLES and len(event[field]) == _OWNER_COLUMN
            return 0 if is_cut else {ADS: 3, TABLES: 2}.get(dataset, 1)
        case _:
            return 0
