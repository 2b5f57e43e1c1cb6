from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.stores.window import milliseconds
from logpipe.web.axis import Axis
from logpipe.web.limits import BUCKETS

LAST_MS = milliseconds("9999-12-31T23:55:00Z")


@pytest.mark.parametrize(
    ("first", "last", "labels"),
    [
        ("2026-03-10T09:00", "2026-03-10T09:01", ["09:00", "09:02", "09:04", "09:06", "09:08", "09:10"]),
        ("2026-03-09T20:30", "2026-03-10T06:30", ["22:00", "10 Mar", "02:00", "04:00", "06:00"]),
        ("2026-03-01T06:00", "2026-03-07T06:00", [f"{day} Mar" for day in range(2, 8)]),
        ("2025-10-20T00:00", "2026-03-10T00:00", ["Nov 2025", "Dec 2025", "Jan 2026", "Feb 2026", "Mar 2026"]),
        ("2020-06-01T00:00", "2026-03-10T00:00", [str(year) for year in range(2021, 2027)]),
    ],
)
def test_ticks_are_round_times(first, last, labels):
    assert [tick.label for tick in Axis.over(milliseconds(f"{first}Z"), milliseconds(f"{last}Z")).ticks()] == labels


@pytest.mark.parametrize("most_ms", [10**power for power in range(5, 16, 2)])
@given(first_ms=st.integers(0, LAST_MS), part=st.floats(0, 1))
def test_any_span_fits_its_buckets_and_has_a_few_ticks(first_ms, part, most_ms):
    last_ms = min(first_ms + int(part * most_ms), LAST_MS)
    axis = Axis.over(first_ms, last_ms)
    assert axis.bucket_of(first_ms) == 0 and axis.bucket_of(last_ms) < axis.buckets <= BUCKETS
    places = [tick.x for tick in axis.ticks()]
    assert 2 <= len(places) <= 9
    assert all(later - earlier > 9 for earlier, later in pairwise(places))
    x, width = axis.extent(last_ms, last_ms)
    assert width > 0 and x + width <= 100
