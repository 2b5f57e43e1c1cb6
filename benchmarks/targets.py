"""Measures logpipe against its targets for speed and memory, and prints each figure beside its target and peer.

Exits 1 if a target is missed or a run fails. Run it on an idle machine. With --scale below 1 it only shows that the
benchmark works. The last release is installed from this checkout's history, and measured in the same run.
"""

import argparse
import importlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from measures import month, release
from measures.harness import PLACES, Bench, Row, or_failure
from soaking.processes import Node

OVER_A_MONTH = ("cold", "queries", "console", "rounds")
MEASURES = ("delivery", "embedded", *OVER_A_MONTH, "parsing", "memory", "idle", "folders", "latency", "startup")
SERVER_MEMORY = "-Xms2g -Xmx2g"


def line(row: Row, is_full_size: bool) -> str:
    target = f"{row.bound} {row.target:,g}" if row.bound else ""
    if row.value is None:
        value, verdict = "", "FAILED" if row.has_failed else "NOT RUN"
    else:
        value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
        verdict = ("met" if row.is_met else "MISSED") if row.bound and is_full_size else ""
    return f"{row.name:<58} {value:>8} {row.unit:<14} {target:<16} {verdict:<7} {row.peer}".rstrip()


@contextmanager
def server(options: argparse.Namespace, folder: Path) -> Iterator[str]:
    if options.es:
        yield options.es.rstrip("/")
        return
    os.environ.setdefault("LOGPIPE_SERVER_JVM_OPTIONS", SERVER_MEMORY)
    with closing(Node(options.server, folder / "node")) as node:
        node.begin("start")
        node.finish()
        yield node.url


def last_release(options: argparse.Namespace, folder: Path) -> str | None:
    if options.no_release:
        return None
    command = options.release or release.install(folder / "release")
    if not command:
        print(f"This checkout lacks commit {release.COMMIT}, so nothing is compared with the last release.")
    return command


def rows(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="logpipe-benchmark-") as scratch:
        shared = Path(options.keep or scratch).absolute()
        shared.mkdir(exist_ok=True)
        shared.chmod(0o755)  # under root, the server runs as another user
        command = last_release(options, shared)
        with server(options, shared) as url:
            bench = Bench(Path(scratch), url, options.runs, options.scale, command, shared, options.stores)
            try:
                for name in options.only:
                    began = time.monotonic()
                    with tempfile.TemporaryDirectory(dir=scratch) as folder:
                        measure = importlib.import_module(f"measures.{name}").measure
                        yield from or_failure(name, measure(replace(bench, folder=Path(folder))))
                    print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
            finally:
                if not options.keep:
                    bench.delete_prefix(month.prefix_of(bench))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES, metavar="NAME", help="of %(choices)s")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of so many (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each input")
    parser.add_argument("--server", default="opensearch3", help="the kind of node to start (default: opensearch3)")
    parser.add_argument("--es", metavar="URL", help="a test server that is running, in place of that node")
    parser.add_argument("--stores", nargs="+", choices=PLACES, default=PLACES, help="for the measures over a month")
    parser.add_argument("--keep", metavar="DIR", help="keep the month's logs and stores there, for the next run")
    parser.add_argument("--release", metavar="COMMAND", help="the last release's logpipe, if it is installed already")
    parser.add_argument("--no-release", action="store_true", help="compare nothing with the last release")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    is_full_size, is_well = options.scale >= 1, True
    for row in rows(options):
        print(line(row, is_full_size), flush=True)
        is_well &= not row.has_failed and (row.is_met or not is_full_size)
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
