"""Writes to the store so that one record has one document, and two records never share one.

Nearly every write is a `create` that the store simply takes. For any other, the stored document is fetched first:

- If it comes from another log, the new one gets the id with a suffix.
- If it comes from the same record, the whole record replaces half of it, and never the reverse.
- If it is a revised record, such as a downtime, the later report of it stays.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import orjson

from logpipe.delivery.spool import Change, Result, Revision
from logpipe.parsers.base import Fields
from logpipe.parsers.times import DAY_MS, iso
from logpipe.pipeline.comparison import (
    ComparisonCache,
    RecordComparer,
    are_of_one_log,
    differ,
    is_part_of,
    would_reveal,
)
from logpipe.stores.base import Address, Outcome, Store, Verdict, Write
from logpipe.stores.window import future_ms
from logpipe.tail.documents import body_of, digest_of, lineage

_STORED = Outcome(Verdict.STORED)
_DUPLICATE = Outcome(Verdict.DUPLICATE)
_PUT_OFF = (Verdict.RETRY, Verdict.BLOCKED)


class Deduplicator:
    """Writes changes to the store in their order, and resolves those whose id is already taken.

    It may be called from two threads if the store allows that.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache = ComparisonCache()

    def __call__(self, changes: Sequence[Change]) -> list[Result]:
        ids = [change.id for change in changes]
        repeated = {id_ for id_, times in Counter(ids).items() if times > 1} if len(set(ids)) < len(ids) else ()
        direct = {
            position: change if type(change) is Write else Write(*change[:5])
            for position, change in enumerate(changes)
            if (change.action == "create" or (change.action == "delete" and type(change) is Write))
            and change.id not in repeated
        }
        outcomes = self._store.write(list(direct.values())) if direct else []
        if outcomes.count(_STORED) == len(changes):
            return list(zip(direct.values(), outcomes, strict=True))
        results: dict[int, Result] = {
            position: (changes[position] if outcome.verdict in _PUT_OFF else write, outcome)
            for (position, write), outcome in zip(direct.items(), outcomes, strict=True)
            if outcome.verdict is not Verdict.DUPLICATE
        }
        if rest := {position: change for position, change in enumerate(changes) if position not in results}:
            with closing(RecordComparer(self._cache)) as comparer:
                results |= _ConflictResolver(self._store, comparer).resolve(rest)
        return [results[position] for position in range(len(changes))]


@dataclass
class _Slot:
    """One address in the store, with the document that it will have once the changes so far are made."""

    address: Address
    document: Fields | None
    is_known: bool
    """The store could say what it has there. If not, a change is made as it was asked for."""
    write: Write | None = None
    position: int = -1
    """The position of the change that gave `write`."""


