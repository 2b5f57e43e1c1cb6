"""`parse`: a file's events, with no state and no store."""

import logging
import os
import shutil
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from logpipe.causes.clustering import Clusterer
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.enrich.enricher import Enricher
from logpipe.errors import InputError
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Record, State
from logpipe.parsers.stream import Stream, bytes_to_add
from logpipe.phrases import counted
from logpipe.sources.content import CHUNK_BYTES, FileContent
from logpipe.sources.discovery import describe
from logpipe.sources.names import as_text, stem
from logpipe.tail.documents import Origin, documents
from logpipe.tail.identification import mtime_ms, recognise, sample_of
from logpipe.tail.inputs import Input, choose_inputs, resolve

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"


class FileParser:
    """Parses files as a config and the flags of `parse` say. The causes of all its files are clustered together."""

    def __init__(self, config: Config, flags: Mapping[str, object]) -> None:
        self._config = config
        self._flags = flags
        self._enricher = Enricher(config, Clusterer(load_rules(config.holds.rules)).assign)

    def events(self, file: Path) -> Iterator[Fields]:
        """As `parse_file`, and it also warns of the records that were not understood."""
        source = resolve(choose_inputs(self._config, [file], self._flags)[0], socket.gethostname())
        path = str(file) if str(file) == STANDARD_INPUT else _as_ingest_names_it(file)
        unparsed, first = 0, ""
        try:
            for event in parse_file(path, source, self._enricher):
                yield event
                if event["event.dataset"] == UNPARSED:
                    unparsed += 1
                    first = first or f"byte {event['log.offset']}: {event['error.message']}"
        finally:
            if unparsed:
                amount = counted(unparsed, "record")
                log.warning("%s: %s not understood, first at %s", as_text(str(file)), amount, first)


def parse_file(path: str, source: Input, enricher: Enricher) -> Iterator[Fields]:
    """Yield the events that `ingest` would store, and warn of text that gives none. Raises InputError."""
    origin = Origin(source, stem(path), path)
    state: State = {}
    stream = None
    try:
        with _opened(path) as file:
            context = source.context(origin.name, mtime_ms(os.fstat(file.fileno())))
            for stream, records in records_of(FileContent(file, source.config.max_expansion), origin, context):  # noqa: B007
                for document in documents(records, origin, state, enricher):
                    if document and document["event.dataset"] != SNAPSHOT:
                        yield document
    except OSError as error:
        raise InputError(describe(error)) from error
    if warning := stream.warning() if stream else "it is empty":
        log.warning("%s: %s", as_text(path), warning)


def records_of(content: FileContent, origin: Origin, context: Context) -> Iterator[tuple[Stream, list[Record]]]:
    """Parse content that is whole, a chunk at a time."""
    start = content.start()
    form = recognise(sample_of(content, start, origin.name), origin.input.config.format)
    if form is None:
        return
    stream = Stream(form, context, start)
    while data := content.read(stream.offset + len(stream.held), max(CHUNK_BYTES, bytes_to_add(len(stream.held)))):
        yield stream, stream.feed(data)
    yield stream, stream.feed(b"", final=True)


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """A pipe is copied aside first, since a format can show at the very end."""
    with open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else Path(path).open("rb") as file:
        if file.seekable():
            yield file
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield copy


def _as_ingest_names_it(file: Path) -> str:
    is_link_to_file = os.path.islink(file) and os.path.isfile(file)  # noqa: PTH113, PTH114 - these never raise
    return os.path.realpath(file) if is_link_to_file else os.path.abspath(file)  # noqa: PTH100
