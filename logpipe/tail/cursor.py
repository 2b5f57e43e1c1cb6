"""Reads one generation of one file: it takes bytes, and gives writes and a checkpoint.

A last record that has no terminator, or a line with no line feed, may be whole or may be half written. It is stored
provisionally, with the checkpoint still before it. If it then grows, its events are replaced or withdrawn, so the store
ends up as if the file had been read in one go. A partial copy of a longer file withdraws nothing, since the longer file
may have given the same event.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import orjson

from logpipe.delivery.spool import Change, Revision
from logpipe.enrich.enricher import Enricher
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Format, Record
from logpipe.parsers.registry import RECOGNITION
from logpipe.parsers.stream import Stream
from logpipe.parsers.times import iso
from logpipe.sources.content import FileContent
from logpipe.sources.spans import ReadSpan
from logpipe.tail.bad_records import one_by_one, tolerant
from logpipe.tail.batch import WriteBatch
from logpipe.tail.checkpoints import Checkpoint, Provisional
from logpipe.tail.copies import Original
from logpipe.tail.documents import Origin, digest_of, documents, identified, month_for, time_of, write_of
from logpipe.tail.rereading import records_again


class OutputOptions(NamedTuple):
    """Tells a cursor how to turn its events into writes."""

    enricher: Enricher
    observe: Callable[[Fields], None]
    """Is called with each new event that has a cause."""
    expired: Mapping[str, str]
    """For each dataset, the first month that `expire` has kept."""
    overwrite: bool
    """Write over what the store has, as `ingest --replace` asks."""


class _EndOfFile(NamedTuple):
    """Collects the provisional events that come of an unfinished last record."""

    sent: dict[str, Provisional]
    may_be_partial: bool


class FileCursor:
    """Parses a file's bytes in order, and keeps the writes until they go into a batch with their checkpoint.

    After an error a cursor is in no known state. It is dropped then, and a new one goes on from the last saved
    checkpoint.
    """

    def __init__(
        self, row_id: int, origin: Origin, checkpoint: Checkpoint, span: ReadSpan, held: bytes, output: OutputOptions
    ) -> None:
        self.row_id = row_id
        self.origin = origin
        self.checkpoint = checkpoint
        self.span = span
        self.writes: list[Change] = []
        self.counts: Counter[str] = Counter()
        self._output = output
        self._is_tolerant = False
        self._stream = Stream(self.form, self._context(), checkpoint.offset, checkpoint.state)
        self._stream.held = held
        if checkpoint.recognition != RECOGNITION and checkpoint.events + checkpoint.dropped:
            self._stream.state["has_events"] = True  # format 1 did not note it

    @property
    def form(self) -> Format:
        return self.checkpoint.form

    @property
    def held(self) -> bytes:
        """What has been read beyond the last whole record."""
        return self._stream.held

    @property
    def has_records(self) -> bool:
        return "fingerprint" in self._stream.state

    def tolerate_bad_records(self) -> None:
        """From now on, a record that cannot be parsed or enriched is stored as text."""
        self._is_tolerant = True
        self._stream = self._copy_of_stream()

    def read_again(self) -> None:
        """Go back to the first byte, for a store that lacks what was read. The records get the ids that they had."""
        point = self.checkpoint
        point.keep_mtime(self.span.end)
        point.read_before = max(point.read_before, self.span.end)
        halves = point.withdrawn | point.provisional
        point.provisional = {key: entry._replace(is_due=True) for key, entry in halves.items()}
        name = self._stream.state.get("fingerprint")
        self._restart()
        if name:
            self._stream.state["fingerprint"] = name

    def change_format(self, form: Format, content: FileContent, batch: WriteBatch) -> None:
        """Withdraw all that came of the file, since its format was mistaken, and go back to the first byte.

        The saved checkpoint stays as it is meanwhile, so after an interruption the mistake is found and mended again.
        """
        point = self.saved()
        for records in records_again(content, point, self._context(), self.span.end):
            for record, id_, event in identified(records, self.origin):
                dataset = event["event.dataset"]
                month, owner = month_for(dataset, iso(time_of(record))), point.owner_of(record.offset)
                batch.writes.append(Revision("delete", dataset, month, id_, b"", owner, "", is_whole=False))
            if batch.is_full:
                batch.commit()
        self._withdraw(list(point.provisional))
        self.counts["withdrawn"] += point.events
        point.format, point.paste, point.earlier_mtimes = form.name, form.paste, []
        point.read_before = max(point.read_before, self.span.end)
        self._restart()

    def take(self, data: bytes, mtime_ms: int, find_original: Callable[[], Original | None]) -> None:
        """Parse the next bytes of the file, and withdraw the provisional events that their record no longer gives."""
        for piece, piece_mtime_ms in self.checkpoint.with_mtimes(self.span.end, data, mtime_ms):
            self._take(piece, piece_mtime_ms)
        passed = [key for key, entry in self.checkpoint.provisional.items() if entry.end < self._stream.offset]
        if passed and not find_original():
            self._withdraw(passed)

    def flush(self, find_original: Callable[[], Original | None]) -> None:
        """Emit, provisionally, the events that the file would give if it ended here.

        A partial copy leaves that record to its original.
        """
        point, stream = self.checkpoint, self._copy_of_stream(state_too=True)
        records = stream.feed(b"", final=True)
        point.warning = stream.warning()
        original = find_original() if records or point.provisional else None
        is_stored = point.last_stored is not None and self._stream.offset <= point.last_stored
        if ((original or is_stored) and self._ends_in_a_half()) or (original and self._is_left_to(original)):
            return
        end_of_file = _EndOfFile({}, may_be_partial=original is not None)
        self._emit(self._documents(records, stream, self.held, self._stream.offset), end_of_file)
        if not original:
            self._withdraw(list(point.provisional))
        point.provisional |= end_of_file.sent

    def saved(self) -> Checkpoint:
        """The checkpoint, brought up to date. Events that wait in the parser's state lose their secrets first."""
        if waiting := self._stream.waiting_events():
            self._output.enricher.redact(*waiting)
        point = self.checkpoint
        point.mark, point.offset, point.state = self.span.hashes(), self._stream.offset, self._stream.state
        return point

    def _restart(self) -> None:
        point = self.checkpoint
        point.undated, point.warning = False, ""
        point.events = point.unparsed = point.dropped = point.dropped_provisionally = point.ignored_bytes = 0
        self.span = ReadSpan(self.span.start, self.form.steady_head)
        self._stream = Stream(self._form_to_parse(), self._context(), self.span.start)

    def _take(self, data: bytes, mtime_ms: int) -> None:
        point = self.checkpoint
        if mtime_ms != point.mtime_ms:
            point.change_mtime(self.span.end, mtime_ms)
            self._stream = self._copy_of_stream()
        before, raw = self._stream.offset, self.held + data if self._is_tolerant else b""
        self.span.extend(data)
        records = self._stream.feed(data)
        ignored = self._stream.offset - before - sum(record.size for record in records)
        point.ignored_bytes += ignored
        self.counts["read_bytes"] += len(data)
        self.counts["ignored_bytes"] += ignored
        if not self.form.binary:
            self.counts["nul_bytes"] += data.count(0)
        self._emit(self._documents(records, self._stream, raw, before), end_of_file=None)

    def _ends_in_a_half(self) -> bool:
        return bool(self.held) and not (self.held.endswith(b"\n") if self.form.open_ended else self.form.listing)

    def _is_left_to(self, original: Original) -> bool:
        """Whether the longer file has surely stored the record that this one ends with."""
        form, point, other = self.form, self.checkpoint, original.checkpoint
        # An empty queue looks like the top of any other, and a listing with no stamp is a snapshot of its own.
        if other.undated or (form.listing and not (self.held or point.events)):
            return False
        return original.is_proven and other.mark.end > self.span.end and other.destination == point.destination

    def _context(self) -> Context:
        return self.origin.input.context(self.origin.name, self.checkpoint.mtime_ms)

    def _form_to_parse(self) -> Format:
        return tolerant(self.form) if self._is_tolerant else self.form

    def _copy_of_stream(self, state_too: bool = False) -> Stream:
        state = orjson.loads(orjson.dumps(self._stream.state)) if state_too else self._stream.state
        copy = Stream(self._form_to_parse(), self._context(), self._stream.offset, state)
        copy.held = self._stream.held
        return copy

    def _documents(self, records: list[Record], stream: Stream, raw: bytes, offset: int) -> Iterator[Fields | None]:
        finish = partial(documents, origin=self.origin, state=stream.state, enricher=self._output.enricher)
        return one_by_one(records, raw, offset, finish) if self._is_tolerant else finish(records)

    def _emit(self, found: Iterator[Fields | None], end_of_file: _EndOfFile | None) -> None:
        point, output, writes = self.checkpoint, self._output, self.writes
        before, dropped = len(writes), 0
        timestamp = dataset = month = ""
        has_expired = False
        for document in found:
            if document and (document["@timestamp"] != timestamp or document["event.dataset"] != dataset):
                timestamp, dataset = document["@timestamp"], document["event.dataset"]
                month = month_for(dataset, timestamp)
                has_expired = "" < month < output.expired.get(dataset, "")
            if document and dataset == SNAPSHOT:
                point.undated = self.form.listing and document["event.time_source"] == "mtime"
            if document is None or (has_expired and document["log.offset"] < point.read_before):
                dropped += 1
                continue
            plain = write_of(document, month, output.overwrite)
            if write := self._revise(plain, document, end_of_file) if point.provisional or end_of_file else plain:
                writes.append(write)
                if "hold.cluster.id" in document:
                    output.observe(document)
        for dataset, amount in Counter([write.dataset for write in writes[before:]]).items():
            self._count_events(dataset, amount)
        self._count_dropped(dropped, end_of_file is not None)

    def _revise(self, write: Change, document: Fields, end_of_file: _EndOfFile | None) -> Change | None:
        """Make the write for a document that is provisional, or was before. Return None if it is stored as it is."""
        sent = self.checkpoint.provisional.pop(write.id, None)
        if not (sent or end_of_file):
            return write
        digest = digest_of(document)
        if end_of_file:
            end_of_file.sent[write.id] = Provisional(write.dataset, write.month, digest, self.span.end)
        if sent and sent.digest == digest and not sent.is_due:
            return None
        if sent and not sent.is_due:
            self._count_events(sent.dataset, -1)
        may_be_partial = end_of_file is not None and end_of_file.may_be_partial
        return Revision(
            "index" if sent else write.action,
            *write[1:5],
            owner="" if may_be_partial else document["log.file.fingerprint"],
            replaces=sent.digest if sent else "",
            is_whole=not may_be_partial and (end_of_file is None or write.action == "index"),
        )

    def _count_dropped(self, amount: int, provisional: bool) -> None:
        """Count dropped events. Those of an unfinished record are parsed again later, and count only once."""
        point = self.checkpoint
        fresh = max(amount - point.dropped_provisionally, 0)
        point.dropped_provisionally = amount if provisional else max(point.dropped_provisionally - amount, 0)
        point.dropped += fresh
        self.counts["dropped"] += fresh

    def _withdraw(self, ids: list[str]) -> None:
        owner = self._stream.state.get("fingerprint", "")
        for id_ in ids:
            entry = self.checkpoint.withdraw(id_)
            self.writes.append(entry.withdrawal(id_, owner))
            if not entry.is_due:
                self._count_events(entry.dataset, -1)

    def _count_events(self, dataset: str, amount: int) -> None:
        """Count events that were read. An amount below zero counts provisional events that were taken back."""
        if dataset == SNAPSHOT:
            return
        point = self.checkpoint
        point.events = max(point.events + amount, 0)
        self.counts["read" if amount > 0 else "withdrawn"] += abs(amount)
        if dataset == UNPARSED:
            point.unparsed = max(point.unparsed + amount, 0)
            self.counts["unparsed"] += max(amount, 0)
