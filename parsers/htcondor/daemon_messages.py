"""What the messages of HTCondor's daemons mean, other than the gridmanager's."""

import re

from ..base import Fields
from .ce import endpoint
from .daemon_lines import JOB_ID, Wording, combine

_JOB = ("job.id",)
_REASON = "htcondor.reason"
_PEER = "htcondor.peer"
_COMMAND = "htcondor.command"
_NODE = "htcondor.dag_node"
_USER = "user.name"

_A_JOB = rf"({JOB_ID})"
_A_USER = r"(?:[^ @]*+@unmapped\w*+|(?:unauthenticated|unmapped) user|([^ @,]++)[^ ,]*+)"
"""The name without its domain, as a job's owner has it. A peer that could not be mapped has none."""
_A_NODE = r"(?:HT)?Condor Node (\S++) \(([0-9]{1,10}\.[0-9]{1,10})\.[0-9]++\)"
_ROUTING = rf"\((?:src={_A_JOB},?|)(?:dest={_A_JOB},?|)(?:route=(.*?)|)\): "
_ROUTED = ("job.id", "htcondor.routed_job_id", "htcondor.route")

# The first match wins.
_WORDINGS = (
    # An audit of a client's connection
    Wording("connection", r"Command=(\w++), peer=(\S++)", (_COMMAND, _PEER)),
    Wording(
        "authenticated",
        rf"AuthMethod=([^ ,]++), AuthId=(?:\(null\)|(?:(https?://[^ ,]++),|)(.*?)), CondorId={_A_USER}",
        ("htcondor.auth_method", "htcondor.token_issuer", "user.dn", _USER),
    ),
    Wording("token_presented", r"(?:Examining SciToken|Remote entity presented valid token) with payload "),
    Wording("job_submitted", rf"Submitting new job {_A_JOB}", _JOB),
    Wording("job_routed", rf'Set Attribute for job {_A_JOB}, RoutedToJobId = "{_A_JOB}"', _ROUTED[:2]),
    Wording("other", rf"(?:Set Attribute for job|Transferring files for jobs) {_A_JOB}", _JOB),
    # Refusals
    Wording(
        "authorization_failed",
        rf"PERMISSION DENIED to {_A_USER} from host (\S++) for (?:command [0-9]++ \((\w++)\)|).*?reason: (.*)",
        (_USER, _PEER, _COMMAND, _REASON),
    ),
    Wording(
        "authorization_failed",
        r"DC_AUTHENTICATE: authentication of (\S++) was successful but (resulted in .*?) \([0-9]++ (\w++)\)",
        (_PEER, _REASON, _COMMAND),
    ),
    Wording(
        "authentication_failed",
        r"DC_AUTHENTICATE: authentication of (\S++) (did not result in a valid mapped user name).*? \([0-9]++ (\w++)\)",
        (_PEER, _REASON, _COMMAND),
    ),
    Wording(
        "authorization_failed",
        r"((?:DaemonCore: |)PERMISSION DENIED.*|SetEffectiveOwner security violation.*|OwnerCheck\b.* failed.*)",
        (_REASON,),
    ),
    Wording(
        "authentication_failed", r"DC_AUTHENTICATE: required authentication of (\S++) failed: (.*)", (_PEER, _REASON)
    ),
    Wording("authentication_failed", r"DC_AUTHENTICATE: reason for authentication failure: (.*)", (_REASON,)),
    Wording(
        "authentication_failed",
        r"(Failed to map SCITOKENS authenticated identity) '([^,']*+),([^']*+)'",
        (_REASON, "htcondor.token_issuer", "user.dn"),
    ),
    Wording(
        "authentication_failed",
        r"(?:SCITOKENS(?::[0-9]++:| error: )|(?=User token (?:has been expired|age|with payload .* revoked)"
        r"|Authentication Failed, |SSL Auth: Error|MAPFILE: ERROR|SECMAN: required authentication with))(.*)",
        (_REASON,),
    ),
    Wording("submit_failed", r"New(?:Cluster|Proc)\(\): (MAX_JOBS_\w++ exceeded.*)", (_REASON,)),
    # The job router
    Wording("routing_failed", rf"JobRouter failure (?:{_ROUTING}|)(.*)", (*_ROUTED, _REASON)),
    Wording("routing_failed", rf"JobRouter {_ROUTING}(failed to .*)", (*_ROUTED, _REASON)),
    Wording("routing_failed", rf"JobRouter: (no route found) for src={_A_JOB}", (_REASON, *_JOB)),
    Wording("routing_failed", r"JobRouter(?: CONFIGURATION ERROR: |: (?=route \S++ is not valid))(.*)", (_REASON,)),
    Wording("route_chosen", rf"JobRouter {_ROUTING}found candidate job", _ROUTED),
    Wording("route_chosen", rf"JobRouter: Found candidate job src={_A_JOB},route=(.*)", ("job.id", "htcondor.route")),
    Wording("job_routed", rf"JobRouter {_ROUTING}submitted job$", _ROUTED),
    Wording("routing_ended", rf"JobRouter {_ROUTING}(?:finalized job|dest job was removed|removing orphaned)", _ROUTED),
    Wording("other", rf"JobRouter (?:warning |){_ROUTING}", _ROUTED),
    Wording("routes_elsewhere", r"Watching destination schedd "),
    Wording("routes_locally", r"Destination schedd \S++ not configured"),
    # Jobs
    Wording("job_held", rf"Job {_A_JOB} put on hold: (.*)", (*_JOB, "hold.reason")),
    Wording(
        "job_held",
        rf"Job {_A_JOB} going into Hold state \(code ([0-9]{{1,9}}),(-?[0-9]{{1,10}})\): (.*)",
        (*_JOB, "hold.code", "hold.subcode", "hold.reason"),
    ),
    Wording("job_released", rf"Job {_A_JOB} released from hold: (.*)", (*_JOB, _REASON)),
    Wording("job_removed", rf"Job {_A_JOB} (?:aborted|is being removed): (.*)", (*_JOB, _REASON)),
    Wording("job_started", rf"Started shadow for job {_A_JOB} on (?:\S++ (<\S++)|)", (*_JOB, _PEER)),
    Wording("job_ended", rf"Job {_A_JOB} terminated: ", _JOB),
    Wording("transfer_failed", r"Do(?:Up|Down)load: (.* failed to (?:send|receive) file.*)", (_REASON,)),
    # DAGMan
    Wording("job_held", rf"Event: ULOG_JOB_HELD for {_A_NODE}", (_NODE, *_JOB)),
    Wording("job_held", r"Hold reason: (.*)", ("hold.reason",)),
    Wording("node_event", rf"Event: ULOG_\w++ for {_A_NODE}", (_NODE, *_JOB)),
    Wording("node_failed", rf"Node (\S++) job proc \({_A_JOB}\.[0-9]++\) (failed.*)", (_NODE, *_JOB, _REASON)),
    Wording("node_failed", r"(?:PRE|POST) Script of (?:[Nn]ode|Job) (\S++) (failed.*|died.*)", (_NODE, _REASON)),
    Wording("other", rf"Node (\S++) job proc \({_A_JOB}\.", (_NODE, *_JOB)),
    Wording("other", rf"assigned (?:HT)?Condor ID \({_A_JOB}\.", _JOB),
    # A GAHP worker, which talks to CEs
    Wording(
        "request_failed",
        r"Error (?:connecting to|locating|sending files to|receiving files from) schedd ([^ :]++):? *(.*)",
        ("ce.host", _REASON),
    ),
    Wording("other", rf"Adding {_A_JOB} to \w++ batch", _JOB),
    # Any daemon
    Wording("daemon_error", r'ERROR "(.*)" at line [0-9]++ in file ', (_REASON,)),
    Wording("daemon_start", r"\*\* \S++ \(CONDOR_\w++\) STARTING UP"),
    Wording("daemon_exit", r"\*{4} \S++ \(\S++ pid [0-9]++ EXITING WITH STATUS"),
    Wording(
        "other", r"DaemonCore: (?:private |)command socket at <(?:[^>]*?[?&]alias=([\w.-]++)|)", ("job.submit_host",)
    ),
    Wording("other_error", r"(?:ERROR|Error)\b"),
    Wording("other", ""),
)

