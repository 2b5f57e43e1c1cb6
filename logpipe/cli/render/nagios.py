"""`--check`: one line and an exit status, as Nagios and its kin expect of a plugin."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Exit, Option

from logpipe.cli.render.terminal import say
from logpipe.phrases import counted, first_few

if TYPE_CHECKING:
    from logpipe.analysis.coverage.gaps import Coverage

FLAG = "--check"
Check = Annotated[bool, Option(FLAG, help="Print one line, and exit 0 OK, 1 WARNING, 2 CRITICAL or 3 UNKNOWN.")]

_LONGEST_TEXT = 800
"""NRPE 2 passes on 1,024 bytes, and the performance data comes last."""


class Status(IntEnum):
    """The verdict of a Nagios plugin. Its value is the exit status."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def finish(service: str, status: Status, text: str, numbers: Mapping[str, float], coverage: "Coverage") -> NoReturn:
    """Print `SERVICE STATUS - text | name=number ...` and exit. A gap makes all but CRITICAL UNKNOWN."""
    silent = coverage.silent
    if not coverage.is_complete:
        named = [f"{counted(len(silent), 'silent source')}: {first_few(silent)}"] if silent else []
        gaps = first_few([*named, *coverage.gaps])
        if status is Status.CRITICAL:
            text = f"{text}; {gaps}"
        else:
            has_news = coverage.reach_ms is not None or status is not Status.OK
            status, text = Status.UNKNOWN, f"{gaps}; otherwise {text}" if has_news else gaps
    data = " ".join(f"{name}={number}" for name, number in {**numbers, "silent_sources": len(silent)}.items())
    say(f"{_line(service, status, text)} | {data}")
    raise Exit(status.value)


def run_as_plugin(service: str, command: Callable[[], int | None]) -> int:
    """Any failure is UNKNOWN. The usual statuses 1 and 2 would pass for WARNING and CRITICAL."""
    try:
        return command() or 0
    except Exception as error:
        from logpipe.enrich.redaction import redact

        explain = getattr(error, "format_message", error.__str__)  # the former also names the flag at fault
        say(_line(service, Status.UNKNOWN, redact(explain() or repr(error))))
        return Status.UNKNOWN.value


def _line(service: str, status: Status, text: str) -> str:
    short = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    return f"{service.upper()} {status.name} - {short}".replace("|", "/")  # a bar would start the performance data
