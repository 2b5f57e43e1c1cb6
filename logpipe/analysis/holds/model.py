"""One hold, and the datasets that tell of holds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from logpipe.causes.model import Cause

USERLOG = "htcondor.userlog"
ADS = "htcondor.classad"
GRIDMANAGER = "htcondor.gridmanager"
TABLES = "htcondor.queue"

SOURCES = (USERLOG, ADS, GRIDMANAGER, TABLES)
"""By how well they know the time of a hold."""
LOGS = (USERLOG, GRIDMANAGER)


class End(NamedTuple):
    """When and how a hold ended."""

    time_ms: int
    """When the job was first known to be held no longer."""
    outcome: Literal["released", "removed", "unlisted"]


@dataclass(slots=True)
class Hold:
    """One job held once, however many logs and listings show it."""

    id: str
    """The natural key: from the submit host, the job and the time, or the event's id if there is no job id."""
    submit_host: str
    job_id: str | None
    reuse: int
    """How many earlier jobs of the schedd had the same id."""
    time_ms: int
    """When the job was put on hold or, if only `condor_q -nobatch` shows it, when it was first seen held."""
    is_recalled: bool
    """Only the history shows it, so `time_ms` is when the job left the queue."""
    last_seen_ms: int
    end: End | None
    ce: str | None
    site: str | None
    queue: str | None
    """The PanDA queue."""
    user: str | None
    node: str | None
    """The worker node on which the job ran, or was about to."""
    code: int | None
    subcode: int | None
    reason: str | None
    signature: str | None
    sources: tuple[str, ...]
    """The datasets that show it."""
    cause: Cause | None = None
    """The final cluster. None if no source gives a reason or a code."""

    @property
    def job(self) -> tuple[str, str, int]:
        """Equal for the holds of one job."""
        return self.submit_host, self.job_id or self.id, self.reuse

    def is_active(self, before_ms: int | None = None) -> bool:
        """Whether the job is still held, or was just before that time."""
        if before_ms is None:
            return self.end is None
        return self.time_ms < before_ms and (self.end is None or self.end.time_ms >= before_ms)
