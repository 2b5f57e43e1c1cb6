"""What the gridmanager's messages mean."""

from ..base import Fields
from .ce import endpoint
from .daemon_lines import JOB_ID, Wording, combine

HANDED_OVER = "GM_SUBMIT_SAVE"
"""The state of a job that its CE has just accepted."""

_ERROR = ("htcondor.error",)
_RESOURCE = ("htcondor.resource",)
_STATE = r"(GM_\w++)"

# The first match wins. The commonest messages lead.
_RULES = (
    Wording("evaluate", rf"doEvaluateState called: gmState {_STATE}", ("htcondor.gm_state",), needs_job=True),
    Wording("job_found", rf"Found job ({JOB_ID}) --- inserting", ("job.id",)),
    Wording(
        "state_change",
        rf"gm state change: {_STATE} -> {_STATE}",
        ("htcondor.gm_state_from", "htcondor.gm_state"),
        needs_job=True,
    ),
    Wording("submit_failed", r"(?:(?:condor|blah)_job_submit\(\)|job submit) failed: *(.*)", _ERROR, needs_job=True),
    Wording("operation_failed", r"gmState GM_\w++, \w+State [^:]*+: (.*)", _ERROR, needs_job=True),
    Wording("operation_failed", r"(?>.+? failed)(?: \(will retry\))?: *(.*)", _ERROR, needs_job=True),
    Wording("resource_down", r"resource ?(\S*+) is now down", _RESOURCE),
    Wording("resource_up", r"resource ?(\S*+) is now up", _RESOURCE),
    Wording("resource_still_down", r"resource ?(\S*+) is still down", _RESOURCE),
    Wording("resource_still_up", r"resource ?(\S*+) is still up", _RESOURCE),
    Wording("poll_failed", r"gahp->\S++ returned \S++ for (?:remote schedd:?|resource) ?(\S*?):?(?: |$)", _RESOURCE),
    Wording("credential_error", r"proxy is about to expire|Proxy almost(?:ed)? expired", needs_job=True),
    Wording(
        "credential_error",
        r"Failed to get (?:expiration time|identity|voms info) of proxy"
        r"|proxy near expiration or invalid"
        r"|GAHP: Failed to "
        r"|GAHP command received with empty token file",
    ),
    Wording("gahp_error", r"Error (?:starting|initializing) GAHP", needs_job=True),
    Wording(
        "gahp_error",
        r"Error starting \S*+ (?:transfer )?GAHP:"
        r"|Failed to (?:start GAHP server|read GAHP server version)"
        r"|GAHP command '[^']*+' failed"
        r"|Gahp Server \(pid=[0-9]++\) .*unexpectedly",
    ),
    Wording("daemon_error", r'ERROR "(.*)" at line [0-9]++ in file ', _ERROR),
    Wording("daemon_start", r"\*\* condor_gridmanager\S*+ \(\S++ STARTING UP"),
    Wording("daemon_exit", r"\*{4} condor_gridmanager\S*+ \(\S++ pid [0-9]++ EXITING WITH STATUS"),
    Wording("other", ""),
)
ACTIONS = frozenset(rule.action for rule in _RULES)

_WITH_JOB, _MEANINGS_WITH_JOB = combine(rf"\(({JOB_ID})\) ", _RULES)
_WITHOUT_JOB, _MEANINGS_WITHOUT_JOB = combine("", [rule for rule in _RULES if not rule.needs_job])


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
