"""Fills the templates. Every value that they print is redacted, shortened and escaped here, so none can forget to."""

from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logpipe.analysis.accounting import periods
from logpipe.phrases import counted, minute, period, spoken
from logpipe.web import limits
from logpipe.web.content import PageContent
from logpipe.web.summary import PageSummary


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
    )
    environment.filters |= {
        "counted": counted,
        "name": limits.name,
        "remark": partial(limits.shown, length=limits.REMARK_LENGTH),
        "minute": minute,
        "month": periods.label,
        "spoken": spoken,
    }
    return environment


def render(content: PageContent, summary: PageSummary) -> str:
    style = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
    return (
        templates()
        .get_template("page.html")
        .render(
            vars(content),
            summary=summary,
            limits=limits,
            period=period,
            version=version("logpipe"),
            style=Markup(style),
            style_hash=Markup(b64encode(sha256(style.encode()).digest()).decode()),
        )
    )


def _printed(value: object) -> object:
    """Counts are ints, and get separators. Coordinates are floats."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    return f"{value:,}" if isinstance(value, int) else limits.shown(str(value))
