"""The final clusters, as a pure function of the catalogue's entries and the operators' decisions."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from logpipe.causes.clustering import settle
from logpipe.causes.model import ID_DIGITS, Cause, Cluster, digest
from logpipe.causes.records import CatalogueEntry, Decision


def in_force(decisions: Sequence[Decision]) -> list[Decision]:
    undone = {decision.undoes for decision in decisions}
    return [decision for decision in decisions if decision.action != "undo" and decision.id not in undone]


class Settlement:
    """Groups all entries into causes with lasting ids, and then applies the decisions in their order."""

    def __init__(self, entries: Mapping[str, CatalogueEntry], decisions: Sequence[Decision]) -> None:
        self.cause_of: dict[str, Cause] = {}
        """By signature."""
        self.base_ids: dict[str, str] = {}
        """By signature: its cluster's id before any decision."""
        self.computed_ids: dict[str, str] = {}
        """The ids that `logpipe cluster` would give, each with a signature that has it."""
        self._entries = entries
        self._group(reserved={decision.cluster_id for decision in decisions if decision.cluster_id})
        for decision in in_force(decisions):
            if signatures := [signature for signature in decision.signatures if signature in entries]:
                self._apply(decision, signatures)

    def _group(self, reserved: set[str]) -> None:
        """A group keeps the id of its senior entry, since the computed id moves when a more general member comes."""
        computed = settle(entry.pattern for entry in self._entries.values())
        groups: dict[Cluster, list[CatalogueEntry]] = {}
        owners: dict[str, Cluster] = {}
        for entry in sorted(self._entries.values(), key=_seniority):
            cluster = computed[entry.pattern.signature]
            groups.setdefault(cluster, []).append(entry)
            owners.setdefault(_stored_id(entry), cluster)
        for cluster, members in groups.items():
            signatures = [entry.pattern.signature for entry in members]
            spare = (digest(f"{signatures[0]} {attempt}", ID_DIGITS) for attempt in count())
            candidates = chain(filter(None, map(_stored_id, members)), [cluster.id], spare)
            id_ = next(each for each in candidates if each not in reserved and owners.get(each, cluster) == cluster)
            owners[id_] = cluster
            self._assign(signatures, Cause(id_, cluster.template, cluster.category, signatures))
            self.base_ids |= dict.fromkeys(signatures, id_)
            self.computed_ids[cluster.id] = signatures[0]

    def _apply(self, decision: Decision, signatures: list[str]) -> None:
        if decision.action == "name":
            self.cause_of[signatures[0]].name = decision.name
        elif decision.action == "merge":
            self._merge(signatures)
        elif decision.action == "split":
            self._split(signatures, str(decision.cluster_id))

    def _merge(self, signatures: list[str]) -> None:
        target, *others = dict.fromkeys(self.cause_of[signature] for signature in signatures)
        for other in others:
            target.signatures += other.signatures
            target.merged += filter(None, (other.id, other.name, *other.merged))
            target.name = target.name or other.name
            self._assign(other.signatures, target)

    def _split(self, signatures: list[str], new_id: str) -> None:
        sources = dict.fromkeys(self.cause_of[signature] for signature in signatures)
        split = Cause(new_id, "", "", signatures)
        self._assign(signatures, split)
        for cause in (split, *sources):
            cause.signatures = [signature for signature in cause.signatures if self.cause_of[signature] is cause]
            if cause.signatures:
                described = settle(self._entries[each].pattern for each in cause.signatures)[cause.signatures[0]]
                cause.template, cause.category = described.template, described.category

    def _assign(self, signatures: Iterable[str], cause: Cause) -> None:
        self.cause_of |= dict.fromkeys(signatures, cause)


def _stored_id(entry: CatalogueEntry) -> str:
    return entry.base_id or entry.cluster.id


def _seniority(entry: CatalogueEntry) -> tuple[bool, str, str]:
    """Settled entries first: one from the spool of an agent that was cut off can be older, and must not win."""
    return entry.base_id is None, entry.time, entry.pattern.signature
