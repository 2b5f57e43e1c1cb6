"""An input that is a command or a URL. Each run is one snapshot; one that fails is none."""

import io
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any

from logpipe.enrich.redaction import redact
from logpipe.errors import InputError
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Record, Sample, State
from logpipe.parsers.listing import Listing
from logpipe.parsers.registry import choose
from logpipe.parsers.stream import Stream
from logpipe.parsers.text import decode
from logpipe.parsers.times import iso
from logpipe.pipeline.documents import Origin, body_of, documents, month_for
from logpipe.pipeline.follower import Step
from logpipe.pipeline.inputs import Input
from logpipe.pipeline.parsing import records_of
from logpipe.pipeline.session import Session
from logpipe.schema import REVISED_DATASETS
from logpipe.sources.captures import Deadline, fetch, run_command
from logpipe.sources.content import Content
from logpipe.sources.discovery import describe
from logpipe.stores.base import Write

_OF_ONE_RUN = ("event.dataset", "snapshot.time", "snapshot.rows")


def note_name(source: Input) -> str:
    """Where the state keeps how the last run went."""
    return f"poll {source.host} {source.name}"


class Poller:
    """The capture runs in a thread, so that a slow command holds up no file. Parsing is done in turns."""

    def __init__(self, source: Input, session: Session, counts: Counter[str]) -> None:
        self.source = source
        self.last: dict[str, Any] = session.state.note(note_name(source)) or {"listings": []}
        """`time`, `problem`, `format` and `events` of the last run, and the listings that the last good one had."""
        self._session = session
        self._counts = counts
        self._origin = Origin(source, source.name, f"{'command' if source.config.command else 'url'}:{source.name}")
        self._due = 0.0
        self._run: Iterator[Step] | None = None
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()

    def turn(self) -> Step:
        if self._run is None:
            if time.monotonic() < self._due:
                return Step.IDLE
            self._due = time.monotonic() + self.source.config.interval
            self._run = self._one_run()
        step = next(self._run, Step.IDLE)
        if step is Step.IDLE:
            self._run = None
            self._session.state.set_note(note_name(self.source), self.last)
        return step

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(1)

    def _one_run(self) -> Iterator[Step]:
        started_ms = time.time_ns() // 10**6
        outcome: dict[str, Any] = {"time": iso(started_ms), "problem": None, "events": 0}
        context = self.source.context(self.source.name, started_ms, started_ms)
        with ExitStack() as stack:
            try:
                output = stack.enter_context(TemporaryFile(dir=self.source.data_dir))
                capture = self._start_capture(output)
                while not capture.done():
                    yield Step.WAITING
                state: State = {}
                for records in self._snapshot(output, context, *capture.result(), outcome):
                    outcome["events"] += self._spool(records, state)
                    yield Step.BUSY
            except (InputError, OSError) as error:
                outcome["problem"] = redact(describe(error) if isinstance(error, OSError) else str(error))
        self.last |= outcome

    def _start_capture(self, output: IO[bytes]) -> Future[tuple[int, bytes]]:
        config = self.source.config
        deadline = Deadline(config.timeout, self._closed.is_set)
        capture: Future[tuple[int, bytes]] = Future()

        def take() -> None:
            try:
                if config.url:
                    fetch(config.url, config.ca_file, output, deadline)
                capture.set_result(run_command(config.command, output, deadline) if config.command else (0, b""))
            except Exception as error:
                capture.set_exception(error)

        # Not an executor's thread, for which Python would wait at exit while a server hangs.
        self._thread = threading.Thread(target=take, name="capture", daemon=True)
        self._thread.start()
        return capture

    def _snapshot(
        self, output: IO[bytes], context: Context, status: int, errors: bytes, outcome: dict[str, Any]
    ) -> Iterator[list[Record]]:
        is_blank = output.seek(0, io.SEEK_END) < 100 and not Content(output).read(0, 100).strip()
        if is_blank and (markers := _says_it_is_empty(errors, context)):
            yield markers
            return
        if status or (is_blank and errors.strip()):
            said = " ".join(decode(errors).split())[:300]
            ending = f"ended by signal {-status}" if status < 0 else f"exit status {status}"
            raise InputError(f"{ending}: {said}" if said else ending)
        if is_blank:
            yield self._emptied(context)
            return
        listings, understood, complaint = [], False, None
        for form, records in records_of(Content(output, self.source.config.max_expansion), self._origin, context):
            outcome["format"] = form.label
            markers = [record for record in records if record.key == SNAPSHOT]
            listings += [{k: v for k, v in each.events[0].items() if k not in _OF_ONE_RUN} for each in markers]
            for event in (event for record in records for event in record.events):
                understood |= event["event.dataset"] != UNPARSED
                complaint = complaint or event.get("error.message")
            yield records
        if complaint and not understood:  # `squeue --json` exits 0 when the controller is down
            raise InputError(complaint)
        outcome["listings"] = listings

    def _emptied(self, context: Context) -> list[Record]:
        """`condor_q -json` prints nothing for an empty queue, so the last run has to say whose queue it is."""
        if self.source.config.url or any(
            each["snapshot.dataset"] in REVISED_DATASETS for each in self.last["listings"]
        ):
            raise InputError("the reply is empty")
        dataset = self.source.config.format
        markers = []
        for offset, about in enumerate(self.last["listings"] or ([{"snapshot.dataset": dataset}] if dataset else [])):
            listing = Listing(about["snapshot.dataset"], context, {})
            listing.open(offset, about=about)
            markers += listing.close()
        return markers

    def _spool(self, records: list[Record], state: State) -> int:
        session = self._session
        counts: Counter[str] = Counter()
        for document in documents(records, self._origin, state, session.enricher):
            if document is None:
                counts["dropped"] += 1
                continue
            session.batch.writes.append(_write(document))
            counts["read"] += document["event.dataset"] != SNAPSHOT
            counts["unparsed"] += document["event.dataset"] == UNPARSED
            session.observe(document)
        self._counts.update(counts)
        session.batch.counts.update(counts)
        return counts["read"]


def _write(document: Fields) -> Write:
    dataset = document["event.dataset"]
    month = month_for(dataset, document["@timestamp"])
    return Write("create" if month else "index", dataset, month, document["event.id"], body_of(document))


def _says_it_is_empty(errors: bytes, context: Context) -> list[Record]:
    """`bjobs` says on standard error that there are no jobs, and some releases then exit with a failure."""
    form = choose(Sample(context.name, errors, errors)) if errors.strip() else None
    records = Stream(form, context).feed(errors, final=True) if form else []
    return records if all(record.key == SNAPSHOT for record in records) else []
