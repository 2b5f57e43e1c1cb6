"""Simulates pilots at CEs that have slots and queues, and writes their event logs. Times are hours from 2026-03-10."""

import heapq
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.analysis.outage_days import CES, A, at

SECOND, MINUTE = 1 / 3600, 1 / 60
HANGS, STARTS_NOTHING, KILLS = "hangs", "starts nothing", "kills"


@dataclass
class Ce:
    name: str
    per_hour: float = 6
    """The jobs of each submit host."""
    slots: int = 10_000
    wait: tuple = (10 * SECOND, 5 * MINUTE)
    """The least and the most that a job waits there, even if a slot is free."""
    busy: tuple = ()
    """Times at which others use all its slots."""
    faults: tuple = ()
    """Each is a kind, a start and an end."""
    free: list = field(default_factory=list)

    def after(self, kind, hours):
        """The first time from then on that is clear of that fault."""
        spans = [span for its_kind, *span in self.faults if its_kind == kind]
        for start, end in sorted([*spans, *(self.busy if kind == STARTS_NOTHING else ())]):
            hours = end if start <= hours < end else hours
        return hours


class Pilots:
    """`night` is the share of the traffic that goes on from 22:00 to 06:00. Jobs come in `cycle`s if that is given.

    `stuck` is a time in which the first host's gridmanager does nothing.
    """

    def __init__(self, *ces, hours, hosts=(A,), run=(0.5, 4), night=1, cycle=0, failing=0.03, stuck=(0, 0), seed=1):
        self.hours, self.hosts, self.run, self.failing = hours, hosts, run, failing
        self.stuck, self.random = stuck, random.Random(seed)
        self.events = defaultdict(list)
        self._last_cluster = defaultdict(int)
        arrivals = []
        for ce in ces:
            for host in hosts:
                now = 0
                while (now := now + self.random.expovariate(ce.per_hour)) < hours:
                    if 6 <= now % 24 < 22 or self.random.random() < night:
                        arrivals.append((now // cycle * cycle if cycle else now, host, ce))
        for now, host, ce in sorted(arrivals, key=lambda each: each[0]):
            self.submit(now, host, ce)

    def submit(self, now, host, ce, count=1, fate=None):
        """One cluster. `fate` is a fault that the jobs bring with them."""
        self._last_cluster[host] += 1
        for proc in range(count):
            self._live(now, host, ce, f"{self._last_cluster[host]:03}.{proc:03}.000", fate)

    def _live(self, now, host, ce, job, fate):
        def log(code, hours, text):
            self.events[host].append((hours, code, job, text))

        resource, uniform = f"condor {ce.name} {ce.name}:9619", self.random.uniform
        log(0, now, f"Job submitted from host: <192.0.2.1:9618?alias={host}>")
        log(28, now, f'Job ad information event triggered.\nGridResource = "{resource}"')
        if fate == HANGS:
            return
        stuck_from, stuck_until = self.stuck if host == A else (0, 0)
        now = ce.after(HANGS, stuck_until if stuck_from <= now < stuck_until else now) + uniform(3, 15) * SECOND
        log(27, now, f"Job submitted to grid resource\n    GridResource: {resource}")
        if fate == STARTS_NOTHING:
            return
        slot_free = heapq.heappop(ce.free) if len(ce.free) >= ce.slots else 0
        now = ce.after(STARTS_NOTHING, max(now + uniform(*ce.wait), slot_free))
        dies = fate == KILLS or ce.after(KILLS, now) != now or self.random.random() < self.failing
        if not dies or self.random.random() < 0.5:  # a short job can end between two polls
            log(1, now, f"Job executing on host: {resource}")
        now += uniform(2, 30) * SECOND if dies else uniform(*self.run)
        heapq.heappush(ce.free, now)
        log(5, now, f"Job terminated.\n\t(1) Normal termination (return value {int(dies)})")

    def text(self, host, until=None, with_028=True):
        return "".join(
            f"{code:03} ({job}) {time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(at(hours) // 1000))} {text}\n...\n"
            for hours, code, job, text in sorted(self.events[host], key=lambda each: each[0])
            if at(hours) < at(until or self.hours) and (with_028 or code != 28)
        )

    def read_into(self, pool, **options):
        for host in self.hosts:
            pool.read({f"{host}/EventLog": self.text(host, **options)}, host=host)


def healthy_month(seed, scale=1, days=30):
    """Quiet nights, and CEs that are busy in several ways, with bad batches among the jobs."""
    chance = random.Random(seed)
    hours = days * 24
    daily = tuple((day * 24 + 9, day * 24 + 9 + chance.uniform(3, 6)) for day in range(days))
    seldom = tuple((start, start + chance.uniform(0.5, 3.5)) for start in range(30, hours, 101))
    ces = (
        Ce(CES[0], scale),
        Ce(CES[1], scale, wait=(4, 9)),
        Ce(CES[2], scale, slots=round(1.6 * scale)),
        Ce(CES[3], scale, busy=daily),
        Ce(CES[4], scale, busy=seldom),
    )
    month = Pilots(*ces, hours=hours, night=chance.choice((0, 0.1)), cycle=chance.choice((0, 0.25)), seed=seed)
    for fate in (HANGS, STARTS_NOTHING, KILLS) * 3:
        month.submit(chance.uniform(0, hours), A, chance.choice(ces), 20, fate)
    return month
