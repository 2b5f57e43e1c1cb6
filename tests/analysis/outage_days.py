"""Generates the logs of a day with planted faults, and knows which holds each caused. Times are hours of 2026-03-10."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from tests.analysis.condor import MEMORY, gridmanager_failure, held, ms, routed

A, B = "submit1.example.org", "submit2.example.org"
CES = tuple(f"ce{number:02}.example.org" for number in range(1, 7))

TOKEN = "Error connecting to schedd {ce}: AUTHENTICATE:1004:Failed to authenticate using SCITOKENS"
MAPPING = "Error connecting to schedd {ce}: SECMAN:2010:Received DENIED from server for user pilot using method SSL"
NO_ROUTE = "HTCondor-CE held job due to no matching routes, route job limit, or route failure threshold."
UNSENT = (
    "Error sending files to schedd {ce}: DCSchedd::spoolJobFiles:6001:Failed to connect to schedd (<192.0.2.9:9619>)"
)
BY_USER = "via condor_hold (by user alice)"
DOWN = "down"

_SECOND = 1 / 3600
_PING = 300 * _SECOND


def clock(hours):
    seconds = round(hours * 3600)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def at(hours):
    return ms("00:00:00") + round(hours * 3600) * 1000


def resource(hours, ce, state):
    return f"03/10/26 {clock(hours)} [77] resource {ce} is {state}\n"


def job_event(code, job, hours, ce):
    """001 (executing), 025 (up) or 026 (down)."""
    head = f"{code:03} ({int(job):03}.000.000) 2026-03-10 {clock(hours)}"
    if code == 1:
        return f"{head} Job executing on host: condor {ce} {ce}:9619\n...\n"
    text = "Grid Resource Back Up" if code == 25 else "Detected Down Grid Resource"
    return f"{head} {text}\n    GridResource: condor {ce} {ce}:9619\n...\n"


def downtime(ce, start, end, severity="OUTAGE", classification="SCHEDULED"):
    return (
        f'<results><DOWNTIME ID="7" PRIMARY_KEY="7G0" CLASSIFICATION="{classification}"><HOSTNAME>{ce}</HOSTNAME>'
        f"<HOSTED_BY>NORTH</HOSTED_BY><SEVERITY>{severity}</SEVERITY><DESCRIPTION>New disks</DESCRIPTION>"
        f"<START_DATE>{at(start) // 1000}</START_DATE><END_DATE>{at(end) // 1000}</END_DATE></DOWNTIME></results>\n"
    )


@dataclass
class Fault:
    subject: str
    """A CE or a submit host."""
    error: str
    start: float
    end: float
    share: float = 1.0
    holds: set = field(default_factory=set)


class Day:
    """Where faults overlap, the first one given hits the job."""

    def __init__(self, *faults, hosts=(A, B), ces=CES[:4], hours=8, jobs_per_hour=60, seed=1):
        self.faults, self.hosts, self.ces, self.hours = faults, hosts, ces, hours
        self._random = random.Random(seed)
        self._lines = defaultdict(list)
        for host in hosts:
            for ce in ces:
                self._ping(host, ce)
            for job in range(1, round(hours * jobs_per_hour)):
                self._submit(host, job, self._random.uniform(0, hours - 0.02), self._random.choice(ces))

    def files(self, host, names=("EventLog", "GridmanagerLog.pilot"), until=99):
        lines = {name: sorted(self._lines[host, name]) for name in names}
        return {f"{host}/{name}": "".join(text for time, text in lines[name] if at(time) < at(until)) for name in names}

    def read_into(self, pool, **options):
        for host in self.hosts:
            pool.read(self.files(host, **options), host=host)

    def _write(self, host, name, time, text):
        if time < self.hours:
            self._lines[host, name].append((time, text))

    def _ping(self, host, ce):
        self._write(host, "GridmanagerLog.pilot", 0, resource(0, ce, "now up"))
        time, was_down = self._random.uniform(0, _PING), False
        while time < self.hours:
            is_down = any(each.error == DOWN for each in self._in_force(host, ce, time))
            if is_down or was_down:
                state = "now up" if not is_down else "still down" if was_down else "now down"
                self._write(host, "GridmanagerLog.pilot", time, resource(time, ce, state))
            time, was_down = time + _PING, is_down

    def _in_force(self, host, ce, time):
        return [each for each in self.faults if each.subject in (host, ce) and each.start <= time < each.end]

    def _submit(self, host, number, time, ce):
        job, later = f"{number}.0", time + 30 * _SECOND
        self._write(host, "GridmanagerLog.pilot", time, f"03/10/26 {clock(time)} [77] Found job {job} --- inserting\n")
        fault = next((each for each in self._in_force(host, ce, time) if self._random.random() < each.share), None)
        if fault and fault.error == DOWN and self._random.random() > 0.25:
            return  # most jobs just wait
        error = fault and (UNSENT if fault.error == DOWN else fault.error).format(ce=ce)
        if error and error.startswith("Error connecting"):
            for moment in (time + attempt * 5 * _SECOND for attempt in range(5)):
                self._write(host, "GridmanagerLog.pilot", moment, gridmanager_failure(job, clock(moment), error))
            self._write(host, "GridmanagerLog.pilot", later, resource(later, ce, "still up"))
        else:
            self._write(host, "EventLog", time, routed(job, clock(time), ce))
        if fault:
            self._write(host, "EventLog", later, held(job, clock(later), error))
            fault.holds.add((host, job))
            return
        self._write(host, "EventLog", later, job_event(1, number, later, ce))
        if self._random.random() < 0.14:
            later += self._random.uniform(0.1, 2)
            self._write(host, "EventLog", later, held(job, clock(later), self._random.choice((MEMORY, BY_USER))))
