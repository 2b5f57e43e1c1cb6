"""Each view of `logpipe serve` over the whole month, after `correlate`, from the request to the page's last byte."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from generators.pool import HOSTS
from soaking.processes import DIRECT, ask

from measures.harness import ENVIRONMENT, LOGPIPE, Bench, BenchmarkError, Row, or_failure
from measures.month import PATIENCE_SECONDS, Month


def measure(bench: Bench) -> Iterator[Row]:
    month = Month(bench)
    yield from month.fill()
    for place in bench.places:
        yield from month.correlate(place)
        with _serving(month.flags(place)) as url:
            incident = ask(f"{url}/api/outages")["incidents"][0]
            for view, text in _views(incident["id"], incident["subject"]).items():
                name = f"serve: {view.partition('?id=')[0]}, {place}"
                yield from or_failure(
                    name, _rows(bench, name, f"{url}{view}{'&' if '?' in view else '?'}since=all", text)
                )


def _rows(bench: Bench, name: str, url: str, text: str) -> Iterator[Row]:
    [seconds] = bench.medians(partial(_load, url, text), PATIENCE_SECONDS)
    yield Row(name, seconds, "s", "under", 2)


def _views(incident: str, ce: str) -> dict[str, str]:
    """Each view, with a text that it must show."""
    return {
        "/": ce,
        "/incidents": ce,
        f"/incident?id={incident}": ce,
        "/holds": "Error connecting to schedd",
        "/jobs?by=ce": ce,
        "/jobs?by=node": "wn",
        f"/job?id=100001.0&host={HOSTS[0]}": "100001.0",
        "/queues": HOSTS[0],
        "/accounting": "APEL",
        "/search?q=gmState": "doEvaluateState",
        "/sources": HOSTS[0],
    }


@contextmanager
def _serving(flags: list[str]) -> Iterator[str]:
    command = [*LOGPIPE, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            urls = [word for word in server.stdout.readline().split() if word.startswith("http://")]
            if not urls:
                raise BenchmarkError("logpipe serve did not start")
            yield urls[0].rstrip("/")
        finally:
            server.terminate()


def _load(url: str, text: str) -> list[float]:
    began = time.monotonic()
    with DIRECT.open(url) as reply:
        page = reply.read().decode()
    seconds = time.monotonic() - began
    if text not in page:
        raise BenchmarkError(f"{url} does not show {text}")
    return [seconds]
