"""Signs of trouble, and the incidents that they add up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeVar

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.model import Cause
from logpipe.config.tables import OutagesConfig
from logpipe.parsers.times import HOUR_MS, MINUTE_MS
from logpipe.stores.window import Window

Key = TypeVar("Key")
Item = TypeVar("Item")
Scope = Literal["ce", "submit_host"]

PING_MS = 6 * MINUTE_MS
"""A gridmanager asks each CE every five minutes, so one change reaches its log over about this long."""
_ONSET_MS = 6 * HOUR_MS

DOWN = "down"
"""The kind of a signal that is a down interval."""
FLAPS = 3
"""A CE that goes down this often is flapping."""
UNACCEPTED, UNSTARTED, DYING = STALLS = "not_accepted", "not_started", "dying"
"""The kinds of the signals that are stalls: times in which a CE's jobs got no further, with no error to say why."""
CONNECTION = "connection"
"""The family of failures that a CE gives when it cannot be reached."""


class Thresholds(NamedTuple):
    """The `[outages]` table, in milliseconds."""

    min_jobs: int
    rate_factor: float
    min_share: float
    min_ces: int
    job_categories: tuple[str, ...]
    burst_gap_ms: int
    flap_gap_ms: int
    min_down_ms: int
    min_stall_ms: int
    max_wait_ms: int
    retire_after_ms: int
    margin_ms: int
    baseline_ms: int

    @classmethod
    def of(cls, table: OutagesConfig) -> "Thresholds":
        values = ((name, getattr(table, name.removesuffix("_ms"))) for name in cls._fields)
        return cls._make(round(value * 1000) if name.endswith("_ms") else value for name, value in values)

    def is_retired(self, signal: "Signal", logged_until_ms: int) -> bool:
        """Whether the logs have gone on for so long without it that its CE seems to be tried no more."""
        return logged_until_ms > signal.last_ms + self.retire_after_ms


@dataclass(eq=False, slots=True, kw_only=True)
class Signal:
    """One job failing for one cause, however many lines and holds say so; or a down interval or stall of one host."""

    kind: str
    """The cause's id, `DOWN`, one of `STALLS`, or the action of a line that gives no error."""
    family: str
    """Kinds that one fault gives side by side share it."""
    host: str
    ce: str | None
    start_ms: int
    last_ms: int
    """The last failure; for an interval its end or, while it is open, the last sighting."""
    job_id: str | None = None
    site: str | None = None
    cause: Cause | None = None
    message: str = ""
    lines: int = 0
    """Failure lines in the GridmanagerLog."""
    holds: list[Hold] = field(default_factory=list)
    jobs: int = 0
    """How many jobs a stall affected."""
    usual_wait_ms: int | None = None
    """How long jobs usually wait for the step that stalled."""
    is_open: bool = False
    """An interval that nothing has ended."""
    is_abandoned: bool = False
    """An interval that was closed only because the CE is no longer tried."""

    @property
    def category(self) -> str | None:
        return self.cause.category if self.cause else None

    @property
    def is_interval(self) -> bool:
        return self.kind == DOWN or self.kind in STALLS


class Downtime(NamedTuple):
    """What a site has declared for one host."""

    registry: str
    id: str
    host: str
    start_ms: int
    end_ms: int
    """For one that has vanished, the latest that it can have ended."""
    announced_end_ms: int
    vanished_ms: int | None
    """The time of the first reply that should have listed it and did not."""
    severity: str | None
    is_outage: bool
    """Otherwise the service is only at risk."""
    is_scheduled: bool
    services: tuple[str, ...]
    description: str
    site: str | None

    @property
    def is_cancelled(self) -> bool:
        return self.vanished_ms is not None and self.end_ms == self.start_ms


