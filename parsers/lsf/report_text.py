"""The text of one job report, from `Sender:` on."""

import re

from .job import COUNT, JOB_ID, NUMBER, TERM_REASON, LsfJob, size_bytes
from .stamps import STAMP, RecordTimes

_LINE_END = r"[ \t\r]*\n"
SCRIPT_START = rf"Your job looked like:{_LINE_END}{_LINE_END}-{{60}}"
SCRIPT_END = rf"-{{60}}{_LINE_END}{_LINE_END}"
OUTCOME = rf"(?:{TERM_REASON}[:.]|Successfully completed\.|Exited(?:\.| with |{_LINE_END})|Job was killed by user)"

_NOTICE = re.compile(r"> [Ss]tarted\.?\s*\Z")
_SUBJECT = re.compile(
    rf".*\nSubject: Job ({JOB_ID}): <((?s:.*?))>(?: in cluster <([^<>\n]*)>)? (Done|Exited) *$", re.MULTILINE
)
_TIME = rf"({STAMP}|[0-9]{{10}}(?![0-9]))"
_SUBMITTED = re.compile(
    r"> was submitted from host <([^<>\n]*)> by user <([^<>\n]*)>(?: in cluster <([^<>\n]*)>)?"
    rf"(?: at {_TIME})?[^<>\n]*$",
    re.MULTILINE,
)
_EXECUTED = re.compile(r"\nJob was executed on host\(s\) <([^<>\n]*)>, in queue <([^<>\n]*)>.*((?:\n +<[^<>\n]*> *)*)")
_HOST = re.compile(r"<([^<>]*)>")
_TIMES = re.compile(rf"\n(?:Started at )??(Started|Terminated|Results reported) (?:at|on) {_TIME}")
_SCRIPT_START = re.compile(rf"\n{SCRIPT_START} *(?:\n# LSBATCH: User input)?")
_SCRIPT_END = re.compile(rf"\n{SCRIPT_END}(?={OUTCOME})")
_OUTCOME = re.compile(
    rf"^(?={OUTCOME})(?:({TERM_REASON}).*\n*)?"
    rf"(?:Exited with (?:exit code ({COUNT})|signal termination: ([^.,\n]*)))?",
    re.MULTILINE,
)
_USAGE = re.compile(r"\nResource usage summary:((?: *\n(?:[ \t].*)?){0,100})")
_CPU_TIME = re.compile(rf"\n[ \t]+CPU time\s*: *({NUMBER}) sec")
_RUN_TIME = re.compile(rf"\n[ \t]+Run time\s*: *({NUMBER}) sec")
_REQUESTED_MEMORY = re.compile(rf"\n[ \t]+Total Requested Memory\s*: *({NUMBER}) *([KMGT])B")
_MAX_MEMORY = re.compile(rf"\n[ \t]+Max Memory\s*: *({NUMBER}) *([KMGT])B")
_SIGNAL_NUMBER = re.compile(COUNT)
_SIGNALS = {
    "Hangup": 1,
    "Interrupt": 2,
    "Quit": 3,
    "Illegal instruction": 4,
    "Aborted": 6,
    "Bus error": 7,
    "Floating point exception": 8,
    "Killed": 9,
    "User defined signal 1": 10,
    "Segmentation fault": 11,
    "User defined signal 2": 12,
    "Broken pipe": 13,
    "Alarm clock": 14,
    "Terminated": 15,
    "CPU time limit exceeded": 24,
    "File size limit exceeded": 25,
}


def is_notice(subject: str) -> bool:
    """The mail that says that a job has started opens like a report."""
    return _NOTICE.search(subject) is not None


def read_report(text: str, stamps: RecordTimes) -> LsfJob:
    """Raises ValueError for a report that cannot be understood."""
    subject = _SUBJECT.match(text.partition("\n\n")[0])
    if not subject:
        raise ValueError("its Subject ends in neither Done nor Exited")
    job = LsfJob("report", subject[1], "DONE" if subject[4] == "Done" else "EXIT", name=subject[2], cluster=subject[3])
    head = ending = text[subject.end() :]
    if script := _SCRIPT_START.search(text, subject.end()):
        head, ending = text[subject.end() : script.start()], ""
        if script_end := _SCRIPT_END.search(text, script.end()):
            job.command, ending = text[script.end() : script_end.start()].strip(), text[script_end.end() :]
    _read_head(job, head, stamps)
    _read_outcome(job, ending)
    if usage := _USAGE.search(ending or text):
        _read_usage(job, usage[1])
    return job


def _read_head(job: LsfJob, head: str, stamps: RecordTimes) -> None:
    if submitted := _SUBMITTED.search(head):
        job.submit_host, job.user, job.cluster = submitted[1], submitted[2], job.cluster or submitted[3]
        job.submit_ms = stamps.read(submitted[4]) if submitted[4] else None
        stamps.latest_ms = None  # the report was not written when the job was submitted
    if executed := _EXECUTED.search(head):
        job.slots, job.queue = [executed[1], *_HOST.findall(executed[3])], executed[2]
    times: dict[str, int] = {}
    for label, stamp in _TIMES.findall(head):
        if label not in times:
            times[label] = stamps.read(stamp)
    job.start_ms = times.get("Started")
    job.end_ms = times.get("Terminated", times.get("Results reported"))


def _read_outcome(job: LsfJob, ending: str) -> None:
    outcome = _OUTCOME.search(ending)
    if not outcome:
        return
    job.term_reason, code, signal = outcome.groups()
    if code:
        job.exit_code = int(code)
    elif signal:
        job.signal = int(signal) if _SIGNAL_NUMBER.fullmatch(signal) else _SIGNALS.get(signal)


def _read_usage(job: LsfJob, usage: str) -> None:
    if cpu := _CPU_TIME.search(usage):
        job.cpu_seconds = float(cpu[1])
    if run := _RUN_TIME.search(usage):
        job.run_seconds = float(run[1])
    if requested := _REQUESTED_MEMORY.search(usage):
        job.memory_requested_bytes = size_bytes(requested[1], requested[2])
    if memory := _MAX_MEMORY.search(usage):
        job.memory_bytes = size_bytes(memory[1], memory[2])
