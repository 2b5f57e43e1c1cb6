"""`logpipe parse`, per CPU-second of the whole process, from its start to the JSON lines in a file.

APEL's parsers are the peers if APEL_CHECKOUT names a checkout of https://github.com/apel/apel.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from generators import ads, batch, blah, gridmanager, lsf, slurm, userlog, yarn

from measures.harness import LOGPIPE, Bench, Row, require, timed

_PEERS = Path(__file__).parent.parent / "peers"
_BARE_LOOP = (sys.executable, _PEERS / "bare_loop.py")
_APEL_PARSER = (sys.executable, _PEERS / "apel_parser.py")

Peer = Callable[[Bench, Path, int], str]
"""Reads the same file, and says how fast."""


class Case(NamedTuple):
    name: str
    write: Callable[[Path, int], None]
    count: int
    unit: str
    dataset: str
    target: int = 0
    peer: Peer | None = None


def _bare_loop(bench: Bench, path: Path, count: int) -> str:
    (rate,) = bench.medians(lambda: [count / _cpu_seconds(_BARE_LOOP, path, count, '"id":')])
    return f"a bare loop of regex, id and orjson: {rate:,.0f}"


def _apel(parser: str, bench: Bench, path: Path, count: int) -> str:
    checkout = os.environ.get("APEL_CHECKOUT")
    if not checkout:
        return "APEL's parser: not run, since APEL_CHECKOUT is not set"

    lines = max(count // 4, 1)  # it starts quickly, and the whole file would take minutes

    def run() -> list[float]:
        usage = timed(*_APEL_PARSER, checkout, parser, path, str(lines))
        require(int(usage.output), lines, f"records from APEL's {parser}")
        return [lines / usage.cpu_seconds]

    return f"APEL's parser, with no ids or output: {bench.medians(run)[0]:,.0f}"


def _batch(system: str, count: int) -> Case:
    write = partial(batch.write, system=system)
    return Case(f"APEL batch, {system}", write, count, "lines", "apel.batch", 60_000, partial(_apel, f"{system}Parser"))


def _lsf(form: str, dataset: str = "lsf.job", peer: Peer | None = None) -> Case:
    return Case(f"LSF {form}", partial(lsf.write, form=form), 20_000, "jobs", dataset, 5000, peer)


CASES = (
    Case("GridmanagerLog", gridmanager.write, 300_000, "lines", "htcondor.gridmanager", 60_000, _bare_loop),
    Case("APEL blah", blah.write, 300_000, "lines", "apel.blah", 50_000, partial(_apel, "BlahParser")),
    _batch("HTCondor", 300_000),
    _batch("Slurm", 150_000),
    _batch("PBS", 120_000),
    _batch("SGE", 150_000),
    Case("YARN state dumps", yarn.write, 80_000, "queues", "yarn.queue", 15_000),
    _lsf("report"),
    _lsf("bjobs"),
    _lsf("bhist"),
    _lsf("bacct"),
    _lsf("lsb.acct", "lsf.acct", partial(_apel, "LSFParser")),
    Case("job event log", userlog.write, 30_000, "events", "htcondor.userlog"),
    Case("job ads", ads.write, 6000, "ads", "htcondor.classad"),
    Case("sacct", partial(slurm.write, command="sacct"), 20_000, "rows", "slurm.acct"),
    Case("squeue", partial(slurm.write, command="squeue"), 20_000, "rows", "slurm.queue"),
)


def measure(bench: Bench) -> Iterator[Row]:
    return (_row(bench, case) for case in CASES)


def _row(bench: Bench, case: Case) -> Row:
    path, count = bench.folder / "input", bench.size(case.count)
    case.write(path, count)
    command, sign = (*LOGPIPE, "parse", "--timezone", "UTC"), f'"event.dataset":"{case.dataset}"'
    (rate,) = bench.medians(lambda: [count / _cpu_seconds(command, path, count, sign)])
    peers = [case.peer(bench, path, count)] if case.peer else []
    if bench.release:
        before = count / _cpu_seconds((bench.release, *command[len(LOGPIPE) :]), path, count, sign)
        peers.insert(0, f"the last release: {before:,.0f}")
    peer = "; ".join(peers)
    return Row(
        f"parse: {case.name}", rate, f"{case.unit}/CPU-s", "at least" if case.target else None, case.target, peer
    )


def _cpu_seconds(command: Sequence[str | Path], path: Path, count: int, sign: str) -> float:
    """Of a command that must print `count` lines for the file, each of which holds `sign`."""
    # Through a file, since the output is hundreds of MiB.
    output, wanted = path.with_name("events"), sign.encode()
    usage = timed("sh", "-c", 'exec "$@" >"$0"', output, *command, path)
    with output.open("rb") as lines:
        found = Counter(wanted in line for line in lines)
    output.unlink()
    require(found[True], count, f"lines with {sign}")
    require(found[False], 0, f"lines without {sign}")
    return usage.cpu_seconds
