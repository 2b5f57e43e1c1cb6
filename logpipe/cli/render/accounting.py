"""What `accounting` prints. One finding can name millions of jobs, so every form is written as it is read."""

import logging
import sys
import time
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import NoReturn, get_args

from logpipe.analysis.accounting import periods, report
from logpipe.analysis.accounting.checking import Audit
from logpipe.analysis.accounting.findings import Case, Status
from logpipe.analysis.accounting.kinds import KINDS
from logpipe.analysis.accounting.rows import Fault
from logpipe.analysis.accounting.totals import Basis, Total
from logpipe.analysis.coverage.gaps import Coverage
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import WIDTH, as_json, print_csv, print_table, say, wrapped
from logpipe.phrases import counted, first_few, listed

log = logging.getLogger(__name__)

_NO_JOBS = "the store has no APEL line that fits; ingest the blah and batch files, or check --site, --month and --vo"
_SHOWN_JOBS = 3
_MARGIN = " " * 10
_SHOWN_FAULTS = 5
_BASES: dict[Basis | None, str] = {"predicted": "predicted", "log": "APEL's log", "messages": "messages", None: ""}
_DOUBTS: dict[Status, str] = {
    "pending": "Not lost so far: what is missing may not be written yet.",
    "unverified": "Not counted as lost: the agent that reads the missing line was silent at the time.",
}


def warn(audit: Audit, as_text: bool) -> None:
    """The text names what was left out at its end."""
    for warning in audit.warnings:
        log.warning("%s", warning)
    if not (audit.totals or audit.findings.counts):
        log.warning(_NO_JOBS)
    for note in () if as_text else audit.left_out:
        log.info("left out: %s", note)


def print_report(audit: Audit, coverage: Coverage, every_job: bool) -> None:
    for site, totals in groupby(audit.totals, lambda total: total.site):
        _print_site(site, list(totals))
    if audit.totals and coverage.is_complete and not report.raised(audit, "confirmed"):
        say("No findings.")
        say()
    for line in _findings(audit, None if every_job else _SHOWN_JOBS):
        say(line)
    if audit.left_out:
        say("Left out")
    for line in (line for note in audit.left_out for line in wrapped("  - ", note)):
        say(line)


def _print_site(site: str, totals: list[Total]) -> None:
    unit = totals[0].unit
    say(f"{site or '(no site)'}: what APEL publishes, and what it loses")
    header = "Month", "VO", "Jobs", unit, "CPU eff.", "Lost jobs", f"Lost {unit}", "Basis"
    print_table(header, [_cells(total) for total in totals], indent="  ")
    if unknown := sum(total.lost_jobs_without_usage for total in totals):
        say(f"  The hours of {counted(unknown, 'lost job')} are unknown, because no usable line gives them.")
    asides = {
        "withheld by the VO filter": sum(total.withheld_jobs for total in totals),
        "pending": sum(total.pending_jobs for total in totals),
        "unverified": sum(total.unverified_jobs for total in totals),
    }
    if parts := [f"{counted(count, 'job is', 'jobs are')} {what}" for what, count in asides.items() if count]:
        say(f"  {listed(parts)}.")
    say()


def _cells(total: Total) -> list[object]:
    hours, lost = total.hours
    efficiency = "" if total.efficiency is None else f"{total.efficiency:8.1%}"
    month, vo = periods.label(total.month), total.vo or "(unknown)"
    return [month, vo, total.jobs, hours, efficiency, total.lost_jobs, lost, _BASES[total.basis]]


def _findings(audit: Audit, most: int | None) -> Iterator[str]:
    changes = report.config_changes(audit)
    for status in get_args(Status):
        for name in report.raised(audit, status):
            kind = KINDS[name]
            yield from _listed(audit, status, name, kind.severity if status == "confirmed" else status, most)
            if status == "confirmed" or kind.unit == "file":
                yield from (*wrapped("  Effect  ", kind.effect), *wrapped("  Fix     ", kind.fix))
                for site, change in changes.get(name, ()):
                    yield f"{_MARGIN}{change}" if len(audit.sites) == 1 else f"{_MARGIN}At {site}: {change}"
            else:
                yield from wrapped("  Effect  ", _DOUBTS[status])
            yield ""


