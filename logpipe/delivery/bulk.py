"""What every writer to a store shares: cutting writes into batches, and pausing before a retry.

An agent's writes go through the spool and the sender. A command has no spool, and calls `write_all`.
"""

import random
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError
from logpipe.stores.base import Outcome, Store, Verdict, Write

if TYPE_CHECKING:
    from logpipe.delivery.spool import Change

_Write = TypeVar("_Write", bound="Change")

_BATCH_WRITES = 2000
_BATCH_BYTES = 4 * 2**20
_TRIES = 7
"""A command gives up after this many tries with no progress. The pauses between them add up to some five seconds."""


def pause_after(failures: int, needs_operator: bool, chance: float) -> float:
    """Seconds until the next try. `chance`, from 0 to 1, keeps agents from all coming back at once."""
    first, longest = (1.0, 30.0) if needs_operator else (0.1, 10.0)
    return min(longest, first * 2.0 ** min(failures - 1, 20)) * (1 + chance) / 2


def write_all(store: Store, writes: Iterable[Write]) -> int:
    """Apply the writes in bounded batches, make them searchable, and count them.

    A rejected document does not keep the others out: it is reported at the end.
    """
    count = 0
    rejections: list[str] = []
    for batch in in_batches(writes, _BATCH_WRITES):
        count += len(batch)
        rejections += _send(store, batch)
    store.refresh()
    if rejections:
        raise StoreError(f"{store.name} rejected {len(rejections):,} of {count:,} rows, first {rejections[0]}")
    return count


def in_batches(writes: Iterable[_Write], most_writes: int) -> Iterator[list[_Write]]:
    """Cut the writes into batches of at most `most_writes`, or fewer where their bodies are large."""
    batch: list[_Write] = []
    size = 0
    for write in writes:
        batch.append(write)
        size += len(write.body)
        if len(batch) == most_writes or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _send(store: Store, batch: list[Write]) -> list[str]:
    """Send until no write is left to retry, and return the reasons for those that were rejected."""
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
