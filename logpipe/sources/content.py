"""Reads a file's bytes by offset. An archive is decompressed, and UTF-16 is turned into UTF-8."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import IO, Any

from logpipe.errors import InputError

CHUNK_BYTES = 2**18
"""How much is read from a file in one turn."""
SAMPLE_BYTES = 2**16
DEFAULT_MAX_EXPANSION = 200
_FREE_EXPANSION_BYTES = 512 * 2**20
"""An archive may reach this size at any ratio: a full log4j file of an idle cluster packs extremely well."""
_BLOCK_BYTES = 2**20
ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


class _Utf16File(io.BufferedIOBase):
    """Reads UTF-16 as UTF-8. Like an archive, it seeks backward by starting again."""

    def __init__(self, file: IO[bytes]) -> None:
        self.encoded = file
        self._rewind()

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None
        while len(self._ahead) < size and (block := self.encoded.read(SAMPLE_BYTES)):
            self._ahead += self._decoder.decode(block).encode()
        data = bytes(self._ahead[:size])
        del self._ahead[:size]
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset < self._position:
            self._rewind()
        while self.read(min(offset - self._position, _BLOCK_BYTES)):
            pass
        return self._position

    def _rewind(self) -> None:
        self.encoded.seek(0)
        self._decoder = codecs.getincrementaldecoder("utf-16")("replace")
        self._ahead, self._position = bytearray(), 0


_ARCHIVES: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    # pzstd starts with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: import_module(ZSTD_MODULE).open(file),
}
_ENCODINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {rb"\xff\xfe(?!\x00\x00)|\xfe\xff": _Utf16File}
"""Both tables say what opens a file that starts with a signature."""


class FileContent:
    """Reads an open file, which the caller still has to close. Make a new one when an archive has changed."""

    def __init__(self, file: IO[bytes], max_expansion: float = DEFAULT_MAX_EXPANSION, recode: bool = True) -> None:
        self._file = file
        self._max_expansion = max_expansion
        self._archive: IO[bytes] | None = None
        self._archive_size = 0
        self._archive_tail = b""
        self._measure(recode)

    @property
    def compressed(self) -> bool:
        return self._archive is not None and getattr(self._archive, "encoded", None) is not self._file

    @property
    def is_unpacked(self) -> bool:
        """Whether these are not the file's own bytes. The content then does not follow the file's changes."""
        return self._archive is not None

    def before_recoding(self) -> "FileContent | None":
        """The content with its bytes left in UTF-16, or None if it is not in UTF-16."""
        is_recoded = isinstance(self._archive, _Utf16File)
        return FileContent(self._file, self._max_expansion, recode=False) if is_recoded else None

    def size(self) -> int:
        return self._archive_size if self._archive else os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, size: int) -> bytes:
        if not self._archive:
            return os.pread(self._file.fileno(), size, offset)
        try:
            self._archive.seek(offset)
            return self._archive.read(size)
        except OSError:
            raise
        except Exception as error:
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

    def _measure(self, recode: bool) -> None:
        """Unpack it all once, so that an unfinished archive or a bomb is known before any event comes of it."""
        max_expansion = self._max_expansion
        try:
            self._archive = _unpacked(self._file, recode)
            while self._archive and (block := self._archive.read(_BLOCK_BYTES)):
                self._archive_size += len(block)
                self._archive_tail = (self._archive_tail + block[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
                if self._archive_size > max(_FREE_EXPANSION_BYTES, max_expansion * self._file.tell()):
                    raise InputError(
                        f"the archive unpacks to over {_FREE_EXPANSION_BYTES >> 20} MiB and over {max_expansion:g} "
                        "times its size; if it is a real log, unpack it or raise the input's max_expansion"
                    )
        except EOFError as error:
            raise InputError("the archive is unfinished or cut short; it is read once it is whole") from error
        except Exception as error:  # each library has errors of its own
            if isinstance(error, InputError) or getattr(error, "errno", None):  # with a number, the disk has failed
                raise
            raise InputError(f"the archive is damaged ({error})") from error


def first_bytes(file: IO[bytes], size: int) -> bytes:
    """Read the first bytes without unpacking a whole archive. They are empty if even they cannot be unpacked."""
    try:
        return (_unpacked(file) or file).read(size)
    except Exception:
        return b""


def _unpacked(file: IO[bytes], recode: bool = True) -> IO[bytes] | None:
    """What reads the file's text from its start, or None if that is the file itself."""
    opened, magic = file, _magic_of(file)
    for signatures in (_ARCHIVES, _ENCODINGS) if recode else (_ARCHIVES,):
        for signature, opener in signatures.items():
            if re.match(signature, magic):
                opened = opener(opened)
                magic = _magic_of(opened)
                break
    return None if opened is file else opened


def _magic_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(6)
    file.seek(0)
    return magic
