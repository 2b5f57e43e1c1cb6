"""A row of `sacct`: a job or one of its steps."""

import re
from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import product

from ..base import Context, Fields, State
from ..times import iso_or_none
from . import values
from .columns import COUNT, DURATION, MEMORY, OPTIONAL_TEXT, OTHER, TEXT, TIME, WORD, Cells, ParsedRow, SlurmTool, kind

DATASET = "slurm.acct"
TIME_COLUMNS = ("END", "START", "SUBMIT")

_ID = re.compile(rf"({values.JOB_ID})(?:\.([\w+]*+))?", re.ASCII)
_STEP_IN_ROW = re.compile(rf"(?<!\S){values.JOB_ID}\.[a-z\d+]++(?!\S)")
_NAMED_STEPS = ("batch", "extern", "interactive")
_CANCELLED_BY = re.compile(r"CANCELLED (?:by ([0-9]{1,10})$)?")
_EXIT_CODE = re.compile(r"(-?[0-9]{1,10}):([0-9]{1,10})")
_KINDS = {
    **dict.fromkeys(("JOBID", "JOBIDRAW"), kind(_ID.pattern)),
    **dict.fromkeys(("USER", "GROUP", "ACCOUNT", "PARTITION", "QOS", "CLUSTER"), WORD),
    **dict.fromkeys(("ALLOCCPUS", "NCPUS", "NNODES", "ALLOCNODES", "ELAPSEDRAW", "CPUTIMERAW"), COUNT),
    **dict.fromkeys(("ELAPSED", "TIMELIMIT", "TOTALCPU", "CPUTIME"), DURATION),
    **dict.fromkeys(("MAXRSS", "REQMEM"), MEMORY),
    **dict.fromkeys(("COMMENT", "CONSTRAINTS", "SUBMITLINE", "WORKDIR"), OPTIONAL_TEXT),
    **dict.fromkeys(TIME_COLUMNS, TIME),
    "JOBNAME": TEXT,
    "ALLOCGRES": OTHER,
    "TIMELIMITRAW": kind(r"\d++\+?|(?:UNL|INVA|Partit)\w*+\+?"),
    "STATE": kind(r"[A-Z][A-Z_]++(?: by \d++| [by \d]*+\+|\+)?", words=3),
    "EXITCODE": kind(r"-?\d++:\d*+\+?"),
    "NODELIST": kind(r"None assigned|(?!None$)\S++", words=2),
    "ALLOCTRES": kind(r"[\w/:]++=\S*+", optional=True),
}
_OWN_NAMES = {*_KINDS, "REQCPUS", "REQTRES", "NTASKS", "AVERSS", "MAXVMSIZE", "USERCPU", "SYSTEMCPU", "ELIGIBLE", "UID"}
_ON_JOBS_ONLY = {"USER", "GROUP", "PARTITION", "QOS"}
_LIMITS = {"TIMELIMIT", "TIMELIMITRAW"}


def _is_header(names: Collection[str]) -> bool:
    if "JobID" not in names and "JobIDRaw" not in names:
        return False
    return len(_OWN_NAMES.intersection(map(SACCT.full_name, names))) >= 2


def _blank_sets(row: str) -> Sequence[Collection[str]]:
    if not _STEP_IN_ROW.search(row):
        return [{"MAXRSS"}, {"MAXRSS", "ACCOUNT"}]
    step = _ON_JOBS_ONLY | _LIMITS
    return [step | {"REQMEM"}, step, step | {"REQMEM", "MAXRSS"}, _ON_JOBS_ONLY, step | {"REQMEM", "ACCOUNT"}]


