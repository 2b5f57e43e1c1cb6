"""The incidents of each day as one page, with their evidence. Only those near a change are found again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from logpipe.analysis.outages.evidence import IncidentEvidence
from logpipe.analysis.outages.incidents import FoundIncidents, IncidentFinder
from logpipe.analysis.outages.model import Incident, Signal, grouped
from logpipe.analysis.outages.traffic import Traffic
from logpipe.analysis.rows.bookmarks import Bookmark, day_of
from logpipe.analysis.rows.hold_pages import HoldPages
from logpipe.causes.catalogue import Causes
from logpipe.stores.window import Window

_KIND = "incidents"
_STALLS = "stalls"
_OF_A_SIGNAL = tuple(each.name for each in fields(Signal) if each.name not in ("cause", "holds"))
_OF_AN_INCIDENT = ("id", "scope", "subject", "start_ms", "last_ms", "usual_per_hour", "is_open")

_Row = dict[str, Any]


class _Entry(NamedTuple):
    """What the bookmark says of an incident, so that few pages have to be read."""

    id: str
    start_ms: int
    until_ms: int | None
    recovered_ms: int | None
    hosts: list[str]
    ces: list[str]

    @property
    def span(self) -> Window:
        return Window(self.start_ms, self.until_ms)


class IncidentPages:
    """Reads the incidents and the stalls that were saved, and replaces those of a window."""

    def __init__(self, bookmark: Bookmark, holds: HoldPages, causes: Causes) -> None:
        self._bookmark, self._holds, self._causes = bookmark, holds, causes
        self._entries = [_Entry(*each) for each in bookmark.notes.get(_KIND, ())]
        self._stalls = [self._signal(each, {}) for each in bookmark.notes.get(_STALLS, ())]
        self._pages: dict[int, dict[str, _Row]] = {}
        self._changed_days: set[int] = set()
        self.touched_ms: set[int] = set()
        """The starts of the incidents that have come, gone or changed."""
        self.marked_ms: set[int] = set()
        """The times of the holds that have joined or left an incident."""

    def spans(self) -> list[Window]:
        return [each.span for each in self._entries]

    def open_stalls(self) -> list[Signal]:
        """Their jobs still wait, also if the CE has been given up."""
        return [each for each in self._stalls if each.is_open]

    def recoveries(self, changed: Sequence[Window], traffic: Traffic) -> Iterator[Window]:
        """The ends of the incidents whose first sign of recovery has come or gone, however long after them."""
        for window in changed:
            for entry in (each for each in self._entries if each.until_ms and Window(each.until_ms).overlaps(window)):
                if entry.recovered_ms is None or window.covers(entry.recovered_ms):
                    worked = traffic.successes(window, None)
                    works = any(host in entry.hosts and (ce in entry.ces or not entry.ces) for host, ce in worked)
                    if works == (entry.recovered_ms is None):
                        yield Window((entry.until_ms or 0) - 1, entry.until_ms)

    def within(self, windows: Sequence[Window]) -> tuple[list[Incident], dict[Incident, IncidentEvidence]]:
        """Those that touch any of the windows, oldest first and without their downtimes."""
        rows = self._rows([each for each in self._entries if any(map(each.span.overlaps, windows))])
        holds = self._holds.by_id({id_: time_ms for row in rows for id_, time_ms in _holds_in(row)})
        evidence = {
            Incident(
                **{name: row[name] for name in _OF_AN_INCIDENT},
                signals=[self._signal(each, holds) for each in row["signals"]],
            ): IncidentEvidence(*row["evidence"])
            for row in rows
        }
        return sorted(evidence, key=lambda each: (each.start_ms, each.subject)), evidence

    def find_stalls(self, finder: IncidentFinder, window: Window) -> list[Window]:
        """Return the times of those that have changed."""
        lasting = finder.stalls.lasting
        window = window.joined(*filter(window.overlaps, map(lasting, self._stalls)))
        old = [each for each in self._stalls if window.overlaps(lasting(each))]
        new = finder.stalls.touching(window)
        self._stalls = [*(each for each in self._stalls if each not in old), *new]
        before, after = (list(map(_signal_row, own)) for own in (old, new))
        return [lasting(each) for each in (*old, *new) if (_signal_row(each) in before) != (_signal_row(each) in after)]

    def find_incidents(self, finder: IncidentFinder, window: Window) -> None:
        def stalls(span: Window) -> list[Signal]:
            return [each for each in self._stalls if span.overlaps(finder.stalls.lasting(each))]

        window = window.joined(*filter(window.overlaps, self.spans()))
        found = finder.find(window, self._holds.within, stalls)
        new = {each.id: (_entry(each, found), _row(each, found)) for each in found.in_window}
        outdated = [each for each in self._entries if each.span.overlaps(window) or each.id in new]
        old = {row["id"]: row for row in self._rows(outdated)}
        self._entries = [*(each for each in self._entries if each.id not in old), *(each for each, _ in new.values())]
        for id_ in {**old, **new}:
            before, after = old.get(id_), new[id_][1] if id_ in new else None
            if before != after:
                self._replace(before, after)

    def put(self) -> None:
        """Give the bookmark the pages that have changed."""
        for day in self._changed_days:
            self._bookmark.put_page(_KIND, day, self._pages[day])
        self._bookmark.notes[_KIND] = sorted(self._entries, key=lambda each: (each.start_ms, each.id))
        self._bookmark.notes[_STALLS] = sorted(map(_signal_row, self._stalls), key=str)

    def _replace(self, before: _Row | None, after: _Row | None) -> None:
        starts = [row["start_ms"] for row in (before, after) if row]
        self._read(map(day_of, starts))
        if before:
            del self._pages[day_of(before["start_ms"])][before["id"]]
        if after:
            self._pages[day_of(after["start_ms"])][after["id"]] = after
        self._changed_days.update(map(day_of, starts))
        self.touched_ms.update(starts)
        had, has = (set(_holds_in(row)) if row else set() for row in (before, after))
        self.marked_ms.update(time_ms for _, time_ms in had ^ has)

    def _rows(self, entries: list[_Entry]) -> list[_Row]:
        by_day = grouped(entries, lambda each: day_of(each.start_ms))
        self._read(by_day)
        return [self._pages[day][each.id] for day, own in by_day.items() for each in own]

    def _read(self, days: Iterable[int]) -> None:
        found = self._bookmark.pages(_KIND, missing := set(days) - self._pages.keys())
        self._pages |= {day: found.get(day, {}) for day in missing}

    def _signal(self, row: Sequence[Any], holds: dict[str, Any]) -> Signal:
        *values, signature, its_holds = row
        return Signal(
            **dict(zip(_OF_A_SIGNAL, values, strict=True)),
            cause=signature and self._causes.of(signature),
            holds=[holds[id_] for id_, _ in its_holds],
        )


def _entry(incident: Incident, found: FoundIncidents) -> _Entry:
    recovered_ms = found.evidence(incident).recovered_ms
    return _Entry(incident.id, incident.start_ms, incident.span.until_ms, recovered_ms, incident.hosts, incident.ces)


def _row(incident: Incident, found: FoundIncidents) -> _Row:
    """With lists for tuples, so that it equals the same row as it is read back."""
    own = {name: getattr(incident, name) for name in _OF_AN_INCIDENT}
    return own | {"signals": list(map(_signal_row, incident.signals)), "evidence": list(found.evidence(incident))}


def _signal_row(signal: Signal) -> list[Any]:
    holds = [[hold.id, hold.time_ms] for hold in signal.holds]
    return [*(getattr(signal, name) for name in _OF_A_SIGNAL), signal.cause and signal.cause.signatures[0], holds]


def _holds_in(row: _Row) -> Iterator[tuple[str, int]]:
    return ((id_, time_ms) for signal in row["signals"] for id_, time_ms in signal[-1])
