"""Reads the rows of any number of listings in a few searches."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from operator import itemgetter

from logpipe.parsers.base import Fields
from logpipe.stores.base import Store, order_of
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, one_of, where
from logpipe.stores.query import Exists, Not

FINGERPRINT = "log.file.fingerprint"
PATH = "log.file.path"

_OFFSET = itemgetter("log.offset")

_Place = tuple[str, ...]
"""The dataset of some rows, and the values that they share with their markers."""


class Rows:
    """A listing's rows have its marker's host, time and file, and lie between it and the file's next listing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ends: dict[str, int] = {}
        """By marker: where the next listing starts, if it has the same file and time."""
        self._found: dict[str, dict[str, Fields]] = {}
        """By the marker's id, and then the row's."""

    def note_ends(self, markers: list[Fields]) -> None:
        """`markers` are those of one series, newest first."""
        starts: dict[tuple[str, str], int] = {}
        for marker in markers:
            place = marker[FINGERPRINT], marker["snapshot.time"]
            if place in starts:
                self._ends[marker["event.id"]] = starts[place]
            starts[place] = marker["log.offset"]

    def of(self, marker: Fields) -> list[Fields]:
        """For a marker that was loaded."""
        return sorted(self._found[marker["event.id"]].values(), key=order_of, reverse=True)

    def load(self, markers: Iterable[Fields]) -> None:
        new = {marker["event.id"]: marker for marker in markers if marker["event.id"] not in self._found}
        self._found |= {id_: {} for id_ in new}
        # A row that was stored before its file was overwritten has the old fingerprint, and only its path will find it.
        for field in (FINGERPRINT, PATH):
            shared = (field, "snapshot.time", "host.name")
            by_place: dict[_Place, list[Fields]] = defaultdict(list)
            for marker in sorted(filter(self._lacks_rows, new.values()), key=_OFFSET):
                by_place[marker["snapshot.dataset"], *(marker[name] for name in shared)].append(marker)
            for places in batched(sorted(by_place), VALUES_PER_QUERY):
                self._search({place: by_place[place] for place in places}, shared)

    def _lacks_rows(self, marker: Fields) -> bool:
        return bool(len(self._found[marker["event.id"]]) < marker["snapshot.rows"])

    def _search(self, by_place: dict[_Place, list[Fields]], shared: tuple[str, ...]) -> None:
        markers = [marker for there in by_place.values() for marker in there]
        datasets = tuple({marker["snapshot.dataset"] for marker in markers})
        alike = (one_of(name, {marker[name] for marker in markers}) for name in shared)
        query = where(datasets, *alike, Not(Exists("snapshot.view")))
        wanted = sum(marker["snapshot.rows"] - len(self._found[marker["event.id"]]) for marker in markers)
        with closing(self._store.search(query)) as rows:
            for row in rows:
                there = by_place.get((row["event.dataset"], *(row[name] for name in shared)), [])
                if position := bisect_right(there, row["log.offset"], key=_OFFSET):
                    wanted -= self._add(there[position - 1], row)
                if not wanted:  # this spares a scan of older rows
                    return

    def _add(self, marker: Fields, row: Fields) -> bool:
        found, end = self._found[marker["event.id"]], self._ends.get(marker["event.id"])
        fits = self._lacks_rows(marker) and row["event.id"] not in found and (end is None or row["log.offset"] < end)
        if fits:
            found[row["event.id"]] = row
        return fits
