"""What `jobs` shows."""

from collections.abc import Iterator
from typing import NoReturn

from logpipe.analysis.rates.report import BUCKETS
from logpipe.answers import Answer, Data
from logpipe.cli.coverage import nothing_found
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import (
    INDENT,
    LABEL_WIDTH,
    labelled,
    print_csv,
    print_json,
    print_table,
    say,
    say_lines,
    sparkline,
    wrapped,
)
from logpipe.phrases import counted, first_few, in_one_unit, minute, period
from logpipe.stores.window import milliseconds

_FIGURES = ("started", "succeeded", "failed", "held", "failure_rate", "median_wait_seconds", "lost_core_hours")
_BARS = 12


def print_rates(answer: Answer, as_json: bool, as_csv: bool) -> None:
    report = answer.found
    if as_json:
        print_json(answer.document, indent=True)
    elif as_csv:
        _print_csv(report)
    elif report["groups"]:
        _print_text(report)
        if report["by"] == "node" and not report["suspects"]:
            say("No node is a suspect." if answer.coverage.is_complete else "No node is a suspect in these records.")
    else:
        say_lines(nothing_found("jobs", answer.coverage))


def finish_check(answer: Answer) -> NoReturn:
    """A node that has recovered does not count. Nor does one whose jobs would have failed anywhere."""
    report, by = answer.found, answer.found["by"]
    suspects = [each for each in report["suspects"] if each["active"]]
    failing = [each for each in report["groups"] if each["mostly_failing"]] if by != "node" else []
    findings = [
        *(f"{each['node']} is a suspect since {_minute(each['since'])} UTC" for each in suspects),
        *(f"{_percent(each)} of the jobs of the {by} {_name(each)} fail" for each in failing),
    ]
    status = nagios.Status.WARNING if failing else nagios.Status.OK
    if suspects or (failing and by != "user"):
        status = nagios.Status.CRITICAL
    numbers = {key: report[key] for key in ("started", "failed", "held")} | {"suspects": len(suspects)}
    nagios.finish("jobs", status, first_few(findings) or _amounts(report), numbers, answer.coverage)


def _print_csv(report: Data) -> None:
    def cells(counts: Data | None) -> list[object]:
        return [counts and counts[key] for key in _FIGURES] + [counts and _way(counts)]

    names = (*_FIGURES, "commonest_failure")
    about = ("site", "suspect") if report["by"] == "node" else ()
    print_csv(
        (report["by"], *about, *names, *(f"before_{name}" for name in names)),
        ([each["name"], *map(each.get, about), *cells(each), *cells(each["before"])] for each in report["groups"]),
    )


def _print_text(report: Data) -> None:
    before, groups = report["before"], report["groups"]
    say_lines(wrapped("", f"{_amounts(report)}; {report['lost_core_hours']:,.0f} core-hours lost."))
    if before:
        span = period(milliseconds(before["since"]), milliseconds(before["until"]))
        say_lines(wrapped("", f"Before, from {span} UTC: {_amounts(before)}."))
    for suspect in report["suspects"]:
        say_lines([], _suspect(suspect))
    say()
    has_sites = len({each.get("site") for each in groups if each["name"]}) > 1
    header = [report["by"].upper(), *["SITE"] * has_sites, "STARTED", "OK", "FAILED", "HELD", "RATE"]
    header += [*["BEFORE"] * bool(before), "WAIT", "LOST", "WHEN", "MOSTLY"]
    print_table(header, [list(_row(each, has_sites)) for each in groups])
    say()
    if report["total_groups"] > len(groups):
        say(f"And {report['total_groups'] - len(groups):,} more; --limit 0 shows all.")
    step = in_one_unit(report["histogram"]["bucket_seconds"] * BUCKETS // _BARS)
    legend = "RATE counts failures and holds. WAIT is the median wait to start, and LOST is in core-hours."
    say_lines(
        wrapped("", f"{legend} WHEN has {_BARS} steps of {step} from {_minute(report['histogram']['start'])} UTC.")
    )


def _row(group: Data, has_site: bool) -> Iterator[object]:
    yield _name(group) + " (suspect)" * group["suspect"]
    yield from [group.get("site")] * has_site
    yield from (group[key] for key in ("started", "succeeded", "failed", "held"))
    yield from (f"{_percent(each):>6}" for each in (group, group["before"]) if each)
    wait = group["median_wait_seconds"]
    yield "-" if wait is None else in_one_unit(wait) if wait else "0 s"
    yield round(group["lost_core_hours"])
    width = BUCKETS // _BARS
    yield sparkline([sum(group["histogram"][at : at + width]) for at in range(0, BUCKETS, width)])
    yield _way(group)


def _suspect(suspect: Data) -> Iterator[str]:
    at_site = f" at {suspect['site']}" if suspect["site"] else ""
    span = period(milliseconds(suspect["since"]), milliseconds(suspect["last_failure"]))
    yield f"{'Suspect' if suspect['active'] else 'Earlier suspect'}: {suspect['node']}{at_site}, {span} UTC"
    yield from labelled("Evidence", suspect["evidence"])
    yield from labelled("Mostly", f"{_way(suspect)} ({counted(suspect['commonest_failure']['jobs'], 'job')})")
    if not suspect["active"]:
        yield from labelled("Since", f"{counted(suspect['succeeded_since'], 'job')} succeeded there.")
    elif suspect["drain"]:
        yield f"{INDENT}{'Drain':<{LABEL_WIDTH}}{suspect['drain']}"  # not wrapped, so that it can be pasted


def _amounts(counts: Data) -> str:
    rate = "" if counts["failure_rate"] is None else f" ({_percent(counts)} failed or held)"
    fates = ", ".join(f"{counts[key]:,} {key}" for key in ("succeeded", "failed", "held"))
    return f"{counted(counts['started'], 'job')} started, {fates}{rate}"


def _name(group: Data) -> str:
    return group["name"] or "(unknown)"


def _percent(counts: Data) -> str:
    return "-" if counts["failure_rate"] is None else f"{counts['failure_rate']:.1%}"


def _way(counts: Data) -> str | None:
    return counts["commonest_failure"]["name"] if counts["commonest_failure"] else None


def _minute(timestamp: str) -> str:
    return minute(milliseconds(timestamp))
