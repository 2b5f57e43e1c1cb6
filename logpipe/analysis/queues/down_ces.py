"""Which of a schedd's CEs were down when its queue was listed, so that its jobs there could go nowhere."""

from collections import defaultdict
from collections.abc import Callable

from logpipe.analysis.holds.model import ADS, LOGS
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.queues.merging import STATUS
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import FIRST, LAST, Condition, Equals
from logpipe.stores.window import Window

DOWN_CE = "queue.down_ce"
"""Set on a job whose CE is down: the CE, and since when."""

_DOWN_SINCE = "htcondor.ce_down_time"
_DOWN = one_of("event.action", ("resource_down", "resource_still_down"))
_UP = one_of("event.action", ("resource_up", "resource_still_up"))
_TAKEN = Equals("event.action", "grid_submit")
_MANAGED = ("pending", "running", "suspended")
"""The gridmanager lets go of a held job, whose ad may then keep an old time."""


def mark_down_ces(store: Store, lookup: JobLookup, schedd: str, jobs: list[Fields], time_ms: int) -> None:
    """Ads say it themselves. For the rows of a table, the schedd's logs do."""
    managed = [job for job in jobs if job.get(STATUS) in _MANAGED]
    ads = [job for job in managed if job["event.dataset"] == ADS and "ce.host" in job]
    rows = [job for job in managed if job["event.dataset"] != ADS]
    since = _logged_as_down(store, lookup, schedd, time_ms) if rows else {}
    for ad in ads:
        since.pop(ad["ce.host"], None)
    for ad in sorted((ad for ad in ads if _DOWN_SINCE in ad), key=lambda ad: ad[_DOWN_SINCE]):
        since.setdefault(ad["ce.host"], ad[_DOWN_SINCE])
    facts = lookup.facts_of(row for row in rows if since and "ce.host" not in row)
    for job in managed:
        ce = facts[job["event.id"]].ce if job["event.id"] in facts else job.get("ce.host")
        if ce in since:
            job[DOWN_CE] = ce, since[ce]


def _logged_as_down(store: Store, lookup: JobLookup, schedd: str, time_ms: int) -> dict[str, str]:
    """For each CE that was logged as down and has not answered since, when that began."""

    def times(pick: Callable[[list[int]], int], *conditions: Condition) -> dict[str, int]:
        """By CE, the first or the last time of such a record."""
        query = where(LOGS, Window(until_ms=time_ms + 1000).on(), *conditions)
        found: dict[str, list[int]] = defaultdict(list)
        for (*values, ce), _, span in store.aggregate(query, (*HOST_FIELDS, "ce.host"), (FIRST, LAST)):
            if ce and lookup.hosts.of(present(dict(zip(HOST_FIELDS, values, strict=True)))) == schedd:
                found[ce] += span
        return {ce: pick(own) for ce, own in found.items()}

    down_ms, up_ms = times(max, _DOWN), times(max, _UP)
    doubtful = [ce for ce in down_ms if down_ms[ce] >= up_ms.get(ce, 0)]
    if doubtful:  # the line that says "up" may be lost, but a CE that takes a job is up too
        recent = Window(min(up_ms.get(ce, 0) for ce in doubtful)).on()
        for ce, taken_ms in times(max, _TAKEN, one_of("ce.host", doubtful), recent).items():
            up_ms[ce] = max(up_ms.get(ce, 0), taken_ms)
    return {
        ce: iso(times(min, _DOWN, Equals("ce.host", ce), Window(up_ms.get(ce)).on()).get(ce, down_ms[ce]))
        for ce in doubtful
        if down_ms[ce] >= up_ms.get(ce, 0)
    }
