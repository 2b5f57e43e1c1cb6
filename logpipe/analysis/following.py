"""Tells which matches of a search have been stored since the last look.

A store keeps no order of arrival, and an event can arrive long after its stamp. So the ids of the newest matches are
remembered, and the store's count says how many others there are to find.
"""

import logging
import time
from contextlib import closing
from itertools import islice

from logpipe.analysis.search import Search
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.query import Query, Range

log = logging.getLogger(__name__)

REMEMBERED = 100_000
"""A late event is found unless at least this many matches are newer."""
_ALWAYS_COMPARED = 40
_SECONDS_BETWEEN_FULL_LOOKS = 60
"""An event that is deleted while another is stored leaves the count as it was."""


class Arrivals:
    """Gives each match of one search once. After an error of the store it can simply be asked again."""

    def __init__(self, store: Store, query: Query, site: str | None) -> None:
        self._store = store
        self._query = query
        self._site = site
        self._times: dict[str, str] = {}
        """The `@timestamp` of each known match, by its id. None is older than `_horizon`."""
        self._horizon: str | None = None
        self._deleted = 0
        self._next_full_look = 0.0

    def skip_stored(self, but_newest: int | None, before: str | None = None) -> list[Fields]:
        """Take what is stored, with a stamp before that time, as known. Return the newest of it, oldest first."""
        query = self._query.narrowed(Range("@timestamp", high=before, include_high=False)) if before else self._query
        search = Search(self._store, query, self._site)
        times: dict[str, str] = {}
        horizon = None
        with closing(self._store.select(search.query, ())) as stored:
            for number, event in enumerate(stored, 1):
                if horizon and event["@timestamp"] < horizon:
                    break
                times[event["event.id"]] = event["@timestamp"]
                horizon = event["@timestamp"] if number == REMEMBERED else horizon
        shown = []
        if but_newest != 0:
            with closing(search.hits(None)) as hits:
                known = (hit for hit in hits if hit["event.id"] in times or hit["@timestamp"] < (horizon or ""))
                shown = list(islice(known, but_newest))
        self._times = times
        self._move_horizon(horizon)
        self._next_full_look = time.monotonic() + _SECONDS_BETWEEN_FULL_LOOKS
        return shown[::-1]

    def new(self) -> list[Fields]:
        """The matches that are not known yet, oldest first."""
        query = self._query.narrowed(Range("@timestamp", self._horizon)) if self._horizon else self._query
        search = Search(self._store, query, self._site)
        expected = self._store.count(search.query) - len(self._times) + self._deleted
        is_full = expected < 0 or time.monotonic() >= self._next_full_look
        found: dict[str, Fields] = {}
        known = 0
        with closing(search.hits(None)) as hits:
            for hit in hits:
                if hit["event.id"] in self._times:
                    known += 1
                else:
                    found[hit["event.id"]] = hit
                if not is_full and len(found) >= expected and known >= _ALWAYS_COMPARED:
                    break
            else:
                self._deleted = len(self._times) - known
                self._next_full_look = time.monotonic() + _SECONDS_BETWEEN_FULL_LOOKS
        self._times |= {id_: hit["@timestamp"] for id_, hit in found.items()}
        if found and len(self._times) > 2 * REMEMBERED:
            self._move_horizon(sorted(self._times.values())[-REMEMBERED])
        return list(found.values())[::-1]

    def _move_horizon(self, horizon: str | None) -> None:
        if horizon is None or horizon == self._horizon:
            return
        if self._horizon is None:
            log.info("so many events match that those which arrive with a stamp before %s are left out", horizon)
        self._times = {id_: stamp for id_, stamp in self._times.items() if stamp >= horizon}
        self._horizon, self._next_full_look = horizon, 0.0
