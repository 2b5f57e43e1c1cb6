"""Rounds of `correlate` beside `run`, for an agent that has the embedded store.

Each round is a process of its own at a low priority, so that it never holds up reading, and gives its memory back.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

from logpipe.config.tables import Config
from logpipe.errors import LogpipeError
from logpipe.parsers.base import SNAPSHOT
from logpipe.pipeline.destination import open_store
from logpipe.schema import DECISION, EVENT_DATASETS, REVISED_DATASETS
from logpipe.stores.base import Versions

log = logging.getLogger("logpipe.correlate")

_WATCHED = (*EVENT_DATASETS, *REVISED_DATASETS, SNAPSHOT, DECISION)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5.0, 300.0
"""The longest is also the time between rounds while nothing changes, since a source can fall silent."""
_PAUSE_FOR_EACH_SECOND = 10
_LOOK_SECONDS = 0.2
_STOP_SECONDS = 5.0


@contextmanager
def rounds_beside(config: Config) -> Iterator[None]:
    stop = Event()
    thread = Thread(target=_keep_up, args=(config, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_STOP_SECONDS)


def _keep_up(config: Config, stop: Event) -> None:
    known: Versions | None = None
    pause, due = _SHORTEST_PAUSE_SECONDS, 0.0
    while not stop.wait(pause):
        began, pause = time.monotonic(), _SHORTEST_PAUSE_SECONDS
        # The agent reports a store that cannot be opened.
        with suppress(LogpipeError), closing(open_store(config)) as store:
            versions = store.versions(_WATCHED, known or {})
            if versions != known or began >= due:
                _start_round(config, stop)
                busy = (time.monotonic() - began) * _PAUSE_FOR_EACH_SECOND
                known, due = versions, began + _LONGEST_PAUSE_SECONDS
                pause = min(max(pause, busy), _LONGEST_PAUSE_SECONDS)


def _start_round(config: Config, stop: Event) -> None:
    """Return when it has ended. The settings go through a pipe, since they can hold secrets."""
    try:
        with subprocess.Popen(
            (sys.executable, "-P", "-m", __name__),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            process_group=0,
        ) as process:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(pickle.dumps(config), _LOOK_SECONDS)
            while process.poll() is None:
                if stop.wait(_LOOK_SECONDS):
                    process.terminate()
                    return
    except OSError as error:
        log.error("cannot start a round of correlate: %s", error)


def _round() -> None:
    from logpipe.analysis.correlate import correlate
    from logpipe.answers import Answers
    from logpipe.causes.rules import load_rules
    from logpipe.cli.render.terminal import start_logging

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a round can be cut anywhere: the next one finishes it
    os.nice(10)
    start_logging()
    config: Config = pickle.load(sys.stdin.buffer)
    with _reported("correlate"), closing(open_store(config)) as store:
        correlate(store, load_rules(config.holds.rules), config)
    if config.alerts.notify:
        from logpipe.alerts.announcer import Announcer

        with _reported("alerts"), closing(open_store(config)) as store:
            Announcer(config).announce(Answers(store, config))


@contextmanager
def _reported(step: str) -> Iterator[None]:
    try:
        yield
    except LogpipeError as error:
        log.error("%s: %s (trying again in the next round)", step, error)


if __name__ == "__main__":
    _round()
