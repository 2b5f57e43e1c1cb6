"""Writes to a store from a command, with no spool: what fails is done by the next run."""

import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import orjson

from logpipe.delivery.sender import pause_after
from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.parsers.base import Fields
from logpipe.stores.base import Outcome, Store, Verdict, Write, month_of
from logpipe.stores.query import Query
from logpipe.stores.window import ALWAYS, Window

_BATCH_WRITES = 2000
_BATCH_BYTES = 4 * 2**20
_TRIES = 7
"""With no progress. The pauses between them add up to some five seconds."""


@dataclass
class Changes:
    dataset: str
    written: int = 0
    unchanged: int = 0
    deleted: int = 0


def reconcile(
    store: Store,
    dataset: str,
    rows: Iterable[Fields],
    window: Window = ALWAYS,
    *,
    monthly: bool,
    keep_others: bool = False,
) -> Changes:
    """Make the stored rows of `dataset` within `window` equal to `rows`, and return once they can be found.

    Each row has its natural key as `event.id`, and an `@timestamp` within the window. `rows` is read once, as a stream.
    Stale rows go last, so a run that is cut short leaves too many rows and never too few. `keep_others` deletes
    nothing, for a dataset to which others add meanwhile.
    """
    changes = Changes(dataset)

    def key(row: Fields) -> tuple[str, str]:
        return month_of(row["@timestamp"]) if monthly else "", row["event.id"]

    stored = {key(row): hash(_body(row)) for row in store.search(Query((dataset,), window.on()))}

    def overwrites() -> Iterator[Write]:
        for row in rows:
            body = _body(row | {"event.dataset": dataset})
            if stored.pop(key(row), None) == hash(body):
                changes.unchanged += 1
            else:
                yield Write("index", dataset, *key(row), body)

    changes.written = write_all(store, overwrites())
    if not keep_others:
        changes.deleted = write_all(store, (Write("delete", dataset, *stale, b"") for stale in stored))
    return changes


def write_all(store: Store, writes: Iterable[Write]) -> int:
    """Apply the writes in bounded batches, make them searchable, and count them.

    A rejected document does not keep the others out: it is reported at the end.
    """
    count = 0
    rejections: list[str] = []
    for batch in _batches(writes):
        count += len(batch)
        rejections += _send(store, batch)
    store.refresh()
    if rejections:
        raise StoreError(f"{store.name} rejected {len(rejections):,} of {count:,} rows, first {rejections[0]}")
    return count


def _body(row: Fields) -> bytes:
    return orjson.dumps(row, option=orjson.OPT_SORT_KEYS)


def _batches(writes: Iterable[Write]) -> Iterator[list[Write]]:
    batch: list[Write] = []
    size = 0
    for write in writes:
        batch.append(write)
        size += len(write.body)
        if len(batch) == _BATCH_WRITES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _send(store: Store, batch: list[Write]) -> list[str]:
    """Send until none is left to retry, and say why any were rejected."""
    rejections = []
    failures = 0
    while True:
        again, problem = [], ""
        for write, (verdict, reason) in zip(batch, _outcomes(store, batch), strict=True):
            if verdict is Verdict.BLOCKED:
                raise StoreBlockedError(reason)
            if verdict is Verdict.REJECTED:
                rejections.append(f"{write.id} of {write.dataset}: {reason}")
            elif verdict is Verdict.RETRY:
                again.append(write)
                problem = reason
        if not again:
            return rejections
        failures = failures + 1 if len(again) == len(batch) else 1
        if failures == _TRIES:
            raise StoreUnavailableError(f"{store.name} takes no writes: {problem}")
        time.sleep(pause_after(failures, needs_operator=False, chance=random.random()))
        batch = again


def _outcomes(store: Store, batch: list[Write]) -> list[Outcome]:
    try:
        return store.write(batch)
    except StoreBlockedError:
        raise
    except StoreUnavailableError as error:
        return [Outcome(Verdict.RETRY, str(error))] * len(batch)
