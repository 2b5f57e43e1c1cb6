"""The GridmanagerLog: one event for each line that has a header."""

import re
from functools import lru_cache

from ..base import Context, Fields, Format, Sample, State, present
from .ads import ATTRIBUTE, is_open_string, literal
from .ce import CeByJob, grid_fields
from .daemon_lines import JOB_ID, HeadedLineParser, level_of, pid_in, sampled_headers
from .messages import ACTIONS, interpret
from .terminal import unwrap

DATASET = "htcondor.gridmanager"

_UPDATING = re.compile(rf"Updating classad values for ({JOB_ID}):")
_DELETING = re.compile(rf"Deleting job ({JOB_ID}) from schedd")
_INDENT = "   "
_FILE_NAME = "GridmanagerLog"
_MAX_OPEN_UPDATES = 1000

# GM_DELETE is no end: a held job passes through it too, and comes back when it is released.
_LAST_STATES = ("GM_DONE_SAVE", "GM_DONE_COMMIT")

_ROUTINE = re.compile(
    r"GAHP\[\d|GAHP server pid|gahp server not up yet|Requesting ping of resource|No jobs left, shutting down"
    r"|Updating classad values for "
)
_OTHER_DAEMONS_FILE = re.compile(r"[A-Z][A-Za-z]+Log(?:\.|$)")


class GridmanagerParser(HeadedLineParser):
    """Parses a GridmanagerLog, in which the lines of several processes may alternate."""

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context, state)
        self._ce_by_job = CeByJob(state)
        self._updates: dict[str, str] = state.setdefault("updates", {})
        """For each process that is listing the changes to a job's ad: that job."""
        stem, _, user = context.name.partition(".")
        self._user = user if stem == _FILE_NAME else ""

    def _read(self, body: list[str], start: int, tags: str, time_ms: int) -> tuple[str, Fields]:
        process, levels, common = _read_tags(tags, self._user)
        event = common.copy()
        event["event.action"] = action = self._read_message(body, start, process, event)
        event["log.level"] = levels[action]
        if not (job := event.get("job.id")):
            return body[0], event
        self._ce_by_job.complete(event, job)
        if event.get("htcondor.gm_state") in _LAST_STATES:
            self._ce_by_job.end(job)
        return f"{job} {body[0]}", event  # the lines of an update don't name their job

    def _read_message(self, body: list[str], start: int, process: str, event: Fields) -> str:
        """Fill `event` from the message that begins at `start`, and return its action."""
        text = body[0][start:]
        indented = text.startswith(_INDENT)
        first = text.lstrip()
        event["message"] = text if indented else first
        if len(body) > 1:
            event["message"] = "\n".join([event["message"], *body[1:]]).rstrip()
        if process in self._updates:
            if indented:
                event["job.id"] = self._updates[process]
                return _read_change(first, body[1:], event)
            del self._updates[process]
        action = interpret(first, event)
        if action == "other":
            self._follow_schedd_contact(first, process, event)
        return action

    def _follow_schedd_contact(self, text: str, process: str, event: Fields) -> None:
        if match := _UPDATING.match(text):
            if len(self._updates) >= _MAX_OPEN_UPDATES:
                del self._updates[next(iter(self._updates))]
            event["job.id"] = self._updates[process] = match[1]
        elif match := _DELETING.match(text):
            self._ce_by_job.end(match[1])


def _read_change(text: str, more: list[str], event: Fields) -> str:
    """Fill `event` from one attribute of an update, and return its action."""
    match = ATTRIBUTE.match(text)
    if not match or (name := match[1].lower()) not in ("holdreason", "gridjobid"):
        return "other"
    value = literal(unwrap([match[2], *more]) if is_open_string(match[2]) else match[2])
    if not isinstance(value, str):
        return "other"
    if name == "gridjobid":
        event |= grid_fields(None, value)
        return "other"
    event |= present({"job.status": "held", "hold.reason": value})
    return "hold"


@lru_cache(maxsize=256)
def _read_tags(tags: str, user: str) -> tuple[str, dict[str, str], Fields]:
    """For the lines that have these tags: a name for their process, the level by action, and the shared fields."""
    pid = pid_in(tags)
    levels = {action: level_of(action, tags) for action in (*ACTIONS, "hold")}
    return str(pid), levels, present({"event.dataset": DATASET, "user.name": user, "process.pid": pid})


def _is_own_message(header: re.Match[str]) -> bool:
    """Every daemon has this header, and some share the wording of failures."""
    text = header.string[header.end() :].lstrip()
    match interpret(text, {}):
        case "other":
            return _ROUTINE.match(text) is not None
        case "daemon_error":
            return "gridmanager" in text or "Gahp Server" in text
        case "operation_failed":
            return header["tags"].endswith("]")
        case _:
            return True


def _recognise(sample: Sample) -> bool:
    headers, is_quotation = sampled_headers(sample)
    if not headers or sample.name.startswith(_FILE_NAME):
        return bool(headers)
    return not is_quotation and not _OTHER_DAEMONS_FILE.match(sample.name) and any(map(_is_own_message, headers))


FORMAT = Format(DATASET, (DATASET,), _recognise, GridmanagerParser, open_ended=True)
