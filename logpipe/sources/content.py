"""Reads a file's bytes by offset, and decompresses them if the file is an archive."""

import bz2
import errno
import gzip
import os
import re
import zlib
from typing import IO

from logpipe.errors import InputError

CHUNK_BYTES = 2**18
"""How much is read from a file in one turn."""
SAMPLE_BYTES = 2**16
DEFAULT_MAX_EXPANSION = 200
_FREE_EXPANSION_BYTES = 512 * 2**20
"""An archive may reach this size at any ratio: a full log4j file of an idle cluster packs extremely well."""
_BLOCK_BYTES = 2**20
_BZIP2_MAGIC = re.compile(rb"BZh[1-9]")


class FileContent:
    """Reads an open file, which the caller still has to close. Make a new one when an archive has changed."""

    def __init__(self, file: IO[bytes], max_expansion: float = DEFAULT_MAX_EXPANSION) -> None:
        self._file = file
        self._archive = _open_archive(file)
        self._archive_size = 0
        self._archive_tail = b""
        if self._archive:
            self._measure(self._archive, max_expansion)

    @property
    def compressed(self) -> bool:
        return self._archive is not None

    def size(self) -> int:
        return self._archive_size if self._archive else os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, size: int) -> bytes:
        if not self._archive:
            return os.pread(self._file.fileno(), size, offset)
        try:
            self._archive.seek(offset)
            return self._archive.read(size)
        except (EOFError, zlib.error) as error:
            raise InputError("the archive changed while it was read") from error

    def start(self) -> int:
        """The first byte that is not NUL. Truncation leaves a hole when the writer did not open for appending."""
        if self.read(0, 1) != b"\0":
            return 0
        offset = 0 if self._archive else self._end_of_hole()
        while block := self.read(offset, _BLOCK_BYTES):
            rest = block.lstrip(b"\0")
            offset += len(block) - len(rest)
            if rest:
                break
        return offset

    def ends(self, start: int) -> tuple[bytes, bytes]:
        """The first and the last bytes from `start` on, by which a format is recognised."""
        head = self.read(start, SAMPLE_BYTES)
        if len(head) < SAMPLE_BYTES:
            return head, head
        return head, self._archive_tail or self.read(max(start, self.size() - SAMPLE_BYTES), SAMPLE_BYTES)

    def _end_of_hole(self) -> int:
        try:
            return os.lseek(self._file.fileno(), 0, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return self.size()

    def _measure(self, archive: gzip.GzipFile | bz2.BZ2File, max_expansion: float) -> None:
        """Unpack it all once, so that an unfinished archive or a bomb is known before any event comes of it."""
        try:
            while block := archive.read(_BLOCK_BYTES):
                self._archive_size += len(block)
                self._archive_tail = (self._archive_tail + block[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
                if self._archive_size > max(_FREE_EXPANSION_BYTES, max_expansion * self._file.tell()):
                    raise InputError(
                        f"the archive unpacks to over {_FREE_EXPANSION_BYTES >> 20} MiB and over {max_expansion:g} "
                        "times its size; if it is a real log, unpack it or raise the input's max_expansion"
                    )
        except EOFError as error:
            raise InputError("the archive is unfinished or cut short; it is read once it is whole") from error
        except (OSError, zlib.error) as error:
            raise InputError(f"the archive is damaged ({error})") from error


def first_bytes(file: IO[bytes], size: int) -> bytes:
    """Read the first bytes without unpacking a whole archive. They are empty if even they cannot be unpacked."""
    try:
        return (_open_archive(file) or file).read(size)
    except (EOFError, zlib.error):
        return b""


def _open_archive(file: IO[bytes]) -> gzip.GzipFile | bz2.BZ2File | None:
    file.seek(0)
    magic = os.pread(file.fileno(), 4, 0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file, mode="rb")
    return bz2.BZ2File(file) if _BZIP2_MAGIC.match(magic) else None
