"""Carries the spool to the store in a thread of its own, and retries until it is there."""

import logging
import math
import random
import threading
import time
from collections import Counter

from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.spool import Parcel, Spool
from logpipe.delivery.state import State
from logpipe.errors import DataDirError, LogpipeError, StoreBlockedError, StoreUnavailableError
from logpipe.schema import EVENT_DATASETS, REVISED_DATASETS
from logpipe.stores.base import INDEX_OF, Outcome, Store, Verdict, Write

log = logging.getLogger(__name__)

_COUNTED = frozenset((*EVENT_DATASETS, *REVISED_DATASETS))
_COUNTER_OF = {Verdict.STORED: "stored", Verdict.DUPLICATE: "duplicate", Verdict.REJECTED: "rejected"}
_REPEAT_WARNING_SECONDS = 300
_INDICES_AT_ONCE = 8
"""A server takes a while to create an index, so a request for years of backlog would time out and show no progress."""
_TRIES_IN_PLACE = 4
"""Documents that the store puts off this often are left behind: their index may be down while others work."""


def pause_after(failures: int, needs_operator: bool, chance: float) -> float:
    """Seconds until the next try. `chance`, from 0 to 1, keeps agents from all coming back at once."""
    first, longest = (1.0, 30.0) if needs_operator else (0.1, 10.0)
    return min(longest, first * 2.0 ** min(failures - 1, 20)) * (1 + chance) / 2


def merge(writes: list[Write]) -> list[Write]:
    """One write for each document, with the effect of all of them in order."""
    if len({write.id for write in writes}) == len(writes):
        return writes
    merged: dict[tuple[str, ...], Write] = {}
    for write in writes:
        key = write[1:4]
        earlier = merged.get(key)
        if earlier is None or write.action != "create":
            merged[key] = write
        elif earlier.action == "delete":
            merged[key] = write._replace(action="index")
    return list(merged.values())


class Courier:
    """One blocked index does not hold up the others: its writes stay behind, in order, until the next pass."""

    def __init__(self, state: State, store: Store) -> None:
        self.problem: str | None = None
        """Why delivery is stuck now."""
        self._state = state
        self._store = store
        self._spool = Spool(state)
        self._dead_letters = DeadLetters(state)
        self._prepared = False
        self._fatal: Exception | None = None
        self._failures = 0
        self._position = 0
        self._blocked: set[tuple[str, str]] = set()
        self._passes = 0
        self._next_pass: float | None = None
        self._last_error = state.note("last_error")
        self._warned: dict[str, float] = {}
        self._progress_at = time.monotonic()
        self._work = threading.Event()
        self._progress = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)
        self.store_lock = threading.Lock()
        """Held by whoever uses the store."""

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def check(self) -> None:
        """Raise what ended the thread, if anything did."""
        if self._fatal:
            raise self._fatal

    def drain(self, patience: float, down_to_bytes: int = 0, at_most: float = math.inf) -> bool:
        """Wait for the spool to shrink to that size. Give up after `patience` seconds with no progress."""
        since = time.monotonic()
        while not self._prepared or self._spool.backlog().bytes > down_to_bytes:
            self.check()
            now = time.monotonic()
            if now - max(since, self._progress_at) > patience or now - since > at_most:
                return False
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
                    self._warn(warning)
            self._prepared = True
            self._progress.set()
        if self._next_pass is not None and time.monotonic() >= self._next_pass:
            self._position, self._blocked, self._next_pass = 0, set(), None
        parcel = self._spool.next_after(self._position)
        if parcel:
            self._deliver(parcel)
        elif not self._blocked:
            self._failures = self._passes = 0
            self._recover()
        elif self._next_pass is None:
            # Only now, at the end: a pass that began anew on a timer might never get through a long spool.
            self._passes += 1
            self._next_pass = time.monotonic() + pause_after(self._passes, True, random.random())
        return parcel is not None

    def _deliver(self, parcel: Parcel) -> None:
        writes = merge(parcel.writes)
        indices = dict.fromkeys(map(INDEX_OF, writes))
        open_indices = [index for index in indices if index not in self._blocked]
        now = set(open_indices[:_INDICES_AT_ONCE])
        behind = [write for write in writes if INDEX_OF(write) not in now] if len(now) < len(indices) else []
        sent = [write for write in writes if INDEX_OF(write) in now] if behind else writes
        with self.store_lock:
            outcomes = self._store.write(sent) if sent else []
        results = list(zip(sent, outcomes, strict=True))
        again = [(write, outcome) for write, outcome in results if outcome.verdict not in _COUNTER_OF]
        if len(again) < len(sent):
            self._settle(parcel, results, left=behind + [write for write, _ in again])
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
        if len(open_indices) <= _INDICES_AT_ONCE:
            self._position = parcel.last
        if not self._blocked:
            self._recover()

    def _settle(self, parcel: Parcel, results: list[tuple[Write, Outcome]], left: list[Write]) -> None:
        settled = {
            counter: [write for write, outcome in results if outcome.verdict is verdict]
            for verdict, counter in _COUNTER_OF.items()
        }
        counts = Counter({counter: _events_in(writes) for counter, writes in settled.items()})
        # What was merged away counts as a duplicate, so that every event read is accounted for.
        counts["duplicate"] += _events_in(parcel.writes) - _events_in(left) - counts.total()
        with self._state.transaction():
            self._spool.settle(parcel, left)
            self._state.count(counts)
            self._dead_letters.record(results)
        for dataset in {write.dataset for write in settled["rejected"]}:
            self._warn(f"the store rejected documents of {dataset}; see `logpipe dead-letters`")
        self._failures = 0
        self._progress_at = time.monotonic()
        self._progress.set()

    def _back_off(self, problem: str, needs_operator: bool) -> None:
        self._failures += 1
        self._report(problem)
        self._stopping.wait(pause_after(self._failures, needs_operator, random.random()))

    def _report(self, problem: str) -> None:
        if self._stopping.is_set():
            return
        changed, self.problem = problem != self.problem, problem
        self._warn(f"{problem} (events wait in the spool; retrying)")
        if changed:
            self._note_error({"time_ms": time.time_ns() // 10**6, "message": problem, "resolved": False})

    def _recover(self) -> None:
        if self._last_error and not self._last_error["resolved"]:  # it may be an earlier run's
            self._note_error(self._last_error | {"resolved": True})
        if self.problem:
            log.info("delivery to %s works again", self._store.name)
            self.problem = None
            self._warned.clear()

    def _note_error(self, note: dict[str, object]) -> None:
        self._last_error = note
        try:
            self._state.set_note("last_error", note)
        except LogpipeError as error:
            self._warn(str(error))

    def _warn(self, message: str) -> None:
        now = time.monotonic()
        self._warned = {text: then for text, then in self._warned.items() if now - then < _REPEAT_WARNING_SECONDS}
        if message not in self._warned:
            self._warned[message] = now
            log.warning("%s", message)


def _events_in(writes: list[Write]) -> int:
    return sum([write.action != "delete" and write.dataset in _COUNTED for write in writes])
