import os
from contextlib import ExitStack, closing

import pytest

from logpipe.analysis.correlate import correlate
from logpipe.analysis.rows.derived import Derived
from logpipe.causes.catalogue import Causes
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config, OutagesConfig
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.ingestion import ingest
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS
from logpipe.tail.inputs import choose_inputs, resolve
from tests.analysis.condor import HOST, ms
from tests.support.servers import SERVER_URLS, unique_prefix

RULES = load_rules()


class Pool:
    """Real files, read by the real pipeline into one store, all in this process."""

    rules = RULES

    def __init__(self, logs, config, store):
        self.logs, self.config, self.store = logs, config, store

    def read(self, files, machine=HOST, **flags):
        """`machine` is the agent's own name, which is not the same as giving `host`."""
        paths = [self.logs / name for name in files]
        for path, text in zip(paths, files.values(), strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            os.utime(path, (ms("23:00:00") // 1000,) * 2)
        inputs = [resolve(each, machine) for each in choose_inputs(self.config, paths, flags)]
        summary = ingest(self.config, inputs)
        assert summary.is_complete and not summary.counts["unparsed"], summary

    def causes(self):
        return Causes.load(self.store, RULES)

    def holds(self, window=ALWAYS):
        return self.derived().holds(window)

    def derived(self, known_until_ms=None, causes=None, **settings):
        limits = OutagesConfig(**settings) if settings else self.config.outages
        return Derived(self.store, causes or self.causes(), limits, known_until_ms)

    def correlate(self):
        """What was written, left and deleted, by dataset."""
        changes = correlate(self.store, RULES, self.config)
        return {each.dataset: (each.written, each.unchanged, each.deleted) for each in changes}

    def rows(self, dataset):
        return list(self.store.search(where((dataset,))))


def _pool(tmp_path, logs, url):
    with ExitStack() as stack:
        server = {"elasticsearch": {"url": url}, "index_prefix": stack.enter_context(unique_prefix(url))} if url else {}
        config = Config(data_dir=tmp_path / "data", timezone="UTC", **server)
        yield Pool(logs, config, stack.enter_context(closing(open_store(config))))


@pytest.fixture
def pool(tmp_path, logs):
    """With the embedded store."""
    yield from _pool(tmp_path, logs, None)


@pytest.fixture(params=[None, *SERVER_URLS], ids=lambda url: url.rpartition("/")[2] if url else "embedded")
def each_pool(request, tmp_path, logs):
    yield from _pool(tmp_path, logs, request.param)
