"""Opens what one `ingest` or `run` works with: the locked state, the store, the batch and the sender."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

from logpipe.causes.agent_catalogue import AgentCatalogue, keep_loading
from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.delivery.receipts import Receipts
from logpipe.delivery.sender import Sender
from logpipe.delivery.spool import Spool
from logpipe.delivery.state import State
from logpipe.enrich.enricher import Enricher
from logpipe.errors import StoreError
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.deduplication import Deduplicator
from logpipe.pipeline.destination import destination_of, make_writable, open_store
from logpipe.stores.base import Store
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.tail.batch import PackedBatch, WriteBatch
from logpipe.tail.checkpoints import Checkpoints
from logpipe.tail.context import ReaderContext
from logpipe.tail.inputs import Input
from logpipe.tail.recovery import Recovery, has_events_of

log = logging.getLogger(__name__)

_EXPIRE_EVERY_SECONDS = 6 * 3600
_FIRST_CHECK_SECONDS = 5.0
"""Reading begins after this long, even if the store has not answered."""
_UNKNOWN_BEFORE = "unknown_before"


class Session(ReaderContext):
    """The reader context of the process that holds the lock. Only this process commits batches and delivers them."""

    def __init__(self, config: Config, state: State, store: Store, receipts: Receipts, recovery: Recovery) -> None:
        self.catalogue = AgentCatalogue(state, load_rules(config.holds.rules))
        self.config = config
        self.state = state
        self.store = store
        self.spool = Spool(state)
        self.sender = Sender(state, store, Deduplicator(store), receipts)
        self._receipts = receipts
        enricher = Enricher(config, self.catalogue.assign)
        self.waiting_blocks = store.waiting_blocks if isinstance(store, EmbeddedStore) else None
        batch = WriteBatch(self.keep, lambda: self.waiting_blocks is not None and not self.waiting_blocks.is_half_full)
        super().__init__(Checkpoints(state), batch, enricher, receipts.destination, recovery)

    def catch_up_with_the_store(self) -> bool:
        """Take over the destination as the sender last saw it. Return whether every file has to be read again."""
        earlier, destination = self.destination, self._receipts.destination
        if destination.token != earlier.token:
            self.catalogue.send_to(destination.token)
        self.destination = destination
        return destination.token != earlier.token

    def learn_of_earlier_states(self, hosts: Sequence[str], store_answers: bool) -> None:
        """Note for each new host whether the store already has its events, as it has after a state was lost."""
        noted = self.state.note(_UNKNOWN_BEFORE) or {}
        for host in hosts:
            if host not in noted and store_answers:
                with self.sender.store_lock, suppress(StoreError):
                    has_a_past = self.destination.expired or has_events_of(self.store, host)
                    noted[host] = time.time_ns() // 10**6 if has_a_past else 0
                    self.state.set_note(_UNKNOWN_BEFORE, noted)
        self.recovery.unknown_before = noted

    def keep(self, batch: PackedBatch) -> None:
        """Commit a batch: one transaction stores its writes, its checkpoints and its counts, or none of them."""
        if self.waiting_blocks:
            self.waiting_blocks.add(batch.blocks)
        with self.state.transaction():
            self.spool.add(self.catalogue.save() + batch.writes)
            for row in batch.rows:
                self.checkpoints.save(row)
            self.state.count(batch.counts)
        self.catalogue.saved()
        self.sender.wake()

    def spool_is_full(self) -> bool:
        return self.spool.backlog().bytes >= self.config.spool.max_size

    def expire_checkpoints(self) -> None:
        now = time.time()
        if now - (self.state.note("expired_at") or 0) > _EXPIRE_EVERY_SECONDS:
            self.checkpoints.expire(now)
            self.state.set_note("expired_at", now)


@contextmanager
def open_session(config: Config, inputs: Sequence[Input]) -> Iterator[Session]:
    directory = DataDir(config)
    store = open_store(config)
    with directory.locked(), closing(State.for_agent(directory.state_path)) as state:
        make_writable(directory, store)
        destination = destination_of(directory, state, store)
        if destination is None:
            if state.note("destination"):
                log.warning("%s is not the store that was used before, so every file is read again", store.name)
            destination = Receipts.start_anew(state, store.name)
        noted_inputs = [source.as_note() for source in inputs]
        state.set_note("agent", {"inputs": noted_inputs, "max_spool_bytes": int(config.spool.max_size)})
        hosts = sorted({source.host for source in inputs})
        recovery = Recovery(lambda: open_store(config), {})
        receipts = Receipts(state, store, destination, hosts)
        receipts.assume_expired(config.retention)
        session = Session(config, state, store, receipts, recovery)
        stop = Event()
        loader = Thread(target=keep_loading, args=(session.catalogue, open_store(config), stop), daemon=True)
        session.sender.start()
        loader.start()
        try:
            store_answers = session.sender.verify(_FIRST_CHECK_SECONDS, despite_problems=False)
            session.catch_up_with_the_store()
            session.catalogue.send_to(session.destination.token)
            session.learn_of_earlier_states(hosts, store_answers)
            yield session
        finally:
            stop.set()
            recovery.close()
            if session.sender.stop():
                store.close()