class _ConflictResolver:
    """Applies changes to fetched documents in memory, and then sends one write for each that has changed."""

    def __init__(self, store: Store, comparer: RecordComparer) -> None:
        self._store = store
        self._comparer = comparer
        self._slots: dict[Address, _Slot] = {}

    def resolve(self, changes: dict[int, Change]) -> dict[int, Result]:
        documents = {position: orjson.loads(change.body or b"{}") for position, change in changes.items()}
        self._fetch(change.address for change in changes.values())
        pairs = zip(changes.values(), documents.values(), strict=True)
        conflicts = [(change, new) for change, new in pairs if not self._is_under_own_id(change, new)]
        while wanted := [address for change, new in conflicts if (address := self._next_to_fetch(change, new))]:
            self._fetch(wanted)
        slots = {position: self._apply(position, change, documents[position]) for position, change in changes.items()}
        writes = [slot.write for slot in self._slots.values() if slot.write]
        answers = self._store.write(writes) if writes else []
        outcomes = {write.address: outcome for write, outcome in zip(writes, answers, strict=True)}
        return {
            position: _result(position, changes[position], slot, outcomes.get(slot.address, _STORED))
            for position, slot in slots.items()
        }

    def _fetch(self, addresses: Iterable[Address]) -> None:
        if wanted := [address for address in dict.fromkeys(addresses) if address not in self._slots]:
            found = self._store.fetch(wanted)
            self._slots |= {address: _Slot(address, found.get(address), address in found) for address in wanted}

    def _is_under_own_id(self, change: Change, new: Fields) -> bool:
        """The usual case, which needs no further look: the record is stored under its own id."""
        stored = self._slots[change.address].document
        return bool(stored and new and are_of_one_log(stored, new) and not differ(stored, new))

    def _suffixed(self, change: Change, new: Fields) -> Iterator[Address]:
        """The other addresses that the change's file may use, up to the first empty one. The caller fetches each."""
        name = new.get("log.file.fingerprint") or (change.owner if isinstance(change, Revision) else "")
        for number in count(1) if name and change.month else ():
            yield (address := Address(change.dataset, change.month, f"{change.id}_{lineage(name)}{number}"))
            if self._slots[address].document is None:
                return

    def _next_to_fetch(self, change: Change, new: Fields) -> Address | None:
        return next((address for address in self._suffixed(change, new) if address not in self._slots), None)

    def _slot(self, address: Address) -> _Slot:
        self._fetch([address])
        return self._slots[address]

    def _apply(self, position: int, change: Change, new: Fields) -> _Slot:
        own = self._slots[change.address]
        slots = [own] if self._is_under_own_id(change, new) else [own, *map(self._slot, self._suffixed(change, new))]
        if change.action == "delete":
            slot = _slot_to_empty(change, slots)
            if slot:
                slot.document, slot.write, slot.position = None, Write("delete", *slot.address, b""), position
            return slot or own
        slot = self._slot_of_record(change, new, slots)
        if slot.document is None or _replaces(change, new, slot.document):
            is_creation = change.action == "create" and slot.document is None and slot.write is None
            slot.document = new if slot is own else new | {"event.id": slot.address.id}
            body = change.body if slot is own else body_of(slot.document)
            slot.write = Write("create" if is_creation else "index", *slot.address, body)
            slot.position = position
        return slot

    def _slot_of_record(self, change: Change, new: Fields, slots: list[_Slot]) -> _Slot:
        """The slot that has this record already, or else the first empty one.

        A record that once got a suffix is found there again, even if the files that showed it to be another have gone.
        """
        if len(slots) == 1:
            return slots[0]
        taken = [(slot, slot.document) for slot in reversed(slots) if slot.document]
        for slot, stored in taken:
            if _was_sent_before(change, stored) or self._comparer.is_same_record(stored, new):
                return slot
        return next(slot for slot in slots if slot.document is None)


def _was_sent_before(change: Change, stored: Fields) -> bool:
    """Whether the stored document is the very one that the change revises, with or without a suffix to its id."""
    replaced = change.replaces if isinstance(change, Revision) else ""
    return bool(replaced) and digest_of(stored | {"event.id": change.id}) == replaced


def _slot_to_empty(change: Change, slots: list[_Slot]) -> _Slot | None:
    if not (isinstance(change, Revision) and slots[0].is_known):
        return slots[0]
    taken = [(slot, slot.document) for slot in slots if slot.document]
    sent = (slot for slot, stored in taken if _was_sent_before(change, stored))
    owned = (slot for slot, stored in taken if stored.get("log.file.fingerprint") == change.owner)
    return next(sent, None) or next(owned, None)


def _replaces(change: Change, new: Fields, stored: Fields) -> bool:
    """Whether it is to take the place of a stored document of the same record."""
    if not change.month:
        return change.action == "index" and _reported(new) >= _reported(stored)
    if not isinstance(change, Revision) or change.is_whole:
        is_better = "log.offset" in new and differ(stored, new) and not would_reveal(new, stored)
        return change.action == "index" or is_better
    if _was_sent_before(change, stored):
        return True
    is_own = change.owner == stored.get("log.file.fingerprint")
    return is_own and differ(stored, new) and not (is_part_of(new, stored) or would_reveal(new, stored))


def _reported(document: Fields) -> str:
    """When a downtime was reported. A report from the future counts as the oldest, or no true one could replace it."""
    reported: str = document.get("downtime.reported", "")
    return reported if reported <= iso(future_ms(skew_ms=DAY_MS)) else ""


def _result(position: int, change: Change, slot: _Slot, outcome: Outcome) -> Result:
    if outcome.verdict in _PUT_OFF:
        return change, outcome
    if slot.write is None or slot.position != position:  # it changed nothing, or a later change has overtaken it
        return Write("delete" if change.action == "delete" else "create", *slot.address, change.body), _DUPLICATE
    is_mending = change.action == "create" and slot.write.action == "index" and outcome == _STORED
    return slot.write, _DUPLICATE if is_mending else outcome
