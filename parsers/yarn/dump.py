"""A state dump: one `{Name: ..., Weight: ...}` block for each queue, parents first, all on one line."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..base import Fields, unparsed
from ..text import finite, storable
from ..times import iso
from . import resources
from .resources import MEMORY, UNBOUNDED, VCORES, Resource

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
        self._am_request = am_request or resources.SMALLEST_REQUEST
        self._capacity: Resource | None = None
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
        if name == "root":
            self._capacity = fair_share
        if is_leaf:
            self._add_applications(event, values)
            event["yarn.queue.starved_min_share"] = resources.below_min_share(usage, demand, min_share)
            self._add_starved_fair_share(
                event, usage, resources.fair_target(fair_share, demand, self._threshold), policy
            )
        self._add_caps(event, name, usage, demand, cap)
        return event

    def _add_applications(self, event: Fields, values: dict[str, str]) -> None:
        pending = event["yarn.queue.pending_apps"] = storable(int(values["NumPendingApps"]))
        kept_back = event["yarn.queue.non_runnable_apps"] = storable(int(values["NonRunnable"]))
        event["yarn.queue.last_time_at_min_share"] = iso(int(values["LastTimeAtMinShare"]))
        used = _add(event, "yarn.queue.am_usage", values["AMResourceUsage"])
        blocked = False
        if event["yarn.queue.max_am_share"] != _NO_AM_LIMIT:
            limit = _add(event, "yarn.queue.max_am_resource", values["MaxAMResource"])
            blocked = pending > kept_back and resources.no_room(used, self._am_request, limit)
        event["yarn.queue.am_blocked"] = blocked

    def _add_starved_fair_share(self, event: Fields, usage: Resource, target: Resource, policy: str) -> None:
        if policy != "drf":
            event["yarn.queue.starved_fair_share"] = usage[MEMORY] < target[MEMORY]
        elif self._capacity:
            has, needs = (
                resources.dominant_share(usage, self._capacity),
                resources.dominant_share(target, self._capacity),
            )
            event["yarn.queue.starved_fair_share"] = has < needs

    def _add_caps(self, event: Fields, name: str, usage: Resource, demand: Resource, cap: Resource) -> None:
        event["yarn.queue.max_share.unbounded"] = cap[MEMORY] == cap[VCORES] == UNBOUNDED
        event["yarn.queue.demand_at_max_share"] = resources.reaches(demand, cap)
        at_cap = event["yarn.queue.at_max_share"] = resources.reaches(usage, cap)
        capped = self._capped_ancestors
        while capped and not name.startswith(f"{capped[-1]}."):
            capped.pop()
        if at_cap:
            capped.append(name)
        if capped:
            event["yarn.queue.capped_by"] = capped[-1]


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
