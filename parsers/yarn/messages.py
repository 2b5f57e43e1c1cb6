"""The ResourceManager's messages about scheduling, found by their fixed words and never by the logger's name."""

import re
from dataclasses import dataclass

from ..base import Fields
from . import resources
from .resources import Resource

DATASET = "yarn.scheduler"

_APP_ID = r"application_[0-9]++_[0-9]{4,}+"
_APP = rf"(?P<app>{_APP_ID})"
_HOST = r"(?P<host>[^\s']+?)(?::[0-9]+)?"
_RES = r"<[^<>]*+>"
_REFUSED = rf"Assigning container failed on node '{_HOST}'? because"

_FORMS = tuple(
    (action, re.compile(pattern.replace(" ", " ++")))
    for action, pattern in (
        (
            "cluster_state",
            rf"(?:FairScheduler state: )?Cluster Capacity: (?P<capacity>{_RES}) Allocations: (?P<allocated>{_RES})"
            rf" Availability: (?P<available>{_RES}) Demand: (?P<demand>{_RES})",
        ),
        ("max_share_exceeded", rf"{_REFUSED} queue resource usage is larger than MaxShare"),
        ("node_has_reservation", rf"{_REFUSED} it has reserved containers"),
        (
            "request_exceeds_max_share",
            rf"Resource usage plus resource request: (?P<usage>{_RES}) exceeds maximum resource allowed:\s*+"
            rf"(?P<limit>{_RES}) in queue (?P<queue>.+)",
        ),
        ("am_limit_exceeded", rf"AM resource request: (?P<request>{_RES}) exceeds maximum AM resource allowed"),
        ("request_exceeds_node", rf"Resource request: (?P<request>{_RES}) exceeds the available resources of the node"),
        ("request_reserved", rf"{_APP}'s resource request is reserved"),
        ("reservation_failed", rf"Couldn't creat(?:e|ing) reservation for (?:app: )?{_APP},"),
        ("reservation_made", rf"Making reservation: node={_HOST} app_id={_APP}"),
        (
            "container_reserved",
            rf"(?:Reserved|Updated reserved) container container_\w++ on node host: {_HOST} #containers="
            rf".*?for application {_APP}",
        ),
        ("reservation_released", rf"Application {_APP} unreserved on node host: {_HOST} #containers="),
        (
            "application_accepted",
            rf"Accepted application {_APP} from user: (?P<user>[^,]++), in queue: (?P<queue>.+), currently num of",
        ),
        ("node_added", rf"Added node {_HOST} cluster capacity: (?P<capacity>{_RES})"),
        ("node_removed", rf"Removed node {_HOST} cluster capacity: (?P<capacity>{_RES})"),
    )
)

# Other schedulers' messages open with the same words as the second group, so only the first can be called damaged.
_OPENING = re.compile(
    r"(?P<unique>FairScheduler state: |Cluster Capacity: |Assigning container failed on node '"
    r"|Resource usage plus resource request: |AM resource request: |Couldn't creat(?:e|ing) reservation for "
    r"|Making reservation: node=)"
    r"|Resource request: <|Reserved container container_|Updated reserved container |Accepted application "
    rf"|Added node |Removed node |Application {_APP_ID} unreserved|{_APP_ID}'s resource request"
)
_KEYWORDS = {"app": "job.id", "host": "yarn.node.host", "queue": "yarn.queue.name", "user": "user.name"}
_RESOURCES = {
    "capacity": "yarn.cluster.capacity",
    "allocated": "yarn.cluster.allocated",
    "available": "yarn.cluster.available",
    "demand": "yarn.cluster.demand",
    "request": "yarn.request",
    "usage": "yarn.usage_with_request",
    "limit": "yarn.limit",
}
_EXCEPTION = re.compile(r"(?:(?:[\w$]+\.)+[A-Z][\w$]*|[A-Z]\w*(?:Exception|Error))(?=[:( ]|$)", re.ASCII)
_LONGEST_CLASS_NAME = 500


@dataclass(frozen=True, slots=True)
class SchedulerMessage:
    """The event of one message, and the resource request that the message names, if any."""

    event: Fields
    request: Resource | None = None


def find(text: str) -> SchedulerMessage | None:
    """The message in `text`, or None for noise. Raises ValueError if there is one and it is damaged."""
    opening = _OPENING.search(text)
    if opening is None:
        return None
    for action, form in _FORMS:
        if match := form.match(text, opening.start()):
            return _read(action, match)
    if opening["unique"]:
        raise ValueError(f"the message that starts {opening[0].strip()!r} is cut short or has an unknown form")
    return None


def find_whole(text: str) -> SchedulerMessage | None:
    """As `find`, but a damaged message counts as none."""
    try:
        return find(text)
    except ValueError:
        return None


def _read(action: str, match: re.Match[str]) -> SchedulerMessage:
    event = {"event.dataset": DATASET, "event.action": action, "message": match.string[match.start() :]}
    amounts = {}
    for name, text in match.groupdict().items():
        if name in _KEYWORDS:
            event[_KEYWORDS[name]] = text
        else:
            amounts[name] = resources.parse(text)
            event.update(resources.as_fields(_RESOURCES[name], amounts[name]))
    return SchedulerMessage(event, amounts.get("request"))


def problem(text: str, trace: list[str]) -> SchedulerMessage:
    """A warning or an error that is none of the known messages."""
    event = {"event.dataset": DATASET, "event.action": "rm_problem", "message": text}
    if trace and (exception := _EXCEPTION.match(trace[0].lstrip()[:_LONGEST_CLASS_NAME])):
        event["yarn.exception"] = exception[0]
    return SchedulerMessage(event)
