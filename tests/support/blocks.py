"""Puts the few documents of a test into the embedded store's blocks, and looks into them."""

import re
from contextlib import suppress

from logpipe.stores.embedded import database
from logpipe.stores.embedded.blocks import SLOTS, zstd
from logpipe.stores.embedded.partition import Partition
from logpipe.stores.embedded.store import EmbeddedStore


def pack_all(path):
    database.change(path, lambda connection: [each.pack(SLOTS) for each in Partition.all(connection)])


class PackedStore(EmbeddedStore):
    """Leaves no document loose."""

    def write(self, writes):
        outcomes = super().write(writes)
        pack_all(self._path)
        return outcomes


def all_text(path):
    """A file's bytes, and what each compressed frame in it gives, also in space that is no longer used."""
    data = path.read_bytes()
    parts = [data]
    for frame in re.finditer(rb"\x28\xb5\x2f\xfd", data):
        with suppress(zstd.ZstdError):
            parts.append(zstd.ZstdDecompressor().decompress(data[frame.start() : frame.start() + 2**16]))
    return b"\n".join(parts).decode("latin-1")
