"""The parent's side: starts workers as there is work for them, and does all that they ask for."""

import gc
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Pipe, wait

from logpipe.causes.model import Assignment
from logpipe.errors import LogpipeError, WorkerError
from logpipe.pipeline.session import Session
from logpipe.pipeline.workers.messages import (
    AssignCause,
    Commit,
    Committed,
    Done,
    IsReplacementDue,
    Replace,
    Task,
    WorkerSetup,
)
from logpipe.pipeline.workers.schedule import Schedule
from logpipe.sources.discovery import Found
from logpipe.sources.names import as_text
from logpipe.tail.inputs import Input
from logpipe.tail.one_pass import FileProgress, OnePassReader, ReadListener

log = logging.getLogger(__name__)

_SENDER_IS_BEHIND = 5000
"""Writes in the spool. With fewer, the parent has the time to make the embedded store's blocks itself."""


class _Process:
    """The parent's handle on one worker process."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.position: FileProgress | None = None
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                # It imports from where this process does, and never from a folder of logs that it is started in.
                (sys.executable, "-P", "-m", "logpipe.pipeline.workers", str(theirs.fileno())),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which ends its workers
            )

    def send(self, message: object) -> None:
        try:
            self.connection.send(message)
        except OSError:
            raise self._ended() from None

    def receive(self) -> object:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise self._ended() from None

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self.connection.close()

    def _ended(self) -> WorkerError:
        status = self._process.wait()
        how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        files = [as_text(task.found.path) for task in self.tasks]
        doing = f" while it had {files[0]}" if files else ""
        others = f" and {len(files) - 1} more" if files[1:] else ""
        return WorkerError(f"a worker ended with {how}{doing}{others}. Nothing is lost: the next ingest goes on")


class Pool:
    """Reads files once, like a `OnePassReader`, but in up to `size` worker processes."""

    def __init__(self, session: Session, listener: ReadListener, inputs: Sequence[Input], size: int) -> None:
        self._session = session
        self._listener = listener
        self._inputs = inputs
        self._size = size
        self._schedule = Schedule(size)
        self._workers: list[_Process] = []
        self._returned: list[Task] = []

    def add(self, found: Found, source: Input) -> None:
        self._schedule.add(Task(self._session.checkpoints.reserve_ids(), found, self._inputs.index(source)))
        while self._schedule.is_full:
            self._serve()

    def finish(self) -> None:
        while not self._schedule.is_finished:
            self._serve()
        reader = OnePassReader(self._session, self._listener)
        for task in sorted(self._returned):
            reader.add(task.found, self._inputs[task.source])
        self._returned.clear()
        reader.finish()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _serve(self) -> None:
        self._hand_out()
        ready = wait([worker.connection for worker in self._workers])
        for worker in self._workers:
            if worker.connection in ready:
                self._answer(worker)

    def _hand_out(self) -> None:
        idle = [worker for worker in self._workers if not worker.tasks]
        while (idle or len(self._workers) < self._size) and (tasks := self._schedule.take()):
            worker = idle.pop() if idle else self._start()
            worker.tasks = tasks
            worker.send(tasks)

    def _start(self) -> _Process:
        session, worker = self._session, _Process()
        self._workers.append(worker)
        path, replace = session.state.path, session.replacement is not None
        past = session.destination, session.recovery.unknown_before
        worker.send(WorkerSetup(session.config, self._inputs, path, *past, replace, gc.get_threshold()[0]))
        return worker

    def _answer(self, worker: _Process) -> None:
        replacement = self._session.replacement
        match worker.receive():
            case Commit() as commit:
                self._keep(worker, commit)
            case AssignCause(reason, code):
                worker.send(self._assignment(reason, code))
            case IsReplacementDue(row_id):
                worker.send(replacement and replacement.is_due(row_id))
            case Replace(known, size, ids_given):
                worker.send(replacement and replacement.remove(known, size, ids_given))
            case logging.LogRecord() as record:
                log.handle(record)
            case Done() as done:
                self._take_back(worker, done)
            case LogpipeError() as error:
                raise error

    def _assignment(self, reason: str, code: int) -> Assignment | Exception:
        """An error goes to the worker, which knows the record that it is about."""
        try:
            return self._session.catalogue.assign(reason, code)
        except Exception as error:
            return error

    def _keep(self, worker: _Process, commit: Commit) -> None:
        session = self._session
        self._listener.commit()  # the deletions of a replacement go first, and a full spool stops everything here
        wants_blocks = session.waiting_blocks is not None and session.spool.backlog().writes > _SENDER_IS_BEHIND
        session.keep(commit.batch)
        worker.send(Committed(session.catalogue.edition, wants_blocks))
        for event in commit.holds:
            session.observe(event)
        worker.position = commit.position
        self._show_progress()

    def _take_back(self, worker: _Process, done: Done) -> None:
        for task in worker.tasks:
            self._schedule.finish(task)
        worker.tasks, worker.position = [], None
        self._returned += done.returned
        for result in done.results:
            self._listener.finished(result)
        self._show_progress()

    def _show_progress(self) -> None:
        if positions := [worker.position for worker in self._workers if worker.position]:
            paths, sizes, events = zip(*positions, strict=True)
            self._listener.advanced(FileProgress(paths[0], sum(sizes), sum(events)))
