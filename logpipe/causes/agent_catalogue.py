"""The agent's own copy of which signature belongs to which cause, kept in step with the store's catalogue."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress

import orjson

from logpipe.causes.clustering import Clusterer
from logpipe.causes.model import Assignment, Cluster, Pattern
from logpipe.causes.records import CatalogueEntry, creation, read_entries
from logpipe.causes.rules import Rules
from logpipe.delivery.spool import Spool, SpoolRow, pack
from logpipe.delivery.state import State
from logpipe.errors import LogpipeError
from logpipe.parsers.times import iso
from logpipe.stores.base import Store

log = logging.getLogger(__name__)

_Pair = tuple[Pattern, Cluster]
_SENT_TO = "catalogue_destination"


class AgentCatalogue:
    """Assigns causes to an agent's events, and remembers them in the state.

    Every signature in its table is in the store already, or in the spool. An entry is stored under the names of the
    fields of `Pattern` and `Cluster`.
    """

    def __init__(self, state: State, rules: Rules) -> None:
        self._state = state
        self._rules = rules
        self._unsaved: dict[str, _Pair] = {}
        self._clusterer: Clusterer | None = None
        self._has_changed = threading.Event()
        self.edition = 0
        """Goes up when answers that were given before may no longer hold."""

    def assign(self, reason: str, code: int = 0) -> Assignment:
        if self._clusterer is None or self._has_changed.is_set():
            self._has_changed.clear()
            self._clusterer = None  # so that it is made anew also if this try fails
            self._clusterer = Clusterer(self._rules, (self._unsaved | self.local()).values())
        pattern, cluster, is_new = assignment = self._clusterer.assign(reason, code)
        if is_new:
            self._unsaved[pattern.signature] = pattern, cluster
        return assignment

    def save(self) -> list[SpoolRow]:
        """Return what to spool. Call inside the transaction that spools the events, and `saved` after it."""
        known = "SELECT 1 FROM catalogue WHERE signature = ?"
        new = [pair for signature, pair in self._unsaved.items() if not self._state.execute(known, signature)]
        self._keep(new)
        return _creations(new)

    def saved(self) -> None:
        self._unsaved.clear()

    def send_to(self, destination: str) -> None:
        """Spool the whole table for a store that has not had it."""
        if self._state.note(_SENT_TO) != destination:
            with self._state.transaction():
                Spool(self._state).add(_creations(self.local().values()))
                self._state.set_note(_SENT_TO, destination)

    def adopt(self, entries: Iterable[CatalogueEntry]) -> None:
        """Replace local entries with the store's, where they differ. It may be called from another thread."""
        local = self.local()
        pairs = ((entry.pattern, entry.cluster) for entry in entries)
        if changed := [pair for pair in pairs if local.get(pair[0].signature) != pair]:
            with self._state.transaction():
                self._keep(changed)
            self._has_changed.set()
            self.edition += 1

    def local(self) -> dict[str, _Pair]:
        """The state's entries by signature. A damaged one is left out, and comes back from the store."""
        pairs = {}
        for key, stored in self._state.execute("SELECT * FROM catalogue"):
            with suppress(ValueError, LookupError, TypeError):
                entry = orjson.loads(stored)
                pairs[key] = Pattern(**entry["pattern"]), Cluster(**entry["cluster"])
        return pairs

    def _keep(self, pairs: Iterable[_Pair]) -> None:
        for pattern, cluster in pairs:
            entry = orjson.dumps({"pattern": pattern, "cluster": cluster})
            self._state.execute("INSERT OR REPLACE INTO catalogue VALUES (?, ?)", pattern.signature, entry)


def keep_loading(catalogue: AgentCatalogue, store: Store, stop: threading.Event, interval_seconds: float = 300) -> None:
    """Fetch the store's catalogue until `stop` is set. Give it its own thread and store, so that nothing waits."""
    failures = 0
    with closing(store):
        while not stop.is_set():
            try:
                catalogue.adopt(read_entries(store))
                failures = 0
            except LogpipeError as error:
                failures += 1
                if failures == 2 and not stop.is_set():  # once, and not for a passing fault
                    log.warning("cannot load the catalogue of hold causes, so the local copy serves: %s", error)
            stop.wait(interval_seconds)


def _creations(pairs: Iterable[_Pair]) -> list[SpoolRow]:
    now = iso(time.time_ns() // 10**6)
    return pack([creation(CatalogueEntry(now, pattern, cluster)) for pattern, cluster in pairs])
