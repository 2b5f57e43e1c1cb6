"""Shows that `logpipe run` stores each record once, through torn writes, rotation, kill -9 and server outages.

The state is also damaged, the store is deleted and restored, and the logs lie among partial copies and namesakes.

The seed fixes what is written, torn and rotated; where a kill finds the agent depends on the machine.
Exits 1 unless nothing is lost, repeated or stray, and then keeps its folder. A short run:

    python benchmarks/soak.py --records 20000 --kills 15 --rotations 20 --stalls 1 --faults 1
"""

import argparse
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from soaking.faults import Fault, Faults, clear_traps, set_traps
from soaking.processes import Agent, Node
from soaking.records import FIELDS, Tally, tally
from soaking.running import run_in_folder
from soaking.writers import Writers

BURSTS = 12
"""In each life of the agent. The first two fall before it is up."""
STALL_SECONDS = 12
"""Longer than the agent waits before it stores a torn record as it is."""
SHOWN = 5


class Soak:
    """A series of the agent's lives. Each ends in kill -9."""

    def __init__(
        self, options: argparse.Namespace, writers: Writers, agent: Agent, node: Node | None, faults: Faults
    ) -> None:
        self._faults = faults
        self._options = options
        self._writers = writers
        self._agent = agent
        self._node = node
        self._chance = chance = random.Random(options.seed)
        self._bursts = options.kills * BURSTS
        self._rotations = Counter(chance.choices(range(self._bursts), k=options.rotations))
        period = options.kills // (options.outages + 1)
        stops = [period * (number + 1) for number in range(options.outages)] if node else []
        self._node_commands = dict.fromkeys(stops, "stop") | {life + max(period // 4, 1): "start" for life in stops}
        self._stalls = chance.sample(range(options.kills), options.stalls)
        self._partial_copies = Counter(chance.choices(range(self._bursts), k=options.rotations // 3))
        outages = {life for stop in stops for life in range(stop, stop + max(period // 4, 1) + 1)}
        calm = [life for life in range(2, options.kills - 1) if life not in outages]
        wanted = faults.all * options.faults
        self._fault_in = dict(zip(chance.sample(calm, len(wanted)), wanted, strict=True))

    def run(self, done: Counter[str]) -> None:
        for life in range(self._options.kills):
            fault = self._fault_in.get(life)
            if fault or life == 1:  # one fault at a time: a state and a store that are lost together leave no evidence
                self._agent.wait_until_caught_up(stored_too=True)
                self._faults.back_up()
            self._live(life, fault if fault and fault.while_running else None, done)
            self._agent.kill()
            done["kill -9"] += 1
            if fault and not fault.while_running:
                fault.strike()
            if fault:
                done[fault.name] += 1
            self._agent.start()
            print(f"life {life + 1} of {self._options.kills}: {done['records']:,} records", file=sys.stderr)

    def _live(self, life: int, fault: Fault | None, done: Counter[str]) -> None:
        command = self._node_commands.get(life)
        for burst in range(BURSTS):
            if burst == 2:
                self._agent.wait_until_following()
            if burst == BURSTS // 2 and self._node and command:
                self._node.begin(command)
                done["server stops"] += command == "stop"
            self._burst(life * BURSTS + burst)
            if burst == BURSTS // 2 and fault:
                fault.strike()
            if burst == BURSTS - 2 and life in self._stalls:
                self._agent.wait_until_caught_up(stored_too=False)  # or it would never see the tear
                time.sleep(STALL_SECONDS)
                done["stalls in mid-record"] += 1
            if burst == BURSTS - 2 and self._node:
                self._node.finish()

    def _burst(self, number: int) -> None:
        self._writers.write_up_to(self._options.records * (number + 1) // self._bursts)
        for _ in range(self._rotations[number]):
            self._writers.rotate()
        for _ in range(self._partial_copies[number]):
            self._writers.copy_in_part()
        time.sleep(self._chance.uniform(0, 2 * self._options.life_seconds / BURSTS))


def soak(options: argparse.Namespace, folder: Path) -> bool:
    began, done = time.monotonic(), Counter[str]()
    logs = folder / "logs"
    logs.mkdir()
    with ExitStack() as stack:
        set_traps(logs, done)
        stack.callback(clear_traps, logs)
        node = None
        if options.store != "embedded":
            node = stack.enter_context(closing(Node(options.store, folder / "node")))
            node.begin("start")
            node.finish()
        agent = stack.enter_context(closing(Agent(folder, logs, node.url if node else None)))
        with closing(Writers(logs, random.Random(options.seed), done)) as writers:
            Soak(options, writers, agent, node, Faults(folder / "data", node)).run(done)
        counters = agent.wait_until_caught_up(stored_too=True)["counters"]
        agent.stop()
        if node:
            node.refresh()
        result = tally(agent.events(FIELDS), options.records)
    print(f"store {options.store}, seed {options.seed}, {time.monotonic() - began:.0f} s")
    return report(done, counters, result)


def report(done: Counter[str], counters: dict[str, int], result: Tally) -> bool:
    faults = {"lost": result.lost, "repeated": result.repeated, "stray": result.stray}
    rows = [
        *sorted(done.items()),
        *((f"agent's count: {name}", counters[name]) for name in ("read", "stored", "duplicate", "withdrawn")),
        ("events in the store", result.found),
        *((name, len(cases)) for name, cases in faults.items()),
    ]
    for name, number in rows:
        print(f"{name:<40}{number:>12,}")
    for name, cases in faults.items():
        for case in cases[:SHOWN]:
            print(f"{name}: {case}")
    return not any(faults.values())


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--store", default="embedded", help="or a server of scripts/search-server, such as opensearch3")
    for name, default, text in (
        ("records", 1_000_000, "records to write"),
        ("kills", 60, "times that the agent gets kill -9"),
        ("rotations", 60, "rotations, over three of the logs"),
        ("stalls", 5, f"times that the writers rest for {STALL_SECONDS} s in mid-record"),
        ("outages", 2, "times that the server is stopped"),
        ("faults", 2, "times that each fault of the state and the store strikes"),
        ("life-seconds", 3, "about how long the agent lives between kills"),
        ("timeout", 3600, "seconds after which the soak fails"),
        ("seed", 1, "of the writers' choices"),
    ):
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"{text} (default: {default})")
    options = parser.parse_args()
    if options.kills < max(options.stalls, 2 * (options.outages + 1), 15 * options.faults):
        parser.error("--kills must be at least --stalls, 2 * (--outages + 1) and 15 * --faults")
    return options


def main() -> None:
    options = read_options()
    run_in_folder("soak", options.timeout, lambda folder: soak(options, folder))


if __name__ == "__main__":
    main()
