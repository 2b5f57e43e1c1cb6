"""Notices when the store has lost events that the checkpoints count as stored.

The state keeps receipts: the addresses of the last documents that went to each index. If one of them is gone, the store
or that index was restored, emptied or deleted. The destination then gets a new token, which makes every checkpoint
stale.
"""

import logging
import time
import uuid
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from logpipe.delivery.spool import Change, Result
from logpipe.delivery.state import State
from logpipe.errors import StoreError
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.parsers.times import iso
from logpipe.schema import EVENT_DATASETS, HEARTBEAT
from logpipe.stores.base import Address, Store, Verdict, month_of, start_of_month
from logpipe.stores.query import OneOf, Query, Range

log = logging.getLogger(__name__)

_KEPT = 2
"""Receipts for each index, of new documents and of duplicates. One is too few, as half a record may be withdrawn."""
_FEW = 200
_RECENT_SECONDS, _ALL_SECONDS, _LONGEST_SECONDS = 5.0, 60.0, 3600.0
_OF_RECENT_INDICES = """
SELECT * FROM receipts WHERE dataset || month IN (SELECT dataset || month FROM receipts WHERE number > ?)
"""
_NOTE, _UNPROVEN_NOTE = "destination", "stored_without_receipts"


class Destination(NamedTuple):
    """Names the store that the checkpoints were taken for."""

    store: str
    token: str
    """A checkpoint with another token was taken for a store that this one is not, or is no longer."""
    expired: dict[str, str]
    """For each dataset, the first month that `expire` has kept. It is noted here too, since a store can be lost."""

    @classmethod
    def of(cls, state: State) -> "Destination | None":
        noted = state.note(_NOTE)
        if not (isinstance(noted, dict) and noted.get("store") and noted.get("token")):
            return None
        return cls(noted["store"], noted["token"], noted.get("expired", {}))

    def with_expired(self, more: Mapping[str, str]) -> "Destination":
        later = {dataset: month for dataset, month in more.items() if month > self.expired.get(dataset, "")}
        return self._replace(expired=self.expired | later)

    def save(self, state: State) -> None:
        state.set_note(_NOTE, self._asdict())


class _Receipt(NamedTuple):
    """The address of one document that the store has acknowledged."""

    number: int
    dataset: str
    month: str
    id: str
    was_new: bool
    digest: str | None
    """Set where the document replaced half of its record, which a backup may still have."""

    @property
    def address(self) -> Address:
        return Address(self.dataset, self.month, self.id)

    def has_expired(self, destination: Destination) -> bool:
        return "" < self.month < destination.expired.get(self.dataset, "")

    def is_missing(self, found: Mapping[Address, Fields | None]) -> bool:
        if self.address not in found:
            return False
        document = found[self.address]
        return document is None or self.digest not in (None, _digest(document))


