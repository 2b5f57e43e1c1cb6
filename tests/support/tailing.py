"""The pipeline in this process, on real files and the embedded store."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from logpipe.causes.clustering import Clusterer
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.enrich.enricher import Enricher
from logpipe.parsers.base import SNAPSHOT
from logpipe.pipeline.agent import Agent
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.health.status import status_of
from logpipe.pipeline.ingestion import ingest
from logpipe.pipeline.parsing import parse_file
from logpipe.pipeline.session import open_session
from logpipe.schema import EVENT_DATASETS
from logpipe.stores.query import AllOf, Query
from logpipe.tail.inputs import resolve
from logpipe.tail.pacing import Timeouts
from tests.support.command import eventually
from tests.support.logs import number_of

HOST = "agent.example.org"
QUICK = {"whole_line": 0.02, "torn": 0.05, "problem": 0.05, "settle": 0.1, "nul": 0.2}
_NOT_OF_THE_RECORD = ("log.file.", "hold.cluster.")


def bodies(events):
    """Events by id, less what depends on where and after what they were read."""
    return {
        event["event.id"]: {name: value for name, value in event.items() if not name.startswith(_NOT_OF_THE_RECORD)}
        for event in events
    }


class Pipeline:
    def __init__(self, data_dir, *paths):
        self.data_dir = data_dir
        self.configure({"paths": paths})

    def configure(self, *inputs, **settings):
        tables = [{"timezone": "UTC", "scan_interval": "50ms", **each} for each in inputs]
        self.config = Config(data_dir=self.data_dir, input=tables, **settings)
        self.inputs = [resolve(each, HOST, self.data_dir) for each in self.config.input]

    def ingest(self, **options):
        return ingest(self.config, self.inputs, **options)

    @contextmanager
    def running(self, **timeouts):
        """Yields the agent. Leaving the block stops it as SIGTERM does, and raises what it raised."""
        stop = threading.Event()
        with open_session(self.config, self.inputs) as session, ThreadPoolExecutor(1) as pool:
            self.session = session
            agent = Agent(session, self.inputs, Timeouts(**QUICK | timeouts))
            outcome = pool.submit(agent.run, stop.is_set)
            try:
                eventually(lambda: agent.health or outcome.done())
                yield agent
            finally:
                stop.set()
                outcome.result()

    def events(self, datasets=EVENT_DATASETS):
        with closing(open_store(self.config)) as store:
            return list(store.search(Query(datasets, AllOf(()))))[::-1]

    def numbers(self):
        """Of the stored records, in order, with -1 for each that was not understood."""
        return sorted(-1 if (number := number_of(event)) is None else number for event in self.events())

    def markers(self):
        return [(each["snapshot.time"][11:19], each["snapshot.rows"]) for each in self.events((SNAPSHOT,))]

    def parsed(self, *paths):
        enricher = Enricher(self.config, Clusterer(load_rules(())).assign)
        return bodies(event for path in paths for event in parse_file(str(path), self.inputs[0], enricher))

    def counters(self):
        return status_of(self.config)["counters"]

    def files(self):
        return {file.path: file for file in status_of(self.config)["files"]}

    def forget(self):
        DataDir(self.config).state_path.unlink()

    def lose_the_store(self):
        DataDir(self.config).store_path.unlink()

    def wait_for(self, numbers):
        wait_until_equal(self.numbers, sorted(numbers))

    def wait_until_read(self, path):
        """Until the checkpoint is at the file's end, which for half a record shows in no event."""
        wait_until_equal(lambda: getattr(self.files().get(str(path)), "offset", None), path.stat().st_size)


def wait_until_equal(look, wanted):
    try:
        eventually(lambda: look() == wanted)
    except AssertionError:
        assert look() == wanted


class Restarted(Pipeline):
    """Each `expect` is a new ingest, so all between two of them happens while logpipe is stopped."""

    def expect(self, wanted, look=None):
        self.ingest()
        assert (look or self.numbers)() == list(wanted)

    def finish(self):
        pass


class Live(Pipeline):
    """One agent runs from the first `expect` on."""

    _stack = _last = None

    def expect(self, wanted, look=None):
        if not self._stack:
            self._stack = ExitStack()
            self._stack.enter_context(self.running())
        self._last, look = None, look or self.numbers
        wait_until_equal(look, list(wanted))
        self._last = look, list(wanted)

    def finish(self):
        """A repeat may come later than what was waited for: at shutdown, or at the next start."""
        if self._stack:
            self._stack.close()
        if self._last:
            look, wanted = self._last
            assert look() == wanted
            self.ingest()
            assert look() == wanted
