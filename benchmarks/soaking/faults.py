"""What goes wrong around the agent besides a kill: its state and its store are damaged, lost and restored."""

import json
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from soaking.processes import Node, ask

_FAILING_SECONDS = 2
_DEPTH = 1100
_UNDONE = 10_000


class Fault(NamedTuple):
    """One kind of fault, and when it strikes."""

    name: str
    strike: Callable[[], None]
    while_running: bool
    """Otherwise it strikes after the kill."""


class Faults:
    """Brings faults upon one data directory and its store."""

    def __init__(self, data_dir: Path, node: Node | None) -> None:
        self._data_dir = data_dir
        self._node = node
        self._store = data_dir / "logpipe.store.db"
        self._state = data_dir / f"logpipe.{'server' if node else 'store'}-state.db"
        self._backup = data_dir.with_name("backup.db")
        self.all = (
            Fault("passing errors of the state", self._fail_for_a_moment, while_running=True),
            Fault("stores deleted under the agent", self._delete_the_store, while_running=True),
            Fault("damaged checkpoints", self._damage_checkpoints, while_running=False),
            Fault("damaged states", self._damage_the_state, while_running=False),
            Fault("restored stores", self._restore_the_store, while_running=False),
        )

    def back_up(self) -> None:
        if not self._node:
            self._backup.unlink(missing_ok=True)
            with closing(sqlite3.connect(self._store)) as store, closing(sqlite3.connect(self._backup)) as backup:
                store.backup(backup)

    def _fail_for_a_moment(self) -> None:
        self._in_the_state("ALTER TABLE files RENAME TO away")
        time.sleep(_FAILING_SECONDS)
        self._in_the_state("ALTER TABLE away RENAME TO files")

    def _damage_checkpoints(self) -> None:
        self._in_the_state("UPDATE files SET checkpoint = substr(checkpoint, 2) WHERE id % 2 AND length(checkpoint)")

    def _damage_the_state(self) -> None:
        for path in self._data_dir.glob(f"{self._state.name}*"):
            path.write_bytes(b"damaged" * 1000)

    def _delete_the_store(self) -> None:
        for path in self._data_dir.glob(f"{self._store.name}*"):
            path.unlink(missing_ok=True)
        for index in ask(f"{self._node.url}/logpipe-*/_alias") if self._node else ():
            ask(f"{self._node.url}/{index}", "DELETE")

    def _restore_the_store(self) -> None:
        """A server has no folder for snapshots here, so its newest events are deleted in place of that."""
        if not self._node:
            self._delete_the_store()
            shutil.copy(self._backup, self._store)
            return
        self._node.refresh()
        newest = {"size": _UNDONE, "_source": False, "sort": {"@timestamp": "desc"}}
        hits = ask(f"{self._node.url}/logpipe-htcondor.*/_search", "POST", json.dumps(newest).encode())["hits"]["hits"]
        deletions = (json.dumps({"delete": {"_index": hit["_index"], "_id": hit["_id"]}}) + "\n" for hit in hits)
        ask(f"{self._node.url}/_bulk", "POST", "".join(deletions).encode())

    def _in_the_state(self, statement: str) -> None:
        with closing(sqlite3.connect(self._state, timeout=60, isolation_level=None)) as state:
            state.execute(statement)


def set_traps(logs: Path, done: Counter[str]) -> None:
    """A link loop and a folder that is nested deeper than Python can recurse, among the logs."""
    (logs / "loop").symlink_to(logs)
    folder = logs / "deep"
    for _ in range(_DEPTH):
        folder.mkdir()
        folder /= "d"
    done.update(("link loops", "deep folders"))


def clear_traps(logs: Path) -> None:
    """`shutil.rmtree` recurses."""
    for depth in reversed(range(_DEPTH)):
        logs.joinpath("deep", *"d" * depth).rmdir()