def _read(cells: Cells, context: Context, _table: State) -> ParsedRow:
    elapsed = _seconds(cells, "ELAPSED", 1)
    submitted = values.moment(cells.get("SUBMIT", ""), context.zone)
    start, end = _start_and_end(cells, context.zone, elapsed)
    request = cells.get("REQMEM", "")
    per = {"c": "cpu", "n": "node"}.get(request[-1:])
    requested = values.requested_memory(request[:-1] if per else request)
    fields = {
        **_identity(cells),
        **_outcome(cells),
        "job.name": cells.get("JOBNAME"),
        "job.queue": cells.get("PARTITION"),
        "user.name": cells.get("USER"),
        "group.name": cells.get("GROUP"),
        "slurm.account": cells.get("ACCOUNT"),
        "slurm.qos": cells.get("QOS"),
        "slurm.cluster": cells.get("CLUSTER"),
        "job.submit_time": iso_or_none(submitted),
        "job.start_time": iso_or_none(start),
        "job.end_time": iso_or_none(end),
        "job.wall_seconds": elapsed,
        "job.wall_limit_seconds": _seconds(cells, "TIMELIMIT", 60),
        "job.cpu_seconds": values.duration(cells.get("TOTALCPU", "")),
        "slurm.cpu_allocated_seconds": _seconds(cells, "CPUTIME", 1),
        "job.cores": _allocated(cells, ("ALLOCCPUS", "NCPUS"), "cpu="),
        "job.nodes": _allocated(cells, ("NNODES", "ALLOCNODES"), "node="),
        "job.exec_hosts": values.nodes(cells.get("NODELIST", "")),
        "job.memory_max_bytes": values.memory(cells.get("MAXRSS", ""), bare_unit=1),
        "slurm.req_mem_bytes": requested,
        "slurm.req_mem_per": per if requested else None,
    }
    return ParsedRow(fields, end or start or submitted)


def _identity(cells: Cells) -> Fields:
    raw = _ID.fullmatch(cells.get("JOBIDRAW", ""))
    job = _ID.fullmatch(cells["JOBID"]) if "JOBID" in cells else raw
    if not job:
        raise ValueError("its JobID is not a job id")
    steps = [match[2] for match in (job, raw) if match and match[2] is not None]
    return {
        "event.action": "step_record" if steps else "job_record",
        **values.id_fields(job[1]),
        "slurm.job_id_raw": raw[1] if raw else None,
        "slurm.step": max(map(_whole_step, steps), key=len) if steps else None,
    }


def _whole_step(step: str) -> str:
    if step == "+":
        return ""
    return next((name for name in _NAMED_STEPS if step.endswith("+") and name.startswith(step[:-1])), step)


def _outcome(cells: Cells) -> Fields:
    printed, exit_code = cells.get("STATE", ""), cells.get("EXITCODE", "")
    cancelled = _CANCELLED_BY.match(printed)
    fields = values.state_fields("CANCELLED" if cancelled else printed)
    if cancelled and cancelled[1]:
        fields["slurm.cancelled_by_uid"] = int(cancelled[1])
    if match := _EXIT_CODE.fullmatch(exit_code):
        fields |= values.exit_fields(fields.get("job.status"), int(match[1]), int(match[2]))
    return fields | {"slurm.exit_code_raw": exit_code}


def _seconds(cells: Cells, name: str, raw_unit: int) -> float | None:
    seconds = values.duration(cells.get(name, ""))
    return values.scaled(values.count(cells.get(name + "RAW", "")), raw_unit) if seconds is None else seconds


def _allocated(cells: Cells, names: tuple[str, ...], resource: str) -> int | None:
    texts = [cells[name] for name in names if name in cells]
    if not (tres := cells.get("ALLOCTRES", "")).endswith("+"):
        texts += [item.removeprefix(resource) for item in tres.split(",") if item.startswith(resource)]
    for text in texts:
        if (number := values.count(text)) is not None:
            return number
    return None


def _start_and_end(cells: Cells, zone: tzinfo, elapsed: float | None) -> tuple[int | None, int | None]:
    """When clocks go back, the elapsed time says which pass of the repeated hour is meant."""
    texts = cells.get("START", ""), cells.get("END", "")
    start, end = values.moment(texts[0], zone), values.moment(texts[1], zone)
    if start is None or end is None or elapsed is None or end - start == elapsed * 1000:
        return start, end
    passes = product((start, values.moment(texts[0], zone, 1) or start), (end, values.moment(texts[1], zone, 1) or end))
    return min(passes, key=lambda pair: abs(pair[1] - pair[0] - elapsed * 1000))


SACCT = SlurmTool(DATASET, _KINDS, ("JOBID", "JOBIDRAW"), _is_header, _read, _blank_sets)
