"""Snapshots that are dated in the future. No analysis takes one for the present, and none keeps quiet about it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from logpipe.analysis.coverage.sources import LSF_QUEUE, SLURM_QUEUE, YARN_DUMPS
from logpipe.analysis.holds.model import ADS, TABLES
from logpipe.analysis.queues.model import System
from logpipe.analysis.queues.rows import PATH
from logpipe.analysis.series import series_of
from logpipe.analysis.sites import site_in
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.times import DAY_MS, iso
from logpipe.phrases import first_few
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import Query
from logpipe.stores.window import Window, future_ms, milliseconds

_SNAPSHOTS: dict[System, tuple[Query, str]] = {
    "htcondor": (where((SNAPSHOT,), one_of("snapshot.dataset", (ADS, TABLES))), "job.submit_host"),
    "yarn": (YARN_DUMPS.query, "observer.site"),
    "slurm": (SLURM_QUEUE.query, "slurm.cluster"),
    "lsf": (LSF_QUEUE.query, "lsf.cluster"),
}
"""What finds one document for each snapshot, and the field in which that may name its schedd or cluster."""

_Place = tuple[str, str]
"""The host, and the folder or the command."""


class FutureSnapshot(NamedTuple):
    """The latest that one schedd or cluster has."""

    system: System
    host: str
    path: str
    time_ms: int
    hides_queue: bool
    """No other snapshot stands in for it, or they keep coming early, as with a wrong time zone."""

    def __str__(self) -> str:
        return f"{self.path} on {self.host} is dated {iso(self.time_ms)[:16].replace('T', ' ')} UTC"

    def as_data(self) -> Fields:
        """An item of `future_snapshots` in a command's JSON."""
        data = self._asdict()
        data["time"] = iso(data.pop("time_ms"))
        return data


def future_snapshots(
    store: Store, window: Window, site: str | None = None, systems: Iterable[System] = _SNAPSHOTS
) -> list[FutureSnapshot]:
    """Those within the window. `site` does not narrow HTCondor's, since any schedd may have a site's jobs."""
    return [each for system in systems for each in _of_system(store, window, site, system)]


def future_warnings(snapshots: Sequence[FutureSnapshot]) -> list[str]:
    advice = "a snapshot from the future does not count as the latest; check the clock and the time zone"
    return [f"{advice}: {first_few(snapshots)}"] if snapshots else []


def _of_system(store: Store, window: Window, site: str | None, system: System) -> Iterator[FutureSnapshot]:
    query, owner_field = _SNAPSHOTS[system]
    if site and system != "htcondor":
        query = query.narrowed(site_in("observer.site", site))
    fields, start_ms = ("host.name", PATH, owner_field), future_ms()
    found: dict[_Place, dict[str | None, list[Fields]]] = defaultdict(lambda: defaultdict(list))
    for each in store.select(query.narrowed(window.on()).narrowed(Window(start_ms).on()), fields):
        found[_place(each)][each.get(owner_field)].append(each)
    if not found:
        return
    alone = {place: set(owners) for place, owners in found.items()}
    with closing(store.select(query.narrowed(window.so_far().on()), fields)) as others:
        for other in others:
            if (place := _place(other)) in alone:
                alone[place] -= {None, other[owner_field]} if owner_field in other else alone[place]
                if not alone[place]:
                    del alone[place]
                if not alone:
                    break
    for place, owners in found.items():
        for owner, own in owners.items():
            times = {milliseconds(each["@timestamp"]) for each in own}
            hides_queue = owner in alone.get(place, ()) or sum(time < start_ms + DAY_MS for time in times) > 1
            yield FutureSnapshot(system, place[0], own[0][PATH], max(times), hides_queue)


def _place(snapshot: Fields) -> _Place:
    return snapshot["host.name"], series_of(snapshot[PATH]).place
