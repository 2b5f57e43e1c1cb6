"""The formats of what `condor_q` and `condor_history` print. Each reads all kinds, since one file can have several."""

from collections.abc import Callable

from ..base import Context, Format, Parser, Sample, State
from ..session import OutputKind, OutputKinds, SessionParser
from . import ad_json, ad_text, autoformat, table
from .ad_records import DATASET
from .terminal import ERROR_STACK, FAILURE, is_command
from .verdicts import WORKINGS

_TITLE = " *-- (?i:Schedd|Submitter|Jobads|Userlog):"
_NOT_A_USUAL_LINE = r'(?!\w++ = |  "|[{},]\r?\n| *+\d++\.\d++ )'
"""This passes quickly over rows and the lines of ads, of which a file can have millions."""
_NOISE = "|".join((_TITLE, FAILURE.pattern, ERROR_STACK.pattern, table.TOTALS_LINE.pattern, WORKINGS))
_KINDS = OutputKinds(
    {
        "table": OutputKind(table.CondorTableParser, f"{_NOT_A_USUAL_LINE}(?:{table.OWN_LINE})", _TITLE),
        "long": OutputKind(
            ad_text.TextAdParser,
            r'(?:ClusterId|ProcId|JobStatus) = \d++\s*?$|(?:GridResource|HoldReason) = "',
            rf"{_TITLE}|[A-Za-z_][\w.]*+ = ",
        ),
        "json": OutputKind(ad_json.JsonAdParser, r"\{[ \r]*+$", rf"{_TITLE}|\[$"),
        "autoformat": OutputKind(autoformat.AutoformatParser, f"{_NOT_A_USUAL_LINE}(?:{autoformat.OWN_LINE})", _TITLE),
    },
    is_command,
)


def _format(name: str, dataset: str, recognise: Callable[[Sample], bool], first: str) -> Format:
    def parser(context: Context, state: State) -> Parser:
        return SessionParser(_KINDS, "autoformat" if autoformat.first_table(context) else first, context, state)

    return Format(name, (dataset,), recognise, parser, open_ended=first != "json", listing=True, noise=_NOISE)


LONG_FORMAT = _format("htcondor.long", DATASET, ad_text.is_listing, "long")
JSON_FORMAT = _format("htcondor.json", DATASET, ad_json.recognise, "json")
TABLE_FORMAT = _format(table.DATASET, table.DATASET, table.recognise, "table")
AUTOFORMAT = _format("htcondor.autoformat", DATASET, autoformat.recognise, "autoformat")
