"""Which of a schedd's CEs were down when its queue was listed, so that its jobs there could go nowhere."""

from collections import defaultdict
from functools import cached_property

from logpipe.analysis.holds.model import ADS
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS
from logpipe.analysis.outages.downs import SIGHTINGS, UP, logged_downs
from logpipe.analysis.queues.merging import STATUS
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.query import LAST

DOWN_CE = "queue.down_ce"
"""Set on a job whose CE is down: the CE, and since when."""

_DOWN_SINCE = "htcondor.ce_down_time"
_MANAGED = ("pending", "running", "suspended")
"""The gridmanager lets go of a held job, whose ad may then keep an old time."""


class DownCes:
    """Marks the jobs whose CE is down. Ads say it themselves. For a table, the logs do, by the rules of `outages`."""

    def __init__(self, store: Store, lookup: JobLookup, flap_gap_ms: int) -> None:
        self._store, self._lookup, self._flap_gap_ms = store, lookup, flap_gap_ms

    def mark(self, schedd: str, jobs: list[Fields], time_ms: int) -> None:
        managed = [job for job in jobs if job.get(STATUS) in _MANAGED]
        ads = [job for job in managed if job["event.dataset"] == ADS and "ce.host" in job]
        rows = [job for job in managed if job["event.dataset"] != ADS]
        since = self._logged_as_down(schedd, time_ms + 1000) if rows else {}
        for ad in ads:
            since.pop(ad["ce.host"], None)
        for ad in sorted((ad for ad in ads if _DOWN_SINCE in ad), key=lambda ad: ad[_DOWN_SINCE]):
            since.setdefault(ad["ce.host"], ad[_DOWN_SINCE])
        facts = self._lookup.facts_of(row for row in rows if since and "ce.host" not in row)
        for job in managed:
            ce = facts[job["event.id"]].ce if job["event.id"] in facts else job.get("ce.host")
            if ce in since:
                job[DOWN_CE] = ce, since[ce]

    def _logged_as_down(self, schedd: str, until_ms: int) -> dict[str, str]:
        """For each CE that was still down then, when that began."""
        doubtful = [
            ce
            for (host, ce), (down_ms, up_ms) in self._last_sightings.items()
            if host == schedd and down_ms and not down_ms < up_ms < until_ms
        ]
        downs = logged_downs(self._store, self._lookup, doubtful, until_ms, self._flap_gap_ms) if doubtful else []
        return {each.ce: iso(each.start_ms) for each in downs if each.ce and each.host == schedd and each.is_open}

    @cached_property
    def _last_sightings(self) -> dict[tuple[str, str], list[int]]:
        """By schedd and CE, when it was last logged as down, and as up. One count for all spares reading most CEs."""
        found: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
        groups = self._store.aggregate(SIGHTINGS, (*HOST_FIELDS, "ce.host", "event.action"), (LAST,))
        for (*values, ce, action), _, (time_ms,) in groups:
            times = found[self._lookup.hosts.of(present(dict(zip(HOST_FIELDS, values, strict=True)))), ce]
            times[action == UP] = max(times[action == UP], time_ms)
        return found
