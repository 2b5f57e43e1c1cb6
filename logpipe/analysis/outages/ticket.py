"""An incident as plain text for another site: what failed, when, how many jobs, some log lines, and what to check."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS
from logpipe.analysis.holds.model import LOGS, USERLOG
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.outages.model import DOWN, DYING, PING_MS, UNACCEPTED, UNSTARTED
from logpipe.analysis.outages.progress import going_by
from logpipe.analysis.outages.report import Data
from logpipe.enrich.redaction import redact
from logpipe.parsers.base import Fields
from logpipe.phrases import counted, minute, period, shortened, spoken
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Not
from logpipe.stores.window import Window, event_ms, milliseconds

_WIDTH = 78
_LINES = 6
_READ = 50
_CAUSES = 3
_LONGEST_READ = 4000
_LONGEST_LINE = 600

_FAILURE = Equals("log.level", "error")
_HOLD = Equals("event.action", "hold")
_LINES_BY_SIGNAL: dict[str, Condition] = {
    DOWN: one_of("event.action", ("resource_down", "resource_still_down", "resource_up")),
    "failures": _FAILURE,
    UNACCEPTED: Equals("event.action", "job_ad_info"),
    UNSTARTED: Equals("event.action", "grid_submit"),
    DYING: AllOf((Equals("event.action", "terminate"), Not(Equals("job.status", "completed")))),
}

_UNREACHABLE = "whether the CE's host and services were running, and its port could be reached from outside"
_ACCESS = "the CE's authentication methods, map file, token issuers, CA files and CRLs, and its clock"
_SPOOL = "the free space and the permissions of the CE's spool, and of the worker nodes' scratch directories"
_CHECKS = {
    DOWN: _UNREACHABLE,
    UNACCEPTED: "whether the CE's schedd hangs or is overloaded",
    UNSTARTED: "whether the CE's routes and the batch system behind it start our jobs, and our share there",
    DYING: "what our jobs print on the worker nodes, and whether those have CVMFS, disk space and outbound network",
    "network": _UNREACHABLE,
    "authentication": _ACCESS,
    "credential": _ACCESS,
    "routing": "whether a route of the job router matches our jobs, and whether a route has reached its limit",
    "site": "whether the CE still has our jobs, and whether a limit or the batch system refused them",
    "container": "the container runtime on the worker nodes, and their access to the image",
    "disk": _SPOOL,
    "transfer_input": _SPOOL,
    "transfer_output": _SPOOL,
}
"""What the people who run a CE can look at, by signal and by category."""
_OWN_LOGS = "what the CE's own logs say at these times"

_PATH = re.compile(r"(?<![\w/>.:-])(?:~\w*|\.)?/[^\s'\"|:]+")
_SITES_PART = re.compile(
    r"(?!.*/(?:home|users?)/.*/(?:execute|spool)/).*?/(?:execute|spool)/(?:condor/)?(?:dir_)?[0-9]+/"
    r"|/(?:bin|cvmfs|etc|opt|usr|var)/(?:(?!(?:home|users?)/)[^/]+(?:/|$))*"
)
"""A site needs to see its own directories and the software, but not what a job or a user keeps anywhere."""
_PRIVATE = (
    (r"\b(by user|for user|(?i:owner|user) ?[=:]) ?\"?[^\s)\",]+\"?", r"\1 <user>"),
    (r"/(?:DC|C|O|OU|CN)=[^'\"|;]*|\b(?:DC|C|O|OU|CN)=[^'\"|;]*", "<DN>"),
    (r" with arguments .*?(?=: \(errno|: invalid interpreter|$)", " with arguments <arguments>"),
    (r"(?<![\w.@+-])(?!slot|glidein)[\w.+-]+@(?=\w)", "<user>@"),
    (r"(?<=://)([^/\s'\"]*)/[^\s'\"|]*", r"\1/<path>"),
    (r"\b[A-Za-z]:\\[^\s'\"|]*", "<path>"),
)
"""What names a user, or tells of a user's work."""


def ticket_text(store: Store, incident: Data) -> str:
    """`incident` is a document of `describe`."""
    events = _sample(store, incident)
    users = _users(store, events, incident["holds"][:_READ])
    start_ms, last_ms = milliseconds(incident["start"]), milliseconds(incident["last_seen"])
    if incident["end"]:
        when = f"{period(start_ms, last_ms)} UTC, {spoken(last_ms - start_ms)}."
    else:
        when = f"Since {minute(start_ms)} UTC. It was still failing at {minute(last_ms)} UTC."
    about = {
        "Site": ", ".join(incident["sites"]),
        "CE": ", ".join(incident["ces"]),
        "From": ", ".join(incident["submit_hosts"]),
        "When": when,
        "Jobs": _jobs(incident),
        "Fault": incident["fault"],
        "Downtime": {True: incident["declaration"], False: "None was declared.", None: ""}[incident["declared"]],
    }
    causes = [each for each in incident["causes"][:_CAUSES] if each["example"]]
    lines = [_line(event, users) for event in events] or [_public(each["example"], users) for each in causes]
    sections = (
        [f"Subject: {_plain(incident['summary'])} ({minute(start_ms)} UTC)"],
        [line for label, text in about.items() if text for line in _wrapped(f"{label + ':':<10}", text)],
        _items("What we saw:", (_public(each, users) for each in incident["evidence"])),
        ["From our logs (times are UTC):" if events else "The errors:", *(f"  {line}" for line in lines)] * bool(lines),
        _items("Please check:", _checks(incident)),
        [f"Our reference is incident {incident['id']}."],
    )
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _jobs(incident: Data) -> str:
    held = len({(hold["submit_host"], hold["job_id"] or hold["id"]) for hold in incident["holds"]})
    if not incident["jobs"]:
        return "None is known to have failed."
    least = "At least " if incident["holds_unknown_for"] else ""
    return f"{least}{counted(incident['jobs'], 'job')} affected" + (f", {held:,} put on hold." if held else ".")


