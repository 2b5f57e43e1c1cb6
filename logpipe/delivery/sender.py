"""Carries the spool to the store in a thread of its own, and retries until it is there."""

import logging
import math
import random
import threading
import time
from collections import Counter
from concurrent.futures import Future, wait
from typing import NamedTuple

from logpipe.delivery.bulk import pause_after
from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.receipts import Receipts
from logpipe.delivery.spool import BulkRequest, Change, DamagedBatchError, Result, Spool, Writer
from logpipe.delivery.state import State
from logpipe.errors import DataDirError, LogpipeError, StoreBlockedError, StoreUnavailableError
from logpipe.schema import EVENT_DATASETS, REVISED_DATASETS
from logpipe.stores.base import INDEX_OF, Store, Verdict
from logpipe.stores.concurrency import begin

log = logging.getLogger(__name__)

_REPEAT_WARNING_SECONDS = 300
_COUNTED = frozenset((*EVENT_DATASETS, *REVISED_DATASETS))
_COUNTER_OF = {Verdict.STORED: "stored", Verdict.DUPLICATE: "duplicate", Verdict.REJECTED: "rejected"}
_INDICES_AT_ONCE = 8
"""A server takes a while to create an index, so a request for years of backlog would time out and show no progress."""
_TRIES_IN_PLACE = 4
"""Documents that the store puts off this often are left behind: their index may be down while others work."""


class _SentRequest(NamedTuple):
    """A bulk request that is on its way to the store, with its future results."""

    request: BulkRequest
    behind: list[Change]
    """The writes that were not sent, because their index is blocked or waits for its turn."""
    has_every_open_index: bool
    results: Future[list[Result]]


