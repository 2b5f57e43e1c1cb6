"""The logs of four submit hosts that send jobs to 40 CEs, with a dozen incidents among the everyday failures.

Each host has a GridmanagerLog, an EventLog, and `condor_q` output from every sixth hour. 5,000,000 events are a month.
The logs end as live ones do, with jobs under way, and what they would gain next can be written too.
"""

import heapq
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from holds.generator import Generator, read_causes

from generators import userlog
from generators.gridmanager import CES, START, line_start
from generators.userlog import Event, Job

HOSTS = [f"submit{number}.example.org" for number in range(1, 5)]

_FIRST_JOBS = dict(zip(HOSTS, (100_000, 100_000, 2_400_000, 7_100_000), strict=True))
"""Job ids are unique per host only. Two of these hosts count in step, and share nearly all of theirs."""
_HOUR = 3600
_EVENTS_A_SECOND = 5_000_000 / (30 * 24 * _HOUR)
_SHORTEST_SECONDS = 72 * _HOUR
"""Room for the incidents. A small data set is thinner, and not shorter than this."""
_NODES_A_CE = 50
_EVENTS_A_JOB = 11.8
_STEP_SECONDS = 300
_LISTING_SECONDS = 6 * _HOUR
_FAILED_SHARE, _HELD_SHARE, _PING_SHARE = 0.02, 0.06, 0.3
_RETRY_SECONDS = 600
"""A pilot factory sends another job this often to a CE that runs none of its jobs."""

_FILES = _GRIDMANAGER, _EVENTS, _QUEUE = "GridmanagerLog.pilot", "EventLog", "condor_q.txt"
_UNREACHABLE = "Error connecting to schedd {ce}: CEDAR:6001:Failed to connect to <192.0.2.7:9619>"
_REFUSED = "Error connecting to schedd {ce}: AUTHENTICATE:1004:Failed to authenticate using SCITOKENS"
_BROKEN = "submission command failed (exit code = 1) (stdout:) (stderr:sbatch: error: Invalid partition name-)"
_MISHAPS = (_UNREACHABLE, _REFUSED, "Error locating schedd {ce}")
_STATUS_AFTER = {userlog.SUBMIT: 1, userlog.EXECUTE: 2, userlog.HOLD: 5, userlog.RELEASE: 1}
_STATES_AFTER = {
    userlog.SUBMIT: ("GM_INIT, remoteState 0",),
    userlog.GRID_SUBMIT: ("GM_SUBMIT, remoteState 0", "GM_SUBMITTED, remoteState 1"),
    userlog.EXECUTE: ("GM_SUBMITTED, remoteState 2",),
    userlog.TERMINATE: ("GM_SUBMITTED, remoteState 4", "GM_DONE_SAVE, remoteState 4"),
    userlog.HOLD: ("GM_HOLD, remoteState 5",),
}


class Incident(NamedTuple):
    ce: str
    kind: Literal["down", "refusing", "broken"]
    start: int
    end: int


class Truth(NamedTuple):
    """What the logs hold. Each list starts with the count in the logs, and goes on with those in their later steps."""

    events: list[int]
    holds: list[int]
    incidents: list[Incident]


class _Entry(NamedTuple):
    second: int
    serial: int
    file: str
    text: str
    about: tuple[Job, Event] | None


