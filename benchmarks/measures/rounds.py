"""A round of `correlate` after five minutes of new logs, with a month of history and with a tenth of it.

A round is a whole run of the command, so it includes the start that `--every` makes only once.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from measures.harness import Bench, Row, Usage, logpipe
from measures.month import Month
from measures.queries import check_holds


def measure(bench: Bench) -> Iterator[Row]:
    months = whole, tenth = Month(bench), Month(bench, share=0.1)
    for month in months:
        yield from month.fill()
        for place in bench.places:
            yield from month.correlate(place)
    rounds: dict[tuple[Month, str], list[Usage]] = defaultdict(list)
    for month in months * bench.runs:
        month.grow()
        for place in bench.places:
            logpipe("ingest", *month.flags(place))
            rounds[month, place].append(logpipe("correlate", *month.flags(place)))
    for place in bench.places:
        check_holds(logpipe("holds", "--json", *whole.flags(place)).output, whole)
        long, short = (statistics.median(usage.seconds for usage in rounds[month, place]) for month in (whole, tenth))
        cpu = statistics.median(usage.cpu_seconds for usage in rounds[whole, place])
        yield Row(f"correlate after five minutes, {place}", long, "s", "under", 3, f"{cpu:.2f} s of CPU")
        yield Row("  against a tenth of the history", long / short, "times", "under", 1.5, f"{short:.2f} s")
