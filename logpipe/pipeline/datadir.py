"""The data directory: the names of its files, the manifest that pins its format and host, and the agent's lock."""

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

import orjson

from logpipe import sqlite
from logpipe.config.tables import Config
from logpipe.delivery.state import State, refuse_newer_format
from logpipe.drafts import Draft
from logpipe.errors import DataDirError
from logpipe.sources.discovery import describe

FORMAT_VERSION = 1


class DataDir:
    """The folder that holds an agent's state and the embedded store.

    A server and the embedded store each have their own state, so a file that is in one is still sent to the other.
    """

    def __init__(self, config: Config) -> None:
        self.path = config.data_dir.absolute()
        self.uses_server = bool(config.elasticsearch.url or config.elasticsearch.cloud_id)
        self.store_path = self.path / f"{config.index_prefix}.store.db"
        stem = f"{config.index_prefix}.{'server' if self.uses_server else 'store'}"
        self.state_path = self.path / f"{stem}-state.db"
        self.alerts_path = self.path / f"{stem}-alerts.json"
        self._manifest_path = self.path / sqlite.MANIFEST

    def read_state(self) -> State:
        """The state as it is, for a command that may run beside an agent. It creates nothing."""
        self.manifest()
        return State(self.state_path if self.state_path.exists() else None)

    def require_state(self) -> None:
        self.manifest()
        if self.state_path.exists():
            return
        others = ", ".join(sorted(path.name for path in self.path.glob("*-state.db")))
        hint = f"it has {others}, so give the agent's --es and --index-prefix" if others else "check --data-dir"
        raise DataDirError(f"no agent has used {self.state_path} yet; {hint}")

    def default_host(self) -> str:
        """This host's name as it was at first use, since ids depend on it and a host can be renamed."""
        return str(self.manifest().get("host") or socket.gethostname())

    def create(self) -> None:
        with self._explained():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.manifest():
                with closing(Draft(self._manifest_path, mode=0o600)) as draft:
                    draft.publish(orjson.dumps({"format": FORMAT_VERSION, "host": socket.gethostname()}) + b"\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other agents out. The kernel holds the lock, so it ends with the process, however that ends."""
        self.create()
        with self._explained():
            sqlite.create(self.path / "lock")
            lock = (self.path / "lock").open("r+b", buffering=0)
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DataDirError(
                    f"{self.path} is in use by another logpipe agent (process {_holder(lock)}); "
                    "stop it, or use another --data-dir"
                ) from None
            with self._explained():
                lock.write(f"{os.getpid():<10}\n".encode())
            yield

    def agent_pid(self) -> int | None:
        """The process that holds the lock. Taking the lock to find out could turn away an agent that is starting."""
        try:
            with (self.path / "lock").open("rb") as lock:
                pid = int(_holder(lock))
                held = rf"FLOCK +ADVISORY +WRITE +{pid} +\w+:\w+:{os.fstat(lock.fileno()).st_ino} "
                return pid if re.search(held, Path("/proc/locks").read_text()) else None
        except (OSError, ValueError):
            return None

    def manifest(self) -> dict[str, object]:
        """The content of `logpipe.json`, or nothing before first use. A damaged or newer one is an error."""
        with self._explained():
            if not self._manifest_path.exists():
                return {}
            try:
                manifest = dict(orjson.loads(self._manifest_path.read_bytes()))
                refuse_newer_format(self.path, manifest["format"], FORMAT_VERSION)
            except (ValueError, TypeError, KeyError):
                raise DataDirError(
                    f"{self._manifest_path} is damaged. It pins this host's name: delete it, and if the host has been "
                    "renamed, set the old name as `host`"
                ) from None
        return manifest

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataDirError(f"cannot use the data directory {self.path}: {describe(error)}") from error


def _holder(lock: IO[bytes]) -> str:
    return lock.read(10).decode(errors="replace").strip() or "unknown"
