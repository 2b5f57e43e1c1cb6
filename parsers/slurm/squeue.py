"""A row of `squeue`."""

from collections.abc import Collection

from ..base import Context, Fields, State
from ..times import iso_or_none
from . import values
from .columns import COUNT, DURATION, MEMORY, OPTIONAL_TEXT, OTHER, TEXT, TIME, WORD, Cells, ParsedRow, SlurmTool, kind

DATASET = "slurm.queue"

_ID = kind(values.JOB_ID)
_STATE = kind(r"[A-Z][A-Z_]*+|\?")
_KINDS = {
    "JOBID": _ID,
    **dict.fromkeys(("ST", "STATE"), _STATE),
    **dict.fromkeys(("PARTITION", "USER", "ACCOUNT", "QOS", "CLUSTER", "GRES", "TRES_PER_NODE"), WORD),
    **dict.fromkeys(("NAME", "GROUP", "REASON", "(REASON)", "WORK_DIR"), TEXT),
    **dict.fromkeys(("NODELIST(REASON)", "COMMAND", "COMMENT"), OPTIONAL_TEXT),
    **dict.fromkeys(("NODES", "CPUS", "MIN_CPUS", "CPUS_PER_TASK"), COUNT),
    **dict.fromkeys(("TIME", "TIME_LIMIT", "TIME_LEFT"), DURATION),
    **dict.fromkeys(("SUBMIT_TIME", "START_TIME", "END_TIME", "ELIGIBLE_TIME", "ACCRUE_TIME", "DEADLINE"), TIME),
    **dict.fromkeys(("TRES_PER_JOB", "TRES_PER_TASK", "TRES_PER_SOCKET"), OTHER),
    "MIN_MEMORY": MEMORY,
    # A waiting job has no nodes, and the first word of the reason beside them must not pass for one.
    "NODELIST": kind(r"(?!(?:Nodes|launch|job|user)$)[\w.\[\],/-]++(?<!,)|\(null\)", optional=True),
}
_OWN_NAMES = frozenset(("ST", "STATE", "PARTITION", "USER", "NAME"))
_FOREIGN_NAMES = {
    *("SITE", "AGE", "FAIRSHARE", "JOBSIZE"),  # sprio
    *("JOBNAME", "JOBIDRAW", "ELAPSED", "EXITCODE", "ALLOCCPUS"),  # sacct, if its header was put in capitals
    *("QUEUE", "JOB_NAME", "FROM_HOST"),  # LSF's bjobs
    "USERNAME",  # Moab's showq
}


def _is_header(names: Collection[str]) -> bool:
    if "JOBID" not in names or not _FOREIGN_NAMES.isdisjoint(names):
        return False
    is_lsf = "STAT" in names and not any(name.startswith(("PART", "NODE")) for name in names)
    return not is_lsf and not _OWN_NAMES.isdisjoint(map(SQUEUE.full_name, names))


def _read(cells: Cells, context: Context, _table: State) -> ParsedRow:
    if not _ID.fits(cells["JOBID"]):
        raise ValueError("its JOBID is not a job id")
    nodes, reason = _nodes_and_reason(cells)
    state = values.state_fields(cells.get("STATE") or cells.get("ST", ""), reason)
    times = (values.moment(cells.get(name, ""), context.zone) for name in ("SUBMIT_TIME", "START_TIME", "END_TIME"))
    return ParsedRow(
        {
            "event.action": "queue_entry",
            **values.id_fields(cells["JOBID"]),
            **state,
            **time_fields(state.get("job.status"), *times),
            "job.name": cells.get("NAME"),
            "job.queue": cells.get("PARTITION"),
            "job.command": cells.get("COMMAND"),
            "job.cores": values.count(cells.get("CPUS", "")),
            "job.nodes": values.count(cells.get("NODES", "")),
            "job.exec_hosts": values.nodes(nodes),
            "job.wall_seconds": values.duration(cells.get("TIME", "")),
            "job.wall_limit_seconds": values.duration(cells.get("TIME_LIMIT", "")),
            "user.name": cells.get("USER"),
            "group.name": cells.get("GROUP"),
            "slurm.account": cells.get("ACCOUNT"),
            "slurm.qos": cells.get("QOS"),
            "slurm.cluster": cells.get("CLUSTER"),
            "slurm.time_left_seconds": values.duration(cells.get("TIME_LEFT", "")),
            "slurm.tres_per_node": cells.get("TRES_PER_NODE") or cells.get("GRES"),
            "slurm.min_memory_bytes": values.requested_memory(cells.get("MIN_MEMORY", "")),
        }
    )


def _nodes_and_reason(cells: Cells) -> tuple[str, str]:
    nodes, reason = cells.get("NODELIST", ""), cells.get("REASON") or cells.get("(REASON)", "")
    either = cells.get("NODELIST(REASON)", "")
    if either.startswith("("):
        reason = reason or either
    else:
        nodes = nodes or either
    if reason.startswith("("):  # a narrow column may have cut off its partner
        reason = reason[1:-1] if reason.count("(") <= reason.count(")") and reason.endswith(")") else reason[1:]
    return nodes, reason.strip()


def time_fields(status: str | None, submitted: int | None, start: int | None, end: int | None) -> Fields:
    """Until a job starts or ends, squeue shows a forecast."""
    return {
        "job.submit_time": iso_or_none(submitted),
        "slurm.expected_start_time" if status in values.WAITING else "job.start_time": iso_or_none(start),
        "job.end_time": iso_or_none(end) if status in values.ENDED else None,
    }


SQUEUE = SlurmTool(DATASET, _KINDS, ("JOBID",), _is_header, _read)
