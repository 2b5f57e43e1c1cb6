"""Tells the operator why delivery is stuck, in the log and in `status`, without saying it at every try."""

import logging
import time

from logpipe.delivery.state import State
from logpipe.errors import LogpipeError

log = logging.getLogger(__name__)

_REPEAT_WARNING_SECONDS = 300


class DeliveryStatus:
    def __init__(self, state: State, store_name: str) -> None:
        self._state = state
        self._store_name = store_name
        self._last_error = state.note("last_error")
        self._warned: dict[str, float] = {}

    def report(self, problem: str, is_new: bool) -> None:
        self.warn(f"{problem} (events wait in the spool; retrying)")
        if is_new:
            self._note_error({"time_ms": time.time_ns() // 10**6, "message": problem, "resolved": False})

    def recover(self, was_stuck: bool) -> None:
        if self._last_error and not self._last_error["resolved"]:  # it may be an earlier run's
            self._note_error(self._last_error | {"resolved": True})
        if was_stuck:
            log.info("delivery to %s works again", self._store_name)
            self._warned.clear()

    def _note_error(self, note: dict[str, object]) -> None:
        self._last_error = note
        try:
            self._state.set_note("last_error", note)
        except LogpipeError as error:
            self.warn(str(error))

    def warn(self, message: str) -> None:
        now = time.monotonic()
        self._warned = {text: then for text, then in self._warned.items() if now - then < _REPEAT_WARNING_SECONDS}
        if message not in self._warned:
            self._warned[message] = now
            log.warning("%s", message)
