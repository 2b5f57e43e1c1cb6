"""Finds the files that an input's paths, folders and globs stand for."""

import logging
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from logpipe.sources.compact import Seen, in_order
from logpipe.sources.globs import EVERYTHING, WILDCARD, Glob
from logpipe.sources.names import as_text, live_path

log = logging.getLogger(__name__)

MAX_DEPTH = 200
"""The most folders that a path may have. Only a job that has gone wrong nests them so deeply."""

_MAX_PATH_BYTES = 4095
_TOO_DEEP = f"holds paths of more than {MAX_DEPTH} folders or {_MAX_PATH_BYTES:,} bytes, and those are not read"
_SHOWN_OF_DEEP_PATH = 120
_MATCHED = "matched"
"""Is added to a walk's visited set once its glob has matched something, or has met something that is excluded."""
_RSYNC_DRAFT = re.compile(r"/\.[^/]+\.[A-Za-z0-9]{6}$")
"""A temporary file of rsync has a random name, so each sync would store the whole log again under new ids."""


class Found(NamedTuple):
    """A regular file that a scan has found."""

    path: str
    stat: os.stat_result
    named: bool = False
    """It was given by its own name, and not met in a folder or by a glob."""


class Skipped(NamedTuple):
    """A path that a scan has met and that is not read, with the reason."""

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
    """The paths, globs and exclusions of one input. It scans for their files, and says whether a path is covered."""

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
        self._patterns = [root for root in self._roots if WILDCARD.search(str(root))]
        self._has_told_of_loop = False

    def scan(self) -> Iterator[Found | Skipped]:
        """Yield each file, in order of names. A folder that cannot be listed is reported, and the rest goes on."""
        visited = Seen()
        for root in self._roots:
            if not _is_glob(root):
                yield from self._visit(str(root), EVERYTHING, visited, named=True)
                continue
            base = next(place for place in root.parents if not WILDCARD.search(str(place)))
            walked = Seen()  # its own, since a glob can match where another has been
            yield from self._visit(str(base), Glob.of(root.relative_to(base).parts), walked)
            if _MATCHED not in walked:
                yield Skipped(str(root), "no file matches", failed=True)

    def look(self, path: str) -> Iterator[Found | Skipped]:
        """What a scan would yield at and below `path`, if that exists."""
        if not _is_too_deep(path) and self.covers(path) and os.path.lexists(path):
            visited = Seen()
            if os.path.islink(path):  # noqa: PTH114 - it may lead back to a folder that a scan would come through
                for folder in filter(self.covers, _with_parents(path.rpartition("/")[0])):
                    visited.add((identity_at(folder), EVERYTHING))
            yield from self._visit(path, EVERYTHING, visited, named=path in self._literal_roots)

    def covers(self, path: str) -> bool:
        place = os.path.normpath(path)
        places = list(_with_parents(place))
        if self._data_dir in places or self._exclusion(path):
            return False
        roots: list[str | Path] = [each for each in places if each in self._literal_roots]
        roots += [root for root in self._patterns if Glob.of(root.parts).covers(Path(place).parts)]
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
            items = self._visit(path, EVERYTHING, Seen())
            yield from ((live_path(path), item) for item in items if isinstance(item, Found))

    def folders(self) -> dict[str, bool]:
        """The folders in which a change can matter, and whether that goes for their subfolders too."""
        folders: dict[str, bool] = {}
        for root in self._roots:
            base = _fixed_part(root)
            if base == root and not os.path.isdir(root):  # noqa: PTH112 - `Path` raises for an overlong name
                folders.setdefault(str(root.parent), False)
            else:
                deep = base == root or root.parent != base or root.name == "**"
                folders[str(base)] = folders.get(str(base), False) or deep
        return folders

    def _visit(self, path: str, glob: Glob, visited: Seen, named: bool = False) -> Iterator[Found | Skipped]:
        """`glob` is what is left to match below `path`."""
        is_match = glob is EVERYTHING
        pattern = self._exclusion(path) if self._exclude else None
        if is_match or pattern:
            visited.add(_MATCHED)
        if pattern:
            yield Skipped(path, f"excluded by {pattern}", failed=False)
            return
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                status = os.stat(path)  # noqa: PTH116
                if stat.S_ISREG(status.st_mode):
                    path = os.path.realpath(path)  # ids take the file's own name, whichever link leads to it
            if stat.S_ISDIR(status.st_mode):
                yield from self._descend(path, identity(status), glob, visited)
            elif is_match:
                yield self._judge(Found(path, status, named))
        except OSError as error:
            # In a folder, a file can go between the listing and the look at it.
            if is_match:
                yield Skipped(path, describe(error), failed=named or not isinstance(error, FileNotFoundError))
            elif isinstance(error, PermissionError):
                yield Skipped(path, describe(error), failed=False)

    def _descend(self, folder: str, which: str, glob: Glob, visited: Seen) -> Iterator[Found | Skipped]:
        if self._data_dir and which == identity_at(self._data_dir):  # by whichever path it is met
            return
        if not visited.add((which, glob)):
            self._tell_of_loop(folder, which)
            return
        prefix = folder.rstrip("/") + "/"
        may_be_too_deep = _is_too_deep(prefix + "x" * 255)
        for name in in_order(glob.names_in(folder)):
            path = prefix + name
            if not (may_be_too_deep and _is_too_deep(path)):
                yield from self._visit(path, glob.below(name), visited)
            elif visited.add(top := prefix[: prefix.find("/", _SHOWN_OF_DEEP_PATH)]):
                yield Skipped(top, _TOO_DEEP, failed=True)

    def _tell_of_loop(self, folder: str, which: str) -> None:
        """A loop hides no file, so it is no failure."""
        if not self._has_told_of_loop and which in map(identity_at, _with_parents(folder.rpartition("/")[0])):
            self._has_told_of_loop = True
            log.warning("%s: leads back to a folder above it; such link loops are not followed", as_text(folder))

    def _judge(self, found: Found) -> Found | Skipped:
        if not stat.S_ISREG(found.stat.st_mode):
            return Skipped(found.path, "not a regular file", failed=found.named)
        if not found.named and "/." in found.path and _RSYNC_DRAFT.search(found.path):
            return Skipped(found.path, "a temporary file of rsync", failed=False)
        if self._ignore_older is not None and time.time() - found.stat.st_mtime > self._ignore_older:
            return Skipped(found.path, "older than ignore_older", failed=False)
        return found

    def _exclusion(self, path: str) -> str | None:
        for pattern in self._exclude:
            if fnmatchcase(path if "/" in pattern else path.rpartition("/")[2], pattern):
                return pattern
        return None

    def _is_in_excluded_folder(self, place: Path, root: Path) -> bool:
        base = _fixed_part(root)
        return any(self._exclusion(str(parent)) for parent in place.parents if parent.is_relative_to(base))


def _with_parents(path: str) -> Iterator[str]:
    """The path and the folders above it."""
    yield path
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path or "/"


def _is_glob(path: Path) -> bool:
    return bool(WILDCARD.search(str(path))) and not os.path.lexists(path)


def _fixed_part(root: Path) -> Path:
    return next(place for place in (root, *root.parents) if not _is_glob(place))


def _is_too_deep(path: str) -> bool:
    return path.count("/") > MAX_DEPTH + 1 or len(os.fsencode(path)) > _MAX_PATH_BYTES


def identity_at(path: str) -> str | None:
    try:
        return identity(os.stat(path))  # noqa: PTH116
    except OSError:
        return None
