"""Takes a command's output into a file, within limits of time and size."""

import os
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from logpipe.errors import InputError
from logpipe.sources.discovery import describe

MAX_CAPTURE_BYTES = 2 * 2**30
_KEPT_OF_ERRORS = 4096
_PIPE_BYTES = 2**16


class CaptureLimits:
    """Limits the time and the output of one command. The output may take half of the free space in `folder`."""

    def __init__(self, seconds: float, folder: Path, cancelled: Callable[[], bool]) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._cancelled = cancelled
        self._max_bytes = min(MAX_CAPTURE_BYTES, shutil.disk_usage(folder).free // 2)
        self._folder = folder

    def check_time(self, grace: float = 0) -> None:
        if self._cancelled():
            raise InputError("stopped with the agent")
        if time.monotonic() > self._end + grace:
            raise InputError(f"no result within the timeout of {self._seconds:g} s")

    def check_size(self, size: int) -> None:
        if size > self._max_bytes:
            why = "" if self._max_bytes == MAX_CAPTURE_BYTES else f", half of the free space in {self._folder}"
            raise InputError(f"the output is over the limit of {self._max_bytes >> 20} MiB{why}")


def run_command(
    arguments: Sequence[str], output: IO[bytes], limits: CaptureLimits, variables: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """Return the exit status and the start of standard error. Raises InputError unless it got the whole output.

    `variables` are added to the environment. Our own hold secrets, so the command gets none of those.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOGPIPE_")}
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, **(variables or {})},
            start_new_session=True,  # with no terminal, on which it could ask for a password
        )
    except OSError as error:
        raise InputError(f"cannot start {arguments[0]}: {describe(error)}") from error
    with process:
        try:
            errors = _collect(process, output, limits)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)  # a wrapper script's children too
    return process.returncode, errors


def _collect(process: subprocess.Popen[bytes], output: IO[bytes], limits: CaptureLimits) -> bytes:
    """Read until the command has ended, and not until its pipes close: a child that it leaves may hold them."""
    errors, size = b"", 0
    with selectors.DefaultSelector() as pipes:
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipes.register(pipe, selectors.EVENT_READ)
        while True:
            has_ended = process.poll() is not None
            ready = pipes.select(0 if has_ended else 0.05)
            if has_ended and not ready:
                output.flush()
                return errors
            limits.check_time()
            for key, _ in ready:
                piece = os.read(key.fd, _PIPE_BYTES)
                limits.check_size(size := size + len(piece))
                if not piece:
                    pipes.unregister(key.fd)
                elif key.fileobj is process.stdout:
                    output.write(piece)
                else:
                    errors += piece[: _KEPT_OF_ERRORS - len(errors)]
