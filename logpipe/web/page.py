"""Fills the templates. Whatever they print passes `shown` and is then escaped, so none can forget to."""

from base64 import b64encode
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logpipe.analysis.accounting import periods
from logpipe.analysis.outages.report import minute, period
from logpipe.analysis.queues.model import spoken
from logpipe.phrases import counted
from logpipe.web import limits, text
from logpipe.web.content import Content
from logpipe.web.summary import Summary


def render(content: Content, summary: Summary) -> str:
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
        "name": text.name,
        "remark": partial(text.shown, length=limits.REMARK_LENGTH),
        "minute": minute,
        "month": periods.label,
        "spoken": spoken,
    }
    style = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        vars(content),
        summary=summary,
        limits=limits,
        period=period,
        version=version("logpipe"),
        style=Markup(style),
        style_hash=Markup(b64encode(sha256(style.encode()).digest()).decode()),
    )


def _printed(value: object) -> object:
    """Counts are ints, and get separators. Coordinates are floats."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    return f"{value:,}" if isinstance(value, int) else text.shown(str(value))
