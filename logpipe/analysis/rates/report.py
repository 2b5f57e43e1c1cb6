"""The answer of `logpipe jobs`, as plain data."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from statistics import median_low
from typing import NamedTuple

from logpipe.analysis.coverage.gaps import ce_gaps
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.rates.advice import Data, commonest, suspects_in
from logpipe.analysis.rates.naming import WorkerNode, nodes_by_place
from logpipe.analysis.rates.reading import DATASETS
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.stored import runs_within
from logpipe.analysis.rates.table import (
    FATE,
    IS_BAD,
    JOB_FATE,
    JOB_START,
    NO_WAIT,
    NODE_FATE,
    NODE_START,
    RunTable,
    by_key,
    marked,
)
from logpipe.analysis.sites import SiteFilter
from logpipe.errors import UsageError
from logpipe.parsers.times import iso, iso_or_none
from logpipe.phrases import counted
from logpipe.stores.base import Store
from logpipe.stores.window import Window, credible

BUCKETS = 24

_UNKNOWN = {
    "site": None,
    "ce": "no job is known to go to a CE",
    "node": "no source names the worker node of a job; a grid job's is known only at its site",
    "user": "no source names the owner of a job; collect the history, or add Owner to the EventLog's attributes",
}
"""For each grouping, the gap in the coverage if no job has a value."""
_COUNTED = (Fate.SUCCEEDED, Fate.FAILED, Fate.HELD, Fate.ENDED)
_CERTAINTY = 3
"""In standard deviations."""
_MOST = 0.5


class RatesQuestion(NamedTuple):
    """Which jobs the operator asks about, and how to group them."""

    by: str
    window: Window
    now_ms: int
    site: str | None = None
    ce: str | None = None

    @property
    def before(self) -> Window | None:
        """The window of the same length that ends where this one starts."""
        if (since_ms := self.window.since_ms) is None:
            return None
        return Window(max(since_ms - max(self.window.judged_at(self.now_ms) - since_ms, 0), 0), since_ms)


@dataclass(slots=True)
class _Counts:
    """What became of the jobs of one group."""

    started: int = 0
    fates: Counter[int] = field(default_factory=Counter)
    waits: list[int] = field(default_factory=list)
    lost_seconds: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    histogram: list[int] = field(default_factory=lambda: [0] * BUCKETS)

    def add(self, other: "_Counts") -> None:
        self.started += other.started
        self.fates.update(other.fates)
        self.waits += other.waits
        self.lost_seconds += other.lost_seconds
        self.failures.update(other.failures)
        self.histogram = list(map(int.__add__, self.histogram, other.histogram))

    @property
    def bad(self) -> int:
        return self.fates[Fate.FAILED] + self.fates[Fate.HELD]

    @property
    def least_rate(self) -> float:
        """The failure rate that the group is all but sure to have: the lower end of Wilson's interval."""
        bad, total, z = self.bad, self.bad + self.fates[Fate.SUCCEEDED], _CERTAINTY
        return bad and (bad + z * z / 2 - z * math.sqrt(bad * (total - bad) / total + z * z / 4)) / (total + z * z)

    def as_data(self) -> Data:
        return {
            "started": self.started,
            **{fate.name.lower(): self.fates[fate] for fate in (Fate.SUCCEEDED, Fate.FAILED, Fate.HELD)},
            "failure_rate": round(self.bad / total, 4) if (total := self.bad + self.fates[Fate.SUCCEEDED]) else None,
            "median_wait_seconds": median_low(self.waits) if self.waits else None,
            "lost_core_hours": round(self.lost_seconds / 3600, 2),
            "commonest_failure": commonest(self.failures),
        }


