"""Scrubs the documents of a store, each in its place."""

from collections import Counter
from collections.abc import Iterator, Sequence

from logpipe.delivery.bulk import write_all
from logpipe.enrich.redaction import suspects
from logpipe.errors import StoreError
from logpipe.parsers.base import Fields, State
from logpipe.parsers.times import iso
from logpipe.pipeline.scrubbing.cleaner import Cleaner
from logpipe.schema import CLUSTER, EVENT_DATASETS, OWN_DATASETS, PAGE
from logpipe.stores.base import Address, Store, Write, month_of
from logpipe.stores.lookups import batched, where
from logpipe.stores.query import Equals, Range
from logpipe.stores.window import milliseconds
from logpipe.tail.documents import body_of

_AT_ONCE = 500
_FOLLOWED_BYTES = 2**16
_FOLLOWED_MS = 3_600_000

_Change = tuple[Fields, State]
"""A document that has a secret, and the state of its file before it."""


class StoreScrubber:
    """Goes through every document of a store, and writes over those that have a secret."""

    def __init__(self, store: Store, cleaner: Cleaner, dry_run: bool) -> None:
        self.read = 0
        self.changed: Counter[str] = Counter()
        """By dataset."""
        self.open_secrets: dict[str, State] = {}
        """By file, where its stored events end in the middle of a secret."""
        self._store = store
        self._cleaner = cleaner
        self._dry_run = dry_run

    def scrub(self, dataset: str) -> None:
        for some in batched(self._changes_in(dataset), _AT_ONCE):
            writes = self._overwrites(some)
            self.changed.update(write.dataset for write in writes)
            if not self._dry_run:
                write_all(self._store, writes)

    def drop_pages(self) -> None:
        """Their text is packed, so a secret in them cannot be found. `correlate` makes them again."""
        if not self._dry_run:
            ids = [page["event.id"] for page in self._store.select(where((PAGE,)), ())]
            write_all(self._store, (Write("delete", PAGE, "", id_, b"") for id_ in ids))

    def _changes_in(self, dataset: str) -> Iterator[_Change]:
        for some in batched(self._store.scan(where((dataset,))), _AT_ONCE):
            self.read += len(some)
            hinting = suspects(some)
            for number, document in enumerate(some):
                if number in hinting or "hold.cluster.template" in document:
                    state: State = {}
                    yield from self._if_changed(document, state)
                    if state and "log.file.fingerprint" in document:
                        yield from self._rest_of_secret(document, state)

    def _rest_of_secret(self, first: Fields, state: State) -> Iterator[_Change]:
        """The events that follow in the file, for as long as the secret goes on."""
        file, offset, time_ms = first["log.file.fingerprint"], first["log.offset"], milliseconds(first["@timestamp"])
        query = where(
            EVENT_DATASETS,
            Equals("log.file.fingerprint", file),
            Range("log.offset", offset + 1, offset + _FOLLOWED_BYTES),
            Range("@timestamp", iso(max(time_ms - _FOLLOWED_MS, 0)), iso(time_ms + _FOLLOWED_MS)),
        )
        for document in sorted(self._store.scan(query), key=lambda each: each["log.offset"]):
            if not state:
                return
            yield from self._if_changed(document, state)
        if state:
            self.open_secrets[file] = state

    def _if_changed(self, document: Fields, state: State) -> Iterator[_Change]:
        before = dict(state)
        if self._cleaner.clean(document, state) != document:
            yield document, before

    def _overwrites(self, changes: Sequence[_Change]) -> list[Write]:
        """The store says where each is, and whether it is still there, so that none is ever stored twice."""
        places = [(address, state) for document, state in changes for address in _addresses(document)]
        found = self._store.fetch([address for address, _ in places])
        writes: dict[Address, Write] = {}
        for address, state in places:
            if address not in found:
                raise StoreError(f"cannot fetch {address.id} of {address.dataset} from {self._store.name}")
            if (stored := found[address]) and (clean := self._cleaner.clean(stored, dict(state))) != stored:
                found[address] = clean
                writes[address] = Write("index", *address, body_of(clean))
        return list(writes.values())


def datasets_in_order() -> list[str]:
    """The catalogue is last, since a run that follows an interrupted one needs its old templates."""
    return sorted((*EVENT_DATASETS, *OWN_DATASETS), key=lambda dataset: dataset == CLUSTER)


def _addresses(document: Fields) -> list[Address]:
    dataset = document["event.dataset"]
    months = [month_of(document["@timestamp"]), *([] if dataset in EVENT_DATASETS else [""])]
    return [Address(dataset, month, document["event.id"]) for month in months]
