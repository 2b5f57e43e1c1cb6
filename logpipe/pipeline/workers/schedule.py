"""Decides which files a worker gets next. Files whose order matters are read one after the other, in order."""

import io
import math
import os
from itertools import islice
from typing import NamedTuple

from logpipe.pipeline.workers.messages import Task
from logpipe.sources.content import first_bytes
from logpipe.sources.discovery import identity
from logpipe.sources.names import are_related, stem
from logpipe.sources.spans import HEAD_BYTES
from logpipe.tail.checkpoints import MAX_LOOKALIKES
from logpipe.tail.copies import steady

_SHARE_FILES = 200
_SHARE_BYTES = 2**20
"""Small files go out together, since each share costs a commit."""
_COMPARED_BYTES = 256


class _ScheduledFile(NamedTuple):
    """A task, with what the schedule needs to know about its file."""

    task: Task
    name: str
    is_compressed: bool
    head: bytes
    after: set[int]
    """The tasks that have to be read before it."""

    def may_be_one_log_with(self, other: "_ScheduledFile") -> bool:
        return self.is_compressed != other.is_compressed or are_related(self.name, other.name)


class _Lookalikes:
    """Finds the unfinished tasks whose files begin alike."""

    def __init__(self) -> None:
        self._by_head: dict[bytes, dict[int, _ScheduledFile]] = {}
        self._short: set[bytes] = set()

    def add(self, entry: _ScheduledFile, number: int) -> set[int]:
        """Return the latest earlier tasks whose files begin like this one, and may be the same log."""
        head = entry.head
        if len(head) < _COMPARED_BYTES:
            self._short.add(head)
        self._by_head.setdefault(head, {})
        candidates = self._by_head if head in self._short else (head, *self._short)
        alike = [self._by_head[other] for other in candidates if other.startswith(head) or head.startswith(other)]
        latest = (pair for tasks in alike for pair in islice(reversed(tasks.items()), MAX_LOOKALIKES))
        earlier = {other_number for other_number, other in latest if entry.may_be_one_log_with(other)}
        self._by_head[head][number] = entry
        return earlier

    def remove(self, head: bytes, number: int) -> None:
        tasks = self._by_head.get(head, {})
        if tasks.pop(number, None) and not tasks:
            del self._by_head[head]
            self._short.discard(head)


class Schedule:
    """Hands out tasks in shares. Files that may be one log keep the order of the scan.

    That is because a copy goes on from its original's checkpoint. Generations of a log share only the name, and go to
    any worker.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._waiting: dict[int, _ScheduledFile] = {}
        self._unfinished: dict[int, _ScheduledFile] = {}
        self._lookalikes = _Lookalikes()
        self._by_identity: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= self._workers * _SHARE_FILES

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    def add(self, task: Task) -> None:
        number, (path, status, _) = task.ids_after, task.found
        entry = _ScheduledFile(task, stem(path), *_glance_at(path), set())
        if status.st_size:
            entry.after.update(self._lookalikes.add(entry, number))
        if identity(status) in self._by_identity:  # by another link, and changed since
            entry.after.add(self._by_identity[identity(status)])
        self._by_identity[identity(status)] = number
        self._waiting[number] = self._unfinished[number] = entry

    def take(self) -> list[Task]:
        """The next share, to be read in its order. It is empty if all that waits has to wait for another worker."""
        most = min(_SHARE_FILES, math.ceil(len(self._waiting) / self._workers))
        share: dict[int, Task] = {}
        size = 0
        for number, entry in self._waiting.items():
            if all(earlier in share or earlier not in self._unfinished for earlier in entry.after):
                share[number] = entry.task
                size += entry.task.found.stat.st_size
                if len(share) == most or size >= _SHARE_BYTES:
                    break
        for number in share:
            del self._waiting[number]
        return list(share.values())

    def finish(self, task: Task) -> None:
        number, file = task.ids_after, identity(task.found.stat)
        entry = self._unfinished.pop(number)
        if self._by_identity.get(file) == number:
            del self._by_identity[file]
        self._lookalikes.remove(entry.head, number)


def _glance_at(path: str) -> tuple[bool, bytes]:
    """Return whether the file is compressed, and its head. In doubt the head is empty, and so matches any other."""
    try:
        with io.FileIO(path) as file:
            head = first_bytes(file, HEAD_BYTES)
            is_compressed = head != os.pread(file.fileno(), len(head) or 1, 0)
    except OSError:
        return False, b""
    return is_compressed, b"" if head.startswith(b"\0") else steady(head)[:_COMPARED_BYTES]
