"""lsb.acct, where mbatchd writes one line per finished job."""

import re
from itertools import islice

from ..apel.rules import LATEST_END, OTHER_MONTHS
from ..apel.verdict import NOT_UTF8, EventRow, add_size, as_text, judged, mark, refusal
from ..base import Context, Fields, Record, Sample, State, unparsed
from ..text import MAX_PIECES, finite, is_prompt, lines, storable
from ..times import checked
from .job import ACCT_DATASET, LsfJob, size_bytes

_FINISH_LINE = re.compile(rb'\n"JOB_FINISH" +"[0-9]')
_SCHEDULER_LINE = re.compile(rb'\n"(?:JOB_(?:NEW|START|START_ACCEPT|EXECUTE|STATUS2?|FINISH2|CLEAN)|MBD_START)" ')
OTHER_TYPE = re.compile(r'"(?!JOB_FINISH")[A-Z][A-Z0-9_]*"(?: +"[0-9]|$)')
_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"|[^ ]+')
_INTEGER = re.compile(r"-?[0-9]{1,18}")

_ASKED_HOSTS_AT = 22
_DONE_BIT, _EXIT_BIT = 64, 32
_TERM_REASONS = {
    number: f"TERM_{name}"
    for number, name in enumerate(
        """PREEMPT WINDOW LOAD OTHER RUNLIMIT DEADLINE PROCESSLIMIT FORCE_OWNER FORCE_ADMIN REQUEUE_OWNER
        REQUEUE_ADMIN CPULIMIT CHKPNT OWNER ADMIN MEMLIMIT EXTERNAL_SIGNAL RMS ZOMBIE SWAP
        THREADLIMIT SLURM BUCKET_KILL CTRL_PID CWD_NOTEXIST REMOVE_HUNG_JOB ORPHAN_SYSTEM PRE_EXEC_FAIL DATA MC_RECALL
        RC_RECLAIM CSM_ALLOC KUBE RC""".split(),  # noqa: SIM905
        start=1,
    )
}


def recognise(sample: Sample) -> bool:
    """lsb.events and lsb.stream have the same syntax, and reading them too would count each job twice."""
    if sample.name.startswith(("lsb.events", "lsb.stream")):
        return False
    ends = b"\n" + sample.head + b" " + sample.tail
    finished = len(_FINISH_LINE.findall(ends))
    return finished > 0 and ("acct" in sample.name or len(_SCHEDULER_LINE.findall(ends)) <= finished)


class AcctParser:
    """Parses lsb.acct. Each JOB_FINISH line is one record, and other record types are ignored."""

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._memory_unit = context.memory_unit

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        used = 0
        for start, used, text in lines(data, final):
            line = text.lstrip()
            place = offset + start, used - start, line
            record = None if self._is_ignored(line) else self._read(*place)
            verdict = NOT_UTF8 if as_text(data[start:used]) is None else _commented_out(line, self._memory_unit)
            if record := judged(record, ACCT_DATASET, place, verdict):
                records.append(record)
        return records, used

    def _read(self, offset: int, size: int, line: str) -> Record:
        self._state["begun"] = True
        try:
            job = _read_job(line, self._memory_unit)
            event = job.event()
        except ValueError as error:
            return unparsed(offset, size, line, f"cannot read this lsb.acct line: {error}")
        _add_apel_fields(event, job)
        return Record(offset, size, line, job.end_ms, [event])

    def _is_ignored(self, line: str) -> bool:
        if line.startswith('"'):
            return OTHER_TYPE.match(line) is not None
        is_title = '"' not in line and not self._state.get("begun")
        return not line or is_title or is_prompt(line)


def _commented_out(line: str, memory_unit: str | None) -> Fields:
    """APEL knows no comments, so it loads such a job all the same."""
    if not line.startswith("#"):
        return {}
    try:
        job = _read_job(line.lstrip("# "), memory_unit)
        event = job.event()
    except (ValueError, IndexError):
        return {}
    _add_apel_fields(event, job)
    return {name: value for name, value in event.items() if not name.startswith(("event.", "message"))}


def _add_apel_fields(event: Fields, job: LsfJob) -> None:
    """APEL counts the entries of the host list, and takes the end less the start, even a start of 0."""
    start, end = (job.start_ms or 0) // 1000, (job.end_ms or 0) // 1000
    usage, size = (end - start, round(job.cpu_seconds or 0)), (len(job.slots), len(set(job.slots)))
    row = EventRow(event["lsf.base_id"], job.user or "", *usage, start, end, 0, 0, *size, queue=job.queue or "-")
    if job.cpu_seconds is None or end < start:
        return
    add_size(event, row)
    if refused := refusal(row):
        mark(event, *refused)
    elif end - start >= LATEST_END:
        event["apel.reach"] = OTHER_MONTHS


