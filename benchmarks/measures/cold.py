"""`holds` over a month on which `correlate` has never run. It runs once, since it takes long."""

from collections.abc import Iterator

from measures.harness import NO_RELEASE, Bench, Row, logpipe
from measures.month import Month
from measures.queries import check_holds


def measure(bench: Bench) -> Iterator[Row]:
    month = Month(bench)
    for place in bench.places:
        month.forget_rows(place)
    yield from month.fill()
    for place in bench.places:
        usage = logpipe("holds", "--json", *month.flags(place))
        check_holds(usage.output, month)
        yield Row(f"holds with no rows, {place}", usage.seconds, "s", peer=f"{usage.cpu_seconds:.1f} s of CPU")
        before = month.by_release(place, "holds", "--json")
        speed, about = (before.seconds / usage.seconds, f"{before.seconds:.1f} s") if before else (None, NO_RELEASE)
        yield Row("  speed against the last release", speed, "times", "at least", 1, about)
        yield Row("  peak memory", usage.peak_mib, "MiB", "under", 250)