class Receipts:
    """Keeps the receipts, and checks them against the store.

    Only the sender's thread may call it. Other threads may read `destination`.
    """

    def __init__(self, state: State, store: Store, destination: Destination, hosts: Sequence[str] = ()) -> None:
        self.destination = destination
        self.has_unchecked = True
        self._state = state
        self._store = store
        self._hosts = tuple(hosts)
        self._checked_up_to = 0
        self._losses = 0
        self._next_recent = self._next_all = 0.0
        self._has_warned = False

    @classmethod
    def start_anew(cls, state: State, store_name: str, expired: Mapping[str, str] | None = None) -> Destination:
        """Give the destination a new token, and drop the receipts of the old one."""
        destination = Destination(store_name, uuid.uuid4().hex, dict(expired or {}))
        with state.transaction():
            state.execute("DELETE FROM receipts")
            state.set_note(_UNPROVEN_NOTE, False)
            destination.save(state)
        return destination

    def assume_expired(self, retention: Mapping[str, float]) -> None:
        """With format 1, `expire` left no record. So at the upgrade it is taken to have run just now."""
        if retention and self._state.note(_UNPROVEN_NOTE):
            months = {dataset: month_of(iso(limit)) for dataset, limit in retention_limits(retention).items()}
            self.destination = self.destination.with_expired(months)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_recent

    def hurry(self) -> None:
        self._next_recent = 0.0

    def forget(self, changes: Iterable[Change]) -> None:
        """Call before documents are deleted or replaced, so that a crash in between is not taken for a loss."""
        if ids := {change.id for change in changes if change.action != "create"}:
            for number, id_ in self._state.execute("SELECT number, id FROM receipts"):
                if id_ in ids or id_.rpartition("_")[0] in ids:
                    self._state.execute("DELETE FROM receipts WHERE number = ?", number)

    def keep(self, results: Sequence[Result]) -> None:
        """Call inside the transaction that takes these writes out of the spool."""
        self.forget(write for write, _ in results)
        last: dict[tuple[str, str, bool], list[Change]] = {}
        deleted: set[str] = set()
        stored, duplicate = Verdict.STORED, Verdict.DUPLICATE
        for write, (verdict, _) in reversed(results):
            if write.action == "delete":
                deleted.add(write.id)
            elif (verdict is stored or verdict is duplicate) and write.id not in deleted:
                kept = last.setdefault((write.dataset, write.month, verdict is stored), [])
                if len(kept) < _KEPT and write.dataset != HEARTBEAT:
                    kept.append(write)
        for (dataset, month, was_new), writes in last.items():
            for write in reversed(writes):
                has_replaced = month and write.action == "index"
                digest = _digest(orjson.loads(write.body)) if has_replaced else None
                self._insert(Address(dataset, month, write.id), was_new, digest)

    def check(self) -> None:
        """Ask the store for the receipts of the indices in use. Ask for all at times, or always if they are few."""
        now = time.monotonic()
        is_thorough = now >= self._next_all
        self._next_recent = now + _RECENT_SECONDS  # a check that fails holds up no delivery
        is_empty = is_thorough and self._state.note(_UNPROVEN_NOTE) and self._find_first_receipts() == 0
        after = 0 if is_thorough else self._checked_up_to - 4 * _KEPT
        receipts = [_Receipt(*row) for row in self._state.execute(_OF_RECENT_INDICES, after)]
        found = self._store.fetch(list({each.address for each in receipts})) if receipts else {}
        missing = [each for each in receipts if each.is_missing(found)]
        if missing or not self._next_all:  # after the fetch, since `expire` makes its record before it deletes
            self._note_expired()
        lost = [each for each in missing if not each.has_expired(self.destination)]
        if lost or is_empty:
            self.renew(f"{self._store.name} no longer has all that was stored in it")
        else:
            self._drop([*missing, *_superseded(receipts, found)])
        if receipts and not found and not self._has_warned:
            self._has_warned = True
            log.warning("cannot read back what was stored in %s, so a loss would go unnoticed", self._store.name)
        newest = max((each.number for each in receipts), default=0)
        self._losses = self._losses + 1 if lost else 0 if newest > self._checked_up_to else self._losses
        self._checked_up_to = max(self._checked_up_to, newest)
        doublings = min(max(self._losses - 1, 0), 20)  # or a store that keeps nothing has every file read over and over
        self._next_recent = now + min(_RECENT_SECONDS * 2**doublings, _LONGEST_SECONDS)
        if is_thorough:
            self._next_all = now + (_ALL_SECONDS if len(receipts) > _FEW else 0)
        self.has_unchecked = False

    def renew(self, reason: str) -> None:
        """Have every file read again, which makes new receipts."""
        self.destination = self.start_anew(self._state, self.destination.store, self.destination.expired)
        log.warning("%s, so every file is read again", reason)

    def _note_expired(self) -> None:
        noted = Destination.of(self._state) or self.destination
        destination = self.destination.with_expired(noted.expired).with_expired(self._store.expired())
        if destination != noted:
            destination.save(self._state)
        self.destination = destination

    def _insert(self, address: Address, was_new: bool, digest: str | None = None) -> None:
        self._state.execute("DELETE FROM receipts WHERE id = ? AND was_new = ?", address.id, was_new)
        self._state.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?, ?)", *address, was_new, digest)
        self.has_unchecked = True

    def _drop(self, receipts: list[_Receipt]) -> None:
        if receipts:
            with self._state.transaction():
                for each in receipts:
                    self._state.execute("DELETE FROM receipts WHERE number = ?", each.number)

    def _find_first_receipts(self) -> int | None:
        """For a state of format 1, the newest documents of each month stand in. None if they cannot be searched."""
        try:
            addresses = [address for dataset in (*EVENT_DATASETS, SNAPSHOT) for address in self._newest(dataset)]
        except StoreError:
            return None
        with self._state.transaction():
            for address in addresses:
                self._insert(address, was_new=True)
            self._state.set_note(_UNPROVEN_NOTE, not addresses)
        return len(addresses)

    def _newest(self, dataset: str) -> Iterable[Address]:
        query = own = Query((dataset,), OneOf("host.name", self._hosts))
        while events := list(self._store.search(query, _KEPT)):
            yield from (Address(dataset, month_of(each["@timestamp"]), each["event.id"]) for each in events)
            before = start_of_month(month_of(events[0]["@timestamp"]))
            query = own.narrowed(Range("@timestamp", high=before, include_high=False))


def retention_limits(retention: Mapping[str, float]) -> dict[str, int]:
    """For each dataset, the time in milliseconds before which its events are too old to keep."""
    return {dataset: max(int((time.time() - seconds) * 1000), 0) for dataset, seconds in retention.items()}


def has_lost_any(state: State, store: Store, destination: Destination) -> bool:
    """Whether an agent would find a loss, and read every file again. This changes nothing."""
    if state.version < 2:
        return False
    destination = destination.with_expired(store.expired())
    receipts = [_Receipt(*row) for row in state.execute(_OF_RECENT_INDICES, 0)]
    found = store.fetch([each.address for each in receipts])
    missing = [each for each in receipts if each.is_missing(found) and not each.has_expired(destination)]
    # A running agent forgets a receipt before it withdraws the document.
    return any(state.execute("SELECT 1 FROM receipts WHERE number = ?", each.number) for each in missing)


def _superseded(receipts: list[_Receipt], found: Mapping[Address, Any]) -> Iterable[_Receipt]:
    """The receipts to drop. Each is first checked after later ones were made, or a restore in between is missed."""
    for _, group in groupby(sorted(receipts, key=_kind), _kind):
        older = sorted(group)[:-_KEPT]
        yield from older[1:] if older and older[0].address not in found else older


def _kind(receipt: _Receipt) -> tuple[str, str, bool]:
    return receipt.dataset, receipt.month, receipt.was_new


def _digest(document: Fields) -> str:
    return f"{zlib.crc32(orjson.dumps([document.get('message'), document.get('snapshot.rows'), len(document)])):x}"
