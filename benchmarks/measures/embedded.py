"""GridmanagerLogs into the embedded store, end to end, beside the last release."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from generators import gridmanager

from measures.harness import LOGPIPE, NO_RELEASE, Bench, Row, require, timed

LINES = 300_000
_LOGS = 4
_TARGETS = {1: 0.9, 2: 1.25}
"""For each number of workers, the speed as a multiple of the last release's with as many."""


def measure(bench: Bench) -> Iterator[Row]:
    logs, each_has = bench.folder / "logs", bench.size(LINES // _LOGS)
    logs.mkdir()
    for number in range(_LOGS):
        gridmanager.write(logs / f"GridmanagerLog.user{number}", each_has, seed=number)
    events = each_has * _LOGS
    run = partial(ingest, bench, logs, events, server=False)
    for workers, target in _TARGETS.items():
        name = "GridmanagerLogs into the embedded store" + (f", --workers {workers}" if workers > 1 else "")
        seconds, cpu, _, size = bench.medians(partial(run, workers=workers))
        yield Row(name, events / seconds, "events/s", peer=f"{cpu / events * 1e6:.0f} µs of CPU each")
        gain, before = None, NO_RELEASE
        if bench.release:
            old_seconds, old_cpu, _, old_size = bench.medians(partial(run, workers=workers, program=[bench.release]))
            gain = old_seconds / seconds
            before = f"{events / old_seconds:,.0f}/s, {old_cpu / events * 1e6:.0f} µs, {old_size / events:.0f} bytes"
        yield Row("  against the last release", gain, "times", "at least", target, before)
        yield Row("  its data directory, for each event", size / events, "bytes", "under", 300)


def ingest(
    bench: Bench, log: Path, events: int, server: bool, workers: int = 1, program: Sequence[str] = LOGPIPE
) -> tuple[float, float, float, int]:
    """Seconds, CPU seconds and peak MiB of filling an empty store, and the bytes of the data directory afterwards."""
    with bench.store(server) as flags:
        usage = timed(*program, "ingest", log, "--timezone", "UTC", "--workers", str(workers), *flags)
        size = sum(path.stat().st_size for path in Path(flags[1]).iterdir())
        require(int(timed(*program, "search", "--count", *flags).output), events, "events in the store")
    return *usage[:3], size
