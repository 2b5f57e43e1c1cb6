"""What every measure needs: a scratch folder, the search server, timed processes and medians."""

import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.error import HTTPError

from soaking.processes import ask

LOGPIPE = (sys.executable, "-m", "logpipe")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("LOGPIPE_", "PYTHON"))}
"""Without what would change how logpipe or Python behaves, such as unbuffered output."""
PLACES = ("embedded", "server")
NO_RELEASE = "the last release is not at hand"

_STOPWATCH = """
import os, sys, time
began = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as figures:
    print(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
"""
"""A small process of its own, since Linux starts a child's peak memory at that of its parent."""


class BenchmarkError(Exception):
    """A run failed or gave a wrong result, so its time means nothing."""


class Row(NamedTuple):
    """One line of the benchmark's output: a figure and its target."""

    name: str
    value: float | None
    """None if it could not be measured, and `peer` then says why."""
    unit: str
    bound: Literal["at least", "under"] | None = None
    """None for a figure that has no target."""
    target: float = 0
    peer: str = ""
    """What else was measured in the same run, in words."""
    has_failed: bool = False
    """A run failed or gave a wrong result."""

    @property
    def is_met(self) -> bool:
        return self.bound is None or self.value is None or (self.value >= self.target) == (self.bound == "at least")


class Usage(NamedTuple):
    """What one run of a command took, and what it printed."""

    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: bytes


@dataclass
class Bench:
    """What a measure is given to work with."""

    folder: Path
    """Scratch space of this measure alone."""
    url: str
    runs: int
    scale: float
    release: str | None = None
    """The `logpipe` command of the last release, if it is at hand."""
    shared: Path = Path()
    """For data that several measures use. With `--keep`, later runs find it there too."""
    places: Sequence[str] = PLACES
    """The stores that the measures over a month use."""
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    def medians(self, run: Callable[[], Sequence[float]], patience_seconds: float = math.inf) -> list[float]:
        """The median of each figure that `run` returns. It is not repeated once that much time has passed."""
        until, results = time.monotonic() + patience_seconds, [run()]
        while len(results) < self.runs and time.monotonic() < until:
            results.append(run())
        return [statistics.median(figures) for figures in zip(*results, strict=True)]

    @contextmanager
    def index_prefix(self) -> Iterator[str]:
        """A prefix that nothing uses. Its indices and templates are deleted afterwards."""
        prefix = f"bench{os.getpid()}x{next(self._numbers)}x"
        try:
            yield prefix
        finally:
            self.delete_prefix(prefix)

    def delete_prefix(self, prefix: str) -> None:
        for index in self.indices(prefix):
            self.request("DELETE", f"/{index}")
        for kind in ("index_template", "component_template"):
            for template in self.request("GET", f"/_{kind}")[f"{kind}s"]:
                if template["name"].startswith(prefix):
                    self.request("DELETE", f"/_{kind}/{template['name']}")

    def indices(self, prefix: str) -> list[str]:
        return [each["index"] for each in self.request("GET", f"/_cat/indices/{prefix}*?format=json")]

    @contextmanager
    def store(self, server: bool) -> Iterator[list[str]]:
        """The flags for a new data directory and an empty store, which are deleted afterwards."""
        with tempfile.TemporaryDirectory(dir=self.folder) as data:
            if not server:
                yield ["--data-dir", data]
                return
            with self.index_prefix() as prefix:
                yield ["--data-dir", data, "--es", self.url, "--index-prefix", prefix]

    def request(self, method: str, target: str, body: bytes | None = None) -> Any:
        return ask(self.url + target, method, body)


def or_failure(name: str, rows: Iterator[Row]) -> Iterator[Row]:
    """The rows, and then one for the error that ends them, if any does. One failure is not to waste a long run."""
    try:
        yield from rows
    except (BenchmarkError, HTTPError) as error:
        yield Row(name, None, "", peer=str(error), has_failed=True)


def timed(*command: str | Path, keep_output: bool = True) -> Usage:
    """Run a command to its end. The time and memory are those of the process and the children that it waited for."""
    with tempfile.NamedTemporaryFile() as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _STOPWATCH, figures.name, *command],
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=ENVIRONMENT,
        )
        if done.returncode:
            raise BenchmarkError(f"{command} exited with {done.returncode}: {done.stderr[-2000:].decode()}")
        return Usage(*map(float, figures.read().split()), done.stdout or b"")


def peak_mib(pid: int) -> float:
    """Of a process that is running."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def logpipe(*arguments: str | Path, keep_output: bool = True) -> Usage:
    return timed(*LOGPIPE, *arguments, keep_output=keep_output)


def cpu_seconds(pid: int) -> float:
    """Of a process that is running."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def require(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise BenchmarkError(f"{what}: found {found}, expected {expected}")
