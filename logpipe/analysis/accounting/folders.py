"""Which files APEL reads, and in which order.

The store knows nothing of a file that cannot be read, such as a cut archive, and holds a file and its copy only once.
So where the folders of `parser.cfg` are on this host, they are looked at too.
"""

import codecs
import io
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import lru_cache
from itertools import chain
from math import inf
from pathlib import Path
from typing import NamedTuple

from logpipe.analysis.accounting.rows import BLAH, Fault, File, Order
from logpipe.analysis.accounting.sites import Site
from logpipe.apel_config.parser import Folder, ParserCfg
from logpipe.errors import InputError
from logpipe.parsers.base import Context, Fields, Sample
from logpipe.parsers.registry import choose
from logpipe.parsers.stream import Stream
from logpipe.sources.content import CHUNK_BYTES, FileContent, first_bytes
from logpipe.sources.names import as_text

_HEAD_BYTES = 1024
_OTHER_ARCHIVES = {b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip", b"\x04\x22\x4d\x18": "lz4"}


class FileOnDisk(NamedTuple):
    """A file in APEL's folders whose name fits."""

    path: str
    dataset: str
    order: Order
    mtime: float
    size: int
    """After unpacking."""
    crash: Fault | None
    """Why `apelparser` ends there."""


@dataclass
class _Listing:
    """What one `parser.cfg` finds on this host."""

    is_here: bool
    files: list[FileOnDisk] = field(default_factory=list)
    below: list[FileOnDisk] = field(default_factory=list)
    """Those in subfolders that APEL does not look into."""
    by_head: dict[tuple[bool, int], FileOnDisk] = field(default_factory=dict)


class Folders:
    """Gives each stored file its place in APEL's run, and knows the files on disk that end that run."""

    def __init__(self, sites: list[Site], since: float) -> None:
        """Of a plain file that has not changed since `since`, only the start is looked at."""
        self.left_out: list[str] = []
        self._since = since
        self._listings = {parser.path: self._list(site, parser) for site in sites for parser in site.parsers}

    def on_disk(self, parser: ParserCfg) -> list[FileOnDisk]:
        return self._listings[parser.path].files

    def passed_over(self, parser: ParserCfg) -> list[FileOnDisk]:
        return self._listings[parser.path].below

    def is_listed(self, file: File) -> bool:
        """Whether what is on disk speaks for this file, even by its absence."""
        folder = file.parser and _folder_of(file.parser, file.dataset)
        return bool(folder and folder.path.is_dir() and _depth(folder, file.path) is not None)

    def place(self, file: File) -> None:
        file.order = _order(file.dataset, file.path)
        reasons = [(parser, self._why_unread(parser, file)) for parser in file.site.parsers]
        readers = [parser for parser, reason in reasons if not reason and _folder_of(parser, file.dataset)]
        if readers:
            file.parser = min(readers, key=lambda each: _depth(_folder_of(each, file.dataset), file.path) is None)
        elif reasons and all(reason for _, reason in reasons):
            parser, reason = min(reasons, key=lambda pair: _folder_of(pair[0], file.dataset) is None)
            file.parser, size = parser, 0
            if copy := self._listings[parser.path].by_head.get((file.order[0], hash(_head(file.path)))):
                file.order, size = copy.order, copy.size
            file.unread = size, Fault("file_not_read", file.site.name, reason, str(parser.path))
        if file.parser and not file.unread and self._is_taken_for_blah(file.parser, file):
            detail = "[blah] matches the batch files too, so APEL reads them as blah files first; narrow its prefix"
            file.unread = 0, Fault("file_skipped", file.site.name, detail, str(file.parser.path))

    def _why_unread(self, parser: ParserCfg, file: File, dataset: str = "") -> str:
        """A file from another host or a copy of the folder is judged by its name alone."""
        dataset = dataset or file.dataset
        folder, section = _folder_of(parser, dataset), "[blah]" if dataset == BLAH else "[batch]"
        is_beside = self._listings[parser.path].is_here and os.path.isfile(file.path)  # noqa: PTH113
        if folder is None:
            return f"{section} needs enabled = true and a dir" * is_beside
        depth = _depth(folder, file.path)
        if depth is None and is_beside:
            return f"{section} dir is {folder.path}, and these files lie in {os.path.dirname(file.path)}"  # noqa: PTH120
        if depth and not folder.subdirs:
            return f"these files lie in a subfolder, so {section} needs subdirs = true"
        return f"{section} filename_prefix does not match the names of these files" * (
            not folder.names.match(file.name)
        )

    def _is_taken_for_blah(self, parser: ParserCfg, file: File) -> bool:
        """APEL remembers a file for both of its parsers at once."""
        if file.dataset == BLAH or parser.reparse or not (parser.blah and parser.batch):
            return False
        is_in_reach = parser.blah.path == parser.batch.path or _depth(parser.blah, file.path) is not None
        return is_in_reach and not self._why_unread(parser, file, BLAH)

    def _list(self, site: Site, parser: ParserCfg) -> _Listing:
        folders = [folder for folder in (parser.blah, parser.batch) if folder]
        listing = _Listing(not folders or any(each.is_relative or os.path.isdir(each.path) for each in folders))  # noqa: PTH112
        if not listing.is_here:
            self.left_out.append(f"damaged and xz files, since the folders of {parser.path} are not on this host")
        for folder in folders if listing.is_here else ():
            for path in paths_in(folder, self._note_unlisted):
                try:
                    if _depth(folder, path) and not folder.subdirs:
                        listing.below.append(_found(folder, path))
                        continue
                    found, head = self._look_at(site, folder, path)
                except OSError as error:
                    self.left_out.append(f"{as_text(path)}, which cannot be read: {error.strerror}")
                    continue
                listing.files.append(found)
                key = found.order[0], hash(head)
                if head and found.size >= listing.by_head.get(key, found).size:
                    listing.by_head[key] = found
        listing.files.sort(key=lambda found: found.order)
        return listing

    def _note_unlisted(self, error: OSError) -> None:
        self.left_out.append(f"the files in {as_text(error.filename)}: {error.strerror}")

    def _look_at(self, site: Site, folder: Folder, path: str) -> tuple[FileOnDisk, bytes]:
        found = _found(folder, path)
        text, mtime = found.path, found.mtime
        with io.FileIO(path) as file:
            magic = file.read(8)
            if kind := next((name for start, name in _OTHER_ARCHIVES.items() if magic.startswith(start)), None):
                return found._replace(crash=_other_archive(site, kind, text)), b""
            try:
                content = FileContent(file, max_expansion=inf, recode=False)
            except InputError:
                return found._replace(crash=Fault("bad_archive", site.name, "the archive is cut or damaged", text)), b""
            crash = None
            if (offset := _bad_byte(content, content.size() if mtime >= self._since else _HEAD_BYTES)) is not None:
                crash = Fault("not_utf8", site.name, "it holds a byte that is not UTF-8", text, offset or None)
            return found._replace(size=content.size(), crash=crash), content.read(0, _HEAD_BYTES)


def paths_in(folder: Folder, on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """The files whose names fit, also in subfolders."""
    for parent, _, names in os.walk(folder.path, onerror=on_error):
        yield from filter(os.path.isfile, (f"{parent}/{name}" for name in names if folder.names.match(name)))


def archive_by_name(file: File) -> Fault | None:
    """For a file in APEL's folder on another host: logpipe reads more kinds of archive than APEL does."""
    kind = {".xz": "xz", ".zst": "zstd"}.get(Path(file.name).suffix)
    is_in_folder = kind and file.parser and _depth(_folder_of(file.parser, file.dataset), file.path) is not None
    return _other_archive(file.site, kind, file.path) if kind and is_in_folder and not file.unread else None


def _other_archive(site: Site, kind: str, path: str) -> Fault:
    return Fault("bad_archive", site.name, f"it is packed with {kind}, which APEL reads as text", path)


def _found(folder: Folder, path: str) -> FileOnDisk:
    text = as_text(path)
    return FileOnDisk(text, folder.dataset, _order(folder.dataset, text), Path(path).stat().st_mtime, 0, None)


def _bad_byte(content: FileContent, end: int) -> int | None:
    """The offset of the first byte before `end` that is not UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for offset in range(0, end, CHUNK_BYTES):
        held = len(decoder.getstate()[0])
        try:
            decoder.decode(content.read(offset, min(CHUNK_BYTES, end - offset)))
        except UnicodeDecodeError as error:
            return offset - held + error.start
    return None


def _folder_of(parser: ParserCfg, dataset: str) -> Folder | None:
    return parser.blah if dataset == BLAH else parser.batch


def _depth(folder: Folder | None, path: str) -> int | None:
    """How many subfolders down the file lies, or None if it lies elsewhere."""
    return _distance(folder.path, path.rpartition("/")[0]) if folder else None


@lru_cache(maxsize=1024)
def _distance(root: Path, folder: str) -> int | None:
    for top, below in ((root, Path(folder)), (Path(*_parts(str(root))), Path(*_parts(folder)))):
        if below.is_relative_to(top):
            return len(below.parts) - len(top.parts)
    return None


def _order(dataset: str, path: str) -> Order:
    folder, _, name = path.rpartition("/")
    return dataset != BLAH, _parts(folder), name


@lru_cache(maxsize=1024)
def _parts(folder: str) -> tuple[str, ...]:
    return Path(os.path.realpath(folder)).parts


def _opened(path: str) -> io.FileIO:
    """A stored path can name a pipe by now, which must not block."""
    return io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def _head(path: str) -> bytes:
    with suppress(OSError), _opened(path) as file:
        return first_bytes(file, _HEAD_BYTES)
    return b""


def events_on_disk(path: str, dataset: str, size: float = inf) -> Iterator[tuple[int, Fields]]:
    """The times and events of the lines in the first `size` bytes, as they are now. Nothing if the file is not here."""
    name = path.rpartition("/")[2]
    with suppress(OSError, InputError), _opened(path) as file:
        content = FileContent(file) if size == inf else None
        pieces = (content.read(at, CHUNK_BYTES) for at in range(0, content.size(), CHUNK_BYTES)) if content else ()
        form = choose(Sample(name, b"", b""), dataset)
        assert form
        stream = Stream(form, Context(name, UTC, 0))
        for piece in chain(pieces, [b""]) if content else [first_bytes(file, int(size))]:
            for record in stream.feed(piece, final=not piece):
                event = record.events[0] | {"log.offset": record.offset, "event.time_source": record.time_source}
                if event.get("apel.dataset", event["event.dataset"]) == dataset:
                    yield (record.time_ms or 0) // 1000, event
