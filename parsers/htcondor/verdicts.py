"""What `condor_q -analyze` and `-better-analyze` say about each job."""

import re

from ..base import Fields, present
from .ce import named_in
from .terminal import unwrap

VERDICT = r"[ \t]*+\d{1,10}\.\d{3,10}:[ \t]++(?:Request |Job |Run analysis )"
WORKINGS = (
    r"The Requirements expression |Job [\d.]+ defines |\S+ has the following attr|Last (?:successful|failed) match"
    r"|\[\d+\] |\(|(?i:TARGET)\.|(?:Request\w+|DiskUsage|ImageSize|FileSystemDomain) = "
)
"""The lines in which an analysis shows how it came to its verdict."""

_HOLD_REASON = "Hold reason:"
_SUMMARY = "Run analysis"
_AFTER_REASON = ("Last ", "Reason for last", "The Requirements", "---")
_MAX_LINES = 100
_STATUS = re.compile(
    r"(?:Request|Job) (?:is (?:(?P<held>held)|(?P<running>running|being serviced)|(?P<removed>removed)"
    r"|(?P<completed>completed)|(?P<suspended>suspended))|(?P<pending>has (?:not yet been considered|been matched)))"
)


def continues_verdict(above: list[str], line: str) -> bool:
    """A summary goes on in lines that start with a count, and a hold with its reason, perhaps after a blank line."""
    text = line.lstrip()
    if len(above) >= _MAX_LINES:
        return False
    if _SUMMARY in above[0]:
        return text.partition(" ")[0].isdigit()
    if any(_HOLD_REASON in each for each in above):
        return bool(text) and not text.startswith(_AFTER_REASON)
    return " is held" in above[0] and (not text or text.startswith(_HOLD_REASON))


def read_verdict(pieces: list[str]) -> Fields:
    """A summary gives no status, since newer releases print one for any job."""
    job, _, words = pieces[0].partition(":")
    fields: Fields = {"job.id": ".".join(str(int(part)) for part in job.split("."))}
    status = _STATUS.match(words.strip())
    if status and status["held"]:
        reason = unwrap(pieces).partition(_HOLD_REASON)[2].strip()
        return present(fields | {"job.status": "held", "hold.reason": reason, **named_in(reason)})
    said = " ".join(" ".join([words, *pieces[1:]]).split())
    fields |= {"job.status": status and status.lastgroup, "message": f"Job {fields['job.id']}: {said}"}
    return present(fields)