def write(folder: Path, count: int, seed: int = 1, later: Sequence[Path] = ()) -> Truth:
    """Write a folder for each host, with about `count` events in all. Each of `later` gets the next five minutes."""
    chance = random.Random(seed)
    seconds = max(round(count / _EVENTS_A_SECOND), _SHORTEST_SECONDS)
    incidents = list(_incidents(seconds, chance))
    truth = Truth([0] * (1 + len(later)), [0] * (1 + len(later)), incidents)
    for name in HOSTS:
        host = _Host(name, incidents, chance.getrandbits(32))
        host.write([folder, *later], count / len(HOSTS) / seconds, START + seconds + _HOUR // 2, truth)
    return truth


def _incidents(seconds: int, chance: random.Random) -> Iterator[Incident]:
    kinds: tuple[Literal["down", "refusing", "broken"], ...] = ("down", "refusing", "broken")
    for ce, kind in zip(chance.sample(CES, 12), kinds * 4, strict=True):
        start = START + chance.randrange(seconds // 10, seconds * 7 // 10)
        yield Incident(ce, kind, start, start + chance.randrange(2 * _HOUR, 8 * _HOUR))


class _Host:
    def __init__(self, name: str, incidents: list[Incident], seed: int) -> None:
        self.name = name
        self._serial = 0
        self._incidents = {incident.ce: incident for incident in incidents}
        self._chance = random.Random(seed)
        self._reasons = Generator(seed)
        self._causes = [cause for causes in read_causes().values() for cause in causes]
        self._coming: list[_Entry] = []
        self._queue: dict[Job, Event] = {}
        """The event that gave each job its status."""
        self._last_job = _FIRST_JOBS[name]

    def write(self, folders: Sequence[Path], events_a_second: float, end: int, truth: Truth) -> None:
        """The first folder gets all until `end`, and each other one a step more."""
        listed = START
        for step, entries in groupby(
            self._entries(events_a_second), lambda entry: max((entry.second - end) // _STEP_SECONDS + 1, 0)
        ):
            if step >= len(folders):
                return
            (folder := folders[step] / self.name).mkdir(parents=True)
            with ExitStack() as stack:
                files = {name: stack.enter_context((folder / name).open("w")) for name in _FILES}
                for entry in entries:
                    while listed + _LISTING_SECONDS < entry.second:
                        listed += _LISTING_SECONDS
                        files[_QUEUE].writelines(self._listing(listed))
                        truth.events[step] += len(self._queue)
                    files[entry.file].write(entry.text)
                    truth.events[step] += 1
                    if entry.about:
                        truth.holds[step] += entry.about[1].code == userlog.HOLD
                        self._follow(*entry.about)

    def _entries(self, events_a_second: float) -> Iterator[_Entry]:
        """In the order of time, without end."""
        for incident in self._incidents.values():
            self._suffer(incident)
        now = float(START)
        while True:
            now += self._chance.expovariate(events_a_second / _EVENTS_A_JOB)
            self._submit(int(now), self._chance.choice(CES))
            while self._coming[0].second < now - 1:
                yield heapq.heappop(self._coming)

    def _suffer(self, incident: Incident) -> None:
        for second in range(incident.start, incident.end, _RETRY_SECONDS):
            self._submit(second + self._chance.randrange(60), incident.ce)
        if incident.kind == "down":
            self._log(incident.start, f"resource {incident.ce} is now down")
            for second in range(incident.start + 300, incident.end, 300):
                self._log(second, f"resource {incident.ce} is still down")
            self._log(incident.end, f"resource {incident.ce} is now up")

    def _submit(self, second: int, ce: str) -> None:
        self._last_job += 1
        job = Job(self._last_job, self.name, ce, second, self._chance, f"wn{self._last_job % _NODES_A_CE:02}.{ce}")
        self._log(second, f"Found job {job.number}.0 --- inserting")
        incident = self._incidents.get(ce)
        if incident and incident.start <= second < incident.end:
            self._meet(job, incident)
        else:
            self._live(job)
        for event in job.events:
            self._add(event.second, _EVENTS, str(event), (job, event))
            for state in _STATES_AFTER.get(event.code, ()):
                self._log(event.second, f"({job.number}.0) doEvaluateState called: gmState {state}")

    def _meet(self, job: Job, incident: Incident) -> None:
        if incident.kind == "refusing":
            self._fail(job, _REFUSED)
        elif incident.kind == "broken":
            job.start()
            job.hold(_BROKEN, within_seconds=60)
            job.remove()
        elif self._chance.random() < 0.5:
            self._fail(job, _UNREACHABLE)
        else:
            job.see_ce(job.second, is_up=False)
            job.see_ce(incident.end, is_up=True)
            job.start()
            job.finish()

    def _live(self, job: Job) -> None:
        if self._chance.random() < _PING_SHARE:
            self._log(job.second, f"resource {job.ce} is still up")
        if self._chance.random() < _FAILED_SHARE:
            self._fail(job, self._chance.choice(_MISHAPS))
            return
        job.start()
        while self._chance.random() < _HELD_SHARE:
            job.hold(next(self._reasons.holds(self._causes, 1)).reason)
            if self._chance.random() < 0.5:
                job.remove()
                return
            job.release()
            job.start()
        job.finish()

    def _fail(self, job: Job, error: str) -> None:
        error = error.format(ce=job.ce)
        job.hold(error, within_seconds=60)
        self._log(job.second, f"({job.number}.0) condor_job_submit() failed: {error}")
        job.remove()

    def _log(self, second: int, message: str) -> None:
        self._add(second, _GRIDMANAGER, f"{line_start(second)}{message}\n")

    def _add(self, second: int, file: str, text: str, about: tuple[Job, Event] | None = None) -> None:
        self._serial += 1
        heapq.heappush(self._coming, _Entry(second, self._serial, file, text, about))

    def _follow(self, job: Job, event: Event) -> None:
        if event.code in _STATUS_AFTER:
            self._queue[job] = event
        elif event.code in (userlog.TERMINATE, userlog.ABORT):
            del self._queue[job]

    def _listing(self, second: int) -> Iterator[str]:
        """Half the hosts save `condor_q -nobatch`, and the others `condor_q -l`."""
        if HOSTS.index(self.name) % 2:
            yield from (_ad(job, event, self.name, second) for job, event in self._queue.items())
            return
        yield f"\n-- Schedd: {self.name} : <192.0.2.1:9618?... @ {_clock('%m/%d/%y %H:%M:%S', second)}\n"
        yield " ID       OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD\n"
        for job, event in self._queue.items():
            status, submitted = " IR  H"[_STATUS_AFTER[event.code]], _clock("%m/%d %H:%M", job.events[0].second)
            yield f"{job.number}.0   pilot          {submitted}   0+00:47:52 {status}  0    0.0 pilot.sh\n"


def _clock(form: str, second: int) -> str:
    return time.strftime(form, time.gmtime(second))


def _ad(job: Job, event: Event, host: str, second: int) -> str:
    reason = event.text.splitlines()[1].strip().replace('"', '\\"') if event.code == userlog.HOLD else None
    values = {
        "ClusterId": job.number,
        "Cmd": '"/srv/pilots/pilot.sh"',
        "EnteredCurrentStatus": event.second,
        "GlobalJobId": f'"{host}#{job.number}.0#{job.events[0].second}"',
        "GridResource": f'"condor {job.ce} {job.ce}:9619"',
        "HoldReason": reason and f'"{reason}"',
        "JobStartDate": event.second if event.code == userlog.EXECUTE else None,
        "JobStatus": _STATUS_AFTER[event.code],
        "Owner": '"pilot"',
        "ProcId": 0,
        "QDate": job.events[0].second,
        "ServerTime": second,
    }
    return "".join(f"{name} = {value}\n" for name, value in values.items() if value is not None) + "\n"
