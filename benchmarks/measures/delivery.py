"""A GridmanagerLog into the search server, end to end, beside ready-made bulk requests and rsyslog.

All three write to a new index with logpipe's templates, over as many connections, and are timed until all is
searchable. They take turns, after one round that warms the server up.
"""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from generators import gridmanager

from measures import rsyslog
from measures.harness import Bench, Row, logpipe, require

LINES = 300_000
CONNECTIONS = 4
REQUEST_DOCUMENTS = 3000
INDEX = "{prefix}-htcondor.gridmanager-2026.03"


def measure(bench: Bench) -> Iterator[Row]:
    log, lines = bench.folder / "GridmanagerLog.pilot", bench.size(LINES)
    gridmanager.write(log, lines)
    requests = _bulk_requests(logpipe("parse", log, "--timezone", "UTC").output.splitlines())

    def one_round() -> list[float]:
        peer = _rsyslog(bench, log, lines) if rsyslog.PROGRAM else (0, 0)
        return [_ready_made(bench, requests, lines), *_ingest(bench, log, lines), *peer]

    one_round()
    ready, ours, cpu, memory, peer, peer_memory = bench.medians(one_round)
    yield Row(
        "GridmanagerLog into the server", lines / ours, "events/s", peer=f"{cpu / lines * 1e6:.0f} µs of CPU each"
    )
    yield Row("  against ready-made bulk requests", ready / ours, "times", "at least", 0.7, f"{lines / ready:,.0f}/s")
    if rsyslog.PROGRAM:
        yield Row("  against rsyslog", peer / ours, "times", "at least", 1.3, f"{lines / peer:,.0f}/s")
    else:
        yield Row("  against rsyslog", 0, "times", "at least", 1.3, "not run: install rsyslog-elasticsearch")
    yield Row("  peak memory", memory, "MiB", "under", 150, f"rsyslog {peer_memory:.0f} MiB" if peer else "")


def _bulk_requests(documents: list[bytes]) -> list[bytes]:
    items = [b'{"create":{"_id":"%b"}}\n%b\n' % (json.loads(each)["event.id"].encode(), each) for each in documents]
    return [b"".join(items[start : start + REQUEST_DOCUMENTS]) for start in range(0, len(items), REQUEST_DOCUMENTS)]


@contextmanager
def _new_index(bench: Bench, lines: int, sender: str) -> Iterator[tuple[str, list[str]]]:
    """The index's name and logpipe's flags for it. Afterwards it must hold every line."""
    with bench.store(server=True) as flags:
        logpipe("setup", *flags)
        index = INDEX.format(prefix=flags[-1])
        yield index, flags
        require(bench.request("GET", f"/{index}/_count")["count"], lines, f"documents from {sender}")


def _ready_made(bench: Bench, requests: list[bytes], lines: int) -> float:
    with _new_index(bench, lines, "bulk requests") as (index, _), ThreadPoolExecutor(CONNECTIONS) as pool:
        began = time.monotonic()
        list(pool.map(lambda body: bench.request("POST", f"/{index}/_bulk?filter_path=errors", body), requests))
        bench.request("POST", f"/{index}/_refresh")
        return time.monotonic() - began


def _ingest(bench: Bench, log: Path, lines: int) -> tuple[float, float, float]:
    with _new_index(bench, lines, "logpipe") as (_, flags):
        return logpipe("ingest", log, "--timezone", "UTC", *flags)[:3]


def _rsyslog(bench: Bench, log: Path, lines: int) -> tuple[float, float]:
    with _new_index(bench, lines, "rsyslog") as (index, _):
        figures = rsyslog.ship(bench, log, lines, index, CONNECTIONS)
        parsed = bench.request("GET", f"/{index}/_count?q=event.action:*")["count"]
        require(parsed, lines, "lines that rsyslog parsed")
        return figures
