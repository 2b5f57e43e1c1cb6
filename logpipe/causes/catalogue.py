"""Reads the store's catalogue, to find the final cause of a signature, or the cause that an operator names."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from logpipe.causes.model import ID_DIGITS, Cause, Cluster, Pattern
from logpipe.causes.records import CatalogueEntry, Decision, read_decisions, read_entries
from logpipe.causes.rules import Rules
from logpipe.causes.settlement import Settlement
from logpipe.delivery.reconcile import Changes, reconcile
from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from logpipe.schema import CLUSTER, EVENT_DATASETS
from logpipe.stores.base import Store
from logpipe.stores.lookups import distinct_values, newest, where
from logpipe.stores.query import Equals, Exists, Wildcard

_NOT_CHOSEN = Cluster("", "", "")
_ID_PREFIX = re.compile(f"[0-9a-f]{{1,{ID_DIGITS}}}")
_CANDIDATES_SHOWN = 5


class Causes:
    """The store's catalogue, settled in memory, so that its answers are final whether or not `correlate` has run."""

    def __init__(
        self, rules: Rules, entries: Iterable[CatalogueEntry] = (), decisions: Iterable[Decision] = ()
    ) -> None:
        self.rules = rules
        self.decisions = list(decisions)
        """Oldest first."""
        self._entries = {entry.pattern.signature: self._categorised(entry, entry.pattern.code) for entry in entries}
        self._settlement: Settlement | None = None

    @classmethod
    def load(cls, store: Store, rules: Rules) -> "Causes":
        return cls(rules, read_entries(store), read_decisions(store))

    def __iter__(self) -> Iterator[Cause]:
        return iter(dict.fromkeys(self._settled().cause_of.values()))

    def of(self, signature: str) -> Cause:
        return self._settled().cause_of[signature]

    def pattern(self, signature: str) -> Pattern:
        return self._entries[signature].pattern

    def learn(self, signature: str, reason: str, code: int | None = None) -> None:
        """Add what the catalogue lacks of an event: its signature, or a hold code for that.

        The next answer settles anew, so learn all first.
        """
        if signature not in self._entries:
            pattern = replace(self.rules.pattern(reason), signature=signature)  # its agent's rules may differ
            self._entries[signature] = CatalogueEntry(iso(time.time_ns() // 10**6), pattern, _NOT_CHOSEN)
            self._settlement = None
        self._learn_code(signature, code)

    def learn_codes(self, store: Store) -> None:
        """Take the codes from all events. An agent sends a signature only once, and perhaps without a code."""
        coded = where(EVENT_DATASETS, Equals("job.status", "held"), Exists("hold.code"))
        for (signature, code), *_ in store.aggregate(coded, ("hold.signature", "hold.code")):
            if signature in self._entries:
                self._learn_code(signature, code)

    def add(self, decision: Decision) -> None:
        self.decisions.append(decision)
        self._settlement = None

    def labels(self) -> dict[str, Cause]:
        """Every id and name that the catalogue knows, in lower case, with the cluster that it now stands for."""
        settled, causes = self._settled(), list(self)
        # Where a label has had two meanings, the later pair wins.
        pairs = [
            *((id_, self.of(signature)) for id_, signature in settled.computed_ids.items()),
            *((id_, self.of(key)) for key, entry in self._entries.items() for id_ in _ids_of(entry)),
            *((label, cause) for cause in causes for label in cause.merged),
            *((label, cause) for cause in causes for label in (cause.name, cause.id)),
        ]
        return {label.casefold(): cause for label, cause in pairs if label}

    def find(self, store: Store, text: str) -> Cause:
        """The cluster with this name, or this id or start of one, be it current, former or on an event."""
        wanted, labels = text.strip().casefold(), self.labels()
        if wanted in labels:
            return labels[wanted]
        matches: list[Cause] = []
        if _ID_PREFIX.fullmatch(wanted):
            matches = [cause for cause in self if cause.id.startswith(wanted)]
            matches = matches or [cause for id_, cause in labels.items() if _is_id(id_) and id_.startswith(wanted)]
            matches = list(dict.fromkeys(matches or self._on_events(store, wanted)))
        if not matches:
            raise UsageError(f"no cluster has the id or name {text!r}; `logpipe clusters` lists them")
        if len(matches) > 1:
            some = ", ".join(sorted(cause.id for cause in matches)[:_CANDIDATES_SHOWN])
            raise UsageError(f"{text!r} fits {len(matches):,} clusters, such as {some}; give more of the id")
        return matches[0]

    def save(self, store: Store) -> Changes:
        """Write the final clusters into the entries. That pins their ids, and agents take them from there."""
        current = {cause.id for cause in self}
        self._entries = {signature: self._final(entry, current) for signature, entry in self._entries.items()}
        rows = (entry.row() for entry in self._entries.values())
        return reconcile(store, CLUSTER, rows, monthly=False, keep_others=True)

    def _settled(self) -> Settlement:
        if self._settlement is None:
            settlement = Settlement(self._entries, self.decisions)
            for cause in set(settlement.cause_of.values()):
                cause.advice = self.rules.advice(cause.category, cause.template)
            self._settlement = settlement
        return self._settlement

    def _learn_code(self, signature: str, code: int | None) -> None:
        """Of several codes the lowest counts, so that the order in which they come makes no difference."""
        entry = self._entries[signature]
        if code and (not entry.pattern.code or code < entry.pattern.code):
            self._entries[signature] = self._categorised(entry, code)
            self._settlement = None

    def _categorised(self, entry: CatalogueEntry, code: int) -> CatalogueEntry:
        """Since an agent met this message, a release or a rules file may have learned its cause."""
        return replace(entry, pattern=self.rules.categorised(entry.pattern, code))

    def _final(self, entry: CatalogueEntry, current_ids: set[str]) -> CatalogueEntry:
        signature = entry.pattern.signature
        cause = self.of(signature)
        return replace(
            entry,
            cluster=Cluster(cause.id, cause.template, cause.category),
            name=cause.name,
            base_id=self._settled().base_ids[signature],
            former_ids=tuple(sorted(_ids_of(entry) - current_ids)),
        )

    def _on_events(self, store: Store, prefix: str) -> list[Cause]:
        """An agent whose signature was already in the store has left its own id on events only."""
        clustered = Exists("hold.signature")
        query = where(EVENT_DATASETS, clustered, Wildcard("hold.cluster.id", f"{prefix}*"))
        signatures = []
        for id_ in distinct_values(store, query, "hold.cluster.id", _CANDIDATES_SHOWN):
            if event := newest(store, where(EVENT_DATASETS, clustered, Equals("hold.cluster.id", id_))):
                self.learn(event["hold.signature"], event.get("hold.reason") or event["htcondor.error"])
                signatures.append(event["hold.signature"])
        return [self.of(signature) for signature in signatures]


def _ids_of(entry: CatalogueEntry) -> set[str]:
    return {id_ for id_ in (*entry.former_ids, entry.base_id, entry.cluster.id) if id_}


def _is_id(label: str) -> bool:
    return len(label) == ID_DIGITS and bool(_ID_PREFIX.fullmatch(label))
