"""The accounting log of Torque and PBS: `date;type;job id;key=value key=value ...`."""

import re
from collections.abc import Callable

from ..base import Context, State
from ..text import MAX_PIECES, storable
from .usage import BatchType, Usage, add_durations, add_memory, add_times, columns_of, duration, integer, names
from .verdict import DroppedLineError, EventRow, add_if_usual, clock_seconds, read

DELETION = "apel.deletion"
"""A job that is deleted while it waits gets no `E` record, and is no loss."""

# The server's own log has the same date, but a four-digit code in place of the letter.
_START = r"[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2};([A-Za-z]);"
_LINE = re.compile(rf"{_START}([^;]*+);(.*)")
_BEFORE_KEY = re.compile(r"\s(?=[\w.-]++=)")
_USER = re.compile(r"[; ]user=(\S*)")
_MEMORY = re.compile(r"(-?[0-9]{1,18})([kmgt]?b)", re.IGNORECASE | re.ASCII)
_BYTES = {"b": 1, "kb": 1024, "mb": 1024**2, "gb": 1024**3, "tb": 1024**4}
_USUAL_KEYS = (*(f"resources_used.{key}" for key in ("walltime", "cput", "mem", "vmem")), "exec_host")
_USUAL = re.compile(
    r"(?:\d+(?::\d\d:\d\d)? ){2}(?:\d{1,15}kb ){2}(?:[^\s/+]+/(?:\d{1,4}-)?\d{1,4}(?:\+|$))+(?<!\+)", re.ASCII
)
_SLOTS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})|\*([0-9]{1,9}))?")


def _read(match: re.Match[str], context: Context, state: State) -> Usage | None:
    kind, job_id, rest = match.groups()
    if kind in "DA" and job_id:  # dated by its neighbour, so that it changes no other line's time and id
        return None, {"event.dataset": DELETION, "event.action": "job_deleted", "job.id": job_id}
    if kind != "E":
        return None
    values, is_plain = _values(rest)
    start, end = _time(values.get("start", "")), _time(values.get("end", ""))
    if not end:
        raise ValueError("a finished job has no end")
    wall = duration(values.get("resources_used.walltime", ""))
    cpu = duration(values.get("resources_used.cput", ""))
    resident = _bytes(values.get("resources_used.mem", ""))
    virtual = _bytes(values.get("resources_used.vmem", ""))
    hosts, cores, is_ascending = _placement(values.get("exec_host", ""))
    user, group = values.get("user"), values.get("group")
    fields = names(job_id, values.get("jobname"), user, group, values.get("queue"))
    add_times(fields, _time(values.get("ctime", "")), start, end)
    if cores:
        fields["job.cores"] = cores
    if hosts:
        fields["job.nodes"], fields["job.exec_hosts"] = len(hosts), hosts
    add_memory(fields, resident, virtual)
    if (status := integer(values.get("Exit_status", ""))) is not None:
        fields["apel.exit_status"] = status
    add_durations(fields, wall, cpu)
    is_usual = is_plain and user and group and _USUAL.fullmatch(" ".join([values.get(key, "") for key in _USUAL_KEYS]))
    if is_usual and is_ascending and start and wall is not None and cpu is not None:
        add_if_usual(fields, (end - start) / 1000, int(wall), int(cpu))
    return end, fields


def _values(text: str) -> tuple[dict[str, str], bool]:
    """The pairs, and whether no value holds a space or a semicolon."""
    try:
        return _pairs(text), ";" not in text
    except ValueError:
        return dict(item.rstrip().split("=", 1) for item in _BEFORE_KEY.split(text, MAX_PIECES) if "=" in item), False


def _pairs(text: str) -> dict[str, str]:
    return dict([word.split("=", 1) for word in text.split(None, MAX_PIECES)])


def _as_apel(line: str, context: Context) -> EventRow | None:
    _, kind, job, rest, *surplus = columns_of(line, ";", 4)
    if kind != "E":
        return None
    if surplus:
        raise DroppedLineError("a value holds a semicolon")
    try:
        values = _pairs(rest)
    except ValueError:
        raise DroppedLineError("a value holds a space") from None

    def number(key: str, convert: Callable[[str], int] = int) -> int:
        return read(key, convert, values[key])

    try:
        wall, cpu = number("resources_used.walltime", _seconds), number("resources_used.cput", _seconds)
        start, end, user, group = number("start"), number("end"), values["user"], values["group"]
        sizes = number("resources_used.mem", _without_unit), number("resources_used.vmem", _without_unit)
    except KeyError as error:
        raise DroppedLineError(f"it has no {error.args[0]}") from None
    if min(wall, cpu) < 0 or end < start:
        raise DroppedLineError("a duration is negative" if min(wall, cpu) < 0 else "it ends before it starts")
    return EventRow(job, user, wall, cpu, start, end, *sizes, *_entries(values.get("exec_host", "")), group)


def _seconds(text: str) -> int:
    return clock_seconds(text) if ":" in text else int(text)


def _without_unit(size: str) -> int:
    """APEL cuts off two characters, whatever they are."""
    return int(size[:-2])


def _entries(exec_host: str) -> tuple[int | None, int]:
    """The cores and nodes as APEL counts them: `a/0*8` is one core."""
    parts = [part.split("/") for part in exec_host.split("+", MAX_PIECES)]
    try:
        if min(map(len, parts)) != 2:
            return None, 0
        spans = (slot.split("-") for part in parts for slot in part[1].split(",", MAX_PIECES))
        cores = sum(int(span[1]) - int(span[0]) + 1 if len(span) > 1 else 1 for span in spans)
    except ValueError:
        return None, 0
    return cores, len({part[0] for part in parts})


def _time(text: str) -> int | None:
    seconds = integer(text)
    return seconds and seconds * 1000


def _bytes(text: str) -> int | None:
    match = _MEMORY.fullmatch(text)
    return storable(int(match[1]) * _BYTES[match[2].lower()]) if match else None


def _placement(exec_host: str) -> tuple[list[str], int, bool]:
    """The distinct hosts and the slots in `a/0-1,5+b/3` or PBS Professional's `a/0*8`, and whether no range falls."""
    hosts = {}
    cores, is_ascending = 0, True
    for part in exec_host.split("+", MAX_PIECES):
        host, _, slots = part.partition("/")
        if host:
            hosts[host] = True
        for first, last, count in _SLOTS.findall(slots):
            cores += abs(int(last) - int(first)) + 1 if last else int(count or 1)
            is_ascending = is_ascending and not (last and int(last) < int(first))
    return list(hosts), cores, is_ascending


def _identify(line: str) -> tuple[str, str]:
    match, user = _LINE.match(line), _USER.search(line)
    return match[2] if match else "", user[1] if user else ""


PBS = BatchType("PBS", _LINE, _read, re.compile(_START), _identify, _as_apel)
