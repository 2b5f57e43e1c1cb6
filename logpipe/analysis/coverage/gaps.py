"""Works out what a store's sources cannot show, and what to collect. Every command, check and page goes by this."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from logpipe.analysis.coverage import sources as kinds
from logpipe.analysis.coverage.heartbeats import SilentSource, silent_sources
from logpipe.analysis.coverage.rhythm import is_too_quiet
from logpipe.analysis.coverage.sources import SourceFinder, SourceKind, StoredSource
from logpipe.analysis.holds.model import ADS, GRIDMANAGER, SOURCES, USERLOG
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.sites import CeSites, SiteFilter, at_ce
from logpipe.config.tables import Config
from logpipe.config.values import did_you_mean
from logpipe.parsers.base import Fields
from logpipe.parsers.times import HOUR_MS
from logpipe.phrases import counted, listed, minute
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import distinct_values, newest, where
from logpipe.stores.query import Equals, Exists, Query
from logpipe.stores.window import Window, milliseconds

_SUGGESTED_SITES = 30


class Subject(NamedTuple):
    """What a command makes claims about, and which sources could show the opposite."""

    noun: str
    shown_by: tuple[SourceKind, ...]
    remedy: str
    not_shown_by: tuple[SourceKind, ...] = ()
    """Kinds that an operator may expect to be enough."""
    at_site: Query | None = None
    """The events that can speak for a site. Without this, a site's sources are those of its own inputs."""
    is_of_each_host: bool = False
    """One host's sources say nothing about another's."""
    is_of_the_past: bool = False
    """Files that were read once are enough, however old. Those that an agent follows still have to be fresh."""


_CONDOR_LISTINGS = (kinds.CONDOR_ADS, kinds.CONDOR_TABLES)
_QUEUE_SNAPSHOTS = (*_CONDOR_LISTINGS, kinds.YARN_DUMPS, kinds.SLURM_QUEUE, kinds.LSF_QUEUE)
_PARTIAL_LISTINGS = (kinds.CONDOR_REASONS, *kinds.CONDOR_PARTS, kinds.LSF_PART)
_APEL_FILES = (kinds.APEL_BLAH, kinds.APEL_BATCH)

HOLDS = Subject(
    "holds",
    (kinds.EVENT_LOG, *_CONDOR_LISTINGS, kinds.CONDOR_REASONS),
    "collect the EventLog, or the output of condor_q -allusers -json",
    (kinds.GRIDMANAGER_LOG, kinds.CONDOR_TOTALS, *kinds.CONDOR_PARTS, kinds.HISTORY),
    at_site=where(SOURCES),
    is_of_each_host=True,
)
OUTAGES = Subject(
    "outages",
    (kinds.EVENT_LOG, kinds.GRIDMANAGER_LOG, kinds.CONDOR_ADS),
    "collect the GridmanagerLog and the EventLog of a submit host",
    (kinds.CONDOR_TABLES, kinds.CONDOR_TOTALS, kinds.CONDOR_REASONS, *kinds.CONDOR_PARTS, kinds.HISTORY),
    at_site=where((USERLOG, GRIDMANAGER, ADS), Exists("ce.host")),
)
QUEUES = Subject(
    "queues",
    _QUEUE_SNAPSHOTS,
    "collect the output of condor_q -allusers -json, squeue or bjobs, or a state dump",
    (kinds.CONDOR_TOTALS, *_PARTIAL_LISTINGS),
    is_of_each_host=True,
)
FAILURES = Subject(
    "failed jobs",
    (kinds.EVENT_LOG, kinds.FINISHED_ADS, kinds.LSF_ACCOUNTS, kinds.LSF_FINISHED, kinds.SLURM_ACCOUNTS),
    "collect the EventLog or the history of HTCondor, lsb.acct, or the output of sacct",
    (kinds.GRIDMANAGER_LOG, *_CONDOR_LISTINGS, kinds.SLURM_QUEUE, kinds.LSF_QUEUE),
    at_site=where((USERLOG, ADS, "lsf.acct", "lsf.job", "slurm.acct")),
    is_of_each_host=True,
)
ACCOUNTING = Subject("accounting", _APEL_FILES, "collect APEL's blah and batch files", is_of_the_past=True)
JOBS = Subject(
    "jobs",
    (kinds.EVENT_LOG, kinds.GRIDMANAGER_LOG, kinds.HISTORY, *_QUEUE_SNAPSHOTS, *_PARTIAL_LISTINGS, *_APEL_FILES),
    "collect the logs or listings of the batch system",
    is_of_the_past=True,
)


