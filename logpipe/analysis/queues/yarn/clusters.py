"""The queues of each cluster's latest dump."""

from collections import defaultdict
from collections.abc import Iterator

from logpipe.analysis.queues.model import Queue, Source
from logpipe.analysis.queues.yarn.dumps import CLUSTER, ROOTS, ApplicationArrivals, ClusterLog, Dump
from logpipe.analysis.queues.yarn.history import QueueHistory, trace_back
from logpipe.analysis.queues.yarn.verdicts import Judge, QueueVerdict
from logpipe.analysis.queues.yarn.wording import Explainer
from logpipe.analysis.sites import site_in
from logpipe.config.tables import QueuesConfig
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest_of_each
from logpipe.stores.window import Window


def yarn_sources(store: Store, window: Window, site: str | None, settings: QueuesConfig) -> Iterator[Source]:
    roots = ROOTS.narrowed(window.so_far().on())
    for root in newest_of_each(store, roots.narrowed(site_in("site.name", site)) if site else roots, *CLUSTER):
        log = ClusterLog(store, root)
        dump = log.dump_of(root)
        # The line may be torn, or the store may not have all of it yet.
        if dump.lacks_queues() and (before := log.dump_before(dump.time_ms)) and len(before.queues) > len(dump.queues):
            dump = before
        queues = _queues(log, dump, settings)
        yield Source(
            system="yarn",
            name=root["host.name"],
            site=root.get("site.name"),
            time_ms=dump.time_ms,
            oldest_ms=dump.time_ms,
            queues=queues,
        )


def _queues(log: ClusterLog, dump: Dump, settings: QueuesConfig) -> list[Queue]:
    refusals = log.refusals(dump.time_ms)
    histories = [QueueHistory(leaf, dump, refusals) for leaf in dump.leaves()]
    trace_back(log, dump, histories)
    starts = [spell.before_ms or spell.since_ms for history in histories for spell in history.spells.values()]
    arrivals = log.arrivals(min(starts), dump.time_ms) if starts else ApplicationArrivals(())
    verdicts = list(map(Judge(dump, arrivals, settings.starved_critical_after * 1000).verdict, histories))
    kept_waiting: dict[str, list[QueueVerdict]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.severity != "ok" and verdict.findings.keys() != {"max_running_apps"}:
            for holder in verdict.holders:
                kept_waiting[holder.name].append(verdict)
    is_unplaced = any("fits_no_node" in verdict.findings for verdict in verdicts)
    explainer = Explainer(dump, arrivals, log.reservations(dump.time_ms) if is_unplaced else [])
    return [_queue(verdict, kept_waiting[verdict.leaf.name], explainer) for verdict in verdicts]


def _queue(verdict: QueueVerdict, kept_waiting: list[QueueVerdict], explainer: Explainer) -> Queue:
    leaf, cap = verdict.leaf, verdict.wait and verdict.wait.cap
    key = kept_waiting[0].key if kept_waiting and not verdict.findings else verdict.key
    return Queue(
        name=leaf.name,
        severity=verdict.severity,
        why=explainer.why(verdict, kept_waiting),
        pending=leaf.pending,
        held=0,
        running=leaf.running,
        details={
            "capped_by": cap.queue.name if cap else None,
            "states": {
                state: {"since": iso(spell.since_ms), "or_earlier": not spell.has_start}
                for state, spell in verdict.findings.items()
            },
            "waiting_since": iso(verdict.since.since_ms) if verdict.since else None,
            "resource": key,
            "usage": leaf.usage.get(key, 0),
            "demand": leaf.demand.get(key, 0),
            "fair_share": leaf.fair_share.get(key, 0),
            "held_by": [holder.name for holder in verdict.holders],
            "keeps_waiting": sorted(other.leaf.name for other in kept_waiting),
        },
    )
