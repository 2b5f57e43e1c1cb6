"""Which files a worker gets next. Those whose order matters are never read at the same time, nor out of order."""

import io
import math
from typing import NamedTuple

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


class _Entry(NamedTuple):
    job: Job
    name: str
    head: bytes
    after: set[int]
    """The jobs that have to be read before it."""


class _Namesakes:
    """The latest unfinished job for each head, among files of one name. There can be many, such as job.out."""

    def __init__(self) -> None:
        self.latest: dict[bytes, int] = {}
        self._short: set[bytes] = set()

    def add(self, head: bytes, number: int) -> set[int]:
        """Return the earlier jobs whose files begin like this one."""
        if len(head) < _COMPARED_BYTES:
            self._short.add(head)
        candidates = self.latest if head in self._short else (head, *self._short)
        alike = (other for other in candidates if other.startswith(head) or head.startswith(other))
        earlier = {self.latest[other] for other in alike if other in self.latest}
        self.latest[head] = number
        return earlier

    def remove(self, head: bytes, number: int) -> None:
        if self.latest.get(head) == number:
            del self.latest[head]
            self._short.discard(head)


class Schedule:
    """A copy goes on from its original's checkpoint, so files of one name and beginning keep the order of the scan.

    Generations of a log share only the name, and go to any worker.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._waiting: dict[int, _Entry] = {}
        self._unfinished: dict[int, _Entry] = {}
        self._by_name: dict[str, _Namesakes] = {}
        self._by_identity: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= self._workers * _SHARE_FILES

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    def add(self, job: Job) -> None:
        number, (path, status, _) = job.ids_after, job.found
        entry = _Entry(job, stem(path), _head_of(path), set())
        if status.st_size:
            entry.after.update(self._by_name.setdefault(entry.name, _Namesakes()).add(entry.head, number))
        if identity(status) in self._by_identity:  # by another link, and changed since
            entry.after.add(self._by_identity[identity(status)])
        self._by_identity[identity(status)] = number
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
        number, file = job.ids_after, identity(job.found.stat)
        entry = self._unfinished.pop(number)
        if self._by_identity.get(file) == number:
            del self._by_identity[file]
        if namesakes := self._by_name.get(entry.name):
            namesakes.remove(entry.head, number)
            if not namesakes.latest:
                del self._by_name[entry.name]


def _head_of(path: str) -> bytes:
    """Empty in doubt, which any file begins with."""
    try:
        with io.FileIO(path) as file:
            head = first_bytes(file, HEAD_BYTES)
    except OSError:
        return b""
    for steady in _STEADY_HEADS:
        head = steady(head)
    return b"" if head.startswith(b"\0") else head[:_COMPARED_BYTES]
