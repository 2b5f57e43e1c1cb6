"""What is derived once, and kept up to date, always equals a derivation from all the events."""

import os
import random
from collections import defaultdict
from contextlib import closing, suppress
from functools import partial

import orjson
import pytest

from logpipe.analysis.correlate import correlate
from logpipe.analysis.holds.model import SOURCES, USERLOG
from logpipe.answers import Answers
from logpipe.config.tables import Config
from logpipe.delivery.bulk import write_all
from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.times import END_MS, HOUR_MS, iso
from logpipe.pipeline.destination import open_store
from logpipe.schema import HOLD, PAGE, REVISED_DATASETS
from logpipe.stores.base import Outcome, Verdict, Write, month_of
from logpipe.stores.lookups import where
from logpipe.stores.window import event_ms
from tests.analysis.condor import ad, held, hold_table, released, routed, submitted
from tests.analysis.conftest import Pool
from tests.analysis.outage_days import at
from tests.analysis.weeks import HOURS, Weeks

SEEDS = range(*map(int, os.environ.get("LOGPIPE_TEST_SEEDS", "1").split(",")))
DATASETS = (*SOURCES, SNAPSHOT)


class KilledError(Exception):
    pass


class Watched:
    """A store that counts the events read, and that writes nothing, or dies in the middle of a write."""

    def __init__(self, store, writes_left=None, is_dry=False):
        self._store, self._writes_left, self._is_dry = store, writes_left, is_dry
        self.writes, self.events_read = [], 0

    def __getattr__(self, name):
        return getattr(self._store, name)

    def select(self, query, fields):
        for event in self._store.select(query, fields):
            self.events_read += query.datasets[0] in SOURCES
            yield event

    def write(self, writes):
        self.writes += writes
        if self._is_dry:
            return [Outcome(Verdict.STORED)] * len(writes)
        if self._writes_left == 0:
            self._store.write(writes[: len(writes) // 2])
            self._store.refresh()
            raise KilledError
        self._writes_left = self._writes_left and self._writes_left - 1
        return self._store.write(writes)


def write_of(action, event):
    dataset = event["event.dataset"]
    month = "" if dataset in REVISED_DATASETS else month_of(event["@timestamp"])
    return Write(action, dataset, month, event["event.id"], b"" if action == "delete" else orjson.dumps(event))


def answers(pool, from_events, **window):
    """Without the ids of incidents, which depend on what was stored first."""
    asked = Answers(pool.store, pool.config)
    if from_events:
        asked.derived = pool.derived(END_MS - 1, asked.causes)
    outages, holds = asked.outages(**window).found, asked.holds(**window).found
    text = orjson.dumps([outages, holds, [(each.id, each.end) for each in asked.derived.holds()]], default=list)
    for incident in outages["incidents"]:
        text = text.replace(incident["id"].encode(), incident["start"].encode())
    return orjson.loads(text)


def assert_rows_are_whole(pool):
    dry = Watched(pool.store, is_dry=True)
    correlate(dry, pool.rules, pool.config, rebuild=True)
    assert [each for each in dry.writes if each.dataset != PAGE] == []


@pytest.fixture(params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def pieces(seed, tmp_path, logs):
    """The events as the parsers give them, by five hours of one file."""
    config = Config(data_dir=tmp_path / "all", timezone="UTC")
    with closing(open_store(config)) as store:
        Weeks(seed).read_into(Pool(logs, config, store))
        found = defaultdict(list)
        for event in store.search(where((*DATASETS, *REVISED_DATASETS))):
            found[min((event_ms(event) - at(0)) // HOUR_MS // 5 * 5, HOURS), event["log.file.path"]].append(event)
    return dict(sorted(found.items()))


def test_rows_and_answers_equal_a_full_derivation_however_events_come_and_go(each_pool, pieces, seed):
    pool, chance = each_pool, random.Random(seed)
    late = chance.sample(sorted(pieces), 40)
    stored, now = set(), 0

    def write(action, keys, change=dict):
        write_all(pool.store, (write_of(action, change(event)) for key in keys for event in pieces[key]))
        (stored.difference_update if action == "delete" else stored.update)(keys)

    def go_on(hours):
        nonlocal now
        write("create", [key for key in pieces if now <= key[0] < now + hours and key not in late])
        now += hours

    def an_hour_later(event):
        moved = iso(event_ms(event) + HOUR_MS)
        return event | {"@timestamp": moved} if month_of(moved) == month_of(event["@timestamp"]) else event

    def expire():
        pool.store.expire(chance.choice(DATASETS), at(HOURS))

    changes = [
        *(partial(go_on, hours) for hours in (5, 10, 100)),
        lambda: write("create", chance.sample([key for key in late if key[0] < now], 3)),
        lambda: write("create", chance.sample(sorted(stored), 3)),
        lambda: write("delete", chance.sample(sorted(stored), 2)),
        lambda: write("index", chance.sample(sorted(stored), 2), an_hour_later),
    ]
    changes = [*chance.sample(changes, len(changes)), expire]
    pool.store.prepare()
    go_on(chance.randrange(350, 510))
    pool.correlate()
    assert pool.rows(HOLD)
    for change, another in zip(changes[::2], changes[1::2], strict=True):
        change()
        with suppress(KilledError):
            correlate(Watched(pool.store, chance.randrange(8)), pool.rules, pool.config)
        another()
        since = chance.choice((None, iso(at(chance.randrange(now)))))
        assert answers(pool, False, since=since) == answers(pool, True, since=since)
        pool.correlate()
        assert_rows_are_whole(pool)


def test_a_round_reads_only_what_has_changed_and_a_command_then_reads_next_to_nothing(pool, pieces):
    def events_read(work):
        work(watched := Watched(pool.store))
        return watched.events_read

    def round_(store):
        correlate(store, pool.rules, pool.config)

    pool.store.prepare()
    *_, last = (key for key in pieces if key[0] < HOURS and key[1].endswith("EventLog"))
    write_all(pool.store, (write_of("create", each) for key in pieces if key != last for each in pieces[key]))
    everything = events_read(round_)
    assert events_read(round_) == 0
    assert events_read(lambda store: Answers(store, pool.config).holds()) == 0
    write_all(pool.store, (write_of("create", each) for each in pieces[last]))
    assert 0 < events_read(round_) < everything / 5


def test_a_later_ad_renames_the_host_of_an_old_hold(each_pool):
    each_pool.read({"a.log": submitted("1.0", "01:00:00", None) + held("1.0", "01:30:00")}, machine="node7")
    each_pool.correlate()
    assert [each["job.submit_host"] for each in each_pool.rows(HOLD)] == ["node7"]
    each_pool.read({"q.txt": ad("9.0", "22:00:00", "21:00:00", status=1, host="pilots.example.org")}, machine="node7")
    assert [each.submit_host for each in each_pool.holds()] == ["pilots.example.org"]
    each_pool.correlate()
    assert [each["job.submit_host"] for each in each_pool.rows(HOLD)] == ["pilots.example.org"]


def test_a_listing_that_leaves_a_job_out_ends_its_hold_in_the_rows(each_pool):
    each_pool.read({"held1.txt": hold_table("02:00:00", ("1.0", "01:00", "Some reason"))})
    each_pool.correlate()
    each_pool.read({"held2.txt": hold_table("20:00:00")})
    each_pool.correlate()
    assert [each["hold.outcome"] for each in each_pool.rows(HOLD)] == ["unlisted"]


@pytest.mark.parametrize("lost", [PAGE, HOLD])
def test_pages_and_rows_that_are_deleted_come_back(each_pool, lost):
    each_pool.read({"a.log": routed("1.0", "08:00:00") + held("1.0", "09:00:00") + released("1.0", "10:00:00")})
    each_pool.correlate()
    before = each_pool.rows(lost)
    gone = [each for each in before if lost == HOLD or each["event.id"].startswith("holds:holds:")]
    month = "" if lost == PAGE else "2026.03"
    assert write_all(each_pool.store, (Write("delete", lost, month, each["event.id"], b"") for each in gone)) == 1
    assert [each.job_id for each in each_pool.holds()] == ["1.0"]
    each_pool.correlate()
    assert gone[0] in each_pool.rows(lost)


def test_rows_that_have_expired_are_not_written_again(each_pool):
    each_pool.read({"a.log": held("1.0", "09:00:00")})
    each_pool.correlate()
    assert each_pool.store.expire(HOLD, at(HOURS)) == 1
    each_pool.correlate()
    assert (each_pool.rows(HOLD), len(each_pool.holds()), len(each_pool.rows(USERLOG))) == ([], 1, 1)
