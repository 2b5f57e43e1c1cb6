"""Knows a file by its content: hashes show whether it still holds the bytes that were read from it.

In doubt a file is read again. That gives the same ids and changes nothing, while resuming in the wrong file would lose
records.
"""

import zlib
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from logpipe.sources.content import FileContent

HEAD_BYTES = 1024
_TAIL_BYTES = 256
_KEY_LENGTHS = (16, 64, 256, HEAD_BYTES)
_KEY_LINES = 100
_DIGEST_BYTES = 12
_LINK_LENGTH = 8
_ALWAYS_WHOLE_BYTES = 2**20
_EVER_WHOLE_BYTES = 64 * 2**20

Steady = Callable[[bytes], bytes]
"""Blanks the bytes of a head that its writer rewrites in place."""


class SpanHashes(NamedTuple):
    """A `ReadSpan` as a checkpoint stores it. It has only hashes, since a log can hold secrets."""

    start: int
    end: int
    head: str
    tail: str
    checksum: int
    """The CRC-32 of all bytes after the head."""


class ReadSpan:
    """The bytes of a file that have been read, from `start` to `end`. It keeps both ends, and a checksum."""

    def __init__(self, start: int, steady: Steady | None = None) -> None:
        self.start = self.end = start
        self._steady = steady or bytes
        self._head = self._tail = b""
        self._checksum = 0

    @classmethod
    def resume(
        cls, hashes: SpanHashes, content: FileContent, steady: Steady | None, suspect: bool
    ) -> "ReadSpan | None":
        """Rebuild the span that gave these hashes, or return None if `content` no longer has its bytes.

        Both ends are always compared. So are the bytes between them in a small file, and in a `suspect` one (a copy, or
        one that changed without growing) unless it is huge.
        """
        if hashes.start and content.read(0, 1) + content.read(hashes.start - 1, 1) != b"\0\0":
            return None  # the hole has been filled, so there is something before the start
        span = cls(hashes.start, steady)
        span.end, span._checksum = hashes.end, hashes.checksum
        span._head, span._tail = span._ends_in(content)
        if span.hashes() != hashes:
            return None
        whole = hashes.end - hashes.start <= (_EVER_WHOLE_BYTES if suspect else _ALWAYS_WHOLE_BYTES)
        return None if whole and span._checksum_of(content) != hashes.checksum else span

    def extend(self, data: bytes) -> None:
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        rest = data[room:]
        self._tail = (self._tail + rest[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self._checksum = zlib.crc32(rest, self._checksum)
        self.end += len(data)

    def ends_match(self, content: FileContent) -> bool:
        if self.end == self.start:
            return True
        head, tail = self._ends_in(content)
        return tail == self._tail and self._steady(head) == self._steady(self._head)

    def hashes(self) -> SpanHashes:
        return SpanHashes(self.start, self.end, _digest(self._steady(self._head)), _digest(self._tail), self._checksum)

    def head_key(self) -> str | None:
        """The key by which a copy that is at least as long finds this file. It is among that copy's `head_keys`."""
        head = self._steady(self._head)
        lengths = [HEAD_BYTES] if len(head) == HEAD_BYTES else _key_lengths(head)
        return _digest(head[: max(lengths)]) if lengths else None

    def start_key(self) -> str:
        return start_key(self._steady(self._head))

    def _ends_in(self, content: FileContent) -> tuple[bytes, bytes]:
        head_end = min(self.end, self.start + HEAD_BYTES)
        tail_start = max(head_end, self.end - _TAIL_BYTES)
        return content.read(self.start, head_end - self.start), content.read(tail_start, self.end - tail_start)

    def _checksum_of(self, content: FileContent) -> int:
        checksum = 0
        for offset in range(self.start + HEAD_BYTES, self.end, _ALWAYS_WHOLE_BYTES):
            checksum = zlib.crc32(content.read(offset, min(_ALWAYS_WHOLE_BYTES, self.end - offset)), checksum)
        return checksum


def head_keys(head: bytes) -> list[str]:
    """A key for each length at which a file with this head may have been seen before, longest first."""
    hashed, keys, start = blake2b(digest_size=_DIGEST_BYTES), [], 0
    for length in sorted({len(head), *_key_lengths(head)}):
        hashed.update(head[start:length])
        keys.append(hashed.hexdigest())
        start = length
    return keys[::-1]


@lru_cache(maxsize=1)  # a new file's is needed to find its original, and again for its checkpoint
def start_key(head: bytes) -> str:
    """A chain of hashes of ever more bytes, so the key of a partial copy is a prefix of its original's."""
    return "".join([_digest(head[:length])[:_LINK_LENGTH] for length in _KEY_LENGTHS if length <= len(head)])


def bytes_covered(key: str) -> int:
    """How many bytes two files are known to share if both of their start keys begin with `key`."""
    return (0, *_KEY_LENGTHS)[len(key) // _LINK_LENGTH]


def _key_lengths(head: bytes) -> list[int]:
    """A file is nearly always read to the end of a line, so its key stands for all of its head."""
    line_ends = accumulate([len(line) + 1 for line in head.split(b"\n", _KEY_LINES)[:-1]])
    return [length for length in (*_KEY_LENGTHS, *line_ends) if _KEY_LENGTHS[0] <= length <= len(head)]


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=_DIGEST_BYTES).hexdigest()