@dataclass(eq=False, slots=True)
class Incident:
    """A time in which one CE or one submit host failed, with the signals that show it."""

    scope: Scope
    subject: str
    """The CE or the submit host."""
    start_ms: int
    last_ms: int
    """When it ended or, while it is open, the last sign of it."""
    signals: list[Signal]
    usual_per_hour: float | None = None
    """How many jobs usually fail in the same way. None for down intervals, and where there is no history."""
    is_open: bool = False
    id: str = ""
    declared: bool | None = None
    """None if no source of downtimes covers its time."""
    downtimes: list[Downtime] = field(default_factory=list)
    """All that overlap it, also those that do not make it declared."""
    withdrawn: list[Downtime] = field(default_factory=list)
    """Those that would overlap it, had they not vanished from their registry."""

    @classmethod
    def of(cls, scope: Scope, subject: str, signals: list[Signal], usual: float | None = None) -> "Incident":
        start_ms, last_ms = bounds(signals)
        return cls(scope, subject, start_ms, last_ms, list(signals), usual, any(each.is_open for each in signals))

    @property
    def end_ms(self) -> int | None:
        return None if self.is_open else self.last_ms

    @property
    def span(self) -> Window:
        return Window(self.start_ms, None if self.is_open else self.last_ms + 1)

    @property
    def onset(self) -> Window:
        """Its first hours. They show what else worked as well as all would, and a CE can be down for months."""
        return Window(self.start_ms, min(self.start_ms + _ONSET_MS, self.span.until_ms or self.start_ms + _ONSET_MS))

    @property
    def holds(self) -> list[Hold]:
        """Oldest first. No hold belongs to two incidents."""
        return sorted((hold for each in self.signals for hold in each.holds), key=lambda hold: (hold.time_ms, hold.id))

    @property
    def hosts(self) -> list[str]:
        return sorted({each.host for each in self.signals})

    @property
    def ces(self) -> list[str]:
        return sorted({each.ce for each in self.signals if each.ce})

    @property
    def sites(self) -> list[str]:
        names = (*(each.site for each in self.signals), *(each.site for each in (*self.downtimes, *self.withdrawn)))
        return sorted(set(filter(None, names)))

    def is_at(self, site: SiteFilter) -> bool:
        return any(map(site.has, (None, *self.sites))) or not site.ces.isdisjoint(self.ces)

    def is_at_ce(self, name: str) -> bool:
        """`--ce`: the incident is that CE's, or that of a submit host which failed there."""
        return any(is_called(ce, name) for ce in self.ces)

    def distance_ms(self, signal: Signal) -> int:
        """How far the signal lies outside the incident."""
        return max(self.start_ms - signal.last_ms, 0 if self.is_open else signal.start_ms - self.last_ms, 0)


def bounds(signals: list[Signal]) -> tuple[int, int]:
    return min(each.start_ms for each in signals), max(each.last_ms for each in signals)


def span_of(signals: list[Signal]) -> Window:
    start_ms, last_ms = bounds(signals)
    return Window(start_ms, None if any(each.is_open for each in signals) else last_ms + 1)


def jobs_in(signals: Iterable[Signal]) -> int:
    """Distinct jobs. A signal with no job counts as one."""
    return len({(each.host, each.job_id) if each.job_id else each for each in signals})


def times_down(signals: Iterable[Signal]) -> int:
    """The most that one host found one CE down."""
    return max(Counter((each.host, each.ce) for each in signals if each.kind == DOWN).values(), default=0)


def is_one_batch(batches: Iterable[Hashable]) -> bool:
    """Whether nearly all jobs are of one batch, given each job's. One submit file can give its jobs one mistake."""
    sizes = Counter(batches)
    return sizes.total() - max(sizes.values()) < max(2, sizes.total() / 10)


def cluster_of(host: str, job_id: str) -> tuple[str, str]:
    return host, job_id.partition(".")[0]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


class _Lasting(Protocol):
    """Anything that lasts from one time to another, or goes on."""

    @property
    def start_ms(self) -> int: ...
    @property
    def last_ms(self) -> int: ...
    @property
    def is_open(self) -> bool: ...


Timed = TypeVar("Timed", bound=_Lasting)


def chains(items: Iterable[Timed], gap_ms: int) -> Iterator[list[Timed]]:
    """Runs with no pause longer than `gap_ms`, oldest first. Nothing that is open is followed by a pause."""
    chain: list[Timed] = []
    reach = 0.0
    for item in sorted(items, key=lambda each: each.start_ms):
        if chain and item.start_ms > reach:
            yield chain
            chain = []
        chain.append(item)
        reach = float("inf") if item.is_open else max(reach, item.last_ms + gap_ms)
    if chain:
        yield chain
