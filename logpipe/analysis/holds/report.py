"""The answer of `logpipe holds`, as plain data."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.coverage.sources import StoredSource
from logpipe.analysis.holds.actions import ACTIONS, UNKNOWN, Advice, Advisor
from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import DIMENSIONS, Tally, is_new, jobs_by_host, matches, ranked
from logpipe.analysis.holds.releases import release_document
from logpipe.analysis.jobs.schedds import is_called
from logpipe.analysis.sites import SiteFilter
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import Cause
from logpipe.parsers.times import iso
from logpipe.phrases import counted
from logpipe.stores.base import Store
from logpipe.stores.window import Window, credible

BUCKETS = 24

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
    incident: str | None = None
    """The whole id of the incident that caused them."""
    action: str | None = None
    """By its name. It goes with `only_active`."""

    @property
    def span(self) -> Window:
        """When the holds can have begun."""
        return Window(None, self.window.until_ms) if self.only_active else self.window


class HoldsReport:
    """Ranks the holds that a question chooses. `holds` are all that began within its span, oldest first."""

    def __init__(
        self, store: Store, causes: Causes, question: HoldsQuestion, holds: Sequence[Hold], advisor: Advisor
    ) -> None:
        self.advisor = advisor
        self._store = store
        self._causes = causes
        self._question = question
        self._novelty: dict[Cause, bool] = {}
        self._filters: dict[str, str | SiteFilter] = {
            name: SiteFilter(store, value) if name == "site" else value for name, value in question.filters.items()
        }
        self._unfiltered = holds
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
        if (host := filters.get("submit-host")) is not None:
            known = {*(each.submit_host for each in self._unfiltered), *(each.owner or each.host for each in sources)}
            if not any(_is_same(name, host) for name in known):
                yield f"no source is known to be of the submit host {host}"

    def document(self, by: str | None, limit: int | None) -> Data:
        """Totals, and the first `limit` causes, or groups if `by` names a dimension."""
        since, until = (None if end is None else iso(end) for end in self._question.window)
        holds = self._each_once()
        document: Data = {"since": since, "until": until, **self._counts(Tally(None, holds))}
        document["actions"] = _by_action(self._still_held(holds), self.advisor)
        if self.holds:
            start_ms, bucket_ms = self._axis
            document["histogram"] = {"start": iso(start_ms), "bucket_seconds": bucket_ms // 1000}
        if by:
            groups = ranked(holds, DIMENSIONS[by])
            document |= {"by": by, "total_groups": len(groups), "groups": list(map(self._group, groups[:limit]))}
        else:
            causes = ranked(holds, lambda hold: hold.cause)
            document |= {"total_causes": len(causes), "causes": list(map(self._cause, causes[:limit]))}
        if self._question.only_active:
            document["submit_hosts"] = jobs_by_host(self.holds)
        return document

    def releases(self, everything: bool) -> Data:
        """The commands for the jobs that are still held, and what they leave out."""
        question = self._question
        with_routine = bool(question.cluster or question.filters.get("category"))
        return release_document(self._still_held(self.holds), self.advisor, question.action, everything, with_routine)

    def _each_once(self) -> list[Hold]:
        """One listing can give the ids of held jobs, and another their reasons. Only the reasons are counted then.

        Nothing tells which job has which reason, so they cannot be made one hold.
        """
        held = self._still_held(self.holds)
        reasons = Counter(hold.submit_host for hold in held if hold.cause and not hold.job_id)
        doubles = set()
        for hold in held:
            if hold.job_id and not hold.cause and reasons[hold.submit_host]:
                reasons[hold.submit_host] -= 1
                doubles.add(hold.id)
        return [hold for hold in self.holds if hold.id not in doubles]

    def _still_held(self, holds: Iterable[Hold]) -> list[Hold]:
        return [hold for hold in holds if hold.is_active(self._question.window.until_ms)]

    def _chosen(self) -> list[Hold]:
        question = self._question
        until_ms = question.window.until_ms
        tests: list[Callable[[Hold], bool]] = []
        if self._filters:
            tests.append(lambda hold: all(matches(hold, *wanted) for wanted in self._filters.items()))
        if question.only_active:
            tests.append(lambda hold: hold.is_active(until_ms))
        if question.cluster is not None:
            signatures = set(self._causes.find(self._store, question.cluster).signatures)
            tests.append(lambda hold: hold.signature in signatures)
        if question.incident is not None:
            tests.append(lambda hold: (self.advisor.incident_of(hold) or {}).get("id") == question.incident)
        if question.action is not None:
            tests.append(lambda hold: (self.advisor.of(hold).action or UNKNOWN) == question.action)
        if question.only_new:
            tests.append(lambda hold: hold.cause is not None and self._is_new(hold.cause) is not False)
        chosen: Iterable[Hold] = self._unfiltered
        for test in tests:
            chosen = filter(test, chosen)
        return list(chosen)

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
        cause, example, held = tally.key, tally.example(), self._still_held(tally.holds)
        leading = self.advisor.of_all(held or tally.holds)
        return {
            **_identity(cause),
            "new": self._is_new(cause),
            "node": next((node for node, _ in tally.jobs_by(self.advisor.bad_node)), None),
            **self._spread(tally),
            "example": {"submit_host": example.submit_host, "job_id": example.job_id, "reason": example.reason},
            "incidents": dict(tally.jobs_by(lambda hold: (self.advisor.incident_of(hold) or {}).get("id"))),
            "action": leading.action,
            "advice": leading.text,
            "actions": list(map(_advised, ranked(held, self.advisor.of))),
        }

    def _group(self, tally: Tally[str | None]) -> Data:
        causes = [{**_identity(each.key), "jobs": each.jobs} for each in ranked(tally.holds, lambda hold: hold.cause)]
        actions = _by_action(self._still_held(tally.holds), self.advisor)
        return {"name": tally.key, **self._spread(tally), "actions": actions, "causes": causes}


def without_site(holds: Iterable[Hold]) -> Iterator[str]:
    """A gap in the coverage of any one site, if there are such holds."""
    if ces := sorted({hold.ce for hold in holds if hold.ce and not hold.site}):
        others = f" and {counted(len(ces) - 1, 'other CE')}" if len(ces) > 1 else ""
        yield f"jobs were held at {ces[0]}{others}, of no known site; map each CE under [sites]"


def unheard_hosts(coverage: Coverage) -> Callable[[str], bool]:
    """Tells the submit hosts whose sources are all stale, because an agent that followed them has fallen silent.

    Files that were read once have no agent. What they show holds as of their last record, and the coverage says so.
    """
    silent = {each.host for each in coverage.silent}

    def is_unheard(host: str) -> bool:
        own = [each for each in coverage.sources if _is_same(each.owner or each.host, host)] or coverage.sources
        return all(each.is_stale or each.failure for each in own) and any(each.host in silent for each in own)

    return is_unheard


def _is_same(host: str, other: str) -> bool:
    return is_called(host, other) or is_called(other, host)


def _by_action(holds: Iterable[Hold], advisor: Advisor) -> dict[str, int]:
    jobs = Counter(advisor.of(hold).action for hold in holds)
    return {action or UNKNOWN: jobs[action] for action in ACTIONS if jobs[action]}


def _advised(tally: Tally[Advice]) -> Data:
    action, text, incident = tally.key
    return {
        "action": action,
        "advice": text,
        "incident": incident,
        "jobs": tally.jobs,
        "submit_hosts": jobs_by_host(tally.holds),
    }


def _identity(cause: Cause | None) -> Data:
    if cause is None:
        return {"id": None, "name": None, "template": None, "category": None, "routine": False}
    about = {"id": cause.id, "name": cause.name, "template": cause.template, "category": cause.category}
    return about | {"routine": cause.is_routine}
