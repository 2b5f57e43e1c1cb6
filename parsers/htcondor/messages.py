"""What the gridmanager's messages mean."""

import re
from typing import NamedTuple

from ..base import Fields
from .ce import endpoint

JOB_ID = r"[0-9]{1,10}\.[0-9]{1,10}"


class _Rule(NamedTuple):
    """One wording of a gridmanager message, with the action and the fields that it gives."""

    action: str
    pattern: str
    fields: tuple[str, ...] = ()
    """The field that each of the pattern's groups fills."""
    needs_job: bool = False
    """The pattern applies only after the prefix `(cluster.proc) `."""


_Meaning = tuple[str, tuple[tuple[int, str], ...]]
"""An action, and its fields with the numbers of their groups."""

_ERROR = ("htcondor.error",)
_RESOURCE = ("htcondor.resource",)
_STATE = r"(GM_\w++)"

# The first match wins. The commonest messages lead.
_RULES = (
    _Rule("evaluate", rf"doEvaluateState called: gmState {_STATE}", ("htcondor.gm_state",), needs_job=True),
    _Rule("job_found", rf"Found job ({JOB_ID}) --- inserting", ("job.id",)),
    _Rule(
        "state_change",
        rf"gm state change: {_STATE} -> {_STATE}",
        ("htcondor.gm_state_from", "htcondor.gm_state"),
        needs_job=True,
    ),
    _Rule("submit_failed", r"(?:(?:condor|blah)_job_submit\(\)|job submit) failed: *(.*)", _ERROR, needs_job=True),
    _Rule("operation_failed", r"gmState GM_\w++, \w+State [^:]*+: (.*)", _ERROR, needs_job=True),
    _Rule("operation_failed", r"(?>.+? failed)(?: \(will retry\))?: *(.*)", _ERROR, needs_job=True),
    _Rule("resource_down", r"resource ?(\S*+) is now down", _RESOURCE),
    _Rule("resource_up", r"resource ?(\S*+) is now up", _RESOURCE),
    _Rule("resource_still_down", r"resource ?(\S*+) is still down", _RESOURCE),
    _Rule("resource_still_up", r"resource ?(\S*+) is still up", _RESOURCE),
    _Rule("poll_failed", r"gahp->\S++ returned \S++ for (?:remote schedd:?|resource) ?(\S*?):?(?: |$)", _RESOURCE),
    _Rule("credential_error", r"proxy is about to expire|Proxy almost(?:ed)? expired", needs_job=True),
    _Rule(
        "credential_error",
        r"Failed to get (?:expiration time|identity|voms info) of proxy"
        r"|proxy near expiration or invalid"
        r"|GAHP: Failed to "
        r"|GAHP command received with empty token file",
    ),
    _Rule("gahp_error", r"Error (?:starting|initializing) GAHP", needs_job=True),
    _Rule(
        "gahp_error",
        r"Error starting \S*+ (?:transfer )?GAHP:"
        r"|Failed to (?:start GAHP server|read GAHP server version)"
        r"|GAHP command '[^']*+' failed"
        r"|Gahp Server \(pid=[0-9]++\) .*unexpectedly",
    ),
    _Rule("daemon_error", r'ERROR "(.*)" at line [0-9]++ in file ', _ERROR),
    _Rule("daemon_start", r"\*\* condor_gridmanager\S*+ \(\S++ STARTING UP"),
    _Rule("daemon_exit", r"\*{4} condor_gridmanager\S*+ \(\S++ pid [0-9]++ EXITING WITH STATUS"),
    _Rule("other", ""),
)
ACTIONS = frozenset(rule.action for rule in _RULES)


def _combine(prefix: str, rules: list[_Rule]) -> tuple[re.Pattern[str], dict[int | None, _Meaning]]:
    """Make one pattern of all the rules, so that a message costs one match.

    Each rule is a group around its own groups. That group closes last, so `lastindex` tells which rule matched.
    """
    meanings: dict[int | None, _Meaning] = {}
    group = re.compile(prefix).groups + 1
    for rule in rules:
        meanings[group] = rule.action, tuple(enumerate(rule.fields, group + 1))
        group += 1 + len(rule.fields)
    return re.compile(prefix + "(?:" + "|".join(f"({rule.pattern})" for rule in rules) + ")"), meanings


_WITH_JOB, _MEANINGS_WITH_JOB = _combine(rf"\(({JOB_ID})\) ", list(_RULES))
_WITHOUT_JOB, _MEANINGS_WITHOUT_JOB = _combine("", [rule for rule in _RULES if not rule.needs_job])


def interpret(text: str, event: Fields) -> str:
    """Give `event` the fields that the first line of a message states, and return its action."""
    if match := _WITH_JOB.match(text):
        event["job.id"] = match[1]
        action, groups = _MEANINGS_WITH_JOB[match.lastindex]
    else:
        match = _WITHOUT_JOB.match(text)
        assert match  # the last rule matches anything
        action, groups = _MEANINGS_WITHOUT_JOB[match.lastindex]
    for group, name in groups:
        if value := match[group]:
            event[name] = value
    if "htcondor.resource" in event:
        event |= endpoint(event["htcondor.resource"])
    return action
