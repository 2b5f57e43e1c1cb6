"""Turns a file's ads into records, and works out which of them make one snapshot of a queue."""

from ..base import Context, Fields, Record, State, unparsed
from ..listing import FAILED, Listing, date_line
from ..text import decode
from .ads import ATTRIBUTES, Ad, Values, schedd_fields, schedd_of, summary
from .terminal import FAILURE, TITLE, is_command

DATASET = "htcondor.classad"

WORKED = "[]"
"""`condor_q` prints no ads both for an empty queue and when it fails. A script adds this line if it has worked."""

MAX_PAUSE_MS = 30_000
"""The schedd stamps each ad as it sends it, so ServerTime creeps within a listing. A longer step ends it."""
_REMEMBERED_JOBS = 32


class AdRecords:
    """Makes a record of each ad that the text or JSON parser finds, and groups the ads into snapshots."""

    def __init__(self, context: Context, state: State) -> None:
        self._context = context
        self._state = state
        self.names = ATTRIBUTES.union(map(str.lower, context.attributes))
        """The attributes that are read, in lower case."""
        self._listing = Listing(DATASET, context, state, fails_in_silence=True)
        self._snapshot: State = state.setdefault("snapshot", {})
        """Empty until it has a row. Then its `host`, `first_jobs`, latest `server_time`, and whether it `ended`."""

    def is_boundary(self, line: str) -> bool:
        """Whether `line` shows that another command's output starts."""
        if TITLE.match(line) or FAILURE.match(line) or is_command(line) or line.strip() == WORKED:
            return True
        return date_line(line, self._context.zone) is not None

    def boundary(self, offset: int, line: str = "", ending: str = "") -> list[Record]:
        """The ads that follow are another listing. `ending` says what it leaves out, should it have none."""
        if (time_ms := date_line(line, self._context.zone)) is not None:
            self._snapshot.clear()
            self._state["dated"] = time_ms
            return self._listing.announce(offset, time_ms)
        if not self._snapshot:
            self._listing.restrict(ending)
        if FAILURE.match(line) and not self._snapshot:
            return self._listing.close(FAILED)
        if TITLE.match(line) or line.strip() == WORKED:
            self._listing.confirm()
        if self._snapshot:
            self._snapshot["ended"] = True
        return []

    def ad(
        self, offset: int, raw: bytes, values: Values, *, history: bool = False, ending: str = "", times: int = 1
    ) -> list[Record]:
        """The ad's record, after the marker of any snapshot that it ends. It stands for `times` jobs."""
        try:
            ad = Ad(values)
            job = ad.fields(self._context.attributes)
            server_ms = ad.time("servertime")
            time_ms = server_ms or ad.time("completiondate") or ad.time("enteredcurrentstatus")
        except ValueError as error:
            return self.refuse(offset, raw, str(error))
        action = "run" if ad.is_of_a_run() else "snapshot"
        event = {"event.dataset": DATASET, "event.action": action, "message": summary(job), **job}
        key = _identity(job)
        markers: list[Record] = []
        fallback = self._context.capture_time
        if history or (server_ms is None and ad.is_finished()):
            self._not_an_empty_queue()
        else:
            markers = self._join_snapshot(offset, job, server_ms)
            self._listing.restrict(ending)
            fallback = self._listing.row(offset, event, times)
            key += f" {event['snapshot.time']}"
        time_ms, source = fallback if time_ms is None else (time_ms, "record")
        return [*markers, Record(offset, len(raw), key, time_ms, [event, *map(dict, [event] * (times - 1))], source)]

    def refuse(self, offset: int, raw: bytes, problem: str) -> list[Record]:
        self._not_an_empty_queue()
        return [unparsed(offset, len(raw), decode(raw).rstrip(), problem)]

    def close(self) -> list[Record]:
        self._snapshot.clear()
        return self._listing.close()

    def _not_an_empty_queue(self) -> None:
        """Drop a snapshot that has no rows so far: history or a damaged ad does not show that the queue was empty."""
        if not self._snapshot:
            self._listing.abandon()

    def _join_snapshot(self, offset: int, job: Fields, server_ms: int | None) -> list[Record]:
        snapshot = self._snapshot
        markers = []
        host = schedd_of(job)
        if not snapshot or not self._belongs(job, server_ms):
            markers = self._listing.close() if snapshot else []
            self._listing.open(offset, server_ms or self._state.get("dated"), schedd_fields(host or ""))
            snapshot |= {"host": host, "first_jobs": [], "server_time": None, "ended": False}
        snapshot["server_time"] = server_ms or snapshot["server_time"]
        if "job.id" in job and len(snapshot["first_jobs"]) < _REMEMBERED_JOBS:
            snapshot["first_jobs"].append(job["job.id"])
        return markers

    def _belongs(self, job: Fields, server_ms: int | None) -> bool:
        snapshot = self._snapshot
        host = schedd_of(job)
        if snapshot["ended"] or (host and snapshot["host"] not in (host, None)):
            return False
        if server_ms is None:
            return True
        if snapshot["server_time"] is None or job.get("job.id") in snapshot["first_jobs"]:
            return False
        return bool(abs(server_ms - snapshot["server_time"]) <= MAX_PAUSE_MS)


def _identity(job: Fields) -> str:
    """The record's key. The first line will not do, since most ads share it, and filtered ads have no job id."""
    if "job.id" in job:
        return f"{job.get('job.submit_host', '')}#{job['job.id']}"
    return " ".join(
        job.get(name, "") for name in ("htcondor.grid_resource", "hold.reason", "htcondor.last_hold_reason")
    )
