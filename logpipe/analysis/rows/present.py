"""The rows that tell Kibana how things stand now: the downtimes, the queues, and what to do with the held jobs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from logpipe.analysis.coverage.gaps import HOLDS, Evidence, find_coverage
from logpipe.analysis.coverage.heartbeats import silent_sources
from logpipe.analysis.holds.actions import UNKNOWN, Advisor
from logpipe.analysis.holds.model import SOURCES, TABLES, Hold
from logpipe.analysis.holds.report import unheard_hosts
from logpipe.analysis.jobs.facts import Facts, JobLookup
from logpipe.analysis.outages.downtimes import DowntimeReader, ces_declared_down
from logpipe.analysis.queues.merging import STATUS
from logpipe.analysis.queues.model import Queue, Source
from logpipe.analysis.queues.sources import find_queues
from logpipe.analysis.row_fields import cause_fields
from logpipe.analysis.rows.bookmarks import Bookmark, windows_of
from logpipe.analysis.rows.catching_up import FromPages
from logpipe.analysis.rows.searchable import described
from logpipe.causes.model import digest
from logpipe.causes.rules import Rules
from logpipe.config.tables import Config
from logpipe.delivery.reconcile import Changes, reconcile, with_unchanged
from logpipe.parsers.base import SNAPSHOT, Fields, present
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.parsers.times import iso
from logpipe.schema import ADVICE, CLUSTER, DECISION, DOWNTIME, EVENT_DATASETS, INCIDENT, QUEUE
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
from logpipe.stores.query import LAST
from logpipe.stores.window import ALWAYS

_OF_QUEUES = (
    *(SNAPSHOT, DOWNTIMES, CLUSTER, DECISION, *SOURCES, "slurm.queue", "slurm.share", "lsf.job"),
    *(name for name in EVENT_DATASETS if name.startswith("yarn.")),
)
_COUNTED_AS = {"pending": "pending", "held": "held", "running": "running", "suspended": "running"}
_DIGITS = 32


def store_downtimes(store: Store, rebuild: bool = False) -> Changes:
    """A reply of today can withdraw a downtime of any time, even if it lists none."""
    reader = DowntimeReader(store)
    bookmark = Bookmark(store, "downtimes", (DOWNTIMES,), reader.replies_stamp(), outputs=(DOWNTIME,), rebuild=rebuild)
    return _store_if_changed(store, bookmark, DOWNTIME, reader.rows)


def store_queues(store: Store, config: Config, rebuild: bool = False) -> Changes:
    """What `logpipe queues` says, by the latest snapshots."""
    recipe = config.model_dump_json(include={"queues", "holds", "outages"})
    bookmark = Bookmark(store, "queues", _OF_QUEUES, recipe, outputs=(QUEUE,), rebuild=rebuild)
    return _store_if_changed(store, bookmark, QUEUE, lambda: _queue_rows(store, find_queues(store, config, ALWAYS)))


def store_advice(store: Store, rules: Rules, config: Config, pages: FromPages, now_ms: int) -> Changes:
    """A row for each group of jobs that are still held and alike in all that a filter may ask about.

    The advice is not on the holds' own rows, because any later incident can change it. Call this once the
    incidents' rows are written.
    """
    held = pages.hold_pages.still_held()
    if not held:
        return reconcile(store, ADVICE, (), monthly=False)
    # Of the incidents that caused none of them, only the last of each CE and submit host can stand in their way.
    last = store.aggregate(where((INCIDENT,)), ("incident.scope", "incident.subject"), (LAST,))
    times = windows_of((*(hold.time_ms for hold in held), *(group.metrics[0] for group in last)))
    incidents = described(store, rules, pages, times)
    advisor = Advisor(
        held, incidents, rules, None, _is_unheard(store, config, now_ms), ces_declared_down(store, now_ms)
    )
    groups: dict[tuple[object, ...], list[Hold]] = {}
    for hold in held:
        incident = advisor.incident_of(hold)
        alike = hold.submit_host, hold.ce, hold.site, hold.user, hold.queue, hold.cause and hold.cause.id
        groups.setdefault((*alike, incident and incident["id"], advisor.of(hold)), []).append(hold)
    return reconcile(store, ADVICE, (_advice_row(key, own, advisor) for key, own in groups.items()), monthly=False)


def _store_if_changed(store: Store, bookmark: Bookmark, dataset: str, rows: Callable[[], Iterable[Fields]]) -> Changes:
    if bookmark.changed is not None and not (bookmark.changed or bookmark.tampered):
        return with_unchanged(store, Changes(dataset))
    changes = reconcile(store, dataset, rows(), monthly=False)
    bookmark.save()
    return changes


def _is_unheard(store: Store, config: Config, now_ms: int) -> Callable[[str], bool]:
    """The whole coverage is worked out only if an agent has fallen silent."""
    if not silent_sources(store, now_ms, None, config.retire_silent_after):
        return lambda _: False
    return unheard_hosts(find_coverage(Evidence(store, config, None, now_ms), HOLDS, ALWAYS, None))


def _advice_row(key: tuple[object, ...], holds: list[Hold], advisor: Advisor) -> Fields:
    first = min(holds, key=lambda hold: hold.time_ms)
    advice, incident = advisor.of(first), advisor.incident_of(first)
    fields = {
        "message": advice.text,
        "job.submit_host": first.submit_host,
        "job.queue": first.queue,
        "ce.host": first.ce,
        "site.name": first.site,
        "user.name": first.user,
        "incident.id": incident and incident["id"],
        "advice.action": advice.action or UNKNOWN,
        "advice.text": advice.text,
        "advice.jobs": len(holds),
    }
    return _row("advice", first.time_ms, key, fields | cause_fields(first.cause))


def _queue_rows(store: Store, sources: list[Source]) -> Iterator[Fields]:
    """A row for each queue at each site and CE, and one for each reason for which its jobs wait."""
    jobs = (job for source in sources for queue in source.queues for job in queue.jobs)
    facts = JobLookup(store).facts_of(job for job in jobs if job["event.dataset"] == TABLES and "ce.host" not in job)
    for source in sources:
        for queue in source.queues:
            key = source.system, source.name, queue.label
            about = dict(zip(("queue.system", "queue.source", "queue.name"), key, strict=True))
            about["message"] = f"{queue.label} on {source.name}: {queue.why or 'no work waits'}"
            verdict = {"queue.severity": queue.severity, "queue.why": queue.why or "no work waits"}
            for (site, ce), counts in _by_place(source, queue, facts).items():
                numbers = {f"queue.{name}": counts[name] for name in _COUNTED_AS.values()}
                fields = about | verdict | numbers | {"site.name": site, "ce.host": ce}
                yield _row("queue", source.time_ms, (*key, site, ce), fields)
            for reason, waiting in queue.details.get("reasons", {}).items():
                fields = about | {"site.name": source.site, "queue.reason": reason, "queue.waiting": waiting}
                yield _row("reason", source.time_ms, (*key, reason), fields)


def _by_place(
    source: Source, queue: Queue, facts: dict[str, Facts]
) -> dict[tuple[str | None, str | None], Counter[str]]:
    """Its jobs by site and CE. Only a schedd has jobs for other sites than its own."""
    if not queue.jobs:
        return {(source.site, None): Counter(pending=queue.pending, held=queue.held, running=queue.running)}
    places: dict[tuple[str | None, str | None], Counter[str]] = {}
    for job in queue.jobs:
        known = facts.get(job["event.id"])
        place = (known.site, known.ce) if known else (job.get("site.name"), job.get("ce.host"))
        places.setdefault(place, Counter())[_COUNTED_AS.get(job.get(STATUS, ""), "")] += 1
    return places


def _row(action: str, time_ms: int, key: tuple[object, ...], fields: Fields) -> Fields:
    head = {"@timestamp": iso(time_ms), "event.id": digest(repr((action, key)), _DIGITS), "event.action": action}
    return present(head | fields)
