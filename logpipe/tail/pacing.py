"""How long to wait for a file, and how many to keep open. None of this changes what is stored in the end."""

import os
import resource
import time
from dataclasses import dataclass

from logpipe.sources.discovery import version


@dataclass(frozen=True)
class Timeouts:
    """How many seconds a file has to stay unchanged before the agent acts."""

    whole_line: float = 0.3
    """Until a last record is stored, in a format whose records have no terminator."""
    torn: float = 10.0
    """Until a record is stored that lacks its terminator or its line feed."""
    problem: float = 2.0
    """Until a file is called unreadable. It may be an archive that is being written."""
    settle: float = 0.3
    """Until a listing is read. One that never rests, such as a history file, is read after ten times this."""
    nul: float = 3.0
    """Until NUL bytes in a text file are taken as final, and not as data that is still on its way over NFS."""
    close: float = 300.0
    """Until a file is closed. So long, it is followed under any name, and after its deletion."""


AT_ONCE = Timeouts(whole_line=0, torn=0, problem=0, close=0)
_REST_SECONDS = 1.0
_LIVE_SECONDS = 300


def is_live(status: os.stat_result) -> bool:
    """Whether the file was written so recently that it goes before the backlog."""
    return time.time() - status.st_mtime < _LIVE_SECONDS


def open_file_limit() -> int:
    """Half of what the process may open, which leaves room for databases, watches and connections."""
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1000 if allowed == resource.RLIM_INFINITY else max(2, min(1000, (allowed - 32) // 2))


class FileActivity:
    """Tracks when a file last changed, by this host's clock or the file's, whichever shows the longer quiet."""

    def __init__(self, status: os.stat_result) -> None:
        self.status = status
        self._changed_at = self._restless_since = time.monotonic()

    def update(self, status: os.stat_result) -> bool:
        """Return whether the file has changed."""
        changed = version(status) != version(self.status)
        self.status = status
        if changed:
            now = time.monotonic()
            if now - self._changed_at > _REST_SECONDS:
                self._restless_since = now
            self._changed_at = now
        return changed

    def quiet_for(self) -> float:
        return max(time.monotonic() - self._changed_at, time.time() - self.status.st_mtime)

    def untouched_for(self) -> float:
        """As `quiet_for`, but a rename or a deletion counts too."""
        return max(time.monotonic() - self._changed_at, time.time() - self.status.st_ctime)

    def has_settled(self, seconds: float) -> bool:
        return self.quiet_for() >= seconds or self._changed_at - self._restless_since > 10 * seconds

    def will_show_a_change(self) -> bool:
        """Whether the next write will change the file's signature. One in the same tick of its clock would not."""
        return self.untouched_for() > (0.05 if self.status.st_ctime_ns % 10**9 else 2.0)
