"""From appending a line to a GridmanagerLog until a search finds it, while `logpipe run` follows 2,000 lines a second.

Lines are stored in order, so each count of the store tells which of them can be found. The wait for the next count,
and the count itself, are part of the figure.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from generators import gridmanager

from logpipe.config.tables import ServerConfig
from logpipe.stores.elastic.store import ElasticStore
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.stores.query import AllOf, Query
from measures.delivery import INDEX
from measures.harness import ENVIRONMENT, LOGPIPE, Bench, BenchmarkError, Row, logpipe

LINES = 40_000
LINES_A_SECOND = 2000

_BURST = 20
_COUNT_EVERY_SECONDS = 0.05
_GIVE_UP_SECONDS = 120
_EVERYTHING = Query(("htcondor.gridmanager",), AllOf())


def measure(bench: Bench) -> Iterator[Row]:
    for store, server in (("embedded", False), ("server", True)):
        slow, usual = bench.medians(partial(_follow, bench, server))
        yield Row(f"Append to searchable, 99th percentile, {store}", slow, "s", "under", 2, f"median {usual:.2f} s")


def _follow(bench: Bench, server: bool) -> tuple[float, float]:
    with bench.store(server) as flags, tempfile.TemporaryDirectory(dir=bench.folder) as logs:
        logpipe("setup", *flags)
        if server:  # which refuses to search while it creates an index
            bench.request("PUT", "/" + INDEX.format(prefix=flags[-1]))
        store = (
            ElasticStore(ServerConfig(url=bench.url), flags[-1])
            if server
            else EmbeddedStore(Path(flags[1], "logpipe.store.db"))
        )
        command = [*LOGPIPE, "run", logs, "--timezone", "UTC", *flags]
        with closing(store), subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as agent:
            try:
                delays = _delays(
                    Path(logs, "GridmanagerLog.pilot"), bench.size(LINES), lambda: store.count(_EVERYTHING)
                )
            finally:
                agent.terminate()
    return statistics.quantiles(delays, n=100)[-1], statistics.median(delays)


def _delays(log: Path, lines: int, count: Callable[[], int]) -> list[float]:
    _append(log, 1)
    _times_found(1, count)  # the agent is up
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(_append, log, lines)
        found = _times_found(1 + lines, count)[1:]
    return [end - start for start, end in zip(written.result(), found, strict=True)]


def _append(log: Path, lines: int) -> list[float]:
    """Return when each line was written."""
    messages = islice(gridmanager.messages(seed=1), lines)
    times: list[float] = []
    began = time.monotonic()
    with log.open("ab", buffering=0) as file:
        while burst := list(islice(messages, _BURST)):
            time.sleep(max(began + len(times) / LINES_A_SECOND - time.monotonic(), 0))
            times += [time.monotonic()] * len(burst)
            start = gridmanager.line_start(gridmanager.START + len(times) // LINES_A_SECOND)
            file.write("".join(f"{start}{message}\n" for message in burst).encode())
    return times


def _times_found(lines: int, count: Callable[[], int]) -> list[float]:
    times: list[float] = []
    deadline = time.monotonic() + lines / LINES_A_SECOND + _GIVE_UP_SECONDS
    while len(times) < lines:
        if time.monotonic() > deadline:
            raise BenchmarkError(f"only {len(times)} of {lines} lines were found")
        time.sleep(_COUNT_EVERY_SECONDS)
        fresh = count() - len(times)
        times += [time.monotonic()] * fresh
    return times
