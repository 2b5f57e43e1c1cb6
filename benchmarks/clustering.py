"""Accuracy, speed and memory of hold clustering, beside Drain3. docs/clustering.md explains the figures."""

import argparse
import json
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean

from holds.generator import Generator, Sample, read_causes
from holds.scoring import Score, drain, score

from logpipe.causes.clustering import Clusterer, cluster_lines, settle
from logpipe.causes.rules import load_rules

SEED = 1
MESSAGES_PER_CAUSE = 20
DRAIN_MESSAGES = 50_000


def online(lines: list[str]) -> list[str]:
    clusterer = Clusterer(load_rules())
    return [clusterer.assign(line).cluster.id for line in lines]


def drained(lines: list[str], masked: bool) -> list[str]:
    miner = drain(masked)
    return [str(miner.add_log_message(line)["cluster_id"]) for line in lines]


METHODS: dict[str, Callable[[list[str]], list[str]]] = {
    "logpipe": lambda lines: cluster_lines(lines, load_rules()),
    "One agent, unsettled": online,
    "HTCondor rules off": lambda lines: cluster_lines(lines, load_rules(builtin=False)),
    "Drain3": lambda lines: drained(lines, masked=False),
    "Drain3, masks": lambda lines: drained(lines, masked=True),
}


def read_samples(path: Path) -> list[Sample]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [Sample(row["reason"], row["cause"], row.get("category", "")) for row in rows]


def labelled_sets(folder: Path | None) -> Iterator[tuple[str, list[Sample]]]:
    for name, causes in read_causes().items():
        yield f"Generated: {name}", list(Generator(SEED).holds(causes, MESSAGES_PER_CAUSE * len(causes)))
    if folder:
        yield "Labelled holds", read_samples(folder / "holds" / "holds.jsonl")
        for path in sorted((folder / "loghub").glob("*.jsonl")):
            yield f"Loghub {path.stem.removesuffix('_2k')}", read_samples(path)


def right_categories(samples: list[Sample]) -> str:
    if not samples[0].category:
        return ""
    rules = load_rules()
    patterns = [rules.pattern(sample.reason) for sample in samples]
    settled = settle(patterns)
    found = (settled[pattern.signature].category for pattern in patterns)
    return f"{mean(category == sample.category for category, sample in zip(found, samples, strict=True)):.3f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_accuracy(folder: Path | None) -> None:
    print("Grouping accuracy / pairwise F1\n")
    print_row("Set", "Causes", *METHODS, "Right category")
    print_row(*["---"] * (len(METHODS) + 3))
    loghub = []
    for name, samples in labelled_sets(folder):
        lines, causes = [sample.reason for sample in samples], [sample.cause for sample in samples]
        scores = [score(causes, method(lines)) for method in METHODS.values()]
        print_row(name, len(set(causes)), *scores, right_categories(samples))
        if name.startswith("Loghub"):
            loghub.append(scores)
    if loghub:
        means = (Score(*map(mean, zip(*column, strict=True))) for column in zip(*loghub, strict=True))
        print_row("Loghub mean", "", *means, "")


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def report_speed(count: int) -> None:
    causes = [cause for causes in read_causes().values() for cause in causes]
    distinct: dict[str, None] = {}
    for sample in Generator(SEED).holds(causes, 3 * count):
        distinct[sample.reason] = None
        if len(distinct) == count:
            break
    lines = list(distinct)
    print(
        f"\n{len(lines):,} messages of {len(causes)} causes, no two equal, {mean(map(len, lines)):.0f} characters long:"
    )
    for name, part in (("logpipe", lines), ("One agent, unsettled", lines), ("Drain3, masks", lines[:DRAIN_MESSAGES])):
        print(f"  {name}: {len(part) / cpu_seconds(METHODS[name], part):,.0f} a CPU second, over {len(part):,}")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kB


def report_unrelated(count: int) -> None:
    lines = list(Generator(SEED).unrelated(count))
    before = peak_megabytes()
    clusterer = Clusterer(load_rules())
    times = sorted(1000 * cpu_seconds(clusterer.assign, line) for line in lines)
    del clusterer
    print(f"{count:,} unrelated messages:")
    print(
        f"  One agent: {mean(times):.2f} ms each, 99.9% within {times[int(0.999 * count)]:.2f} ms,"
        f" slowest {times[-1]:.0f} ms, {peak_megabytes() - before:.0f} MB"
    )
    each = 1000 * cpu_seconds(METHODS["logpipe"], lines) / count
    print(f"  Settled: {each:.2f} ms each, {peak_megabytes() - before:.0f} MB\n", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", type=Path, help="a folder with holds/holds.jsonl and loghub/*.jsonl")
    parser.add_argument("--messages", type=int, default=1_000_000, help="for the speed run; 0 skips it")
    parser.add_argument("--unrelated", type=int, default=100_000, help="for the memory run; 0 skips it")
    options = parser.parse_args(arguments)
    if options.samples and not (options.samples / "holds" / "holds.jsonl").is_file():
        parser.error(f"{options.samples} has no holds/holds.jsonl")
    if options.unrelated > 0:
        report_unrelated(options.unrelated)  # first, while the process's peak memory is still low
    report_accuracy(options.samples)
    if options.messages > 0:
        report_speed(options.messages)


if __name__ == "__main__":
    main()