@dataclass(frozen=True)
class Coverage:
    """How far an answer can be trusted: the sources that it rests on, and what they leave open."""

    sources: list[StoredSource]
    gaps: list[str]
    """Each says what is not known, and what to do about it."""
    silent: list[SilentSource]
    reach_ms: int | None
    """The time of the newest event that could have shown something. None if the period has no such source."""

    @property
    def missing(self) -> list[str]:
        return [*self.gaps, *(f"silent source: {each}" for each in self.silent)]

    @property
    def is_complete(self) -> bool:
        return not (self.gaps or self.silent)

    def lacking(self, *gaps: str) -> "Coverage":
        """With the gaps that only the analysis itself can see."""
        return replace(self, gaps=[*self.gaps, *gaps])

    def as_data(self) -> Fields:
        """The keys that every command's JSON has."""
        sources = [each.as_data() for each in self.sources]
        return {
            "coverage": {"complete": self.is_complete, "sources": sources, "missing": self.missing},
            "silent_sources": [each.as_data() for each in self.silent],
        }


class Evidence:
    """What a store's sources were like at the end of a window, or now. It serves any number of subjects and sites."""

    def __init__(self, store: Store, config: Config, until_ms: int | None, now_ms: int) -> None:
        self.store = store
        window = Window(until_ms=until_ms)
        self.at_ms, self.known = window.judged_at(now_ms), window.known_at(now_ms)
        self.retire_ms = round(config.retire_silent_after * 1000)
        self.sources = SourceFinder(store, SubmitHosts(store), self.known, self.at_ms, self.retire_ms)
        self.silent = silent_sources(store, now_ms, until_ms, config.retire_silent_after)


def find_coverage(evidence: Evidence, subject: Subject, window: Window, site: str | None) -> Coverage:
    """The window's start hides no source that has fallen silent."""
    store, at_ms, retire_ms = evidence.store, evidence.at_ms, evidence.retire_ms
    at_site = SiteFilter(store, site)
    sources: list[StoredSource] = []
    for kind in (*subject.shown_by, *subject.not_shown_by):
        # Finding the history means reading every row of every listing.
        if not (kind is kinds.HISTORY and any(each.kind in _CONDOR_LISTINGS for each in sources)):
            found = evidence.sources.of_kind(kind)
            sources += (each for each in found if kind.system == "htcondor" or _may_be_at(at_site, each))
    sources.sort(key=lambda each: (each.host, each.kind.dataset, -each.newest_ms))
    able = [each for each in sources if each.kind in subject.shown_by]
    reach_ms = max((each.newest_ms for each in able), default=None)
    if reach_ms is None:
        gaps = [_no_source(subject, sources, window), *_totals(store, sources)]
    else:
        judged = [each for each in sources if _is_due(store, subject, each, window, at_ms, retire_ms)]
        gaps = list(dict.fromkeys(_open_sources(subject, judged, sources, at_ms, retire_ms)))
        gaps += _totals(store, [each for each in sources if not _is_covered(each, able)])
        if site is not None and subject.at_site:
            reach_ms, site_gaps = _site(store, at_site, subject.at_site.narrowed(evidence.known.on()), at_ms)
            gaps += site_gaps if not gaps or reach_ms is None else []
    if gaps and reach_ms is not None and not window.covers(reach_ms):
        reach_ms = None
    return Coverage(sources, gaps, evidence.silent, reach_ms)


def ce_gaps(store: Store, ce: str, window: Window, now_ms: int, datasets: tuple[str, ...] = SOURCES) -> list[str]:
    """A gap if no job is known to go to the CE that `--ce` names, or none did for unusually long."""
    at_ms, own = window.judged_at(now_ms), where(datasets, at_ce(ce), window.known_at(now_ms).on())
    if (last := newest(store, own)) is None:
        return [f"no job is known to go to the CE {ce}"]
    last_ms = milliseconds(last["@timestamp"])
    return [f"no job of the CE {ce} was seen since {minute(last_ms)} UTC"] * is_too_quiet(store, own, last_ms, at_ms)


