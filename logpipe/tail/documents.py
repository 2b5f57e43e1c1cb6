"""Turns a parser's records into the documents that are stored: it adds ids, the file's details and enrichment.

The rules for event ids are here. They never change, or a file that is read again would be stored twice.
"""

import logging
from base64 import urlsafe_b64decode
from binascii import b2a_base64
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple
from zoneinfo import ZoneInfo

import orjson

from logpipe.enrich.enricher import Enricher
from logpipe.parsers.base import UNPARSED, Fields, Record, State, present
from logpipe.parsers.stream import oversized
from logpipe.parsers.times import iso
from logpipe.schema import REVISED_DATASETS
from logpipe.sources.names import as_text
from logpipe.stores.base import Write, month_of
from logpipe.tail.inputs import Input

log = logging.getLogger(__name__)

_SUBMIT_HOST_LOGS = ("htcondor.daemon", "htcondor.gridmanager", "htcondor.userlog")
# Copying a hash costs less than making one, and `base64`'s wrappers cost as much as their work.
_ID_HASH = blake2b(digest_size=12)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_LINEAGE_LENGTH = 8
_INCIDENTAL = dict.fromkeys(
    ("log.file.path", "log.file.fingerprint", "hold.cluster.id", "hold.cluster.template", "hold.category")
)
"""A rename or a newer catalogue changes these, and is no reason to replace an event."""


class Origin(NamedTuple):
    """Says which input and which file a record comes from."""

    input: Input
    name: str
    """The name that the file had when it was first read, less rotation suffixes."""
    path: str


def event_id(host: str, name: str, offset: int, key: str, ordinal: int, time_ms: int, snapshot: str = "") -> str:
    """Six bytes of time, so that a store's look-ups stay local, then twelve of hash. This never changes."""
    hashed = _ID_HASH.copy()
    hashed.update(f"{host}\0{name}\0{offset}\0{ordinal}\0{snapshot}\0{key}".encode())
    return b2a_base64(time_ms.to_bytes(6) + hashed.digest(), newline=False).translate(_URL_SAFE).decode()


def time_in(id_: str) -> int:
    return int.from_bytes(urlsafe_b64decode(id_[:8]))


def timeless(id_: str) -> int:
    """The hash in an id, which is the same whatever zone or year the record was read with, and with any suffix."""
    return int.from_bytes(id_[8:24].encode())


def fingerprint(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=10).hexdigest()


def lineage(file_fingerprint: str) -> str:
    """The part of a file's fingerprint that its copies keep."""
    return file_fingerprint[:_LINEAGE_LENGTH]


def fingerprint_of_copy(original: str, path: str) -> str:
    """A fingerprint of its own for a copy, which still shows that it is of the original's lineage."""
    return lineage(original) + fingerprint(original, as_text(path))[_LINEAGE_LENGTH:]


def digest_of(document: Fields) -> str:
    """A hash that changes when the document's record does."""
    return fingerprint(orjson.dumps(document | _INCIDENTAL).decode())


def time_of(record: Record) -> int:
    assert record.time_ms is not None, "a stream gives every record a time"
    return record.time_ms


def identified(records: Iterable[Record], origin: Origin) -> Iterator[tuple[Record, str, Fields]]:
    """Yield the record, the id and the fields of each event."""
    host, name = origin.input.host, origin.name
    for record in records:
        # A state dump is one line of megabytes with thousands of events, so a long key is hashed once.
        key = record.key if len(record.key) <= 1024 else fingerprint(record.key)
        offset, time_ms = record.offset, record.id_time_ms or time_of(record)
        for ordinal, event in enumerate(record.events):
            if event["event.dataset"] in REVISED_DATASETS:
                yield record, fingerprint(record.key), event
            else:
                yield record, event_id(host, name, offset, key, ordinal, time_ms, event.get("snapshot.time", "")), event


def month_for(dataset: str, timestamp: str) -> str:
    """The month of a document's index. A revised record has none, so it meets its earlier copy if its time moves."""
    return "" if dataset in REVISED_DATASETS else month_of(timestamp)


def body_of(document: Fields) -> bytes:
    """A copy of the JSON, since orjson's own result holds on to 8 KiB however short it is."""
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)[:-1]


def write_of(document: Fields, month: str, overwrite: bool = False) -> Write:
    """`month` is from `month_for`. A revised record, which has none, always overwrites its earlier copy."""
    action = "index" if overwrite or not month else "create"
    return Write._make((action, document["event.dataset"], month, document["event.id"], body_of(document)))


def documents(records: list[Record], origin: Origin, state: State, enricher: Enricher) -> Iterator[Fields | None]:
    """Yield a document for each event, or None for one that the input drops. `state` is the stream's."""
    if not records:
        return
    config = origin.input.config
    site, submit_host = config.site, config.host
    drop_actions, interval = config.drop_actions, config.state_dump_interval
    path = as_text(origin.path)
    for record in oversized(records, state):
        log.warning("%s: at byte %d, a %s", path, record.offset, record.events[0]["error.message"])
    about = present({"host.name": origin.input.host, "log.file.path": path, "observer.site": site})
    enricher.redact(about, *[event for record in records for event in record.events], state=state)
    if config.pattern:
        _fill_from_pattern(records, origin, config.pattern)
    surplus = {id(record) for record in records if _is_surplus_dump(record, interval, state)} if interval else ()
    last_time, timestamp = None, ""
    for record, id_, event in identified(records, origin):
        if "fingerprint" not in state:
            original = state.pop("copy_of", None)
            name = fingerprint(id_, (original or path).rpartition("/")[0])
            state["fingerprint"] = fingerprint_of_copy(name, path) if original else name
        is_surplus = surplus and id(record) in surplus and event["event.dataset"] == "yarn.queue"
        if is_surplus or (drop_actions and origin.input.drops(event)):
            yield None
            continue
        if record.time_ms != last_time:
            last_time, timestamp = record.time_ms, iso(time_of(record))
        document = {"@timestamp": timestamp, **event, **about}
        if submit_host and event["event.dataset"] in _SUBMIT_HOST_LOGS:
            document["job.submit_host"] = submit_host
        document["log.offset"] = record.offset
        enricher.label(document, site)
        document["log.file.fingerprint"] = state["fingerprint"]
        document["event.time_source"] = record.time_source
        document["event.id"] = id_
        yield document


def _fill_from_pattern(records: list[Record], origin: Origin, pattern: str) -> None:
    from logpipe.enrich.line_pattern import compiled

    fill, zone = compiled(pattern).fill, ZoneInfo(origin.input.timezone)
    for record in records:
        for event in record.events:
            if event["event.dataset"] != UNPARSED:
                fill(event, zone, time_of(record))


def _is_surplus_dump(record: Record, interval: float, state: State) -> bool:
    """Whether this interval already had a dump of the same queues, for the same reason."""
    top = next((event for event in record.events if event["event.dataset"] == "yarn.queue"), None)
    if top is None:
        return False
    period = int(time_of(record) / 1000 // interval)
    if state.get("dump_period") != period:
        state["dump_period"], state["dumps"] = period, {}
    kind = f"{top['yarn.dump.source']} {top['yarn.queue.name']}"
    surplus = kind in state["dumps"]
    state["dumps"][kind] = True
    return surplus
