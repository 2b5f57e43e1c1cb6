"""Two data nodes and a tiebreaker, which holds no data and keeps the quorum when either is lost."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

from soaking.processes import Node, SoakError, ask, free_port


class Cluster:
    def __init__(self, kind: str, folder: Path) -> None:
        master = "cluster_manager" if kind.startswith("opensearch") else "master"
        own: dict[str, dict[str, object]] = {
            "first": {f"cluster.initial_{master}_nodes": "first"},
            "second": {},
            "tiebreaker": {"node.roles": master},
        }
        ports = {name: free_port() for name in own}
        seeds = {"discovery.seed_hosts": ",".join(f"127.0.0.1:{port}" for port in ports.values())}
        self.first, self.second, self.tiebreaker = self._nodes = [
            Node(kind, folder / name, {"node.name": name, "transport.port": ports[name], **seeds, **settings})
            for name, settings in own.items()
        ]

    def wait_until_whole(self) -> None:
        """All three vote, and the templates have given each shard a copy on both data nodes."""
        for node in self._nodes:
            node.finish()
        health = f"{self.tiebreaker.url}/_cluster/health?wait_for_nodes=3&wait_for_status=green&wait_for_events=languid"
        while True:
            with suppress(HTTPError):  # 408 until then
                ask(health)
                if self._voters() == 3:
                    break
            time.sleep(0.5)
        holders = defaultdict(set)
        for shard in ask(f"{self.tiebreaker.url}/_cat/shards/logpipe-*?format=json"):
            holders[shard["index"], shard["shard"]].add(shard["node"])
        if not holders or any(nodes != {"first", "second"} for nodes in holders.values()):
            raise SoakError(f"not every shard is on both data nodes: {dict(holders)}")

    def duties(self, node: Node) -> str:
        shards = ask(f"{self.tiebreaker.url}/_cat/shards/logpipe-*?format=json")
        primaries = [shard["node"] for shard in shards if shard["prirep"] == "p"]
        state = ask(f"{self.tiebreaker.url}/_cluster/state/master_node,nodes")
        is_master = state["nodes"][state["master_node"]]["name"] == node.name
        return f"{'the master, ' if is_master else ''}{primaries.count(node.name)} of {len(primaries)} primary shards"

    def close(self) -> None:
        for node in self._nodes:
            node.close()

    def _voters(self) -> int:
        state = ask(f"{self.tiebreaker.url}/_cluster/state/metadata?filter_path=metadata.cluster_coordination")
        return len(state["metadata"]["cluster_coordination"]["last_committed_config"])
