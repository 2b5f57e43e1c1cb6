"""Why a leaf queue's work waits, by the FairScheduler's rules and as far as one dump can show it.

The scheduler grants a container if it fits under the cap of the queue and of each ancestor, and on some node. An
ApplicationMaster must also fit in the queue's AM share. A dump prints no request, so its size has to be estimated.
The parser flags each queue by these rules, and `queues` applies them again to the stored numbers.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .resources import MEMORY, UNBOUNDED, VCORES, Resource

_STANDARD = (MEMORY, VCORES)
_LARGEST_CONTAINER: Resource = {MEMORY: 32_768, VCORES: 16}
_MOST_OF_A_CUSTOM_RESOURCE = 8
"""A cap that leaves more room than these, and more than a tenth, is blamed only if the dump shows larger containers."""
_MASTERS_DIFFER_BY = 4


@dataclass(slots=True)
class QueueState:
    """The numbers of one queue in one dump. A resource that `cap` lacks is unbounded."""

    name: str
    fair_share: Resource
    cap: Resource
    usage: Resource
    demand: Resource
    runnable: int
    pending: int = 0
    kept_back: int = 0
    am_usage: Resource = field(default_factory=dict)
    am_limit: Resource = field(default_factory=dict)

    @property
    def waiting_masters(self) -> int:
        """The applications that may run, and have no container yet."""
        return max(self.pending - self.kept_back, 0)

    @property
    def running(self) -> int:
        return max(self.runnable - self.waiting_masters, 0)

    def room(self, key: str) -> float:
        return self.cap.get(key, UNBOUNDED) - self.usage.get(key, 0)

    def hides_demand(self, key: str) -> bool:
        """The scheduler cuts demand off at the cap, in each resource by itself."""
        return self.demand.get(key, 0) >= self.cap.get(key, UNBOUNDED)


class Limit(NamedTuple):
    """The queue whose limit refuses a container, and the resource in which it does."""

    queue: QueueState
    key: str


@dataclass(slots=True)
class Wait:
    """What holds back the applications of a leaf that may run."""

    wanted: Resource
    """What they ask for and lack. Under the leaf's own cap it is a lower bound."""
    no_nodes: bool = False
    cap: Limit | None = None
    am_share: Limit | None = None
    scarce: str | None = None
    """The resource of which the cluster has too little left."""
    possible_cap: Limit | None = None
    possible_am_share: Limit | None = None
    """These refuse a later or an unusually large container. They are the cause if the wait goes on despite room."""

    @property
    def is_explained(self) -> bool:
        return bool(self.no_nodes or self.cap or self.am_share or self.scarce)


def find_wait(
    leaf: QueueState, ancestors: Sequence[QueueState], master: Resource | None = None, refusing: Container[str] = ()
) -> Wait | None:
    """None if no runnable application waits. `ancestors` begin with root, if the dump has it.

    Where the scheduler has logged them, `master` is a refused AM request, and `refusing` are queues whose caps refused.
    """
    if not leaf.runnable:
        return None
    unmet = _less(leaf.demand, leaf.usage)
    if not (any(unmet.values()) or leaf.pending or all(map(leaf.hides_demand, _STANDARD))):
        return None
    master = master or (_master_size(leaf, unmet) if leaf.pending else {})
    wanted = _less(unmet, master, leaf.kept_back)
    masters = leaf.waiting_masters
    if leaf.kept_back and not masters and _are_only_masters(leaf, wanted):
        return None
    capacity, free = {}, {}
    if ancestors and (root := ancestors[0]).name == "root":
        if not root.fair_share.get(MEMORY) and not root.usage.get(MEMORY):
            return Wait(wanted, no_nodes=True)
        capacity = root.fair_share
        free = {key: total - root.usage.get(key, 0) for key, total in capacity.items() if total > 0}
    wait, has_tasks = Wait(wanted), True
    request = master if masters else _task_size(leaf, wanted)
    if masters:
        has_tasks = not _are_only_masters(leaf, _less(wanted, master, masters))
        wait.am_share = _am_limit(leaf, master, free)
        largest = {key: amount / masters for key, amount in wanted.items()}
        together = {key: amount * masters for key, amount in master.items()} if leaf.running else {}
        wait.possible_am_share = _am_limit(leaf, largest, free) or _am_limit(leaf, together, free)
    short = [key for key, left in free.items() if left < request.get(key, 0)]
    _add_cap(wait, leaf, ancestors, request, refusing, free if has_tasks and not short else {})
    if not (short or wait.cap or (wait.am_share and not has_tasks)):  # what is left may lie scattered over the nodes
        short = [key for key, left in free.items() if left < wanted.get(key, 0) and left <= capacity[key] / 2]
    if short:
        wait.scarce = min(short, key=lambda key: free[key] / capacity[key])
    if leaf.kept_back and not (masters or wait.is_explained):
        beyond_large_masters = _less(unmet, master, leaf.kept_back * _MASTERS_DIFFER_BY)
        return wait if beyond_large_masters[MEMORY] and beyond_large_masters[VCORES] else None
    return wait


