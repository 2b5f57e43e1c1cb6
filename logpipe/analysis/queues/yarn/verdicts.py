"""Judges each leaf of a dump: which of its states are findings, how grave they are, and who has what it lacks."""

from collections import defaultdict
from dataclasses import dataclass
from heapq import nlargest

from logpipe.analysis.queues.model import Severity
from logpipe.analysis.queues.yarn.dumps import ApplicationArrivals, Dump, lineage
from logpipe.analysis.queues.yarn.history import STARVED, QueueHistory, Spell
from logpipe.parsers.yarn.resources import MEMORY, Resource
from logpipe.parsers.yarn.waits import QueueState, Wait

_BRIEF_MS = 45_000
"""A state raises no warning while a dump of at most this age shows the leaf without it."""
_NEVER_BRIEF = frozenset(("no_nodes", "fits_no_node"))
_CHOSEN_LIMITS = frozenset(("capped_by", "max_running_apps", "no_fair_share"))
"""The operator has set these, so they never become critical."""
_NAMED_HOLDERS = 2


@dataclass(frozen=True)
class QueueVerdict:
    """What was found about one leaf."""

    leaf: QueueState
    wait: Wait | None
    findings: dict[str, Spell]
    since: Spell | None
    """The oldest finding, or else the wait that is none."""
    severity: Severity
    key: str
    """The resource that limits the leaf, or else memory."""
    holders: list[QueueState]
    """The other leaves that have more than their share of that resource."""


class Judge:
    """Gives the verdicts on the leaves of one dump."""

    def __init__(self, dump: Dump, arrivals: ApplicationArrivals, critical_after_ms: float) -> None:
        self._dump, self._arrivals, self._critical_after_ms = dump, arrivals, critical_after_ms
        self._root = dump.queues["root"]
        self._leaves_under: dict[str, list[QueueState]] = defaultdict(list)
        for leaf in dump.leaves():
            for name in lineage(leaf.name):
                self._leaves_under[name].append(leaf)
        self._furthest_over: dict[tuple[str, str], list[QueueState]] = {}

    def verdict(self, history: QueueHistory) -> QueueVerdict:
        leaf, wait = history.leaf, history.wait
        findings: dict[str, Spell] = {state: spell for state, spell in history.spells.items() if state != "waiting"}
        waiting, key, holders = history.spells.get("waiting"), MEMORY, []
        if wait and waiting:
            findings = self._settled(history, wait, waiting, findings)
            limit = wait.cap or wait.am_share
            key = limit.key if limit else wait.scarce or MEMORY
            if wait.cap:
                holders = self._holders(key, wait.cap.queue.name, leaf)
            elif wait.scarce or not findings.keys().isdisjoint(STARVED):
                key = wait.scarce or key
                holders = self._holders(key, "root", leaf)
        since = min(findings.values(), key=lambda spell: spell.since_ms, default=waiting)
        return QueueVerdict(leaf, wait, findings, since, self._severity(findings), key, holders)

    def _settled(self, history: QueueHistory, wait: Wait, waiting: Spell, states: dict[str, Spell]) -> dict[str, Spell]:
        """With the cause that only a standstill shows, and without starvation where that is not the cause."""
        leaf, cause = history.leaf, None
        is_mostly_free = self._is_mostly_free(wait.wanted)
        if not wait.is_explained and any(wait.wanted.values()) and history.is_stuck(self._arrivals):
            if wait.possible_am_share:
                wait.am_share, cause = wait.possible_am_share, "am_blocked"
            elif wait.possible_cap:
                wait.cap, cause = wait.possible_cap, "capped_by"
            elif is_mostly_free or not states.keys().isdisjoint(STARVED):
                cause = "fits_no_node"
        if wait.cap:
            starves = wait.cap.queue is not leaf  # under a parent's cap, a sibling can take the leaf's share
        elif wait.scarce:
            starves = not history.is_served(self._arrivals)
            if starves and not leaf.fair_share.get(MEMORY) and not leaf.usage[MEMORY]:
                cause = "no_fair_share"
        else:
            starves = cause == "fits_no_node" and not is_mostly_free
        findings = {cause: waiting} if cause else {}
        return findings | {state: spell for state, spell in states.items() if starves or state not in STARVED}

    def _is_mostly_free(self, wanted: Resource) -> bool:
        capacity, usage = self._root.fair_share, self._root.usage
        return all(usage.get(key, 0) < total / 2 for key, total in capacity.items() if wanted.get(key))

    def _holders(self, key: str, under: str, waiting: QueueState) -> list[QueueState]:
        def excess(leaf: QueueState) -> float:
            return leaf.usage.get(key, 0) - leaf.fair_share.get(key, 0)

        if (key, under) not in self._furthest_over:
            over = (leaf for leaf in self._leaves_under[under] if excess(leaf) > 0)
            self._furthest_over[key, under] = nlargest(_NAMED_HOLDERS + 1, over, key=lambda at: (excess(at), at.name))
        return [leaf for leaf in self._furthest_over[key, under] if leaf is not waiting][:_NAMED_HOLDERS]

    def _severity(self, findings: dict[str, Spell]) -> Severity:
        now_ms = self._dump.time_ms
        is_brief = all(spell.before_ms and now_ms - spell.before_ms <= _BRIEF_MS for spell in findings.values())
        if is_brief and _NEVER_BRIEF.isdisjoint(findings):
            return "ok"
        faults = (spell for state, spell in findings.items() if state not in _CHOSEN_LIMITS)
        is_long = any(now_ms - spell.since_ms >= self._critical_after_ms for spell in faults)
        return "critical" if is_long and "capped_by" not in findings else "warning"
