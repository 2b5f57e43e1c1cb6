"""Works out the runs of one job, from whatever logs, listings and accounting records show it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from operator import attrgetter

from logpipe.analysis.holds.history import SAME_STEP_MS, is_eviction, is_of_a_run
from logpipe.analysis.holds.model import ADS, TABLES, USERLOG
from logpipe.analysis.jobs.facts import Clock, clock_of, zone_shift_ms
from logpipe.analysis.jobs.nodes import ADDRESS, node_in, nodes_of
from logpipe.causes.model import ROUTINE
from logpipe.parsers.base import Fields
from logpipe.stores.window import milliseconds

TIME_FIELDS = ("job.start_time", "job.end_time", "htcondor.status_time")
"""A run is dated by one of these, or by the time of one of its events."""
RUN_FIELDS = (
    *TIME_FIELDS,
    *("event.action", "htcondor.event_code", "job.status", "job.exit_code", "job.signal", "job.exec_hosts"),
    *("job.cores", "job.wall_seconds", "hold.reason", "hold.code", "hold.category"),
    *("htcondor.last_hold_reason", "htcondor.last_hold_code", "lsf.term_reason", "slurm.state", "apel.state"),
)

_SLACK_MS = 90_000
"""Tables give times to the minute, and daemons stamp one step some seconds apart."""
_ROUTINE_CODES = (1, 15, 16)
"""Held by the user, submitted on hold, and spooling."""
_PUSHED_ASIDE = ("PREEMPTED", "REQUEUED", "TERM_PREEMPT", "TERM_REQUEUE_OWNER", "TERM_REQUEUE_ADMIN")
_ACCOUNTS = (ADS, "lsf.acct", "slurm.acct")
"""These never cut a node's name."""
_WORKER: Clock = ("startd",)
"""Stands for the history of a worker node, which calls a run completed even if its job was then held."""
_STOP_SIGNALS = (3, 9, 15)
"""With these a worker node ends a job that is evicted, held or removed."""


class Fate(IntEnum):
    """How a run ended."""

    RUNNING = 0
    SUCCEEDED = auto()
    FAILED = auto()
    HELD = auto()
    STOPPED = auto()
    """It was evicted or removed, which says nothing about the job or the node."""
    PAUSED = auto()
    """It was held on purpose."""
    ENDED = auto()
    """No source says how."""


@dataclass(slots=True)
class Run:
    """One try at running a job. A hold of a job that was not running is one too, which has not started."""

    clock: Clock
    seen_ms: int
    """The time of the last event that shows it."""
    fate: Fate = Fate.RUNNING
    has_started: bool = True
    start_ms: int | None = None
    end_ms: int | None = None
    nodes: tuple[str, ...] = ()
    address: str | None = None
    """That of its node, if one source gives the address and another the name."""
    failure: str | None = None
    wall_seconds: float | None = None
    wait_ms: int | None = None
    """From the job's submission to its first start."""
    is_recalled: bool = False

    @property
    def time_ms(self) -> int:
        """When it ended or, until then, when it started."""
        return min(self.end_ms or (self.fate is Fate.RUNNING and self.start_ms) or self.seen_ms, self.seen_ms)

    @property
    def seconds(self) -> float | None:
        """How long it ran. An ad has only the start of a job's first run, and the sum of their lengths."""
        if not (self.start_ms and self.end_ms):
            return self.wall_seconds
        return min(max(self.end_ms - self.start_ms, 0) / 1000, self.wall_seconds or float("inf"))

    def complete(self, other: "Run") -> None:
        """Add what a source that is trusted less knows of the same run."""
        if self.fate in (Fate.RUNNING, Fate.ENDED) and other.fate is not Fate.RUNNING:
            self.fate, self.end_ms, self.seen_ms = other.fate, other.end_ms, other.seen_ms
            self.wall_seconds = other.wall_seconds
        if self.fate is other.fate:
            self.failure = self.failure or other.failure
        if other.has_started and (self.has_started or self.wall_seconds != 0):
            self.has_started, self.start_ms = True, self.start_ms or other.start_ms
        self.wait_ms = other.wait_ms if self.wait_ms is None else self.wait_ms
        self.place(other.nodes)

    def place(self, nodes: tuple[str, ...]) -> None:
        if nodes and len(self.nodes) == 1 and ADDRESS.fullmatch(self.nodes[0]) and nodes != self.nodes:
            self.address, self.nodes = self.nodes[0], ()
        self.nodes = self.nodes or nodes


