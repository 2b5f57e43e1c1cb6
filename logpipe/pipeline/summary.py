"""What one `ingest` did."""

from bisect import insort
from collections import Counter
from dataclasses import dataclass, field

from logpipe.parsers.base import Fields
from logpipe.sources.compact import Seen

_MAX_NAMED = 1000


@dataclass
class Named:
    """Files with a reason each. All are counted, and the first by path are named, in whatever order they came."""

    count: int = 0
    first: list[tuple[str, str]] = field(default_factory=list)

    def add(self, path: str, reason: str) -> None:
        self.count += 1
        insort(self.first, (path, reason))
        del self.first[_MAX_NAMED:]


@dataclass
class Cause:
    template: str
    category: str
    jobs: int = 0


@dataclass
class Summary:
    store: str
    files: Counter[str] = field(default_factory=Counter)
    """By format, also those with nothing new."""
    events: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """How the state's counters moved."""
    skipped: Named = field(default_factory=Named)
    failed: Named = field(default_factory=Named)
    with_unparsed: Named = field(default_factory=Named)
    causes: dict[str, Cause] = field(default_factory=dict)
    waiting: int = 0
    """Writes left in the spool."""
    stuck: str | None = None
    """Why delivery was given up."""
    _held: Seen = field(default_factory=Seen, compare=False, repr=False)

    @property
    def is_complete(self) -> bool:
        return not (self.failed.count or self.stuck or self.counts["rejected"])

    def observe(self, event: Fields) -> None:
        if "hold.reason" in event:
            cluster, host = event["hold.cluster.id"], event.get("job.submit_host") or event["host.name"]
            cause = self.causes.setdefault(cluster, Cause(event["hold.cluster.template"], event["hold.category"]))
            cause.jobs += self._held.add((cluster, host, event.get("job.id") or event["event.id"]))

    def top_causes(self, limit: int = 5) -> list[tuple[str, Cause]]:
        return sorted(self.causes.items(), key=lambda item: (-item[1].jobs, item[0]))[:limit]
