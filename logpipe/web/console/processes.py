"""Does the work of each request in a process of its own, which the kernel ends at the time limit.

A thread could not be stopped in the middle of a query or of Python's own work, and would slow the others down. A search
server cancels a search when its connection closes.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import traceback
from collections.abc import Callable
from typing import NoReturn, TypeVar

from logpipe.errors import LogpipeError, WorkerError

log = logging.getLogger(__name__)

T = TypeVar("T")


async def in_own_process(work: Callable[[], T], seconds: float) -> T:
    """Raises `TimeoutError`, or the `LogpipeError` that the work raised. Cancelling this ends the process too.

    The process is a fork, so the caller must have no other thread and no open store.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (pid := os.fork()):
                _run(work, seconds, theirs.fileno())
        parts = []
        try:
            ours.setblocking(False)
            while part := await asyncio.get_running_loop().sock_recv(ours, 2**20):
                parts.append(part)
        finally:
            os.kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == -signal.SIGALRM:
        raise TimeoutError
    try:
        result: T | LogpipeError = pickle.loads(b"".join(parts))
    except (EOFError, pickle.UnpicklingError):
        raise WorkerError("the answer could not be worked out; the console's own log may say why") from None
    if isinstance(result, LogpipeError):
        raise result
    return result


def _run(work: Callable[[], object], seconds: float, pipe: int) -> NoReturn:
    try:
        gc.freeze()  # or a socket of the parent's could be collected, and close a number that is in use again
        signal.set_wakeup_fd(-1)
        for kind in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(kind, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        os.closerange(3, pipe)  # or the browsers' connections, and the port, would stay open for as long as this runs
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        try:
            result = work()
        except LogpipeError as error:
            result = error
        signal.setitimer(signal.ITIMER_REAL, 0)
        with os.fdopen(pipe, "wb", closefd=False) as output:
            pickle.dump(result, output)
    except Exception:
        log.error("a request failed: %s", " ".join(traceback.format_exc(limit=-3).split()))
    finally:
        os._exit(0)
