"""The versions of hours, which both stores keep alike."""

import pytest

from logpipe.parsers.times import HOUR_MS
from tests.stores.documents import DATASET, NINE_MS, apply, document, fill, write_of

ROWS = "logpipe.incident"


def hours(store, dataset, known):
    found = store.versions([dataset], known)
    assert found == store.versions([dataset], {})
    return {(hour - NINE_MS) // HOUR_MS: version for each in found.values() for hour, version in each.hours.items()}


@pytest.mark.parametrize(("dataset", "month"), [(DATASET, "2026.03"), (ROWS, "")])
def test_each_change_gives_its_hours_a_new_version_and_no_other(store, dataset, month):
    def write(action, id, hour, message=""):
        fields = {"event.dataset": dataset, "message": message}
        return write_of(document(id, fields, NINE_MS + hour * HOUR_MS + 1), action, month)

    assert store.versions([dataset], {}) == {}
    seen = set()
    for writes, changed, left in [
        ([write("create", "a", 0), write("create", "b", 0), write("create", "c", 2)], [0, 2], [0, 2]),
        ([write("create", "a", 0), write("delete", "absent", 0)], [], [0, 2]),
        ([write("index", "a", 0, "other")], [0], [0, 2]),
        ([write("index", "b", 5)], [0, 5], [0, 2, 5]),
        ([write("delete", "c", 2)], [2], [0, 5]),
        ([write("create", "d", 2)], [2], [0, 2, 5]),
    ]:
        known, before = store.versions([dataset], {}), hours(store, dataset, {})
        apply(store, writes)
        after = hours(store, dataset, known)
        assert sorted(hour for hour in before | after if before.get(hour) != after.get(hour)) == changed
        assert sorted(after) == left
        assert seen.isdisjoint((hour, after[hour]) for hour in changed if hour in after)
        seen.update(after.items())
    assert list(store.versions([dataset], {})) == [(dataset, month)]


def test_a_month_without_documents_has_no_entry(store):
    fill(store, [document("a")])
    known = store.versions([DATASET], {})
    assert store.versions([ROWS], known) == {}
    apply(store, [write_of(document("a"), "delete")])
    assert store.versions([DATASET], known) == {}
