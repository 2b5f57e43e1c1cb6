"""What `correlate` keeps of jobs: equal to a derivation from nothing, however the events came and went."""

import random
from contextlib import suppress
from pathlib import Path

import orjson
import pytest

from logpipe.analysis.rates.reading import DATASETS, RunReader
from logpipe.analysis.rates.rows import store_rates
from logpipe.analysis.rates.stored import StoredRuns, runs_within
from logpipe.delivery.bulk import write_all
from logpipe.schema import RATE, SUSPECT
from logpipe.stores.base import Write, month_of
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import job_table, routed, terminated
from tests.analysis.farms import DAY, START, Farm
from tests.analysis.test_rates import jobs

FARM = Farm(nodes=8, jobs=130, days=3, batch=5)
LISTINGS = "".join(
    job_table(f"{hour:02}:{minute}:00", {"1.0": "R", "2.0": "H", f"3.{hour}": "R"})
    for hour in range(8, 20)
    for minute in (10, 30, 50)
)


def _write(action, event):
    body = b"" if action == "delete" else orjson.dumps(event)
    return Write(action, event["event.dataset"], month_of(event["@timestamp"]), event["event.id"], body)


class Killed(Exception):
    pass


class Dying:
    """A store whose user is killed before one of its writes."""

    def __init__(self, store, writes):
        self._store, self._writes = store, writes

    def __getattr__(self, name):
        return getattr(self._store, name)

    def write(self, writes):
        self._writes -= 1
        if self._writes < 0:
            raise Killed
        return self._store.write(writes)


def _rebuilt(store):
    return StoredRuns(store, rebuild=True).within(ALWAYS)


def test_rows_and_answers_equal_a_derivation_from_nothing(each_pool):
    store, chance = each_pool.store, random.Random(7)
    each_pool.read({"EventLog": FARM.event_log(), "history": FARM.history(), "q.txt": LISTINGS}, site="NORTH")
    events = list(store.search(where(DATASETS)))
    for _ in range(3 if each_pool.config.elasticsearch.url else 7):
        at = chance.randrange(len(events))
        some = chance.choice((events[at : at + 80], chance.sample(events, 25)))
        changed = [each | {"job.exit_code": 9, "job.status": "failed"} for each in events if "job.exit_code" in each]
        write_all(store, [_write("delete", each) for each in some])
        write_all(store, [_write("index", each) for each in chance.sample(events, 60)])
        write_all(store, [_write("index", each) for each in chance.sample(changed, 2)])
        assert runs_within(store, ALWAYS).packed() == _rebuilt(store).packed()
        with suppress(Killed):
            store_rates(Dying(store, chance.choice((0, 1, 2, 3, 99, 99, 99))))
        store.refresh()
    store_rates(store)
    assert each_pool.rows(RATE) and each_pool.rows(SUSPECT)
    assert [(each.written, each.deleted) for each in store_rates(store, rebuild=True)] == [(0, 0), (0, 0)]


def test_the_rows_add_up_to_the_answer(pool):
    pool.read({"EventLog": FARM.event_log()})
    answer, window = jobs(pool, by="node"), Window((START + DAY) * 1000 + 7, (START + 2 * DAY) * 1000)
    part = runs_within(pool.store, window).packed()
    store_rates(pool.store)
    rows = pool.rows(RATE)
    for key in ("started", "succeeded", "failed", "held"):
        assert sum(row[f"rate.{key}"] for row in rows) == answer[key]
    assert sum(row["rate.lost_core_hours"] for row in rows) == pytest.approx(answer["lost_core_hours"], abs=0.01)
    assert {node for row in pool.rows(SUSPECT) for node in row["rate.node"]} == {FARM.hole, FARM.full}
    assert jobs(pool, by="node") == answer
    assert runs_within(pool.store, window).packed() == part


def test_a_later_downtime_gives_earlier_jobs_their_site(pool):
    pool.read({"EventLog": routed("1.0", "08:00:00", "arc1.south.example.org") + terminated("1.0", "09:00:00", 1)})
    store_rates(pool.store)
    pool.read({"downtimes.xml": (Path(__file__).parents[2] / "examples/downtimes.xml").read_text()})
    assert [each["name"] for each in jobs(pool)["groups"]] == ["SOUTH"]
    store_rates(pool.store)
    assert [row["site.name"] for row in pool.rows(RATE)] == ["SOUTH"]


def test_only_the_jobs_with_new_events_are_read_again(pool, monkeypatch):
    *earlier, (_, last) = FARM.event_records()
    pool.read({"EventLog": "".join(text for _, text in earlier), "q.txt": LISTINGS})
    store_rates(pool.store)
    pool.read({"EventLog": "".join(text for _, text in earlier) + last})
    pool.read({"q.txt": LISTINGS + job_table("19:55:00", {"1.0": "R", "2.0": "H"})})
    read, add = set(), RunReader.add

    def noting(reader, events):
        read.update(each["job.id"] for each in events)
        add(reader, events)

    monkeypatch.setattr(RunReader, "add", noting)
    store_rates(pool.store)
    assert len(read) == 1
