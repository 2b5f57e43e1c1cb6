"""The FairScheduler's rules for starved, capped and blocked queues, as far as a dump can show them.

They run for every queue of every dump, and plain loops take a third of the time of `any` and `max`.
"""

import math

from .resources import MEMORY, UNBOUNDED, VCORES, Resource

SMALLEST_REQUEST: Resource = {MEMORY: 1, VCORES: 1}


def reaches(amounts: Resource, cap: Resource) -> bool:
    for key, limit in cap.items():  # noqa: SIM110
        if limit != UNBOUNDED and amounts.get(key, 0) >= limit:
            return True
    return False


def below_min_share(usage: Resource, demand: Resource, min_share: Resource) -> bool:
    for key, share in min_share.items():
        used = usage.get(key, 0)
        if used < share and used < demand.get(key, 0):
            return True
    return False


def fair_target(fair_share: Resource, demand: Resource, threshold: float) -> Resource:
    """What a queue must have for it not to count as starved."""
    target = {}
    for key, share in fair_share.items():
        due, wanted = share if share == UNBOUNDED else math.floor(threshold * share), demand.get(key, 0)
        target[key] = due if due < wanted else wanted
    return target


def dominant_share(amounts: Resource, capacity: Resource) -> float:
    """The largest part of any one of the cluster's resources, which is what the DRF policy compares."""
    parts = [amounts.get(key, 0) / total for key, total in capacity.items() if 0 < total < UNBOUNDED]
    return max(parts) if parts else 0


def no_room(used: Resource, request: Resource, limit: Resource) -> bool:
    return used[MEMORY] + request[MEMORY] > limit[MEMORY] or used[VCORES] + request[VCORES] > limit[VCORES]
