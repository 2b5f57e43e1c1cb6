"""The queues of every schedd and cluster that has a snapshot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.holds.model import ADS, TABLES
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import SCHEDD
from logpipe.analysis.queues.down_ces import DownCes
from logpipe.analysis.queues.future import FutureSnapshot
from logpipe.analysis.queues.harvester import add_categories, add_facts, add_logged_holds, condor_queues, in_queues_of
from logpipe.analysis.queues.lsf import lsf_queues
from logpipe.analysis.queues.merging import merged_jobs
from logpipe.analysis.queues.model import SEVERITIES, Queue, Source, System
from logpipe.analysis.queues.slurm import Shares, latest_by_cluster, slurm_queues
from logpipe.analysis.queues.snapshots import Owner, Snapshots, StoredListing
from logpipe.analysis.queues.yarn.clusters import yarn_sources
from logpipe.analysis.sites import SiteFilter
from logpipe.config.tables import Config
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.window import Window, milliseconds


def find_queues(
    store: Store, config: Config, window: Window, site: str | None = None, ce: str | None = None
) -> list[Source]:
    """By the last snapshots within the window. Each source has its worst queue first.

    `ce` keeps the HTCondor queues that have a job for it, each with all of its jobs.
    """
    at_site = SiteFilter(store, site)
    sources = list(_htcondor(store, window, at_site, ce, config))
    if ce is None:
        sources += sorted(yarn_sources(store, window, site, config.queues), key=lambda source: source.name)
        sources += (*_slurm(store, window, at_site), *_lsf(store, window, at_site))
    return [replace(source, queues=sorted(source.queues, key=rank)) for source in sources]


def with_gaps_of(coverage: Coverage, sources: Sequence[Source], future: Sequence[FutureSnapshot]) -> Coverage:
    """Add what only the snapshots themselves show to be missing."""
    gaps = [f"the store lacks rows of {source.name}" for source in sources if source.missing_rows]
    gaps += [f"{each}, in the future" for each in future if each.hides_queue]
    if not sources and coverage.reach_ms is not None:
        gaps.append("no snapshot of a queue matches --since, --until or --site")
    return coverage.lacking(*gaps)


def queues_document(sources: Sequence[Source], future: Sequence[FutureSnapshot], at_ms: int) -> Fields:
    """As plain data, with ages counted up to `at_ms`."""
    queues, snapshots = [], []
    for source in sources:
        about = {"system": source.system, "source": source.name, "snapshot_time": iso(source.time_ms)}
        queues += [
            about | {key: value for key, value in vars(queue).items() if key != "jobs"} for queue in source.queues
        ]
        age_seconds = max(at_ms - source.time_ms, 0) // 1000
        snapshots.append(about | {"age_seconds": age_seconds, "missing_rows": source.missing_rows})
    return {"queues": queues, "snapshots": snapshots, "future_snapshots": [each.as_data() for each in future]}


def rank(queue: Queue) -> tuple[int, int, str]:
    """Worst first. Those that keep a troubled queue waiting come next."""
    is_bystander = queue.severity == "ok" and not queue.details.get("keeps_waiting")
    return SEVERITIES.index(queue.severity) + is_bystander, -queue.pending - queue.held, queue.label


def _htcondor(store: Store, window: Window, site: SiteFilter, ce: str | None, config: Config) -> Iterator[Source]:
    lookup = JobLookup(store)
    snapshots = Snapshots(store, window, (ADS, TABLES), "job.submit_host", SCHEDD)
    latest = snapshots.latest(lambda marker: Owner(lookup.hosts.of(marker)))
    everywhere = [(owner, listings, merged_jobs(listings)) for owner, listings in latest]
    add_facts(lookup, [job for *_, jobs in everywhere for job in jobs], of_all=bool(site.name or ce))
    schedds = [(owner, listings, _at(site, jobs)) for owner, listings, jobs in everywhere]
    if ce is not None:
        schedds = [(owner, listings, own) for owner, listings, jobs in schedds if (own := in_queues_of(ce, jobs))]
    add_logged_holds(
        store, lookup.hosts, ((owner.host, jobs, listings[0].time_ms) for owner, listings, jobs in schedds)
    )
    add_categories(store, config.holds, [job for *_, jobs in schedds for job in jobs])
    down_ces = DownCes(store, lookup, round(config.outages.flap_gap * 1000))
    for owner, listings, jobs in schedds:
        down_ces.mark(owner.host, jobs, listings[0].time_ms)
        queues = condor_queues(jobs, listings[0].time_ms, config.queues, all(each.is_hold_table for each in listings))
        yield from _source("htcondor", owner, listings, site, jobs, queues)


def _slurm(store: Store, window: Window, site: SiteFilter) -> Iterator[Source]:
    clusters = latest_by_cluster(store, window, "slurm.queue")
    if not clusters:
        return
    shares = Shares(clusters, latest_by_cluster(store, Window(until_ms=window.until_ms), "slurm.share"))
    for owner, listings in clusters.items():
        accounts = shares.of(owner, listings[0].marker.get("observer.site"))
        jobs = _at(site, merged_jobs(listings))
        yield from _source("slurm", owner, listings, site, jobs, slurm_queues(jobs, accounts, listings[0].time_ms))


def _lsf(store: Store, window: Window, site: SiteFilter) -> Iterator[Source]:
    snapshots = Snapshots(store, window, ("lsf.job",), "lsf.cluster")
    for owner, listings in snapshots.latest(lambda marker: Owner(marker["host.name"])):
        jobs = _at(site, merged_jobs(listings))
        yield from _source("lsf", owner, listings, site, jobs, lsf_queues(jobs))


def _at(site: SiteFilter, jobs: list[Fields]) -> list[Fields]:
    return [job for job in jobs if site.has(job.get("site.name"), job.get("ce.host"))]


def _source(
    system: System,
    owner: Owner,
    listings: list[StoredListing],
    site: SiteFilter,
    jobs: list[Fields],
    queues: Iterable[Queue],
) -> Iterator[Source]:
    """Nothing if it neither is at `site` nor has jobs for it."""
    if jobs or site.has(listings[0].marker.get("observer.site")):
        time_ms = listings[0].time_ms
        yield Source(
            system=system,
            name=str(owner),
            site=listings[0].marker.get("observer.site"),
            time_ms=time_ms,
            oldest_ms=min((milliseconds(job["snapshot.time"]) for job in jobs), default=time_ms),
            missing_rows=sum(listing.missing_rows for listing in listings),
            queues=list(queues),
        )