def _listed(audit: Audit, status: Status, name: str, label: str, most: int | None) -> Iterator[str]:
    """The faults, each with the jobs that go down with it, and the cases that stand alone."""
    count = audit.findings.counts[status, name]
    faults = audit.findings.faults(name) if status == "confirmed" else []
    yield f"{label.upper()} {name}" + f": {counted(count, KINDS[name].unit)}" * bool(count)
    for fault, jobs in faults[: most and _SHOWN_FAULTS]:
        yield from _fault(fault, jobs, islice(audit.findings.cases_of(status, name, fault), most))
    for case in islice(audit.findings.cases_of(status, name, None), most):
        yield from _case(case, with_site=len(audit.sites) > 1)
    if most is not None:
        shown = [jobs for _, jobs in faults[:_SHOWN_FAULTS]] + [count - sum(jobs for _, jobs in faults)]
        if (rest := count - sum(min(jobs, most) for jobs in shown)) or len(faults) > _SHOWN_FAULTS:
            yield f"  and {rest or len(faults) - _SHOWN_FAULTS:,} more: --finding {name} lists all"


def _fault(fault: Fault, count: int, cases: Iterator[Case]) -> Iterator[str]:
    yield f"  {fault.place}"
    yield from wrapped("      ", fault.text)
    if count:
        yield f"      {counted(count, 'job goes', 'jobs go')} down with it:"
    yield from (f"        {case.job or '(no id)'}" for case in cases)


def _case(case: Case, with_site: bool) -> Iterator[str]:
    job = f"  {case.job or '(no id)'}{f' at {case.site}' if with_site and case.site else ''}"
    if case.detail and len(job) + len(case.detail) + 2 > WIDTH:
        yield from (job, *wrapped("      ", case.detail))
    else:
        yield f"{job}: {case.detail}" if case.detail else job
    yield f"      {case.path}" + f", byte {case.offset}" * (KINDS[case.finding].unit != "file")


def finish_check(audit: Audit, coverage: Coverage) -> NoReturn:
    counts = audit.findings.counts
    names = [name for name in report.raised(audit, "confirmed") if KINDS[name].severity != "info"]
    numbers = {
        "published_jobs": sum(total.jobs for total in audit.totals),
        "lost_jobs": sum(total.lost_jobs for total in audit.totals),
        "pending": sum(count for (status, _), count in counts.items() if status == "pending"),
        "unverified": sum(
            count for (status, name), count in counts.items() if status == "unverified" and KINDS[name].unit != "file"
        ),
    }
    problems = [name + f" {counts['confirmed', name]:,}" * bool(counts["confirmed", name]) for name in names]
    problems += [f"{numbers['unverified']:,} unverified"] * bool(numbers["unverified"])
    text = f"{counted(numbers['published_jobs'], 'job')} published, {numbers['lost_jobs']:,} lost"
    if bases := {total.basis for total in audit.totals if total.basis}:
        text += " (predicted)" if "predicted" in bases else f" (confirmed by APEL's {listed(sorted(bases))})"
    if problems:
        is_critical = any(KINDS[name].severity == "critical" for name in names)
        status = nagios.Status.CRITICAL if is_critical else nagios.Status.WARNING
        text += f": {first_few(problems)}"
    elif audit.totals:
        status = nagios.Status.OK
    else:
        status, text = nagios.Status.UNKNOWN, _NO_JOBS
    if audit.totals and not all(total.has_specs for total in audit.totals):
        text += "; specs not checked without client.cfg"
    if audit.warnings:
        text += f"; {first_few(audit.warnings)}"
    nagios.finish("accounting", status, text, numbers, coverage)


_CASE_COLUMNS = tuple(report.case_data(Case("", "confirmed", "", "", 0, "", "", "", "", 0, "")))
_TOTAL_COLUMNS = tuple(report.balance(Total("", (0, 0), "", has_specs=False)))


def print_document(audit: Audit, coverage: Coverage) -> None:
    sys.stdout.buffer.writelines(_pieces(report.streamed_document(audit) | coverage.as_data(), b"\n"))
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
    findings = audit.findings
    raised = (findings.cases(status, name) for status in get_args(Status) for name in report.raised(audit, status))
    rows = (
        [
            case.finding,
            KINDS[case.finding].severity,
            case.status,
            *report.case_data(case, findings.cause_of(case)).values(),
        ]
        for case in chain(findings.without_jobs(int(time.time())), *raised)
    )
    print_csv(("finding", "severity", "status", *_CASE_COLUMNS), rows)
