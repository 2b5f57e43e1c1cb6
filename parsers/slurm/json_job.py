"""One job of `squeue --json`. Each value can have the shape of any release since 21.08."""

from typing import Any

from ..base import Fields, present
from ..text import decode
from ..times import checked
from . import values
from .squeue import DATASET, time_fields

_JsonJob = dict[str, Any]

_TEXTS = {
    "job.name": "name",
    "job.queue": "partition",
    "job.command": "command",
    "user.name": "user_name",
    "group.name": "group_name",
    "slurm.account": "account",
    "slurm.qos": "qos",
    "slurm.cluster": "cluster",
}
_NOT_SET = (2**32 - 2, 2**32 - 1)
"""Slurm's NO_VAL and INFINITE, which some releases print as plain numbers."""


def job_event(job: _JsonJob) -> Fields:
    """Raises ValueError."""
    state = values.state_fields(_state(job), text(job, "state_description") or text(job, "state_reason"))
    status = state.get("job.status")
    memory = _number(job, "memory_per_node") or _number(job, "memory_per_cpu") or None
    event = {
        "event.dataset": DATASET,
        "event.action": "queue_entry",
        **values.id_fields(_job_id(job)),
        **state,
        **{field: text(job, key) for field, key in _TEXTS.items()},
        **time_fields(status, *(_time(job, key) for key in ("submit_time", "start_time", "end_time"))),
        **_exit(status, job.get("exit_code")),
        "job.cores": _number(job, "cpus"),
        "job.nodes": _number(job, "node_count"),
        "job.exec_hosts": values.nodes(text(job, "nodes")),
        "job.wall_limit_seconds": values.scaled(_number(job, "time_limit"), 60),
        "slurm.min_memory_bytes": values.scaled(memory, 2**20),
    }
    reason = f"({state['job.pending_reason']})" if "job.pending_reason" in state else text(job, "nodes")
    summary = (event.get(name) for name in ("job.id", "job.queue", "job.name", "user.name", "slurm.state"))
    return present(event | {"message": " ".join(filter(None, (*summary, reason)))})


def text(item: object, key: str) -> str:
    value = item.get(key) if isinstance(item, dict) else None
    return decode(value.encode()) if isinstance(value, str) and value not in values.ABSENT else ""


def _number(item: object, key: str) -> int | None:
    value = item.get(key) if isinstance(item, dict) else None
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    return value if type(value) is int and 0 <= value < 2**63 and value not in _NOT_SET else None


def _time(job: _JsonJob, key: str) -> int | None:
    seconds = _number(job, key)
    return checked(seconds * 1000) if seconds else None


def _state(job: _JsonJob) -> str:
    """A list holds the base state and then flags, two of which the table shows in its place."""
    state = job.get("job_state")
    names = [name for name in (state if isinstance(state, list) else [state]) if isinstance(name, str)]
    return next((flag for flag in ("COMPLETING", "CONFIGURING") if flag in names), names[0] if names else "")


def _job_id(job: _JsonJob) -> str:
    if array := _number(job, "array_job_id"):
        if tasks := text(job, "array_task_string"):
            return f"{array}_[{tasks}]"
        if (task := _number(job, "array_task_id")) is not None:
            return f"{array}_{task}"
    if leader := _number(job, "het_job_id"):
        return f"{leader}+{_number(job, 'het_job_offset') or 0}"
    if (job_id := _number(job, "job_id")) is None:
        raise ValueError("it has no job_id")
    return str(job_id)


def _exit(status: str | None, outcome: object) -> Fields:
    """Before 23.11 it is one number of unknown meaning, which is left out."""
    if not isinstance(outcome, dict):
        return {}
    return values.exit_fields(status, _number(outcome, "return_code"), _number(outcome.get("signal"), "id"))
