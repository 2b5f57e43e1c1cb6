"""Reads the values in Slurm's cells: numbers, times, ids, nodes and states. An absent or cut one gives None."""

import re
from datetime import tzinfo
from itertools import product
from math import prod

from ..base import Fields
from ..times import to_utc, total_seconds, with_offset

MAX_NODES = 16_384
"""A longer node list is not expanded."""

ABSENT = frozenset(("", "N/A", "n/a", "(null)", "None assigned"))
JOB_ID = r"\d{1,20}+(?:_(?:\d++|\[[\d,:%.-]*+\]?)?|\+\d++)?\+?"
"""`123`, `123_7`, `123_[4-10%2]` or `123+1`, perhaps cut short."""

_LONGEST_NODE_NAME = 255
_COUNT = re.compile(r"([0-9]{1,15})(K?)")
_DURATION = re.compile(r"(?:(?:(\d{1,9})-)?(\d{1,9}):)?(\d{1,9}):(\d\d)(\.\d{1,9})?", re.ASCII)
_MEMORY = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?)([KMGTP]?)")
_STAMP = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d)(?::(\d\d)(?: ?(Z|[+-]\d\d:?\d\d))?|:?\d?\+?)", re.ASCII)
_EPOCH = re.compile("[12][0-9]{9}")
_ARRAY = re.compile(r"(\d++)_(?:(\d{1,10})$|\[([^%\]]*+)(?:%(\d{1,10}))?\]$)?", re.ASCII)
_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?", re.ASCII)
_NODE_PATTERN = re.compile(r"(?>[\w.-]++|\[[\d,-]++\])++", re.ASCII)
_NODE_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")

WAITING = ("pending", "held")
ENDED = ("completed", "failed", "removed")

_CODES_BY_STATUS = {
    "pending": {"PENDING": "PD", "REQUEUED": "RQ", "REQUEUE_FED": "RF", "EXPEDITING": "EXPEDITING"},
    "held": {"REQUEUE_HOLD": "RH", "RESV_DEL_HOLD": "RD", "SPECIAL_EXIT": "SE"},
    "running": {
        "RUNNING": "R",
        "CONFIGURING": "CF",
        "COMPLETING": "CG",
        "RESIZING": "RS",
        "SIGNALING": "SI",
        "STAGE_OUT": "SO",
    },
    "suspended": {"SUSPENDED": "S", "STOPPED": "ST"},
    "completed": {"COMPLETED": "CD"},
    "failed": {
        "FAILED": "F",
        "TIMEOUT": "TO",
        "NODE_FAIL": "NF",
        "OUT_OF_MEMORY": "OOM",
        "BOOT_FAIL": "BF",
        "DEADLINE": "DL",
        "PREEMPTED": "PR",
    },
    "removed": {"CANCELLED": "CA", "REVOKED": "RV"},
}
_STATUS = {state: status for status, codes in _CODES_BY_STATUS.items() for state in codes}
_PREFIXES = {state[:length] for state in _STATUS for length in range(2, len(state) + 1)}
_OWNERS = {prefix: [state for state in _STATUS if state.startswith(prefix)] for prefix in _PREFIXES}

FULL_NAMES = {
    **{prefix: owners[0] for prefix, owners in _OWNERS.items() if len(owners) == 1},
    **{code: state for codes in _CODES_BY_STATUS.values() for state, code in codes.items()},
    "OO": "OUT_OF_MEMORY",
}
"""Every spelling that can be only one state: its name, its name cut short, or its code."""

_HOLD = re.compile(r"JobHeld(?:User|Admin)$|JobHoldMaxRequeue$|job requeued in held state$|.*requeued held$")
_REASON_CODE = re.compile(r"([^\s,]++)(?:,|$)")
_OUT_OF_MEMORY_MARK = 125


def count(text: str) -> int | None:
    """Slurm writes 2048 nodes or CPUs as `2K`."""
    match = _COUNT.fullmatch(text)
    return int(match[1]) * (1024 if match[2] else 1) if match else None


def scaled(number: int | None, unit: int) -> int | None:
    return number * unit if number is not None and number * unit < 2**63 else None


