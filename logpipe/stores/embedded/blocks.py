"""A block: up to 1,024 documents with consecutive serial numbers, compressed. This is part of the stored format.

Its documents are kept twice. *Pages* of 32 whole bodies serve those who want a document. *Columns*, one for each field,
serve those who filter or count. Nothing in a block depends on another, so a deleted document leaves nothing behind.

A set of a block's documents is a *mask*: a number with one byte, 0 or 1, for each slot.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, compress, count
from typing import Any, NamedTuple

import orjson

from logpipe.parsers.base import Fields
from logpipe.schema import field_named
from logpipe.stores.lookups import batched
from logpipe.stores.window import milliseconds

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SLOT_BITS = 10
SLOTS = 1 << SLOT_BITS
PAGE_BITS = 5
PAGE_SLOTS = 1 << PAGE_BITS

TIME = ""
"""The name of the column that has `@timestamp` in milliseconds, and None in an empty slot."""
ONLY_IN_BODIES = "message"
"""Its column would be as large as the pages."""

_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class DamagedBlockError(Exception):
    """A page or a column cannot be unpacked."""


class Column(NamedTuple):
    """The values of one field, with None where a document lacks it, and tuples for lists."""

    values: list[Any]
    codes: bytes | None
    """For each slot, the place of its value. Without codes, each slot has a value of its own."""

    @classmethod
    def of(cls, values: list[Any]) -> "Column":
        if values[0] == values[-1] and values.count(values[0]) == len(values):
            return cls([_hashable(values[0])], bytes(len(values)))
        places: dict[Any, int] = defaultdict(count().__next__)
        try:
            codes = bytes(map(places.__getitem__, values))
        except TypeError:  # a list
            return cls.of(list(map(_hashable, values)))
        except ValueError:  # more values than a byte can tell apart
            return cls(values if {list, dict}.isdisjoint(map(type, values)) else list(map(_hashable, values)), None)
        return cls(list(places), codes)

    def spread(self, for_each_value: list[Any]) -> Iterable[Any]:
        """Turn a list with an item for each of `values` into one item for each slot."""
        return for_each_value if self.codes is None else map(for_each_value.__getitem__, self.codes)

    def at(self, mask: int) -> list[Any]:
        if self.codes is None:
            return list(compress(self.values, flags_of(mask)))
        return list(map(self.values.__getitem__, compress(self.codes, flags_of(mask))))


def _hashable(value: Any) -> Any:
    """No search looks into an object, or into a list inside a list."""
    if isinstance(value, list):
        return tuple(item for item in value if not isinstance(item, list | dict))
    return None if isinstance(value, dict) else value


def column_of(documents: Sequence[Fields], name: str) -> Column:
    if name == TIME:
        return _times(column_of(documents, "@timestamp"))
    return Column.of([document.get(name) for document in documents])


def columns_of(documents: Sequence[Fields]) -> dict[str, Column]:
    """A field that is not in the schema cannot be searched, and gets none. An empty document is an empty slot."""
    blank = dict.fromkeys(sorted({"@timestamp"}.union(*documents)))
    table = list(chain.from_iterable(map(dict.values, map(blank.__or__, documents))))
    searched = ((at, name) for at, name in enumerate(blank) if field_named(name))
    columns = {name: Column.of(table[at :: len(blank)]) for at, name in searched}
    return columns | {TIME: _times(columns["@timestamp"])}


def _times(stamps: Column) -> Column:
    times = [None if stamp is None else milliseconds(stamp) for stamp in stamps.values]
    return Column(list(stamps.spread(times)), None)


class PackedColumns(NamedTuple):
    """A block without its pages, as a row of its table has it."""

    first_ms: int
    last_ms: int
    slots: int
    documents: int
    directory: bytes
    """JSON that gives for each column where it starts and ends in `data`, or else the one value of all its slots."""
    data: bytes


class PackedBlock(NamedTuple):
    """A whole block, ready to be stored."""

    columns: PackedColumns
    pages: list[bytes]


def pack(bodies: Sequence[bytes], columns: dict[str, Column]) -> PackedBlock:
    """An empty slot has an empty body. At least one slot must have a document."""
    compressor = zstd.ZstdCompressor(options=_COMPRESSION)
    directory, data = {}, bytearray()
    for name, (values, codes) in columns.items():
        if name == ONLY_IN_BODIES:
            continue
        if len(values) == 1:
            directory[name] = values
        else:
            frame = compressor.compress(b"%b\0%b" % (orjson.dumps(values), codes or b""), compressor.FLUSH_FRAME)
            directory[name] = [len(data), len(data) + len(frame)]
            data += frame
    times = [time_ms for time_ms in columns[TIME].values if time_ms is not None]
    return PackedBlock(
        PackedColumns(min(times), max(times), len(bodies), len(times), orjson.dumps(directory), bytes(data)),
        [compressor.compress(b"\0".join(page), compressor.FLUSH_FRAME) for page in batched(bodies, PAGE_SLOTS)],
    )


def unpack_page(page: bytes) -> list[bytes]:
    return _decompressed(page).split(b"\0")


def _decompressed(frame: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        data = decompressor.decompress(frame)
    except (zstd.ZstdError, TypeError) as error:
        raise DamagedBlockError from error
    if not decompressor.eof:
        raise DamagedBlockError
    return data


class Block:
    """Unpacks the columns of a stored block as they are asked for."""

    def __init__(self, number: int, packed: PackedColumns) -> None:
        self.number = number
        self.first_ms, self.last_ms = packed.first_ms, packed.last_ms
        self._packed = packed
        self._columns: dict[str, Column] = {}

    @cached_property
    def filled(self) -> int:
        """The mask of the slots that have a document."""
        if self._packed.documents == self._packed.slots:
            return mask_of(b"\1" * self._packed.slots)
        return mask_of(time_ms is not None for time_ms in self.times)

    @property
    def times(self) -> list[int]:
        return self.column(TIME).values

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._unpacked(self._directory.get(name, [None]))
        return self._columns[name]

    def has(self, name: str) -> bool:
        return name in self._directory

    def fields_at(self, serials: list[int], names: Iterable[str]) -> list[Fields]:
        """For each of these keys or serial numbers, what its document has of these fields."""
        slots = [serial & SLOTS - 1 for serial in serials]
        documents: list[Fields] = [{} for _ in slots]
        for name in filter(self.has, names):
            values, codes = self.column(name)
            for document, place in zip(
                documents, slots if codes is None else map(codes.__getitem__, slots), strict=True
            ):
                if (value := values[place]) is not None:
                    document[name] = list(value) if type(value) is tuple else value
        return documents

    @cached_property
    def _directory(self) -> dict[str, list[Any]]:
        directory: dict[str, list[Any]] = orjson.loads(self._packed.directory)
        return directory

    def _unpacked(self, entry: list[Any]) -> Column:
        if len(entry) == 1:
            return Column([_hashable(entry[0])], bytes(self._packed.slots))
        text, _, codes = _decompressed(self._packed.data[entry[0] : entry[1]]).partition(b"\0")
        values = orjson.loads(text)
        return Column(list(map(_hashable, values)) if text.find(b"[", 1) > 0 else values, codes or None)


def mask_of(flags: Iterable[int]) -> int:
    return int.from_bytes(bytes(flags), "little")


def mask_at(serials: Iterable[int]) -> int:
    """The mask of these slots, or of the slots of these serial numbers or keys."""
    flags = bytearray(SLOTS)
    for serial in serials:
        flags[serial & SLOTS - 1] = 1
    return mask_of(flags)


def flags_of(mask: int) -> bytes:
    return mask.to_bytes(SLOTS, "little")


def slots_of(mask: int) -> list[int]:
    return list(compress(range(SLOTS), flags_of(mask)))
