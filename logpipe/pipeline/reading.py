"""The reading of one generation of one file: bytes in, writes and a checkpoint out.

A last record that has no terminator, or a line with no line feed, may be whole or may be half written. It comes out
provisionally, with the checkpoint still before it. If it then grows, what came out is replaced or withdrawn, so the
store ends up as if the file had been read in one go.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import orjson

from logpipe.enrich.enricher import Enricher
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Format, Record
from logpipe.parsers.registry import FORMATS
from logpipe.parsers.stream import Stream
from logpipe.parsers.times import iso
from logpipe.pipeline.batch import Batch
from logpipe.pipeline.checkpoint import Checkpoint, Provisional
from logpipe.pipeline.documents import Origin, body_of, documents, fingerprint, identified, month_for, time_of
from logpipe.sources.content import CHUNK_BYTES, Content
from logpipe.sources.trail import Trail
from logpipe.stores.base import Action, Write, month_of

_INCIDENTAL = dict.fromkeys(
    ("log.file.path", "log.file.fingerprint", "hold.cluster.id", "hold.cluster.template", "hold.category")
)
"""A rename or a newer catalogue changes these, and is no reason to replace an event."""


class Outlet(NamedTuple):
    enricher: Enricher
    batch: Batch
    observe: Callable[[Fields], None]
    """Sees each new event that has a cause of holds."""
    counts: Counter[str]
    """For this run of the program, whereas the checkpoint counts for the file's whole life."""


