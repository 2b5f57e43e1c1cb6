"""Fills the templates. Every value that they print is redacted, shortened and escaped here, so none can forget to."""

from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from logpipe.analysis.accounting import periods
from logpipe.phrases import counted, minute, period, spoken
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
        "excerpt": limits.first,
        "minute": minute,
        "ms": milliseconds,
        "month": periods.label,
        "spoken": spoken,
    }
    environment.globals |= {"limits": limits, "period": period, "gaps_of": gaps_of, "version": version("logpipe")}
    return environment


def static_text(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _printed(value: object) -> object:
    """Counts are ints, and get separators. Coordinates are floats."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    return f"{value:,}" if isinstance(value, int) else limits.shown(str(value))
