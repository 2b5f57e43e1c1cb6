"""Finding what has been stored since the last look, on both stores."""

import pytest

from logpipe.analysis import following
from logpipe.analysis.following import Arrivals
from logpipe.stores.base import Write
from tests.stores.documents import DATASET, NINE_MS, document, fill, query


def at(*seconds):
    return [document(str(second), {}, NINE_MS + second * 1000) for second in seconds]


def ids(events):
    return [int(event["event.id"]) for event in events]


def test_late_events_are_found_behind_many_known_ones_and_after_a_deletion(store):
    fill(store, at(*range(10, 210)))
    arrivals = Arrivals(store, query(""), None)
    assert ids(arrivals.skip_stored(2)) == [208, 209]
    assert arrivals.new() == []
    fill(store, at(300, 1, -9_000_000))
    assert ids(arrivals.new()) == [-9_000_000, 1, 300]
    store.write([Write("delete", DATASET, "2026.03", "20", b"")])
    store.refresh()
    assert arrivals.new() == []
    fill(store, at(2))
    assert ids(arrivals.new()) == [2]
    fill(store, at(20))
    assert arrivals.new() == []


@pytest.mark.parametrize("stored_first", [0, 30])
def test_beyond_its_limit_it_forgets_the_oldest_and_repeats_nothing(store, monkeypatch, stored_first):
    monkeypatch.setattr(following, "REMEMBERED", 10)
    arrivals = Arrivals(store, query(""), None)
    fill(store, at(0, *range(2, 2 * stored_first, 2)))
    shown = arrivals.skip_stored(None)
    fill(store, at(*range(2 * stored_first or 2, 120, 2)))
    assert ids(shown + arrivals.new()) == list(range(0, 120, 2))
    fill(store, at(99, 101))
    assert ids(arrivals.new()) == [101]
