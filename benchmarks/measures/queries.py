"""`search`, `holds` and `outages` over a month of a pool's logs, on each store, from the command's start to its end."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from generators import pool
from generators.gridmanager import CES

from measures.harness import Bench, Row, logpipe, require

EVENTS = 5_000_000

_NEWEST = 50
_EDGE_SECONDS = 3600
"""An incident shows from its first failure to its last, and chance failures next to it may be taken for its own."""


class _Question(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    target_seconds: float
    check: Callable[[bytes, pool.Truth], None]


def measure(bench: Bench) -> Iterator[Row]:
    truth = pool.write(bench.folder / "logs", bench.size(EVENTS))
    config = write_config(bench.folder)
    for place, server in (("embedded", False), ("server", True)):
        with bench.store(server) as store:
            flags = [*store, "--config", str(config)]
            logpipe("ingest", *flags)
            require(int(logpipe("search", "--count", *flags).output), truth.events, "stored events")
            for question in _QUESTIONS:
                seconds, peak_mib = bench.medians(partial(_ask, question, flags, truth))
                about = f"{peak_mib:.0f} MiB; {truth.events:,} events, {truth.holds:,} holds"
                yield Row(f"{question.name}, {place}", seconds, "s", "under", question.target_seconds, about)
            for command in ("holds", "outages"):
                [seconds] = bench.medians(partial(_ask_of_a_day, command, flags))
                yield Row(f"{command} of one day, {place}", seconds, "s")


def write_config(folder: Path) -> Path:
    """Each host's logs are an input with that host's name, and each CE has a site, as the manual advises."""
    inputs = (
        f'[[input]]\npaths = [{json.dumps(str(folder / "logs" / host))}]\nhost = "{host}"\ntimezone = "UTC"\n'
        for host in pool.HOSTS
    )
    sites = (f'"{ce}" = "{ce.split(".")[1].upper()}"\n' for ce in CES)
    path = folder / "logpipe.toml"
    path.write_text("".join((*inputs, "[sites]\n", *sites)))
    return path


def _ask(question: _Question, flags: list[str], truth: pool.Truth) -> tuple[float, float]:
    usage = logpipe(*question.arguments, "--json", *flags)
    question.check(usage.output, truth)
    return usage.seconds, usage.peak_mib


def _ask_of_a_day(command: str, flags: list[str]) -> list[float]:
    return [logpipe(command, "--since", "2026-03-02", "--until", "2026-03-02T23:59:59", "--json", *flags).seconds]


def _search(name: str, query: str, text: str, is_rare: bool = False) -> _Question:
    """`text` is in every match. A small data set may have fewer than 50 of a rare word."""

    def check(output: bytes, truth: pool.Truth) -> None:
        lines = output.decode().splitlines()
        times = [json.loads(line)["@timestamp"] for line in lines]
        require(times, sorted(times, reverse=True), f"the order of {name}")
        require(sum(text in line for line in lines), len(lines) if is_rare and lines else _NEWEST, f"hits of {name}")

    return _Question(name, ("search", query), 1, check)


def _check_holds(output: bytes, truth: pool.Truth) -> None:
    require(json.loads(output)["holds"], truth.holds, "holds")


def _check_incidents(output: bytes, truth: pool.Truth) -> None:
    found = json.loads(output)["incidents"]
    require(sorted(each["subject"] for each in found), sorted(each.ce for each in truth.incidents), "incidents")
    planted = {each.ce: each for each in truth.incidents}
    for each in found:
        start, end = (datetime.fromisoformat(each[edge]).timestamp() for edge in ("start", "last_seen"))
        errors = abs(start - planted[each["subject"]].start), abs(end - planted[each["subject"]].end)
        require(max(errors) <= _EDGE_SECONDS, True, f"the incident of {each['subject']} is on time")


_QUESTIONS = (
    _search("search with no query", "", "@timestamp"),
    _search("search for a field's value", f"ce.host:{CES[7]}", CES[7]),
    _search("search for a rare word", "ruserok", "ruserok", is_rare=True),
    _search("search for a common word", "gmState", "gmState"),
    _Question("holds", ("holds",), 3, _check_holds),
    _Question("outages", ("outages",), 5, _check_incidents),
)
