"""The accounting log of Torque and PBS: `date;type;job id;key=value key=value ...`."""

import re

from ..base import Context, State
from ..text import MAX_PIECES, storable
from .usage import BatchType, Usage, add_durations, add_memory, add_times, duration, integer, names, negative_value

# The server's own log has the same date, but a four-digit code in place of the letter.
_START = r"[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2};([A-Za-z]);"
_LINE = re.compile(rf"{_START}([^;]*+);(.*)")
_BEFORE_KEY = re.compile(r"\s(?=[\w.-]++=)")
_USER = re.compile(r"[; ]user=(\S*)")
_MEMORY = re.compile(r"(-?[0-9]{1,18})([kmgt]?b)", re.IGNORECASE | re.ASCII)
_BYTES = {"b": 1, "kb": 1024, "mb": 1024**2, "gb": 1024**3, "tb": 1024**4}
_SLOTS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})|\*([0-9]{1,9}))?")


def _read(match: re.Match[str], context: Context, state: State) -> Usage | None:
    kind, job_id, rest = match.groups()
    if kind != "E":
        return None
    values, plain = _values(rest)
    start, end = _time(values.get("start", "")), _time(values.get("end", ""))
    if not end:
        raise ValueError("a finished job has no end")
    wall = duration(values.get("resources_used.walltime", ""))
    cpu = duration(values.get("resources_used.cput", ""))
    resident = _bytes(values.get("resources_used.mem", ""))
    virtual = _bytes(values.get("resources_used.vmem", ""))
    hosts, cores = _placement(values.get("exec_host", ""))
    user, group = values.get("user"), values.get("group")
    loaded = plain and start is not None and start <= end and None not in (user, group, resident, virtual)
    fields = names(job_id, values.get("jobname"), user, group, values.get("queue"))
    add_times(fields, _time(values.get("ctime", "")), start, end)
    if cores:
        fields["job.cores"] = cores
    if hosts:
        fields["job.nodes"], fields["job.exec_hosts"] = len(hosts), hosts
    add_memory(fields, resident, virtual)
    if (status := integer(values.get("Exit_status", ""))) is not None:
        fields["apel.exit_status"] = status
    if problem := negative_value(wall, cpu, resident, virtual):
        fields["apel.problem"] = problem
    add_durations(fields, wall, cpu, loaded)
    return end, fields


def _values(text: str) -> tuple[dict[str, str], bool]:
    """The pairs, and whether APEL can split them too: a space or a semicolon in a value defeats it."""
    try:
        return dict([word.split("=", 1) for word in text.split(None, MAX_PIECES)]), ";" not in text
    except ValueError:
        return dict(item.rstrip().split("=", 1) for item in _BEFORE_KEY.split(text, MAX_PIECES) if "=" in item), False


def _time(text: str) -> int | None:
    seconds = integer(text)
    return seconds and seconds * 1000


def _bytes(text: str) -> int | None:
    match = _MEMORY.fullmatch(text)
    return storable(int(match[1]) * _BYTES[match[2].lower()]) if match else None


def _placement(exec_host: str) -> tuple[list[str], int]:
    """The distinct hosts and the number of slots in `a/0-1,5+b/3`, or in PBS Professional's `a/0*8`."""
    hosts = {}
    cores = 0
    for part in exec_host.split("+", MAX_PIECES):
        host, _, slots = part.partition("/")
        if host:
            hosts[host] = True
        for first, last, count in _SLOTS.findall(slots):
            cores += abs(int(last) - int(first)) + 1 if last else int(count or 1)
    return list(hosts), cores


def _identify(line: str) -> tuple[str, str]:
    match, user = _LINE.match(line), _USER.search(line)
    return match[2] if match else "", user[1] if user else ""


PBS = BatchType("PBS", _LINE, _read, re.compile(_START), _identify)
