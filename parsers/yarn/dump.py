"""A state dump: one `{Name: ..., Weight: ...}` block for each queue, parents first, all on one line."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..base import Fields, unparsed
from ..text import finite, storable
from ..times import iso
from . import resources
from .resources import MEMORY, UNBOUNDED, VCORES, Resource
from .waits import QueueState, Wait, find_wait

DATASET = "yarn.queue"
OPENING = "{Name: root"

_NAME = "{Name: "
_AFTER_NAME = ", Weight: "
_PAIR = re.compile(r", (\w++): (<[^<>]{0,2000}+>|[^,<}]{0,2000}+)(?=[,}])")
_MEMORY_WEIGHT = re.compile(r"<memory weight=([0-9]+)[.,]([0-9]+),")  # Java prints the locale's decimal mark
_NO_AM_LIMIT = -1


def first_name(text: str) -> str | None:
    name, found, _ = text.partition(_AFTER_NAME)
    return name.removeprefix(_NAME) if found else None


class DumpReader:
    """Reads one state dump into an event for each queue. The fields in `shared` go onto each of them."""

    def __init__(self, shared: Fields, threshold: float, am_request: Resource | None) -> None:
        self._shared = {"event.dataset": DATASET, "event.action": "queue_state", **shared}
        self._threshold = threshold
        self._am_request = am_request
        self._capacity: Resource | None = None
        self._ancestors: list[QueueState] = []
        self._capped_ancestors: list[str] = []

    def events(self, text: str) -> Iterator[Fields]:
        start = 0
        while start < len(text):
            name_end, end = _block_ends(text, start)
            if not end:
                yield _unparsed(text[start:], "the state dump is cut short; the queues before the cut were read")
                return
            block = text[start:end]
            try:
                yield self._queue(block, text[start + len(_NAME) : name_end], dict(_PAIR.findall(text, name_end, end)))
            except KeyError as error:
                yield _unparsed(block, f"a queue in the state dump has no {error.args[0]}")
            except ValueError as error:
                yield _unparsed(block, f"cannot read a queue in the state dump: {error}")
            start = end + 2 if text.startswith(", ", end) else end

    def _queue(self, block: str, name: str, values: dict[str, str]) -> Fields:
        is_leaf = "NumPendingApps" in values
        event = {
            **self._shared,
            "message": block,
            "yarn.queue.name": name,
            "yarn.queue.depth": name.count("."),
            "yarn.queue.leaf": is_leaf,
            "yarn.queue.weight": _weight(values["Weight"]),
            "yarn.queue.max_am_share": finite(values["MaxAMShare"]),
            "yarn.queue.runnable_apps": storable(int(values["Runnable"])),
        }
        if parent := name.rpartition(".")[0]:
            event["yarn.queue.parent"] = parent
        if policy := values["Policy"].lower():
            event["yarn.queue.policy"] = policy
        fair_share = _add(event, "yarn.queue.fair_share", values["FairShare"])
        _add(event, "yarn.queue.steady_fair_share", values["SteadyFairShare"])
        cap = _add(event, "yarn.queue.max_share", values["MaxShare"])
        min_share = _add(event, "yarn.queue.min_share", values["MinShare"])
        usage = _add(event, "yarn.queue.usage", values["ResourceUsage"])
        demand = _add(event, "yarn.queue.demand", values["Demand"])
        state = QueueState(name, fair_share, cap, usage, demand, event["yarn.queue.runnable_apps"])
        while self._ancestors and not name.startswith(f"{self._ancestors[-1].name}."):
            self._ancestors.pop()
        if name == "root":
            self._capacity = fair_share
        self._add_caps(event, state)
        if is_leaf:
            _add_applications(event, state, values)
            self._add_wait(event, state, min_share)
        self._ancestors.append(state)
        return event

    def _add_caps(self, event: Fields, queue: QueueState) -> None:
        event["yarn.queue.max_share.unbounded"] = queue.cap[MEMORY] == queue.cap[VCORES] == UNBOUNDED
        event["yarn.queue.demand_at_max_share"] = resources.reaches(queue.demand, queue.cap)
        at_cap = event["yarn.queue.at_max_share"] = resources.reaches(queue.usage, queue.cap)
        capped = self._capped_ancestors
        while capped and not queue.name.startswith(f"{capped[-1]}."):
            capped.pop()
        if at_cap:
            capped.append(queue.name)
        if capped:
            event["yarn.queue.capped_by"] = capped[-1]

    def _add_wait(self, event: Fields, leaf: QueueState, min_share: Resource) -> None:
        wait = find_wait(leaf, self._ancestors, self._am_request)
        below_min = wait is not None and resources.below_min_share(leaf.usage, leaf.demand, min_share)
        below_fair = False
        is_drf = event.get("yarn.queue.policy") == "drf"
        if wait and not wait.no_nodes:
            target = resources.fair_target(leaf.fair_share, leaf.demand, self._threshold)
            if not is_drf:
                below_fair = leaf.usage[MEMORY] < target[MEMORY]
            elif capacity := self._capacity:
                below_fair = resources.dominant_share(leaf.usage, capacity) < resources.dominant_share(target, capacity)
        event["yarn.queue.starved_min_share"] = below_min
        if self._capacity or not is_drf:
            event["yarn.queue.starved_fair_share"] = below_fair
        event["yarn.queue.am_blocked"] = bool(wait and wait.am_share)
        event["yarn.queue.waits_for"] = _waits_for(leaf, wait, below_min or below_fair)
        if wait and wait.cap:
            event["yarn.queue.capped_by"] = wait.cap.queue.name


def _add_applications(event: Fields, leaf: QueueState, values: dict[str, str]) -> None:
    leaf.pending = event["yarn.queue.pending_apps"] = storable(int(values["NumPendingApps"]))
    leaf.kept_back = event["yarn.queue.non_runnable_apps"] = storable(int(values["NonRunnable"]))
    event["yarn.queue.last_time_at_min_share"] = iso(int(values["LastTimeAtMinShare"]))
    leaf.am_usage = _add(event, "yarn.queue.am_usage", values["AMResourceUsage"])
    if event["yarn.queue.max_am_share"] != _NO_AM_LIMIT:
        leaf.am_limit = _add(event, "yarn.queue.max_am_resource", values["MaxAMResource"])


def _waits_for(leaf: QueueState, wait: Wait | None, is_starved: bool) -> str:
    if wait and wait.no_nodes:
        return "nodes"
    if wait and (wait.cap or wait.am_share):
        return "max_share" if wait.cap else "am_share"
    if wait and wait.scarce and is_starved:
        return "its_share"
    if leaf.kept_back:
        return "max_running_apps"
    return "nothing" if not wait else "free_resources" if wait.scarce else "placement"


def _block_ends(text: str, start: int) -> tuple[int, int]:
    """Where the name and the block at `start` end, or zeros if it is not whole. A name may hold commas and braces."""
    name_end = text.find(_AFTER_NAME, start) if text.startswith(OPENING, start) else -1
    end = text.find("}", name_end) + 1 if name_end > 0 else 0
    # After a crash the next dump is appended to the torn line. Its queues must not take this dump's time.
    return (0, 0) if text.find(OPENING, start + 1, end) > 0 else (name_end, end)


def _add(event: Fields, prefix: str, text: str) -> Resource:
    resource, fields = _resource_and_fields(prefix, text)
    event |= fields
    return resource


@lru_cache(maxsize=2048)  # most values recur from queue to queue and from dump to dump
def _resource_and_fields(prefix: str, text: str) -> tuple[Resource, Fields]:
    resource = resources.parse(text)
    return resource, resources.as_fields(prefix, resource)


def _weight(text: str) -> float:
    match = _MEMORY_WEIGHT.match(text)
    return finite(f"{match[1]}.{match[2]}" if match else text)


def _unparsed(text: str, problem: str) -> Fields:
    return unparsed(0, 0, text, problem).events[0]
