"""The snapshots in a file of what `bjobs` prints, and the lines between its jobs."""

import re

from ..base import Context, Fields, Record, State, TimeSource
from ..listing import FAILED, Listing
from ..text import is_prompt
from .job import JOB_DATASET

EMPTY_QUEUE = re.compile(r"No (?:unfinished )?job found")

_REMEMBERED = 32


class BjobsAnswers:
    """Tracks the snapshot that a parser of `bjobs` is in.

    `state["dated"]` is the time on the last date line. `state["queue_seen"]` is true once bjobs has answered, and false
    while the snapshot holds only other text, such as history or an error.
    """

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._listing = Listing(JOB_DATASET, context, state)

    def announce(self, offset: int, time_ms: int) -> list[Record]:
        self._state["dated"] = time_ms
        self._state.pop("told_in_full", None)
        return self.close() + self._listing.announce(offset, time_ms)

    def answered(self, offset: int, ending: str = "") -> tuple[int, TimeSource]:
        """bjobs has worked. Return the time of the snapshot."""
        self._state["queue_seen"] = True
        if "listing" not in self._state and "dated" in self._state:
            self._listing.open(offset, self._state["dated"])
        time = self._listing.time(offset)
        self._listing.restrict(ending)
        return time

    def row(self, offset: int, event: Fields) -> tuple[int, TimeSource]:
        self.answered(offset)
        return self._listing.row(offset, event)

    def remember(self, event: Fields) -> None:
        """Note a long record. A row for that job adds nothing, as long as its status and the snapshot are the same."""
        self._state["told_in_full"] = [*self._state.get("told_in_full", [])[1 - _REMEMBERED :], _job_and_status(event)]

    def is_repeat(self, event: Fields) -> bool:
        return _job_and_status(event) in self._state.get("told_in_full", ())

    def other_text(self) -> None:
        self._state.setdefault("queue_seen", False)

    def note(self, line: str, offset: int) -> None:
        """Take from a line between jobs what it says about the queue."""
        if EMPTY_QUEUE.match(line):
            self.answered(offset)
        elif line and not is_prompt(line):
            self.other_text()

    def close(self) -> list[Record]:
        # bjobs reports an empty queue on standard error, so a date line with nothing below it means that too.
        return self._listing.close("" if self._state.pop("queue_seen", True) else FAILED)


def _job_and_status(event: Fields) -> str:
    return f"{event.get('job.id')} {event.get('lsf.status')}"
