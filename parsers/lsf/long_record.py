"""One job in the output of `bjobs -l`, `bjobs -UF`, `bhist -l` or `bacct -l`."""

import re

from .job import JOB_ID, NUMBER, LsfJob, size_bytes
from .stamps import STAMP, RecordTimes
from .timeline import follow
from .wrapping import WrappedRecord

# A blank that falls on a cut can be lost for good, so the header's are all optional.
HEADER_START = re.compile(rf"Job (?:Id )?<({JOB_ID})>,")
_NAME = re.compile(r" *Job *Name *<(.*?)>,(?= *User *<)")
_COMMAND = re.compile(r"Command *(?:\(Spooled\) *)?<")
_ITEM = re.compile(r", *(User|Project|Status|Queue) *<([^<>]*)>")
_AFTER_COMMAND = re.compile(r">, *(?:Share *group *charged|Job *Description|Job *Group|Esub) *<")

_SUMMARY = re.compile(rf"\n {{0,7}}Summary of time in seconds spent in various states by +({STAMP})".encode())
_RUN_LIMIT = re.compile(rb"\n {0,7}(CPULIMIT +)?RUNLIMIT\b.*\n(.*)")
_MINUTES = re.compile(rf"(?<!\S)({NUMBER}) min".encode())
_MAX_MEMORY = re.compile(rf"\n {{0,7}}MAX MEM: *({NUMBER}) *([KMGT])".encode())
_ACCOUNTING = re.compile(rb"\n {0,7}Accounting information about this job:")
_USAGE_TABLE = re.compile(rb"CPU_T +WAIT +TURNAROUND +STATUS +HOG_FACTOR +MEM +SWAP *\n(.*)")
_USAGE_CPU = re.compile(NUMBER.encode())
_USAGE_MEMORY = re.compile(rf"({NUMBER})([KMGT])B?".encode())
_PENDING = re.compile(rb"\n( {0,7})PENDING REASONS: *\n")
_SUSPENDING = re.compile(rb"\n( {0,7})SUSPENDING REASONS: *\n")
_NOT_A_REASON = re.compile(
    rf"\s*$| {{0,7}}(?:[A-Z][A-Z_ ]*:|(?:[A-Z]+LIMIT *)+$|{STAMP}: |Job <[0-9\[\]]+> is |JOBID )".encode()
)


def read_record(raw: bytes, stamps: RecordTimes) -> LsfJob:
    """Raises ValueError for a record that cannot be understood."""
    record = WrappedRecord(raw)
    job = _read_header(record.header())
    listed_status = job.status
    for stamp, text in record.stamped():
        follow(job, stamps, stamp, text)
    job.status = listed_status or job.status
    if not job.status:
        raise ValueError("it has neither a Status nor a dated line that gives one")
    _read_sections(job, record, stamps)
    return job


def _read_header(header: str) -> LsfJob:
    start = HEADER_START.match(header)
    if not start:
        raise ValueError("its first line is damaged")
    name = _NAME.match(header, start.end())
    items_at = (name or start).end() - 1
    command = _COMMAND.search(header, items_at)
    if not command:
        raise ValueError("its header has no Command")
    trailer = _AFTER_COMMAND.search(header, command.end())
    command_end = trailer.start() if trailer else header.rfind(">", command.end())
    if command_end < 0:
        raise ValueError("its header ends inside the Command")
    items = dict(_ITEM.findall(header, items_at, command.start()))
    return LsfJob(
        source="bjobs" if "Status" in items else "bhist",
        id=start[1],
        status=items.get("Status", "").strip(),
        name=name[1] if name else None,
        user=items.get("User"),
        project=items.get("Project"),
        queue=items.get("Queue"),
        command=header[command.end() : command_end],
    )


def _read_sections(job: LsfJob, record: WrappedRecord, stamps: RecordTimes) -> None:
    body = record.body
    if job.source == "bhist" and (summary := _SUMMARY.search(body)):
        stamps.read(summary[1].decode())
    if limits := _RUN_LIMIT.search(body):
        minutes = _MINUTES.findall(limits[2])[1 if limits[1] else 0 :]
        job.wall_limit_seconds = round(float(minutes[0]) * 60, 6) if minutes else None
    if memory := _MAX_MEMORY.search(body):
        job.memory_bytes = size_bytes(memory[1].decode(), memory[2].decode())
    if b"REASONS:" in body:
        job.pending_reason = _reasons(record, _PENDING)
        job.suspend_reason = _reasons(record, _SUSPENDING)
    if accounting := _ACCOUNTING.search(body):
        job.source = "bacct"
        if table := _USAGE_TABLE.search(body, accounting.end()):
            _read_usage(job, table[1].split())


def _read_usage(job: LsfJob, cells: list[bytes]) -> None:
    if len(cells) < 7:
        raise ValueError("the line under CPU_T has fewer than seven values")
    if _USAGE_CPU.fullmatch(cells[0]):
        job.cpu_seconds = float(cells[0])
    if memory := _USAGE_MEMORY.fullmatch(cells[5]):
        job.memory_bytes = size_bytes(memory[1].decode(), memory[2].decode())


def _reasons(record: WrappedRecord, title: re.Pattern[bytes]) -> str | None:
    found = title.search(record.body)
    if not found:
        return None
    margin, indent = found[1], b" " * record.indent
    reasons: list[list[bytes]] = []
    for line in record.body[found.end() :].split(b"\n"):
        if reasons and len(indent) > len(margin) + 1 and line.startswith(indent) and not line.isspace():
            reasons[-1].append(line)
        elif line.startswith(margin) and not _NOT_A_REASON.match(line):
            reasons.append([line])
        else:
            break
    return "; ".join(record.join(lines).strip().removesuffix(";") for lines in reasons)
