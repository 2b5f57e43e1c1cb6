"""The holds and incidents of a store, for every command. It needs only read access, and no `correlate`."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from logpipe.analysis.holds.distinct import derive_holds, settled
from logpipe.analysis.holds.jobs import held_in
from logpipe.analysis.holds.matching import MAX_DISAGREEMENT_MS
from logpipe.analysis.holds.model import SOURCES, Hold
from logpipe.analysis.jobs.facts import WIDEST_ZONE_MS, JobLookup
from logpipe.analysis.memo import Memo
from logpipe.analysis.outages.downtimes import add_downtimes
from logpipe.analysis.outages.incidents import FoundIncidents, IncidentFinder, influence_ms
from logpipe.analysis.outages.model import Thresholds
from logpipe.analysis.outages.zones import WrongZone, wrong_zones
from logpipe.analysis.rows.bookmarks import Bookmark, MissingPageError
from logpipe.analysis.rows.catching_up import FromPages, checked_names, is_worth_updating, open_bookmark
from logpipe.causes.catalogue import Causes
from logpipe.config.tables import OutagesConfig
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.stores.base import Store
from logpipe.stores.lookups import recorded_span, where
from logpipe.stores.past import as_of
from logpipe.stores.window import ALWAYS, Window

T = TypeVar("T")


class FromEvents:
    """Derives the holds and incidents of a window from the events around it. The pages must always agree with this."""

    def __init__(self, store: Store, causes: Causes, limits: Thresholds) -> None:
        self.lookup = JobLookup(store)
        self._store, self._causes, self._limits = store, causes, limits
        self._holds: dict[Window, list[Hold]] = {}

    def holds(self, window: Window) -> list[Hold]:
        known = next((holds for read, holds in self._holds.items() if read.has(window)), None)
        if known is None:
            queries = held_in(window.widened(MAX_DISAGREEMENT_MS))
            known = [each.hold for each in derive_holds(self._store, self.lookup, queries)]
            self._holds = {window: known}
        others = [hold for hold in known if not window.covers(hold.time_ms)]
        return settled(self._causes, [hold for hold in known if window.covers(hold.time_ms)], others)

    def incidents(self, window: Window) -> FoundIncidents:
        return self._finder.find(window, self.holds, self._finder.stalls.touching)

    @cached_property
    def _finder(self) -> IncidentFinder:
        recorded = recorded_span(self._store, where(SOURCES))
        return IncidentFinder(Memo(self._store), self.lookup, self._causes, self._limits, recorded)


class Derived:
    """Reads what `correlate` saved and derives what has changed since, or else derives a window from its events.

    With `known_until_ms`, everything is as it stood then, from no later event. Downtimes are announced ahead.
    """

    def __init__(
        self, store: Store, causes: Causes, settings: OutagesConfig, known_until_ms: int | None = None
    ) -> None:
        self._store, self._causes = as_of(store, known_until_ms, (DOWNTIMES,)), causes
        self._limits = Thresholds.of(settings)
        self._events = FromEvents(self._store, causes, self._limits)
        self._may_use_pages = known_until_ms is None
        self._pages: FromPages | None = None
        self._found: dict[Window, FoundIncidents] = {}

    def holds(self, window: Window = ALWAYS) -> list[Hold]:
        """Those that began within the window, oldest first, each with its final cause.

        What is known of them, such as the CE or the release, may come from any time.
        """
        return self._ask(window, lambda source: source.holds(window))

    def incidents(self, window: Window = ALWAYS) -> FoundIncidents:
        """A window chooses among the incidents, and never changes one."""
        found = next((found for asked, found in self._found.items() if asked.has(window)), None)
        if found is None:
            found = self._found[window] = self._ask(window, lambda source: source.incidents(window))
            add_downtimes(self._store, found.in_window, self._limits.margin_ms)
        return found._replace(in_window=[each for each in found.in_window if each.span.overlaps(window)])

    def wrong_zones(self, window: Window = ALWAYS) -> list[WrongZone]:
        """The submit hosts whose times are off, which makes incidents appear twice. Ask this before `incidents`."""
        found = self.incidents(window.widened(WIDEST_ZONE_MS))
        signals = [signal for each in found.in_window for signal in each.signals]
        return wrong_zones(self._store, (self._pages or self._events).lookup.hosts, signals, self._limits, window)

    def _ask(self, window: Window, question: Callable[[FromPages | FromEvents], T]) -> T:
        try:
            if self._may_use_pages and not self._pages:
                self._open_pages(window.widened(influence_ms(self._limits)))
            return question(self._pages or self._events)
        except MissingPageError:
            self._may_use_pages, self._pages = False, None
            return question(self._events)

    def _open_pages(self, window: Window) -> None:
        if is_worth_updating(self._bookmark, window):
            if lookup := checked_names(self._store, self._bookmark):
                self._pages = FromPages(self._store, self._causes, self._limits, self._bookmark, lookup)
            self._may_use_pages = lookup is not None

    @cached_property
    def _bookmark(self) -> Bookmark:
        return open_bookmark(self._store)
