"""Writes a file so that a reader sees the old content or the new, and never a part, even after a crash."""

import os
import shutil
from pathlib import Path


class Draft:
    """A temporary file beside `target`, which takes its place when it is published. Close it in any case."""

    def __init__(self, target: Path, mode: int = 0o666) -> None:
        self._target = target
        self._path = target.with_name(f".logpipe-draft-{os.urandom(6).hex()}")
        self._path.touch(mode, exist_ok=False)

    def publish(self, content: bytes) -> None:
        """A target that exists keeps its permissions."""
        with self._path.open("wb") as file:
            if self._target.exists():
                shutil.copymode(self._target, self._path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._path.replace(self._target)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
