"""Fills the templates. Every value that they print is redacted, shortened and escaped here, so none can forget to."""

from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from logpipe.analysis.accounting import periods
from logpipe.analysis.holds.actions import in_words
from logpipe.parsers.times import iso
from logpipe.phrases import SYSTEMS, counted, minute, period, shortened, spoken
from logpipe.stores.window import milliseconds
from logpipe.web import limits
from logpipe.web.content import gaps_of


@cache
def templates() -> Environment:
    """It keeps each template that it has compiled, which takes longer than filling one."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_printed,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "counted": counted,
        "name": limits.name,
        "remark": partial(limits.shown, length=limits.REMARK_LENGTH),
        "whole": lambda text: escape(limits.whole(text)),
        "record": lambda text: escape(shortened(limits.whole(text), limits.RECORD_LENGTH)),
        "typed": escape,  # what the reader typed goes back into its form as it was
        "plain": _plain,
        "in_words": in_words,
        "second": lambda time_ms: iso(time_ms)[:19].replace("T", " "),
        "excerpt": limits.first,
        "minute": minute,
        "ms": milliseconds,
        "month": periods.label,
        "spoken": spoken,
    }
    environment.globals |= {
        "limits": limits,
        "systems": SYSTEMS,
        "period": period,
        "gaps_of": gaps_of,
        "version": version("logpipe"),
    }
    return environment


def static_text(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _plain(value: object) -> str:
    """A field's value as a query would spell it."""
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _printed(value: object) -> object:
    """Counts are ints, and get separators. Coordinates are floats."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    return f"{value:,}" if isinstance(value, int) else limits.shown(str(value))
