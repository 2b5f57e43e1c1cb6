"""The columns that `bjobs` prints in a table or as JSON, and the job that they describe."""

import re
from collections.abc import Mapping

from ..base import Context, Record, TimeSource
from ..headed import ANY_TEXT, CellShape
from ..times import MONTHS, Clock, latest_year, to_utc, total_seconds
from .answers import BjobsAnswers
from .job import COUNT, JOB_ID, NUMBER, STATUSES, TERM_REASON, LsfJob, size_bytes

_TIME = (
    r"(?:[A-Z][a-z]{2} {1,2}\d\d? |(?:\d{4}[/-])?\d\d[/-]\d\d[- ])\d\d:\d\d(?::\d\d)?"
    r"(?: (?:19|20)\d\d(?!\S))?(?: [LEX](?!\S))?"
)
_MEMORY = re.compile(rf"({NUMBER})(?: ?([KMGT])(?:bytes|B)?)?", re.IGNORECASE)
_SECONDS = re.compile(rf"({NUMBER})(?: second\(s\))?")
_CLOCK_TIME = re.compile(r"(\d{1,9}):(\d\d):(\d\d)(\.\d{1,9})?", re.ASCII)
_MINUTES = re.compile(rf"({NUMBER})(?:/\S+)?")
_INDEX = re.compile(r"\[([0-9]{1,10})\]$")

SHAPES = {
    "JOBID": CellShape(JOB_ID),
    "STAT": CellShape("|".join((*STATUSES, "UNKWN", "ZOMBI", "FWD_PEND", "-"))),
    "EXEC_HOST": CellShape(optional=True),
    **{
        f"{name}_TIME": CellShape(f"{_TIME}|-")
        for name in ("SUBMIT", "START", "FINISH", "ESTIMATED_START", "SPECIFIED_START")
    },
    **dict.fromkeys(
        ("MEM", "MAX_MEM", "AVG_MEM", "SWAP", "MEMLIMIT"), CellShape(r"[\d.]++(?: ?[KMGT](?:bytes|B)?)?|-")
    ),
    **dict.fromkeys(("CPU_USED", "RUN_TIME"), CellShape(r"[\d:.]++(?: second\(s\))?|-")),
    **dict.fromkeys(("TIME_LEFT", "%COMPLETE"), CellShape(r"\S++(?: [LEX](?!\S))?")),
    **dict.fromkeys(("JOB_NAME", "COMMAND", "PEND_REASON", "EXIT_REASON", "JOB_DESCRIPTION"), ANY_TEXT),
}
_NOT_STARTED = ("PEND", "PSUSP", "WAIT", "PROV")


def job_record(
    offset: int, size: int, key: str, printed: Mapping[str, str], context: Context, answers: BjobsAnswers, ending: str
) -> Record:
    """A row of the current snapshot, dated by the job's latest time. Raises ValueError."""
    snapshot = answers.answered(offset, ending)
    job = _read_job({name: cell for name, cell in printed.items() if cell not in ("", "-")}, context, *snapshot)
    event = job.event()
    if answers.is_repeat(event):
        return Record(offset, size, key, snapshot[0], [], snapshot[1])
    answers.row(offset, event)
    latest_ms = job.end_ms or job.start_ms or job.submit_ms
    return Record(offset, size, key, latest_ms or snapshot[0], [event], "record" if latest_ms else snapshot[1])


def _read_job(cells: Mapping[str, str], context: Context, taken_ms: int, source: TimeSource) -> LsfJob:
    def time(name: str) -> int | None:
        if name not in cells or cells[name].endswith(" E"):  # an estimate
            return None
        year, clock = _clock(cells[name])
        year = year or (context.year if source == "mtime" else None) or latest_year(context.zone, clock, taken_ms)
        return to_utc(context.zone, year, clock)

    status = cells.get("STAT", "")
    reason = re.match(TERM_REASON, cells.get("EXIT_REASON", ""))
    limit = _MINUTES.fullmatch(cells.get("RUNTIMELIMIT", ""))
    job = LsfJob(
        source="bjobs",
        id=_job_id(cells),
        status=status,
        name=cells.get("JOB_NAME"),
        user=cells.get("USER"),
        project=cells.get("PROJ_NAME"),
        queue=cells.get("QUEUE"),
        command=cells.get("COMMAND", ""),
        submit_host=cells.get("FROM_HOST"),
        slots=(cells.get("ALLOC_SLOT") or cells.get("EXEC_HOST", "")).split(":"),
        cores_requested=_count(cells.get("SLOTS") or cells.get("NALLOC_SLOT") or cells.get("NREQ_SLOT")) or None,
        submit_ms=time("SUBMIT_TIME"),
        start_ms=None if status in _NOT_STARTED else time("START_TIME"),
        end_ms=time("FINISH_TIME") if status in ("DONE", "EXIT") else None,  # until then it is a forecast
        exit_code=_count(cells.get("EXIT_CODE")),
        term_reason=reason[0] if reason else None,
        cpu_seconds=_seconds(cells.get("CPU_USED", "")),
        run_seconds=_seconds(cells.get("RUN_TIME", "")),
        wall_limit_seconds=round(float(limit[1]) * 60, 6) if limit else _seconds(cells.get("RUNTIMELIMIT", "")),
    )
    reasons = "; ".join(filter(None, map(str.strip, cells.get("PEND_REASON", "").split(";"))))
    if status in ("USUSP", "SSUSP"):
        job.suspend_reason = reasons
    else:
        job.pending_reason = reasons
    if memory := _MEMORY.fullmatch(cells.get("MAX_MEM") or cells.get("MEM", "")):
        if unit := memory[2] or context.memory_unit:
            job.memory_bytes = size_bytes(memory[1], unit[0])
        else:
            job.memory_without_unit = float(memory[1])
    return job


def _job_id(cells: Mapping[str, str]) -> str:
    """The elements of an array share their JOBID, and a table has the index only in the name."""
    job = cells.get("JOBID", "")
    if job and not re.fullmatch(JOB_ID, job):
        raise ValueError("its JOBID is not a job id")
    in_name = _INDEX.search(cells.get("JOB_NAME", ""))
    index = _count(cells.get("JOBINDEX") or (in_name[1] if in_name else None))
    return f"{job}[{index}]" if job.isdigit() and index else job


def _clock(text: str) -> tuple[int | None, Clock]:
    """`Mar 10 09:00`, with or without seconds and a year, or `03/10-09:00:00`, with or without a year before it."""
    if not re.fullmatch(_TIME, text, re.ASCII) or (text[0].isalpha() and text[:3].lower() not in MONTHS):
        raise ValueError(f"{text[:40]!r} is not a time")
    numbers = re.findall("[0-9]+", text)
    year = next((int(each) for each in numbers if len(each) == 4), None)
    rest = [int(each) for each in numbers if len(each) < 4]
    month, day, hour, minute, second, *_ = *([MONTHS[text[:3].lower()]] if text[0].isalpha() else []), *rest, 0
    return year, (month, day, hour, minute, second)


def _count(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(COUNT, text) else None


def _seconds(text: str) -> float | None:
    if match := _CLOCK_TIME.fullmatch(text):
        return total_seconds(None, *match.groups())
    return float(match[1]) if (match := _SECONDS.fullmatch(text)) else None