def _may_be_at(site: SiteFilter, source: StoredSource) -> bool:
    """APEL's files can get their site from its configuration."""
    return site.has(source.site) or source.kind.system == "apel"


def _no_source(subject: Subject, sources: list[StoredSource], window: Window) -> str:
    when = "" if window.until_ms is None else f" before {minute(window.until_ms)} UTC"
    others = sorted({each.kind.label for each in sources})
    only = f" (there is only {listed([f'a {label}' for label in others])})" if others else ""
    return f"no source can show {subject.noun}{when}{only}; {subject.remedy}"


def _is_due(store: Store, subject: Subject, source: StoredSource, window: Window, at_ms: int, retire_ms: int) -> bool:
    """Whether the source has to be fresh."""
    if not subject.is_of_the_past or (window.since_ms or 0) > source.newest_ms:
        return True
    beats = where((HEARTBEAT,), Equals("host.name", source.host), Window(max(at_ms - retire_ms, 0), at_ms + 1).on())
    return newest(store, beats) is not None


def _open_sources(
    subject: Subject, judged: list[StoredSource], sources: list[StoredSource], at_ms: int, retire_ms: int
) -> Iterator[str]:
    """A source that has been quiet for `retire_ms` is taken to be retired, as long as another one is fresh."""
    able = [each for each in sources if each.kind in subject.shown_by]
    fresh = [each for each in able if not (each.is_stale or each.failure)]
    told: list[StoredSource] = []
    for source in sorted(judged, key=lambda each: -each.newest_ms):
        age_ms = at_ms - source.newest_ms
        if _is_covered(source, [*fresh, *told]) or (fresh and age_ms > retire_ms):
            continue
        whose = f"{source.kind.label} of {source.owner or source.host}"
        if source.kind not in subject.shown_by:
            if subject.is_of_each_host and source.kind is not kinds.HISTORY and not _is_covered(source, able):
                yield f"the {whose} cannot show {subject.noun}; {subject.remedy}"
            continue
        told.append(source)
        if source.failure:
            when = minute(milliseconds(source.failure["@timestamp"]))
            yield f"the command that writes {source.failure['log.file.path']} on {source.host} failed at {when} UTC"
        else:
            since = f"{minute(source.newest_ms)} UTC"
            yield f"nothing from the {whose} since {since}; check that it is still written and collected"


def _is_covered(source: StoredSource, others: list[StoredSource]) -> bool:
    return any(other.speaks_for(source) for other in others)


def _totals(store: Store, sources: list[StoredSource]) -> Iterator[str]:
    """Plain `condor_q` tells how many jobs are held, and no more."""
    for source in {each.owner: each for each in sources[::-1] if each.kind is kinds.CONDOR_TOTALS}.values():
        marker = newest(store, source.query)
        if marker and (held := marker.get("snapshot.held")):
            where_held = f"on {source.owner or source.host} at {minute(source.newest_ms)} UTC"
            yield f"{counted(held, 'job is', 'jobs are')} held {where_held}, and the reasons are unknown"


def _site(store: Store, site: SiteFilter, events: Query, at_ms: int) -> tuple[int | None, list[str]]:
    """The time of the site's newest event, and a gap if there is none or it is too old."""
    own = events.narrowed(site.on("site.name"))
    last = newest(store, own)
    if last is None or ("ce.host" in last and not site.has(CeSites(store).of(last), last["ce.host"])):
        recent = events.narrowed(Window(max(at_ms - HOUR_MS, 0)).on())
        hint = did_you_mean(site.name or "", distinct_values(store, recent, "site.name", _SUGGESTED_SITES))
        return None, [f"no job is known to go to the site {site.name}{hint or '; map its CEs under [sites]'}"]
    last_ms = milliseconds(last["@timestamp"])
    if is_too_quiet(store, own, last_ms, at_ms):
        return last_ms, [f"no job of the site {site.name} was seen since {minute(last_ms)} UTC"]
    return last_ms, []
