"""Judges whether a source has been quiet for longer than its own past explains."""

from itertools import pairwise

from logpipe.analysis.series import Series, series_of
from logpipe.parsers.times import DAY_MS, HOUR_MS, MINUTE_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest
from logpipe.stores.query import FIRST, LAST, Every, Query
from logpipe.stores.window import Window, event_ms

_LEAST_LIMIT_MS = 5 * MINUTE_MS
_LEAST_LOG_LIMIT_MS = 15 * MINUTE_MS
_LIMIT_WITHOUT_RHYTHM_MS = HOUR_MS
_LONGEST_LIMIT_MS = 4 * DAY_MS
"""A long weekend."""
_HISTORY_MS = 8 * DAY_MS
_RECENT_SNAPSHOTS = 200
_SAME_RUN_MS = 5000
_MISSED_SNAPSHOTS = 3


def is_overdue(store: Store, markers: Query, series: Series, age_ms: int) -> bool:
    """Whether three snapshots are missing, by the interval that nine in ten of the recent ones kept."""
    if not _LEAST_LIMIT_MS < age_ms <= _LONGEST_LIMIT_MS:
        return age_ms > _LONGEST_LIMIT_MS
    recent = store.search(markers, _RECENT_SNAPSHOTS)
    times = [event_ms(each) for each in recent if series_of(each["log.file.path"]) == series]
    gaps = sorted(gap for newer, older in pairwise(times) if (gap := newer - older) > _SAME_RUN_MS)
    return age_ms > (_MISSED_SNAPSHOTS * gaps[len(gaps) * 9 // 10] if len(gaps) > 1 else _LIMIT_WITHOUT_RHYTHM_MS)


def is_too_quiet(store: Store, log: Query, newest_ms: int, at_ms: int) -> bool:
    """A log may pause for twice as long as it did at that time of day in its last week. So nights may be quiet."""
    age_ms = at_ms - newest_ms
    if not _LEAST_LOG_LIMIT_MS < age_ms <= _LONGEST_LIMIT_MS:
        return age_ms > _LONGEST_LIMIT_MS
    week = log.narrowed(_span(newest_ms - _HISTORY_MS, newest_ms).on())

    def is_as_old_as(span_ms: int) -> bool:
        return newest(store, week.narrowed(_span(0, newest_ms - span_ms).on())) is not None

    if is_as_old_as(DAY_MS):
        days = range(at_ms, newest_ms - _HISTORY_MS - HOUR_MS, -DAY_MS)
        times = [(day_ms - HOUR_MS, day_ms + HOUR_MS) for day_ms in days if day_ms - HOUR_MS <= newest_ms]
    elif age_ms > _LIMIT_WITHOUT_RHYTHM_MS or is_as_old_as(HOUR_MS):
        times = [(newest_ms - DAY_MS, newest_ms)]
    else:
        return False
    return not any(_has_pause(store, week, *each, (age_ms + 1) // 2, newest_ms) for each in times)


def _has_pause(store: Store, log: Query, first_ms: int, last_ms: int, least_ms: int, newest_ms: int) -> bool:
    """Whether a pause of at least that length touches those times. It reads only them, and the log's next events."""
    span = _span(first_ms, last_ms).widened(_LEAST_LIMIT_MS)
    runs = sorted(
        each.metrics for each in store.aggregate(log.narrowed(span.on()), (Every(_LEAST_LIMIT_MS),), (FIRST, LAST))
    )
    if (not runs or runs[0][0] >= first_ms) and (before := newest(store, log.narrowed(Window(0, span.since_ms).on()))):
        runs.insert(0, (event_ms(before),) * 2)
    pauses = ((start_ms, end_ms) for (_, start_ms), (end_ms, _) in pairwise(runs))
    if any(end_ms - start_ms >= least_ms and start_ms <= last_ms and first_ms <= end_ms for start_ms, end_ms in pauses):
        return True
    if not runs or runs[-1][1] > last_ms or runs[-1][1] == newest_ms:
        return False
    return not newest(store, log.narrowed(Window(runs[-1][1] + 1, runs[-1][1] + least_ms).on()))


def _span(first_ms: int, last_ms: int) -> Window:
    """With both ends, and nothing before 1970."""
    return Window(max(first_ms, 0), max(last_ms + 1, 0))
