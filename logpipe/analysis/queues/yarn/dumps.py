"""Reads a cluster's stored state dumps, and what its scheduler logged between them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from logpipe.parsers.base import Fields
from logpipe.parsers.times import DAY_MS
from logpipe.parsers.yarn.resources import MEMORY, VCORES, Resource
from logpipe.parsers.yarn.waits import QueueState
from logpipe.stores.base import Store
from logpipe.stores.lookups import having, newest, one_of, where
from logpipe.stores.query import AllOf, Equals, Phrase
from logpipe.stores.window import Window, milliseconds

NAME = "yarn.queue.name"
CLUSTER = ("host.name", "observer.site")
_QUEUES = where(("yarn.queue",), Equals("yarn.dump.source", "periodic"))
ROOTS = where(_QUEUES.datasets, _QUEUES.condition, Equals(NAME, "root"), Phrase("message", "root, Weight"))
"""One event for each dump. The phrase lets the embedded store pass over the queues whose parent is root."""

LONGEST_GAP_MS = 7_200_000
"""Across a longer pause between dumps, a state is not taken to have lasted."""

_AMOUNTS = ("fair_share", "max_share", "usage", "demand", "am_usage", "max_am_resource")
_REFUSAL_LASTS_MS = 15_000
_MOST_NAMES = 100
"""Looking up more takes longer than reading whole dumps."""
_MOST_MESSAGES = 10_000


@dataclass(frozen=True)
class Dump:
    """Some or all queues of one state dump, by name."""

    time_ms: int
    events: dict[str, Fields]
    queues: dict[str, QueueState]

    def ancestors(self, name: str) -> list[QueueState]:
        return [self.queues[each] for each in lineage(name)[:-1] if each in self.queues]

    def leaves(self) -> list[QueueState]:
        return [queue for name, queue in self.queues.items() if self.events[name]["yarn.queue.leaf"]]

    def lacks_queues(self) -> bool:
        """A parent's demand is the sum of its children's, unless its cap cuts it off."""
        of_children: dict[str, float] = defaultdict(float)
        for queue in self.queues.values():
            of_children[queue.name.rpartition(".")[0]] += queue.demand[MEMORY]
        parents = (queue for name, queue in self.queues.items() if not self.events[name]["yarn.queue.leaf"])
        return any(parent.demand[MEMORY] > of_children[parent.name] for parent in parents)


@dataclass(frozen=True)
class Refusals:
    """What the scheduler has just refused. It logs this only at DEBUG."""

    masters: dict[str, Resource]
    """The request of an ApplicationMaster, by leaf."""
    caps: set[str]
    """The queues whose caps left no room."""


class ApplicationArrivals:
    """The applications that each leaf has accepted lately. It is empty unless the ResourceManager's log is read."""

    def __init__(self, events: Iterable[Fields]) -> None:
        self._by_queue: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for event in sorted(events, key=itemgetter("@timestamp")):
            self._by_queue[event[NAME]].append((milliseconds(event["@timestamp"]), event["user.name"]))

    def users(self, leaf: str, after_ms: int, until_ms: int) -> list[str]:
        """The user of each application."""
        own = self._by_queue.get(leaf, [])
        first, end = (bisect_right(own, time_ms, key=itemgetter(0)) for time_ms in (after_ms, until_ms))
        return [user for _, user in own[first:end]]


