"""Chooses the listings that tell the present state of each schedd or cluster, by their markers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from logpipe.analysis.holds.model import TABLES
from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.queues.rows import FINGERPRINT, PATH, Rows
from logpipe.analysis.series import SAME_RUN_MS, Series, cluster_folders, series_of
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import having, newest_of_each, one_of, other_than, where
from logpipe.stores.query import Query
from logpipe.stores.window import Window, milliseconds

_SUPERSEDED_MS = 86_400_000
"""A listing that is this much older than its owner's newest says nothing about the present."""


class Owner(NamedTuple):
    """Whose queue a listing shows."""

    host: str
    cluster: str = ""
    folder: str = ""
    """Only where nothing else tells two clusters apart."""

    def __str__(self) -> str:
        return f"{self.cluster} on " * bool(self.cluster) + self.host + f" ({self.folder})" * bool(self.folder)


@dataclass(frozen=True)
class StoredListing:
    """One snapshot as the store has it: its marker and its rows."""

    marker: Fields
    rows: list[Fields]
    series_start_ms: int
    """The time of the first listing that is known of its series."""

    @property
    def time_ms(self) -> int:
        return _time(self.marker)

    @property
    def missing_rows(self) -> int:
        return int(self.marker["snapshot.rows"]) - len(self.rows)

    @property
    def is_hold_table(self) -> bool:
        """Of `condor_q`'s tables, only that of `-hold` has the time of a hold."""
        return self.marker["snapshot.dataset"] == TABLES and any("htcondor.status_time" in row for row in self.rows)


