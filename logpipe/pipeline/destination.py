"""Opens the store that a config points at: a server, or the embedded store in the data directory."""

from typing import TYPE_CHECKING

from logpipe.config.tables import Config
from logpipe.delivery.receipts import Destination
from logpipe.delivery.state import State
from logpipe.pipeline.datadir import DataDir
from logpipe.stores.base import Store

if TYPE_CHECKING:
    from logpipe.stores.elastic.store import ElasticStore
    from logpipe.stores.embedded.store import EmbeddedStore


def open_store(config: Config) -> "ElasticStore | EmbeddedStore":
    """Only the store that is used is imported, since a server's client is slow to load."""
    directory = DataDir(config)
    if directory.uses_server:
        from logpipe.stores.elastic.store import ElasticStore

        return ElasticStore(config.elasticsearch, config.index_prefix)
    from logpipe.stores.embedded.store import EmbeddedStore

    directory.manifest()
    return EmbeddedStore(directory.store_path)


def make_writable(directory: DataDir, store: Store) -> None:
    """Call this before writing. It leaves a server to the sender, which can wait until that answers."""
    if not directory.uses_server:
        directory.create()
        store.prepare()


def destination_of(directory: DataDir, state: State, store: Store) -> Destination | None:
    """None if the checkpoints were taken for another server. An embedded store moves with its data directory."""
    noted = Destination.of(state)
    return noted if noted and (noted.store == store.name or not directory.uses_server) else None
