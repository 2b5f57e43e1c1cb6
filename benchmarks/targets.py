"""Measures logpipe against its targets for speed and memory, and prints each figure beside its target and peer.

Exits 1 if a target is missed. Run it on an idle machine. With --scale below 1 it only shows that the benchmark works.
"""

import argparse
import importlib
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from measures.harness import Bench, BenchmarkError, Row
from soaking.processes import Node

MEASURES = ("delivery", "parsing", "embedded", "memory", "idle", "folders", "latency", "queries", "startup")
SERVER_MEMORY = "-Xms2g -Xmx2g"


def line(row: Row, is_full_size: bool) -> str:
    target = f"{row.bound} {row.target:,g}" if row.bound else ""
    verdict = ("met" if row.is_met else "MISSED") if row.bound and is_full_size else ""
    value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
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


def rows(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="logpipe-benchmark-") as scratch:
        Path(scratch).chmod(0o755)  # under root, the server runs as another user
        with server(options, Path(scratch)) as url:
            for name in options.only:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    bench = Bench(Path(folder), url, options.runs, options.scale)
                    yield from importlib.import_module(f"measures.{name}").measure(bench)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES, metavar="NAME", help="of %(choices)s")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of so many (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each input")
    parser.add_argument("--server", default="opensearch3", help="the kind of node to start (default: opensearch3)")
    parser.add_argument("--es", metavar="URL", help="a test server that is running, in place of that node")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    missed = False
    try:
        for row in rows(options):
            print(line(row, options.scale >= 1), flush=True)
            missed |= not row.is_met
    except BenchmarkError as error:
        sys.exit(str(error))
    sys.exit(missed and options.scale >= 1)


if __name__ == "__main__":
    main()
