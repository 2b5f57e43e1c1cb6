"""The stamped lines of a long listing, which tell a job's life in order. Their text comes here without blanks."""

import re

from .job import COUNT, NUMBER, TERM_REASON, LsfJob
from .stamps import RecordTimes

_KIND = re.compile(
    r"(?:\[[0-9]+\])?(?:"
    r"(?P<submit>submittedfromhost<(?P<host>[^<>]*)>(?P<hold>onhold|withhold)?(?:,?toqueue<(?P<queue>[^<>]*)>)?)"
    r"|(?P<start>(?:started|dispatched)(?:on|to)?(?:[0-9]+(?:hosts/processors|task\(s\)onhost\(s\)))?"
    r"(?P<slots>(?:<[^<>]*>)+))"
    r"|(?P<usage>resourceusagecollected)"
    r"|(?P<done>donesuccessfully|completed<done>)"
    rf"|(?P<exit>exited(?:;jobhasbeenforcedtoexit)?(?:withexitcode(?P<code>{COUNT})|bysignal(?P<signal>{COUNT}))?)"
    r"|(?P<completed>completed<exit>)"
    r"|(?P<switch>switchedtoqueue<(?P<new_queue>[^<>]*)>)"
    r"|(?P<forecast>willbestarted|jobwillstart)"
    r"|(?P<PEND>pending)"
    r"|(?P<RUN>starting|running)"
    r"|(?P<PSUSP>suspended.*whilepending)"
    r"|(?P<USUSP>suspended.*bytheuser)"
    r"|(?P<SSUSP>suspended)"
    r"|(?P<UNKWN>unknown;unabletoreach)"
    r")",
    re.IGNORECASE | re.ASCII,
)
_REQUESTED = re.compile(rf",({COUNT})(?:[-,]{COUNT})?(?:ProcessorsRequested|Task\(s\))")
_CPU_TIME = re.compile(rf"TheCPUtimeusedis(?:({NUMBER})second|unknown)")
_REASON = re.compile(TERM_REASON)


def follow(job: LsfJob, stamps: RecordTimes, stamp: str, text: str) -> None:
    """Bring `job` up to date with one stamped paragraph."""
    line = _KIND.match(text)
    if line and line["forecast"]:
        return
    time_ms = stamps.read(stamp)
    if not line:
        return
    match line.lastgroup:
        case "submit":
            _submit(job, line, time_ms)
        case "start":
            _revive(job, "RUN")
            job.start_ms, job.slots = time_ms, line["slots"][1:-1].split("><")
        case "PEND":
            _revive(job, "PEND")
        case "usage":
            _read_cpu_time(job, text)
        case "done" | "exit" | "completed":
            _end(job, line, time_ms)
            _read_cpu_time(job, text)
        case "switch":
            job.queue = line["new_queue"]
        case str(status):
            job.status = status


def _submit(job: LsfJob, line: re.Match[str], time_ms: int) -> None:
    job.status = "PSUSP" if line["hold"] else "PEND"
    job.submit_ms, job.submit_host = time_ms, line["host"]
    job.queue = job.queue or line["queue"]
    if requested := _REQUESTED.search(line.string):
        job.cores_requested = int(requested[1])


def _revive(job: LsfJob, status: str) -> None:
    """Forget how an earlier run of a requeued job ended."""
    job.status = status
    job.end_ms = job.exit_code = job.signal = job.term_reason = None


def _end(job: LsfJob, line: re.Match[str], time_ms: int) -> None:
    job.status = "DONE" if line["done"] else "EXIT"
    if not line["completed"] or job.end_ms is None:
        job.end_ms = time_ms
    if line["done"]:
        job.exit_code, job.signal = 0, None
    elif line["code"]:
        job.exit_code = int(line["code"])
    elif line["signal"]:
        job.signal = int(line["signal"])
    if reason := _REASON.search(line.string.partition("TheCPU")[0]):
        job.term_reason = reason[0]


def _read_cpu_time(job: LsfJob, text: str) -> None:
    if used := _CPU_TIME.search(text):
        job.cpu_seconds = float(used[1]) if used[1] else None
