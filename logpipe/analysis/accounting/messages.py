"""Reads the messages that APEL's client puts in its outgoing queue."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from logpipe.analysis.accounting.totals import normalised
from logpipe.apel_config.client import Benchmark
from logpipe.errors import InputError, UsageError

_MAX_BYTES = 64 * 2**20
"""A message has up to 1,000 records, or some hundred kB."""
_HEADER = re.compile(rb"\s*APEL-(individual-job|summary-job|normalised-summary|sync)-message: *v0\.[1-4]\s*?\n")
_NUMBER = re.compile(r"(?:\{[^:{}]*: *|PT)?(-?[0-9]{1,18}(?:\.[0-9]{1,18})?)(?:S|\}|,.*\})?")
_QUEUE_INTERNALS = (".tmp", ".lck")
_XML_NAMES = {"group": "vo"}

MessageKind = Literal["job", "summary", "sync"]
_KINDS: dict[bytes, MessageKind] = {b"individual-job": "job", b"sync": "sync"}


class MessageRecord(NamedTuple):
    """One job, summary or sync record of an outgoing message."""

    kind: MessageKind
    offset: int
    values: dict[str, str]
    """By the key in lower case."""

    def text(self, key: str) -> str:
        return self.values.get(key, "")

    def number(self, key: str) -> float | None:
        """Also from `{HEPSPEC: 12.75}` and `PT60S`."""
        match = _NUMBER.fullmatch(self.text(key))
        return float(match[1]) if match else None

    def whole(self, key: str) -> int | None:
        number = self.number(key)
        return None if number is None else round(number)

    def normalised_wall(self) -> int | None:
        """Of a summary: as stated, or as the server works it out."""
        if "normalisedwallduration" in self.values:
            return self.whole("normalisedwallduration")
        wall, level = self.whole("wallduration"), self.number("servicelevel")
        kind = self.text("serviceleveltype") or self.text("servicelevel").lstrip("{").partition(":")[0]
        return None if wall is None or level is None else normalised(wall, Benchmark.of(kind, level).hs06)


def message_files(folder: Path) -> list[Path]:
    """In the order of sending: the queue names its folders and files by the time."""

    def fail(error: OSError) -> None:
        raise UsageError(f"cannot list the messages in {error.filename}: {error.strerror}")

    if folder.is_file():
        return [folder]
    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=fail) for name in names)
    try:
        return sorted(path for path in paths if path.suffix not in _QUEUE_INTERNALS and path.is_file())
    except RecursionError:
        raise UsageError(f"cannot list the messages in {folder}: its folders are nested too deeply") from None


def site_of_messages(folder: Path) -> str:
    """The first that a record names, if any does."""
    for path in message_files(folder):
        with suppress(InputError):
            if name := next(filter(None, (record.text("site") for record in read_message(path))), None):
                return name
    return ""


def read_message(path: Path) -> list[MessageRecord]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror) from None
    if len(data) > _MAX_BYTES:
        raise InputError("it is over 64 MiB")
    start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    if header := _HEADER.match(data, start):
        return list(_text_records(_KINDS.get(header[1], "summary"), data, header.end()))
    if b"UsageRecords" in data[:1024] and b"<!DOCTYPE" not in data:
        return list(_xml_records(data))
    raise InputError("it is no job, summary or sync message")


def _text_records(kind: MessageKind, data: bytes, start: int) -> Iterator[MessageRecord]:
    record = MessageRecord(kind, start, {})
    for line in data[start:].splitlines(keepends=True):
        start += len(line)
        key, colon, value = line.decode("utf-8", "replace").partition(":")
        if colon:
            record.values[key.strip().lower()] = value.strip()
        elif key.strip() == "%%":
            if record.values:
                yield record
            record = MessageRecord(kind, start, {})
    if record.values:
        yield record


def _xml_records(data: bytes) -> Iterator[MessageRecord]:
    """`send_ur` writes job records in the Compute Accounting Record format."""
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"its XML cannot be read: {error}") from None
    starts = (match.start() for match in re.finditer(rb"<(?:\w+:)?UsageRecord[ >]", data))
    for element in root:
        names = ((each.tag.rpartition("}")[2].lower(), each.text or "") for each in element.iter())
        values = {_XML_NAMES.get(name, name): text.strip() for name, text in names}
        yield MessageRecord("job", next(starts, 0), values | {"endtime": _epoch(values.get("endtime", ""))})


def _epoch(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return ""
    return str(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
