"""A month of a pool's logs and the stores that hold it, which are made once for all the measures that use them."""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from hashlib import blake2b
from pathlib import Path

from generators import pool
from generators.gridmanager import CES

from measures.harness import Bench, BenchmarkError, Row, Usage, logpipe, require, timed

EVENTS = 5_000_000
PATIENCE_SECONDS = 12
"""An answer that takes this long has missed its target by far, and is not timed again."""

_STEPS = 48
"""How many times the logs can grow by five minutes."""
_RELEASE = "release"
"""The last release cannot read today's embedded store, so it fills one of its own."""

_timed_once = cache(timed)


def prefix_of(bench: Bench) -> str:
    """Starts the names of the indices of every `Month`."""
    return f"benchmonth{blake2b(bytes(bench.shared), digest_size=4).hexdigest()}x"


class Month:
    """The logs, and a data directory for each store. All its state is on disk, so a later run can go on with it."""

    def __init__(self, bench: Bench, share: float = 1) -> None:
        size = bench.size(round(EVENTS * share))
        self._bench = bench
        self._release = bench.release if share == 1 else None
        self._folder = bench.shared / f"month-{size}"
        self._prefix = f"{prefix_of(bench)}{size}"
        self._config = self._folder / "logpipe.toml"
        self._steps = [self._folder / f"step{number}" for number in range(_STEPS)]
        if not self._config.exists():
            shutil.rmtree(self._folder, ignore_errors=True)
            truth = pool.write(self._folder / "logs", size, later=self._steps)
            (self._folder / "truth.json").write_text(json.dumps(truth))
            write_config(self._folder)
        self._events, self._holds, incidents = json.loads((self._folder / "truth.json").read_text())
        self.incidents = [pool.Incident(*each) for each in incidents]

    @property
    def events(self) -> int:
        return int(sum(self._events[: 1 + self._steps_taken()]))

    @property
    def holds(self) -> int:
        return int(sum(self._holds[: 1 + self._steps_taken()]))

    def flags(self, place: str) -> list[str]:
        server = ["--es", self._bench.url, "--index-prefix", self._prefix] if place == "server" else []
        return ["--config", str(self._config), "--data-dir", str(self._folder / place), *server]

    def fill(self) -> Iterator[Row]:
        """Bring each store up to date with the logs. A first filling gives a row."""
        for place in self._bench.places:
            is_first = not (self._folder / place).exists()
            with ThreadPoolExecutor(1) as beside:
                release = self._release if place == "embedded" else None
                filling = release and beside.submit(timed, release, "ingest", *self.flags(_RELEASE))
                usage = logpipe("ingest", *self.flags(place))
            if filling:
                filling.result()
            require(int(logpipe("search", "--count", *self.flags(place)).output), self.events, "stored events")
            if is_first:
                about = f"{usage.seconds:.0f} s; {self.holds:,} holds"
                yield Row(
                    f"Peak memory of ingest, {self.events:,} events, {place}",
                    usage.peak_mib,
                    "MiB",
                    "under",
                    150,
                    about,
                )

    def grow(self) -> None:
        """Append the next five minutes to the logs."""
        if (taken := self._steps_taken()) == _STEPS:
            raise BenchmarkError(f"the logs cannot grow any more; delete {self._folder} and its indices")
        step = self._steps[taken]
        step.mkdir(exist_ok=True)
        for part in step.glob("*/*"):
            with (self._folder / "logs" / part.relative_to(step)).open("ab") as log:
                log.write(part.read_bytes())
        (step / "taken").touch()

    def correlate(self, place: str) -> Iterator[Row]:
        """Bring the rows up to date. The first time gives a row."""
        is_first = not self._with_no_rows(place).exists()
        if is_first:
            self._note_no_rows(place)
        usage = logpipe("correlate", *self.flags(place))
        if is_first:
            about = f"{usage.cpu_seconds:.1f} s of CPU, {usage.peak_mib:.0f} MiB"
            yield Row(f"The first correlate, {self.events:,} events, {place}", usage.seconds, "s", peer=about)

    def forget_rows(self, place: str) -> None:
        """Put the store back as it was before its first `correlate`. It needs a `fill` afterwards."""
        if not (earlier := self._with_no_rows(place)).exists():
            return
        if place == "server":
            for index in set(self._bench.indices(f"{self._prefix}-logpipe.")) - set(earlier.read_text().split()):
                self._bench.request("DELETE", f"/{index}")
            earlier.unlink()
        else:
            shutil.rmtree(self._folder / place)
            earlier.rename(self._folder / place)

    def by_release(self, place: str, *arguments: str) -> Usage | None:
        """One run of the last release, which serves every measure. On the server it reads the same indices."""
        flags = self.flags(place if place == "server" else _RELEASE)
        return _timed_once(self._release, *arguments, *flags) if self._release else None

    def _steps_taken(self) -> int:
        return sum((step / "taken").exists() for step in self._steps)

    def _with_no_rows(self, place: str) -> Path:
        return self._folder / f"{place}-with-no-rows"

    def _note_no_rows(self, place: str) -> None:
        if place == "server":
            self._with_no_rows(place).write_text("\n".join(self._bench.indices(f"{self._prefix}-")))
        else:
            shutil.copytree(self._folder / place, self._with_no_rows(place))


def write_config(folder: Path) -> None:
    """Each host's logs are an input with that host's name, and each CE has a site, as the manual advises."""
    inputs = (
        f'[[input]]\npaths = [{json.dumps(str(folder / "logs" / host))}]\nhost = "{host}"\ntimezone = "UTC"\n'
        for host in pool.HOSTS
    )
    sites = (f'"{ce}" = "{ce.split(".")[1].upper()}"\n' for ce in CES)
    (folder / "logpipe.toml").write_text("".join((*inputs, "[sites]\n", *sites)))