class ClusterLog:
    """The stored events of the ResourceManager that wrote `root`, which is an event of one of its dumps."""

    def __init__(self, store: Store, root: Fields) -> None:
        self._store = store
        self._cluster = AllOf(tuple(having(field, root.get(field)) for field in CLUSTER))

    def dump_of(self, root: Fields, names: Collection[str] = ()) -> Dump:
        """With no `names`, it has all queues. A dump that is in two files counts once."""
        time_ms = milliseconds(root["@timestamp"])
        return _dump([root, *self._queues(Window(time_ms, time_ms + 1), names)])

    def dump_before(self, time_ms: int, names: Collection[str] = ()) -> Dump | None:
        """None if the dumps pause there."""
        window = Window(max(time_ms - LONGEST_GAP_MS, 0), time_ms)
        root = newest(self._store, where(ROOTS.datasets, ROOTS.condition, self._cluster, window.on()))
        return self.dump_of(root, names) if root else None

    def dumps_before(self, time_ms: int, names: Collection[str]) -> Generator[Dump, None, None]:
        """Each dump in turn, newest first."""
        with closing(self._queues(Window(until_ms=time_ms), names)) as events:
            for _, together in groupby(events, itemgetter("@timestamp")):
                yield _dump(list(together))

    def refusals(self, time_ms: int) -> Refusals:
        since_ms = time_ms - _REFUSAL_LASTS_MS
        masters = (event for event in self._messages(since_ms, time_ms, "am_limit_exceeded") if NAME in event)
        caps = {event[NAME] for event in self._messages(since_ms, time_ms, "request_exceeds_max_share")}
        return Refusals({event[NAME]: _amounts(event, "yarn.request.") for event in masters}, caps)

    def reservations(self, time_ms: int) -> list[str]:
        """For each node that is kept free at that time, the application for which it is."""
        actions = ("reservation_made", "reservation_released", "node_added", "node_removed")
        last: dict[str, Fields] = {}
        for event in self._messages(time_ms - DAY_MS, time_ms, *actions):
            last.setdefault(event["yarn.node.host"], event)
        return [event["job.id"] for event in last.values() if event["event.action"] == "reservation_made"]

    def arrivals(self, since_ms: int, until_ms: int) -> ApplicationArrivals:
        return ApplicationArrivals(self._messages(since_ms, until_ms, "application_accepted"))

    def _queues(self, window: Window, names: Collection[str]) -> Generator[Fields, None, None]:
        named = [one_of(NAME, names)] if 0 < len(names) <= _MOST_NAMES else []
        return self._store.search(where(_QUEUES.datasets, _QUEUES.condition, self._cluster, window.on(), *named))

    def _messages(self, since_ms: int, until_ms: int, *actions: str) -> Iterator[Fields]:
        window = Window(max(since_ms, 0), until_ms + 1)
        query = where(("yarn.scheduler",), one_of("event.action", actions), self._cluster, window.on())
        return self._store.search(query, _MOST_MESSAGES)


def lineage(name: str) -> list[str]:
    """The names from root down to this one."""
    parts = name.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def _dump(events: list[Fields]) -> Dump:
    by_name = {event[NAME]: event for event in events}
    time_ms = milliseconds(events[0]["@timestamp"])
    return Dump(time_ms, by_name, {name: _state(event) for name, event in by_name.items()})


def _state(event: Fields) -> QueueState:
    fair_share, cap, usage, demand, am_usage, am_limit = (_amounts(event, f"yarn.queue.{name}.") for name in _AMOUNTS)
    counts = (event.get(f"yarn.queue.{name}_apps", 0) for name in ("runnable", "pending", "non_runnable"))
    runnable, pending, kept_back = counts
    zero: Resource = {MEMORY: 0, VCORES: 0}  # an amount that is printed as Java's maximum has no field
    return QueueState(
        event[NAME], fair_share, cap, zero | usage, zero | demand, runnable, pending, kept_back, am_usage, am_limit
    )


def _amounts(event: Fields, prefix: str) -> Resource:
    return {key: event[field] for key, field in _fields_under(tuple(event))[prefix]}


@lru_cache(maxsize=64)
def _fields_under(fields: tuple[str, ...]) -> dict[str, list[tuple[str, str]]]:
    """For each prefix of a resource, its keys and their fields, memory first."""
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in (MEMORY, VCORES, "custom."):
        for field in fields:
            prefix, is_there, rest = field.partition(f".{key}")
            if is_there:
                found[f"{prefix}."].append((key + rest, field))
    return found
