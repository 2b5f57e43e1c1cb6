"""A GridmanagerLog into the embedded store, end to end."""

from collections.abc import Iterator
from pathlib import Path

from generators import gridmanager

from measures.harness import Bench, Row, logpipe, require

LINES = 300_000


def measure(bench: Bench) -> Iterator[Row]:
    log, lines = bench.folder / "GridmanagerLog.pilot", bench.size(LINES)
    gridmanager.write(log, lines)
    seconds, cpu, _ = bench.medians(lambda: ingest(bench, log, lines, server=False))
    note = f"{cpu / lines * 1e6:.0f} µs of CPU each"
    yield Row("GridmanagerLog into the embedded store", lines / seconds, "events/s", "at least", 25_000, note)


def ingest(bench: Bench, log: Path, events: int, server: bool) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB of filling an empty store."""
    with bench.store(server) as flags:
        usage = logpipe("ingest", log, "--timezone", "UTC", *flags)
        require(int(logpipe("search", "--count", *flags).output), events, "events in the store")
    return usage[:3]