class Sender:
    """Delivers the spool in order, and takes out of it what the store has answered.

    One blocked index does not hold up the others: its writes stay behind, in order, until the next pass over the spool.
    """

    def __init__(self, state: State, store: Store, write: Writer, receipts: Receipts) -> None:
        self._state = state
        self._store = store
        self._write = write
        self._receipts = receipts
        self._spool = Spool(state)
        self._dead_letters = DeadLetters(state)
        self.status = DeliveryStatus(state, store.name)
        self._prepared = False
        self._fatal: Exception | None = None
        self._failures = 0
        self._position = 0
        self._blocked: set[tuple[str, str]] = set()
        self._passes = 0
        self._next_pass: float | None = None
        self._progress_at = time.monotonic()
        self._work = threading.Event()
        self._progress = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)
        self.store_lock = threading.Lock()
        """Held by whoever uses the store."""

    @property
    def problem(self) -> str | None:
        return self.status.problem

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def check(self) -> None:
        """Raise what ended the thread, if anything did."""
        if self._fatal:
            raise self._fatal

    def drain(self, timeout: float, down_to_bytes: int = 0, at_most: float = math.inf) -> bool:
        """Wait for the spool to shrink to that size. Give up after `timeout` seconds with no progress."""
        since = time.monotonic()
        while not self._prepared or self._spool.backlog().bytes > down_to_bytes:
            self.check()
            now = time.monotonic()
            if now - max(since, self._progress_at) > timeout or now - since > at_most:
                return False
            self._progress.wait(0.1)
            self._progress.clear()
        return True

    def verify(self, timeout: float, despite_problems: bool = True) -> bool:
        """Wait until the store has been asked for what was last delivered to it. Return whether it has."""
        until = time.monotonic() + timeout
        while self._receipts.has_unchecked:
            self.check()
            if time.monotonic() > until or (self.problem and not despite_problems):
                return False
            self._receipts.hurry()
            self.wake()
            self._progress.wait(0.1)
            self._progress.clear()
        return True

    def stop(self) -> bool:
        """Return False if a request still hangs. Its writes are in the spool, so it can be left behind."""
        self._stopping.set()
        self._work.set()
        self._thread.join(2)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._work.clear()
                if not self._deliver_next():
                    self._work.wait(0.5)
            except (StoreUnavailableError, DataDirError) as error:
                if not self._prepared and isinstance(error, DataDirError):
                    self._fatal = error
                    return
                self._prepared = False  # the server may come back without its templates
                self._back_off(str(error), isinstance(error, StoreBlockedError | DataDirError))
            except Exception as error:
                self._fatal = error
                return

    def _deliver_next(self) -> bool:
        if not self._prepared:
            with self.store_lock:
                for warning in self._store.prepare():
                    self.status.warn(warning)
            self._prepared = True
            self._progress.set()
        if self._receipts.is_due:
            with self.store_lock:
                self._receipts.check()
            self._progress.set()
        if self._next_pass is not None and time.monotonic() >= self._next_pass:
            self._position, self._blocked, self._next_pass = 0, set(), None
        request = self._next_after(self._position)
        if request:
            with self.store_lock:
                self._deliver(request)
        elif not self._blocked:
            self._failures = self._passes = 0
            self.status.recover()
        elif self._next_pass is None:
            # Only now, at the end: a pass that began anew on a timer might never get through a long spool.
            self._passes += 1
            self._next_pass = time.monotonic() + pause_after(self._passes, True, random.random())
        return request is not None

    def _next_after(self, position: int) -> BulkRequest | None:
        while True:
            try:
                return self._spool.next_after(position)
            except DamagedBatchError as damaged:
                self._receipts.renew("a batch in the spool is damaged")
                with self._state.transaction():
                    self._spool.settle(damaged.position, damaged.position)

    def _deliver(self, request: BulkRequest) -> None:
        """While all goes well, the next request is sent before this one is answered, so the store never waits."""
        sent: _SentRequest | None = self._send(request)
        while sent:
            ahead = None
            try:
                ahead = self._send_ahead_of(sent)
                self._go_on_after(sent, self._settle(sent))
            except Exception:
                wait([each.results for each in (sent, ahead) if each])  # or a later write could overtake them
                raise
            if ahead and self._position != sent.request.last:
                self._settle(ahead)
                return
            sent = ahead

    def _send(self, request: BulkRequest) -> _SentRequest:
        writes = request.writes
        indices = dict.fromkeys(map(INDEX_OF, writes))
        open_indices = [index for index in indices if index not in self._blocked]
        now = set(open_indices[:_INDICES_AT_ONCE])
        behind = [write for write in writes if INDEX_OF(write) not in now] if len(now) < len(indices) else []
        due = [write for write in writes if INDEX_OF(write) in now] if behind else writes
        self._receipts.forget(due)
        return _SentRequest(request, behind, len(now) == len(open_indices), begin(self._write, due))

    def _send_ahead_of(self, sent: _SentRequest) -> _SentRequest | None:
        """Send the next request early, unless it names one of the same documents: either may arrive first."""
        is_smooth = not (sent.behind or self._blocked or self.problem or self._stopping.is_set())
        if not (is_smooth and self._store.overlaps_writes) or self._receipts.is_due:
            return None
        request = self._next_after(sent.request.last)
        return self._send(request) if request and request.ids.isdisjoint(sent.request.ids) else None

    def _go_on_after(self, sent: _SentRequest, again: list[Result]) -> None:
        """Decide what comes next, given the writes that the store has put off."""
        problem, retry_here = "", False
        for write, (verdict, reason) in again:
            if verdict is Verdict.RETRY and self._failures < _TRIES_IN_PLACE:
                retry_here = True
            else:
                self._blocked.add((write.dataset, write.month))
            problem = problem or (f"{self._store.name} is overloaded: {reason}" if verdict is Verdict.RETRY else reason)
        if retry_here:
            self._back_off(problem, needs_operator=False)
            return
        if problem:
            self._report(problem)
        if sent.has_every_open_index:
            self._position = sent.request.last
        if not self._blocked:
            self.status.recover()

    def _settle(self, sent: _SentRequest) -> list[Result]:
        """Wait for the answer, take what is done with out of the spool, and return the rest of what was sent."""
        results = sent.results.result()
        again = [(write, outcome) for write, outcome in results if outcome.verdict not in _COUNTER_OF]
        if len(again) < len(results):
            self._record(sent.request, results, left=sent.behind + [write for write, _ in again])
        return again

    def _record(self, request: BulkRequest, results: list[Result], left: list[Change]) -> None:
        settled = {
            counter: [write for write, outcome in results if outcome.verdict is verdict]
            for verdict, counter in _COUNTER_OF.items()
        }
        counts = Counter({counter: _events_in(writes) for counter, writes in settled.items()})
        with self._state.transaction():
            self._spool.settle(request.first, request.last, left)
            self._receipts.keep(results)
            self._state.count(counts)
            self._dead_letters.record(results)
        for dataset in {write.dataset for write in settled["rejected"]}:
            self.status.warn(f"the store rejected documents of {dataset}; see `logpipe dead-letters`")
        self._failures = 0
        self._progress_at = time.monotonic()
        self._progress.set()

    def _back_off(self, problem: str, needs_operator: bool) -> None:
        self._failures += 1
        self._report(problem)
        self._progress.set()
        self._stopping.wait(pause_after(self._failures, needs_operator, random.random()))

    def _report(self, problem: str) -> None:
        if not self._stopping.is_set():
            self.status.report(problem)


def _events_in(writes: list[Change]) -> int:
    return sum([write.action != "delete" and write.dataset in _COUNTED for write in writes])


class DeliveryStatus:
    """Tells the operator why delivery is stuck, in the log and in `status`, without repeating it at every try."""

    def __init__(self, state: State, store_name: str) -> None:
        self.problem: str | None = None
        """Why delivery is stuck now."""
        self._state = state
        self._store_name = store_name
        self._last_error = state.note("last_error")
        self._warned: dict[str, float] = {}

    def report(self, problem: str) -> None:
        is_new, self.problem = problem != self.problem, problem
        self.warn(f"{problem} (events wait in the spool; retrying)")
        if is_new:
            self._note_error({"time_ms": time.time_ns() // 10**6, "message": problem, "resolved": False})

    def recover(self) -> None:
        if self._last_error and not self._last_error["resolved"]:  # it may be an earlier run's
            self._note_error(self._last_error | {"resolved": True})
        if self.problem is not None:
            log.info("delivery to %s works again", self._store_name)
            self._warned.clear()
            self.problem = None

    def _note_error(self, note: dict[str, object]) -> None:
        self._last_error = note
        try:
            self._state.set_note("last_error", note)
        except LogpipeError as error:
            self.warn(str(error))

    def warn(self, message: str) -> None:
        now = time.monotonic()
        self._warned = {text: then for text, then in self._warned.items() if now - then < _REPEAT_WARNING_SECONDS}
        if message not in self._warned:
            self._warned[message] = now
            log.warning("%s", message)
