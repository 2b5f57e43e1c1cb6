"""What `queues` finds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from logpipe.parsers.base import Fields

System = Literal["htcondor", "yarn", "slurm", "lsf"]
Severity = Literal["critical", "warning", "ok"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "ok")

_NAMED_REASONS = 3


@dataclass(frozen=True, kw_only=True)
class Queue:
    """A group of jobs on one schedd or cluster, and why they wait."""

    name: str
    kind: Literal["queue", "account", "partition", "ce", "user"] = "queue"
    """What the jobs are grouped by."""
    severity: Severity = "ok"
    why: str = ""
    """Empty if no work waits."""
    pending: int
    held: int
    running: int
    details: Fields = field(default_factory=dict)
    jobs: Sequence[Fields] = field(default=(), repr=False)
    """The rows of a schedd's jobs, which can be for any site."""

    @property
    def label(self) -> str:
        return self.name if self.kind == "queue" else f"{'CE' if self.kind == 'ce' else self.kind} {self.name}"


@dataclass(frozen=True, kw_only=True)
class Source:
    """One schedd or cluster."""

    system: System
    name: str
    site: str | None
    """That of the input which read its snapshot."""
    time_ms: int
    """Of its latest snapshot."""
    oldest_ms: int
    """Of the oldest listing that a counted job comes from."""
    missing_rows: int = 0
    """Rows that its listings had and the store has not."""
    queues: list[Queue]


def commonest(reasons: Counter[str]) -> list[str]:
    """Such as `12 for Priority`, for the first few."""
    ranked = sorted(reasons.items(), key=lambda item: (-item[1], item[0]))
    rest = len(ranked) - _NAMED_REASONS
    named = [f"{amount:,} {reason}" for reason, amount in ranked[:_NAMED_REASONS]]
    return [*named, f"{rest:,} more reason{'s' * (rest > 1)}"] if rest > 0 else named