class Snapshots:
    """Never chooses one from the future. `owner_fields` are where a marker names its schedd or cluster, if it does."""

    def __init__(self, store: Store, window: Window, datasets: tuple[str, ...], *owner_fields: str) -> None:
        self._store = store
        self._owner_field, *self._subdivisions = owner_fields
        self._markers = where((SNAPSHOT,), window.so_far().on(), one_of("snapshot.dataset", datasets))
        self._rows = Rows(store)

    def latest(self, owner_of: Callable[[Fields], Owner]) -> Iterator[tuple[Owner, list[StoredListing]]]:
        """For each owner, the latest of each of its series, newest first."""
        by_owner: dict[Owner, list[list[Fields]]] = defaultdict(list)
        for markers in self._by_series():
            self._rows.note_ends(markers)
            for owner, own in self._by_owner(markers, owner_of).items():
                by_owner[owner].append(own)
        current: dict[Owner, list[list[Fields]]] = defaultdict(list)
        for owner, series in by_owner.items():
            start_ms = max(_time(markers[0]) for markers in series) - _SUPERSEDED_MS
            for folder, markers in self._with_folders([each for each in series if _time(each[0]) >= start_ms]):
                current[owner._replace(folder=folder)].append(markers)
        self._load(list(chain.from_iterable(current.values())))
        for owner, series in sorted(current.items()):
            listings = chain.from_iterable(map(self._current, series))
            yield owner, sorted(listings, key=lambda listing: _order(listing.marker), reverse=True)

    def _by_series(self) -> list[list[Fields]]:
        """The markers of each, newest first."""
        fields = ("host.name", "snapshot.dataset", *self._subdivisions)
        found: list[Fields] = []
        for last in newest_of_each(self._store, self._markers, *fields):
            same = (having(field, last.get(field)) for field in fields)
            found += self._last_days(where((SNAPSHOT,), self._markers.condition, *same))
        filters = JobLookup(self._store).filters_in(found)
        series: dict[tuple[str, str, Series], list[Fields]] = defaultdict(list)
        for marker in found:
            series[marker["host.name"], marker["snapshot.dataset"], series_of(marker[PATH], filters)].append(marker)
        return [sorted(markers, key=_order, reverse=True) for markers in series.values()]

    def _last_days(self, query: Query) -> Iterator[Fields]:
        """The markers of each owner's last day. Once all that were met are past it, a new search skips the rest."""
        field = self._owner_field
        starts: dict[str | None, int] = {}
        rest: Query | None = query
        while rest:
            with closing(self._store.search(rest)) as markers:
                rest, earliest_ms = None, 0
                for marker in markers:
                    time_ms, owner = _time(marker), marker.get(field)
                    if owner not in starts:
                        earliest_ms = starts[owner] = time_ms - _SUPERSEDED_MS
                    if time_ms >= starts[owner]:
                        yield marker
                    elif time_ms < earliest_ms:
                        rest = query.narrowed(other_than(field, starts)).narrowed(Window(until_ms=time_ms + 1).on())
                        break

    def _by_owner(self, markers: list[Fields], owner_of: Callable[[Fields], Owner]) -> dict[Owner, list[Fields]]:
        """An empty listing may name no owner, and then speaks for all of its series."""
        for_all: list[Fields] = []
        named: dict[Owner, list[Fields]] = defaultdict(list)
        for marker in markers:
            is_for_all = self._owner_field not in marker and not marker["snapshot.rows"]
            (for_all if is_for_all else named[owner_of(marker)]).append(marker)
        found = {owner: sorted(own + for_all, key=_order, reverse=True) for owner, own in named.items()}
        found = found or {owner_of(markers[0]): markers}
        if not series_of(markers[0][PATH]).is_of_all_owners:
            return found
        return {owner: own for owner, own in found.items() if own[0][FINGERPRINT] == markers[0][FINGERPRINT]}

    def _with_folders(self, series: list[list[Fields]]) -> Iterator[tuple[str, list[Fields]]]:
        unnamed = [
            None if any(self._owner_field in each for each in markers) else series_of(markers[0][PATH])
            for markers in series
        ]
        folders = cluster_folders(filter(None, unnamed))
        for its, markers in zip(unnamed, series, strict=True):
            yield folders.get(its, "") if its else "", markers

    def _load(self, series: list[list[Fields]]) -> None:
        """Read ahead, for all series at once, nearly all that `_current` asks for."""
        runs = list(map(_first_run, series))
        self._rows.load(marker for run, _ in runs for marker in run)
        doubtful = (
            earlier
            for run, earlier in runs
            if any(listing.missing_rows or listing.is_hold_table for listing in self._listings(run, 0))
        )
        self._rows.load(marker for earlier in doubtful for marker in _first_run(earlier)[0])

    def _current(self, markers: list[Fields]) -> list[StoredListing]:
        start_ms = _time(markers[-1])
        first, earlier = _first_run(markers)
        run = self._listings(first, start_ms)
        if earlier and any(listing.missing_rows for listing in run):  # a marker can be searchable before its rows
            second, rest = _first_run(earlier)
            before = self._listings(second, start_ms)
            if not any(listing.missing_rows for listing in before):
                run, earlier = before, rest
        if earlier and all(listing.is_hold_table for listing in run):  # one file may have both views in turn
            run += [each for each in self._listings(_first_run(earlier)[0], start_ms) if not each.is_hold_table]
        return run

    def _listings(self, markers: list[Fields], start_ms: int) -> list[StoredListing]:
        self._rows.load(markers)
        return [StoredListing(marker, self._rows.of(marker), start_ms) for marker in markers]


def _first_run(markers: list[Fields]) -> tuple[list[Fields], list[Fields]]:
    """The markers of the listings that were taken together with the newest, and those before them."""
    size = next((at for at, marker in enumerate(markers) if not _same_run(markers[0], marker)), len(markers))
    return markers[:size], markers[size:]


def _same_run(newer: Fields, older: Fields) -> bool:
    was_overwritten = newer[PATH] == older[PATH] and newer[FINGERPRINT] != older[FINGERPRINT]
    return _time(newer) - _time(older) <= SAME_RUN_MS and not was_overwritten


def _time(marker: Fields) -> int:
    return milliseconds(marker["snapshot.time"])


def _order(marker: Fields) -> tuple[str, int, str]:
    return marker["snapshot.time"], marker["log.offset"], marker[PATH]