class _Cells(list[str]):
    """A line's fields as written. Each reader names its field, for the error."""

    def cell(self, at: int, what: str) -> str:
        if at >= len(self):
            raise ValueError(f"it ends before the {what}")
        return self[at]

    def text(self, at: int, what: str) -> str:
        return _unquoted(self.cell(at, what), what)

    def integer(self, at: int, what: str) -> int:
        cell = self.cell(at, what)
        if not _INTEGER.fullmatch(cell):
            raise ValueError(f"the {what} is {cell[:40]}, not a whole number of at most 18 digits")
        return int(cell)

    def natural(self, at: int, what: str) -> int:
        number = self.integer(at, what)
        if number < 0:
            raise ValueError(f"the {what} is negative")
        return number

    def measure(self, at: int, what: str) -> float | None:
        """LSF writes -1 for unknown."""
        cell = self.cell(at, what)
        try:
            number = finite(cell)
            storable(int(number))
        except ValueError:
            raise ValueError(f"the {what} is {cell[:40]}, not a usable number") from None
        return number if number >= 0 else None

    def time(self, at: int, what: str) -> int | None:
        seconds = self.integer(at, what)
        return checked(seconds * 1000) if seconds > 0 else None


def _unquoted(cell: str, what: str) -> str:
    if len(cell) < 2 or cell[0] != '"' or cell[-1] != '"':
        raise ValueError(f"the {what} is {cell[:40]}, not a quoted string")
    return cell[1:-1].replace('""', '"')


def _read_job(line: str, memory_unit: str | None) -> LsfJob:
    is_short = len(line) < MAX_PIECES
    cells = _Cells(_CELL.findall(line) if is_short else (cell[0] for cell in islice(_CELL.finditer(line), MAX_PIECES)))
    if cells[0] != '"JOB_FINISH"':
        raise ValueError("it does not start with a record type")
    job = LsfJob(
        source="acct",
        version=cells.text(1, "version"),
        end_ms=cells.time(2, "event time"),
        id=str(cells.natural(3, "job id")),
        cores_requested=max(cells.integer(6, "number of processors"), 0) or None,
        submit_ms=cells.time(7, "submit time"),
        start_ms=cells.time(10, "start time"),
        user=cells.text(11, "user"),
        queue=cells.text(12, "queue"),
        submit_host=cells.text(16, "submit host"),
    )
    count_at = _ASKED_HOSTS_AT + 1 + cells.natural(_ASKED_HOSTS_AT, "number of asked-for hosts")
    rest_at = count_at + 1 + cells.natural(count_at, "number of execution hosts")
    job.slots = [_unquoted(cell, "execution host") for cell in cells[count_at + 1 : rest_at]]
    _read_rest(job, _Cells(cells[rest_at:]), memory_unit)
    return job


def _read_rest(job: LsfJob, cells: _Cells, memory_unit: str | None) -> None:
    """The fields after the two host lists."""
    if len(cells) == 33 and _INTEGER.fullmatch(cells[28]):
        cells.insert(28, '""')  # OpenLava has no time event
    status = cells.natural(0, "status")
    if not status & (_DONE_BIT | _EXIT_BIT):
        raise ValueError(f"the status {status} is neither DONE nor EXIT")
    job.status = "DONE" if status & _DONE_BIT else "EXIT"
    job.host_factor = cells.measure(1, "host factor")
    job.name = cells.text(2, "job name")
    job.command = cells.text(3, "command")
    user_cpu, system_cpu = cells.measure(4, "user CPU time"), cells.measure(5, "system CPU time")
    if user_cpu is not None and system_cpu is not None:
        job.cpu_seconds = round(user_cpu + system_cpu, 6)
    job.project = cells.text(24, "project")
    job.exit_code, job.signal = _code_and_signal(cells.integer(25, "exit status"))
    if (index := cells.integer(29, "array index")) > 0:
        job.id += f"[{index}]"
    memory = cells.integer(30, "peak memory")
    job.memory_bytes = size_bytes(str(memory), (memory_unit or "KB")[0])  # LSF's own default
    job.memory_without_unit = memory if memory > 0 and not memory_unit else None
    cells.cell(31, "peak swap")  # without it, the memory may have been cut in mid-number
    if len(cells) > 38:
        job.term_reason = _TERM_REASONS.get(cells.integer(38, "termination reason"))


def _code_and_signal(wait_status: int) -> tuple[int | None, int | None]:
    if wait_status <= 0:
        return None, None
    if signal := wait_status & 127:
        return None, signal
    return (wait_status >> 8) & 255, None
