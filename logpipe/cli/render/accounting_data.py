"""`accounting --json` and `--csv`. One finding can name millions of jobs, so both are written as they are read."""

import sys
from collections.abc import Iterator, Sequence
from typing import get_args

from logpipe.analysis.accounting import report
from logpipe.analysis.accounting.checking import Audit
from logpipe.analysis.accounting.findings import Case, Status
from logpipe.analysis.accounting.kinds import KINDS
from logpipe.analysis.accounting.totals import Total
from logpipe.analysis.coverage import SilentSource
from logpipe.cli.render.terminal import as_json, print_csv

_CASE_COLUMNS = tuple(report.case_data(Case("", "confirmed", "", "", 0, "", "", "", "", 0, "")))
_TOTAL_COLUMNS = tuple(report.balance(Total("", (0, 0), "", has_specs=False)))


def print_document(audit: Audit, silent: Sequence[SilentSource]) -> None:
    confirmed, changes = report.raised(audit, "confirmed"), report.config_changes(audit)
    details = {
        name: {
            "severity": KINDS[name].severity,
            "effect": KINDS[name].effect,
            "fix": KINDS[name].fix,
            "config_changes": iter([{"site": site, "change": change} for site, change in changes.get(name, ())]),
            "count": audit.findings.counts["confirmed", name],
            "cases": report.cases(audit, "confirmed", name),
        }
        for name in confirmed
    }
    document = {
        "findings": {name: audit.findings.jobs("confirmed", name) for name in sorted(confirmed)},
        "summaries": (report.summary(total) for total in audit.totals if total.jobs),
        "totals": map(report.balance, audit.totals),
        "details": details,
        "pending": {name: report.cases(audit, "pending", name) for name in report.raised(audit, "pending")},
        "unverified": {name: report.cases(audit, "unverified", name) for name in report.raised(audit, "unverified")},
        "left_out": iter(audit.left_out),
        "warnings": iter(audit.warnings),
        "silent_sources": (source.as_data() for source in silent),
    }
    sys.stdout.buffer.writelines(_pieces(document, b"\n"))
    sys.stdout.buffer.write(b"\n")


def _pieces(value: object, newline: bytes) -> Iterator[bytes]:
    """A dict is spread over lines, and an iterator becomes an array with an item on each line."""
    inner, comma = newline + b"  ", b""
    if isinstance(value, dict):
        yield b"{"
        for key, item in value.items():
            yield comma + inner + as_json(key) + b": "
            yield from _pieces(item, inner)
            comma = b","
        yield (comma and newline) + b"}"
    elif isinstance(value, Iterator):
        yield b"["
        for item in value:
            yield comma + inner + as_json(item)
            comma = b","
        yield (comma and newline) + b"]"
    else:
        yield as_json(value)


def print_totals(audit: Audit) -> None:
    print_csv(_TOTAL_COLUMNS, (list(report.balance(total).values()) for total in audit.totals))


def print_cases(audit: Audit) -> None:
    rows = (
        [name, KINDS[name].severity, status, *case.values()]
        for status in get_args(Status)
        for name in report.raised(audit, status)
        for case in report.cases(audit, status, name)
    )
    print_csv(("finding", "severity", "status", *_CASE_COLUMNS), rows)
