"""Compares two files, to tell a copy or a partial copy of a log from another log that happens to begin alike."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from logpipe.errors import InputError
from logpipe.parsers.registry import FORMATS
from logpipe.sources.content import FileContent
from logpipe.sources.discovery import signature
from logpipe.sources.names import are_related, live_path, stem
from logpipe.sources.spans import HEAD_BYTES, ReadSpan
from logpipe.tail.checkpoints import Checkpoint, FileRow

_STEADY_HEADS = [form.steady_head for form in FORMATS.values() if form.steady_head]
_COMPARED_BYTES = 4096
_TELLING_BYTES = 64
"""Logs that share this much share a stamp and a job or process. Listings have to share their whole head."""


class Original(NamedTuple):
    """A known, longer file that the file being read seems to be a partial copy of."""

    checkpoint: Checkpoint
    is_proven: bool
    """It is still on disk, and the bytes were compared. Otherwise only hashes of the two beginnings were."""


@contextmanager
def opened(path: str) -> Iterator[FileContent | None]:
    """Open a file to compare it. Yield None unless a regular file that can be read is there now."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)))
            content = FileContent(file) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
        except (OSError, ValueError, InputError):
            content = None
        yield content


def steady(head: bytes) -> bytes:
    """Blank the bytes of a head that the writer of any format rewrites in place."""
    for blank in _STEADY_HEADS:
        head = blank(head)
    return head


def begin_alike(one: FileContent, other: FileContent) -> bool:
    """Whether the first KiB agrees, as far as both go. Two logs can share a line by chance, but not that much."""
    start = max(one.start(), other.start())
    heads = [content.read(start, HEAD_BYTES) for content in (one, other)]
    first, second = (steady(head[: min(map(len, heads))]) for head in heads)
    return first == second or b"\0" in first + second  # NULs can be data that has yet to arrive


def share_line(one: FileContent, other: FileContent, offset: int) -> bool:
    """Whether both have the same line at `offset`, or one has the beginning of the other's line."""
    first, second = (content.read(offset, _COMPARED_BYTES).partition(b"\n")[0] for content in (one, other))
    return bool(first and second) and (first.startswith(second) or second.startswith(first))


def agree_from(one: FileContent, other: FileContent, offset: int) -> bool:
    first, second = (content.read(offset, _COMPARED_BYTES) for content in (one, other))
    return first.startswith(second) or second.startswith(first)


def is_copy_of(original: FileContent, original_name: str, content: FileContent, name: str) -> bool:
    """Two files that lie side by side under unrelated names are two logs, unless one is the other compressed."""
    is_named_so = are_related(original_name, name) or original.compressed != content.compressed
    return is_named_so and begin_alike(original, content)


def carries_on(row: FileRow, point: Checkpoint, path: str, content: FileContent) -> bool:
    """Whether the file at `path`, which holds all that `point` was taken of, is that log and not another one."""
    if live_path(row.path) == live_path(path):
        return True
    if not point.events + point.dropped:  # the empty queues of two clusters look alike
        return live_path(path).startswith(live_path(row.path)) and are_related(stem(row.path), stem(path))
    with opened(row.path) as original:
        return original is None or not _holds(original, point) or is_copy_of(original, point.name, content, stem(path))


def longer_original(
    rows: Iterable[FileRow], shared_bytes: int, host: str, path: str, content: FileContent
) -> Original | None:
    """Find among `rows`, which share `shared_bytes` with the file at `path`, one that goes on beyond its end."""
    likely, end = None, content.size()
    for row in rows:
        is_related = are_related(stem(row.path), stem(path))
        point = Checkpoint.load(row.checkpoint) if is_related or content.compressed else None
        if point is None or point.host != host or (point.mark.end <= end and _is_unchanged(row)):
            continue
        with opened(row.path) if row.path != path else nullcontext() as other:
            if other and other.size() > end and _ends_within(content, end, other):
                return Original(point, is_proven=True)
            is_telling = shared_bytes >= (HEAD_BYTES if FORMATS[point.format].listing else _TELLING_BYTES)
            if is_related and is_telling and point.mark.end > end and not (other and _holds(other, point)):
                likely = likely or Original(point, is_proven=False)
    return likely


def _ends_within(content: FileContent, end: int, other: FileContent) -> bool:
    start = max(end - _COMPARED_BYTES, HEAD_BYTES)
    return begin_alike(content, other) and (end <= start or agree_from(content, other, start))


def _holds(content: FileContent, point: Checkpoint) -> bool:
    """Whether it begins with all that the checkpoint was taken of."""
    return ReadSpan.resume(point.mark, content, FORMATS[point.format].steady_head, suspect=False) is not None


def _is_unchanged(row: FileRow) -> bool:
    try:
        return row.identity is None or signature(os.stat(row.path)) == row.signature  # noqa: PTH116
    except OSError:
        return True
