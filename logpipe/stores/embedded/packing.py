"""Makes new documents ready to be stored: splits them into terms, and compresses them into blocks.

This is most of the cost of a write, and needs no store. So whoever reads a file can do it ahead, in any process.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson
from isal.isal_zlib import crc32

from logpipe.parsers.times import checked
from logpipe.stores.base import INDEX_OF, Write
from logpipe.stores.embedded import blocks, terms
from logpipe.stores.lookups import batched

FEWEST_FOR_A_BLOCK = 256
"""Fewer new documents of one dataset and month are stored loose, and packed later."""
_MOST_WAITING_BYTES = 16 * 2**20


class ReadyBlock(NamedTuple):
    """New documents of one dataset and month, with all that the store has to insert for them."""

    ids: list[str]
    checksum: int
    """Of the bodies."""
    times: list[int]
    terms: list[str]
    packed: blocks.PackedBlock


def _checked_columns(bodies: Iterable[bytes]) -> dict[str, blocks.Column]:
    """Raises ValueError if the store cannot take one of the documents."""
    try:
        columns = blocks.columns_of(list(map(orjson.loads, bodies)))
        times = columns[blocks.TIME].values
        checked(min(times))
        checked(max(times))
    except (ValueError, TypeError) as error:
        raise ValueError(f"the document is not a JSON object with a valid @timestamp ({error})") from error
    offsets = columns["log.offset"].values if "log.offset" in columns else ()
    if not all(offset is None or (type(offset) is int and offset.bit_length() < 64) for offset in offsets):
        raise ValueError("the document's log.offset is not a whole number of 64 bits")
    return columns


def faults(writes: Sequence[Write]) -> dict[str, str]:
    """The ids of the documents that the store cannot take, each with the reason."""
    try:
        if writes:
            _checked_columns(write.body for write in writes)
    except ValueError as error:
        half = len(writes) // 2
        return faults(writes[:half]) | faults(writes[half:]) if half else {writes[0].id: str(error)}
    return {}


def in_blocks(writes: Sequence[Write]) -> Iterable[list[Write]]:
    """Cut the writes into even shares that each fill a block, if there are enough for one."""
    if len(writes) < FEWEST_FOR_A_BLOCK:
        return ()
    return batched(writes, math.ceil(len(writes) / math.ceil(len(writes) / blocks.SLOTS)))


def ready_block(writes: Sequence[Write]) -> ReadyBlock | None:
    """None if the store cannot take one of the documents, or two have one id."""
    ids, bodies = [write.id for write in writes], [write.body for write in writes]
    try:
        columns = _checked_columns(bodies)
    except ValueError:
        return None
    if len(set(ids)) < len(ids):
        return None
    times = columns[blocks.TIME].values
    return ReadyBlock(ids, _checksum(bodies), times, terms.of_columns(columns), blocks.pack(bodies, columns))


def ready_blocks(writes: Iterable[Write]) -> list[ReadyBlock]:
    """The blocks that the store will need if it gets these writes at once, and finds that all are new."""
    new = defaultdict(list)
    for write in writes:
        if write.action == "create":
            new[INDEX_OF(write)].append(write)
    return [block for own in new.values() for share in in_blocks(own) if (block := ready_block(share))]


def _checksum(bodies: Iterable[bytes]) -> int:
    return crc32(b"\0".join(bodies))


class WaitingBlocks:
    """Blocks that were made ahead, while their writes are on the way to the store. Losing one only costs time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks: dict[str, tuple[ReadyBlock, int]] = {}
        """With their sizes, by their first ids, oldest first."""

    @property
    def is_half_full(self) -> bool:
        with self._lock:
            return self._size() > _MOST_WAITING_BYTES // 2

    def add(self, ready: Iterable[ReadyBlock]) -> None:
        with self._lock:
            for block in ready:
                self._blocks[block.ids[0]] = block, sum(map(len, block.terms)) + sum(map(len, block.packed.pages))
            while self._size() > _MOST_WAITING_BYTES:
                del self._blocks[next(iter(self._blocks))]

    def take(self, writes: Sequence[Write]) -> list[ReadyBlock]:
        """The blocks that begin with one of these writes. Older ones are dropped, since writes come in order."""
        ids = {write.id for write in writes} if self._blocks else set()
        with self._lock:
            waiting = list(self._blocks)
            end = max((at for at, id in enumerate(waiting, 1) if id in ids), default=0)
            passed = [self._blocks.pop(id)[0] for id in waiting[:end]]
        return [block for block in passed if block.ids[0] in ids]

    def _size(self) -> int:
        return sum(size for _, size in self._blocks.values())


def covering(new: dict[str, Write], ready: Iterable[ReadyBlock]) -> Iterator[ReadyBlock]:
    """Yield the blocks that hold only these very documents, and take those out of `new`."""
    for block in ready:
        if all(map(new.__contains__, block.ids)) and block.checksum == _checksum([new[id].body for id in block.ids]):
            for id in block.ids:
                del new[id]
            yield block
