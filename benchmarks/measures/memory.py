"""Peak memory of `ingest`, for one GridmanagerLog and for one that is ten times as long."""

from collections.abc import Iterator
from functools import partial

from generators import gridmanager

from measures.embedded import ingest
from measures.harness import Bench, Row

LINES = 100_000


def measure(bench: Bench) -> Iterator[Row]:
    short = bench.size(LINES)
    logs = {lines: bench.folder / f"GridmanagerLog.user{lines}" for lines in (short, 10 * short)}
    for lines, log in logs.items():
        gridmanager.write(log, lines)
    for store, server in (("embedded", False), ("server", True)):
        small, large = (bench.medians(partial(ingest, bench, log, lines, server))[2] for lines, log in logs.items())
        yield Row(f"Peak memory of ingest, {10 * short:,} lines, {store}", large, "MiB", "under", 150)
        yield Row("  against a tenth of the lines", large / small, "times", "under", 1.3, f"{small:.0f} MiB")
