"""A store as it was at an earlier time."""

from collections.abc import Callable
from typing import Any, cast

from logpipe.stores.base import Store
from logpipe.stores.query import Query
from logpipe.stores.window import Window

_READS = ("search", "select", "scan", "count", "aggregate")


def as_of(store: Store, until_ms: int | None, timeless: tuple[str, ...] = ()) -> Store:
    """The store without the documents from that time on, but for queries of the `timeless` datasets alone."""
    return store if until_ms is None else cast(Store, _PastStore(store, until_ms, timeless))


class _PastStore:
    """Narrows each query to the past, and passes everything else on."""

    def __init__(self, store: Store, until_ms: int, timeless: tuple[str, ...]) -> None:
        self._store = store
        self._past = Window(until_ms=until_ms).on()
        self._timeless = set(timeless)

    def __getattr__(self, name: str) -> Any:
        method: Callable[..., Any] = getattr(self._store, name)

        def read(query: Query, *arguments: Any) -> Any:
            return method(
                query if self._timeless.issuperset(query.datasets) else query.narrowed(self._past), *arguments
            )

        return read if name in _READS else method
