"""`ingest` of a huge folder of one-job logs into the embedded store, and what two workers gain."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from generators import gridmanager, joblogs

from measures.harness import Bench, Row, Usage, logpipe, require

FILES = 500_000
LINEAR = 1.3
"""How much more a file may cost in the large folder than in one of a tenth of its size."""
GENERATIONS = 8
LINES_A_GENERATION = 50_000


def measure(bench: Bench) -> Iterator[Row]:
    yield generations(bench)
    few = bench.size(FILES // 10)
    many, small, large = 10 * few, bench.folder / "small", bench.folder / "large"
    joblogs.write(small, few)
    small_seconds, _, small_peak = bench.medians(lambda: anew(bench, small, few * joblogs.EVENTS_A_LOG)[:3])
    yield speed_up(bench, f"{few:,} one-job logs", small, few * joblogs.EVENTS_A_LOG, small_seconds)
    shutil.rmtree(small)
    joblogs.write(large, many)
    with bench.store(server=False) as flags:
        first = ingest(large, flags, many * joblogs.EVENTS_A_LOG)  # only once, since it takes minutes
        again_seconds, _, again_peak = bench.medians(lambda: ingest(large, flags, 0)[:3])
        require(int(logpipe("search", "--count", *flags).output), many * joblogs.EVENTS_A_LOG, "events in the store")
    name, peak = f"{many:,} one-job logs", max(first.peak_mib, again_peak)
    times = f"{first.seconds:.0f} s and {small_seconds:.1f} s"
    yield Row(
        f"{name}: time a file, against {few:,}", first.seconds / small_seconds / 10, "times", "under", LINEAR, times
    )
    yield Row(f"{name}: a second ingest", again_seconds, "s", "under", 30)
    yield Row(f"{name}: peak memory", peak, "MiB", "under", 150)
    yield Row(f"{name}: memory, against {few:,}", peak / small_peak, "times", "under", 1.3, f"{small_peak:.0f} MiB")


def generations(bench: Bench) -> Row:
    folder, lines = bench.folder / "generations", bench.size(LINES_A_GENERATION)
    folder.mkdir()
    for number in range(1, GENERATIONS + 1):
        gridmanager.write(folder / f"GridmanagerLog.pilot.{number}", lines, seed=number)
    events = GENERATIONS * lines
    [alone] = bench.medians(lambda: [anew(bench, folder, events).seconds])
    return speed_up(bench, f"{GENERATIONS} GridmanagerLogs", folder, events, alone)


def speed_up(bench: Bench, name: str, folder: Path, events: int, alone: float) -> Row:
    [seconds] = bench.medians(lambda: [anew(bench, folder, events, "--workers", "2").seconds])
    rates = f"{events / seconds:,.0f} events/s against {events / alone:,.0f}"
    return Row(f"{name}: speed-up of --workers 2", alone / seconds, "times", peer=rates)


def anew(bench: Bench, folder: Path, events: int, *options: str) -> Usage:
    with bench.store(server=False) as flags:
        return ingest(folder, [*flags, *options], events)


def ingest(folder: Path, flags: list[str], new_events: int) -> Usage:
    usage = logpipe("ingest", folder, "--timezone", "UTC", "--json", *flags)
    counts = json.loads(usage.output)["events"]
    require(
        (counts["read"], counts["stored"], counts["unparsed"]), (new_events, new_events, 0), "read, stored, unparsed"
    )
    return usage