class RatesReport:
    """Counts the jobs that a question chooses, ranks their groups, and finds the suspect nodes."""

    def __init__(self, store: Store, question: RatesQuestion) -> None:
        if question.by not in _UNKNOWN:
            raise UsageError(f"jobs can be grouped by {', '.join(_UNKNOWN)}, and not by {question.by}")
        self._store, self._question = store, question
        span = question.window._replace(since_ms=(question.before or question.window).since_ms)
        table = runs_within(store, span.so_far())
        self._owners = table.owners()
        if question.site is not None or question.ce is not None:
            at_site, ce = SiteFilter(store, question.site), question.ce
            passes = {
                number: at_site.has(owner.site, owner.ce) and (ce is None or is_called(owner.ce or "", ce))
                for number, owner in self._owners.items()
            }
            table = table.where(map(passes.__getitem__, table.owner))
        self._nodes = nodes_by_place(table.places())
        self._table = table.within(question.window)
        self._earlier = question.before and table.within(question.before)
        self._axis = _axis(self._table, question.window)
        self._total, self._groups = self._counted(self._table)

    def gaps(self) -> Iterator[str]:
        """What the question asks about, and the jobs do not show."""
        question = self._question
        if question.ce is not None:
            yield from ce_gaps(self._store, question.ce, question.window, question.now_ms, DATASETS)
        if list(self._groups) == [None] and (gap := _UNKNOWN[question.by]):
            yield gap
        if ended := self._total.fates[Fate.ENDED]:
            yield f"no source says how {counted(ended, 'job')} ended; collect the EventLog, or condor_history -l"

    def document(self, limit: int | None) -> Data:
        question, before = self._question, self._question.before
        suspects = suspects_in(self._table, self._nodes)
        total_before, groups_before = (_Counts(), {}) if self._earlier is None else self._counted(self._earlier)

        def rank(key: Hashable) -> tuple[bool, bool, float, int, str]:
            counts = self._groups[key]
            is_nowhere = key is None and question.by == "node"
            return key not in suspects, is_nowhere, -counts.least_rate, -counts.started, str(key)

        def group(key: Hashable) -> Data:
            counts, node = self._groups[key], key if isinstance(key, WorkerNode) else None
            return {
                "name": node.name if node else key,
                **({"site": node and node.site} if question.by == "node" else {}),
                "suspect": key in suspects,
                "mostly_failing": counts.least_rate > _MOST,
                **counts.as_data(),
                "before": before and groups_before.get(key, _Counts()).as_data(),
                "histogram": counts.histogram,
            }

        start, step = self._axis
        return {
            "by": question.by,
            **_span(question.window),
            **self._total.as_data(),
            "before": before and _span(before) | total_before.as_data(),
            "histogram": {"start": iso(start * 1000), "bucket_seconds": step} if self._table else None,
            "total_groups": len(self._groups),
            "groups": list(map(group, sorted(self._groups, key=rank)[:limit])),
            "suspects": list(suspects.values()),
        }

    def _counted(self, table: RunTable) -> tuple[_Counts, Mapping[Hashable, _Counts]]:
        """In all, and for each group. A job that ran on several nodes counts on each, with a share of its hours."""
        total, groups = _Counts(), defaultdict[Hashable, _Counts](_Counts)
        # By node, the owners only make the total.
        owners = bytes(len(table)) if self._question.by == "node" else table.owner
        for number, counts in _count(table, owners, JOB_START, JOB_FATE, self._axis).items():
            total.add(counts)
            if self._question.by != "node":
                groups[getattr(self._owners[number], self._question.by)].add(counts)
        if self._question.by == "node":
            for number, counts in _count(table, table.place, NODE_START, NODE_FATE, self._axis).items():
                counts.lost_seconds //= len(self._nodes[number]) or 1
                for node in self._nodes[number] or (None,):
                    groups[node].add(counts)
        return total, dict(groups)


def _count(table: RunTable, keys: Sequence[int], start: int, fate: int, axis: tuple[int, int]) -> dict[int, _Counts]:
    """By the values of one column. `start` and `fate` are the marks of the runs that count."""
    found: dict[int, _Counts] = defaultdict(_Counts)
    has_started = table.flags(marked(lambda _, marks: marks & start))
    for key, waits in by_key(compress(keys, has_started), compress(table.wait, has_started)).items():
        found[key].started = len(waits)
        found[key].waits.extend(filter(NO_WAIT.__ne__, waits) if NO_WAIT in waits else waits)
    fates = table.flags(bytes(marks & FATE if marks & fate else Fate.RUNNING for marks in range(256)))
    for key, own in by_key(keys, fates).items():
        if counts := {each: jobs for each, jobs in zip(_COUNTED, map(bytes(own).count, _COUNTED), strict=True) if jobs}:
            found[key].fates.update(counts)
    names = {number: table.labels.value(number) for number in set(table.failure)}
    for at in compress(count(), table.flags(IS_BAD)):
        group = found[keys[at]]
        group.lost_seconds += table.lost[at]
        if table.marks[at] & fate:
            group.failures[names[table.failure[at]]] += 1
            group.histogram[min(max((table.time[at] - axis[0]) // axis[1], 0), BUCKETS - 1)] += 1
    return found


def _axis(table: RunTable, window: Window) -> tuple[int, int]:
    """The start and the step of the histograms, in seconds."""
    times = table.within(credible()).time or table.time or [0]
    start = times[0] if window.since_ms is None else window.since_ms // 1000
    last = times[-1] if window.until_ms is None else (window.until_ms - 1) // 1000
    return start, max(last - start, 0) // BUCKETS + 1


def _span(window: Window) -> Data:
    return {"since": iso_or_none(window.since_ms), "until": iso_or_none(window.until_ms)}