def _checks(incident: Data) -> list[str]:
    if incident["scope"] != "ce":
        return [incident["remedy"]]
    if incident["node"]:
        return [f"The worker node {incident['node']}, on which nearly all of these jobs were held."]
    keys = (*incident["signals"], *(each["category"] for each in incident["causes"][:_CAUSES]))
    checks = dict.fromkeys((*(_CHECKS[key] for key in keys if key in _CHECKS), _OWN_LOGS))
    return [f"{check[0].upper()}{check[1:]}." for check in checks]


def _sample(store: Store, incident: Data) -> list[Fields]:
    """A few lines that differ, oldest first."""
    hosts = SubmitHosts(store)
    found: dict[object, Fields] = {}
    for is_late, condition in _places(incident):
        events = [
            each for each in store.search(where(LOGS, condition), _READ) if hosts.of(each) in incident["submit_hosts"]
        ]
        for event in events if is_late else events[::-1]:
            kind = event["event.dataset"], event["event.action"], event.get("hold.signature")
            found.setdefault((is_late, kind), event | {"job.submit_host": hosts.of(event)})
    distinct = {event["event.id"]: event for event in found.values()}
    return sorted(list(distinct.values())[:_LINES], key=event_ms)


def _places(incident: Data) -> Iterator[tuple[bool, Condition]]:
    """Where the lines of its start and of its end are. Holds are found by their jobs, as not all are the incident's."""
    is_ce, subject = incident["scope"] == "ce", incident["subject"]
    place = Equals("ce.host", subject) if is_ce else going_by((subject.rpartition("@")[2],))
    kinds = AnyOf(tuple(_LINES_BY_SIGNAL[each] for each in incident["signals"] if each in _LINES_BY_SIGNAL))
    start_ms, last_ms = milliseconds(incident["start"]), milliseconds(incident["last_seen"])
    holds = [hold for hold in incident["holds"] if hold["job_id"]]
    ends = Window(start_ms, start_ms + 1000), Window(max(last_ms - PING_MS, start_ms), last_ms + 1000)
    for is_late, window in zip((False, True), ends, strict=True):
        yield is_late, AllOf((place, kinds, window.on()))
        for hold in holds[-1:] if is_late else holds[:1]:
            time_ms = milliseconds(hold["time"])
            around = Window(time_ms, time_ms).widened(MAX_DISAGREEMENT_MS)
            yield is_late, AllOf((Equals("job.id", hold["job_id"]), AnyOf((_FAILURE, _HOLD)), around.on()))


def _users(store: Store, events: list[Fields], holds: list[Data]) -> set[str]:
    """The owners of the jobs that may be quoted. A message may name them in any way."""
    jobs = {(event["job.submit_host"], event["job.id"]): event_ms(event) for event in events if "job.id" in event}
    jobs |= {(hold["submit_host"], hold["job_id"]): milliseconds(hold["time"]) for hold in holds if hold["job_id"]}
    records = JobLookup(store).records(jobs)
    owners = (records[job].facts(time_ms).user for job, time_ms in jobs.items())
    return set(filter(None, (*owners, *(event.get("user.name") for event in events))))


def _line(event: Fields, users: set[str]) -> str:
    """It is not wrapped, so that it can be searched for."""
    is_event_log = event["event.dataset"] == USERLOG
    source = f"{event['job.submit_host']} {'event log' if is_event_log else 'GridmanagerLog'}"
    job = f"({event['job.id']}) " if is_event_log and "job.id" in event else ""
    return f"{event['@timestamp'][:19].replace('T', ' ')} {_plain(source)}: {job}{_public(event['message'], users)}"


def _public(text: str, users: set[str]) -> str:
    """A log's text without secrets, which an earlier release may have stored, and without what it says of users."""
    text = _plain(redact(text))[:_LONGEST_READ]
    for pattern, replacement in _PRIVATE:
        text = re.sub(pattern, replacement, text)
    text = _PATH.sub(_public_path, text)
    for user in users:
        text = re.sub(rf"(?<![\w.<-]){re.escape(user)}(?![\w-]|\.\w)", "<user>", text)
    return shortened(text, _LONGEST_LINE)


def _public_path(path: re.Match[str]) -> str:
    kept = part[0] if (part := _SITES_PART.match(path[0])) else ""
    return kept if kept == path[0] else f"{kept}<path>"


def _plain(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _items(title: str, texts: Iterable[str]) -> list[str]:
    lines = [line for text in texts for line in _wrapped("  - ", text)]
    return [title, *lines] if lines else []


def _wrapped(lead: str, text: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(_plain(text))
