"""Generates 26 days of two submit hosts' logs, with every kind of incident. Times are hours from 2026-03-10."""

import itertools
import random
import time
from collections import defaultdict

from tests.analysis import condor
from tests.analysis.outage_days import CES, NO_ROUTE, TOKEN, A, B, at, downtime, job_event, resource
from tests.analysis.pilots import HANGS, KILLS, STARTS_NOTHING, Ce, Pilots

HOURS = 26 * 24


def dated(hours, write):
    """The text that `write` gives for a time of the first day, moved to that hour."""
    moment = time.gmtime(at(hours) // 1000)
    text = write(time.strftime("%H:%M:%S", moment))
    for first_day, form in (("2026-03-10", "%Y-%m-%d"), ("03/10/26", "%m/%d/%y"), (" 3/10 ", " %-m/%-d ")):
        text = text.replace(first_day, time.strftime(form, moment))
    return text


class Weeks:
    def __init__(self, seed):
        self._random = chance = random.Random(seed)
        self._texts, self._numbers, self._holds = defaultdict(list), itertools.count(50_000), []
        stalls = [(kind, *self._period(8, 40)) for kind in (HANGS, STARTS_NOTHING, KILLS)]
        ces = (Ce(CES[0], 0.15), Ce(CES[1], 0.15), Ce(CES[2], 0.5, faults=stalls))
        self._pilots = Pilots(*ces, hours=HOURS, hosts=(A, B), run=(0.5, 30), seed=seed)
        for _ in range(5):
            self._burst(chance.choice(((A,), (B,), (A, B))), chance.sample(CES[:5], chance.choice((1, 1, 3))))
        for _ in range(3):
            self._down(chance.choice(CES[:5]), *self._period(1, 120), comes_back=chance.random() < 0.7)
        for _ in range(40):
            self._hold(chance.choice((A, B)), chance.choice(CES[:2]), chance.uniform(0, HOURS), condor.MEMORY)
        self._noise(CES[5], *self._period(80, 100))
        for hours in range(5, HOURS, 31):
            self._list(hours)
        self._texts[A, "downtimes.xml"].append((0, downtime(chance.choice(CES[:5]), *self._period(100, 300))))

    def read_into(self, pool):
        for host in (A, B):
            files = {
                f"{host}/{name}": "".join(text for hours, text in sorted(texts) if hours < HOURS)
                for (its_host, name), texts in self._texts.items()
                if its_host == host
            }
            pool.read(files | {f"{host}/EventLog": self._pilots.text(host)}, host=host)

    def _period(self, least, most):
        start = self._random.uniform(0, HOURS - least)
        return start, start + self._random.uniform(least, most)

    def _write(self, host, name, hours, write):
        self._texts[host, name].append((hours, dated(hours, write)))

    def _route(self, host, ce, hours):
        job = f"{next(self._numbers)}.0"
        self._write(host, "jobs.log", hours, lambda clock: condor.routed(job, clock, ce))
        return job

    def _hold(self, host, ce, hours, reason):
        """Some are released days later, and some leave the listings with no event."""
        job, until = self._route(host, ce, hours - 0.01), hours + self._random.choice((0.5, 30, 200, HOURS))
        self._write(host, "jobs.log", hours, lambda clock: condor.held(job, clock, reason))
        if self._random.random() < 0.7:
            self._write(host, "jobs.log", until, lambda clock: condor.released(job, clock))
        self._holds += [(job, hours, until)] * (host == A)
        return job

    def _fail(self, host, job, hours):
        error = TOKEN.format(ce="")
        self._write(host, "GridmanagerLog.pilot", hours, lambda clock: condor.gridmanager_failure(job, clock, error))

    def _burst(self, hosts, ces):
        start, end = self._period(1, 3)
        reason = self._random.choice((TOKEN, NO_ROUTE))
        for host, ce, _ in itertools.product(hosts, ces, range(8)):
            job = self._hold(host, ce, hours := self._random.uniform(start, end), reason.format(ce=ce))
            if reason == TOKEN:
                self._fail(host, job, hours - 0.005)
        later = end + self._random.choice((1, 150))
        self._write(hosts[0], "jobs.log", later, lambda _: job_event(1, next(self._numbers), later % 24, ces[0]))

    def _down(self, ce, start, end, comes_back):
        states = [(start, "now down"), *((hours, "still down") for hours in range(int(start) + 1, int(end), 4))]
        for hours, state in states + [(end, "now up")] * comes_back:
            self._write(A, "GridmanagerLog.pilot", hours, lambda _, h=hours, s=state: resource(h % 24, ce, s))

    def _noise(self, ce, start, end):
        """Failures that never pause for long, among many more jobs that go well, and a burst in their midst."""
        middle = (start + end) / 2
        steady = (start + step / 2 + self._random.uniform(0, 0.2) for step in range(int(2 * (end - start))))
        for hours in steady:
            for _ in range(6):
                self._route(B, ce, hours + self._random.uniform(0.01, 0.4))
            self._fail(B, self._route(B, ce, hours - 0.01), hours)
        for hours in (middle + step / 60 for step in range(40)):
            self._fail(B, self._route(B, ce, hours - 0.01), hours)

    def _list(self, hours):
        statuses = {job: "H" for job, since, until in self._holds if since + 0.1 < hours < until} | {"9.0": "R"}
        rows = [f" {job}  alice  03/09 08:00  0+00:00:00 {status}  0  0.0 run.sh" for job, status in statuses.items()]
        columns = " ID  OWNER  SUBMITTED  RUN_TIME ST PRI SIZE CMD"
        self._write(A, "condor_q.txt", hours, lambda clock: condor._table(clock, A, columns, rows))
