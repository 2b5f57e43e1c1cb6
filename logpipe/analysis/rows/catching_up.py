"""Brings the saved holds and incidents up to date in memory, by redoing only what the changed hours can affect."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.memo import Memo
from logpipe.analysis.outages.failures import failed_ms
from logpipe.analysis.outages.incidents import FoundIncidents, IncidentFinder, influence_ms
from logpipe.analysis.outages.model import Thresholds
from logpipe.analysis.outages.traffic import Traffic
from logpipe.analysis.rows.bookmarks import Bookmark, Hours, few, windows_of, within
from logpipe.analysis.rows.hold_pages import HoldPages
from logpipe.analysis.rows.incident_pages import IncidentPages
from logpipe.analysis.rows.names import NotingLookup
from logpipe.causes.catalogue import Causes
from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.times import DAY_MS, HOUR_MS
from logpipe.schema import HEARTBEAT, HOLD, INCIDENT, INCIDENT_PART
from logpipe.stores.base import Store
from logpipe.stores.lookups import recorded_span, where
from logpipe.stores.window import ALWAYS, Window

_SIGNS = (*SOURCES, SNAPSHOT, DAEMONS)
"""The datasets that can change an incident which has ended."""
_FEW_HOURS, _TOO_MANY_HOURS = 24, 14 * 24
_STEP_MS = 6 * HOUR_MS
"""Windows start at multiples of this, so that one round repeats the look-ups of the last."""
_RECENT_MS = 10 * DAY_MS
_MEMO = "memo"


def open_bookmark(store: Store, rebuild: bool = False) -> Bookmark:
    outputs = (HOLD, INCIDENT, INCIDENT_PART)
    return Bookmark(store, "holds", (*_SIGNS, HEARTBEAT, DOWNTIMES), outputs=outputs, rebuild=rebuild)


def is_worth_updating(bookmark: Bookmark, window: Window) -> bool:
    """Whether that is less work than to derive the window from its events."""
    if bookmark.changed is None:
        return False
    hours = bookmark.hours.starts_ms(SOURCES)
    changed = len(bookmark.changed.starts_ms(SOURCES) & hours)
    return changed <= min(max(_FEW_HOURS, sum(map(window.covers, hours)) // 3), _TOO_MANY_HOURS)


def checked_names(store: Store, bookmark: Bookmark) -> NotingLookup | None:
    """None if a schedd or a site is no longer called what the pages call it."""
    lookup, saved = NotingLookup(store), bookmark.notes["names"]
    if not bookmark.changed:
        lookup.trust(saved)
    return lookup if not bookmark.changed or lookup.agrees_with(saved) else None


class FromPages:
    """Holds and incidents as a full derivation would give them now. Making one updates the holds.

    Incidents are found again when they are asked for. With a bookmark that has nothing, everything is derived.
    """

    def __init__(
        self, store: Store, causes: Causes, limits: Thresholds, bookmark: Bookmark, lookup: NotingLookup
    ) -> None:
        self.lookup = lookup
        self.hold_pages = HoldPages(store, bookmark, lookup, causes)
        self.incident_pages = IncidentPages(bookmark, self.hold_pages, causes)
        self.is_reworded = False
        """Every searchable row may have changed, as when a cause has got a name."""
        self._store, self._causes, self._limits, self._bookmark = store, causes, limits, bookmark
        self._changed = bookmark.changed or Hours((), ())
        self._seen_ids: set[str] = set()
        self._stall_windows: list[Window] = []
        self._incident_windows: list[Window] = []
        if bookmark.changed is None:
            self.hold_pages.derive_all()
        elif self._changed.starts_ms(_SIGNS):
            if hours := self._changed.windows(SOURCES):
                groups = store.aggregate(where(SOURCES, within(few(hours))), ("job.id",))
                self._seen_ids = {job_id for (job_id,), *_ in groups if job_id}
            self.hold_pages.update(self._changed, self._seen_ids)
        if bookmark.notes.get("limits") != list(map(str, limits)):
            self._doubt_everything()
        elif self._changed:
            self._doubt_what_changed()

    def holds(self, window: Window) -> list[Hold]:
        return self.hold_pages.within(window)

    def incidents(self, window: Window) -> FoundIncidents:
        self._check_causes()
        if ALWAYS in self._incident_windows:
            return self._finder.find(window, self.holds, self._finder.stalls.touching)
        self.catch_up(window)
        return self.saved_incidents([window])

    def saved_incidents(self, windows: Sequence[Window]) -> FoundIncidents:
        """Those that touch any of the windows, as the pages have them."""
        incidents, evidence = self.incident_pages.within(windows)
        return FoundIncidents(incidents, self._limits, evidence.__getitem__)

    def catch_up(self, window: Window) -> None:
        """Find again the incidents that are in doubt, as far as they can touch the window."""
        pages, near = self.incident_pages, window.widened(influence_ms(self._limits))
        self._check_causes()
        while due := [each for each in Window.merged(self._stall_windows) if each.overlaps(near)]:
            self._stall_windows = [each for each in self._stall_windows if not due[0].has(each)]
            self._incident_windows += self._around(pages.find_stalls(self._finder, due[0]), self._limits.burst_gap_ms)
        reach = window.joined(*filter(window.overlaps, pages.spans()))
        while due := [each for each in Window.merged(self._incident_windows) if each.overlaps(reach)]:
            self._incident_windows = [each for each in self._incident_windows if not due[0].has(each)]
            pages.find_incidents(self._finder, due[0])
            self._check_causes()  # a failure line can bring a new signature

    def save(self) -> None:
        """Call it once all incidents have caught up, and the searchable rows are written."""
        notes = self._bookmark.notes
        self.hold_pages.put()
        self.incident_pages.put()
        if "_finder" in vars(self):
            notes["landmarks"] = self._landmarks()
            self._bookmark.put_page(_MEMO, 0, self._finder.attempts.memo.as_data())
        notes |= {"names": self.lookup.as_data(), "limits": list(map(str, self._limits))}
        self._bookmark.save()

    @cached_property
    def _finder(self) -> IncidentFinder:
        landmarks = self._bookmark.notes.get("landmarks", {})
        first_ms, last_ms = recorded = recorded_span(self._store, where(SOURCES), landmarks.get("first"))
        memo = Memo(self._store, Window(max(first_ms, last_ms - _RECENT_MS), last_ms))
        if self._bookmark.notes.get("limits") == list(map(str, self._limits)):
            memo.restore(self._bookmark.pages(_MEMO, [0]).get(0, ()), self._changed, self._seen_ids)
        return IncidentFinder(memo, self.lookup, self._causes, self._limits, recorded)

    def _doubt_everything(self) -> None:
        self._stall_windows, self._incident_windows, self.is_reworded = [ALWAYS], [ALWAYS], True

    def _doubt_what_changed(self) -> None:
        """A heartbeat alone can only end an incident that is open."""
        pages, reach_ms = self.incident_pages, influence_ms(self._limits)
        self._incident_windows += (span for span in pages.spans() if span.until_ms is None)
        if hours := self._changed.windows(_SIGNS):
            hours += self._moved_landmarks()
            of_jobs = windows_of((*self.hold_pages.moved_ms, *failed_ms(self._store, self._seen_ids)))
            traffic = Traffic(self._finder.attempts, self._finder.recorded, (), self._limits)
            self._stall_windows += (*self._around(hours, reach_ms), *self._resumed_stalls())
            self._incident_windows += self._around((*hours, *of_jobs), reach_ms)
            self._incident_windows += pages.recoveries(self._changed.windows(SOURCES), traffic)

    def _resumed_stalls(self) -> list[Window]:
        """The open ones whose CE has a new event, however long after them."""
        stalls, hours = self.incident_pages.open_stalls(), self._changed.windows(SOURCES)
        groups = self._store.aggregate(where(SOURCES, within(few(hours))), ("ce.host",)) if stalls and hours else ()
        ces = {None, *(ce for (ce,), *_ in groups)}
        return [Window(each.start_ms, each.last_ms + 1) for each in stalls if each.ce in ces]

    def _around(self, windows: Iterable[Window], reach_ms: int) -> Iterator[Window]:
        for since_ms, until_ms in (each.widened(reach_ms) for each in windows):
            yield Window(since_ms and since_ms // _STEP_MS * _STEP_MS, until_ms and -(-until_ms // _STEP_MS) * _STEP_MS)

    def _landmarks(self) -> dict[str, Any]:
        """The times that incidents depend on however far off they are: where the logs of each host begin and end."""
        attempts, (first_ms, last_ms) = self._finder.attempts, self._finder.recorded
        listed = attempts.listed_ms
        names = sorted({*self._bookmark.notes.get("landmarks", {}).get("logged", ()), *attempts.last_logged_ms})
        logged = {name: attempts.logged_ms(name) for name in names}
        return {"first": first_ms, "last": last_ms, "logged": logged, "listed": listed}

    def _moved_landmarks(self) -> list[Window]:
        before, now = self._bookmark.notes["landmarks"], self._landmarks()
        pairs = [(before[name], now[name]) for name in ("first", "last")]
        pairs += [
            (ms, now[kind].get(name, ms + 1)) for kind in ("logged", "listed") for name, ms in before[kind].items()
        ]
        return [Window.around(pair) for pair in pairs if pair[0] != pair[1]]

    def _check_causes(self) -> None:
        """Incidents go by a cause's id and category. Its other words are filled in on reading."""
        before = self._bookmark.notes.get("causes", {})
        now = self._bookmark.notes["causes"] = {
            signature: [cause.id, cause.category, cause.template, cause.name, cause.advice]
            for cause in self._causes
            for signature in cause.signatures
        }
        self.is_reworded |= any(now.get(signature) != words for signature, words in before.items())
        if any(now.get(signature, [])[:2] != words[:2] for signature, words in before.items()):
            self._incident_windows = [ALWAYS]
