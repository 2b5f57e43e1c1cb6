"""What `holds` shows. Text fits 100 columns."""

import logging
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.holds.actions import in_words
from logpipe.analysis.holds.report import BUCKETS, Data
from logpipe.cli.coverage import nothing_found
from logpipe.cli.render.terminal import (
    INDENT,
    LABEL_WIDTH,
    MARGIN,
    WIDTH,
    labelled,
    print_csv,
    print_json,
    printable,
    say_lines,
    sparkline,
)
from logpipe.phrases import counted, in_one_unit, minute, period, shortened
from logpipe.stores.window import milliseconds

log = logging.getLogger(__name__)

_NAMED_PLACES = 5
_CAUSES_PER_GROUP = 3
_ACTIONS_PER_CAUSE = 4
_NO_REASON = "(no reason recorded)"
_COUNTS = ("jobs", "holds", "still_held", "first_seen", "last_seen")
_CAUSE_COLUMNS = (
    *("id", "name", "category", "routine", "new", *_COUNTS),
    *("sites", "ces", "template", "example", "advice", "action"),
)


def print_report(report: Data, coverage: Coverage, as_json: bool, as_csv: bool) -> None:
    if as_json:
        print_json(report | coverage.as_data(), indent=True)
    elif as_csv:
        _print_csv(report)
    elif report["holds"]:
        say_lines(_lines(report))
    else:
        say_lines(nothing_found("held jobs" if "submit_hosts" in report else "holds", coverage))


def _print_csv(report: Data) -> None:
    def cells(item: Data, columns: Sequence[str]) -> list[object]:
        plain = item | {"sites": list(item["sites"]), "ces": list(item["ces"])}
        if "example" in item:
            plain["example"] = item["example"]["reason"]
        else:
            plain |= {"top_cause": item["causes"][0]["id"], "top_template": item["causes"][0]["template"]}
        return [plain[column] for column in columns]

    if "by" in report:
        rest = (*_COUNTS, "top_cause", "top_template")
        print_csv((report["by"], *rest), (cells(group, ("name", *rest)) for group in report["groups"]))
    else:
        print_csv(_CAUSE_COLUMNS, (cells(cause, _CAUSE_COLUMNS) for cause in report["causes"]))


def _lines(report: Data) -> Iterator[str]:
    kind, block = ("groups", _group) if "by" in report else ("causes", _cause)
    items, total = report[kind], report[f"total_{kind}"]
    yield f"{_amounts(report)}{'' if 'by' in report else ', ' + counted(total, 'cause')}; {_span(report)} UTC"
    if report["actions"]:
        yield f"Actions: {_actions(report['actions'])}"
    for rank, item in enumerate(items, 1):
        yield ""
        yield from block(rank, item)
    yield ""
    if total > len(items):
        yield f"And {total - len(items):,} more; --limit 0 shows all."
    axis = report["histogram"]
    step, start = in_one_unit(axis["bucket_seconds"]), minute(milliseconds(axis["start"]))
    yield f"Sparklines: {BUCKETS} steps of {step} from {start}."
    if hosts := report.get("submit_hosts"):
        yield "Still held, by submit host (--ids prints the commands for those that can be released):"
        for host, jobs in hosts.items():
            listed = f"{host}: {counted(len(jobs), 'job')}: {' '.join(jobs[:WIDTH])}"
            yield INDENT + textwrap.shorten(listed, WIDTH - len(INDENT), placeholder=" …")


