"""Random lives of several logs, against a plain model: the store holds what `parse` gives for each generation.

LOGPIPE_TEST_SEEDS=500 runs more of them.
"""

import itertools
import os
import random
import time
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from logpipe.causes.agent_catalogue import AgentCatalogue
from logpipe.enrich.enricher import Enricher
from logpipe.errors import DataDirError, StoreUnavailableError
from logpipe.parsers.stream import Stream
from logpipe.pipeline.session import Session
from logpipe.sources.content import FileContent
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.tail import documents
from logpipe.tail.checkpoints import Checkpoint, Checkpoints
from tests.support.effort import IS_THOROUGH
from tests.support.logs import LOGS, USERLOG, append, beside, compress, copytruncate, write
from tests.support.tailing import bodies, wait_until_equal

SEEDS = range(int(os.environ.get("LOGPIPE_TEST_SEEDS", 6 if IS_THOROUGH else 2)))
STEPS = {"append": 6, "tear": 6, "rotate": 2, "copytruncate": 2, "compress": 2, "truncate": 1, "delete": 1}

STAGES = {
    "read": (FileContent, "read", OSError),
    "identify": (Checkpoints, "of", DataDirError),
    "parse": (Stream, "feed", RuntimeError),
    "redact": (Enricher, "redact", MemoryError),
    "label": (Enricher, "label", RuntimeError),
    "cluster": (AgentCatalogue, "assign", DataDirError),
    "serialise": (documents, "body_of", TypeError),
    "checkpoint": (Checkpoint, "dump", RuntimeError),
    "commit": (Checkpoints, "save", DataDirError),
    "spool": (Session, "keep", DataDirError),
    "write": (EmbeddedStore, "write", StoreUnavailableError),
    "fetch": (EmbeddedStore, "fetch", StoreUnavailableError),
}
"""Where an error is injected, and of what kind."""


class Saboteur:
    """Makes the next call, or a later one, of a stage fail once, before or after it has done its work."""

    def __init__(self, monkeypatch, chance):
        self.struck = Counter()
        self._chance, self._armed = chance, {}
        for stage, (owner, name, error) in STAGES.items():
            monkeypatch.setattr(owner, name, self._failing(stage, getattr(owner, name), error))

    def arm(self, stage):
        self._armed = {stage: (self._chance.choice([0, 0, 1, 3, 10]), self._chance.random() < 0.5)}

    def disarm(self):
        self._armed = {}

    def _failing(self, stage, original, error):
        def call(*arguments, **options):
            calls_left, is_late = self._armed.get(stage, (None, False))
            if calls_left is None:
                return original(*arguments, **options)
            if calls_left:
                self._armed = {stage: (calls_left - 1, is_late)}
                return original(*arguments, **options)
            self._armed = {}
            self.struck[stage] += 1
            if is_late and stage != "spool":  # a commit that has happened does not fail
                original(*arguments, **options)
            raise error("injected")

        return call


class Log:
    """One log on disk, and a copy of each of its generations, which nothing but the writer touches."""

    def __init__(self, kind, folder, model_folder, chance, name=None):
        self.path = folder / (name or kind.name)
        self.generations = []
        self._kind, self._model_folder, self._chance = kind, model_folder, chance
        self._written = 0
        self._unwritten = b""
        self._start_generation()

    def append(self):
        self._prepare_more()
        self.finish_record()

    def tear(self):
        self._prepare_more()
        self._write(self._chance.randrange(len(self._unwritten)))

    def finish_record(self):
        self._write(len(self._unwritten))

    def rotate(self):
        self._shift_backups()
        live = self.path
        self.path = live.rename(beside(live, ".1"))
        self.finish_record()  # the writer still has it open
        self.path = live
        self._start_generation()

    def copytruncate(self):
        self.finish_record()
        self._shift_backups()
        copytruncate(self.path)
        self._start_generation()

    def compress(self):
        if plain := [each for each in self._backups() if each.suffix[1:].isdigit()]:
            compress(self._chance.choice(plain), self._chance.choice([".gz", ".bz2"]))

    def truncate(self):
        self._start_generation()

    def delete(self):
        doomed = self._chance.choice([self.path, *self._backups()])
        doomed.unlink()
        if doomed == self.path:
            self._start_generation()

    def _prepare_more(self):
        if not self._unwritten:
            count = self._chance.choice([1, 1, 2, 3, 30])
            self._unwritten = self._kind(*range(self._written, self._written + count))
            self._written += count

    def _write(self, size):
        data, self._unwritten = self._unwritten[:size], self._unwritten[size:]
        append(self.path, data)
        append(self.generations[-1], data)

    def _start_generation(self):
        write(self.path, b"")
        self.generations.append(write(self._model_folder / str(len(self.generations)) / self.path.name, b""))

    def _backups(self):
        return sorted(self.path.parent.glob(f"{self.path.name}.*"), key=self._index_of)

    def _index_of(self, backup):
        return int(backup.name.removeprefix(f"{self.path.name}.").partition(".")[0])

    def _shift_backups(self):
        for backup in reversed(self._backups()):
            packing = "" if backup.suffix[1:].isdigit() else backup.suffix
            backup.rename(beside(self.path, f".{self._index_of(backup) + 1}{packing}"))


