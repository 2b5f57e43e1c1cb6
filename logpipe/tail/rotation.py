"""Finds what rotation has moved out of an input, such as a `.old` file when only the live file is given."""

from collections.abc import Iterable, Iterator
from functools import cache

from logpipe.sources.compact import Seen
from logpipe.sources.discovery import Found, Selection, identity_at
from logpipe.sources.names import live_path
from logpipe.tail.checkpoints import Checkpoint, Checkpoints
from logpipe.tail.identification import mtime_ms
from logpipe.tail.inputs import Input


class BackupFinder:
    """Finds the rotated backups that a scan has missed, because the input names files and not their folder."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._paths = Seen()
        self._folders: set[str] = set()
        self._last_covered: str | None = None

    def add(self, path: str) -> None:
        """Note a path that the scan has met."""
        folder = path.rpartition("/")[0]
        if folder == self._last_covered:
            return
        if folder not in self._folders and self._selection.covers(folder):
            self._last_covered = folder
        else:
            self._folders.add(folder)
            self._paths.add(path)

    def backups(self) -> list[tuple[str, Found]]:
        """Pairs of a scanned path and one of its backups."""
        return [pair for folder in sorted(self._folders) for pair in self._selection.backups_in(folder, self._paths)]


def rotated_away(backups: Iterable[tuple[str, Found]], source: Input, checkpoints: Checkpoints) -> Iterator[Found]:
    """The backups to read: those from the generation that was read first on. Older ones were never asked for."""

    @cache
    def followed_since(path: str) -> int | None:
        """The mtime of the first file that was read at `path`, once that has made way for another."""
        rows = checkpoints.earlier_at(path, identity_at(path) or "")
        points = (Checkpoint.load(row.checkpoint) for row in rows if live_path(row.path) == path)
        return next((point.mtime_ms for point in points if point and not point.conflict(source)), None)

    for path, backup in backups:
        since = followed_since(path)
        if since is not None and mtime_ms(backup.stat) >= since // 1000 * 1000:  # some copies keep whole seconds only
            yield backup
