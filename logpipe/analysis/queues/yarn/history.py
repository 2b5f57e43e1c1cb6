"""Follows each waiting leaf back through earlier dumps: since when it has waited, and whether its work moves."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from logpipe.analysis.queues.yarn.dumps import LONGEST_GAP_MS, ApplicationArrivals, ClusterLog, Dump, Refusals, lineage
from logpipe.parsers.yarn.resources import MEMORY
from logpipe.parsers.yarn.waits import QueueState, Wait, find_wait

State = Literal[
    "no_nodes", "capped_by", "am_blocked", "starved_min_share", "starved_fair_share", "max_running_apps", "waiting"
]
STARVED: tuple[State, ...] = ("starved_min_share", "starved_fair_share")

_EVENTS_READ_IN_TURN = 40_000
"""Beyond these, dumps are sampled, so that the cost grows only with the logarithm of a wait's length."""
_EVENTS_READ_TO_FIND_STARTS = 60_000
_FEWEST_DUMPS = 8
_STRIDES_IN_AN_AGE = 4
_RECENT_DUMPS = 48
_STANDSTILL_MS, _STANDSTILL_DUMPS = 30_000, 3
_ASKS_WITHIN_MS = 30_000


@dataclass
class Spell:
    """A state that a leaf has had in every dump from `since_ms` on."""

    value: bool | str
    since_ms: int
    before_ms: int | None = None
    """The time of an earlier dump that showed the leaf without it."""
    has_start: bool = False
    """That dump was the one just before."""
    is_traced: bool = False


class Moment(NamedTuple):
    """A waiting leaf in one dump, in memory and in applications."""

    time_ms: int
    wanted: float
    used: float
    applications: int
    waiting_masters: int


class QueueHistory:
    """One leaf's states in the latest dump, and as much of their past as has been read."""

    def __init__(self, leaf: QueueState, dump: Dump, refusals: Refusals) -> None:
        self.leaf = leaf
        self._refusals = refusals
        self._later_usage = leaf.usage
        self.wait, states = self._look(dump)
        self.spells = {state: Spell(value, dump.time_ms) for state, value in states.items()}
        self.moments = [_moment(dump, leaf, self.wait)] if self.wait else []
        """The latest dumps of the wait, newest first."""

    @property
    def is_traced(self) -> bool:
        return all(spell.is_traced for spell in self.spells.values())

    def ends_in(self, dump: Dump) -> bool:
        states = self._earlier_states(dump)[1]
        return any(not spell.is_traced and states.get(state) != spell.value for state, spell in self.spells.items())

    def extend(self, dump: Dump, is_adjacent: bool) -> None:
        """Take in a dump that is older than all before it."""
        wait, states = self._earlier_states(dump)
        leaf = dump.queues.get(self.leaf.name)
        for state, spell in self.spells.items():
            if spell.is_traced:
                continue
            if states.get(state) == spell.value:
                spell.since_ms, spell.before_ms, spell.has_start = dump.time_ms, None, False
                if state == "waiting" and leaf and wait and len(self.moments) < _RECENT_DUMPS:
                    self.moments.append(_moment(dump, leaf, wait))
                continue
            # Work also waits while there are no nodes, as after a restart. A torn dump may lack the leaf.
            is_lull = leaf is None or (not wait and self._has_yet_to_ask(leaf, spell.since_ms - dump.time_ms))
            spell.is_traced = not ("no_nodes" in states or (is_lull and spell.before_ms is None))
            if spell.before_ms is None:
                spell.before_ms, spell.has_start = dump.time_ms, is_adjacent
        self._later_usage = leaf.usage if leaf else self._later_usage

    def is_stuck(self, arrivals: ApplicationArrivals) -> bool:
        """Whether some request is not being served. Successive dumps may also catch different jobs as they start."""
        least, still = self.moments[0].wanted, self.moments[:1]
        for newer, older in pairwise(self.moments):
            least = min(least, older.wanted)
            still = [older] if self._moved(older, newer, arrivals) else [*still, older]
            is_long = len(still) >= _STANDSTILL_DUMPS and still[0].time_ms - older.time_ms >= _STANDSTILL_MS
            if is_long and older.wanted == least:
                return True
        # While other jobs come and go, the backlog keeps falling to the same amount.
        amounts = Counter(each.wanted for each in self.moments if not each.waiting_masters)
        return len(self.moments) == _RECENT_DUMPS and amounts[least] > _RECENT_DUMPS / 2

    def is_served(self, arrivals: ApplicationArrivals) -> bool:
        """Whether a small backlog keeps being worked off."""
        is_large = all(each.wanted > self.leaf.fair_share.get(MEMORY, 0) / 4 for each in self.moments[:_FEWEST_DUMPS])
        moves = any(self._moved(older, newer, arrivals) for newer, older in pairwise(self.moments))
        return moves and not is_large and not self.is_stuck(arrivals)

    def _moved(self, older: Moment, newer: Moment, arrivals: ApplicationArrivals) -> bool:
        arrived = len(arrivals.users(self.leaf.name, older.time_ms, newer.time_ms))
        some_finished = older.applications + arrived > newer.applications
        return some_finished or newer.wanted < older.wanted or newer.used > older.used

    def _has_yet_to_ask(self, leaf: QueueState, until_wait_ms: int) -> bool:
        """A master asks for nothing just after it has started, or after the ResourceManager has restarted."""
        return until_wait_ms < _ASKS_WITHIN_MS and leaf.running > 0 and leaf.usage in (leaf.am_usage, self._later_usage)

    def _earlier_states(self, dump: Dump) -> tuple[Wait | None, dict[State, bool | str]]:
        """A limit goes on holding a leaf back in the moments when finished work has left some room under it."""
        wait, states = self._look(dump)
        if wait and wait.possible_cap:
            states.setdefault("capped_by", wait.possible_cap.queue.name)
        if wait and wait.possible_am_share and not wait.scarce:
            states["am_blocked"] = True
        return wait, states

    def _look(self, dump: Dump) -> tuple[Wait | None, dict[State, bool | str]]:
        name = self.leaf.name
        if not (leaf := dump.queues.get(name)):
            return None, {}
        wait = find_wait(leaf, dump.ancestors(name), self._refusals.masters.get(name), self._refusals.caps)
        states: dict[State, bool | str] = {}
        if wait and wait.no_nodes:
            states["no_nodes"] = True
        elif wait:
            if wait.cap:
                states["capped_by"] = wait.cap.queue.name
            if wait.am_share:
                states["am_blocked"] = True
            # The threshold of starvation is the input's setting, so only the stored flags know it.
            states |= {state: True for state in STARVED if dump.events[name].get(f"yarn.queue.{state}")}
            states["waiting"] = True
        if leaf.kept_back:
            states["max_running_apps"] = True
        return wait, states


