"""Runs the inputs that are a command or a URL. Each run that succeeds gives one snapshot."""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

from logpipe.config.tables import InputConfig
from logpipe.enrich.redaction import redact
from logpipe.errors import InputError, LogpipeError
from logpipe.parsers.base import SNAPSHOT, UNPARSED, Context, Fields, Record, Sample, State
from logpipe.parsers.listing import FAILED, TOTALS, Listing
from logpipe.parsers.registry import choose
from logpipe.parsers.stream import Stream
from logpipe.parsers.text import decode
from logpipe.parsers.times import iso
from logpipe.pipeline.parsing import records_of
from logpipe.pipeline.session import Session
from logpipe.schema import REVISED_DATASETS
from logpipe.sources.captures import CaptureLimits, run_command
from logpipe.sources.content import FileContent
from logpipe.sources.discovery import describe
from logpipe.stores.concurrency import begin
from logpipe.tail.documents import Origin, documents, month_for, write_of
from logpipe.tail.follower import Readiness
from logpipe.tail.inputs import Input

log = logging.getLogger(__name__)

_OF_ONE_RUN = ("event.dataset", "snapshot.time", "snapshot.rows")
_FAILURES_THAT_LAST = 3
_FIRST_RETRY_SECONDS = 5.0
_GRACE_SECONDS = 5.0
"""How long after its timeout a capture is waited for. It can be stuck in the kernel, as on a share that has gone."""
_PROBLEM_CHARACTERS = 400


def note_name(source: Input) -> str:
    """The name of the state's note that says how the input's last run went."""
    return f"poll {source.host} {source.name}"


def lasting_problem(last: Mapping[str, Any] | None) -> str | None:
    """Given the note of the last run, describe the failure if the input has failed too often in a row."""
    if last and last.get("failures", 0) >= _FAILURES_THAT_LAST:
        return f"the last {last['failures']:,} runs failed: {last['problem']}"
    return None


def trial(source: Input) -> dict[str, Any]:
    """Run the input once, store nothing, and return the outcome."""
    run = _Run(source, [], Path(gettempdir()))
    try:
        for records in run.records():
            if records is None:
                time.sleep(0.05)
    except Exception as error:
        run.fail(error)
    finally:
        run.close()
    return run.outcome


class Poller:
    """Runs one input at its interval, and adds its events to the batch. A run that fails affects nothing else."""

    def __init__(self, source: Input, session: Session, counts: Counter[str]) -> None:
        self.source = source
        self.last: dict[str, Any] = session.state.note(note_name(source)) or {"listings": []}
        """`time`, `problem`, `format` and `events` of the last run, the number of `failures` in a row, and the
        `listings` that the last good one had."""
        self._session = session
        self._counts = counts
        self._due = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._turns: Iterator[Readiness] | None = None
        self._run: _Run | None = None

    def turn(self) -> Readiness:
        if self._turns is None:
            if time.monotonic() < self._due:
                return Readiness.IDLE
            self._due = time.monotonic() + self.source.config.interval
            self._turns = self._one_run()
        readiness = next(self._turns, Readiness.IDLE)
        if readiness is Readiness.IDLE:
            self._turns = None
            self._session.state.set_note(note_name(self.source), self.last)
        return readiness

    def close(self) -> None:
        if self._run:
            self._run.close()

    def _one_run(self) -> Iterator[Readiness]:
        run = _Run(self.source, self.last["listings"], self.source.data_dir or Path(gettempdir()))
        state: State = {}
        try:
            if self._run and self._run.is_capturing:
                raise InputError("an earlier run hangs and cannot be ended; look for a share that does not answer")
            self._run = run
            for records in run.records():
                run.outcome["events"] += self._spool(records, run.origin, state) if records else 0
                yield Readiness.WAITING if records is None else Readiness.BUSY
        except Exception as error:
            run.fail(error)
        self._conclude(run.outcome)

    def _conclude(self, outcome: dict[str, Any]) -> None:
        """Note the outcome. A failed run is soon tried again, to tell a passing failure from a lasting one."""
        if outcome.get("warning") and not (self.last.get("warning") or outcome["problem"]):
            log.warning("%s: %s", self.source.name, outcome["warning"])
        self.last |= (
            {"warning": ""} | outcome | {"failures": self.last.get("failures", 0) + 1 if outcome["problem"] else 0}
        )
        if outcome["problem"]:
            self._due = min(self._due, time.monotonic() + self._retry_seconds)
        self._retry_seconds = 2 * self._retry_seconds if outcome["problem"] else _FIRST_RETRY_SECONDS

    def _spool(self, records: list[Record], origin: Origin, state: State) -> int:
        session = self._session
        counts: Counter[str] = Counter()
        for document in documents(records, origin, state, session.enricher):
            if document is None:
                counts["dropped"] += 1
                continue
            dataset = document["event.dataset"]
            session.batch.writes.append(write_of(document, month_for(dataset, document["@timestamp"])))
            counts["read"] += dataset != SNAPSHOT
            counts["unparsed"] += dataset == UNPARSED
            session.observe(document)
        self._counts.update(counts)
        session.batch.counts.update(counts)
        return counts["read"]


