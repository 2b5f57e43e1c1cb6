"""Runs writes in daemon threads. The standard executor would keep the program from ending while one hangs."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def begin(work: Callable[[_Task], _Result], task: _Task) -> Future[_Result]:
    """Start the work in a thread of its own."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(task))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def concurrently(work: Callable[[_Task], _Result], tasks: Iterable[_Task], at_once: int) -> list[_Result]:
    """The results in order. After a failure no more is begun, and it is raised once all that was begun has ended."""
    futures: list[Future[_Result]] = []
    running: set[Future[_Result]] = set()
    for task in tasks:
        if len(running) == at_once:
            ended, running = wait(running, return_when=FIRST_COMPLETED)
            if any(future.exception() for future in ended):
                break
        futures.append(begin(work, task))
        running.add(futures[-1])
    wait(running)
    return [future.result() for future in futures]
