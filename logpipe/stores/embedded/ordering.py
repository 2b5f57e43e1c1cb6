"""Puts the matches of several partitions into the order of a search, and reads no further back than it has to."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from heapq import heapify, heappop, heappush, nlargest
from itertools import chain, count, groupby
from operator import itemgetter

import orjson

from logpipe.parsers.base import Fields
from logpipe.stores.base import order_of
from logpipe.stores.embedded.partition import SERIAL_BITS
from logpipe.stores.embedded.reading import Hits, Loader, PartitionReader

_FIRST_PAGE = 125
_PAGE = 2000
_SORTED_IN_MEMORY_BYTES = 4 * 2**20


class _WaitingKeys:
    """The keys of matches that have been found, until it is certain that none to come is newer."""

    def __init__(self) -> None:
        self._by_minute: dict[int, dict[Loader, array[int]]] = {}
        self._minutes: list[int] = []
        """A heap of the negated minutes."""

    def add(self, load: Loader, keys: list[int]) -> None:
        for minute, own in groupby(keys, SERIAL_BITS.__rrshift__):
            if minute not in self._by_minute:
                self._by_minute[minute] = {}
                heappush(self._minutes, -minute)
            self._by_minute[minute].setdefault(load, array("q")).extend(own)

    def take(self, after_minute: int, size: int) -> "dict[Loader, array[int]]":
        """About so many of the newest. They are whole minutes, so that they can be sorted by themselves."""
        page: dict[Loader, array[int]] = defaultdict(lambda: array("q"))
        while size > 0 and self._minutes and -self._minutes[0] > after_minute:
            for load, keys in self._by_minute.pop(-heappop(self._minutes)).items():
                page[load] += keys
                size -= len(keys)
        return page


def newest_first(readers: Sequence[PartitionReader], limit: int | None) -> Generator[Fields, None, None]:
    """What follows the first `limit` matches is incomplete."""
    size = min(limit or _FIRST_PAGE, _PAGE)
    numbers = count()
    streams = [(-reader.last_minute, next(numbers), steps) for reader in readers for steps in reader.streams(size)]
    heapify(streams)
    waiting = _WaitingKeys()
    while streams:
        _, number, steps = heappop(streams)
        for step in steps:
            if not isinstance(step, Hits):
                heappush(streams, (-step, number, steps))
                break
            waiting.add(step.load, step.keys(limit))
        while page := waiting.take(-streams[0][0] if streams else -1, size):
            shares = ((load, keys[at : at + _PAGE]) for load, keys in page.items() for at in range(0, len(keys), _PAGE))
            yield from _in_order(chain.from_iterable(load(keys.tolist()) for load, keys in shares), limit)
            size = min(4 * size, _PAGE)


def _in_order(loaded: Iterator[tuple[int, Fields]], limit: int | None) -> Iterable[Fields]:
    if limit is not None and limit <= _FIRST_PAGE:
        return nlargest(limit, map(itemgetter(1), loaded), key=order_of)
    held, total = [], 0
    for size, document in loaded:
        held.append(document)
        total += size
        if total > _SORTED_IN_MEMORY_BYTES:
            return _sorted_on_disk(chain(held, map(itemgetter(1), loaded)))
    return sorted(held, key=order_of, reverse=True)


def _sorted_on_disk(documents: Iterable[Fields]) -> Iterator[Fields]:
    """One minute can have any number of documents, such as the rows of a listing."""
    with closing(sqlite3.connect("", check_same_thread=False)) as scratch:
        scratch.execute("CREATE TABLE documents (time, log_offset, id, body)")
        rows = ((*order_of(document), orjson.dumps(document)) for document in documents)
        scratch.executemany("INSERT INTO documents VALUES (?, ?, ?, ?)", rows)
        for (body,) in scratch.execute("SELECT body FROM documents ORDER BY time DESC, log_offset DESC, id DESC"):
            yield orjson.loads(body)
