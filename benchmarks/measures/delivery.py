"""A GridmanagerLog into the search server, end to end, beside ready-made bulk requests and rsyslog.

All three write to a new index with logpipe's templates, over as many connections, and are timed until all is
searchable. They take turns, after the server has been warmed up. The last release runs once, with its own templates.
"""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from generators import gridmanager

from measures import rsyslog
from measures.harness import LOGPIPE, Bench, Row, logpipe, require, timed

LINES = 300_000
CONNECTIONS = 4
REQUEST_DOCUMENTS = 3000
INDEX = "{prefix}-htcondor.gridmanager-2026.03"


def measure(bench: Bench) -> Iterator[Row]:
    log, lines = bench.folder / "GridmanagerLog.pilot", bench.size(LINES)
    gridmanager.write(log, lines)
    requests = _bulk_requests(logpipe("parse", log, "--timezone", "UTC").output.splitlines())

    def one_round() -> list[float]:
        peer = _rsyslog(bench, log, lines) if rsyslog.PROGRAM else (0, 0, 0)
        return [_ready_made(bench, requests, lines), *_ingest(bench, LOGPIPE, log, lines), *peer]

    def about(seconds: float, cpu: float, memory: float) -> str:
        return f"{lines / seconds:,.0f}/s, {cpu / lines * 1e6:.0f} µs of CPU each, {memory:.0f} MiB"

    _ready_made(bench, requests, lines)
    ready, seconds, cpu, memory, *peer = bench.medians(one_round)
    yield Row("GridmanagerLog into the server", lines / seconds, "events/s", peer=about(seconds, cpu, memory))
    yield Row(
        "  against ready-made bulk requests", ready / seconds, "times", "at least", 0.8, f"{lines / ready:,.0f}/s"
    )
    if rsyslog.PROGRAM:
        yield Row("  against rsyslog", peer[0] / seconds, "times", peer=about(*peer))
    else:
        yield Row("  against rsyslog", None, "times", peer="install rsyslog-elasticsearch")
    if bench.release:
        before = _ingest(bench, [bench.release], log, lines)
        yield Row("  against the last release", before[0] / seconds, "times", peer=about(*before))
    yield Row("  peak memory", memory, "MiB", "under", 150)
    yield _without_evaluate(bench, log, lines, seconds)


def _without_evaluate(bench: Bench, log: Path, lines: int, seconds: float) -> Row:
    config = bench.folder / "logpipe.toml"
    config.write_text(f'[[input]]\npaths = [{json.dumps(str(log))}]\ntimezone = "UTC"\ndrop_actions = ["evaluate"]\n')
    kept = lines - log.read_text().count("doEvaluateState")
    with _new_index(bench, kept, "logpipe") as (_, flags):
        usage = logpipe("ingest", "--config", config, *flags)
    about = f"{kept / lines:.0%} of the lines are stored"
    return Row("  speed with drop_actions = evaluate", seconds / usage.seconds, "times", peer=about)


def _bulk_requests(documents: list[bytes]) -> list[bytes]:
    items = [b'{"create":{"_id":"%b"}}\n%b\n' % (json.loads(each)["event.id"].encode(), each) for each in documents]
    return [b"".join(items[start : start + REQUEST_DOCUMENTS]) for start in range(0, len(items), REQUEST_DOCUMENTS)]


@contextmanager
def _new_index(
    bench: Bench, lines: int, sender: str, command: Sequence[str] = LOGPIPE
) -> Iterator[tuple[str, list[str]]]:
    """The index's name and logpipe's flags for it. Afterwards it must hold every line."""
    with bench.store(server=True) as flags:
        timed(*command, "setup", *flags)
        index = INDEX.format(prefix=flags[-1])
        yield index, flags
        require(bench.request("GET", f"/{index}/_count")["count"], lines, f"documents from {sender}")


def _ready_made(bench: Bench, requests: list[bytes], lines: int) -> float:
    with _new_index(bench, lines, "bulk requests") as (index, _), ThreadPoolExecutor(CONNECTIONS) as pool:
        began = time.monotonic()
        list(pool.map(lambda body: bench.request("POST", f"/{index}/_bulk?filter_path=errors", body), requests))
        bench.request("POST", f"/{index}/_refresh")
        return time.monotonic() - began


def _ingest(bench: Bench, command: Sequence[str], log: Path, lines: int) -> tuple[float, float, float]:
    with _new_index(bench, lines, "logpipe", command) as (_, flags):
        return timed(*command, "ingest", log, "--timezone", "UTC", *flags)[:3]


def _rsyslog(bench: Bench, log: Path, lines: int) -> tuple[float, float, float]:
    with _new_index(bench, lines, "rsyslog") as (index, _):
        figures = rsyslog.ship(bench, log, lines, index, CONNECTIONS)
        parsed = bench.request("GET", f"/{index}/_count?q=event.action:*")["count"]
        require(parsed, lines, "lines that rsyslog parsed")
        return figures