class Reading:
    def __init__(
        self, row_id: int, origin: Origin, checkpoint: Checkpoint, trail: Trail, held: bytes, outlet: Outlet
    ) -> None:
        self.row_id = row_id
        self.origin = origin
        self.checkpoint = checkpoint
        self.trail = trail
        self.overwrite = False
        """Write over what the store has, since this reading replaces an earlier one."""
        self._outlet = outlet
        self._stream = Stream(self.form, self._context(), checkpoint.offset, checkpoint.state)
        self._stream.held = held

    @property
    def form(self) -> Format:
        return FORMATS[self.checkpoint.format]

    @property
    def held(self) -> bytes:
        """What has been read beyond the last whole record."""
        return self._stream.held

    @property
    def has_records(self) -> bool:
        return "fingerprint" in self._stream.state

    def restart(self, form: Format) -> None:
        """Go back to the first byte. Provisional events are written anew, or withdrawn if they do not come again."""
        point = self.checkpoint
        point.format, point.undated = form.name, False
        point.provisional = {key: entry._replace(digest="") for key, entry in point.provisional.items()}
        point.events = point.unparsed = point.dropped = point.dropped_provisionally = point.ignored_bytes = 0
        self.trail = Trail(self.trail.start, form.steady_head)
        self._stream = Stream(form, self._context(), self.trail.start)

    def retract(self, content: Content) -> None:
        """Withdraw all that came of the file, since its format was mistaken. Parsing it again gives the ids.

        The checkpoint stays as it is, so after an interruption the mistake is found and mended again.
        """
        batch, point = self._outlet.batch, self.checkpoint
        stream = Stream(self.form, self._context(), self.trail.start)
        while left := self.trail.end - (position := stream.offset + len(stream.held)):
            data = content.read(position, min(left, max(CHUNK_BYTES, len(stream.held))))
            if not data:
                break
            for record, id_, event in identified(stream.feed(data), self.origin):
                batch.writes.append(Write("delete", event["event.dataset"], month_of(iso(time_of(record))), id_, b""))
            if batch.is_full:
                batch.commit()
        self._withdraw(list(point.provisional))
        self._tally("withdrawn", point.events)

    def take(self, data: bytes, mtime_ms: int) -> None:
        if mtime_ms != self.checkpoint.mtime_ms:
            self.checkpoint.mtime_ms = mtime_ms
            self._stream = self._copy_of_stream()
        before = self._stream.offset
        self.trail.extend(data)
        records = self._stream.feed(data)
        ignored = self._stream.offset - before - sum(record.size for record in records)
        self.checkpoint.ignored_bytes += ignored
        self._tally("read_bytes", len(data))
        self._tally("ignored_bytes", ignored)
        if not self.form.binary:
            self._tally("nul_bytes", data.count(0))
        self._emit(records, self._stream, provisional=None)
        passed = [key for key, entry in self.checkpoint.provisional.items() if entry.end < self._stream.offset]
        self._withdraw(passed)

    def flush(self) -> None:
        """Emit what would come out if the file ended here."""
        stream = self._copy_of_stream(state_too=True)
        provisional: dict[str, Provisional] = {}
        self._emit(stream.feed(b"", final=True), stream, provisional)
        self._withdraw(list(self.checkpoint.provisional))
        self.checkpoint.provisional = provisional

    def saved(self) -> Checkpoint:
        if waiting := self._stream.waiting_events():
            self._outlet.enricher.redact(*waiting)
        point = self.checkpoint
        point.mark, point.offset, point.state = self.trail.mark(), self._stream.offset, self._stream.state
        return point

    def _context(self) -> Context:
        return self.origin.input.context(self.origin.name, self.checkpoint.mtime_ms)

    def _copy_of_stream(self, state_too: bool = False) -> Stream:
        state = orjson.loads(orjson.dumps(self._stream.state)) if state_too else self._stream.state
        copy = Stream(self.form, self._context(), self._stream.offset, state)
        copy.held = self._stream.held
        return copy

    def _emit(self, records: list[Record], stream: Stream, provisional: dict[str, Provisional] | None) -> None:
        earlier, writes = self.checkpoint.provisional, self._outlet.batch.writes
        before, dropped = len(writes), 0
        timestamp = dataset = month = ""
        for document in documents(records, self.origin, stream.state, self._outlet.enricher):
            if document is None:
                dropped += 1
                continue
            if document["@timestamp"] != timestamp or document["event.dataset"] != dataset:
                timestamp, dataset = document["@timestamp"], document["event.dataset"]
                month = month_for(dataset, timestamp)
            if dataset == SNAPSHOT:
                self.checkpoint.undated = self.form.listing and document["event.time_source"] == "mtime"
            action: Action | None = "index" if self.overwrite or not month else "create"
            if earlier or provisional is not None:
                action = self._revise(document, month, provisional, action)
            if action:
                writes.append(Write(action, dataset, month, document["event.id"], body_of(document)))
                if "hold.cluster.id" in document:
                    self._outlet.observe(document)
        for dataset, amount in Counter([write.dataset for write in writes[before:]]).items():
            self._count_events(dataset, amount)
        self._count_dropped(dropped, provisional is not None)

    def _revise(
        self, document: Fields, month: str, provisional: dict[str, Provisional] | None, action: Action | None
    ) -> Action | None:
        """How to write a document that may have come out provisionally before. None if the store has it as it is."""
        id_ = document["event.id"]
        sent = self.checkpoint.provisional.pop(id_, None)
        if not sent and provisional is None:
            return action
        digest = fingerprint(orjson.dumps(document | _INCIDENTAL).decode())
        if provisional is not None:
            provisional[id_] = Provisional(document["event.dataset"], month, digest, self.trail.end)
        if not sent:
            return action
        if sent.digest == digest:
            return None
        self._count_events(sent.dataset, -1)
        return "index"

    def _count_dropped(self, amount: int, provisional: bool) -> None:
        """Those of an unfinished record come by again, and count once."""
        point = self.checkpoint
        fresh = max(amount - point.dropped_provisionally, 0)
        point.dropped_provisionally = amount if provisional else max(point.dropped_provisionally - amount, 0)
        point.dropped += fresh
        self._tally("dropped", fresh)

    def _withdraw(self, ids: list[str]) -> None:
        for id_ in ids:
            entry = self.checkpoint.provisional.pop(id_)
            self._outlet.batch.writes.append(Write("delete", entry.dataset, entry.month, id_, b""))
            self._count_events(entry.dataset, -1)

    def _count_events(self, dataset: str, amount: int) -> None:
        """Count events that were read or, below zero, that a later reading of their record took back."""
        if dataset == SNAPSHOT:
            return
        point = self.checkpoint
        point.events = max(point.events + amount, 0)
        self._tally("read" if amount > 0 else "withdrawn", abs(amount))
        if dataset == UNPARSED:
            point.unparsed = max(point.unparsed + amount, 0)
            self._tally("unparsed", max(amount, 0))

    def _tally(self, name: str, amount: int) -> None:
        self._outlet.counts[name] += amount
        self._outlet.batch.counts[name] += amount