def _less(amounts: Resource, each: Resource, count: int = 1) -> Resource:
    """Never below 0."""
    if not count:
        return amounts
    return {key: rest if (rest := amount - each.get(key, 0) * count) > 0 else 0 for key, amount in amounts.items()}


def _are_only_masters(leaf: QueueState, rest: Resource) -> bool:
    """Whether `rest`, which is wanted beside them, can be no container. Each takes both memory and a core."""
    return not any(rest.values()) or any(rest[key] < 1 and not leaf.hides_demand(key) for key in _STANDARD)


def _master_size(leaf: QueueState, unmet: Resource) -> Resource:
    """A pending application asks for its master and nothing else. Tasks may wait too, so those that run are a guide."""
    size = {key: amount / leaf.pending for key, amount in unmet.items()}
    if (running := leaf.running) and leaf.am_usage.get(MEMORY):
        may_be_tasks = leaf.hides_demand(VCORES) or size[VCORES] > leaf.am_usage.get(VCORES, 0) / running
        for key, amount in size.items():
            usual = leaf.am_usage.get(key, 0) / running
            if leaf.hides_demand(key) or (may_be_tasks and usual < amount):
                size[key] = usual
    return size | {MEMORY: size[MEMORY] or 1, VCORES: max(size[VCORES], 1)}


def _task_size(leaf: QueueState, wanted: Resource) -> Resource:
    """The least that the next task is likely to take: one core, with the memory that goes with a core."""
    size: Resource = {key: 1 for key, amount in wanted.items() if amount or leaf.hides_demand(key)}
    is_hidden = leaf.hides_demand(MEMORY) or leaf.hides_demand(VCORES)
    tasks = _less(leaf.usage, leaf.am_usage) if is_hidden else wanted
    return size | {MEMORY: tasks[MEMORY] / (tasks[VCORES] or 1) or 1, VCORES: 1}


def _am_limit(leaf: QueueState, master: Resource, free: Resource) -> Limit | None:
    for key, limit in leaf.am_limit.items():
        size = master.get(key, 0)
        # With no fair share in a resource, the limit follows what is left of it. Once that is gone, it is no cause.
        is_gone = not leaf.fair_share.get(key) and size > min(free.get(key, UNBOUNDED), leaf.room(key))
        if size and leaf.am_usage.get(key, 0) + size > limit and not is_gone:
            return Limit(leaf, key)
    return None


def _add_cap(
    wait: Wait,
    leaf: QueueState,
    ancestors: Sequence[QueueState],
    request: Resource,
    refusing: Container[str],
    free: Resource,
) -> None:
    """The nearest cap that `request` would exceed. Else the tightest one, if `free` is clearly more than it leaves."""
    tightest = UNBOUNDED
    for queue in (leaf, *reversed(ancestors)):
        for key, cap in queue.cap.items():
            if cap == UNBOUNDED:
                continue
            room = cap - queue.usage.get(key, 0)
            # Demand that the leaf's own cap hides exceeds every cap that is as tight.
            if room >= wait.wanted.get(key, 0) and not (leaf.hides_demand(key) and room <= leaf.room(key)):
                continue
            if room < request.get(key, 0) or queue.name in refusing:
                wait.cap = Limit(queue, key)
                return
            is_tight = room < max(_LARGEST_CONTAINER.get(key, _MOST_OF_A_CUSTOM_RESOURCE), cap / 10)
            if is_tight and cap > 0 and 0 < 2 * room <= free.get(key, 0) and room / cap < tightest:
                tightest, wait.possible_cap = room / cap, Limit(queue, key)
    if tightest < 1 / 2:
        wait.cap = wait.possible_cap