def live_through(pipeline, logs, tmp_path, seed, let_read, catch_up):
    chance = random.Random(seed)
    files = [Log(kind, logs, tmp_path / "model", chance) for kind in chance.sample(LOGS, 3)]

    def check():
        for log in files:
            log.finish_record()
        catch_up(pipeline.parsed(*(each for log in files for each in log.generations)))

    for step in chance.choices(list(STEPS), list(STEPS.values()), k=50):
        if step in ("truncate", "delete"):  # what is destroyed before it is read is beyond any reader
            check()
        getattr(chance.choice(files), step)()
        let_read(chance)
    check()


@pytest.mark.parametrize("seed", SEEDS)
def test_ingests_at_random_moments_store_each_record_once(pipeline, logs, tmp_path, seed):
    def catch_up(expected):
        assert pipeline.ingest().is_complete
        assert bodies(pipeline.events()) == expected

    live_through(pipeline, logs, tmp_path, seed, lambda chance: chance.random() < 0.4 and pipeline.ingest(), catch_up)
    before = pipeline.events()
    pipeline.forget()
    pipeline.ingest()
    assert pipeline.events() == before


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("seed", SEEDS[::6])  # fewer, since each ingest starts processes
def test_ingests_with_any_number_of_workers_store_each_record_once(pipeline, logs, tmp_path, seed):
    def let_read(chance):
        if chance.random() < 0.2:
            pipeline.ingest(workers=chance.choice([1, 2, 3]))

    def catch_up(expected):
        assert pipeline.ingest(workers=2).is_complete
        assert bodies(pipeline.events()) == expected

    live_through(pipeline, logs, tmp_path, seed, let_read, catch_up)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_agent_that_is_stopped_at_random_moments_stores_each_record_once(pipeline, logs, tmp_path, seed):
    running, latest = [], {}

    def toggle():
        if running:
            running.clear()
            agent.close()
        else:
            running.append(agent.enter_context(pipeline.running()))

    def let_read(chance):
        if chance.random() < (0.08 if running else 0.3):
            toggle()
        time.sleep(chance.choice([0, 0, 0, 0.05, 0.2]))

    def catch_up(expected):
        if not running:
            toggle()
        latest.update(expected)
        wait_until_equal(lambda: bodies(pipeline.events()), expected)

    with ExitStack() as agent:
        live_through(pipeline, logs, tmp_path, seed, let_read, catch_up)
    pipeline.ingest()
    assert bodies(pipeline.events()) == latest


@pytest.mark.parametrize("seed", SEEDS[::3])
@pytest.mark.parametrize("command", ["ingest", "run"])
def test_errors_at_every_stage_lose_and_repeat_nothing(pipeline, logs, tmp_path, monkeypatch, command, seed):
    saboteur, stages = Saboteur(monkeypatch, random.Random(seed)), itertools.cycle(STAGES)
    holds = Log(USERLOG, logs / "holds", tmp_path / "model-of-holds", random.Random(seed), name="job.log")

    def let_read(_):
        stage = next(stages)
        before = saboteur.struck[stage]
        saboteur.arm(stage)
        holds.tear()
        if command == "ingest":
            with suppress(DataDirError):
                pipeline.ingest()
        for _ in range(10 if command == "run" else 0):
            time.sleep(0.03 if saboteur.struck[stage] == before else 0)
        saboteur.disarm()

    def catch_up(expected):
        holds.finish_record()
        expected |= pipeline.parsed(*holds.generations)
        if command == "ingest":
            assert pipeline.ingest().is_complete
        wait_until_equal(lambda: bodies(pipeline.events()), expected)

    with pipeline.running() if command == "run" else ExitStack():
        live_through(pipeline, logs, tmp_path, seed, let_read, catch_up)
    assert len(saboteur.struck) >= len(STAGES) * 2 // 3
    counters = pipeline.counters()
    assert counters["read"] == counters["stored"] + counters["duplicate"]
