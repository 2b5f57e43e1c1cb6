"""A worker's process. Its argument is the descriptor of its connection to the parent."""

import gc
import logging
import os
import sys
import threading
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

from logpipe.causes.model import Assignment, Pattern
from logpipe.causes.rules import load_rules
from logpipe.delivery.state import State
from logpipe.enrich.enricher import Enricher
from logpipe.errors import InputError, LogpipeError
from logpipe.parsers.base import Fields
from logpipe.parsers.registry import FORMATS
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.workers.messages import AssignCause, Commit, Done, IsReplacementDue, Replace, Task, WorkerSetup
from logpipe.schema import REVISED_DATASETS
from logpipe.sources.compact import Seen
from logpipe.sources.content import FileContent
from logpipe.tail.batch import PackedBatch, WriteBatch
from logpipe.tail.checkpoints import Checkpoints
from logpipe.tail.context import ReaderContext
from logpipe.tail.cursor import FileCursor
from logpipe.tail.identification import KnownFile, NewFile
from logpipe.tail.inputs import Input
from logpipe.tail.one_pass import FileProgress, FileResult, OnePassReader
from logpipe.tail.recovery import Recovery

_REMEMBERED_SIGNATURES = 10_000
_FOR_THE_PARENT = "its records overwrite those of other files, so the order of the files matters"


class Worker(ReaderContext):
    """The reader context of a worker process. It asks the parent to do everything that needs the lock."""

    def __init__(self, parent: Connection) -> None:
        setup: WorkerSetup = parent.recv()
        gc.set_threshold(setup.gc_threshold)
        enricher = Enricher(setup.config, self._assign)
        recovery = Recovery(lambda: open_store(setup.config), setup.unknown_before)
        checkpoints = Checkpoints(State(setup.state_path))
        self._makes_blocks = False
        batch = WriteBatch(self._keep, lambda: self._makes_blocks)
        super().__init__(checkpoints, batch, enricher, setup.destination, recovery)
        self._parent = parent
        self._inputs = setup.inputs
        self._rules = load_rules(setup.config.holds.rules)
        self._assignments: dict[Pattern, Assignment] = {}
        self._edition = 0
        self._holds: list[Fields] = []
        self._results: list[FileResult] = []
        self._position: FileProgress | None = None
        self.observe = self._holds.append
        self.replacement = self if setup.replace else None

    def run(self) -> None:
        reader = OnePassReader(self, self)
        tasks: list[Task] = self._parent.recv()
        while True:
            for task in tasks:
                self.checkpoints.number_after(task.ids_after)
                reader.add(task.found, self._inputs[task.source])
            reader.finish()
            results, self._results = self._results, []
            returned = {result.path for result in results if result.reason == _FOR_THE_PARENT}
            read = [result for result in results if result.path not in returned]
            tasks = self._ask(Done(read, [task for task in tasks if task.found.path in returned]))

    def open_cursor(
        self, path: str, source: Input, found: KnownFile | NewFile, content: FileContent, status: os.stat_result
    ) -> FileCursor:
        form = found.form if isinstance(found, NewFile) else FORMATS[found.checkpoint.format]
        if form.label in REVISED_DATASETS:
            raise InputError(_FOR_THE_PARENT)
        return super().open_cursor(path, source, found, content, status)

    def commit(self) -> None:
        self.batch.commit()

    def advanced(self, position: FileProgress) -> None:
        self._position = position

    def finished(self, result: FileResult) -> None:
        self._results.append(result)
        self._position = None

    def is_due(self, row_id: int) -> bool:
        self.batch.commit()  # what was read before goes into the spool before the deletions, as in one process
        return bool(self._ask(IsReplacementDue(row_id)))

    def remove(self, known: KnownFile, size: int, ids_given: Seen) -> bool:
        return bool(self._ask(Replace(known, size, ids_given)))

    def _keep(self, batch: PackedBatch) -> None:
        edition, self._makes_blocks = self._ask(Commit(batch, self._holds, self._position))
        self._holds.clear()
        if edition != self._edition or len(self._assignments) > _REMEMBERED_SIGNATURES:
            self._edition, self._assignments = edition, {}

    def _assign(self, reason: str, code: int) -> Assignment:
        pattern = self._rules.pattern(reason, code)
        if pattern not in self._assignments:
            self._assignments[pattern] = self._ask(AssignCause(reason, code))
        return self._assignments[pattern]

    def _ask(self, question: object) -> Any:
        try:
            self._parent.send(question)
            answer = self._parent.recv()
        except (EOFError, OSError):  # a follower would take it for a fault of its file
            sys.exit(1)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _end_with_the_parent() -> None:
    """Nothing is ever written to standard input, and it ends when the parent does, however that comes about."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    with Connection(int(sys.argv[1])) as parent, suppress(EOFError, ConnectionError):
        logging.raiseExceptions = False  # a parent that has gone is noticed at the next question
        logging.getLogger("logpipe").addHandler(QueueHandler(SimpleNamespace(put_nowait=parent.send)))
        try:
            Worker(parent).run()
        except LogpipeError as error:
            parent.send(error)


if __name__ == "__main__":
    main()
