"""Writes what a FairScheduler logs about leaves in a given state. Amounts are GiB, cores and perhaps GPUs."""

import math
from dataclasses import dataclass

from logpipe.parsers.times import iso

NOTHING = (0, 0)
NO_CAP = (math.inf, math.inf)


@dataclass(frozen=True)
class Leaf:
    name: str
    has: tuple = NOTHING
    """With its masters."""
    asks: tuple = NOTHING
    """For tasks, and for the masters of pending applications."""
    fair: tuple = (32, 0)
    least: tuple = NOTHING
    running: int = 1
    waiting: int = 0
    kept_back: int = 0
    masters: tuple = (1, 1)
    am_share: float = 0.5


def starting(name, master=(1, 1), **others):
    """A leaf whose only application waits for its master."""
    return Leaf(name, asks=master, running=0, waiting=1, masters=NOTHING, **others)


def _three(amounts, rest=0):
    return (*amounts, rest)[:3]


def _sum(amounts):
    return tuple(map(sum, zip((0, 0, 0), *map(_three, amounts), strict=True)))


def resource(amounts):
    gib, cores, gpus = _three(amounts)
    memory = 2**63 - 1 if gib == math.inf else math.ceil(gib * 1024)
    custom = f", yarn.io/gpu: {min(gpus, 2**63 - 1)}" if gpus else ""
    return f"<memory:{memory}, vCores:{math.ceil(min(cores, 2**31 - 1))}{custom}>"


def blocks(*leaves, caps=None, cluster=(64, 64), policy="fair"):
    """Parents get the sums of their children, and each demand is cut off at the queue's cap."""
    free = [whole - used for whole, used in zip(_three(cluster), _sum(leaf.has for leaf in leaves), strict=True)]

    def tree(name, below):
        cap = _three((caps or {}).get(name, NO_CAP), math.inf)
        leaf = below[0] if below and below[0].name == name else None
        children = {}
        for each in () if leaf else below:
            children.setdefault(".".join(each.name.split(".")[: name.count(".") + 2]), []).append(each)
        subtrees = [tree(*child) for child in children.items()]
        asked = _sum((leaf.has, leaf.asks)) if leaf else _sum(demand for _, demand in subtrees)[:2]
        demand = tuple(map(min, asked, cap))
        fair = resource(cluster if name == "root" else _sum(each.fair for each in below))
        runnable = sum(each.running + each.waiting for each in below)
        text = (
            f"{{Name: {name}, Weight: 1.0, Policy: {policy}, FairShare: {fair}, SteadyFairShare: {fair}, "
            f"MaxShare: {resource(cap)}, MinShare: {resource(leaf.least if leaf else NOTHING)}, "
            f"ResourceUsage: {resource(_sum(each.has for each in below))}, Demand: {resource(demand)}, "
        )
        if not leaf:
            return ", ".join(
                [f"{text}MaxAMShare: 0.5, Runnable: {runnable}}}", *(each for each, _ in subtrees)]
            ), demand
        limit = [leaf.am_share * (leaf.fair[at] or min(free[at], cap[at])) for at in (0, 1)]
        return (
            f"{text}Runnable: {runnable}, NumPendingApps: {leaf.waiting + leaf.kept_back}, "
            f"NonRunnable: {leaf.kept_back}, MaxAMShare: {leaf.am_share}, MaxAMResource: {resource(limit)}, "
            f"AMResourceUsage: {resource(leaf.masters)}, LastTimeAtMinShare: 1773100000000}}"
        ), demand

    return tree("root", leaves)[0]


def line(time_ms, message, level="DEBUG"):
    return f"{iso(time_ms)[:-1].replace('T', ' ')} {level} fair.FairScheduler: {message}\n"


def accepted(time_ms, queue, user="ann"):
    application = f"application_1773100000000_{time_ms // 1000 % 100_000:05}"
    words = f"Accepted application {application} from user: {user}, in queue: {queue}, currently num of applications: 2"
    return line(time_ms, words, "INFO")


HOG = Leaf("root.hog", has=(63, 16))
STARVED = blocks(Leaf("root.a", has=(1, 1), asks=(20, 5)), HOG)
FED = blocks(Leaf("root.a", has=(21, 6)), Leaf("root.hog", has=(43, 11)))
