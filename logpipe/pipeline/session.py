"""What one `ingest` or `run` holds: the locked state, the batch and the courier."""

import logging
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from logpipe.config import Config
from logpipe.delivery.checkpoints import Checkpoints, FileRow
from logpipe.delivery.courier import Courier
from logpipe.delivery.spool import Spool
from logpipe.delivery.state import State
from logpipe.enrich.clustering import load_rules
from logpipe.pipeline.batch import Batch, Load
from logpipe.pipeline.catalogue import Catalogue, CatalogueLoader
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.desk import Desk
from logpipe.pipeline.enrichment import enricher_for
from logpipe.pipeline.inputs import Input
from logpipe.sources.discovery import Found, identity, signature
from logpipe.stores.base import Store

log = logging.getLogger(__name__)

_EXPIRE_EVERY_SECONDS = 6 * 3600


def unchanged_row(found: Found, settings: str, checkpoints: Checkpoints) -> FileRow | None:
    row = checkpoints.of(identity(found.stat))
    return row if row and row.signature == signature(found.stat) and row.settings == settings else None


class Session(Desk):
    def __init__(self, config: Config, state: State, store: Store, destination: str) -> None:
        self.catalogue = Catalogue(state, load_rules(config.holds.rules))
        self.config = config
        self.state = state
        self.store = store
        self.spool = Spool(state)
        self.courier = Courier(state, store)
        super().__init__(Checkpoints(state), Batch(self.keep), enricher_for(config, self.catalogue.assign), destination)

    def keep(self, load: Load) -> None:
        """One transaction stores all of it, or none."""
        with self.state.transaction():
            self.spool.add(self.catalogue.save())
            self.spool.add_packed(load.writes)
            for row in load.rows:
                self.checkpoints.save(row)
            self.state.count(load.counts)
        self.catalogue.saved()
        self.courier.wake()

    def spool_is_full(self) -> bool:
        return self.spool.backlog().bytes >= self.config.spool.max_size

    def expire_checkpoints(self) -> None:
        now = time.time()
        if now - (self.state.note("expired_at") or 0) > _EXPIRE_EVERY_SECONDS:
            self.checkpoints.expire(is_there, now)
            self.state.set_note("expired_at", now)


def is_there(row: FileRow) -> bool:
    try:
        return identity(os.stat(row.path)) == row.identity  # noqa: PTH116
    except OSError:
        return False


def destination_of(directory: DataDir, state: State, store: Store) -> str | None:
    """The token of the store that the checkpoints speak of, unless that is no longer this store."""
    noted = state.note("destination")
    same = noted and (noted["store"] == store.name if directory.uses_server else directory.store_path.exists())
    return noted["token"] if same else None


@contextmanager
def open_session(config: Config, inputs: Sequence[Input]) -> Iterator[Session]:
    directory = DataDir(config)
    store = directory.open_store()
    with directory.locked(), closing(State.for_agent(directory.state_path)) as state:
        directory.make_writable(store)
        destination = destination_of(directory, state, store)
        if destination is None:
            if state.note("destination"):
                log.warning("%s is not the store that was used before, so every file is read again", store.name)
            destination = uuid.uuid4().hex
            state.set_note("destination", {"store": store.name, "token": destination})
        noted_inputs = [source.as_note() for source in inputs]
        state.set_note("agent", {"inputs": noted_inputs, "max_spool_bytes": int(config.spool.max_size)})
        session = Session(config, state, store, destination)
        session.catalogue.send_to(destination)
        loader = CatalogueLoader(session.catalogue, directory.open_store())
        session.courier.start()
        loader.start()
        try:
            yield session
        finally:
            loader.stop()
            if session.courier.stop():
                store.close()
