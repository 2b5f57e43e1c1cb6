"""What each receiver was told, and what still waits for it. The names of these fields are a stored format."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Literal

import orjson
from pydantic import BaseModel, Field

from logpipe.alerts.messages import Notice
from logpipe.delivery.state import refuse_newer_format
from logpipe.drafts import Draft
from logpipe.errors import DataDirError
from logpipe.sources.discovery import describe

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

Stage = Literal["unannounced", "declared", "open", "ended"]
"""What a receiver last heard of an incident. `declared` is open, within a downtime."""


class KnownIncident(BaseModel):
    """An incident as the last round saw it."""

    id: str
    scope: str
    subject: str
    ces: list[str]
    submit_hosts: list[str]
    signals: list[str]
    start_ms: int
    last_ms: int
    stage: Stage

    @property
    def awaits_its_end(self) -> bool:
        return self.stage in ("declared", "open")


class KnownSilence(BaseModel):
    """An input whose silence was announced."""

    host: str
    input: str
    kind: str
    last_heartbeat: str


class ReceiverState(BaseModel):
    """Each receiver has its own, so one that is new or was away hears what it does not know yet."""

    checked_ms: int | None = None
    """The time of the last round."""
    incidents: list[KnownIncident] = []
    announced: dict[str, int] = {}
    """Suspect nodes and losses, each with the time until which it is no news."""
    silent_inputs: list[KnownSilence] = []
    is_writing: dict[str, bool] = {}
    """Each batch system on a host whose files were once seen fresh, and whether they still are."""
    outbox: list[Notice] = []


class AlertState(BaseModel):
    """The content of the file."""

    format: int = FORMAT_VERSION
    salt: str = Field(default_factory=lambda: os.urandom(16).hex())
    receivers: dict[str, ReceiverState] = {}


class AlertFile:
    """The state in the data directory. A save replaces it whole, and any thread may save."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saving = Lock()
        self.state = self._read()

    def save(self) -> None:
        with self._saving, closing(Draft(self._path, mode=0o600)) as draft:
            draft.publish(self.state.model_dump_json().encode())

    def _read(self) -> AlertState:
        try:
            values = orjson.loads(self._path.read_bytes())
            refuse_newer_format(self._path, values["format"], FORMAT_VERSION)
            return AlertState.model_validate(values)
        except FileNotFoundError:
            return AlertState()
        except (ValueError, TypeError, KeyError):
            log.warning("%s is damaged, so what is wrong at present is announced again", self._path)
            return AlertState()


@contextmanager
def locked_alert_file(path: Path) -> Iterator[AlertFile]:
    """Another process waits, and then finds that the news is told."""
    try:
        with os.fdopen(os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield AlertFile(path)
    except OSError as error:
        raise DataDirError(f"cannot keep track of alerts in {path}: {describe(error)}") from error
