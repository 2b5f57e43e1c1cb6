"""Downtimes follow their registry. Times are hours of 2026-03-10, and replies are timed by their files."""

import os
import sqlite3
import time
from contextlib import closing
from itertools import permutations

import orjson
import pytest

from logpipe.analysis.outages.downtimes import DowntimeReader
from logpipe.parsers.downtime.replies import DATASET
from logpipe.parsers.times import iso
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.ingestion import ingest
from logpipe.schema import DOWNTIME, INCIDENT
from logpipe.stores.base import Write
from logpipe.tail.inputs import choose_inputs, resolve
from tests.analysis.condor import HOST
from tests.analysis.outage_days import CES, TOKEN, Day, Fault, at, resource
from tests.parsers.test_downtime import entry, gocdb, tags

CE, OTHER = CES[:2]
LOG = "GridmanagerLog.alice"
OURS, THEIRS, OLD = (1, CE, 4, 20), (2, OTHER, 4, 20), (3, OTHER, 0, 1)
YEAR = 365 * 24


def topology(*downtimes, severity="Outage", service="CE"):
    """Each downtime is its id, host, start and end."""

    def one(id_, host, *span):
        start, end = (time.strftime("%b %d, %Y %H:%M %p UTC", time.gmtime(at(hours) // 1000)) for hours in span)
        texts = tags(ID=id_, ResourceGroup=tags(GroupName="WEST"), ResourceFQDN=host, StartTime=start, EndTime=end)
        texts += tags(Class="SCHEDULED", Severity=severity, Services=tags(Service=tags(Name=service)))
        return tags(Downtime=texts)

    return tags(Downtimes=tags(CurrentDowntimes="".join(one(*each) for each in downtimes))) + "\n"


def egi(*downtimes, meta=""):
    entries = (
        entry(str(id_), HOSTNAME=host, START_DATE=at(start) // 1000, END_DATE=at(end) // 1000)
        for id_, host, start, end in downtimes
    )
    return gocdb(meta, *entries)


def page(cursor, count, size):
    link = f'<link rel="self" href="https://registry.example.org/?method=get_downtime&amp;next_cursor={cursor}"/>'
    return tags(meta=link + tags(count=count, max_page_size=size))


def save(pool, hours, text, name="downtimes.xml", mode="w"):
    path = pool.logs / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(text)
    os.utime(path, (at(hours) / 1000,) * 2)
    return ingest(pool.config, [resolve(each, HOST) for each in choose_inputs(pool.config, [path], {})])


def spans(pool, host=CE):
    """Of the host's downtimes that count."""
    found = (each for each in DowntimeReader(pool.store).downtimes() if each.host == host and not each.is_cancelled)
    return [tuple(round((ms - at(0)) / 3_600_000, 2) for ms in (each.start_ms, each.end_ms)) for each in found]


def incidents(pool):
    return pool.derived().incidents().in_window


def down(*hours):
    return "".join(resource(each, CE, "now up" if place % 2 else "now down") for place, each in enumerate(hours))


@pytest.mark.parametrize("reply", [topology, egi])
@pytest.mark.parametrize("rest", [(), (THEIRS,)], ids=["empty", "others"])
@pytest.mark.parametrize(("hours", "left"), [(3, []), (10, [(4, 10)]), (19.99, [(4, 20)]), (21, [(4, 20)])])
def test_a_downtime_that_vanishes_before_its_end_has_ended(pool, reply, rest, hours, left):
    save(pool, 2, reply(OURS, THEIRS))
    save(pool, hours, reply(*rest))
    save(pool, hours + 1, reply(*rest))
    assert spans(pool) == left


def test_a_reply_that_comes_back_byte_for_byte_brings_its_downtime_back(each_pool):
    seen = []
    for hours, downtimes in enumerate([[OURS], [], [OURS], []], 5):
        save(each_pool, hours, topology(*downtimes))
        seen += spans(each_pool)
    assert seen == [(4, 20), (4, 6), (4, 20), (4, 8)]


def test_replacing_the_newest_reply_keeps_the_markers_of_earlier_ones(pool):
    for hours, downtimes in ((1, [THEIRS, OURS]), (2, [THEIRS]), (10, [THEIRS])):
        save(pool, hours, topology(*downtimes))
    inputs = [resolve(each, HOST) for each in choose_inputs(pool.config, [pool.logs], {})]
    ingest(pool.config, inputs, replace=True)
    assert (spans(pool), spans(pool, OTHER)) == ([], [(4, 20)])


def test_a_reply_comes_back_also_to_a_checkpoint_of_the_first_release(pool):
    save(pool, 1, topology())
    with closing(sqlite3.connect(DataDir(pool.config).state_path)) as state, state:
        ((id_, stored),) = state.execute("SELECT id, checkpoint FROM files")
        older = orjson.loads(stored) | {"undated": False, "state": {"parser": {}}}
        del older["crc"]
        state.execute("UPDATE files SET checkpoint = ? WHERE id = ?", (orjson.dumps(older), id_))
    save(pool, 2, topology(OURS))
    save(pool, 3, topology())
    assert spans(pool) == []


def test_a_host_that_is_taken_out_of_a_downtime_leaves_the_others_in_it(pool):
    save(pool, 1, egi(OURS, (1, OTHER, 4, 20)))
    save(pool, 2, egi((1, OTHER, 4, 20)))
    assert (spans(pool), spans(pool, OTHER)) == ([], [(4, 20)])


def test_appended_replies_keep_their_times_as_the_file_grows(pool):
    for hours, downtimes in enumerate([[OURS], [OURS], [], [], []], 1):
        save(pool, hours, topology(*downtimes), mode="a")
    assert spans(pool) == []


def test_of_replies_that_are_read_in_one_go_the_last_in_the_file_is_the_newest(pool):
    save(pool, 10, topology(OURS) + topology(THEIRS) + egi())
    assert (spans(pool), spans(pool, OTHER)) == ([(4, 10)], [(4, 20)])


@pytest.mark.parametrize(
    "names",
    [
        ("osg.xml.1", "osg.xml"),
        ("osg.xml-20260310", "osg.xml"),
        ("osg-2026-03-10T05.xml", "osg-2026-03-10T10.xml"),
        ("2026/03/09/osg.xml", "2026/03/10/osg.xml"),
    ],
)
@pytest.mark.parametrize("step", [1, -1], ids=["in order", "newest first"])
def test_rotated_and_dated_files_answer_the_same_question(pool, names, step):
    for reply in [(5, topology(OURS), names[0]), (10, topology(), names[1])][::step]:
        save(pool, *reply)
    assert spans(pool) == [(4, 10)]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (topology(THEIRS), "site2.xml"),
        (topology(), "other/site1.xml"),
        (egi(), "site1.xml"),
        (topology(THEIRS, OURS)[:-200], "site1.xml"),
        ("<Downtimes><error>No database</error></Downtimes>", "site1.xml"),
        (topology(THEIRS, (1, CE, 4, 3)), "site1.xml"),
        (topology(THEIRS, ("", CE, 4, 20)), "site1.xml"),
    ],
    ids=["another name", "another folder", "another registry", "cut short", "an error", "unreadable", "no id"],
)
def test_a_reply_that_could_not_have_shown_a_downtime_does_not_withdraw_it(pool, text, name):
    save(pool, 5, topology(OURS, THEIRS), "site1.xml")
    save(pool, 10, text, name)
    assert spans(pool) == [(4, 20)]


def test_an_unreadable_entry_does_not_keep_the_others_from_being_withdrawn(pool):
    save(pool, 5, topology(OURS))
    save(pool, 10, topology(THEIRS, (9, CE, 4, 3)))
    assert spans(pool) == [(4, 10)]


@pytest.mark.parametrize(("meta", "end"), [(page(0, 1, 1), 20), (page(1, 1, 100), 20), (page(0, 1, 100), 10)])
def test_a_page_withdraws_only_if_it_is_the_only_one(pool, meta, end):
    save(pool, 5, egi(OURS))
    save(pool, 10, egi(THEIRS, meta=meta))
    assert spans(pool) == [(4, end)]


@pytest.mark.parametrize(
    ("reply", "seen", "left"), [(topology, 5, []), (egi, 2, []), (egi, 5, [(4, 20)])], ids=["osg", "coming", "begun"]
)
def test_a_reply_with_older_downtimes_shows_a_deletion_where_the_registry_allows_one(pool, reply, seen, left):
    save(pool, seen, reply(OURS, OLD))
    save(pool, 21, reply(OLD))
    assert spans(pool) == left


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_newest_reply_wins_in_whatever_order_they_are_read(each_pool, order):
    replies = [topology((1, CE, 4, 8), THEIRS), topology(OURS, THEIRS), topology((1, CE, 4, 12))]
    for place in order:
        save(each_pool, 5 + place, replies[place], f"osg-2026-03-10T{5 + place:02}.xml")
    assert (spans(each_pool), spans(each_pool, OTHER)) == ([(4, 12)], [(4, 7)])


@pytest.mark.parametrize("step", [1, -1], ids=["read last", "read first"])
def test_a_reply_from_the_future_is_not_the_newest(pool, step):
    for reply in [(5, topology(OURS), "osg.xml"), (50 * YEAR, topology((1, CE, 4, 8)), "osg.xml.1")][::step]:
        save(pool, *reply)
    assert spans(pool) == [(4, 20)]


def test_a_reply_from_the_future_withdraws_nothing(pool):
    save(pool, 5, topology(OURS), "osg.xml")
    save(pool, 50 * YEAR, topology(OLD), "osg.xml.1")
    assert spans(pool) == [(4, 20)]


def test_a_marker_whose_downtimes_have_not_arrived_withdraws_nothing(pool):
    save(pool, 5, topology(OURS))
    (before,) = pool.rows(DATASET)
    save(pool, 10, topology(OURS))
    put(pool, before)
    assert spans(pool) == [(4, 20)]


def test_a_downtime_that_was_stored_without_its_reply_follows_the_next_one(pool):
    save(pool, 5, topology(OURS), "osg.xml")
    (record,) = pool.rows(DATASET)
    del record["downtime.reported"]
    put(pool, record | {"log.file.path": str(pool.logs / "downtimes.xml")})
    assert spans(pool) == [(4, 20)]
    save(pool, 10, topology())
    assert spans(pool) == [(4, 10)]


def put(pool, record):
    pool.store.write([Write("index", DATASET, "", record["event.id"], orjson.dumps(record))])


@pytest.mark.parametrize(
    ("hours", "declared"),
    [((5, 6), [True]), ((5, 10.1), [True]), ((5,), [False]), ((5, 15), [False]), ((5, 6, 12, 13), [True, False])],
)
def test_a_downtime_that_ended_early_declares_only_what_was_over_by_then(pool, hours, declared):
    pool.read({LOG: down(*hours)})
    save(pool, 3, topology(OURS))
    assert all(each.declared for each in incidents(pool))
    save(pool, 10, topology())
    assert [(each.declared, each.sites) for each in incidents(pool)] == [(each, ["WEST"]) for each in declared]


def test_correlate_follows_a_withdrawal(each_pool):
    pool = each_pool
    pool.read({LOG: down(5)})
    save(pool, 5, topology(OURS, (2, OTHER, 15, 20)))
    assert pool.correlate()[DOWNTIME] == (2, 0, 0)
    save(pool, 6, topology(OURS, (2, OTHER, 15, 20)))
    assert pool.correlate()[DOWNTIME] == (0, 2, 0)
    assert [row["incident.declared"] for row in pool.rows(INCIDENT)] == [True]
    save(pool, 10, topology())
    assert pool.correlate()[DOWNTIME] == (1, 0, 1)
    assert [row["incident.declared"] for row in pool.rows(INCIDENT)] == [False]
    (row,) = pool.rows(DOWNTIME)
    assert (row["ce.host"], row["downtime.end"], row["downtime.vanished"]) == (CE, iso(at(10)), iso(at(10)))


def test_a_reply_is_no_sign_that_a_submit_host_went_on_logging(pool):
    Day(Fault(CE, TOKEN, 5, 7), hours=6, jobs_per_hour=30).read_into(pool)
    (incident,) = incidents(pool)
    (path := pool.logs / "downtimes.xml").write_text(topology())
    ingest(pool.config, [resolve(each, incident.hosts[0]) for each in choose_inputs(pool.config, [path], {})])
    assert [each.is_open for each in incidents(pool)] == [True]


@pytest.mark.parametrize(
    ("about", "is_declared"),
    [
        ({"severity": "Severe"}, True),
        ({"severity": "Intermittent Outage"}, True),
        ({"severity": "No Significant Outage Expected"}, False),
        ({"service": "org.opensciencegrid.htcondorce"}, True),
        ({"service": "ARC-CE"}, True),
        ({"service": None}, True),
        ({"service": "gLite-APEL"}, False),
        ({"service": "CUSTOM_SERVICE"}, False),
    ],
)
def test_only_a_downtime_that_takes_the_ce_down_declares(pool, about, is_declared):
    pool.read({LOG: down(5, 6), "downtimes.xml": topology(OURS, **about)})
    assert [each.declared for each in incidents(pool)] == [is_declared]
