"""What every LSF source can say about a job, and the one event that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base import Fields, present
from ..text import storable
from ..times import iso_or_none

JOB_DATASET = "lsf.job"
ACCT_DATASET = "lsf.acct"

# Parts of patterns. Their bounds keep every number within what a store takes.
JOB_ID = r"[0-9]{1,19}(?:\[[0-9]{1,10}\])?"
COUNT = r"[0-9]{1,10}(?![0-9])"
NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
TERM_REASON = r"TERM_[A-Z_]+"

_COMMAND_CHARACTERS = 4096
_UNIT_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
STATUSES = {
    "PEND": "pending",
    "PROV": "pending",
    "WAIT": "pending",
    "PSUSP": "held",
    "RUN": "running",
    "USUSP": "suspended",
    "SSUSP": "suspended",
    "DONE": "completed",
    "EXIT": "failed",
}
_REMOVALS = {"TERM_OWNER", "TERM_ADMIN", "TERM_FORCE_OWNER", "TERM_FORCE_ADMIN", "TERM_BUCKET_KILL"}


def size_bytes(number: str, unit: str) -> int:
    """`unit` is the first letter of LSF's: K, M, G or T."""
    return storable(round(float(number) * _UNIT_BYTES[unit.upper()]))


@dataclass(slots=True)
class LsfJob:
    """Collects what one LSF record says about a job, and turns that into an event."""

    source: str
    id: str
    status: str = ""
    name: str | None = None
    user: str | None = None
    project: str | None = None
    queue: str | None = None
    cluster: str | None = None
    command: str = ""
    submit_host: str | None = None
    slots: Sequence[str] = ()
    """As printed: a host once per slot, or `N*host`."""
    cores_requested: int | None = None
    submit_ms: int | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    exit_code: int | None = None
    signal: int | None = None
    term_reason: str | None = None
    pending_reason: str | None = None
    suspend_reason: str | None = None
    cpu_seconds: float | None = None
    run_seconds: float | None = None
    wall_limit_seconds: float | None = None
    memory_bytes: int = 0
    memory_without_unit: float | None = None
    memory_requested_bytes: int | None = None
    version: str | None = None
    host_factor: float | None = None

    def event(self) -> Fields:
        base_id, _, index = self.id.removesuffix("]").partition("[")
        hosts, cores = _count_slots(self.slots)
        status = self._common_status()
        return present(
            {
                "event.dataset": ACCT_DATASET if self.source == "acct" else JOB_DATASET,
                "event.action": "job_finished" if self.status in ("DONE", "EXIT") else "job_snapshot",
                "message": self._summary(status),
                "lsf.source": self.source,
                "job.id": self.id,
                "lsf.base_id": base_id,
                "lsf.array_index": int(index) if index else None,
                "job.name": self.name,
                "user.name": self.user,
                "lsf.project": self.project,
                "job.queue": self.queue,
                "lsf.cluster": self.cluster,
                "job.command": self.command[:_COMMAND_CHARACTERS],
                "lsf.status": self.status,
                "job.status": status if self.status else None,
                "lsf.term_reason": self.term_reason,
                "job.exit_code": (self.exit_code or 0) if self.status == "DONE" else self.exit_code,
                "job.signal": self.signal,
                "job.pending_reason": self.pending_reason,
                "lsf.suspend_reason": self.suspend_reason,
                "job.submit_host": self.submit_host,
                "job.exec_hosts": hosts,
                "job.nodes": len(hosts) or None,
                "job.cores": cores or self.cores_requested,
                "job.submit_time": iso_or_none(self.submit_ms),
                "job.start_time": iso_or_none(self.start_ms),
                "job.end_time": iso_or_none(self.end_ms),
                "job.wall_seconds": self._wall_seconds(),
                "job.cpu_seconds": self.cpu_seconds,
                "lsf.run_seconds": self.run_seconds,
                "job.wall_limit_seconds": self.wall_limit_seconds,
                "job.memory_max_bytes": self.memory_bytes if self.memory_bytes > 0 else None,
                "lsf.memory_without_unit": self.memory_without_unit or None,
                "job.memory_requested_bytes": self.memory_requested_bytes,
                "lsf.version": self.version,
                "lsf.host_factor": self.host_factor,
            }
        )

    def _common_status(self) -> str:
        if self.status == "EXIT" and self.term_reason in _REMOVALS:
            return "removed"
        return STATUSES.get(self.status, "unknown")

    def _wall_seconds(self) -> float | None:
        if self.start_ms is None or self.end_ms is None:
            return self.run_seconds
        # Two hosts' clocks can disagree, and a negative time would spoil every sum.
        return (self.end_ms - self.start_ms) // 1000 if self.end_ms >= self.start_ms else None

    def _summary(self, status: str) -> str:
        causes = (
            self.term_reason,
            f"exit code {self.exit_code}" if self.exit_code else None,
            f"signal {self.signal}" if self.signal else None,
            self.pending_reason,
            self.suspend_reason,
        )
        words = ("Job", self.id, self.status and f"{status} ({self.status})")
        return f"{' '.join(filter(None, words))}: {', '.join(filter(None, causes))}".removesuffix(": ")


def _count_slots(slots: Sequence[str]) -> tuple[list[str], int]:
    """The distinct hosts in order, and the sum of their slots."""
    hosts: dict[str, int] = {}
    for slot in filter(None, slots):
        count, star, host = slot.partition("*")
        if not (star and host and count.isascii() and count.isdigit() and len(count) < 10):
            count, host = "1", slot
        hosts[host] = hosts.get(host, 0) + int(count)
    return list(hosts), sum(hosts.values())
