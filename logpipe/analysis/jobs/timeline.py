"""A job's events as steps in time order, with what repeats folded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from logpipe.analysis.holds.history import SCHEDD_LAG_MS, is_of_a_run
from logpipe.analysis.holds.model import GRIDMANAGER, LOGS, USERLOG
from logpipe.parsers.base import Fields
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.times import iso
from logpipe.phrases import spoken
from logpipe.stores.window import future_ms, is_listed_in_future, milliseconds

ROUTINE = "routine"

_ROUTINE_LINES = ("evaluate", "job_found", "state_change", "node_event", "daemon_exit", "other")
_ROUTINE_CODES = (6, 40)
"""Of the event log: memory use and file transfer."""
_REPEAT = "job_ad_info"
"""Such a record follows another, and repeats it with some attributes of the job."""
_FIGURES = re.compile(r"\w+ = |.*  -  |\(0\) CPU times")
"""Where the words of an event log's record end, and its attributes or its table of usage begin."""
_MILESTONES = {"job.submit_time": "submitted", "job.start_time": "started"}
_SAME_MOMENT_MS = 60_000
"""Tables give times to the minute."""
_VERBS = {
    "submit": "submitted",
    "execute": "started",
    "hold": "held",
    "release": "released",
    "abort": "removed",
    "run": "a run ended",
    "grid_submit": "accepted by the CE",
}
_OF_CLIENT = ("by", "token of", "subject", "from")
_REASONS = ("hold.reason", "job.pending_reason", "lsf.suspend_reason", "lsf.term_reason", "htcondor.reason")
_MEMORY = ("job.memory_max_bytes", "job.memory_requested_bytes", "lsf.memory_without_unit")
_ENDED = ("completed", "failed", "removed")


@dataclass
class Step:
    """One line of a job's timeline."""

    time: str
    last_time: str
    dataset: str
    host: str
    """Where the record was read."""
    action: str
    status: str | None
    text: str
    count: int = 1
    """How many records it stands for."""


class _Progress:
    """Follows a job's status through its steps, so that a listing which lags behind a record does not undo it."""

    def __init__(self) -> None:
        self._status: str | None = None
        self._before: str | None = None
        self._recorded_ms: int | None = None

    def checked(self, step: Step, event: Fields) -> Step:
        if step.status in (None, self._status):
            return step
        if step.action == "listed" and self._lags(step, event):
            return replace(step, status=None, text=f"{step.text} (already out of date)")
        self._before, self._status = self._status, step.status
        # A job that is submitted on hold still has an ordinary submit record.
        self._recorded_ms = None if step.action in ("listed", "submit") else milliseconds(step.time)
        return step

    def _lags(self, step: Step, row: Fields) -> bool:
        if self._recorded_ms is None or milliseconds(step.time) - self._recorded_ms > SCHEDD_LAG_MS:
            return False
        since_ms = milliseconds(row["htcondor.status_time"]) if "htcondor.status_time" in row else self._recorded_ms
        if since_ms // 1000 == self._recorded_ms // 1000:
            return self._before in (None, step.status)
        return since_ms < self._recorded_ms


def timeline(events: list[Fields], fold: bool = True) -> list[Step]:
    told = [event for event in events if not (fold and event.get("event.action", "") == _REPEAT)] or events
    # A log's wrong clock gives a job its status only where no right one does.
    future = iso(future_ms())
    has_present = any(_time(event) < future for event in told)
    # A job's own log and the schedd's EventLog have the same records, but one file may also repeat a line.
    first_files: dict[tuple[object, ...], str] = {}
    steps, progress = [], _Progress()
    for event in sorted({event["event.id"]: event for event in told}.values(), key=_order):
        if first_files.setdefault(_record(event), event["log.file.fingerprint"]) == event["log.file.fingerprint"]:
            is_misdated = is_listed_in_future(event) or (
                has_present and event["event.dataset"] in LOGS and _time(event) >= future
            )
            steps.append(progress.checked(_step(event, fold, is_misdated), event))
    steps = sorted([*_milestones(events, steps), *steps], key=lambda step: step.time)
    return _folded(steps) if fold else steps


def _time(event: Fields) -> str:
    return str(event.get("snapshot.time", event["@timestamp"]))


def _record(event: Fields) -> tuple[object, ...]:
    """Equal for one record in two files. Event logs differ in their wording, and in how exact their times are."""
    if event["event.dataset"] == USERLOG:
        return _time(event)[:19], USERLOG, event["htcondor.event_code"]
    return _time(event), event["event.dataset"], event["message"], event.get("slurm.step", "")


def _order(event: Fields) -> tuple[str, bool, bool, str, int]:
    """Within one second, the logs come first, and listings last."""
    dataset = event["event.dataset"]
    return _time(event), dataset not in LOGS, "snapshot.time" in event, dataset, event["log.offset"]


def _step(event: Fields, fold: bool, is_misdated: bool) -> Step:
    dataset, action = event["event.dataset"], event.get("event.action", "")
    if "snapshot.time" in event:
        action = "listed"
    elif is_of_a_run(event):
        action = "run"
    elif fold and (
        event.get("htcondor.event_code") in _ROUTINE_CODES
        or (dataset in (GRIDMANAGER, DAEMONS) and action in _ROUTINE_LINES)
    ):
        action = ROUTINE
    time = _time(event)
    is_of_whole_job = "slurm.step" not in event and not dataset.startswith("apel.") and action != "run"
    status, text = event.get("job.status") if is_of_whole_job else None, _text(event, action)
    if is_misdated:
        status, text = None, f"dated in the future, so not counted: {text}"
    return Step(time, time, dataset, event["host.name"], action, status, text)


