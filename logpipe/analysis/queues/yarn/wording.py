"""Puts the verdict on a leaf into words."""

from collections.abc import Iterator
from dataclasses import dataclass

from logpipe.analysis.queues.yarn.dumps import ApplicationArrivals, Dump
from logpipe.analysis.queues.yarn.history import Spell
from logpipe.analysis.queues.yarn.verdicts import QueueVerdict
from logpipe.parsers.yarn.resources import MEMORY, VCORES
from logpipe.parsers.yarn.waits import QueueState, Wait
from logpipe.phrases import counted, listed, minute, spoken

_RESOURCES = {MEMORY: "memory", VCORES: "cores", "custom.yarn_io_gpu": "GPUs", "custom.yarn_io_fpga": "FPGAs"}
_FINDINGS = {
    "no_nodes": "the cluster has had no nodes",
    "am_blocked": "blocked by its AM share",
    "fits_no_node": "stuck on a request that fits no node",
    "no_fair_share": "left with nothing by a fair share of 0",
    "max_running_apps": "held back by maxRunningApps",
    "starved_min_share": "starved of its min share",
    "starved_fair_share": "starved of its fair share",
}
_MOST_NAMES = 3


@dataclass(frozen=True)
class Explainer:
    """Writes the `why` of each leaf in one dump."""

    dump: Dump
    arrivals: ApplicationArrivals
    reservations: list[str]

    def why(self, verdict: QueueVerdict, kept_waiting: list[QueueVerdict]) -> str:
        """`kept_waiting` are the troubled leaves of whose resource this one has more than its share."""
        words = list(self._own_wait(verdict, verdict.since)) if verdict.since else []
        for key in sorted({other.key for other in kept_waiting}):
            names = [other.leaf.name for other in kept_waiting if other.key == key]
            verb = "waits" if len(names) == 1 else "wait"
            words.append(f"holds {_holding(verdict.leaf, key)} while {_some(names)} {verb} for {_name(key)}")
        return "; ".join(words)

    def _own_wait(self, verdict: QueueVerdict, since: Spell) -> Iterator[str]:
        leaf, wait, key, findings = verdict.leaf, verdict.wait, verdict.key, verdict.findings
        for state, spell in findings.items():
            yield f"{_finding(state, verdict)} {_lasting(spell, self.dump.time_ms)}"
        if not findings:
            is_full = wait and wait.scarce
            yield "waits, but is neither starved nor capped" if is_full else "waits for its containers to be placed"
        yield f"the wait began {'at' if since.has_start else 'by'} {minute(since.since_ms)} UTC"
        if wait:
            yield from self._limits(wait, "fits_no_node" in findings)
        if kept_back := findings.get("max_running_apps"):
            yield self._application_limit(leaf, kept_back)
        if verdict.holders:
            yield listed([f"{holder.name} holds {_holding(holder, key)}" for holder in verdict.holders])
        used = leaf.usage.get(key, 0)
        if wait and leaf.hides_demand(key):
            yield f"has {quantity(key, used)}, and its cap hides how much it wants"
        elif wait and wait.wanted.get(key):
            yield f"has {_part(key, used, used + wait.wanted[key])} wanted"
        if leaf.pending:
            yield f"{counted(leaf.pending, 'application')} pending"

    def _limits(self, wait: Wait, fits_no_node: bool) -> Iterator[str]:
        if wait.cap:
            queue, key = wait.cap
            taken = _part(key, queue.usage.get(key, 0), queue.cap[key])
            yield f"the cap on {_name(key)} leaves too little room, with {taken} in use"
        if wait.am_share:
            queue, key = wait.am_share
            taken = _part(key, queue.am_usage.get(key, 0), queue.am_limit[key])
            yield f"the AM share of {_name(key)} has no room for the next ApplicationMaster, with {taken} in use"
        if wait.scarce:
            yield f"the cluster is short of {_name(wait.scarce)}, with {self._free(wait.scarce)} free"
        if not wait.is_explained and (free := [self._free(key) for key, amount in wait.wanted.items() if amount]):
            yield f"the cluster has {listed(free)} free"
        if fits_no_node and self.reservations:
            yield f"{counted(len(self.reservations), 'node is', 'nodes are')} reserved for {_some(self.reservations)}"
        elif fits_no_node:
            yield "each node is too small or too full for it, or it asks for particular nodes"

    def _free(self, key: str) -> str:
        root = self.dump.queues["root"]
        capacity = root.fair_share.get(key, 0)
        return _part(key, max(capacity - root.usage.get(key, 0), 0), capacity)

    def _application_limit(self, leaf: QueueState, spell: Spell) -> str:
        """A dump does not print `maxRunningApps`, but a queue in which nothing runs cannot have reached it."""
        queues = (leaf, *reversed(self.dump.ancestors(leaf.name)))
        owners = ", ".join(f"of {queue.name} ({queue.runnable:,} running)" for queue in queues if queue.runnable)
        users = set(self.arrivals.users(leaf.name, spell.before_ms or self.dump.time_ms, self.dump.time_ms))
        user = f"the user {users.pop()}" if len(users) == 1 else "a user"
        limit = f"the limit {owners} or of {user}" if owners else f"a limit of 0 for a queue or for {user}"
        return f"maxRunningApps keeps back {leaf.kept_back:,}, by {limit}"


def quantity(key: str, amount: float) -> str:
    """Such as `6.4 GiB` or `1 core`."""
    figure, unit = _figure(key, amount), "GiB" if key == MEMORY else _name(key)
    return f"{figure} {unit.removesuffix('s') if figure == '1' and key in _RESOURCES else unit}"


def _name(key: str) -> str:
    return _RESOURCES.get(key) or key.removeprefix("custom.")


def _figure(key: str, amount: float) -> str:
    shown = amount / 1024 if key == MEMORY else amount
    return f"{shown:,.{0 if shown >= 100 else 1}f}".removesuffix(".0")


def _part(key: str, amount: float, whole: float) -> str:
    return f"{_figure(key, amount)} of {quantity(key, whole)}"


def _holding(leaf: QueueState, key: str) -> str:
    share = leaf.fair_share.get(key)
    return quantity(key, leaf.usage.get(key, 0)) + (f" (fair share {quantity(key, share)})" if share else "")


def _some(names: list[str]) -> str:
    distinct = sorted(set(names))
    rest = len(distinct) - _MOST_NAMES
    return listed([*distinct[:_MOST_NAMES], counted(rest, "other")] if rest > 0 else distinct)


def _finding(state: str, verdict: QueueVerdict) -> str:
    if state == "capped_by" and verdict.wait and (cap := verdict.wait.cap):
        is_own = cap.queue is verdict.leaf
        return "capped by its own MaxShare" if is_own else f"capped by the MaxShare of {cap.queue.name}"
    return _FINDINGS[state]


def _lasting(spell: Spell, time_ms: int) -> str:
    if spell.since_ms == time_ms:
        return "since this dump" if spell.has_start else "(no earlier dump)"
    return f"for {'' if spell.has_start else 'at least '}{spoken(time_ms - spell.since_ms)}"