class _Run:
    """One run of a command or URL. A thread captures the output, so that a slow command holds up no file."""

    def __init__(self, source: Input, earlier_listings: list[Fields], folder: Path) -> None:
        started_ms = time.time_ns() // 10**6
        self.source = source
        self.origin = Origin(source, source.name, f"{'command' if source.config.command else 'url'}:{source.name}")
        self.outcome: dict[str, Any] = {"time": iso(started_ms), "problem": None, "events": 0}
        self._context = source.context(source.name, started_ms, started_ms)
        self._earlier_listings = earlier_listings
        self._folder = folder
        self._capture: Future[tuple[FileContent, int, bytes]] | None = None
        self._closed = threading.Event()

    @property
    def is_capturing(self) -> bool:
        return bool(self._capture and not self._capture.done())

    def records(self) -> Iterator[list[Record] | None]:
        """Yield the records a chunk at a time, and None while the output is yet to come."""
        limits = CaptureLimits(self.source.config.timeout, self._folder, self._closed.is_set)
        with TemporaryFile(dir=self._folder) as output:
            self._capture = begin(partial(self._take_output, output), limits)
            while self.is_capturing:
                limits.check_time(_GRACE_SECONDS)
                yield None
            yield from self._snapshot(*self._capture.result())

    def fail(self, error: Exception) -> None:
        if isinstance(error, OSError):
            text = describe(error)
        else:
            text = str(error) if isinstance(error, LogpipeError) else f"{type(error).__name__}: {error}"
        text = redact(text.encode(errors="backslashreplace").decode())
        shown = text[:_PROBLEM_CHARACTERS] + ("..." if len(text) > _PROBLEM_CHARACTERS else "")
        self.outcome["problem"] = " ".join("".join(each if each.isprintable() else " " for each in shown).split())

    def close(self) -> None:
        self._closed.set()
        if self._capture:
            wait([self._capture], timeout=1)

    def _take_output(self, output: IO[bytes], limits: CaptureLimits) -> tuple[FileContent, int, bytes]:
        """This runs in the thread, since unpacking an archive takes time too."""
        config = self.source.config
        ending = _fetch(config, output, limits) if config.url else run_command(config.command, output, limits)
        return FileContent(output, config.max_expansion), *ending

    def _snapshot(self, content: FileContent, status: int, errors: bytes) -> Iterator[list[Record]]:
        context, outcome = self._context, self.outcome
        is_blank = content.size() < 100 and not content.read(0, 100).strip()
        if is_blank and (markers := _says_it_is_empty(errors, context)):
            yield markers
            return
        if status or (is_blank and errors.strip()):
            said = decode(errors).strip()
            ending = f"ended by signal {-status}" if status < 0 else f"exit status {status}"
            raise InputError(f"{ending}: {said}" if said else ending)
        if is_blank:
            yield self._emptied(context)
            return
        listings, understood, complaint = [], False, None
        for stream, records in records_of(content, self.origin, context):
            outcome["format"], outcome["warning"] = stream.form.label, stream.warning()
            markers = [record for record in records if _is_snapshot(record)]
            listings += [{k: v for k, v in each.events[0].items() if k not in _OF_ONE_RUN} for each in markers]
            for event in (event for record in records for event in record.events):
                understood |= event["event.dataset"] != UNPARSED and not _shows_no_queue(event)
                complaint = complaint or event.get("error.message")
            yield records
        if complaint and not understood:  # `squeue --json` exits 0 when the controller is down
            raise InputError(complaint)
        outcome["listings"] = listings

    def _emptied(self, context: Context) -> list[Record]:
        """`condor_q -json` prints nothing for an empty queue, so the last run has to say whose queue it is."""
        was_a_registry = any(each["snapshot.dataset"] in REVISED_DATASETS for each in self._earlier_listings)
        if self.source.config.url or was_a_registry:
            raise InputError("the reply is empty")
        dataset = self.source.config.format
        markers = []
        for offset, about in enumerate(self._earlier_listings or ([{"snapshot.dataset": dataset}] if dataset else [])):
            listing = Listing(about["snapshot.dataset"], context, {})
            listing.open(offset, about=about)
            markers += listing.close()
        return markers


def _fetch(config: InputConfig, output: IO[bytes], limits: CaptureLimits) -> tuple[int, bytes]:
    request = {
        "address": config.url,
        "ca_file": config.ca_file and str(config.ca_file),
        "allowed": config.allow_credentials_over_http,
        "timeout": config.timeout,
    }
    # It imports from where this process does, and never from a folder of logs that it is started in.
    variables = {"LOGPIPE_DOWNLOAD": json.dumps(request), "PYTHONPATH": os.pathsep.join(sys.path)}
    status, errors = run_command((sys.executable, "-P", "-m", "logpipe.pipeline.download"), output, limits, variables)
    if status > 0:
        raise InputError(decode(errors) or f"exit status {status}")
    return status, b""


def _says_it_is_empty(errors: bytes, context: Context) -> list[Record]:
    """`bjobs` says on standard error that there are no jobs, and some releases then exit with a failure."""
    form = choose(Sample(context.name, errors, errors)) if errors.strip() else None
    records = Stream(form, context).feed(errors, final=True) if form else []
    return records if all(map(_is_snapshot, records)) else []


def _is_snapshot(record: Record) -> bool:
    return record.key == SNAPSHOT and not _shows_no_queue(record.events[0])


def _shows_no_queue(event: Fields) -> bool:
    return bool(event.get("snapshot.dataset", "").endswith((FAILED, TOTALS)))
