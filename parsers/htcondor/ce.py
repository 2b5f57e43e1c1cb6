"""Finds a job's compute element (CE) in a record, and remembers it for later records that do not name it."""

import re
from itertools import islice

from ..base import Fields, State, present

_SECOND_WORD_TYPES = frozenset({"arc", "nordugrid", "cream", "gt2", "gt5"})
_ENDPOINT = re.compile(r"<?(?:\[([0-9a-f:.]{2,45})\]|([a-z0-9][a-z0-9._-]{0,252}+))(?::([0-9]{1,5}+))?(?:[:?>,]|$)")
_SCHEDD_IN_ERROR = re.compile(r"Error (?:connecting to|locating|sending files to|receiving files from) schedd ([^ :]+)")

MAX_JOBS = 100_000
MAX_CES = 10_000
KEPT_AFTER_END = 200
"""A job's last record is not quite its last: an 028 or an update of its ad may follow."""


def endpoint(word: str) -> Fields:
    """The CE in `[scheme://][user@]host[:port][/path]`."""
    authority = word.split("://", 1)[-1].partition("/")[0].rpartition("@")[2]
    match = _ENDPOINT.match(authority.lower())
    if not match:
        return {}
    ce: Fields = {"ce.host": match[1] or match[2]}
    if match[3]:
        ce["ce.port"] = int(match[3])
    return ce


def named_in(error: str) -> Fields:
    """The CE that an error or a hold reason names."""
    match = _SCHEDD_IN_ERROR.search(error)
    return endpoint(match[1].rstrip(".,;")) if match else {}


def grid_fields(resource: str | None, job_id: str | None = None) -> Fields:
    """All that a GridResource and a GridJobId say. Either may be missing."""
    if resource == "UNKNOWN":
        resource = None
    if job_id == "UNKNOWN":
        job_id = None
    kind, first, second, *_ = [*(resource or job_id or "").split(maxsplit=3), "", "", ""]
    kind = kind.lower()
    fields = present({"htcondor.grid_type": kind, "htcondor.grid_resource": resource, "htcondor.grid_job_id": job_id})
    if kind in _SECOND_WORD_TYPES:
        return fields | endpoint(first)
    if kind == "batch" and resource:  # in a GridJobId this word is a local name for the job
        return fields | endpoint(second)
    if kind == "condor" and (schedd := endpoint(first)):
        return fields | schedd | present({"ce.port": endpoint(second).get("ce.port")})
    return fields


class CeByJob:
    """Remembers the CE of each job in a log, since records such as holds do not name it.

    The state is stored at every commit, so a job costs only its id and an index into the list of CEs.
    """

    def __init__(self, state: State) -> None:
        self._jobs: dict[str, int] = state.setdefault("jobs", {})
        """Oldest first."""
        self._ces: list[tuple[str, int | None, bool]] = state.setdefault("ces", [])
        """Host, port, and whether a GridResource or GridJobId stated it."""
        self._ended: list[str] = state.setdefault("ended", [])
        self._indexes = {tuple(ce): index for index, ce in enumerate(self._ces)}

    def complete(self, event: Fields, job: str) -> None:
        """Learn the job's CE from `event`, or else give `event` the one that is known."""
        if "ce.host" in event:
            self._remember(job, event, stated=True)
            return
        if "htcondor.error" in event or "hold.reason" in event:
            self._learn_from_text(job, event.get("htcondor.error") or event["hold.reason"])
        if job in self._jobs:
            event["ce.host"], port, _ = self._ces[self._jobs[job]]
            if port is not None:
                event["ce.port"] = port

    def end(self, job: str) -> None:
        """The job has left the queue, so it is soon forgotten."""
        if job in self._jobs and job not in self._ended:
            self._ended.append(job)
            if len(self._ended) > KEPT_AFTER_END:
                self._jobs.pop(self._ended.pop(0), None)

    def forget(self, job: str) -> None:
        """A new job has this id."""
        if self._jobs.pop(job, None) is not None and job in self._ended:
            self._ended.remove(job)

    def _learn_from_text(self, job: str, text: str) -> None:
        """Take the CE from an error's text, unless a record stated it: the text may name a schedd behind the CE."""
        is_stated = job in self._jobs and self._ces[self._jobs[job]][2]
        if not is_stated and (named := named_in(text)):
            self._remember(job, named, stated=False)

    def _remember(self, job: str, fields: Fields, *, stated: bool) -> None:
        ce = (fields["ce.host"], fields.get("ce.port"), stated)
        if ce not in self._indexes:
            if len(self._ces) >= MAX_CES:  # far beyond any real grid, so starting afresh will do
                for table in (self._jobs, self._ces, self._indexes):
                    table.clear()
            self._indexes[ce] = len(self._ces)
            self._ces.append(ce)
        self._jobs[job] = self._indexes[ce]
        if len(self._jobs) > MAX_JOBS:
            # In batches, since a dict finds its first key ever more slowly as first keys are deleted.
            for oldest in list(islice(self._jobs, MAX_JOBS // 100)):
                del self._jobs[oldest]
