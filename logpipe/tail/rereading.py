"""Parses a file again with the settings in its checkpoint, to find the ids of the events that it has stored."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from logpipe.parsers.base import SNAPSHOT, Context, Fields, Record, unparsed
from logpipe.parsers.pastes import NO_PASTE
from logpipe.parsers.registry import recognised_as_written
from logpipe.parsers.stream import Stream, bytes_to_add
from logpipe.parsers.text import lines
from logpipe.parsers.times import iso
from logpipe.sources.compact import Seen
from logpipe.sources.content import CHUNK_BYTES, FileContent
from logpipe.stores.base import Write
from logpipe.tail.bad_records import tolerant
from logpipe.tail.checkpoints import Checkpoint
from logpipe.tail.documents import Origin, identified, month_for, time_of, timeless
from logpipe.tail.identification import sample_of
from logpipe.tail.inputs import Input


def records_again(
    content: FileContent, point: Checkpoint, context: Context, end: int, final: bool = False
) -> Iterator[list[Record]]:
    """The records before `end`, a chunk at a time."""
    form = tolerant(point.form)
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


def misread_events(content: FileContent, point: Checkpoint, origin: Origin, mtime_ms: int) -> Iterator[Write]:
    """Deletions of what a paste or a file in UTF-16 gives only if it is parsed as it stands, as format 1 did."""
    raw = content.before_recoding() or content
    if raw is content and point.paste == NO_PASTE:
        return
    form = recognised_as_written(sample_of(raw, raw.start(), point.name), origin.input.config.format)
    if form is None:
        return

    def events(of: FileContent, how: Checkpoint) -> Iterator[tuple[Record, str, Fields]]:
        context = origin.input.context(point.name, mtime_ms)
        chunks = records_again(of, replace(how, mtime_ms=mtime_ms), context, of.size(), final=True)
        return identified(chain.from_iterable(chunks), origin)

    right = Seen()
    for _, id_, _ in events(content, point):
        right.add(id_)
    for record, id_, event in events(raw, replace(point, format=form.name, paste=NO_PASTE)):
        if id_ not in right and (month := month_for(event["event.dataset"], iso(time_of(record)))):
            yield Write("delete", event["event.dataset"], month, id_, b"")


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
