"""The logs of HTCondor's other daemons: which daemon wrote a file, and one event for each line that has a header."""

import re
from collections import Counter
from functools import lru_cache, partial
from typing import NamedTuple

from ..base import Context, Fields, Format, Sample, State, present
from ..times import iso
from .daemon_lines import HeadedLineParser, level_of, pid_in, sampled_headers
from .daemon_messages import interpret

DATASET = "htcondor.daemon"

SCHEDD, ROUTER, SHADOW, DAGMAN = OF_A_QUEUE = "condor_schedd", "condor_job_router", "condor_shadow", "condor_dagman"
"""These work on the jobs of their own host's schedd. Any other daemon names the jobs of other hosts."""
GAHP_WORKER = "condor_c-gahp_worker_thread"


class _Daemon(NamedTuple):
    """How to tell the log of one daemon."""

    process: str
    file_name: str
    """A pattern for a part of its usual name."""
    own_words: str = ""
    """A pattern for the start of messages that no other daemon writes. With it, the log is read by default."""


_DAEMONS = (
    _Daemon(
        SCHEDD,
        r"Schedd?Log|AuditLog",
        r"Submitting new job |Command=\w+, peer=|AuthMethod=|Set Attribute for job |TransferQueueManager |Shadow pid "
        r"|Started shadow for |Negotiating for owner|Number of Active Workers|Job \S+ (?:put on|released from) hold"
        r"|Sent ad to central manager for |Started condor_gmanager |Examining SciToken ",
    ),
    _Daemon(ROUTER, r"JobRouterLog", r"JobRouter[ :]"),
    _Daemon(SHADOW, r"ShadowLog", r"\([0-9?]+\.[0-9?]+\) \([0-9]+\):|Initializing a \w+ shadow "),
    _Daemon(
        DAGMAN,
        r"dagman\.out",
        r"Event: ULOG_|Of [0-9]+ nodes total|DAG status: |Number of idle job procs|Submitting (?:HT)?Condor Node ",
    ),
    _Daemon(
        GAHP_WORKER,
        r"CGAHPWorkerLog",
        r"Adding \S+ to \w+ batch|Error (?:connecting to|locating|sending files to|receiving files from) schedd ",
    ),
    _Daemon("condor_c-gahp", r"CGAHPLog"),
    _Daemon("condor_collector", r"CollectorLog|AuditPayloadLog"),
    _Daemon("condor_master", r"MasterLog"),
    _Daemon("condor_negotiator", r"NegotiatorLog|MatchLog"),
    _Daemon("condor_procd", r"ProcLog"),
    _Daemon("condor_shared_port", r"SharedPortLog"),
    _Daemon("condor_startd", r"Startd?Log"),
    _Daemon("condor_starter", r"StarterLog"),
)
_BY_DEFAULT = {each.process: re.compile(each.own_words) for each in _DAEMONS if each.own_words}
_USUAL_NAME = re.compile(r"[A-Z][A-Za-z]+Log(?:\.|$)")
_BANNER = re.compile(r"\*\* \S+ \((CONDOR_\w+)\) STARTING UP")
_ACCESS_LEVEL = re.compile(r"access level (\w+)")
_CONNECTION = re.compile(r"\(cid:([0-9]{1,20})\)")

_OF_A_CONNECTION = ("htcondor.peer", "htcondor.auth_method", "htcondor.token_issuer", "user.dn", "user.name")
_MAX_CLIENTS = 200
_LONGEST_VALUE = 500
_CONNECTION_MS = 300_000
"""A schedd numbers its connections anew when it starts, and an AuditLog does not show that."""


