"""`run` beside 10,000 files that it has read and that nobody writes to."""

import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from generators import joblogs

from measures.harness import ENVIRONMENT, LOGPIPE, Bench, BenchmarkError, Row, cpu_seconds, logpipe, peak_mib, require

FILES = 10_000
LIMITS = (4096, 128)
"""Of open files. Under the first, the agent keeps hundreds open, and polls them."""
WINDOW_SECONDS = 30
"""Long enough for several scans."""
PATIENCE_SECONDS = 600


def measure(bench: Bench) -> Iterator[Row]:
    folder, files = bench.folder / "jobs", bench.size(FILES)
    joblogs.write(folder, files)
    for limit in LIMITS:
        with bench.store(server=False) as flags, running(folder, flags, limit) as agent:
            most_open = wait_until_stored(agent, flags, files * joblogs.EVENTS_A_LOG)
            window = WINDOW_SECONDS * min(bench.scale, 1)
            share = statistics.median(cpu_share(agent.pid, window) for _ in range(bench.runs))
            peak = peak_mib(agent.pid)
        name = f"run, {files:,} idle files, ulimit -n {limit}"
        yield Row(f"{name}: CPU", 100 * share, "% of a core", "under", 2)
        yield Row(f"{name}: memory", peak, "MiB", "under", 120, "the peak, with their first reading")
        yield Row(f"{name}: open files", most_open, "files", "under", limit)


@contextmanager
def running(folder: Path, flags: list[str], limit: int) -> Iterator[subprocess.Popen[bytes]]:
    """An agent that must stop cleanly and warn of nothing, such as a file that it could not open."""
    log = folder.with_name("agent.log")
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [*LOGPIPE, "run", folder, "--timezone", "UTC", *flags],
            stderr=errors,
            env=ENVIRONMENT,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
        ) as agent,
    ):
        try:
            yield agent
        finally:
            agent.terminate()
    require(agent.returncode, 0, "the agent's exit status")
    require([line for line in log.read_text().splitlines() if "warning:" in line or "error:" in line], [], "its log")


def wait_until_stored(agent: subprocess.Popen[bytes], flags: list[str], events: int) -> int:
    """Return the most files that the agent was seen to have open meanwhile."""
    deadline, most_open, stored = time.monotonic() + PATIENCE_SECONDS, 0, 0
    store = Path(flags[1], "logpipe.store.db")
    while stored < events:
        for _ in range(30):
            if agent.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"the agent stored {stored} of {events} events; its status is {agent.returncode}")
            most_open = max(most_open, len(list(Path(f"/proc/{agent.pid}/fd").iterdir())))
            time.sleep(0.1)
        stored = int(logpipe("search", "--count", *flags).output) if store.exists() else 0
    require(stored, events, "events in the store")
    return most_open


def cpu_share(pid: int, seconds: float) -> float:
    before, began = cpu_seconds(pid), time.monotonic()
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / (time.monotonic() - began)
