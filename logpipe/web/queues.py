"""The queues of `logpipe queues`, each with what it has against what it is due."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.queues.future import FutureSnapshot
from logpipe.analysis.queues.model import SEVERITIES, Queue, Severity, Source
from logpipe.analysis.queues.sources import rank
from logpipe.analysis.queues.yarn.wording import quantity
from logpipe.answers import Answer
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first


class Gauge(NamedTuple):
    """A bar that compares what a queue uses with its share. Its parts are drawn end to end, in any one unit."""

    parts: dict[str, float]
    share: float
    caption: str


@dataclass(frozen=True)
class SourceCard:
    """One schedd or cluster as the page shows it, with its worst queues."""

    source: Source
    queues: Excerpt[tuple[Queue, Gauge | None]]
    is_fresh: bool
    """Otherwise a queue that was fine then is not known to be so now."""


@dataclass(frozen=True)
class QueuesSection:
    """The page's section on queues."""

    clusters: Excerpt[SourceCard]
    by_severity: Counter[Severity]
    troubled: Excerpt[tuple[Queue, Source]]
    """Worst first."""
    missing_rows: int
    oldest_ms: int | None
    """The time of the oldest snapshot."""
    future: Excerpt[FutureSnapshot]
    """First those that hide a queue."""
    coverage: Coverage


def read_queues(
    sources: Sequence[Source], future: Sequence[FutureSnapshot], answer: Answer, room: int = 1
) -> QueuesSection:
    everywhere = sorted(((queue, each) for each in sources for queue in each.queues), key=lambda pair: rank(pair[0]))
    chosen = first(sorted(sources, key=_worst), limits.SOURCES * room)
    return QueuesSection(
        clusters=Excerpt([_card(source, answer.coverage, room) for source in chosen], chosen.total),
        by_severity=Counter(queue.severity for queue, _ in everywhere),
        troubled=first([pair for pair in everywhere if pair[0].severity != "ok"], limits.IN_SUMMARY),
        missing_rows=sum(source.missing_rows for source in sources),
        oldest_ms=min((source.time_ms for source in sources), default=None),
        future=first(sorted(future, key=lambda each: not each.hides_queue), limits.NOTES),
        coverage=answer.coverage,
    )


def _worst(source: Source) -> tuple[int, int, str]:
    return rank(source.queues[0]) if source.queues else (len(SEVERITIES) + 1, 0, "")


def _card(source: Source, coverage: Coverage, room: int) -> SourceCard:
    queues = first(source.queues, limits.QUEUES_PER_SOURCE * room)
    own = [each for each in coverage.sources if (each.kind.system, each.newest_ms) == (source.system, source.time_ms)]
    is_fresh = not any(each.is_stale or each.failure for each in own) if own else coverage.is_complete
    return SourceCard(source, Excerpt([(queue, _gauge(queue)) for queue in queues], queues.total), is_fresh)


def _gauge(queue: Queue) -> Gauge | None:
    if share := queue.details.get("fair_share"):
        key, used, demand = (queue.details[name] for name in ("resource", "usage", "demand"))
        caption = f"uses {quantity(key, used)}; its fair share is {quantity(key, share)}"
        return Gauge({"used": used, "wanted": max(demand - used, 0)}, share, caption)
    if limit := queue.details.get("limit"):
        caption = f"{queue.held + queue.pending:,} held or idle; its limit is {limit:,}"
        return Gauge({"held": queue.held, "idle": queue.pending}, limit, caption)
    if level := queue.details.get("level_fs"):  # Slurm's share divided by usage
        return Gauge({"used": 1 / level}, 1, f"has used {1 / level:,.0%} of its share")
    return None