def runs_of(events: list[Fields]) -> list[Run]:
    """The runs of one job, from its events. Both are oldest first."""
    logs: dict[Clock, list[Fields]] = defaultdict(list)
    records: list[Run] = []
    for event in events:
        if event["event.dataset"] == USERLOG:
            logs[clock_of(event)].append(event)
        else:
            records += _recorded(event)
    runs: list[Run] = []
    logged = (run for clock, own in logs.items() for run in _logged(clock, own))
    for run in (*logged, *sorted(records, key=_distrust)):
        if same := _same_run(run, runs):
            same.complete(run)
        elif _is_news(run, runs):
            runs.append(run)
    runs.sort(key=attrgetter("time_ms"))
    for run in runs[:-1]:
        if run.fate is Fate.RUNNING:
            run.fate = Fate.STOPPED
    return runs


def _logged(clock: Clock, events: list[Fields]) -> list[Run]:
    runs: list[Run] = []
    submitted_ms = None
    for event in events:
        action, time_ms = event["event.action"], milliseconds(event["@timestamp"])
        last = runs[-1] if runs else None
        if action == "submit":
            submitted_ms = time_ms
        elif action == "execute":
            nodes = nodes_of(event)
            if not (last and last.start_ms == time_ms and last.nodes == nodes):  # a copy of the log may repeat it
                wait_ms = submitted_ms and time_ms - submitted_ms
                runs.append(Run(clock, time_ms, start_ms=time_ms, nodes=nodes, wait_ms=wait_ms))
        elif action in ("terminate", "hold", "abort") or is_eviction(event):
            fate, failure = _logged_fate(event)
            if not (last and _ends(last, fate, time_ms)):
                if fate is Fate.STOPPED:
                    continue
                was_waiting = action == "hold" and (last or submitted_ms)  # or else the log lacks its start
                last = Run(clock, time_ms, has_started=action != "hold", wall_seconds=0 if was_waiting else None)
                runs.append(last)
            last.fate, last.failure, last.end_ms, last.seen_ms = fate, failure, time_ms, time_ms
            last.place(_named_in(event.get("hold.reason")))
    return runs


def _logged_fate(event: Fields) -> tuple[Fate, str | None]:
    if event["event.action"] == "hold":
        return _hold(event.get("hold.code"), event.get("hold.category"))
    if event.get("job.exit_code") or event.get("job.signal"):  # also of a job that is put back to be tried again
        return Fate.FAILED, _failure(event)
    if event["event.action"] == "terminate":
        return (Fate.SUCCEEDED if "job.status" in event else Fate.ENDED), None
    return Fate.STOPPED, None


def _ends(run: Run, fate: Fate, time_ms: int) -> bool:
    """Whether a logged end is that of this run. A run may have two: an eviction, and then the hold that caused it."""
    if run.end_ms is None:
        return True
    is_sequel = run.fate is fate or (run.fate is Fate.STOPPED and fate in (Fate.HELD, Fate.PAUSED))
    return is_sequel and time_ms - run.end_ms <= SAME_STEP_MS


def _recorded(event: Fields) -> Iterator[Run]:
    """What one ad, row or accounting line says."""
    dataset, status = event["event.dataset"], event.get("job.status")
    if status is None and "job.end_time" not in event:
        return
    start_ms, end_ms, since_ms, submitted_ms = (
        milliseconds(event[field]) if field in event else None for field in (*TIME_FIELDS, "job.submit_time")
    )
    run = Run(clock_of(event), milliseconds(event["@timestamp"]), start_ms=start_ms, nodes=nodes_of(event))
    run.wait_ms = start_ms and submitted_ms and start_ms - submitted_ms
    run.wall_seconds = event.get("job.wall_seconds")
    reason, code = event.get("htcondor.last_hold_reason"), event.get("htcondor.last_hold_code")
    if is_of_a_run(event):
        run.start_ms, run.end_ms = max(start_ms or 0, since_ms or 0) or None, end_ms
        run.fate, run.failure = _logged_fate(event | {"event.action": "terminate", "job.status": status})
        run.fate = Fate.STOPPED if event.get("job.signal") in _STOP_SIGNALS else run.fate
        run.clock = _WORKER
        yield run
        return
    if status in ("running", "suspended"):
        run.start_ms, run.wall_seconds = (since_ms if status == "running" else None) or start_ms, None
    elif status == "held":
        is_routine = dataset == "lsf.job" or event.get("hold.reason", "").startswith("JobHeld")
        run.fate, run.failure = _hold(event.get("hold.code"), ROUTINE if is_routine else event.get("hold.category"))
        run.nodes = _named_in(event.get("hold.reason")) or run.nodes
        run.has_started, run.end_ms = bool(start_ms), since_ms
    elif status == "removed" and (reason or code):
        run.fate, run.failure = _hold(code, None)
        run.nodes = _named_in(reason) or run.nodes
        run.has_started, run.is_recalled, run.start_ms = bool(start_ms), True, None
        run.seen_ms = min(start_ms or run.seen_ms, run.seen_ms)
    elif status in ("completed", "failed", "removed") or end_ms:
        run.fate, run.failure = _recorded_fate(event)
        run.end_ms = end_ms or since_ms
        has_waited_only = not run.nodes and (start_ms == end_ms if start_ms else bool(submitted_ms and end_ms))
        run.has_started = run.fate is Fate.SUCCEEDED or dataset in (ADS, TABLES) or not has_waited_only
        if status == "removed":
            run.has_started &= bool(start_ms or run.nodes or run.wall_seconds)
    else:
        return
    yield run
    if (reason or code) and status in ("completed", "failed"):
        fate, failure = _hold(code, None)
        time_ms = min(start_ms or run.seen_ms, run.seen_ms)
        yield Run(run.clock, time_ms, fate, False, nodes=_named_in(reason), failure=failure, is_recalled=True)


