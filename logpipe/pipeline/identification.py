"""Decides, from its content, whether a file is known and where its reading goes on."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from logpipe.delivery.checkpoints import Checkpoints, FileRow
from logpipe.parsers.base import Format
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.batch import Batch
from logpipe.pipeline.checkpoint import Checkpoint
from logpipe.pipeline.inputs import Input
from logpipe.pipeline.recognition import recognise, sample_of
from logpipe.sources.content import Content
from logpipe.sources.discovery import identity
from logpipe.sources.names import live_path, stem
from logpipe.sources.trail import HEAD_BYTES, Trail, head_keys


class Known(NamedTuple):
    row: FileRow
    checkpoint: Checkpoint
    trail: Trail
    is_copy: bool
    """The checkpoint is another file's: this one is a copy of it, perhaps compressed or longer."""
    conflict: str | None


class New(NamedTuple):
    form: Format
    start: int


def mtime_ms(status: os.stat_result) -> int:
    return max(status.st_mtime_ns // 10**6, 0)


def identify(
    path: str,
    status: os.stat_result,
    content: Content,
    source: Input,
    checkpoints: Checkpoints,
    batch: Batch | None = None,
) -> Known | New | None:
    """Return None for a file that holds nothing yet; raise UnknownFormatError for one of no known format."""
    own = checkpoints.of(identity(status))
    if own and (known := _resume(own, status, content, source, is_copy=False)):
        return known
    start, name = content.start(), stem(path)
    form = recognise(sample_of(content, start, name), source.config.format)
    if form is None:
        return None
    keys = head_keys(name, (form.steady_head or bytes)(content.read(start, HEAD_BYTES)))
    lookalikes = chain(batch.beginning_with(keys) if batch else (), checkpoints.beginning_with(keys))
    conflicting = None
    for known in _originals(path, status, content, source, lookalikes):
        if not known.conflict:
            return known
        conflicting = conflicting or known
    return conflicting or New(form, start)


def continues(checkpoint: Checkpoint, status: os.stat_result, content: Content, is_copy: bool = False) -> Trail | None:
    """The trail to go on from, if `content` is what the checkpoint was taken of, or that with more behind it."""
    mark = checkpoint.mark
    grown = content.size() > mark.end
    # A listing that was cut in mid-line was still being written, so more of it is not a new snapshot.
    if checkpoint.is_superseded(mtime_ms(status)) and not (grown and content.read(mark.end - 1, 1) != b"\n"):
        return None
    return Trail.resume(mark, content, FORMATS[checkpoint.format].steady_head, suspect=is_copy or not grown)


def _originals(
    path: str, status: os.stat_result, content: Content, source: Input, rows: Iterator[FileRow]
) -> Iterator[Known]:
    for row in rows:
        known = _resume(row, status, content, source, is_copy=True)
        # Two hosts can write the same bytes, such as a listing of the whole cluster.
        if known and (known.checkpoint.host == source.host or live_path(row.path) == live_path(path)):
            yield known


def _resume(row: FileRow, status: os.stat_result, content: Content, source: Input, is_copy: bool) -> Known | None:
    if row.checkpoint is None:
        return None
    checkpoint = Checkpoint.load(row.checkpoint)
    if checkpoint.mark.end == checkpoint.mark.start:
        return None
    trail = continues(checkpoint, status, content, is_copy)
    if trail is None:
        return None
    conflict = checkpoint.conflict(source, FORMATS[checkpoint.format].datasets)
    advice = conflict and f"{conflict}; to store it anew, use `ingest --replace`"
    return Known(row, checkpoint, trail, is_copy, advice)
