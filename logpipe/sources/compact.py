"""Collections for a folder of a million files, where Python's own would take a hundred bytes for each."""

import heapq
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

_BUCKETS = 2**12
_SORTED_AT_ONCE = 20_000
_PACKED_TOGETHER = 200


class Seen:
    """A set that keeps only a 64-bit hash of each member. Hashes differ between processes, so it is never stored."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def __contains__(self, member: Hashable) -> bool:
        number = hash(member)
        return number.to_bytes(8, signed=True) in self._buckets.get(number % _BUCKETS, b"")

    def add(self, member: Hashable) -> bool:
        """Return whether it is new."""
        number = hash(member)
        bucket, entry = self._buckets[number % _BUCKETS], number.to_bytes(8, signed=True)
        if entry in bucket:
            return False
        bucket += entry
        return True


def in_order(names: Iterable[str]) -> Iterator[str]:
    """Like `sorted`, but the names are kept compressed until they are asked for. All are taken in at once."""
    rest = iter(names)
    runs: list[list[bytes]] = []
    while len(run := sorted(islice(rest, _SORTED_AT_ONCE))) == _SORTED_AT_ONCE or (runs and run):
        runs.append([_pack(run[at : at + _PACKED_TOGETHER]) for at in range(0, len(run), _PACKED_TOGETHER)])
    return heapq.merge(*map(_unpack, runs)) if runs else iter(run)


def _pack(names: list[str]) -> bytes:
    return zlib.compress("\0".join(names).encode(errors="surrogatepass"), level=1)


def _unpack(blocks: list[bytes]) -> Iterator[str]:
    for block in blocks:
        yield from zlib.decompress(block).decode(errors="surrogatepass").split("\0")