def _recorded_fate(event: Fields) -> tuple[Fate, str | None]:
    status = event.get("job.status")
    if status is None or (status == "completed" and event["event.dataset"] == TABLES):
        return Fate.ENDED, None
    if status == "completed":
        return Fate.SUCCEEDED, None
    failure = _failure(event)
    return (Fate.FAILED, failure) if status == "failed" and failure not in _PUSHED_ASIDE else (Fate.STOPPED, None)


def _hold(code: int | None, category: str | None) -> tuple[Fate, str | None]:
    if code in _ROUTINE_CODES or category == ROUTINE:
        return Fate.PAUSED, None
    return Fate.HELD, category and f"held: {category}"


def _failure(event: Fields) -> str | None:
    state: str | None = event.get("lsf.term_reason") or event.get("slurm.state") or event.get("apel.state")
    if state not in (None, "FAILED", "TERM_UNKNOWN"):
        return state
    if signal := event.get("job.signal"):
        return f"signal {signal}"
    return f"exit code {code}" if (code := event.get("job.exit_code")) else None


def _named_in(reason: str | None) -> tuple[str, ...]:
    return (node,) if (node := node_in(reason)) else ()


def _is_timed(run: Run) -> bool:
    return bool(run.start_ms if run.fate is Fate.RUNNING else run.end_ms)


def _is_apel(run: Run) -> bool:
    return run.clock[0].startswith("apel.")


def _distrust(run: Run) -> tuple[bool, bool, bool, bool]:
    """Records that say how a run ended come first, and of those the batch system's own."""
    is_weak = run.fate is Fate.ENDED or run.clock == _WORKER
    return _is_apel(run), run.end_ms is None, is_weak, run.clock[0] not in _ACCOUNTS


def _same_run(run: Run, known: list[Run]) -> Run | None:
    """The known run that was going on when this one ended, or was seen."""
    if run.is_recalled or not known:
        return None
    time_ms = run.end_ms or run.seen_ms
    best: tuple[tuple[int, int], Run] | None = None
    for other in known:
        if other.is_recalled or (other.clock == run.clock and run.clock[0] == USERLOG):
            continue
        first_ms = other.start_ms or other.time_ms
        if other.fate is Fate.RUNNING:
            has_restarted = other.start_ms and (run.start_ms or 0) > other.start_ms + _SLACK_MS
            last_ms = first_ms if has_restarted or _are_apart(run, other) else max(time_ms, first_ms)
        else:
            last_ms = other.time_ms
        distance_ms = max(first_ms - time_ms, time_ms - last_ms, 0)
        if distance_ms > _SLACK_MS and _is_in_another_zone(run, other):
            distance_ms = _SLACK_MS
        rank = distance_ms, abs(other.time_ms - time_ms)
        if distance_ms <= _SLACK_MS and (best is None or rank < best[0]):
            best = rank, other
    return best[1] if best else None


def _are_apart(run: Run, other: Run) -> bool:
    """Whether one source shows them on different nodes."""
    return bool(run.clock == other.clock and run.nodes and other.nodes and run.nodes != other.nodes)


def _is_in_another_zone(run: Run, other: Run) -> bool:
    is_alike = run.clock != other.clock and run.fate is other.fate
    return is_alike and zone_shift_ms(run.time_ms - other.time_ms) is not None


def _is_news(run: Run, known: list[Run]) -> bool:
    """A record with no time of its own comes again in each listing. APEL's lines only add to what others show."""
    if _is_apel(run):
        return False
    if run.fate is Fate.STOPPED and run.clock[0] == ADS:  # its start is that of the first run
        return not known
    if _is_timed(run):
        return True
    if run.fate is Fate.RUNNING:
        return not any(other.has_started and run.nodes in (other.nodes, ()) for other in known)
    alike = (Fate.HELD, Fate.PAUSED) if run.fate in (Fate.HELD, Fate.PAUSED) else (run.fate,)
    return not any(other.fate in alike for other in known)
