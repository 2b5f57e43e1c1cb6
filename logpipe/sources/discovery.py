"""Finds the files that an input's paths, folders and globs stand for."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from logpipe.sources.compact import Seen, in_order
from logpipe.sources.names import live_path

_WILDCARD = re.compile(r"[*?[]")
_RSYNC_DRAFT = re.compile(r"/\.[^/]+\.[A-Za-z0-9]{6}$")
"""Its name is random, so each sync would store the whole log again under new ids."""


class Found(NamedTuple):
    path: str
    stat: os.stat_result
    named: bool = False
    """Given by its own name, and not met in a folder or by a glob."""


class Passed(NamedTuple):
    """A path that is not read."""

    path: str
    reason: str
    failed: bool
    """It should have been read, so the work is incomplete."""


def identity(status: os.stat_result) -> str:
    """A hint of which file this is. Inodes are reused and devices renumbered, so content has the last word."""
    return f"{status.st_dev}:{status.st_ino}"


def signature(status: os.stat_result) -> str:
    """Changes whenever the file does, also when a writer sets the mtime back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def version(status: os.stat_result) -> int:
    """Identity and signature in one number, of which many fit in memory."""
    return hash((status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def describe(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


class Selection:
    def __init__(
        self,
        paths: Sequence[Path],
        exclude: Sequence[str] = (),
        ignore_older: float | None = None,
        data_dir: Path | None = None,
    ) -> None:
        self._roots = [Path(os.path.normpath(path.absolute())) for path in paths]
        self._exclude = exclude
        self._ignore_older = ignore_older
        self._data_dir = os.path.realpath(data_dir) if data_dir else None
        self._literal_roots = {str(root) for root in self._roots}
        self._patterns = [root for root in self._roots if _WILDCARD.search(str(root))]

    def scan(self) -> Iterator[Found | Passed]:
        """Yield each file, in order of names. A folder that cannot be listed is reported, and the rest goes on."""
        visited = self._nothing_visited()
        for root in self._roots:
            if not _is_glob(root):
                yield from self._visit(str(root), visited, named=True)
                continue
            match = None
            for match in in_order(glob.iglob(str(root), recursive=True)):  # noqa: PTH207
                if not (self._exclude and self._is_in_excluded_folder(Path(match), root)):
                    yield from self._visit(match.rstrip("/"), visited)
            if match is None:
                yield Passed(str(root), "no file matches", failed=True)

    def look(self, path: str) -> Iterator[Found | Passed]:
        """What a scan would yield at and below `path`, if that exists."""
        if self.covers(path) and os.path.lexists(path):
            yield from self._visit(path, self._nothing_visited(), named=path in self._literal_roots)

    def covers(self, path: str) -> bool:
        place = os.path.normpath(path)
        lineage = list(_lineage(place))
        if self._data_dir in lineage or self._exclusion(path):
            return False
        roots: list[str | Path] = [each for each in lineage if each in self._literal_roots]
        roots += [root for root in self._patterns if _starts_like(Path(place).parts, root.parts)]
        return any(not (self._exclude and self._is_in_excluded_folder(Path(place), Path(root))) for root in roots)

    def backups_in(self, folder: str, scanned: Seen) -> Iterator[tuple[str, Found]]:
        """Pair `scanned` paths with those of their backups in `folder` that were not scanned."""
        try:
            with os.scandir(folder or "/") as entries:
                paths = (f"{folder}/{entry.name}" for entry in entries)
                backups = sorted(path for path in paths if path not in scanned and live_path(path) in scanned)
        except OSError:  # the scan has reported it, if it matters
            return
        for path in backups:
            items = self._visit(path, self._nothing_visited())
            yield from ((live_path(path), item) for item in items if isinstance(item, Found))

    def folders(self) -> dict[str, bool]:
        """The folders in which a change can matter, and whether that goes for their subfolders too."""
        folders: dict[str, bool] = {}
        for root in self._roots:
            base = _fixed_part(root)
            if base == root and not root.is_dir():
                folders.setdefault(str(root.parent), False)
            else:
                deep = base == root or root.parent != base or root.name == "**"
                folders[str(base)] = folders.get(str(base), False) or deep
        return folders

    def _nothing_visited(self) -> Seen:
        """The data directory counts as visited, by whichever path it is met."""
        visited = Seen()
        if self._data_dir:
            with suppress(OSError):
                visited.add(identity(os.stat(self._data_dir)))  # noqa: PTH116
        return visited

    def _visit(self, path: str, visited: Seen, named: bool = False) -> Iterator[Found | Passed]:
        if self._exclude and (pattern := self._exclusion(path)):
            yield Passed(path, f"excluded by {pattern}", failed=False)
            return
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                status = os.stat(path)  # noqa: PTH116
                if stat.S_ISREG(status.st_mode):
                    path = os.path.realpath(path)  # ids take the file's own name, whichever link leads to it
            if stat.S_ISDIR(status.st_mode):
                yield from self._descend(path, status, visited)
            else:
                yield self._judge(Found(path, status, named))
        except OSError as error:
            # In a folder, a file can go between the listing and the look at it.
            yield Passed(path, describe(error), failed=named or not isinstance(error, FileNotFoundError))

    def _descend(self, folder: str, status: os.stat_result, visited: Seen) -> Iterator[Found | Passed]:
        if not visited.add(identity(status)):
            return
        with os.scandir(folder) as entries:
            names = in_order(entry.name for entry in entries)
        prefix = folder.rstrip("/") + "/"
        for name in names:
            yield from self._visit(prefix + name, visited)

    def _judge(self, found: Found) -> Found | Passed:
        if not stat.S_ISREG(found.stat.st_mode):
            return Passed(found.path, "not a regular file", failed=found.named)
        if not found.named and "/." in found.path and _RSYNC_DRAFT.search(found.path):
            return Passed(found.path, "a temporary file of rsync", failed=False)
        if self._ignore_older is not None and time.time() - found.stat.st_mtime > self._ignore_older:
            return Passed(found.path, "older than ignore_older", failed=False)
        return found

    def _exclusion(self, path: str) -> str | None:
        for pattern in self._exclude:
            if fnmatchcase(path if "/" in pattern else path.rpartition("/")[2], pattern):
                return pattern
        return None

    def _is_in_excluded_folder(self, place: Path, root: Path) -> bool:
        base = _fixed_part(root)
        return any(self._exclusion(str(parent)) for parent in place.parents if parent.is_relative_to(base))


def _lineage(path: str) -> Iterator[str]:
    """The path and the folders above it."""
    yield path
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path or "/"


def _is_glob(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _fixed_part(root: Path) -> Path:
    return next(place for place in (root, *root.parents) if not _is_glob(place))


def _starts_like(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether a path, or a folder above it, matches a glob. As in a shell, no wildcard matches a leading dot."""
    if not patterns:
        return True
    hidden = bool(parts) and parts[0].startswith(".") and not patterns[0].startswith(".")
    if patterns[0] == "**":
        return _starts_like(parts, patterns[1:]) or (bool(parts) and not hidden and _starts_like(parts[1:], patterns))
    return bool(parts) and not hidden and fnmatchcase(parts[0], patterns[0]) and _starts_like(parts[1:], patterns[1:])
