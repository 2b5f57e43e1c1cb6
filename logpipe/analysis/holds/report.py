"""The answer of `logpipe holds`, as plain data."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from logpipe.analysis.coverage.sources import StoredSource
from logpipe.analysis.holds.distinct import distinct_holds
from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.holds.ranking import DIMENSIONS, Tally, is_new, matches, ranked
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import ROUTINE, Cause
from logpipe.parsers.times import iso
from logpipe.phrases import counted
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import AnyOf, Wildcard
from logpipe.stores.window import Window, credible

BUCKETS = 24

NO_REASON_ADVICE = "No source gives a reason for these. Add the EventLog, or the output of condor_q -l or -hold."

_NEVER_A_NODES = (ROUTINE, "memory", "walltime", "policy")
"""Causes that would hold the job on any node."""

Data = dict[str, Any]


@dataclass(frozen=True)
class HoldsQuestion:
    """Which holds the operator asks about."""

    window: Window
    filters: Mapping[str, str] = field(default_factory=dict)
    """By the names in `DIMENSIONS`."""
    cluster: str | None = None
    only_active: bool = False
    """Those still held at the end of the window, whenever they began."""
    only_new: bool = False


class HoldsReport:
    """Finds the holds that a question chooses, and ranks them."""

    def __init__(self, store: Store, causes: Causes, question: HoldsQuestion) -> None:
        self._store = store
        self._causes = causes
        self._question = question
        self._novelty: dict[Cause, bool] = {}
        window = Window(None, question.window.until_ms) if question.only_active else question.window
        self._filters: dict[str, str | SiteFilter] = {
            name: SiteFilter(store, value) if name == "site" else value for name, value in question.filters.items()
        }
        self._unfiltered = distinct_holds(store, causes, window)
        self.holds = self._chosen()

    def misses(self) -> Iterator[tuple[str, str, set[str]]]:
        """Each filter that no hold passes, perhaps for a typing error, with its value and those that holds have."""
        for dimension, wanted in self._question.filters.items():
            if self._unfiltered and not any(
                matches(hold, dimension, self._filters[dimension]) for hold in self._unfiltered
            ):
                yield dimension, wanted, set(filter(None, map(DIMENSIONS[dimension], self._unfiltered)))

    def gaps(self, sources: Sequence[StoredSource]) -> Iterator[str]:
        """What the filters ask about, and the store cannot show."""
        filters = self._question.filters
        if "site" in filters:
            yield from without_site(self._unfiltered)
        if self.holds:
            return
        if (ce := filters.get("ce")) is not None:
            names = AnyOf(tuple(Wildcard("ce.host", name.replace("\\", ""), any_case=True) for name in (ce, f"{ce}.*")))
            if not newest(self._store, where(SOURCES, names)):
                yield f"no job is known to go to the CE {ce}"
        if (host := filters.get("submit-host")) is not None:
            known = {*(each.submit_host for each in self._unfiltered), *(each.owner or each.host for each in sources)}
            if not any(is_called(name, host) or is_called(host, name) for name in known):
                yield f"no source is known to be of the submit host {host}"

    def document(self, by: str | None, limit: int | None) -> Data:
        """Totals, and the first `limit` causes, or groups if `by` names a dimension."""
        since, until = (None if end is None else iso(end) for end in self._question.window)
        document: Data = {"since": since, "until": until, **self._counts(Tally(None, self.holds))}
        if self.holds:
            start_ms, bucket_ms = self._axis
            document["histogram"] = {"start": iso(start_ms), "bucket_seconds": bucket_ms // 1000}
        if by:
            groups = ranked(self.holds, DIMENSIONS[by])
            document |= {"by": by, "total_groups": len(groups), "groups": list(map(self._group, groups[:limit]))}
        else:
            causes = ranked(self.holds, lambda hold: hold.cause)
            document |= {"total_causes": len(causes), "causes": list(map(self._cause, causes[:limit]))}
        if self._question.only_active:
            document["submit_hosts"] = jobs_by_host(self.holds)
        return document

    def _chosen(self) -> list[Hold]:
        question = self._question
        until_ms = question.window.until_ms
        tests: list[Callable[[Hold], bool]] = [
            lambda hold: all(matches(hold, *wanted) for wanted in self._filters.items())
        ]
        if question.only_active:
            tests.append(lambda hold: hold.is_active(until_ms))
        if question.cluster is not None:
            signatures = set(self._causes.find(self._store, question.cluster).signatures)
            tests.append(lambda hold: hold.signature in signatures)
        if question.only_new:
            tests.append(lambda hold: hold.cause is not None and self._is_new(hold.cause) is not False)
        return [hold for hold in self._unfiltered if all(test(hold) for test in tests)]

    def _is_new(self, cause: Cause | None) -> bool | None:
        """None where the question has no meaning."""
        since_ms = self._question.window.since_ms
        if cause is None or since_ms is None:
            return None
        if cause not in self._novelty:
            self._novelty[cause] = is_new(self._store, cause, since_ms)
        return self._novelty[cause]

    @cached_property
    def _axis(self) -> tuple[int, int]:
        """The start and the bucket size that all histograms share: whole seconds, from the first hold to the last."""
        since_ms, until_ms = self._question.window
        times = [hold.time_ms for hold in self.holds]
        times = list(filter(credible().covers, times)) or times
        start_ms = min(times[0], since_ms or times[0]) // 1000 * 1000
        last_ms = until_ms - 1 if until_ms else times[-1]
        return start_ms, ((last_ms - start_ms) // (BUCKETS * 1000) + 1) * 1000

    def _counts(self, tally: Tally[Any]) -> Data:
        holds = tally.holds
        return {
            "jobs": tally.jobs,
            "holds": len(holds),
            "still_held": tally.still_held(self._question.window.until_ms),
            "first_seen": iso(holds[0].time_ms) if holds else None,
            "last_seen": iso(holds[-1].time_ms) if holds else None,
        }

    def _spread(self, tally: Tally[Any]) -> Data:
        places = {"sites": "site", "ces": "ce", "nodes": "node", "users": "user", "submit_hosts": "submit-host"}
        return {
            **self._counts(tally),
            **{key: dict(tally.jobs_by(DIMENSIONS[name])) for key, name in places.items()},
            "histogram": tally.histogram(*self._axis, BUCKETS),
        }

    def _cause(self, tally: Tally[Cause | None]) -> Data:
        cause, example = tally.key, tally.example()
        return {
            **_identity(cause),
            "new": self._is_new(cause),
            "node": None if cause and cause.category in _NEVER_A_NODES else tally.one_node(),
            **self._spread(tally),
            "example": {"submit_host": example.submit_host, "job_id": example.job_id, "reason": example.reason},
            "advice": self._causes.rules.advice(cause.category) if cause else NO_REASON_ADVICE,
        }

    def _group(self, tally: Tally[str | None]) -> Data:
        causes = [{**_identity(each.key), "jobs": each.jobs} for each in ranked(tally.holds, lambda hold: hold.cause)]
        return {"name": tally.key, **self._spread(tally), "causes": causes}


def without_site(holds: Iterable[Hold]) -> Iterator[str]:
    """A gap in the coverage of any one site, if there are such holds."""
    if ces := sorted({hold.ce for hold in holds if hold.ce and not hold.site}):
        others = f" and {counted(len(ces) - 1, 'other CE')}" if len(ces) > 1 else ""
        yield f"jobs were held at {ces[0]}{others}, of no known site; map each CE under [sites]"


def jobs_by_host(holds: Sequence[Hold]) -> dict[str, list[str]]:
    """The ids of the jobs that have one, in the order of `condor_q`."""
    jobs: dict[str, set[str]] = defaultdict(set)
    for hold in holds:
        if hold.job_id:
            jobs[hold.submit_host].add(hold.job_id)
    return {host: sorted(jobs[host], key=_numerically) for host in sorted(jobs)}


def _numerically(job_id: str) -> list[tuple[int, str]]:
    return [(len(part), part) for part in job_id.split(".")]


def _identity(cause: Cause | None) -> Data:
    if cause is None:
        return {"id": None, "name": None, "template": None, "category": None, "routine": False}
    about = {"id": cause.id, "name": cause.name, "template": cause.template, "category": cause.category}
    return about | {"routine": cause.is_routine}
