"""Requests side by side. The standard library's executor would not let the program end while one of them hangs."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def concurrently(work: Callable[[_Task], _Result], tasks: Iterable[_Task], at_once: int) -> list[_Result]:
    """The results in order. After a failure no more is begun, and it is raised once all that was begun has ended."""
    room, failed = threading.Semaphore(at_once), threading.Event()
    futures: list[Future[_Result]] = []

    def run(task: _Task, future: Future[_Result]) -> None:
        try:
            future.set_result(work(task))
        except Exception as error:
            failed.set()
            future.set_exception(error)
        room.release()

    for task in tasks:
        room.acquire()
        if failed.is_set():
            break
        futures.append(Future())
        threading.Thread(target=run, args=(task, futures[-1]), daemon=True).start()
    wait(futures)
    return [future.result() for future in futures]
