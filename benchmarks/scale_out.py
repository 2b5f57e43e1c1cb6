"""Shows that scaling out needs nothing but the cluster, and that kill -9 of a data node loses and repeats no event.

One agent starts on one node. A second data node, a tiebreaker and three more agents join it. Then each data node in
turn is killed while the logs grow, and every event is read back from the other one. Exits 1 on any fault. A short run:

    python benchmarks/scale_out.py --records 3000
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from soaking.cluster import Cluster
from soaking.processes import Agent, Node
from soaking.records import FIELDS, WELL_DATED, tally
from soaking.running import run_in_folder
from soaking.writers import Writers

AGENTS = 4
STAGES = 3
BURSTS = 100
"""In each stage."""
BURST_SECONDS = 0.1
COLUMNS = ("written", "found", "lost", "repeated", "stray", "sent twice")


class Site:
    """A host with its own logs, data directory and agent. All sites write the same lines, so only hosts part them."""

    def __init__(self, number: int, folder: Path, nodes: list[Node]) -> None:
        self.host = f"submit{number}.example.org"
        self.logs = folder / self.host / "logs"
        self.logs.mkdir(parents=True)
        self.done = Counter[str]()
        self.chance = random.Random(number)
        self.agent = Agent(self.logs.parent, self.logs, ",".join(node.url for node in nodes), self.host)


def stream(sites: list[Site], records: int, midway: Callable[[], None] | None = None) -> None:
    """Append that many records at each site, in torn writes."""
    with ExitStack() as stack:
        writers = [
            stack.enter_context(closing(Writers(site.logs, site.chance, site.done, WELL_DATED))) for site in sites
        ]
        starts = [site.done["records"] for site in sites]
        for burst in range(1, BURSTS + 1):
            for writer, start in zip(writers, starts, strict=True):
                writer.write_up_to(start + records * burst // BURSTS)
            if midway and burst == BURSTS // 2:
                midway()
            time.sleep(BURST_SECONDS)


def check(stage: str, sites: list[Site], node: Node) -> bool:
    """Read all back while `node` is the only data node, so that its own copies are what is counted."""
    totals = Counter[str]()
    for site in sites:
        totals["sent twice"] += site.agent.wait_until_caught_up(stored_too=True)["counters"]["duplicate"]
    node.refresh()
    events = list(sites[0].agent.events(f"{FIELDS},host.name"))
    totals["found"] = len(events)
    for site in sites:
        result = tally((event for event in events if event["host.name"] == site.host), site.done["records"], WELL_DATED)
        totals.update(written=site.done["records"], lost=len(result.lost), repeated=len(result.repeated))
        totals.update(stray=len(result.stray))
    print("".join(f"{totals[name]:>11,}" for name in COLUMNS) + f"  {stage}", flush=True)
    return totals["found"] == totals["written"] and not (totals["lost"] or totals["repeated"] or totals["stray"])


def scale_out(options: argparse.Namespace, folder: Path) -> bool:
    records, sites = options.records // STAGES, list[Site]()
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(options.server, folder)))
        data_nodes = [cluster.first, cluster.second]

        def add_site() -> None:
            """Half of the agents prefer each node, so that either kill cuts some off."""
            sites.append(Site(len(sites) + 1, folder, data_nodes[::-1] if len(sites) % 2 else data_nodes))
            stack.enter_context(closing(sites[-1].agent)).wait_until_following()

        cluster.first.begin("start")
        cluster.first.finish()
        add_site()
        print("".join(f"{name:>11}" for name in COLUMNS))
        stream(sites, records)
        passed = check("one node, one agent", sites, cluster.first)

        cluster.tiebreaker.begin("start")
        for _ in range(AGENTS - 1):
            add_site()
        for joining, victim in ((cluster.second, cluster.first), (cluster.first, cluster.second)):
            joining.begin("start")
            cluster.wait_until_whole()
            stage = f"{AGENTS} agents, kill -9 of the {victim.name} node: {cluster.duties(victim)}"
            stream(sites, records, midway=lambda node=victim: node.begin("kill"))
            victim.finish()
            passed &= check(stage, sites, joining)
        for site in sites:
            site.agent.stop()
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--server", default="elasticsearch9", help="of scripts/search-server (default: %(default)s)")
    parser.add_argument("--records", type=int, default=30_000, metavar="N", help="for one agent over the three stages")
    parser.add_argument("--timeout", type=int, default=1200, metavar="N", help="seconds after which the run fails")
    options = parser.parse_args()
    run_in_folder("scale-out", options.timeout, lambda folder: scale_out(options, folder))


if __name__ == "__main__":
    main()
