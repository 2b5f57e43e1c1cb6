"""Keeps the searchable rows of holds and incidents equal to the pages, and looks only at the hours in doubt."""

from collections.abc import Iterable, Iterator

from logpipe.analysis.outages.downtimes import DowntimeReader, add_downtimes
from logpipe.analysis.outages.report import Data, describe
from logpipe.analysis.row_fields import hold_row, incident_parts, incident_row
from logpipe.analysis.rows.bookmarks import Bookmark, few, windows_of, within
from logpipe.analysis.rows.catching_up import FromPages
from logpipe.causes.rules import Rules
from logpipe.delivery.reconcile import Changes, reconcile, with_unchanged
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.schema import HOLD, INCIDENT, INCIDENT_PART
from logpipe.stores.base import Store, month_of
from logpipe.stores.window import ALWAYS, Window, milliseconds


def write_rows(store: Store, rules: Rules, bookmark: Bookmark, pages: FromPages) -> list[Changes]:
    """The incidents' own rows are last: they keep the ids, so a run that is cut short gives the same ones again."""
    holds, incidents, tampered = pages.hold_pages, pages.incident_pages, bookmark.tampered
    hold_times = incident_times = [ALWAYS]
    has_new_downtimes = _has_new_downtimes(store, bookmark)
    if tampered is not None and not pages.is_reworded:
        hold_times = _hours(holds.touched_ms, incidents.marked_ms, tampered.starts_ms((HOLD,)))
        if not has_new_downtimes:
            touched = windows_of(holds.touched_ms)
            with_holds = (span.since_ms or 0 for span in incidents.spans() if any(map(span.overlaps, touched)))
            incident_times = _hours(incidents.touched_ms, with_holds, tampered.starts_ms((INCIDENT, INCIDENT_PART)))
    documents = described(store, rules, pages, Window.merged((*hold_times, *incident_times)))
    caused_by = {hold["id"]: each for each in documents for hold in each["holds"]}
    first_kept = store.expired().get(HOLD, "") if hold_times else ""
    hold_rows = (hold_row(hold, caused_by.get(hold.id)) for window in hold_times for hold in pages.holds(window))
    begun = [each for each in documents if any(times.covers(milliseconds(each["start"])) for times in incident_times)]
    return [
        _write(store, HOLD, (row for row in hold_rows if month_of(row["@timestamp"]) >= first_kept), hold_times),
        _write(store, INCIDENT_PART, (row for each in begun for row in incident_parts(each)), incident_times),
        _write(store, INCIDENT, map(incident_row, begun), incident_times),
    ]


def _has_new_downtimes(store: Store, bookmark: Bookmark) -> bool:
    """A reply of today can declare an incident of any time, and so can one that lists nothing."""
    if bookmark.changed is not None and not bookmark.changed.starts_ms((SNAPSHOT, DOWNTIMES)):
        return False
    before = bookmark.notes.get("replies")
    now = bookmark.notes["replies"] = DowntimeReader(store).replies_stamp()
    return now != before or bookmark.changed is None or bool(bookmark.changed.starts_ms((DOWNTIMES,)))


def _hours(*times_ms: Iterable[int]) -> list[Window]:
    return few(windows_of(time_ms for some in times_ms for time_ms in some))


def described(store: Store, rules: Rules, pages: FromPages, windows: list[Window]) -> list[Data]:
    found = pages.saved_incidents(windows)
    add_downtimes(store, found.in_window, found.limits.margin_ms)
    return [describe(each, found, rules) for each in found.in_window]


def _write(store: Store, dataset: str, rows: Iterator[Fields], times: list[Window]) -> Changes:
    changes = reconcile(store, dataset, rows, within(times), monthly=dataset == HOLD) if times else Changes(dataset)
    return with_unchanged(store, changes)
