"""A bookmark tells which hours have changed, and keeps its pages whole."""

import time

import pytest

from logpipe.analysis.holds.model import USERLOG
from logpipe.analysis.rows.bookmarks import Bookmark, MissingPageError
from logpipe.delivery.bulk import write_all
from logpipe.delivery.reconcile import reconcile
from logpipe.schema import HOLD, PAGE
from logpipe.stores.base import Write
from logpipe.stores.window import Window
from tests.analysis.condor import held, ms


def bookmark(pool, recipe="", **options):
    return Bookmark(pool.store, "test", (USERLOG,), recipe, outputs=(HOLD,), **options)


def test_it_tells_the_hours_of_events_and_of_rows_that_have_changed(each_pool):
    each_pool.read({"a.log": held("1.0", "09:00:00") + held("2.0", "12:00:00")})
    first = bookmark(each_pool)
    assert first.changed is None
    first.notes["said"] = [1]
    first.put_page("kind", 5, {"jobs": ["1.0"]})
    first.save()
    each_pool.read({"b.log": held("3.0", "09:59:59") + held("4.0", "10:00:00")})
    reconcile(each_pool.store, HOLD, [{"@timestamp": "2026-03-10T14:30:00.000Z", "event.id": "a"}], monthly=True)
    second = bookmark(each_pool)
    assert second.changed.windows() == [Window(ms("09:00:00"), ms("11:00:00"))]
    assert second.tampered.windows() == [Window(ms("14:00:00"), ms("15:00:00"))]
    assert (second.notes, second.pages("kind", [5, 6])) == ({"said": [1]}, {5: {"jobs": ["1.0"]}})
    second.save()
    third = bookmark(each_pool)
    assert (len(third.changed), len(third.tampered)) == (0, 0)
    for other in (bookmark(each_pool, "other rules"), bookmark(each_pool, rebuild=True)):
        assert (other.changed, other.notes, other.page_times("kind")) == (None, {}, [])


def test_a_reader_keeps_its_pages_for_one_more_save(each_pool):
    each_pool.read({"a.log": held("1.0", "09:00:00")})

    def save(value):
        own = bookmark(each_pool)
        own.put_page("kind", 5, value)
        own.save()

    save([1])
    reader = bookmark(each_pool)
    save([2])
    assert reader.pages("kind", [5]) == {5: [1]}
    save([3])
    with pytest.raises(MissingPageError):
        reader.pages("kind", [5])
    pages = [each["event.id"] for each in each_pool.rows(PAGE) if each["event.id"] != "test"]
    assert len(pages) == 2
    write_all(each_pool.store, (Write("delete", PAGE, "", id_, b"") for id_ in pages))
    with pytest.raises(MissingPageError):
        bookmark(each_pool).save()


def test_an_event_from_the_future_changes_its_hour_when_its_time_comes(pool, monkeypatch):
    pool.read({"a.log": held("1.0", "09:00:00") + held("2.0", "12:30:00")})

    def changed_at(clock):
        monkeypatch.setattr(time, "time_ns", lambda: ms(clock) * 10**6)
        own = bookmark(pool)
        own.save()
        return own.changed

    assert changed_at("10:00:00") is None
    assert changed_at("12:10:00").windows() == []
    assert changed_at("12:25:00").windows() == [Window(ms("12:00:00"), ms("13:00:00"))]
    assert changed_at("12:40:00").windows() == []