def _text(event: Fields, action: str) -> str:
    dataset = event["event.dataset"]
    if dataset == "apel.blah":
        return _joined(f"accounted as job {event['job.id']}" if "job.id" in event else "accounted", *_accounting(event))
    if dataset == "apel.batch":
        return _joined("batch record", *_usage(event), *_accounting(event))
    if action == "job_submitted":
        client = (event.get(field) for field in ("user.name", "htcondor.token_issuer", "user.dn", "htcondor.peer"))
        return _joined("submitted", *(f"{word} {its}" for word, its in zip(_OF_CLIENT, client, strict=True) if its))
    verb = _VERBS.get(action, event.get("job.status"))
    if not verb:
        first, *more = event["message"].split("\n")
        wording = takewhile(lambda line: not (dataset == USERLOG and _FIGURES.match(line)), more)
        return " ".join(" ".join([first, *wording]).split())
    if action == "grid_submit":
        return _joined(verb, event.get("htcondor.grid_job_id"))
    if action == "listed":
        return _joined(f"listed as {verb}", *_reasons(event))
    if "slurm.step" in event:
        verb = f"step {event['slurm.step']} {verb}"
    place = ", ".join(event.get("job.exec_hosts", [])[:3]) if action in ("execute", "run") else None
    return _joined(f"{verb} on {place}" if place else verb, *_reasons(event), *_usage(event))


def _joined(start: str, *details: str | None) -> str:
    return f"{start}: {'; '.join(filter(None, details))}".removesuffix(": ")


def _reasons(event: Fields) -> Iterator[str | None]:
    yield next((event[field] for field in _REASONS if field in event), None)
    if "snapshot.time" not in event and (earlier := event.get("htcondor.last_hold_reason")):
        yield f"last held for: {earlier}"
    if event.get("job.status") == "failed":
        yield event.get("slurm.state")
    for field, name in (("job.exit_code", "exit code"), ("job.signal", "signal")):
        if event.get(field):
            yield f"{name} {event[field]}"


def _usage(event: Fields) -> Iterator[str]:
    for field, name in (("job.wall_seconds", "wall time"), ("job.cpu_seconds", "CPU time")):
        if event.get(field):
            yield f"{name} {spoken(round(event[field] * 1000))}"
    yield from _memory(event)


def _memory(event: Fields) -> Iterator[str]:
    used, requested, bare = map(event.get, _MEMORY)
    if used:
        assumed = ", if LSF counts in KB" if bare else ""
        yield f"memory {used / 2**20:,.0f} MiB" + (f" of {requested / 2**20:,.0f} requested" if requested else assumed)
    elif bare:
        yield f"memory {bare:,.0f} in a unit that LSF does not state"


def _accounting(event: Fields) -> Iterator[str | None]:
    yield f"VO {event['vo.name']}" if "vo.name" in event else None
    yield f"APEL cannot use the line ({event['apel.problem']})" if "apel.problem" in event else None


def _milestones(events: list[Fields], steps: list[Step]) -> Iterator[Step]:
    """Listings and accounting records also say when a job was submitted, started, held or ended. Logs do it better."""
    known = {(_VERBS.get(step.action), milliseconds(step.time)) for step in steps if step.dataset in LOGS}
    has_log = any(step.dataset == USERLOG for step in steps)
    for event in sorted(events, key=lambda event: (event["event.dataset"], _time(event))):
        if (
            event["event.dataset"] in (*LOGS, DAEMONS)
            or "slurm.step" in event
            or (has_log and event["event.dataset"].startswith("apel."))
        ):
            continue
        held = {"htcondor.status_time": "held"} if event.get("job.status") == "held" else {}
        has_ended = "snapshot.time" in event and event.get("job.status") in _ENDED and not has_log
        ended = {"job.end_time": event["job.status"]} if has_ended else {}
        for field, verb in (_MILESTONES | held | ended).items():
            if time := event.get(field):
                time_ms = milliseconds(time)
                if not any(verb == its and abs(time_ms - at_ms) <= _SAME_MOMENT_MS for its, at_ms in known):
                    known.add((verb, time_ms))
                    text = _joined(verb, *_reasons(event), *_usage(event)) if field in ended else verb
                    yield Step(time, time, event["event.dataset"], event["host.name"], verb, None, text)


def _folded(steps: list[Step]) -> list[Step]:
    """Other sources' steps do not end a run, but a change of status does."""
    shown: list[Step] = []
    runs: dict[tuple[str, str, str], Step] = {}
    status = None
    for step in steps:
        if step.status not in (None, status):
            status = step.status
            runs.clear()
        key = step.dataset, step.host, ROUTINE if step.action == ROUTINE else step.text
        if run := runs.get(key):
            run.last_time, run.text, run.count = step.time, step.text, run.count + 1
        else:
            runs[key] = step
            shown.append(step)
    return shown
