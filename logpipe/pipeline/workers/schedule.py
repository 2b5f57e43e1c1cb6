"""Which files a worker gets next. Those whose order matters are never read at the same time, nor out of order."""

import math
from functools import cached_property
from pathlib import Path

from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.workers.messages import Job
from logpipe.sources.content import first_bytes
from logpipe.sources.discovery import identity
from logpipe.sources.names import stem
from logpipe.sources.trail import HEAD_BYTES

_SHARE_FILES = 200
_SHARE_BYTES = 2**20
"""Small files go out together, since each share costs a commit."""
_COMPARED_BYTES = 256
_STEADY_HEADS = [form.steady_head for form in FORMATS.values() if form.steady_head]


class _Entry:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.name = stem(job.found.path)
        self.identity = identity(job.found.stat)
        self.after: set[int] = set()
        """The jobs that have to be read before it."""

    @cached_property
    def head(self) -> bytes:
        """Empty in doubt, which any file begins with."""
        try:
            with Path(self.job.found.path).open("rb", buffering=0) as file:
                head = first_bytes(file, HEAD_BYTES)
        except OSError:
            return b""
        for steady in _STEADY_HEADS:
            head = steady(head)
        return head[:_COMPARED_BYTES].lstrip(b"\0")

    def begins_like(self, other: "_Entry") -> bool:
        return self.head.startswith(other.head) or other.head.startswith(self.head)


class Schedule:
    """A copy goes on from its original's checkpoint, so files of one name and beginning keep the order of the scan.

    Generations of a log share only the name, and go to any worker.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._waiting: dict[int, _Entry] = {}
        self._unfinished: dict[int, _Entry] = {}
        self._by_name: dict[str, dict[int, _Entry]] = {}
        self._by_identity: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= self._workers * _SHARE_FILES

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    def add(self, job: Job) -> None:
        number, entry = job.ids_after, _Entry(job)
        if job.found.stat.st_size:
            namesakes = self._by_name.setdefault(entry.name, {})
            entry.after = {earlier for earlier, other in namesakes.items() if entry.begins_like(other)}
            namesakes[number] = entry
        if entry.identity in self._by_identity:  # by another link, and changed since
            entry.after.add(self._by_identity[entry.identity])
        self._by_identity[entry.identity] = number
        self._waiting[number] = self._unfinished[number] = entry

    def take(self) -> list[Job]:
        """The next share, to be read in its order. It is empty if all that waits has to wait for another worker."""
        most = min(_SHARE_FILES, math.ceil(len(self._waiting) / self._workers))
        share: dict[int, Job] = {}
        size = 0
        for number, entry in self._waiting.items():
            if all(earlier in share or earlier not in self._unfinished for earlier in entry.after):
                share[number] = entry.job
                size += entry.job.found.stat.st_size
                if len(share) == most or size >= _SHARE_BYTES:
                    break
        for number in share:
            del self._waiting[number]
        return list(share.values())

    def finish(self, job: Job) -> None:
        number = job.ids_after
        entry = self._unfinished.pop(number)
        if self._by_identity.get(entry.identity) == number:
            del self._by_identity[entry.identity]
        namesakes = self._by_name.get(entry.name, {})
        if namesakes.pop(number, None) and not namesakes:
            del self._by_name[entry.name]
