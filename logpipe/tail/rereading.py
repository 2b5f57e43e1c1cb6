"""Parses a file again with the settings in its checkpoint, to find the ids of the events that it has stored."""

from collections.abc import Iterator
from dataclasses import replace

from logpipe.parsers.base import SNAPSHOT, Context, Record, unparsed
from logpipe.parsers.registry import FORMATS
from logpipe.parsers.stream import Stream, bytes_to_add
from logpipe.parsers.text import lines
from logpipe.sources.compact import Seen
from logpipe.sources.content import CHUNK_BYTES, FileContent
from logpipe.tail.bad_records import tolerant
from logpipe.tail.checkpoints import Checkpoint
from logpipe.tail.documents import Origin, identified, timeless
from logpipe.tail.inputs import Input


def records_again(
    content: FileContent, point: Checkpoint, context: Context, end: int, final: bool = False
) -> Iterator[list[Record]]:
    """The records before `end`, a chunk at a time."""
    form = tolerant(FORMATS[point.format])
    stream = Stream(form, context, point.mark.start)
    position = point.mark.start
    while data := content.read(position, min(end - position, max(CHUNK_BYTES, bytes_to_add(len(stream.held))))):
        for piece, mtime_ms in point.with_mtimes(position, data, point.mtime_ms):
            held, stream = stream.held, Stream(form, replace(context, mtime_ms=mtime_ms), stream.offset, stream.state)
            yield stream.feed(held + piece)
        position += len(data)
    yield stream.feed(b"", final)


def has_rows(content: FileContent, point: Checkpoint, origin: Origin) -> bool:
    chunks = records_again(content, point, origin.input.context(point.name, point.mtime_ms), content.size(), final=True)
    return any(record.key != SNAPSHOT for records in chunks for record in records)


def ids_given(content: FileContent, point: Checkpoint, source: Input) -> Seen:
    """The `timeless` ids that the file gives with the settings of `point`.

    A parser may have been fixed since, so each line also counts as a record by itself, understood or not.
    """
    config = source.config.model_copy(update={"year": point.year, "columns": tuple(point.columns)})
    origin = Origin(Input(config, point.host, point.timezone), point.name, "")
    context = origin.input.context(point.name, point.mtime_ms)
    given = Seen()
    for way in (records_again(content, point, context, content.size(), final=True), _lines(content, point.mark.start)):
        for records in way:
            for _, id_, _ in identified(records, origin):
                given.add(timeless(id_))
    return given


def _lines(content: FileContent, offset: int) -> Iterator[list[Record]]:
    position, rest = offset, b""
    while True:
        data = content.read(position, CHUNK_BYTES)
        records, used = [], 0
        for start, used, text in lines(rest + data, final=not data):
            record = unparsed(offset + start, used - start, text, "", time_ms=0)
            records += [record, replace(record, key=text)]
        yield records
        if not data:
            return
        position += len(data)
        rest = (rest + data)[used:][-CHUNK_BYTES:]  # the end of a longer line gives an id that nothing has
        offset = position - len(rest)
