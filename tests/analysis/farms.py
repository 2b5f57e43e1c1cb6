"""A seeded batch farm with planted faults, and its jobs as each batch system records them."""

import heapq
import random
import time
from dataclasses import dataclass, field
from itertools import count

START = 1_772_928_000
"""2026-03-08."""
HOUR, DAY = 3600, 86_400
SCHEDD = "submit1.example.org"
FULL = "STARTER at 192.0.2.9 failed to write to file /scratch/dir_7/in.dat: (errno 28) No space left on device"
MEMORY = "Job has gone over memory limit of 2048 megabytes."


@dataclass
class Try:
    nodes: list
    start: int
    end: int
    fate: str
    """ok, failed, evicted, or the reason of a hold."""

    @property
    def is_held(self):
        return self.fate in (FULL, MEMORY)


@dataclass
class Job:
    cluster: int
    proc: int
    user: str
    submitted: int
    is_broken: bool = False
    tries: list = field(default_factory=list)


@dataclass
class Farm:
    """Jobs wait in one queue for the first free slot, so a node on which they fail at once gets far more of them."""

    seed: int = 1
    nodes: int = 30
    slots: int = 2
    jobs: int = 1500
    days: float = 2
    users: int = 6
    batch: int = 20
    width: int = 1
    """A job has up to this many nodes."""
    can_hold: bool = True
    is_healthy: bool = False
    failure_rate: float = 0.06
    load: float = 0.7

    def __post_init__(self):
        self.chance = chance = random.Random(self.seed)
        self.names = [f"wn{number:04}.example.org" for number in range(self.nodes)]
        self.hole, self.full = chance.sample(self.names, 2)
        self.since = {self.hole: self._at(0.5, 0.7), self.full: self._at(0.2, 0.4)}
        self.rates = {f"user{at}": self.failure_rate * chance.uniform(0.2, 1.8) for at in range(self.users)}
        self.all = sorted(self._submit(), key=lambda job: job.submitted)
        self._run()

    def _at(self, low, high):
        return START + int(self.chance.uniform(low, high) * self.days * DAY)

    def _submit(self):
        left, clusters = self.jobs, count(100)
        while left > 0:
            size, cluster = self.chance.randint(1, self.batch), next(clusters)
            user, second = self.chance.choice(list(self.rates)), self._at(0, 1)
            yield from (Job(cluster, proc, user, second) for proc in range(size))
            left -= size
        if not self.is_healthy:
            second, cluster = self._at(0.1, 0.9), next(clusters)
            for at in range(self.jobs // 8):
                place = (cluster, at) if self.batch > 1 else (next(clusters), 0)
                yield Job(*place, "user0", second, is_broken=True)

    def _run(self):
        chance, order = self.chance, count()
        seconds = self.load * self.nodes * self.slots * self.days * DAY / self.jobs / ((1 + self.width) / 2)
        free = [(START - chance.randrange(HOUR), next(order), name) for name in self.names * self.slots]
        heapq.heapify(free)
        queue = [(job.submitted, next(order), job) for job in self.all]
        while queue:
            ready, _, job = heapq.heappop(queue)
            slots = [heapq.heappop(free) for _ in range(chance.randint(1, self.width))]
            nodes, start = sorted({name for *_, name in slots}), max(ready, slots[-1][0]) + chance.randint(5, 40)
            fate, length = self._fate(job, nodes, start, int(seconds * chance.uniform(0.3, 1.7)) + 70)
            job.tries.append(Try(nodes, start, start + length, fate))
            for *_, name in slots:
                heapq.heappush(free, (start + length, next(order), name))
            if fate == "evicted" or (job.tries[-1].is_held and chance.random() < 0.5):
                heapq.heappush(queue, (start + length + chance.randint(200, HOUR), next(order), job))

    def _fate(self, job, nodes, start, length):
        chance = self.chance
        broken = [name for name in nodes if start >= self.since.get(name, 2**40) and not self.is_healthy]
        if self.hole in broken or job.is_broken:
            return "failed", chance.randint(1, 20)
        if broken and chance.random() < 0.95:
            return FULL if self.can_hold else "failed", chance.randint(70, 70 + length // 10)
        if chance.random() < self.rates[job.user]:
            return "failed", chance.randint(1, 50) if chance.random() < 0.2 else length
        if self.can_hold and chance.random() < 0.05:
            return chance.choice((MEMORY, "evicted")), length // 2 + 40
        return "ok", length

    def counts(self, key):
        """Jobs that started, succeeded, failed and were held, by each value that `key` gives for a job and a try."""
        jobs = {}
        for job in self.all:
            for each in job.tries:
                for name in key(job, each):
                    tests = (True, each.fate == "ok", each.fate == "failed", each.is_held)
                    for own, holds in zip(jobs.setdefault(name, [set(), set(), set(), set()]), tests, strict=True):
                        own.update([(job.cluster, job.proc)] * holds)
        return {name: tuple(map(len, own)) for name, own in jobs.items()}

    def event_records(self):
        """Each with its time, oldest first."""
        records = []
        for job in self.all:
            steps = [(job.submitted, 0, f"Job submitted from host: <192.0.2.1:9618?alias={SCHEDD}>")]
            for each in job.tries:
                slot = f"slot1_{job.proc % 8 + 1}@{each.nodes[0]}"
                where = f"<192.0.2.9:9618?alias={each.nodes[0]}>\n\tSlotName: {slot}\n\tCpus = 2"
                steps.append((each.start, 1, f"Job executing on host: {where}"))
                if each.fate in ("ok", "failed"):
                    code = int(each.fate == "failed")
                    steps.append((each.end, 5, f"Job terminated.\n\t(1) Normal termination (return value {code})"))
                    continue
                steps.append((each.end, 4, "Job was evicted.\n\t(0) CPU times"))
                if each.is_held:
                    reason = f"Error from {slot}: {each.fate}\n\tCode {13 if each.fate == FULL else 34} Subcode 0"
                    then = (9, "Job was aborted.") if each is job.tries[-1] else (13, "Job was released.")
                    steps += [(each.end, 12, f"Job was held.\n\t{reason}"), (each.end + 150, *then)]
            records += [
                (second, f"{code:03} ({job.cluster}.{job.proc:03}.000) {_stamp(second)} {text}\n...\n")
                for second, code, text in steps
            ]
        return sorted(records, key=lambda record: record[0])

    def event_log(self):
        return "".join(text for _, text in self.event_records())

    def history(self):
        return "".join(map(_history_ad, self.all))

    def startd_history(self):
        return "".join(
            _ad(job, each, JobStatus=4, EnteredCurrentStatus=each.start, CompletionDate=each.end, JobPid=7)
            for job in self.all
            for each in job.tries
        )

    def sacct(self):
        rows = ["JobID|User|State|ExitCode|Submit|Start|End|AllocCPUS|NodeList"]
        for job in self.all:
            [each] = job.tries
            times = "|".join(_stamp(second).replace(" ", "T") for second in (job.submitted, each.start, each.end))
            rest = f"{'COMPLETED|0:0' if each.fate == 'ok' else 'FAILED|1:0'}|{times}|2|{','.join(each.nodes)}"
            rows += [f"{job.cluster}_{job.proc}|{job.user}|{rest}", f"{job.cluster}_{job.proc}.batch||{rest}"]
        return "\n".join(rows) + "\n"

    def lsb_acct(self):
        lines = []
        for job in self.all:
            [each] = job.tries
            hosts = " ".join(f'"{name}"' for name in each.nodes)
            status, code = (64, 0) if each.fate == "ok" else (32, 256)
            lines.append(
                f'"JOB_FINISH" "10.1" {each.end} {job.cluster} 1000 0 1 {job.submitted} 0 0 {each.start} "{job.user}" '
                f'"short" "" "" "" "login1" "/" "" "" "" "1.1" 0 {len(each.nodes)} {hosts} {status} 1.0 "" "run" '
                f'1.0 1.0 {"0 " * 17}"" "default" {code} 1 "" "" {job.proc + 1} 100 0\n'
            )
        return "".join(lines)


def _stamp(second):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))


def _history_ad(job):
    last, holds = job.tries[-1], [each for each in job.tries if each.is_held]
    more = {"LastHoldReason": f'"Error from slot1_1@{holds[-1].nodes[0]}: {holds[-1].fate}"'} if holds else {}
    if last.is_held:
        return _ad(job, last, JobStatus=3, EnteredCurrentStatus=last.end + 150, **more)
    return _ad(job, last, JobStatus=4, EnteredCurrentStatus=last.end, CompletionDate=last.end, **more)


def _ad(job, each, **more):
    values = {
        "ClusterId": job.cluster,
        "ProcId": job.proc,
        "GlobalJobId": f'"{SCHEDD}#{job.cluster}.{job.proc}#{job.submitted}"',
        "Owner": f'"{job.user}"',
        "QDate": job.submitted,
        "JobStartDate": job.tries[0].start,
        "LastRemoteHost": f'"slot1_1@{each.nodes[0]}"',
        "ExitCode": int(each.fate == "failed"),
        "RequestCpus": 2,
    }
    return "".join(f"{name} = {value}\n" for name, value in (values | more).items()) + "*** Offset = 0\n"
