from contextlib import closing, contextmanager

import pytest

from logpipe.config.tables import ServerConfig
from logpipe.stores.elastic.store import ElasticStore
from logpipe.stores.embedded.store import EmbeddedStore
from tests.support.blocks import PackedStore
from tests.support.servers import SERVER_URLS, unique_prefix

EMBEDDED = {"embedded": EmbeddedStore, "blocks": PackedStore}


@pytest.fixture(scope="session", params=[*EMBEDDED, *SERVER_URLS], ids=lambda place: place.rpartition("/")[2])
def place(request):
    """The embedded store, loose and packed, then each server. Without one, the tests that use `server_url` say so."""
    return request.param


@pytest.fixture(scope="session")
def new_store(tmp_path_factory):
    """Opens an empty store in a place, for the length of a `with`."""

    @contextmanager
    def opened(place):
        if place in EMBEDDED:
            with closing(EMBEDDED[place](tmp_path_factory.mktemp("store") / "store.db")) as store:
                assert store.prepare() == []
                yield store
        else:
            with unique_prefix(place) as prefix, closing(ElasticStore(ServerConfig(url=place), prefix)) as store:
                assert store.prepare() == []
                yield store

    return opened


@pytest.fixture
def store(new_store, place):
    with new_store(place) as store:
        yield store