def _cause(rank: int, cause: Data) -> Iterator[str]:
    kind = "routine" if cause["routine"] else cause["category"] or "unknown"
    marks = (f"{rank}. {kind}: {_amounts(cause)}", "NEW" if cause["new"] else "", cause["id"] and f"[{cause['id']}]")
    yield "  ".join(filter(None, marks))
    if cause["name"]:
        yield from labelled("Name", cause["name"])
    yield from labelled("Cause", _NO_REASON if cause["id"] is None else cause["template"], 3)
    for label, key in (("Sites", "sites"), ("CEs", "ces"), ("Nodes", "nodes"), ("From", "submit_hosts")):
        if cause[key]:
            yield from labelled(label, _most(cause[key], cause["jobs"]))
    yield _when(cause)
    example = cause["example"]
    if not cause["routine"]:
        job = f"job {example['job_id']} of {example['submit_host']}" if example["job_id"] else None
        if text := ": ".join(filter(None, (job, example["reason"]))):
            yield from labelled("Example", text, 3)
    for each in cause["actions"][:_ACTIONS_PER_CAUSE]:
        incident = f", by the incident [{each['incident']}]" if each["incident"] else ""
        yield from labelled("Action", f"{in_words(each['action'])}: {counted(each['jobs'], 'job')}{incident}")
        yield from labelled("Advice", each["advice"])
    if rest := sum(each["jobs"] for each in cause["actions"][_ACTIONS_PER_CAUSE:]):
        yield from labelled("", f"And {counted(rest, 'more job')}; --action narrows them, and --json lists all.")
    if not cause["actions"]:
        yield from labelled("Advice", cause["advice"])


def _actions(jobs: Mapping[str, int]) -> str:
    return ", ".join(f"{in_words(action)} {amount:,}" for action, amount in jobs.items())


def _group(rank: int, group: Data) -> Iterator[str]:
    yield f"{rank}. {group['name'] or '(unknown)'}: {_amounts(group)}"
    yield _when(group)
    if group["actions"]:
        yield from labelled("Actions", _actions(group["actions"]))
    causes = group["causes"]
    digits = len(f"{causes[0]['jobs']:,}")
    for position, cause in enumerate(causes[:_CAUSES_PER_GROUP]):
        start = f"{INDENT}{'' if position else 'Causes':<{LABEL_WIDTH}}{cause['jobs']:>{digits},} "
        if cause["id"]:
            start += f"{'routine' if cause['routine'] else cause['category']} [{cause['id']}] "
        yield start + shortened(printable(cause["name"] or cause["template"] or _NO_REASON), WIDTH - len(start))
    if len(causes) > _CAUSES_PER_GROUP:
        yield from labelled("", f"and {len(causes) - _CAUSES_PER_GROUP:,} more")


def _amounts(item: Data) -> str:
    repeated = f" held {item['holds']:,} times" if item["holds"] > item["jobs"] else ""
    return f"{counted(item['jobs'], 'job')}{repeated}, {item['still_held']:,} still held"


def _most(jobs: Mapping[str, int], total: int) -> str:
    """Such as `NORTH (12), SOUTH (3)`, or only the name that all jobs share."""
    if list(jobs.values()) == [total]:
        return next(iter(jobs))
    named = [f"{name} ({amount:,})" for name, amount in islice(jobs.items(), _NAMED_PLACES)]
    while True:
        text = ", ".join(named) + (f" and {len(jobs) - len(named):,} more" if len(jobs) > len(named) else "")
        if len(named) == 1 or len(MARGIN + text) <= WIDTH:
            return text
        named.pop()


def _when(item: Data) -> str:
    return f"{INDENT}{'When':<{LABEL_WIDTH}}{sparkline(item['histogram'])}  {_span(item)}"


def _span(item: Data) -> str:
    return period(milliseconds(item["first_seen"]), milliseconds(item["last_seen"]))


def print_releases(releases: Data, coverage: Coverage, as_json: bool, as_csv: bool) -> None:
    """Print `holds --ids`. Standard output goes to a shell, so it has only the commands."""
    for each in releases["left_out"]:
        log.log(logging.WARNING if each["reason"] == "unusable" else logging.INFO, "%s", each["message"])
    if unsure := releases["unsure"]:
        log.info("included %s for which nothing shows whether a release helps", counted(unsure, "job"))
    hosts = releases["submit_hosts"]
    if as_json:
        print_json(releases | coverage.as_data(), indent=True)
    elif as_csv:
        print_csv(("submit_host", "job_id"), ((host, job) for host, jobs in hosts.items() for job in jobs))
    else:
        say_lines(releases["commands"])
    if not (hosts or releases["left_out"]) and coverage.is_complete:
        log.info("no held jobs")