def duration(text: str) -> float | None:
    """Seconds. Two parts are minutes and seconds."""
    match = _DURATION.fullmatch(text)
    return total_seconds(*match.groups()) if match else None


def memory(text: str, bare_unit: int) -> int | None:
    match = _MEMORY.fullmatch(text)
    if not match:
        return None
    size = round(float(match[1]) * (1024 ** ("KMGTP".index(match[2]) + 1) if match[2] else bare_unit))
    return size if size < 2**63 else None


def requested_memory(text: str) -> int | None:
    """A request of 0 asks for all of a node's memory, or states nothing."""
    return memory(text, bare_unit=2**20) or None


def moment(text: str, zone: tzinfo, fold: int = 0) -> int | None:
    """A local time, whose seconds a narrow column may have cut off. SLURM_TIME_FORMAT can add an offset, or be `%s`."""
    if _EPOCH.fullmatch(text):
        return int(text) * 1000
    match = _STAMP.fullmatch(text)
    if not match:
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0")[:6])
    clock = month, day, hour, minute, second
    try:
        return with_offset(match[7], year, clock) if match[7] else to_utc(zone, year, clock, fold)
    except ValueError:
        return None


def id_fields(job_id: str) -> Fields:
    array = _ARRAY.match(job_id)
    if not array:
        return {"job.id": job_id}
    array_id, task, tasks, throttle = array.groups("")
    return {
        "job.id": job_id,
        "slurm.array.job_id": array_id,
        "slurm.array.task_id": count(task),
        "slurm.array.task_count": _task_count(tasks),
        "slurm.array.max_running": count(throttle),
    }


def _task_count(tasks: str) -> int | None:
    total = 0
    for part in tasks.split(","):
        match = _TASKS.fullmatch(part)
        if not match:
            return None
        total += len(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return total or None


def nodes(text: str) -> list[str] | None:
    """Expand `g[01-02],r1n[8,10]`."""
    patterns = _NODE_PATTERN.findall(text) if text.count("[") == text.count("]") else []
    if ",".join(patterns) != text or text.endswith("..."):
        return None
    names: list[str] = []
    try:
        for pattern in patterns:
            names += _expand(pattern, MAX_NODES - len(names))
    except ValueError:
        return None
    return names


def _expand(pattern: str, room: int) -> list[str]:
    """The size is checked before any name is made."""
    if "[" not in pattern and room and len(pattern) <= _LONGEST_NODE_NAME:
        return [pattern]
    pieces = pattern.replace("]", "[").split("[")
    literals, groups = pieces[::2], [[_range(part) for part in group.split(",")] for group in pieces[1::2]]
    longest = sum(map(len, literals)) + sum(max(width for _, width in group) for group in groups)
    if longest > _LONGEST_NODE_NAME or prod(sum(len(numbers) for numbers, _ in group) for group in groups) > room:
        raise ValueError("too many nodes")
    choices = [[f"{number:0{width}}" for numbers, width in group for number in numbers] for group in groups]
    template = "{}".join(literals)
    return [template.format(*numbers) for numbers in product(*choices)]


def _range(text: str) -> tuple[range, int]:
    """The numbers, and the width that they are padded to."""
    match = _NODE_RANGE.fullmatch(text)
    if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ValueError("not a range of nodes")
    return numbers, len(match[1])


def state_fields(printed: str, reason: str = "") -> Fields:
    if not printed:
        return {}
    state = FULL_NAMES.get(printed.removesuffix("+"), printed)
    status = "held" if state == "PENDING" and _HOLD.match(reason) else _STATUS.get(state, "unknown")
    fields = {"slurm.state": state, "job.status": status}
    if status in WAITING and reason not in ("", "None"):
        fields["job.pending_reason"] = reason
        if code := _REASON_CODE.match(reason):
            fields["slurm.reason_code"] = code[1]
        if status == "held":
            fields["hold.reason"] = reason
    return fields


def exit_fields(status: str | None, code: int | None, signal: int | None) -> Fields:
    """A job that has not ended shows zeros, which say nothing."""
    if status not in ENDED or signal == _OUT_OF_MEMORY_MARK:
        return {}
    return {"job.signal": signal} if signal else {"job.exit_code": code}
