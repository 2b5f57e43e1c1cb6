"""What `outages` shows. Text fits 100 columns."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

from logpipe.analysis.coverage.sources import CONDOR_ADS, EVENT_LOG
from logpipe.analysis.outages.report import Data, declared_in_words
from logpipe.answers import Answer
from logpipe.cli.coverage import nothing_found
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import labelled, print_csv, print_json, say, say_lines, wrapped
from logpipe.phrases import counted, first_few, minute, period, spoken
from logpipe.stores.window import milliseconds

_TOP_CAUSES = 3
_COLUMNS = (
    *("id", "scope", "subject", "start", "end", "duration_seconds", "declared", "holds", "signals"),
    *("submit_hosts", "ces", "sites", "summary", "top_category", "top_cause", "advice"),
)


def print_incidents(answer: Answer, as_json: bool, as_csv: bool) -> None:
    incidents, coverage = answer.found["incidents"], answer.coverage
    if as_json:
        print_json(answer.document, indent=True)
    elif "ticket" in answer.found:
        say_lines(answer.found["ticket"].splitlines())
    elif as_csv:
        print_csv(_COLUMNS, map(_cells, incidents))
    else:
        for line in _lines(incidents) if incidents else nothing_found("incidents", coverage):
            say(line)


def finish_check(answer: Answer) -> NoReturn:
    """Only incidents that are open count."""
    incidents, zones, coverage = answer.found["incidents"], answer.found["wrong_time_zones"], answer.coverage
    current = sorted((each for each in incidents if not each["end"]), key=_is_expected)
    unexpected = sum(not _is_expected(each) for each in current)
    if current:
        status = nagios.Status.CRITICAL if unexpected else nagios.Status.WARNING
        text = f"{counted(len(current), 'open incident')}: {first_few(list(map(_in_brief, current)))}"
    else:
        status, text = nagios.Status.OK, "no open incident"
        if {each.kind for each in coverage.sources}.isdisjoint((EVENT_LOG, CONDOR_ADS)):
            text += " that a GridmanagerLog can show; collect the EventLog too"
    text += "".join(f"; the time zone of {each['host']} looks wrong" for each in zones)
    numbers = {"open": len(current), "undeclared": unexpected, "holds": sum(len(each["holds"]) for each in current)}
    nagios.finish("outages", status, text, numbers, coverage)


def _is_expected(incident: Data) -> bool:
    return bool(incident["declared"] and not incident["overdue"])


def _in_brief(incident: Data) -> str:
    note = "past its downtime" if incident["overdue"] else declared_in_words(incident["declared"])
    return f"{incident['summary']} since {minute(milliseconds(incident['start']))} UTC, {note}"


def _cells(incident: Data) -> list[object]:
    top = next(iter(incident["causes"]), None)
    cells = incident | {
        "holds": len(incident["holds"]) or (None if incident["holds_unknown_for"] else 0),
        "top_category": top and top["category"],
        "top_cause": top and _wording(top),
    }
    return [cells[column] for column in _COLUMNS]


def _lines(incidents: Sequence[Data]) -> Iterator[str]:
    still_open = sum(each["end"] is None for each in incidents)
    total = sum(len(each["holds"]) for each in incidents)
    holds = counted(total, "hold")
    if any(each["holds_unknown_for"] for each in incidents):
        holds = f"at least {holds}" if total else "holds unknown"
    yield f"{counted(len(incidents), 'incident')}, {still_open or 'none'} open, {holds}. Times are UTC."
    for number, incident in enumerate(incidents, 1):
        yield ""
        yield from _block(number, incident)


def _block(number: int, incident: Data) -> Iterator[str]:
    yield from wrapped(f"{number}. ", f"{incident['summary']}  {'' if incident['end'] else 'OPEN  '}[{incident['id']}]")
    yield from labelled("When", _when(incident))
    yield from labelled("Fault", incident["fault"])
    yield from labelled("Declared", incident["declaration"], 4)
    if incident["sites"]:
        yield from labelled("Sites", ", ".join(incident["sites"]), 2)
    if incident["scope"] == "submit_host" and incident["ces"]:
        yield from labelled("CEs", ", ".join(incident["ces"]), 3)
    for position, sentence in enumerate(incident["evidence"]):
        yield from labelled("" if position else "Evidence", sentence)
    causes = incident["causes"]
    for cause in causes[:_TOP_CAUSES]:
        amount = counted(cause["jobs"], "job") if cause["jobs"] else counted(cause["failure_lines"], "line")
        mark = f" [{cause['id']}]" if cause["id"] else ""
        yield from labelled("Cause", f"{amount}, {cause['category']}{mark}: {_wording(cause)}", 3)
    if len(causes) > _TOP_CAUSES:
        yield from labelled("", f"And {len(causes) - _TOP_CAUSES:,} more; --json lists all.")
    yield from labelled("Advice", incident["advice"])


def _wording(cause: Data) -> str:
    return str(cause["name"] or cause["template"] or cause["example"])


def _when(incident: Data) -> str:
    start_ms, last_ms = milliseconds(incident["start"]), milliseconds(incident["last_seen"])
    length = spoken(last_ms - start_ms)
    if incident["end"]:
        return f"{period(start_ms, last_ms)}, {length}"
    return f"Since {minute(start_ms)}; last seen {minute(last_ms)}, after {length}"