class DaemonParser(HeadedLineParser):
    """Parses the log of one daemon. If that is not given, the file's name or the daemon's first words tell it."""

    def __init__(self, context: Context, state: State, process: str | None = None) -> None:
        super().__init__(context, state)
        self._state = state
        self._is_known = process is not None
        self._process = process or state.get("process") or _named_in(context.name)
        self._clients: dict[str, tuple[int, Fields]] = state.setdefault("clients", {})
        """For each connection, oldest first: when it was made, and who made it."""

    def _read(self, body: list[str], start: int, tags: str, time_ms: int) -> tuple[str, Fields]:
        text = body[0][start:].lstrip()
        message = "\n".join([body[0][start:], *body[1:]]).strip() if len(body) > 1 else text
        event: Fields = {"event.dataset": DATASET, "message": message}
        pid, connection = _read_tags(tags)
        if pid is not None:
            event["process.pid"] = pid
        event["event.action"] = action = interpret(text, event)
        event["log.level"] = _level(action, tags)
        if action != "other" or self._state.get("held"):
            self._follow(action, text, event)
        if action == "job_submitted":
            event["job.submit_time"] = iso(time_ms)
        if connection:
            self._name_client(connection, action, event, time_ms)
        if self._process:
            event["process.name"] = self._process
        self._name_queue(event)
        return body[0], event

    def _follow(self, action: str, text: str, event: Fields) -> None:
        held = self._state.pop("held", None)
        if action == "job_held" and "hold.reason" not in event:  # DAGMan gives the reason on the next line
            self._state["held"] = present({name: event.get(name) for name in ("job.id", "htcondor.dag_node")})
            event["event.action"] = "node_event"
        elif action == "job_held" and held and "job.id" not in event:
            event |= held
        elif action == "authorization_failed" and "htcondor.reason" in event:
            self._recall_reason(event)
        elif action == "daemon_start":
            self._clients.clear()
            if not self._is_known:
                self._process = self._state["process"] = _started_in(text)

    def _recall_reason(self, event: Fields) -> None:
        """A daemon says only once why it denies a client, and after that refers to that line."""
        reasons: dict[str, str] = self._state.setdefault("denials", {})
        level = _ACCESS_LEVEL.search(event["message"])
        client = f"{event.get('user.name')} {event.get('htcondor.peer')} {level and level[1]}"[:_LONGEST_VALUE]
        if event["htcondor.reason"].startswith("cached result for "):
            event["htcondor.reason"] = reasons.get(client, event["htcondor.reason"])
        elif event["message"].startswith("PERMISSION DENIED to "):
            _keep(reasons, client, event["htcondor.reason"][:_LONGEST_VALUE])

    def _name_client(self, connection: str, action: str, event: Fields, time_ms: int) -> None:
        """An audit names the client once for each connection, and then tells what it did."""
        since_ms, client = self._clients.get(connection, (time_ms, {}))
        if action in ("connection", "token_presented") or abs(time_ms - since_ms) > _CONNECTION_MS:
            since_ms, client = time_ms, {}
            self._clients.pop(connection, None)
        if action in ("connection", "token_presented", "authenticated"):
            client = client | {name: event[name][:_LONGEST_VALUE] for name in _OF_A_CONNECTION if name in event}
            _keep(self._clients, connection, (since_ms, client))
        event |= client | event

    def _name_queue(self, event: Fields) -> None:
        """Only a job of this host's schedd has a `job.id`. The daemon names that host when it starts."""
        host = event.pop("job.submit_host", None)
        if self._process not in OF_A_QUEUE:
            if "job.id" in event:
                event["htcondor.remote_job_id"] = event.pop("job.id")
            return
        if host:
            self._state["host"] = host.lower()[:_LONGEST_VALUE]
        if "host" in self._state:
            event["job.submit_host"] = self._state["host"]


def _keep(table: State, key: str, value: object) -> None:
    table[key] = value
    if len(table) > _MAX_CLIENTS:
        del table[next(iter(table))]


@lru_cache(maxsize=256)
def _read_tags(tags: str) -> tuple[int | None, str | None]:
    connection = _CONNECTION.search(tags)
    return pid_in(tags), connection and connection[1]


_level = lru_cache(maxsize=1024)(level_of)


def _named_in(file_name: str) -> str | None:
    return next((each.process for each in _DAEMONS if re.search(each.file_name, file_name, re.IGNORECASE)), None)


def _started_in(text: str) -> str | None:
    """The executable's name, which the line itself lacks where DAGMan runs as a job."""
    banner = _BANNER.match(text)
    return banner and banner[1].lower().replace("_c_gahp", "_c-gahp")


@lru_cache(maxsize=1)  # each format asks in turn
def writer_of(sample: Sample) -> str | None:
    """The daemon whose log this is: by its words on starting, else by the file's name, else by its own messages."""
    headers, is_quotation = sampled_headers(sample)
    if not headers:
        return None
    messages = [header.string[header.end() :].lstrip() for header in headers]
    started = None if is_quotation else next(filter(None, map(_started_in, messages)), None)
    if named := started or _named_in(sample.name):
        return named
    if is_quotation or _USUAL_NAME.match(sample.name):
        return None
    found = Counter(process for process, words in _BY_DEFAULT.items() for text in messages if words.match(text))
    return max(found, key=found.__getitem__, default=None)


def _format(process: str) -> Format:
    def recognise(sample: Sample) -> bool:
        return writer_of(sample) == process

    parser = partial(DaemonParser, process=process)
    return Format(f"{DATASET}.{process}", (DATASET,), recognise, parser, open_ended=True)


# The first recognises nothing, so it reads only what an input gives this dataset.
FORMATS = (Format(DATASET, (DATASET,), lambda _: False, DaemonParser, open_ended=True), *map(_format, _BY_DEFAULT))