_SHADOW = rf"(?:\((?:{_A_JOB}|\?\.\?)\) \(([0-9]{{1,10}})\): *+|)"
"""Many shadows write to one log, each with its job and its pid before the message."""
_MESSAGE, _MEANINGS = combine(_SHADOW, _WORDINGS)
_ANY_JOB = re.compile(rf"(?:[Jj]ob(?: ID is| with ID:|Id:|)|^Matched|^Rejected) {_A_JOB}(?![.]?[0-9])")
_ANY_PEER = re.compile(r"(?:from|to|with|at) (<[^ >]{1,300}+)")
_CLAIMS = {"htcondor.token_issuer": re.compile(r'"iss": ?"([^"]++)"'), "user.dn": re.compile(r'"sub": ?"([^"]++)"')}


def interpret(text: str, event: Fields) -> str:
    """Give `event` the fields that the first line of a message states, and return its action."""
    match = _MESSAGE.match(text)
    assert match  # the last wording matches anything
    action, groups = _MEANINGS[match.lastindex]
    if match[2]:
        event["process.pid"] = int(match[2])
        if match[1]:
            event["job.id"] = match[1]
    if groups:
        for group, name in groups:
            if value := match[group]:
                event[name] = int(value) if name.endswith("code") else value
        if "ce.host" in event:
            event |= endpoint(event.pop("ce.host"))
    elif action == "token_presented":
        event |= {name: claim[1].replace("\\/", "/") for name, form in _CLAIMS.items() if (claim := form.search(text))}
    else:
        if "." in text and "job.id" not in event and (job := _ANY_JOB.search(text)):
            event["job.id"] = job[1]
        if "<" in text and (peer := _ANY_PEER.search(text)):
            event[_PEER] = peer[1]
    if _PEER in event and (host := _host_in(event.pop(_PEER))):
        event[_PEER] = host
    return action


def _host_in(address: str) -> str | None:
    """A bare IPv6 address has no brackets, and so no port."""
    return address if address.count(":") > 1 and address[0] not in "<[" else endpoint(address).get("ce.host")
