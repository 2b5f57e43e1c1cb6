"""Each command over a month of a pool's logs, after `correlate`, from its start to its end."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from generators.gridmanager import CES
from generators.pool import HOSTS
from generators.userlog import BAD_NODE

from measures.harness import NO_RELEASE, Bench, Row, logpipe, or_failure, require
from measures.month import PATIENCE_SECONDS, Month

_NEWEST = 50
_EDGE_SECONDS = 3600
"""An incident shows from its first failure to its last, and chance failures next to it may be taken for its own."""


class _Question(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    target_seconds: float
    check: Callable[[bytes, Month], None]
    is_in_release: bool = True
    target_saving: float = 0
    """How many times less CPU than the last release it should take."""


def measure(bench: Bench) -> Iterator[Row]:
    month = Month(bench)
    yield from month.fill()
    report = _Question("report", ("report", "-o", str(bench.folder / "report.html"), "--summary"), 5, _check_report)
    for place in bench.places:
        yield from month.correlate(place)
        peaks: dict[str, float] = {}
        for question in (*_QUESTIONS, report):
            yield from or_failure(f"{question.name}, {place}", _rows(bench, question, month, place, peaks))
        largest = max(peaks, key=peaks.__getitem__)
        yield Row(f"Peak memory of any query, {place}", peaks[largest], "MiB", "under", 250, largest)


def _rows(bench: Bench, question: _Question, month: Month, place: str, peaks: dict[str, float]) -> Iterator[Row]:
    seconds, cpu, peaks[question.name] = bench.medians(partial(_ask, question, month, place), PATIENCE_SECONDS)
    before = month.by_release(place, *question.arguments) if question.is_in_release else None
    about = f"{cpu:.2f} s of CPU, {peaks[question.name]:.0f} MiB"
    about += f"; the last release: {before.seconds:.2f} s, {before.cpu_seconds:.2f} s of CPU" if before else ""
    yield Row(f"{question.name}, {place}", seconds, "s", "under", question.target_seconds, about)
    if question.target_saving:
        saving, why = (before.cpu_seconds / cpu, "") if before else (None, NO_RELEASE)
        yield Row("  less CPU than the last release", saving, "times", "at least", question.target_saving, why)


def _ask(question: _Question, month: Month, place: str) -> tuple[float, float, float]:
    usage = logpipe(*question.arguments, *month.flags(place))
    question.check(usage.output, month)
    return usage[:3]


def _search(name: str, query: str, text: str, is_rare: bool = False) -> _Question:
    """`text` is in every match. A small data set may have fewer than 50 of a rare word."""

    def check(output: bytes, month: Month) -> None:
        lines = output.decode().splitlines()
        times = [json.loads(line)["@timestamp"] for line in lines]
        require(times, sorted(times, reverse=True), f"the order of {name}")
        require(sum(text in line for line in lines), len(lines) if is_rare and lines else _NEWEST, f"hits of {name}")

    return _Question(name, ("search", query, "--json"), 1, check)


def check_holds(output: bytes, month: Month) -> None:
    require(json.loads(output)["holds"], month.holds, "holds")


def _check_incidents(output: bytes, month: Month) -> None:
    found = json.loads(output)["incidents"]
    require(sorted(each["subject"] for each in found), sorted(each.ce for each in month.incidents), "incidents")
    planted = {each.ce: each for each in month.incidents}
    for each in found:
        start, end = (datetime.fromisoformat(each[edge]).timestamp() for edge in ("start", "last_seen"))
        errors = abs(start - planted[each["subject"]].start), abs(end - planted[each["subject"]].end)
        require(max(errors) <= _EDGE_SECONDS, True, f"the incident of {each['subject']} is on time")


def _check_nothing(output: bytes, month: Month) -> None:
    require(output, b"", "hits of a number that is in no log")


def _check_jobs(output: bytes, month: Month) -> None:
    require(sorted(group["name"] for group in json.loads(output)["groups"]), CES, "the CEs of jobs")
    require({each["node"] for each in json.loads(output)["suspects"]} - {BAD_NODE}, set(), "nodes accused wrongly")


def _check_queues(output: bytes, month: Month) -> None:
    require([host for host in HOSTS if host.encode() not in output], [], "hosts that queues leaves out")


def _check_report(output: bytes, month: Month) -> None:
    require(f"{month.holds:,}".encode() in output, True, "the report counts every hold")


_QUESTIONS = (
    _search("search with no query", "", "@timestamp"),
    _search("search for a field's value", f"ce.host:{CES[7]}", CES[7]),
    _search("search for a rare word", "ruserok", "ruserok", is_rare=True),
    _search("search for a common word", "gmState", "gmState"),
    _Question("search for a number that matches nothing", ("search", "98765432", "--json"), 1, _check_nothing),
    _Question(
        "search for an exit code that matches nothing", ("search", "job.exit_code:12345", "--json"), 1, _check_nothing
    ),
    _Question("holds", ("holds", "--json"), 2, check_holds, target_saving=6),
    _Question("outages", ("outages", "--json"), 2, _check_incidents, target_saving=6),
    _Question("jobs", ("jobs", "--by", "ce", "--json"), 2, _check_jobs, is_in_release=False),
    _Question("queues", ("queues", "--json"), 2, _check_queues),
)
