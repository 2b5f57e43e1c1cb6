"""Decides from a file's content what it is: a known file, a copy of one, or a new file of some format."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from logpipe.errors import InputError
from logpipe.parsers.base import Format, Sample
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.htcondor.daemons import writer_of
from logpipe.parsers.plain.log import DATASET as TEXT
from logpipe.parsers.registry import FORMATS, RECOGNITION, choose
from logpipe.schema import REVISED_DATASETS
from logpipe.sources.content import FileContent
from logpipe.sources.discovery import identity
from logpipe.sources.names import are_related, earlier_names, live_path, stem
from logpipe.sources.spans import HEAD_BYTES, ReadSpan, head_keys
from logpipe.tail.batch import WriteBatch
from logpipe.tail.checkpoints import MAX_LOOKALIKES, Checkpoint, Checkpoints, FileRow
from logpipe.tail.copies import carries_on
from logpipe.tail.inputs import Input

_MOST_COMPARED = 4 * MAX_LOOKALIKES


class KnownFile(NamedTuple):
    """A file that can be read on from a checkpoint, be it its own or its original's."""

    row: FileRow
    checkpoint: Checkpoint
    span: ReadSpan
    is_copy: bool
    """The checkpoint is another file's: this one is a copy of it, perhaps compressed or longer."""
    conflict: str | None
    known_as: str
    """The path that the checkpoint was saved with."""


class NewFile(NamedTuple):
    """A file that has to be read from its start."""

    form: Format
    start: int
    head: bytes
    """Its first KiB, without the bytes that its writer rewrites in place."""
    was_known: bool
    """The file has a checkpoint, but that is damaged."""
    was_read: bool
    """An earlier release has a checkpoint of it, which does not fit its content as that is read now."""


def mtime_ms(status: os.stat_result) -> int:
    return max(status.st_mtime_ns // 10**6, 0)


def identify(
    path: str,
    status: os.stat_result,
    content: FileContent,
    source: Input,
    checkpoints: Checkpoints,
    batch: WriteBatch | None = None,
) -> KnownFile | NewFile | None:
    """Return None for a file that holds nothing yet; raise UnknownFormatError for one of no known format."""
    own = checkpoints.of(identity(status))
    if own and (known := _resume(own, status, content, source, is_copy=False)):
        return known
    start = content.start()
    name, (first, last) = stem(path), content.ends(start)
    form = recognise(_sample(name, first, last), source.config.format)
    if form is None:
        return None
    head = (form.steady_head or bytes)(first[:HEAD_BYTES])
    keys, names = head_keys(head), earlier_names(name)
    rows = chain(batch.with_head(keys, names) if batch else (), checkpoints.with_head(keys, names))
    # Equal files of unrelated names may be logs of their own, so they are tried last.
    lookalikes = sorted(rows, key=lambda row: not are_related(stem(row.path), name))[:_MOST_COMPARED]
    conflicting = None
    for known in _originals(path, status, content, source, lookalikes):
        if not known.conflict:
            return known
        conflicting = conflicting or known
    point = Checkpoint.load(own.checkpoint) if own else None
    was_known = bool(own and own.checkpoint and not point)
    return conflicting or NewFile(form, start, head, was_known, bool(point and point.recognition != RECOGNITION))


def continues(
    checkpoint: Checkpoint, status: os.stat_result, content: FileContent, is_copy: bool = False
) -> ReadSpan | None:
    """Return the span to go on from, if `content` begins with all that the checkpoint was taken of."""
    mark = checkpoint.mark
    grown = content.size() > mark.end
    if is_copy and not grown and checkpoint.format in REVISED_DATASETS:
        # A registry can give an earlier reply again, byte for byte, so an equal file with another mtime is a new reply.
        checkpoint = replace(checkpoint, undated=True)
    if checkpoint.is_superseded(mtime_ms(status)) and not (grown and _was_unfinished(checkpoint, content)):
        return None
    return ReadSpan.resume(mark, content, FORMATS[checkpoint.format].steady_head, suspect=is_copy or not grown)


def _was_unfinished(checkpoint: Checkpoint, content: FileContent) -> bool:
    """Whether a listing that has grown is still the same snapshot.

    It is if it was cut in the middle of a line, or if it turns out to be a job's output.
    """
    if content.read(checkpoint.mark.end - 1, 1) != b"\n":
        return True
    sample = sample_of(content, checkpoint.mark.start, checkpoint.name)
    return any(form.binary and form.recognise(sample) for form in FORMATS.values())


def _originals(
    path: str, status: os.stat_result, content: FileContent, source: Input, rows: list[FileRow]
) -> Iterator[KnownFile]:
    for row in rows:
        known = _resume(row, status, content, source, is_copy=True)
        # Two hosts can write the same bytes, such as a listing of the whole cluster.
        is_of_this_host = known and (known.checkpoint.host == source.host or live_path(row.path) == live_path(path))
        if known and is_of_this_host and carries_on(row, known.checkpoint, path, content):
            yield known


def _resume(
    row: FileRow, status: os.stat_result, content: FileContent, source: Input, is_copy: bool
) -> KnownFile | None:
    checkpoint = Checkpoint.load(row.checkpoint)
    if checkpoint is None or checkpoint.mark.end == checkpoint.mark.start:
        return None
    span = continues(checkpoint, status, content, is_copy)
    if span is None:
        return None
    conflict = checkpoint.conflict(source)
    advice = conflict and f"{conflict}; to store it anew, use `ingest --replace`"
    return KnownFile(row, checkpoint, span, is_copy, advice, row.path)


class UnknownFormatError(InputError):
    """No parser knows the file. That is an error if it was given by name, and in a folder it is skipped."""


def sample_of(content: FileContent, start: int, name: str) -> Sample:
    return _sample(name, *content.ends(start))


def _sample(name: str, head: bytes, tail: bytes) -> Sample:
    return Sample(name, head.removeprefix(BOM_UTF8), tail.removeprefix(BOM_UTF8))


def recognise(sample: Sample, dataset: str | None) -> Format | None:
    """Return None for a file that holds nothing yet."""
    if not sample.head.strip() and not sample.tail.strip():
        return None
    form = choose(sample, dataset)
    if b"\r" in sample.head.strip() and b"\n" not in sample.head and not (form and form.binary):
        raise UnknownFormatError("lines end in a bare carriage return; convert them with tr '\\r' '\\n'")
    if form is None and (daemon := writer_of(sample)):
        raise UnknownFormatError(f"a log of {daemon}, which is read only with the format {DAEMONS}")
    if form is None:
        raise UnknownFormatError("no known format" + (" (not UTF-8 text)" if b"\0" in sample.head else ""))
    if form.name == TEXT and _is_binary(sample.head):
        raise UnknownFormatError("it is not text")
    return form


def _is_binary(head: bytes) -> bool:
    """A crash can leave a run of NUL bytes in a log. Binary data has many short ones."""
    return len(re.findall(rb"\0+", head)) > max(head.count(b"\n") // 4, 4)
