"""How long the command takes to start, in wall time."""

import sys
from collections.abc import Iterator

from generators import gridmanager

from measures.harness import Bench, Row, logpipe, timed


def measure(bench: Bench) -> Iterator[Row]:
    path = bench.folder / "GridmanagerLog"
    gridmanager.write(path, 1)
    logpipe("parse", path)  # a first start compiles the modules
    commands = (("--help",), ("parse", path))
    python, helping, parsing = bench.medians(
        lambda: [timed(sys.executable, "-c", "").seconds, *(logpipe(*command).seconds for command in commands)]
    )
    yield Row("logpipe --help", helping, "s", "under", 0.3, f"Python alone: {python:.3f}")
    yield Row("logpipe parse of one line", parsing, "s")