def _moment(dump: Dump, leaf: QueueState, wait: Wait) -> Moment:
    applications = leaf.runnable + leaf.kept_back
    return Moment(dump.time_ms, wait.wanted[MEMORY], leaf.usage[MEMORY], applications, leaf.waiting_masters)


def trace_back(log: ClusterLog, latest: Dump, histories: list[QueueHistory]) -> None:
    """Read earlier dumps until the start of every spell is known."""
    cursor_ms, read = latest.time_ms, 0
    if not (histories := _untraced(histories)):
        return
    in_turn = _dumps_within(_EVENTS_READ_IN_TURN, latest)
    with closing(log.dumps_before(cursor_ms, _names(histories))) as dumps:
        for dump in islice(dumps, in_turn):
            if cursor_ms - dump.time_ms > LONGEST_GAP_MS:
                return
            cursor_ms, read = dump.time_ms, read + 1
            if not (histories := _extended(histories, dump, is_adjacent=True)):
                return
    if read == in_turn:
        _sample_back(log, latest, cursor_ms, (latest.time_ms - cursor_ms) // read, histories)


def _sample_back(
    log: ClusterLog, latest: Dump, cursor_ms: int, interval_ms: int, histories: list[QueueHistory]
) -> None:
    """Go back in growing strides. Where one passes a spell's start, halve it until the start is found."""
    retries = _dumps_within(_EVENTS_READ_TO_FIND_STARTS, latest)
    too_far_ms = cursor_ms
    while histories:
        is_narrowing = too_far_ms < cursor_ms
        stride_ms = (
            (cursor_ms - too_far_ms) // 2 if is_narrowing else (latest.time_ms - cursor_ms) // _STRIDES_IN_AN_AGE
        )
        if stride_ms < interval_ms:
            stride_ms = 0
        dump = log.dump_before(cursor_ms - stride_ms, _names(histories))
        if stride_ms and (dump is None or (retries > 0 and any(history.ends_in(dump) for history in histories))):
            too_far_ms, retries = cursor_ms - stride_ms, retries - 1
        elif dump is None:
            return
        else:
            cursor_ms, histories = dump.time_ms, _extended(histories, dump, is_adjacent=not stride_ms)


def _dumps_within(events: int, latest: Dump) -> int:
    return max(events // len(latest.queues), _FEWEST_DUMPS)


def _extended(histories: list[QueueHistory], dump: Dump, is_adjacent: bool) -> list[QueueHistory]:
    """Those that still go on."""
    for history in histories:
        history.extend(dump, is_adjacent)
    return _untraced(histories)


def _untraced(histories: list[QueueHistory]) -> list[QueueHistory]:
    return [history for history in histories if not history.is_traced]


def _names(histories: list[QueueHistory]) -> set[str]:
    return {name for history in histories for name in lineage(history.leaf.name)}
