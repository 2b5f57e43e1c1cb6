"""Gives each worker node one name, whatever the sources of its runs call it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from logpipe.analysis.jobs.nodes import whole_names
from logpipe.analysis.rates.table import RunPlace


class WorkerNode(NamedTuple):
    """One worker node."""

    name: str
    site: str | None
    system: str


def nodes_by_place(places: Mapping[int, RunPlace]) -> dict[int, tuple[WorkerNode, ...]]:
    """A name with no domain is unique only at its site. An address stands for the one name that came with it."""
    names: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    called: dict[tuple[str | None, str], set[str]] = defaultdict(set)
    for place in places.values():
        names[place.system, place.site].update(place.nodes)
        if place.address:
            called[place.site, place.address].update(place.nodes)
    nodes: dict[tuple[str, str | None, str], WorkerNode] = {}
    everywhere: dict[str, WorkerNode] = {}
    for system, site in sorted(names, key=lambda each: (each[1] is None, each[1] or "", each[0])):
        whole = whole_names(names[system, site])
        for stated in names[system, site]:
            others = {whole.get(each, each) for each in called.get((site, stated), ())}
            node = WorkerNode(min(others) if len(others) == 1 else whole.get(stated, stated), site, system)
            nodes[system, site, stated] = everywhere.setdefault(node.name, node) if "." in node.name else node
    return {
        number: tuple(dict.fromkeys(nodes[place.system, place.site, name] for name in place.nodes))
        for number, place in places.items()
    }
