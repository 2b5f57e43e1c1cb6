"""A folder and a time limit for one run."""

import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from soaking.processes import SoakError


def run_in_folder(name: str, timeout_seconds: int, passes: Callable[[Path], bool]) -> None:
    """Exit 1, and keep the folder, unless the run passes in time."""
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _interrupt)
    signal.alarm(timeout_seconds)
    folder = Path(tempfile.mkdtemp(prefix=f"logpipe-{name}-"))
    folder.chmod(0o755)  # under root, a node runs as another user
    try:
        if not passes(folder):
            raise SoakError("the store differs from what was written")
    except SoakError as error:
        sys.exit(f"{name}: {error}. The files are in {folder}")
    shutil.rmtree(folder)


def _interrupt(number: int, _frame: object) -> None:
    raise SoakError("out of time (--timeout)" if number == signal.SIGALRM else "interrupted")
